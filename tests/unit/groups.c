/* Joins, leaves, MLIDs and reloads. */
#include "support/groups.h"
#include "mcast/values.h"

#include <setjmp.h>

#include <cmocka.h>

#define SITE \
	"version: 1\n" \
	"partitions:\n" \
	"  default: {pkey: 0x7fff, ipoib: true, full: [all]}\n" \
	"  hpc: {pkey: 0x10, ipoib: true, full: [{hosts: 'node0000[0-3]'}], multicast: {mtu: 4096}, class: io}\n" \
	"  bare: {pkey: 0x20, limited: [all]}\n" \
	"qos: {classes: {io: {sl: 3}}}\n" \
	"multicast:\n" \
	"  groups: [{mgid: 'ff15::1', partition: hpc, rate: 40}]\n" \
	"  rules:\n" \
	"    - {match: {mgid: 'ff15:dead::/32'}, deny: true}\n" \
	"    - {match: {partition: hpc}, mtu: 1024, tclass: 7, required_components: {create: [mgid, port_gid, join_state]}}\n"
#define SLOWED "version: 1\npartitions: {hpc: {pkey: 0x10, full: [all], ipoib: true}}\nlinks: {%s}"
#define HPC_BROADCAST "ff12:401b:8010::ffff:ffff"

enum { INVALID = UMAD_SA_STATUS_REQ_INVALID, ABOVE = 0x00, BELOW = 0x40, EXACTLY = 0x80 };
constexpr uint64_t WITH_MTU = 0x30;
constexpr uint64_t WITH_RATE = 0x300;

static struct node *host(const struct rig *rig, unsigned number)
{
	return shape_host(rig->fabric, number);
}

static struct label numbered(const char *prefix, unsigned number)
{
	return label_format("%s%x", prefix, number);
}

static void assert_says(const char *text, const char *words)
{
	if (!strstr(text, words))
		fail_msg("\"%s\" lacks \"%s\"", text, words);
}

