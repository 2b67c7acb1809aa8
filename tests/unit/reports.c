/* What ibsim cannot show of the reports: faults of real links, and names that hosts have changed. */
#include "base/guess.h"
#include "policysm/offline.h"
#include "policysm/render.h"
#include "report/faults.h"
#include "report/report.h"
#include "support/shapes.h"

#include <setjmp.h>

#include <cmocka.h>

static const char policy_text[] = "version: 1\n"
				  "partitions:\n"
				  "  default: {pkey: 0x7fff, full: [sm], limited: [all]}\n"
				  "  blue: {pkey: 0x10, full: [{hosts: \"node[00000-00003],gpu1\"}]}\n";

static struct site site;
static struct diags diags;

static void bring_up(struct fabric *fabric)
{
	struct source source = { .name = "site.yaml", .text = policy_text, .length = strlen(policy_text) };
	struct policy *policy = policy_parse(&source, 1, &diags);
	assert_non_null(policy);
	site = site_bring_up(fabric, policy, false);
}

static int tear_down(void **)
{
	site_free(&site);
	diags_free(&diags);
	return 0;
}

static void describe(struct node *node, const char *description)
{
	node_set_description(node, description, strlen(description));
}

static void replan()
{
	struct plan *previous = (struct plan *)site.plan;
	struct plan *plan = plan_build(
		&(struct plan_inputs){ .fabric = site.fabric, .policy = site.policy, .ledger = site.ledger });
	plan_install(plan, site.fabric, site.ledger);
	site.plan = plan;
	plan_free(previous);
}

static void finds_ports_by_any_name(void **)
{
	struct fabric *fabric = shape_build("fattree2 4");
	describe(shape_host(fabric, 2), "twin HCA-1");
	describe(shape_host(fabric, 3), "twin HCA-2");
	describe(shape_host(fabric, 4), "1");
	describe(shape_named(fabric, "leaf000"), "MF0;edge-1:MQM8700/U1");
	bring_up(fabric);
	describe(shape_host(fabric, 7), "node00001 HCA-1"); /* an impostor, whose new name is held */
	replan();

	const struct node *host = shape_host(fabric, 1);
	const struct {
		const char *text;
		const struct node *node;
		const char *error;
	} cases[] = {
		{ "node00001", host, nullptr },
		{ "NODE00001 hca-1", host, nullptr },
		{ "0x0002c90300100005", host, nullptr },
		{ "0002:c903:0010:0004", host, nullptr },
		{ "fe80::2:c903:10:5", host, nullptr },
		{ "1", nullptr, "ambiguous-port" },
		{ "0x1", fabric_by_lid(fabric, 1), nullptr },
		{ "2", fabric_by_lid(fabric, 2), nullptr },
		{ "0x2", fabric_by_lid(fabric, 2), nullptr },
		{ "twin HCA-2", shape_host(fabric, 3), nullptr },
		{ "edge-1", shape_host(fabric, 0)->ports->peer->node, nullptr },
		{ "twin", nullptr, "ambiguous-port" },
		{ "node0000", nullptr, "unknown-port" },
		{ "", nullptr, "unknown-port" },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		diags_free(&diags);
		assert_ptr_equal(site_find_port(&site, cases[i].text, &diags), cases[i].node);
		assert_string_equal(diags.errors ? diags.all.at->code : "", cases[i].error ?: "");
	}
}

static size_t count_held(const char *word)
{
	json_t *request = json_pack("{s[s*]}", "only", word), *result = json_object();
	diags_free(&diags);
	report_held(&site, request, result, &diags);
	size_t count = count_at(result, "accepted");
	json_decref(request);
	json_decref(result);
	return count;
}

static void one_word_accepts_one_host_and_no_impostor(void **)
{
	struct fabric *fabric = shape_build("fattree2 4");
	describe(shape_host(fabric, 4), "old HCA-1");
	describe(shape_host(fabric, 5), "old HCA-2");
	bring_up(fabric);
	describe(shape_host(fabric, 4), "gpu1 HCA-1");
	describe(shape_host(fabric, 5), "gpu1 HCA-2");
	replan();
	assert_int_equal(count_held("gpu1"), 2);
	assert_int_equal(count_held("node00000"), 0);
	assert_int_equal(diags.errors, 0);

	describe(shape_host(fabric, 6), "gpu1 HCA-3");
	replan();
	assert_int_equal(count_held("gpu1"), 0);
	assert_string_equal(diags.all.at->code, "ambiguous-port");
	assert_int_equal(count_held("old"), 2);
	assert_int_equal(count_held(nullptr), 3);
}

