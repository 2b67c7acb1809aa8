/* What a reload would change. The new policy really is put in force, on the site's private copy of the fabric. */
#include "report/preview.h"

#include "mcast/groups.h"
#include "mcast/values.h"
#include "plan/links.h"
#include "plan/qos.h"
#include "report/report.h"
#include "state/keys.h"
#include "topology/names.h"

constexpr size_t NAMES_WIDTH = 72;

json_t *preview_ports(const struct preview *preview, struct node_list nodes, json_t *object)
{
	/* Beside hosts, a person wants switches and what is built into them only counted. */
	struct node_list hosts = {};
	json_t *guids = json_array();
	each (node, nodes) {
		if (!node_is_switch(*node) && !node_is_aggregation(*node))
			vec_push(&hosts, *node);
		if (preview->in_full)
			json_array_append_new(guids, guid_json((*node)->guid));
	}
	struct node_list named = hosts.count && !preview->in_full ? hosts : nodes;
	char *names = nodes_fold_as(preview->plan->ports.at, named.at, named.count,
				    preview->in_full ? SIZE_MAX : NAMES_WIDTH);
	struct label rest = label_format(", and %zu in switches", nodes.count - named.count);
	json_object_set_new(object, "count", json_integer(nodes.count));
	json_object_set_new(object, "names", json_sprintf("%s%s", names, named.count < nodes.count ? rest.text : ""));
	if (preview->in_full)
		json_object_set(object, "guids", guids);
	json_decref(guids);
	free(names);
	vec_free(&hosts);
	return object;
}

/* One port going from one thing to another, in one partition or at index 0. */
struct change {
	uint16_t pkey, from, to;
	const struct node *node;
};

typedef vec(struct change) changes;

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return a->pkey != b->pkey ? a->pkey - b->pkey : a->from - b->from ?: a->to - b->to;
}

/* An entry for each change that ports share. Frees the list. */
static json_t *gather(const struct preview *preview, changes *all,
		      json_t *(*describe)(const struct preview *, const struct change *))
{
	json_t *entries = json_array();
	struct node_list nodes = {};
	if (all->count)
		qsort(all->at, all->count, sizeof *all->at, compare_changes);
	each (change, *all) {
		vec_push(&nodes, change->node);
		if (change + 1 < all->at + all->count && !compare_changes(change, change + 1))
			continue;
		qsort(nodes.at, nodes.count, sizeof *nodes.at, nodes_compare);
		json_array_append_new(entries, preview_ports(preview, nodes, describe(preview, change)));
		nodes.count = 0;
	}
	vec_free(&nodes);
	vec_free(all);
	return entries;
}

static const char *partition_name(const struct preview *preview, uint16_t pkey)
{
	const struct partition *partition =
		policy_partition(preview->plan->policy, pkey) ?: policy_partition(preview->site->policy, pkey);
	return partition ? partition->name.text : "";
}

static json_t *partition_entry(const struct preview *preview, uint16_t pkey)
{
	return json_pack("{so so}", "partition", text_json(partition_name(preview, pkey)), "pkey", pkey_json(pkey));
}

static const char *const memberships[] = { "none", "limited", "full", "both" };

static uint16_t membership_in(const struct assignment *assignment, uint16_t pkey)
{
	const uint16_t *key = assignment_key(assignment, pkey);
	return !key ? 0 : !(*key & PKEY_FULL) ? 1 : key > assignment->keys.at && key[-1] == (*key & PKEY_BASE) ? 3 : 2;
}

static json_t *describe_membership(const struct preview *preview, const struct change *change)
{
	json_t *entry = partition_entry(preview, change->pkey);
	json_object_update_new(entry,
			       json_pack("{ss ss}", "from", memberships[change->from], "to", memberships[change->to]));
	return entry;
}

static json_t *describe_index0(const struct preview *preview, const struct change *change)
{
	return json_pack("{so so}", "from", partition_entry(preview, change->from), "to",
			 partition_entry(preview, change->to));
}

static void add_key_changes(const struct preview *preview, json_t *result)
{
	changes members = {}, firsts = {};
	size_t ports = 0;
	each_node (node, preview->site->fabric) {
		const struct assignment *before = &node->assigned, *after = &preview->plan->ports.at[node->id];
		if (assignments_share_keys(before, after))
			continue;
		ports++;
		for (int side = 0; side < 2; side++) {
			const struct assignment *own = side ? after : before;
			each (key, own->keys) {
				struct change change = { *key & PKEY_BASE, membership_in(before, *key),
							 membership_in(after, *key), node };
				if (key == assignment_key(own, *key) && change.from != change.to &&
				    !(side && change.from))
					vec_push(&members, change);
			}
		}
		if (before->first_key && (before->first_key ^ after->first_key) & PKEY_BASE)
			vec_push(&firsts, (struct change){ 0, before->first_key & PKEY_BASE,
							   after->first_key & PKEY_BASE, node });
	}
	json_object_set_new(result, "ports_changed", json_integer(ports));
	json_object_set_new(result, "memberships", gather(preview, &members, describe_membership));
	json_object_set_new(result, "index0", gather(preview, &firsts, describe_index0));
}