static void test_refusals(void **)
{
	static const struct {
		unsigned host;
		const char *mgid;
		uint16_t pkey;
		uint64_t mask;
		uint8_t state, mtu, rate;
		uint32_t qkey;
		uint8_t status;
		const char *words;
	} cases[] = {
		{ 0, BROADCAST, 0xffff, 0x10001, 1, .status = 6, "missing port_gid" },
		{ 0, BROADCAST, 0xffff, 0x10003, 0, .status = INVALID, "JoinState is 0" },
		{ 0, "ff12:401b:ffff::1", 0xffff, 0x10083, 1, .status = 6,
		  "missing qkey, tclass, sl, flow_label; relax multicast.required_components.create" },
		{ 0, "ff12:401b:8020::ffff:ffff", 0x8020, 0x10083, 1, .status = 6, "set `ipoib: true`" },
		{ 0, "ff12:401b:8020::1", 0x8020, CREATE_MASK, 1, .status = INVALID, "has no broadcast group" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK, 2, .status = INVALID, "only a full member can create" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK, 4, .status = INVALID, "only a full member can create" },
		{ 0, "ff15::2", 0x8000, CREATE_MASK, 1, .status = INVALID, "P_Key is 0" },
		{ 0, "ff15::2", 0x8099, CREATE_MASK, 1, .status = INVALID,
		  "no entry under partitions has P_Key 0x0099" },
		{ 0, "fa15::2", 0xffff, CREATE_MASK, 1, .status = INVALID, "must start with" },
		{ 0, "ff25::2", 0xffff, CREATE_MASK, 1, .status = INVALID, "must start with" },
		{ 0, "ff12:a01b::2", 0xffff, CREATE_MASK, 1, .status = INVALID, "only the SA" },
		{ 5, "ff12:401b:8010::2", 0xffff, CREATE_MASK, 1, .status = INVALID, "the MGID carries 0x0010" },
		{ 5, "ff15:4001:8010::2", 0xffff, CREATE_MASK, 1, .status = INVALID, "the MGID carries 0x0010" },
		{ 0, "ff15:dead::1", 0xffff, CREATE_MASK, 1, .status = 7, "multicast.rules[0].deny" },
		{ 5, HPC_BROADCAST, 0x8010, 0x10083, 1, .status = INVALID, "add it to partitions.hpc.full" },
		{ 0, HPC_BROADCAST, 0xffff, 0x10083, 1, .status = INVALID,
		  "asks for P_Key 0x7fff, and the group is in partition \"hpc\"" },
		{ 0, HPC_BROADCAST, 0x8010, JOIN_MASK | WITH_MTU, 1, EXACTLY | 4, .status = INVALID,
		  "mtu 2048 bytes, and the group has 4096 bytes (partitions.hpc.multicast.mtu)" },
		{ 0, BROADCAST, 0xffff, JOIN_MASK | WITH_RATE, 1, .rate = ABOVE | 3, .status = INVALID,
		  "rate above 10 Gb/s, and the group has 10 Gb/s (multicast.defaults.rate)" },
		{ 0, "ff12:401b:ffff::1", 0xffff, CREATE_MASK, 1, .qkey = 5, INVALID,
		  "qkey 0x0005, and the group has 0x0b1b" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK | WITH_MTU, 1, BELOW | 1, .status = INVALID, "no such value" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK | WITH_MTU, 1, ABOVE | 5, .status = INVALID, "no such value" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK | WITH_RATE, 1, .rate = ABOVE | 63, .status = INVALID,
		  "no such value" },
		{ 0, "ff15::2", 0xffff, CREATE_MASK | WITH_RATE, 1, .rate = ABOVE | 18, .status = INVALID,
		  "asks for rate above 300 Gb/s, and its link has 100 Gb/s" },
		{ 1, HPC_BROADCAST, 0x8010, 0x10083, 1, .status = INVALID,
		  "its link has mtu 2048 bytes, and the group needs 4096 bytes" },
	};
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(SITE));
	host(&rig, 1)->ports->mtu = 4;
	for (size_t i = 0; i < countof(cases); i++) {
		struct join_request request =
			rig_request(&rig, host(&rig, cases[i].host), cases[i].mgid, cases[i].pkey);
		request.mask = cases[i].mask;
		request.record.mtu = cases[i].mtu;
		request.record.rate = cases[i].rate;
		request.record.qkey = cases[i].qkey ? htobe32(cases[i].qkey) : request.record.qkey;
		umad_sa_mcm_set_join_state(&request.record, cases[i].state);
		struct join_verdict verdict = mcast_join(rig.mcast, &request);
		assert_says(verdict.reason, cases[i].words);
		assert_says(verdict.reason, request.port->description);
		assert_says(verdict.reason, cases[i].mgid);
		assert_int_equal(verdict.status, cases[i].status);
	}
	assert_int_equal(mcast_top(rig.mcast), MLID_FIRST + 2);
	assert_int_equal(rig_planned(&rig), 0);
	rig_free(&rig);
}

