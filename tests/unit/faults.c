/* One SM among faults, on the model of hardware. All times are simulated. */
#include "model/asserts.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Leaves 0 to 3 have three hosts each, on ports 1 to 3; ports 4 to 6 lead to the spines, switches 4 to 6. */
static const char SHAPE[] = "fattree2 6 4 +1";

static bool says_subnet_up(struct world *world)
{
	return station_logged(world->stations, "SUBNET UP");
}

static void comes_up_with_loss_on_three_switches(void **)
{
	for (unsigned seed = 0; seed < 10; seed++) {
		struct scene *scene = scene_new("fattree3 6", 1);
		scene->world->random = seed;
		scene->sm->jack->cable->device->loss = 10;
		scene_switch(scene, seed)->loss = scene_switch(scene, 12 + seed)->loss = 10;
		station_start(scene->sm);
		assert_up_within(scene, 10 * SECOND);
		scene_end(scene);
	}
}

static void window_adapts_to_a_fabric_that_drops_smps(void **)
{
	unsigned windows[2];
	for (int shallow = 0; shallow < 2; shallow++) {
		struct scene *scene = scene_new("fattree3 6", 1);
		struct world *world = scene->world;
		world->transit_time = 30;
		world->transit_depth = shallow ? 6 : 256;
		station_start(scene->sm);
		assert_true(scene_await(scene, says_subnet_up, 5 * SECOND));
		assert_up_within(scene, 0);
		windows[shallow] = sm_status(scene->sm->sm).window;
		assert_int_equal(world->tally.overflows > 0, shallow);
		assert_in_range(world->tally.overflows, 0, world->tally.smps / 20);
		scene_end(scene);
	}
	assert_in_range(windows[0], 32, 128);
	assert_in_range(windows[1], 1, 12);
}

static void answers_are_left_to_gather_only_while_many_are_due(void **)
{
	struct scene *scene = scene_new("fattree3 6", 1);
	scene->world->transit_time = 30;
	station_start(scene->sm);
	usec longest = 0;
	for (usec step = 0; step < SECOND / 100 && !says_subnet_up(scene->world); step++) {
		world_run(scene->world, 100);
		longest = MAX(longest, sm_gathering_time(scene->sm->sm));
	}
	assert_in_range(longest, 1, MILLISECOND / 5);
	assert_up_within(scene, SECOND);
	assert_int_equal(sm_gathering_time(scene->sm->sm), 0);
	scene_end(scene);
}

static void mute_ports_are_left_out_and_retried_with_back_off(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	struct world *world = scene->world;
	struct device *mute = scene_host(scene, 7)->device;
	mute->silent = true;
	scene->site.rare_audits = true;
	scene_write(scene, nullptr);
	station_start(scene->sm);
	assert_true(scene_await(scene, says_subnet_up, 3 * SECOND));
	assert_int_equal(station_logged(scene->sm, "port 2 of \"leaf002\""), 1);

	const struct sm_counters *counters = sm_status(scene->sm->sm).counters;
	uint64_t tries[2];
	for (int minute = 0; minute < 2; minute++) {
		uint64_t before = counters->timeouts;
		world->tally.smps = 0;
		world_run(world, 60 * SECOND);
		tries[minute] = counters->timeouts - before;
	}
	assert_in_range(tries[1], 1, tries[0] - 1);
	assert_in_range(world->tally.smps, 1,
			60 + 7 * 12 + 20); /* polls of its own port and of 7 switches, and no sweep */
	mute->silent = false;
	assert_well_within(scene, 70 * SECOND);
	scene_end(scene);
}

static void routes_go_around_a_switch_that_refuses_its_tables(void **)
{
	for (enum refusal refusal = REFUSES_TABLES; refusal <= IGNORES_TABLES; refusal++) {
		struct scene *scene = scene_new(SHAPE, 1);
		scene_switch(scene, 4)->refusal = refusal;
		station_start(scene->sm);
		assert_true(scene_await(scene, says_subnet_up, 5 * SECOND));
		each (from, scene->world->hosts)
			each (to, scene->world->hosts)
				assert_ptr_equal(follow_lid(*from, jack_lid(*to), true, &(struct trail){}), *to);
		assert_true(station_logged(scene->sm, "spine000") > 0);
		scene_switch(scene, 4)->refusal = TAKES_TABLES;
		assert_well_within(scene, 70 * SECOND);
		scene_end(scene);
	}
}

