/* The router, judged by an audit that shares none of its code. */
#include "support/shapes.h"

#include <setjmp.h>

#include <cmocka.h>

struct site {
	struct fabric *fabric;
	struct routes *routes;
	struct routes_summary summary;
	size_t blocks; /* that the last update changed */
	struct audit audit;
};

static void update(struct site *site)
{
	site->summary = routes_update(site->routes, site->fabric);
	assert_true(site->summary.proved);
	each (node, site->fabric->switches) {
		const uint8_t *table = routes_table(site->routes, *node);
		bool announced = routes_changed(site->routes, *node) || !(*node)->lft.count; /* new, with an old GUID */
		for (unsigned lid = 0; !announced && lid <= routes_top(site->routes); lid++)
			if (table[lid] != node_route(*node, lid))
				fail_msg("%s changed unannounced at LID %u", (*node)->description, lid);
	}
	site->blocks = shape_hold_routes(site->fabric, site->routes);
	site->audit = shape_audit(site->fabric);
	assert_int_equal(site->audit.unreachable, 0);
	assert_false(site->audit.credit_loop);
}

static void restart(struct site *site)
{
	routes_free(site->routes);
	site->routes = routes_new();
	update(site);
}

static struct site bring_up(struct fabric *fabric, uint8_t lmc)
{
	struct site site = { .fabric = fabric };
	shape_assign_lids(fabric, lmc);
	restart(&site);
	return site;
}

static void tear_down(struct site *site)
{
	routes_free(site->routes);
	fabric_free(site->fabric);
}

static void assert_untouched(const struct site *site)
{
	assert_false(site->summary.rebalanced);
	assert_int_equal(site->summary.moved, 0);
	assert_int_equal(site->blocks, 0);
}

static struct port *port_of(const struct site *site, const char *name, unsigned number)
{
	return node_port(shape_named(site->fabric, name), number);
}

/* Entries of a switch that name this port, for LIDs that are not delivered by the switch behind it. */
static size_t transit_entries(const struct fabric *fabric, const struct port *port)
{
	size_t count = 0;
	for (unsigned lid = 1; lid < port->node->lft.count; lid++) {
		const struct node *target = fabric_by_lid(fabric, lid);
		if (target && node_route(port->node, lid) == port->number)
			count += (node_is_switch(target) ? target : target->ports->peer->node) != port->peer->node;
	}
	return count;
}

static bool is_used(const struct port *port)
{
	return memchr(port->node->lft.at, port->number, port->node->lft.count);
}

static void fat_trees_are_at_the_bound_with_shortest_paths(void **)
{
	static const struct {
		const char *shape;
		unsigned hosts, per_leaf, per_pod;
	} trees[] = {
		{ "fattree2 12", 72, 6, 72 },  { "fattree2 36 5", 90, 18, 90 },	 { "fattree3 4", 16, 2, 4 },
		{ "fattree3 10", 250, 5, 25 }, { "fattree3 8 5 +3", 80, 4, 16 }, { "fattree2 254 2", 254, 127, 254 },
	};
	for (size_t i = 0; i < countof(trees); i++) {
		struct site site = bring_up(shape_build("%s", trees[i].shape), 0);
		unsigned hosts = trees[i].hosts, per_pod = trees[i].per_pod;
		assert_int_equal(site.audit.busiest, hosts - trees[i].per_leaf);
		assert_float_equal(site.audit.mean_hops,
				   (2.0 * (per_pod - trees[i].per_leaf) + 4.0 * (hosts - per_pod)) / (hosts - 1), 1e-6);
		tear_down(&site);
	}
}

static void other_shapes_are_balanced(void **)
{
	/* OpenSM's nue engine has 1,508 and 5,224 on the first two. The ring's figure is that of a line. */
	static const struct {
		const char *shape;
		unsigned busiest;
	} shapes[] = {
		{ "torus 6 6 1 4", 800 },   { "torus 4 4 4 4", 1000 }, { "dragonfly 4 2 2", 130 },
		{ "random 32 5 4 1", 620 }, { "torus 8 1 1 1", 16 },
	};
	for (size_t i = 0; i < countof(shapes); i++) {
		struct site site = bring_up(shape_build("%s", shapes[i].shape), 0);
		assert_in_range(site.audit.busiest, 1, shapes[i].busiest);
		tear_down(&site);
	}
}

static void a_fabric_too_large_for_detours_is_balanced(void **)
{
	/* Detours alone leave 4,144. Shortest paths, which would hold credit loops, put 2,048 on every link. */
	struct site site = bring_up(shape_build("torus 8 8 8 2"), 0);
	assert_in_range(site.audit.busiest, 2048, 3400);
	tear_down(&site);

	struct fabric *fabric = shape_build("torus 8 8 4 2");
	struct node *drained = shape_named(fabric, "sw-3-3-3");
	drained->drained = true;
	site = bring_up(fabric, 1);
	each_port (port, drained)
		if (port_is_trunk(port))
			assert_int_equal(transit_entries(fabric, port->peer), 0);
	tear_down(&site);
}

