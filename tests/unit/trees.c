/* Multicast trees through joins, faults and takeovers, judged by following packets through what the switches hold. */
#include "support/groups.h"

#include <setjmp.h>

#include <cmocka.h>

constexpr unsigned GROUPS = 4;
constexpr usec LATER = 3600 * SECOND;

static struct node *host(const struct rig *rig, unsigned number)
{
	return shape_host(rig->fabric, number);
}

static struct label mgid_of(unsigned group)
{
	return label_format("ff15::%x", group + 1);
}

static void reach(const struct node *node, bool *reached)
{
	reached[node->id] = true;
	each_port (port, node)
		if (port->peer && !reached[port->peer->node->id])
			reach(port->peer->node, reached);
}

/* From a random member, each other that is still cabled to it gets one copy, and no one else any. */
static void assert_delivers(struct rig *rig, const struct group *group)
{
	size_t ids = rig->fabric->nodes.count;
	const struct node *sender = group->members.at[shape_random(&rig->seed, group->members.count)].node;
	unsigned *copies = rig_send(rig, sender, be16toh(group->record.mlid)), *wanted = xcalloc(ids, sizeof *wanted);
	bool *reached = xcalloc(ids, sizeof *reached);
	reach(sender, reached);
	each (member, group->members)
		wanted[member->node->id] = member->node != sender && reached[member->node->id];
	assert_memory_equal(copies, wanted, ids * sizeof *copies);
	free(copies);
	free(wanted);
	free(reached);
}

static void assert_no_dead_ends(const struct rig *rig)
{
	each (node, rig->fabric->switches) {
		for (unsigned index = 0; index < GROUPS + 1; index++) {
			unsigned ports = 0, trunks = 0;
			each_port (port, *node) {
				const struct mft_block *block = node_mft_find(*node, 0, port->number / MFT_PORTS);
				bool is_set = block && block->planned[index] >> port->number % MFT_PORTS & 1;
				assert_true(!is_set || port->peer || !port->number);
				ports += is_set;
				trunks += is_set && port_is_trunk(port);
			}
			assert_false(ports == 1 && trunks == 1);
		}
	}
}

static struct node *any_node(struct rig *rig)
{
	struct node *node = nullptr;
	while (!node)
		node = rig->fabric->nodes.at[shape_random(&rig->seed, rig->fabric->nodes.count)];
	return node;
}

static struct node *any_switch(struct rig *rig)
{
	return rig->fabric->switches.at[shape_random(&rig->seed, rig->fabric->switches.count)];
}

static struct port *any_port(struct rig *rig)
{
	struct node *node = any_switch(rig);
	return &node->ports[1 + shape_random(&rig->seed, node->port_count)];
}

static void join_or_leave(struct rig *rig)
{
	struct label mgid = mgid_of(shape_random(&rig->seed, GROUPS));
	const struct group *group = rig_group(rig, mgid.text);
	if (group && shape_random(&rig->seed, 5) < 2)
		rig_leave(rig, group->members.at[shape_random(&rig->seed, group->members.count)].node, mgid.text);
	else
		rig_join(rig, any_node(rig), mgid.text, 0xffff);
}

static void recable(struct rig *rig)
{
	struct port *port = any_port(rig), *other = shape_random(&rig->seed, 3) ? any_port(rig) : any_node(rig)->ports;
	unsigned dice = shape_random(&rig->seed, 20);
	if (dice == 0 && rig->fabric->switches.count > 4) {
		rig_remove(rig, any_node(rig));
	} else if (dice == 1) {
		shape_add_host(rig->fabric, nullptr);
		shape_add_switch(rig->fabric, "new", 20);
		rig_install(rig, nullptr);
	} else if (dice < 5) {
		port->flapping = !port->flapping;
	} else if (dice < 10) {
		shape_pull(port);
	} else if (!port->peer && other != port && other->number) {
		/* The engine clears a port's bits before it brings a new link up. */
		shape_pull(other);
		mcast_topology_changed(rig->mcast);
		rig_write(rig, GROUPS + 1);
		shape_plug(port, other);
	}
	mcast_topology_changed(rig->mcast);
}

static void freeze_all(struct rig *rig, unsigned one_in)
{
	each (node, rig->fabric->switches) {
		(*node)->silent = one_in && !shape_random(&rig->seed, one_in);
		fabric_touch(rig->fabric, *node);
	}
	mcast_topology_changed(rig->mcast);
}

