#include "model/history.h"

#include "sm/sm.h"

/* Longer than the longest back-off, hold-down and audit interval. */
constexpr usec PATIENCE = 400 * SECOND;
constexpr usec QUIET_TIME = 70 * SECOND;

static const char *const shapes[] = {
	"fattree2 4 +1",    "fattree2 6 3 +1",	"fattree2 6 4 +2",    "fattree3 4 2 +1",
	"torus 5 1 1 2 +1", "torus 3 3 1 1 +1", "dragonfly 2 1 2 +1", "torus 1 1 1 6 +2",
};

static bool is_settled(struct world *world)
{
	for (struct station *station = world->stations; station < world->stations + world->station_count; station++)
		if (station->sm && !sm_status(station->sm).settled)
			return world_complain(world, "sm%u does not settle", station->index);
	return true;
}

static void audit(struct station *station, void *)
{
	sm_audit(station->sm);
}

static bool audit_all(struct world *world)
{
	world_say(world, "* audit");
	for (unsigned i = 0; i < world->station_count; i++)
		station_call(&world->stations[i], audit, nullptr);
	world_run(world, SECOND);
	return world_await(world, is_settled, PATIENCE);
}

/* Timers may still be due, such as for a link that flapped, or for trees that were adopted. */
static bool falls_quiet(struct world *world)
{
	for (usec end = world->now + PATIENCE; world->now < end;) {
		uint64_t sets = world->tally.sets;
		world_run(world, QUIET_TIME);
		if (world->tally.sets == sets)
			return true;
	}
	return world_complain(world, "Sets never cease");
}

/* Five minutes after a takeover, hosts that have not rejoined leave the trees. That is not the audit's doing. */
static bool is_near_a_graces_end(const struct world *world)
{
	for (size_t i = 0; i < world->station_count; i++)
		if (llabs(world->now - world->stations[i].up_at - 300 * SECOND) < 15 * SECOND)
			return true;
	return false;
}

static bool audit_finds_nothing(struct world *world)
{
	while (is_near_a_graces_end(world))
		world_run(world, 30 * SECOND);
	uint64_t sets = world->tally.sets;
	return audit_all(world) && (world->tally.sets == sets || world_complain(world, "an audit sends Sets"));
}

bool history_check(struct history *history)
{
	struct world *world = history->world;
	world_say(world, "* calm");
	mishaps_calm(history);
	if (history->needs_audit && history->site.rare_audits &&
	    !(world_await(world, is_settled, PATIENCE) && falls_quiet(world) && audit_all(world)))
		return false;
	if (!world_await(world, check_everything, PATIENCE))
		return false;
	world_say(world, "* mended");
	if (history->has_detours) /* the SA gives no path through a switch until its table has been read again */
		world_run(world, 10 * SECOND);
	history->has_detours &= !master_over(world->switches.at[0]->jacks);
	for (int i = 0; i < 3; i++)
		if (check_everything(world) && !check_paths(world->hosts.at[world_random(world, world->hosts.count)],
							    world->hosts.at[world_random(world, world->hosts.count)]))
			return false;
	return !*world->violation;
}

/* After the other checks, the fabric stays right, and reading it all back finds nothing to do. */
static bool check_at_rest(struct history *history)
{
	struct world *world = history->world;
	if (!history_check(history) || !falls_quiet(world) || !world_await(world, check_everything, SECOND) ||
	    !audit_finds_nothing(world) || !world_await(world, check_everything, SECOND))
		return false;
	guard_narrow(&history->guard);
	return true;
}

void history_start(struct history *history, struct station *station)
{
	history->may_stay_lopsided |= history->has_detours && !station->sm;
	if (station_start(station))
		guard_permit(&history->guard, site_version_at(station));
}

void history_publish(struct history *history)
{
	struct world *world = history->world;
	guard_add(&history->guard, &history->site);
	world_say(world, "* site %u is published", history->site.version);
	unsigned first = world_random(world, world->station_count);
	for (unsigned i = 0; i < world->station_count; i++) {
		struct station *station = &world->stations[(first + i) % world->station_count];
		world_run(world, i ? ONE_OF(world, 0, 1, 500) * MILLISECOND : 0);
		site_write(&history->site, station);
		station_reload(station);
	}
}

