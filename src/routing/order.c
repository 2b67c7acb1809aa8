/*
 * Chooses the order of switches that fresh routes go up and then down.
 *
 * Any order is sound in which each switch but the first has a neighbour above it. Breadth first from one leaf allows
 * every shortest path between the leaves of a fat tree. Elsewhere it crowds the root, and orders that take the best
 * connected switch next do far better; so several are tried on a sample of traffic.
 */
#include "routing/graph.h"

#include <math.h>

constexpr uint64_t SAMPLE_WORK = 250'000;
constexpr uint64_t SEARCH_WORK = 6'000'000;
constexpr unsigned UP = 1 << 20;
constexpr unsigned FAR = 1 << 30;

struct place {
	unsigned weight; /* the hosts that it has, or in a fabric that has hardly any, could have */
	unsigned position, hops;
	double flow;
};

struct search {
	const struct graph *graph;
	struct place *places;
	unsigned heaviest;
	size_t leaves, samples;
	uint64_t work, seed;
};

static double next_random(struct search *search)
{
	search->seed = search->seed * 6364136223846793005 + 1442695040888963407;
	return (double)(search->seed >> 11) / (1ULL << 53);
}

static bool is_leaf(const struct search *search, unsigned at)
{
	return 2 * search->places[at].weight > search->heaviest;
}

static void weigh(struct search *search)
{
	const struct graph *graph = search->graph;
	size_t peopled = 0;
	each (vertex, graph->switches)
		peopled += vertex->hosts > 1; /* a lone one may be an aggregation node */
	for (size_t at = 0; at < graph->switches.count; at++) {
		const struct vertex *vertex = &graph->switches.at[at];
		search->places[at].weight = peopled > 1 ? vertex->hosts : vertex->room;
		search->heaviest = MAX(search->heaviest, search->places[at].weight);
	}
	for (size_t at = 0; at < graph->switches.count; at++)
		search->leaves += is_leaf(search, at);
	search->samples = MIN(search->leaves, MAX(4, SAMPLE_WORK / graph->channels.count));
}

/* Prefers a leaf, then one with few leaves beside it (unlike a spine with hosts), the most neighbours and cables. */
static unsigned root_score(const struct search *search, unsigned at)
{
	const struct vertex *vertex = &search->graph->switches.at[at];
	unsigned neighbours = 0, cables = 0, to_leaves = 0;
	each_channel (channel, vertex) {
		if (channel_reverse(search->graph, channel)->use != USE_ANY)
			continue;
		neighbours += !channel->strand;
		cables++;
		to_leaves += is_leaf(search, channel->to);
	}
	if (!cables)
		return 0;
	return is_leaf(search, at) << 17 | (3 * to_leaves < cables) << 16 | neighbours << 8 | cables;
}

static unsigned best_root(const struct search *search)
{
	unsigned best = 0, best_score = 0;
	for (size_t at = 0; at < search->graph->switches.count; at++) {
		unsigned score = root_score(search, at);
		if (score > best_score)
			best = at, best_score = score;
	}
	return best;
}

/*
 * In a tree, paths between hosts on upper switches can only turn at the root. Leaves that are placed just below its
 * first neighbour share that work, but reach each other by that neighbour alone, which limits their number.
 */
static unsigned count_deputies(const struct search *search, unsigned root)
{
	const struct graph *graph = search->graph;
	const struct vertex *vertex = &graph->switches.at[root];
	uint64_t above = 0, own = MAX(vertex->hosts, 1), cables = MAX(vertex->port_count - vertex->room, 1);
	for (size_t at = 0; at < graph->switches.count; at++)
		above += is_leaf(search, at) ? 0 : graph->switches.at[at].hosts;
	uint64_t needed = 16 * above * above / (own * MAX(graph->hosts, 1));
	return MIN(needed, graph->hosts / (2 * own * cables));
}

static size_t highest(const double *values, size_t count)
{
	size_t best = 0;
	double most = values[0];
	for (size_t i = 1; i < count; i++)
		if (__builtin_expect(values[i] > most, false))
			most = values[best = i];
	return best;
}

/* Whether a switch has hosts, or the ports to be a leaf like the root. */
static bool may_be_leaf(const struct vertex *vertex, const struct vertex *root)
{
	return vertex->hosts > 1 || 2 * vertex->room >= root->room;
}

static bool is_core(const struct graph *graph, unsigned at, const struct vertex *root)
{
	each_channel (channel, &graph->switches.at[at])
		if (may_be_leaf(&graph->switches.at[channel->to], root))
			return false;
	return !may_be_leaf(&graph->switches.at[at], root);
}

/*
 * Grows an order from a root: by most cables to those placed if `dense`, or else breadth first with leaves last. A core
 * that lacks its cable to the root's pod is found late, and jumps the queue: it cannot join spines that are above it.
 */
