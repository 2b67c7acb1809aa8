/* Nodes that arrive and leave. Both are settled at the end of a survey, when all cables are known. */
#include "sm/engine.h"

struct node *nodes_add(struct sm *sm, const uint8_t *node_info)
{
	struct node *node = fabric_add(sm->fabric, node_info);
	if (!node)
		return nullptr;
	node->progress = xcalloc(1, sizeof *node->progress + node_port_slots(node) * sizeof *node->progress->ports);
	node->progress->m_key = keys_m_key(sm->ring.at, node->guid);
	node->latecomer = sm->may_write;
	survey_all_of(sm, node);
	vec_push(&sm->round.arrivals, node->id);
	return node;
}

static void forget(struct sm *sm, struct node *node)
{
	smp_forget_node(sm, node);
	election_port_changed(sm, node, false);
	if (sm->sa)
		sa_node_gone(sm->sa, node);
	if (sm->mcast)
		mcast_node_gone(sm->mcast, node);
	free(node->progress->table);
	fabric_remove(sm->fabric, node);
	sm->round.plan_due = sm->round.routes_due = true;
}

/* A newcomer that could not be read in full is left out. Returns whether it stays. */
static bool admit(struct sm *sm, struct node *node)
{
	bool whole = true;
	each_port (port, node)
		whole &= port->state != 0;
	each_port (port, node) {
		struct port *peer = port->peer;
		if (peer && whole) {
			port->left_out = peer->left_out = FAR_FINE;
			progress_of(peer)->backoff = (struct backoff){};
		} else if (peer && node != sm->fabric->local) {
			cables_port_failed(sm, peer, FAR_SILENT);
			ways_link_lost(sm, port);
			ways_link_lost(sm, peer);
			port_disconnect(port);
		}
	}
	return node->progress->surveyed = whole;
}

static void forget_unreachable(struct sm *sm)
{
	each_node (node, sm->fabric) {
		if (node->progress->reachable)
			continue;
		if (node->progress->surveyed && !survey_is_cut_off(sm))
			log_event(sm->log, "%s has left", node_label(node).text);
		forget(sm, node);
	}
}

bool nodes_settle(struct sm *sm)
{
	struct round *round = &sm->round;
	if (round->contests && cables_probe_contested(sm))
		return false;
	each (id, round->arrivals) {
		struct node *node = node_by_id(sm, *id);
		if (node && admit(sm, node) && sm->mapped && node->progress->via)
			log_event(sm->log, "%s has joined, at %s", node_label(node).text,
				  port_label(node->progress->via).text);
		round->plan_due = round->routes_due = true;
	}
	round->arrivals.count = 0;
	if (round->ways_stale)
		return false;
	/* An SM that is cut off starts over. Until then it keeps the groups, whose MLIDs it must remember. */
	if (round->links_lost && !(survey_is_cut_off(sm) && sm->election.state >= SM_STANDBY))
		forget_unreachable(sm);
	round->links_lost = false;
	return true;
}
