#include "topology/fabric.h"

struct fabric *fabric_new()
{
	struct fabric *fabric = xcalloc(1, sizeof *fabric);
	fabric->by_lid = xcalloc(LID_MAX + 1, sizeof *fabric->by_lid);
	return fabric;
}

static void node_free(struct node *node)
{
	each_port (port, node)
		free(port->pkeys);
	each (block, node->mft)
		free(*block);
	free(node->mft.at);
	free(node->lft.at);
	free(node->aliases.at);
	free(node->progress);
	free(node);
}

void fabric_free(struct fabric *fabric)
{
	if (!fabric)
		return;
	lookup_free(&fabric->by_guid);
	each_node (node, fabric)
		node_free(node);
	vec_free(&fabric->nodes);
	vec_free(&fabric->switches);
	vec_free(&fabric->touched);
	vec_free(&fabric->free_ids);
	free(fabric->by_lid);
	free(fabric);
}

static bool is_well_formed(const uint8_t *info)
{
	unsigned type = field_get(info, IB_NODE_TYPE_F), ports = field_get(info, IB_NODE_NPORTS_F);
	unsigned entry = field_get(info, IB_NODE_LOCAL_PORT_F);
	return type >= NODE_ADAPTER && type <= NODE_ROUTER && ports && ports < NO_ROUTE && entry <= ports &&
	       (entry || type == NODE_SWITCH) && field_get64(info, IB_NODE_GUID_F) &&
	       field_get64(info, IB_NODE_PORT_GUID_F);
}

struct node *fabric_add(struct fabric *fabric, const uint8_t node_info[NODE_INFO_SIZE])
{
	struct node head = {
		.type = field_get(node_info, IB_NODE_TYPE_F),
		.port_count = field_get(node_info, IB_NODE_NPORTS_F),
		.guid = field_get64(node_info, IB_NODE_PORT_GUID_F),
		.node_guid = field_get64(node_info, IB_NODE_GUID_F),
		.system_guid = field_get64(node_info, IB_NODE_SYSTEM_GUID_F),
	};
	if (!is_well_formed(node_info) || fabric->node_count == MAX_NODES || fabric_by_guid(fabric, head.guid))
		return nullptr;

	struct node *node = xcalloc(1, sizeof head + node_port_slots(&head) * sizeof *node->ports);
	*node = head;
	memcpy(node->node_info, node_info, NODE_INFO_SIZE);
	each_port (port, node) {
		port->node = node;
		port->number = node_is_switch(node) ? port - node->ports : field_get(node_info, IB_NODE_LOCAL_PORT_F);
	}

	if (!fabric->free_ids.count) {
		vec_push(&fabric->free_ids, fabric->nodes.count);
		vec_push(&fabric->nodes, nullptr);
	}
	node->id = fabric->free_ids.at[--fabric->free_ids.count];
	fabric->nodes.at[node->id] = node;
	fabric->node_count++;
	if (node_is_switch(node)) {
		node->switch_index = fabric->switches.count;
		vec_push(&fabric->switches, node);
	}
	lookup_add(&fabric->by_guid, node->guid, node->id);
	return node;
}

void fabric_remove(struct fabric *fabric, struct node *node)
{
	each_port (port, node)
		port_disconnect(port);
	fabric_assign(fabric, node, &(struct assignment){});
	for (size_t i = 0; node->touched && i < fabric->touched.count; i++) {
		if (fabric->touched.at[i] == node) {
			fabric->touched.at[i] = fabric->touched.at[--fabric->touched.count];
			break;
		}
	}
	if (node_is_switch(node)) {
		struct node *last = fabric->switches.at[--fabric->switches.count];
		last->switch_index = node->switch_index;
		fabric->switches.at[last->switch_index] = last;
	}
	if (fabric->local == node)
		fabric->local = nullptr;
	lookup_remove(&fabric->by_guid, node->id);
	fabric->nodes.at[node->id] = nullptr;
	fabric->node_count--;
	vec_push(&fabric->free_ids, node->id);
	node_free(node);
}

struct node *fabric_by_guid(const struct fabric *fabric, uint64_t port_guid)
{
	uint32_t id = lookup_find(&fabric->by_guid, port_guid);
	return id == NOWHERE ? nullptr : fabric->nodes.at[id];
}

static unsigned lids_end(const struct assignment *assignment)
{
	return assignment->lid ? MIN(assignment->lid + (1U << assignment->lmc), LID_MAX + 1) : 0;
}

void fabric_assign(struct fabric *fabric, struct node *node, const struct assignment *assignment)
{
	for (unsigned lid = node->assigned.lid; lid < lids_end(&node->assigned); lid++)
		if (fabric->by_lid[lid] == node)
			fabric->by_lid[lid] = nullptr;
	node->assigned = *assignment;
	for (unsigned lid = assignment->lid; lid < lids_end(assignment); lid++)
		fabric->by_lid[lid] = node;
}

void fabric_touch(struct fabric *fabric, struct node *node)
{
	if (!node->touched)
		vec_push(&fabric->touched, node);
	node->touched = true;
}