static json_t *service_levels(const struct preview *preview)
{
	json_t *entries = json_array();
	each (partition, preview->plan->policy->partitions) {
		const struct partition *was = policy_partition(preview->site->policy, partition->pkey.value);
		int to = qos_of_partition(preview->plan->policy, partition).sl;
		int from = was ? qos_of_partition(preview->site->policy, was).sl : to;
		if (from == to)
			continue;
		json_t *entry = partition_entry(preview, partition->pkey.value);
		json_object_update_new(entry, json_pack("{si si}", "from", from, "to", to));
		json_array_append_new(entries, entry);
	}
	return entries;
}

enum link_change { BOUNCED, DRAINED, UNDRAINED, DISABLED, ENABLED, LINK_CHANGES };
static const char *const link_changes[] = { "bounced", "drained", "undrained", "disabled", "enabled" };

/* Only the drained and disabled flags need the plan to have been installed; `was` is the port as it stood before. */
static bool undergoes(const struct preview *preview, const struct policy *running, const struct port *port,
		      struct plan_link was, enum link_change change)
{
	const struct policy *next = preview->plan->policy;
	if (change == BOUNCED)
		return port->peer && !port->disabled &&
		       (link_terms(next, port, link_limits_differ(running, next)).bounce ||
			(link_is_allowed(running, port) && !link_is_allowed(next, port)));
	if (change <= UNDRAINED && !port->peer)
		return false;
	bool before = change <= UNDRAINED ? was.drained : was.disabled,
	     after = change <= UNDRAINED ? port->drained : port->disabled;
	return before != after && after == (change == DRAINED || change == DISABLED);
}

static int by_port(const void *left, const void *right)
{
	const struct plan_link *a = left, *b = right;
	return compare_numbers(a->node, b->node) ?: a->port - b->port;
}

/* `earlier` is the plan that was in force, whose links are in the order of nodes and ports. */
static json_t *describe_links(const struct preview *preview, const struct plan *earlier, enum link_change change)
{
	json_t *cables = json_array();
	struct node_list hosts = {};
	size_t count = 0;
	each_node (node, preview->site->fabric) {
		each_port (port, node) {
			struct plan_link link = { .node = node->id, .port = port->number };
			const struct plan_link *was =
				!earlier->links.count
					? nullptr
					: bsearch(&link, earlier->links.at, earlier->links.count, sizeof link, by_port);
			if (!port->number || (port->peer && !port_names_cable(port)) ||
			    !undergoes(preview, earlier->policy, port, was ? *was : link, change))
				continue;
			count++;
			const struct node *far = port->peer ? port->peer->node : nullptr;
			if (far && !node_is_switch(far))
				vec_push(&hosts, far);
			if (!preview->in_full && json_array_size(cables) == PREVIEW_CABLES)
				continue;
			struct label near =
				label_format("%s port %u", node_brief(node, &node->assigned).text, port->number);
			struct label both = far ? label_format("%.90s to %s port %u", near.text,
							       node_brief(far, &far->assigned).text, port->peer->number)
						: near;
			json_array_append_new(cables, text_json(both.text));
		}
	}
	json_t *entry = !count ? nullptr
			       : json_pack("{ss sI so so}", "change", link_changes[change], "count", (json_int_t)count,
					   "cables", json_incref(cables), "hosts",
					   preview_ports(preview, hosts, json_object()));
	json_decref(cables);
	vec_free(&hosts);
	return entry;
}

/* A group as it was before the reload. */
struct group_before {
	struct umad_sa_mcmember_record record;
	struct node_list members;
};

static struct gid mgid_in(const struct umad_sa_mcmember_record *record)
{
	struct gid mgid;
	memcpy(&mgid, record->mgid, sizeof mgid);
	return mgid;
}