static void port_that_someone_else_disabled_stays_disabled(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *theirs = scene_switch(scene, 1)->jacks + 4, *ours = scene_switch(scene, 2)->jacks + 5;
	theirs->tampered = true;
	jack_disable(theirs, true);
	const struct jack *turns[] = { ours, theirs, nullptr };
	for (size_t i = 0; i < countof(turns); i++) {
		scene->site.disabled = turns[i];
		scene_write(scene, nullptr);
		station_reload(scene->sm);
		world_run(scene->world, 5 * SECOND);
		station_kill(scene->sm);
		station_start(scene->sm);
		world_run(scene->world, 70 * SECOND);
		assert_well_within(scene, 0);
		assert_int_equal(jack_linked(ours), turns[i] != ours);
		assert_int_equal(peek(theirs->info, PI_PHYSICAL), DISABLED);
	}
	scene_end(scene);
}

static void drain_that_cuts_a_host_off_is_refused(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	scene->site.drained = scene_switch(scene, 4)->jacks;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, SECOND);
	assert_int_equal(site_version_at(scene->sm), scene->site.version);
	assert_well_within(scene, 0);
	assert_int_equal(scene->world->tally.bounces, 0);

	scene->site.drained = scene_switch(scene, 2)->jacks;
	scene_write(scene, nullptr);
	scene->world->tally.sets = 0;
	station_reload(scene->sm);
	world_run(scene->world, SECOND);
	assert_int_equal(site_version_at(scene->sm), scene->site.version - 1);
	assert_int_equal(scene->world->tally.sets, 0);
	scene_end(scene);
}

static void drain_that_a_fault_has_made_the_only_way_outlives_a_restart(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.drained = scene_switch(scene, 4)->jacks;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	station_kill(scene->sm);
	cable_pull(&scene_switch(scene, 3)->jacks[5]);
	cable_pull(&scene_switch(scene, 3)->jacks[6]);
	station_start(scene->sm);
	assert_well_within(scene, 10 * SECOND);
	assert_true(fabric_by_guid(sm_status(scene->sm->sm).fabric, scene_switch(scene, 4)->guid)->drained);
	scene_end(scene);
}

static void broken_policy_causes_no_set(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	const char *const texts[] = { "", "partitions: [", "version: 1\n", nullptr };
	for (size_t i = 0; i < countof(texts); i++) {
		if (texts[i])
			write_text(scene->sm->policy_path.text, texts[i]);
		else
			unlink(scene->sm->policy_path.text);
		station_reload(scene->sm);
		world_run(scene->world, 10 * SECOND);
		assert_non_null(sm_status(scene->sm->sm).reload_error);
		assert_int_equal(scene->world->tally.sets, 0);
	}
	station_kill(scene->sm);
	assert_true(station_start(scene->sm));
	assert_true(sm_status(scene->sm->sm).policy_is_last_good);
	assert_well_within(scene, 5 * SECOND);
	scene_end(scene);
}

static void moving_one_host_costs_few_smps(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	scene->site.partitions[0].full ^= 0x80;
	scene->site.partitions[1].full ^= 0x80;
	scene->world->rejoin_time = 10 * SECOND;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 100 * MILLISECOND);
	assert_int_equal(jack_key(scene_host(scene, 7), 2), FULL_MEMBER | 2);
	assert_in_range(scene->world->tally.smps, 2, 20);
	scene_end(scene);
}

static void cold_start_clears_stray_keys_and_keeps_the_indexes_of_hosts(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	struct jack *fresh = scene_host(scene, 4), *used = scene_host(scene, 5);
	uint16_t *strays[] = { &fresh->pkeys.at[fresh->pkeys.count - 1],
			       &fresh->cable->pkeys.at[fresh->cable->pkeys.count - 1] };
	*strays[0] = *strays[1] = FULL_MEMBER | 2;
	used->pkeys.at[9] = FULL_MEMBER | 1;
	assert_true(scene_start(scene));
	assert_int_equal(*strays[0] | *strays[1], 0);
	assert_int_equal(jack_key_index(used, 1), 9);
	scene_end(scene);
}

