/*
 * A sound tree has each of its cables in the masks at both ends, has no cycle, is in one piece, and ends only at
 * taps: the bits that face ports which want it. Taps are always up to date, and mending lays the cables between them.
 *
 * Unicast routes go up an order of the switches and then down, which keeps them free of credit loops. A tree in which
 * no switch has two cables that lead up takes only such turns too. So pieces are joined by climbing from their tops.
 */
#include "base/digest.h"
#include "mcast/state.h"

enum side { PLANNED, HELD };

static uint16_t mask_of(const struct hub *hub, const struct tree *tree, enum side side, unsigned position)
{
	const struct mft_block *block = node_mft_find(hub->node, tree->index / MFT_BLOCK, position);
	return block ? (side == HELD ? block->held : block->planned)[tree->index % MFT_BLOCK] : 0;
}

static struct port_set ports_of(const struct hub *hub, const struct tree *tree, enum side side)
{
	struct port_set ports = {};
	for (unsigned position = 0; position < node_mft_positions(hub->node); position++)
		ports.words[position / 4] |= (uint64_t)mask_of(hub, tree, side, position) << position % 4 * MFT_PORTS;
	return ports;
}

static struct port_set without(struct port_set ports, struct port_set others)
{
	for (size_t i = 0; i < countof(ports.words); i++)
		ports.words[i] &= ~others.words[i];
	return ports;
}

static unsigned count_ports(struct port_set ports)
{
	unsigned count = 0;
	for (size_t i = 0; i < countof(ports.words); i++)
		count += ports.words[i] ? __builtin_popcountll(ports.words[i]) : 0;
	return count;
}

static bool has_port(const struct hub *hub, const struct tree *tree, enum side side, unsigned port)
{
	return mask_of(hub, tree, side, port / MFT_PORTS) >> port % MFT_PORTS & 1;
}

static bool has_room(const struct hub *hub, const struct tree *tree)
{
	return hub && tree->index < hub->capacity;
}

bool tree_plan_port(struct mcast *mcast, struct tree *tree, struct hub *hub, unsigned port, bool on)
{
	if (!has_room(hub, tree) || has_port(hub, tree, PLANNED, port) == on)
		return false;
	uint16_t *mask =
		&node_mft_make(hub->node, tree->index / MFT_BLOCK, port / MFT_PORTS)->planned[tree->index % MFT_BLOCK];
	if (!*mask && !count_ports(ports_of(hub, tree, PLANNED)))
		vec_push(&tree->hubs, hub);
	*mask ^= 1 << port % MFT_PORTS;
	if (!*mask && !count_ports(ports_of(hub, tree, PLANNED)))
		hubs_remove(&tree->hubs, hub);
	fabric_touch(mcast->fabric, hub->node);
	return true;
}

void tree_tap(struct mcast *mcast, struct tree *tree, const struct host *host, bool on)
{
	/* Only a switch's first tap and its last make a difference to the cables. */
	if (tree_plan_port(mcast, tree, host->seat, host->seat_port, on) &&
	    count_ports(without(ports_of(host->seat, tree, PLANNED), host->seat->trunks)) == on)
		bit_set(mcast->unsound, tree->index);
}

void tree_update(struct mcast *mcast, struct tree *tree, const struct node *node)
{
	const struct host *host = host_of(mcast, node);
	bool wanted = is_heir(mcast, tree, node);
	for (size_t i = host->memberships.count; host->seat && i > 0 && !wanted; i--)
		wanted = host->memberships.at[i - 1].tree == tree->index;
	tree_tap(mcast, tree, host, wanted);
}

static void plan_cable(struct mcast *mcast, struct tree *tree, struct hub *hub, unsigned port, bool on)
{
	tree_plan_port(mcast, tree, hub, port, on);
	tree_plan_port(mcast, tree, hub->edges[port].peer, hub->edges[port].peer_port, on);
}

static enum edge_cost cost_for(const struct edge *edge, const struct tree *tree)
{
	return edge->mtu < tree->mtu ? EDGE_DOUBTFUL : edge->cost;
}

static bool is_shunned(const struct mcast *mcast, const struct edge *edge)
{
	return mcast->shuns_adrift && edge->peer->adrift;
}

/* Makes a switch part of the mending under way, as a piece of its own. */
static struct hub *enlist(struct mcast *mcast, struct hub *hub)
{
	if (hub->enlisted != mcast->mendings) {
		hub->enlisted = mcast->mendings;
		hub->merged_into = hub;
		hub->kept = (struct port_set){};
		vec_push(&mcast->mending, hub);
	}
	return hub;
}

/* The highest switch of its piece. */
static struct hub *top_of(struct hub *hub)
{
	while (hub->merged_into != hub)
		hub = hub->merged_into = hub->merged_into->merged_into;
	return hub;
}

