/* Lists of what a site has. A request's "only" holds the words that the admin gave to narrow one down. */
#include "base/guess.h"
#include "mcast/groups.h"
#include "report/census.h"
#include "report/report.h"
#include "topology/file.h"

constexpr size_t SUMMARY_WIDTH = 40;

static json_t *new_list(json_t *result, const char *name)
{
	json_object_set_new(result, name, json_array());
	return json_object_get(result, name);
}

/* Adds a node with these further members, which it takes over. */
static void add_node(json_t *list, const struct node *node, json_t *members)
{
	json_t *entry = node_json(node);
	json_object_update_new(entry, members);
	json_array_append_new(list, entry);
}

/* All ports, or all that go by one of the request's words. None if a word fits no port. */
static struct node_list choose_ports(const struct site *site, const json_t *request, struct diags *diags)
{
	struct node_list all = nodes_in_order(site->fabric), chosen = {};
	if (!count_at(request, "only"))
		return all;
	bool *wanted = xcalloc(all.count, sizeof *wanted);
	each_json (word, request, "only") {
		const char *text = json_string_value(word) ?: "";
		bool found = false;
		for (size_t i = 0; i < all.count; i++)
			if (node_is_called(all.at[i], text))
				wanted[i] = found = true;
		if (!found)
			site_find_port(site, text, diags);
	}
	for (size_t i = 0; i < all.count && !diags->errors; i++)
		if (wanted[i])
			vec_push(&chosen, all.at[i]);
	free(wanted);
	free(all.at);
	return chosen;
}

static json_t *port_details(const struct site *site, const struct node *node)
{
	static const char *const states[] = { "unknown", "down", "init", "armed", "active" };
	const struct port *port = node->ports, *peer = port->peer;
	json_t *full = json_array(), *limited = json_array();
	each (key, node->assigned.keys)
		json_array_append_new(*key & PKEY_FULL ? full : limited, partition_json(site->policy, *key));
	json_t *details = json_pack("{ss ss so so so}", "kind", role_names[node_role(node)], "state",
				    node->silent ? "silent" : states[port->state], "index0",
				    node->assigned.first_key ? partition_json(site->policy, node->assigned.first_key)
							     : json_null(),
				    "full", full, "limited", limited);
	if (peer)
		json_object_update_new(details,
				       json_pack("{ss si ss si}", "link", link_label(port->width, port->speed).text,
						 "mtu", mtu_bytes(port->mtu), "switch", node_name(peer->node),
						 "switch_port", peer->number));
	return details;
}

static enum exit_status build_ports(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct node_list nodes = choose_ports(site, request, diags);
	if (diags->errors)
		return EXIT_TROUBLE;
	json_t *list = new_list(result, "ports");
	each (node, nodes)
		add_node(list, *node, port_details(site, *node));
	free(nodes.at);
	return EXIT_FINE;
}

/* {count, hosts}, and the ports themselves if `in_full`. */
static json_t *members_json(struct node_list nodes, bool in_full)
{

	json_t *members = json_pack("{si so}", "count", (int)nodes.count, "hosts",
				    hosts_json(nodes.at, nodes.count, in_full ? SIZE_MAX : SUMMARY_WIDTH));
	json_t *ports = in_full ? new_list(members, "ports") : nullptr;
	for (size_t i = 0; in_full && i < nodes.count; i++)
		json_array_append_new(ports, node_json(nodes.at[i]));
	return members;
}

static const char *only_word(const json_t *request)
{
	return json_string_value(json_array_get(json_object_get(request, "only"), 0));
}

static const struct partition *find_partition(const struct policy *policy, const char *word, struct diags *diags)
{
	struct guess guess = { .typed = word };
	each (partition, policy->partitions) {
		if (strcmp(partition->name.text, word) == 0)
			return partition;
		guess_consider(&guess, partition->name.text);
	}
	char *end;
	unsigned long pkey = strtoul(word, &end, 16);
	if (!*end && pkey <= UINT16_MAX && policy_partition(policy, pkey))
		return policy_partition(policy, pkey);
	diag_error(diags, (struct place){}, "unknown-partition", "the policy in force has no partition \"%s\"", word);
	if (guess.best)
		diag_fix(diags, "did you mean \"%s\"?", guess.best);
	return nullptr;
}

static enum exit_status build_partitions(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const struct partition *only =
		only_word(request) ? find_partition(site->policy, only_word(request), diags) : nullptr;
	if (diags->errors)
		return EXIT_TROUBLE;
	json_t *list = new_list(result, "partitions");
	struct members *all = members_gather(site);
	each (partition, site->policy->partitions) {
		const struct members *members = &all[partition - site->policy->partitions.at];
		if (!only || partition == only)
			json_array_append_new(
				list,
				json_pack("{so so sb sb so so so}", "name", text_json(partition->name.text), "pkey",
					  pkey_json(partition->pkey.value), "ipoib", (int)partition->ipoib.value,
					  "tenant", (int)partition->tenant.value, "class",
					  text_json(partition->class ? partition->class->name.text : nullptr), "full",
					  members_json(members->full, only), "limited",
					  members_json(members->limited, only)));
	}
	members_free(site, all);
	return EXIT_FINE;
}

