/* What a reload would change. The new policy really is put in force, on the site's private copy of the fabric. */
#include "report/preview.h"

#include "base/bits.h"
#include "mcast/values.h"
#include "plan/links.h"
#include "plan/qos.h"
#include "report/report.h"
#include "state/keys.h"

#include <nettle/base64.h>

/* How many cables are named for each kind of change, unless all are asked for. */
constexpr size_t CABLES_SHOWN = 4;

/* A program gets their GUIDs too. */
static json_t *ports_json(const struct preview *preview, struct node_list nodes)
{
	json_t *entry = preview_names(preview, nodes), *guids = preview->in_full ? array_at(entry, "guids") : nullptr;
	for (size_t i = 0; guids && i < nodes.count; i++)
		array_add(guids, guid_json(nodes.at[i]->guid));
	return entry;
}

/* A P_Key may pass to another partition, so what is left behind goes under the old name, and the rest under the new. */
static json_t *put_partition(const struct preview *preview, json_t *entry, uint16_t pkey, bool is_left)
{
	const struct policy *policies[] = { preview->plan->policy, preview->site->policy };
	const struct policy *naming = policies[policy_partition(policies[is_left], pkey) ? is_left : !is_left];
	return object_put(entry, "partition", partition_json(naming, pkey), "pkey", pkey_json(pkey));
}

/* One port going from one membership of a partition to another; or, with no P_Key, between two keys at index 0. */
struct change {
	uint16_t pkey, from, to;
	const struct node *node;
};

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return a->pkey - b->pkey ?: a->from - b->from ?: a->to - b->to;
}

static void add_change(const struct preview *preview, struct change change, struct node_list nodes, json_t *result)
{
	nodes_sort(nodes);
	json_t *entry = ports_json(preview, nodes);
	if (change.pkey)
		object_put(put_partition(preview, entry, change.pkey, change.to == MEMBER_NONE), "from",
			   membership_names[change.from], "to", membership_names[change.to]);
	else
		object_put(entry, "from", put_partition(preview, json_object(), change.from, true), "to",
			   put_partition(preview, json_object(), change.to, false));
	array_add(array_at(result, change.pkey ? "memberships" : "index0"), entry);
}

static void add_key_changes(const struct preview *preview, json_t *result)
{
	scoped vec(struct change) changes = {};
	scoped struct node_list nodes = {};
	each_node (node, preview->site->fabric) {
		const struct assignment *before = &node->assigned, *after = &preview->plan->ports.at[node->id];
		if (assignments_share_keys(before, after))
			continue;
		vec_push(&nodes, node);
		each (key, before->keys)
			if (key == assignment_key(before, *key) && !assignment_key(after, *key))
				vec_push(&changes, (struct change){ *key & PKEY_BASE, membership_in(before, *key),
								    MEMBER_NONE, node });
		each (key, after->keys)
			if (key == assignment_key(after, *key) &&
			    membership_in(before, *key) != membership_in(after, *key))
				vec_push(&changes, (struct change){ *key & PKEY_BASE, membership_in(before, *key),
								    membership_in(after, *key), node });
		if (before->first_key && (before->first_key ^ after->first_key) & PKEY_BASE)
			vec_push(&changes, (struct change){ 0, before->first_key & PKEY_BASE,
							    after->first_key & PKEY_BASE, node });
	}
	object_put(result, "changed", preview_names(preview, nodes), "memberships", json_array(), "index0",
		   json_array());

	put_in_order(changes, compare_changes);
	nodes.count = 0;
	each (change, changes) {
		vec_push(&nodes, change->node);
		if (change + 1 == changes.at + changes.count || compare_changes(change, change + 1)) {
			add_change(preview, *change, nodes, result);
			nodes.count = 0;
		}
	}
}

static void add_service_levels(const struct preview *preview, json_t *list)
{
	each (partition, preview->plan->policy->partitions) {
		const struct partition *was = policy_partition(preview->site->policy, partition->pkey.value);
		uint8_t to = qos_of_partition(preview->plan->policy, partition).sl;
		uint8_t from = was ? qos_of_partition(preview->site->policy, was).sl : to;
		if (from != to)
			array_add(list, put_partition(preview, object_of("from", from, "to", to), partition->pkey.value,
						      false));
	}
}

/* The next of the QoS rules' sources and destinations that a port is among, from `*end` on; null after the last. */
static const struct selectors *next_qos_end(const struct policy *policy, const struct assignment *port, size_t *end)
{
	size_t ends = port->qos_ends ? 2 * policy->qos.rules.count : 0, found = bit_next(port->qos_ends, *end, ends);
	*end = found + 1;
	if (found == ends)
		return nullptr;
	auto rules = policy->qos.rules;
	return found < rules.count ? &rules.at[found].source : &rules.at[found - rules.count].destination;
}

