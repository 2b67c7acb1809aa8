/*
 * Reads the tables, and nothing that the searches believed, to prove them sound.
 *
 * Each turn that the tables take must lead to a higher rank. Then there is no credit loop, no packet can circle, and
 * a packet arrives if no entry is a dead end. All that can be seen at one entry and the next, so after a small change
 * only its surroundings are read again. Packets between switches are exempt from the rule: a switch's LID that makes
 * use of this is `loose`, and is followed from every switch to its end instead.
 */
#include "routing/graph.h"

struct trace {
	struct graph *graph;
	enum fate : uint8_t { UNKNOWN, LOST, ARRIVES, RECORDED } * fates; /* by switch, for one LID */
	const struct channel **hops;
};

static struct trace trace_new(struct graph *graph)
{
	size_t count = graph->switches.count;
	return (struct trace){ graph, xcalloc(count, sizeof(enum fate)), xcalloc(count, sizeof(struct channel *)) };
}

static void trace_free(struct trace *trace)
{
	free(trace->fates);
	free(trace->hops);
}

/* The channel that an entry names, if it may be used for that LID. */
static const struct channel *usable_hop(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct channel *channel = graph_hop(graph, at, lid);
	return channel && channel_serves(channel, graph->targets[lid].home) ? channel : nullptr;
}

/* Whether an entry that names no usable channel is right all the same. */
static bool ends_rightly(const struct graph *graph, unsigned at, unsigned lid)
{
	unsigned port = graph->switches.at[at].table[lid];
	if (!graph_owes(graph, at, lid))
		return port == NO_ROUTE;
	return at == graph->targets[lid].home && port == graph->targets[lid].port;
}

static void find_fates(struct trace *trace, unsigned lid)
{
	const struct graph *graph = trace->graph;
	const struct target *target = &graph->targets[lid];
	enum fate *fates = memset(trace->fates, UNKNOWN, graph->switches.count);
	for (size_t at = 0; at < graph->switches.count; at++)
		trace->hops[at] = usable_hop(graph, at, lid);
	fates[target->home] = ends_rightly(graph, target->home, lid) ? ARRIVES : LOST;
	for (size_t start = 0; start < graph->switches.count; start++) {
		size_t end = start;
		for (; fates[end] == UNKNOWN; end = trace->hops[end] ? trace->hops[end]->to : end)
			fates[end] = LOST;
		for (size_t at = start; fates[end] == ARRIVES && at != end; at = trace->hops[at]->to)
			fates[at] = ARRIVES;
	}
}

/* Holds only the paths from hosts to the rule. */
static bool check_loosely(struct trace *trace, unsigned lid)
{
	struct graph *graph = trace->graph;
	bool sound = true;
	find_fates(trace, lid);
	for (size_t start = 0; start < graph->switches.count; start++) {
		sound &= trace->fates[start] != LOST || ends_rightly(graph, start, lid);
		for (size_t at = start;
		     graph->switches.at[start].hosts && trace->fates[at] == ARRIVES && trace->hops[at];) {
			const struct channel *channel = trace->hops[at];
			trace->fates[at] = RECORDED;
			at = channel->to;
			sound &= turns_record(graph, channel, trace->hops[at] ? trace->hops[at]->port : 0);
		}
	}
	return sound;
}

static void check_entry(struct graph *graph, unsigned at, unsigned lid)
{
	const struct channel *channel = usable_hop(graph, at, lid);
	if (!(channel ? turns_record(graph, channel, graph->switches.at[channel->to].table[lid])
		      : ends_rightly(graph, at, lid)))
		bit_set(graph->unproved.bits, lid);
}

/* The same for many, skipping quickly those that take a turn which is on record. */
static void check_entries(struct graph *graph, unsigned at, const uint16_t *lids, size_t count)
{
	const struct vertex *vertex = &graph->switches.at[at];
	const uint8_t *next_tables[NO_ROUTE + 1] = {};
	const uint64_t *turns = turns_of(graph, vertex->ports);
	size_t words = graph->turn_words;
	graph_prefetch(graph, at, lids, count);
	each_channel (channel, vertex)
		next_tables[channel->port] = channel->use == USE_ANY ? graph->switches.at[channel->to].table : nullptr;
	for (const uint8_t *table = vertex->table; count--; lids++) {
		size_t port = table[*lids], next = next_tables[port] ? next_tables[port][*lids] : SIZE_MAX;
		if (next / 64 >= words || !bit_test(turns + port * words, next))
			check_entry(graph, at, *lids);
	}
}

static int by_entry(const void *a, const void *b)
{
	const struct entry *left = a, *right = b;
	return left->at - right->at ?: left->lid - right->lid;
}

/* Checks each entry that has been written, and those that lead to it, unless its LID was `checked` whole. */
static void check_written(struct graph *graph, const struct lids *checked)
{
	if (graph->written.count)
		qsort(graph->written.at, graph->written.count, sizeof *graph->written.at, by_entry);
	each (entry, graph->written) {
		if ((entry > graph->written.at && !by_entry(entry - 1, entry)) || bit_test(checked->bits, entry->lid) ||
		    bit_test(graph->unproved.bits, entry->lid))
			continue;
		check_entry(graph, entry->at, entry->lid);
		each_channel (channel, &graph->switches.at[entry->at])
			if (channel->use && graph->switches.at[channel->to].table[entry->lid] == channel->far_port)
				check_entry(graph, channel->to, entry->lid);
	}
	vec_free(&graph->written);
}

static void check_loose_lids(struct graph *graph)
{
	struct trace trace = trace_new(graph);
	each_bit (lid, graph->unproved.bits, LID_COUNT) {
		if (graph->targets[lid].kind == TARGET_SWITCH && check_loosely(&trace, lid)) {
			bit_clear(graph->unproved.bits, lid);
			bit_set(graph->loose.bits, lid);
		}
	}
	trace_free(&trace);
}

bool proof_holds(struct graph *graph)
{
	struct lids whole = graph->unproved;
	each_bit (lid, whole.bits, LID_COUNT) {
		bit_clear(graph->loose.bits, lid);
		/* Without ranks, the strict check would record the exempt turns as well. */
		if (graph->unranked && graph->targets[lid].kind == TARGET_SWITCH)
			bit_clear(whole.bits, lid);
		else
			bit_clear(graph->unproved.bits, lid);
	}
	uint16_t batch[LID_BATCH];
	for (size_t count, from = 0; (count = graph_batch(graph, &whole, &from, batch));)
		for (size_t at = 0; at < graph->switches.count; at++)
			check_entries(graph, at, batch, count);
	check_written(graph, &whole);
	check_loose_lids(graph);
	return lids_are_empty(&graph->unproved);
}

void proof_record_hosts(struct graph *graph)
{
	struct trace trace = trace_new(graph);
	for (unsigned lid = 1; lid <= graph->top; lid++)
		if (graph->targets[lid].kind == TARGET_HOST)
			check_loosely(&trace, lid);
	trace_free(&trace);
}

size_t proof_prune(struct graph *graph)
{
	struct trace trace = trace_new(graph);
	size_t missing = 0;
	each_bit (lid, graph->unproved.bits, graph->width) {
		find_fates(&trace, lid);
		for (size_t at = 0; at < graph->switches.count; at++) {
			if (trace.fates[at] == LOST) {
				table_set(graph, at, lid, NO_ROUTE);
				missing += graph_owes(graph, at, lid);
			}
		}
	}
	trace_free(&trace);
	return missing;
}
