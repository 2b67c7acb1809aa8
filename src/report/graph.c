/*
 * A fabric as boxes and lines, few enough to read. The larger it is, the more goes into one box: a host; a switch
 * with its hosts; all the switches at one level of one pod, but for the leaves; or those too.
 */
#include "report/census.h"
#include "report/faults.h"
#include "report/report.h"
#include "topology/names.h"

constexpr size_t MOST_HOSTS_DRAWN = 40;
constexpr size_t MOST_TRUNKS_DRAWN = 48;
constexpr size_t MOST_LEAVES_DRAWN = 64;
constexpr size_t NAMES_WIDTH = 28;

enum detail { BY_HOST, BY_SWITCH, BY_LEAF, BY_POD, DETAILS };
static const char *const detail_names[DETAILS] = { "hosts", "switches", "leaves", "pods" };

struct box {
	struct node_list nodes, hosts; /* what it stands for, and the hosts that are listed inside it */
	int level;
	json_t *json;
};

struct picture {
	const struct site *site;
	enum detail detail;
	struct node_list nodes;
	int *level; /* by node id: hops from the nearest leaf; -1 for what is no switch */
	uint32_t *pod; /* by node id: a switch of the same pod */
	size_t *box_of; /* by node id */
	list(struct box) boxes; /* with room for one to each node */
	json_t *lines; /* by a key that names the two boxes */
	size_t leaves, level_trunks, trunks; /* cables between switches of one level, and between any */
};

static size_t hosts_on(const struct node *node)
{
	size_t hosts = 0;
	each_port (port, node)
		hosts += port->peer && node_role(port->peer->node) == ROLE_HOST;
	return hosts;
}

/* Real trees have a few hosts on their upper levels too, so a leaf is a switch with many. */
static void find_levels(struct picture *picture)
{
	const struct fabric *fabric = picture->site->fabric;
	size_t most = 0;
	each (node, fabric->switches)
		most = MAX(most, hosts_on(*node));
	memset(picture->level, -1, fabric->nodes.count * sizeof *picture->level);
	struct node_list queue = {};
	each (node, picture->nodes) {
		if (node_is_switch(*node) && 4 * hosts_on(*node) >= most) {
			picture->level[(*node)->id] = 0;
			vec_push(&queue, *node);
		}
	}
	picture->leaves = queue.count;
	for (size_t next = 0; next < queue.count; next++) {
		const struct node *node = queue.at[next];
		each_port (port, node) {
			if (!port_is_trunk(port))
				continue;
			int *far = &picture->level[port->peer->node->id];
			if (*far < 0) {
				*far = picture->level[node->id] + 1;
				vec_push(&queue, port->peer->node);
			}
			picture->trunks += port_names_cable(port);
			picture->level_trunks += port_names_cable(port) && *far == picture->level[node->id];
		}
	}
	free(queue.at);
}

static bool is_tree(const struct picture *picture)
{
	return 4 * picture->level_trunks <= picture->trunks;
}

static uint32_t pod_of(struct picture *picture, uint32_t id)
{
	while (picture->pod[id] != id)
		id = picture->pod[id] = picture->pod[picture->pod[id]];
	return id;
}

/* A pod is what hangs together without the switches above this level. */
static void join_pods(struct picture *picture, int top)
{
	each (node, picture->site->fabric->switches)
		each_port (port, *node)
			if (port_is_trunk(port) &&
			    MAX(picture->level[(*node)->id], picture->level[port->peer->node->id]) <= top)
				picture->pod[pod_of(picture, (*node)->id)] = pod_of(picture, port->peer->node->id);
}

static size_t add_box(struct picture *picture, int level)
{
	picture->boxes.at[picture->boxes.count].level = level;
	return picture->boxes.count++;
}

static void put_in_box(struct picture *picture, const struct node *node, size_t box)
{
	picture->box_of[node->id] = box;
	vec_push(&picture->boxes.at[box].nodes, node);
}