/* An edit to a port group changes what a rule matches, and not the rule. Rules may move, so go by how they read. */
static void add_qos_ends(const struct preview *preview, json_t *list)
{
	scoped struct node_list nodes = {};
	each_node (node, preview->site->fabric) {
		const struct selectors *was, *is;
		size_t old = 0, new = 0;
		do {
			was = next_qos_end(preview->site->policy, &node->assigned, &old);
			is = next_qos_end(preview->plan->policy, &preview->plan->ports.at[node->id], &new);
		} while (was && is && strcmp(was->at->text, is->at->text) == 0);
		if (was || is)
			vec_push(&nodes, node);
	}
	if (nodes.count)
		array_add(list, ports_json(preview, nodes));
}

/* Those of partitions go last: thousands may come and go, which the other lists show too. */
static void add_settings(const struct preview *preview, json_t *list)
{
	json_auto_t *differences = policy_differences(preview->site->policy, preview->plan->policy);
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < json_array_size(differences); i++)
			if (pass == !strncmp(text_at(json_array_get(differences, i), "key"), "partitions.", 11))
				json_array_append(list, json_array_get(differences, i));
}

enum link_change { BOUNCED, RESTRICTED, DRAINED, UNDRAINED, DISABLED, ENABLED, LINK_CHANGES };

/* A cable, named by one end; a port with none; or, for port 0, a whole switch. */
struct link {
	const struct port *port;
	bool drained, disabled;
};

static struct link link_at(const struct port *port)
{
	return (struct link){ port, .drained = port->number ? cable_is_drained(port) : port->node->drained,
			      .disabled = cable_is_disabled(port) };
}

/* A bit for each link_change. The new plan is installed by now. */
static unsigned changes_of(const struct preview *preview, struct link was)
{
	const struct policy *running = preview->site->policy, *next = preview->plan->policy;
	struct link is = link_at(was.port);
	bool stays_up = is.port->peer && !is.disabled;
	bool bounces = stays_up && link_terms(next, is.port, link_limits_differ(running, next)).bounce;
	bool is_restricted = stays_up && !link_is_allowed(next, is.port) && link_is_allowed(running, is.port);
	return bounces << BOUNCED | is_restricted << RESTRICTED |
	       (is.drained != was.drained) << (is.drained ? DRAINED : UNDRAINED) |
	       (is.disabled != was.disabled) << (is.disabled ? DISABLED : ENABLED);
}

static json_t *cable_json(const struct port *port)
{
	if (!port->number)
		return label_json(label_format("all of %s", node_name(port->node)));
	return taken_json(text_format("%s%s%s", port_brief(port).text, port->peer ? " to " : "",
				      port->peer ? port_brief(port->peer).text : ""));
}

struct port_list {
	const struct port **at;
	size_t count, room;
};

static int by_place(const void *left, const void *right)
{
	const struct port *a = *(const struct port *const *)left, *b = *(const struct port *const *)right;
	return nodes_compare(a->node, b->node) ?: a->number - b->number;
}

static json_t *links_json(const struct preview *preview, const char *change, struct port_list ports)
{
	json_t *cables = json_array();
	scoped struct node_list hosts = {};
	put_in_order(ports, by_place);
	each (port, ports) {
		if ((*port)->peer && !node_is_switch((*port)->neighbour))
			vec_push(&hosts, (*port)->neighbour);
		if (json_array_size(cables) < CABLES_SHOWN || preview->in_full)
			array_add(cables, cable_json(*port));
	}
	return object_of("change", change, "count", ports.count, "cables", cables, "more",
			 ports.count - json_array_size(cables), "hosts", ports_json(preview, hosts));
}

/* Puts the new plan in force on the fabric. */
static void change_links(const struct preview *preview, json_t *list)
{
	static const char *const names[LINK_CHANGES] = { "bounced",   "restricted", "drained",
							 "undrained", "disabled",   "enabled" };
	scoped vec(struct link) links = {};
	each_node (node, preview->site->fabric)
		each_port (port, node)
			if (!port->peer || port_names_cable(port))
				vec_push(&links, link_at(port));
	plan_install(preview->plan, preview->site->fabric, nullptr);
	struct port_list changed[LINK_CHANGES] = {};
	each (link, links)
		for (unsigned changes = changes_of(preview, *link); changes; changes &= changes - 1)
			vec_push(&changed[__builtin_ctz(changes)], link->port);
	for (enum link_change change = 0; change < LINK_CHANGES; change++) {
		if (changed[change].count)
			array_add(list, links_json(preview, names[change], changed[change]));
		free(changed[change].at);
	}
}

