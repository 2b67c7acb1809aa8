/* Faults that strike between two of the engine's SMPs. All times are simulated. */
#include "model/asserts.h"

/* Leaves 0 to 3 have three hosts each, on ports 1 to 3, and port 7 free; switches 4 to 6 are the spines. */
static const char SHAPE[] = "fattree2 6 4 +1";

static void cable_pulled_during_the_first_discovery_is_missed_at_no_time(void **)
{
	for (usec delay = 0; delay < 40 * MILLISECOND; delay += MILLISECOND / 2) {
		struct scene *scene = scene_running(SHAPE, 1);
		station_kill(scene->sm);
		link_restart(scene_host(scene, 11));
		world_run(scene->world, 5 * SECOND);
		station_start(scene->sm);
		world_run(scene->world, delay);
		cable_pull(scene_host(scene, 11));
		world_run(scene->world, 10 * SECOND);
		assert_null(fabric_by_guid(sm_status(scene->sm->sm).fabric, scene_host(scene, 11)->guid));
		scene_end(scene);
	}
}

static void cable_that_dies_during_the_first_discovery_holds_nothing_up(void **)
{
	for (usec delay = 0; delay < 3 * MILLISECOND; delay += MILLISECOND / 25) {
		struct scene *scene = scene_new(SHAPE, 1);
		scene_host(scene, 11)->device->lag = 150 * MILLISECOND;
		station_start(scene->sm);
		world_run(scene->world, delay);
		scene_switch(scene, 2)->jacks[4].dead = true;
		world_run(scene->world, 30 * SECOND);
		assert_int_equal(station_logged(scene->sm, "SUBNET UP"), 1);
		scene_end(scene);
	}
}

static void switch_that_restarts_during_the_first_discovery_gets_its_lid_again(void **)
{
	for (usec delay = 0; delay < 10 * MILLISECOND; delay += MILLISECOND / 10) {
		struct scene *scene = scene_running(SHAPE, 1);
		station_kill(scene->sm);
		scene->world->training_time = 1;
		each_jack (jack, scene_switch(scene, 6)) /* a link in Init shows nothing of a second fall */
			link_restart(jack);
		station_start(scene->sm);
		world_run(scene->world, delay);
		device_power(scene_switch(scene, 6), false);
		device_power(scene_switch(scene, 6), true);
		world_run(scene->world, 5 * SECOND);
		assert_well_within(scene, 20 * SECOND);
		scene_end(scene);
	}
}

static void switch_that_restarts_before_it_has_taken_a_table_gets_all_again(void **)
{
	struct scene *scene = scene_new("torus 1 1 1 12 +1", 1);
	scene->site.qos = 1;
	scene->site.rare_audits = true;
	scene_write(scene, nullptr);
	poke(scene_switch(scene, 0)->switch_info, SI_ENHANCED, 1); /* arming port 0 gives it its LID back */
	device_power(scene_switch(scene, 0), true);
	FAIL(scene_switch(scene, 0), LINEAR_TABLE, SET, REFUSED);
	station_start(scene->sm);
	world_run(scene->world, 20 * SECOND);
	scene->world->training_time = 1;
	scene->world->job_time = 100 * MILLISECOND;
	scene->site.partitions[0].full |= 0x002; /* so the P_Key table that is read back is one written since */
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 150 * MILLISECOND); /* loaded, and being planned */
	device_power(scene_switch(scene, 0), true);
	scene_switch(scene, 0)->failing.attribute = 0;
	world_run(scene->world, 10 * SECOND);
	assert_well_within(scene, 30 * SECOND);
	scene_end(scene);
}

static void lose_traps(struct station *, uint8_t *mad)
{
	if (peek(mad, MAD_METHOD) == TRAP)
		poke(mad, MAD_ATTRIBUTE, 0);
}

static void host_that_answers_just_as_it_is_fenced_comes_back(void **)
{
	for (usec delay = 0; delay < 3 * SECOND; delay += 100 * MILLISECOND) {
		struct scene *scene = scene_running(SHAPE, 1);
		station_kill(scene->sm);
		scene->world->training_time = 1;
		scene->world->job_time = SECOND;
		scene->world->tap_in = lose_traps;
		scene_switch(scene, 3)->service_time =
			2 * MILLISECOND; /* so a probe through it outruns a read of its port */
		scene_host(scene, 11)->device->silent = true;
		scene->site.partitions[1].full ^= 0x008;
		scene_write(scene, nullptr);
		station_start(scene->sm);
		world_run(scene->world, delay);
		scene_host(scene, 11)->device->silent = false;
		world_run(scene->world, 10 * SECOND);
		scene->world->tap_in = nullptr;
		assert_well_within(scene, 30 * SECOND);
		scene_end(scene);
	}
}

