/* mishaps.c - the things that happen in a history. */
#include "model/history.h"

#include <glob.h>
#include <unistd.h>

#define PICK(world, v) ((v).at[world_random(world, (v).count)])

static struct cable *any_cable(struct history *history)
{
	return &PICK(history->world, history->cables);
}

static struct device *any_switch(struct history *history)
{
	return PICK(history->world, history->world->switches);
}

static struct jack *any_host(struct history *history)
{
	for (;;) {
		struct jack *jack = any_cable(history)->ends[1];
		if (jack->host)
			return jack;
	}
}

static struct device *any_device(struct history *history)
{
	struct device *device = world_chance(history->world, 60) ? any_switch(history) : any_host(history)->device;
	world_say(history->world, "  %s", device->name);
	return device;
}

static struct station *any_station(struct history *history)
{
	struct station *station =
		&history->world->stations[world_random(history->world, history->world->station_count)];
	world_say(history->world, "  sm%u", station->index);
	return station;
}

static struct jack *named(struct jack *jack)
{
	world_say(jack->device->world, "  %s", jack_label(jack).text);
	return jack;
}

/* Every switch has a last jack that no cable belongs in. */
static struct jack *any_spare(struct history *history)
{
	struct device *device = any_switch(history);
	return named(device->jacks + device->jack_count);
}

static bool hosts_station(const struct device *device)
{
	bool any = false;
	each_jack (jack, device)
		any |= jack->station != nullptr;
	return any;
}

static void pull_cable(struct history *history)
{
	cable_pull(named(any_cable(history)->ends[0]));
}

static void put_back(const struct cable *cable)
{
	if (cable->ends[0]->cable != cable->ends[1])
		cable_plug(named(cable->ends[0]), cable->ends[1]);
}

static void return_cables(struct history *history)
{
	each (cable, history->cables)
		if (world_chance(history->world, 60))
			put_back(cable);
}

static void move_cable(struct history *history)
{
	struct jack *end = named(any_cable(history)->ends[1]);
	cable_plug(end, any_spare(history));
}

static void swap_hosts(struct history *history)
{
	struct jack *a = named(any_host(history)), *b = named(any_host(history)), *was_a = a->cable, *was_b = b->cable;
	if (!was_a || !was_b)
		return;
	cable_plug(a, was_b);
	cable_plug(b, was_a);
}

static void bounce_link(struct history *history)
{
	link_restart(named(any_cable(history)->ends[0]));
}

static void deaden_cable(struct history *history)
{
	named(any_cable(history)->ends[0])->dead = history->has_detours = true;
}

static void make_noise(struct history *history, struct jack *jack, unsigned count, usec interval,
		       void (*fire)(void *jack, uint64_t tag))
{
	struct world *world = history->world;
	for (unsigned i = 0; i < count; i++)
		world_after(world, i * interval, (struct event){ .fire = fire, .subject = named(jack), .tag = i });
	history->noise_ends = MAX(history->noise_ends, world->now + count * interval);
}

static void flap_once(void *jack, uint64_t)
{
	link_restart(jack);
}

static void flap_link(struct history *history)
{
	make_noise(history, any_cable(history)->ends[0], 8, 2100 * MILLISECOND, flap_once);
}

static void trap_often(void *jack, uint64_t tag)
{
	for (unsigned i = 0; i < 20; i++)
		trap_send(jack, (unsigned[]){ 128, 129, 144, 256 }[i % 4], tag << 8 | i);
}

static void storm_traps(struct history *history)
{
	make_noise(history, any_switch(history)->jacks, 8, 100 * MILLISECOND, trap_often);
}

static void reboot(struct history *history)
{
	device_power(any_device(history), true);
}

static void power_off(struct history *history)
{
	device_power(any_device(history), false);
}

