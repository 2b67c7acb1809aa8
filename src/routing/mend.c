/* Keeps the routes that are still sound, whether ours or found on the switches, and replaces the rest. */
#include "routing/graph.h"

/* Routing LIDs one by one visits every channel for each. Past this many visits, it must be for a minority. */
constexpr uint64_t PIECEMEAL_WORK = 200'000'000;

static void erase(struct graph *graph, const struct lids *lids)
{
	vec(uint16_t) listed = {};
	each_bit (lid, lids->bits, graph->width)
		vec_push(&listed, lid);
	for (size_t at = 0; at < graph->switches.count; at++)
		each (lid, listed)
			if (graph->switches.at[at].table[*lid] != NO_ROUTE)
				table_set(graph, at, *lid, NO_ROUTE);
	vec_free(&listed);
}

/* The loads that a mend need not try to stay below: the busiest now, and so many eighths more. */
static void find_tolerated(const struct graph *graph, unsigned eighths, uint32_t tolerated[LAYERS])
{
	for (enum layer layer = 0; layer < LAYERS; layer++) {
		tolerated[layer] = loads_busiest(graph, layer);
		tolerated[layer] += tolerated[layer] / 8 * eighths;
	}
}

static bool complete_all(struct graph *graph, const struct lids *lids)
{
	struct detour *detour = detour_new(graph);
	bool complete = true;
	each_bit (lid, lids->bits, LID_COUNT)
		complete = complete && detour_complete(detour, lid);
	detour_free(detour);
	return complete;
}

/* Ranks the channels to fit the turns that the tables take, or only those taken between hosts. */
static bool fit_ranks(struct graph *graph, bool between_hosts)
{
	turns_forget(graph);
	graph->unranked = true;
	if (between_hosts)
		proof_record_hosts(graph);
	else
		proof_holds(graph);
	graph->unranked = false;
	return turns_sort(graph);
}

/* Starts from the order that a fresh plan would have. The LIDs that need mending are left `unproved`. */
static bool rank_held(struct graph *graph, size_t owed)
{
	order_choose(graph);
	turns_forget(graph);
	if (proof_holds(graph))
		return true;
	if (2 * proof_prune(graph) > owed)
		return false;
	if (fit_ranks(graph, false))
		return true;
	/* Other SMs do not mind loops that need a switch's own packets. Those paths move, and the hosts' stay. */
	if (!fit_ranks(graph, true))
		return false;
	proof_holds(graph);
	return true;
}

bool mend_adopt(struct graph *graph)
{
	struct lids unassigned = {};
	size_t lids = 0;
	for (unsigned lid = 0; lid < graph->width; lid++) {
		const struct target *target = &graph->targets[lid];
		lids += target->kind != TARGET_NONE;
		graph->arrivals |=
			target->kind == TARGET_HOST && graph->switches.at[target->home].table[lid] != target->port;
		if (!target->kind)
			bit_set(unassigned.bits, lid);
	}
	erase(graph, &unassigned);
	if (!rank_held(graph, lids * graph->switches.count))
		return false;
	struct lids incomplete = graph->unproved;
	loads_recount(graph);
	uint32_t tolerated[LAYERS];
	find_tolerated(graph, 1, tolerated);
	if (!complete_all(graph, &incomplete))
		return false;
	balance_loads(graph, &incomplete, tolerated);
	graph_set_par(graph, graph->arrivals ? 0 : loads_busiest(graph, LAYER_BASE));
	return true;
}

/* What a newer survey has that the graph has not. */
struct news {
	uint16_t *places; /* of the survey's switches in the graph */
	struct lids arrived;
	size_t arrivals, stayers;
	vec(struct channel *) lost;
	bool first_hosts; /* a switch that had none has some */
};

static void follow_targets(struct graph *graph, const struct graph *now, struct news *news)
{
	struct lids departed = {};
	for (unsigned lid = 1; lid < graph->width; lid++) {
		struct target was = graph->targets[lid], is = now->targets[lid];
		bool same = is.kind && was.kind == is.kind && was.layer == is.layer && was.port == is.port &&
			    was.home == news->places[is.home];
		if (was.kind && !same)
			bit_set(departed.bits, lid);
		if (is.kind && !same)
			bit_set(news->arrived.bits, lid);
		news->arrivals += is.kind && !same;
		news->stayers += same;
	}
	loads_add(graph, &departed, -1);
	each_bit (lid, departed.bits, LID_COUNT)
		graph->targets[lid] = (struct target){};
	erase(graph, &departed);
	each_bit (lid, news->arrived.bits, LID_COUNT) {
		graph->targets[lid] = now->targets[lid];
		graph->targets[lid].home = news->places[now->targets[lid].home];
		bit_set(graph->unproved.bits, lid);
	}
}

