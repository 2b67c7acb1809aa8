#include "policy/keys.h"

#include "wire/units.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* clang-format off */

const struct choice flag_words[] = {
	{ "true", 1 }, { "false", 0 }, { "yes", 1 }, { "no", 0 }, { "on", 1 }, { "off", 0 }, {} };
const struct choice selector_words[] = {
	{ "all", SELECT_ALL }, { "hosts", SELECT_HOSTS }, { "switches", SELECT_SWITCHES }, { "routers", SELECT_ROUTERS },
	{ "aggregation_nodes", SELECT_AGGREGATION_NODES }, { "sm", SELECT_SM }, {} };
static const struct choice mtus[] = {
	{ "256", 1 }, { "512", 2 }, { "1024", 3 }, { "2048", 4 }, { "4096", 5 },
	{ "1k", 3 }, { "2k", 4 }, { "4k", 5 }, {} };
static const struct choice vl_counts[] = { { "1", 1 }, { "2", 2 }, { "4", 3 }, { "8", 4 }, { "15", 5 }, {} };
static const struct choice priorities[] = { { "low", 0 }, { "high", 1 }, {} };
static const struct choice no_limit[] = { { "unlimited", 20 }, {} };
static const struct choice speeds[] = {
	{ "SDR", SPEED_SDR }, { "DDR", SPEED_DDR }, { "QDR", SPEED_QDR }, { "FDR", SPEED_FDR }, { "EDR", SPEED_EDR },
	{ "HDR", SPEED_HDR }, { "NDR", SPEED_NDR }, { "XDR", SPEED_XDR }, {} };
static const struct choice widths[] = {
	{ "1x", WIDTH_1X }, { "2x", WIDTH_2X }, { "4x", WIDTH_4X }, { "8x", WIDTH_8X }, { "12x", WIDTH_12X }, {} };

#define IN(type, member) offsetof(struct type, member)
#define AT(member) IN(policy, member)
#define KEYS(...) .keys = (const struct key[]){ __VA_ARGS__, {} }
#define EACH(type, ...) .size = sizeof(struct type), .value = &(const struct key){ __VA_ARGS__ }

static const struct key selector_keys[] = {
	{ "name", KEY_PATTERN, IN(selector_parts, name.name),
	  "Ports whose whole node description, trimmed, matches this PCRE2 expression." },
	{ "hosts", KEY_HOSTS, IN(selector_parts, hosts),
	  "Ports whose node description starts with one of these host names, in any letter case." },
	{ "switch", KEY_SWITCH, IN(selector_parts, cabled),
	  "The hosts cabled to this switch. An expression must match the whole description, or the NAME in "
	  "MF0;NAME:MODEL/U1." },
	{ "ports", KEY_NUMBERS, IN(selector_parts, cabled.ports),
	  "With switch: only these of its ports.", .min = 1, .max = 254 },
	{ "except", KEY_SELECTORS, IN(selector_parts, except.except),
	  "Takes these ports out of the list that it stands in." },
	{}
};

const struct key selector_root = { "a selector", KEY_SECTION, .keys = selector_keys };

/* Only `multicast.defaults` has defaults; the other levels fall back to it. */
#define GROUP_VALUES(base, defaults) \
	{ "mtu", KEY_CHOICE, (base) + IN(group_values, mtu), \
	  "Largest payload, in bytes. A port with a smaller MTU cannot join.", defaults ? "2048" : nullptr, \
	  .choices = mtus }, \
	{ "rate", KEY_RATE, (base) + IN(group_values, rate), \
	  "The group's rate. A slower port cannot join.", defaults ? "10" : nullptr }, \
	{ "qkey", KEY_HEX, (base) + IN(group_values, qkey), \
	  "Q_Key of the group's datagrams.", defaults ? "0x0b1b" : nullptr, .max = UINT32_MAX }, \
	{ "packet_life", KEY_TIME_CODE, (base) + IN(group_values, packet_life), \
	  "Packet lifetime that members are told.", defaults ? "1s" : nullptr, .max = 31 }, \
	{ "sl", KEY_NUMBER, (base) + IN(group_values, sl), \
	  "Service level of the group's packets.", defaults ? "0" : nullptr, .max = 15 }, \
	{ "tclass", KEY_NUMBER, (base) + IN(group_values, tclass), \
	  "Traffic class, in the global route header.", defaults ? "0" : nullptr, .max = 255 }, \
	{ "flow_label", KEY_HEX, (base) + IN(group_values, flow_label), \
	  "Flow label, in the global route header.", defaults ? "0" : nullptr, .max = 0xFFFFF }, \
	{ "hop_limit", KEY_NUMBER, (base) + IN(group_values, hop_limit), \
	  "Hop limit, in the global route header.", defaults ? "0" : nullptr, .max = 255 }