static void assert_sound(struct rig *rig)
{
	rig_write(rig, GROUPS + 1);
	assert_no_dead_ends(rig);
	for (unsigned group = 0; group < GROUPS; group++)
		if (rig_group(rig, mgid_of(group).text))
			assert_delivers(rig, rig_group(rig, mgid_of(group).text));
}

static void test_random_histories(void **)
{
	static const char *const shapes[] = { "fattree2 6 +1", "fattree3 4 +1", "torus 3 3 1 1 +1", "torus 6 1 1 2 +2",
					      "random 12 4 2 7 +14" };
	for (unsigned history = 0; history < 1500; history++) {
		struct rig rig = rig_new(shape_build("%s", shapes[history % countof(shapes)]), policy_of(OPEN_POLICY));
		rig.seed = history;
		struct routes *routes = routes_new();
		for (unsigned round = 0; round < 60; round++) {
			for (unsigned events = 1 + shape_random(&rig.seed, 5); events; events--)
				(shape_random(&rig.seed, 3) ? join_or_leave : recable)(&rig);
			assert_sound(&rig);
			if (round % 10)
				continue;
			/* Most histories have an order, which the recabling soon makes stale. */
			if (history % 3 && round % 30 == 0) {
				assert_true(routes_update(routes, rig.fabric).proved);
				mcast_follow_routes(rig.mcast, routes);
			}
			/* Switches that stop taking writes, even with some due, must not let a loop form. */
			join_or_leave(&rig);
			freeze_all(&rig, 4);
			for (unsigned events = 0; events < 20; events++) {
				join_or_leave(&rig);
				rig_write(&rig, GROUPS + 1);
			}
			freeze_all(&rig, 0);
			assert_sound(&rig);
		}
		routes_free(routes);
		rig_free(&rig);
	}
}

static void test_a_join_writes_only_its_branch(void **)
{
	struct rig rig = rig_new(shape_build("fattree3 12"), policy_of(OPEN_POLICY));
	for (unsigned i = 0; i < 400; i++) {
		rig_join(&rig, host(&rig, i * 7 % 432), BROADCAST, 0xffff);
		rig_write(&rig, 0);
	}
	assert_in_range(rig.writes, 400, 600);
	assert_delivers(&rig, rig_group(&rig, BROADCAST));
	rig_free(&rig);
}

static unsigned trees_on(const struct port *port)
{
	unsigned trees = 0;
	for (unsigned index = 0; index < 1024; index++) {
		const struct mft_block *block = node_mft_find(port->node, index / MFT_BLOCK, port->number / MFT_PORTS);
		trees += block && block->planned[index % MFT_BLOCK] >> port->number % MFT_PORTS & 1;
	}
	return trees;
}

static void test_trees_spread_and_avoid(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 8"), policy_of(OPEN_POLICY));
	for (unsigned group = 0; group < 400; group++) {
		rig_join(&rig, host(&rig, 0), mgid_of(group).text, 0xffff);
		rig_join(&rig, host(&rig, 31), mgid_of(group).text, 0xffff);
	}
	rig_write(&rig, 0);
	struct port *uplinks = &shape_named(rig.fabric, "leaf000")->ports[5];
	for (unsigned i = 0; i < 4; i++)
		assert_in_range(trees_on(&uplinks[i]), 50, 200);

	uplinks[0].flapping = true;
	uplinks[1].peer->node->drained = true;
	uplinks[2].mtu = 3;
	mcast_topology_changed(rig.mcast);
	rig_write(&rig, 0);
	assert_int_equal(trees_on(&uplinks[3]), 400);

	/* What is avoided still serves where nothing else does, and only for as long. */
	struct port *far = uplinks[3].peer;
	shape_pull(far);
	mcast_topology_changed(rig.mcast);
	rig_write(&rig, 0);
	assert_int_equal(trees_on(&uplinks[0]) + trees_on(&uplinks[1]), 400);
	shape_plug(&uplinks[3], far);
	mcast_topology_changed(rig.mcast);
	rig_write(&rig, 0);
	assert_int_equal(trees_on(&uplinks[3]), 400);

	size_t writes = rig.writes;
	shape_pull(&uplinks[0]);
	mcast_topology_changed(rig.mcast);
	rig_write(&rig, 0);
	assert_int_equal(rig.writes, writes);
	rig_free(&rig);
}