static void hosts_on_upper_switches_crowd_no_leaf(void **)
{
	/* One on every switch, as with SHARP's aggregation nodes. Turning them all at one leaf would load it with
	 * 2,327. */
	struct fabric *fabric = shape_build("fattree3 12 +1");
	each (node, fabric->switches)
		shape_add_host(fabric, *node);
	struct site site = bring_up(fabric, 0);
	assert_in_range(site.audit.busiest, 1, 1200);
	tear_down(&site);

	/* A spine with as many as a leaf. At the top of the order, it would leave the other spines idle. */
	fabric = shape_build("fattree3 8 +4");
	for (int i = 0; i < 4; i++)
		shape_add_host(fabric, shape_named(fabric, "pod00-spine00"));
	site = bring_up(fabric, 0);
	assert_in_range(site.audit.busiest, 128, 128 * 5 / 4);
	tear_down(&site);
}

static void the_smallest_fabrics_are_routed(void **)
{
	struct fabric *fabric = fabric_new();
	struct node *host = shape_add_host(fabric, nullptr), *other = shape_add_host(fabric, nullptr);
	shape_add_cable(host, other);
	struct site site = bring_up(fabric, 0);
	assert_null(routes_table(site.routes, host));

	struct node *leaf = shape_add_switch(fabric, "leaf", 8);
	assert_null(routes_table(site.routes, leaf));
	shape_pull(host->ports);
	shape_add_cable(leaf, leaf);
	shape_add_cable(host, leaf);
	shape_add_cable(other, leaf);
	update(&site);
	assert_int_equal(routes_top(site.routes), 2);

	fabric_assign(fabric, other, &(struct assignment){ .lid = LID_MAX });
	fabric_assign(fabric, leaf, &(struct assignment){ .lid = 700 });
	update(&site);
	assert_int_equal(routes_top(site.routes), LID_MAX);
	assert_int_equal(node_route(leaf, 2), NO_ROUTE);
	assert_int_equal(node_route(leaf, 700), 0);

	fabric_remove(fabric, leaf);
	update(&site);
	tear_down(&site);
}

static void the_lids_of_a_port_take_different_paths(void **)
{
	struct site site = bring_up(shape_build("fattree3 8 4"), 2);
	assert_int_equal(site.audit.busiest, 60);
	const struct node *leaf = shape_named(site.fabric, "pod03-leaf01");
	for (unsigned number = 0; number < 16; number++) {
		unsigned ports = 0;
		for (unsigned offset = 0; offset < 4; offset++)
			ports |= 1 << node_route(leaf, shape_host(site.fabric, number)->assigned.lid + offset);
		assert_int_equal(__builtin_popcount(ports), 4);
	}
	tear_down(&site);
}

static void a_lost_cable_moves_little_and_its_return_restores_all(void **)
{
	static const struct {
		const char *name;
		unsigned port;
	} cables[] = { { "pod00-leaf00", 7 },
		       { "pod00-leaf03", 9 },
		       { "pod00-spine02", 8 },
		       { "pod05-leaf05", 12 },
		       { "pod03-spine00", 7 } };
	struct site site = bring_up(shape_build("fattree3 12 6"), 0);
	uint64_t bound = site.audit.busiest;
	for (size_t i = 0; i < countof(cables); i++) {
		struct port *port = port_of(&site, cables[i].name, cables[i].port), *far = port->peer;
		shape_pull(port);
		update(&site);
		size_t moved = site.summary.moved;
		assert_false(site.summary.rebalanced);
		assert_in_range(site.blocks, 1, 120); /* of 648 */
		assert_in_range(site.audit.busiest, bound, bound * 5 / 4);
		update(&site);
		assert_untouched(&site);
		if (i % 2) {
			restart(&site);
			assert_untouched(&site);
		}
		shape_plug(port, far);
		update(&site);
		assert_int_equal(site.audit.busiest, bound);
		assert_int_equal(site.summary.moved, moved);
	}
	tear_down(&site);
}

/* Returns the busiest link that the loss of any one cable leaves. A restart finds nothing to change after each. */
static uint64_t lose_each_cable(struct site *site)
{
	uint64_t worst = 0;
	each (node, site->fabric->switches) {
		each_port (port, *node) {
			struct port *far = port->peer;
			if (!port_is_trunk(port) || far->node->id < (*node)->id)
				continue;
			shape_pull(port);
			update(site);
			worst = MAX(worst, site->audit.busiest);
			restart(site);
			assert_untouched(site);
			shape_plug(port, far);
			update(site);
		}
	}
	return worst;
}

static void any_cable_may_be_lost(void **)
{
	/* A leaf's n hosts then share n - 1 cables. */
	static const struct {
		const char *shape;
		unsigned busiest;
	} shapes[] = {
		{ "fattree2 12", 6 * 66 / 5 * 5 / 4 },
		{ "fattree3 6", 3 * 51 / 2 * 5 / 4 },
		{ "fattree3 8 3", 4 * 44 / 3 * 5 / 4 },
	};
	for (size_t i = 0; i < countof(shapes); i++) {
		struct site site = bring_up(shape_build("%s", shapes[i].shape), 0);
		uint64_t cold = site.audit.busiest;
		assert_in_range(lose_each_cable(&site), cold + 1, shapes[i].busiest);
		tear_down(&site);
	}
}

