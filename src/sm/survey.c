/*
 * The first step of a round: read the nodes and ports that may have changed. What that shows about cables goes to
 * cables.c, which asks for more, so one need at the local port unfolds into a whole discovery.
 */
#include "sm/engine.h"

/* So that no restless switch or host can prolong a survey, further news then waits for the next. */
constexpr unsigned MAX_SCANS = 3; /* of one switch */
constexpr usec OPEN_FOR = SECOND;

constexpr uint32_t KNOWS_EXTENDED_SPEEDS = 1U << 31; /* an older agent takes it for part of the port number */

bool survey_is_running(const struct sm *sm)
{
	return sm->round.step == &survey_step;
}

void survey_later(struct sm *sm, struct node *node)
{
	if (!node->progress->unread)
		vec_push(&sm->round.unread, node->id);
	node->progress->unread = true;
	smp_wake_parked(sm);
}

void survey_node(struct sm *sm, struct node *node, uint8_t needs)
{
	struct progress *progress = node->progress;
	progress->needs |= needs;
	bool is_restless = progress->scanned_in == sm->round.survey && progress->scans >= MAX_SCANS;
	bool is_late =
		sm->mapped && progress->surveyed && sm->now > sm->round.survey_began + OPEN_FOR && !sm->round.contests;
	if (survey_is_running(sm) && !is_restless && !is_late)
		smp_wake(sm, node);
	else
		survey_later(sm, node);
}

void survey_port(struct sm *sm, struct port *port)
{
	progress_of(port)->read_due = true;
	survey_node(sm, port->node, 0);
}

void survey_all_of(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	each_port (port, node)
		progress_of(port)->read_due = progress_of(port)->keys_stale = true;
	progress->lft_stale = progress->mft_stale = node_is_switch(node);
	progress->qos_stale = true;
	survey_node(sm, node, NEED_DESCRIPTION | (node_is_switch(node) ? NEED_SWITCH_INFO : 0));
	round_touch(sm, node);
}

bool survey_is_cut_off(const struct sm *sm)
{
	const struct node *local = sm->fabric->local;
	return !local || !local->progress->surveyed || (!node_is_switch(local) && !local->ports->peer);
}

bool survey_is_pending(const struct node *node)
{
	each_port (port, node)
		if (progress_of(port)->read_due)
			return true;
	return node->progress->needs & (NEED_SWITCH_INFO | NEED_CLEAR);
}

/* Deals with a read that failed, whose need the caller has put back. */
static void read_failed(struct sm *sm, const struct smp *smp, enum smp_result result)
{
	if (result == SMP_DEFERRED) {
		if (smp->node->progress->reachable)
			survey_later(sm, smp->node);
		return;
	}
	if (result == SMP_REFUSED)
		log_event(sm->log, "%s refuses a read of attribute 0x%04x with status 0x%04x",
			  node_label(smp->node).text, smp->attribute, smp->status);
	watch_node_is_silent(sm, smp->node);
}

/* A cable on the way may have been moved, and its trap be late or lost. So each survey asks who is at a way's end. */
static bool is_unidentified(const struct sm *sm, const struct progress *progress)
{
	return sm->mapped && progress->surveyed && progress->via &&
	       (progress->identified_in != sm->round.survey || progress->identified_by != progress->way.digest);
}

static void identity_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct progress *progress = smp->node->progress;
	if (result != SMP_ANSWERED) {
		read_failed(sm, smp, result);
	} else if (!progress->via || smp->way != progress->way.digest) {
		return; /* that way is no longer used */
	} else if (field_get64(answer, IB_NODE_PORT_GUID_F) == smp->node->guid &&
		   field_get(answer, IB_NODE_LOCAL_PORT_F) == progress->via->peer->number) {
		progress->identified_in = sm->round.survey;
		progress->identified_by = progress->way.digest;
	} else {
		cables_look_again(sm, progress->via);
	}
}