static json_t *differences(const struct umad_sa_mcmember_record *a, const struct umad_sa_mcmember_record *b)
{
	json_t *all = json_array();
	for (enum group_field field = 0; field < GROUP_FIELDS; field++) {
		uint32_t from = group_field_get(a, field), to = group_field_get(b, field);
		if (from != to)
			json_array_append_new(all, json_pack("{ss ss ss}", "field", group_field_name(field), "from",
							     group_value_label(field, from).text, "to",
							     group_value_label(field, to).text));
	}
	return all;
}

static json_t *group_json(const struct preview *preview, const char *change, const struct group_before *group,
			  json_t *values)
{
	json_t *entry = partition_entry(preview, be16toh(group->record.pkey));
	json_object_update_new(entry, json_pack("{ss ss so so}", "mgid", gid_label(mgid_in(&group->record)).text,
						"change", change, "values", values, "members",
						preview_ports(preview, group->members, json_object())));
	return entry;
}

static int by_mgid(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct gid));
}

/* Puts the new policy in force on the groups. */
static json_t *change_groups(const struct preview *preview)
{
	struct mcast *mcast = preview->site->mcast;
	vec(struct group_before) before = {};
	for (size_t slot = 0; slot < mcast_slots(mcast); slot++) {
		const struct group *group = mcast_at(mcast, slot);
		if (!group)
			continue;
		vec_push(&before, (struct group_before){ .record = group->record });
		each (member, group->members)
			vec_push(&before.at[before.count - 1].members, member->node);
	}
	if (before.count)
		qsort(before.at, before.count, sizeof *before.at, by_mgid);
	mcast_install(mcast, preview->plan->policy);

	json_t *entries = json_array();
	each (group, before) {
		const struct group *after = mcast_find(mcast, mgid_in(&group->record));
		json_t *values = after ? differences(&group->record, &after->record) : json_array();
		if (!after || json_array_size(values) || after->record.pkey != group->record.pkey)
			json_array_append_new(entries, group_json(preview, after ? "rebuilt" : "removed", group,
								  json_incref(values)));
		json_decref(values);
		free(group->members.at);
	}
	for (size_t slot = 0; slot < mcast_slots(mcast); slot++) {
		const struct group *group = mcast_at(mcast, slot);
		if (group &&
		    !(before.count && bsearch(group->record.mgid, before.at, before.count, sizeof *before.at, by_mgid)))
			json_array_append_new(entries, group_json(preview, "created",
								  &(struct group_before){ .record = group->record },
								  json_array()));
	}
	vec_free(&before);
	return entries;
}

static void describe(struct preview *preview, json_t *result)
{
	struct site *site = preview->site;
	add_key_changes(preview, result);
	json_object_set_new(
		result, "reach",
		json_pack("{so so}", "gained", preview_reach(preview, true), "lost", preview_reach(preview, false)));
	json_object_set_new(result, "service_levels", service_levels(preview));

	plan_install(preview->plan, site->fabric, site->ledger);
	json_t *links = json_array();
	for (enum link_change change = 0; change < LINK_CHANGES; change++)
		json_array_append_new(links, describe_links(preview, site->plan, change)); /* ignores a null */
	json_object_set_new(result, "links", links);
	json_object_set_new(result, "groups", change_groups(preview));
}

/* A relative path is one from the caller's directory, which the daemon does not know. */
static void try_keys(const struct policy *policy, struct diags *diags)
{
	const char *paths[] = { policy->sm.secret_file.text, policy->sm.m_key_file.text, policy->sm.sm_key_file.text,
				policy->sm.sa_key_file.text };
	for (size_t i = 0; i < countof(paths); i++)
		if (paths[i] && *paths[i] != '/')
			return;
	(void)keys_load(policy, &(struct keys){}, diags);
}

static enum exit_status build(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct policy *policy = policy_from_json(json_object_get(request, "policy"), diags);
	if (!policy)
		return EXIT_NO;
	struct plan *plan =
		plan_build(&(struct plan_inputs){ .fabric = site->fabric, .policy = policy, .ledger = site->ledger });
	policy_check_reload(site->policy, policy, diags);
	mcast_check_reload(site->mcast, plan, diags);
	diags_append(diags, &plan->findings);
	if (site->live)
		try_keys(policy, diags);
	bool accepted = !diags->errors;

	json_object_update_new(result, json_pack("{sb so sb}", "accepted", accepted, "files", files_json(policy),
						 "limits_assumed", site->fabric->limits_assumed));
	describe(&(struct preview){ site, plan, flag_at(request, "in_full") }, result);
	plan_free((struct plan *)site->plan);
	policy_free((struct policy *)site->policy);
	site->plan = plan;
	site->policy = policy;
	return accepted ? EXIT_FINE : EXIT_NO;
}

const struct report preview_report = { .name = "plan", .build = build };