static void test_values_of_groups(void **)
{
	static const struct {
		const char *mgid;
		uint16_t pkey;
		uint64_t mask;
		uint8_t asks_mtu, asks_rate;
		uint8_t mtu, rate, sl, tclass;
	} cases[] = {
		{ BROADCAST, 0xffff, 0x1b0c7, 0, 0, 4, 3, 0, 0 },
		{ HPC_BROADCAST, 0x0010, 0x10083, 0, 0, 5, 3, 3, 0 },
		{ "ff12:401b:8010::5", 0x8010, JOIN_MASK, 0, 0, 5, 3, 3, 0 },
		{ "ff15::1", 0x8010, JOIN_MASK, 0, 0, 3, 7, 3, 7 },
		{ "ff15::2", 0x8010, 0x10083, 0, 0, 3, 3, 3, 7 },
		{ "ff15::3", 0xffff, CREATE_MASK, 0, 0, 4, 3, 0, 0 },
		{ "ff15::4", 0xffff, CREATE_MASK | WITH_MTU | WITH_RATE, EXACTLY | 2, EXACTLY | 16, 2, 16, 0, 0 },
		{ "ff15::5", 0xffff, CREATE_MASK | WITH_MTU | WITH_RATE, BELOW | 4, BELOW | 3, 3, 5, 0, 0 },
		{ "ff15::6", 0xffff, CREATE_MASK | WITH_MTU | WITH_RATE, ABOVE | 1, ABOVE | 3, 4, 11, 0, 0 },
		{ "::", 0xffff, CREATE_MASK, 0, 0, 4, 3, 0, 0 },
	};
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(SITE));
	struct gid mgid;
	for (size_t i = 0; i < countof(cases); i++) {
		struct join_request request = rig_request(&rig, host(&rig, 0), cases[i].mgid, cases[i].pkey);
		request.mask = cases[i].mask;
		request.record.mtu = cases[i].asks_mtu;
		request.record.rate = cases[i].asks_rate;
		struct join_verdict verdict = mcast_join(rig.mcast, &request);
		assert_string_equal(verdict.reason, "");
		assert_int_equal(verdict.reply.mtu, EXACTLY | cases[i].mtu);
		assert_int_equal(verdict.reply.rate, EXACTLY | cases[i].rate);
		assert_int_equal(verdict.reply.pkt_life, 0x92);
		assert_int_equal(be32toh(verdict.reply.qkey), 0x0b1b);
		assert_int_equal(be32toh(verdict.reply.sl_flow_hop) >> 28, cases[i].sl);
		assert_int_equal(verdict.reply.tclass, cases[i].tclass);
		assert_int_equal(be16toh(verdict.reply.pkey), cases[i].pkey | PKEY_FULL);
		memcpy(&mgid, verdict.reply.mgid, sizeof mgid);
		const struct group *group = mcast_find(rig.mcast, mgid);
		assert_memory_equal(&group->record.qkey, &verdict.reply.qkey, 16);
	}
	assert_string_equal(gid_label(mgid).text, "ff12:a01b:fe80::");
	rig_free(&rig);
}

/* Returns the reply's JoinState, or -1. */
static int change(struct rig *rig, unsigned requester, unsigned port, int state)
{
	struct join_request request = rig_request(rig, host(rig, port), "ff15::9", 0x8010);
	request.requester = host(rig, requester);
	umad_sa_mcm_set_join_state(&request.record, abs(state));
	struct join_verdict verdict = (state > 0 ? mcast_join : mcast_leave)(rig->mcast, &request);
	return verdict.status ? -1 : verdict.reply.scope_state & 0xF;
}

static void test_join_states_and_proxies(void **)
{
	static const struct {
		unsigned requester, port;
		int state, result, members; /* a negative state leaves */
	} steps[] = {
		{ 0, 0, 8, 8, 1 }, { 0, 0, 3, 11, 1 },	{ 0, 0, -4, -1, 1 }, { 0, 0, -9, 0, -1 },
		{ 0, 0, 1, 1, 1 }, { 1, 1, 4, 4, 2 },	{ 0, 1, 2, -1, 2 },  { 0, 1, -4, -1, 2 },
		{ 0, 2, 2, 2, 3 }, { 5, 2, -2, -1, 3 }, { 1, 2, -2, 0, 2 },  { 0, 2, 2, 2, 3 },
		{ 2, 2, 4, 6, 3 }, { 0, 2, -2, -1, 3 }, { 3, 3, -1, -1, 3 }, { 0, 0, -1, 0, -1 },
	};
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(SITE));
	for (size_t i = 0; i < countof(steps); i++) {
		assert_int_equal(change(&rig, steps[i].requester, steps[i].port, steps[i].state), steps[i].result);
		const struct group *group = rig_group(&rig, "ff15::9");
		assert_int_equal(group ? (int)group->members.count : -1, steps[i].members);
	}
	assert_int_equal(rig_planned(&rig), 0);
	rig_free(&rig);
}

