/* Several SMs, restarts and secrets, on the model of hardware. All times are simulated. */
#include "model/asserts.h"

#include <unistd.h>

static const char SHAPE[] = "fattree2 6 4 +1";

static void pull_its_cable(struct station *station)
{
	cable_pull(station->jack);
}

static void cut_its_power(struct station *station)
{
	device_power(station->jack->device, false);
}

static void standby_takes_over_within_three_seconds(void **)
{
	void (*const deaths[])(struct station *) = { station_kill, pull_its_cable, cut_its_power, station_terminate };
	for (size_t i = 0; i < 4 * countof(deaths); i++) {
		struct scene *scene = scene_running(SHAPE, 2);
		world_run(scene->world, (usec)(i / countof(deaths)) * 270 * MILLISECOND);
		assert_int_equal(station_state(&scene->sm[1]), SM_STANDBY);
		assert_int_equal(scene->sm[1].sets, 0);
		deaths[i % countof(deaths)](&scene->sm[0]);
		world_run(scene->world, 100 * MILLISECOND);
		assert_up_within(scene, 2900 * MILLISECOND);
		assert_int_equal(station_logged(&scene->sm[1], "SUBNET UP"), 1);
		assert_well_within(scene, 10 * SECOND);
		scene_end(scene);
	}
}

static void sigterm_hands_over_first(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	station_terminate(&scene->sm[0]);
	world_run(scene->world, 200 * MILLISECOND);
	assert_null(scene->sm[0].sm);
	assert_int_equal(station_state(&scene->sm[1]), SM_MASTER);
	scene_end(scene);
}

static void silent_master_is_replaced_after_ten_seconds(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->sm[0].frozen_until = scene->world->now + 30 * SECOND;
	world_run(scene->world, 8500 * MILLISECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_STANDBY);
	world_run(scene->world, 4500 * MILLISECOND);
	assert_true(sm_status(scene->sm[1].sm).subnet_up);
	world_run(scene->world, 17 * SECOND);
	assert_well_within(scene, 20 * SECOND);
	scene_end(scene);
}

static void what_a_mute_sm_wrote_during_discovery_is_put_right(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->sm[1].frozen_until = scene->world->now + 5 * SECOND;
	station_kill(&scene->sm[0]);
	station_start(&scene->sm[0]);
	world_run(scene->world, 300 * MILLISECOND);
	assert_int_equal(station_state(&scene->sm[0]), SM_DISCOVERING);
	poke(scene_switch(scene, 2)->jacks->info, PI_SM_LID, jack_lid(scene->sm[1].jack));
	assert_well_within(scene, 20 * SECOND);
	scene_end(scene);
}

static void busy_or_lossy_master_keeps_its_place(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	for (int i = 0; i < 10; i++) {
		scene->sm[0].frozen_until = scene->world->now + 6 * SECOND;
		world_run(scene->world, 7500 * MILLISECOND);
	}
	scene->sm[0].jack->device->loss = 40;
	world_run(scene->world, 300 * SECOND);
	assert_int_equal(station_logged(&scene->sm[1], "MASTER"), 0);
	assert_int_equal(scene->sm[1].sets, 0);
	scene_end(scene);
}

static void better_peer_is_handed_the_fabric_on_reload(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->site.peers[1].priority = 15;
	scene_write(scene, nullptr);
	station_reload(&scene->sm[1]);
	station_reload(&scene->sm[0]);
	world_run(scene->world, 100 * MILLISECOND);
	assert_well_within(scene, 5 * SECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_MASTER);
	scene_end(scene);
}

static bool stops_delivering(struct world *world)
{
	return !check_delivery(world);
}