#define REQUIRED_COMPONENTS(defaults) KEYS( \
	{ "create", KEY_MASK, IN(required_components, create), \
	  "What a request must carry to create a group. The policy fills in the rest.", \
	  defaults ? "[mgid, port_gid, join_state, pkey, qkey, sl, flow_label, tclass]" : nullptr, \
	  .choices = components, .max = COMPONENTS_ALL }, \
	{ "join", KEY_MASK, IN(required_components, join), "What a request must carry to join a group that exists.", \
	  defaults ? "[mgid, port_gid, join_state]" : nullptr, .choices = components, .max = COMPONENTS_ALL })

static const struct key partition_keys[] = {
	{ "pkey", KEY_PKEY, IN(partition, pkey),
	  "The partition's P_Key. The membership bit, 0x8000, is ignored.", .required = true },
	{ "full", KEY_SELECTORS, IN(partition, full), "Members that reach every other member.", .membership = true },
	{ "limited", KEY_SELECTORS, IN(partition, limited),
	  "Members that reach only full members. A port in both lists is full.", .membership = true },
	{ "both", KEY_SELECTORS, IN(partition, both), "Members that hold the full key and the limited one.",
	  .membership = true },
	{ "ipoib", KEY_FLAG, IN(partition, ipoib),
	  "Create the broadcast group, without which IPoIB gets no carrier.", "false" },
	{ "tenant", KEY_FLAG, IN(partition, tenant),
	  "Hold against root on a host: no port is in two tenants, no partition joins two, and the key takes index 0. "
	  "Needs sm.secret_file.", "false" },
	{ "index0", KEY_FLAG, IN(partition, index0),
	  "Put the key at index 0 of its members' tables, which ib0 and NCCL use.", "false" },
	{ "class", KEY_CLASS, IN(partition, class), "QoS class of the partition's paths and of its broadcast group.",
	  .place_offset = IN(partition, class_at) },
	{ "multicast", KEY_SECTION, IN(partition, multicast),
	  "Values for the partition's groups. Its IPoIB groups always take these.", KEYS(GROUP_VALUES(0, false)) },
	{}
};

static const struct key sm_keys[] = {
	{ "priority", KEY_NUMBER, AT(sm.priority),
	  "The SM of highest priority is master; the lower GUID wins a tie.", "0", .max = 15 },
	{ "peers", KEY_ENTRIES, AT(sm.peers),
	  "The SMs of this fabric. While the policy keeps ports apart, no other SM is handed the fabric.",
	  .size = sizeof(struct peer), KEYS(
		{ "ports", KEY_GUIDS, IN(peer, ports), "Port GUIDs that they run on.", .required = true },
		{ "priority", KEY_NUMBER, IN(peer, priority), "Their priority, in place of sm.priority.", .max = 15 }) },
	{ "secret_file", KEY_PATH, AT(sm.secret_file),
	  "Holds the secret from which M_Key, SM_Key and the SA key derive. With no secret, M_Key is off and the other "
	  "two are 1." },
	{ "m_key_file", KEY_PATH, AT(sm.m_key_file), "Holds one M_Key for all ports, to share with another kind of SM." },
	{ "sm_key_file", KEY_PATH, AT(sm.sm_key_file), "Holds the SM_Key, in place of the derived one." },
	{ "sa_key_file", KEY_PATH, AT(sm.sa_key_file), "Holds the SA key, in place of the derived one." },
	{ "m_key_protection", KEY_NUMBER, AT(sm.m_key_protection),
	  "With m_key_file, what a Get without the key sees: 0 everything, 1 all but the key, 2 and 3 nothing.", "1",
	  .max = 3, .everywhere = true },
	{ "m_key_lease", KEY_DURATION, AT(sm.m_key_lease),
	  "With m_key_file, how long after a wrong key a port waits for the right one before it drops its protection; "
	  "0s is for ever.", "0s", .max = UINT16_MAX, .unit = SECOND, .everywhere = true },
	{ "sl", KEY_NUMBER, AT(sm.sl), "Service level on which ports reach the SA.", "0", .max = 15,
	  .everywhere = true },
	{ "poll_interval", KEY_DURATION, AT(sm.poll_interval),
	  "How often switches are asked for changes whose traps were lost.", "5s",
	  .min = 10 * MILLISECOND, .max = 86400 * SECOND, .unit = 1 },
	{ "audit_interval", KEY_DURATION, AT(sm.audit_interval),
	  "How often the fabric is read again, to find changes made unseen; less often where that takes over 2 s.", "60s",
	  .min = 100 * MILLISECOND, .max = 86400 * SECOND, .unit = 1 },
	{ "takeover_after", KEY_DURATION, AT(sm.takeover_after),
	  "How long a standby waits for a master that is silent but still marked as an SM.", "10s",
	  .min = 100 * MILLISECOND, .max = 3600 * SECOND, .unit = 1 },
	{ "smp_timeout", KEY_DURATION, AT(sm.smp_timeout), "The longest wait for the answer to one SMP.", "200ms",
	  .min = MILLISECOND, .max = 60 * SECOND, .unit = 1 },
	{ "max_smps", KEY_NUMBER, AT(sm.max_smps), "Most SMPs in flight in the whole fabric, overdue ones aside.", "128",
	  .min = 1, .max = 128 },
	{}
};

