#include "report/census.h"

#include "topology/names.h"

const char *const role_names[NODE_ROLES] = { "host", "switch", "router", "aggregation_node" };
const char *const sm_state_names[SM_MASTER + 1] = { "not_active", "discovering", "standby", "master" };
const char *const membership_names[MEMBER_BOTH + 1] = { "none", "limited", "full", "both" };

int nodes_compare(const struct node *a, const struct node *b)
{
	return strverscmp(node_name(a), node_name(b)) ?: compare_numbers(a->guid, b->guid);
}

static int by_name(const void *left, const void *right)
{
	return nodes_compare(*(const struct node *const *)left, *(const struct node *const *)right);
}

void nodes_sort(struct node_list nodes)
{
	put_in_order(nodes, by_name);
}

enum node_role node_role(const struct node *node)
{
	if (node->type != NODE_ADAPTER)
		return node_is_switch(node) ? ROLE_SWITCH : ROLE_ROUTER;
	return node_is_aggregation(node) ? ROLE_AGGREGATION_NODE : ROLE_HOST;
}

bool port_names_cable(const struct port *port)
{
	const struct node *near = port->node, *far = port->neighbour;
	if (!far || node_is_switch(near) != node_is_switch(far))
		return far && node_is_switch(near);
	return near == far ? port->number < port->peer->number : near->guid < far->guid;
}

bool cable_is_drained(const struct port *port)
{
	return port->peer && (port->drained || port->peer->drained) && !port->node->drained &&
	       !port->neighbour->drained;
}

bool cable_is_disabled(const struct port *port)
{
	return port->disabled || (port->peer && port->peer->disabled);
}

struct label port_brief(const struct port *port)
{
	return label_format("%s port %u", node_brief(port->node, &port->node->assigned).text, port->number);
}

enum member_kind membership_in(const struct assignment *assignment, uint16_t pkey)
{
	const uint16_t *key = assignment_key(assignment, pkey);
	if (!key || !(*key & PKEY_FULL))
		return key ? MEMBER_LIMITED : MEMBER_NONE;
	return key > assignment->keys.at && key[-1] == (*key & PKEY_BASE) ? MEMBER_BOTH : MEMBER_FULL;
}

struct members *members_gather(const struct site *site)
{
	struct members *all = xcalloc(site->policy->partitions.count, sizeof *all);
	each_node (node, site->fabric) {
		each (key, node->assigned.keys) {
			const struct partition *partition = policy_partition(site->policy, *key);
			if (!partition || *key != node_key(node, *key))
				continue;
			struct members *members = &all[partition - site->policy->partitions.at];
			struct node_list *list = *key & PKEY_FULL ? &members->full : &members->limited;
			vec_push(list, node);
		}
	}
	return all;
}

void members_free(const struct site *site, struct members *members)
{
	for (size_t i = 0; i < site->policy->partitions.count; i++) {
		free(members[i].full.at);
		free(members[i].limited.at);
	}
	free(members);
}

json_t *nodes_json(const struct plan *plan, struct node_list nodes, size_t width)
{
	scoped struct node_list hosts = {};
	each (node, nodes)
		if (!node_is_in_switch(*node))
			vec_push(&hosts, *node);
	struct node_list named = hosts.count ? hosts : nodes;
	scoped char *names = nodes_fold_as(plan ? plan->ports.at : nullptr, named.at, named.count, width);
	size_t rest = nodes.count - named.count;
	return object_of("count", nodes.count, "names",
			 taken_json(text_format(rest ? "%s, and %zu in switches" : "%s", names, rest)));
}

static int by_mgid(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct gid));
}

struct group_copies groups_copy(const struct mcast *mcast)
{
	struct group_copies groups = {};
	each_group (group, mcast) {
		struct node_list members = {};
		each (member, group->members)
			vec_push(&members, member->node);
		vec_push(&groups, (struct group_copy){ group->record, group->configured, members });
	}
	put_in_order(groups, by_mgid);
	return groups;
}

const struct group_copy *group_copies_find(struct group_copies groups, const struct group_copy *like)
{
	return groups.count ? bsearch(like, groups.at, groups.count, sizeof *like, by_mgid) : nullptr;
}

void group_copies_free(struct group_copies groups)
{
	each (group, groups)
		free(group->members.at);
	free(groups.at);
}