static void host_that_restarts_costs_no_other_switch_a_set(void **)
{
	struct scene *scene = scene_running("fattree3 6", 1);
	struct jack *host = scene_host(scene, 30), *seat = host->cable;
	cable_pull(host);
	world_run(scene->world, 5 * SECOND);
	assert_null(follow_lid(scene->sm->jack, jack_lid(host), true, &(struct trail){}));
	cable_plug(host, seat);
	assert_well_within(scene, 5 * SECOND);
	world_run(scene->world, 5 * SECOND);
	assert_well_within(scene, 0);
	assert_in_range(scene->world->tally.sets, 1, 30); /* there are 45 switches */
	scene_end(scene);
}

static void own_port_returns_with_the_same_lids(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *home = scene->sm->jack->cable;
	size_t lines = scene->sm->log.count;
	cable_pull(home);
	world_run(scene->world, 300 * SECOND);
	assert_int_equal(station_logged(scene->sm, "own port is down"), 1);
	assert_in_range(scene->sm->log.count - lines, 1, 5);

	scene->world->training_time = 0;
	cable_plug(home, scene->sm->jack);
	world_run(scene->world, 1);
	assert_up_within(scene, 3 * SECOND);
	assert_well_within(scene, 10 * SECOND);
	assert_int_equal(scene->world->tally.lids_moved, 0);
	scene_end(scene);
}

static void own_port_returns_with_the_same_mlids(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct world *world = scene->world;
	for (unsigned host = 11; host >= 4; host--) { /* in an order that rejoining would not repeat */
		host_want(scene_host(scene, host), 2 + host % 5, true);
		world_run(world, SECOND);
	}
	struct jack *seat = scene->sm->jack->cable;
	cable_pull(seat);
	world_run(world, 5 * SECOND);
	cable_plug(scene->sm->jack, seat);
	world_run(world, 20 * SECOND);
	assert_well_within(scene, 0);
	assert_int_equal(world->tally.mlids_moved, 0);
	scene_end(scene);
}

static void storms_leave_the_log_and_the_sweeps_bounded(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct world *world = scene->world;
	size_t lines = scene->sm->log.count;
	world->training_time = 20 * MILLISECOND;
	for (unsigned tick = 0; tick < 6000; tick++) {
		each (device, world->switches)
			trap_send((*device)->jacks, ONE_OF(world, 128, 129, 144, 256), tick);
		if (tick % 10 == 0)
			link_restart(scene_switch(scene, 3)->jacks + 4);
		host_ask(scene_host(scene, 4 + tick % 8), SET, MEMBER_RECORD, tick, (uint8_t[56]){ 0xFF, tick }, 56);
		world_run(world, 10 * MILLISECOND);
	}
	assert_in_range(scene->sm->log.count - lines, 1, 60 * 25);
	assert_in_range(world->tally.smps, 1, 60 * 7 * 120); /* 120 a second for each switch, at most */
	assert_true(station_logged(scene->sm, "flapping") > 0);
	assert_well_within(scene, 120 * SECOND);
	scene_end(scene);
}

static void full_disk_is_reported_and_costs_nothing(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	scene->sm->disk_full = true;
	scene->site.partitions[0].full = 0x70;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	device_power(scene_switch(scene, 2), true);
	world_run(scene->world, 10 * SECOND);
	assert_well_within(scene, 0);
	assert_int_equal(site_version_at(scene->sm), scene->site.version);
	assert_non_null(sm_status(scene->sm->sm).state_error);
	assert_true(station_logged(scene->sm, "No space left") > 0);

	/* A key that cannot be saved is not written, since a crash would then lock the SM out. */
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(peek(scene_host(scene, 5)->info, PI_M_KEY), 0);

	scene->sm->disk_full = false;
	world_run(scene->world, 70 * SECOND);
	assert_null(sm_status(scene->sm->sm).state_error);
	scene_end(scene);
}

