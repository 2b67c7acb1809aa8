/*
 * Reads the tables, and nothing that the searches believed, to prove them sound.
 *
 * Each turn that the tables take must lead to a higher rank. Then there is no credit loop, no packet can circle, and
 * a packet arrives if no entry is a dead end. All that can be seen at one entry and the next, so after a small change
 * only its surroundings are read again. Packets between switches are exempt from the rule: a switch's LID that makes
 * use of this is `loose`, and is followed from every switch to its end instead.
 */
#include "routing/graph.h"

constexpr size_t ROW = NO_ROUTE + 1 + 64; /* padded, so that rows do not compete for a few cache lines */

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

/* The same for many, skipping those that repeat a turn. `taken` is by port and next port, and is left clear. */
static void check_entries(struct graph *graph, unsigned at, const struct lid_list *lids, bool taken[][ROW])
{
	const struct vertex *vertex = &graph->switches.at[at];
	const uint8_t *next_tables[NO_ROUTE + 1], *table = vertex->table;
	for (size_t port = 0; port <= NO_ROUTE; port++)
		next_tables[port] = table;
	each_channel (channel, vertex)
		next_tables[channel->port] = graph->switches.at[channel->to].table;
	for (const uint16_t *lid = lids->at, *end = lid + lids->count; lid < end; lid++) {
		size_t port = table[*lid], next = next_tables[port][*lid];
		if (__builtin_expect(taken[port][next], true))
			continue;
		const struct channel *channel = &vertex->ports[port <= vertex->port_count ? port : 0];
		if (channel->use == USE_ANY &&
		    (bit_test(turns_of(graph, channel)->bits, next) || turns_record(graph, channel, next)))
			taken[port][next] = true;
		else
			check_entry(graph, at, *lid);
	}
	memset(taken, false, (vertex->port_count + 1) * sizeof *taken);
}

/* Checks an entry that has been written, and those that lead to it. */
static void check_around(struct graph *graph, struct entry entry)
{
	check_entry(graph, entry.at, entry.lid);
	each_channel (channel, &graph->switches.at[entry.at])
		if (channel->use && graph->switches.at[channel->to].table[entry.lid] == channel->far_port)
			check_entry(graph, channel->to, entry.lid);
}

bool proof_holds_strictly(struct graph *graph)
{
	struct lids whole = graph->unproved;
	scoped struct lid_list listed = {};
	graph->unproved = (struct lids){};
	each_bit (lid, whole.bits, LID_COUNT) {
		bit_clear(graph->loose.bits, lid);
		if (graph->targets[lid].kind)
			vec_push(&listed, lid);
	}
	/* In the order, switches with the same neighbours come together, and find those tables in the cache. */
	bool taken[NO_ROUTE + 1][ROW] = {};
	for (size_t i = 0; listed.count && i < graph->switches.count; i++)
		check_entries(graph, graph->order[i], &listed, taken);
	each (entry, graph->written)
		if (!bit_test(whole.bits, entry->lid))
			check_around(graph, *entry);
	vec_free(&graph->written);
	return lids_are_empty(&graph->unproved);
}

bool proof_holds(struct graph *graph)
{
	proof_holds_strictly(graph);
	struct trace trace = trace_new(graph);
	each_bit (lid, graph->unproved.bits, LID_COUNT) {
		if (graph->targets[lid].kind == TARGET_SWITCH && check_loosely(&trace, lid)) {
			bit_clear(graph->unproved.bits, lid);
			bit_set(graph->loose.bits, lid);
		}
	}
	trace_free(&trace);
	return lids_are_empty(&graph->unproved);
}

void proof_doubt_loose(struct graph *graph)
{
	each_bit (lid, graph->loose.bits, LID_COUNT)
		bit_set(graph->unproved.bits, lid);
}

void proof_record_from_hosts(struct graph *graph, enum target_kind kind)
{
	struct trace trace = trace_new(graph);
	for (unsigned lid = 1; lid <= graph->top; lid++)
		if (graph->targets[lid].kind == kind)
			check_loosely(&trace, lid);
	trace_free(&trace);
}

size_t proof_prune(struct graph *graph)
{
	struct trace trace = trace_new(graph);
	size_t missing = 0;
	each_bit (lid, graph->unproved.bits, graph->top + 1) {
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