/* Pods of leaves with `fewest` hosts or up to twice that, `strands` cables for each link, and some cables missing. */
static struct fabric *uneven_tree(unsigned pods, unsigned width, unsigned fewest, unsigned strands, uint64_t seed)
{
	struct fabric *fabric = fabric_new();
	unsigned cores = pods > 1 ? width * width / 2 : 0, leaves = pods > 1 ? width : 4 * width;
	for (unsigned core = 0; core < cores; core++)
		shape_add_switch(fabric, "core", pods * strands);
	for (unsigned pod = 0; pod < pods; pod++) {
		size_t first = fabric->switches.count;
		for (unsigned i = 0; i < leaves; i++) {
			struct node *leaf = shape_add_switch(fabric, "leaf", 2 * fewest + width * strands);
			for (unsigned hosts = fewest + shape_random(&seed, fewest + 1); hosts--;)
				shape_add_host(fabric, leaf);
		}
		for (unsigned i = 0; i < width; i++) {
			struct node *spine = shape_add_switch(fabric, "spine", (leaves + cores / width) * strands);
			for (unsigned cable = 0; cable < leaves * strands; cable++)
				shape_add_cable(spine, fabric->switches.at[first + cable / strands]);
			for (unsigned cable = 0; cable < cores / width * strands; cable++)
				if (shape_random(&seed, 25))
					shape_add_cable(spine,
							fabric->switches.at[cores / width * i + cable / strands]);
		}
	}
	return fabric;
}

static void an_uneven_tree_is_mended_in_place_and_stays_balanced(void **)
{
	static const struct {
		unsigned pods, width, fewest, strands;
	} trees[] = { { 1, 8, 6, 2 }, { 1, 6, 8, 3 }, { 6, 8, 4, 1 }, { 8, 8, 4, 2 } };
	for (uint64_t seed = 0; seed < 3 * countof(trees); seed++) {
		auto tree = trees[seed % countof(trees)];
		struct site site = bring_up(uneven_tree(tree.pods, tree.width, tree.fewest, tree.strands, seed), 0);
		uint64_t cold = site.audit.busiest;
		update(&site);
		assert_untouched(&site);

		/* The first cable of the order's root is the one that the most ranks depend on. */
		struct port *port = fabric_by_guid(site.fabric, routes_order(site.routes, 0))->ports;
		while (!port_is_trunk(port))
			port++;
		shape_pull(port);
		update(&site);
		assert_false(site.summary.rebalanced);
		assert_in_range(site.audit.busiest, 1, cold + cold / 4);
		restart(&site);
		assert_untouched(&site);
		tear_down(&site);
	}
}

static void a_core_without_its_cable_to_the_first_pod_serves_the_others(void **)
{
	struct fabric *fabric = shape_build("fattree3 8");
	struct node *core = shape_named(fabric, "core005");
	shape_pull(node_port(core, 1));
	struct site site = bring_up(fabric, 0);
	size_t passed = 0;
	each_port (port, core)
		passed += port->peer ? transit_entries(fabric, port->peer) : 0;
	assert_in_range(passed, 7 * 6, SIZE_MAX); /* a host in each of the other pods, from each pod */
	tear_down(&site);
}

static void a_core_with_two_spines_in_each_pod_is_below_both_of_the_first(void **)
{
	struct fabric *fabric = fabric_new();
	for (unsigned core = 0; core < 8; core++)
		shape_add_switch(fabric, "core", 17);
	for (unsigned pod = 0; pod < 8; pod++) {
		size_t first = fabric->switches.count;
		for (unsigned i = 0; i < 4; i++) {
			struct node *leaf = shape_add_switch(fabric, "leaf", 9);
			for (unsigned host = 0; host < 4; host++)
				shape_add_host(fabric, leaf);
		}
		for (unsigned i = 0; i < 4; i++) {
			struct node *spine = shape_add_switch(fabric, "spine", 9);
			for (unsigned j = 0; j < 8; j++)
				shape_add_cable(spine, fabric->switches.at[j < 4 ? first + j : i / 2 * 4 + j - 4]);
		}
	}
	each (node, fabric->switches)
		shape_add_host(fabric, *node); /* as an aggregation node */
	struct site site = bring_up(fabric, 0);
	assert_in_range(site.audit.busiest, 1, 340);
	tear_down(&site);
}

static void parallel_cables_up_to_the_last_port_share_the_load(void **)
{
	struct fabric *fabric = fabric_new();
	struct node *pair[] = { shape_add_switch(fabric, "a", 254), shape_add_switch(fabric, "b", 254) };
	for (int i = 0; i < 2 * 168; i++)
		shape_add_host(fabric, pair[i % 2]);
	struct port *loopback = shape_add_cable(pair[0], pair[0]);
	for (int i = 0; i < 84; i++)
		shape_add_cable(pair[0], pair[1]);
	struct site site = bring_up(fabric, 1);
	assert_int_equal(site.audit.busiest, 168 * 168 / 84);
	assert_true(is_used(node_port(pair[0], 254)));
	assert_false(is_used(loopback) || is_used(loopback->peer));
	assert_int_equal(lose_each_cable(&site), 168 * 3);
	tear_down(&site);
}

