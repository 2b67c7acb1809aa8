/* Evens the loads, busiest channels first, until nothing helps or a fixed amount of work is spent. */
#include "routing/graph.h"

constexpr uint64_t BALANCE_WORK = 40'000'000;

struct balance {
	struct graph *graph;
	struct detour *detour;
	const struct lids *movable;
	uint32_t *floors; /* by switch: the least that its own hosts put on its busiest cable, either way */
	bool *stuck; /* by channel: relieving it did not help */
	enum layer layer;
	vec(struct channel *) hot;
};

static bool may_move(const struct balance *balance, unsigned lid)
{
	return target_is_in(&balance->graph->targets[lid], balance->layer) &&
	       (!balance->movable || bit_test(balance->movable->bits, lid));
}

static void find_floors(struct balance *balance, uint64_t lids, uint32_t tolerated)
{
	const struct graph *graph = balance->graph;
	uint64_t hosts = graph->hosts, usual = 0;
	for (size_t at = 0; at < graph->switches.count; at++) {
		const struct vertex *vertex = &graph->switches.at[at];
		balance->floors[at] = loads_floor(vertex, hosts) * lids / hosts;
		usual += (uint64_t)balance->floors[at] * vertex->senders;
	}
	/* There is nothing to gain below what the typical host's own switch forces on it. */
	for (size_t at = 0; at < graph->switches.count; at++)
		balance->floors[at] = MAX(balance->floors[at], MAX(tolerated, usual / hosts));
}

static uint32_t near(uint32_t heavy)
{
	return heavy - heavy / 8;
}

static bool is_hot(const struct balance *balance, const struct channel *channel, uint32_t threshold)
{
	uint32_t floor = MAX(balance->floors[channel->from], balance->floors[channel->to]);
	uint32_t load = channel->load[balance->layer];
	return load >= threshold && !is_at_floor(load, floor) && !balance->stuck[channel - balance->graph->channels.at];
}

static int by_load(const void *a, const void *b, void *context)
{
	const struct channel *left = *(struct channel *const *)a, *right = *(struct channel *const *)b;
	enum layer layer = *(enum layer *)context;
	return compare_numbers(right->load[layer], left->load[layer]) ?: (left > right) - (left < right);
}

/* Moves LIDs off a channel until it is no longer near `heavy`. False if none would move. */
static bool relieve(struct balance *balance, const struct channel *channel, uint32_t heavy)
{
	struct graph *graph = balance->graph;
	const uint8_t *table = graph->switches.at[channel->from].table;
	unsigned start = graph->work % graph->top; /* anywhere but the same place each time */
	bool helped = false;
	for (unsigned i = 0; i < graph->top && graph->work < BALANCE_WORK; i++) {
		unsigned lid = 1 + start + i - (start + i < graph->top ? 0 : graph->top);
		if (table[lid] != channel->port || !may_move(balance, lid))
			continue;
		if (!is_hot(balance, channel, near(heavy)))
			return true;
		helped |= detour_relieve(balance->detour, lid, channel, heavy);
	}
	graph->work += graph->top / 4;
	return helped;
}

/* Lists the hot channels that are near the busiest of them, busiest first, and returns its load or 0. */
static uint32_t list_hot(struct balance *balance)
{
	struct graph *graph = balance->graph;
	uint32_t heavy = 0;
	each (channel, graph->channels)
		if (is_hot(balance, channel, heavy))
			heavy = channel->load[balance->layer];
	balance->hot.count = 0;
	each (channel, graph->channels)
		if (is_hot(balance, channel, near(heavy)))
			vec_push(&balance->hot, channel);
	if (balance->hot.count)
		qsort_r(balance->hot.at, balance->hot.count, sizeof *balance->hot.at, by_load, &balance->layer);
	graph->work += graph->channels.count;
	return heavy;
}

/* False if the work is spent first. */
static bool relieve_all(struct balance *balance)
{
	struct graph *graph = balance->graph;
	memset(balance->stuck, false, graph->channels.count);
	graph->work = 0;
	for (uint32_t heavy; graph->work < BALANCE_WORK && (heavy = list_hot(balance));)
		each (channel, balance->hot)
			balance->stuck[*channel - graph->channels.at] = !relieve(balance, *channel, heavy);
	return graph->work < BALANCE_WORK;
}

static void balance_layer(struct balance *balance, uint32_t tolerated)
{
	struct graph *graph = balance->graph;
	uint64_t lids = 0, movable = 0;
	for (unsigned lid = 1; lid <= graph->top; lid++) {
		lids += target_is_in(&graph->targets[lid], balance->layer);
		movable += may_move(balance, lid);
	}
	if (!movable)
		return;
	find_floors(balance, lids, tolerated);
	/* A tree's routes end near the bound, and are left as regular as they are, so that the next plan moves few. */
	if (!relieve_all(balance) && !balance->movable &&
	    loads_busiest(graph, balance->layer) > 2 * lids * loads_bound(graph) / graph->hosts &&
	    sweep_layer(graph, balance->layer, lids))
		relieve_all(balance);
}

void balance_loads(struct graph *graph, const struct lids *movable, const uint32_t tolerated[LAYERS])
{
	struct balance balance = {
		.graph = graph,
		.detour = detour_new(graph),
		.movable = movable,
		.floors = xcalloc(graph->switches.count, sizeof *balance.floors),
		.stuck = xcalloc(graph->channels.count, sizeof *balance.stuck),
	};
	for (; balance.layer < LAYERS; balance.layer++)
		balance_layer(&balance, tolerated[balance.layer]);
	vec_free(&balance.hot);
	free(balance.stuck);
	free(balance.floors);
	detour_free(balance.detour);
}
