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
/* Most traffic goes to base LIDs, so they are balanced among themselves, and the further LIDs of LMC likewise. */
enum layer : uint8_t { LAYER_BASE, LAYER_FURTHER, LAYERS };

/* The way out of a switch by one port. One that has no use leads back to the same switch, once no route crosses it. */
struct channel {
	uint32_t rank;
	uint32_t load[LAYERS]; /* pairs of a sending host and a host's LID */
	uint16_t from, to;
	uint16_t marks; /* how much its own port is to be shunned */
	uint8_t port, far_port;
	uint8_t strand; /* how many usable cables to the same neighbour come before it */
	enum use use;
	enum far_end : uint8_t { FAR_NOTHING, FAR_HOST, FAR_SWITCH } far_end;
};

struct vertex {
	uint64_t guid;
	const struct node *node; /* good only during an update; null once the switch has gone */
	struct channel *ports; /* by number */
	uint8_t *table;
	uint16_t position; /* in the order */
	uint16_t island; /* equal for switches that can reach each other */
	uint8_t port_count;
	uint8_t hosts, room; /* adapters and routers, and ports that are not trunks */
	uint8_t senders; /* its hosts, as `load` counts them */
	uint8_t par_hosts; /* its hosts when `par` was set */
	bool changed;
};

/* Where a LID is delivered. That of a host which has left has no kind, and keeps its port. */
struct target {
	enum target_kind : uint8_t { TARGET_NONE, TARGET_SWITCH, TARGET_HOST } kind;
	enum layer layer;
	uint8_t port;
	uint16_t home;
};

struct lids {
	uint64_t bits[BIT_WORDS(LID_COUNT)];
};

constexpr struct lids ALL_LIDS = { { [0 ... BIT_WORDS(LID_COUNT) - 1] = UINT64_MAX } };

struct lid_list {
	uint16_t *at;
	size_t count, room;
};

/* The ports of its next switch that a channel's packets may have been given. */
struct turns {
	uint64_t bits[BIT_WORDS(NO_ROUTE + 1)];
};

struct entry {
	uint16_t at, lid;
};

struct graph {
	list(struct vertex) switches; /* by GUID */
	list(struct channel) channels;
	struct target *targets; /* by LID */
	unsigned top;

	uint32_t hosts, most_hosts; /* now, and ever */
	bool arrivals; /* this update has routed hosts that had no routes */
	uint32_t par; /* a busiest load that fresh routes are not expected to beat, unless hosts change places */

	uint16_t *order; /* the switches from the top down */
	bool ordered; /* the ranks still follow it */
	struct turns *turns; /* by channel */
	bool unranked; /* any turn is recorded, for turns_sort to rank afterwards */
	struct lids unproved; /* what the proof must read at every switch */
	vec(struct entry) written; /* and around these entries */
	struct lids loose; /* switches' LIDs whose paths from other switches may break the rule */

	uint8_t *tables;
	size_t width; /* of each */
	ptrdiff_t moved;
	bool reranked; /* in this update */
	uint64_t work; /* counts steps, to bound searches without a clock */
};

#define each_channel(item, vertex) \
	for (struct channel *item = (vertex)->ports + 1, *item##_end = item + (vertex)->port_count; item < item##_end; \
	     item++)

static inline bool target_is_in(const struct target *target, enum layer layer)
{
	return target->kind == TARGET_HOST && target->layer == layer;
}

static inline bool lids_are_empty(const struct lids *lids)
{
	return bit_next(lids->bits, 0, LID_COUNT) == LID_COUNT;
}

static inline struct turns *turns_of(const struct graph *graph, const struct channel *channel)
{
	return graph->turns + (channel - graph->channels.at);
}

static inline struct channel *channel_reverse(const struct graph *graph, const struct channel *channel)
{
	return &graph->switches.at[channel->to].ports[channel->far_port];
}

static inline bool channel_rises(const struct graph *graph, const struct channel *channel)
{
	return graph->switches.at[channel->to].position < graph->switches.at[channel->from].position;
}

static inline void channel_close(struct channel *channel)
{
	*channel = (struct channel){
		.from = channel->from,
		.to = channel->from,
		.port = channel->port,
		.far_port = channel->port,
		.far_end = channel->far_end,
	};
}

static inline bool channel_serves(const struct channel *channel, unsigned home)
{
	return channel->use == USE_ANY || (channel->use == USE_LAST_HOP && channel->to == home);
}

/* What a channel's load adds to the price of a hop, where the heavy load is 1. Only the busiest are worth a detour. */
static inline double load_price(double load)
{
	double cube = load * load * load;
	return load / 16 + cube * cube * load;
}

/* Whether a load is so close to the least it can be that no routes are worth moving for it. */
static inline bool is_at_floor(uint32_t load, uint32_t floor)
{
	return load <= floor + floor / 256;
}

/* The trunk that a switch's table names for a LID, or null. */
static inline struct channel *graph_hop(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct vertex *vertex = &graph->switches.at[at];
	unsigned port = vertex->table[lid];
	return port <= vertex->port_count && vertex->ports[port].to != at ? &vertex->ports[port] : nullptr;
}

static inline uint8_t table_held(const struct vertex *vertex, unsigned lid)
{
	return vertex->node ? node_route(vertex->node, lid) : NO_ROUTE;
}

/* Whether a switch must have a route for this LID. */
static inline bool graph_owes(const struct graph *graph, unsigned at, unsigned lid)
{
	const struct vertex *switches = graph->switches.at;
	const struct target *target = &graph->targets[lid];
	return target->kind && switches[at].node && switches[at].island == switches[target->home].island;
}