static void a_lost_switch_is_mended_in_place(void **)
{
	static const char *const names[] = { "core007", "pod00-spine00", "pod02-spine03", "pod00-leaf00",
					     "pod04-leaf02" };
	for (size_t i = 0; i < countof(names); i++) {
		struct site site = bring_up(shape_build("fattree3 12 6"), 0);
		struct node *lost = shape_named(site.fabric, names[i]);
		each_port (port, lost)
			if (port->peer && !port_is_trunk(port))
				fabric_remove(site.fabric, port->peer->node);
		fabric_remove(site.fabric, lost);
		update(&site);
		assert_false(site.summary.rebalanced);
		assert_in_range(site.summary.moved, 0, 2500); /* of 34,992 */
		assert_in_range(site.audit.busiest, 1, 210 * 13 / 10);
		tear_down(&site);
	}
}

/* Takes every host away, and then boots them in batches of this size, in a seeded order unless the seed is 0. */
static uint64_t busiest_after_booting(const char *shape, unsigned batch, uint64_t seed, size_t *moved)
{
	struct fabric *fabric = shape_build("%s", shape);
	vec(struct node *) leaves = {};
	for (struct node *host; (host = shape_host(fabric, leaves.count)); fabric_remove(fabric, host))
		vec_push(&leaves, host->ports->peer->node);
	struct site site = bring_up(fabric, 0);
	while (leaves.count) {
		for (unsigned i = 0; i < batch && leaves.count; i++) {
			struct node **leaf = &leaves.at[seed ? shape_random(&seed, leaves.count) : leaves.count - 1];
			shape_add_host(fabric, *leaf);
			*leaf = leaves.at[--leaves.count];
		}
		shape_assign_lids(fabric, 0);
		update(&site);
		*moved += site.summary.moved;
	}
	vec_free(&leaves);
	tear_down(&site);
	return site.audit.busiest;
}

static void hosts_that_boot_end_balanced_and_on_a_fat_tree_move_nothing(void **)
{
	size_t moved = 0;
	assert_int_equal(busiest_after_booting("fattree3 8", 1, 0, &moved), 124);
	assert_int_equal(busiest_after_booting("fattree3 8", 1, 1, &moved), 124);
	assert_int_equal(busiest_after_booting("fattree3 8 +1", 40, 2, &moved), 124);
	assert_int_equal(moved, 0);
	assert_in_range(busiest_after_booting("torus 6 6 1 4", 12, 3, &moved), 1, 800);
}

/* A leaf's cables may come up before its hosts do, so the plan that they cause must have room for them. */
static void a_leaf_that_reboots_is_back_at_the_bound(void **)
{
	static const char *const shapes[] = { "fattree2 4 +1", "fattree2 6 3 +20", "fattree3 8", "fattree3 6 4 +2" };
	for (size_t i = 0; i < 2 * countof(shapes); i++) {
		struct site site = bring_up(shape_build("%s", shapes[i / 2]), i % 2 * 2);
		uint64_t bound = site.audit.busiest;
		struct node *leaf = shape_host(site.fabric, 4)->ports->peer->node;
		size_t hosts = 0;
		each_port (port, leaf) {
			if (port->peer && !port_is_trunk(port)) {
				fabric_remove(site.fabric, port->peer->node);
				hosts++;
			}
		}
		leaf->silent = true;
		update(&site);
		leaf->silent = false;
		update(&site);
		assert_true(site.summary.rebalanced);
		while (hosts--) {
			shape_add_host(site.fabric, leaf);
			shape_assign_lids(site.fabric, i % 2 * 2);
			update(&site);
			assert_int_equal(site.summary.moved, 0);
		}
		assert_int_equal(site.audit.busiest, bound);
		tear_down(&site);
	}
}

/* What a host that is off needs, to come back as it was. */
struct seat {
	struct node *host;
	struct port *port;
	struct assignment assigned;
};

static struct seat seat_of(struct node *host)
{
	return (struct seat){ host, host->ports->peer, host->assigned };
}

static void leave_seat(struct fabric *fabric, const struct seat *seat)
{
	shape_pull(seat->host->ports);
	fabric_assign(fabric, seat->host, &(struct assignment){});
}

static void take_seat(struct fabric *fabric, const struct seat *seat)
{
	shape_plug(seat->port, seat->host->ports);
	fabric_assign(fabric, seat->host, &seat->assigned);
}

