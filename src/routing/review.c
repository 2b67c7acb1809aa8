/* Judges whether tables that were mended or adopted may stay, or leave so much unused that fresh ones are due. */
#include "routing/graph.h"

constexpr size_t MANY_HOSTS = 8;
constexpr size_t LARGEST_TRIAL = 64 << 20; /* bytes of tables that may be held twice */

/* What a LID must be, to be counted. */
enum lid_class { ANY_LID, HOST_LID = 1, PASSING_LID = 2 /* which the next switch must pass on */ };

/* Whether a switch sends at least so many LIDs of these classes by this channel. */
static bool sends(const struct graph *graph, const struct channel *channel, size_t least, unsigned classes)
{
	const uint8_t *table = graph->switches.at[channel->from].table, *end = table + graph->top + 1;
	for (const uint8_t *at = table; least && (at = memchr(at, channel->port, end - at)); at++) {
		const struct target *target = &graph->targets[at - table];
		unsigned is = (target->kind == TARGET_HOST) * HOST_LID | (target->home != channel->to) * PASSING_LID;
		least -= target->kind && (is & classes) == classes;
	}
	return !least;
}

/* Fresh routes for the same fabric, made when first asked for. */
struct trial {
	const struct fabric *fabric;
	struct graph *graph;
	uint32_t busiest; /* 0 where they are too large to try */
};

static uint32_t try_afresh(struct trial *trial)
{
	if (!trial->graph) {
		struct graph *graph = trial->graph = graph_survey(trial->fabric);
		if (graph->top * graph->switches.count <= LARGEST_TRIAL)
			trial->busiest = routes_plan(graph) ? graph->par : UINT32_MAX;
	}
	return trial->busiest;
}

static bool has_crowded_parallel(const struct graph *graph, const struct channel *channel, uint32_t busiest)
{
	each_channel (other, &graph->switches.at[channel->from])
		if (other->to == channel->to && other->load[LAYER_BASE] > busiest - busiest / 4 &&
		    sends(graph, other, MANY_HOSTS, HOST_LID))
			return true;
	return false;
}

static bool is_unused(const struct graph *graph, const struct channel *channel)
{
	return !channel->load[LAYER_BASE] && !sends(graph, channel, 1, ANY_LID);
}

/* The same channel, in another survey of the same fabric. */
static const struct channel *same_channel(const struct graph *graph, const struct channel *channel,
					  const struct graph *fresh)
{
	return &graph_find(fresh, graph->switches.at[channel->from].guid)->ports[channel->port];
}

/*
 * Whether tables look like those from before a cable came back: nothing goes by it either way, although a switch
 * reaches the neighbour's own LID the long way round, or has many hosts' on a parallel cable that is among the busiest
 * and fresh routes do better by this one.
 */
static bool leaves_cable_idle(const struct graph *graph, struct trial *trial)
{
	uint32_t busiest = loads_busiest(graph, LAYER_BASE);
	scoped uint16_t *lids = xcalloc(graph->switches.count, sizeof *lids);
	for (unsigned lid = graph->top; lid; lid--)
		if (graph->targets[lid].kind == TARGET_SWITCH)
			lids[graph->targets[lid].home] = lid;
	each (channel, graph->channels) {
		if (!channel->use || channel->load[LAYER_BASE] || !lids[channel->to])
			continue;
		const struct channel *taken = graph_hop(graph, channel->from, lids[channel->to]);
		bool roundabout = taken->to != channel->to;
		if (taken == channel || !(roundabout || has_crowded_parallel(graph, channel, busiest)) ||
		    !is_unused(graph, channel) || !is_unused(graph, channel_reverse(graph, channel)))
			continue;
		if (roundabout || !try_afresh(trial) ||
		    (trial->busiest < busiest && same_channel(graph, channel, trial->graph)->load[LAYER_BASE]))
			return true;
	}
	return false;
}

static unsigned count_neighbours(const struct vertex *vertex)
{
	unsigned count = 0;
	each_channel (channel, vertex)
		count += channel->use && !channel->strand;
	return count;
}

/*
 * Whether hosts' packets go between two of a switch's neighbours by another that has `few` hosts, or fewer. If any such
 * twin has more neighbours, the missing cable is reason enough for routes to pass this one by.
 */
