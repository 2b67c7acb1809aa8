/* What root on a host can send to the SMs of a locked fabric, on the model of hardware. All times are simulated. */
#include "model/asserts.h"

static const char SHAPE[] = "fattree2 6 4 +1";
constexpr unsigned ROGUE = 5; /* the host */
#define SM_KEY bytes_at(AT_DATA + 8, 8)

static uint64_t stolen_key;

static struct scene *locked_scene(unsigned stations)
{
	struct scene *scene = scene_new(SHAPE, stations);
	scene->site.secret = 1;
	scene_write(scene, nullptr);
	assert_true(scene_start(scene));
	scene->world->watch = nullptr; /* the rogue's policy is not in play */
	return scene;
}

static struct station *start_rogue(struct scene *scene, unsigned host)
{
	struct station *rogue = station_add(scene->world, scene_host(scene, host));
	site_write(&(struct site){ .open = true, .priority = 15 }, rogue);
	assert_true(station_start(rogue));
	return rogue;
}

static bool is_sm_info_answer(const uint8_t *mad)
{
	return peek(mad, MAD_ATTRIBUTE) == SM_INFO && peek(mad, MAD_METHOD) == (GET | RESPONSE);
}

static void claim_to_be_master(struct station *station, uint8_t *mad)
{
	if (station->jack != station->world->hosts.at[ROGUE] || !is_sm_info_answer(mad))
		return;
	mad[AT_DATA + 20] = 15 << 4 | SM_MASTER;
	poke(mad, SM_KEY, stolen_key);
}

static void steal_key(struct station *, uint8_t *mad)
{
	if (is_sm_info_answer(mad) && peek(mad, SM_KEY) > 1)
		stolen_key = peek(mad, SM_KEY);
}

static void false_master_is_ignored_even_after_the_sms_host_restarts(void **)
{
	struct scene *scene = locked_scene(1);
	stolen_key = 1;
	scene->world->tap_out = claim_to_be_master;
	start_rogue(scene, ROGUE);
	world_run(scene->world, 20 * SECOND);
	assert_int_equal(station_state(scene->sm), SM_MASTER);

	device_power(scene->sm->jack->device, true);
	station_start(scene->sm);
	world_run(scene->world, 20 * SECOND);
	assert_true(sm_status(scene->sm->sm).subnet_up);
	scene_end(scene);
}

static void replaced_secret_proves_nothing(void **)
{
	struct scene *scene = locked_scene(2);
	scene->world->tap_out = steal_key;
	world_run(scene->world, 3 * SECOND);
	assert_true(stolen_key > 1);
	scene->site.secret = 2;
	scene_write(scene, nullptr);
	for (int i = 1; i >= 0; i--) {
		station_reload(&scene->sm[i]);
		world_run(scene->world, 5 * SECOND);
	}
	scene->world->tap_out = claim_to_be_master;
	start_rogue(scene, ROGUE);
	world_run(scene->world, 60 * SECOND);
	assert_int_equal(station_state(&scene->sm[0]), SM_MASTER);
	assert_int_equal(station_state(&scene->sm[1]), SM_STANDBY);
	scene_end(scene);
}

static void receive(struct station *station, void *packet)
{
	sm_receive(station->sm, packet);
}

static void forged_hand_over_makes_no_second_master(void **)
{
	struct scene *scene = locked_scene(2);
	alignas(8) uint8_t mad[MAD_BYTES] = { 1, CLASS_ROUTED, 1, SET };
	poke(mad, MAD_ATTRIBUTE, SM_INFO);
	poke(mad, MAD_MODIFIER, SM_HANDOVER);
	poke(mad + AT_DATA, bytes_at(0, 8), scene->sm->jack->guid);
	struct packet packet = { .address.lid = htobe16(jack_lid(scene_host(scene, ROGUE))),
				 .bytes = mad,
				 .length = sizeof mad };
	scene->sm->frozen_until = scene->world->now + 4 * SECOND;
	for (int i = 0; i < 200; i++) {
		station_call(&scene->sm[1], receive, &packet);
		world_run(scene->world, 50 * MILLISECOND);
	}
	assert_int_equal(station_logged(&scene->sm[1], "DISCOVERING"), 0);
	assert_int_equal(scene->sm[1].sets, 0);
	scene_end(scene);
}

static void hosts_that_come_and_go_as_mute_sms_hold_nothing_up(void **)
{
	struct scene *scene = locked_scene(1);
	struct world *world = scene->world;
	for (unsigned host = ROGUE; host < ROGUE + 3; host++)
		start_rogue(scene, host)->frozen_until = NEVER / 2;
	for (unsigned tick = 0; tick < 80; tick++) {
		struct jack *jack = scene_host(scene, ROGUE + tick % 3);
		poke(jack->info, PI_CAPABILITIES, peek(jack->info, PI_CAPABILITIES) ^ IS_SM);
		trap_raise(jack, 144);
		if (tick == 70) {
			station_reload(scene->sm);
			cable_pull(scene_switch(scene, 3)->jacks + 4);
		}
		world_run(world, 170 * MILLISECOND);
	}
	assert_int_equal(station_logged(scene->sm, "reload applied"), 1);
	assert_true(world->tally.routes_moved > 0);
	scene_end(scene);
}

static void tiny_switch_costs_no_host_its_lid(void **)
{
	struct scene *scene = scene_running("fattree3 6 +1", 1);
	struct world *world = scene->world;
	struct device *tiny = device_add(world, true, 4, 0x777700, "tiny"), *last = scene_switch(scene, 20);
	poke(tiny->switch_info, SI_LINEAR_CAP, 32);
	cable_plug(last->jacks + last->jack_count, tiny->jacks + 1);
	world_run(world, 30 * SECOND);
	each (host, world->hosts)
		assert_ptr_equal(follow_lid(scene->sm->jack, jack_lid(*host), true, &(struct trail){}), *host);
	assert_int_equal(world->tally.lids_moved, 0);
	assert_int_equal(station_logged(scene->sm, "holds only 32 LIDs"), 1);
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(false_master_is_ignored_even_after_the_sms_host_restarts),
		cmocka_unit_test(replaced_secret_proves_nothing),
		cmocka_unit_test(forged_hand_over_makes_no_second_master),
		cmocka_unit_test(hosts_that_come_and_go_as_mute_sms_hold_nothing_up),
		cmocka_unit_test(tiny_switch_costs_no_host_its_lid),
	};
	cmocka_set_test_filter(getenv("TEST"));
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
