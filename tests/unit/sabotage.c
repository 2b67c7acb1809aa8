/* The checks of the histories can fail: each catches an engine that is broken on purpose, at the seam. */
#include "model/asserts.h"
#include "model/history.h"

static bool is_set_of(const uint8_t *mad, unsigned attribute)
{
	return peek(mad, MAD_CLASS) == CLASS_DIRECTED && peek(mad, MAD_METHOD) == SET &&
	       peek(mad, MAD_ATTRIBUTE) == attribute;
}

/* What the engine asked for in each Set, by the low byte of its TID, to be shown to it as the answer. */
static struct {
	uint32_t tid;
	uint8_t data[DATA_BYTES];
} asked[MAX_STATIONS][256];

static void remember(const struct station *station, const uint8_t *mad)
{
	asked[station->index][mad[15]].tid = peek(mad, MAD_TID_LOW);
	memcpy(asked[station->index][mad[15]].data, mad + AT_DATA, DATA_BYTES);
}

static void pretend(struct station *station, uint8_t *mad)
{
	if (peek(mad, MAD_CLASS) == CLASS_DIRECTED && asked[station->index][mad[15]].tid == peek(mad, MAD_TID_LOW))
		memcpy(mad + AT_DATA, asked[station->index][mad[15]].data, DATA_BYTES);
}

static void echo_port_state(struct station *, uint8_t *mad)
{
	if (is_set_of(mad, PORT_INFO))
		poke(mad + AT_DATA, PI_PHYSICAL, LINK_UP);
}

static void send_thrice(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, LINEAR_TABLE) || mad[12] & 0x80)
		return;
	for (int i = 0; i < 2; i++) {
		uint8_t copy[MAD_BYTES];
		memcpy(copy, mad, sizeof copy);
		copy[12] = 0x80 + i;
		kernel_send(&station->io,
			    &(struct packet){
				    .address.lid = PERMISSIVE, .bytes = copy, .length = MAD_BYTES, .timeout_ms = 1 });
	}
}

static void make_everyone_full(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, PKEY_TABLE))
		return;
	remember(station, mad);
	for (unsigned i = 0; i < DATA_BYTES; i += 2)
		mad[AT_DATA + i] |= mad[AT_DATA + i + 1] ? 0x80 : 0;
}

static void misroute(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, LINEAR_TABLE))
		return;
	remember(station, mad);
	mad[AT_DATA + 4] = 1;
}

static struct device *target(const struct station *station, const uint8_t *mad)
{
	struct jack *at = follow_path(station->jack, mad, &(struct trail){});
	return at ? at->device : nullptr;
}

static void flood_multicast(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, MULTICAST_TABLE) || peek(mad, MAD_MODIFIER) || !target(station, mad))
		return;
	remember(station, mad);
	poke(mad, bytes_at(AT_DATA, 2), (2U << MIN(target(station, mad)->jack_count, 15)) - 2);
}

static void drop_multicast(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, MULTICAST_TABLE))
		return;
	remember(station, mad);
	memset(mad + AT_DATA, 0, DATA_BYTES);
}

static void hide_other_sms(struct station *, uint8_t *mad)
{
	if (peek(mad, MAD_CLASS) == CLASS_DIRECTED && peek(mad, MAD_ATTRIBUTE) == PORT_INFO)
		poke(mad + AT_DATA, PI_CAPABILITIES, peek(mad + AT_DATA, PI_CAPABILITIES) & ~IS_SM);
}

static void repress_with_no_key(struct station *, uint8_t *mad)
{
	if (peek(mad, MAD_METHOD) == REPRESS)
		poke(mad, MAD_M_KEY, 0);
}

/* An entry that no packet uses, so only reading the table back shows it. */
static void write_a_harmless_route(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, LINEAR_TABLE) || peek(mad, MAD_MODIFIER))
		return;
	remember(station, mad);
	mad[AT_DATA] = 1;
}

static void send_every_path_through_one_spine(struct station *station, uint8_t *mad)
{
	if (!is_set_of(mad, LINEAR_TABLE) || !target(station, mad) || target(station, mad)->name[0] != 'l')
		return;
	remember(station, mad);
	for (unsigned i = 0; i < DATA_BYTES; i++)
		mad[AT_DATA + i] = mad[AT_DATA + i] == DROP ? DROP : MIN(mad[AT_DATA + i], 4);
}

static const struct sabotage {
	void (*out)(struct station *station, uint8_t *mad), (*in)(struct station *station, uint8_t *mad);
	const char *caught_as;
} sabotages[] = {
	{ echo_port_state, nullptr, "a state cannot be asked for" },
	{ send_thrice, nullptr, "SMPs are in flight" },
	{ make_everyone_full, pretend, "isolation:" },
	{ misroute, pretend, "does not reach" },
	{ flood_multicast, pretend, "loops" },
	{ drop_multicast, pretend, "gets 0 copies" },
	{ nullptr, hide_other_sms, "second master" },
	{ repress_with_no_key, nullptr, "repeats a trap" },
	{ write_a_harmless_route, pretend, "an audit sends Sets" },
}, *sabotage;

static void break_engine(struct world *world)
{
	memset(asked, 0, sizeof asked);
	world->tap_out = sabotage->out;
	world->tap_in = sabotage->in;
}

static void histories_catch_each_sabotage(void **)
{
	for (sabotage = sabotages; sabotage < sabotages + countof(sabotages); sabotage++) {
		bool caught = false;
		for (uint64_t seed = 1; seed <= 30 && !caught; seed++)
			caught = strstr(history_run(seed, break_engine) ?: "", sabotage->caught_as);
		if (!caught)
			fail_msg("no history fails with \"%s\"", sabotage->caught_as);
	}
}

static void load_check_sees_poor_balance(void **)
{
	unsigned loads[2];
	for (int broken = 0; broken < 2; broken++) {
		struct scene *scene = scene_new("fattree2 6 4", 1);
		memset(asked, 0, sizeof asked);
		scene->world->tap_out = broken ? send_every_path_through_one_spine : nullptr;
		scene->world->tap_in = pretend;
		station_start(scene->sm);
		world_run(scene->world, SECOND);
		loads[broken] = busiest_link(scene->world);
		scene_end(scene);
	}
	assert_int_equal(loads[0], 9);
	assert_int_equal(loads[1], 27);
}

static void route_check_sees_a_credit_loop(void **)
{
	struct scene *scene = scene_running("torus 4 1 1 3", 1);
	each (device, scene->world->switches) {
		struct device *next = scene_switch(scene, (device - scene->world->switches.at + 1) % 4);
		each_jack (onward, *device)
			each (host, scene->world->hosts)
				if (onward->cable && onward->cable->device == next && (*host)->cable->device != *device)
					*lft_entry(*device, jack_lid(*host)) = onward->number;
	}
	assert_false(check_subnets(scene->world));
	assert_non_null(strstr(scene->world->complaint, "credit loop"));
	scene_end(scene);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(histories_catch_each_sabotage),
		cmocka_unit_test(load_check_sees_poor_balance),
		cmocka_unit_test(route_check_sees_a_credit_loop),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
