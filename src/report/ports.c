/* Ports by name: their list, their names, and which held names an admin means. "only" holds the admin's words. */
#include "report/census.h"
#include "report/report.h"
#include "topology/names.h"

/* Only a pinned name shows that: any host can describe itself as another. */
static bool are_one_host(const struct site *site, const struct node *a, const struct node *b)
{
	auto first = ledger_find(site->ledger, a->guid);
	auto second = ledger_find(site->ledger, b->guid);
	return first && second && *first->name &&
	       strcasecmp(host_of(first->name).text, host_of(second->name).text) == 0;
}

/* The held ports among those that go by one word must be one host's. */
static void check_held(const struct site *site, const char *word, struct node_list called, struct diags *diags)
{
	const struct node *first = nullptr;
	each (node, called) {
		if (!(*node)->assigned.name_held)
			continue;
		if (first && !are_one_host(site, first, *node)) {
			diag_error(diags, NO_PLACE, "ambiguous-port", "\"%s\" could be %s or %s", word,
				   node_label(first).text, node_label(*node).text);
			diag_fix(diags, "give port GUIDs; `policysm show names --held` lists them");
			return;
		}
		first = first ?: *node;
	}
	if (called.count && !first)
		diag_warning(diags, NO_PLACE, "not-held", "no name is held for \"%s\"", word);
}

/* In order: those that go by any word of the request, or all if it has none. */
static struct node_list ports_asked(const struct site *site, const json_t *request, bool to_accept, struct diags *diags)
{
	scoped bool *chosen = xcalloc(site->fabric->nodes.count, sizeof *chosen);
	each_json (item, request, "only") {
		const char *word = json_string_value(item) ?: "";
		scoped struct node_list called = site_ports_called(site, word, diags);
		each (node, called)
			chosen[(*node)->id] = true;
		if (to_accept)
			check_held(site, word, called, diags);
	}
	struct node_list nodes = {};
	bool all = !count_at(request, "only"), only_held = to_accept || flag_at(request, "held");
	each_node (node, site->fabric)
		if ((all || chosen[node->id]) && (node->assigned.name_held || !only_held))
			vec_push(&nodes, node);
	nodes_sort(nodes);
	return nodes;
}

/* JSON is most of what a long list costs, so one that is to be text leaves out what text does not show. */
static json_t *port_json(const struct site *site, const struct node *node, bool for_text)
{
	static const char *const states[] = { "unknown", "down", "init", "armed", "active" };
	const struct port *port = node->ports;
	uint16_t first = node->assigned.first_key;
	json_t *entry = object_put(
		node_json(node), "state",
		node->silent ? "silent" : states[cable_is_disabled(port) && port->peer ? LINK_DOWN : port->state]);
	if (!for_text)
		object_put(entry, "kind", role_names[node_role(node)], "index0",
			   first ? partition_json(site->policy, first) : json_null(), "mtu",
			   port->peer ? json_integer(mtu_bytes(port->mtu)) : nullptr, "full", json_array(), "limited",
			   json_array());
	each (key, node->assigned.keys)
		array_add(array_at(entry, *key & PKEY_FULL ? "full" : "limited"), partition_json(site->policy, *key));
	if (port->peer)
		object_put(entry, "link", link_label(port->width, port->speed), "switch",
			   switch_short_name(node_name(port->neighbour)), "switch_port", port->peer->number);
	return entry;
}

enum exit_status report_ports(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	scoped struct node_list nodes = ports_asked(site, request, false, diags);
	if (diags->errors)
		return EXIT_TROUBLE;
	json_t *list = array_at(result, "ports");
	each (node, nodes)
		array_add(list, port_json(site, *node, flag_at(request, "for_text")));
	return EXIT_FINE;
}

static const char *name_status(const struct site *site, const struct node *node)
{
	const struct ledger_port *remembered = ledger_find(site->ledger, node->guid);
	auto fixed = site->policy->names.nodes;
	if (node->assigned.name_held)
		return "held";
	if (fixed.count && bsearch(&node->node_guid, fixed.at, fixed.count, sizeof *fixed.at, compare_guids))
		return "policy";
	return remembered && *remembered->name ? "pinned" : "unpinned";
}

static enum exit_status list_names(const struct site *site, const json_t *request, bool to_accept, json_t *result,
				   struct diags *diags)
{
	scoped struct node_list nodes = ports_asked(site, request, to_accept, diags);
	if (diags->errors)
		return EXIT_TROUBLE;
	json_t *list = array_at(result, to_accept ? "accepted" : "names");
	each (node, nodes)
		array_add(list, object_put(node_json(*node), "description", (*node)->description, "status",
					   name_status(site, *node)));
	return EXIT_FINE;
}

enum exit_status report_names(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	return list_names(site, request, false, result, diags);
}

/* The command then asks the daemon to accept these ports' names, by GUID. */
enum exit_status report_held(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	return list_names(site, request, true, result, diags);
}
