/* Keeps the tables, and notes how they come to differ from those that the switches hold. */
#include "routing/graph.h"

#include <err.h>
#include <sys/mman.h>

/* An odd number of cache lines, like every width, so that one LID's entries do not compete for a few of them. */
constexpr size_t WIDEST = LID_COUNT + LFT_BLOCK;
/* Past this many entries, proving whole LIDs is quicker. */
constexpr size_t WRITTEN_LIMIT = 1 << 18;

/* Only what the tables fill becomes resident. A LID's entries are a page apart or more, unless the pages are huge. */
static uint8_t *reserve(size_t size)
{
	void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "no room for the forwarding tables");
	madvise(memory, size, MADV_HUGEPAGE);
	return memory;
}

void tables_widen(struct graph *graph)
{
	size_t had = graph->width;
	if (graph->top < had)
		return;
	graph->width = MIN(roundup(graph->top + 1 + had / 16, LFT_BLOCK) | LFT_BLOCK, WIDEST);
	graph->tables = graph->tables ?: reserve(graph->switches.count * WIDEST);
	for (size_t at = graph->switches.count; at--;) {
		uint8_t *table = memmove(graph->tables + at * graph->width, graph->tables + at * had, had);
		memset(table + had, NO_ROUTE, graph->width - had);
		graph->switches.at[at].table = table;
	}
}

void tables_free(struct graph *graph)
{
	if (graph->tables)
		munmap(graph->tables, graph->switches.count * WIDEST);
}

static bool is_move(uint8_t held, uint8_t port)
{
	return held != port && held != NO_ROUTE && port != NO_ROUTE;
}

void table_set(struct graph *graph, unsigned at, unsigned lid, uint8_t port)
{
	struct vertex *vertex = &graph->switches.at[at];
	if (vertex->table[lid] == port)
		return;
	uint8_t held = table_held(vertex, lid);
	graph->moved += is_move(held, port) - is_move(held, vertex->table[lid]);
	vertex->changed |= port != held;
	vertex->table[lid] = port;
	if (!graph->targets[lid].kind || bit_test(graph->loose.bits, lid) || graph->written.count == WRITTEN_LIMIT)
		bit_set(graph->unproved.bits, lid);
	else if (!bit_test(graph->unproved.bits, lid))
		vec_push(&graph->written, (struct entry){ at, lid });
}

void tables_erase(struct graph *graph, const struct lids *lids)
{
	scoped struct lid_list listed = lids_list(lids, MIN(graph->width, LID_COUNT));
	for (size_t at = 0; at < graph->switches.count; at++)
		each (lid, listed)
			table_set(graph, at, *lid, NO_ROUTE);
}

void table_replace(struct graph *graph, struct vertex *vertex, const uint8_t *table)
{
	memcpy(vertex->table, table, graph->width);
	const uint8_t *held = vertex->node->lft.at;
	size_t count = MIN(vertex->node->lft.count, graph->width);
	vertex->changed = count <= graph->top;
	for (size_t first = 0; first < count; first += LFT_BLOCK) {
		size_t size = MIN(LFT_BLOCK, count - first);
		if (!memcmp(held + first, table + first, size))
			continue;
		vertex->changed = true;
		for (size_t lid = first; lid < first + size; lid++)
			graph->moved += is_move(held[lid], table[lid]);
	}
}
