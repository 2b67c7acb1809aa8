/*
 * Trees are grown on a copy of the cabling. Comparing the fabric with it shows which switch ports changed, and the
 * masks of those ports show which trees; so a lost cable costs nothing for the trees that did not use it.
 */
#include "mcast/state.h"

static bool is_frozen(const struct node *node)
{
	return node->silent || node->refusing;
}

static enum edge_cost cost_at(const struct port *port)
{
	if (is_frozen(port->node))
		return EDGE_DOUBTFUL;
	return port->drained || port->disabled || port->flapping || port->stuck || port->node->drained ? EDGE_AVOIDED
												       : EDGE_GOOD;
}

static struct edge edge_of(const struct mcast *mcast, const struct port *port)
{
	const struct port *peer = port->peer;
	if (!port_is_trunk(port))
		return (struct edge){ .end = !port->number ? port->node : peer ? peer->node : nullptr };
	return (struct edge){
		.peer = host_of(mcast, peer->node)->hub,
		.peer_port = peer->number,
		/* NeighborMTU means nothing until the link has been brought up. */
		.mtu = port->state == LINK_ACTIVE && peer->state == LINK_ACTIVE ? MIN(port->mtu, peer->mtu) : MTU_MAX,
		.cost = MAX(cost_at(port), cost_at(peer)),
	};
}

static bool edges_equal(struct edge a, struct edge b)
{
	return a.peer == b.peer && a.end == b.end && a.peer_port == b.peer_port && a.mtu == b.mtu && a.cost == b.cost;
}

/* Marks the trees that use any of these ports, or with null anything, of a switch. */
static void suspect_trees(struct mcast *mcast, const struct hub *hub, const struct port_set *ports)
{
	unsigned positions = node_mft_positions(hub->node);
	for (unsigned position = 0; position < positions; position++) {
		uint16_t mask = ports ? ports->words[position / 4] >> position % 4 * MFT_PORTS : UINT16_MAX;
		for (size_t at = position; mask && at < hub->node->mft.count; at += positions) {
			const struct mft_block *block = hub->node->mft.at[at];
			for (size_t i = 0, first = at / positions * MFT_BLOCK; block && i < MFT_BLOCK; i++)
				if ((block->planned[i] | (hub->frozen ? block->held[i] : 0)) & mask &&
				    first + i < MLID_COUNT)
					bit_set(mcast->unsound, first + i);
		}
	}
}

static void set_edge(struct mcast *mcast, struct hub *hub, unsigned port, struct edge edge)
{
	const struct node *left = hub->edges[port].end;
	hub->edges[port] = edge;
	if (left) {
		struct host *host = &mcast->hosts.at[left->id];
		if (host->seat == hub && host->seat_port == port)
			host->seat = nullptr;
		/* Its link has been down, so it joins afresh. */
		heir_forget_all(mcast, left);
	}
	if (edge.end) {
		struct host *host = &mcast->hosts.at[edge.end->id];
		host->seat = hub;
		host->seat_port = port;
		each (membership, host->memberships)
			bit_set(mcast->unsound, membership->tree);
	}
}

/* Returns whether a cable to another switch changed. */
static bool survey_hub(struct mcast *mcast, struct hub *hub)
{
	if (hub->frozen != is_frozen(hub->node)) {
		hub->frozen = is_frozen(hub->node);
		suspect_trees(mcast, hub, nullptr);
	}
	if (hub->frozen)
		vec_push(&mcast->frozen, hub);
	mcast->effort += hub->ports;
	struct port_set changed = {};
	bool trunks_changed = false;
	each_port (port, hub->node) {
		struct edge was = hub->edges[port->number], edge = edge_of(mcast, port);
		if (edges_equal(was, edge))
			continue;
		if (was.peer || was.end || hub->frozen)
			bit_set(changed.words, port->number);
		trunks_changed |= was.peer || edge.peer;
		set_edge(mcast, hub, port->number, edge);
	}
	suspect_trees(mcast, hub, &changed);
	return trunks_changed;
}

/* A switch with no multicast table is left out of the trees, and does not hold the others to its size. */
static void make_hubs(struct mcast *mcast)
{
	const struct node *smallest = nullptr;
	unsigned capacity = MLID_COUNT;
	each (node, mcast->fabric->switches) {
		struct hub **hub = &mcast->hosts.at[(*node)->id].hub;
		unsigned room = field_get((*node)->switch_info, IB_SW_MCAST_FDB_CAP_F);
		if (!*hub)
			*hub = xcalloc(1, sizeof **hub + node_port_slots(*node) * sizeof(struct edge));
		else if ((*hub)->capacity != room)
			for (size_t word = 0; word < countof(mcast->used); word++)
				mcast->unsound[word] |= mcast->used[word];
		(*hub)->node = *node;
		(*hub)->capacity = room;
		(*hub)->ports = node_port_slots(*node);
		if (room && room < capacity) {
			capacity = room;
			smallest = *node;
		}
	}
	if (capacity < mcast->capacity && mcast->policy && mcast_top(mcast) >= MLID_FIRST + capacity)
		log_event(mcast->log, "switch %s holds only %u MLIDs: groups above 0x%04x go around it",
			  node_label(smallest).text, capacity, MLID_FIRST + capacity - 1);
	mcast->capacity = capacity;
}

static bool has_moved(const struct mcast *mcast, const struct node *node)
{
	const struct host *host = host_of(mcast, node);
	const struct port *port = node_is_switch(node) ? node->ports : node->ports->peer;
	if (!port || !node_is_switch(port->node))
		return host->seat;
	return !host->seat || host->seat->node != port->node || host->seat_port != port->number;
}

void survey(struct mcast *mcast, const struct node *newcomer)
{
	size_t ids = mcast->fabric->nodes.count;
	if (ids > mcast->hosts.count) {
		mcast->hosts.at = xresize(mcast->hosts.at, mcast->hosts.count, ids, sizeof *mcast->hosts.at);
		mcast->hosts.count = ids;
	}
	if (!mcast->survey_due && !(newcomer && has_moved(mcast, newcomer)))
		return;
	mcast->survey_due = false;
	mcast->frozen.count = 0;
	make_hubs(mcast);
	bool trunks_changed = false;
	each (node, mcast->fabric->switches)
		trunks_changed |= survey_hub(mcast, host_of(mcast, *node)->hub);
	each_bit (index, mcast->used, trunks_changed ? MLID_COUNT : 0)
		if (mcast->trees[index].detours)
			bit_set(mcast->unsound, index);
}

void survey_forget(struct mcast *mcast, struct node *node)
{
	struct host *host = &mcast->hosts.at[node->id];
	struct hub *hub = host->hub;
	if (host->seat)
		set_edge(mcast, host->seat, host->seat_port, (struct edge){});
	if (!hub)
		return;
	suspect_trees(mcast, hub, nullptr);
	for (unsigned port = 0; port < hub->ports; port++) {
		struct edge edge = hub->edges[port];
		if (edge.peer)
			edge.peer->edges[edge.peer_port] = (struct edge){};
		set_edge(mcast, hub, port, (struct edge){});
	}
	each_bit (index, mcast->unsound, MLID_COUNT)
		tree_lose_hub(&mcast->trees[index], hub);
	for (size_t i = 0; i < mcast->frozen.count; i++)
		if (mcast->frozen.at[i] == hub)
			mcast->frozen.at[i] = mcast->frozen.at[--mcast->frozen.count];
	free(hub);
	host->hub = nullptr;
	mcast->survey_due = true;
}

void mcast_topology_changed(struct mcast *mcast)
{
	mcast->survey_due = true;
}
