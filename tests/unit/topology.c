/* ibnetdiscover's text, in and out. */
#include "policysm/topology.h"
#include "support/shapes.h"
#include "topology/file.h"

#include <setjmp.h>

#include <cmocka.h>

static const char sample[] = {
#embed "tests/fuzz/topology/grouped.txt"
	, 0
};

static struct fabric *parse(const char *text, size_t length, struct diags *diags)
{
	return topology_parse(&(struct source){ "test.txt", text, length, "" }, diags);
}

/* Frees the fabric. */
static char *written(struct fabric *fabric)
{
	assert_non_null(fabric);
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	topology_write(fabric, out);
	fclose(out);
	fabric_free(fabric);
	return text;
}

static char *replaced(const char *text, const char *from, const char *to)
{
	char *result = xcalloc(strlen(text) + 1, strlen(to) + 1), *end = result;
	for (const char *found; (found = strstr(text, from)); text = found + strlen(from))
		end = stpcpy(mempcpy(end, text, found - text), to);
	stpcpy(end, text);
	return result;
}

static void grouped_output_is_read(void **)
{
	struct fabric *fabric = parse(sample, strlen(sample), &(struct diags){});
	assert_int_equal(fabric->node_count, 4);
	assert_true(fabric->limits_assumed);
	const struct node *top = fabric_by_guid(fabric, 0x101), *first = fabric_by_guid(fabric, 0xa01);
	const struct node *second = fabric_by_guid(fabric, 0xb07), *router = fabric_by_guid(fabric, 0xc01);
	assert_string_equal(second->description, "the \"big\" one # 1");
	assert_ptr_equal(second->ports->peer, node_port(top, 2));
	assert_int_equal(second->ports->number, 2);
	assert_int_equal(second->node_guid, first->node_guid);
	assert_int_equal(field_get(first->ports->info, IB_PORT_LMC_F), 2);
	assert_int_equal(field_get(top->ports->info, IB_PORT_LID_F), 7);
	assert_int_equal(rate_gbps(first->ports->rate), 40);
	assert_int_equal(rate_gbps(second->ports->rate), 100);
	assert_int_equal(rate_gbps(router->ports->rate), 800);
	assert_int_equal(router->type, NODE_ROUTER);
	assert_int_equal(router->system_guid, 0);
	assert_ptr_equal(node_port(top, 7)->peer, node_port(top, 8));
	assert_int_equal(node_port(top, 4)->state, LINK_DOWN);
	assert_true(first->serving && first->ports->state == LINK_ACTIVE);
	fabric_free(fabric);
}

static void saving_habits_change_nothing(void **)
{
	static const char *const habits[][2] = {
		{ "\n", "\r\n" },	{ "\n", "\r" },
		{ "\n", "\n\n" },	{ "\n", "  \n    " },
		{ "\t", "    " },	{ "[root", "\xEF\xBB\xBF[root" },
		{ "Switch", "SWITCH" }, { "a00", "A00" },
		{ "HDR", "hdr" },	{ "\n[root@head ~]#\n", "" },
	};
	char *expected = written(parse(sample, strlen(sample), &(struct diags){}));
	for (size_t i = 0; i < countof(habits); i++) {
		char *text = replaced(sample, habits[i][0], habits[i][1]);
		char *result = written(parse(text, strlen(text), &(struct diags){}));
		assert_string_equal(result, expected);
		free(result);
		free(text);
	}
	free(expected);
}

static void faults_are_named(void **)
{
	static const struct {
		const char *from, *to, *cause;
		unsigned line;
	} cases[] = {
		{ "\"", "", "no nodes found", 1 },
		{ "(b07) \t\"S", "(a01) \t\"S", "listed twice", 28 },
		{ "[1](c01) \t\"S", "[1]\t\"S", "no GUID", 32 },
		{ "[1](c01) \t\"S", "#", "not in the file", 16 },
		{ "0100\"[7]", "0100\"[3]", "elsewhere", 17 },
		{ "[8]\t\"", "[9]\t\"", "ports 1 to 8", 18 },
		{ "4xXDR", "4xX", "width and speed", 16 },
		{ "Ca\t2 \"H-0000000000000a00", "Ca\t2 \"Hca1", "node's GUID", 26 },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct diags diags = {};
		char *text = replaced(sample, cases[i].from, cases[i].to);
		assert_null(parse(text, strlen(text), &diags));
		if (!strstr(diags.all.at->message, cases[i].cause) || diags.all.at->line != cases[i].line)
			fail_msg("case %zu: line %u: %s", i, diags.all.at->line, diags.all.at->message);
		diags_free(&diags);
		free(text);
	}
}

static void a_file_cut_short_is_refused(void **)
{
	size_t first_cable = strstr(sample, "[1][ext") - sample, last_speed = strstr(sample, "R\n[root") - sample;
	for (size_t length = first_cable + 3; length <= last_speed; length++) {
		struct diags diags = {};
		assert_null(parse(sample, length, &diags));
		diags_free(&diags);
	}
}

static void a_live_fabric_keeps_its_limits(void **)
{
	struct fabric *fabric = shape_build("torus 3 2 1 2");
	shape_assign_lids(fabric, 1);
	field_set(shape_host(fabric, 1)->ports->info, IB_PORT_MTU_CAP_F, 3);
	shape_host(fabric, 1)->assigned.name = "pinned";
	char *text = written(fabric);
	fabric = parse(text, strlen(text), &(struct diags){});
	const struct port *port = shape_named(fabric, "pinned")->ports;
	assert_false(fabric->limits_assumed);
	assert_int_equal(port->mtu, 3);
	assert_int_equal(port_pkey_room(port), SHAPE_END_PKEYS);
	assert_int_equal(port_pkey_room(port->peer), SHAPE_SWITCH_PKEYS);
	char *again = written(fabric);
	assert_string_equal(again, text);
	free(again);
	free(text);
}

#define TEST cmocka_unit_test

static void guids_are_found_as_nodes_come_and_go(void **)
{
	struct fabric *fabric = shape_build("fattree3 8");
	vec(uint64_t) guids = {};
	each_node (node, fabric)
		vec_push(&guids, node->guid);
	for (size_t i = 0; i < guids.count; i += 3)
		fabric_remove(fabric, fabric_by_guid(fabric, guids.at[i]));
	struct node *newcomer = shape_add_switch(fabric, "new", 8);
	assert_ptr_equal(fabric_by_guid(fabric, newcomer->guid), newcomer);
	for (size_t i = 0; i < guids.count; i++) {
		const struct node *node = fabric_by_guid(fabric, guids.at[i]);
		assert_true(i % 3 ? node && node->guid == guids.at[i] : !node || node == newcomer);
	}
	vec_free(&guids);
	fabric_free(fabric);
}

int main()
{
	const struct CMUnitTest tests[] = {
		TEST(grouped_output_is_read),
		TEST(saving_habits_change_nothing),
		TEST(faults_are_named),
		TEST(a_file_cut_short_is_refused),
		TEST(a_live_fabric_keeps_its_limits),
		TEST(guids_are_found_as_nodes_come_and_go),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