static void hosts_that_reboot_in_any_order_change_only_their_own_switch(void **)
{
	static const char *const shapes[] = { "fattree3 6", "fattree2 8 5 +2", "fattree3 8 5 +1" };
	for (uint64_t i = 0, seed = 1; i < countof(shapes); i++) {
		struct site site = bring_up(shape_build("%s", shapes[i]), i % 2);
		uint64_t busiest = site.audit.busiest;
		vec(struct seat) seats = {};
		for (struct node *host; (host = shape_host(site.fabric, seats.count));)
			vec_push(&seats, seat_of(host));
		for (int returning = false; returning <= true; returning++) {
			for (size_t left = seats.count; left; left--) {
				struct seat *drawn = &seats.at[shape_random(&seed, left)], seat = *drawn;
				*drawn = seats.at[left - 1];
				seats.at[left - 1] = seat;
				(returning ? take_seat : leave_seat)(site.fabric, &seat);
				update(&site);
				assert_int_equal(site.blocks, 1);
				assert_int_equal(node_route(seat.port->node, seat.assigned.lid),
						 returning ? seat.port->number : NO_ROUTE);
			}
		}
		assert_int_equal(site.audit.busiest, busiest);
		vec_free(&seats);
		tear_down(&site);
	}
}

static void absent_hosts_add_nothing_to_the_cost_of_a_cable(void **)
{
	struct site site = bring_up(shape_build("fattree3 12"), 0);
	struct port *cable = port_of(&site, "pod04-leaf02", 9), *far = cable->peer;
	shape_pull(cable);
	update(&site);
	size_t blocks = site.blocks;
	shape_plug(cable, far);
	update(&site);

	struct seat seats[8];
	for (size_t i = 0; i < countof(seats); i++) {
		seats[i] = seat_of(shape_host(site.fabric, 50 * i + 7));
		leave_seat(site.fabric, &seats[i]);
	}
	shape_pull(cable);
	update(&site);
	shape_plug(cable, far);
	update(&site);
	assert_true(site.summary.rebalanced);
	assert_in_range(site.blocks, 1, blocks + blocks / 8);
	for (size_t i = 0; i < countof(seats); i++) {
		assert_int_equal(node_route(seats[i].port->node, seats[i].assigned.lid), NO_ROUTE);
		take_seat(site.fabric, &seats[i]);
	}
	update(&site);
	assert_int_equal(site.blocks, countof(seats));
	assert_int_equal(site.audit.busiest, 426);
	tear_down(&site);
}

static void a_host_that_was_planned_for_and_comes_back_elsewhere_ends_at_the_bound(void **)
{
	for (unsigned run = 0; run < 9 * 2; run++) {
		struct site site = bring_up(shape_build("fattree2 6 3 +1"), 0);
		struct seat seat = seat_of(shape_host(site.fabric, run / 2));
		struct port *cable = node_port(seat.port->node, 4), *far = cable->peer;
		shape_pull(cable);
		shape_plug(seat.host->ports, node_port(site.fabric->switches.at[(run / 6 + 1 + run % 2) % 3], 7));
		update(&site);
		leave_seat(site.fabric, &seat);
		update(&site);
		shape_plug(cable, far);
		update(&site);
		take_seat(site.fabric, &seat);
		update(&site);
		assert_int_equal(site.audit.busiest, 6);
		tear_down(&site);
	}
}

static void marked_cables_carry_only_what_has_no_other_way(void **)
{
	struct site site = bring_up(shape_build("torus 5 1 1 2"), 0);
	struct port *first = port_of(&site, "sw-0-0-0", 3), *second = port_of(&site, "sw-2-0-0", 4);
	first->drained = true;
	update(&site);
	assert_false(is_used(first) || is_used(first->peer));
	second->peer->flapping = true;
	update(&site);
	assert_int_equal(is_used(first) + is_used(second), 1);
	first->drained = false;
	update(&site);
	assert_false(is_used(second) || is_used(second->peer));

	struct port *far = second->peer;
	shape_pull(second);
	update(&site);
	assert_untouched(&site);
	shape_plug(second, far);
	update(&site);
	assert_untouched(&site);
	far->flapping = false;
	update(&site);
	assert_true(is_used(second));
	tear_down(&site);
}

static void a_link_that_carries_nothing_is_the_last_resort(void **)
{
	for (int i = 0; i < 2 * 3; i++) {
		struct site site = bring_up(shape_build("torus 5 1 1 2"), 0);
		struct port *dead = port_of(&site, "sw-0-0-0", 3), *other = port_of(&site, "sw-2-0-0", 4);
		bool *deaths[] = { &dead->stuck, &dead->disabled };
		bool *marks[] = { &other->flapping, &other->drained, &other->node->drained };
		*deaths[i % 2] = *marks[i / 2] = true;
		update(&site);
		assert_false(is_used(dead) || is_used(dead->peer));
		tear_down(&site);
	}
}

static void marked_switches_carry_only_their_own(void **)
{
	struct site site = bring_up(shape_build("fattree3 6"), 0);
	struct node *spine = shape_named(site.fabric, "pod00-spine01"),
		    *leaf = shape_named(site.fabric, "pod00-leaf00");
	bool *marks[] = { &spine->drained, &spine->silent, &spine->refusing, &leaf->refusing };
	for (size_t i = 0; i < countof(marks); i++) {
		struct node *marked = i < 3 ? spine : leaf;
		*marks[i] = true;
		update(&site);
		assert_false(site.summary.rebalanced);
		each_port (port, marked)
			if (port_is_trunk(port))
				assert_int_equal(transit_entries(site.fabric, port->peer), 0);
		*marks[i] = false;
		update(&site);
		assert_int_equal(site.audit.busiest, 51);
	}
	tear_down(&site);
}

