/* Every way that one device's agent can fail at one attribute. The rest of the fabric must not notice. */
#include "model/asserts.h"

/* Leaves 0 to 3 have three hosts each; switches 4 to 6 are the spines. */
static const char SHAPE[] = "fattree2 6 4 +1";

static bool says_subnet_up(struct world *world)
{
	return station_logged(world->stations, "SUBNET UP");
}

static bool says_reloaded(struct world *world)
{
	return station_logged(world->stations, "reload applied");
}

/* Hosts 0 to 8, which are on the first three leaves. */
static bool others_reach_each_other(struct world *world)
{
	for (unsigned a = 0; a < 9; a++) {
		for (unsigned b = 0; b < 9; b++) {
			struct jack *from = world->hosts.at[a], *to = world->hosts.at[b];
			if (follow_lid(from, jack_lid(to), true, &(struct trail){}) != to)
				return world_complain(world, "host %u does not reach host %u", a, b);
		}
	}
	return true;
}

/* Returns what went wrong, or null. */
static const char *endure(struct scene *scene, struct device *device, typeof(device->failing) failing, bool at_start)
{
	struct world *world = scene->world;
	if (at_start)
		device->failing = failing;
	station_start(scene->sm);
	if (!scene_await(scene, says_subnet_up, 15 * SECOND))
		return "no SUBNET UP";
	device->failing = failing;
	if (!at_start)
		link_restart(device->jacks + 1);
	world_run(world, 10 * SECOND);
	if (!scene_await(scene, others_reach_each_other, 0))
		return "others are cut off";

	scene->site.partitions[0].full ^= 0x808;
	scene->site.partitions[1].full ^= 0x800;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	if (!scene_await(scene, says_reloaded, 15 * SECOND))
		return "a reload never ends";
	world_run(world, 30 * SECOND);
	if (!jack_key(scene_host(scene, 3), 1))
		return "a sound host is kept waiting for its key";
	world->tally.smps = 0;
	world_run(world, 60 * SECOND);
	if (world->tally.smps > 4000) /* a switch whose mark cannot be cleared is read whole at each poll */
		return "it is retried without back-off";
	if (!scene_await(scene, others_reach_each_other, 0))
		return "others are cut off later";
	device->failing.attribute = 0;
	return scene_await(scene, check_everything, 30 * SECOND) ? nullptr : "it does not recover";
}

static void one_failing_agent_costs_only_its_own_ports(void **)
{
	static const uint8_t attributes[] = { NODE_DESCRIPTION, NODE_INFO,    SWITCH_INFO,
					      PORT_INFO,	PKEY_TABLE,   SL_TO_VL,
					      VL_ARBITRATION,	LINEAR_TABLE, MULTICAST_TABLE };
	unsigned failures = 0;
	for (unsigned i = 0; i < countof(attributes) * 2 * 4 * 3 * 2; i++) {
		struct scene *scene = scene_new(SHAPE, 1);
		struct device *devices[] = { scene_host(scene, 11)->device, scene_switch(scene, 3),
					     scene_switch(scene, 4) };
		struct device *device = devices[i / 2 % 3];
		typeof(device->failing) failing = { attributes[i / 48], i / 24 % 2 ? SET : GET, i / 6 % 4 };
		scene->site.qos = 1;
		scene->site.partitions[0].by_name = true;
		scene->site.rare_audits = true;
		scene_write(scene, nullptr);
		const char *failure = endure(scene, device, failing, i % 2);
		if (failure)
			print_error("%s fails attribute 0x%x, method %u, in way %u%s: %s\n", device->name,
				    failing.attribute, failing.methods, failing.way, i % 2 ? ", from the start" : "",
				    failure);
		failures += failure != nullptr;
		scene_free(scene);
	}
	assert_int_equal(failures, 0);
}

int main()
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(one_failing_agent_costs_only_its_own_ports) };
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