static void test_mlids_never_leak(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(SITE));
	uint16_t top = mcast_top(rig.mcast);
	for (unsigned round = 0; round < 1100; round++) {
		assert_int_equal(change(&rig, 0, 0, 3), 3);
		assert_int_equal(be16toh(rig_group(&rig, "ff15::9")->record.mlid), top + 1);
		assert_int_equal(change(&rig, 3, 3, 4), 4);
		assert_int_equal(change(&rig, 0, 0, -2), 1);
		assert_int_equal(change(&rig, 0, 0, -1), 0);
	}
	assert_int_equal(mcast_top(rig.mcast), top);
	assert_int_equal(rig_planned(&rig), 0);
	rig_free(&rig);
}

static void test_solicited_node_groups_share(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(SITE));
	unsigned shared = mcast_top(rig.mcast) + 1;
	for (unsigned i = 0; i < 2000; i++)
		assert_int_equal(rig_join(&rig, host(&rig, i % 3), numbered("ff12:601b:ffff::1:ff01:", i).text, 0xffff),
				 shared);
	assert_int_equal(rig_join(&rig, host(&rig, 0), "ff12:601b:8010::1:ff01:0", 0x8010), shared + 1);
	for (unsigned i = 1; i < 2000; i++) {
		rig_leave(&rig, host(&rig, i % 3), numbered("ff12:601b:ffff::1:ff01:", i).text);
		rig_write(&rig, 0);
		assert_int_equal(rig_copies(&rig, host(&rig, 0), shared, host(&rig, 2)), i < 1997);
	}
	rig_leave(&rig, host(&rig, 0), "ff12:601b:ffff::1:ff01:0");
	assert_int_equal(rig_join(&rig, host(&rig, 0), "ff15::7", 0xffff), shared);

	rig_install(&rig, policy_of(SITE "  share_solicited_node: false\n"));
	assert_int_equal(rig_join(&rig, host(&rig, 0), "ff12:601b:8010::1:ff01:1", 0x8010), shared + 2);
	rig_free(&rig);
}

static void assert_refused(struct rig *rig, unsigned port, const char *mgid, uint16_t pkey, const char *words)
{
	struct join_request request = rig_request(rig, host(rig, port), mgid, pkey);
	assert_says(mcast_join(rig->mcast, &request).reason, words);
}

static void test_limits_of_a_port(void **)
{
	struct rig rig =
		rig_new(shape_build("fattree2 4"), policy_of(OPEN_POLICY "sa: {limits: {mlids: 2, memberships: 3}}"));
	rig_join(&rig, host(&rig, 0), "ff15::1", 0xffff);
	rig_join(&rig, host(&rig, 0), "ff15::2", 0xffff);
	assert_refused(&rig, 0, "ff15::3", 0xffff, "sa.limits.mlids");
	rig_join(&rig, host(&rig, 1), "ff15::3", 0xffff);
	rig_join(&rig, host(&rig, 0), "ff15::3", 0xffff);
	assert_refused(&rig, 0, BROADCAST, 0xffff, "sa.limits.memberships");
	rig_leave(&rig, host(&rig, 0), "ff15::1");
	rig_join(&rig, host(&rig, 0), "ff15::4", 0xffff);
	rig_free(&rig);
}

/* Has a port create groups until it has so many more, or is refused. Returns how many it got. */
static unsigned create_groups(struct rig *rig, unsigned port, uint16_t pkey, unsigned wanted)
{
	for (unsigned got = 0; got < wanted; got++) {
		struct label mgid = label_format("ff15::1:%lx", rig->seed++);
		struct join_request request = rig_request(rig, host(rig, port), mgid.text, pkey);
		if (mcast_join(rig->mcast, &request).status)
			return got;
	}
	return wanted;
}

