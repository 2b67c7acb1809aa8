/* Counts the paths between hosts on each channel. */
#include "routing/graph.h"

/* The senders whose packets wait at each switch, for each LID of a block. Flows that meet are followed as one. */
struct flood {
	struct graph *graph;
	uint32_t *
		waiting; /* by cell: switch x LFT_BLOCK + place in the block. Sums wrap, so senders can be taken away */
	vec(uint32_t) cells;
};

static inline void forward(struct flood *flood, unsigned at, unsigned lid, uint32_t senders)
{
	struct channel *channel = graph_hop(flood->graph, at, lid);
	if (!channel)
		return;
	uint32_t cell = channel->to * LFT_BLOCK + lid % LFT_BLOCK;
	channel->load += senders;
	if (!flood->waiting[cell])
		vec_push(&flood->cells, cell);
	flood->waiting[cell] += senders;
}

void loads_add(struct graph *graph, const struct lids *lids, const int *senders)
{
	struct flood flood = { graph, xcalloc(graph->switches.count * LFT_BLOCK, sizeof *flood.waiting), {} };
	for (unsigned first = 0; first < graph->width; first += LFT_BLOCK) {
		uint16_t hosts[LFT_BLOCK];
		size_t count = 0;
		for (unsigned lid = first; lid < first + LFT_BLOCK; lid++)
			if (bit_test(lids->bits, lid) && graph->targets[lid].kind == TARGET_HOST)
				hosts[count++] = lid;
		for (size_t at = 0; count && at < graph->switches.count; at++)
			for (size_t i = 0; senders[at] && i < count; i++)
				forward(&flood, at, hosts[i], senders[at]);
		for (size_t i = 0; i < flood.cells.count; i++) {
			uint32_t cell = flood.cells.at[i], waiting = flood.waiting[cell];
			flood.waiting[cell] = 0;
			forward(&flood, cell / LFT_BLOCK, first + cell % LFT_BLOCK, waiting);
		}
		flood.cells.count = 0;
	}
	vec_free(&flood.cells);
	free(flood.waiting);
}

void loads_recount(struct graph *graph)
{
	int *senders = xcalloc(graph->switches.count, sizeof *senders);
	for (size_t at = 0; at < graph->switches.count; at++)
		senders[at] = graph->switches.at[at].hosts;
	each (channel, graph->channels)
		channel->load = 0;
	struct lids all;
	loads_add(graph, memset(&all, 0xFF, sizeof all), senders);
	free(senders);
}

uint32_t loads_busiest(const struct graph *graph)
{
	uint32_t busiest = 0;
	each (channel, graph->channels)
		busiest = MAX(busiest, channel->load);
	return busiest;
}
