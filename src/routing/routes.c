/* Decides between adopting, mending and planning afresh, and lets nothing out unproved. */
#include "routing/graph.h"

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

bool routes_plan(struct graph *graph)
{
	tables_widen(graph);
	order_choose(graph);
	spread_routes(graph, nullptr);
	loads_count_senders(graph);
	turns_forget(graph);
	balance_loads(graph, nullptr, (uint32_t[LAYERS]){});
	graph_set_par(graph, loads_busiest(graph, LAYER_BASE));
	return proof_holds(graph);
}

static void replace_graph(struct routes *routes, struct graph *graph)
{
	if (routes->graph) {
		graph->most_hosts = routes->graph->most_hosts;
		graph->top = MAX(graph->top, routes->graph->top);
	}
	graph_free(routes->graph);
	routes->graph = graph;
}

/* Planning as if a few absent hosts were there moves no route for them, neither now nor when they are back. */
static bool plan_afresh(struct routes *routes, struct graph *now, const struct fabric *fabric, bool with_absent)
{
	with_absent = with_absent && graph_recall_hosts(now, routes->graph);
	replace_graph(routes, now);
	bool proved = !now->switches.count || routes_plan(now);
	if (proved && with_absent) {
		struct graph *present = graph_survey(fabric);
		proved = mend_follow(now, present) && proof_holds(now);
		graph_free(present);
	}
	return proved;
}

static void forget_last_update(struct graph *graph)
{
	graph->moved = graph->reranked = graph->arrivals = 0;
	each (vertex, graph->switches)
		vertex->changed = false;
}

struct routes_summary routes_update(struct routes *routes, const struct fabric *fabric)
{
	struct graph *now = graph_survey(fabric);
	bool kept = false, gained = false;
	if (!routes->graph && mend_can_adopt(now)) {
		routes->graph = now;
		kept = mend_adopt(now) && review_passes(now, fabric);
		now = kept ? nullptr : graph_survey(fabric);
	} else if (routes->graph && now->switches.count) {
		forget_last_update(routes->graph);
		gained = !mend_follow(routes->graph, now);
		kept = !gained && review_passes(routes->graph, fabric);
	}
	struct routes_summary summary = { .rebalanced = !kept && now->switches.count };
	summary.proved = kept || plan_afresh(routes, now, fabric, gained);
	if (kept)
		graph_free(now);
	struct graph *graph = routes->graph;
	summary.moved = MAX(graph->moved, 0);
	summary.reranked = graph->reranked;
	graph->most_hosts = MAX(graph->most_hosts, graph->hosts);
	return summary;
}

uint64_t routes_order(const struct routes *routes, size_t place)
{
	const struct graph *graph = routes->graph;
	return graph && place < graph->switches.count ? graph->switches.at[graph->order[place]].guid : 0;
}

bool routes_keep_order(const struct routes *routes)
{
	return routes->graph && routes->graph->ordered;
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
