/* Lists of partitions, groups and managers. A request's "only" may name one, whose members are then listed. */
#include "policy/syntax.h"
#include "report/census.h"
#include "report/report.h"
#include "topology/file.h"

constexpr size_t SUMMARY_WIDTH = 40;

static const char *only_word(const json_t *request)
{
	return json_string_value(json_array_get(json_object_get(request, "only"), 0));
}

static json_t *members_json(struct node_list nodes, bool in_full)
{
	json_t *members = nodes_json(nullptr, nodes, in_full ? SIZE_MAX : SUMMARY_WIDTH);
	if (!in_full)
		return members;
	nodes_sort(nodes);
	json_t *ports = array_at(members, "ports");
	each (node, nodes)
		array_add(ports, *node);
	return members;
}

enum exit_status report_partitions(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const char *word = only_word(request);
	const struct partition *only = word ? site_find_partition(site, word, diags) : nullptr;
	if (word && !only)
		return EXIT_TROUBLE;
	struct members *all = members_gather(site);
	each (partition, site->policy->partitions) {
		const struct members *members = &all[partition - site->policy->partitions.at];
		if (!only || partition == only)
			array_add(array_at(result, "partitions"),
				  object_of("name", partition->name.text, "pkey", pkey_json(partition->pkey.value),
					    "ipoib", (bool)partition->ipoib.value, "tenant",
					    (bool)partition->tenant.value, "class",
					    partition->class ? partition->class->name.text : nullptr, "full",
					    members_json(members->full, only), "limited",
					    members_json(members->limited, only)));
	}
	members_free(site, all);
	return EXIT_FINE;
}

static bool group_goes_by(const struct umad_sa_mcmember_record *record, const char *word)
{
	struct gid mgid;
	uint64_t mlid;
	return gid_parse(word, &mgid) ? memcmp(record->mgid, &mgid, sizeof mgid) == 0
				      : number_parse(word, &mlid) && mlid == be16toh(record->mlid);
}

enum exit_status report_groups(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const char *word = only_word(request);
	struct group_copies groups = groups_copy(site->mcast);
	json_t *list = json_array();
	each (group, groups)
		if (!word || group_goes_by(&group->record, word))
			array_add(list, object_put(group_json(site->policy, &group->record), "configured",
						   group->configured, "members", members_json(group->members, word)));
	group_copies_free(groups);
	if (word && !json_array_size(list)) {
		diag_error(diags, NO_PLACE, "unknown-group", "no multicast group has the MGID or MLID \"%s\"", word);
		json_decref(list);
		return EXIT_TROUBLE;
	}
	object_put(result, "groups", list);
	return EXIT_FINE;
}

static json_t *manager_json(const struct site *site, const struct node *node)
{
	bool self = node == site->fabric->local;
	struct manager own = {
		.answered = true, .knows_key = true, .state = site->live->state, .priority = site->live->priority
	};
	struct manager manager = self ? own : node->manager;
	return object_put(node_json(node), "state",
			  manager.answered && manager.state <= SM_MASTER ? sm_state_names[manager.state] : "unknown",
			  "priority", manager.answered ? json_integer(manager.priority) : json_null(), "self", self,
			  "peer", (bool)policy_peer(site->policy, node->guid), "knows_key", manager.knows_key);
}

enum exit_status report_managers(struct site *site, const json_t *, json_t *result, struct diags *)
{
	scoped struct node_list nodes = {};
	each_node (node, site->fabric)
		if (node_runs_sm(site, node))
			vec_push(&nodes, node);
	nodes_sort(nodes);
	json_t *list = array_at(result, "managers");
	each (node, nodes)
		array_add(list, manager_json(site, *node));
	return EXIT_FINE;
}

enum exit_status report_topology(struct site *site, const json_t *, json_t *result, struct diags *)
{
	scoped char *text = nullptr;
	size_t length;
	FILE *out = text_stream(&text, &length);
	topology_write(site->fabric, out);
	fclose(out);
	object_put(result, "text", json_stringn_nocheck(text, length));
	return EXIT_FINE;
}
