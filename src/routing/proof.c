/*
 * Reads the tables, and nothing that the searches believed, to prove them sound.
 *
 * The turns that the tables take are recorded, and all must lead to a higher rank: so there is no credit loop. For a
 * host's LID that covers every switch, so no packet can circle, and it arrives if no entry is a dead end. Packets
 * between switches are exempt from the rule, so a switch's LID is followed from every switch to its end instead.
 */
#include "routing/graph.h"

static uint64_t *turns_of(const struct graph *graph, const struct channel *channel)
{
	return graph->turns + (channel - graph->channels.at) * graph->turn_words;
}

void turns_forget(struct graph *graph)
{
	free(graph->turns);
	graph->turns = xcalloc(graph->channels.count * graph->turn_words, sizeof *graph->turns);
	memset(&graph->unrecorded, 0xFF, sizeof graph->unrecorded);
	graph->unproved = graph->unrecorded;
}

/* False, and not recorded, if the turn leads to a lower rank. While all ranks are equal, none does. */
static inline bool record_turn(struct graph *graph, const struct channel *channel, unsigned port)
{
	uint64_t *turns = turns_of(graph, channel);
	if (port < 64 * graph->turn_words && bit_test(turns, port))
		return true;
	const struct vertex *next = &graph->switches.at[channel->to];
	if (port > next->port_count || (next->ports[port].use && next->ports[port].rank < channel->rank))
		return false;
	bit_set(turns, port);
	return true;
}

/* One block of every table, copied together so that following packets stays in the cache. */
struct slice {
	struct graph *graph;
	uint8_t (*entries)[LFT_BLOCK];
	enum fate : uint8_t { UNKNOWN, LOST, ARRIVES, RECORDED } * fates; /* by switch, for one LID */
	uint16_t *path;
};

static struct slice slice_new(struct graph *graph)
{
	size_t count = graph->switches.count;
	return (struct slice){ graph, xcalloc(count, LFT_BLOCK), xcalloc(count, 1), xcalloc(count, sizeof(uint16_t)) };
}

static void slice_free(struct slice *slice)
{
	free(slice->entries);
	free(slice->fates);
	free(slice->path);
}

static void slice_read(struct slice *slice, unsigned first)
{
	for (size_t at = 0; at < slice->graph->switches.count; at++)
		memcpy(slice->entries[at], slice->graph->switches.at[at].table + first, LFT_BLOCK);
}

/* The channel that an entry names, if it may be used for that LID. */
static inline const struct channel *slice_hop(const struct slice *slice, unsigned at, unsigned lid)
{
	const struct vertex *vertex = &slice->graph->switches.at[at];
	unsigned port = slice->entries[at][lid % LFT_BLOCK];
	bool usable =
		port <= vertex->port_count && channel_serves(&vertex->ports[port], slice->graph->targets[lid].home);
	return usable ? &vertex->ports[port] : nullptr;
}

/* Whether an entry that names no usable channel is right all the same. */
static bool ends_rightly(const struct slice *slice, unsigned at, unsigned lid)
{
	const struct graph *graph = slice->graph;
	unsigned port = slice->entries[at][lid % LFT_BLOCK];
	if (!graph_owes(graph, at, lid))
		return port == NO_ROUTE || graph->switches.at[at].gone;
	return at == graph->targets[lid].home && port == graph->targets[lid].port;
}

static void find_fates(struct slice *slice, unsigned lid)
{
	const struct target *target = &slice->graph->targets[lid];
	memset(slice->fates, target->kind ? UNKNOWN : LOST, slice->graph->switches.count);
	if (target->kind)
		slice->fates[target->home] = ends_rightly(slice, target->home, lid) ? ARRIVES : LOST;
	for (size_t start = 0; start < slice->graph->switches.count; start++) {
		size_t length = 0, at = start;
		while (slice->fates[at] == UNKNOWN) {
			const struct channel *channel = slice_hop(slice, at, lid);
			slice->fates[at] = LOST;
			slice->path[length++] = at;
			at = channel ? channel->to : at;
		}
		while (length--)
			slice->fates[slice->path[length]] = slice->fates[at];
	}
}

/* For a LID that is not a host's. */
static bool check_switch(struct slice *slice, unsigned lid)
{
	struct graph *graph = slice->graph;
	bool sound = true;
	find_fates(slice, lid);
	for (size_t start = 0; start < graph->switches.count; start++) {
		sound &= slice->fates[start] != LOST || ends_rightly(slice, start, lid);
		for (size_t at = start; graph->switches.at[start].hosts && slice->fates[at] == ARRIVES;) {
			const struct channel *channel = slice_hop(slice, at, lid);
			slice->fates[at] = RECORDED;
			if (channel) {
				at = channel->to;
				sound &= record_turn(graph, channel, slice->entries[at][lid % LFT_BLOCK]);
			}
		}
	}
	return sound;
}

static bool check_hosts(const struct slice *slice, const uint16_t *lids, size_t count)
{
	bool sound = true;
	for (size_t at = 0; at < slice->graph->switches.count; at++) {
		for (size_t i = 0; i < count; i++) {
			const struct channel *channel = slice_hop(slice, at, lids[i]);
			sound &= channel ? record_turn(slice->graph, channel,
						       slice->entries[channel->to][lids[i] % LFT_BLOCK])
					 : ends_rightly(slice, at, lids[i]);
		}
	}
	return sound;
}

