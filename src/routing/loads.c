/* Counts the paths between hosts on each channel. */
#include "routing/graph.h"

/* The senders whose packets wait at one switch, for each LID of a batch. Flows that meet are followed as one. */
struct pool {
	uint64_t wet[BIT_WORDS(LID_BATCH)];
	uint32_t senders[LID_BATCH]; /* sums wrap, so senders can be taken away */
};

struct flood {
	struct graph *graph;
	struct pool *pools; /* by switch */
	enum layer layer;
	uint16_t lids[LID_BATCH];
	size_t count;
};

/* A switch's ports: where each leads, and how many senders have left by it. */
struct outlets {
	struct pool *pools[NO_ROUTE + 1];
	uint32_t senders[NO_ROUTE + 1];
};

static inline void let_out(struct outlets *outlets, unsigned port, size_t i, uint32_t senders)
{
	struct pool *pool = outlets->pools[port];
	if (!pool)
		return;
	if (!pool->senders[i])
		bit_set(pool->wet, i);
	pool->senders[i] += senders;
	outlets->senders[port] += senders;
}

static bool is_dry(const struct flood *flood, size_t at)
{
	return bit_next(flood->pools[at].wet, 0, flood->count) == flood->count;
}

/*
 * Sends on by one hop what waits at a switch, and the packets of its `own` senders. The `twins` are that switch and
 * any that do just the same.
 */
static void drain(struct flood *flood, const uint16_t *twins, int twin_count, uint32_t own)
{
	size_t at = *twins, count = flood->count;
	struct pool *pool = &flood->pools[at];
	const uint8_t *table = flood->graph->switches.at[at].table;
	struct outlets outlets = {};
	each_channel (channel, &flood->graph->switches.at[at])
		outlets.pools[channel->port] = channel->to == at ? nullptr : &flood->pools[channel->to];
	graph_prefetch(flood->graph, at, flood->lids, count);
	for (size_t i = 0; i < count && (own || (i = bit_next(pool->wet, i, count)) < count); i++) {
		let_out(&outlets, table[flood->lids[i]], i, own * twin_count + pool->senders[i]);
		pool->senders[i] = 0;
	}
	memset(pool->wet, 0, sizeof pool->wet);
	for (int i = 0; i < twin_count; i++)
		each_channel (channel, &flood->graph->switches.at[twins[i]])
			channel->load[flood->layer] += (int32_t)outlets.senders[channel->port] / twin_count;
}

/* Whether two switches send the whole batch alike, as a pod's leaves mostly do, and nothing waits at either. */
static bool are_twins(const struct flood *flood, size_t at, size_t other)
{
	const struct vertex *a = &flood->graph->switches.at[at], *b = &flood->graph->switches.at[other];
	size_t first = flood->lids[0], size = flood->lids[flood->count - 1] + 1 - first;
	if (a->port_count != b->port_count || memcmp(a->table + first, b->table + first, size) != 0)
		return false;
	each_channel (channel, a) {
		size_t to = b->ports[channel->port].to;
		if (channel->to == at ? to != other : to != channel->to || to == other)
			return false;
	}
	return is_dry(flood, at) && is_dry(flood, other);
}

/* One sweep up the order and one down are enough for paths that follow it. Others take more. */
static void pour_batch(struct flood *flood, const int *senders)
{
	const uint16_t *order = flood->graph->order;
	size_t count = flood->graph->switches.count;
	for (size_t end = count, first; end; end = first) {
		size_t at = order[first = end - 1];
		while (senders[at] && first && senders[order[first - 1]] == senders[at] &&
		       are_twins(flood, at, order[first - 1]))
			first--;
		if (senders[at] || !is_dry(flood, at))
			drain(flood, order + first, end - first, senders[at]);
	}
	for (bool flowing = true, down = true; flowing; down = !down) {
		flowing = false;
		for (size_t i = 0; i < count; i++) {
			const uint16_t *at = &order[down ? i : count - 1 - i];
			if (!is_dry(flood, *at)) {
				drain(flood, at, 1, 0);
				flowing = true;
			}
		}
	}
}

/* Adds the paths to the hosts among `lids` from so many more senders on each switch. */
static void pour(struct graph *graph, const struct lids *lids, const int *senders)
{
	struct flood flood = { graph, .pools = xcalloc(graph->switches.count, sizeof *flood.pools) };
	for (; flood.layer < LAYERS; flood.layer++) {
		struct lids hosts = {};
		each_bit (lid, lids->bits, graph->width)
			if (target_is_in(&graph->targets[lid], flood.layer))
				bit_set(hosts.bits, lid);
		for (size_t from = 0; (flood.count = graph_batch(graph, &hosts, &from, flood.lids));)
			pour_batch(&flood, senders);
	}
	free(flood.pools);
}

void loads_add(struct graph *graph, const struct lids *lids, int sign)
{
	if (lids_are_empty(lids))
		return;
	int *senders = xcalloc(graph->switches.count, sizeof *senders);
	for (size_t at = 0; at < graph->switches.count; at++)
		senders[at] = sign * graph->switches.at[at].senders;
	pour(graph, lids, senders);
	free(senders);
}

void loads_count_senders(struct graph *graph)
{
	int *more = xcalloc(graph->switches.count, sizeof *more);
	bool differs = false;
	for (size_t at = 0; at < graph->switches.count; at++) {
		struct vertex *vertex = &graph->switches.at[at];
		more[at] = vertex->hosts - vertex->senders;
		vertex->senders = vertex->hosts;
		differs |= more[at] != 0;
	}
	struct lids all = lids_all();
	if (differs)
		pour(graph, &all, more);
	free(more);
}

void loads_recount(struct graph *graph)
{
	each (vertex, graph->switches)
		vertex->senders = 0;
	each (channel, graph->channels)
		channel->load[LAYER_BASE] = channel->load[LAYER_FURTHER] = 0;
	loads_count_senders(graph);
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