static void description_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (result == SMP_DEFERRED) {
		node->progress->needs |= NEED_DESCRIPTION;
		read_failed(sm, smp, result);
	} else if (result != SMP_ANSWERED) { /* it can do without: no text is a placeholder */
		log_event(sm->log, "%s does not give its description", node_label(node).text);
		watch_back_off(sm, node, &node->progress->description_backoff);
	} else {
		node->progress->description_backoff = (struct backoff){};
		struct label before = label_format("%s", node->description);
		node_set_description(node, answer, DESCRIPTION_SIZE);
		sm->round.plan_due |= strcmp(before.text, node->description) != 0;
	}
}

uint16_t switch_top(const uint8_t *switch_info)
{
	unsigned top = field_get(switch_info, IB_SW_LINEAR_FDB_TOP_F);
	return top > LID_MAX ? 0 : top; /* some switches boot like that */
}

void node_update_switch_info(struct node *node, const uint8_t *info)
{
	/* The size of its P_Key tables is fixed when they are first read. */
	unsigned room = field_get(node->progress->surveyed ? node->switch_info : info, IB_SW_PARTITION_ENFORCE_CAP_F);
	memcpy(node->switch_info, info, SWITCH_INFO_SIZE);
	field_set(node->switch_info, IB_SW_PARTITION_ENFORCE_CAP_F, room);
}

static void scan_ports(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	progress->scans = progress->scanned_in == sm->round.survey ? progress->scans + 1 : 1;
	progress->scanned_in = sm->round.survey;
	each_port (port, node) {
		/* At a cold start, these are about to be written to, and the answer will show their state. */
		bool soon_written = !sm->mapped && progress->surveyed &&
				    (port->number ? port->peer && port->state == LINK_INIT : !node_held_lid(node));
		progress_of(port)->read_due |= !soon_written;
		/* A host that restarted between its last read and its arming shows nothing but this mark. */
		if (port->peer && !port_is_trunk(port) &&
		    (port->state < LINK_ACTIVE || progress_of(port->peer)->vouched_in >= MAX(progress->calm_in, 1))) {
			progress_of(port->peer)->keys_stale = port->neighbour->progress->qos_stale = true;
			round_touch(sm, port->neighbour);
		}
	}
	progress->calm_in = sm->round.serial;
}

static void switch_info_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (result != SMP_ANSWERED) {
		node->progress->needs |= NEED_SWITCH_INFO;
		read_failed(sm, smp, result);
		return;
	}
	bool reset = node->progress->surveyed && switch_top(answer) != switch_top(node->switch_info);
	/* One that has no table yet would look the same after a restart. */
	bool may_be_reset = node->progress->surveyed && sm->mapped && !switch_top(answer) &&
			    field_get(answer, IB_SW_STATE_CHANGE_F);
	node_update_switch_info(node, answer);
	if (reset && sm->may_write)
		audit_drift(sm, node, "has restarted, or its table's size was changed");
	if ((reset || may_be_reset) && sm->may_write) {
		survey_all_of(sm, node);
		node->progress->needs &= ~NEED_SWITCH_INFO;
	}
	/* The mark is cleared first and the ports read after, so that no change falls between. */
	if (field_get(answer, IB_SW_STATE_CHANGE_F) && sm->may_write && !sm->election.yielding)
		node->progress->needs |= NEED_CLEAR;
	else if (field_get(answer, IB_SW_STATE_CHANGE_F))
		scan_ports(sm, node);
}

static void change_cleared(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	if (result == SMP_ANSWERED)
		field_set(smp->node->switch_info, IB_SW_STATE_CHANGE_F, 0);
	scan_ports(sm, smp->node);
}

