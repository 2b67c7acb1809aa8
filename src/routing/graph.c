/* Surveys a fabric: its switches, its LIDs, and which channels routes may use. */
#include "routing/graph.h"

struct cable {
	struct channel *channel;
	unsigned reluctance;
	bool marked; /* itself, whatever its switches are */
	bool needed; /* nothing better joins its two sides */
};

struct survey {
	struct graph *graph;
	const struct node **nodes; /* by vertex */
	uint16_t *vertices; /* by switch_index */
	vec(struct cable) shunned;
};

static int by_guid(const void *a, const void *b)
{
	uint64_t left = (*(const struct node *const *)a)->guid, right = (*(const struct node *const *)b)->guid;
	return (left > right) - (left < right);
}

struct vertex *graph_find(const struct graph *graph, uint64_t guid)
{
	size_t low = 0, high = graph->switches.count;
	while (low < high) {
		struct vertex *middle = &graph->switches.at[(low + high) / 2];
		if (middle->guid == guid)
			return middle->gone ? nullptr : middle;
		if (middle->guid < guid)
			low = middle - graph->switches.at + 1;
		else
			high = middle - graph->switches.at;
	}
	return nullptr;
}

size_t graph_batch(const struct graph *graph, const struct lids *lids, size_t *from, uint16_t batch[LID_BATCH])
{
	size_t count = 0;
	for (; count < LID_BATCH && (*from = bit_next(lids->bits, *from, graph->width)) < graph->width; ++*from)
		if (graph->targets[*from].kind)
			batch[count++] = *from;
	return count;
}

void graph_set_par(struct graph *graph, uint32_t par)
{
	graph->par = par;
	each (vertex, graph->switches)
		vertex->par_hosts = vertex->hosts;
}

unsigned graph_usual_hosts(const struct graph *graph)
{
	unsigned hosts_on[NO_ROUTE] = {}, usual = 0;
	each (vertex, graph->switches)
		if ((hosts_on[vertex->hosts] += vertex->hosts) > hosts_on[usual])
			usual = vertex->hosts;
	return usual;
}

uint32_t graph_boot_load(const struct graph *graph)
{
	size_t bare = 0, berths = 0, largest = 0, usual = graph_usual_hosts(graph);
	each (vertex, graph->switches) {
		size_t own =
			vertex->hosts ? MAX(vertex->hosts, MIN(vertex->room, vertex->port_count - vertex->room)) : 0;
		bare += vertex->hosts < MIN(usual, 2);
		berths += own;
		largest = MAX(largest, own);
	}
	return graph->hosts != graph->most_hosts && 4 * bare >= graph->switches.count ? MAX(berths - largest, largest)
										      : 0;
}

/* Until the survey ends, `island` is a link in a union-find forest. */
static unsigned island_of(struct vertex *switches, unsigned at)
{
	while (switches[at].island != at)
		at = switches[at].island = switches[switches[at].island].island;
	return at;
}

static bool join_islands(struct graph *graph, const struct channel *channel)
{
	unsigned a = island_of(graph->switches.at, channel->from), b = island_of(graph->switches.at, channel->to);
	graph->switches.at[MAX(a, b)].island = MIN(a, b);
	return a != b;
}

/* A switch that cannot take new tables is a worse way than any that can. */
static unsigned switch_reluctance(const struct node *node)
{
	return 4 * node->drained + 16 * node->silent + 64 * node->refusing;
}

static void survey_trunk(struct survey *survey, struct channel *channel, const struct port *port)
{
	const struct port *peer = port->peer;
	unsigned own = (port->flapping || peer->flapping || port->stuck || peer->stuck) +
		       2 * (port->drained || peer->drained || port->disabled || peer->disabled);
	unsigned reluctance = own + switch_reluctance(port->node) + switch_reluctance(peer->node);
	channel->to = survey->vertices[peer->node->switch_index];
	channel->far_port = peer->number;
	if (!reluctance) {
		channel->use = USE_ANY;
		join_islands(survey->graph, channel);
		survey->graph->waking |= port->state != LINK_ACTIVE;
	} else if (channel->from < channel->to) {
		vec_push(&survey->shunned, (struct cable){ channel, reluctance, .marked = own });
	}
}

static void add_target(struct graph *graph, const struct node *node, struct target target)
{
	unsigned base = node->assigned.lid, end = MIN(base + (1U << node->assigned.lmc), LID_COUNT);
	for (unsigned lid = base; base && lid < end; lid++) {
		graph->targets[lid] = target;
		graph->targets[lid].layer = lid == base ? LAYER_BASE : LAYER_FURTHER;
		graph->top = MAX(graph->top, lid);
	}
}

