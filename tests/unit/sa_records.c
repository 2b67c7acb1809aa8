/* Requests and their answers, as tables. The rows of one test share an SA, in order. */
#include "support/sa_rig.h"

#include <setjmp.h>

#include <cmocka.h>

#define LID(host) (7 + (host)) /* after the switches */
#define MGID(offset, high, low) \
	{ offset, 8, high }, \
	{ \
		offset + 8, 8, low \
	}
#define BROADCAST(offset, pkey) MGID(offset, 0xFF12'401B'0000'0000 | (uint64_t)(pkey) << 16, 0xFFFF'FFFF)

enum { LEAF0 = 1, SPINE0 = 5 }; /* LIDs */
constexpr uint64_t SECRET = 0x5EC2'E700'0000'0001;

/* Hosts 1 to 3 are red and 4 and 5 blue. Host 7 serves 1 and 4, and host 6 is in nothing. */
#define PARTITIONS \
	"version: 1\n" \
	"partitions:\n" \
	"  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}\n" \
	"  red: {pkey: 0x10, ipoib: true, full: [{hosts: 'node[00001-00003]'}]}\n" \
	"  blue: {pkey: 0x20, ipoib: true, full: [{hosts: 'node[00004-00005]'}]}\n" \
	"  store: {pkey: 0x30, full: [{hosts: node00007}], limited: [{hosts: 'node[00001,00004]'}]}\n"

struct row {
	const char *name;
	struct sa_request request;
	uint16_t status;
	size_t count;
	struct piece shows[12]; /* from the first record on */
	const char *logged; /* null if it must log nothing */
};

static void check_row(struct sa_rig *rig, const struct row *row)
{
	size_t lines = rig->lines.count;
	const struct sent *answer = sa_rig_ask(rig, &row->request);
	const char *line = rig->lines.count > lines ? rig->lines.at[lines] : "";
	assert_non_null(answer);
	if (answer->status != row->status || answer->count != row->count)
		fail_msg("%s: status 0x%04x with %zu records. %s", row->name, answer->status, answer->count, line);
	for (const struct piece *piece = row->shows; piece->size; piece++) {
		uint64_t value = sent_number(answer, 0, piece->offset, piece->size);
		if (value != piece->value)
			fail_msg("%s: 0x%lx at %u, not 0x%lx", row->name, value, piece->offset, piece->value);
	}
	if (rig->lines.count != lines + (row->logged != nullptr) || (row->logged && !strstr(line, row->logged)))
		fail_msg("%s: logged \"%s\"", row->name, line);
}

#define CHECK(rig, ...) \
	do { \
		const struct row rows[] = { __VA_ARGS__ }; \
		for (size_t i = 0; i < countof(rows); i++) \
			check_row(rig, &rows[i]); \
	} while (false)

