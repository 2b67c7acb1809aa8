#include "report/census.h"

#include "mcast/groups.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

const char *const role_names[NODE_ROLES] = { "host", "switch", "router", "aggregation_node" };
const char *const sm_state_names[SM_MASTER + 1] = { "not_active", "discovering", "standby", "master" };

int nodes_compare(const void *left, const void *right)
{
	const struct node *a = *(const struct node *const *)left, *b = *(const struct node *const *)right;
	return strverscmp(node_name(a), node_name(b)) ?: (a->guid > b->guid) - (a->guid < b->guid);
}

struct node_list nodes_in_order(const struct fabric *fabric)
{
	struct node_list nodes = {};
	each (node, fabric->nodes)
		if (*node)
			vec_push(&nodes, *node);
	if (nodes.count)
		qsort(nodes.at, nodes.count, sizeof *nodes.at, nodes_compare);
	return nodes;
}

enum node_role node_role(const struct node *node)
{
	if (node->type != NODE_ADAPTER)
		return node_is_switch(node) ? ROLE_SWITCH : ROLE_ROUTER;
	return node_is_aggregation(node) ? ROLE_AGGREGATION_NODE : ROLE_HOST;
}

bool node_runs_sm(const struct site *site, const struct node *node)
{
	return node == site->fabric->local || node_capabilities(node) & CAP_IS_SM;
}

bool port_names_cable(const struct port *port)
{
	const struct port *far = port->peer;
	if (!far || node_is_switch(port->node) != node_is_switch(far->node))
		return far && node_is_switch(port->node);
	return port->node == far->node ? port->number < far->number : port->node->guid < far->node->guid;
}

struct census census_take(const struct site *site)
{
	struct census census = {};
	each (node, site->fabric->nodes) {
		if (!*node)
			continue;
		census.nodes[node_role(*node)]++;
		each_port (port, *node)
			census.cables += port_names_cable(port);
	}
	for (size_t slot = 0; site->mcast && slot < mcast_slots(site->mcast); slot++) {
		const struct group *group = mcast_at(site->mcast, slot);
		census.groups += group != nullptr;
		census.memberships += group ? group->members.count : 0;
	}
	return census;
}

struct members *members_gather(const struct site *site)
{
	struct members *all = xcalloc(site->policy->partitions.count, sizeof *all);
	struct node_list nodes = nodes_in_order(site->fabric);
	each (node, nodes) {
		each (key, (*node)->assigned.keys) {
			const struct partition *partition = policy_partition(site->policy, *key);
			if (!partition || *key != node_key(*node, *key))
				continue;
			struct members *members = &all[partition - site->policy->partitions.at];
			struct node_list *list = *key & PKEY_FULL ? &members->full : &members->limited;
			vec_push(list, *node);
		}
	}
	free(nodes.at);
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

struct label policy_digest(const struct policy *policy)
{
	if (policy->sources.count == 1)
		return label_format("%s", policy->sources.at->digest);
	struct sha256_ctx hash;
	sha256_init(&hash);
	each (source, policy->sources)
		sha256_update(&hash, 2 * SHA256_DIGEST_SIZE + 1,
			      (const uint8_t *)label_format("%64s\n", source->digest).text);
	uint8_t digest[SHA256_DIGEST_SIZE];
	sha256_digest(&hash, sizeof digest, digest);
	struct label hex = {};
	base16_encode_update(hex.text, sizeof digest, digest);
	return hex;
}