static void takeover_and_restart_move_nothing(void **)
{
	for (unsigned stations = 1; stations <= 2; stations++) {
		struct scene *scene = scene_new(SHAPE, stations);
		struct world *world = scene->world;
		scene->site.secret = scene->site.qos = 1;
		scene->site.partitions[2] = (struct site_partition){ .pkey = 3, .ipoib = true, .full = 0xFF0 };
		scene_write(scene, nullptr);
		assert_true(scene_start(scene));

		/* Leave a hole in the P_Key tables and among the MLIDs, and routes that a cold start would not choose.
		 */
		scene->site.partitions[0].pkey = 0;
		scene->site.partitions[0].full = 0;
		scene_write(scene, nullptr);
		for (unsigned i = 0; i < stations; i++)
			station_reload(&scene->sm[i]);
		cable_pull(scene_switch(scene, 1)->jacks + 4);
		world_run(world, 30 * SECOND);
		assert_well_within(scene, 0);

		world->tally = (struct tally){};
		scene_host(scene, 5)->reregistrations = 0;
		world->rejoin_time = 4 * SECOND;
		station_kill(&scene->sm[0]);
		world_run(world, SECOND);
		if (stations == 1)
			station_start(&scene->sm[0]);
		for (int i = 0; i < 1000; i++)
			if (world_await(world, stops_delivering, 10 * MILLISECOND))
				fail_msg("%s", world->complaint);
		world_run(world, 120 * SECOND);
		assert_well_within(scene, 0);
		assert_int_equal(scene_host(scene, 5)->reregistrations, 1);
		assert_int_equal(world->tally.lids_moved, 0);
		assert_int_equal(world->tally.routes_moved, 0);
		assert_int_equal(world->tally.keys_moved, 0);
		assert_int_equal(world->tally.mlids_moved, 0);
		assert_int_equal(world->tally.bounces, 0);
		scene_end(scene);
	}
}

/* The stray would open the fabric. Its site is kept out of play, so the guard would see that. */
static struct station *add_stray(struct scene *scene)
{
	struct station *stray = station_add(scene->world, scene_host(scene, 3));
	struct site site = { .open = true, .priority = 15 };
	guard_add(&scene->guard, &site);
	scene->guard.in_play.count--;
	guard_refresh(&scene->guard);
	site_write(&site, stray);
	assert_true(station_start(stray));
	world_run(scene->world, 30 * SECOND);
	assert_int_equal(station_state(stray), SM_STANDBY);
	return stray;
}

static void stray_is_never_handed_an_isolated_fabric(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	struct station *stray = add_stray(scene);
	assert_true(station_logged(&scene->sm[0], "node00003") > 0);
	station_terminate(&scene->sm[0]);
	world_run(scene->world, 30 * SECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_MASTER);
	assert_int_equal(stray->sets, 0);

	/* With no peer left, it is not asked; that it takes the fabric later is beyond any SM. */
	station_terminate(&scene->sm[1]);
	stray->frozen_until = scene->world->now + 5 * SECOND;
	world_run(scene->world, SECOND);
	assert_null(scene->sm[1].sm);
	scene_end(scene);
}

/* OpenSM needs a minute to notice that its master is gone. */
static void standby_takes_over_before_a_slower_stray(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	struct station *stray = add_stray(scene);
	stray->frozen_until = scene->world->now + 2500 * MILLISECOND;
	station_kill(&scene->sm[0]);
	world_run(scene->world, 60 * SECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_MASTER);
	assert_int_equal(stray->sets, 0);
	scene_end(scene);
}

static void rolling_a_policy_never_gives_a_revoked_key_back(void **)
{
	for (unsigned first = 0; first < 2; first++) {
		struct scene *scene = scene_running(SHAPE, 2);
		struct world *world = scene->world;
		struct jack *revoked = scene_host(scene, 4);
		scene->site.partitions[0].full &= ~0x10;
		scene_write(scene, &scene->sm[first]);
		station_reload(&scene->sm[first]);
		world_run(world, 5 * SECOND);
		assert_int_equal(!jack_key(revoked, 1), first == 0);
		if (first == 0) {
			scene->guard.in_play.count = 0;
			guard_permit(&scene->guard, scene->site.version);
		}

		station_kill(&scene->sm[0]);
		assert_well_within(scene, 10 * SECOND);
		world_run(world, 200 * SECOND);
		station_kill(&scene->sm[1]);
		station_start(&scene->sm[1]);
		world_run(world, 10 * SECOND);

		scene_write(scene, nullptr);
		station_reload(&scene->sm[1]);
		world_run(world, SECOND);
		assert_int_equal(jack_key(revoked, 1), 0);
		station_start(&scene->sm[0]);
		world_run(world, 10 * SECOND);
		assert_well_within(scene, 0);
		assert_int_equal(jack_key(revoked, 1), 0);
		scene_end(scene);
	}
}