/* Shortest paths, trying the ports in turn, with no care for credit loops. */
static void hold_shortest_paths(struct fabric *fabric)
{
	vec(struct node *) queue = {};
	for (unsigned lid = 1; fabric_by_lid(fabric, lid); lid++) {
		struct port *end = fabric_by_lid(fabric, lid)->ports, *last = end->peer ?: end;
		each (node, fabric->switches)
			(*node)->lft.at[lid] = *node == last->node ? last->number : NO_ROUTE;
		queue.count = 0;
		vec_push(&queue, last->node);
		for (size_t i = 0; i < queue.count; i++) {
			for (unsigned n = 0; n < queue.at[i]->port_count; n++) {
				struct port *port = node_port(queue.at[i], 1 + (n + lid) % queue.at[i]->port_count);
				if (port_is_trunk(port) && port->peer->node->lft.at[lid] == NO_ROUTE) {
					port->peer->node->lft.at[lid] = port->peer->number;
					vec_push(&queue, port->peer->node);
				}
			}
		}
	}
	vec_free(&queue);
}

static void sound_tables_of_others_are_adopted_and_credit_loops_are_not(void **)
{
	struct site site = bring_up(shape_build("fattree3 6 +1"), 0);
	hold_shortest_paths(site.fabric);
	restart(&site);
	assert_untouched(&site);

	/* Paths between switches were exempt, and now some of them carry a host's packets. */
	shape_add_host(site.fabric, shape_named(site.fabric, "core004"));
	shape_add_host(site.fabric, shape_named(site.fabric, "core008"));
	shape_assign_lids(site.fabric, 0);
	update(&site);
	assert_false(site.summary.rebalanced);
	tear_down(&site);

	site = bring_up(shape_build("torus 7 1 1 1"), 0);
	hold_shortest_paths(site.fabric);
	assert_true(shape_audit(site.fabric).credit_loop);
	restart(&site);
	assert_true(site.summary.rebalanced);
	tear_down(&site);
}

static void a_loop_that_needs_the_packets_of_switches_moves_no_path_between_hosts(void **)
{
	struct site site = bring_up(shape_build("fattree3 8"), 0);
	shape_pull(port_of(&site, "pod03-leaf00", 5));
	shape_pull(port_of(&site, "pod05-leaf02", 6));
	update(&site);
	/* Each of the two spines now takes its own packets for the leaf that it lost down, and up the other's plane. */
	static const struct {
		const char *spine, *leaf;
		unsigned host, down, up;
	} turns[] = { { "pod03-spine00", "pod03-leaf01", 48, 2, 6 }, { "pod05-spine01", "pod05-leaf01", 88, 2, 5 } };
	for (size_t i = 0; i < countof(turns); i++) {
		for (unsigned host = turns[i].host; host < turns[i].host + 4; host++) {
			unsigned lid = shape_host(site.fabric, host)->assigned.lid;
			shape_named(site.fabric, turns[i].spine)->lft.at[lid] = turns[i].down;
			shape_named(site.fabric, turns[i].leaf)->lft.at[lid] = turns[i].up;
		}
	}
	struct audit held = shape_audit(site.fabric);
	assert_true(held.credit_loop && !held.unreachable);
	restart(&site);
	assert_false(site.summary.rebalanced);
	assert_in_range(site.summary.moved, 1, 1000); /* of 16,640 */
	assert_int_equal(site.audit.busiest, held.busiest);
	tear_down(&site);
}

static void adoption_mends_only_what_is_broken(void **)
{
	struct site site = bring_up(shape_build("fattree3 8"), 0);
	struct node *spine = shape_named(site.fabric, "pod02-spine01");
	spine->lft.count = LFT_BLOCK;
	shape_named(site.fabric, "pod05-leaf01")->lft.at[shape_host(site.fabric, 0)->assigned.lid] = 200;
	restart(&site);
	assert_false(site.summary.rebalanced);
	assert_in_range(site.blocks, 4, 8);
	assert_in_range(site.audit.busiest, 124, 124 * 5 / 4);
	tear_down(&site);
}

static void a_cable_that_came_back_unseen_is_put_to_use(void **)
{
	struct site site = bring_up(shape_build("fattree3 8"), 0);
	struct port *port = port_of(&site, "pod04-leaf02", 6), *far = port->peer;
	for (enum link_state state = LINK_INIT; state <= LINK_ACTIVE; state++) {
		shape_pull(port);
		update(&site);
		shape_plug(port, far);
		port->state = far->state = state;
		restart(&site);
		assert_int_equal(site.audit.busiest, 124);
	}
	tear_down(&site);

	/* One of several to the same neighbour, whose own LID is then still reached directly. */
	struct fabric *fabric = shape_build("torus 2 1 1 56 +7");
	for (int i = 0; i < 7; i++)
		port = shape_add_cable(fabric->switches.at[0], fabric->switches.at[1]);
	far = port->peer;
	shape_pull(port);
	site = bring_up(fabric, 0);
	shape_plug(port, far);
	restart(&site);
	assert_int_equal(site.audit.busiest, 56 * 56 / 8);
	tear_down(&site);
}

