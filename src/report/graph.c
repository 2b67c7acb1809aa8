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
const char *const graph_details[DETAILS] = { "hosts", "switches", "leaves", "pods" };

struct box {
	struct node_list nodes, hosts; /* what it stands for, and the hosts that are listed inside it */
	int level;
	json_t *json;
};

struct picture {
	const struct site *site;
	enum detail detail;
	struct node_list switches, loners; /* each by name; the second are the other nodes that get a box */
	struct spot {
		int level; /* of a switch: hops from the nearest leaf, or -1 if there is no way */
		uint32_t pod; /* a switch of the same pod */
		size_t box;
	} *spots; /* by node id */
	vec(struct box) boxes;
	json_t *lines; /* by a key that names the two boxes */
	int top; /* the highest level */
	size_t hosts, leaves;
	size_t level_trunks, trunks; /* cables between switches of one level, and between any */
};

static size_t hosts_on(const struct node *node)
{
	size_t hosts = 0;
	each_port (port, node)
		hosts += port->peer && node_role(port->neighbour) == ROLE_HOST;
	return hosts;
}

/* Real trees have a few hosts on their upper levels too, so a leaf is a switch with many. */
static void find_levels(struct picture *picture)
{
	size_t most = 0;
	each (node, picture->switches) {
		size_t hosts = hosts_on(*node);
		most = MAX(most, hosts);
		picture->hosts += hosts;
	}
	scoped struct node_list queue = {};
	each (node, picture->switches) {
		bool is_leaf = 4 * hosts_on(*node) >= most;
		picture->spots[(*node)->id] = (struct spot){ .level = is_leaf ? 0 : -1, .pod = (*node)->id };
		if (is_leaf)
			vec_push(&queue, *node);
	}
	picture->leaves = queue.count;
	for (size_t next = 0; next < queue.count; next++) {
		const struct node *node = queue.at[next];
		each_port (port, node) {
			if (!port_is_trunk(port))
				continue;
			int near = picture->spots[node->id].level, *far = &picture->spots[port->neighbour->id].level;
			if (*far < 0) {
				*far = near + 1;
				vec_push(&queue, port->neighbour);
			}
			picture->top = MAX(picture->top, *far);
			picture->trunks += port_names_cable(port);
			picture->level_trunks += port_names_cable(port) && *far == near;
		}
	}
}

static bool is_tree(const struct picture *picture)
{
	return 4 * picture->level_trunks <= picture->trunks;
}

static struct spot *pod_of(struct picture *picture, const struct node *node)
{
	struct spot *spots = picture->spots;
	uint32_t id = node->id;
	while (spots[id].pod != id)
		id = spots[id].pod = spots[spots[id].pod].pod;
	return &spots[id];
}

/* A pod is what hangs together without the switches above this level. */
static void join_pods(struct picture *picture, int top)
{
	each (node, picture->switches)
		each_port (port, *node)
			if (port_is_trunk(port) &&
			    MAX(picture->spots[(*node)->id].level, picture->spots[port->neighbour->id].level) <= top)
				pod_of(picture, *node)->pod = pod_of(picture, port->neighbour)->pod;
}

/* Box number `picture->boxes.count` is a new one. */
static void put_in_box(struct picture *picture, const struct node *node, size_t box, int level)
{
	if (box == picture->boxes.count)
		vec_push(&picture->boxes, (struct box){ .level = level });
	picture->spots[node->id].box = box;
	vec_push(&picture->boxes.at[box].nodes, node);
}

static void box_switches(struct picture *picture)
{
	scoped size_t *box_of_pod = xcalloc(picture->site->fabric->nodes.count, sizeof *box_of_pod); /* from 1 */
	for (int level = -1; level <= picture->top; level++) {
		if (picture->detail >= BY_LEAF && level >= (picture->detail == BY_LEAF))
			join_pods(picture, MAX(level, 1));
		size_t lower_boxes = picture->boxes.count;
		each (node, picture->switches) {
			if (picture->spots[(*node)->id].level != level)
				continue;
			size_t *box = &box_of_pod[pod_of(picture, *node)->pod];
			*box = *box > lower_boxes ? *box : picture->boxes.count + 1;
			put_in_box(picture, *node, *box - 1, MAX(level, 0));
		}
	}
}

