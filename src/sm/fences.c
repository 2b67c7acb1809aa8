/* Keeping hosts whose P_Keys this SM cannot control away from the rest. */
#include "sm/engine.h"

/* Whether it faces a host whose keys could not be read, and has no table that is known to confine it. */
static bool faces_unknown_keys(const struct sm *sm, const struct port *port)
{
	const struct port *host = port->peer;
	return port_is_end(host) && !host->pkeys && port_pkey_room(host) && !port->pkeys &&
	       !host->node->progress->deferred && host->node != sm->fabric->local;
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
		if (node_is_switch(node) && is_open_to_unknown_keys(sm, port))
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
	return !round_may_send(sm, node) && !node->progress->deferred && node != switch_of(sm->fabric->local) &&
	       hides_unknown_keys(sm, node);
}

static void enlist_neighbours(struct sm *sm)
{
	sm->round.fences_owed = 0;
	each (id, sm->round.work) {
		struct node *node = node_by_id(sm, *id);
		for (unsigned i = is_out_of_hand(sm, node) ? node_port_slots(node) : 0; i--;)
			if (port_is_trunk(&node->ports[i]))
				round_touch(sm, node->ports[i].neighbour);
	}
	round_collect(sm, false);
}

static void fenced(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	sm->round.fences_owed -= round_succeeded(sm, smp, result);
	outages_look_after(sm, smp->port);
}

/* The far end gets a second chance to answer, but not if others are about to gain keys that it may share. */
static bool fence(struct sm *sm, struct port *port, struct smp *smp)
{
	if (port_is_trunk(port) ? port->state <= LINK_INIT || !is_out_of_hand(sm, port->neighbour)
				: !is_open_to_unknown_keys(sm, port))
		return false;
	struct progress *progress = port->node->progress;
	const struct backoff *tries = port->peer ? &port->neighbour->progress->backoff : &progress_of(port)->backoff;
	bool is_due = tries->failures > 1 || pkeys_are_coming(sm);
	sm->round.fences_owed += is_due && (round_may_send(sm, port->node) || progress->deferred);
	if (!is_due || !round_may_send(sm, port->node)) {
		progress->behind = true;
		return false;
	}
	outages_request(sm, port, smp, "taking it out of service, since its far end cannot be configured",
			IB_PORT_STATE_F, LINK_DOWN);
	smp->done = fenced;
	return true;
}

const struct step fence_step = { "change the state of", .switches_only = true, .about_ports = true,
				 .enter = enlist_neighbours, .once_for_port = fence };

/* Puts all that Active links join to this switch on one side. Returns whether a host other than the SM is there. */
static bool flood(struct sm *sm, struct node *first, enum side side)
{
	bool has_hosts = false;
	scoped vec(struct node *) found = {};
	vec_push(&found, first);
	first->progress->side = side;
	for (size_t i = 0; i < found.count; i++) {
		each_port (port, found.at[i]) {
			struct node *next = port->neighbour;
			if (!port->peer || MIN(port->state, port->peer->state) != LINK_ACTIVE || next->progress->side)
				continue;
			has_hosts |= !node_is_switch(next) && next != sm->fabric->local;
			if (node_is_switch(next)) {
				next->progress->side = side;
				vec_push(&found, next);
			}
		}
	}
	return has_hosts;
}

/*
 * A part of the fabric that was away has its hosts' links up, and their old keys. Its trunks stay down while any of
 * those cannot be taken away, unless there is nobody on the SM's side to meet.
 */
void fences_find_quarantine(struct sm *sm)
{
	scoped vec(struct node *) unsafe = {};
	each (id, sm->round.work) {
		struct node *node = node_by_id(sm, *id);
		if (node->progress->behind && switch_of(node) &&
		    (hides_unknown_keys(sm, node) || pkeys_are_unrevoked(node)))
			vec_push(&unsafe, switch_of(node));
	}
	sm->round.quarantines = false;
	if (!unsafe.count || !switch_of(sm->fabric->local))
		return;
	each (node, sm->fabric->switches)
		(*node)->progress->side = SIDE_NEITHER;
	sm->round.quarantines = flood(sm, switch_of(sm->fabric->local), SIDE_OWN);
	each (node, unsafe)
		if (!(*node)->progress->side)
			flood(sm, *node, SIDE_QUARANTINE);
}

bool fences_bar(const struct sm *sm, const struct port *port)
{
	return sm->round.quarantines && port_is_trunk(port) &&
	       (port->node->progress->side == SIDE_QUARANTINE) != (port->neighbour->progress->side == SIDE_QUARANTINE);
}