static void port_that_was_disabled_unseen_is_enabled_again(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct device *leaf = scene_switch(scene, 3);
	FAIL(leaf, NODE_INFO, GET, UNHEARD);
	for (unsigned turn = 0; turn < 2; turn++) {
		scene->site.disabled = turn ? nullptr : &leaf->jacks[1];
		scene_write(scene, nullptr);
		station_reload(scene->sm);
		world_run(scene->world, 5 * SECOND);
		assert_int_equal(peek(leaf->jacks[1].info, PI_PHYSICAL), DISABLED);
	}
	leaf->failing.attribute = 0;
	assert_well_within(scene, 70 * SECOND);
	scene_end(scene);
}

static void host_that_regains_a_key_that_it_never_gave_up_rejoins(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct device *host = scene_host(scene, 11)->device;
	FAIL(host, PKEY_TABLE, SET, REFUSED);
	for (unsigned turn = 0; turn < 2; turn++) {
		scene->site.partitions[1].full ^= 0x800;
		scene_write(scene, nullptr);
		station_reload(scene->sm);
		world_run(scene->world, SECOND);
	}
	host->failing.attribute = 0;
	assert_well_within(scene, 20 * SECOND);
	scene_end(scene);
}

static void adapter_that_replaces_one_about_to_be_told_to_rejoin_is_not_locked_out(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	station_kill(scene->sm);
	scene->world->training_time = 1;
	scene->world->job_time = 10 * SECOND;
	station_start(scene->sm);
	world_run(scene->world, 100 * MILLISECOND);
	assert_int_equal(station_state(scene->sm), SM_MASTER); /* and is planning */
	struct jack *gate = scene_host(scene, 3)->cable;
	struct device *adapter = device_add(scene->world, false, 1, 0x0002'C903'00AA'0000, "spare");
	cable_pull(gate);
	cable_plug(gate, &adapter->jacks[1]);
	world_run(scene->world, 200 * SECOND);
	assert_int_equal(jack_state(gate), ACTIVE);
	scene_end(scene);
}

static void adapter_that_took_its_predecessors_key_is_not_locked_out_by_a_crash(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	world_run(scene->world, 100 * MILLISECOND); /* just past a poll */
	scene->world->training_time = 1;
	scene->world->tap_in = lose_traps;
	struct jack *gate = scene_host(scene, 3)->cable;
	struct jack *spare = &device_add(scene->world, false, 1, 0x0002'C903'00AA'0000, "spare")->jacks[1];
	scene->world->job_time = 1500 * MILLISECOND;
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 1600 * MILLISECOND); /* loaded, and being planned */
	cable_plug(gate, spare);
	while (!peek(spare->info, PI_M_KEY) && scene->world->now < 100 * SECOND)
		world_run(scene->world, 1);
	assert_int_equal(jack_lid(spare), jack_lid(scene_host(scene, 3)));
	station_kill(scene->sm);
	scene->world->tap_in = nullptr;
	station_start(scene->sm);
	world_run(scene->world, 20 * SECOND);
	assert_int_equal(jack_state(gate), ACTIVE);
	scene_end(scene);
}

static void lose_link_traps(struct station *station, uint8_t *mad)
{
	if (peek(mad, bytes_at(68, 2)) == 128)
		lose_traps(station, mad);
}

static void rename_host(struct jack *host, const char *name)
{
	strncpy(host->device->name, name, DATA_BYTES - 1);
	trap_send(host, 144, 1);
}

static void hosts_that_were_swapped_unseen_get_their_own_new_keys(void **)
{
	for (unsigned busy = 0; busy < 2; busy++) {
		struct scene *scene = scene_running(SHAPE, 1);
		world_run(scene->world, 2100 * MILLISECOND);
		scene->world->training_time = 1;
		scene->world->tap_in = lose_link_traps;
		struct jack *a = scene_host(scene, 4), *b = scene_host(scene, 9), *seats[] = { a->cable, b->cable };
		cable_plug(a, seats[1]);
		cable_plug(b, seats[0]);
		if (busy) { /* a round is past its survey when the policy has been loaded */
			scene->world->job_time = 400 * MILLISECOND;
			rename_host(scene_host(scene, 2), "other HCA-1");
			world_run(scene->world, MILLISECOND);
			assert_int_equal(scene->sm->jobs.count, 1);
			scene->world->job_time = 100;
		}
		unsigned lid = jack_lid(a);
		scene->site.secret = 1;
		scene_write(scene, nullptr);
		station_reload(scene->sm);
		while (!peek(a->info, PI_M_KEY) && scene->world->now < 100 * SECOND)
			world_run(scene->world, 1);
		assert_int_equal(jack_lid(a), lid);
		scene_end(scene);
	}
}

static void accept_name(struct station *station, void *host)
{
	sm_audit(station->sm);
	sm_accept_names(station->sm, &((struct jack *)host)->guid, 1, -1);
}

static void host_that_renames_itself_again_as_it_is_accepted_gets_the_name_that_was_shown(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.partitions[0].by_name = scene->site.partitions[1].by_name = true;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	scene->world->watch = nullptr; /* which knows nothing of accepted names */
	struct jack *host = scene_host(scene, 3);
	rename_host(host, "node00004 HCA-2");
	world_run(scene->world, 5 * SECOND);
	strcpy(host->device->name, "node00009 HCA-2");
	station_call(scene->sm, accept_name, host);
	world_run(scene->world, 5 * SECOND);
	assert_string_equal(ledger_find(sm_status(scene->sm->sm).ledger, host->guid)->name, "node00004 HCA-2");
	assert_int_equal(jack_key(host, 2), 0);
	scene_end(scene);
}

static void audit(struct station *station, void *)
{
	sm_audit(station->sm);
}

/* The way to leaf 3 comes to lead to leaf 2, so a Set may miss the one and hit the other. */
static void switches_at_a_moved_cable_are_read_again_without_waiting_for_an_audit(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	station_call(scene->sm, audit, nullptr); /* the next may not come for ten seconds */
	world_run(scene->world, 100 * MILLISECOND);
	scene->world->training_time = 1;
	cable_plug(scene_switch(scene, 3)->jacks[4].cable, &scene_switch(scene, 2)->jacks[7]);
	for (unsigned leaf = 2; leaf <= 3; leaf++)
		scene_switch(scene, leaf)->jacks[3].pkeys.at[0] = 0;
	assert_well_within(scene, 5 * SECOND);
	scene_end(scene);
}

static void work_of_another_sm_is_followed_from_switch_to_switch(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	each (device, scene->world->switches)
		poke((*device)->jacks->info, PI_SM_LID, 999);
	link_restart(scene_host(scene, 11));
	world_run(scene->world, 5 * SECOND);
	assert_well_within(scene, 0);
	scene_end(scene);
}

static void work_of_another_sm_on_the_own_port_has_everything_read(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	poke(scene->sm->jack->info, PI_SM_LID, 999);
	*lft_entry(scene_switch(scene, 3), jack_lid(scene_host(scene, 11))) = DROP;
	assert_well_within(scene, 5 * SECOND);
	scene_end(scene);
}

static void work_of_another_sm_is_followed_from_a_host_to_its_switch(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	poke(scene_switch(scene, 3)->jacks->info, PI_SM_LID, 999);
	trap_send(scene_host(scene, 11), 144, 1);
	poke(scene_host(scene, 11)->info, PI_SM_LID, 999);
	world_run(scene->world, 2 * SECOND);
	assert_well_within(scene, 0);
	scene_end(scene);
}

/* The ports of one adapter have one SMP in flight between them, for which polls and rounds compete. */
static void slow_adapter_with_two_ports_notices_its_cable(void **)
{
	for (usec delay = 0; delay < SECOND; delay += 50 * MILLISECOND) {
		struct scene *scene = scene_new(SHAPE, 0);
		struct device *adapter = device_add(scene->world, false, 2, 0x0002'C903'00AA'0000, "manager");
		station_add(scene->world, &adapter->jacks[1]);
		scene_write(scene, nullptr);
		adapter->lag = 150 * MILLISECOND;
		station_start(scene->sm);
		world_run(scene->world, 2 * SECOND + delay);
		cable_plug(&adapter->jacks[1], &scene_switch(scene, 0)->jacks[7]);
		world_run(scene->world, 20 * SECOND);
		assert_true(sm_status(scene->sm->sm).subnet_up);
		scene_end(scene);
	}
}

static void mute_sm_on_an_adapter_with_two_ports_holds_up_no_round(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	struct device *adapter = device_add(scene->world, false, 2, 0x0002'C903'00AA'0000, "mute");
	struct jack *jack = &adapter->jacks[1];
	cable_plug(jack, &scene_switch(scene, 2)->jacks[7]);
	station_start(scene->sm);
	world_run(scene->world, 10 * SECOND);
	/* Then each poll lasts until the next is due. */
	((struct policy *)sm_status(scene->sm->sm).policy)->sm.smp_timeout.value = 500 * MILLISECOND;
	FAIL(adapter, SM_INFO, GET, UNHEARD);
	poke(jack->info, PI_CAPABILITIES, peek(jack->info, PI_CAPABILITIES) | IS_SM);
	trap_raise(jack, 144);
	world_run(scene->world, 10 * SECOND);
	link_restart(scene_host(scene, 11));
	world_run(scene->world, 8 * SECOND);
	assert_int_equal(jack_state(scene_host(scene, 11)), ACTIVE);
	scene_end(scene);
}

static void forbid_sets_until_the_fall_is_logged(struct station *station, uint8_t *mad)
{
	if (peek(mad, MAD_METHOD) == SET && !station_logged(station, "link down: \"node00000"))
		world_violate(station->world, "a Set is sent by a way that leads elsewhere now");
}

static void nothing_is_written_by_old_ways_once_the_own_link_has_fallen(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	scene->world->job_time = 60 * SECOND;
	scene->world->training_time = MILLISECOND;
	cable_pull(&scene_switch(scene, 2)->jacks[4]);
	world_run(scene->world, 100 * MILLISECOND);
	assert_int_equal(scene->sm->jobs.count, 1); /* routes are being mended */
	cable_pull(scene->sm->jack);
	cable_plug(scene->sm->jack, &scene_switch(scene, 1)->jacks[7]);
	scene->world->tap_out = forbid_sets_until_the_fall_is_logged;
	world_run(scene->world, 2 * SECOND);
	scene->world->job_time = MILLISECOND;
	assert_well_within(scene, 120 * SECOND);
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cable_pulled_during_the_first_discovery_is_missed_at_no_time),
		cmocka_unit_test(cable_that_dies_during_the_first_discovery_holds_nothing_up),
		cmocka_unit_test(switch_that_restarts_during_the_first_discovery_gets_its_lid_again),
		cmocka_unit_test(switch_that_restarts_before_it_has_taken_a_table_gets_all_again),
		cmocka_unit_test(host_that_answers_just_as_it_is_fenced_comes_back),
		cmocka_unit_test(port_that_was_disabled_unseen_is_enabled_again),
		cmocka_unit_test(host_that_regains_a_key_that_it_never_gave_up_rejoins),
		cmocka_unit_test(adapter_that_replaces_one_about_to_be_told_to_rejoin_is_not_locked_out),
		cmocka_unit_test(adapter_that_took_its_predecessors_key_is_not_locked_out_by_a_crash),
		cmocka_unit_test(hosts_that_were_swapped_unseen_get_their_own_new_keys),
		cmocka_unit_test(host_that_renames_itself_again_as_it_is_accepted_gets_the_name_that_was_shown),
		cmocka_unit_test(switches_at_a_moved_cable_are_read_again_without_waiting_for_an_audit),
		cmocka_unit_test(work_of_another_sm_is_followed_from_switch_to_switch),
		cmocka_unit_test(work_of_another_sm_on_the_own_port_has_everything_read),
		cmocka_unit_test(work_of_another_sm_is_followed_from_a_host_to_its_switch),
		cmocka_unit_test(slow_adapter_with_two_ports_notices_its_cable),
		cmocka_unit_test(mute_sm_on_an_adapter_with_two_ports_holds_up_no_round),
		cmocka_unit_test(nothing_is_written_by_old_ways_once_the_own_link_has_fallen),
	};
	cmocka_set_test_filter(getenv("TEST"));
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
