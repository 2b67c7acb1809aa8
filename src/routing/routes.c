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
	order_choose(graph);
	spread_routes(graph, nullptr);
	loads_recount(graph);
	turns_forget(graph);
	struct lids all = lids_all();
	balance_loads(graph, &all, (uint32_t[LAYERS]){});
	graph_set_par(graph, loads_busiest(graph, LAYER_BASE));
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
	return 2 * holders >= graph->switches.count && !graph->waking && mend_adopt(graph) &&
	       review_passes(graph, fabric);
}

static bool follow(struct routes *routes, struct graph *now, const struct fabric *fabric)
{
	struct graph *graph = routes->graph;
	graph->moved = graph->reranked = 0;
	each (vertex, graph->switches)
		vertex->changed = false;
	bool mended = now->switches.count && !has_gained(graph, now) && mend_follow(graph, now) &&
		      review_passes(graph, fabric);
	if (mended)
		graph_free(now);
	else
		replace_graph(routes, now);
	return mended;
}

struct routes_summary routes_update(struct routes *routes, const struct fabric *fabric)
{
	struct graph *now = graph_survey(fabric);
	bool kept, is_first = !routes->graph;
	if (!is_first) {
		kept = follow(routes, now, fabric);
	} else {
		routes->graph = now;
		kept = now->switches.count && adopt(now, fabric);
	}
	struct graph *graph = routes->graph;
	struct routes_summary summary = { .rebalanced = !kept && graph->switches.count };
	summary.proved = !summary.rebalanced || routes_plan(graph);
	tables_settle(graph);
	summary.moved = graph->moved;
	summary.reranked = is_first || !kept || graph->reranked;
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