static void test_greedy_hosts_leave_mlids_for_others(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 8"), policy_of(OPEN_POLICY));
	assert_int_equal(create_groups(&rig, 0, 0xffff, 2000), 512);
	assert_int_equal(create_groups(&rig, 1, 0xffff, 2000), 384);
	assert_refused(&rig, 1, "ff15::1", 0xffff, "its groups take 384 MLIDs already, and the last 127 are kept");
	for (unsigned port = 2; port < 8; port++)
		create_groups(&rig, port, 0xffff, 2000);
	for (unsigned port = 8; port < 20; port++)
		assert_int_equal(create_groups(&rig, port, 0xffff, 3), 3);

	rig_install(&rig, policy_of(OPEN_POLICY "sa: {limits: {mlids: 1024}}"));
	create_groups(&rig, 0, 0xffff, 2000);
	assert_refused(&rig, 20, "ff15::1", 0xffff, "all 1024 MLIDs");
	rig_free(&rig);
}

static void test_modest_hosts_can_fill_the_table(void **)
{
	struct rig rig = rig_new(shape_build("fattree3 16"), policy_of(OPEN_POLICY));
	for (unsigned port = 0; port < 1023; port++)
		assert_int_equal(create_groups(&rig, port, 0xffff, 1), 1);
	rig_free(&rig);
}

static void test_a_greedy_tenant_leaves_mlids_for_others(void **)
{
	struct rig rig = rig_new(shape_build("fattree3 12"),
				 policy_of("version: 1\nsm: {secret_file: /etc/policysm/secret}\npartitions:\n"
					   "  a: {pkey: 1, tenant: true, full: [{hosts: 'node[00000-00399]'}]}\n"
					   "  b: {pkey: 2, tenant: true, full: [{hosts: 'node[00400-00431]'}]}\n"));
	unsigned taken = 0;
	for (unsigned port = 0; port < 400; port++)
		taken += create_groups(&rig, port, port % 2 ? 0x8001 : 0xffff, 4);
	assert_int_equal(taken, 896);
	assert_refused(&rig, 399, "ff15::1", 0x8001, "its tenant's groups take 896 MLIDs");
	for (unsigned port = 400; port < 416; port++)
		assert_int_equal(create_groups(&rig, port, 0x8002, 4), 4);

	for (unsigned port = 0; port < 4; port++)
		rig_remove(&rig, host(&rig, port));
	for (unsigned port = 400; port < 416; port++)
		rig_remove(&rig, host(&rig, port));
	assert_int_equal(create_groups(&rig, 399, 0x8001, 2000), 16);
	rig_free(&rig);
}

static struct join_verdict join_by_proxy(struct rig *rig, unsigned proxy, unsigned port, const char *mgid,
					 uint16_t pkey)
{
	struct join_request request = rig_request(rig, host(rig, port), mgid, pkey);
	request.requester = host(rig, proxy);
	return mcast_join(rig->mcast, &request);
}

static void test_a_proxy_has_one_allowance_for_all_ports(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(OPEN_POLICY "sa: {limits: {memberships: 2}}"));
	for (unsigned port = 1; port <= 2; port++)
		assert_string_equal(join_by_proxy(&rig, 7, port, BROADCAST, 0xffff).reason, "");
	assert_says(join_by_proxy(&rig, 7, 3, BROADCAST, 0xffff).reason, "the proxy has made 2 memberships");
	rig_join(&rig, host(&rig, 7), BROADCAST, 0xffff);
	rig_join(&rig, host(&rig, 1), BROADCAST, 0xffff);
	assert_string_equal(join_by_proxy(&rig, 7, 3, BROADCAST, 0xffff).reason, "");

	rig_remove(&rig, host(&rig, 7));
	assert_int_equal(rig_group(&rig, BROADCAST)->members.count, 3);
	for (unsigned port = 1; port <= 3; port++)
		rig_leave(&rig, host(&rig, port), BROADCAST);
	assert_string_equal(join_by_proxy(&rig, 2, 3, BROADCAST, 0xffff).reason, "");
	rig_free(&rig);
}

