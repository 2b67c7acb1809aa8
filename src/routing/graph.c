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
	uint16_t *vertices; /* by switch_index */
	vec(struct cable) shunned;
};

struct vertex *graph_find(const struct graph *graph, uint64_t guid)
{
	struct vertex *vertex =
		bsearch(&guid, graph->switches.at, graph->switches.count, sizeof *vertex, compare_guids);
	return vertex && vertex->node ? vertex : nullptr;
}

struct lid_list lids_list(const struct lids *lids, size_t end)
{
	struct lid_list list = {};
	each_bit (lid, lids->bits, end)
		vec_push(&list, lid);
	return list;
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

bool graph_is_tiered(const struct graph *graph)
{
	size_t bare = 0, usual = graph_usual_hosts(graph);
	each (vertex, graph->switches)
		bare += vertex->hosts < MIN(usual, 2);
	return 4 * bare >= graph->switches.count;
}

uint32_t graph_boot_load(const struct graph *graph)
{
	size_t berths = 0, largest = 0;
	each (vertex, graph->switches) {
		size_t own =
			vertex->hosts ? MAX(vertex->hosts, MIN(vertex->room, vertex->port_count - vertex->room)) : 0;
		berths += own;
		largest = MAX(largest, own);
	}
	return graph->hosts != graph->most_hosts && graph_is_tiered(graph) ? MAX(berths - largest, largest) : 0;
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

/* A link that is not Active, or is about to go down, is a worse way than any that carries packets. */
static unsigned port_reluctance(const struct port *port)
{
	return port->flapping + 2 * port->drained + 256 * (port->stuck || port->disabled);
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

/* Reads no port but the switch's own, since each is a cache miss. */
static void survey_switch(struct survey *survey, unsigned at)
{
	struct graph *graph = survey->graph;
	struct vertex *vertex = &graph->switches.at[at];
	add_target(graph, vertex->node, (struct target){ TARGET_SWITCH, .home = at });
	each_port (port, vertex->node) {
		const struct node *far = port->neighbour;
		struct channel *channel = &vertex->ports[port->number];
		*channel = (struct channel){ .from = at, .to = at, .port = port->number, .far_port = port->number };
		if (far && node_is_switch(far)) {
			channel->far_end = FAR_SWITCH;
			channel->to = survey->vertices[far->switch_index];
			channel->far_port = port->peer - far->ports;
			channel->marks = port_reluctance(port);
			continue;
		}
		vertex->room += port->number > 0;
		if (far) {
			channel->far_end = FAR_HOST;
			vertex->hosts++;
			graph->hosts++;
			add_target(graph, far, (struct target){ TARGET_HOST, .port = port->number, .home = at });
		}
	}
}

static void survey_cable(struct survey *survey, struct channel *channel)
{
	struct graph *graph = survey->graph;
	struct channel *back = channel_reverse(graph, channel);
	const struct node *near = graph->switches.at[channel->from].node, *far = graph->switches.at[channel->to].node;
	unsigned marks = channel->marks | back->marks;
	unsigned reluctance = marks + switch_reluctance(near) + switch_reluctance(far);
	if (reluctance) {
		vec_push(&survey->shunned, (struct cable){ channel, reluctance, .marked = marks });
	} else {
		channel->use = back->use = USE_ANY;
		join_islands(graph, channel);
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
	scoped unsigned *links = xcalloc(graph->switches.count, sizeof *links);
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
			bool shunned = switch_reluctance(graph->switches.at[both[i]->to].node);
			bool dead_end = links[both[i]->to] < 2;
			both[i]->use = shunned && dead_end ? USE_LAST_HOP : USE_ANY;
			spare &= !shunned || dead_end;
		}
		for (size_t i = 0; !cable->needed && !spare && i < countof(both); i++)
			channel_close(both[i]);
	}
}

static void count_strands(struct graph *graph)
{
	scoped uint8_t *cables = xcalloc(graph->switches.count, sizeof *cables);
	each (vertex, graph->switches) {
		each_channel (channel, vertex)
			channel->strand = cables[channel->to]++;
		each_channel (channel, vertex)
			cables[channel->to] = 0;
	}
}

static void lay_out(struct survey *survey, const struct fabric *fabric)
{
	struct graph *graph = survey->graph;
	each (node, fabric->switches) {
		graph->switches.at[graph->switches.count++] =
			(struct vertex){ (*node)->guid, *node, .port_count = (*node)->port_count };
		graph->channels.count += node_port_slots(*node);
	}
	qsort(graph->switches.at, graph->switches.count, sizeof *graph->switches.at, compare_guids);
	struct channel *ports = graph->channels.at = xcalloc(graph->channels.count, sizeof *ports);
	each (vertex, graph->switches) {
		survey->vertices[vertex->node->switch_index] = vertex->island = vertex - graph->switches.at;
		vertex->ports = ports;
		ports += vertex->port_count + 1;
	}
}

struct graph *graph_survey(const struct fabric *fabric)
{
	size_t count = fabric->switches.count;
	struct graph *graph = xcalloc(1, sizeof *graph);
	graph->switches.at = xcalloc(count, sizeof *graph->switches.at);
	graph->targets = xcalloc(LID_COUNT, sizeof *graph->targets);
	struct survey survey = { graph, .vertices = xcalloc(count, sizeof *survey.vertices) };
	lay_out(&survey, fabric);
	for (size_t at = 0; at < count; at++)
		survey_switch(&survey, at);
	each (channel, graph->channels)
		if (channel->from < channel->to)
			survey_cable(&survey, channel);
	admit_shunned(&survey);
	count_strands(graph);
	for (size_t at = 0; at < count; at++)
		graph->switches.at[at].island = island_of(graph->switches.at, at);
	vec_free(&survey.shunned);
	free(survey.vertices);
	return graph;
}

bool graph_recall_hosts(struct graph *graph, const struct graph *former)
{
	struct absence {
		uint16_t lid;
		struct channel *port;
	};
	scoped vec(struct absence) absences = {};
	size_t hosts = 0;
	for (unsigned lid = 1; lid <= former->top; lid++) {
		struct target was = former->targets[lid];
		if (!was.port || graph->targets[lid].kind)
			continue;
		struct vertex *home = graph_find(graph, former->switches.at[was.home].guid);
		if (home && was.port <= home->port_count && home->ports[was.port].far_end == FAR_NOTHING) {
			vec_push(&absences, (struct absence){ lid, &home->ports[was.port] });
			hosts += was.layer == LAYER_BASE;
		}
	}
	if (!hosts || hosts > graph->hosts / 8)
		return false;
	each (absence, absences) {
		struct channel *port = absence->port;
		graph->targets[absence->lid] =
			(struct target){ TARGET_HOST, former->targets[absence->lid].layer, port->port, port->from };
		graph->switches.at[port->from].hosts += port->far_end == FAR_NOTHING;
		graph->hosts += port->far_end == FAR_NOTHING;
		port->far_end = FAR_HOST;
	}
	return true;
}

void graph_free(struct graph *graph)
{
	if (!graph)
		return;
	tables_free(graph);
	free(graph->switches.at);
	free(graph->channels.at);
	free(graph->targets);
	free(graph->order);
	free(graph->turns);
	vec_free(&graph->written);
	free(graph);
}