/* Routes the fabric, and returns whether the routes keep their order. */
static bool reroute(struct rig *rig, struct routes *routes)
{
	assert_true(routes_update(routes, rig->fabric).proved);
	shape_hold_routes(rig->fabric, routes);
	mcast_topology_changed(rig->mcast);
	mcast_follow_routes(rig->mcast, routes);
	rig_write(rig, 0);
	return routes_keep_order(routes);
}

static void assert_no_credit_loop(struct rig *rig, unsigned groups)
{
	rig_write(rig, 0);
	assert_false(shape_audit(rig->fabric).credit_loop);
	for (unsigned group = 0; group < groups; group++)
		assert_delivers(rig, rig_group(rig, mgid_of(group).text));
}

/* Each cable is pulled and put back in turn. Off the fat tree, only routes that keep their order are vouched for. */
static void test_trees_and_routes_close_no_credit_loop(void **)
{
	static const char *const shapes[] = { "fattree2 8",    "fattree3 4",	  "fattree3 6",	    "torus 6 1 1 2",
					      "torus 4 4 1 2", "dragonfly 2 2 2", "random 16 4 2 2" };
	constexpr unsigned MANY = 20;
	for (size_t i = 0; i < countof(shapes); i++) {
		struct rig rig = rig_new(shape_build("%s", shapes[i]), policy_of(OPEN_POLICY));
		struct routes *routes = routes_new();
		unsigned hosts = rig.fabric->node_count - rig.fabric->switches.count;
		for (unsigned join = 0; join < 10 * MANY; join++) {
			/* The first trees know no order, like another SM's. */
			if (join == 5 * MANY)
				reroute(&rig, routes);
			rig_join(&rig, host(&rig, shape_random(&rig.seed, hosts)), mgid_of(join % MANY).text, 0xffff);
			rig_write(&rig, 0);
		}
		assert_no_credit_loop(&rig, MANY);
		each (node, rig.fabric->switches) {
			each_port (port, *node) {
				struct port *far = port->peer;
				if (!port_is_trunk(port) || far->node->id < (*node)->id)
					continue;
				shape_pull(port);
				if (reroute(&rig, routes) || strstr(shapes[i], "fattree"))
					assert_no_credit_loop(&rig, MANY);
				shape_plug(port, far);
				assert_true(reroute(&rig, routes));
				assert_no_credit_loop(&rig, MANY);
			}
		}
		routes_free(routes);
		rig_free(&rig);
	}
}

static void test_without_a_switch(void **)
{
	struct fabric *fabric = fabric_new();
	shape_add_host(fabric, shape_add_host(fabric, nullptr));
	struct rig rig = rig_new(fabric, policy_of(OPEN_POLICY));
	assert_int_equal(rig_join(&rig, host(&rig, 0), BROADCAST, 0xffff), MLID_FIRST);
	assert_int_equal(rig_join(&rig, host(&rig, 1), BROADCAST, 0xffff), MLID_FIRST);
	rig_remove(&rig, host(&rig, 1));
	assert_false(mcast_mend(rig.mcast));
	assert_int_equal(rig_group(&rig, BROADCAST)->members.count, 1);
	rig_free(&rig);
}

#define A_BROADCAST "ff12:401b:8001::ffff:ffff"
#define B_BROADCAST "ff12:401b:8002::ffff:ffff"

static struct policy *tenants(const char *in_a)
{
	return policy_of("version: 1\nsm: {secret_file: /etc/policysm/secret}\npartitions:\n"
			 "  default: {pkey: 0x7fff, ipoib: true, limited: [all]}\n"
			 "  a: {pkey: 1, ipoib: true, tenant: true, full: [{hosts: 'node0000[%s]'}]}\n"
			 "  b: {pkey: 2, ipoib: true, tenant: true, full: [{hosts: 'node0000[1,3,5]'}]}\n",
			 in_a);
}

/* Each tenant's three hosts are in its broadcast group, in a group of its own, and in solicited-node groups. */
static struct rig busy_rig()
{
	struct rig rig = rig_new(shape_build("fattree2 4"), tenants("0,2,4"));
	for (unsigned i = 0; i < 6; i++)
		rig_join(&rig, host(&rig, i), i % 2 ? B_BROADCAST : A_BROADCAST, 1 + i % 2);
	for (unsigned i = 0; i < 6; i++)
		assert_int_equal(rig_join(&rig, host(&rig, i), mgid_of(i % 2).text, 1 + i % 2), MLID_FIRST + 3 + i % 2);
	for (unsigned i = 0; i < 6; i += 2)
		assert_int_equal(
			rig_join(&rig, host(&rig, i), label_format("ff12:601b:8001::1:ff00:%u", i + 1).text, 1),
			MLID_FIRST + 5);
	rig_write(&rig, 6);
	rig.writes = 0;
	return rig;
}