static void box_switches(struct picture *picture)
{
	size_t ids = picture->site->fabric->nodes.count, *box_of_pod = xcalloc(ids, sizeof *box_of_pod);
	int top = -1;
	for (size_t id = 0; id < ids; id++) {
		picture->pod[id] = id;
		top = MAX(top, picture->level[id]);
	}
	for (int level = -1; level <= top; level++) {
		if (picture->detail >= BY_LEAF && level >= (picture->detail == BY_LEAF))
			join_pods(picture, MAX(level, 1));
		memset(box_of_pod, -1, ids * sizeof *box_of_pod);
		each (node, picture->nodes) {
			if (!node_is_switch(*node) || picture->level[(*node)->id] != level)
				continue;
			size_t *box = &box_of_pod[pod_of(picture, (*node)->id)];
			if (*box == SIZE_MAX)
				*box = add_box(picture, MAX(level, 0));
			put_in_box(picture, *node, *box);
		}
	}
	free(box_of_pod);
}

static void box_hosts(struct picture *picture)
{
	each (node, picture->nodes) {
		const struct port *peer = (*node)->ports->peer;
		bool aggregation = node_is_aggregation(*node);
		if (node_is_switch(*node))
			continue;
		if (!peer || !node_is_switch(peer->node) || (picture->detail == BY_HOST && !aggregation)) {
			put_in_box(picture, *node, add_box(picture, -1));
			continue;
		}
		size_t box = picture->box_of[(*node)->id] = picture->box_of[peer->node->id];
		if (!aggregation)
			vec_push(&picture->boxes.at[box].hosts, *node);
	}
}

/* The one that colours it: its index 0, or else the first that it is a full member of, or else the first. */
static uint16_t chief_key(const struct node *node)
{
	uint16_t chief = node->assigned.first_key & PKEY_BASE ?: PKEY_DEFAULT;
	for (int pass = 0; pass < 2; pass++)
		each (key, node->assigned.keys)
			if (chief == PKEY_DEFAULT && (pass || *key & PKEY_FULL))
				chief = *key & PKEY_BASE;
	return chief;
}

static int by_chief_key(const void *left, const void *right)
{
	return chief_key(*(const struct node *const *)left) - chief_key(*(const struct node *const *)right);
}

/* A row for each partition. `colour` numbers the partitions, and is -1 for the default one. */
static json_t *host_rows(const struct policy *policy, struct node_list hosts)
{
	json_t *rows = json_array();
	if (hosts.count)
		qsort(hosts.at, hosts.count, sizeof *hosts.at, by_chief_key);
	for (size_t first = 0, end = 0; first < hosts.count; first = end) {
		uint16_t key = chief_key(hosts.at[first]);
		while (end < hosts.count && chief_key(hosts.at[end]) == key)
			end++;
		const struct partition *partition = policy_partition(policy, key);
		json_array_append_new(
			rows,
			json_pack("{so si si so}", "partition", partition_json(policy, key), "colour",
				  partition && key != PKEY_DEFAULT ? (int)(partition - policy->partitions.at) : -1,
				  "ports", (int)(end - first), "hosts",
				  hosts_json(hosts.at + first, end - first, NAMES_WIDTH)));
	}
	return rows;
}

static json_t *box_json(const struct picture *picture, const struct box *box)
{
	const struct node *first = box->nodes.at[0];
	bool is_host = !node_is_switch(first);
	json_t *name = is_host && !first->assigned.name_is_placeholder
			       ? text_json(node_name(first))
			       : hosts_json(box->nodes.at, box->nodes.count, NAMES_WIDTH);
	return json_pack("{so si si so s[]}", "name", name, "level", box->level, "switches",
			 is_host ? 0 : (int)box->nodes.count, "rows",
			 host_rows(picture->site->policy, is_host ? box->nodes : box->hosts), "marks");
}

/* The line that stands for this cable, made if need be; null for one between a box and what is listed in it. */
static json_t *line_of(struct picture *picture, const struct port *port)
{
	size_t near = picture->box_of[port->node->id], far = picture->box_of[port->peer->node->id];
	if (near == far && !port_is_trunk(port))
		return nullptr;
	bool near_first = (picture->boxes.at[near].level - picture->boxes.at[far].level ?: (int)(far - near)) > 0;
	int from = near_first ? near : far, to = near_first ? far : near;
	struct label key = label_format("%d %d", from, to);
	if (!json_object_get(picture->lines, key.text))
		json_object_set_new(picture->lines, key.text,
				    json_pack("{si si si s[]}", "from", from, "to", to, "cables", 0, "marks"));
	return json_object_get(picture->lines, key.text);
}

