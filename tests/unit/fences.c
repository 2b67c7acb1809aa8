/* Hosts whose P_Keys the SM cannot read or take away, on the model of hardware. Its guard judges isolation. */
#include "model/asserts.h"

/* Leaves 0 to 3 have three hosts each, on ports 1 to 3; ports 4 to 6 lead to the spines, switches 4 to 6. */
static const char SHAPE[] = "fattree2 6 4 +1";

static void hide_key_2(struct station *, uint8_t *mad)
{
	for (unsigned i = 0; peek(mad, MAD_ATTRIBUTE) == PKEY_TABLE && i < DATA_BYTES; i += 2)
		if (mad[AT_DATA + i] == FULL_MEMBER >> 8 && mad[AT_DATA + i + 1] == 2)
			poke(mad, MAD_STATUS, BAD_FIELD);
}

static void hosts_whose_keys_cannot_be_read_meet_no_new_member(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	station_kill(scene->sm);
	scene->world->tap_in = hide_key_2;
	station_start(scene->sm);
	world_run(scene->world, SECOND);
	scene->site.partitions[1].full = 0x00C; /* hosts 2 and 3 take the place of hosts 8 to 11 */
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 10 * SECOND);
	scene->world->tap_in = nullptr;
	assert_well_within(scene, 70 * SECOND);
	scene_end(scene);
}

static struct scene *scene_without_tables_at(unsigned leaf)
{
	struct scene *scene = scene_new(SHAPE, 1);
	struct device *device = scene_switch(scene, leaf);
	poke(device->switch_info, SI_ENFORCEMENT_CAP, 0);
	poke(device->switch_info, SI_CAN_ENFORCE, 0);
	each_jack (jack, device)
		if (jack->number)
			jack->pkeys.count = 0;
	assert_true(scene_start(scene));
	station_kill(scene->sm);
	return scene;
}

static void host_whose_keys_nothing_confines_is_fenced(void **)
{
	struct scene *scene = scene_without_tables_at(3);
	struct jack *host = scene_host(scene, 11);
	FAIL(host->device, PKEY_TABLE, GET, UNHEARD);
	scene->site.partitions[1].full ^= 0x800;
	scene_write(scene, nullptr);
	station_start(scene->sm);
	world_run(scene->world, 10 * SECOND);
	assert_int_not_equal(jack_state(host), ACTIVE);
	host->device->failing.attribute = 0;
	assert_well_within(scene, 70 * SECOND);
	scene_end(scene);
}

static void reset_keys(struct jack *jack)
{
	memset(jack->pkeys.at, 0, jack->pkeys.count * sizeof *jack->pkeys.at);
	jack->pkeys.at[0] = FULL_MEMBER | DEFAULT_PARTITION;
}

static void restart_host_11_as_it_is_armed(struct station *station, uint8_t *mad)
{
	if (peek(mad, MAD_ATTRIBUTE) != PORT_INFO || peek(mad + AT_DATA, PI_STATE) != ARMED)
		return;
	reset_keys(station->world->hosts.at[11]);
	station->world->tap_out = nullptr;
}

static void unconfined_host_that_restarts_after_its_keys_were_written_is_not_activated(void **)
{
	struct scene *scene = scene_without_tables_at(3);
	station_start(scene->sm);
	assert_well_within(scene, 10 * SECOND);
	link_restart(scene_host(scene, 11));
	scene->world->tap_out = restart_host_11_as_it_is_armed;
	world_run(scene->world, 5 * SECOND);
	assert_well_within(scene, 0);
	assert_null(scene->world->tap_out);
	scene_end(scene);
}

static void reset_leaf_3s_tables_as_it_is_armed(struct station *station, uint8_t *mad)
{
	if (peek(mad, MAD_ATTRIBUTE) != PORT_INFO || peek(mad + AT_DATA, PI_STATE) != ARMED)
		return;
	for (unsigned host = 9; host <= 11; host++)
		reset_keys(station->world->hosts.at[host]->cable);
	station->world->tap_out = nullptr;
}