static void test_takeover_moves_nothing(void **)
{
	struct rig rig = busy_rig();
	for (unsigned restart = 0; restart < 2; restart++)
		rig_take_over(&rig, true, nullptr);
	assert_int_equal(rig_join(&rig, host(&rig, 1), "ff15::99", 2), MLID_FIRST + 6);
	rig_leave(&rig, host(&rig, 1), "ff15::99");
	assert_int_equal(rig_join(&rig, host(&rig, 1), mgid_of(1).text, 2), MLID_FIRST + 4);
	assert_int_equal(rig_join(&rig, host(&rig, 2), "ff12:601b:8001::1:ff00:3", 1), MLID_FIRST + 5);
	assert_int_equal(rig_join(&rig, host(&rig, 1), B_BROADCAST, 2), MLID_FIRST + 2);
	rig_write(&rig, 6);
	assert_int_equal(rig.writes, 0);

	/* Another tenant that names a group first gets neither its MLID nor its traffic. */
	assert_int_equal(rig_join(&rig, host(&rig, 1), mgid_of(0).text, 2), MLID_FIRST + 6);

	rig_leave(&rig, host(&rig, 3), mgid_of(1).text);
	rig_write(&rig, 6);
	assert_int_equal(rig_copies(&rig, host(&rig, 1), MLID_FIRST + 4, host(&rig, 3)), 0);
	assert_int_equal(rig_copies(&rig, host(&rig, 1), MLID_FIRST + 4, host(&rig, 5)), 1);
	rig_free(&rig);
}

static void test_heirs_expire_if_they_could_rejoin(void **)
{
	struct rig rig = busy_rig();
	field_set(host(&rig, 5)->ports->info, IB_PORT_CAPMASK_F, CAP_EXTENDED_SPEEDS);
	rig_take_over(&rig, true, nullptr);
	rig_join(&rig, host(&rig, 1), B_BROADCAST, 2);
	assert_in_range(mcast_run(rig.mcast, SECOND), 60 * SECOND, LATER);
	assert_int_equal(mcast_run(rig.mcast, LATER), NEVER);
	rig_write(&rig, 6);
	assert_int_equal(rig_copies(&rig, host(&rig, 1), MLID_FIRST + 2, host(&rig, 3)), 0);
	assert_int_equal(rig_copies(&rig, host(&rig, 1), MLID_FIRST + 2, host(&rig, 5)), 1);
	assert_int_equal(mcast_top(rig.mcast), MLID_FIRST + 4);
	rig_remove(&rig, host(&rig, 5));
	mcast_remember(rig.mcast);
	assert_int_equal(rig.ledger->groups.count, 3);
	rig_free(&rig);
}

static void test_takeover_with_no_ledger(void **)
{
	struct rig rig = busy_rig();
	rig_take_over(&rig, false, nullptr);
	assert_int_equal(rig_join(&rig, host(&rig, 1), B_BROADCAST, 2), MLID_FIRST + 2);
	assert_int_equal(rig_join(&rig, host(&rig, 0), A_BROADCAST, 1), MLID_FIRST + 1);
	rig_write(&rig, 6);
	assert_int_equal(rig.writes, 0);
	assert_int_equal(rig_join(&rig, host(&rig, 0), mgid_of(0).text, 1), MLID_FIRST + 6);
	rig_free(&rig);
}

/* As after OpenSM, which has a group more, and tells a standby only of that one. */
static void test_takeover_with_part_of_a_ledger(void **)
{
	for (size_t remembered = 0; remembered < 2; remembered++) {
		struct rig rig = busy_rig();
		mcast_remember(rig.mcast);
		rig.ledger->groups.count = remembered;
		rig_restart(&rig, policy_of("version: 1\npartitions:\n"
					    "  a: {pkey: 1, ipoib: true, full: [{hosts: 'node0000[0,2,4]'}]}\n"
					    "  b: {pkey: 2, ipoib: true, full: [{hosts: 'node0000[1,3,5]'}]}\n"));
		assert_int_equal(rig_join(&rig, host(&rig, 0), A_BROADCAST, 1), MLID_FIRST + 1);
		assert_int_equal(rig_join(&rig, host(&rig, 1), B_BROADCAST, 2), MLID_FIRST + 2);
		rig_free(&rig);
	}
}