static void test_a_proxy_stays_in_its_own_partitions(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"),
				 policy_of("version: 1\npartitions:\n"
					   "  default: {pkey: 0x7fff, full: [{hosts: node00000}], limited: [all]}\n"
					   "  red: {pkey: 0x10, ipoib: true, full: [{hosts: 'node0000[1-2]'}]}\n"
					   "  blue: {pkey: 0x20, full: [{hosts: 'node0000[2-3]'}]}\n"));
	assert_says(join_by_proxy(&rig, 3, 2, HPC_BROADCAST, 0x8010).reason, "the proxy is not in partition \"red\"");
	assert_string_equal(join_by_proxy(&rig, 1, 2, HPC_BROADCAST, 0x8010).reason, "");
	assert_string_equal(join_by_proxy(&rig, 0, 1, HPC_BROADCAST, 0x8010).reason, "");
	rig_free(&rig);
}

static struct rig rig_with_few_mlids(unsigned partitions)
{
	char text[4096] = "", *end = text;
	for (unsigned key = 1; key <= partitions; key++)
		end += sprintf(end, "  p%u: {pkey: %u, ipoib: true, full: [all]}\n", key, key);
	struct fabric *fabric = shape_build("fattree2 4");
	field_set(shape_named(fabric, "spine001")->switch_info, IB_SW_MCAST_FDB_CAP_F, 8);
	return rig_new(
		fabric,
		policy_of("version: 1\npartitions:\n  default: {pkey: 0x7fff, ipoib: true, full: [all]}\n%s", text));
}

static void test_hosts_cannot_take_configured_mlids(void **)
{
	struct rig rig = rig_with_few_mlids(1);
	for (unsigned i = 2; i < 8; i++)
		assert_int_equal(rig_join(&rig, host(&rig, 0), numbered("ff15::", i).text, 0xffff), MLID_FIRST + i);
	assert_refused(&rig, 0, "ff15::8", 0xffff, "all 8 MLIDs");
	assert_int_equal(rig_join(&rig, host(&rig, 0), BROADCAST, 0xffff), MLID_FIRST);
	rig_free(&rig);
}

static void test_more_configured_groups_than_mlids(void **)
{
	struct rig rig = rig_with_few_mlids(20);
	assert_int_equal(rig_group(&rig, "ff12:401b:8014::ffff:ffff")->record.mlid, 0);
	assert_int_equal(rig_join(&rig, host(&rig, 0), "ff15::1", 0xffff), MLID_FIRST + 7);
	for (unsigned key = 0x8014, index = 7; index-- > 0; key--)
		assert_int_equal(rig_join(&rig, host(&rig, 0), label_format("ff12:401b:%x::ffff:ffff", key).text, key),
				 MLID_FIRST + index);
	assert_refused(&rig, 0, BROADCAST, 0xffff, "all 8 MLIDs");
	rig_leave(&rig, host(&rig, 0), "ff12:401b:8014::ffff:ffff");
	assert_int_equal(rig_join(&rig, host(&rig, 0), BROADCAST, 0xffff), MLID_FIRST + 6);
	rig_free(&rig);
}

static void test_an_invented_mgid_outlives_its_master(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(OPEN_POLICY));
	struct join_request request = rig_request(&rig, host(&rig, 0), "::", 0xffff);
	struct join_verdict made = mcast_join(rig.mcast, &request);
	rig_write(&rig, 0);
	rig_take_over(&rig, true, nullptr);
	assert_int_equal(rig_join(&rig, host(&rig, 0), gid_label(gid_at(made.reply.mgid)).text, 0xffff),
			 be16toh(made.reply.mlid));
	rig_free(&rig);
}

static void test_no_group_has_a_discarded_sl(void **)
{
	struct rig rig = rig_new(
		shape_build("fattree2 4"),
		policy_of(OPEN_POLICY "qos: {tables: {switches: {sl2vl: [0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,15]}}}"));
	struct join_request request = rig_request(&rig, host(&rig, 0), "ff15::1", 0xffff);
	request.record.sl_flow_hop = htobe32(15U << 28);
	assert_says(mcast_join(rig.mcast, &request).reason, "SL 15 is mapped to VL 15");
	request.record.sl_flow_hop = htobe32(14U << 28);
	assert_string_equal(mcast_join(rig.mcast, &request).reason, "");
	rig_free(&rig);
}

