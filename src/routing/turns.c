/* Records the turns that packets take, and ranks the channels anew when a turn needs it. */
#include "routing/graph.h"

void turns_forget(struct graph *graph)
{
	free(graph->turns);
	graph->turns = xcalloc(graph->channels.count, sizeof *graph->turns);
	graph->unproved = ALL_LIDS;
	vec_free(&graph->written);
}

bool turns_record(struct graph *graph, const struct channel *channel, unsigned port)
{
	const struct vertex *next = &graph->switches.at[channel->to];
	if (port > next->port_count ||
	    (next->ports[port].use && next->ports[port].rank <= channel->rank && !graph->unranked))
		return false;
	bit_set(turns_of(graph, channel)->bits, port);
	return true;
}

struct visit {
	const struct channel *channel;
	size_t port;
};

struct sorting {
	struct graph *graph;
	uint32_t *ranks, next_rank; /* by channel; given out from the top */
	vec(struct visit) stack;
};

constexpr uint32_t OPEN = UINT32_MAX;

/* The next channel, from the visit's port on, that a recorded turn leads into and that has no rank yet; or null. */
static const struct channel *next_turn(struct sorting *sorting, struct visit *visit)
{
	const struct graph *graph = sorting->graph;
	const struct vertex *next = &graph->switches.at[visit->channel->to];
	const uint32_t *ranks = sorting->ranks + (next->ports - graph->channels.at);
	const uint64_t *turns = turns_of(graph, visit->channel)->bits;
	for (size_t port = visit->port; visit->channel->use == USE_ANY && port <= next->port_count; port++) {
		if ((!ranks[port] || ranks[port] == OPEN) && next->ports[port].use && bit_test(turns, port)) {
			visit->port = port;
			return &next->ports[port];
		}
	}
	sorting->graph->work += next->port_count;
	return nullptr;
}

/* Ranks a channel below all that it leads into, depth first. False if one of those leads back. */
static bool rank_from(struct sorting *sorting, const struct channel *channel)
{
	const struct channel *channels = sorting->graph->channels.at;
	sorting->ranks[channel - channels] = OPEN;
	vec_push(&sorting->stack, (struct visit){ channel, 1 });
	while (sorting->stack.count) {
		struct visit *visit = &sorting->stack.at[sorting->stack.count - 1];
		const struct channel *next = next_turn(sorting, visit);
		if (!next) {
			sorting->ranks[visit->channel - channels] = sorting->next_rank--;
			sorting->stack.count--;
		} else if (sorting->ranks[next - channels] == OPEN) {
			return false;
		} else {
			sorting->ranks[next - channels] = OPEN;
			vec_push(&sorting->stack, (struct visit){ next, 1 });
		}
	}
	return true;
}

/*
 * Starts from the highest ranks, so that a channel moves only if a turn forces it up. If only one channel's turns may
 * break the rule, no other's need be looked at until that one leads there.
 */
bool turns_sort(struct graph *graph, const struct channel *only)
{
	size_t count = graph->channels.count;
	struct sorting sorting = { graph, xcalloc(count, sizeof *sorting.ranks), count, {} };
	scoped uint32_t *by_rank = xcalloc(count + 1, sizeof *by_rank); /* channel 0 is a port 0, which has no use */
	each (channel, graph->channels)
		if (channel->use)
			by_rank[channel->rank] = channel - graph->channels.at;
	bool sorted = true;
	for (size_t rank = count; sorted && rank; rank--) {
		size_t i = by_rank[rank];
		if (!i || sorting.ranks[i])
			continue;
		if (only && only != &graph->channels.at[i])
			sorting.ranks[i] = sorting.next_rank--;
		else
			sorted = rank_from(&sorting, &graph->channels.at[i]);
	}
	for (size_t i = 0; sorted && i < count; i++)
		graph->channels.at[i].rank = sorting.ranks[i];
	graph->ordered &= !sorted;
	graph->reranked |= sorted;
	graph->work += count;
	vec_free(&sorting.stack);
	free(sorting.ranks);
	return sorted;
}

/* Opens all the ways on from that channel if it can, so that the packets which need one are not all sent alike. */
bool turns_open(struct graph *graph, const struct channel *from, const struct channel *into)
{
	struct turns *turns = turns_of(graph, from), former = *turns;
	each_channel (channel, &graph->switches.at[from->to])
		if (channel->use && channel->to != from->from)
			bit_set(turns->bits, channel->port);
	if (turns_sort(graph, from))
		return true;
	*turns = former;
	bit_set(turns->bits, into->port);
	if (turns_sort(graph, from))
		return true;
	*turns = former;
	return false;
}
