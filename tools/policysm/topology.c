/* Reading ibnetdiscover's text. Lines that are no part of a node's record, such as prompts, are passed over. */
#include "policysm/topology.h"

#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

constexpr size_t FILE_LIMIT = 256 << 20;
constexpr size_t LINE_LIMIT = 1024;
constexpr size_t PORT_LIMIT = 1 << 20;
constexpr unsigned VLARB_ENTRIES = 8;

struct cable_end {
	uint64_t node_guid;
	unsigned number;
};

/* One port line: a cable as one of its ends sees it. */
struct cable {
	struct cable_end near, far;
	struct port *port;
	uint32_t line;
};

/* The lines that describe one device. A switch is one node, and an adapter a node for each port line. */
struct record {
	uint64_t vendor, device, system_guid, node_guid, port_guid;
	uint64_t keys, enforced_keys, mtu, vls; /* where the text gives them */
	unsigned type, port_count; /* 0 until the heading is read */
	char description[DESCRIPTION_SIZE + 1];
	struct node *node;
};

struct reader {
	struct fabric *fabric;
	struct diags *diags;
	struct place at;
	struct record record;
	vec(struct cable) cables;
	size_t port_total;
};

static char *skip_space(char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

/* Both skip white space, and step past what they take. */
static bool take(char **text, const char *word)
{
	char *start = skip_space(*text);
	if (!starts_with(start, word))
		return false;
	*text = start + strlen(word);
	return true;
}

static bool take_number(char **text, int base, uint64_t limit, uint64_t *number)
{
	char *start = skip_space(*text), *end;
	errno = 0;
	*number = strtoull(start, &end, base);
	if (!isxdigit((unsigned char)*start) || end == start || errno || *number > limit)
		return false;
	*text = end;
	return true;
}

/* "S-0002c90000100000" */
static bool take_node(char **text, uint64_t *guid)
{
	return take(text, "\"") && (take(text, "S-") || take(text, "H-") || take(text, "R-")) &&
	       take_number(text, 16, UINT64_MAX, guid) && take(text, "\"");
}

/* [3], then perhaps a chassis's [ext 7], and the port's (GUID). */
static bool take_port(char **text, unsigned *number, uint64_t *guid)
{
	uint64_t value, external;
	if (!take(text, "[") || !take_number(text, 10, UINT8_MAX, &value) || !take(text, "]"))
		return false;
	*number = value;
	if (take(text, "[ext") && !(take_number(text, 10, UINT16_MAX, &external) && take(text, "]")))
		return false;
	return !take(text, "(") || (take_number(text, 16, UINT64_MAX, guid) && take(text, ")"));
}

static void take_lid(char **text, uint8_t *info)
{
	uint64_t value;
	if (take(text, "lid") && take_number(text, 10, UINT16_MAX, &value))
		field_set(info, IB_PORT_LID_F, value);
	if (take(text, "lmc") && take_number(text, 10, 7, &value))
		field_set(info, IB_PORT_LMC_F, value);
}

/* A description may hold quotes itself, so it runs to the line's last. */
static const char *take_description(char **text)
{
	char *last = strrchr(*text, '"');
	if (!take(text, "\"") || last < *text)
		return "";
	const char *description = *text;
	*last = '\0';
	*text = last + 1;
	return description;
}

static bool refuse(struct reader *reader, const char *cause)
{
	diag_error(reader->diags, reader->at, "bad-topology", "%s", cause);
	diag_fix(reader->diags, "save the whole output of one run again: ibnetdiscover > FILE");
	return false;
}

static void assume_link(const struct record *record, uint8_t *info, enum link_width width, enum link_speed speed)
{
	unsigned mtu = MIN(record->mtu ?: ASSUMED_MTU, MTU_MAX), vls = MIN(record->vls ?: ASSUMED_VLS, VLS_MAX);
	const struct {
		enum MAD_FIELDS field;
		unsigned value;
	} assumed[] = {
		{ IB_PORT_STATE_F, LINK_ACTIVE },
		{ IB_PORT_PHYS_STATE_F, PHYSICAL_UP },
		{ IB_PORT_MTU_CAP_F, mtu },
		{ IB_PORT_NEIGHBOR_MTU_F, mtu },
		{ IB_PORT_VL_CAP_F, vls },
		{ IB_PORT_OPER_VLS_F, vls },
		{ IB_PORT_VL_ARBITRATION_LOW_CAP_F, VLARB_ENTRIES },
		{ IB_PORT_VL_ARBITRATION_HIGH_CAP_F, VLARB_ENTRIES },
		{ IB_PORT_GUID_CAP_F, GUID_BLOCK },
		{ IB_PORT_CAPMASK_F, CAP_SL_MAPPING | CAP_EXTENDED_SPEEDS | CAP_MASK2 | CAP_REREGISTER },
		{ IB_PORT_CAPMASK2_F, CAP2_2X | CAP2_HDR | CAP2_NDR | CAP2_EXTENDED_SPEEDS2 | CAP2_XDR },
	};
	for (size_t i = 0; i < countof(assumed); i++)
		field_set(info, assumed[i].field, assumed[i].value);
	field_set64(info, IB_PORT_GID_PREFIX_F, LINK_LOCAL_PREFIX);
	field_set(info, IB_PORT_LINK_WIDTH_ACTIVE_F, width);
	field_set(info, IB_PORT_LINK_SPEED_ACTIVE_F, MIN(speed, SPEED_QDR));
	field_set(info, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, MIN(speed, SPEED_NDR) / SPEED_FDR);
	if (speed == SPEED_XDR)
		info[SPEED2_BYTE] = SPEED2_XDR;
}

static struct node *add_node(struct reader *reader, uint64_t port_guid, unsigned number)
{
	const struct record *record = &reader->record;
	uint8_t info[IB_SMP_DATA_SIZE] = {};
	field_set(info, IB_NODE_BASE_VERS_F, 1);
	field_set(info, IB_NODE_CLASS_VERS_F, 1);
	field_set(info, IB_NODE_TYPE_F, record->type);
	field_set(info, IB_NODE_NPORTS_F, record->port_count);
	field_set(info, IB_NODE_LOCAL_PORT_F, number);
	field_set(info, IB_NODE_VENDORID_F, record->vendor);
	field_set(info, IB_NODE_DEVID_F, record->device);
	field_set(info, IB_NODE_PARTITION_CAP_F, record->keys ?: number ? ASSUMED_ADAPTER_KEYS : ASSUMED_SWITCH_KEYS);
	field_set64(info, IB_NODE_SYSTEM_GUID_F, record->system_guid);
	field_set64(info, IB_NODE_GUID_F, record->node_guid);
	field_set64(info, IB_NODE_PORT_GUID_F, port_guid);

	struct node *node = fabric_add(reader->fabric, info);
	if (node && (reader->port_total += node_port_slots(node)) <= PORT_LIMIT) {
		node_set_description(node, record->description, strlen(record->description));
		node->serving = true;
		reader->fabric->limits_assumed |= !record->keys;
		return node;
	}
	if (node || reader->fabric->node_count == MAX_NODES)
		refuse(reader, label_format("more than %zu nodes or %zu ports", MAX_NODES, PORT_LIMIT).text);
	else if (fabric_by_guid(reader->fabric, port_guid))
		refuse(reader, label_format("port GUID 0x%016" PRIx64 " is listed twice", port_guid).text);
	else
		refuse(reader, "this port has no GUID, or a number that its node cannot have");
	return nullptr;
}

static bool read_switch(struct reader *reader, char *text)
{
	struct record *record = &reader->record;
	struct node *node = add_node(reader, record->port_guid ?: record->node_guid, 0);
	if (!node)
		return false;
	uint8_t switch_info[IB_SMP_DATA_SIZE] = {}, info[IB_SMP_DATA_SIZE] = {};
	field_set(switch_info, IB_SW_LINEAR_FDB_CAP_F, LID_MAX + 1);
	field_set(switch_info, IB_SW_MCAST_FDB_CAP_F, MLID_MAX + 1 - MLID_FIRST);
	field_set(switch_info, IB_SW_PARTITION_ENFORCE_CAP_F,
		  record->keys ? record->enforced_keys : ASSUMED_ENFORCED_KEYS);
	field_set(switch_info, IB_SW_ENHANCED_PORT0_F, take(&text, "enhanced"));
	memcpy(node->switch_info, switch_info, SWITCH_INFO_SIZE);
	field_set(info, IB_PORT_STATE_F, LINK_DOWN);
	field_set(info, IB_PORT_PHYS_STATE_F, PHYSICAL_POLLING);
	each_port (port, node)
		port_set_info(port, info);

	take(&text, "base");
	take(&text, "port 0");
	take_lid(&text, info);
	assume_link(record, info, WIDTH_4X, SPEED_XDR);
	port_set_info(node->ports, info);
	record->node = node;
	return true;
}

/* Switch 36 "S-..." # "description" enhanced port 0 lid 1 lmc 0 */
static bool read_heading(struct reader *reader, enum node_type type, unsigned port_count, char *text)
{
	struct record *record = &reader->record;
	if (record->type)
		*record = (struct record){};
	record->type = type;
	record->port_count = port_count;
	if (!take_node(&text, &record->node_guid))
		return refuse(reader, "expected a node's GUID, as in \"H-0002c90300100000\"");
	if (!take(&text, "#") || !strchr(text, '"') || strchr(text, '"') == strrchr(text, '"'))
		return refuse(reader, "expected the node's description, in quotes after a #");
	snprintf(record->description, sizeof record->description, "%s", take_description(&text));
	return type != NODE_SWITCH || read_switch(reader, text);
}

/* [1](GUID) "S-..."[7] # lid 2 lmc 0 "description" lid 1 4xEDR */
static bool read_cable(struct reader *reader, char *text)
{
	const struct record *record = &reader->record;
	struct cable cable = { .near.node_guid = record->node_guid, .line = reader->at.line };
	uint64_t guid = 0, far_guid;
	uint8_t info[IB_SMP_DATA_SIZE] = {}, far_info[IB_SMP_DATA_SIZE] = {};
	if (!take_port(&text, &cable.near.number, &guid) || !take_node(&text, &cable.far.node_guid) ||
	    !take_port(&text, &cable.far.number, &far_guid) || !take(&text, "#"))
		return refuse(reader, "expected a cable, as in [1] \"S-0002c90000100000\"[7] # \"leaf\" lid 3 4xEDR");
	if (!cable.near.number || cable.near.number > record->port_count)
		return refuse(reader, label_format("this node has ports 1 to %u", record->port_count).text);
	if (reader->cables.count == PORT_LIMIT)
		return refuse(reader, label_format("more than %zu ports", PORT_LIMIT).text);
	take_lid(&text, info);
	take_description(&text);
	take_lid(&text, far_info);

	/* An ibnetdiscover that is older than the link prints question marks for its speed. */
	enum link_width width;
	enum link_speed speed;
	text = skip_space(text);
	text[strcspn(text, " \t")] = '\0';
	if (link_parse(text, &width, &speed))
		assume_link(record, info, width, speed);
	else if (strchr(text, '?') || strcasestr(text, "undefined"))
		assume_link(record, info, WIDTH_4X, SPEED_XDR);
	else
		return refuse(reader, "expected the link's width and speed, such as 4xEDR, at the end of the line");

	struct node *node = record->node ?: add_node(reader, guid, cable.near.number);
	if (!node)
		return false;
	cable.port = node_port(node, cable.near.number);
	port_set_info(cable.port, info);
	vec_push(&reader->cables, cable);
	return true;
}

static bool read_line(struct reader *reader, char *line)
{
	static const char *const headings[] = { [NODE_ADAPTER] = "Ca", [NODE_SWITCH] = "Switch", [NODE_ROUTER] = "Rt" };
	struct record *record = &reader->record;
	char *text = line;
	uint64_t number;
	if (take(&text, "[") && take_number(&text, 10, UINT64_MAX, &number) && take(&text, "]"))
		return !record->type || read_cable(reader, line);
	for (enum node_type type = NODE_ADAPTER; type <= NODE_ROUTER; type++) {
		text = line;
		if (take(&text, headings[type]) && take_number(&text, 10, UINT8_MAX, &number) &&
		    *skip_space(text) == '"')
			return read_heading(reader, type, number, text);
	}

	const struct {
		const char *key;
		uint64_t *value;
	} facts[] = {
		{ "vendid=", &record->vendor },
		{ "devid=", &record->device },
		{ "sysimgguid=", &record->system_guid },
		{ "switchguid=", &record->node_guid },
		{ "#partitioncap=", &record->keys },
		{ "#enforcementcap=", &record->enforced_keys },
		{ "#mtucap=", &record->mtu },
		{ "#vlcap=", &record->vls },
	};
	for (size_t i = 0; i < countof(facts); i++) {
		text = line;
		if (!take(&text, facts[i].key))
			continue;
		if (record->type)
			*record = (struct record){};
		if (!take_number(&text, 16, UINT64_MAX, facts[i].value) ||
		    (take(&text, "(") && !take_number(&text, 16, UINT64_MAX, &record->port_guid)))
			return refuse(reader, "expected a hexadecimal number");
	}
	return true;
}

static int compare_ends(const void *left, const void *right)
{
	const struct cable_end *a = left, *b = right;
	return compare_numbers(a->node_guid, b->node_guid) ?: compare_numbers(a->number, b->number);
}

/* Each cable must be listed from both its ends, which is how a file that was cut short shows. */
static bool connect_cables(struct reader *reader)
{
	auto cables = reader->cables;
	put_in_order(cables, compare_ends);
	each (cable, cables) {
		const struct cable *back = bsearch(&cable->far, cables.at, cables.count, sizeof *cable, compare_ends);
		reader->at.line = cable->line;
		if (cable > cables.at && !compare_ends(cable, cable - 1))
			return refuse(reader, "this port is listed twice");
		if (!back)
			return refuse(reader, "the far end of this cable is not in the file, which may be cut short");
		if (back == cable || compare_ends(&back->far, &cable->near))
			return refuse(reader, label_format("line %u leads this cable elsewhere", back->line).text);
		port_connect(cable->port, back->port);
	}
	return true;
}

static bool read_lines(struct reader *reader, const char *text, const char *end)
{
	if (memchr(text, '\0', end - text))
		return refuse(reader, "this is not UTF-8 or ASCII text; it may be UTF-16, or compressed");
	for (; text < end; reader->at.line++) {
		char line[LINE_LIMIT];
		const char *stop = text;
		while (stop < end && *stop != '\n' && *stop != '\r')
			stop++;
		*(char *)mempcpy(line, text, MIN((size_t)(stop - text), LINE_LIMIT - 1)) = '\0';
		text = stop + (stop + 1 < end && stop[0] == '\r' && stop[1] == '\n' ? 2 : stop < end);
		if (!read_line(reader, line + (starts_with(line, BOM) ? strlen(BOM) : 0)))
			return false;
	}
	reader->at.line = 1;
	return reader->fabric->node_count ||
	       refuse(reader, "no nodes found: this is not what ibnetdiscover prints without -l or -p");
}

struct fabric *topology_parse(const struct source *source, struct diags *diags)
{
	struct reader reader = { .fabric = fabric_new(), .diags = diags, .at = { source, 1, 1 } };
	bool good = read_lines(&reader, source->text, source->text + source->length) && connect_cables(&reader);
	vec_free(&reader.cables);
	if (good)
		return reader.fabric;
	fabric_free(reader.fabric);
	return nullptr;
}

struct fabric *topology_load(const char *path, struct diags *diags)
{
	struct source source = { .name = path };
	char *text = file_read(path, FILE_LIMIT, &source.length);
	if (!text) {
		diag_error(diags, (struct place){}, "unreadable", "cannot read %s: %s", path, strerror(errno));
		return nullptr;
	}
	source.text = text;
	struct fabric *fabric = topology_parse(&source, diags);
	free(text);
	return fabric;
}