static void set_widths(struct port *port, unsigned supported, unsigned enabled, enum link_width active)
{
	field_set(port->info, IB_PORT_LINK_WIDTH_SUPPORTED_F, supported);
	field_set(port->info, IB_PORT_LINK_WIDTH_ENABLED_F, enabled);
	field_set(port->info, IB_PORT_LINK_WIDTH_ACTIVE_F, active);
	port_set_info(port, port->info);
}

static void a_link_is_degraded_below_what_both_ends_support(void **)
{
	enum { X1 = WIDTH_1X, X2 = WIDTH_2X, X4 = WIDTH_4X, X12 = WIDTH_12X };
	static const struct {
		unsigned supported[2], enabled, active;
		const char *says;
	} cases[] = {
		{ { X1 | X4, X1 | X4 }, X1 | X4, X1, "runs at 1xEDR, though both ends support 4xEDR" },
		{ { X2 | X4, X2 | X4 }, X2 | X4, X2, "runs at 2xEDR, though both ends support 4xEDR" },
		{ { X1 | X4, X1 | X4 }, X1, X1, "runs at 1xEDR, though both ends support 4xEDR" }, /* left forced */
		{ { X2 | X4, X2 }, X2 | X4, X2, nullptr }, /* a split cable */
		{ { X4 | X12, X4 | X12 }, X4, X4, nullptr }, /* turned off, and used nowhere */
	};
	bring_up(shape_build("fattree2 4"));
	struct port *port = shape_host(site.fabric, 0)->ports;
	for (size_t i = 0; i < countof(cases); i++) {
		set_widths(port, cases[i].supported[0], cases[i].enabled, cases[i].active);
		set_widths(port->peer, cases[i].supported[1], cases[i].enabled, cases[i].active);
		struct faults faults = faults_find(&site);
		assert_int_equal(faults.count, cases[i].says != nullptr);
		if (cases[i].says) {
			char *message = fault_message(faults.at);
			assert_non_null(strstr(message, "port 1 of \"leaf000\""));
			assert_non_null(strstr(message, cases[i].says));
			free(message);
		}
		free(faults.at);
	}
}

static void a_cable_is_named_once(void **)
{
	bring_up(shape_build("fattree2 4"));
	struct node *leaf = shape_named(site.fabric, "leaf001");
	leaf->ports[3].flapping = leaf->ports[3].peer->flapping = true;
	leaf->ports[4].peer->drained = true;
	leaf->refusing = true;
	struct faults faults = faults_find(&site);
	assert_int_equal(faults.count, 3);
	assert_int_equal(faults.at[0].kind, FAULT_REFUSING_SWITCH);
	assert_int_equal(faults.at[1].kind, FAULT_FLAPPING_LINK);
	assert_int_equal(faults.at[2].kind, FAULT_DRAINED_LINK);
	free(faults.at);
}

static void a_link_that_is_left_out_says_why(void **)
{
	static const struct {
		enum far_fault cause;
		const char *code, *says;
	} cases[] = {
		{ FAR_SILENT, "silent-link", "is up, but its far end does not answer" },
		{ FAR_DOWN, "silent-link", "is up, but the port at its far end is not" },
		{ FAR_DUPLICATE, "duplicate-guid", "is up, but its far end has a duplicate GUID" },
		{ FAR_INVALID, "invalid-node", "NodeInfo that is not valid" },
		{ FAR_TOO_DISTANT, "too-distant", "more than 63 hops away" },
	};
	bring_up(shape_build("fattree2 4"));
	struct port *port = &shape_named(site.fabric, "leaf001")->ports[3];
	port_disconnect(port);
	for (size_t i = 0; i < countof(cases); i++) {
		port->left_out = cases[i].cause;
		struct faults faults = faults_find(&site);
		assert_int_equal(faults.count, 1);
		assert_string_equal(fault_descriptions[faults.at->kind].code, cases[i].code);
		char *message = fault_message(faults.at);
		assert_non_null(strstr(message, cases[i].says));
		free(message);
		free(faults.at);
	}
}