static void a_switch_that_came_back_unseen_is_put_to_use(void **)
{
	struct site site = bring_up(shape_build("fattree2 6"), 0);
	struct node *spine = shape_named(site.fabric, "spine001");
	spine->drained = true;
	update(&site);
	restart(&site);
	assert_untouched(&site);
	spine->drained = false;
	restart(&site);
	assert_int_equal(site.audit.busiest, 15);
	tear_down(&site);

	site = bring_up(shape_build("fattree3 12"), 0);
	struct node *core = shape_named(site.fabric, "core007");
	core->drained = true;
	update(&site);
	core->drained = false;
	restart(&site);
	assert_int_equal(site.audit.busiest, 426);
	tear_down(&site);
}

/* On the last shape, whole leaves are emptied, and every switch keeps an aggregation node. */
static void neither_hosts_that_leave_nor_a_restart_without_them_move_a_route(void **)
{
	static const char *const shapes[] = { "fattree3 8", "fattree2 12", "fattree2 16 +1" };
	for (uint64_t seed = 0; seed < 18; seed++) {
		struct fabric *fabric = shape_build("%s", shapes[seed % 3]);
		unsigned hosts = fabric->node_count - fabric->switches.count, together = seed % 3 == 2 ? 8 : 1;
		for (size_t i = 0; together > 1 && i < fabric->switches.count; i++)
			shape_add_host(fabric, fabric->switches.at[i]);
		struct site site = bring_up(fabric, 0);
		for (unsigned number = 0; number < hosts; number++) {
			uint64_t state = seed * hosts + number / together;
			if (shape_random(&state, 20) <= seed)
				fabric_remove(fabric, shape_host(fabric, number));
		}
		update(&site);
		assert_false(site.summary.rebalanced);
		restart(&site);
		assert_false(site.summary.rebalanced);
		assert_int_equal(site.summary.moved, 0);
		tear_down(&site);
	}
}

static void the_order_of_discovery_does_not_matter(void **)
{
	struct site site = bring_up(shape_build("random 12 4 2 5"), 0);
	struct fabric *backwards = fabric_new();
	for (size_t id = site.fabric->nodes.count; id--;) {
		const struct node *node = site.fabric->nodes.at[id];
		fabric_assign(backwards, fabric_add(backwards, node->node_info), &node->assigned);
	}
	each (node, site.fabric->switches)
		each_port (port, *node)
			if (port->peer)
				shape_plug(node_port(fabric_by_guid(backwards, (*node)->guid), port->number),
					   node_port(fabric_by_guid(backwards, port->peer->node->guid),
						     port->peer->number));
	struct site other = bring_up(backwards, 0);
	each (node, site.fabric->switches)
		assert_memory_equal((*node)->lft.at, routes_table(other.routes, *node), (*node)->lft.count);
	tear_down(&other);
	tear_down(&site);
}

/* Removes what the first switch can no longer reach, as discovery would. */
static void drop_unreachable(struct fabric *fabric)
{
	bool *reached = xcalloc(fabric->nodes.count, sizeof *reached);
	vec(struct node *) queue = {};
	vec_push(&queue, fabric->switches.at[0]);
	reached[queue.at[0]->id] = true;
	for (size_t i = 0; i < queue.count; i++) {
		each_port (port, queue.at[i]) {
			if (port->peer && !reached[port->peer->node->id]) {
				reached[port->peer->node->id] = true;
				vec_push(&queue, port->peer->node);
			}
		}
	}
	for (size_t id = 0; id < fabric->nodes.count; id++)
		if (fabric->nodes.at[id] && !reached[id])
			fabric_remove(fabric, fabric->nodes.at[id]);
	vec_free(&queue);
	free(reached);
}

static struct port *any_port(const struct fabric *fabric, uint64_t *seed)
{
	struct node *node = fabric->switches.at[shape_random(seed, fabric->switches.count)];
	return node_port(node, 1 + shape_random(seed, node->port_count));
}

static void disturb(struct fabric *fabric, uint64_t *seed)
{
	struct port *port = any_port(fabric, seed), *other = any_port(fabric, seed);
	struct node *node = port->node;
	bool *marks[] = { &port->drained, &port->flapping, &node->drained, &node->silent, &node->refusing };
	unsigned choice = shape_random(seed, 8);
	if (choice < 2)
		*marks[shape_random(seed, countof(marks))] ^= true;
	else if (choice == 2 && fabric->switches.count > 3)
		fabric_remove(fabric, node);
	else if (choice == 3 && port != other)
		shape_plug(port, other);
	else if (port->peer)
		shape_pull(port);
	else if (choice == 4)
		shape_plug(port, node_port(shape_add_switch(fabric, "new", 4), 1));
	else
		shape_plug(port, shape_add_host(fabric, nullptr)->ports);
	drop_unreachable(fabric);
}

