/* Decides between adopting, mending and planning afresh, and lets nothing out unproved. */
#include "routing/graph.h"

constexpr size_t MANY_HOSTS = 8;
constexpr size_t LARGEST_TRIAL = 64 << 20; /* bytes of tables that may be held twice */

struct routes {
	struct graph *graph; /* null before the first update */
};

struct routes *routes_new()
{
	return xcalloc(1, sizeof(struct routes));
}

void routes_free(struct routes *routes)
{
	if (routes)
		graph_free(routes->graph);
	free(routes);
}

/* Needs nothing of the former tables, and its result depends on the survey alone. */
static bool plan_afresh(struct graph *graph)
{
	order_choose(graph);
	spread_routes(graph, nullptr);
	loads_recount(graph);
	turns_forget(graph);
	struct lids all = lids_all();
	balance_loads(graph, &all, (uint32_t[LAYERS]){});
	graph->par = loads_busiest(graph, LAYER_BASE);
	return proof_holds(graph);
}

/* Whether a switch or a channel has come, or come back, or leads elsewhere. */
static bool has_gained(const struct graph *graph, const struct graph *now)
{
	each (vertex, now->switches) {
		const struct vertex *former = graph_find(graph, vertex->guid);
		if (!former || former->port_count != vertex->port_count)
			return true;
		each_channel (is, vertex) {
			const struct channel *was = &former->ports[is->port];
			if (is->use && (is->use > was->use || is->far_port != was->far_port ||
					now->switches.at[is->to].guid != graph->switches.at[was->to].guid))
				return true;
		}
	}
	return false;
}

/* The survey becomes the graph, and inherits its tables. */
static void replace_graph(struct routes *routes, struct graph *now)
{
	struct graph *graph = routes->graph;
	tables_settle(graph);
	each (vertex, now->switches) {
		struct vertex *former = graph_find(graph, vertex->guid);
		vertex->changed = !former || former->changed;
		if (former) {
			vertex->table = former->table;
			former->table = nullptr;
		}
	}
	now->width = graph->width;
	now->moved = graph->moved;
	now->most_hosts = graph->most_hosts;
	graph_free(graph);
	routes->graph = now;
	tables_widen(now);
}

static size_t host_lids_by(const struct graph *graph, const struct channel *channel)
{
	size_t count = 0;
	for (unsigned lid = 1; lid <= graph->top; lid++)
		count += graph->targets[lid].kind == TARGET_HOST &&
			 graph->switches.at[channel->from].table[lid] == channel->port;
	return count;
}

static bool has_crowded_parallel(const struct graph *graph, const struct channel *channel, uint32_t busiest)
{
	each_channel (other, &graph->switches.at[channel->from])
		if (other->to == channel->to && other->load[LAYER_BASE] > busiest - busiest / 4 &&
		    host_lids_by(graph, other) >= MANY_HOSTS)
			return true;
	return false;
}

/*
 * Whether tables look like those from before a cable came back: a switch sends nothing by it, although it reaches
 * the neighbour's own LID the long way round, or has many hosts' on a parallel cable that is among the busiest.
 */
static bool leaves_cable_idle(const struct graph *graph)
{
	uint32_t busiest = loads_busiest(graph, LAYER_BASE);
	uint16_t *lids = xcalloc(graph->switches.count, sizeof *lids);
	for (unsigned lid = graph->top; lid; lid--)
		if (graph->targets[lid].kind == TARGET_SWITCH)
			lids[graph->targets[lid].home] = lid;
	bool idle = false;
	each (channel, graph->channels) {
		if (!channel->use || channel->load[LAYER_BASE] || !lids[channel->to])
			continue;
		const struct channel *taken = graph_hop(graph, channel->from, lids[channel->to]);
		if (taken != channel && (taken->to != channel->to || has_crowded_parallel(graph, channel, busiest)))
			idle |= !memchr(graph->switches.at[channel->from].table, channel->port, graph->width);
	}
	free(lids);
	return idle;
}