static void a_graph_has_few_boxes_and_every_cable(void **)
{
	static const struct {
		const char *shape, *detail;
		size_t boxes;
		long long cables;
	} cases[] = {
		{ "fattree2 4", "hosts", 14, 16 },	  { "fattree2 12 8", "switches", 14, 48 },
		{ "fattree2 12", "leaves", 12 + 1, 72 },  { "fattree3 12", "pods", 12 + 12 + 1, 864 },
		{ "torus 4 4 4 1", "switches", 64, 192 },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		if (i)
			tear_down(nullptr);
		bring_up(shape_build("%s", cases[i].shape));
		json_t *graph = json_object();
		assert_int_equal(report_graph(&site, nullptr, graph, &diags), EXIT_FINE);
		assert_string_equal(text_at(graph, "detail"), cases[i].detail);
		assert_int_equal(count_at(graph, "boxes"), cases[i].boxes);
		long long cables = 0;
		each_json (line, graph, "lines")
			cables += number_at(line, "cables");
		assert_int_equal(cables, cases[i].cables);
		json_decref(graph);
	}
}

static void patterns_are_filled_and_aligned(void **)
{
	static const char *const cases[][2] = {
		{ "{n} {rate} {on} {none} {absent} {port.name}\n", "2 2.5 yes - - a\n" },
		{ "{n switch}, {port.lid link}, {list port}\n", "2 switches, 1 link, 2 ports\n" },
		{ "{on?{none?a|b}|c}{none?d}{port.name=a?e|f}{port.name=ab?g|h}\n", "beh\n" },
		{ "{n=2?a}{n=1?b} {markup&}\n", "a &#60;b&#62;\\\\N?\n" },
		{ "{list:{,}{#}={}}{port: LID {lid}}{none:never}\n", "1=x, 2=long LID 1\n" },
		{ "{list:{}\t{#}\t\n}\tlast cell\nrule\na\tb\n", "x     1\nlong  2\n      last cell\nrule\na  b\n" },
		{ BOLD("{n}") "\tb\nab\t{hostile}\n", "2   b\nab  {n}??[2J?x\n" },
	};
	json_auto_t *about = json_loads(
		"{\"markup\": \"<b>\\\\N\\n\", \"n\": 2, \"rate\": 2.5, \"on\": true, \"none\": null, \"list\": [\"x\", \"long\"],"
		"\"port\": {\"name\": \"a\", \"lid\": 1}, \"hostile\": \"{n}\\t\\u001b[2J\\nx\"}",
		0, nullptr);
	for (size_t i = 0; i < countof(cases); i++) {
		scoped char *text = nullptr;
		size_t length;
		FILE *out = text_stream(&text, &length);
		say(about, cases[i][0]);
		page_print(out);
		fclose(out);
		assert_string_equal(text, cases[i][1]);
	}
}

static void guesses_only_what_is_near(void **)
{
	static const char *const cases[][2] = {
		{ "stauts", "status" }, { "RELOAD", "reload" }, { "metric", "metrics" }, { "x", "" }, { "restart", "" }
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct guess guess = { .typed = cases[i][0] };
		guess_consider(&guess, "status");
		guess_consider(&guess, "reload");
		guess_consider(&guess, "metrics");
		assert_string_equal(guess.best ?: "", cases[i][1]);
	}
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(finds_ports_by_any_name, tear_down),
		cmocka_unit_test_teardown(one_word_accepts_one_host_and_no_impostor, tear_down),
		cmocka_unit_test_teardown(a_link_is_degraded_below_what_both_ends_support, tear_down),
		cmocka_unit_test_teardown(a_cable_is_named_once, tear_down),
		cmocka_unit_test_teardown(a_link_that_is_left_out_says_why, tear_down),
		cmocka_unit_test_teardown(a_graph_has_few_boxes_and_every_cable, tear_down),
		cmocka_unit_test(patterns_are_filled_and_aligned),
		cmocka_unit_test(guesses_only_what_is_near),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