static void fresh_port_gets_no_key_that_the_two_policies_dispute(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->site.partitions[0].full = 0xE30; /* the last leaf's hosts take the place of hosts 6 and 7 */
	scene->site.partitions[1].full = 0;
	scene_write(scene, &scene->sm[1]);
	station_reload(&scene->sm[1]);
	world_run(scene->world, SECOND);
	station_kill(&scene->sm[0]);
	assert_well_within(scene, 10 * SECOND);

	device_power(scene_switch(scene, 3), true);
	device_power(scene_host(scene, 9)->device, true);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(jack_state(scene_host(scene, 9)), ACTIVE);
	assert_int_equal(jack_key(scene_host(scene, 9), 1), 0);
	scene_end(scene);
}

static void host_that_was_away_gets_no_disputed_key_from_its_old_tables(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	struct jack *away = scene_host(scene, 4), *seat = away->cable;
	cable_pull(away);
	world_run(scene->world, SECOND);
	scene->site.partitions[0].full ^= 0x110; /* only the master hears that host 8 takes its place */
	scene_write(scene, &scene->sm[0]);
	station_reload(&scene->sm[0]);
	world_run(scene->world, SECOND);
	station_kill(&scene->sm[0]);
	world_run(scene->world, 10 * SECOND);

	cable_plug(away, seat);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(jack_state(away), ACTIVE);
	assert_int_equal(jack_key(away, 1), 0);
	assert_true(station_logged(&scene->sm[1], "is withheld from node00004"));
	scene_end(scene);
}

static void hosts_that_move_after_a_takeover_keep_what_both_policies_give(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->site.partitions[0].full &= ~0x40; /* only the master hears that host 6 loses its key */
	scene_write(scene, &scene->sm[0]);
	station_reload(&scene->sm[0]);
	world_run(scene->world, SECOND);
	station_kill(&scene->sm[0]);
	assert_well_within(scene, 10 * SECOND);

	struct jack *seats[] = { scene_host(scene, 9)->cable, scene_host(scene, 6)->cable,
				 scene_host(scene, 5)->cable };
	cable_plug(scene_host(scene, 5), seats[0]);
	cable_plug(scene_host(scene, 9), seats[1]);
	cable_plug(scene_host(scene, 6), seats[2]);
	world_run(scene->world, 30 * SECOND);
	assert_int_equal(jack_key(scene_host(scene, 5), 1), FULL_MEMBER | 1);
	assert_int_equal(jack_key(scene_host(scene, 9), 2), FULL_MEMBER | 2);
	assert_int_equal(jack_key(scene_host(scene, 6), 1), 0);
	scene_end(scene);
}

static void standby_reads_no_host_in_the_place_of_another(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	struct jack *a = scene_host(scene, 5), *b = scene_host(scene, 9), *was_a = a->cable, *was_b = b->cable;
	cable_plug(a, was_b);
	cable_plug(b, was_a);
	for (int i = 0; i < 1500; i++) {
		world_run(scene->world, 100 * MILLISECOND);
		assert_string_equal(ledger_find(sm_status(scene->sm[1].sm).ledger, a->guid)->name, a->device->name);
	}
	assert_int_equal(station_logged(&scene->sm[1], "node00005 HCA-1\" (0x0002c90300100025)"), 0);
	scene_end(scene);
}

static void two_subnets_merge(void **)
{
	struct scene *scene = scene_new("torus 2 1 1 6 +1", 2);
	struct jack *left = scene_switch(scene, 0)->jacks + 7, *right = left->cable;
	cable_pull(left);
	cable_plug(scene_host(scene, 1), scene_switch(scene, 1)->jacks + 8);
	assert_true(scene_start(scene));
	assert_int_equal(station_state(&scene->sm[0]), SM_MASTER);
	assert_int_equal(station_state(&scene->sm[1]), SM_MASTER);

	cable_plug(left, right);
	world_run(scene->world, 2 * SECOND);
	assert_well_within(scene, 10 * SECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_STANDBY);
	scene_end(scene);
}

