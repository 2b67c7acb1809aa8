/* Decides between adopting, mending and planning afresh, and lets nothing out unproved. */
#include "routing/graph.h"

constexpr size_t MANY_HOSTS = 8;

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
	uint16_t *order = order_choose(graph);
	order_rank(graph, order);
	spread_routes(graph, order);
	free(order);
	loads_recount(graph);
	turns_forget(graph);
	struct lids all = lids_all();
	balance_loads(graph, &all, 0);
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
		if (other->to == channel->to && other->load > busiest - busiest / 4 && host_lids_by(graph, other) >= MANY_HOSTS)
			return true;
	return false;
}

/*
 * Whether tables look like those from before a cable came back: a switch sends nothing by it, although it reaches
 * the neighbour's own LID the long way round, or has many hosts' on a parallel cable that is among the busiest.
 */
static bool leaves_cable_idle(const struct graph *graph)
{
	uint32_t busiest = loads_busiest(graph);
	uint16_t *lids = xcalloc(graph->switches.count, sizeof *lids);
	for (unsigned lid = graph->top; lid; lid--)
		if (graph->targets[lid].kind == TARGET_SWITCH)
			lids[graph->targets[lid].home] = lid;
	bool idle = false;
	each (channel, graph->channels) {
		if (!channel->use || channel->load || !lids[channel->to])
			continue;
		const struct channel *taken = graph_hop(graph, channel->from, lids[channel->to]);
		if (taken != channel && (taken->to != channel->to || has_crowded_parallel(graph, channel, busiest)))
			idle |= !memchr(graph->switches.at[channel->from].table, channel->port, graph->width);
	}
	free(lids);
	return idle;
}

/* Mended and adopted tables pass the same test, so that a restart finds nothing to change. */
static bool can_stay(struct graph *graph)
{
	return proof_holds(graph) && !leaves_cable_idle(graph);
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
	return 2 * holders >= graph->switches.count && !graph->waking && mend_adopt(graph) && can_stay(graph);
}

static bool follow(struct routes *routes, struct graph *now)
{
	struct graph *graph = routes->graph;
	graph->moved = 0;
	each (vertex, graph->switches)
		vertex->changed = false;
	bool mended = now->switches.count && !has_gained(graph, now) && mend_follow(graph, now) && can_stay(graph);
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
		kept = follow(routes, now);
	} else {
		routes->graph = now;
		kept = now->switches.count && adopt(now, fabric);
	}
	struct graph *graph = routes->graph;
	struct routes_summary summary = { .rebalanced = !kept && graph->switches.count };
	summary.proved = !summary.rebalanced || plan_afresh(graph);
	tables_settle(graph);
	summary.moved = graph->moved;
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