static void survey_switch(struct survey *survey, unsigned at)
{
	struct vertex *vertex = &survey->graph->switches.at[at];
	add_target(survey->graph, survey->nodes[at], (struct target){ TARGET_SWITCH, .home = at });
	each_port (port, survey->nodes[at]) {
		struct channel *channel = &vertex->ports[port->number];
		*channel = (struct channel){ .from = at, .port = port->number };
		channel_close(channel);
		channel->far_end = port_is_trunk(port) ? FAR_SWITCH : port->peer ? FAR_HOST : FAR_NOTHING;
		if (port_is_trunk(port)) {
			if (port->neighbour != port->node)
				survey_trunk(survey, channel, port);
			continue;
		}
		vertex->room += port->number > 0;
		if (port->peer) {
			vertex->hosts++;
			survey->graph->hosts++;
			add_target(survey->graph, port->peer->node,
				   (struct target){ TARGET_HOST, .port = port->number, .home = at });
		}
	}
}

static int by_reluctance(const void *a, const void *b)
{
	const struct cable *left = a, *right = b;
	return (int)(left->reluctance - right->reluctance) ?: left->channel->from - right->channel->from ?:
		       left->channel->to - right->channel->to ?: left->channel->port - right->channel->port;
}

/*
 * Of the shunned cables, only those that join islands carry others' packets, with their parallels. A shunned switch
 * that hangs by one such link is a dead end, and may use all its good cables for its own packets.
 */
static void admit_shunned(struct survey *survey)
{
	struct graph *graph = survey->graph;
	unsigned *links = xcalloc(graph->switches.count, sizeof *links);
	if (survey->shunned.count)
		qsort(survey->shunned.at, survey->shunned.count, sizeof *survey->shunned.at, by_reluctance);
	each (cable, survey->shunned) {
		const struct channel *channel = cable->channel;
		cable->needed = join_islands(graph, channel);
		links[channel->from] += cable->needed;
		links[channel->to] += cable->needed;
		if (cable > survey->shunned.at && cable[-1].reluctance == cable->reluctance &&
		    cable[-1].channel->from == channel->from && cable[-1].channel->to == channel->to)
			cable->needed = cable[-1].needed;
	}
	each (cable, survey->shunned) {
		struct channel *both[] = { cable->channel, channel_reverse(graph, cable->channel) };
		bool spare = !cable->marked;
		for (size_t i = 0; i < countof(both); i++) {
			bool shunned = switch_reluctance(survey->nodes[both[i]->to]), dead_end = links[both[i]->to] < 2;
			both[i]->use = shunned && dead_end ? USE_LAST_HOP : USE_ANY;
			spare &= !shunned || dead_end;
		}
		for (size_t i = 0; !cable->needed && !spare && i < countof(both); i++)
			channel_close(both[i]);
	}
	free(links);
}

static void lay_out(struct survey *survey)
{
	struct graph *graph = survey->graph;
	for (size_t at = 0; at < graph->switches.count; at++) {
		survey->vertices[survey->nodes[at]->switch_index] = at;
		graph->channels.count += node_port_slots(survey->nodes[at]);
		graph->turn_words = MAX(graph->turn_words, BIT_WORDS(node_port_slots(survey->nodes[at])));
	}
	struct channel *ports = graph->channels.at = xcalloc(graph->channels.count, sizeof *ports);
	for (size_t at = 0; at < graph->switches.count; ports += node_port_slots(survey->nodes[at++])) {
		const struct node *node = survey->nodes[at];
		graph->switches.at[at] =
			(struct vertex){ node->guid, ports, .island = at, .port_count = node->port_count };
	}
}

struct graph *graph_survey(const struct fabric *fabric)
{
	size_t count = fabric->switches.count;
	struct graph *graph = xcalloc(1, sizeof *graph);
	graph->switches.at = xcalloc(count, sizeof *graph->switches.at);
	graph->switches.count = count;
	graph->targets = xcalloc(LID_COUNT, sizeof *graph->targets);

	struct survey survey = { graph, xcalloc(count, sizeof *survey.nodes), xcalloc(count, sizeof(uint16_t)), {} };
	for (size_t i = 0; i < count; i++)
		survey.nodes[i] = fabric->switches.at[i];
	qsort(survey.nodes, count, sizeof *survey.nodes, by_guid);
	lay_out(&survey);
	for (size_t at = 0; at < count; at++)
		survey_switch(&survey, at);
	admit_shunned(&survey);
	for (size_t at = 0; at < count; at++)
		graph->switches.at[at].island = island_of(graph->switches.at, at);

	vec_free(&survey.shunned);
	free(survey.vertices);
	free(survey.nodes);
	return graph;
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	each (vertex, graph->switches)
		free(vertex->table);
	arena_free(&graph->journal);
	free(graph->switches.at);
	free(graph->channels.at);
	free(graph->targets);
	free(graph->order);
	free(graph->turns);
	vec_free(&graph->written);
	free(graph);
}
