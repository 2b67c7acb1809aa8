/* Facts about one node or port. */
#include "topology/fabric.h"

#include <inttypes.h>

void port_disconnect(struct port *port)
{
	if (!port->peer)
		return;
	port->peer->neighbour = port->neighbour = nullptr;
	port->peer->peer = nullptr;
	port->peer = nullptr;
}

void port_connect(struct port *a, struct port *b)
{
	port_disconnect(a);
	port_disconnect(b);
	a->peer = b;
	b->peer = a;
	a->neighbour = b->node;
	b->neighbour = a->node;
}

static enum link_speed active_speed(const struct port *port)
{
	if (node_capabilities2(port->node) & CAP2_EXTENDED_SPEEDS2 &&
	    (port->info[SPEED2_BYTE] & SPEED2_MASK) == SPEED2_XDR)
		return SPEED_XDR;
	unsigned extended = field_get(port->info, IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
	if (extended && node_capabilities(port->node) & CAP_EXTENDED_SPEEDS)
		return extended * SPEED_FDR;
	return field_get(port->info, IB_PORT_LINK_SPEED_ACTIVE_F);
}

void port_set_info(struct port *port, const uint8_t info[IB_SMP_DATA_SIZE])
{
	memmove(port->info, info, sizeof port->info);
	unsigned state = field_get(info, IB_PORT_STATE_F), mtu = field_get(info, IB_PORT_NEIGHBOR_MTU_F);
	port->state = MAX(LINK_DOWN, MIN(state, LINK_ACTIVE)); /* 5, ActiveDefer, is Active riding out an error */
	port->width = field_get(info, IB_PORT_LINK_WIDTH_ACTIVE_F);
	port->speed = active_speed(port);
	port->mtu = MAX(1, MIN(mtu, MTU_MAX));
	port->rate = rate_of_link(port->width, port->speed);
	if (!port->number && !field_get(port->node->switch_info, IB_SW_ENHANCED_PORT0_F)) {
		port->state = LINK_ACTIVE;
		port->mtu = MTU_MAX;
		port->rate = RATE_FASTEST;
	}
}

/* Planning asks this of every port, and libibmad would take longer to get a field than all else together. */
size_t port_pkey_room(const struct port *port)
{
	enum { PARTITION_CAP = 28, PARTITION_ENFORCEMENT_CAP = 14 };
	const uint8_t *bytes = port_is_end(port) ? &port->node->node_info[PARTITION_CAP]
						 : &port->node->switch_info[PARTITION_ENFORCEMENT_CAP];
	return bytes[0] << 8 | bytes[1];
}

uint16_t port_key(const struct port *port, uint16_t pkey)
{
	uint16_t strongest = 0;
	each_pkey (held, port)
		if (!((*held ^ pkey) & PKEY_BASE))
			strongest = MAX(strongest, *held);
	return strongest;
}

int port_key_index(const struct port *port, uint16_t key)
{
	each_pkey (held, port)
		if (*held == key)
			return held - port->pkeys;
	return -1;
}

bool port_has_link(const struct port *port)
{
	return port->number ? port->peer != nullptr : field_get(port->node->switch_info, IB_SW_ENHANCED_PORT0_F);
}

struct label port_label(const struct port *port)
{
	struct label node = node_label(port->node);
	return node_is_switch(port->node) ? label_format("port %u of %s", port->number, node.text) : node;
}

struct port *node_port(const struct node *node, unsigned number)
{
	const struct port *port = node->ports;
	if (node_is_switch(node) && number <= node->port_count)
		port += number;
	return port->number == number ? (struct port *)port : nullptr;
}

void node_set_description(struct node *node, const void *raw, size_t length)
{
	memset(node->raw_description, 0, DESCRIPTION_SIZE);
	memcpy(node->raw_description, raw, MIN(length, DESCRIPTION_SIZE));
	text_clean(node->description, node->raw_description, DESCRIPTION_SIZE);
}

uint16_t node_held_lid(const struct node *node)
{
	return field_get(node->ports->info, IB_PORT_LID_F);
}

uint16_t node_master_lid(const struct node *node)
{
	return field_get(node->ports->info, IB_PORT_SMLID_F);
}

uint64_t node_guid_in(const struct node *node, size_t slot)
{
	return !slot ? node->guid : slot < node->aliases.count ? node->aliases.at[slot] : 0;
}

uint32_t node_capabilities(const struct node *node)
{
	return field_get(node->ports->info, IB_PORT_CAPMASK_F);
}

uint16_t node_capabilities2(const struct node *node)
{
	return node_capabilities(node) & CAP_MASK2 ? field_get(node->ports->info, IB_PORT_CAPMASK2_F) : 0;
}

bool node_is_aggregation(const struct node *node)
{
	const struct port *peer = node->ports->peer;
	return node->type == NODE_ADAPTER && peer && node_is_switch(peer->node) && node->system_guid &&
	       node->system_guid == peer->node->system_guid;
}

const char *node_name(const struct node *node)
{
	return node->assigned.name ? node->assigned.name : node->description;
}

struct label node_label(const struct node *node)
{
	const char *name = *node_name(node) ? node_name(node) : node->description; /* its first name may be held */
	return label_format("\"%.100s\" (0x%016" PRIx64 ")", name, node->guid);
}

const uint16_t *assignment_key(const struct assignment *assignment, uint16_t pkey)
{
	const uint16_t *keys = assignment->keys.at;
	size_t after = first_where(key, assignment->keys, (*key & PKEY_BASE) > (pkey & PKEY_BASE));
	return after && !((keys[after - 1] ^ pkey) & PKEY_BASE) ? &keys[after - 1] : nullptr;
}

uint16_t node_key(const struct node *node, uint16_t pkey)
{
	const uint16_t *key = assignment_key(&node->assigned, pkey);
	return key ? *key : 0;
}

bool nodes_match_on(const struct node *a, const struct node *b, uint16_t pkey)
{
	uint16_t ours = node_key(a, pkey), theirs = node_key(b, pkey);
	return ours && theirs && (ours | theirs) & PKEY_FULL;
}

uint16_t nodes_common_key(const struct node *a, const struct node *b)
{
	if (nodes_match_on(a, b, a->assigned.first_key))
		return a->assigned.first_key & PKEY_BASE;
	const struct node *fewer = a->assigned.keys.count < b->assigned.keys.count ? a : b;
	each (key, fewer->assigned.keys)
		if (nodes_match_on(a, b, *key))
			return *key & PKEY_BASE;
	return 0;
}

struct mft_block *node_mft_find(const struct node *node, unsigned block, unsigned position)
{
	size_t index = block * node_mft_positions(node) + position;
	return index < node->mft.count ? node->mft.at[index] : nullptr;
}

struct mft_block *node_mft_make(struct node *node, unsigned block, unsigned position)
{
	size_t count = (size_t)(block + 1) * node_mft_positions(node),
	       index = block * node_mft_positions(node) + position;
	if (count > node->mft.count) {
		node->mft.at = xresize(node->mft.at, node->mft.count, count, sizeof *node->mft.at);
		node->mft.count = count;
	}
	if (!node->mft.at[index])
		node->mft.at[index] = xcalloc(1, sizeof(struct mft_block));
	return node->mft.at[index];
}

const char *far_fault_text(enum far_fault fault)
{
	static const char *const texts[] = {
		[FAR_SILENT] = "its far end does not answer",
		[FAR_DOWN] = "the port at its far end is not",
		[FAR_INVALID] = "its far end gives a NodeInfo that is not valid",
		[FAR_DUPLICATE] = "its far end has a duplicate GUID",
		[FAR_TOO_DISTANT] = "its far end is more than 63 hops away",
	};
	return texts[fault];
}
