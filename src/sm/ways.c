/* The directed route to each node: a tree grown from the local port, around whatever is in doubt. */
#include "sm/engine.h"

struct way ways_through(const struct port *port)
{
	struct way way = port->node->progress->way;
	way.ports[++way.hops] = port->number;
	way.digest = digest_add(way.digest, port->number);
	return way;
}

void ways_extend(struct port *from, struct node *to)
{
	to->progress->via = from;
	to->progress->way = ways_through(from);
	to->progress->reachable = true;
}

void ways_link_lost(struct sm *sm, struct port *port)
{
	struct progress *beyond = port->neighbour->progress;
	if (beyond->via != port)
		return;
	beyond->via = nullptr;
	beyond->reachable = false;
	sm->round.ways_stale |= node_is_switch(port->neighbour);
	sm->round.links_lost = true;
}

static bool is_trusted(const struct sm *sm, const struct port *port)
{
	return !port->node->progress->silent && !port->disabled && progress_of(port)->flapping_until <= sm->now &&
	       port->peer->number != port->neighbour->progress->shunned_port;
}

void ways_refresh(struct sm *sm)
{
	sm->round.ways_stale = false;
	struct node *local = sm->fabric->local;
	each_node (node, sm->fabric) {
		node->progress->reachable = node == local;
		node->progress->via = nullptr;
	}
	scoped vec(struct node *) found = {};
	if (local)
		vec_push(&found, local);
	for (int careful = 1; careful >= 0 && found.count < sm->fabric->node_count; careful--) {
		for (size_t i = 0; i < found.count; i++) {
			struct node *node = found.at[i];
			if ((node != local && !node_is_switch(node)) || node->progress->way.hops == MAX_HOPS)
				continue;
			each_port (port, node) {
				if (!port->peer || port->neighbour->progress->reachable ||
				    (careful && node_is_switch(port->neighbour) && !is_trusted(sm, port)))
					continue;
				struct node *next = port->neighbour;
				ways_extend(port, next);
				vec_push(&found, next);
				if (survey_is_running(sm) && !next->progress->unread)
					smp_wake(sm, next);
			}
		}
	}
}