/* graph.c. A new graph has no tables, ranks or loads. */
[[nodiscard]] struct graph *graph_survey(const struct fabric *fabric);
/* Adds to a new survey the hosts that have left `former`, where their ports are empty. False if none, or too many. */
[[nodiscard]] bool graph_recall_hosts(struct graph *graph, const struct graph *former);
void graph_free(struct graph *graph);
struct vertex *graph_find(const struct graph *graph, uint64_t guid);
[[nodiscard]] struct lid_list lids_list(const struct lids *lids, size_t end);
void graph_set_par(struct graph *graph, uint32_t par);
/* How many hosts the switch of a typical host has. */
unsigned graph_usual_hosts(const struct graph *graph);
/* Whether a quarter of the switches have no hosts, as in a tree. */
bool graph_is_tiered(const struct graph *graph);
/* While a tree's hosts are booting, the load that its links will bear once its leaves are full. Otherwise 0. */
uint32_t graph_boot_load(const struct graph *graph);

/* tables.c. Widening gives every switch a table that holds `top`. */
void tables_widen(struct graph *graph);
void tables_free(struct graph *graph);
/* These keep `moved` and `changed`, and leave what they write to be proved. */
void table_set(struct graph *graph, unsigned at, unsigned lid, uint8_t port);
void tables_erase(struct graph *graph, const struct lids *lids);
void table_replace(struct graph *graph, struct vertex *vertex, const uint8_t *table);

/* order.c. Chooses `order`, and ranks the channels to allow every turn but down, then up. */
void order_choose(struct graph *graph);

/* spread.c. Routes these LIDs, or all if null, up the order and then down, without looking at loads. */
void spread_routes(struct graph *graph, const struct lids *lids);

/* loads.c. Adds the paths to the hosts among `lids`, or with a sign of -1 takes them off. */
void loads_add(struct graph *graph, const struct lids *lids, int sign);
/* Brings `senders` and the loads in line with `hosts`. */
void loads_count_senders(struct graph *graph);
uint32_t loads_busiest(const struct graph *graph, enum layer layer);
/* The least that a switch's own hosts put on its busiest cable, in a fabric of so many. */
uint32_t loads_floor(const struct vertex *vertex, uint64_t hosts);
/* The highest of those floors. */
uint32_t loads_bound(const struct graph *graph);

/* sweep.c. Evens the loads of fresh routes to a layer of so many LIDs. False if that would take too long. */
bool sweep_layer(struct graph *graph, enum layer layer, size_t lids);

/* turns.c. Forgetting leaves everything unproved. */
void turns_forget(struct graph *graph);
/* Records a turn from a channel into a port of its next switch, unless that breaks the rule. */
bool turns_record(struct graph *graph, const struct channel *channel, unsigned port);
/* Ranks the channels so that the recorded turns keep the rule. False, with nothing changed, if they hold a cycle. */
[[nodiscard]] bool turns_sort(struct graph *graph, const struct channel *only);
/* The same with one more turn. */
[[nodiscard]] bool turns_open(struct graph *graph, const struct channel *from, const struct channel *into);

/* proof.c. Reads what has been written, and records its turns. The LIDs that fail stay `unproved`. */
bool proof_holds(struct graph *graph);
/* The same, with no exemption for packets between switches. */
bool proof_holds_strictly(struct graph *graph);
/* Has the LIDs that were exempt proved again. */
void proof_doubt_loose(struct graph *graph);
/* Records only the turns of the paths from hosts to the LIDs of this kind. */
void proof_record_from_hosts(struct graph *graph, enum target_kind kind);
/* Erases the entries of those LIDs whose packets do not arrive, and returns how many are owed and missing. */
size_t proof_prune(struct graph *graph);

/* detour.c. Reroutes one LID at a time, keeping the loads right. */
[[nodiscard]] struct detour *detour_new(struct graph *graph);
void detour_free(struct detour *detour);
/* Replaces the routes that cross these channels and may no longer, by the shortest. False if it finds none. */
[[nodiscard]] bool detour_around(struct detour *detour, unsigned lid, struct channel *const *lost, size_t count);
/* Fills in what is missing, and replaces the routes that must keep the rule and do not. */
[[nodiscard]] bool detour_complete(struct detour *detour, unsigned lid);
/* Replaces the routes that cross this channel, if that evens the loads. Those near `heavy` and above count most. */
bool detour_relieve(struct detour *detour, unsigned lid, const struct channel *channel, uint32_t heavy);

/* balance.c. Takes load off the channels above what is `tolerated`, by moving these LIDs; null for fresh routes. */
void balance_loads(struct graph *graph, const struct lids *movable, const uint32_t tolerated[LAYERS]);

/* mend.c. Whether most switches hold tables, and no cable that routes may use is still coming up. */
bool mend_can_adopt(const struct graph *graph);
/* After false from these two, the graph is good for nothing. */
[[nodiscard]] bool mend_adopt(struct graph *graph);
/* Follows a newer survey, unless a switch or channel has gained a use in it. */
[[nodiscard]] bool mend_follow(struct graph *graph, const struct graph *now);

/* review.c. Mended and adopted tables pass the same test, so that a restart finds nothing to change. */
[[nodiscard]] bool review_passes(struct graph *graph, const struct fabric *fabric);

/* routes.c. Plans afresh on a new survey, and returns whether the proof holds. */
[[nodiscard]] bool routes_plan(struct graph *graph);