/* clang-format off */
static void the_fabric_is_described(void **state)
{
	struct sa_rig *rig = *state;
	shape_host(rig->fabric, 2)->ports->info[22] |= 0x08;
	CHECK(rig,
	{ "all nodes", { 0, TABLE, NODE }, 0, 14 },
	{ "a node by LID", { 0, GET, NODE, 1, {{ 0, 2, LID(3) }} }, 0, 1, {{ 0, 2, LID(3) }, { 24, 8, GUID(3) }, { 44, 4, 0x6E6F6465 }} },
	{ "by port GUID", { 0, GET, NODE, 1 << 8, {{ 24, 8, GUID(5) }} }, 0, 1, {{ 0, 2, LID(5) }} },
	{ "by node GUID", { 0, GET, NODE, 1 << 7, {{ 16, 8, GUID(5) - 1 }} }, 0, 1, {{ 0, 2, LID(5) }} },
	{ "by description, up to its NUL", { 0, GET, NODE, 1 << 14, {{ 44, 8, 0x6C65'6166'3030'3000 }, { 60, 1, 0xEE }} }, 0, 1, {{ 0, 2, LEAF0 }} },
	{ "by type", { 0, TABLE, NODE, 1 << 4, {{ 6, 1, 2 }} }, 0, 6 },
	{ "LID and GUID of two ports", { 0, TABLE, NODE, 0x101, {{ 0, 2, LID(3) }, { 24, 8, GUID(5) }} }, 0, 0 },
	{ "Get of several", { 0, GET, NODE }, 0x0400 },
	{ "Get of none", { 0, GET, NODE, 1, {{ 0, 2, 0xFFFF }} }, 0x0300 },
	{ "all ports", { 0, TABLE, PORT }, 0, 8 + 6 * 5 },
	{ "a switch's port", { 0, GET, PORT, 3, {{ 0, 2, LEAF0 }, { 2, 1, 3 }} }, 0, 1, {{ 0, 3, LEAF0 << 8 | 3 }} },
	{ "a port that is not there", { 0, TABLE, PORT, 3, {{ 0, 2, LEAF0 }, { 2, 1, 255 }} }, 0, 0 },
	{ "by state", { 0, TABLE, PORT, 1 << 15, {{ 36, 1, 0xF4 }} }, 0, 38 },
	{ "by MTUCap", { 0, TABLE, PORT, 1ULL << 31, {{ 45, 1, 0xF5 }} }, 0, 38 },
	{ "by VLs", { 0, TABLE, PORT, 1ULL << 34, {{ 47, 1, 0x4F }} }, 0, 38 },
	{ "by extended speed", { 0, TABLE, PORT, 1ULL << 54 | 1ULL << 57, {{ 66, 2, 0x2FE3 }} }, 0, 38 },
	{ "capabilities, exactly", { 0, TABLE, PORT, 0x80, {{ 24, 4, 0x800 }} }, 0, 0 },
	{ "capabilities, at least", { 0, TABLE, PORT, 0x80, {{ 24, 4, 0x800 }}, .modifier = 1U << 31 }, 0, 1, {{ 0, 2, LID(2) }} },
	{ "switches", { 0, TABLE, SWITCH }, 0, 6, {{ 4, 2, 0xC000 }} },
	{ "links, each way", { 0, TABLE, LINK }, 0, 32 },
	{ "links to a switch", { 0, TABLE, LINK, 8, {{ 4, 2, SPINE0 }} }, 0, 4, {{ 0, 2, LEAF0 }, { 2, 2, 0x0301 }, { 4, 2, SPINE0 }} },
	{ "one link", { 0, GET, LINK, 9, {{ 0, 2, LID(1) }, { 4, 2, LEAF0 }} }, 0, 1, {{ 2, 2, 0x0102 }} },
	{ "an LFT", { 0, TABLE, LFT, 1, {{ 0, 2, LEAF0 }} }, 0, 1, {{ 8, 2, 0xFF00 }, { 8 + LID(1), 1, 2 }, { 71, 1, 0xFF }} },
	{ "a block past its end", { 0, GET, LFT, 3, {{ 0, 4, LEAF0 << 16 | 1 }} }, 0x0300 },
	{ "a host has none", { 0, TABLE, LFT, 1, {{ 0, 2, LID(1) }} }, 0, 0 },
	{ "managers", { 0, GET, MANAGER, .key = 1 }, 0, 1, {{ 4, 8, GUID(0) }, { 12, 8, 0 }, { 24, 1, 0x73 }} },
	{ "by priority", { 0, TABLE, MANAGER, 1 << 5, {{ 24, 1, 0x63 }} }, 0, 0 },
	{ "P_Keys need the key", { 0, TABLE, PKEYS }, 0x0200, .logged = "needs the SA key" },
	{ "P_Keys", { 0, TABLE, PKEYS, 1, {{ 0, 2, LID(1) }}, 1 }, 0, 2, {{ 2, 3, 1 }, { 8, 4, 0xFFFF'0000 }} },
	{ "SL2VL of a switch", { 0, TABLE, SL2VL, 1, {{ 0, 2, LEAF0 }} }, 0, 25, {{ 8, 8, 0 }} },
	{ "VLArb by any port of a host", { 0, GET, VLARB, 7, {{ 0, 2, LID(1) }, { 3, 1, 3 }} }, 0, 1, {{ 2, 2, 0x0103 }} },
	{ "a Set of a node", { 0, SET, NODE }, 0x000C, .logged = "refused Set(NodeRecord) from \"node00000 HCA-1\"" },
	{ "an unknown record", { 0, GET, 0x77 }, 0x000C, .logged = "Get(0x0077)" },
	{ "an unknown method", { 0, 0x13, NODE }, 0x0008, .logged = "method 0x13" });

	node_mft_make(shape_named(rig->fabric, "leaf000"), 0, 0)->held[1] = 0x0006;
	CHECK(rig,
	{ "an MFT, as held", { 0, GET, MFT, 0xB, {{ 0, 2, LEAF0 }} }, 0, 1, {{ 8, 4, 6 }} },
	{ "a switch that is on no tree", { 0, GET, MFT, 0xB, {{ 0, 2, SPINE0 }} }, 0, 1, {{ 8, 8, 0 }} },
	{ "a position that it lacks", { 0, TABLE, MFT, 3, {{ 0, 4, LEAF0 << 16 | 0x1000 }} }, 0, 0 });
}

static void each_sees_its_own_partitions(void **state)
{
	struct sa_rig *rig = *state;
	CHECK(rig,
	{ "red, the store and the SM", { 1, TABLE, NODE }, 0, 5 },
	{ "itself and the SM", { 6, TABLE, NODE }, 0, 2 },
	{ "the default key shows no more", { 6, TABLE, NODE, .key = 1 }, 0, 2 },
	{ "limited members", { 1, GET, NODE, 1, {{ 0, 2, LID(4) }} }, 0x0300 },
	{ "ports, and the switch ports that face them", { 6, TABLE, PORT }, 0, 4 },
	{ "links", { 6, TABLE, LINK }, 0, 4 },
	{ "tables of keys", { 6, TABLE, PKEYS, 2, .key = 1 }, 0, 4 },
	{ "no switches", { 1, TABLE, LFT }, 0, 0 },
	{ "groups", { 4, TABLE, MEMBER }, 0, 2 },
	{ "paths among red and the SM", { 2, TABLE, PATH }, 0, 16 },
	{ "a path of others", { 6, GET, PATH, 0x30, {{ 40, 2, LID(1) }, { 42, 2, LID(2) }} }, 0x0300, .logged = "shares no partition" });

	shape_host(rig->fabric, 2)->serving = false;
	CHECK(rig,
	{ "a port that is not ready is not shown", { 1, TABLE, NODE }, 0, 4 },
	{ "nor a path to it", { 1, GET, PATH, 0x30, {{ 40, 2, LID(2) }, { 42, 2, LID(1) }} }, 0x0300, .logged = "is not set up yet" },
	{ "but it is answered", { 2, GET, PATH, 0x30, {{ 40, 2, LID(1) }, { 42, 2, LID(2) }} }, 0, 1 });
}

static void old_clients_see_a_fast_port_as_qdr(void **state)
{
	struct sa_rig *rig = *state;
	uint8_t *info = shape_host(rig->fabric, 2)->ports->info;
	field_set(info, IB_PORT_LINK_SPEED_SUPPORTED_F, SPEED_SDR);
	field_set(info, IB_PORT_LINK_SPEED_ENABLED_F, SPEED_DDR);
	field_set(info, IB_PORT_LINK_SPEED_ACTIVE_F, 0);
	CHECK(rig,
	{ "an old client", { 0, GET, PORT, 1, {{ 0, 2, LID(2) }} }, 0, 1, {{ 36, 1, 0x54 }, { 39, 1, 0x46 }} },
	{ "a new one", { 0, GET, PORT, 5, {{ 0, 2, LID(2) }, { 3, 1, 0x80 }} }, 0, 1, {{ 36, 1, 0x14 }, { 39, 1, 0x02 }} });
}

static void m_keys_are_for_those_who_know_the_secret(void **state)
{
	struct sa_rig *rig = *state;
	field_set64(shape_host(rig->fabric, 1)->ports->info, IB_PORT_MKEY_F, 0xABCD);
	CHECK(rig,
	{ "no key", { 0, GET, PORT, 1, {{ 0, 2, LID(1) }} }, 0, 1, {{ 4, 8, 0 }} },
	{ "the default key", { 0, GET, PORT, 1, {{ 0, 2, LID(1) }}, 1 }, 0, 1, {{ 4, 8, 0 }} },
	{ "a right guess", { 0, TABLE, PORT, 8, {{ 4, 8, 0xABCD }}, 1 }, 0, 38 },
	{ "a wrong guess", { 0, TABLE, PORT, 8, {{ 4, 8, 0xABCE }}, 1 }, 0, 38 });
	sa_install(rig->sa, rig->policy, SECRET);
	CHECK(rig, { "the secret", { 0, GET, PORT, 8, {{ 4, 8, 0xABCD }}, SECRET }, 0, 1, {{ 4, 8, 0xABCD }} });
	assert_null(sa_rig_ask(rig, &(struct sa_request){ 0, TABLE, NODE, .key = 1 }));
	assert_int_equal(sa_rig_logged(rig, "wrong SA key"), 1);
}

#define PAIR(from, to) GID(8, GUID(to)), GID(24, GUID(from))

static void paths_meet_the_request(void **state)
{
	struct sa_rig *rig = *state;
	CHECK(rig,
	{ "plain", { 1, GET, PATH, 0xC, { PAIR(1, 3) } }, 0, 1, {{ 40, 2, LID(3) }, { 42, 2, LID(1) }, { 44, 8, 0x80'8010 }, { 52, 6, 0x8590'9200 }} },
	{ "to itself, though limited", { 6, GET, PATH, 0xC, { PAIR(6, 6) } }, 0, 1, {{ 50, 2, 0x7FFF }, { 56, 1, 0x80 }} },
	{ "to a switch", { 0, GET, PATH, 0x30, {{ 40, 2, SPINE0 }, { 42, 2, LID(0) }} }, 0, 1 },
	{ "from a switch", { 0, GET, PATH, 0x30, {{ 40, 2, LID(0) }, { 42, 2, SPINE0 }} }, 0, 1 },
	{ "the key comes back as sent", { 1, GET, PATH, 0x200C, { PAIR(1, 7), { 50, 2, 0x8030 } } }, 0, 1, {{ 50, 2, 0x8030 }} },
	{ "the SL is the request's", { 1, GET, PATH, 0x800C, { PAIR(1, 2), { 53, 1, 5 } } }, 0, 1, {{ 52, 2, 5 }} },
	{ "a smaller MTU", { 1, GET, PATH, 0x3'000C, { PAIR(1, 2), { 54, 1, 0x44 } } }, 0, 1, {{ 54, 1, 0x83 }} },
	{ "an MTU without its selector", { 1, GET, PATH, 0x2'000C, { PAIR(1, 2), { 54, 1, 0x81 } } }, 0, 1, {{ 54, 1, 0x85 }} },
	{ "the best MTU", { 1, GET, PATH, 0x3'000C, { PAIR(1, 2), { 54, 1, 0xC0 } } }, 0, 1, {{ 54, 1, 0x85 }} },
	{ "slower, by rank", { 1, GET, PATH, 0xC'000C, { PAIR(1, 2), { 55, 1, 0x4B } } }, 0, 1, {{ 55, 1, 0x83 }} },
	{ "slower, in a code that both know", { 1, GET, PATH, 0xC'000C, { PAIR(1, 2), { 55, 1, 0x4C } } }, 0, 1, {{ 55, 1, 0x87 }} },
	{ "an exact rate", { 1, GET, PATH, 0xC'000C, { PAIR(1, 2), { 55, 1, 0x87 } } }, 0, 1, {{ 55, 1, 0x87 }} },
	{ "too fast", { 1, GET, PATH, 0xC'000C, { PAIR(1, 2), { 55, 1, 0x91 } } }, 0x0300, .logged = "rate 200 Gb/s, and the path has 100" },
	{ "too large", { 1, GET, PATH, 0x3'000C, { PAIR(1, 2), { 54, 1, 0x05 } } }, 0x0300, .logged = "mtu above 4096 bytes" },
	{ "too long", { 1, TABLE, PATH, 0x30'000C, { PAIR(1, 2), { 56, 1, 0x93 } } }, 0, 0, .logged = "packet_life 2.15 s, and the path has 1.07 s; see `subnet.timeout`" },
	{ "no such MTU", { 1, GET, PATH, 0x3'000C, { PAIR(1, 2), { 54, 1, 0x86 } } }, 0x0200, .logged = "6 is not" },
	{ "no such rate", { 1, GET, PATH, 0xC'000C, { PAIR(1, 2), { 55, 1, 0x81 } } }, 0x0200, .logged = "1 is not" },
	{ "half a ServiceID", { 1, GET, PATH, 0xE, { PAIR(1, 2) } }, 0x0600, .logged = "half" },
	{ "GID and LID differ", { 1, GET, PATH, 0x1C, { PAIR(1, 2), { 40, 2, LID(3) } } }, 0x0200, .logged = "different ports" },
	{ "an unknown GID", { 1, GET, PATH, 0xC, { PAIR(1, 99) } }, 0x0300, .logged = "no port has GID fe80::2:c903:10:18d" },
	{ "an unknown LID", { 1, TABLE, PATH, 0x10, {{ 40, 2, 999 }} }, 0, 0, .logged = "no port has LID 999" },
	{ "another subnet", { 1, GET, PATH, 0xC, { PAIR(1, 2), { 15, 1, 1 } } }, 0x0300, .logged = "no port has GID fe80::1:" },
	{ "other partitions", { 2, GET, PATH, 0xC, { PAIR(2, 5) } }, 0x0300, .logged = "no path from it to \"node00005 HCA-1\"" },
	{ "both limited", { 1, GET, PATH, 0x200C, { PAIR(1, 4), { 50, 2, 0x8030 } } }, 0x0300, .logged = "`partitions.store.full`" },
	{ "not a member", { 1, GET, PATH, 0x200C, { PAIR(1, 7), { 50, 2, 0x8010 } } }, 0x0300, .logged = "not a member of \"red\"" },
	{ "from one port", { 1, TABLE, PATH, 0x20, {{ 42, 2, LID(1) }} }, 0, 5 },
	{ "Get gives one", { 1, GET, PATH, 0x20, {{ 42, 2, LID(1) }} }, 0, 1 },
	{ "NumbPath 0", { 1, TABLE, PATH, 0x1020, {{ 42, 2, LID(1) }} }, 0, 0 },
	{ "a group", { 1, GET, PATH, 0xC, { BROADCAST(8, 0x8010), GID(24, GUID(1)) } }, 0, 1, {{ 42, 2, LID(1) }, { 50, 2, 0x8010 }, { 54, 3, 0x84'8392 }} },
	{ "a group, on another SL", { 1, GET, PATH, 0x8004, { BROADCAST(8, 0x8010), { 53, 1, 1 } } }, 0x0300 },
	{ "another partition's group", { 4, GET, PATH, 0x4, { BROADCAST(8, 0x8010) } }, 0x0300, .logged = "no group ff12:401b:8010::ffff:ffff in its" },
	{ "two paths with no end in common", { 0, MULTI, MULTIPATH, 0x18'0040, {{ 5, 1, 2 }, { 15, 2, 0x0202 }, GID(24, GUID(1)), GID(40, GUID(4)), GID(56, GUID(2)), GID(72, GUID(5)) } }, 0, 2, {{ 40, 2, LID(2) }, { 64 + 40, 2, LID(5) }} },
	{ "several, with an MTU", { 1, MULTI, MULTIPATH, 0x18'0C00, {{ 10, 1, 0x82 }, { 15, 2, 0x0102 }, GID(24, GUID(1)), GID(40, GUID(2)), GID(56, GUID(3)) } }, 0, 2, {{ 54, 1, 0x82 }} },
	{ "one count", { 1, MULTI, MULTIPATH, 0x8'0000 }, 0x0600, .logged = "both" },
	{ "a port out of sight", { 1, MULTI, MULTIPATH, 0x18'0000, {{ 15, 2, 0x0101 }, GID(24, GUID(1)), GID(40, GUID(5)) } }, 0, 0 },
	{ "one that there is not", { 1, MULTI, MULTIPATH, 0x18'0000, {{ 15, 2, 0x0101 }, GID(24, GUID(1)), GID(40, GUID(99)) } }, 0x0500, .logged = "no port has GID" },
	{ "more GIDs than were sent", { 1, MULTI, MULTIPATH, 0x18'0000, {{ 15, 2, 0xFFFF }} }, 0x0200, .logged = "510 GIDs" });
}

static void paths_follow_the_tables(void **state)
{
	struct sa_rig *rig = *state;
	struct node *far = shape_named(rig->fabric, "leaf001");
	struct port *back = node_port(far, node_route(far, LID(1)));
	back->mtu = 3;
	back->rate = 7;
	CHECK(rig, { "a narrow way back", { 1, GET, PATH, 0xC, { PAIR(1, 3) } }, 0, 1, {{ 54, 2, 0x8387 }} });
	far->lft.at[LID(1)] = NO_ROUTE;
	CHECK(rig,
	{ "one way", { 1, GET, PATH, 0x80C, { PAIR(1, 3) } }, 0, 1, {{ 49, 1, 0 }} },
	{ "must reverse", { 1, GET, PATH, 0x80C, { PAIR(1, 3), { 49, 1, 0x80 } } }, 0x0300, .logged = "route back ends at \"leaf001\"" });
	far->lft.at[LID(3)] = back->number;
	CHECK(rig, { "a loop", { 1, GET, PATH, 0xC, { PAIR(1, 3) } }, 0x0300, .logged = "route there" });
}

static void classes_give_sl_and_limits(void **state)
{
	struct sa_rig *rig = *state;
	sa_rig_reload(rig, PARTITIONS
		      "qos:\n"
		      "  classes: {main: {sl: 1}, backup: {sl: 2, mtu: 1024, rate: 10}}\n"
		      "  default: main\n"
		      "  rules: [{match: {service_id: 0x100-0x1ff}, class: backup}, {match: {qos_class: 8}, class: backup}]\n"
		      "  tables: {switches: {sl2vl: [0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 15]}}\n", 1);
	CHECK(rig,
	{ "the default", { 1, GET, PATH, 0xC, { PAIR(1, 2) } }, 0, 1, {{ 52, 4, 0x0001'8590 }} },
	{ "by ServiceID", { 1, GET, PATH, 0xF, { { 0, 8, 0x180 }, PAIR(1, 2) } }, 0, 1, {{ 0, 8, 0 }, { 52, 4, 0x0002'8383 }} },
	{ "by QoS class", { 1, GET, PATH, 0x400C, { PAIR(1, 2), { 52, 2, 0x80 } } }, 0, 1, {{ 52, 2, 2 }} },
	{ "past the class's limit", { 1, GET, PATH, 0x3'400C, { PAIR(1, 2), { 52, 3, 0x8084 } } }, 0x0300, .logged = "`qos.classes.backup.mtu`" },
	{ "a discarded SL", { 1, GET, PATH, 0x800C, { PAIR(1, 2), { 53, 1, 15 } } }, 0x0300, .logged = "VL 15" },
	{ "a switch's SL2VL", { 0, GET, SL2VL, 7, {{ 0, 4, LEAF0 << 16 | 0x0103 }} }, 0, 1, {{ 8, 8, 0x0123'4567'0123'456F }} },
	{ "a host's VLArb", { 0, GET, VLARB, 5, {{ 0, 2, LID(1) }, { 3, 1, 1 }} }, 0, 1, {{ 8, 1, 1 }, { 10, 1, 2 }} });
}

#define JOINER(host, state) GID(16, GUID(host)), { 48, 1, state }
#define ALL_HOSTS MGID(0, 0xFF12'401B'8010'0000, 1)
#define AS_BROADCAST { 32, 4, 0x0B1B }, { 38, 1, 0x84 }, { 40, 2, 0x8010 }, { 42, 1, 0x83 }

static void real_clients_are_served(void **state)
{
	struct sa_rig *rig = *state;
	field_set(shape_host(rig->fabric, 7)->ports->info, IB_PORT_CAPMASK_F, 0x8'0040);
	CHECK(rig,
	{ "the kernel asks for send-only joins", { 1, GET, CLASS }, 0, 1, {{ 0, 4, 0x0102'2600 }, { 4, 4, 0x2'B5E8 << 5 | 16 }} },
	{ "IPoIB joins its broadcast group", { 1, SET, MEMBER, 0x1'0083, { BROADCAST(0, 0x8010), JOINER(1, 1), { 40, 2, 0x8010 } } }, 0, 1, {{ 24, 8, GUID(1) }, { 32, 4, 0x0B1B }, { 38, 1, 0x84 }, { 42, 2, 0x8392 }, { 48, 1, 0x21 }} },
	{ "and makes another", { 1, SET, MEMBER, 0x1'73F7, { ALL_HOSTS, JOINER(1, 1), AS_BROADCAST } }, 0, 1 },
	{ "to which one only sends", { 2, SET, MEMBER, 0x1'73F7, { ALL_HOSTS, JOINER(2, 8), AS_BROADCAST } }, 0, 1, {{ 48, 1, 0x28 }} },
	{ "the kernel leaves", { 2, DELETE, MEMBER, 0x1'0003, { ALL_HOSTS, JOINER(2, 8), AS_BROADCAST } }, 0, 1, {{ 48, 1, 0x20 }} },
	{ "IPoIB's path", { 1, GET, PATH, 0x340C, { PAIR(1, 2), { 49, 3, 0x01'8010 } } }, 0, 1, {{ 40, 2, LID(2) }, { 47, 1, 0 }} },
	{ "rdma_cm's for IPv4", { 1, GET, PATH, 0x780F, { { 0, 8, 0x0106'1234 }, PAIR(1, 2), { 49, 5, 0x81'8010'0200 } } }, 0, 1, {{ 49, 8, 0x8080'1000'0085'9092 }} },
	{ "and for IPv6", { 1, GET, PATH, 0x3C0F, { { 0, 8, 0x0106'1234 }, PAIR(1, 2), { 48, 4, 0x2081'8010 } } }, 0, 1 },
	{ "rdma_cm makes a group", { 1, SET, MEMBER, 0x1'30C7, { JOINER(1, 1), { 32, 4, 0x0123'4567 }, { 40, 2, 0x8010 } } }, 0, 1, {{ 0, 4, 0xFF12'A01B }} },
	{ "ibacm joins with a limited key", { 1, SET, MEMBER, 0x1'B3F7, { MGID(0, 0xFF15'4001'FFFF'0000, 0x8384'0000), JOINER(1, 0x51), { 32, 4, 0x8001'0000 }, { 38, 1, 0x84 }, { 40, 3, 0x7FFF'83 } } }, 0, 1, {{ 48, 1, 0x51 }} },
	{ "and resolves by LID", { 1, GET, PATH, 0x2830, {{ 40, 2, LID(3) }, { 42, 2, LID(1) }, { 49, 3, 0x80'8010 }} }, 0, 1, { GID(8, GUID(3)) } },
	{ "srp_daemon finds targets", { 1, TABLE, PORT, 0x80, {{ 24, 4, 0x8'0000 }}, .modifier = 1U << 31 }, 0, 1, {{ 0, 2, LID(7) }} },
	{ "reads one", { 1, GET, PORT, 1, {{ 0, 2, LID(7) }} }, 0, 1 },
	{ "and tries its keys", { 1, GET, PATH, 0x2030, {{ 40, 2, LID(7) }, { 42, 2, LID(1) }, { 50, 2, 0x30 }} }, 0, 1, {{ 50, 2, 0x30 }} },
	{ "subscribes from its own QP", { 1, SET, INFORM, 0, {{ 16, 2, 0xFFFF }, { 22, 6, 0x0101'0003'0040 }, { 35, 1, 4 }}, .qpn = 77 }, 0, 1, {{ 22, 6, 0x0101'0003'0040 }} },
	{ "which is on record", { 1, GET, INFORMS, 1, { GID(0, GUID(1)) }, 1 }, 0, 1, {{ 24 + 28, 3, 77 }} },
	{ "but hidden without the key", { 2, GET, INFORMS }, 0, 1, {{ 24 + 28, 3, 0 }} },
	{ "the SRP initiator's path", { 1, GET, PATH, 0x300F, { { 0, 8, 0x77 }, PAIR(1, 7), { 49, 3, 0x01'8030 } } }, 0, 1 });
}

static void members_are_listed_by_trust(void **state)
{
	struct sa_rig *rig = *state;
	CHECK(rig,
	{ "one joins", { 1, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0xFFFF), JOINER(1, 1) } }, 0, 1 },
	{ "another", { 4, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0xFFFF), JOINER(4, 1) } }, 0, 1 },
	{ "untrusted", { 0, GET, MEMBER, 0x8081, { BROADCAST(0, 0xFFFF), { 40, 2, 0x7FFF }, { 48, 1, 0x20 } } }, 0, 1, {{ 24, 8, 0 }, { 38, 1, 0x84 }, { 48, 1, 0x20 }} },
	{ "trusted", { 0, TABLE, MEMBER, .key = 1 }, 0, 2, {{ 48, 1, 0x21 }} },
	{ "limited members do not see each other", { 4, TABLE, MEMBER, .key = 1 }, 0, 1, {{ 24, 8, GUID(4) }} },
	{ "its own groups", { 1, TABLE, MEMBER, 2, { GID(16, GUID(1)) } }, 0, 1, {{ 24, 8, 0 }} },
	{ "not another's", { 2, TABLE, MEMBER, 2, { GID(16, GUID(1)) } }, 0, 0 },
	{ "by rate", { 1, TABLE, MEMBER, 0x300, {{ 42, 1, 0x05 }} }, 0, 2 },
	{ "by MTU", { 1, TABLE, MEMBER, 0x30, {{ 38, 1, 0x44 }} }, 0, 0 },
	{ "an unknown port", { 1, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0xFFFF), JOINER(99, 1) } }, 0x0200, .logged = "no port has that GID" },
	{ "another subnet's", { 1, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0xFFFF), JOINER(1, 1), { 23, 1, 1 } } }, 0x0500, .logged = "prefix" },
	{ "too few components", { 1, SET, MEMBER, 0x1'0083, { ALL_HOSTS, JOINER(1, 1), AS_BROADCAST } }, 0x0600, .logged = "qkey" });
	assert_int_equal(rig->counters.refused_joins, 3);
	assert_non_null(strstr(rig->counters.last_refused_join, "qkey"));

	sa_rig_reload(rig, PARTITIONS "sm: {peers: [{ports: [0x0002c90300100019], priority: 1}]}\n", 1);
	CHECK(rig, { "a peer that runs no SM", { 6, TABLE, MEMBER, 2, .key = 1 }, 0, 1 });
	field_set(shape_host(rig->fabric, 6)->ports->info, IB_PORT_CAPMASK_F, CAP_IS_SM);
	field_set(shape_host(rig->fabric, 5)->ports->info, IB_PORT_CAPMASK_F, CAP_IS_SM);
	CHECK(rig,
	{ "a standby sees every group, once", { 6, TABLE, MEMBER, 2, .key = 1 }, 0, 3 },
	{ "not without the key", { 6, TABLE, MEMBER, 2 }, 0, 1 },
	{ "nor a stray SM", { 5, TABLE, MEMBER, 2, .key = 1 }, 0, 2 });
}

#define OFFER(id, host, pkey) { 0, 8, id }, GID(8, GUID(host)), { 24, 2, pkey }

static void services_last_as_leased(void **state)
{
	struct sa_rig *rig = *state;
	sa_rig_reload(rig, PARTITIONS "sa: {limits: {services: 3}}\n", 1);
	CHECK(rig,
	{ "for ever, with a key", { 1, SET, SERVICE, 0x67, { OFFER(1, 1, 0x8010), { 32, 8, 42 }, { 48, 2, 0x6162 } } }, 0, 1, {{ 28, 4, 0xFFFF'FFFF }, { 32, 8, 0 }} },
	{ "for ten seconds", { 1, SET, SERVICE, 0x17, { OFFER(2, 1, 0x8010), { 28, 4, 10 }, { 175, 1, 9 } } }, 0, 1 },
	{ "with no P_Key", { 1, SET, SERVICE, 3, { OFFER(3, 1, 0) } }, 0, 1 },
	{ "one too many", { 1, SET, SERVICE, 3, { OFFER(4, 1, 0) } }, 0x0100, .logged = "`sa.limits.services`" },
	{ "renewing takes no room", { 1, SET, SERVICE, 3, { OFFER(3, 1, 0) } }, 0, 1 },
	{ "no GID", { 2, SET, SERVICE, 1 }, 0x0200, .logged = "lacks ServiceGID" },
	{ "into another partition", { 4, SET, SERVICE, 3, { OFFER(1, 4, 0x8010) } }, 0x0200, .logged = "does not hold" },
	{ "in the SM's name", { 4, SET, SERVICE, 3, { OFFER(1, 0, 0) } }, 0x0200, .logged = "full member" },
	{ "seen in red", { 2, TABLE, SERVICE }, 0, 3 },
	{ "not in blue", { 4, TABLE, SERVICE }, 0, 0 },
	{ "by GID", { 2, TABLE, SERVICE, 2, { GID(8, GUID(2)) } }, 0, 0 },
	{ "by name", { 2, GET, SERVICE, 0x40, {{ 48, 2, 0x6162 }}, 1 }, 0, 1, {{ 0, 8, 1 }, { 32, 8, 42 }} },
	{ "by key", { 2, GET, SERVICE, 0x20, {{ 32, 8, 42 }} }, 0, 1, {{ 0, 8, 1 }, { 32, 8, 0 }} },
	{ "by the last data field", { 2, GET, SERVICE, 1ULL << 36, {{ 175, 1, 9 }} }, 0, 1, {{ 0, 8, 2 }} },
	{ "deleted without its key", { 2, DELETE, SERVICE, 7, { OFFER(1, 1, 0x8010) } }, 0x0700, .logged = "ServiceKey" },
	{ "or from outside", { 4, DELETE, SERVICE, 7, { OFFER(2, 1, 0x8010) } }, 0x0300, .logged = "sees no service" },
	{ "deleted with it", { 2, DELETE, SERVICE, 7, { OFFER(1, 1, 0x8010), { 32, 8, 42 } } }, 0, 1, {{ 48, 2, 0x6162 }} });
	rig->now += 10 * SECOND - 1;
	CHECK(rig, { "within the lease", { 2, TABLE, SERVICE }, 0, 2 });
	rig->now++;
	CHECK(rig,
	{ "past it", { 2, TABLE, SERVICE }, 0, 1 },
	{ "which leaves room", { 1, SET, SERVICE, 7, { OFFER(5, 1, 0x8010) } }, 0, 1 },
	{ "for two", { 1, SET, SERVICE, 7, { OFFER(6, 1, 0x8030) } }, 0, 1 },
	{ "one of them in the store", { 7, TABLE, SERVICE, 4, {{ 24, 2, 0x30 }} }, 0, 1 });
	sa_rig_reload(rig, "version: 1\npartitions: {store: {pkey: 0x30, full: [{hosts: node00007}]}}\n", 1);
	CHECK(rig, { "gone with its port's key", { 7, TABLE, SERVICE, 4, {{ 24, 2, 0x30 }} }, 0, 0 });
	sa_rig_reload(rig, PARTITIONS, 1);
	CHECK(rig,
	{ "and not back with it", { 7, TABLE, SERVICE, 4, {{ 24, 2, 0x30 }} }, 0, 0 },
	{ "while the one with no P_Key stays", { 2, TABLE, SERVICE }, 0, 1, {{ 0, 8, 3 }} });
	sa_rig_remove(rig, shape_host(rig->fabric, 1));
	CHECK(rig, { "gone with its port", { 0, TABLE, SERVICE }, 0, 0 });
	assert_int_equal(sa_rig_run(rig), NEVER);
}

#define SLOTS(host, block) { 0, 3, LID(host) << 8 | (block) }

static void aliases_work_as_gids(void **state)
{
	struct sa_rig *rig = *state;
	struct node *host = shape_host(rig->fabric, 1);
	CHECK(rig,
	{ "mlx4 asks for one, and has one picked", { 1, SET, GUIDS, 0x63, { SLOTS(1, 0), { 16, 8, 0xA1 } } }, 0, 1, {{ 8, 8, GUID(1) }, { 16, 8, 0xA1 }, { 24, 3, 0x1405 }} },
	{ "a later block", { 1, SET, GUIDS, 0x13, { SLOTS(1, 2), { 8, 8, GUID(8) } } }, 0, 1, {{ 8, 8, GUID(8) }} },
	{ "another's alias is declined", { 2, SET, GUIDS, 0x23, { SLOTS(2, 0), { 16, 8, 0xA1 } } }, 0, 1, {{ 16, 8, 0 }}, "in use" },
	{ "and another's port GUID", { 2, SET, GUIDS, 0x23, { SLOTS(2, 0), { 16, 8, GUID(5) } } }, 0, 1, {{ 16, 8, 0 }}, "in use" },
	{ "no block", { 1, SET, GUIDS, 0x21, { SLOTS(1, 0) } }, 0x0600, .logged = "lacks BlockNum" },
	{ "past GUIDCap", { 1, SET, GUIDS, 0x23, { SLOTS(1, 4) } }, 0x0300, .logged = "past the 32" },
	{ "the port's own", { 1, DELETE, GUIDS, 0x13, { SLOTS(1, 0) } }, 0x0200, .logged = "port's own" },
	{ "of a port out of sight", { 4, SET, GUIDS, 0x23, { SLOTS(1, 0) } }, 0x0300, .logged = "no port of LID" },
	{ "of the store, by a limited member", { 4, SET, GUIDS, 0x23, { SLOTS(7, 0) } }, 0x0700, .logged = "full member" },
	{ "found by GUID", { 2, GET, GUIDS, 0x20, {{ 16, 8, 0xA1 }} }, 0, 1, { SLOTS(1, 0) } },
	{ "a path to it", { 2, GET, PATH, 0xC, { GID(8, 0xA1), GID(24, GUID(2)) } }, 0, 1, { GID(8, 0xA1), { 40, 2, LID(1) } } },
	{ "a service of it", { 1, SET, SERVICE, 7, { GID(8, 0xA1), { 24, 2, 0x8010 } } }, 0, 1 },
	{ "it joins", { 1, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0x8010), GID(16, 0xA1), { 48, 1, 1 } } }, 0, 1, {{ 24, 8, 0xA1 }} },
	{ "so it cannot go", { 1, DELETE, GUIDS, 0x23, { SLOTS(1, 0) } }, 0x0700, .logged = "must leave" },
	{ "it leaves", { 1, DELETE, MEMBER, 0x1'0003, { BROADCAST(0, 0x8010), GID(16, 0xA1), { 48, 1, 1 } } }, 0, 1 },
	{ "and goes", { 1, DELETE, GUIDS, 0x23, { SLOTS(1, 0) } }, 0, 1, {{ 16, 8, 0 }} },
	{ "with its paths", { 2, GET, PATH, 0xC, { GID(8, 0xA1), GID(24, GUID(2)) } }, 0x0300, .logged = "no port has GID" },
	{ "the other joins", { 1, SET, MEMBER, 0x1'0003, { BROADCAST(0, 0x8010), JOINER(8, 1) } }, 0, 1 });
	assert_int_equal(host->alias_blocks_due, 0b101);
	uint64_t picked = host->aliases.at[2];
	CHECK(rig, { "a repeat picks the same", { 1, SET, GUIDS, 0x43, { SLOTS(1, 0) } }, 0, 1, {{ 24, 8, picked }} });

	sa_node_ready(rig->sa, shape_add_host(rig->fabric, nullptr));
	assert_int_equal(host->aliases.at[16], 0);
	CHECK(rig, { "a port that arrives takes its GUID back", { 1, TABLE, MEMBER, .key = 1 }, 0, 0 });

	sa_free(rig->sa);
	rig->sa = sa_new(&rig->io, rig->log, rig->fabric, rig->mcast, &rig->counters);
	sa_install(rig->sa, rig->policy, 1);
	CHECK(rig, { "a later SA knows them", { 2, GET, PATH, 0xC, { GID(8, picked), GID(24, GUID(2)) } }, 0, 1 });
}

static void every_lid_of_a_port_counts(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", PARTITIONS "subnet: {lmc: 2}\n");
	uint16_t from = shape_host(rig->fabric, 1)->assigned.lid, to = shape_host(rig->fabric, 3)->assigned.lid;
	CHECK(rig,
	{ "a node by its last LID", { 1, GET, NODE, 1, {{ 0, 2, to + 3 }} }, 0, 1, {{ 0, 2, to }} },
	{ "Get gives one path", { 1, GET, PATH, 0xC, { PAIR(1, 3) } }, 0, 1, {{ 40, 2, to }, { 42, 2, from }} },
	{ "a table gives all", { 1, TABLE, PATH, 0xC, { PAIR(1, 3) } }, 0, 16, {{ 64 + 40, 2, to + 1 }, { 64 + 42, 2, from + 1 }, { 4 * 64 + 57, 1, 2 }} },
	{ "or NumbPath for each pair", { 2, TABLE, PATH, 0x1008, { GID(24, GUID(2)), { 49, 1, 3 } } }, 0, 12 },
	{ "or those to one LID", { 1, TABLE, PATH, 0x18, { GID(24, GUID(1)), { 40, 2, to + 2 } } }, 0, 4, {{ 40, 2, to + 2 }} });
	sa_rig_free(rig);
}
/* clang-format on */

static int set_up(void **state)
{
	*state = sa_rig_new("fattree2 4", PARTITIONS);
	return 0;
}

static int tear_down(void **state)
{
	sa_rig_free(*state);
	return 0;
}

#define ON_SITE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main()
{
	const struct CMUnitTest tests[] = {
		ON_SITE(the_fabric_is_described),
		ON_SITE(each_sees_its_own_partitions),
		ON_SITE(old_clients_see_a_fast_port_as_qdr),
		ON_SITE(m_keys_are_for_those_who_know_the_secret),
		ON_SITE(paths_meet_the_request),
		ON_SITE(paths_follow_the_tables),
		ON_SITE(classes_give_sl_and_limits),
		ON_SITE(real_clients_are_served),
		ON_SITE(members_are_listed_by_trust),
		ON_SITE(services_last_as_leased),
		ON_SITE(aliases_work_as_gids),
		cmocka_unit_test(every_lid_of_a_port_counts),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