static struct policy *hpc_policy(const char *hosts, const char *rest)
{
	return policy_of("version: 1\npartitions: {hpc: {pkey: 0x10, full: [{hosts: 'node0000[%s]'}], %s}}", hosts,
			 rest);
}

static struct label objection(const struct rig *rig, struct policy *next)
{
	struct diags diags = {};
	struct plan *plan = plan_build(&(struct plan_inputs){ .fabric = rig->fabric, .policy = next });
	mcast_check_reload(rig->mcast, plan, &diags);
	plan_free(plan);
	assert_in_range(diags.errors, 0, 1);
	struct label message = label_format("%s", diags.errors ? diags.all.at[0].message : "");
	diags_free(&diags);
	policy_free(next);
	return message;
}

static void test_reloads(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), hpc_policy("0-3", "ipoib: true"));
	host(&rig, 1)->ports->mtu = 4;
	for (unsigned i = 0; i < 4; i++) {
		rig_join(&rig, host(&rig, i), HPC_BROADCAST, 0x8010);
		rig_join(&rig, host(&rig, i), "ff12:401b:8010::1", 0x8010);
	}
	rig_install(&rig, hpc_policy("0-2", "ipoib: true"));
	rig_write(&rig, 2);
	assert_int_equal(rig_copies(&rig, host(&rig, 0), MLID_FIRST, host(&rig, 2)), 1);
	assert_int_equal(rig_copies(&rig, host(&rig, 0), MLID_FIRST, host(&rig, 3)), 0);
	assert_false(mcast_has_member(rig.mcast, host(&rig, 3), host(&rig, 3)->guid) || host(&rig, 0)->must_rejoin);

	const char *larger = "ipoib: true, multicast: {mtu: 4096}";
	assert_says(objection(&rig, hpc_policy("0-2", larger)).text,
		    "mtu 4096 bytes, beyond the link of 1 of its members: \"node00001");
	assert_says(objection(&rig, hpc_policy("0-2", "ipoib: true, multicast: {rate: 200}")).text,
		    "rate 200 Gb/s, beyond the link of 3");
	assert_string_equal(objection(&rig, hpc_policy("0,2", larger)).text, "");
	assert_string_equal(objection(&rig, hpc_policy("0-2", "ipoib: true, multicast: {rate: 100}")).text, "");

	/* The links are 4xEDR, and the group needs 10 Gb/s. */
	assert_says(objection(&rig, policy_of(SLOWED, "speeds: [SDR], widths: [1x, 12x]")).text,
		    "rate 10 Gb/s, beyond the link of 3");
	assert_string_equal(objection(&rig, policy_of(SLOWED, "speeds: [SDR]")).text, "");

	rig_install(&rig, hpc_policy("0-2", larger));
	const struct group *group = rig_group(&rig, "ff12:401b:8010::1");
	assert_int_equal(group->record.mtu, EXACTLY | 5);
	assert_int_equal(be16toh(group->record.mlid), MLID_FIRST + 1);
	assert_int_equal(group->members.count, 2);
	assert_true(host(&rig, 0)->must_rejoin && host(&rig, 1)->must_rejoin && !host(&rig, 3)->must_rejoin);

	rig_install(&rig, hpc_policy("0-2", "ipoib: false"));
	rig_write(&rig, 2);
	assert_null(rig_group(&rig, HPC_BROADCAST));
	assert_int_equal(mcast_top(rig.mcast), MLID_FIRST - 1);
	assert_int_equal(rig_planned(&rig), 0);
	rig_free(&rig);
}

