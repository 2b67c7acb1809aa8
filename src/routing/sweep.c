/*
 * Replants whole trees of fresh routes, where so much is crowded that detours would take too long.
 *
 * Routes that go up the order and then down need no search: one pass from the bottom prices the ways down, and one
 * from the top the ways up. That is one step for each channel, where a detour takes dozens.
 */
#include "routing/graph.h"

#include <math.h>

constexpr uint64_t SWEEP_WORK = 200'000'000;
constexpr uint64_t MOST_SWEEPS = 3;
constexpr float HOP_PRICE = 0.01F;
constexpr float LOYALTY = 0.05F; /* keeps routes that are even already, so that the next plan moves few */

struct way {
	float price;
	uint16_t to;
	bool last_hop;
	struct channel *channel;
};

struct stage {
	struct way *down, *up, *end; /* the switch's ways, by direction */
	struct way *had, *taken; /* null at the LID's home, and where there is no route */
	float price; /* of the path from here */
	uint32_t flow;
	bool descends; /* a switch above has chosen it, so it may not go up */
};

struct sweep {
	struct graph *graph;
	struct stage *stages; /* by switch */
	struct way *ways, **by_channel;
	enum layer layer;
	double scale;
};

static void reprice(const struct sweep *sweep, struct way *way)
{
	way->price = HOP_PRICE + load_price(way->channel->load[sweep->layer] * sweep->scale);
}

/* Adds the paths that the stages take to the loads, or takes them off: upwards first, and then downwards. */
static void carry(struct sweep *sweep, int sign)
{
	const struct graph *graph = sweep->graph;
	size_t count = graph->switches.count;
	for (size_t at = 0; at < count; at++)
		sweep->stages[at].flow = sign * graph->switches.at[at].senders;
	for (size_t step = 0; step < 2 * count; step++) {
		struct stage *stage = &sweep->stages[graph->order[step < count ? count - 1 - step : step - count]];
		if (stage->taken && (stage->taken >= stage->up) == (step < count)) {
			stage->taken->channel->load[sweep->layer] += stage->flow;
			sweep->stages[stage->taken->to].flow += stage->flow;
			reprice(sweep, stage->taken);
		}
	}
}

/* Takes the cheapest of these ways, if it beats the one taken. */
static void choose(const struct sweep *sweep, struct stage *stage, struct way *way, struct way *end, unsigned home)
{
	struct way *best = stage->taken;
	float lowest = stage->price - (best == stage->had ? LOYALTY : 0);
	for (; way < end; way++) {
		float price = way->last_hop && way->to != home ? INFINITY : way->price + sweep->stages[way->to].price;
		price -= way == stage->had ? LOYALTY : 0;
		best = price < lowest ? way : best;
		lowest = MIN(price, lowest);
	}
	stage->taken = best;
	if (best)
		stage->price = best->price + sweep->stages[best->to].price;
}

static void replant(struct sweep *sweep, unsigned lid)
{
	struct graph *graph = sweep->graph;
	unsigned count = graph->switches.count, home = graph->targets[lid].home;
	for (size_t at = 0; at < count; at++) {
		const struct channel *hop = graph_hop(graph, at, lid);
		sweep->stages[at].taken = hop ? sweep->by_channel[hop - graph->channels.at] : nullptr;
	}
	carry(sweep, -1);
	for (size_t position = count; position--;) {
		struct stage *stage = &sweep->stages[graph->order[position]];
		stage->had = stage->taken;
		stage->taken = nullptr;
		stage->descends = false;
		stage->price = graph->order[position] == home ? 0 : INFINITY;
		choose(sweep, stage, stage->down, stage->up, home);
	}
	for (size_t position = 0; position < count; position++) {
		struct stage *stage = &sweep->stages[graph->order[position]];
		if (!stage->descends)
			choose(sweep, stage, stage->up, stage->end, home);
		if (stage->taken) {
			sweep->stages[stage->taken->to].descends = true;
			table_set(graph, graph->order[position], lid, stage->taken->channel->port);
		}
	}
	carry(sweep, +1);
}

static struct way *list_ways(struct sweep *sweep, unsigned at, bool up, struct way *way)
{
	each_channel (channel, &sweep->graph->switches.at[at]) {
		if (channel->use && up == channel_rises(sweep->graph, channel)) {
			*way = (struct way){ 0, channel->to, channel->use == USE_LAST_HOP, channel };
			sweep->by_channel[channel - sweep->graph->channels.at] = way++;
		}
	}
	return way;
}

bool sweep_layer(struct graph *graph, enum layer layer, size_t lids)
{
	size_t sweeps = MIN(MOST_SWEEPS, SWEEP_WORK / (graph->channels.count * lids));
	if (!sweeps)
		return false;
	struct sweep sweep = {
		.graph = graph,
		.stages = xcalloc(graph->switches.count, sizeof *sweep.stages),
		.ways = xcalloc(graph->channels.count, sizeof *sweep.ways),
		.by_channel = xcalloc(graph->channels.count, sizeof *sweep.by_channel),
		.layer = layer,
	};
	struct way *end = sweep.ways;
	for (size_t position = 0; position < graph->switches.count; position++) {
		unsigned at = graph->order[position];
		struct stage *stage = &sweep.stages[at];
		stage->down = end;
		stage->up = list_ways(&sweep, at, false, stage->down);
		stage->end = end = list_ways(&sweep, at, true, stage->up);
	}
	while (sweeps--) {
		for (unsigned lid = 1, done = 0; lid <= graph->top; lid++) {
			if (!target_is_in(&graph->targets[lid], layer))
				continue;
			/* Prices follow the busiest load down. */
			if (done++ % 64 == 0) {
				sweep.scale = 1.0 / loads_busiest(graph, layer);
				for (struct way *way = sweep.ways; way < end; way++)
					reprice(&sweep, way);
			}
			replant(&sweep, lid);
		}
	}
	free(sweep.by_channel);
	free(sweep.ways);
	free(sweep.stages);
	return true;
}