/* The other master clears the mark on the switch, so only its polls show that a cable now leads elsewhere. */
static void subnets_merge_by_a_port_that_was_cabled_already(void **)
{
	struct scene *scene = scene_new("torus 2 1 1 6 +2", 2);
	struct device *far = scene_switch(scene, 1);
	struct jack *left = scene_switch(scene, 0)->jacks + 7, *right = left->cable;
	cable_pull(left);
	cable_plug(scene_host(scene, 1), far->jacks + 8);
	cable_plug(right, far->jacks + 9);
	scene->world->training_time = 1;
	assert_true(scene_start(scene));

	cable_plug(left, right);
	scene->sm[1].frozen_until = scene->world->now + 300 * MILLISECOND;
	world_run(scene->world, 200 * MILLISECOND);
	poke(far->switch_info, SI_PORT_CHANGED, 0);
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(station_state(&scene->sm[1]), SM_STANDBY);
	assert_well_within(scene, 10 * SECOND);
	scene_end(scene);
}

/* Host 4, on the small side of a split, is to make way for host 8, on the large. Only one SM hears of that. */
static void parts_that_ran_different_policies_do_not_pool_their_keys(void **)
{
	for (unsigned told = 0; told < 2; told++) {
		struct scene *scene = scene_running(SHAPE, 2);
		struct jack *uplinks = scene_switch(scene, 1)->jacks + 4, *far[3];
		cable_plug(scene->sm[1].jack, scene_switch(scene, 1)->jacks + 7);
		assert_well_within(scene, 20 * SECOND);
		for (size_t i = 0; i < countof(far); i++) {
			far[i] = uplinks[i].cable;
			cable_pull(far[i]);
		}
		world_run(scene->world, 20 * SECOND);
		scene->site.partitions[0].full = told ? 0x0D8 : 0x1E0;
		scene_write(scene, &scene->sm[told]);
		station_reload(&scene->sm[told]);
		world_run(scene->world, SECOND);
		for (size_t i = 0; i < countof(far); i++)
			cable_plug(uplinks + i, far[i]);
		world_run(scene->world, 20 * SECOND);
		assert_int_equal(jack_state(uplinks), ACTIVE);
		assert_int_equal(jack_key(scene_host(scene, told ? 3 : 4), 1), 0);
		scene_end(scene);
	}
}

static void forbid_host_4s_key(struct station *station, uint8_t *mad)
{
	assert_int_not_equal(peek(mad, MAD_M_KEY), peek(station->world->hosts.at[4]->info, PI_M_KEY));
}