static void grow(struct search *search, unsigned root, bool dense, uint16_t *order)
{
	const struct graph *graph = search->graph;
	size_t count = graph->switches.count;
	const struct vertex *first = &graph->switches.at[root];
	unsigned deputies = dense ? 0 : count_deputies(search, root);
	unsigned near = first->port_count - first->room + deputies; /* at most so many go before the cores */
	scoped double *priorities = xcalloc(count, sizeof *priorities);
	for (size_t at = 0; at < count; at++) {
		/* Dead ends go last, and so carry no one else's packets. */
		priorities[at] = -1;
		each_channel (channel, &graph->switches.at[at])
			if (priorities[at] < 0 && channel_reverse(graph, channel)->use == USE_ANY)
				priorities[at] = at == root ? 0.5 : 0;
	}
	for (size_t done = 0; done < count; done++) {
		size_t at = highest(priorities, count);
		order[done] = at;
		search->places[at].position = done;
		priorities[at] = -INFINITY;
		each_channel (channel, &graph->switches.at[at]) {
			double *priority = &priorities[channel->to];
			if (channel->use != USE_ANY || (!dense && *priority))
				continue;
			if (dense)
				*priority = floor(*priority) + 1 + next_random(search);
			else if (done > near && is_core(graph, channel->to, first))
				*priority = 4 * count - done;
			else if (!is_leaf(search, channel->to))
				*priority = 2 * count - done;
			else
				*priority = done == 1 && deputies ? 2 * count + deputies-- : count - done;
		}
	}
	search->work += count * count / 8;
}

/* The length of the way on by this channel. Going up counts as worse than any way down. */
static unsigned offer(const struct search *search, const struct channel *channel, unsigned home)
{
	const struct place *from = &search->places[channel->from], *to = &search->places[channel->to];
	if (!channel_serves(channel, home))
		return FAR;
	return to->position < from->position ? (to->hops | UP) + 1 : to->hops < UP ? to->hops + 1 : FAR;
}

/* Adds to `loads` the traffic to one switch, split evenly wherever paths are equally short. */
static void sample_target(struct search *search, const uint16_t *order, unsigned home, double *loads)
{
	const struct graph *graph = search->graph;
	struct place *places = search->places;
	size_t count = graph->switches.count;
	for (size_t at = 0; at < count; at++) {
		places[at].hops = at == home ? 0 : FAR;
		places[at].flow = (double)places[at].weight * places[home].weight;
	}
	for (size_t step = 0; step < 2 * count; step++) {
		unsigned at = order[step < count ? count - 1 - step : step - count];
		if (places[at].hops >= UP)
			each_channel (channel, &graph->switches.at[at])
				places[at].hops = MIN(places[at].hops, offer(search, channel, home));
	}
	for (size_t step = 0; step < 2 * count; step++) {
		unsigned at = order[step < count ? count - 1 - step : step - count], ways = 0;
		const struct channel *best[NO_ROUTE];
		if ((places[at].hops >= UP) != (step < count) || !places[at].flow || places[at].hops == FAR)
			continue;
		each_channel (channel, &graph->switches.at[at])
			if (offer(search, channel, home) == places[at].hops)
				best[ways++] = channel;
		for (size_t i = 0; i < ways; i++) {
			loads[best[i] - graph->channels.at] += places[at].flow / ways;
			places[best[i]->to].flow += places[at].flow / ways;
		}
	}
	search->work += 3 * graph->channels.count;
}

/* A norm of the loads that the order would give, which heeds the busiest channels most. */
static double crowding(struct search *search, const uint16_t *order)
{
	const struct graph *graph = search->graph;
	double *loads = xcalloc(graph->channels.count, sizeof *loads), sum = 0;
	size_t seen = 0;
	for (size_t at = 0; at < graph->switches.count; at++)
		if (is_leaf(search, at) && seen++ * search->samples % search->leaves < search->samples)
			sample_target(search, order, at, loads);
	for (size_t i = 0; i < graph->channels.count; i++)
		sum += loads[i] * loads[i] * loads[i] * loads[i];
	free(loads);
	return sqrt(sqrt(sum));
}

static void rank_channels(struct graph *graph, const uint16_t *order)
{
	size_t count = graph->switches.count;
	uint32_t low = 0, high = graph->channels.count;
	for (size_t position = 0; position < count; position++)
		graph->switches.at[order[position]].position = position;
	for (size_t position = count; position--;)
		each_channel (channel, &graph->switches.at[order[position]])
			channel->rank = channel_rises(graph, channel) ? ++low : high--;
}

void order_choose(struct graph *graph)
{
	size_t count = graph->switches.count;
	struct search search = { graph, .places = xcalloc(count, sizeof *search.places) };
	uint16_t *best = xcalloc(count, sizeof *best), *trial = xcalloc(count, sizeof *trial);
	weigh(&search);
	grow(&search, best_root(&search), false, best);
	/* A rival must win clearly: the first order is the one that a change of hosts or cables upsets least. */
	double least = 0.95 * crowding(&search, best);
	for (size_t tries = 0; tries < count && (!tries || search.work < SEARCH_WORK); tries++) {
		grow(&search, next_random(&search) * count, true, trial);
		double found = crowding(&search, trial);
		if (found < least) {
			least = found;
			memcpy(best, trial, count * sizeof *best);
		} else if (!tries && found > 1.5 * least) {
			break;
		}
	}
	free(trial);
	free(search.places);
	free(graph->order);
	graph->order = best;
	graph->ordered = graph->reranked = true;
	rank_channels(graph, best);
}