/* Records the turns of these LIDs and empties the set. True if they all arrive, given that the ranks are right. */
static bool check(struct graph *graph, struct lids *lids)
{
	struct slice slice = slice_new(graph);
	bool sound = true;
	for (unsigned first = 0; first < graph->width; first += LFT_BLOCK) {
		uint16_t hosts[LFT_BLOCK];
		size_t count = 0;
		if (!lids->bits[first / LFT_BLOCK])
			continue;
		slice_read(&slice, first);
		each_bit (place, &lids->bits[first / LFT_BLOCK], LFT_BLOCK) {
			if (graph->targets[first + place].kind == TARGET_HOST)
				hosts[count++] = first + place;
			else
				sound &= check_switch(&slice, first + place);
		}
		sound &= check_hosts(&slice, hosts, count);
	}
	*lids = (struct lids){};
	slice_free(&slice);
	return sound;
}

/* The first channel, from this port on, that a recorded turn leads into; or null. */
static inline struct channel *next_turn(const struct graph *graph, const struct channel *channel, size_t port)
{
	const struct vertex *next = &graph->switches.at[channel->to];
	for (; (port = bit_next(turns_of(graph, channel), port, next->port_count + 1)) <= next->port_count; port++)
		if (next->ports[port].use)
			return &next->ports[port];
	return nullptr;
}

bool proof_holds(struct graph *graph)
{
	if (bit_next(graph->unproved.bits, 0, LID_COUNT) == LID_COUNT)
		return true;
	bool sound = check(graph, &graph->unproved);
	graph->unrecorded = (struct lids){};
	each (channel, graph->channels) {
		const struct vertex *next = &graph->switches.at[channel->to];
		if (channel->use)
			each_bit (port, turns_of(graph, channel), next->port_count + 1U)
				sound &= !next->ports[port].use || next->ports[port].rank > channel->rank;
	}
	return sound;
}

size_t proof_prune(struct graph *graph, struct lids *incomplete)
{
	struct slice slice = slice_new(graph);
	size_t missing = 0;
	for (unsigned lid = 0; lid < graph->width; lid++) {
		if (lid % LFT_BLOCK == 0)
			slice_read(&slice, lid);
		find_fates(&slice, lid);
		for (size_t at = 0; at < graph->switches.count; at++) {
			if (slice.fates[at] != LOST)
				continue;
			table_set(graph, at, lid, NO_ROUTE);
			if (graph_owes(graph, at, lid)) {
				bit_set(incomplete->bits, lid);
				missing++;
			}
		}
	}
	slice_free(&slice);
	return missing;
}

/*
 * Ranks the channels anew, depth first and starting from the highest of the `former` ranks, so that a channel moves
 * only if a turn forces it up. False, with no rank changed, if the turns hold a cycle.
 */
static bool sort_channels(struct graph *graph, const uint32_t *former)
{
	enum : uint32_t { UNSEEN, OPEN = UINT32_MAX };
	size_t count = graph->channels.count, depth = 0;
	struct channel *channels = graph->channels.at, **by_rank = xcalloc(count + 1, sizeof *by_rank);
	struct channel **stack = xcalloc(count, sizeof *stack);
	uint32_t *ranks = xcalloc(count, sizeof *ranks), rank = count;
	each (channel, graph->channels)
		if (channel->use)
			by_rank[former[channel - channels]] = channel;

	for (size_t start = count; start && !depth; start--) {
		struct channel *next = by_rank[start];
		while (next ? ranks[next - channels] != OPEN && (depth || !ranks[next - channels]) : depth > 0) {
			if (next && !ranks[next - channels]) {
				ranks[next - channels] = OPEN;
				stack[depth++] = next;
				next = next_turn(graph, next, 0);
				continue;
			}
			if (!next) {
				next = stack[--depth];
				ranks[next - channels] = rank--;
			}
			next = depth ? next_turn(graph, stack[depth - 1], next->port + 1) : nullptr;
			graph->work++;
		}
	}
	for (size_t i = 0; !depth && i < count; i++)
		channels[i].rank = ranks[i];
	free(ranks);
	free(stack);
	free(by_rank);
	return !depth;
}

static uint32_t *copy_ranks(const struct graph *graph)
{
	uint32_t *ranks = xcalloc(graph->channels.count, sizeof *ranks);
	for (size_t i = 0; i < graph->channels.count; i++)
		ranks[i] = graph->channels.at[i].rank;
	return ranks;
}

bool turns_adopt(struct graph *graph)
{
	uint32_t *former = copy_ranks(graph);
	each (channel, graph->channels)
		channel->rank = 0;
	turns_forget(graph);
	if (check(graph, &graph->unrecorded))
		graph->unproved = (struct lids){ { 1 } }; /* only the ranks are left to prove */
	bool sorted = sort_channels(graph, former);
	free(former);
	return sorted;
}

bool turns_open(struct graph *graph, const struct channel *from, const struct channel *into)
{
	check(graph, &graph->unrecorded);
	uint32_t *former = copy_ranks(graph);
	bit_set(turns_of(graph, from), into->port);
	bool sorted = sort_channels(graph, former);
	if (!sorted)
		bit_clear(turns_of(graph, from), into->port);
	free(former);
	return sorted;
}