static bool has_busy_twin(const struct graph *graph, const struct vertex *vertex, unsigned few)
{
	const struct channel *first = nullptr;
	uint64_t others[BIT_WORDS(MAX_NODES)] = {};
	each_channel (channel, vertex) {
		if (channel_reverse(graph, channel)->use != USE_ANY)
			continue;
		first = first ?: channel;
		if (channel->to != first->to)
			bit_set(others, channel->to);
	}
	if (!first)
		return false;
	unsigned most = 0;
	each_channel (in, &graph->switches.at[first->to]) {
		const struct vertex *twin = &graph->switches.at[in->to];
		if (!in->load[LAYER_BASE] || twin->hosts > few || !sends(graph, in, 1, PASSING_LID))
			continue;
		bool busy = false;
		each_channel (out, twin)
			busy |= out->load[LAYER_BASE] && bit_test(others, out->to);
		if (busy)
			most = MAX(most, count_neighbours(twin));
	}
	return most && most <= count_neighbours(vertex);
}

/* Whether fresh routes pass hosts' packets on by a channel by which these pass nothing on. */
static bool is_forgone(const struct graph *graph, const struct channel *channel, const struct graph *fresh)
{
	if (channel->use != USE_ANY)
		return false;
	const struct channel *twin = same_channel(graph, channel, fresh);
	return twin->load[LAYER_BASE] && sends(fresh, twin, 1, HOST_LID | PASSING_LID) &&
	       !sends(graph, channel, 1, PASSING_LID);
}

/*
 * Whether tables look like those from when a spine was drained or at fault: no entry leads through it, and fresh
 * routes do better by it. Those that are too large to try are taken to.
 */
static bool leaves_switch_idle(const struct graph *graph, struct trial *trial)
{
	uint32_t busiest = loads_busiest(graph, LAYER_BASE);
	if (is_at_floor(busiest, loads_bound(graph)))
		return false;
	unsigned few = graph_usual_hosts(graph) > 1; /* where each has a host, that may be an aggregation node */
	each (vertex, graph->switches)
		few &= vertex->hosts || !vertex->node;
	each (vertex, graph->switches) {
		bool idle = vertex->node && vertex->hosts <= few;
		each_channel (channel, vertex)
			idle = idle && (vertex->hosts || !channel->load[LAYER_BASE]);
		idle = idle && has_busy_twin(graph, vertex, few);
		each_channel (channel, vertex)
			idle = idle && !(channel->use && sends(graph, channel_reverse(graph, channel), 1, PASSING_LID));
		if (!idle || try_afresh(trial) >= busiest)
			continue;
		each_channel (channel, vertex)
			if (!trial->busiest || is_forgone(graph, channel_reverse(graph, channel), trial->graph))
				return true;
	}
	return false;
}

/*
 * Routes to hosts that boot are fitted in among the rest, which may leave a link busier than fresh routes would. That
 * is borne up to an eighth, unless every leaf is full and fresh routes are perfect.
 */
static bool is_crowded(struct graph *graph, struct trial *trial)
{
	uint32_t bound = loads_bound(graph), busiest = loads_busiest(graph, LAYER_BASE),
		 booting = graph_boot_load(graph);
	bool full = true, gained = false, lost = false;
	each (vertex, graph->switches) {
		gained |= vertex->hosts > vertex->par_hosts;
		lost |= vertex->hosts < vertex->par_hosts;
		full &= vertex->hosts == vertex->room || (!vertex->hosts && !(booting && vertex->room));
	}
	uint32_t eased = busiest - busiest / 9, fair = MAX(bound, gained && lost ? 0 : graph->par);
	if (full ? busiest <= fair : eased <= MAX(fair, booting))
		return false;
	graph_set_par(graph, try_afresh(trial));
	return eased > graph->par || (full && graph->par <= bound);
}

bool review_passes(struct graph *graph, const struct fabric *fabric)
{
	if (!proof_holds(graph))
		return false;
	struct trial trial = { .fabric = fabric };
	bool fails = leaves_cable_idle(graph, &trial) || leaves_switch_idle(graph, &trial) ||
		     (graph->arrivals && is_crowded(graph, &trial));
	graph_free(trial.graph);
	return !fails;
}
