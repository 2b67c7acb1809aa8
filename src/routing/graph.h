/*
 * graph.h - the router's own picture of a fabric, shared by the files of this folder. docs/routing.md has the method.
 *
 * Every channel has a rank, and a packet may only turn from a channel into one of higher rank. Tables that keep
 * this rule can hold neither a forwarding loop nor a credit loop.
 */
#pragma once
#include "base/bits.h"
#include "routing/routes.h"

constexpr size_t LID_COUNT = LID_MAX + 1;

enum use : uint8_t { USE_NONE, USE_LAST_HOP, USE_ANY };

/* The way out of a switch by one port. Unless that is a trunk, it leads back to the same switch and has no use. */
struct channel {
	uint32_t rank;
	uint32_t load; /* pairs of a sending host and a host's LID */
	uint16_t from, to;
	uint8_t port, far_port;
	enum use use;
};

struct vertex {
	uint64_t guid;
	struct channel *ports; /* by number */
	uint8_t *table;
	const uint8_t **before; /* by block: what it held before this update. Null where that has not been written */
	uint16_t island; /* equal for switches that can reach each other */
	uint8_t port_count;
	uint8_t hosts, room; /* adapters and routers, and ports that are not trunks */
	bool gone, changed;
};

/* Where a LID is delivered. */
struct target {
	enum : uint8_t { TARGET_NONE, TARGET_SWITCH, TARGET_HOST } kind;
	uint8_t port;
	uint16_t home;
};

struct lids {
	uint64_t bits[BIT_WORDS(LID_COUNT)];
};

struct graph {
	list(struct vertex) switches; /* by GUID */
	list(struct channel) channels;
	struct target *targets; /* by LID */
	unsigned top;
	bool waking; /* a trunk that may be used is not Active yet */

	uint64_t *turns; /* by channel, `turn_words` each: the ports that its packets may have been given next */
	size_t turn_words;
	struct lids unproved, unrecorded; /* those written since the last proof, and since `turns` took them in */

	size_t width; /* of each table */
	struct arena journal; /* holds the blocks of `before` */
	size_t journal_blocks, moved;
	uint64_t work; /* counts steps, to bound searches without a clock */
};

#define each_channel(item, vertex) \
	for (struct channel *item = (vertex)->ports + 1, *item##_end = item + (vertex)->port_count; item < item##_end; \
	     item++)

static inline struct channel *channel_reverse(const struct graph *graph, const struct channel *channel)
{
	return &graph->switches.at[channel->to].ports[channel->far_port];
}

static inline bool channel_serves(const struct channel *channel, unsigned home)
{
	return channel->use == USE_ANY || (channel->use == USE_LAST_HOP && channel->to == home);
}

/* The trunk that a switch's table names for a LID, or null. */
static inline struct channel *graph_hop(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct vertex *vertex = &graph->switches.at[at];
	unsigned port = vertex->table[lid];
	return port <= vertex->port_count && vertex->ports[port].to != at ? &vertex->ports[port] : nullptr;
}

/* Whether a switch must have a route for this LID. */
static inline bool graph_owes(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct vertex *switches = graph->switches.at;
	const struct target *target = &graph->targets[lid];
	return target->kind && !switches[at].gone && switches[at].island == switches[target->home].island;
}

/* graph.c. A new graph has no tables, ranks or loads. */
[[nodiscard]] struct graph *graph_survey(const struct fabric *fabric);
void graph_free(struct graph *graph);
struct vertex *graph_find(const struct graph *graph, uint64_t guid);

/* tables.c. Widening gives every switch a table that holds `top`. */
void tables_widen(struct graph *graph);
void table_set(struct graph *graph, unsigned at, unsigned lid, uint8_t port);
void table_replace(struct graph *graph, unsigned at, const uint8_t *table);
uint8_t table_before(const struct graph *graph, unsigned at, unsigned lid);
/* Adds what has been written to `moved` and `changed`, and forgets what was there before. */
void tables_settle(struct graph *graph);

/* order.c. An order lists the switches from the top down; ranking by it allows every turn but down, then up. */
[[nodiscard]] uint16_t *order_choose(const struct graph *graph);
void order_rank(struct graph *graph, const uint16_t *order);

/* spread.c. Fills all tables with paths that go up the order and then down, without looking at loads. */
void spread_routes(struct graph *graph, const uint16_t *order);

/* loads.c. Adds the paths to the hosts among `lids` from so many more senders on each switch. */
void loads_add(struct graph *graph, const struct lids *lids, const int *senders);
void loads_recount(struct graph *graph);
uint32_t loads_busiest(const struct graph *graph);

/* proof.c */
void turns_forget(struct graph *graph);
/* Ranks the channels so that the tables keep the rule, changing the order little. False if they hold a credit loop. */
[[nodiscard]] bool turns_adopt(struct graph *graph);
/* The same for one more turn. */
[[nodiscard]] bool turns_open(struct graph *graph, const struct channel *from, const struct channel *into);
/* Erases the entries whose packets do not arrive, and returns how many entries are owed and missing. */
size_t proof_prune(struct graph *graph, struct lids *incomplete);
[[nodiscard]] bool proof_holds(struct graph *graph);

/* detour.c. Reroutes one LID at a time, keeping the loads right. */
[[nodiscard]] struct detour *detour_new(struct graph *graph);
void detour_free(struct detour *detour);
/* Replaces the routes that cross these channels and may no longer, by the shortest. False if it finds none. */
[[nodiscard]] bool detour_around(struct detour *detour, unsigned lid, struct channel *const *lost, size_t count);
/* Fills in what is missing, and replaces routes that have come to carry a host's packets and break the rule. */
[[nodiscard]] bool detour_complete(struct detour *detour, unsigned lid);
/* Replaces the routes that cross this channel, if that evens the loads. Those near `heavy` and above count most. */
bool detour_relieve(struct detour *detour, unsigned lid, const struct channel *channel, uint32_t heavy);

/* balance.c. Takes load off the channels above `tolerated`, by moving only these LIDs. */
void balance_loads(struct graph *graph, const struct lids *movable, uint32_t tolerated);

/* mend.c. After false, the tables are good for nothing but planning afresh. */
[[nodiscard]] bool mend_adopt(struct graph *graph, const struct fabric *fabric);
/* Follows a newer survey, in which no switch or channel has gained a use. */
[[nodiscard]] bool mend_follow(struct graph *graph, const struct graph *now);
