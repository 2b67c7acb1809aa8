/* Counts the paths between hosts on each channel. */
#include "routing/graph.h"

/* The senders whose packets wait at each switch, for each LID of a batch. Flows that meet are followed as one. */
struct flood {
	uint32_t *
		waiting; /* by cell: switch x LID_BATCH + place in the batch. Sums wrap, so senders can be taken away */
	vec(uint32_t) cells;
};

static inline void forward(struct flood *flood, struct channel *channel, size_t place, uint32_t senders)
{
	if (!channel)
		return;
	uint32_t cell = channel->to * LID_BATCH + place;
	channel->load += senders;
	if (!flood->waiting[cell])
		vec_push(&flood->cells, cell);
	flood->waiting[cell] += senders;
}

void loads_add(struct graph *graph, const struct lids *lids, const int *senders)
{
	struct flood flood = { xcalloc(graph->switches.count * LID_BATCH, sizeof *flood.waiting), {} };
	uint16_t hosts[LID_BATCH];
	for (size_t count, from = 0; (count = graph_batch(graph, lids, TARGET_HOST, &from, hosts));
	     flood.cells.count = 0) {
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

/* How many ports for hosts the typical such port's switch has. */
static unsigned usual_room(const struct graph *graph, unsigned least_hosts)
{
	unsigned ports_on[NO_ROUTE] = {}, usual = 0;
	each (vertex, graph->switches)
		if (vertex->hosts >= least_hosts && (ports_on[vertex->room] += vertex->room) > ports_on[usual])
			usual = vertex->room;
	return usual;
}

void loads_count_senders(struct graph *graph, bool expecting)
{
	unsigned seats = expecting ? MAX(graph_usual_hosts(graph), 1) : 0,
		 room = usual_room(graph, seats > 1 ? seats : 0);
	int *more = xcalloc(graph->switches.count, sizeof *more);
	bool differs = false;
	for (size_t at = 0; at < graph->switches.count; at++) {
		struct vertex *vertex = &graph->switches.at[at];
		bool filling = vertex->room >= room && 4U * vertex->hosts < 3 * seats;
		more[at] = (int)(filling ? seats : vertex->hosts) - vertex->senders;
		vertex->senders += more[at];
		differs |= more[at] != 0;
	}
	struct lids all = lids_all();
	if (differs)
		loads_add(graph, &all, more);
	free(more);
}

void loads_recount(struct graph *graph)
{
	each (vertex, graph->switches)
		vertex->senders = 0;
	each (channel, graph->channels)
		channel->load = 0;
	loads_count_senders(graph, false);
}

uint32_t loads_busiest(const struct graph *graph)
{
	uint32_t busiest = 0;
	each (channel, graph->channels)
		busiest = MAX(busiest, channel->load);
	return busiest;
}