static void follow_switches(struct graph *graph, const struct graph *now, struct news *news)
{
	each (vertex, graph->switches) {
		const struct vertex *fresh = graph_find(now, vertex->guid);
		each_channel (channel, vertex) {
			enum use use = fresh ? fresh->ports[channel->port].use : USE_NONE;
			if (use < channel->use)
				vec_push(&news->lost, channel);
			channel->use = use;
			channel->far_end = fresh ? fresh->ports[channel->port].far_end : FAR_NOTHING;
		}
		news->first_hosts |= fresh && fresh->hosts && !vertex->hosts;
		vertex->gone = !fresh;
		vertex->hosts = fresh ? fresh->hosts : 0;
		vertex->room = fresh ? fresh->room : 0;
		vertex->island = fresh ? fresh->island : 0;
	}
	graph->hosts = now->hosts;
	loads_count_senders(graph);
}

static bool route_around_losses(struct graph *graph, const struct news *news)
{
	struct lids broken = {};
	each (channel, news->lost) {
		const uint8_t *table = graph->switches.at[(*channel)->from].table;
		for (unsigned lid = 1; lid <= graph->top; lid++)
			if (table[lid] == (*channel)->port && !channel_serves(*channel, graph->targets[lid].home))
				bit_set(broken.bits, lid);
	}
	uint32_t tolerated[LAYERS];
	find_tolerated(graph, 1, tolerated);
	struct detour *detour = detour_new(graph);
	bool mended = true;
	each_bit (lid, broken.bits, LID_COUNT)
		mended = mended && detour_around(detour, lid, news->lost.at, news->lost.count);
	detour_free(detour);
	each (channel, news->lost)
		if (!(*channel)->use)
			channel_close(*channel);
	if (mended)
		balance_loads(graph, &broken, tolerated);
	uint32_t busiest = loads_busiest(graph, LAYER_BASE);
	graph_set_par(graph, MAX(graph->par, busiest));
	return mended;
}

/* New LIDs go where a fresh plan would put them if the ranks allow, since that also suits the hosts yet to boot. */
static bool route_arrivals(struct graph *graph, struct news *news)
{
	uint32_t tolerated[LAYERS], booting = graph_boot_load(graph);
	find_tolerated(graph, 0, tolerated);
	tolerated[LAYER_BASE] = MAX(tolerated[LAYER_BASE], booting + booting / 8);
	if (graph->ordered) {
		spread_routes(graph, &news->arrived);
		loads_add(graph, &news->arrived, +1);
	}
	for (unsigned lid = 1; news->first_hosts && lid <= graph->top; lid++) {
		if (bit_test(graph->loose.bits, lid) && graph->targets[lid].kind) {
			bit_set(graph->unproved.bits, lid);
		}
	}
	proof_holds(graph);
	struct lids incomplete = graph->unproved;
	bool routed = complete_all(graph, &incomplete);
	if (routed)
		balance_loads(graph, &news->arrived, tolerated);
	return routed;
}

bool mend_follow(struct graph *graph, const struct graph *now)
{
	struct news news = { .places = xcalloc(now->switches.count, sizeof *news.places) };
	for (size_t at = 0; at < now->switches.count; at++)
		news.places[at] = graph_find(graph, now->switches.at[at].guid) - graph->switches.at;
	graph->top = now->top;
	tables_widen(graph);
	follow_targets(graph, now, &news);
	follow_switches(graph, now, &news);

	graph->arrivals = news.arrivals;
	bool too_many = !graph->ordered && news.arrivals > news.stayers &&
			news.arrivals * graph->channels.count > PIECEMEAL_WORK;
	bool sound = !too_many && (!news.lost.count || route_around_losses(graph, &news)) &&
		     ((!news.arrivals && !news.first_hosts) || route_arrivals(graph, &news));
	vec_free(&news.lost);
	free(news.places);
	return sound;
}