static void replace_adapter(struct history *history)
{
	struct world *world = history->world;
	struct device *old = named(any_host(history))->device;
	if (hosts_station(old) || world->hosts.count + 2 > SITE_HOSTS)
		return;
	struct device *new =
		device_add(world, false, old->jack_count, 0x0002'C904ULL << 32 | world->devices.count << 4, old->name);
	device_power(old, false);
	each (cable, history->cables)
		if (cable->ends[1]->device == old) {
			cable->ends[1] = new->jacks + cable->ends[1]->number;
			put_back(cable);
		}
}

static void clone_adapter(struct history *history)
{
	struct world *world = history->world;
	struct device *original = named(any_host(history))->device;
	if (hosts_station(original) || world->hosts.count + 2 > SITE_HOSTS)
		return;
	struct device *clone = device_add(world, false, 1, original->guid, original->name);
	clone->is_clone = original->is_cloned = true;
	cable_plug(clone->jacks + 1, any_spare(history));
}

static void fall_silent(struct history *history)
{
	any_device(history)->silent = true;
}

static void hang(struct history *history)
{
	any_device(history)->hung = true;
}

static void answer_late(struct history *history)
{
	any_device(history)->lag = ONE_OF(history->world, 20, 150, 300) * MILLISECOND;
}

static void lose_smps(struct history *history)
{
	any_device(history)->loss = ONE_OF(history->world, 10, 10, 40);
}

static void refuse_tables(struct history *history)
{
	named(any_switch(history)->jacks)->device->refusal = ONE_OF(history->world, REFUSES_TABLES, IGNORES_TABLES);
}

static void fail_attribute(struct history *history)
{
	struct world *world = history->world;
	auto failing = &any_device(history)->failing;
	failing->attribute = ONE_OF(world, NODE_DESCRIPTION, NODE_INFO, SWITCH_INFO, PORT_INFO, PORT_INFO, PKEY_TABLE,
				    PKEY_TABLE, SL_TO_VL, LINEAR_TABLE, MULTICAST_TABLE);
	failing->methods = ONE_OF(world, GET, SET, GET | SET);
	failing->way = ONE_OF(world, UNHEARD, UNANSWERED, REFUSED, BUSY);
	world_say(world, "  attribute 0x%x, methods %u, way %u", failing->attribute, failing->methods, failing->way);
}

static void tamper_with_tables(struct history *history)
{
	struct world *world = history->world;
	struct device *device = named(any_switch(history)->jacks)->device;
	*lft_entry(device, 1 + world_random(world, 20)) = world_random(world, device->jack_count + 1);
	*mft_entry(device, FIRST_MLID + world_random(world, 3), 0) &= world_random(world, 0x10000);
	history->needs_audit = history->may_stay_lopsided = true;
}

static void tamper_with_host(struct history *history)
{
	struct world *world = history->world;
	struct jack *host = named(any_host(history));
	host->tampered = history->needs_audit = true;
	if (world_chance(world, 50))
		host->pkeys.at[host->pkeys.count - 1] = FULL_MEMBER | 32;
	else if (!host->station)
		poke(host->info, PI_LID, 4 * (1 + world_random(world, 20)));
	guard_refresh(&history->guard);
}

static void cut_off_sm(struct history *history)
{
	cable_pull(any_station(history)->jack);
}

static void crash(struct history *history)
{
	station_kill(any_station(history));
}

static void crash_soon(struct history *history)
{
	any_station(history)->sends_to_live = 1 + world_random(history->world, ONE_OF(history->world, 5, 40, 400));
}

static void restart(struct history *history)
{
	struct station *station = any_station(history);
	station_kill(station);
	world_run(history->world, 10 * MILLISECOND);
	history_start(history, station);
}

static void start_all(struct history *history)
{
	world_run(history->world, 10 * MILLISECOND);
	for (unsigned i = 0; i < history->world->station_count; i++)
		history_start(history, &history->world->stations[i]);
}

static void terminate(struct history *history)
{
	station_terminate(any_station(history));
}

static void freeze(struct history *history)
{
	any_station(history)->frozen_until = history->world->now + ONE_OF(history->world, 1, 5, 15) * SECOND;
}

static void fill_disk(struct history *history)
{
	any_station(history)->disk_full = history->memory_lost = true;
}

/* No SM can recover a secret that has left both its policy and its disk, so that case is left out. */
static void damage_state(struct history *history)
{
	struct world *world = history->world;
	struct station *station = any_station(history);
	glob_t files;
	if (history->secret_changed)
		return;
	station_kill(station);
	if (glob(label_format("%s/*", station->state_path.text).text, 0, nullptr, &files)) {
		start_all(history);
		return;
	}
	const char *path = files.gl_pathv[world_random(world, files.gl_pathc)];
	if (world_chance(world, 50))
		write_text(path, "\x7F\x01 not what was saved");
	else if (truncate(path, world_random(world, 60)))
		abort();
	globfree(&files);
	history->memory_lost = true;
	start_all(history);
}

static uint64_t some_hosts(struct world *world, unsigned percent)
{
	uint64_t hosts = 0;
	for (size_t i = 0; i < world->hosts.count; i++)
		hosts |= (uint64_t)world_chance(world, percent) << i;
	return hosts;
}

/* A port is in one tenant at most, and elsewhere only a limited member. Names could reach further, so none is used. */
static void keep_tenants_apart(struct site *site, const struct world *world)
{
	uint64_t taken = 0, barred = 0;
	for (size_t i = 0; i < world->hosts.count; i++)
		barred |= (uint64_t)(world->hosts.at[i]->station || world->hosts.at[i]->device->is_clone) << i;
	for (struct site_partition *p = site->partitions; p < site->partitions + SITE_PARTITIONS; p++) {
		p->full &= ~barred;
		p->limited &= ~barred;
		p->tenant &= site->secret != 0;
		if (p->pkey && p->tenant) {
			p->full &= ~taken;
			p->limited = 0;
			taken |= p->full;
		}
	}
	if (!site_has_tenants(site))
		return;
	site->open = false;
	for (struct site_partition *p = site->partitions; p < site->partitions + SITE_PARTITIONS; p++) {
		p->by_name = false;
		p->full &= p->tenant ? UINT64_MAX : ~taken;
	}
}

void site_shuffle(struct site *site, struct world *world)
{
	unsigned index = world_random(world, SITE_PARTITIONS);
	struct site_partition *p = &site->partitions[index], *other = &site->partitions[(index + 1) % SITE_PARTITIONS];
	uint64_t movers = some_hosts(world, 30), leaving = p->full & movers;
	if (p->pkey && world_chance(world, 60)) {
		p->full = (p->full & ~movers) | (other->full & movers);
		other->full = (other->full & ~movers) | leaving;
	} else {
		*p = (struct site_partition){ .pkey = world_chance(world, 85) ? 1 + 2 * index + world_random(world, 2)
									      : 0,
					      .tenant = world_chance(world, 40),
					      .by_name = world_chance(world, 30),
					      .ipoib = world_chance(world, 70),
					      .full = movers,
					      .limited = some_hosts(world, 20) };
	}
	site->open = world_chance(world, 10);
	keep_tenants_apart(site, world);
}

static void change_partitions(struct history *history)
{
	site_shuffle(&history->site, history->world);
	site_shuffle(&history->site, history->world);
	history_publish(history);
}

static void change_qos(struct history *history)
{
	history->site.qos = world_random(history->world, 3);
	history_publish(history);
}

static void change_priority(struct history *history)
{
	history->site.peers[any_station(history)->index].priority = world_random(history->world, 4);
	history_publish(history);
}

static void change_drain(struct history *history)
{
	struct world *world = history->world;
	const struct cable *cable = any_cable(history);
	struct jack *jack = world_chance(world, 30) ? any_switch(history)->jacks : cable->ends[0];
	history->site.drained = world_chance(world, 80) ? named(jack) : nullptr;
	history_publish(history);
}

static void change_disable(struct history *history)
{
	const struct cable *cable = any_cable(history);
	bool wanted = world_chance(history->world, 70) && !cable->ends[1]->station;
	history->site.disabled = wanted ? named(cable->ends[0]) : nullptr;
	history_publish(history);
}

/* SMs that do not share a secret cannot work together, so with several it changes while all is well, as advised. */
static void change_secret(struct history *history)
{
	struct world *world = history->world;
	bool several = world->station_count > 1;
	if (history->memory_lost)
		return;
	if (several)
		mishaps_undo(history);
	if (several && !history_check(history))
		world_violate(world, "%s", world->complaint);
	history->secret_changed = true;
	history->site.secret = (history->site.secret + 1 + world_random(world, 2)) % 3;
	world_say(world, "  to number %u", history->site.secret);
	keep_tenants_apart(&history->site, world);
	history->site.drained = history->site.disabled = nullptr;
	history_publish(history);
	world_run(world, several ? 5 * SECOND : 0);
}

static void spoil_policy(struct history *history)
{
	static const char *const spoilt[] = { "", "version: 1\npartitions: {default: {pkey: 0x7fff, full: [all]",
					      "version: 1\npartitions: {default: {pkey: 0x7fff, ful: [all]}}\n" };
	struct station *station = any_station(history);
	unsigned choice = world_random(history->world, countof(spoilt) + 1);
	if (history->secret_changed && history->world->station_count > 1)
		return;
	if (choice < countof(spoilt))
		write_text(station->policy_path.text, spoilt[choice]);
	else
		unlink(station->policy_path.text);
	station_reload(station);
}

static void join_and_leave(struct history *history)
{
	struct world *world = history->world;
	unsigned group = 1 + world_random(world, 3);
	each (host, world->hosts)
		host_want(*host, group, world_chance(world, 40));
}

static void ask_for_table(struct history *history)
{
	host_ask(any_host(history), GET_TABLE, ONE_OF(history->world, NODE_RECORD, MEMBER_RECORD, 0x12, 0x20), 0,
		 (uint8_t[1]){}, 1);
}

#define MISHAP(weight, name) { weight, #name, name }

static const struct mishap {
	unsigned weight;
	const char *name;
	void (*strike)(struct history *history);
} mishaps[] = {
	MISHAP(8, pull_cable),
	MISHAP(5, return_cables),
	MISHAP(3, move_cable),
	MISHAP(3, swap_hosts),
	MISHAP(3, bounce_link),
	MISHAP(2, deaden_cable),
	MISHAP(2, flap_link),
	MISHAP(1, storm_traps),
	MISHAP(6, reboot),
	MISHAP(2, power_off),
	MISHAP(2, replace_adapter),
	MISHAP(2, clone_adapter),
	MISHAP(2, fall_silent),
	MISHAP(1, hang),
	MISHAP(1, answer_late),
	MISHAP(3, lose_smps),
	MISHAP(2, refuse_tables),
	MISHAP(5, fail_attribute),
	MISHAP(2, tamper_with_tables),
	MISHAP(2, tamper_with_host),
	MISHAP(2, cut_off_sm),
	MISHAP(2, crash),
	MISHAP(4, crash_soon),
	MISHAP(4, restart),
	MISHAP(4, start_all),
	MISHAP(2, terminate),
	MISHAP(1, freeze),
	MISHAP(1, fill_disk),
	MISHAP(2, damage_state),
	MISHAP(10, change_partitions),
	MISHAP(2, change_qos),
	MISHAP(2, change_priority),
	MISHAP(3, change_drain),
	MISHAP(2, change_disable),
	MISHAP(3, change_secret),
	MISHAP(2, spoil_policy),
	MISHAP(6, join_and_leave),
	MISHAP(1, ask_for_table),
};

void mishap_strike(struct history *history)
{
	const struct mishap *mishap;
	do
		mishap = &mishaps[world_random(history->world, countof(mishaps))];
	while (world_random(history->world, 10) >= mishap->weight);
	world_say(history->world, "* %s", mishap->name);
	mishap->strike(history);
}

void mishaps_calm(struct history *history)
{
	struct world *world = history->world;
	for (struct station *station = world->stations; station < world->stations + world->station_count; station++) {
		history->noise_ends = MAX(history->noise_ends, station->frozen_until);
		station->disk_full = false;
		station->sends_to_live = 0;
	}
	world_run(world, MAX(history->noise_ends - world->now, 0));
	each (device, world->devices) {
		history->has_detours |= (*device)->is_switch && ((*device)->silent || (*device)->hung ||
								 (*device)->refusal || (*device)->failing.attribute);
		(*device)->silent = (*device)->hung = false;
		(*device)->loss = (*device)->lag = (*device)->failing.attribute = 0;
		(*device)->refusal = TAKES_TABLES;
		if ((*device)->is_clone)
			cable_pull((*device)->jacks + 1);
		each_jack (jack, *device)
			jack->dead = false;
		/* Only the SM that disabled a port knows that it may enable it. */
		each_jack (jack, *device)
			if (peek(jack->info, PI_PHYSICAL) == DISABLED &&
			    (history->memory_lost || world->station_count > 1)) {
				jack_disable(jack, false);
				history->needs_audit = true;
			}
	}
	world_run(world, 2 * SECOND);
}

void mishaps_undo(struct history *history)
{
	struct world *world = history->world;
	mishaps_calm(history);
	each (device, world->switches)
		cable_pull((*device)->jacks + (*device)->jack_count);
	each (cable, history->cables) {
		put_back(cable);
		for (int end = 0; end < 2; end++)
			if (!cable->ends[end]->device->powered)
				device_power(cable->ends[end]->device, true);
	}
	for (unsigned i = 0; i < world->station_count; i++)
		site_write(&history->site, &world->stations[i]);
	start_all(history);
}
