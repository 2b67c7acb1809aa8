/*
 * A sound tree has each of its cables in the masks at both ends, has no cycle, is in one piece, and ends only at
 * ports that want it. A join adds one branch and a leave takes one away; all else marks the tree for mending.
 */
#include "mcast/state.h"

constexpr size_t MENDING_SLICE = 100'000;
constexpr size_t SWITCH_EFFORT = 20; /* against one port or member */
constexpr size_t SMALL_TREE = 64; /* switches */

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

static bool has_port(const struct hub *hub, const struct tree *tree, enum side side, unsigned port)
{
	return mask_of(hub, tree, side, port / MFT_PORTS) >> port % MFT_PORTS & 1;
}

static unsigned count_ports(struct port_set ports)
{
	unsigned count = 0;
	for (size_t i = 0; i < countof(ports.words); i++)
		count += ports.words[i] ? __builtin_popcountll(ports.words[i]) : 0;
	return count;
}

static bool is_on(const struct hub *hub, const struct tree *tree)
{
	return count_ports(ports_of(hub, tree, PLANNED));
}

void tree_lose_hub(struct tree *tree, const struct hub *hub)
{
	for (size_t i = tree->hubs.count; i-- > 0;) {
		if (tree->hubs.at[i] == hub) {
			tree->hubs.at[i] = tree->hubs.at[--tree->hubs.count];
			return;
		}
	}
}

static void plan_port(struct mcast *mcast, struct hub *hub, struct tree *tree, unsigned port, bool on)
{
	if (has_port(hub, tree, PLANNED, port) == on)
		return;
	uint16_t *mask =
		&node_mft_make(hub->node, tree->index / MFT_BLOCK, port / MFT_PORTS)->planned[tree->index % MFT_BLOCK];
	if (!*mask && !is_on(hub, tree))
		vec_push(&tree->hubs, hub);
	*mask ^= 1 << port % MFT_PORTS;
	if (!*mask && !is_on(hub, tree))
		tree_lose_hub(tree, hub);
	fabric_touch(mcast->fabric, hub->node);
}

static void plan_cable(struct mcast *mcast, struct hub *hub, struct tree *tree, unsigned port, bool on)
{
	plan_port(mcast, hub, tree, port, on);
	plan_port(mcast, hub->edges[port].peer, tree, hub->edges[port].peer_port, on);
}

static bool has_room(const struct hub *hub, const struct tree *tree)
{
	return hub && tree->index < hub->capacity;
}

static enum edge_cost cost_for(const struct edge *edge, const struct tree *tree)
{
	return edge->mtu < tree->mtu ? EDGE_DOUBTFUL : edge->cost;
}

/* A frozen switch sends on by what it holds. Were that cable dropped, a later branch could close a loop through it. */
static bool is_pinned(const struct hub *hub, const struct tree *tree, unsigned port)
{
	return hub->frozen && has_port(hub, tree, HELD, port);
}

/* Takes away the branch that ends at this switch, if no port here wants the tree. */
static void prune(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	for (;;) {
		struct port_set ports = ports_of(hub, tree, PLANNED);
		if (count_ports(ports) != 1)
			return;
		unsigned port = bit_next(ports.words, 0, hub->ports);
		const struct edge *edge = &hub->edges[port];
		if (!edge->peer || is_pinned(hub, tree, port) || is_pinned(edge->peer, tree, edge->peer_port))
			return;
		plan_cable(mcast, hub, tree, port, false);
		hub = edge->peer;
	}
}

static struct hub *representative(struct hub *hub)
{
	while (hub->merged_into != hub)
		hub = hub->merged_into = hub->merged_into->merged_into;
	return hub;
}

/* A search for the nearest part of the tree that `source` is not joined to. */
struct search {
	struct tree *tree;
	struct hub *source;
	bool in_pieces; /* the hubs' pieces are valid; otherwise all that is on the tree will do */
	enum edge_cost worst;
};

/* The tree's other pieces are the goal. Marking their neighbours too spares a search its last and widest step. */
static void mark_goals(struct mcast *mcast, const struct search *search)
{
	const struct tree *tree = search->tree;
	mcast->mark++;
	mcast->effort += tree->hubs.count;
	each (slot, tree->hubs) {
		struct hub *hub = *slot;
		if (search->in_pieces && representative(hub->piece) == representative(search->source->piece))
			continue;
		hub->goal = mcast->mark;
		for (unsigned port = 0; tree->hubs.count <= SMALL_TREE && port < hub->ports; port++)
			if (hub->edges[port].peer && cost_for(&hub->edges[port], tree) == EDGE_GOOD)
				hub->edges[port].peer->beside_goal = mcast->mark;
	}
}

static struct hub *look_around(struct mcast *mcast, const struct search *search, const struct hub *hub, bool for_goal);