static uint32_t try_afresh(const struct fabric *fabric)
{
	struct graph *trial = graph_survey(fabric);
	tables_widen(trial);
	uint32_t busiest = plan_afresh(trial) ? trial->par : UINT32_MAX;
	graph_free(trial);
	return busiest;
}

/*
 * Routes to hosts that boot are fitted in among the rest, which may leave a link busier than fresh routes would. That
 * is borne up to an eighth, unless every leaf is full and fresh routes are perfect.
 */
static bool is_crowded(struct graph *graph, const struct fabric *fabric)
{
	uint32_t bound = 0, busiest = loads_busiest(graph, LAYER_BASE), booting = graph_boot_load(graph);
	bool full = true;
	each (vertex, graph->switches) {
		uint32_t floor = loads_floor(vertex, graph->hosts);
		bound = MAX(bound, floor);
		full &= vertex->hosts == vertex->room || (!vertex->hosts && !(booting && vertex->room));
	}
	uint32_t eased = busiest - busiest / 9;
	if (full ? busiest <= MAX(graph->par, bound) : eased <= MAX(MAX(graph->par, bound), booting))
		return false;
	if (graph->width * graph->switches.count > LARGEST_TRIAL)
		return true;
	graph->par = try_afresh(fabric);
	return eased > graph->par || (full && graph->par <= bound);
}

/* Mended and adopted tables pass the same test, so that a restart finds nothing to change. */
static bool can_stay(struct graph *graph, const struct fabric *fabric)
{
	return proof_holds(graph) && !leaves_cable_idle(graph) && !(graph->arrivals && is_crowded(graph, fabric));
}

/* Takes up what the switches hold, and returns whether it can stay. */
static bool adopt(struct graph *graph, const struct fabric *fabric)
{
	size_t holders = 0;
	tables_widen(graph);
	each (node, fabric->switches) {
		if ((*node)->lft.count) {
			memcpy(graph_find(graph, (*node)->guid)->table, (*node)->lft.at,
			       MIN((*node)->lft.count, graph->width));
			holders++;
		}
	}
	return 2 * holders >= graph->switches.count && !graph->waking && mend_adopt(graph) && can_stay(graph, fabric);
}

static bool follow(struct routes *routes, struct graph *now, const struct fabric *fabric)
{
	struct graph *graph = routes->graph;
	graph->moved = 0;
	each (vertex, graph->switches)
		vertex->changed = false;
	bool mended =
		now->switches.count && !has_gained(graph, now) && mend_follow(graph, now) && can_stay(graph, fabric);
	if (mended)
		graph_free(now);
	else
		replace_graph(routes, now);
	return mended;
}

struct routes_summary routes_update(struct routes *routes, const struct fabric *fabric)
{
	struct graph *now = graph_survey(fabric);
	bool kept;
	if (routes->graph) {
		kept = follow(routes, now, fabric);
	} else {
		routes->graph = now;
		kept = now->switches.count && adopt(now, fabric);
	}
	struct graph *graph = routes->graph;
	struct routes_summary summary = { .rebalanced = !kept && graph->switches.count };
	summary.proved = !summary.rebalanced || plan_afresh(graph);
	tables_settle(graph);
	summary.moved = graph->moved;
	graph->most_hosts = MAX(graph->most_hosts, graph->hosts);
	return summary;
}

uint16_t routes_top(const struct routes *routes)
{
	return routes->graph ? routes->graph->top : 0;
}

static const struct vertex *vertex_of(const struct routes *routes, const struct node *node)
{
	return routes->graph ? graph_find(routes->graph, node->guid) : nullptr;
}

const uint8_t *routes_table(const struct routes *routes, const struct node *node)
{
	const struct vertex *vertex = vertex_of(routes, node);
	return vertex ? vertex->table : nullptr;
}

bool routes_changed(const struct routes *routes, const struct node *node)
{
	const struct vertex *vertex = vertex_of(routes, node);
	return vertex && vertex->changed;
}
