/* Keeps the routes that are still sound, whether ours or found on the switches, and replaces the rest. */
#include "routing/graph.h"

/* Routing LIDs one by one visits every channel for each. Past this many visits, it must be for a minority. */
constexpr uint64_t PIECEMEAL_WORK = 200'000'000;

/* The loads that a mend need not try to stay below: the busiest now, and so many eighths more. */
static void find_tolerated(const struct graph *graph, unsigned eighths, uint32_t tolerated[LAYERS])
{
	for (enum layer layer = 0; layer < LAYERS; layer++) {
		tolerated[layer] = loads_busiest(graph, layer);
		tolerated[layer] += tolerated[layer] / 8 * eighths;
	}
}

/* Mends the LIDs that the proof has refused, one by one. */
static bool complete_unproved(struct graph *graph)
{
	scoped struct lid_list listed = lids_list(&graph->unproved, LID_COUNT);
	struct detour *detour = detour_new(graph);
	bool complete = 2 * listed.count <= graph->hosts || listed.count * graph->channels.count <= PIECEMEAL_WORK ||
			!graph->arrivals;
	each (lid, listed)
		complete = complete && detour_complete(detour, *lid);
	detour_free(detour);
	return complete;
}

/* Ranks the channels to fit the turns of the paths from hosts to hosts, and with `widely` of all that have a host. */
static bool fit_ranks(struct graph *graph, bool widely)
{
	turns_forget(graph);
	proof_record_from_hosts(graph, widely ? TARGET_SWITCH : TARGET_HOST);
	for (unsigned lid = 1; widely && lid <= graph->top; lid++)
		if (graph->targets[lid].kind == TARGET_SWITCH)
			bit_clear(graph->unproved.bits, lid);
	if (widely)
		proof_holds_strictly(graph);
	graph->unproved = ALL_LIDS;
	return turns_sort(graph, nullptr);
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
	graph->unranked = true;
	proof_doubt_loose(graph);
	proof_holds_strictly(graph);
	/* Other SMs do not mind loops that need a switch's own packets. Those paths move, and the hosts' stay. */
	bool ranked = turns_sort(graph, nullptr) || fit_ranks(graph, true) || fit_ranks(graph, false);
	graph->unranked = false;
	if (ranked)
		proof_holds(graph);
	return ranked;
}

bool mend_can_adopt(const struct graph *graph)
{
	size_t holders = 0;
	each (vertex, graph->switches) {
		holders += vertex->node->lft.count > 0;
		each_channel (channel, vertex)
			if (channel->use == USE_ANY && !channel->marks &&
			    vertex->node->ports[channel->port].state != LINK_ACTIVE)
				return false;
	}
	return holders && 2 * holders >= graph->switches.count;
}

bool mend_adopt(struct graph *graph)
{
	tables_widen(graph);
	each (vertex, graph->switches)
		if (vertex->node->lft.count)
			memcpy(vertex->table, vertex->node->lft.at, MIN(vertex->node->lft.count, graph->width));
	struct lids unassigned = {};
	size_t lids = 0;
	for (unsigned lid = 0; lid < MIN(graph->width, LID_COUNT); lid++) {
		const struct target *target = &graph->targets[lid];
		lids += target->kind != TARGET_NONE;
		graph->arrivals |=
			target->kind == TARGET_HOST && graph->switches.at[target->home].table[lid] != target->port;
		if (!target->kind)
			bit_set(unassigned.bits, lid);
	}
	tables_erase(graph, &unassigned);
	if (!rank_held(graph, lids * graph->switches.count))
		return false;
	struct lids incomplete = graph->unproved;
	loads_count_senders(graph);
	uint32_t tolerated[LAYERS];
	find_tolerated(graph, 1, tolerated);
	if (!complete_unproved(graph))
		return false;
	balance_loads(graph, &incomplete, tolerated);
	graph_set_par(graph, graph->arrivals ? 0 : loads_busiest(graph, LAYER_BASE));
	return true;
}

/* What a newer survey has that the graph has not. */
struct news {
	uint16_t *places; /* of the survey's switches in the graph */
	vec(struct channel *) lost;
	bool first_hosts; /* a switch that had none has some */
};

/* False if a switch or a channel has come, or come back, or leads elsewhere. */
static bool follow_switch(struct vertex *vertex, const struct vertex *fresh, struct news *news)
{
	each_channel (channel, vertex) {
		struct channel is = fresh ? fresh->ports[channel->port] : (struct channel){};
		if (is.use &&
		    (is.use > channel->use || is.far_port != channel->far_port || news->places[is.to] != channel->to))
			return false;
		if (is.use < channel->use)
			vec_push(&news->lost, channel);
		channel->use = is.use;
		channel->far_end = is.far_end;
		channel->strand = is.strand;
	}
	static const struct vertex gone;
	fresh = fresh ?: &gone;
	news->first_hosts |= fresh->hosts && !vertex->hosts;
	vertex->node = fresh->node;
	vertex->hosts = fresh->hosts;
	vertex->room = fresh->room;
	vertex->island = fresh->island;
	return true;
}

