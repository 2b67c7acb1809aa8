/* What classes compile to on ports of every size, and which class a path gets. */
#include "plan/qos.h"
#include "plan/plan.h"
#include "support/policies.h"
#include "support/shapes.h"

#include <setjmp.h>

#include <cmocka.h>

#define HEAD "version: 1\npartitions: {default: {pkey: 0x7fff, full: [all]}}\n"
#define THREE "classes: {a: {sl: 0, share: 60}, b: {sl: 1, share: 30}, c: {sl: 5, share: 10}}"

static struct port_qos compile(const struct policy *policy, uint8_t vls, unsigned low, unsigned high)
{
	struct fabric *fabric = shape_build("fattree2 4");
	struct port *port = shape_host(fabric, 0)->ports;
	field_set(port->info, IB_PORT_VL_ARBITRATION_LOW_CAP_F, low);
	field_set(port->info, IB_PORT_VL_ARBITRATION_HIGH_CAP_F, high);
	struct port_qos tables;
	qos_compile(policy, port, vls, &tables);
	fabric_free(fabric);
	return tables;
}

static unsigned vl_of(const struct port_qos *tables, unsigned sl)
{
	return tables->sl2vl[sl / 2] >> (sl % 2 ? 0 : 4) & 0xF;
}

static unsigned weight_in(const struct vlarb_entry *table, unsigned vl)
{
	unsigned weight = 0;
	for (unsigned i = 0; i < 2 * VLARB_BLOCK; i++)
		weight += table[i].vl == vl ? table[i].weight : 0;
	return weight;
}

/* "VL:percent" for each VL of a table. */
static struct label shares_in(const struct vlarb_entry *table)
{
	unsigned total = 0;
	for (unsigned vl = 0; vl < 15; vl++)
		total += weight_in(table, vl);
	struct label text = {};
	for (unsigned vl = 0; vl < 15; vl++)
		if (weight_in(table, vl))
			text = label_format("%.150s%s%u:%u", text.text, *text.text ? " " : "", vl,
					    (weight_in(table, vl) * 100 + total / 2) / total);
	return text;
}

static void test_tables(void **)
{
	static const struct {
		const char *qos;
		uint8_t vls, room;
		const char *sl2vl, *low, *high;
		uint8_t high_limit;
	} cases[] = {
		{ THREE, 4, 8, "0100050000000000", "0:60 1:30 5:10", "", 0 },
		{ THREE, 3, 8, "0100020000000000", "0:60 1:30 2:10", "", 0 },
		{ THREE, 2, 8, "0100010000000000", "0:60 1:40", "", 0 },
		{ THREE, 4, 2, "0100010000000000", "0:60 1:40", "", 0 },
		{ THREE, 1, 0, "0000000000000000", "", "", 0 },
		{ THREE ", default: b", 4, 64, "0111151111111111", "0:60 1:30 5:10", "", 0 },
		{ "classes: {a: {sl: 1, share: 70}}", 4, 8, "0100000000000000", "0:30 1:70", "", 0 },
		{ "classes: {a: {sl: 0, share: 50}, b: {sl: 1}, c: {sl: 2}}", 4, 8, "0120000000000000",
		  "0:50 1:25 2:25", "", 0 },
		{ "classes: {a: {sl: 0}, b: {sl: 1, priority: high}}", 4, 8, "0100000000000000", "0:100", "1:100", 8 },
		{ "classes: {a: {sl: 0}, b: {sl: 1, priority: high, share: 75}}", 4, 8, "0100000000000000", "0:100",
		  "1:100", 3 },
		{ "classes: {a: {sl: 0}, b: {sl: 1, priority: high}, c: {sl: 2}}", 2, 8, "0100000000000000", "0:100",
		  "1:100", 8 },
		{ "tables: {all: {sl2vl: '0,1,2,3,4,5,6,7,0,0,0,0,0,0,0,15', vlarb_low: '0:30,1:10', vlarb_high: '2:9', high_limit: 6}}",
		  3, 8, "012301230000000f", "0:75 1:25", "2:100", 6 },
		{ "tables: {all: {vlarb_low: '0:30,1:10'}}", 4, 8, "0100000000000000", "0:75 1:25", "", 0 },
		{ THREE ", tables: {all: {sl2vl: '2,3,2,2,2,3,2,2,2,2,2,2,2,2,2,2'}}", 4, 8, "2322232222222222",
		  "2:60 3:40", "", 0 },
		/* Class c keeps its weight where it gets another VL. */
		{ THREE ", tables: {all: {vlarb_low: '0:60,1:30,5:10'}}", 3, 8, "0100020000000000", "0:60 1:30 2:10",
		  "", 0 },
		{ "classes: {a: {sl: 0}, b: {sl: 6}}, tables: {all: {vlarb_low: '0:20,6:80'}}", 3, 8,
		  "0000001000000000", "0:20 1:80", "", 0 },
		/* The port has no room for the entry of class b. */
		{ "classes: {a: {sl: 0}, b: {sl: 1}}, tables: {all: {vlarb_low: '0:99,0:99,1:99'}}", 4, 2,
		  "0100000000000000", "0:99 1:1", "", 0 },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct policy *policy = policy_of(HEAD "qos: {%s}", cases[i].qos);
		struct port_qos tables = compile(policy, cases[i].vls, cases[i].room, cases[i].room);
		char map[17];
		for (unsigned sl = 0; sl < 16; sl++)
			sprintf(map + sl, "%x", vl_of(&tables, sl));
		assert_string_equal(map, cases[i].sl2vl);
		assert_string_equal(shares_in(tables.low).text, cases[i].low);
		assert_string_equal(shares_in(tables.high).text, cases[i].high);
		assert_int_equal(tables.high_limit, cases[i].high_limit);
		policy_free(policy);
	}
}