static bool is_denied(const struct policy *policy, const struct group_copy *group)
{
	return group_resolve(policy, gid_at(group->record.mgid), be16toh(group->record.pkey), nullptr).denied;
}

/* Takes over `values`. */
static json_t *group_change(const struct preview *preview, const struct group_copy *group, const char *change,
			    json_t *values, bool is_left)
{
	json_t *entry = object_of("mgid", gid_label(gid_at(group->record.mgid)), "change", change, "values", values,
				  "members", ports_json(preview, group->members));
	return put_partition(preview, entry, be16toh(group->record.pkey), is_left);
}

/* Nothing is added for a group that stays as it is. */
static void compare_group(const struct preview *preview, const struct group_copy *before,
			  const struct group_copy *after, json_t *list)
{
	json_auto_t *values = json_array();
	for (enum group_field field = 0; field < GROUP_FIELDS; field++) {
		uint32_t from = group_field_get(&before->record, field), to = group_field_get(&after->record, field);
		if (from != to)
			array_add(values,
				  object_of("field", group_field_name(field), "from", group_value_label(field, from),
					    "to", group_value_label(field, to)));
	}
	bool moves = before->record.pkey != after->record.pkey, denied = is_denied(preview->plan->policy, after);
	if (denied != is_denied(preview->site->policy, before))
		array_add(list,
			  group_change(preview, before, denied ? "closed" : "opened", json_incref(values), moves));
	else if (moves || json_array_size(values))
		array_add(list, group_change(preview, before, "rebuilt", json_incref(values), moves));
}

/* Puts the new policy in force on the groups, of which a standby has none. */
static void change_groups(const struct preview *preview, json_t *list)
{
	struct mcast *mcast = preview->site->mcast;
	struct group_copies before = groups_copy(mcast);
	if (mcast)
		mcast_install(mcast, preview->plan->policy);
	struct group_copies after = groups_copy(mcast);
	each (group, before) {
		const struct group_copy *next = group_copies_find(after, group);
		if (next)
			compare_group(preview, group, next, list);
		else
			array_add(list, group_change(preview, group, "removed", json_array(), true));
	}
	each (group, after)
		if (!group_copies_find(before, group))
			array_add(list, group_change(preview, group, "created", json_array(), false));
	group_copies_free(before);
	group_copies_free(after);
}

/* A request carries each file's bytes in base64, since JSON holds only text. */
static struct policy *policy_in(const json_t *request, struct diags *diags)
{
	struct arena arena = {};
	struct source *sources = arena_alloc(&arena, count_at(request, "files"), sizeof *sources);
	each_json (file, request, "files") {
		const char *encoded = text_at(file, "base64");
		uint8_t *text = arena_alloc(&arena, strlen(encoded) + 1, 1);
		struct source *source = &sources[file_index];
		*source = (struct source){ .name = text_at(file, "name"), .text = (char *)text };
		struct base64_decode_ctx decoder;
		base64_decode_init(&decoder);
		if (!base64_decode_update(&decoder, &source->length, text, strlen(encoded), encoded))
			source->length = 0;
	}
	struct policy *policy = policy_parse(sources, count_at(request, "files"), diags);
	arena_free(&arena);
	return policy;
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

enum exit_status report_preview(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct policy *policy = policy_in(request, diags);
	if (!policy)
		return EXIT_NO;
	struct plan *plan =
		plan_build(&(struct plan_inputs){ .fabric = site->fabric, .policy = policy, .ledger = site->ledger });
	policy_check_reload(site->policy, policy, diags);
	if (site->mcast)
		mcast_check_reload(site->mcast, plan, diags);
	diags_append(diags, &plan->findings);
	if (site->live)
		try_keys(policy, diags);
	bool accepted = !diags->errors;

	struct preview preview = { site, plan, flag_at(request, "in_full") };
	object_put(result, "accepted", accepted, "files", files_json(policy), "limits_assumed",
		   site->fabric->limits_assumed);
	add_key_changes(&preview, result);
	object_put(result, "reach", preview_reach(&preview));
	add_service_levels(&preview, array_at(result, "service_levels"));
	add_qos_ends(&preview, array_at(result, "qos_ends"));
	add_settings(&preview, array_at(result, "settings"));
	change_links(&preview, array_at(result, "links"));
	change_groups(&preview, array_at(result, "groups"));
	plan_free((struct plan *)site->plan);
	policy_free((struct policy *)site->policy);
	site->plan = plan;
	site->policy = policy;
	return accepted ? EXIT_FINE : EXIT_NO;
}
