/*
 * fabric.h - the subnet as it is known: nodes, cables, what their tables hold, and what was assigned to them.
 *
 * A node is a switch, or one port of an adapter or router; so it has exactly one end port, port GUID and base LID.
 * Discovery fills a fabric from SMPs, and `policysm` from a topology file. Only the engine changes a live one. While
 * it has a plan or routes being computed beside it, it changes none of what those read: nodes, cables, names,
 * PortInfo, P_Key tables, unicast tables and assignments.
 *
 * A node that leaves the fabric is freed, after the SA and multicast have been told, and its id is used again.
 */
#pragma once
#include "base/lookup.h"
#include "base/mem.h"
#include "base/text.h"
#include "wire/units.h"

constexpr size_t DESCRIPTION_SIZE = 64;
constexpr size_t NODE_INFO_SIZE = 40;
constexpr size_t SWITCH_INFO_SIZE = 20;
constexpr size_t MAX_NODES = 0x10000;

enum node_type : uint8_t { NODE_ADAPTER = 1, NODE_SWITCH, NODE_ROUTER };

/* Why a link that is up has no peer. */
enum far_fault : uint8_t { FAR_FINE, FAR_SILENT, FAR_DOWN, FAR_INVALID, FAR_DUPLICATE, FAR_TOO_DISTANT };

struct port {
	struct node *node;
	struct port *peer; /* null unless the link is up and its far end has answered */
	struct node *neighbour; /* the peer's node, or null: following routes takes a cache miss less for it */
	uint8_t number;

	/* Decoded from `info` by port_set_info. A base port 0 counts as Active, with the largest MTU and rate. */
	enum link_state state;
	enum link_width width;
	enum link_speed speed;
	uint8_t mtu, rate; /* NeighborMTU, and the code of width x speed */

	bool drained, disabled; /* as the plan in force has it */
	bool flapping, stuck; /* routes avoid a link that comes and goes, or would not go Active */
	enum far_fault left_out;

	uint16_t *pkeys; /* what its table holds: port_pkey_room slots, in host order; null until read */
	uint8_t info[IB_SMP_DATA_SIZE]; /* PortInfo */
};

/* 32 MLIDs by 16 ports of a multicast table: what the switch holds, and what the trees ask of it. */
struct mft_block {
	uint16_t held[MFT_BLOCK], planned[MFT_BLOCK];
	uint16_t goal[MFT_BLOCK]; /* the engine's copy of `planned`, which stands still during a round */
};

/* After a takeover, how the keys that a port was running with compare with the policy. */
enum found_keys : uint8_t { FOUND_UNKNOWN, FOUND_AGREEING, FOUND_DIFFERING, FOUND_DIFFERING_AND_MOVED };

/* What the plan in force gives an end port. It points into that plan, and is zero for a node that is newer. */
struct assignment {
	uint16_t lid; /* 0 if none could be found */
	uint8_t lmc;
	uint16_t first_key; /* the one for index 0 */
	list(const uint16_t) keys; /* with membership bits, by ascending base, limited before full */
	uint32_t spent_slots; /* a bit for each slot of its table that holds a key, or did lately */
	const uint64_t *qos_ends; /* the ends of QoS rules that it is at, by qos_end_bit. Null if none */
	const char *name; /* what selectors and messages call it: the admin's name, the pinned one, or its own */
	const char *name_held; /* a description that differs from `name`, and waits for accept-names; or null */
	enum found_keys found;
	bool name_is_placeholder;
};

/* SMInfo as last heard from a port with IsSM. */
struct manager {
	bool answered, knows_key;
	enum sm_state state;
	uint8_t priority;
	uint32_t activity;
};

struct node {
	uint32_t id; /* its place in fabric->nodes */
	enum node_type type;
	uint8_t port_count; /* NumPorts */
	uint64_t guid; /* of the end port */
	uint64_t node_guid, system_guid;
	struct assignment assigned;