static void place_stations(struct history *history)
{
	struct world *world = history->world;
	unsigned count = ONE_OF(world, 1, 1, 2, 2, 3);
	while (world->station_count < count) {
		struct jack *end = world_chance(world, 20)
					   ? world->switches.at[world_random(world, world->switches.count)]->jacks
					   : world->hosts.at[world_random(world, world->hosts.count)];
		if (end->station)
			continue;
		unsigned index = station_add(world, end)->index;
		history->site.peers[index].jack = count > 1 ? end : nullptr;
		history->site.peers[index].priority = world_random(world, 3);
	}
}

static void begin(struct history *history)
{
	struct world *world = history->world;
	bool used = world_chance(world, 25);
	each (device, world->devices) {
		if (used)
			device_soil(*device);
		each_jack (jack, *device)
			if (jack->cable && (*device)->is_switch &&
			    (jack->cable->host || jack->cable->device->guid > (*device)->guid))
				vec_push(&history->cables, (struct cable){ { jack, jack->cable } });
	}
	guard_start(&history->guard, world);
	history->site = (struct site){ .lmc = ONE_OF(world, 0, 0, 0, 1, 2),
				       .secret = world_random(world, 2),
				       .qos = ONE_OF(world, 0, 0, 1, 2),
				       .rare_audits = world_chance(world, 70) };
	place_stations(history);
	/* Leftover keys may pass for a peer's, which a new master leaves alone until it is reloaded. */
	each (host, world->hosts)
		(*host)->tampered = used && world->station_count > 1;
	for (int i = 0; i < 4; i++)
		site_shuffle(&history->site, world);
	history_publish(history);
	for (unsigned i = 0; i < world->station_count; i++) {
		history_start(history, &world->stations[i]);
		world_run(world, ONE_OF(world, 0, 3, 40, 2000) * MILLISECOND);
	}
}

static bool in_force_everywhere(struct history *history)
{
	struct world *world = history->world;
	for (struct station *station = world->stations; station < world->stations + world->station_count; station++)
		if (!station->sm || site_version_at(station) != history->site.version ||
		    (station_state(station) == SM_MASTER && sm_status(station->sm).ledger->keeps_found_keys))
			return world_complain(world, "sm%u does not have the latest policy in force", station->index);
	return true;
}

static bool live(struct history *history)
{
	struct world *world = history->world;
	begin(history);
	if (!history_check(history))
		return false;
	unsigned cold_load = busiest_link(world);
	for (unsigned steps = 1 + world_random(world, 20); steps-- && !*world->violation;) {
		mishap_strike(history);
		world_run(world, world_between(world, 0, ONE_OF(world, 100, 3000, 300'000, 3'000'000, 20'000'000)));
		if (world_chance(world, 10) && !(world_chance(world, 50) ? history_check : check_at_rest)(history))
			return false;
	}
	world_say(world, "* everything returns");
	mishaps_undo(history);
	if (!check_at_rest(history))
		return false;

	history->site.drained = history->site.disabled = nullptr;
	/* Twice, since the first may change who is master, and a new one leaves the keys alone until it is reloaded. */
	for (int i = 0; i < 2; i++) {
		history_publish(history);
		world_run(world, 20 * SECOND);
	}
	if (!check_at_rest(history) || !in_force_everywhere(history))
		return false;
	unsigned load = busiest_link(world);
	return history->may_stay_lopsided || 4 * load <= 5 * cold_load + 4 ||
	       world_complain(world, "the busiest link carries %u pairs, and carried %u at first", load, cold_load);
}

const char *history_run(uint64_t seed, void (*prepare)(struct world *world))
{
	static char failure[sizeof((struct world){}).violation];
	struct label shape = seed % 5 ? label_format("%s", shapes[seed / 5 % countof(shapes)])
				      : label_format("random 7 3 2 %u +1", (unsigned)seed);
	struct history history = { .world = world_new(shape.text, seed, true) };
	struct world *world = history.world;
	world_say(world, "* %s, whose links train in %ld us", shape.text, world->training_time);
	if (prepare)
		prepare(world);
	bool passed = live(&history) && !*world->violation;
	memcpy(failure, *world->violation ? world->violation : world->complaint, sizeof failure);
	world_free(world);
	guard_free(&history.guard);
	vec_free(&history.cables);
	return passed ? nullptr : failure;
}