static void failure_to_save_the_ledger_leaves_the_last_good_policy(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct rlimit usual;
	getrlimit(RLIMIT_NOFILE, &usual);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, usual.rlim_max });
	cable_plug(scene_host(scene, 4), scene_switch(scene, 3)->jacks + 7);
	world_run(scene->world, 5 * SECOND);
	setrlimit(RLIMIT_NOFILE, &usual);
	assert_non_null(sm_status(scene->sm->sm).state_error);
	station_kill(scene->sm);
	write_text(scene->sm->policy_path.text, "broken: [");
	assert_true(station_start(scene->sm));
	scene_end(scene);
}

static void empty_directory_in_place_of_a_full_one_gets_every_file(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	const char *path = scene->sm->state_path.text;
	scene->sm->disk_full = true;
	cable_plug(scene_host(scene, 4), scene_switch(scene, 3)->jacks + 7);
	world_run(scene->world, 5 * SECOND);
	assert_int_equal(rename(path, label_format("%s.old", path).text), 0);
	assert_int_equal(mkdir(path, 0700), 0);
	scene->sm->disk_full = false;
	world_run(scene->world, 20 * SECOND);
	static const char *const names[] = { "ledger", "keys", "policy" };
	for (size_t i = 0; i < countof(names); i++)
		assert_int_equal(access(label_format("%s/%s", path, names[i]).text, F_OK), 0);
	scene_end(scene);
}

static void duplicate_guid_is_named_and_the_first_keeps_its_place(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *original = scene_host(scene, 5);
	struct device *clone = device_add(scene->world, false, 1, original->device->guid, "impostor HCA-1");
	cable_plug(clone->jacks + 1, scene_switch(scene, 3)->jacks + 7);
	world_run(scene->world, 100 * SECOND);
	assert_int_not_equal(jack_state(clone->jacks + 1), ACTIVE);
	assert_ptr_equal(follow_lid(scene_host(scene, 4), jack_lid(original), true, &(struct trail){}), original);
	assert_true(station_logged(scene->sm, "port 7 of \"leaf003\"") > 0);
	scene_end(scene);
}

static void host_that_is_moved_off_a_hung_leaf_is_no_duplicate(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *host = scene_host(scene, 5);
	scene_switch(scene, 1)->hung = true;
	world_run(scene->world, 10 * SECOND);
	cable_plug(host, scene_switch(scene, 3)->jacks + 7);
	world_run(scene->world, 10 * SECOND);
	assert_ptr_equal(follow_lid(scene_host(scene, 6), jack_lid(host), true, &(struct trail){}), host);
	assert_false(fabric_by_guid(sm_status(scene->sm->sm).fabric, host->guid)->silent);
	scene_end(scene);
}

static void switch_whose_guid_was_met_twice_may_have_a_loopback_cable(void **)
{
	struct scene *scene = scene_running("fattree2 6 4 +3", 1);
	struct device *leaf = scene_switch(scene, 2), *twin = device_add(scene->world, true, 9, leaf->guid, "twin");
	twin->is_clone = leaf->is_cloned = true;
	cable_plug(twin->jacks + 4, scene_switch(scene, 3)->jacks + 7);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(jack_state(twin->jacks + 4), INIT);
	device_power(twin, false);
	cable_plug(leaf->jacks + 7, leaf->jacks + 8);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(jack_state(leaf->jacks + 7), ACTIVE);
	scene_end(scene);
}

/* The SM's ways cross the first spine, so a poll finds a fault there; one at the last takes an audit. */
static void routes_leave_a_cable_that_stays_active_and_passes_nothing(void **)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		unsigned port = variant % 2 ? 6 : 4;
		struct scene *scene = scene_new(SHAPE, 0);
		station_add(scene->world, variant < 2 ? scene_host(scene, 0) : scene_switch(scene, 2)->jacks);
		scene_write(scene, nullptr);
		assert_true(scene_start(scene));
		struct jack *dead = scene_switch(scene, 2)->jacks + port;
		dead->dead = true;
		world_run(scene->world, (port == 4 ? 10 : 70) * SECOND);
		each (from, scene->world->hosts) {
			each (to, scene->world->hosts) {
				struct trail trail;
				assert_ptr_equal(follow_lid(*from, jack_lid(*to), true, &trail), *to);
				for (unsigned hop = 0; hop < trail.count; hop++)
					assert_true(trail.jacks[hop] != dead && trail.jacks[hop] != dead->cable);
			}
		}
		dead->dead = false;
		assert_well_within(scene, 20 * SECOND);
		assert_int_equal(jack_state(dead), ACTIVE);
		scene_end(scene);
	}
}