/* Returns the goal, if the search ends here or one step on. */
static struct hub *arrive(struct mcast *mcast, const struct search *search, struct step step)
{
	struct hub *hub = step.hub;
	if (hub->visited == mcast->mark)
		return nullptr;
	hub->visited = mcast->mark;
	hub->way_back = step.way_back;
	vec_push(&mcast->steps[EDGE_GOOD], step);
	if (hub->goal == mcast->mark)
		return hub;
	return hub->beside_goal == mcast->mark ? look_around(mcast, search, hub, true) : nullptr;
}

/* Each tree tries a switch's ports in an order of its own, which spreads the trees over equal ways. */
static struct hub *look_around(struct mcast *mcast, const struct search *search, const struct hub *hub, bool for_goal)
{
	static const unsigned primes[] = { 257, 263, 269, 271, 277, 281, 283, 293 };
	uint64_t hash = (hub->node->guid * 0x9E37'79B9'7F4A'7C15 + search->tree->index) * 0xD6E8'FEB8'6659'FD93 >> 32;
	unsigned count = hub->ports, stride = primes[hash >> 29] % count, port = hash % count;
	mcast->effort += count / 2;
	struct hub *found = nullptr;
	for (unsigned i = 0; i < count && !found; i++, port += port + stride < count ? stride : stride - count) {
		const struct edge *edge = &hub->edges[port];
		if (!has_room(edge->peer, search->tree) || edge->peer->visited == mcast->mark ||
		    (for_goal && edge->peer->goal != mcast->mark))
			continue;
		struct step step = { edge->peer, edge->peer_port };
		enum edge_cost cost = cost_for(edge, search->tree);
		if (cost != EDGE_GOOD && !has_port(hub, search->tree, PLANNED, port))
			vec_push(&mcast->steps[cost], step);
		else
			found = arrive(mcast, search, step);
	}
	return found;
}

/* Breadth first. Cables that trees avoid are put off until all else has been tried, the doubtful ones longest. */
static struct hub *find_nearest(struct mcast *mcast, const struct search *search)
{
	size_t done[EDGE_COSTS] = {};
	for (enum edge_cost cost = 0; cost < EDGE_COSTS; cost++)
		mcast->steps[cost].count = 0;
	mark_goals(mcast, search);
	struct hub *found = arrive(mcast, search, (struct step){ .hub = search->source });
	for (enum edge_cost cost = 0; cost < EDGE_COSTS && !found;) {
		bool has_steps = done[cost] < mcast->steps[cost].count;
		while (!found && done[cost] < mcast->steps[cost].count) {
			struct step step = mcast->steps[cost].at[done[cost]++];
			found = cost == EDGE_GOOD ? look_around(mcast, search, step.hub, false)
						  : arrive(mcast, search, step);
		}
		cost = has_steps ? EDGE_GOOD : cost + 1;
	}
	return found;
}

/* Lays a branch, from where the search ends back to the source's piece. Returns whether there was a way. */
static bool connect_to_nearest(struct mcast *mcast, struct search *search)
{
	struct hub *found = find_nearest(mcast, search), *hub = found;
	for (bool home = !found; !home;) {
		const struct edge *edge = &hub->edges[hub->way_back];
		home = edge->peer == search->source || is_on(edge->peer, search->tree);
		search->worst = MAX(search->worst, cost_for(edge, search->tree));
		plan_cable(mcast, hub, search->tree, hub->way_back, true);
		hub = edge->peer;
		if (!home)
			hub->piece = search->source->piece;
	}
	if (found && search->in_pieces)
		representative(found->piece)->merged_into = representative(search->source->piece);
	search->tree->detours |= !found || search->worst != EDGE_GOOD;
	return found;
}

/* Makes a switch part of the mending under way, as a piece of its own. */
static struct hub *enlist(struct mcast *mcast, struct hub *hub)
{
	if (hub->enlisted != mcast->mark) {
		hub->enlisted = mcast->mark;
		hub->merged_into = hub;
		hub->kept = (struct port_set){};
		vec_push(&mcast->mending, hub);
	}
	return hub;
}

/* Keeps a cable unless it would close a cycle. */
static void keep_cable(struct mcast *mcast, struct hub *hub, unsigned port)
{
	const struct edge *edge = &hub->edges[port];
	struct hub *ours = representative(enlist(mcast, hub)), *theirs = representative(enlist(mcast, edge->peer));
	if (ours == theirs)
		return;
	ours->merged_into = theirs;
	bit_set(hub->kept.words, port);
	bit_set(edge->peer->kept.words, edge->peer_port);
}

static void keep_tap(struct tree *tree, struct hub *hub, unsigned port)
{
	tree->taps += !bit_test(hub->kept.words, port);
	bit_set(hub->kept.words, port);
}

static void keep_pinned(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	struct port_set held = ports_of(hub, tree, HELD);
	each_bit (port, held.words, hub->ports) {
		if (has_room(hub->edges[port].peer, tree)) {
			keep_cable(mcast, hub, port);
			tree->detours = true;
		}
	}
}

static void keep_sound(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	struct port_set planned = ports_of(hub, tree, PLANNED);
	each_bit (port, planned.words, hub->ports) {
		const struct edge *edge = &hub->edges[port];
		if (edge->end && tree->heir_count && is_heir(mcast, tree, edge->end))
			keep_tap(tree, hub, port);
		else if (has_room(edge->peer, tree) && cost_for(edge, tree) == EDGE_GOOD &&
			 has_port(edge->peer, tree, PLANNED, edge->peer_port))
			keep_cable(mcast, hub, port);
	}
}

/* Leaves in each hub's `kept` a forest: the ports that want the tree, and those of its cables that can stay. */
static void choose_forest(struct mcast *mcast, struct tree *tree)
{
	tree->taps = 0;
	tree->detours = false;
	mcast->mark++;
	mcast->mending.count = 0;
	each (hub, mcast->frozen)
		if (has_room(*hub, tree))
			keep_pinned(mcast, tree, *hub);
	each (hub, tree->hubs)
		if (has_room(enlist(mcast, *hub), tree))
			keep_sound(mcast, tree, *hub);
	each (group, tree->groups) {
		mcast->effort += (*group)->public.members.count;
		each (member, (*group)->public.members) {
			const struct host *host = host_of(mcast, member->node);
			if (has_room(host->seat, tree))
				keep_tap(tree, enlist(mcast, host->seat), host->seat_port);
		}
	}
}

static void plan_forest(struct mcast *mcast, struct tree *tree, struct hub *hub)
{
	struct port_set differs = ports_of(hub, tree, PLANNED);
	if (!tree->taps)
		hub->kept = (struct port_set){};
	for (size_t i = 0; i < countof(differs.words); i++)
		differs.words[i] ^= hub->kept.words[i];
	each_bit (port, differs.words, node_mft_positions(hub->node) * MFT_PORTS)
		plan_port(mcast, hub, tree, port, bit_test(hub->kept.words, port));
	hub->piece = representative(hub);
}

static void mend(struct mcast *mcast, struct tree *tree)
{
	bit_clear(mcast->unsound, tree->index);
	choose_forest(mcast, tree);
	mcast->effort += SWITCH_EFFORT * (mcast->mending.count + mcast->frozen.count) + tree->taps;
	each (hub, mcast->mending)
		plan_forest(mcast, tree, *hub);
	each (hub, mcast->mending)
		if (count_ports((*hub)->kept) == 1)
			prune(mcast, tree, *hub);

	struct hub *root = nullptr;
	each (hub, mcast->mending) {
		if (!count_ports((*hub)->kept) || !is_on(*hub, tree))
			continue;
		root = root ? root : *hub;
		struct search search = { .tree = tree, .source = *hub, .in_pieces = true };
		while (representative((*hub)->piece) != representative(root->piece))
			if (!connect_to_nearest(mcast, &search))
				root = *hub; /* it has joined all that it can reach */
	}
}

bool mcast_mend(struct mcast *mcast)
{
	mcast->effort = 0;
	survey(mcast, nullptr);
	each_bit (index, mcast->unsound, MLID_COUNT) {
		if (mcast->effort > MENDING_SLICE)
			return true;
		mend(mcast, &mcast->trees[index]);
	}
	return false;
}

static void graft(struct mcast *mcast, struct tree *tree, struct hub *hub, unsigned port)
{
	struct search search = { .tree = tree, .source = hub };
	bool is_new = !is_on(hub, tree);
	if (is_new && tree->taps)
		connect_to_nearest(mcast, &search);
	plan_port(mcast, hub, tree, port, true);
	tree->taps++;
	/* A frozen switch may hold cables of an earlier tree with this MLID. */
	if (is_new && (hub->frozen || search.worst == EDGE_DOUBTFUL))
		mend(mcast, tree);
}

static void cut(struct mcast *mcast, struct tree *tree, struct hub *hub, unsigned port)
{
	plan_port(mcast, hub, tree, port, false);
	if (bit_test(mcast->unsound, tree->index))
		return;
	prune(mcast, tree, hub);
	/* With the last port, pinned cables go too: with nothing around it, a frozen switch makes no loop. */
	if (!--tree->taps && tree->detours)
		bit_set(mcast->unsound, tree->index);
}

void tree_update(struct mcast *mcast, struct tree *tree, const struct node *node)
{
	const struct host *host = host_of(mcast, node);
	bool wanted = is_heir(mcast, tree, node);
	for (size_t i = host->memberships.count; i > 0 && !wanted; i--)
		wanted = host->memberships.at[i - 1].tree == tree->index;
	if (!has_room(host->seat, tree) || has_port(host->seat, tree, PLANNED, host->seat_port) == wanted)
		return;
	if (!wanted)
		cut(mcast, tree, host->seat, host->seat_port);
	else if (bit_test(mcast->unsound, tree->index))
		mend(mcast, tree);
	else
		graft(mcast, tree, host->seat, host->seat_port);
}