/* Keeps a cable unless it would close a cycle. */
static void keep_cable(struct mcast *mcast, struct hub *hub, unsigned port)
{
	const struct edge *edge = &hub->edges[port];
	struct hub *ours = top_of(enlist(mcast, hub)), *theirs = top_of(enlist(mcast, edge->peer));
	if (ours == theirs)
		return;
	ours->merged_into = theirs->merged_into = ours->depth < theirs->depth ? ours : theirs;
	bit_set(hub->kept.words, port);
	bit_set(edge->peer->kept.words, edge->peer_port);
}

/* A frozen switch sends on by what it holds. Were that cable dropped, a later branch could close a loop through it. */
static bool is_pinned(const struct hub *hub, const struct tree *tree, unsigned port)
{
	return hub->frozen && has_port(hub, tree, HELD, port);
}

static void keep_pinned(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	struct port_set held = ports_of(hub, tree, HELD);
	each_bit (port, held.words, hub->ports) {
		if (has_room(hub, tree) && has_room(hub->edges[port].peer, tree)) {
			keep_cable(mcast, hub, port);
			tree->detours = true;
		}
	}
}

/* Where unicast routes have left the order, a second way up is no worse than another, and stays. */
static void keep_ways_up(struct mcast *mcast, const struct tree *tree, struct hub *hub)
{
	each_bit (port, hub->cables.words, hub->ports) {
		const struct edge *edge = &hub->edges[port];
		if (edge->peer->depth <= hub->depth && (!mcast->ordered || top_of(hub) == hub) &&
		    !is_shunned(mcast, edge) && cost_for(edge, tree) == EDGE_GOOD &&
		    has_port(edge->peer, tree, PLANNED, edge->peer_port))
			keep_cable(mcast, hub, port);
	}
}

/* Leaves in each hub's `kept` a forest: its taps, and those of its cables that can stay. */
static void choose_forest(struct mcast *mcast, struct tree *tree)
{
	bool is_wanted = false;
	tree->detours = false;
	mcast->mendings++;
	mcast->mending.count = 0;
	each (slot, tree->hubs) {
		struct hub *hub = enlist(mcast, *slot);
		struct port_set planned = ports_of(hub, tree, PLANNED);
		hub->kept = without(planned, hub->trunks);
		hub->cables = without(planned, hub->kept);
		is_wanted |= count_ports(hub->kept) > 0;
	}
	mcast->effort += HUB_EFFORT * (tree->hubs.count + mcast->frozen.count);
	/* With the last tap, pinned cables go too: with nothing around it, a frozen switch makes no loop. */
	if (!is_wanted)
		return;
	each (hub, mcast->frozen)
		keep_pinned(mcast, tree, *hub);
	each (hub, tree->hubs)
		keep_ways_up(mcast, tree, *hub);
}

/* Takes away the branch that ends at this switch, if it has no tap. Returns whether there was one. */
static bool prune(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	for (bool pruned = false;; pruned = true) {
		struct port_set ports = ports_of(hub, tree, PLANNED);
		if (count_ports(ports) != 1)
			return pruned;
		unsigned port = bit_next(ports.words, 0, hub->ports);
		const struct edge *edge = &hub->edges[port];
		if (!edge->peer || is_pinned(hub, tree, port) || is_pinned(edge->peer, tree, edge->peer_port))
			return pruned;
		plan_cable(mcast, tree, hub, port, false);
		hub = edge->peer;
	}
}

/* Plans the forest, less its dead ends. Returns whether that changed anything, and so may have changed the pieces. */
static bool plan_forest(struct mcast *mcast, struct tree *tree)
{
	bool changed = false;
	each (hub, mcast->mending) {
		struct port_set planned = ports_of(*hub, tree, PLANNED), kept = (*hub)->kept;
		struct port_set gained = without(kept, planned), lost = without(planned, kept);
		each_bit (port, gained.words, (*hub)->ports)
			changed |= tree_plan_port(mcast, tree, *hub, port, true);
		each_bit (port, lost.words, (*hub)->ports)
			changed |= tree_plan_port(mcast, tree, *hub, port, false);
	}
	each (hub, mcast->mending)
		changed |= count_ports((*hub)->kept) == 1 && prune(mcast, tree, *hub);
	return changed;
}

/* Lays cables back the way that a search came, up to the piece that it came from. */
static void lay(struct mcast *mcast, struct tree *tree, struct step step)
{
	for (bool home = false; !home;) {
		const struct edge *edge = &step.hub->edges[step.way_back];
		home = edge->peer->enlisted == mcast->mendings;
		tree->detours |= cost_for(edge, tree) != EDGE_GOOD;
		mcast->went_down |= edge->peer->depth < step.hub->depth;
		keep_cable(mcast, step.hub, step.way_back);
		plan_cable(mcast, tree, step.hub, step.way_back, true);
		step = (struct step){ edge->peer, edge->peer->way_back };
	}
}