static bool follow_switches(struct graph *graph, const struct graph *now, struct news *news)
{
	each (fresh, now->switches) {
		const struct vertex *vertex = graph_find(graph, fresh->guid);
		if (!vertex || vertex->port_count != fresh->port_count)
			return false;
		news->places[fresh - now->switches.at] = vertex - graph->switches.at;
	}
	each (vertex, graph->switches)
		if (!follow_switch(vertex, graph_find(now, vertex->guid), news))
			return false;
	graph->hosts = now->hosts;
	return true;
}

/* Where the survey has a LID delivered, in the graph's terms. */
static struct target target_now(const struct graph *now, const struct news *news, unsigned lid)
{
	struct target target = now->targets[lid];
	target.home = news->places[target.home];
	return target;
}

static bool is_same_port(struct target a, struct target b)
{
	return a.home == b.home && a.port == b.port;
}

/*
 * A host that leaves is usually back soon, so only its own switch forgets it. The turns of its routes stay on record,
 * which keeps stray packets to it out of credit loops.
 */
static void note_departures(struct graph *graph, const struct graph *now, const struct news *news)
{
	struct lids departed = {}, off_record = {};
	for (unsigned lid = 1; lid <= graph->top; lid++) {
		struct target was = graph->targets[lid], is = target_now(now, news, lid);
		if (was.kind && (was.kind != is.kind || was.layer != is.layer || !is_same_port(was, is)))
			bit_set(departed.bits, lid);
	}
	loads_add(graph, &departed, -1);
	each_bit (lid, departed.bits, LID_COUNT) {
		graph->targets[lid].kind = TARGET_NONE;
		table_set(graph, graph->targets[lid].home, lid, NO_ROUTE);
		if (bit_test(graph->loose.bits, lid))
			bit_set(off_record.bits, lid);
	}
	tables_erase(graph, &off_record);
}

static bool route_around_losses(struct graph *graph, const struct news *news)
{
	struct lids broken = {};
	each (channel, news->lost) {
		const uint8_t *table = graph->switches.at[(*channel)->from].table;
		for (unsigned lid = 1; lid <= graph->top; lid++) {
			if (table[lid] != (*channel)->port || channel_serves(*channel, graph->targets[lid].home))
				continue;
			if (graph->targets[lid].kind)
				bit_set(broken.bits, lid);
			else
				table_set(graph, (*channel)->from, lid, NO_ROUTE);
		}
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

/* Takes up the LIDs that have come, and returns those among them that do not find sound routes waiting. */
static struct lids note_arrivals(struct graph *graph, const struct graph *now, const struct news *news,
				 struct lids *arrived)
{
	struct lids strangers = {};
	for (unsigned lid = 1; lid <= now->top; lid++) {
		struct target was = graph->targets[lid], is = target_now(now, news, lid);
		if (was.kind || !is.kind)
			continue;
		graph->arrivals = true;
		graph->targets[lid] = is;
		bit_set(arrived->bits, lid);
		bit_set(is_same_port(was, is) ? graph->unproved.bits : strangers.bits, lid);
		if (is_same_port(was, is))
			table_set(graph, is.home, lid, is.port);
	}
	if (news->first_hosts)
		proof_doubt_loose(graph);
	proof_holds(graph);
	each_bit (lid, graph->unproved.bits, LID_COUNT)
		if (bit_test(arrived->bits, lid))
			bit_set(strangers.bits, lid);
	return strangers;
}

/* Strangers go where a fresh plan would put them if the ranks allow, since that also suits the hosts yet to boot. */
static bool route_arrivals(struct graph *graph, const struct graph *now, const struct news *news)
{
	struct lids arrived = {}, strangers = note_arrivals(graph, now, news, &arrived);
	if (lids_are_empty(&strangers)) {
		loads_add(graph, &arrived, +1);
		return lids_are_empty(&graph->unproved) || complete_unproved(graph);
	}
	uint32_t tolerated[LAYERS], booting = graph_boot_load(graph);
	find_tolerated(graph, 0, tolerated);
	tolerated[LAYER_BASE] = MAX(tolerated[LAYER_BASE], booting + booting / 8);
	each_bit (lid, strangers.bits, LID_COUNT)
		bit_set(graph->unproved.bits, lid);
	spread_routes(graph, &strangers);
	loads_add(graph, &arrived, +1);
	if (!proof_holds(graph) && !complete_unproved(graph))
		return false;
	balance_loads(graph, &strangers, tolerated);
	return true;
}

bool mend_follow(struct graph *graph, const struct graph *now)
{
	struct news news = { .places = xcalloc(now->switches.count, sizeof *news.places) };
	bool sound = follow_switches(graph, now, &news);
	if (sound) {
		graph->top = MAX(graph->top, now->top);
		tables_widen(graph);
		note_departures(graph, now, &news);
		loads_count_senders(graph);
		sound = (!news.lost.count || route_around_losses(graph, &news)) && route_arrivals(graph, now, &news);
	}
	vec_free(&news.lost);
	free(news.places);
	return sound;
}
