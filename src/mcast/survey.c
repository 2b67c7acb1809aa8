/*
 * Trees are grown on a copy of the cabling. Comparing the fabric with it shows which switch ports changed, and the
 * masks of those ports show which trees; so a lost cable costs nothing for the trees that did not use it.
 */
#include "mcast/state.h"

static bool is_frozen(const struct node *node)
{
	return node->silent || node->refusing;
}

static unsigned capacity_of(const struct node *node)
{
	return field_get(node->switch_info, IB_SW_MCAST_FDB_CAP_F);
}

static struct hub *make_hub(struct mcast *mcast, struct node *node)
{
	struct host *host = &mcast->hosts[node->id];
	if (!host->hub) {
		host->hub = xcalloc(1, sizeof *host->hub + node_port_slots(node) * sizeof(struct edge));
		*host->hub =
			(struct hub){ .node = node, .capacity = capacity_of(node), .ports = node_port_slots(node) };
	}
	return host->hub;
}

/* Marks the trees that use a port, and takes it out of them if its cable is `gone`. */
static void suspect_trees(struct mcast *mcast, struct hub *hub, unsigned port, bool gone)
{
	unsigned positions = node_mft_positions(hub->node);
	for (size_t at = port / MFT_PORTS; at < hub->node->mft.count; at += positions, mcast->effort++) {
		const struct mft_block *block = hub->node->mft.at[at];
		size_t first = at / positions * MFT_BLOCK;
		for (size_t i = 0; block && i < MFT_BLOCK && first + i < MLID_COUNT; i++) {
			if (!((block->planned[i] | (hub->frozen ? block->held[i] : 0)) >> port % MFT_PORTS & 1))
				continue;
			bit_set(mcast->unsound, first + i);
			if (gone)
				tree_plan_port(mcast, &mcast->trees[first + i], hub, port, false);
		}
	}
}

static void tap_all(struct mcast *mcast, const struct host *host, bool on)
{
	each (membership, host->memberships)
		tree_tap(mcast, &mcast->trees[membership->tree], host, on);
}

static void set_trunk(struct mcast *mcast, struct hub *hub, unsigned port, struct edge edge)
{
	if (hub->edges[port].peer || hub->frozen)
		suspect_trees(mcast, hub, port, !edge.peer);
	hub->edges[port] = edge;
	(edge.peer ? bit_set : bit_clear)(hub->trunks.words, port);
	mcast->rewired = true;
}

/* Takes a cable out of the copy, and out of all trees, at both its ends. */
static void unplug(struct mcast *mcast, struct hub *hub, unsigned port)
{
	struct edge edge = hub->edges[port];
	if (edge.peer) {
		set_trunk(mcast, hub, port, (struct edge){});
		set_trunk(mcast, edge.peer, edge.peer_port, (struct edge){});
	} else if (edge.end) {
		struct host *host = &mcast->hosts[edge.end->id];
		heir_drop_all(mcast, edge.end); /* its link has been down, so it joins afresh */
		tap_all(mcast, host, false);
		host->seat = nullptr;
		hub->edges[port].end = nullptr;
	}
}

static void survey_end(struct mcast *mcast, struct hub *hub, unsigned port, const struct node *node)
{
	struct host *host = &mcast->hosts[node->id];
	if (host->seat && host->seat == hub && host->seat_port == port)
		return;
	if (host->seat)
		unplug(mcast, host->seat, host->seat_port);
	unplug(mcast, hub, port);
	hub->edges[port].end = node;
	host->seat = hub;
	host->seat_port = port;
	tap_all(mcast, host, true);
}

static enum edge_cost cost_at(const struct port *port)
{
	bool avoided = port->drained || port->disabled || port->flapping || port->stuck || port->node->drained;
	return is_frozen(port->node) ? EDGE_DOUBTFUL : avoided ? EDGE_AVOIDED : EDGE_GOOD;
}

static void survey_trunk(struct mcast *mcast, struct hub *hub, const struct port *port)
{
	const struct port *far = port->peer;
	struct hub *peer = make_hub(mcast, far->node);
	const struct edge *was = &hub->edges[port->number];
	enum edge_cost cost = MAX(cost_at(port), cost_at(far));
	/* NeighborMTU means nothing until the link has been brought up. */
	uint8_t mtu = port->state == LINK_ACTIVE && far->state == LINK_ACTIVE ? MIN(port->mtu, far->mtu) : MTU_MAX;
	if (was->peer != peer || was->peer_port != far->number) {
		unplug(mcast, hub, port->number);
		unplug(mcast, peer, far->number);
	} else if (was->cost == cost && was->mtu == mtu) {
		return;
	}
	set_trunk(mcast, hub, port->number, (struct edge){ peer, nullptr, far->number, mtu, cost });
	set_trunk(mcast, peer, far->number, (struct edge){ hub, nullptr, port->number, mtu, cost });
}

