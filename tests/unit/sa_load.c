/* The SA under hosts that ask for much, send rubbish, or never answer. */
#include "support/sa_rig.h"

#include <setjmp.h>

#include <cmocka.h>

#define OPEN "version: 1\npartitions: {default: {pkey: 0x7fff, ipoib: true, full: [all]}}\n"
#define TWO_TENANTS \
	"version: 1\npartitions:\n  red: {pkey: 0x10, full: [{hosts: 'node[00001-00003]'}]}\n" \
	"  blue: {pkey: 0x20, full: [{hosts: 'node[00004-00005]'}]}\n"

enum { ANY_TRAP = 0xFFFF, REPORT = 0x06, REPORT_ANSWER = 0x86 };

static unsigned lid_of(const struct sa_rig *rig, unsigned host)
{
	return shape_host(rig->fabric, host)->assigned.lid;
}

static void replies_are_shaped_for_the_kernel(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", OPEN);
	static const struct {
		struct sa_request request;
		uint8_t method, active, stride;
		size_t length;
	} rows[] = {
		{ { 1, TABLE, NODE }, 0x92, 1, 14, 56 + 14 * 112 },
		{ { 1, TABLE, MANAGER }, 0x92, 1, 4, 56 + 32 },
		{ { 1, TABLE, SERVICE }, 0x92, 1, 0, 56 },
		{ { 1, TABLE, PKEYS, 0, { { 199, 1, 0xEE } } }, 0x92, 0, 0, 256 },
		{ { 1, GET, MANAGER, .key = 1, .modifier = 5 }, 0x81, 0, 4, 256 },
		{ { 1, SET, SERVICE, 3 }, 0x81, 0, 22, 256 },
		{ { 1, DELETE, SERVICE, 3 }, 0x95, 0, 22, 256 },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		struct umad_sa_packet mad;
		struct packet packet = sa_rig_packet(rig, &rows[i].request, &mad);
		packet.address = (ib_mad_addr_t){ .lid = packet.address.lid,
						  .qpn = htobe32(9),
						  .sl = 3,
						  .path_bits = 1,
						  .grh_present = 1,
						  .gid_index = 2,
						  .flow_label = 7,
						  .pkey_index = 4 };
		sa_receive(rig->sa, &packet);
		const struct sent *answer = &rig->sent.at[i];
		packet.address.qkey = htobe32(0x8001'0000);
		assert_memory_equal(&answer->packet.address, &packet.address, sizeof packet.address);
		assert_int_equal(answer->packet.length, rows[i].length);
		assert_int_equal(answer->packet.timeout_ms, 0);
		assert_int_equal(answer->packet.retries, 3 * rows[i].active);
		assert_int_equal(answer->mad->mad_hdr.method, rows[i].method);
		assert_int_equal(answer->mad->rmpp_hdr.rmpp_rtime_flags, rows[i].active);
		assert_int_equal(be16toh(answer->mad->attr_offset), rows[i].stride);
		assert_memory_equal(&answer->mad->mad_hdr.tid, &mad.mad_hdr.tid, 16);
		assert_int_equal(answer->mad->comp_mask, mad.comp_mask);
		assert_memory_equal(answer->mad->sm_key, (uint8_t[8]){}, 8);
		if (answer->status)
			assert_memory_equal(answer->mad->data, mad.data, sizeof mad.data);
	}
	sa_rig_free(rig);
}

static void what_cannot_be_answered_is_dropped(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", OPEN);
	struct umad_sa_packet mad;
	const struct packet good = sa_rig_packet(rig, &(struct sa_request){ 1, GET, CLASS }, &mad);
	struct packet bad[] = { good, good, good, good };
	bad[0].length = 30;
	bad[1].address.lid = htobe16(999);
	bad[2].address.lid = 0xFFFF;
	bad[3].timed_out = true;
	for (size_t i = 0; i < countof(bad); i++)
		sa_receive(rig->sa, &bad[i]);
	assert_int_equal(rig->sent.count, 0);
	assert_int_equal(rig->counters.dropped, 3);
	mad.mad_hdr.class_version = 1;
	sa_receive(rig->sa, &good);
	assert_int_equal(rig->sent.at[0].status, 0x0004);
	sa_rig_free(rig);
}

static void any_request_gets_an_answer(void **)
{
	static const uint8_t methods[] = { GET, SET, TABLE, MULTI, DELETE };
	static const uint8_t attributes[] = {
		CLASS, INFORM, NODE,	PORT,  SL2VL, SWITCH, LFT,    MFT,	 MANAGER,
		LINK,  GUIDS,  SERVICE, PKEYS, PATH,  VLARB,  MEMBER, MULTIPATH, INFORMS
	};
	struct sa_rig *rig = sa_rig_new("fattree2 4", TWO_TENANTS);
	uint64_t seed = 1;
	for (size_t round = 0; round < 30'000; round++, rig->now += MILLISECOND) {
		struct sa_request request = { shape_random(&seed, 8), methods[shape_random(&seed, countof(methods))],
					      attributes[shape_random(&seed, countof(attributes))],
					      shape_random(&seed, 4), .key = shape_random(&seed, 2) };
		for (size_t i = 0; i < countof(request.pieces); i += 2) {
			const uint64_t values[] = { 0, 1, shape_random(&seed, 256), UINT64_MAX };
			request.mask |= (uint64_t)!shape_random(&seed, 3) << shape_random(&seed, i < 8 ? 22 : 64);
			request.pieces[i] = (struct piece){ shape_random(&seed, 60), 1 + shape_random(&seed, 2),
							    values[shape_random(&seed, countof(values))] };
			if (!shape_random(&seed, 3)) {
				uint16_t offset = 8 * shape_random(&seed, 6);
				const struct piece gid[] = { GID(offset, GUID(shape_random(&seed, 9))) };
				memcpy(&request.pieces[i], gid, sizeof gid);
			}
		}
		assert_non_null(sa_rig_ask(rig, &request));
	}
	assert_in_range(rig->lines.count, 1, 1000);
	sa_rig_free(rig);
}

static void a_large_table_holds_up_no_one(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree3 10", OPEN);
	size_t nodes = rig->fabric->node_count;
	sa_rig_post(rig, &(struct sa_request){ 1, TABLE, PATH });
	rig->tid--;
	sa_rig_post(rig, &(struct sa_request){ 1, TABLE, PATH }); /* the same again, which is not queued */
	sa_rig_post(rig, &(struct sa_request){ 2, TABLE, PORT });
	sa_rig_post(rig, &(struct sa_request){ 1, GET, NODE, 1, { { 0, 2, 1 } } });
	assert_int_equal(rig->sent.count, 1);
	assert_int_equal(sa_run(rig->sa), rig->now);
	assert_int_equal(rig->sent.count, 2);
	assert_int_equal(rig->sent.at[1].count, 250 + 125 * 11);
	sa_rig_run(rig);
	assert_int_equal(rig->sent.count, 3);
	const struct sent *paths = &rig->sent.at[2];
	assert_int_equal(paths->count, nodes * nodes);
	struct node **by_id = rig->fabric->nodes.at;
	for (size_t i = 0; i < paths->count; i++)
		assert_int_equal(sent_number(paths, i, 40, 4),
				 by_id[i % nodes]->assigned.lid << 16 | by_id[i / nodes]->assigned.lid);
	sa_rig_free(rig);
}

static void tables_leave_at_a_pace(void **)
{
	struct sa_rig *rig =
		sa_rig_new("fattree2 16", "version: 1\npartitions: {default: {pkey: 0x7fff, full: [all]}}\n");
	const struct sa_request all_paths = { 1, TABLE, PATH }, all_nodes = { 2, TABLE, NODE };
	size_t bytes = 0;
	for (const struct sent *answer; (answer = sa_rig_ask(rig, &all_paths));) {
		bytes += answer->packet.length;
		assert_in_range(bytes, 0, 130'000'000);
	}
	assert_in_range(bytes, 128'000'000, 130'000'000);
	assert_null(sa_rig_ask(rig, &all_nodes));
	assert_int_equal(sa_rig_ask(rig, &(struct sa_request){ 2, TABLE, NODE, 1, { { 0, 2, 1 } } })->count, 1);

	sa_rig_forget(rig);
	for (usec next; (next = sa_rig_run(rig)) != NEVER;)
		rig->now = next;
	assert_int_equal(rig->sent.count, 2);
	assert_int_equal(rig->sent.at[0].count + rig->sent.at[1].count,
			 rig->fabric->node_count * (1 + rig->fabric->node_count));
	sa_rig_free(rig);
}

static void queued_work_is_capped_and_outlives_changes(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree3 8", OPEN "sa: {limits: {queued_requests: 3}}\n");
	for (size_t i = 0; i < 10; i++)
		sa_rig_post(rig, &(struct sa_request){ 1 + i % 2, TABLE, PATH });
	assert_int_equal(rig->counters.dropped, 4);
	assert_int_equal(sa_rig_logged(rig, "`sa.limits.queued_requests`"), 2);
	sa_run(rig->sa);
	sa_rig_remove(rig, shape_host(rig->fabric, 1));
	sa_rig_reload(rig, OPEN, 1);
	sa_rig_run(rig);
	assert_int_equal(rig->sent.count, 3);
	assert_int_equal(rig->sent.at[2].count, 207 * 207);
	sa_rig_post(rig, &(struct sa_request){ 2, TABLE, PATH }); /* freed unfinished */
	sa_rig_free(rig);
}

static void all_pairs_of_a_large_fabric_are_too_many(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree3 16", OPEN);
	const struct sent *answer = sa_rig_ask(rig, &(struct sa_request){ 1, TABLE, PATH });
	assert_int_equal(answer->status, 0x0100);
	assert_int_equal(answer->packet.length, 256);
	assert_int_equal(sa_rig_logged(rig, "over 64 MiB"), 1);
	sa_rig_free(rig);
}

static void many_services_are_listed_once_each(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 8", OPEN);
	for (unsigned i = 0; i < 6000; i++)
		sa_rig_post(rig,
			    &(struct sa_request){ i % 30, SET, SERVICE, 3, { { 0, 8, i }, GID(8, GUID(i % 30)) } });
	assert_int_equal(sa_rig_ask(rig, &(struct sa_request){ 1, TABLE, SERVICE })->count, 6000);
	assert_int_equal(sa_rig_ask(rig, &(struct sa_request){ 1, TABLE, SERVICE, 2, { GID(8, GUID(7)) } })->count,
			 200);
	sa_rig_free(rig);
}

static void post_membership(struct sa_rig *rig, uint8_t method, unsigned host, unsigned group)
{
	sa_rig_post(
		rig,
		&(struct sa_request){
			host,
			method,
			MEMBER,
			0x1'30C7,
			{ { 0, 2, 0xFF15 }, { 14, 2, group }, GID(16, GUID(host)), { 40, 2, 0xFFFF }, { 48, 1, 1 } } });
}

/* Between the slices, an early member leaves each group, and the first group goes and comes back in a later slot. */
static void members_are_listed_once_while_others_come_and_go(void **)
{
	constexpr unsigned HOSTS = 250;
	constexpr unsigned GROUPS = 300;
	constexpr unsigned LEAVERS = 10;
	struct sa_rig *rig = sa_rig_new("fattree3 10", OPEN);
	post_membership(rig, SET, 0, GROUPS);
	for (unsigned i = 0; i < GROUPS * HOSTS; i++)
		post_membership(rig, SET, i % HOSTS, i / HOSTS);
	post_membership(rig, SET, 0, GROUPS + 1);
	sa_rig_forget(rig);
	sa_rig_post(rig, &(struct sa_request){ 1, TABLE, MEMBER, .key = 1 });
	unsigned slices = 0;
	for (; sa_run(rig->sa) != NEVER; slices++) {
		for (unsigned group = 0; group < GROUPS; group++)
			post_membership(rig, DELETE, slices, group);
		post_membership(rig, DELETE, 0, GROUPS);
		post_membership(rig, DELETE, 0, GROUPS + 1);
		post_membership(rig, SET, 0, GROUPS);
	}
	assert_in_range(slices, 2, LEAVERS);

	const struct sent *table = &rig->sent.at[rig->sent.count - 1];
	scoped uint8_t (*listed)[HOSTS] = xcalloc(GROUPS + 2, sizeof *listed);
	for (size_t i = 0; i < table->count; i++)
		assert_int_equal(++listed[sent_number(table, i, 14, 2)][(sent_number(table, i, 24, 8) - GUID(0)) / 4],
				 1);
	for (unsigned group = 0; group < GROUPS; group++)
		assert_null(memchr(listed[group] + LEAVERS, 0, HOSTS - LEAVERS));
	sa_rig_free(rig);
}

static void a_large_group_waits_for_its_turn(void **)
{
	constexpr unsigned HOSTS = 1458;
	struct sa_rig *rig = sa_rig_new("fattree3 18", OPEN);
	for (unsigned host = 0; host < HOSTS; host++)
		post_membership(rig, SET, host, 1);
	sa_rig_forget(rig);
	sa_rig_post(rig, &(struct sa_request){ 1, TABLE, MEMBER, 1, { { 0, 2, 0xFF15 }, { 14, 2, 1 } }, .key = 1 });
	assert_int_equal(rig->sent.count, 0);
	sa_rig_run(rig);
	assert_int_equal(rig->sent.at->count, HOSTS);
	sa_rig_free(rig);
}

static struct sa_request subscription(unsigned host, uint16_t trap, bool on)
{
	return (struct sa_request){
		host,
		SET,
		INFORM,
		0,
		{ { 16, 2, 0xFFFF }, { 22, 4, 0x0100'FFFF | on << 16 }, { 26, 2, trap }, { 33, 3, 0xFF'FFFF } }
	};
}

static uint16_t subscribe(struct sa_rig *rig, struct sa_request request)
{
	return sa_rig_ask(rig, &request)->status;
}

/* Runs, and returns a bit for each of the first hosts that got a Report of this trap. */
static unsigned hearers(struct sa_rig *rig, uint16_t trap)
{
	unsigned hosts = 0;
	sa_rig_run(rig);
	each (sent, rig->sent)
		if (sent->mad->mad_hdr.method == REPORT && sent_number(sent, 0, 4, 2) == trap)
			hosts |= 1 << (be16toh(sent->packet.address.lid) - lid_of(rig, 0));
	return hosts;
}

static void forward(struct sa_rig *rig, unsigned host, uint16_t trap)
{
	sa_rig_forget(rig);
	uint8_t notice[NOTICE_SIZE] = { 0x84, 0, 0, 1, trap >> 8, trap, 0xEE, 0xEE, [24] = 0xAB };
	sa_forward_trap(rig->sa, shape_host(rig->fabric, host), notice);
}

static void reports_stay_in_their_partitions(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", TWO_TENANTS);
	for (unsigned host = 0; host < 7; host++)
		assert_int_equal(subscribe(rig, subscription(host, ANY_TRAP, true)), 0);

	forward(rig, 4, 144);
	assert_int_equal(hearers(rig, 144), 0b011'0001);
	assert_int_equal(sent_number(rig->sent.at, 0, 6, 2), lid_of(rig, 4));
	assert_int_equal(sent_number(rig->sent.at, 0, 72, 8), GUID(4));
	assert_true(rig->sent.at->packet.timeout_ms && rig->sent.at->packet.retries);
	forward(rig, 4, 65);
	assert_int_equal(hearers(rig, 65), 0);

	struct sa_request join = {
		1, SET, MEMBER, 0x1'30C7, { { 0, 2, 0xFF15 }, GID(16, GUID(1)), { 40, 2, 0x8010 }, { 48, 1, 1 } }
	};
	sa_rig_ask(rig, &join);
	assert_int_equal(hearers(rig, 66), 0b1110);
	sa_rig_forget(rig);
	sa_rig_remove(rig, shape_host(rig->fabric, 1));
	assert_int_equal(hearers(rig, 65), 0b1101);
	assert_int_equal(hearers(rig, 67), 0b1100);
	assert_int_equal(sent_number(rig->sent.at, 0, 0, 8), 0x8300'0004'0041'0000 | lid_of(rig, 0));
	assert_int_equal(sent_number(rig->sent.at, 0, 24, 8), GUID(1));
	sa_rig_free(rig);
}

static void subscriptions_choose_their_traps(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", OPEN);
	const struct piece narrowings[][2] = {
		{ { 26, 2, 145 } },  { { 24, 2, 3 } },		 { { 33, 3, 2 } },
		{ { 22, 1, 0 } },    { { 16, 4, 0x0001'000A } }, { { 16, 2, lid_of(rig, 4) } },
		{ GID(0, GUID(4)) }, { GID(0, GUID(5)) },
	};
	for (unsigned host = 0; host < countof(narrowings); host++) {
		struct sa_request request = subscription(host, ANY_TRAP, true);
		memcpy(request.pieces + 4, narrowings[host], sizeof *narrowings);
		assert_int_equal(subscribe(rig, request), 0);
		assert_int_equal(subscribe(rig, request), 0);
	}
	forward(rig, 4, 144);
	assert_int_equal(hearers(rig, 144), 0b0110'0000);
	assert_int_equal(rig->sent.count, 2);
	sa_rig_free(rig);
}

static void security_traps_need_the_key(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 4", OPEN);
	struct sa_request request = subscription(1, 256, true);
	assert_int_equal(subscribe(rig, request), 0x0200);
	assert_int_equal(subscribe(rig, subscription(2, ANY_TRAP, true)), 0);
	request.key = 1;
	assert_int_equal(subscribe(rig, request), 0);
	forward(rig, 4, 256);
	assert_int_equal(hearers(rig, 256), 0b10);
	assert_int_equal(sent_number(rig->sent.at, 0, 24, 1), 0);

	sa_install(rig->sa, rig->policy, request.key = 77);
	request.host = 3;
	assert_int_equal(subscribe(rig, request), 0);
	forward(rig, 4, 256);
	assert_int_equal(hearers(rig, 256), 0b1000);
	assert_int_equal(sent_number(rig->sent.at, 0, 24, 1), 0xAB);
	sa_rig_free(rig);
}

static void unknown_unsubscriptions_do_not_flood_the_log(void **)
{
	struct sa_rig *rig = sa_rig_new("fattree2 16", OPEN);
	assert_int_equal(subscribe(rig, subscription(1, 64, true)), 0);
	assert_int_equal(subscribe(rig, subscription(1, 64, false)), 0);
	for (unsigned host = 0; host < 128; host++)
		assert_int_equal(subscribe(rig, subscription(host, 64, false)), 0x0200);
	assert_int_equal(rig->lines.count, 2);
	sa_rig_free(rig);
}

/* Runs until nothing more is due, counts Reports by LID, and answers those for LIDs above `deaf`. */
static void weather(struct sa_rig *rig, size_t *heard, unsigned deaf)
{
	for (usec next = rig->now; next != NEVER;) {
		rig->now = MAX(rig->now, next);
		sa_rig_forget(rig);
		next = sa_run(rig->sa);
		assert_in_range(rig->sent.count, 0, 256);
		each (sent, rig->sent) {
			unsigned lid = be16toh(sent->packet.address.lid);
			heard[lid]++;
			if (lid <= deaf)
				continue;
			((struct umad_sa_packet *)sent->mad)->mad_hdr.method = REPORT_ANSWER;
			sa_receive(rig->sa, &sent->packet);
			next = rig->now;
		}
	}
}

static void a_storm_reaches_all_who_answer(void **)
{
	constexpr unsigned HOSTS = 432;
	constexpr unsigned DEAF = 100;
	struct sa_rig *rig = sa_rig_new("fattree3 12", OPEN "sa: {limits: {subscriptions: 1}}\n");
	for (unsigned host = 0; host < HOSTS; host++)
		assert_int_equal(subscribe(rig, subscription(host, 64, true)), 0);
	for (unsigned host = 0; host < HOSTS; host++)
		sa_node_ready(rig->sa, shape_host(rig->fabric, host));
	size_t heard[1024] = {};
	weather(rig, heard, lid_of(rig, DEAF - 1));
	for (unsigned host = 0; host < HOSTS; host++)
		assert_int_equal(heard[lid_of(rig, host)], host < DEAF ? 8 : HOSTS);

	/* At the limit, only a subscription that has gone silent makes way. */
	assert_int_equal(subscribe(rig, subscription(DEAF, 65, true)), 0x0100);
	assert_int_equal(subscribe(rig, subscription(1, 65, true)), 0);
	sa_rig_free(rig);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(replies_are_shaped_for_the_kernel),
		cmocka_unit_test(what_cannot_be_answered_is_dropped),
		cmocka_unit_test(any_request_gets_an_answer),
		cmocka_unit_test(a_large_table_holds_up_no_one),
		cmocka_unit_test(tables_leave_at_a_pace),
		cmocka_unit_test(queued_work_is_capped_and_outlives_changes),
		cmocka_unit_test(all_pairs_of_a_large_fabric_are_too_many),
		cmocka_unit_test(many_services_are_listed_once_each),
		cmocka_unit_test(members_are_listed_once_while_others_come_and_go),
		cmocka_unit_test(a_large_group_waits_for_its_turn),
		cmocka_unit_test(reports_stay_in_their_partitions),
		cmocka_unit_test(subscriptions_choose_their_traps),
		cmocka_unit_test(security_traps_need_the_key),
		cmocka_unit_test(unknown_unsubscriptions_do_not_flood_the_log),
		cmocka_unit_test(a_storm_reaches_all_who_answer),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