/* An entry sends whole packets, so weights in the right ratio are not enough. */
static unsigned percent_of_packets(const struct port_qos *tables, unsigned vl)
{
	constexpr unsigned PACKET_UNITS = 65;
	unsigned packets[15] = {}, total = 0;
	for (size_t i = 0; i < countof(tables->low); i++) {
		packets[tables->low[i].vl] += howmany(tables->low[i].weight, PACKET_UNITS);
		total += howmany(tables->low[i].weight, PACKET_UNITS);
	}
	return (packets[vl] * 100 + total / 2) / total;
}

static void test_shares_hold_for_large_packets(void **)
{
	struct policy *policy = policy_of(HEAD "qos: {" THREE "}");
	struct port_qos tables = compile(policy, 4, 8, 8);
	assert_in_range(percent_of_packets(&tables, 0), 57, 63);
	assert_in_range(percent_of_packets(&tables, 5), 8, 12);
	policy_free(policy);
}

static void test_any_two_shares_hold_for_large_packets(void **)
{
	for (unsigned share = 10; share <= 90; share++) {
		struct policy *policy = policy_of(HEAD "qos: {classes: {a: {sl: 0, share: %u}, b: {sl: 1}}}", share);
		struct port_qos tables = compile(policy, 4, 8, 8);
		assert_in_range(percent_of_packets(&tables, 0), share - 3, share + 3);
		policy_free(policy);
	}
}

static void test_no_sl_starves(void **)
{
	uint64_t seed = 1;
	for (unsigned round = 0; round < 400; round++) {
		char classes[1024] = "", *end = classes;
		for (unsigned sl = shape_random(&seed, 3); sl < 16; sl += 1 + shape_random(&seed, 1 + round % 8))
			end += sprintf(
				end, "c%u: {sl: %u%s%s}, ", sl, sl, shape_random(&seed, 3) ? "" : ", priority: high",
				shape_random(&seed, 3) ? label_format(", share: %u", 1 + shape_random(&seed, 6)).text
						       : "");
		struct policy *policy = policy_of(HEAD "qos: {classes: {%s}}", classes);
		uint8_t vls = 2 + shape_random(&seed, 4);
		unsigned low = 1 + shape_random(&seed, round % 2 ? 8 : 64), high = shape_random(&seed, 9);
		struct port_qos tables = compile(policy, vls, low, high);
		for (unsigned sl = 0; sl < 16; sl++) {
			unsigned vl = vl_of(&tables, sl);
			assert_true(vl < vl_count(vls));
			assert_true(weight_in(tables.low, vl) + weight_in(tables.high, vl));
		}
		for (size_t i = 0; i < countof(tables.low); i++)
			assert_false((i >= low && tables.low[i].weight) || (i >= high && tables.high[i].weight));
		assert_true(tables.high_limit < 255);
		policy_free(policy);
	}
}

static void test_classification(void **)
{
	struct policy *policy = policy_of("version: 1\n"
					  "partitions:\n"
					  "  plain: {pkey: 1, full: [all]}\n"
					  "  classed: {pkey: 2, full: [all], class: io}\n"
					  "  ruled: {pkey: 3, full: [all], class: io}\n"
					  "qos:\n"
					  "  classes: {bulk: {sl: 1}, io: {sl: 2}, backup: {sl: 3}, fast: {sl: 4}}\n"
					  "  default: bulk\n"
					  "  rules:\n"
					  "    - {match: {partition: classed, service_id: 0x10-0x1f}, class: backup}\n"
					  "    - {match: {source: [{hosts: node00001}], qos_class: 0-7}, class: fast}\n"
					  "    - {match: {pkey: 3}, class: fast}\n");
	struct fabric *fabric = shape_build("fattree2 4");
	struct plan *plan = plan_build(&(struct plan_inputs){ .fabric = fabric, .policy = policy });
	plan_install(plan, fabric, nullptr);
	struct node *named = shape_host(fabric, 1), *other = shape_host(fabric, 0);
	const struct {
		struct qos_request request;
		unsigned sl, line;
	} cases[] = {
		{ { other, named, .pkey = 0x8001 }, 1, 8 },
		{ { other, named, .pkey = 2 }, 2, 4 },
		{ { other, named, .pkey = 2, .has_service_id = true, .service_id = 0x1f }, 3, 10 },
		{ { other, named, .pkey = 2, .has_service_id = true, .service_id = 0x20 }, 2, 4 },
		{ { other, named, .pkey = 1, .has_service_id = true, .service_id = 0x10 }, 1, 8 },
		{ { named, other, .pkey = 1, .has_qos_class = true }, 4, 11 },
		{ { other, named, .pkey = 1, .has_qos_class = true }, 1, 8 },
		{ { named, other, .pkey = 1 }, 1, 8 },
		{ { other, named, .pkey = 0x8003 }, 4, 12 },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct qos_verdict verdict = qos_classify(policy, &cases[i].request);
		assert_int_equal(verdict.sl, cases[i].sl);
		assert_int_equal(verdict.at.line, cases[i].line);
	}
	assert_int_equal(qos_of_partition(policy, policy_partition(policy, 2)).sl, 2);
	assert_int_equal(qos_of_partition(policy, policy_partition(policy, 3)).sl, 4);
	plan_free(plan);
	fabric_free(fabric);
	policy_free(policy);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_tables),
		cmocka_unit_test(test_shares_hold_for_large_packets),
		cmocka_unit_test(test_any_two_shares_hold_for_large_packets),
		cmocka_unit_test(test_no_sl_starves),
		cmocka_unit_test(test_classification),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
