/* The records that describe the fabric: nodes, ports, links, managers, and the tables that they hold. */
#include "plan/qos.h"
#include "sa/query.h"

/* One block of a table. A VLArb record has its port and block in `first` and `second`. */
struct block_record {
	__be16 lid;
	union {
		__be16 block;
		struct {
			uint8_t first, second;
		};
	};
	uint8_t port, reserved[3], bytes[64];
};

/* The numbers up to `end` that can match a component, which saves offering the rest. */
static struct span span_of(const struct query *query, unsigned component, unsigned asked, size_t end)
{
	return query_has(query, component) ? (struct span){ asked, MIN(asked + 1, end) } : (struct span){ 0, end };
}

static __be16 lid_of(const struct node *node)
{
	return htobe16(node->assigned.lid);
}

struct node_record {
	__be16 lid, reserved;
	uint8_t info[NODE_INFO_SIZE], description[DESCRIPTION_SIZE], padding[4];
};

static void offer_node(struct query *query, const struct node *node)
{
	struct node_record record = { .lid = lid_of(node) };
	memcpy(record.info, node->node_info, sizeof record.info);
	memcpy(record.description, node->raw_description, sizeof record.description);
	query_offer(query, &record);
}

static const struct field node_fields[] = {
	FIELD("LID", 16, MATCH_LID),
	RESERVED(16),
	FIELD("BaseVersion", 8),
	FIELD("ClassVersion", 8),
	FIELD("NodeType", 8),
	FIELD("NumPorts", 8),
	FIELD("SystemImageGUID", 64),
	FIELD("NodeGUID", 64),
	FIELD("PortGUID", 64, MATCH_GUID),
	FIELD("PartitionCap", 16),
	FIELD("DeviceID", 16),
	FIELD("Revision", 32),
	FIELD("LocalPortNum", 8),
	FIELD("VendorID", 24),
	FIELD("NodeDescription", 512, MATCH_TEXT),
	{},
};

const struct record_kind node_records = {
	RECORD("NodeRecord", UMAD_SA_ATTR_NODE_REC, struct node_record),
	.fields = node_fields,
	.of_node = offer_node,
};

struct port_record {
	__be16 lid;
	uint8_t port, options, info[IB_SMP_DATA_SIZE], padding[4];
};

enum { PORT_NUMBER = 1, PORT_OPTIONS = 2, KNOWS_EXTENDED_SPEEDS = 0x80 };

/* A client that knows only the old speed fields is told of the fastest speed that those can hold. */
static void add_qdr(uint8_t *info)
{
	enum { SUPPORTED = 32, ACTIVE_AND_ENABLED = 35 }; /* as bytes, since a whole table has many */
	info[SUPPORTED] |= SPEED_QDR << 4;
	info[ACTIVE_AND_ENABLED] |= SPEED_QDR << 4 | SPEED_QDR;
}

static void offer_port(struct query *query, const struct port *port)
{
	const struct port_record *asked = query_data(query);
	struct port_record record = { .lid = lid_of(port->node),
				      .port = port->number,
				      .options = query_has(query, PORT_OPTIONS) ? asked->options : 0 };
	memcpy(record.info, port->info, sizeof record.info);
	if (port->speed >= SPEED_FDR && !(record.options & KNOWS_EXTENDED_SPEEDS))
		add_qdr(record.info);
	/* Here the number of an adapter's port counts too. */
	if (!query_has(query, PORT_NUMBER) || asked->port == port->number)
		query_offer(query, &record);
}

static const struct field port_fields[] = {
	FIELD("EndportLID", 16, MATCH_LID),
	FIELD("PortNum", 8, MATCH_PORT),
	FIELD("Options", 8, MATCH_ANY),
	FIELD("M_Key", 64, .shown_to = KNOWS_SECRET),
	FIELD("GidPrefix", 64),
	FIELD("LID", 16, MATCH_LID),
	FIELD("MasterSMLID", 16),
	FIELD("CapabilityMask", 32, MATCH_CAPABILITIES),
	FIELD("DiagCode", 16),
	FIELD("M_KeyLeasePeriod", 16),
	FIELD("LocalPortNum", 8),
	FIELD("LinkWidthEnabled", 8),
	FIELD("LinkWidthSupported", 8),
	FIELD("LinkWidthActive", 8),
	FIELD("LinkSpeedSupported", 4),
	FIELD("PortState", 4),
	FIELD("PortPhysicalState", 4),
	FIELD("LinkDownDefaultState", 4),
	FIELD("M_KeyProtectBits", 2),
	RESERVED(3),
	FIELD("LMC", 3),
	FIELD("LinkSpeedActive", 4),
	FIELD("LinkSpeedEnabled", 4),
	FIELD("NeighborMTU", 4),
	FIELD("MasterSMSL", 4),
	FIELD("VLCap", 4),
	FIELD("InitType", 4),
	FIELD("VLHighLimit", 8),
	FIELD("VLArbitrationHighCap", 8),
	FIELD("VLArbitrationLowCap", 8),
	FIELD("InitTypeReply", 4),
	FIELD("MTUCap", 4),
	FIELD("VLStallCount", 3),
	FIELD("HOQLife", 5),
	FIELD("OperationalVLs", 4),
	FIELD("Enforcement and filters", 1, .repeats = 3),
	FIELD("Violations", 16, .repeats = 2),
	FIELD("GUIDCap", 8),
	FIELD("ClientReregister", 1),
	RESERVED(2),
	FIELD("SubnetTimeOut", 5),
	RESERVED(3),
	FIELD("RespTimeValue", 5),
	FIELD("LocalPhyErrors", 4),
	FIELD("OverrunErrors", 4),
	FIELD("MaxCreditHint", 16),
	RESERVED(8),
	FIELD("LinkRoundTripLatency", 24),
	FIELD("CapabilityMask2", 16, MATCH_CAPABILITIES),
	FIELD("LinkSpeedExtActive", 4),
	FIELD("LinkSpeedExtSupported", 4),
	RESERVED(3),
	FIELD("LinkSpeedExtEnabled", 5),
	{},
};