static void box_hosts(struct picture *picture)
{
	each_node (node, picture->site->fabric) {
		if (node_is_switch(node))
			continue;
		const struct node *leaf = node->ports->neighbour;
		bool aggregation = node_is_aggregation(node);
		if (!leaf || !node_is_switch(leaf) || (picture->detail == BY_HOST && !aggregation)) {
			vec_push(&picture->loners, node);
			continue;
		}
		size_t box = picture->spots[node->id].box = picture->spots[leaf->id].box;
		if (!aggregation)
			vec_push(&picture->boxes.at[box].hosts, node);
	}
	nodes_sort(picture->loners);
	each (node, picture->loners)
		put_in_box(picture, *node, picture->boxes.count, -1);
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

static json_t *names_json(const struct node **nodes, size_t count)
{
	return taken_json(nodes_fold(nodes, count, NAMES_WIDTH));
}

/* A row for each partition. "colour" numbers the partitions, and is -1 for the default one. */
static json_t *host_rows(const struct policy *policy, struct node_list hosts)
{
	json_t *rows = json_array();
	put_in_order(hosts, by_chief_key);
	for (size_t first = 0, end = 0; first < hosts.count; first = end) {
		uint16_t key = chief_key(hosts.at[first]);
		while (end < hosts.count && chief_key(hosts.at[end]) == key)
			end++;
		const struct partition *partition = key == PKEY_DEFAULT ? nullptr : policy_partition(policy, key);
		array_add(rows, object_of("partition", partition_json(policy, key), "colour",
					  partition ? partition - policy->partitions.at : -1, "ports", end - first,
					  "hosts", names_json(hosts.at + first, end - first)));
	}
	return rows;
}

static json_t *box_json(const struct picture *picture, const struct box *box)
{
	const struct node *first = box->nodes.at[0];
	bool is_host = !node_is_switch(first), has_name = is_host && !first->assigned.name_is_placeholder;
	struct node_list hosts = is_host ? box->nodes : box->hosts;
	return object_of("name", has_name ? text_json(node_name(first)) : names_json(box->nodes.at, box->nodes.count),
			 "level", box->level, "switches", is_host ? 0 : box->nodes.count, "ports", hosts.count, "hosts",
			 names_json(hosts.at, hosts.count), "rows", host_rows(picture->site->policy, hosts), "marks",
			 json_array());
}

/* The line that stands for this cable, made if need be; null for one between a box and what is listed in it. */
static json_t *line_of(struct picture *picture, const struct port *port)
{
	size_t near = picture->spots[port->node->id].box, far = picture->spots[port->neighbour->id].box;
	if (near == far && !port_is_trunk(port))
		return nullptr;
	bool near_first = (picture->boxes.at[near].level - picture->boxes.at[far].level ?: (int)(far - near)) > 0;
	int from = near_first ? near : far, to = near_first ? far : near;
	struct label key = label_format("%d %d", from, to);
	if (!json_object_get(picture->lines, key.text))
		object_put(picture->lines, key.text,
			   object_of("from", from, "to", to, "cables", 0, "marks", json_array()));
	return json_object_get(picture->lines, key.text);
}

/* On the port's cable if that is drawn, and else on the node's box. */
static void mark(struct picture *picture, const struct node *node, const struct port *port, const char *what,
		 const char *kind)
{
	json_t *line = port && port->peer ? line_of(picture, port) : nullptr;
	array_add(array_at(line ?: picture->boxes.at[picture->spots[node->id].box].json, "marks"),
		  object_of("where", port ? port_brief(port) : node_brief(node, &node->assigned), "what", what, "kind",
			    kind));
}

static void mark_faults(struct picture *picture)
{
	const struct site *site = picture->site;
	scoped struct faults faults = faults_find(site);
	each (fault, faults) {
		const struct fault_description *description = &fault_descriptions[fault->kind];
		const struct port *port = fault->port;
		struct label what = port && fault->kind == FAULT_DEGRADED_LINK
					    ? label_format("only %s", link_label(port->width, port->speed).text)
					    : label_format("%s", description->word);
		mark(picture, fault->node, port, what.text, description->intended ? "intended" : "fault");
	}
	each_node (node, site->fabric)
		if (site->live && node_runs_sm(site, node) && !node_runs_foreign_sm(site, node))
			mark(picture, node, nullptr, "SM", "note");
}

static enum detail choose_detail(const struct picture *picture, const char *wanted)
{
	for (enum detail detail = 0; detail < DETAILS; detail++)
		if (strcasecmp(wanted, graph_details[detail]) == 0)
			return detail;
	if (picture->trunks > MOST_TRUNKS_DRAWN)
		return !is_tree(picture) ? BY_SWITCH : picture->leaves > MOST_LEAVES_DRAWN ? BY_POD : BY_LEAF;
	return picture->hosts > MOST_HOSTS_DRAWN ? BY_SWITCH : BY_HOST;
}

static void add_one(json_t *object, const char *key)
{
	object_put(object, key, number_at(object, key) + 1);
}

static void draw_cables(struct picture *picture, struct node_list nodes)
{
	each (node, nodes) {
		each_port (port, *node) {
			json_t *line = port_names_cable(port) ? line_of(picture, port) : nullptr;
			if (!line)
				continue;
			add_one(line, "cables");
			const struct box *upper = &picture->boxes.at[number_at(line, "from")],
					 *lower = &picture->boxes.at[number_at(line, "to")];
			if (is_tree(picture) && port_is_trunk(port) && upper->level > lower->level)
				add_one(lower->json, "cables_up");
		}
	}
}

enum exit_status report_graph(struct site *site, const json_t *request, json_t *result, struct diags *)
{
	struct picture picture = { .site = site,
				   .spots = xcalloc(site->fabric->nodes.count, sizeof *picture.spots),
				   .lines = json_object() };
	each (node, site->fabric->switches)
		vec_push(&picture.switches, *node);
	nodes_sort(picture.switches);
	find_levels(&picture);
	picture.detail = choose_detail(&picture, text_at(request, "detail"));
	box_switches(&picture);
	box_hosts(&picture);

	json_t *boxes = json_array(), *lines = json_array(), *line;
	each (box, picture.boxes) {
		array_add(boxes, box->json = box_json(&picture, box));
		vec_free(&box->nodes);
		vec_free(&box->hosts);
	}
	draw_cables(&picture, picture.switches);
	draw_cables(&picture, picture.loners);
	mark_faults(&picture);
	const char *key;
	json_object_foreach (picture.lines, key, line)
		json_array_append(lines, line);
	object_put(result, "detail", graph_details[picture.detail], "tree", is_tree(&picture), "boxes", boxes, "lines",
		   lines);
	json_decref(picture.lines);
	free(picture.switches.at);
	free(picture.loners.at);
	free(picture.spots);
	free(picture.boxes.at);
	return EXIT_FINE;
}