static void locked_newcomer_is_not_sent_the_key_of_its_seats_last_host(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	struct jack *gate = scene_host(scene, 4)->cable;
	cable_pull(gate);
	world_run(scene->world, SECOND);
	struct jack *newcomer = &device_add(scene->world, false, 1, 0x0002'C903'00AA'0000, "spare")->jacks[1];
	poke(newcomer->info, PI_M_KEY, 0x1234);
	poke(newcomer->info, PI_PROTECTION, 1);
	scene->world->tap_out = forbid_host_4s_key;
	cable_plug(gate, newcomer);
	world_run(scene->world, 10 * SECOND);
	assert_true(station_logged(scene->sm, "M_Key that this SM does not have"));
	scene_end(scene);
}

static void fabric_that_is_handed_back_before_hosts_rejoin_keeps_its_mlids(void **)
{
	struct scene *scene = scene_running(SHAPE, 2);
	scene->world->rejoin_time = 60 * SECOND;
	station_terminate(scene->sm);
	world_run(scene->world, SECOND);
	scene->site.peers[0].priority = 1;
	scene_write(scene, nullptr);
	station_start(scene->sm);
	world_run(scene->world, 5 * SECOND);
	station_terminate(&scene->sm[1]);
	world_run(scene->world, 200 * SECOND);
	assert_well_within(scene, 0);
	assert_int_equal(scene->world->tally.mlids_moved, 0);
	scene_end(scene);
}

static void standby_judges_a_drain_by_the_cables_that_are_there_now(void **)
{
	struct scene *scene = scene_new(SHAPE, 2);
	struct jack *uplinks = scene_switch(scene, 3)->jacks + 4, *far = uplinks[1].cable;
	cable_pull(far);
	cable_pull(uplinks + 2);
	assert_true(scene_start(scene));
	cable_plug(uplinks + 1, far);
	world_run(scene->world, 5 * SECOND);
	scene->site.drained = uplinks;
	scene_write(scene, nullptr);
	station_reload(&scene->sm[1]);
	world_run(scene->world, SECOND);
	assert_int_equal(site_version_at(&scene->sm[1]), scene->site.version);
	scene_end(scene);
}

static void crash_during_a_change_of_secret_locks_no_one_out(void **)
{
	struct scene *scene = scene_running(SHAPE, 1);
	struct station *sm = scene->sm;
	/* Set, changed and removed in turn, with the crash later each time: first in time, and then by the MAD. */
	for (unsigned step = 0; step < 3 * 40; step++) {
		scene->site.secret = (step + 1) % 3;
		scene_write(scene, nullptr);
		sm->sends_to_live = step < 3 * 12 ? 0 : step / 3 - 11;
		station_reload(sm);
		world_run(scene->world, sm->sends_to_live ? SECOND : step / 3 * MILLISECOND);
		station_kill(sm);
		world_run(scene->world, 10 * MILLISECOND);
		assert_true(station_start(sm));
		assert_up_within(scene, 5 * SECOND);
	}
	assert_int_equal(peek(scene_host(scene, 5)->info, PI_M_KEY), 0);
	scene_end(scene);
}

static void keys_of_a_refused_reload_are_not_used_at_a_start_without_the_secret(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	uint64_t key = peek(scene_host(scene, 4)->info, PI_M_KEY);
	scene->site.secret = 0;
	scene->site.disabled = scene->sm->jack->cable;
	scene_write(scene, nullptr);
	station_reload(scene->sm);
	world_run(scene->world, SECOND);
	assert_int_equal(station_logged(scene->sm, "reload refused"), 1);

	station_kill(scene->sm);
	write_text(scene->sm->policy_path.text, "broken: [");
	assert_int_equal(unlink(label_format("%s1", scene->sm->secret_path.text).text), 0);
	assert_true(station_start(scene->sm));
	world_run(scene->world, 10 * SECOND);
	assert_int_equal(peek(scene_host(scene, 4)->info, PI_M_KEY), key);
	scene_end(scene);
}

static void each_port_has_a_key_of_its_own(void **)
{
	struct scene *scene = scene_new(SHAPE, 1);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	each (host, scene->world->hosts)
		assert_int_not_equal(peek((*host)->info, PI_M_KEY), peek(jack_end((*host)->cable)->info, PI_M_KEY));
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(standby_takes_over_within_three_seconds),
		cmocka_unit_test(sigterm_hands_over_first),
		cmocka_unit_test(silent_master_is_replaced_after_ten_seconds),
		cmocka_unit_test(what_a_mute_sm_wrote_during_discovery_is_put_right),
		cmocka_unit_test(busy_or_lossy_master_keeps_its_place),
		cmocka_unit_test(better_peer_is_handed_the_fabric_on_reload),
		cmocka_unit_test(takeover_and_restart_move_nothing),
		cmocka_unit_test(stray_is_never_handed_an_isolated_fabric),
		cmocka_unit_test(standby_takes_over_before_a_slower_stray),
		cmocka_unit_test(rolling_a_policy_never_gives_a_revoked_key_back),
		cmocka_unit_test(fresh_port_gets_no_key_that_the_two_policies_dispute),
		cmocka_unit_test(host_that_was_away_gets_no_disputed_key_from_its_old_tables),
		cmocka_unit_test(hosts_that_move_after_a_takeover_keep_what_both_policies_give),
		cmocka_unit_test(standby_reads_no_host_in_the_place_of_another),
		cmocka_unit_test(two_subnets_merge),
		cmocka_unit_test(subnets_merge_by_a_port_that_was_cabled_already),
		cmocka_unit_test(parts_that_ran_different_policies_do_not_pool_their_keys),
		cmocka_unit_test(locked_newcomer_is_not_sent_the_key_of_its_seats_last_host),
		cmocka_unit_test(fabric_that_is_handed_back_before_hosts_rejoin_keeps_its_mlids),
		cmocka_unit_test(standby_judges_a_drain_by_the_cables_that_are_there_now),
		cmocka_unit_test(crash_during_a_change_of_secret_locks_no_one_out),
		cmocka_unit_test(keys_of_a_refused_reload_are_not_used_at_a_start_without_the_secret),
		cmocka_unit_test(each_port_has_a_key_of_its_own),
	};
	cmocka_set_test_filter(getenv("TEST"));
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