const struct record_kind port_records = {
	RECORD("PortInfoRecord", UMAD_SA_ATTR_PORT_INFO_REC, struct port_record),
	.fields = port_fields,
	.of_port = offer_port,
};

struct link_record {
	__be16 from_lid;
	uint8_t from_port, to_port;
	__be16 to_lid, padding;
};

enum { LINK_FROM_LID = 0, LINK_TO_LID = 3 };

static void offer_link(struct query *query, const struct port *port)
{
	if (!port->peer || !port->neighbour->serving || !query_sees_port(query, port->peer))
		return;
	bool inward = query_has(query, LINK_TO_LID) && !query_has(query, LINK_FROM_LID);
	const struct port *from = inward ? port->peer : port, *to = from->peer;
	query_offer(query, &(struct link_record){ lid_of(from->node), from->number, to->number, lid_of(to->node), 0 });
}

static const struct field link_fields[] = {
	FIELD("FromLID", 16, MATCH_LID), FIELD("FromPort", 8), FIELD("ToPort", 8), FIELD("ToLID", 16, MATCH_LID), {},
};

const struct record_kind link_records = {
	RECORD("LinkRecord", UMAD_SA_ATTR_LINK_REC, struct link_record),
	.fields = link_fields,
	.of_port = offer_link,
};

struct switch_record {
	__be16 lid, reserved;
	uint8_t info[SWITCH_INFO_SIZE];
};

static void offer_switch(struct query *query, const struct node *node)
{
	struct switch_record record = { .lid = lid_of(node) };
	memcpy(record.info, node->switch_info, sizeof record.info);
	query_offer(query, &record);
}

/* For the records whose other components only narrow what is offered. */
static const struct field lid_field[] = { FIELD("LID", 16, MATCH_LID), {} };

const struct record_kind switch_records = {
	RECORD("SwitchInfoRecord", UMAD_SA_ATTR_SWITCH_INFO_REC, struct switch_record),
	.fields = lid_field,
	.of_node = offer_switch,
	.only_where = node_is_switch,
};

struct manager_record {
	__be16 lid, reserved;
	uint8_t info[28];
};

static bool is_manager(const struct node *node)
{
	return node->manager.answered;
}

/* The SM_Key is never filled in. */
static void offer_manager(struct query *query, const struct node *node)
{
	struct manager_record record = { .lid = lid_of(node) };
	field_set64(record.info, IB_SMINFO_GUID_F, node->guid);
	field_set(record.info, IB_SMINFO_ACT_F, node->manager.activity);
	field_set(record.info, IB_SMINFO_PRIO_F, node->manager.priority);
	field_set(record.info, IB_SMINFO_STATE_F, node->manager.state);
	query_offer(query, &record);
}

static const struct field manager_fields[] = {
	FIELD("LID", 16, MATCH_LID),   RESERVED(16),
	FIELD("GUID", 64, MATCH_GUID), FIELD("SM_Key", 64, MATCH_ANY),
	FIELD("ActCount", 32),	       FIELD("Priority", 4),
	FIELD("SMState", 4),	       {},
};

const struct record_kind manager_records = {
	RECORD("SMInfoRecord", UMAD_SA_ATTR_SM_INFO_REC, struct manager_record),
	.fields = manager_fields,
	.of_node = offer_manager,
	.only_where = is_manager,
};

static void offer_lft(struct query *query, const struct node *node)
{
	enum { BLOCK = 1 };
	const struct block_record *asked = query_data(query);
	struct span blocks = span_of(query, BLOCK, be16toh(asked->block), howmany(node->lft.count, LFT_BLOCK));
	for (size_t block = blocks.first; block < blocks.end; block++) {
		struct block_record record = { .lid = lid_of(node), .block = htobe16(block) };
		memset(record.bytes, NO_ROUTE, LFT_BLOCK);
		memcpy(record.bytes, node->lft.at + block * LFT_BLOCK,
		       MIN(LFT_BLOCK, node->lft.count - block * LFT_BLOCK));
		query_offer(query, &record);
	}
}