static void mark(json_t *thing, const struct node *node, const struct port *port, const char *what, const char *kind)
{
	struct label name = node_brief(node, &node->assigned);
	json_array_append_new(json_object_get(thing, "marks"),
			      json_pack("{ss ss ss}", "where",
					port ? label_format("%s port %u", name.text, port->number).text : name.text,
					"what", what, "kind", kind));
}

static void mark_faults(struct picture *picture)
{
	struct faults faults = faults_find(picture->site);
	each (fault, faults) {
		const struct fault_description *description = &fault_descriptions[fault->kind];
		const struct port *port = fault->port;
		json_t *line = port && port->peer ? line_of(picture, port) : nullptr;
		struct label what = label_format("%s", description->word);
		if (port && fault->kind == FAULT_DEGRADED_LINK)
			what = label_format("only %s", link_label(port->width, port->speed).text);
		mark(line ?: picture->boxes.at[picture->box_of[fault->node->id]].json, fault->node, port, what.text,
		     description->intended ? "intended" : "fault");
	}
	free(faults.at);
	each (node, picture->nodes)
		if (picture->site->live && node_runs_sm(picture->site, *node) &&
		    !node_runs_foreign_sm(picture->site, *node))
			mark(picture->boxes.at[picture->box_of[(*node)->id]].json, *node, nullptr, "SM", "note");
}

static enum detail choose_detail(const struct picture *picture, const char *wanted)
{
	for (enum detail detail = 0; detail < DETAILS; detail++)
		if (strcmp(wanted, detail_names[detail]) == 0)
			return detail;
	if (*wanted)
		return DETAILS;
	if (picture->trunks > MOST_TRUNKS_DRAWN)
		return !is_tree(picture) ? BY_SWITCH : picture->leaves > MOST_LEAVES_DRAWN ? BY_POD : BY_LEAF;
	return census_take(picture->site).nodes[ROLE_HOST] > MOST_HOSTS_DRAWN ? BY_SWITCH : BY_HOST;
}

static void draw(struct picture *picture, json_t *result)
{
	box_switches(picture);
	box_hosts(picture);
	json_t *boxes = json_array(), *lines = json_array(), *line;
	each (box, picture->boxes)
		json_array_append_new(boxes, box->json = box_json(picture, box));
	each (node, picture->nodes)
		each_port (port, *node)
			if (port_names_cable(port) && (line = line_of(picture, port)))
				json_integer_set(json_object_get(line, "cables"), number_at(line, "cables") + 1);
	mark_faults(picture);
	const char *key;
	json_object_foreach(picture->lines, key, line) json_array_append(lines, line);
	json_object_update_new(result, json_pack("{ss sb so so}", "detail", detail_names[picture->detail], "tree",
						 is_tree(picture), "boxes", boxes, "lines", lines));
}

static enum exit_status build_graph(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct arena arena = {};
	size_t ids = site->fabric->nodes.count;
	struct picture picture = { .site = site,
				   .nodes = nodes_in_order(site->fabric),
				   .level = arena_alloc(&arena, ids, sizeof *picture.level),
				   .pod = arena_alloc(&arena, ids, sizeof *picture.pod),
				   .box_of = arena_alloc(&arena, ids, sizeof *picture.box_of),
				   .boxes.at = arena_alloc(&arena, ids, sizeof *picture.boxes.at),
				   .lines = json_object() };
	find_levels(&picture);
	picture.detail = choose_detail(&picture, text_at(request, "detail"));
	if (picture.detail == DETAILS)
		diag_error(diags, (struct place){}, "usage", "--detail takes hosts, switches, leaves or pods");
	else
		draw(&picture, result);
	each (box, picture.boxes) {
		free(box->nodes.at);
		free(box->hosts.at);
	}
	json_decref(picture.lines);
	free(picture.nodes.at);
	arena_free(&arena);
	return picture.detail == DETAILS ? EXIT_TROUBLE : EXIT_FINE;
}

const struct report graph_report = { "graph", build_graph, .on_standby = true };
