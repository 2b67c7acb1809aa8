/* Counts the paths between hosts on each channel. */
#include "routing/graph.h"

/* The senders whose packets wait at each switch, for each LID of a batch. Flows that meet are followed as one. */
struct flood {
	uint32_t *
		waiting; /* by cell: switch x LID_BATCH + place in the batch. Sums wrap, so senders can be taken away */
	vec(uint32_t) cells;
	enum layer layers[LID_BATCH];
};

static inline void forward(struct flood *flood, struct channel *channel, size_t place, uint32_t senders)
{
	if (!channel)
		return;
	uint32_t cell = channel->to * LID_BATCH + place;
	channel->load[flood->layers[place]] += senders;
	if (!flood->waiting[cell])
		vec_push(&flood->cells, cell);
	flood->waiting[cell] += senders;
}

static void pour(struct graph *graph, const struct lids *lids, const int *senders)
{
	struct flood flood = { .waiting = xcalloc(graph->switches.count * LID_BATCH, sizeof *flood.waiting) };
	uint16_t hosts[LID_BATCH];
	for (size_t count, from = 0; (count = graph_batch(graph, lids, TARGET_HOST, &from, hosts));
	     flood.cells.count = 0) {
		for (size_t i = 0; i < count; i++)
			flood.layers[i] = graph->targets[hosts[i]].layer;
		for (size_t at = 0; at < graph->switches.count; at++)
			for (size_t i = 0, own = senders[at]; own && i < count; i++)
				forward(&flood, graph_hop(graph, at, hosts[i]), i, own);
		for (size_t i = 0; i < flood.cells.count; i++) {
			uint32_t cell = flood.cells.at[i], waiting = flood.waiting[cell];
			flood.waiting[cell] = 0;
			forward(&flood, graph_hop(graph, cell / LID_BATCH, hosts[cell % LID_BATCH]), cell % LID_BATCH,
				waiting);
		}
	}
	vec_free(&flood.cells);
	free(flood.waiting);
}

void loads_add(struct graph *graph, const struct lids *lids, int sign)
{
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