static json_t *group_json(const struct site *site, const struct group *group, bool in_full)
{
	const struct umad_sa_mcmember_record *record = &group->record;
	struct gid mgid;
	memcpy(&mgid, record->mgid, sizeof mgid);
	struct node_list nodes = {};
	each (member, group->members)
		vec_push(&nodes, member->node);
	if (in_full && nodes.count)
		qsort(nodes.at, nodes.count, sizeof *nodes.at, nodes_compare);
	json_t *entry = json_pack("{ss ss so si sf si ss sb so}", "mgid", gid_label(mgid).text, "mlid",
				  label_format("0x%04x", be16toh(record->mlid)).text, "partition",
				  partition_json(site->policy, be16toh(record->pkey)), "mtu",
				  mtu_bytes(umad_sa_get_rate_mtu_or_life(record->mtu)), "rate",
				  rate_gbps(umad_sa_get_rate_mtu_or_life(record->rate)), "sl",
				  be32toh(record->sl_flow_hop) >> 28, "qkey",
				  label_format("0x%04x", be32toh(record->qkey)).text, "configured", group->configured,
				  "members", members_json(nodes, in_full));
	free(nodes.at);
	return entry;
}

static int by_mgid(const void *left, const void *right)
{
	const struct group *const *a = left, *const *b = right;
	return memcmp((*a)->record.mgid, (*b)->record.mgid, sizeof(struct gid));
}

static enum exit_status build_groups(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const char *word = only_word(request);
	struct gid mgid;
	const struct group *only = word && gid_parse(word, &mgid) ? mcast_find(site->mcast, mgid) : nullptr;
	if (word && !only) {
		diag_error(diags, (struct place){}, "unknown-group", "no multicast group has the MGID \"%s\"", word);
		return EXIT_TROUBLE;
	}
	vec(const struct group *) groups = {};
	for (size_t slot = 0; slot < mcast_slots(site->mcast); slot++)
		if (mcast_at(site->mcast, slot) && (!only || mcast_at(site->mcast, slot) == only))
			vec_push(&groups, mcast_at(site->mcast, slot));
	if (groups.count)
		qsort(groups.at, groups.count, sizeof *groups.at, by_mgid);
	json_t *list = new_list(result, "groups");
	each (group, groups)
		json_array_append_new(list, group_json(site, *group, only));
	vec_free(&groups);
	return EXIT_FINE;
}

static enum exit_status build_managers(struct site *site, const json_t *, json_t *result, struct diags *)
{
	json_t *list = new_list(result, "managers");
	struct node_list nodes = {};
	each (node, site->fabric->nodes)
		if (*node && node_runs_sm(site, *node))
			vec_push(&nodes, *node);
	if (nodes.count)
		qsort(nodes.at, nodes.count, sizeof *nodes.at, nodes_compare);
	each (node, nodes) {
		bool self = *node == site->fabric->local;
		struct manager manager =
			self ? (struct manager){ true, true, site->live->state, site->live->priority, 0 }
			     : (*node)->manager;
		add_node(list, *node,
			 json_pack("{ss so sb sb sb}", "state",
				   manager.answered && manager.state <= SM_MASTER ? sm_state_names[manager.state]
										  : "unknown",
				   "priority", manager.answered ? json_integer(manager.priority) : json_null(), "self",
				   self, "peer", policy_peer(site->policy, (*node)->guid) != nullptr, "knows_key",
				   manager.knows_key));
	}
	free(nodes.at);
	return EXIT_FINE;
}

static const char *name_status(const struct site *site, const struct node *node)
{
	const struct ledger_port *remembered = ledger_find(site->ledger, node->guid);
	if (node->assigned.name_held)
		return "held";
	each (fixed, site->policy->names.nodes)
		if (fixed->guid == node->node_guid)
			return "policy";
	return remembered && *remembered->name ? "pinned" : "unpinned";
}

static enum exit_status build_names(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct node_list nodes = choose_ports(site, request, diags);
	if (diags->errors)
		return EXIT_TROUBLE;
	json_t *list = new_list(result, "names");
	each (node, nodes)
		if ((*node)->assigned.name_held || !flag_at(request, "held"))
			add_node(list, *node,
				 json_pack("{ss ss}", "description", (*node)->description, "status",
					   name_status(site, *node)));
	free(nodes.at);
	return EXIT_FINE;
}

static enum exit_status build_topology(struct site *site, const json_t *, json_t *result, struct diags *)
{
	char *text;
	size_t length;
	FILE *out = text_stream(&text, &length);
	topology_write(site->fabric, out);
	fclose(out);
	json_object_set_new(result, "text", json_stringn_nocheck(text, length));
	free(text);
	return EXIT_FINE;
}

const struct report ports_report = { "ports", build_ports, .on_standby = true };
const struct report partitions_report = { "partitions", build_partitions, .on_standby = true };
const struct report groups_report = { .name = "groups", .build = build_groups };
const struct report managers_report = { "managers", build_managers, .without_plan = true };
const struct report names_report = { "names", build_names, .on_standby = true };
const struct report topology_report = { "topology", build_topology, .on_standby = true };