static void switch_that_restarts_after_its_keys_were_written_activates_no_host(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.secret = 1;
	scene->site.partitions[1].tenant = true;
	scene_write(scene, nullptr);
	scene->guard.in_play.count = 0;
	guard_permit(&scene->guard, scene->site.version);
	assert_true(scene_start(scene));
	for (unsigned host = 9; host <= 11; host++)
		link_restart(scene_host(scene, host));
	scene->world->tap_out = reset_leaf_3s_tables_as_it_is_armed;
	world_run(scene->world, 5 * SECOND);
	assert_well_within(scene, 0);
	assert_null(scene->world->tap_out);
	scene_end(scene);
}

static void own_port_is_never_fenced(void **)
{
	struct scene *scene = scene_without_tables_at(0);
	struct device *own = scene->sm->jack->device;
	link_restart(scene_host(scene, 4));
	FAIL(own, PKEY_TABLE, GET, BUSY);
	station_start(scene->sm);
	world_run(scene->world, 2 * SECOND);
	own->failing.attribute = 0;
	assert_well_within(scene, 70 * SECOND);
	assert_false(station_logged(scene->sm, "out of service"));
	scene_end(scene);
}

static void give_host_3_the_place_of_host_11(struct scene *scene)
{
	scene->site.partitions[1].full ^= 0x808;
	scene_write(scene, nullptr);
}

/* Returns where its port 4 was cabled. */
static struct jack *change_keys_while_leaf_3_is_away(struct scene *scene)
{
	struct jack *jacks = scene_switch(scene, 3)->jacks, *spine = jacks[4].cable;
	for (unsigned port = 4; port <= 6; port++)
		cable_pull(&jacks[port]);
	give_host_3_the_place_of_host_11(scene);
	station_reload(scene->sm);
	world_run(scene->world, 5 * SECOND);
	return spine;
}

static void part_that_returns_stays_apart_while_a_host_there_has_old_keys(void **)
{
	for (unsigned fault = 0; fault < 2; fault++) {
		struct scene *scene = scene_running(SHAPE, 1);
		struct device *leaf = scene_switch(scene, 3);
		struct jack *spine = change_keys_while_leaf_3_is_away(scene);
		scene_host(scene, 11)->device->silent = fault == 0;
		if (fault == 1)
			leaf->failing = FAIL(scene_host(scene, 11)->device, PKEY_TABLE, SET, REFUSED);
		cable_plug(&leaf->jacks[4], spine);
		world_run(scene->world, 20 * SECOND);
		scene_host(scene, 11)->device->silent = false;
		leaf->failing.attribute = scene_host(scene, 11)->device->failing.attribute = 0;
		assert_well_within(scene, 70 * SECOND);
		scene_end(scene);
	}
}

static void switch_that_cannot_fence_a_host_is_fenced(void **)
{
	for (usec delay = 0; delay < 1500 * MILLISECOND; delay += 50 * MILLISECOND) {
		struct scene *scene = scene_running(SHAPE, 1);
		station_kill(scene->sm);
		give_host_3_the_place_of_host_11(scene);
		scene->world->job_time = 200 * MILLISECOND;
		scene_host(scene, 11)->device->silent = true;
		station_start(scene->sm);
		world_run(scene->world, delay);
		scene_switch(scene, 3)->silent = true;
		world_run(scene->world, 20 * SECOND);
		assert_int_equal(jack_key(scene_host(scene, 3), 2), FULL_MEMBER | 2);
		scene_host(scene, 11)->device->silent = scene_switch(scene, 3)->silent = false;
		assert_well_within(scene, 70 * SECOND);
		scene_end(scene);
	}
}

static unsigned active_trunks(const struct device *leaf)
{
	unsigned count = 0;
	for (unsigned port = 4; port <= 6; port++)
		count += jack_carries_data(&leaf->jacks[port]);
	return count;
}

static void no_key_is_given_while_no_fence_can_be_made(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	station_kill(scene->sm);
	give_host_3_the_place_of_host_11(scene);
	scene_host(scene, 11)->device->silent = true;
	for (unsigned i = 3; i <= 6; i++)
		FAIL(scene_switch(scene, i), PORT_INFO, SET, REFUSED);
	station_start(scene->sm);
	world_run(scene->world, 60 * SECOND);
	assert_int_equal(jack_key(scene_host(scene, 3), 2), 0);
	scene_end(scene);
}