static void scribble(struct fabric *fabric, uint64_t *seed)
{
	for (unsigned count = 1 << shape_random(seed, 9); count--;) {
		struct port *port = any_port(fabric, seed);
		if (port->node->lft.count)
			port->node->lft.at[shape_random(seed, port->node->lft.count)] =
				shape_random(seed, 8) ? port->number : shape_random(seed, 256);
	}
}

/* It only erases the routes that were kept for LIDs which have left. */
static void assert_successor_changes_nothing(const struct fabric *fabric)
{
	struct routes *routes = routes_new();
	struct routes_summary summary = routes_update(routes, fabric);
	assert_true(summary.proved && !summary.rebalanced);
	each (node, fabric->switches)
		for (unsigned lid = 0; lid <= routes_top(routes); lid++)
			assert_int_equal(routes_table(routes, *node)[lid],
					 fabric_by_lid(fabric, lid) ? node_route(*node, lid) : NO_ROUTE);
	routes_free(routes);
}

static void run_history(uint64_t seed)
{
	static const char *const shapes[] = {
		"fattree3 4", "fattree2 6", "torus 3 3 1 1", "dragonfly 2 2 1", "random 10 4 0", "random 14 3 2",
	};
	const char *shape = shapes[seed % countof(shapes)];
	uint8_t lmc = seed % 5 == 0;
	struct site site = bring_up(strstr(shape, "random") ? shape_build("%s %u +2", shape, (unsigned)seed)
							    : shape_build("%s +1", shape),
				    lmc);
	for (int step = 0; step < 20; step++) {
		for (unsigned count = 1 + shape_random(&seed, 3); count--;)
			disturb(site.fabric, &seed);
		if (shape_random(&seed, 4))
			shape_assign_lids(site.fabric, lmc);
		unsigned choice = shape_random(&seed, 8);
		if (!choice)
			scribble(site.fabric, &seed);
		(choice < 2 ? restart : update)(&site);

		assert_successor_changes_nothing(site.fabric);
		update(&site);
		assert_untouched(&site);
	}
	tear_down(&site);
}

/* ROUTE_HISTORIES runs more of them. */
static void any_history_stays_sound_and_is_adopted_as_it_is(void **)
{
	const char *wanted = getenv("ROUTE_HISTORIES");
	for (uint64_t seed = 0; seed < (wanted ? strtoull(wanted, nullptr, 10) : 60); seed++)
		run_history(seed);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fat_trees_are_at_the_bound_with_shortest_paths),
		cmocka_unit_test(other_shapes_are_balanced),
		cmocka_unit_test(a_fabric_too_large_for_detours_is_balanced),
		cmocka_unit_test(hosts_on_upper_switches_crowd_no_leaf),
		cmocka_unit_test(the_smallest_fabrics_are_routed),
		cmocka_unit_test(the_lids_of_a_port_take_different_paths),
		cmocka_unit_test(a_lost_cable_moves_little_and_its_return_restores_all),
		cmocka_unit_test(any_cable_may_be_lost),
		cmocka_unit_test(an_uneven_tree_is_mended_in_place_and_stays_balanced),
		cmocka_unit_test(a_core_without_its_cable_to_the_first_pod_serves_the_others),
		cmocka_unit_test(a_core_with_two_spines_in_each_pod_is_below_both_of_the_first),
		cmocka_unit_test(parallel_cables_up_to_the_last_port_share_the_load),
		cmocka_unit_test(a_lost_switch_is_mended_in_place),
		cmocka_unit_test(hosts_that_boot_end_balanced_and_on_a_fat_tree_move_nothing),
		cmocka_unit_test(a_leaf_that_reboots_is_back_at_the_bound),
		cmocka_unit_test(hosts_that_reboot_in_any_order_change_only_their_own_switch),
		cmocka_unit_test(absent_hosts_add_nothing_to_the_cost_of_a_cable),
		cmocka_unit_test(a_host_that_was_planned_for_and_comes_back_elsewhere_ends_at_the_bound),
		cmocka_unit_test(marked_cables_carry_only_what_has_no_other_way),
		cmocka_unit_test(a_link_that_carries_nothing_is_the_last_resort),
		cmocka_unit_test(marked_switches_carry_only_their_own),
		cmocka_unit_test(sound_tables_of_others_are_adopted_and_credit_loops_are_not),
		cmocka_unit_test(a_loop_that_needs_the_packets_of_switches_moves_no_path_between_hosts),
		cmocka_unit_test(adoption_mends_only_what_is_broken),
		cmocka_unit_test(a_cable_that_came_back_unseen_is_put_to_use),
		cmocka_unit_test(a_switch_that_came_back_unseen_is_put_to_use),
		cmocka_unit_test(neither_hosts_that_leave_nor_a_restart_without_them_move_a_route),
		cmocka_unit_test(the_order_of_discovery_does_not_matter),
		cmocka_unit_test(any_history_stays_sound_and_is_adopted_as_it_is),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
