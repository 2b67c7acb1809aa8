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

/* Marks, by id, the ports that go by a word. With `to_accept`, only held ones count, and they must be one host's. */
static void choose(const struct site *site, const char *word, bool to_accept, bool *chosen, struct diags *diags)
{
	const struct node *first = nullptr, *rival = nullptr;
	struct node_list called = site_ports_called(site, word, diags);
	each (node, called) {
		chosen[(*node)->id] = true;
		if (to_accept && (*node)->assigned.name_held) {
			rival = first && !are_one_host(site, first, *node) ? *node : rival;
			first = first ?: *node;
		}
	}
	free(called.at);
	if (rival) {
		diag_error(diags, NO_PLACE, "ambiguous-port", "\"%s\" could be %s or %s", word, node_label(first).text,
			   node_label(rival).text);
		diag_fix(diags, "give port GUIDs; `policysm show names --held` lists them");
	} else if (to_accept && called.count && !first) {
		diag_warning(diags, NO_PLACE, "not-held", "no name is held for \"%s\"", word);
	}
}

struct listing {
	const char *key;
	json_t *(*describe)(const struct site *, const struct node *);
	bool only_held, to_accept;
};

static enum exit_status list_ports(const struct site *site, const json_t *request, struct listing listing,
				   json_t *result, struct diags *diags)
{
	bool *chosen = xcalloc(site->fabric->nodes.count, sizeof *chosen);
	each_json (word, request, "only")
		choose(site, json_string_value(word) ?: "", listing.to_accept, chosen, diags);
	struct node_list nodes = nodes_in_order(site->fabric);
	json_t *list = diags->errors ? nullptr : array_at(result, listing.key);
	each (node, nodes)
		if (list && (chosen[(*node)->id] || !count_at(request, "only")) &&
		    ((*node)->assigned.name_held || !listing.only_held))
			array_add(list, listing.describe(site, *node));
	free(nodes.at);
	free(chosen);
	return list ? EXIT_FINE : EXIT_TROUBLE;
}

static json_t *describe_port(const struct site *site, const struct node *node)
{
	static const char *const states[] = { "unknown", "down", "init", "armed", "active" };
	const struct port *port = node->ports;
	uint16_t first = node->assigned.first_key;
	json_t *full = json_array(), *limited = json_array();
	each (key, node->assigned.keys)
		array_add(*key & PKEY_FULL ? full : limited, partition_json(site->policy, *key));
	json_t *entry =
		object_put(node_json(node), "kind", role_names[node_role(node)], "state",
			   node->silent ? "silent" : states[port->state], "index0",
			   first ? partition_json(site->policy, first) : json_null(), "full", full, "limited", limited);
	if (port->peer)
		object_put(entry, "link", link_label(port->width, port->speed), "mtu", mtu_bytes(port->mtu), "switch",
			   switch_short_name(node_name(port->neighbour)), "switch_port", port->peer->number);
	return entry;
}

enum exit_status report_ports(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	return list_ports(site, request, (struct listing){ .key = "ports", .describe = describe_port }, result, diags);
}

static json_t *describe_name(const struct site *site, const struct node *node)
{
	const struct ledger_port *remembered = ledger_find(site->ledger, node->guid);
	auto fixed = site->policy->names.nodes;
	const char *status = remembered && *remembered->name ? "pinned" : "unpinned";
	if (node->assigned.name_held)
		status = "held";
	else if (fixed.count && bsearch(&node->node_guid, fixed.at, fixed.count, sizeof *fixed.at, compare_guids))
		status = "policy";
	return object_put(node_json(node), "description", node->description, "status", status);
}

enum exit_status report_names(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct listing listing = { "names", describe_name, .only_held = flag_at(request, "held") };
	return list_ports(site, request, listing, result, diags);
}

/* The command then asks the daemon to accept these ports' names, by GUID. */
enum exit_status report_held(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct listing listing = { "accepted", describe_name, .only_held = true, .to_accept = true };
	return list_ports(site, request, listing, result, diags);
}
