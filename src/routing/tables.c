/* Writes tables in place, keeping the former content of each written block, since a second copy may not fit. */
#include "routing/graph.h"

constexpr size_t WIDTH_STEP = 4 * LFT_BLOCK;
/* Past this many blocks the journal is settled early, and an entry that then moves again is counted again. */
constexpr size_t JOURNAL_LIMIT = 1 << 20;

/* Past this many entries, proving whole LIDs is quicker. */
constexpr size_t WRITTEN_LIMIT = 1 << 18;

static const uint8_t empty_block[LFT_BLOCK] = { [0 ... LFT_BLOCK - 1] = NO_ROUTE };

void tables_widen(struct graph *graph)
{
	size_t width = MAX(graph->width, roundup(graph->top + 1, WIDTH_STEP));
	each (vertex, graph->switches) {
		size_t had = vertex->table ? graph->width : 0;
		if (had < width) {
			vertex->table = xresize(vertex->table, width, width, 1);
			memset(vertex->table + had, NO_ROUTE, width - had);
		}
	}
	graph->width = width;
}

static void save_block(struct graph *graph, struct vertex *vertex, size_t block)
{
	if (vertex->before && vertex->before[block])
		return;
	if (graph->journal_blocks == JOURNAL_LIMIT)
		tables_settle(graph);
	if (!vertex->before)
		vertex->before = arena_alloc(&graph->journal, graph->width / LFT_BLOCK, sizeof *vertex->before);
	const uint8_t *held = vertex->table + block * LFT_BLOCK;
	bool empty = !memcmp(held, empty_block, LFT_BLOCK);
	vertex->before[block] = empty ? empty_block : arena_copy(&graph->journal, held, LFT_BLOCK, 1);
	graph->journal_blocks += !empty;
}

void table_set(struct graph *graph, unsigned at, unsigned lid, uint8_t port)
{
	struct vertex *vertex = &graph->switches.at[at];
	if (vertex->table[lid] == port)
		return;
	save_block(graph, vertex, lid / LFT_BLOCK);
	vertex->table[lid] = port;
	if (!graph->targets[lid].kind || bit_test(graph->loose.bits, lid) || graph->written.count == WRITTEN_LIMIT)
		bit_set(graph->unproved.bits, lid);
	else if (!bit_test(graph->unproved.bits, lid))
		vec_push(&graph->written, (struct entry){ at, lid });
}

void table_replace(struct graph *graph, unsigned at, const uint8_t *table)
{
	struct vertex *vertex = &graph->switches.at[at];
	for (size_t lid = 0; lid < graph->width; lid += LFT_BLOCK) {
		if (memcmp(vertex->table + lid, table + lid, LFT_BLOCK) != 0) {
			save_block(graph, vertex, lid / LFT_BLOCK);
			memcpy(vertex->table + lid, table + lid, LFT_BLOCK);
			graph->unproved.bits[lid / LFT_BLOCK] = UINT64_MAX;
		}
	}
}

uint8_t table_before(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct vertex *vertex = &graph->switches.at[at];
	const uint8_t *block = vertex->before ? vertex->before[lid / LFT_BLOCK] : nullptr;
	return block ? block[lid % LFT_BLOCK] : vertex->table[lid];
}

void tables_settle(struct graph *graph)
{
	each (vertex, graph->switches) {
		for (size_t block = 0; vertex->before && block < graph->width / LFT_BLOCK; block++) {
			const uint8_t *was = vertex->before[block], *is = vertex->table + block * LFT_BLOCK;
			if (!was || !memcmp(was, is, LFT_BLOCK))
				continue;
			vertex->changed = true;
			for (size_t i = 0; was != empty_block && i < LFT_BLOCK; i++)
				graph->moved += was[i] != is[i] && was[i] != NO_ROUTE && is[i] != NO_ROUTE;
		}
		vertex->before = nullptr;
	}
	arena_free(&graph->journal);
	graph->journal_blocks = 0;
}
