/* What a new master must settle before its first Set: whether it may write at all, and whose keys count. */
#include "sm/engine.h"

static const struct port *find_foreign_key(const struct fabric *fabric)
{
	each_node (node, fabric)
		each_pkey (key, node->ports)
			if ((*key & PKEY_BASE) != PKEY_DEFAULT)
				return node->ports;
	return nullptr;
}

/* Whether every host is a full member of the default partition alone. Its switch's word counts before its own. */
static bool is_wide_open(const struct fabric *fabric)
{
	each_node (node, fabric) {
		const struct port *gate = node->ports->peer;
		each_pkey (key, gate && gate->pkeys ? gate : node->ports)
			if (*key != (PKEY_DEFAULT | PKEY_FULL))
				return false;
	}
	return true;
}

/* Whether the SM that last ran the fabric was, or may have been, one of `sm.peers`. Ports hold its LID. */
static bool follows_a_peer(const struct sm *sm)
{
	const struct node *local = sm->fabric->local;
	const struct ledger_port *remembered = ledger_find(sm->ledger, local->guid);
	unsigned own = node_held_lid(local) ? node_held_lid(local) : remembered ? remembered->lid : 0, other = 0;
	each_node (node, sm->fabric) {
		unsigned lid = node_master_lid(node);
		if ((node_is_switch(node) || node == local) && lid && lid <= LID_MAX && lid != own)
			other = lid;
	}
	bool is_present = false;
	each_node (node, sm->fabric) {
		if (other && node_held_lid(node) == other && policy_peer(sm->policy, node->guid))
			return true;
		is_present |= node_held_lid(node) == other;
	}
	if (!other || is_present || sm->election.rival_was_peer)
		return sm->election.rival_was_peer;
	each (peer, sm->policy->sm.peers)
		each (range, peer->ports)
			if (range->first != local->guid || range->last != local->guid)
				return true;
	return false;
}

/* Whether another SM may have been writing while this one read, so that some of what it read is out of date. */
static bool had_company(const struct sm *sm)
{
	each (manager, sm->election.managers)
		if (!(*manager)->manager.answered)
			return true;
	unsigned first = 0;
	each (node, sm->fabric->switches) {
		unsigned lid = node_master_lid(*node);
		if (lid && first && lid != first)
			return true;
		first = first ?: lid;
	}
	return false;
}

/* The last look before a new master's first Set. */
static enum flow allow_writing(struct sm *sm)
{
	if (sm->election.state != SM_MASTER || sm->election.yielding || sm->may_write)
		return FLOW_NEXT;
	bool after_peer = follows_a_peer(sm);
	bool is_first_run = after_peer && !sm->ledger->named && !sm->election.rival_was_peer;
	bool needs_keys = sm->policy->built_in || is_first_run;
	if (needs_keys && sm->round.step != &first_write_after_keys_step)
		return FLOW_NEXT;
	const struct port *keyed = sm->policy->built_in ? find_foreign_key(sm->fabric) : nullptr;
	if (keyed) {
		log_notice(
			sm->log,
			"error: %s has no policy, and the built-in one would open this fabric: %s holds a partition's key",
			sm->options.policy_path, port_label(keyed).text);
		sm_exit(sm, 1);
		return FLOW_RESTART;
	}
	/* A first run that finds the fabric wide open follows some other SM on a peer's host, and no newer policy. */
	if (after_peer && !(is_first_run && is_wide_open(sm->fabric)) && !sm->ledger->keeps_found_keys) {
		sm->ledger->keeps_found_keys = true;
		persist_before_writing(sm);
	}
	sm->election.rival_was_peer = false;
	each (port, sm->ledger->ports)
		port->found = FOUND_UNKNOWN;
	if (sm->ledger->keeps_found_keys)
		log_notice(
			sm->log,
			"took over from a peer, whose policy may be newer: configured ports keep their P_Keys until the next reload");
	fences_find_latecomers(sm);
	if (had_company(sm))
		audit_soon(sm);
	sm->may_write = sm->round.plan_due = sm->round.routes_due = true;
	sm->routes = routes_new();
	sm->round.is_cold = true;
	each (node, sm->fabric->switches) {
		sm->round.is_cold &= !switch_top((*node)->switch_info);
		if (field_get((*node)->switch_info, IB_SW_STATE_CHANGE_F))
			survey_node(sm, *node, NEED_CLEAR);
	}
	return sm->round.unread.count ? FLOW_RESTART : FLOW_NEXT;
}

const struct step first_write_step = { .leave = allow_writing };
const struct step first_write_after_keys_step = { .leave = allow_writing };

/* A host could write anything into its own port, so only some ports count. */
bool takeover_sees_a_peers_work(const struct sm *sm, const struct node *node, const uint8_t *info)
{
	unsigned master = field_get(info, IB_PORT_SMLID_F);
	if (!sm->sa_open || !master)
		return false;
	if (!node->progress->surveyed) /* it comes from a part of the fabric that it ran by itself */
		return policy_peer(sm->policy, node->guid) && master == field_get(info, IB_PORT_LID_F) &&
		       field_get(info, IB_PORT_STATE_F) == LINK_ACTIVE;
	const struct node *writer = fabric_by_lid(sm->fabric, master);
	return (node_is_switch(node) || node == sm->fabric->local) && node->serving && writer &&
	       writer != sm->fabric->local && policy_peer(sm->policy, writer->guid) && master != node_master_lid(node);
}
