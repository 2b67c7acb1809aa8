/* Counts the paths between hosts on each channel. */
#include "routing/graph.h"

/*
 * Senders whose packets for one LID wait at a switch for more to come. The order keeps a pod's leaves together, and
 * pods mostly meet at one core, so gathering after each of the first two hops saves nearly all the walking.
 */
struct convoy {
	uint16_t at;
	uint32_t senders; /* sums wrap, so senders can be taken away */
};

struct flood {
	struct graph *graph;
	enum layer layer;
	struct lid_list lids;
	struct convoy *first, *second; /* by place in `lids` */
};

static struct convoy advance(const struct flood *flood, struct convoy convoy, unsigned lid)
{
	struct channel *hop = convoy.senders ? graph_hop(flood->graph, convoy.at, lid) : nullptr;
	if (!hop)
		return (struct convoy){};
	hop->load[flood->layer] += convoy.senders;
	return (struct convoy){ hop->to, convoy.senders };
}

static void pass_on(const struct flood *flood, size_t i)
{
	struct convoy moved = advance(flood, flood->first[i], flood->lids.at[i]), *second = &flood->second[i];
	if (moved.senders && moved.at != second->at) {
		while (second->senders)
			*second = advance(flood, *second, flood->lids.at[i]);
		second->at = moved.at;
	}
	second->senders += moved.senders;
	flood->first[i].senders = 0;
}

static void send_from(const struct flood *flood, unsigned at, int senders)
{
	const struct vertex *vertex = &flood->graph->switches.at[at];
	uint16_t nexts[NO_ROUTE + 1], counts[NO_ROUTE + 1] = {};
	for (size_t port = 0; port <= NO_ROUTE; port++)
		nexts[port] = at;
	each_channel (channel, vertex)
		nexts[channel->port] = channel->to;
	const uint8_t *table = vertex->table;
	const uint16_t *lids = flood->lids.at;
	struct convoy *convoys = flood->first;
	for (size_t i = 0, count = flood->lids.count; i < count; i++) {
		unsigned port = table[lids[i]];
		counts[port]++;
		if (__builtin_expect(convoys[i].at != nexts[port], false)) {
			pass_on(flood, i);
			convoys[i].at = nexts[port];
		}
		convoys[i].senders += senders;
	}
	each_channel (channel, vertex)
		channel->load[flood->layer] += channel->to == at ? 0 : counts[channel->port] * senders;
}

/* Adds the paths to the hosts among `lids` from so many times each switch's hosts, and so many times its senders. */
static void pour(struct graph *graph, const struct lids *lids, int per_host, int per_sender)
{
	for (enum layer layer = 0; layer < LAYERS; layer++) {
		struct flood flood = { graph, layer, .lids = {} };
		each_bit (lid, lids->bits, graph->top + 1)
			if (target_is_in(&graph->targets[lid], layer))
				vec_push(&flood.lids, lid);
		flood.first = xcalloc(2 * flood.lids.count, sizeof *flood.first);
		flood.second = flood.first + flood.lids.count;
		for (size_t position = 0; flood.lids.count && position < graph->switches.count; position++) {
			const struct vertex *vertex = &graph->switches.at[graph->order[position]];
			int senders = per_host * vertex->hosts + per_sender * vertex->senders;
			if (senders)
				send_from(&flood, graph->order[position], senders);
		}
		for (size_t i = 0; i < flood.lids.count; i++)
			pass_on(&flood, i);
		/* A hop at a time for all the LIDs, so that their cache misses overlap. */
		for (uint32_t moving = true; moving;) {
			moving = false;
			for (size_t i = 0; i < flood.lids.count; i++)
				moving |=
					(flood.second[i] = advance(&flood, flood.second[i], flood.lids.at[i])).senders;
		}
		free(flood.first);
		vec_free(&flood.lids);
	}
}

void loads_add(struct graph *graph, const struct lids *lids, int sign)
{
	pour(graph, lids, 0, sign);
}

void loads_count_senders(struct graph *graph)
{
	pour(graph, &ALL_LIDS, +1, -1);
	each (vertex, graph->switches)
		vertex->senders = vertex->hosts;
}

uint32_t loads_busiest(const struct graph *graph, enum layer layer)
{
	uint32_t busiest = 0;
	each (channel, graph->channels)
		busiest = MAX(busiest, channel->load[layer]);
	return busiest;
}

uint32_t loads_floor(const struct vertex *vertex, uint64_t hosts)
{
	unsigned cables = 0;
	each_channel (channel, vertex)
		cables += channel->use != USE_NONE;
	return howmany(vertex->hosts * (hosts - vertex->hosts), MAX(cables, 1));
}

uint32_t loads_bound(const struct graph *graph)
{
	uint32_t bound = 0;
	each (vertex, graph->switches) {
		uint32_t floor = loads_floor(vertex, graph->hosts);
		bound = MAX(bound, floor);
	}
	return bound;
}