void survey_absorb(struct sm *sm, struct port *port, const uint8_t *info)
{
	const struct port_progress *progress = progress_of(port);
	uint8_t copy[IB_SMP_DATA_SIZE];
	memcpy(copy, info, sizeof copy);
	field_set(copy, IB_PORT_CLIENT_REREG_F, 0);
	/* Not every device shows the MTU that it was given. */
	if (progress->mtu_written && field_get(copy, IB_PORT_NEIGHBOR_MTU_F) == progress->mtu_shown)
		field_set(copy, IB_PORT_NEIGHBOR_MTU_F, progress->mtu_written);
	bool was_sm = port_is_end(port) && node_capabilities(port->node) & CAP_IS_SM;
	port_set_info(port, copy);
	bool is_sm = port_is_end(port) && node_capabilities(port->node) & CAP_IS_SM;
	if (is_sm != was_sm)
		election_port_changed(sm, port->node, is_sm);
}

static void check_addresses(struct sm *sm, struct node *node, const uint8_t *info)
{
	unsigned lid = field_get(info, IB_PORT_LID_F), master = field_get(info, IB_PORT_SMLID_F);
	if (takeover_sees_a_peers_work(sm, node, info)) {
		sm->election.rival_was_peer = true;
		election_start_over(sm, SM_DISCOVERING, "a peer has been master meanwhile");
	} else if (!sm->may_write && lid != node->assigned.lid) { /* a standby's plan follows the master's LIDs */
		struct assignment assignment = node->assigned;
		assignment.lid = 0;
		fabric_assign(sm->fabric, node, &assignment);
		sm->round.plan_due = true;
	} else if (node->serving && (lid != node_held_lid(node) || master != node_master_lid(node))) {
		audit_drift(sm, node, "has LID %u and SM LID %u, which this SM did not write", lid, master);
		node->must_rejoin = true;
		survey_all_of(sm, node); /* it has restarted, or another SM has been at it */
		each_port (port, node) /* and then at the switches next to it too */
			if (master && port->peer && node_is_switch(port->neighbour))
				survey_port(sm, port->neighbour->ports);
		if (master && node == sm->fabric->local) /* it got this far, so it may have been anywhere */
			audit_soon(sm);
	}
}

void survey_doubt_speeds(struct node *node)
{
	field_set(node->ports->info, IB_PORT_CAPMASK_F, node_capabilities(node) & ~CAP_EXTENDED_SPEEDS);
	progress_of(node->ports)->read_due = true;
}

static void port_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct port *port = smp->port;
	if (result == SMP_REFUSED)
		survey_doubt_speeds(port->node);
	if (result != SMP_ANSWERED || (port_is_end(port) && !locks_learn(sm, port->node, answer))) {
		progress_of(port)->read_due = true;
		if (result != SMP_ANSWERED)
			read_failed(sm, smp, result);
		return;
	}
	/* A switch that restarts just before its mark is cleared gets its top back, so only its LID tells. */
	bool is_running = field_get(answer, IB_PORT_STATE_F) > LINK_INIT || (!port->number && port->node->serving);
	if (port_is_end(port) && is_running)
		check_addresses(sm, port->node, answer);
	/* A port that is reset forgets IsSM, without which other SMs would not know of this one. */
	if (port == sm->fabric->local->ports && !(field_get(answer, IB_PORT_CAPMASK_F) & CAP_IS_SM))
		sm->io->mark_as_sm(sm->io);
	enum link_state before = port->state;
	uint8_t rate = port->rate;
	sm->round.astray &= port != sm->fabric->local->ports;
	survey_absorb(sm, port, answer);
	round_touch(sm, port->node);
	if (before == LINK_ACTIVE && port->state == LINK_ACTIVE && port->peer && rate != port->rate)
		log_event(sm->log, "%s now runs at %s", port_label(port).text,
			  link_label(port->width, port->speed).text);
	if (port->number)
		cables_port_read(sm, port, before);
}

uint32_t port_info_modifier(const struct port *port)
{
	return port->number | (node_capabilities(port->node) & CAP_EXTENDED_SPEEDS ? KNOWS_EXTENDED_SPEEDS : 0);
}

static bool next_port_info(struct port *port, struct smp *smp)
{
	if (!progress_of(port)->read_due || smp_pending(port->node, UMAD_SM_ATTR_PORT_INFO, port))
		return false;
	progress_of(port)->read_due = false;
	*smp = (struct smp){ port->node,       port, UMAD_SM_ATTR_PORT_INFO, port_info_modifier(port), .scouting = true,
			     .done = port_read };
	return true;
}