static void tables_changed_behind_its_back_are_named_and_mended(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	*lft_entry(scene_switch(scene, 2), jack_lid(scene_host(scene, 11))) = DROP;
	scene_host(scene, 10)->pkeys.at[1] = 0;
	assert_false(check_subnets(scene->world));
	assert_well_within(scene, 130 * SECOND);
	assert_true(station_logged(scene->sm, "leaf002") > 0);
	assert_true(station_logged(scene->sm, "node00010") > 0);
	scene_end(scene);
}

static void alias_guid_reaches_the_port(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct jack *host = scene_host(scene, 5);
	uint8_t record[72] = { [2] = 1 };
	poke(record, bytes_at(0, 2), jack_lid(host));
	poke(record, bytes_at(8 + 2 * 8, 8), 0x0002'C903'00AA'0001);
	host_ask(host, SET, GUID_RECORD, 3 | 1 << (4 + 2), record, sizeof record);
	world_run(scene->world, SECOND);
	assert_non_null(host->aliases);
	assert_int_equal(peek(host->aliases, bytes_at(10 * 8, 8)), 0x0002'C903'00AA'0001);
	scene_end(scene);
}

static void table_arrives_as_one_whole_message(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct host *host = scene_host(scene, 5)->host;
	host_ask(scene_host(scene, 5), GET_TABLE, NODE_RECORD, 0, (uint8_t[1]){}, 1);
	world_run(scene->world, SECOND);
	assert_int_equal(host->reply_length, SA_HEADER_BYTES + 112 * 5); /* its partition, and the SM */
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(comes_up_with_loss_on_three_switches),
		cmocka_unit_test(window_adapts_to_a_fabric_that_drops_smps),
		cmocka_unit_test(answers_are_left_to_gather_only_while_many_are_due),
		cmocka_unit_test(mute_ports_are_left_out_and_retried_with_back_off),
		cmocka_unit_test(routes_go_around_a_switch_that_refuses_its_tables),
		cmocka_unit_test(port_that_someone_else_disabled_stays_disabled),
		cmocka_unit_test(drain_that_cuts_a_host_off_is_refused),
		cmocka_unit_test(drain_that_a_fault_has_made_the_only_way_outlives_a_restart),
		cmocka_unit_test(broken_policy_causes_no_set),
		cmocka_unit_test(moving_one_host_costs_few_smps),
		cmocka_unit_test(cold_start_clears_stray_keys_and_keeps_the_indexes_of_hosts),
		cmocka_unit_test(host_that_restarts_costs_no_other_switch_a_set),
		cmocka_unit_test(own_port_returns_with_the_same_lids),
		cmocka_unit_test(own_port_returns_with_the_same_mlids),
		cmocka_unit_test(storms_leave_the_log_and_the_sweeps_bounded),
		cmocka_unit_test(full_disk_is_reported_and_costs_nothing),
		cmocka_unit_test(failure_to_save_the_ledger_leaves_the_last_good_policy),
		cmocka_unit_test(empty_directory_in_place_of_a_full_one_gets_every_file),
		cmocka_unit_test(duplicate_guid_is_named_and_the_first_keeps_its_place),
		cmocka_unit_test(host_that_is_moved_off_a_hung_leaf_is_no_duplicate),
		cmocka_unit_test(switch_whose_guid_was_met_twice_may_have_a_loopback_cable),
		cmocka_unit_test(routes_leave_a_cable_that_stays_active_and_passes_nothing),
		cmocka_unit_test(tables_changed_behind_its_back_are_named_and_mended),
		cmocka_unit_test(alias_guid_reaches_the_port),
		cmocka_unit_test(table_arrives_as_one_whole_message),
	};
	cmocka_set_test_filter(getenv("TEST"));
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