static const struct key subnet_keys[] = {
	{ "prefix", KEY_SUBNET_PREFIX, AT(subnet.prefix), "The upper half of every port's GID.", "0xfe80000000000000",
	  .fixed = true },
	{ "lmc", KEY_NUMBER, AT(subnet.lmc), "Each adapter gets 2 to this power LIDs.", "0", .max = 7, .fixed = true },
	{ "timeout", KEY_TIME_CODE, AT(subnet.timeout),
	  "Longest time that a packet takes across the subnet, as ports and paths are told.", "1s", .max = 31,
	  .everywhere = true },
	{ "lids", KEY_BY_GUID, AT(subnet.lids), "LIDs by port GUID, for ports that hold no usable LID.",
	  EACH(fixed_lid, "a LID", KEY_NUMBER, IN(fixed_lid, lid), .min = 1, .max = LID_MAX) },
	{}
};

static const struct key names_keys[] = {
	{ "placeholders", KEY_PATTERNS, AT(names.placeholders),
	  "Descriptions that nodes have before they are named. These are never pinned and never replace a pin.",
	  "['', '(?i).*Mellanox\\s*Technologies', '(?i)(localhost(\\.localdomain)?|ubuntu)(\\s.*)?']" },
	{ "nodes", KEY_BY_GUID, AT(names.nodes), "Names by node GUID. Each replaces the node's own, and is never held.",
	  EACH(fixed_name, "a node's name", KEY_TEXT, IN(fixed_name, name)) },
	{}
};

static const struct key links_keys[] = {
	{ "drain", KEY_SELECTORS, AT(links.drain),
	  "Cables and switches that stay up but carry no routes. An end port means its cable, a switch all of it, and "
	  "{switch, ports} those cables." },
	{ "disable", KEY_SELECTORS, AT(links.disable), "Ports to turn off, named as under drain." },
	{ "max_mtu", KEY_CHOICE, AT(links.max_mtu), "Largest MTU of a link, in bytes. A change restarts links.", "4096",
	  .choices = mtus, .everywhere = true },
	{ "max_vls", KEY_CHOICE, AT(links.max_vls), "Most data VLs on a link. A change restarts links.", "15",
	  .choices = vl_counts, .everywhere = true },
	{ "speeds", KEY_MASK, AT(links.speeds), "Speeds that links may train to. Without it, ports are left as they are.",
	  .choices = speeds, .everywhere = true },
	{ "widths", KEY_MASK, AT(links.widths), "Widths that links may train to. Without it, ports are left as they are.",
	  .choices = widths, .everywhere = true },
	{ "switch_life", KEY_TIME_CODE, AT(links.switch_life), "How long a packet may stay in a switch.", "1s",
	  .max = 19, .choices = no_limit, .everywhere = true },
	{ "hoq_life", KEY_TIME_CODE, AT(links.hoq_life),
	  "How long a packet may wait at the head of a queue towards a switch.", "1s", .max = 19, .choices = no_limit,
	  .everywhere = true },
	{ "host_hoq_life", KEY_TIME_CODE, AT(links.host_hoq_life),
	  "How long a packet may wait at the head of a queue towards a host.", "268ms", .max = 19, .choices = no_limit,
	  .everywhere = true },
	{ "vl_stall_count", KEY_NUMBER, AT(links.vl_stall_count),
	  "Packets dropped in a row that make a VL count as stalled.", "7", .max = 7, .everywhere = true },
	{ "error_threshold", KEY_NUMBER, AT(links.error_threshold),
	  "Threshold of physical errors, and of overruns, at which a port sends a trap.", "8", .max = 15,
	  .everywhere = true },
	{}
};

