/*
 * Reroutes part of one LID's tree: cuts off the switches in question, and grows them back on, cheapest first.
 *
 * A channel's price rises steeply with its load, and each switch adds its hosts to the loads as it joins, so the
 * later ones go elsewhere. A switch that the rule of ranks leaves stranded has its neighbours make way, or in a mend,
 * has a new turn opened.
 */
#include "routing/graph.h"

#include <limits.h>
#include <math.h>

constexpr unsigned DEEPEST_PUSH = 32;
constexpr uint64_t PUSH_WORK = 200'000;
constexpr unsigned WHOLLY = UINT_MAX; /* a depth */

struct tariff {
	double hop; /* where a channel at the `heavy` load costs 1 more */
	double loyalty; /* the discount for the port that the switch holds already */
	bool opens_turns;
};

static const struct tariff mending = { .hop = 10'000, .loyalty = 1.5, .opens_turns = true };
static const struct tariff relieving = { .hop = 0.02 };

struct bid {
	double price;
	unsigned at;
};

struct stop {
	double price; /* of its path when last looked at; loads only grow meanwhile */
	double bid; /* its lowest in the heap */
	uint32_t priced; /* the `round` of that look */
	bool edited;
};

struct old_entry {
	uint16_t at;
	uint8_t port;
};

struct old_load {
	uint32_t *load, was;
};

struct turn {
	const struct channel *from, *into;
};

struct detour {
	struct graph *graph;
	struct tariff tariff;
	double scale, change; /* of loads, and in the sum of all prices paid */
	unsigned lid, home;
	enum layer layer;
	bool tiered;
	bool loaded; /* it is a host's LID */
	bool patching; /* some that are cut off still have others behind them */
	bool exempt; /* those left to route carry no host's packets, so they may break the rule */

	struct stop *stops;
	uint32_t round, *pushed; /* by channel: the round in which making way by it was tried */
	vec(uint16_t) cut, subtree;
	vec(struct bid) heap;
	vec(struct old_entry) old_entries;
	vec(struct old_load) old_loads;
	vec(struct turn) refused;
	uint32_t busiest[LAYERS];
	uint64_t work_limit; /* for opening turns */
};

struct detour *detour_new(struct graph *graph)
{
	struct detour *detour = xcalloc(1, sizeof *detour);
	detour->graph = graph;
	detour->stops = xcalloc(graph->switches.count, sizeof *detour->stops);
	detour->pushed = xcalloc(graph->channels.count, sizeof *detour->pushed);
	for (enum layer layer = 0; layer < LAYERS; layer++) {
		uint32_t busiest = loads_busiest(graph, layer);
		detour->busiest[layer] = MAX(graph->hosts, busiest);
	}
	detour->tiered = graph_is_tiered(graph);
	detour->work_limit = 200'000'000;
	return detour;
}

void detour_free(struct detour *detour)
{
	vec_free(&detour->cut);
	vec_free(&detour->subtree);
	vec_free(&detour->heap);
	vec_free(&detour->old_entries);
	vec_free(&detour->old_loads);
	vec_free(&detour->refused);
	free(detour->pushed);
	free(detour->stops);
	free(detour);
}

static struct vertex *vertex_at(const struct detour *detour, unsigned at)
{
	return &detour->graph->switches.at[at];
}

static struct channel *hop(const struct detour *detour, unsigned at)
{
	return graph_hop(detour->graph, at, detour->lid);
}

static bool is_routed(const struct detour *detour, unsigned at)
{
	return vertex_at(detour, at)->table[detour->lid] != NO_ROUTE;
}

static void set_entry(struct detour *detour, unsigned at, uint8_t port)
{
	uint8_t *entry = &vertex_at(detour, at)->table[detour->lid];
	if (!detour->stops[at].edited)
		vec_push(&detour->old_entries, (struct old_entry){ at, *entry });
	detour->stops[at].edited = true;
	*entry = port;
}

/* Puts the entries back, and if the new ones are `kept`, writes them in earnest. */
static bool finish(struct detour *detour, bool kept)
{
	each (old, detour->old_entries) {
		uint8_t *entry = &vertex_at(detour, old->at)->table[detour->lid], port = *entry;
		*entry = old->port;
		detour->stops[old->at].edited = false;
		if (kept)
			table_set(detour->graph, old->at, detour->lid, port);
	}
	for (size_t i = detour->old_loads.count; !kept && i--;)
		*detour->old_loads.at[i].load = detour->old_loads.at[i].was;
	return kept;
}

static double price(const struct detour *detour, const struct channel *channel)
{
	return detour->tariff.hop + load_price(channel->load[detour->layer] * detour->scale);
}

/* The integral of the price. */
static double total_price(const struct detour *detour, uint32_t load)
{
	double x = load * detour->scale, fourth = x * x * x * x;
	return detour->tariff.hop * x + x * x / 32 + fourth * fourth / 8;
}

/* Adds senders to the path from a switch, or takes them off. */
static void carry(struct detour *detour, unsigned at, int senders)
{
	for (struct channel *channel; senders && detour->loaded && (channel = hop(detour, at)); at = channel->to) {
		uint32_t *load = &channel->load[detour->layer];
		vec_push(&detour->old_loads, (struct old_load){ load, *load });
		detour->change += total_price(detour, *load + senders) - total_price(detour, *load);
		*load += senders;
		detour->graph->work += 2;
	}
}

/* The price of the path from a switch, for a packet that comes with this rank. Infinite if it breaks the rule. */
static double path_price(const struct detour *detour, unsigned at, uint32_t rank)
{
	double sum = 0;
	for (const struct channel *channel; (channel = hop(detour, at)); at = channel->to) {
		if (channel->rank <= rank && !detour->exempt)
			return INFINITY;
		rank = channel->rank;
		sum += price(detour, channel);
		detour->graph->work++;
	}
	return at == detour->home ? sum : INFINITY;
}

/* Whether the switch at the far end sends its packets back by this cable. */
static bool is_fed_by(const struct detour *detour, const struct channel *channel)
{
	return channel->to != channel->from && vertex_at(detour, channel->to)->table[detour->lid] == channel->far_port;
}

/* Lists a switch and those whose packets pass it, from up to `depth` hops away, and returns their senders. */
static unsigned list_subtree(struct detour *detour, unsigned top, unsigned depth)
{
	unsigned senders = 0;
	detour->subtree.count = 0;
	vec_push(&detour->subtree, top);
	for (size_t i = 0, level_end = 1; i < detour->subtree.count; i++) {
		if (i == level_end)
			level_end = detour->subtree.count, depth--;
		const struct vertex *vertex = vertex_at(detour, detour->subtree.at[i]);
		senders += vertex->senders;
		if (!depth)
			continue;
		each_channel (channel, vertex)
			if (is_fed_by(detour, channel))
				vec_push(&detour->subtree, channel->to);
		detour->graph->work += vertex->port_count;
	}
	return senders;
}

static void cut_off(struct detour *detour, unsigned top, unsigned depth)
{
	list_subtree(detour, top, depth);
	each (at, detour->subtree)
		carry(detour, *at, -vertex_at(detour, *at)->senders);
	each (at, detour->subtree) {
		if (is_routed(detour, *at) && graph_owes(detour->graph, *at, detour->lid))
			vec_push(&detour->cut, *at);
		set_entry(detour, *at, NO_ROUTE);
	}
}

/* The rank that a switch's way must exceed, for the sake of those that were not cut off with it. */
static uint32_t feeding_rank(const struct detour *detour, unsigned at)
{
	uint32_t rank = 0;
	if (detour->patching)
		each_channel (channel, vertex_at(detour, at))
			if (is_fed_by(detour, channel))
				rank = MAX(rank, channel_reverse(detour->graph, channel)->rank);
	return rank;
}

static void bid(struct detour *detour, unsigned at, double price)
{
	if (price >= detour->stops[at].bid)
		return;
	detour->stops[at].bid = price;
	vec_push(&detour->heap, (struct bid){});
	struct bid *heap = detour->heap.at;
	size_t i = detour->heap.count - 1;
	for (; i && heap[(i - 1) / 2].price > price; i = (i - 1) / 2)
		heap[i] = heap[(i - 1) / 2];
	heap[i] = (struct bid){ price, at };
}

static unsigned take_lowest_bid(struct detour *detour)
{
	struct bid *heap = detour->heap.at, last = heap[--detour->heap.count];
	size_t lowest = heap->at, i = 0;
	for (size_t child; (child = 2 * i + 1) < detour->heap.count; i = child) {
		child += child + 1 < detour->heap.count && heap[child + 1].price < heap[child].price;
		if (last.price <= heap[child].price)
			break;
		heap[i] = heap[child];
	}
	heap[i] = last;
	return lowest;
}

/* The cheapest channel by which a switch can join the tree, or null. Paths that were too dear before are skipped. */
static const struct channel *cheapest_way(struct detour *detour, unsigned at, double *lowest)
{
	const struct channel *best = nullptr;
	unsigned held = table_held(vertex_at(detour, at), detour->lid);
	uint32_t fed = feeding_rank(detour, at);
	*lowest = INFINITY;
	each_channel (channel, vertex_at(detour, at)) {
		if (!channel_serves(channel, detour->home) || channel->rank <= fed || !is_routed(detour, channel->to))
			continue;
		struct stop *next = &detour->stops[channel->to];
		double first = price(detour, channel) - (channel->port == held ? detour->tariff.loyalty : 0);
		if (next->priced == detour->round && first + next->price >= *lowest)
			continue;
		double rest = path_price(detour, channel->to, channel->rank);
		if (rest < INFINITY)
			next->price = rest, next->priced = detour->round;
		if (first + rest < *lowest)
			*lowest = first + rest, best = channel;
	}
	detour->graph->work += 2 * vertex_at(detour, at)->port_count;
	return best;
}

static void join(struct detour *detour, const struct channel *way)
{
	const struct vertex *vertex = vertex_at(detour, way->from);
	set_entry(detour, way->from, way->port);
	carry(detour, way->from, vertex->senders);
	double own = path_price(detour, way->from, 0);
	each_channel (channel, vertex) {
		if (!channel->use || is_routed(detour, channel->to))
			continue;
		const struct channel *feeder = channel_reverse(detour->graph, channel);
		if (channel_serves(feeder, detour->home) && (feeder->rank < way->rank || detour->exempt))
			bid(detour, channel->to, own + price(detour, feeder));
	}
	detour->graph->work += vertex->port_count + 32;
}

/* Joins every switch that can, and leaves the rest in `cut`. */
static void grow(struct detour *detour)
{
	double lowest;
	detour->round++;
	each (at, detour->cut) {
		detour->stops[*at].bid = INFINITY;
		if (!is_routed(detour, *at) && cheapest_way(detour, *at, &lowest))
			bid(detour, *at, lowest);
	}
	while (detour->heap.count) {
		unsigned at = take_lowest_bid(detour);
		const struct channel *way = is_routed(detour, at) ? nullptr : cheapest_way(detour, at, &lowest);
		if (way)
			join(detour, way);
	}
	size_t left = 0;
	each (at, detour->cut)
		if (!is_routed(detour, *at))
			detour->cut.at[left++] = *at;
	detour->cut.count = left;
}

/* Gives a switch a path that starts above this rank, moving up to `depth` others. Its feeders cannot mind. */
static bool push(struct detour *detour, unsigned at, uint32_t rank, unsigned depth)
{
	if (path_price(detour, at, rank) < INFINITY)
		return true;
	detour->graph->work += vertex_at(detour, at)->port_count;
	each_channel (channel, vertex_at(detour, at)) {
		uint32_t *pushed = &detour->pushed[channel - detour->graph->channels.at];
		if (!depth || *pushed == detour->round || channel->rank <= rank ||
		    !channel_serves(channel, detour->home) || !is_routed(detour, channel->to))
			continue;
		*pushed = detour->round;
		if (!push(detour, channel->to, channel->rank, depth - 1))
			continue;
		if (path_price(detour, at, rank) == INFINITY) { /* unless the way found leads through here again */
			int senders = list_subtree(detour, at, WHOLLY);
			carry(detour, at, -senders);
			set_entry(detour, at, channel->port);
			carry(detour, at, senders);
		}
		return true;
	}
	return false;
}

static bool make_way(struct detour *detour)
{
	uint64_t limit = detour->graph->work + PUSH_WORK;
	for (unsigned depth = 2; depth <= DEEPEST_PUSH; depth *= 2) {
		detour->round++;
		each (at, detour->cut)
			if (detour->graph->work < limit && push(detour, *at, 0, depth))
				return true;
	}
	return false;
}

static bool try_turn(struct detour *detour, struct turn turn)
{
	each (refused, detour->refused)
		if (refused->from == turn.from && refused->into == turn.into)
			return false;
	uint64_t start = detour->graph->work;
	if (!detour->work_limit)
		return false;
	bool opened = turns_open(detour->graph, turn.from, turn.into);
	detour->work_limit -= MIN(detour->work_limit, detour->graph->work - start + detour->graph->channels.count);
	if (!opened)
		vec_push(&detour->refused, turn);
	return opened;
}

static bool open_turn(struct detour *detour)
{
	bit_set(detour->graph->unproved.bits, detour->lid);
	proof_holds(detour->graph); /* for its record of the turns taken so far, which new ranks must respect */
	each (at, detour->cut) {
		each_channel (channel, vertex_at(detour, *at)) {
			const struct channel *into = hop(detour, channel->to);
			if (channel_serves(channel, detour->home) && into && into->rank < channel->rank &&
			    path_price(detour, channel->to, 0) < INFINITY &&
			    try_turn(detour, (struct turn){ channel, into }))
				return true;
		}
	}
	return false;
}

/*
 * Making way drags hosts' packets along, which in a tree sends them down and up again. Elsewhere turns are scarce, and
 * one that is opened may rule out another that is needed.
 */
static bool unblock(struct detour *detour)
{
	if (!detour->tariff.opens_turns)
		return make_way(detour);
	return detour->tiered ? open_turn(detour) || make_way(detour) : make_way(detour) || open_turn(detour);
}

static bool regrow(struct detour *detour)
{
	for (grow(detour); detour->cut.count; grow(detour)) {
		if (detour->exempt)
			return false;
		detour->exempt = !detour->loaded;
		each (at, detour->cut)
			detour->exempt &= !vertex_at(detour, *at)->hosts;
		if (!detour->exempt && !unblock(detour))
			return false;
	}
	return true;
}

static void begin(struct detour *detour, unsigned lid, struct tariff tariff, uint32_t heavy)
{
	detour->lid = lid;
	detour->home = detour->graph->targets[lid].home;
	detour->loaded = detour->graph->targets[lid].kind == TARGET_HOST;
	detour->layer = detour->graph->targets[lid].layer;
	detour->exempt = false;
	detour->tariff = tariff;
	detour->scale = 1.0 / MAX(heavy, 1);
	detour->change = 0;
	detour->cut.count = detour->old_entries.count = detour->old_loads.count = 0;
}

/* Cuts off, to this depth, the switches behind those that are still cut off. */
static void cut_deeper(struct detour *detour, unsigned depth)
{
	for (size_t i = 0, count = detour->cut.count; i < count; i++)
		cut_off(detour, detour->cut.at[i], depth);
}

/*
 * A switch's LID has no load to spread, so those behind a break keep their routes if they can. Near the top of the
 * order that is thousands of switches, for thousands of LIDs.
 */
static void patch(struct detour *detour)
{
	grow(detour);
	cut_deeper(detour, 1);
	grow(detour);
	cut_deeper(detour, WHOLLY);
	detour->patching = false;
	/* Unlike an exemption, a turn that this opens lets the next LID be patched. */
	do
		grow(detour);
	while (detour->cut.count && unblock(detour));
}

bool detour_around(struct detour *detour, unsigned lid, struct channel *const *lost, size_t count)
{
	begin(detour, lid, mending, detour->busiest[detour->graph->targets[lid].layer]);
	detour->patching = !detour->loaded && !bit_test(detour->graph->loose.bits, lid);
	for (size_t i = 0; i < count; i++) {
		unsigned at = lost[i]->from;
		if (hop(detour, at) == lost[i] && !channel_serves(lost[i], detour->home))
			cut_off(detour, at, detour->patching && graph_owes(detour->graph, at, lid) ? 0 : WHOLLY);
	}
	if (detour->patching)
		patch(detour);
	return finish(detour, regrow(detour));
}

bool detour_complete(struct detour *detour, unsigned lid)
{
	begin(detour, lid, mending, detour->busiest[detour->graph->targets[lid].layer]);
	set_entry(detour, detour->home, detour->graph->targets[lid].port);
	for (size_t at = 0; at < detour->graph->switches.count; at++)
		if (!is_routed(detour, at) && graph_owes(detour->graph, at, lid))
			vec_push(&detour->cut, at);
	for (size_t at = 0; at < detour->graph->switches.count; at++)
		if ((detour->loaded || vertex_at(detour, at)->hosts) && is_routed(detour, at) &&
		    path_price(detour, at, 0) == INFINITY)
			cut_off(detour, at, WHOLLY);
	return finish(detour, regrow(detour));
}

bool detour_relieve(struct detour *detour, unsigned lid, const struct channel *channel, uint32_t heavy)
{
	begin(detour, lid, relieving, heavy);
	cut_off(detour, channel->from, WHOLLY);
	return finish(detour, regrow(detour) && detour->change < -1e-9);
}