static void host_on_a_switch_that_cannot_fence_gains_no_key(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	station_kill(scene->sm);
	scene_host(scene, 11)->device->silent = true;
	FAIL(scene_switch(scene, 3), PORT_INFO, SET, REFUSED);
	scene->site.partitions[1].full ^= 0x400;
	scene_write(scene, nullptr);
	station_start(scene->sm);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(jack_key(scene_host(scene, 10), 2), 0);
	scene->site.partitions[1].full ^= 0xC00; /* host 10 takes the place of host 11, on the same leaf */
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 60 * SECOND);
	assert_int_equal(jack_key(scene_host(scene, 10), 2), 0);
	scene_host(scene, 11)->device->silent = false;
	scene_switch(scene, 3)->failing.attribute = 0;
	assert_well_within(scene, 70 * SECOND);
	scene_end(scene);
}

static void part_stays_apart_while_the_sms_own_switch_restarts(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct device *leaf = scene_switch(scene, 3);
	struct jack *spine = change_keys_while_leaf_3_is_away(scene);
	FAIL(leaf, PKEY_TABLE, SET, REFUSED);
	FAIL(scene_host(scene, 11)->device, PKEY_TABLE, SET, REFUSED);
	cable_plug(&leaf->jacks[4], spine);
	device_power(scene_switch(scene, 0), false);
	device_power(scene_switch(scene, 0), true);
	world_run(scene->world, 20 * SECOND);
	assert_true(station_logged(scene->sm, "stays apart"));
	scene_end(scene);
}

static void switch_port_that_cannot_be_read_loses_a_key_that_its_host_no_longer_shows(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *host = scene_host(scene, 11), *gate = host->cable;
	station_kill(scene->sm);
	host->pkeys.at[jack_key_index(host, 2)] = 0;
	FAIL(gate->device, PKEY_TABLE, GET, REFUSED);
	give_host_3_the_place_of_host_11(scene);
	station_start(scene->sm);
	world_run(scene->world, 2 * SECOND);
	assert_int_equal(jack_key(gate, 2), 0);
	assert_int_equal(jack_key(scene_host(scene, 10)->cable, 2), FULL_MEMBER | 2);
	assert_int_equal(jack_key(scene_host(scene, 3), 2), FULL_MEMBER | 2);
	scene_end(scene);
}

static struct scene *scene_with_a_tenant(unsigned stations)
{
	struct scene *scene = scene_new(SHAPE, stations);
	scene->site.secret = scene->site.partitions[1].tenant = true;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	return scene;
}

static void switch_port_that_cannot_be_read_gains_no_key_on_its_hosts_word(void **)
{
	struct scene *scene = scene_with_a_tenant(1);
	station_kill(scene->sm);
	struct jack *gaining = scene_host(scene, 3), *losing = scene_host(scene, 11);
	gaining->pkeys.at[7] = FULL_MEMBER | 2;
	FAIL(gaining->cable->device, PKEY_TABLE, GET, REFUSED);
	FAIL(losing->cable->device, PKEY_TABLE, SET, REFUSED);
	give_host_3_the_place_of_host_11(scene);
	station_start(scene->sm);
	world_run(scene->world, 5 * SECOND);
	assert_int_equal(jack_key(gaining->cable, 2), 0);
	scene_end(scene);
}

static struct scene *scene_whose_leaf_3_is_to_lose_a_tenants_key(unsigned stations, unsigned way)
{
	struct scene *scene = scene_with_a_tenant(stations);
	FAIL(scene_switch(scene, 3), PKEY_TABLE, GET | SET, way);
	give_host_3_the_place_of_host_11(scene);
	station_reload(scene->sm);
	return scene;
}

/* With a standby, a reload is followed by a round that looks at priorities. */
static void reload_that_cannot_take_a_key_away_says_so_though_a_round_follows_at_once(void **)
{
	struct scene *scene = scene_whose_leaf_3_is_to_lose_a_tenants_key(2, UNHEARD);
	world_run(scene->world, 20 * SECOND);
	assert_int_equal(station_logged(scene->sm, "reload applied in part"), 1);
	scene_end(scene);
}