	bool serving; /* its LID, keys and routes are in place: the SA may show it */
	bool silent; /* it has stopped answering SMPs; its cables may still carry traffic */
	bool refusing; /* a switch that does not take its tables, which routes go around */
	bool drained; /* a switch that the plan in force takes out of the routes */
	bool has_links_out; /* that plan drains or disables it, or a port of it */
	bool latecomer; /* it was away, or apart from the rest, when this SM became master */
	bool must_rejoin; /* the engine owes it a ClientReregister */
	bool touched; /* see fabric_touch */
	struct manager manager;

	/* Switches only. */
	uint32_t switch_index; /* its place in fabric->switches, which changes when another leaves */
	uint8_t switch_info[SWITCH_INFO_SIZE];
	list(uint8_t) lft; /* what it holds and uses, by LID; it drops LIDs past the end */
	list(struct mft_block *) mft; /* by block x positions + position; null where all zero */

	/* Alias GUIDs by slot, as the SA granted them, and a bit for each block that the engine has yet to write. */
	list(uint64_t) aliases;
	uint32_t alias_blocks_due;

	char description[DESCRIPTION_SIZE + 1]; /* cleaned by text_clean */
	uint8_t raw_description[DESCRIPTION_SIZE], node_info[NODE_INFO_SIZE];

	struct progress *progress; /* the engine's own notes; null offline */
	struct port ports[]; /* the end port first; a switch's others follow by number */
};

struct fabric {
	vec(struct node *) nodes; /* by id, with nulls for free ids */
	vec(struct node *) switches;
	size_t node_count;
	struct node *local; /* the SM's own port; offline, null */
	vec(struct node *) touched;
	bool limits_assumed; /* it came from a text that does not give table sizes, MTUs and VLs */

	struct lookup by_guid;
	struct node **by_lid;
	vec(uint32_t) free_ids;
};

[[nodiscard]] struct fabric *fabric_new();
void fabric_free(struct fabric *fabric);

/* Adds the node that this NodeInfo describes. Null if it is malformed, its port GUID is taken, or past MAX_NODES. */
[[nodiscard]] struct node *fabric_add(struct fabric *fabric, const uint8_t node_info[NODE_INFO_SIZE]);
void fabric_remove(struct fabric *fabric, struct node *node);
struct node *fabric_by_guid(const struct fabric *fabric, uint64_t port_guid);

/* By any LID of its assigned range. */
static inline struct node *fabric_by_lid(const struct fabric *fabric, unsigned lid)
{
	return lid <= LID_MAX ? fabric->by_lid[lid] : nullptr;
}

/* Nodes lie apart in memory, and a walk over a large fabric would spend its time waiting for each. */
static inline struct node *node_in_walk(const struct fabric *fabric, struct node *const *entry)
{
	constexpr ptrdiff_t AHEAD = 8;
	if (fabric->nodes.at + fabric->nodes.count - entry > AHEAD && entry[AHEAD]) {
		__builtin_prefetch(entry[AHEAD]);
		__builtin_prefetch(&entry[AHEAD]->serving);
		__builtin_prefetch(entry[AHEAD]->description);
		__builtin_prefetch(entry[AHEAD]->ports);
	}
	return *entry;
}

