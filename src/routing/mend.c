/* Keeps the routes that are still sound, whether ours or found on the switches, and replaces the rest. */
#include "routing/graph.h"

/* Routing LIDs one by one visits every channel for each. Past this many visits, it must be for a minority. */
constexpr uint64_t PIECEMEAL_WORK = 200'000'000;

static void relieve_mended(struct graph *graph, const struct lids *mended, uint32_t tolerated)
{
	if (bit_next(mended->bits, 0, LID_COUNT) < LID_COUNT)
		balance_loads(graph, mended, tolerated + tolerated / 8);
}

static bool complete_all(struct detour *detour, const struct lids *lids)
{
	each_bit (lid, lids->bits, LID_COUNT)
		if (!detour_complete(detour, lid))
			return false;
	return true;
}

bool mend_adopt(struct graph *graph, const struct fabric *fabric)
{
	uint8_t *table = xcalloc(graph->width, 1);
	each (node, fabric->switches) {
		memset(table, NO_ROUTE, graph->width);
		if ((*node)->lft.count)
			memcpy(table, (*node)->lft.at, MIN((*node)->lft.count, graph->width));
		table_replace(graph, graph_find(graph, (*node)->guid) - graph->switches.at, table);
	}
	free(table);

	size_t lids = 0;
	for (unsigned lid = 1; lid <= graph->top; lid++)
		lids += graph->targets[lid].kind != TARGET_NONE;
	struct lids incomplete = {};
	if (2 * proof_prune(graph, &incomplete) > lids * graph->switches.count)
		return false;
	uint16_t *order = order_choose(graph);
	order_rank(graph, order);
	free(order);
	if (!turns_adopt(graph))
		return false;

	loads_recount(graph);
	uint32_t busiest = loads_busiest(graph);
	struct detour *detour = detour_new(graph);
	bool mended = complete_all(detour, &incomplete);
	detour_free(detour);
	if (mended)
		relieve_mended(graph, &incomplete, busiest);
	return mended;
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
		bool same = is.kind && was.kind == is.kind && was.port == is.port && was.home == news->places[is.home];
		if (was.kind && !same)
			bit_set(departed.bits, lid);
		if (is.kind && !same)
			bit_set(news->arrived.bits, lid);
		news->arrivals += is.kind && !same;
		news->stayers += same;
	}
	int *senders = xcalloc(graph->switches.count, sizeof *senders);
	for (size_t at = 0; at < graph->switches.count; at++)
		senders[at] = -graph->switches.at[at].hosts;
	loads_add(graph, &departed, senders);
	each_bit (lid, departed.bits, LID_COUNT) {
		graph->targets[lid] = (struct target){};
		for (size_t at = 0; at < graph->switches.count; at++)
			table_set(graph, at, lid, NO_ROUTE);
	}

	for (size_t at = 0; at < now->switches.count; at++)
		senders[news->places[at]] += now->switches.at[at].hosts;
	struct lids all;
	loads_add(graph, memset(&all, 0xFF, sizeof all), senders);
	free(senders);
	each_bit (lid, news->arrived.bits, LID_COUNT) {
		graph->targets[lid] = now->targets[lid];
		graph->targets[lid].home = news->places[now->targets[lid].home];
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
		}
		news->first_hosts |= fresh && fresh->hosts && !vertex->hosts;
		vertex->gone = !fresh;
		vertex->hosts = fresh ? fresh->hosts : 0;
		vertex->island = fresh ? fresh->island : 0;
	}
}

static bool reroute(struct graph *graph, struct news *news, struct lids *mended)
{
	each (channel, news->lost) {
		const uint8_t *table = graph->switches.at[(*channel)->from].table;
		for (unsigned lid = 1; lid <= graph->top; lid++)
			if (table[lid] == (*channel)->port && !channel_serves(*channel, graph->targets[lid].home))
				bit_set(mended->bits, lid);
	}
	struct detour *detour = detour_new(graph);
	bool sound = true;
	each_bit (lid, mended->bits, LID_COUNT)
		sound = sound && detour_around(detour, lid, news->lost.at, news->lost.count);

	for (unsigned lid = 1; lid <= graph->top; lid++) {
		if (news->first_hosts && graph->targets[lid].kind == TARGET_SWITCH) {
			bit_set(news->arrived.bits, lid);
			bit_set(graph->unrecorded.bits, lid);
		}
		if (bit_test(news->arrived.bits, lid)) {
			bit_set(mended->bits, lid);
			bit_set(graph->unproved.bits, lid);
		}
	}
	sound = sound && complete_all(detour, &news->arrived);
	detour_free(detour);
	return sound;
}

bool mend_follow(struct graph *graph, const struct graph *now)
{
	struct news news = { .places = xcalloc(now->switches.count, sizeof *news.places) };
	for (size_t at = 0; at < now->switches.count; at++)
		news.places[at] = graph_find(graph, now->switches.at[at].guid) - graph->switches.at;
	uint32_t busiest = loads_busiest(graph);
	graph->top = now->top;
	tables_widen(graph);
	follow_targets(graph, now, &news);
	follow_switches(graph, now, &news);

	struct lids mended = {};
	bool too_many = news.arrivals > news.stayers && news.arrivals * graph->channels.count > PIECEMEAL_WORK;
	bool sound = !too_many && reroute(graph, &news, &mended);
	if (sound)
		relieve_mended(graph, &mended, busiest);
	vec_free(&news.lost);
	free(news.places);
	return sound;
}
