/* Keeping hosts whose P_Keys this SM cannot control away from the rest. */
#include "sm/engine.h"

constexpr uint32_t SAFE_PART = 1; /* each part that is in quarantine has a higher number of its own */

/*
 * Whether it faces a host whose keys could not be read, and has no table that is known to confine it. On a locked
 * fabric, the host's own table counts for nothing.
 */
static bool faces_unknown_keys(const struct sm *sm, const struct port *port)
{
	const struct port *host = port->peer;
	if (!port_is_end(host) || host->node == sm->fabric->local)
		return false;
	if (progress_of(port)->keys_presumed)
		return port->node->progress->locked && !sm->ledger->keeps_found_keys;
	return !host->pkeys && port_pkey_room(host) && !port->pkeys && !host->node->progress->deferred;
}

/* Whatever is at the far end of a silent link still has the keys that it was last given. */
static bool is_open_to_unknown_keys(const struct sm *sm, const struct port *port)
{
	return sm->policy->isolates && port->state > LINK_INIT &&
	       (port->peer ? faces_unknown_keys(sm, port) : port->left_out);
}

static bool hides_unknown_keys(const struct sm *sm, const struct node *node)
{
	each_port (port, node)
		if (is_open_to_unknown_keys(sm, port))
			return true;
	return false;
}

static struct node *switch_of(struct node *node)
{
	return node_is_switch(node) ? node : node->ports->neighbour;
}

/* Such a switch cannot fence its own ports, so its neighbours fence all of it. The SM's own they never do. */
static bool is_out_of_hand(const struct sm *sm, const struct node *node)
{
	return node_is_switch(node) && !round_may_send(sm, node) && !node->progress->deferred &&
	       node != switch_of(sm->fabric->local) && hides_unknown_keys(sm, node);
}

static void begin_fencing(struct sm *sm)
{
	sm->round.fences_owed = 0;
	for (size_t at = 0, count = sm->round.work.count; at < count; at++) {
		struct node *node = node_by_id(sm, sm->round.work.at[at]);
		if (!is_out_of_hand(sm, node))
			continue;
		node->progress->unfenced_in = sm->round.serial;
		each_port (port, node)
			if (port_is_trunk(port))
				round_enlist(sm, port->neighbour, true);
	}
	sm->round.keys_are_coming = pkeys_are_coming(sm);
}

static void fenced(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	sm->round.fences_owed -= round_succeeded(sm, smp, result);
	outages_look_after(sm, smp->port);
}

static bool is_quarantined(const struct sm *sm, const struct node *node)
{
	return sm->round.quarantines && node->progress->part > SAFE_PART;
}

static bool is_to_be_fenced(const struct sm *sm, const struct port *port)
{
	if (port_is_trunk(port))
		return port->state > LINK_INIT && is_out_of_hand(sm, port->neighbour);
	/* One host must not keep a whole part of the fabric away. */
	return is_open_to_unknown_keys(sm, port) ||
	       (is_quarantined(sm, port->node) && pkeys_are_unrevoked(port) && !port->neighbour->progress->deferred &&
		(port->node->progress->backoff.failures > 1 || port->neighbour->progress->backoff.failures > 1));
}

/* The far end gets a second chance to answer, but not if others are about to gain keys that it may share. */
static bool fence(struct sm *sm, struct port *port, struct smp *smp)
{
	if (!is_to_be_fenced(sm, port))
		return false;
	struct progress *progress = port->node->progress;
	const struct backoff *tries = port->peer ? &port->neighbour->progress->backoff : &progress_of(port)->backoff;
	bool is_due = tries->failures > 1 || sm->round.keys_are_coming || is_quarantined(sm, port->node);
	sm->round.fences_owed += is_due && !is_out_of_hand(sm, port->node);
	if (!is_due || !round_may_send(sm, port->node)) {
		progress->behind = true;
		return false;
	}
	outages_request(sm, port, smp, "taking it out of service, since its far end cannot be configured",
			IB_PORT_STATE_F, LINK_DOWN);
	smp->max_attempts = port->peer && progress->via == port->peer; /* or else the answer does not cross the link */
	smp->done = fenced;
	return true;
}

const struct step fence_step = { "change the state of", .switches_only = true, .about_ports = true,
				 .enter = begin_fencing, .once_for_port = fence };

/* Numbers all that Active links join to this switch. Returns how many hosts are there, other than the SM. */
static size_t flood(struct sm *sm, struct node *first, uint32_t part)
{
	size_t hosts = 0;
	scoped vec(struct node *) found = {};
	vec_push(&found, first);
	first->progress->part = part;
	for (size_t i = 0; i < found.count; i++) {
		each_port (port, found.at[i]) {
			struct node *next = port->neighbour;
			if (link_state_of(port) != LINK_ACTIVE || next->progress->part)
				continue;
			hosts += !node_is_switch(next) && next != sm->fabric->local;
			if (node_is_switch(next)) {
				next->progress->part = part;
				vec_push(&found, next);
			}
		}
	}
	return hosts;
}

void fences_find_latecomers(struct sm *sm)
{
	struct node *own = switch_of(sm->fabric->local);
	if (!node_is_switch(own))
		return;
	uint32_t parts = 1, largest = 1;
	size_t most = flood(sm, own, parts);
	each (node, sm->fabric->switches) {
		size_t hosts = (*node)->progress->part ? 0 : flood(sm, *node, ++parts);
		largest = hosts > most ? parts : largest;
		most = MAX(most, hosts);
	}
	each_node (node, sm->fabric)
		node->latecomer = switch_of(node)->progress->part != largest;
}

static const struct port *find_old_keys(const struct sm *sm, const struct node *node)
{
	each_port (port, node) {
		bool is_behind = node->progress->behind || (port->peer && port->neighbour->progress->behind);
		if (is_behind && (is_open_to_unknown_keys(sm, port) || pkeys_are_unrevoked(port)))
			return port;
	}
	return nullptr;
}

/*
 * A part of the fabric that was away has its hosts' links up, and their old keys. Its trunks stay down while any of
 * those cannot be taken away, unless there is no running host elsewhere to meet.
 */
void fences_find_quarantine(struct sm *sm)
{
	scoped vec(const struct port *) gates = {};
	each (id, sm->round.work) {
		const struct node *node = node_by_id(sm, *id);
		const struct port *gate =
			sm->policy->isolates && node_is_switch(node) ? find_old_keys(sm, node) : nullptr;
		if (gate)
			vec_push(&gates, gate);
	}
	sm->round.quarantines = false;
	if (!gates.count || !switch_of(sm->fabric->local))
		return;
	each (node, sm->fabric->switches)
		(*node)->progress->part = 0;
	bool has_hosts = flood(sm, switch_of(sm->fabric->local), SAFE_PART);
	uint32_t parts = 0;
	each (gate, gates)
		if (!(*gate)->node->progress->part)
			flood(sm, (*gate)->node, SAFE_PART + ++parts);
	each (node, sm->fabric->switches)
		if (!(*node)->progress->part)
			has_hosts |= flood(sm, *node, SAFE_PART) > 0;
	sm->round.quarantines = parts + has_hosts > 1;
	each (gate, gates)
		if (is_quarantined(sm, (*gate)->node))
			log_event(sm->log,
				  "the part of the fabric around %s stays apart: the host there may hold old P_Keys",
				  port_label(*gate).text);
}

bool fences_bar(const struct sm *sm, const struct port *port)
{
	return sm->round.quarantines && port_is_trunk(port) &&
	       port->node->progress->part != port->neighbour->progress->part;
}