static void visit(struct mcast *mcast, struct step step, struct hub *source)
{
	step.hub->visited = mcast->searches;
	step.hub->source = source;
	step.hub->way_back = step.way_back;
	vec_push(&mcast->steps[EDGE_GOOD], step);
}

/* If this step meets another piece, or the search from one, it joins the two and returns true. */
static bool arrive(struct mcast *mcast, struct tree *tree, struct step step, struct hub *source)
{
	struct hub *hub = step.hub;
	bool is_on = hub->enlisted == mcast->mendings, is_visited = hub->visited == mcast->searches;
	if (is_on ? top_of(hub) == source : !is_visited || hub->source == source) {
		if (!is_visited)
			visit(mcast, step, source);
		return false;
	}
	lay(mcast, tree, step);
	if (!is_on)
		lay(mcast, tree, (struct step){ hub, hub->way_back });
	return true;
}

/* Each tree tries a switch's ports in an order of its own, which spreads the trees over equal ways. */
static bool look_around(struct mcast *mcast, struct tree *tree, const struct hub *hub)
{
	static const unsigned primes[] = { 257, 263, 269, 271, 277, 281, 283, 293 };
	uint64_t hash = (hub->node->guid * GOLDEN_RATIO + tree->index) * 0xD6E8'FEB8'6659'FD93 >> 32;
	unsigned count = hub->ports, stride = primes[hash >> 29] % count, port = hash % count;
	mcast->effort += count / 4 + 1;
	for (unsigned i = 0; i < count; i++, port += port + stride < count ? stride : stride - count) {
		const struct edge *edge = &hub->edges[port];
		if (!has_room(edge->peer, tree))
			continue;
		struct step step = { edge->peer, edge->peer_port };
		enum edge_cost cost = cost_for(edge, tree);
		if (cost == EDGE_GOOD || has_port(hub, tree, PLANNED, port))
			cost = edge->peer->depth > hub->depth || is_shunned(mcast, edge) ? EDGE_UNRULY : EDGE_GOOD;
		if (cost != EDGE_GOOD)
			vec_push(&mcast->steps[cost], step);
		else if (arrive(mcast, tree, step, hub->source))
			return true;
	}
	return false;
}

/*
 * Searches breadth first from two tops, until either meets another piece; returns false if neither can. A step that
 * has a cost is put off until all cheaper ones have been tried.
 */
static bool join_pieces(struct mcast *mcast, struct tree *tree, struct hub *one, struct hub *other)
{
	size_t done[EDGE_COSTS] = {};
	for (enum edge_cost cost = 0; cost < EDGE_COSTS; cost++)
		mcast->steps[cost].count = 0;
	mcast->searches++;
	visit(mcast, (struct step){ .hub = one }, one);
	visit(mcast, (struct step){ .hub = other }, other);
	for (enum edge_cost cost = 0; cost < EDGE_COSTS;) {
		bool has_steps = done[cost] < mcast->steps[cost].count;
		while (done[cost] < mcast->steps[cost].count) {
			struct step step = mcast->steps[cost].at[done[cost]++];
			if (cost == EDGE_GOOD ? look_around(mcast, tree, step.hub)
					      : arrive(mcast, tree, step, step.hub->edges[step.way_back].peer->source))
				return true;
		}
		cost = has_steps ? EDGE_GOOD : cost + 1;
	}
	tree->detours = true;
	return false;
}

static void mend(struct mcast *mcast, struct tree *tree, bool shuns_adrift)
{
	mcast->shuns_adrift = shuns_adrift;
	mcast->went_down = false;
	do
		choose_forest(mcast, tree);
	while (plan_forest(mcast, tree));

	struct hub *root = nullptr;
	each (hub, mcast->mending)
		if (!root || ((*hub)->adrift == root->adrift ? (*hub)->depth < root->depth : root->adrift))
			root = *hub;
	/* The list grows as cables are laid. */
	for (size_t i = 0; i < mcast->mending.count; i++) {
		struct hub *hub = mcast->mending.at[i];
		while (top_of(hub) == hub && top_of(root) != hub && join_pieces(mcast, tree, hub, top_of(root)))
			continue;
	}
}

/*
 * Trees move off the switches that are adrift if unicast routes have left the order to reach those, or if the rule
 * cannot be kept otherwise.
 */
void tree_mend(struct mcast *mcast, struct tree *tree)
{
	mend(mcast, tree, !mcast->ordered);
	if (mcast->went_down && mcast->ordered)
		mend(mcast, tree, true);
	bit_clear(mcast->unsound, tree->index);
}