/* The host's own table has lost the key, so after a restart nothing shows that its switch still lets it in. */
static void switch_port_that_can_be_neither_read_nor_written_is_fenced(void **)
{
	for (unsigned heard = 0; heard < 2; heard++) {
		struct scene *scene = scene_whose_leaf_3_is_to_lose_a_tenants_key(1, heard ? REFUSED : UNHEARD);
		world_run(scene->world, 20 * SECOND);
		station_kill(scene->sm);
		station_start(scene->sm);
		world_run(scene->world, 60 * SECOND);
		assert_int_not_equal(jack_state(scene_host(scene, 11)), ACTIVE);
		assert_int_equal(jack_key(scene_host(scene, 3), 2), FULL_MEMBER | 2);
		scene_switch(scene, 3)->failing.attribute = 0;
		assert_well_within(scene, 70 * SECOND);
		scene_end(scene);
	}
}

static void host_that_keeps_a_stray_key_keeps_no_part_away(void **)
{
	struct scene *scene = scene_without_tables_at(3);
	struct jack *host = scene_host(scene, 11);
	host->tampered = true;
	host->pkeys.at[5] = FULL_MEMBER | 30;
	FAIL(host->device, PKEY_TABLE, SET, REFUSED);
	station_start(scene->sm);
	world_run(scene->world, 10 * SECOND);
	for (unsigned port = 4; port <= 6; port++)
		link_restart(&scene_switch(scene, 0)->jacks[port]);
	world_run(scene->world, 30 * SECOND);
	assert_int_equal(active_trunks(scene_switch(scene, 0)), 3);
	assert_int_equal(jack_state(host), INIT);
	scene_end(scene);
}

static void keys_of_a_switchs_own_port_keep_no_part_away(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct device *spine = scene_switch(scene, 6);
	device_power(spine, false);
	world_run(scene->world, 2 * SECOND);
	FAIL(spine, PKEY_TABLE, SET, REFUSED);
	device_power(spine, true);
	world_run(scene->world, 20 * SECOND);
	assert_int_equal(jack_state(&spine->jacks[1]), ACTIVE);
	scene_end(scene);
}

static void lose_the_first_fence(struct station *station, uint8_t *mad)
{
	if (peek(mad, MAD_ATTRIBUTE) != PORT_INFO || peek(mad + AT_DATA, PI_STATE) != DOWN)
		return;
	poke(mad, MAD_M_KEY, 1);
	station->world->tap_out = nullptr;
}

static void one_lost_smp_fences_no_switch(void **)
{
	struct scene *scene = scene_without_tables_at(3);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	station_kill(scene->sm);
	FAIL(scene_host(scene, 11)->device, PKEY_TABLE, GET, UNHEARD);
	scene->site.partitions[0].full |= 0x008;
	scene_write(scene, nullptr);
	scene->world->tap_out = lose_the_first_fence;
	station_start(scene->sm);
	world_run(scene->world, 20 * SECOND);
	assert_null(scene->world->tap_out);
	assert_int_equal(scene->world->tally.bounces, 1);
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hosts_whose_keys_cannot_be_read_meet_no_new_member),
		cmocka_unit_test(host_whose_keys_nothing_confines_is_fenced),
		cmocka_unit_test(unconfined_host_that_restarts_after_its_keys_were_written_is_not_activated),
		cmocka_unit_test(switch_that_restarts_after_its_keys_were_written_activates_no_host),
		cmocka_unit_test(own_port_is_never_fenced),
		cmocka_unit_test(part_that_returns_stays_apart_while_a_host_there_has_old_keys),
		cmocka_unit_test(switch_that_cannot_fence_a_host_is_fenced),
		cmocka_unit_test(no_key_is_given_while_no_fence_can_be_made),
		cmocka_unit_test(host_on_a_switch_that_cannot_fence_gains_no_key),
		cmocka_unit_test(part_stays_apart_while_the_sms_own_switch_restarts),
		cmocka_unit_test(switch_port_that_cannot_be_read_loses_a_key_that_its_host_no_longer_shows),
		cmocka_unit_test(switch_port_that_cannot_be_read_gains_no_key_on_its_hosts_word),
		cmocka_unit_test(reload_that_cannot_take_a_key_away_says_so_though_a_round_follows_at_once),
		cmocka_unit_test(switch_port_that_can_be_neither_read_nor_written_is_fenced),
		cmocka_unit_test(host_that_keeps_a_stray_key_keeps_no_part_away),
		cmocka_unit_test(keys_of_a_switchs_own_port_keep_no_part_away),
		cmocka_unit_test(one_lost_smp_fences_no_switch),
	};
	cmocka_set_test_filter(getenv("TEST"));
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