static const struct key multicast_rule_keys[] = {
	{ "match", KEY_SECTION, 0, "The groups that the rule is for; without it, all.", KEYS(
		{ "partition", KEY_PARTITION, IN(multicast_rule, partition), "Groups of this partition." },
		{ "mgid", KEY_MGID_PREFIX, 0, "Groups whose MGID starts so." }) },
	{ "deny", KEY_FLAG, IN(multicast_rule, deny), "Refuse to create or join these groups.", "false" },
	{ "required_components", KEY_SECTION, IN(multicast_rule, required_components),
	  "In place of multicast.required_components.", REQUIRED_COMPONENTS(false) },
	GROUP_VALUES(IN(multicast_rule, values), false),
	{}
};

static const struct key multicast_keys[] = {
	{ "defaults", KEY_SECTION, AT(multicast.defaults),
	  "A group's values come from its own entry, then a rule, then its partition, and last from here.",
	  KEYS(GROUP_VALUES(0, true)) },
	{ "required_components", KEY_SECTION, AT(multicast.required_components),
	  "Fields that a join request must carry.", REQUIRED_COMPONENTS(true) },
	{ "rules", KEY_ENTRIES, AT(multicast.rules), "The first rule that matches a group applies to it.",
	  .size = sizeof(struct multicast_rule), .keys = multicast_rule_keys },
	{ "groups", KEY_ENTRIES, AT(multicast.groups), "Groups that exist without members.",
	  .size = sizeof(struct multicast_group), KEYS(
		{ "mgid", KEY_MGID, IN(multicast_group, mgid),
		  "The group's MGID. In an IPoIB one, a P_Key of 0 stands for the partition's.", .required = true },
		{ "partition", KEY_PARTITION, IN(multicast_group, partition),
		  "Its partition; without it, the one in an IPoIB MGID, or else the default one." },
		GROUP_VALUES(IN(multicast_group, values), false)) },
	{ "share_solicited_node", KEY_FLAG, AT(multicast.share_solicited_node),
	  "Let the IPv6 solicited-node groups of a partition share MLIDs.", "true" },
	{}
};

static const struct key class_keys[] = {
	{ "sl", KEY_NUMBER, IN(qos_class, sl), "The class's service level.", .max = 15, .required = true },
	{ "share", KEY_NUMBER, IN(qos_class, share),
	  "Percent of a busy link. Classes without one divide what is left.", .min = 1, .max = 100 },
	{ "priority", KEY_CHOICE, IN(qos_class, priority),
	  "A high class is served first, but never so that a low one starves.", "low", .choices = priorities },
	{ "mtu", KEY_CHOICE, IN(qos_class, mtu), "Largest MTU of its paths, in bytes.", .choices = mtus },
	{ "rate", KEY_RATE, IN(qos_class, rate), "Highest rate of its paths." },
	{ "packet_life", KEY_TIME_CODE, IN(qos_class, packet_life), "Packet lifetime of its paths.", .max = 31 },
	{}
};

static const struct key qos_rule_keys[] = {
	{ "match", KEY_SECTION, 0, "All of these must hold. One fails if the request lacks its field.", KEYS(
		{ "partition", KEY_PARTITIONS, IN(qos_rule, partitions), "Paths in these partitions." },
		{ "pkey", KEY_PKEYS, IN(qos_rule, pkey), "Paths with these P_Keys.", .max = 0xFFFF },
		{ "source", KEY_SELECTORS, IN(qos_rule, source), "Paths from these ports.",
		  .given_offset = IN(qos_rule, has_source) },
		{ "destination", KEY_SELECTORS, IN(qos_rule, destination), "Paths to these ports.",
		  .given_offset = IN(qos_rule, has_destination) },
		{ "service_id", KEY_NUMBERS, IN(qos_rule, service_id), "Requests with these service IDs.",
		  .max = UINT64_MAX },
		{ "qos_class", KEY_NUMBERS, IN(qos_rule, qos_class),
		  "Requests with these QoSClass values; rdma_cm sends the type of service there.", .max = 0xFFF }) },
	{ "class", KEY_CLASS, IN(qos_rule, class), "The class that such paths get.", .required = true },
	{}
};