const struct record_kind lft_records = {
	RECORD("LinearForwardingTableRecord", UMAD_SA_ATTR_LINEAR_FT_REC, struct block_record),
	.fields = lid_field,
	.of_node = offer_lft,
	.only_where = node_is_switch,
};

/* The blocks up to the highest MLID in use. */
static void offer_mft(struct query *query, const struct node *node)
{
	unsigned room = field_get(node->switch_info, IB_SW_MCAST_FDB_CAP_F);
	unsigned mlids = MIN(room, mcast_top(query->sa->mcast) + 1U - MLID_FIRST);
	unsigned positions = node_mft_positions(node);
	for (unsigned index = 0; index < howmany(mlids, MFT_BLOCK) * positions; index++) {
		unsigned block = index / positions, position = index % positions;
		struct block_record record = { .lid = lid_of(node), .block = htobe16(position << 12 | block) };
		const struct mft_block *masks = node_mft_find(node, block, position);
		if (masks)
			words_swap(record.bytes, masks->held, MFT_BLOCK);
		query_offer(query, &record);
	}
}

static const struct field mft_fields[] = {
	FIELD("LID", 16, MATCH_LID), FIELD("Position", 4), RESERVED(3), FIELD("BlockNum", 9), {},
};

const struct record_kind mft_records = {
	RECORD("MulticastForwardingTableRecord", UMAD_SA_ATTR_MCAST_FT_REC, struct block_record),
	.fields = mft_fields,
	.of_node = offer_mft,
	.only_where = node_is_switch,
};

static void offer_pkeys(struct query *query, const struct port *port)
{
	size_t room = port->pkeys ? port_pkey_room(port) : 0;
	for (size_t first = 0; first < room; first += PKEY_BLOCK) {
		struct block_record record = { .lid = lid_of(port->node),
					       .block = htobe16(first / PKEY_BLOCK),
					       .port = port->number };
		words_swap(record.bytes, port->pkeys + first, MIN(PKEY_BLOCK, room - first));
		query_offer(query, &record);
	}
}

static const struct field pkey_fields[] = {
	FIELD("LID", 16, MATCH_LID),
	FIELD("BlockNum", 16),
	FIELD("PortNum", 8, MATCH_PORT),
	{},
};

const struct record_kind pkey_records = {
	RECORD("P_KeyTableRecord", UMAD_SA_ATTR_PKEY_TABLE_REC, struct block_record),
	.trust = TRUSTED,
	.fields = pkey_fields,
	.of_port = offer_pkeys,
};

/* The tables that the SM writes to a port. All zero where it writes none, since it does not read them. */
static struct port_qos qos_of(struct query *query, const struct port *port)
{
	enum { WORK = 16 };
	const struct policy *policy = query->sa->policy;
	struct port_qos tables = {};
	if (policy->qos.given && port_has_link(port)) {
		qos_compile(policy, port, field_get(port->info, IB_PORT_OPER_VLS_F), &tables);
		query->work += WORK;
	}
	return tables;
}

struct sl2vl_record {
	__be16 lid;
	uint8_t input, output, reserved[4], table[8];
};

static void offer_sl2vl(struct query *query, const struct port *port)
{
	enum { INPUT = 1 };
	const struct sl2vl_record *asked = query_data(query);
	const struct node *node = port->node;
	struct sl2vl_record record = { .lid = lid_of(node), .output = port - node->ports };
	memcpy(record.table, qos_of(query, port).sl2vl, sizeof record.table);
	struct span inputs = span_of(query, INPUT, node_is_switch(node) ? asked->input : 0, node_port_slots(node));
	for (unsigned input = inputs.first; input < inputs.end; input++) {
		record.input = input;
		query_offer(query, &record);
	}
}

static const struct field sl2vl_fields[] = {
	FIELD("LID", 16, MATCH_LID),
	FIELD("InputPortNum", 8, MATCH_ANY),
	FIELD("OutputPortNum", 8, MATCH_PORT),
	{},
};

const struct record_kind sl2vl_records = {
	RECORD("SLtoVLMappingTableRecord", UMAD_SA_ATTR_SLVL_REC, struct sl2vl_record),
	.fields = sl2vl_fields,
	.of_port = offer_sl2vl,
};

static void offer_vlarb(struct query *query, const struct port *port)
{
	struct port_qos tables = qos_of(query, port);
	const struct vlarb_entry *blocks[] = { tables.low, tables.low + VLARB_BLOCK, tables.high,
					       tables.high + VLARB_BLOCK };
	for (size_t i = 0; i < countof(blocks); i++) {
		struct block_record record = { .lid = lid_of(port->node), .first = port->number, .second = i + 1 };
		memcpy(record.bytes, blocks[i], sizeof record.bytes);
		query_offer(query, &record);
	}
}

static const struct field vlarb_fields[] = {
	FIELD("LID", 16, MATCH_LID),
	FIELD("OutputPortNum", 8, MATCH_PORT),
	FIELD("BlockNum", 8),
	{},
};

const struct record_kind vlarb_records = {
	RECORD("VLArbitrationTableRecord", UMAD_SA_ATTR_VL_ARB_REC, struct block_record),
	.fields = vlarb_fields,
	.of_port = offer_vlarb,
};