/* Another SM has run since, and numbered the two broadcast groups the other way round, or from elsewhere. */
static void test_takeover_with_a_stale_ledger(void **)
{
	for (unsigned elsewhere = 0; elsewhere <= 10; elsewhere += 10) {
		struct rig rig = busy_rig();
		mcast_remember(rig.mcast);
		rig.ledger->groups.at[1].mlid = MLID_FIRST + 2 + elsewhere;
		rig.ledger->groups.at[2].mlid = MLID_FIRST + 1 + elsewhere;
		rig_restart(&rig, nullptr);
		assert_int_equal(rig_join(&rig, host(&rig, 0), A_BROADCAST, 1), MLID_FIRST + 1);
		assert_int_equal(rig_join(&rig, host(&rig, 1), B_BROADCAST, 2), MLID_FIRST + 2);
		rig_write(&rig, 6);
		assert_int_equal(rig.writes, 0);
		rig_free(&rig);
	}
}

static void test_one_host_in_both_partitions_confirms_no_stale_ledger(void **)
{
	struct rig rig = rig_new(shape_build("fattree2 4"),
				 policy_of("version: 1\npartitions:\n"
					   "  a: {pkey: 1, ipoib: true, full: [{hosts: 'node0000[0,2,4,6]'}]}\n"
					   "  b: {pkey: 2, ipoib: true, full: [{hosts: 'node0000[1,3,5,6]'}]}\n"));
	for (unsigned i = 0; i < 8; i++)
		rig_join(&rig, host(&rig, MIN(i, 6)), i % 2 ? B_BROADCAST : A_BROADCAST, 1 + i % 2);
	rig_write(&rig, 2);
	mcast_remember(rig.mcast);
	rig.ledger->groups.at[0].mlid = MLID_FIRST + 1;
	rig.ledger->groups.at[1].mlid = MLID_FIRST;
	rig_restart(&rig, nullptr);
	assert_int_equal(rig_join(&rig, host(&rig, 0), A_BROADCAST, 1), MLID_FIRST);
	rig_free(&rig);
}

static void test_heirs_lose_trees_with_their_key(void **)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		struct rig rig = busy_rig();
		rig_take_over(&rig, variant % 2, variant < 2 ? tenants("0,2") : nullptr);
		rig_install(&rig, tenants("0,2"));
		rig_write(&rig, 6);
		for (unsigned mlid = MLID_FIRST + 1; mlid <= MLID_FIRST + 5; mlid += 2) {
			assert_int_equal(rig_copies(&rig, host(&rig, 0), mlid, host(&rig, 2)), 1);
			assert_int_equal(rig_copies(&rig, host(&rig, 0), mlid, host(&rig, 4)), 0);
		}
		rig_free(&rig);
	}
}

static void test_garbage_is_made_sound(void **)
{
	struct rig rig = rig_new(shape_build("fattree3 4"), policy_of(OPEN_POLICY));
	each (node, rig.fabric->switches)
		for (unsigned index = 0; index < 1024; index++)
			node_mft_make(*node, index / MFT_BLOCK, 0)->held[index % MFT_BLOCK] =
				shape_random(&rig.seed, 0x10000);
	rig_take_over(&rig, false, nullptr);
	rig_write(&rig, 1024);
	assert_no_dead_ends(&rig);
	for (unsigned group = 0; group < GROUPS; group++)
		for (unsigned i = group; i < 16; i += 3)
			rig_join(&rig, host(&rig, i), mgid_of(group).text, 0xffff);
	assert_sound(&rig);
	rig_free(&rig);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_histories),
		cmocka_unit_test(test_a_join_writes_only_its_branch),
		cmocka_unit_test(test_trees_spread_and_avoid),
		cmocka_unit_test(test_trees_and_routes_close_no_credit_loop),
		cmocka_unit_test(test_without_a_switch),
		cmocka_unit_test(test_takeover_moves_nothing),
		cmocka_unit_test(test_heirs_expire_if_they_could_rejoin),
		cmocka_unit_test(test_takeover_with_no_ledger),
		cmocka_unit_test(test_takeover_with_part_of_a_ledger),
		cmocka_unit_test(test_takeover_with_a_stale_ledger),
		cmocka_unit_test(test_one_host_in_both_partitions_confirms_no_stale_ledger),
		cmocka_unit_test(test_heirs_lose_trees_with_their_key),
		cmocka_unit_test(test_garbage_is_made_sound),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