static bool next_of_ports(struct sm *sm, struct node *node, struct smp *smp)
{
	each_port (port, node)
		if (next_port_info(port, smp))
			return true;
	/* Like switches start at unlike ports, so that their probes do not all land on one neighbour at once. */
	for (unsigned i = 0, slots = node_port_slots(node); i < slots; i++) {
		unsigned slot = (i + node->id) % slots;
		if (node->progress->ports[slot].probe_due && cables_may_probe(sm, &node->ports[slot])) {
			cables_probe(&node->ports[slot], smp);
			return true;
		}
	}
	return false;
}

static bool next_read(struct sm *sm, struct node *node, struct smp *smp)
{
	const struct progress *progress = node->progress;
	if (progress->silent || progress->unread || !progress->reachable ||
	    (progress->via && smp_pending(node, UMAD_SM_ATTR_NODE_INFO, node->ports)))
		return false;
	if (is_unidentified(sm, progress) && (progress->needs || survey_is_pending(node))) {
		*smp = (struct smp){ node, node->ports, UMAD_SM_ATTR_NODE_INFO, .scouting = true,
				     .done = identity_read };
		return true;
	}
	if (take_flag(&node->progress->needs, NEED_DESCRIPTION)) {
		*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_NODE_DESC, .done = description_read };
		return true;
	}
	/* 1. SwitchInfo says what port 0 is. 2. The end port has the key and the capabilities for all the rest. */
	if (smp_pending(node, UMAD_SM_ATTR_SWITCH_INFO, node->ports))
		return false;
	if (take_flag(&node->progress->needs, NEED_SWITCH_INFO)) {
		*smp = (struct smp){ node, node->ports, UMAD_SM_ATTR_SWITCH_INFO, .scouting = true,
				     .done = switch_info_read };
		return true;
	}
	if (next_port_info(node->ports, smp))
		return true;
	if (smp_pending(node, UMAD_SM_ATTR_PORT_INFO, node->ports))
		return false;
	if (take_flag(&node->progress->needs, NEED_CLEAR) && sm->may_write) {
		*smp = (struct smp){ node,	  node->ports,	    UMAD_SM_ATTR_SWITCH_INFO,
				     .set = true, .scouting = true, .done = change_cleared };
		memcpy(smp->data, node->switch_info, SWITCH_INFO_SIZE);
		field_set(smp->data, IB_SW_LINEAR_FDB_TOP_F, switch_top(node->switch_info));
		field_set(smp->data, IB_SW_STATE_CHANGE_F, 1);
		return true;
	}
	if (take_flag(&node->progress->needs, NEED_SM_INFO)) {
		sminfo_ask(smp);
		return true;
	}
	return next_of_ports(sm, node, smp);
}

static void local_identified(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *local = result == SMP_ANSWERED && !sm->fabric->local ? nodes_add(sm, answer) : nullptr;
	if (!local)
		return;
	sm->fabric->local = local;
	sm->local_guid = local->guid;
	local->progress->reachable = true;
	if (smp->m_key)
		local->progress->m_key = smp->m_key;
}

void survey_begin_at_local_port(struct sm *sm)
{
	smp_probe_local(sm, local_identified);
}

static void begin_survey(struct sm *sm)
{
	sm->round.survey++;
	sm->round.survey_began = sm->now;
	sm->round.astray = false;
	each (id, sm->round.unread) {
		struct node *node = node_by_id(sm, *id);
		if (node) {
			node->progress->unread = false;
			smp_wake(sm, node);
		}
	}
	sm->round.unread.count = 0;
}

static enum flow end_survey(struct sm *sm)
{
	return nodes_settle(sm) ? FLOW_NEXT : FLOW_WAIT;
}

const struct step survey_step = { .enter = begin_survey, .next = next_read, .leave = end_survey };