static void survey_ports(struct mcast *mcast, struct hub *hub)
{
	mcast->effort += hub->ports;
	each_port (port, hub->node) {
		if (!port->number)
			survey_end(mcast, hub, 0, hub->node);
		else if (!port->peer)
			unplug(mcast, hub, port->number);
		else if (port->neighbour == hub->edges[port->number].end)
			continue;
		else if (node_is_switch(port->neighbour))
			survey_trunk(mcast, hub, port);
		else
			survey_end(mcast, hub, port->number, port->neighbour);
	}
}

static void unplug_all(struct mcast *mcast, struct hub *hub)
{
	for (unsigned port = 0; port < hub->ports; port++)
		unplug(mcast, hub, port);
}

static void freeze(struct mcast *mcast, struct hub *hub, bool frozen)
{
	hub->frozen = frozen;
	if (frozen)
		vec_push(&mcast->frozen, hub);
	else
		hubs_remove(&mcast->frozen, hub);
	each_bit (port, hub->trunks.words, hub->ports)
		suspect_trees(mcast, hub, port, false);
}

/* A switch with no multicast table is left out of the trees, and does not hold the others to its size. */
static void survey_switches(struct mcast *mcast)
{
	const struct node *smallest = nullptr;
	unsigned capacity = MLID_COUNT;
	each (node, mcast->fabric->switches) {
		struct hub *hub = make_hub(mcast, *node);
		unsigned room = capacity_of(*node);
		if (hub->capacity != room)
			unplug_all(mcast, hub);
		hub->capacity = room;
		if (hub->frozen != is_frozen(*node))
			freeze(mcast, hub, !hub->frozen);
		if (room && room < capacity) {
			capacity = room;
			smallest = *node;
		}
	}
	if (capacity < mcast->capacity && mcast_top(mcast) >= MLID_FIRST + capacity)
		log_event(mcast->log, "switch %s holds only %u MLIDs: groups above 0x%04x go around it",
			  node_label(smallest).text, capacity, MLID_FIRST + capacity - 1);
	mcast->capacity = capacity;
}

bool survey_some(struct mcast *mcast)
{
	auto switches = &mcast->fabric->switches;
	if (mcast->survey_due) {
		mcast->survey_due = false;
		survey_switches(mcast);
		mcast->unsurveyed = switches->count;
	}
	while (mcast->unsurveyed && has_time(mcast))
		survey_ports(mcast, make_hub(mcast, switches->at[--mcast->unsurveyed]));
	if (mcast->unsurveyed)
		return true;
	each_bit (index, mcast->used, mcast->rewired ? MLID_COUNT : 0)
		if (mcast->trees[index].detours)
			bit_set(mcast->unsound, index);
	mcast->rewired = false;
	return false;
}

void survey_seat(struct mcast *mcast, const struct node *node)
{
	const struct port *port = node_is_switch(node) ? node->ports : node->ports->peer;
	if (port && node_is_switch(port->node))
		survey_end(mcast, make_hub(mcast, port->node), port->number, node);
}

void survey_forget(struct mcast *mcast, struct host *host)
{
	if (host->hub) {
		unplug_all(mcast, host->hub);
		hubs_remove(&mcast->frozen, host->hub);
		mcast->survey_due = true;
	} else if (host->seat) {
		unplug(mcast, host->seat, host->seat_port);
	}
}

void mcast_topology_changed(struct mcast *mcast)
{
	mcast->survey_due = true;
}

/* Until the order has a top, any good cable makes a switch that. From the last port, as hosts tend to come first. */
static bool is_adrift(const struct mcast *mcast, const struct hub *hub, bool has_top)
{
	for (const struct port *port = hub->node->ports + hub->ports; --port > hub->node->ports;) {
		const struct hub *peer = port->neighbour ? host_of(mcast, port->neighbour)->hub : nullptr;
		if (peer && (!has_top || (peer->depth < hub->depth && !peer->adrift)) &&
		    MAX(cost_at(port), cost_at(port->peer)) == EDGE_GOOD)
			return false;
	}
	return true;
}

void mcast_follow_routes(struct mcast *mcast, const struct routes *routes)
{
	bool changed = mcast->ordered != routes_keep_order(routes), has_top = false;
	mcast->ordered = routes_keep_order(routes);
	scoped hub_list order = {};
	uint64_t guid;
	for (size_t depth = 0; (guid = routes_order(routes, depth)); depth++) {
		struct node *node = fabric_by_guid(mcast->fabric, guid);
		if (!node || !node_is_switch(node))
			continue;
		struct hub *hub = make_hub(mcast, node);
		changed |= hub->depth != depth;
		hub->depth = depth;
		vec_push(&order, hub);
	}
	each (hub, order) {
		bool adrift = is_adrift(mcast, *hub, has_top);
		changed |= (*hub)->adrift != adrift && !mcast->ordered;
		(*hub)->adrift = adrift;
		has_top |= !adrift;
	}
	for (size_t word = 0; changed && word < countof(mcast->used); word++)
		mcast->unsound[word] |= mcast->used[word];
}