static void test_ipoib_groups_close_with_a_broadcast_group_that_came_after_them(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), hpc_policy("0-2", "ipoib: false"));
	rig_join(&rig, host(&rig, 1), HPC_BROADCAST, 0x10);
	rig_join(&rig, host(&rig, 1), "ff12:401b:8010::1", 0x10);
	rig_leave(&rig, host(&rig, 1), HPC_BROADCAST);
	rig_install(&rig, hpc_policy("0-2", "ipoib: true"));
	assert_non_null(rig_group(&rig, "ff12:401b:8010::1"));
	rig_install(&rig, hpc_policy("0-2", "ipoib: false"));
	assert_null(rig_group(&rig, "ff12:401b:8010::1"));
	rig_free(&rig);
}

/* The engine answers requests between the slices of a reload. */
static void test_joins_meet_the_new_policy_at_once(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), hpc_policy("0-3", "ipoib: true"));
	rig_join(&rig, host(&rig, 0), HPC_BROADCAST, 0x8010);
	rig_join(&rig, host(&rig, 0), "ff12:401b:8010::1", 0x8010);
	struct policy *smaller = hpc_policy("0-3", "ipoib: true, multicast: {mtu: 1024}");
	mcast_follow_plan(rig.mcast, smaller);
	struct join_request request = rig_request(&rig, host(&rig, 1), "ff12:401b:8010::1", 0x8010);
	assert_int_equal(mcast_join(rig.mcast, &request).reply.mtu, EXACTLY | 3);
	assert_true(host(&rig, 0)->must_rejoin && !host(&rig, 1)->must_rejoin);

	/* A second reload overtakes the first. */
	struct policy *closed = hpc_policy("0-3", "ipoib: false");
	mcast_follow_plan(rig.mcast, closed);
	policy_free(smaller);
	assert_refused(&rig, 2, "ff12:401b:8010::2", 0x8010, "has no broadcast group");
	rig_install(&rig, closed);
	assert_null(rig_group(&rig, "ff12:401b:8010::1"));
	assert_int_equal(rig_planned(&rig), 0);
	rig_free(&rig);
}

static void test_a_new_rule_reaches_live_groups(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"), policy_of(OPEN_POLICY));
	rig_join(&rig, host(&rig, 0), "ff15::1", 0xffff);
	rig_join(&rig, host(&rig, 1), "ff18::1", 0xffff);
	rig_install(
		&rig,
		policy_of(
			OPEN_POLICY
			"multicast: {rules: [{match: {mgid: 'ff18::/16'}, deny: true}, {match: {mgid: 'ff15::/16'}, mtu: 512, qkey: 9}]}"));
	assert_null(rig_group(&rig, "ff18::1"));
	assert_int_equal(rig_group(&rig, "ff15::1")->record.mtu, EXACTLY | 2);
	assert_int_equal(be32toh(rig_group(&rig, "ff15::1")->record.qkey), 0x0b1b); /* its creator chose that */
	rig_free(&rig);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_values_of_groups),
		cmocka_unit_test(test_join_states_and_proxies),
		cmocka_unit_test(test_mlids_never_leak),
		cmocka_unit_test(test_solicited_node_groups_share),
		cmocka_unit_test(test_limits_of_a_port),
		cmocka_unit_test(test_greedy_hosts_leave_mlids_for_others),
		cmocka_unit_test(test_modest_hosts_can_fill_the_table),
		cmocka_unit_test(test_a_greedy_tenant_leaves_mlids_for_others),
		cmocka_unit_test(test_a_proxy_has_one_allowance_for_all_ports),
		cmocka_unit_test(test_a_proxy_stays_in_its_own_partitions),
		cmocka_unit_test(test_hosts_cannot_take_configured_mlids),
		cmocka_unit_test(test_more_configured_groups_than_mlids),
		cmocka_unit_test(test_an_invented_mgid_outlives_its_master),
		cmocka_unit_test(test_no_group_has_a_discarded_sl),
		cmocka_unit_test(test_reloads),
		cmocka_unit_test(test_ipoib_groups_close_with_a_broadcast_group_that_came_after_them),
		cmocka_unit_test(test_joins_meet_the_new_policy_at_once),
		cmocka_unit_test(test_a_new_rule_reaches_live_groups),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
