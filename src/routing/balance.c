/* Evens the loads, busiest channels first, until nothing helps or a fixed amount of work is spent. */
#include "routing/graph.h"

constexpr uint64_t BALANCE_WORK = 40'000'000;

struct balance {
	struct graph *graph;
	struct detour *detour;
	const struct lids *movable;
	uint32_t *floors; /* by switch: the least that its own hosts put on its busiest cable, either way */
	bool *stuck; /* by channel: relieving it did not help */
	uint64_t work_limit;
	vec(struct channel *) hot;
};

static void find_floors(struct balance *balance, uint32_t tolerated)
{
	const struct graph *graph = balance->graph;
	uint64_t hosts = 0, lids = 0, usual = 0;
	each (vertex, graph->switches)
		hosts += vertex->senders;
	for (unsigned lid = 1; lid <= graph->top; lid++)
		lids += graph->targets[lid].kind == TARGET_HOST;
	for (size_t at = 0; at < graph->switches.count; at++) {
		const struct vertex *vertex = &graph->switches.at[at];
		uint64_t cables = 0, pairs = vertex->senders * (hosts - vertex->senders) * lids / MAX(hosts, 1);
		each_channel (channel, vertex)
			cables += channel->use != USE_NONE;
		balance->floors[at] = howmany(pairs, MAX(cables, 1));
		usual += (uint64_t)balance->floors[at] * vertex->senders;
	}
	/* There is nothing to gain below what the typical host's own switch forces on it. */
	for (size_t at = 0; at < graph->switches.count; at++)
		balance->floors[at] = MAX(balance->floors[at], MAX(tolerated, usual / MAX(hosts, 1)));
}

static bool is_hot(const struct balance *balance, const struct channel *channel, uint32_t threshold)
{
	uint32_t floor = MAX(balance->floors[channel->from], balance->floors[channel->to]);
	return channel->load >= threshold && channel->load > floor + floor / 256;
}

static int by_load(const void *a, const void *b)
{
	const struct channel *left = *(struct channel *const *)a, *right = *(struct channel *const *)b;
	return (left->load < right->load) - (left->load > right->load) ?: (left > right) - (left < right);
}

/* Moves LIDs off a channel until it is below the threshold. False if none would move. */
static bool relieve(struct balance *balance, const struct channel *channel, uint32_t heavy, uint32_t threshold)
{
	struct graph *graph = balance->graph;
	const uint8_t *table = graph->switches.at[channel->from].table;
	unsigned start = graph->work % graph->top; /* anywhere but the same place each time */
	bool helped = false;
	for (unsigned i = 0; i < graph->top && graph->work < balance->work_limit; i++) {
		unsigned lid = 1 + start + i - (start + i < graph->top ? 0 : graph->top);
		if (table[lid] != channel->port || graph->targets[lid].kind != TARGET_HOST ||
		    !bit_test(balance->movable->bits, lid))
			continue;
		if (!is_hot(balance, channel, threshold))
			return true;
		helped |= detour_relieve(balance->detour, lid, channel, heavy);
	}
	graph->work += graph->top / 4;
	return helped;
}

void balance_loads(struct graph *graph, const struct lids *movable, uint32_t tolerated)
{
	if (lids_are_empty(movable))
		return;
	struct balance balance = {
		.graph = graph,
		.detour = detour_new(graph),
		.movable = movable,
		.floors = xcalloc(graph->switches.count, sizeof *balance.floors),
		.stuck = xcalloc(graph->channels.count, sizeof *balance.stuck),
		.work_limit = BALANCE_WORK,
	};
	graph->work = 0;
	find_floors(&balance, tolerated);
	while (graph->work < balance.work_limit) {
		uint32_t heavy = 0;
		each (channel, graph->channels)
			if (!balance.stuck[channel - graph->channels.at] && is_hot(&balance, channel, heavy))
				heavy = channel->load;
		if (!heavy)
			break;
		uint32_t threshold = heavy - heavy / 8;
		balance.hot.count = 0;
		each (channel, graph->channels)
			if (!balance.stuck[channel - graph->channels.at] && is_hot(&balance, channel, threshold))
				vec_push(&balance.hot, channel);
		qsort(balance.hot.at, balance.hot.count, sizeof *balance.hot.at, by_load);
		each (channel, balance.hot)
			balance.stuck[*channel - graph->channels.at] = !relieve(&balance, *channel, heavy, threshold);
		graph->work += graph->channels.count;
	}
	vec_free(&balance.hot);
	free(balance.stuck);
	free(balance.floors);
	detour_free(balance.detour);
}