/* Visits the nodes by id. None may be added meanwhile, and `break` only goes on to the next. */
#define each_node(item, fabric) \
	each (item##_entry, (fabric)->nodes) \
		for (struct node *item = node_in_walk(fabric, item##_entry); item; item = nullptr)

/* Replaces a node's assignment and keeps the LID index right. */
void fabric_assign(struct fabric *fabric, struct node *node, const struct assignment *assignment);
/* Tells the engine that this node may need writing to. */
void fabric_touch(struct fabric *fabric, struct node *node);

/* Cables two ports together, uncabling each from any other. */
void port_connect(struct port *a, struct port *b);
void port_disconnect(struct port *port);
/* Stores a PortInfo and decodes it. A switch's port 0 goes first, after SwitchInfo: it has the capabilities. */
void port_set_info(struct port *port, const uint8_t info[IB_SMP_DATA_SIZE]);
/* Slots in its P_Key table: PartitionCap for an end port, PartitionEnforcementCap for the others. */
size_t port_pkey_room(const struct port *port);
/* Completes "... is up, but". */
const char *far_fault_text(enum far_fault fault);
/* The strongest key with this base that its table holds, or 0; and a key's index there, or -1. */
uint16_t port_key(const struct port *port, uint16_t pkey);
int port_key_index(const struct port *port, uint16_t key);
/* Whether it is cabled, or an enhanced port 0. */
bool port_has_link(const struct port *port);
/* `port 7 of "leaf01" (0x...)`, or for an adapter as node_label. */
struct label port_label(const struct port *port);

static inline bool node_is_switch(const struct node *node)
{
	return node->type == NODE_SWITCH;
}

/* How many entries `ports` has. */
static inline unsigned node_port_slots(const struct node *node)
{
	return node_is_switch(node) ? node->port_count + 1U : 1;
}

#define each_port(port, node) \
	for (typeof(&(node)->ports[0]) port = (node)->ports; port < (node)->ports + node_port_slots(node); port++)

static inline const uint16_t *pkey_from(const uint16_t *slot, const uint16_t *end)
{
	while (slot != end && !(*slot & PKEY_BASE))
		slot++;
	return slot;
}

/* Visits by pointer the slots of a port's P_Key table that hold a key. A table that is unread holds none. */
#define each_pkey(key, port) \
	for (const uint16_t *key##_end = (port)->pkeys ? (port)->pkeys + port_pkey_room(port) : nullptr, \
			    *key = pkey_from((port)->pkeys, key##_end); \
	     key != key##_end; key = pkey_from(key + 1, key##_end))

static inline bool port_is_end(const struct port *port)
{
	return port == port->node->ports;
}

/* Whether it is one end of a cable between two switches. */
static inline bool port_is_trunk(const struct port *port)
{
	return port->peer && node_is_switch(port->node) && node_is_switch(port->peer->node);
}

static inline uint8_t node_route(const struct node *node, unsigned lid)
{
	return lid < node->lft.count ? node->lft.at[lid] : NO_ROUTE;
}

/* The port with this number, or null. */
struct port *node_port(const struct node *node, unsigned number);
void node_set_description(struct node *node, const void *raw, size_t length);
/* The LID and the SM's LID that its end port showed last, whatever it is assigned. */
uint16_t node_held_lid(const struct node *node);
uint16_t node_master_lid(const struct node *node);
/* A slot of its GUID table, or 0 if that is free. Slot 0 is the port's own GUID. */
uint64_t node_guid_in(const struct node *node, size_t slot);
uint32_t node_capabilities(const struct node *node);
uint16_t node_capabilities2(const struct node *node);
/* A SHARP aggregation node: an adapter inside a switch, with that switch's system image GUID. */
bool node_is_aggregation(const struct node *node);
/* Its assigned name, or else its description. */
const char *node_name(const struct node *node);
/* `"node01 HCA-1" (0x0002c90300100001)` */
struct label node_label(const struct node *node);

/* The strongest key with this base in an assignment, or null. Its limited twin, if any, comes just before it. */
const uint16_t *assignment_key(const struct assignment *assignment, uint16_t pkey);
/* The strongest key with this base that is assigned to the node, or 0. */
uint16_t node_key(const struct node *node, uint16_t pkey);
/* Whether these two can talk with this P_Key: both hold it, and one as a full member. */
bool nodes_match_on(const struct node *a, const struct node *b, uint16_t pkey);
/* A P_Key base on which they can talk, a's index 0 for choice; or 0. */
uint16_t nodes_common_key(const struct node *a, const struct node *b);

static inline unsigned node_mft_positions(const struct node *node)
{
	return node->port_count / MFT_PORTS + 1;
}

/* A switch's block for MLIDs from MLID_FIRST + 32 x block. The first may give null; the second makes it. */
struct mft_block *node_mft_find(const struct node *node, unsigned block, unsigned position);
struct mft_block *node_mft_make(struct node *node, unsigned block, unsigned position);
