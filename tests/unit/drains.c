/* links.drain and links.disable. */
#include "support/planned.h"

#include <setjmp.h>

#include <cmocka.h>

/* Two hosts on ports 1-2 of each of four leaves, whose ports 3-4 lead to two spines. */
static struct planned site;

static int set_up(void **)
{
	site = planned_new("fattree2 4");
	return 0;
}

static int tear_down(void **)
{
	planned_free(&site);
	return 0;
}

static struct port *port_of(const char *name, unsigned number)
{
	return node_port(shape_named(site.fabric, name), number);
}

static void apply(const char *links)
{
	char *policy = text_format("port_groups: {guests: [{switch: leaf001}]}\npartitions: {}\nlinks: {%s}", links);
	planned_apply(&site, policy);
	free(policy);
}

static void cables_are_marked_or_refused(void **)
{
	static const struct {
		const char *links;
		size_t drained, disabled; /* ends, and whole switches */
		const char *error;
	} cases[] = {
		{ "drain: [{switch: leaf000, ports: 3}]", 2, 0, nullptr },
		{ "drain: [{switch: spine000}]", 9, 0, nullptr },
		{ "drain: [{name: spine000}]", 9, 0, nullptr },
		{ "drain: [0x0002c90000100004, {except: [{switch: leaf000, ports: 3}]}]", 6, 0, nullptr },
		{ "drain: [{switch: leaf001, ports: 3-4}, {switch: leaf000, ports: 3}]", 2, 0,
		  "leaf001,node[00002-00003]" },
		{ "drain: [{switch: spine000}, {switch: spine001}]", 9, 0, "draining {switch: spine001}" },
		{ "drain: [{switch: leaf002}]", 0, 0, "node[00004-00005]" },
		{ "drain: [{hosts: node00001}]", 0, 0, "node00001" },
		{ "disable: [{hosts: node00001}]", 0, 2, nullptr },
		{ "disable: [guests]", 0, 4, nullptr },
		{ "disable: [{switch: leaf001, ports: 1-3}]", 0, 6, nullptr },
		{ "disable: [{switch: leaf001, ports: 3}], drain: [{switch: leaf001, ports: 4}]", 0, 2, "leaf001" },
		{ "disable: [{switch: spine000}]", 0, 0, "spine000" },
		{ "disable: [{switch: leaf000, ports: 1}, {hosts: node00007}]", 0, 2, "this SM" },
		{ "disable: [sm]", 0, 0, "this SM" },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		apply("");
		apply(cases[i].links);
		size_t drained = 0, disabled = 0;
		each_node (node, site.fabric) {
			drained += node->drained;
			each_port (port, node) {
				drained += port->drained;
				disabled += port->disabled;
				assert_true(!port->peer || (port->drained == port->peer->drained &&
							    port->disabled == port->peer->disabled));
			}
		}
		const struct diags *findings = &site.plan->findings;
		const char *error = findings->errors ? findings->all.at->message : "";
		if (drained != cases[i].drained || disabled != cases[i].disabled || !*error != !cases[i].error ||
		    (cases[i].error && !strstr(error, cases[i].error)))
			fail_msg("%s: %zu drained, %zu disabled; %s", cases[i].links, drained, disabled, error);
	}
}

static void a_disabled_host_stays_disabled_when_gone(void **)
{
	static const char *const ways[] = { "{hosts: node00003}", "0x0002c9030010000d", "guests",
					    "{name: '.*3 HCA-1'}" };
	apply("disable: [{hosts: node00003}]");
	struct port *port = port_of("leaf001", 2);
	shape_pull(port);
	fabric_remove(site.fabric, shape_host(site.fabric, 3));
	for (size_t i = 0; i < countof(ways); i++) {
		apply(label_format("disable: [%s]", ways[i]).text);
		site.ledger->dirty = false;
		planned_apply(&site, nullptr);
		assert_true(port->disabled);
		assert_false(site.ledger->dirty);
		assert_int_equal(site.plan->findings.all.count, 0);
	}
	apply("disable: [{hosts: node00002}]");
	assert_false(port->disabled);
	apply("");
	assert_int_equal(site.ledger->cut.count, 0);
}

static void a_disabled_host_is_followed_to_another_port(void **)
{
	apply("disable: [{hosts: node00003}]");
	shape_pull(port_of("leaf001", 2));
	shape_pull(port_of("leaf002", 1));
	fabric_remove(site.fabric, shape_host(site.fabric, 4));
	shape_plug(shape_host(site.fabric, 3)->ports, port_of("leaf002", 1));
	planned_apply(&site, nullptr);
	assert_false(port_of("leaf001", 2)->disabled);
	assert_true(port_of("leaf002", 1)->disabled);
}

static void both_ends_of_a_disabled_trunk_stay_marked(void **)
{
	apply("disable: [{switch: leaf001, ports: 3}]");
	struct port *near = port_of("leaf001", 3), *far = near->peer;
	shape_pull(near);
	for (int round = 0; round < 2; round++) {
		planned_apply(&site, nullptr);
		assert_true(near->disabled && far->disabled);
	}
}

static void a_drain_holds_through_faults(void **)
{
	apply("drain: [{switch: leaf001, ports: 3}]");
	struct port *near = port_of("leaf001", 3), *far = near->peer;
	shape_pull(near);
	planned_apply(&site, nullptr);
	assert_true(near->drained);
	shape_plug(near, far);
	planned_apply(&site, nullptr);
	assert_true(near->drained && far->drained);

	shape_pull(port_of("leaf001", 4));
	planned_apply(&site, nullptr);
	assert_true(near->drained);
	assert_non_null(planned_finding(&site, "drain-in-use"));
	assert_int_equal(site.plan->findings.errors, 0);
}

static void a_pattern_that_gives_up_is_reported(void **)
{
	static const char name[] = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!";
	node_set_description(shape_named(site.fabric, "spine000"), name, strlen(name));
	const char *const lists[] = { "drain: [{switch: '(\\w+\\s?)+x?'}]", "disable: [{name: '(\\w+\\s?)+x?'}]" };
	for (size_t i = 0; i < countof(lists); i++) {
		apply(lists[i]);
		assert_non_null(planned_finding(&site, "pattern-gave-up"));
		assert_int_equal(site.plan->links.count, 0);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main()
{
	const struct CMUnitTest tests[] = {
		TEST(cables_are_marked_or_refused),
		TEST(a_disabled_host_stays_disabled_when_gone),
		TEST(a_disabled_host_is_followed_to_another_port),
		TEST(both_ends_of_a_disabled_trunk_stay_marked),
		TEST(a_drain_holds_through_faults),
		TEST(a_pattern_that_gives_up_is_reported),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