static const struct key table_keys[] = {
	{ "sl2vl", KEY_SL2VL, IN(qos_tables, sl2vl), "The VL of each SL; VL 15 discards." },
	{ "vlarb_high", KEY_VLARB, IN(qos_tables, vlarb_high), "The high-priority arbitration table. Weights count 64 bytes." },
	{ "vlarb_low", KEY_VLARB, IN(qos_tables, vlarb_low), "The low-priority arbitration table." },
	{ "high_limit", KEY_NUMBER, IN(qos_tables, high_limit),
	  "High-priority data between low-priority packets, in units of 4 KiB; 0 is one packet, and 255 no limit.",
	  .max = 255 },
	{}
};

static const struct key qos_keys[] = {
	{ "classes", KEY_NAMED, AT(qos.classes),
	  "Classes of traffic, by name. Hosts may pick any SL, so classes share links and are no barrier.",
	  EACH(qos_class, "a class", KEY_SECTION, .keys = class_keys) },
	{ "default", KEY_CLASS, AT(qos.default_class), "The class of paths that no rule or partition gives one.",
	  .place_offset = AT(qos.default_at) },
	{ "rules", KEY_ENTRIES, AT(qos.rules), "The first rule that matches a path decides, before its partition's class.",
	  .size = sizeof(struct qos_rule), .keys = qos_rule_keys },
	{ "tables", KEY_SECTION, 0, "Raw tables. Each one that is given replaces what the classes compile to.",
	  .place_offset = AT(qos.tables_at), KEYS(
		{ "all", KEY_SECTION, AT(qos.all_tables), "For each kind of port that has no table of its own.",
		  .keys = table_keys },
		{ "adapters", KEY_SECTION, AT(qos.tables[PORT_ADAPTER]), "For adapters.", .keys = table_keys },
		{ "switches", KEY_SECTION, AT(qos.tables[PORT_SWITCH]), "For the outer ports of switches.",
		  .keys = table_keys },
		{ "switch_port0", KEY_SECTION, AT(qos.tables[PORT_SWITCH_ZERO]), "For port 0 of switches.",
		  .keys = table_keys },
		{ "routers", KEY_SECTION, AT(qos.tables[PORT_ROUTER]), "For routers.", .keys = table_keys }) },
	{}
};

static const struct key sa_limit_keys[] = {
	{ "mlids", KEY_NUMBER, AT(sa_limits.mlids), "MLIDs that its joins cause to be allocated.", "512",
	  .min = 1, .max = MLID_MAX - MLID_FIRST + 1 },
	{ "memberships", KEY_NUMBER, AT(sa_limits.memberships), "Multicast memberships.", "8192",
	  .min = 1, .max = 1'000'000 },
	{ "services", KEY_NUMBER, AT(sa_limits.services), "Service records.", "256", .max = 1'000'000 },
	{ "subscriptions", KEY_NUMBER, AT(sa_limits.subscriptions), "Subscriptions to events.", "256", .max = 1'000'000 },
	{ "queued_requests", KEY_NUMBER, AT(sa_limits.queued_requests), "Requests that wait for an answer.", "256",
	  .min = 1, .max = 65536 },
	{}
};

const struct key policy_root = { "the policy", KEY_SECTION, KEYS(
	{ "version", KEY_NUMBER, AT(version), "The version of this format.", .min = 1, .max = 1,
	  .required = true, .repeatable = true },
	{ "port_groups", KEY_NAMED, AT(port_groups), "Sets of ports, by name, for use in any list of selectors.",
	  EACH(port_group, "a port group", KEY_SELECTORS, IN(port_group, members)), .membership = true },
	{ "partitions", KEY_NAMED, AT(partitions),
	  "Partitions, by name. If none has P_Key 0x7fff, one is implied with full: [sm] and limited: [all].",
	  EACH(partition, "a partition", KEY_SECTION, .keys = partition_keys), .required = true },
	{ "sm", KEY_SECTION, 0, "The subnet manager itself.", .keys = sm_keys },
	{ "subnet", KEY_SECTION, 0, "Addresses.", .keys = subnet_keys },
	{ "names", KEY_SECTION, 0, "What nodes are called.", .keys = names_keys },
	{ "links", KEY_SECTION, 0, "Cables, and the ports at their ends.", .keys = links_keys },
	{ "multicast", KEY_SECTION, 0, "Multicast groups, and who may create and join them.", .keys = multicast_keys },
	{ "qos", KEY_SECTION, 0, "Quality of service. Without this section no SL2VL or arbitration table is written.",
	  .keys = qos_keys, .given_offset = AT(qos.given) },
	{ "sa", KEY_SECTION, 0, "The subnet administrator.", KEYS(
		{ "limits", KEY_SECTION, 0, "What one port may hold.", .keys = sa_limit_keys }) }) };
