/* devices.c - what switches and adapters are made of, what they hold after booting, and their links. */
#include "model/model.h"
#include "sm/sm.h"

#include <stdio.h>

/* The first value on uniform hardware, and any of them on varied. */
#define SPECIFY(world, usual, ...) ((world)->varied ? ONE_OF(world, usual, __VA_ARGS__) : (usual))

struct label jack_label(const struct jack *jack)
{
	return label_format("%s[%u]", jack->device->name, jack->number);
}

static void make_jack(struct jack *jack, unsigned generation, unsigned pkeys)
{
	struct world *world = jack->device->world;
	uint8_t *info = jack->info;
	poke(info, PI_WIDTHS, generation >= 3 ? SPECIFY(world, 19, 19, 19, 17) : 3);
	poke(info, PI_SPEEDS, 7);
	poke(info, PI_FAST_SPEEDS, (1 << generation) - 1);
	poke(info, PI_MTU_CAP, SPECIFY(world, 5, 5, 4));
	poke(info, PI_VL_CAP, SPECIFY(world, 4, 4, 5, 3, 2, 1));
	poke(info, PI_LOW_CAP, SPECIFY(world, 8, 16, 33, 64));
	poke(info, PI_HIGH_CAP, SPECIFY(world, 8, 4, 40));
	jack->pkeys.count = pkeys;
	jack->pkeys.at = xcalloc(pkeys + 1, sizeof *jack->pkeys.at);
	if (jack != jack_end(jack))
		return;

	/* Generations are QDR, FDR, EDR, HDR and NDR. */
	uint32_t capabilities = SPECIFY(world, HAS_SL_MAPPING, HAS_SL_MAPPING, HAS_SL_MAPPING, 0);
	capabilities |= jack->number ? SPECIFY(world, HAS_REREGISTER, HAS_REREGISTER, HAS_REREGISTER, HAS_REREGISTER, 0)
				     : SPECIFY(world, HAS_MULTICAST_TOP, 0);
	capabilities |= (generation >= 1 ? HAS_EXTENDED_SPEEDS : 0) | (generation >= 3 ? HAS_MASK2 : 0);
	poke(info, PI_CAPABILITIES, capabilities);
	poke(info, PI_CAPABILITIES2, generation == 4 ? 0x430 : generation == 3 ? 0x30 : 0);
	poke(info, PI_GUID_CAP, jack->number ? SPECIFY(world, 32, 1, 9) : 1);
	jack->guid = jack->device->guid + jack->number;
	if (jack->number) {
		jack->host = xcalloc(1, sizeof *jack->host);
		vec_push(&world->hosts, jack);
	}
}

static void make_switch(struct device *device)
{
	struct world *world = device->world;
	uint8_t *info = device->switch_info;
	poke(info, SI_LINEAR_CAP, SPECIFY(world, 0xC000, 30720, 1000, 1024));
	poke(info, SI_MULTICAST_CAP, SPECIFY(world, 1024, 100, 128, 100, 300));
	poke(info, SI_ENFORCEMENT_CAP, SPECIFY(world, 32, 32, 8, 9, 40, 0));
	poke(info, SI_CAN_ENFORCE, peek(info, SI_ENFORCEMENT_CAP) ? 3 : 0);
	poke(info, SI_ENHANCED, SPECIFY(world, 1, 0));
	poke(info, SI_OPTIMIZED_SL_TO_VL, SPECIFY(world, 1, 1, 1, 0));
	vec_push(&world->switches, device);
}

static void forget_tables(struct jack *jack)
{
	free(jack->sl_to_vl);
	free(jack->arbitration);
	free(jack->aliases);
	jack->sl_to_vl = jack->arbitration = jack->aliases = nullptr;
}

static void boot_jack(struct jack *jack)
{
	const struct spot cleared[] = { PI_M_KEY,	   PI_PREFIX,	     PI_LID,	    PI_SM_LID,
					PI_LEASE,	   PI_PROTECTION,    PI_LMC,	    PI_SM_SL,
					PI_STALL_AND_LIFE, PI_ENFORCEMENT,   PI_HIGH_LIMIT, PI_SUBNET_TIMEOUT,
					PI_THRESHOLDS,	   PI_KEY_VIOLATIONS };
	struct world *world = jack->device->world;
	uint8_t *info = jack->info;
	for (size_t i = 0; i < countof(cleared); i++)
		poke(info, cleared[i], 0);
	poke(info, PI_WIDTHS_ENABLED, peek(info, PI_WIDTHS));
	poke(info, PI_SPEEDS_ENABLED, peek(info, PI_SPEEDS));
	poke(info, PI_FAST_SPEEDS_ENABLED, peek(info, PI_FAST_SPEEDS));
	poke(info, PI_MTU, jack_is_base(jack) ? 0 : SPECIFY(world, 1, peek(info, PI_MTU_CAP)));
	poke(info, PI_VLS, jack_is_base(jack) ? 0 : SPECIFY(world, 1, peek(info, PI_VL_CAP)));
	poke(info, PI_DOWN_DEFAULT, POLLING);
	jack_set_state(jack, jack->number ? DOWN : jack_is_base(jack) ? ONE_OF(world, DOWN, INIT, ACTIVE) : INIT);
	poke(info, PI_PHYSICAL, jack->number ? POLLING : LINK_UP);
	if (!jack->number && !jack_is_base(jack)) {
		poke(info, PI_WIDTH, 2);
		poke(info, PI_SPEED, 4);
	}
	memset(jack->pkeys.at, 0, jack->pkeys.count * sizeof *jack->pkeys.at);
	jack->pkeys.at[0] = FULL_MEMBER | DEFAULT_PARTITION;
	forget_tables(jack);
	jack->lease_ends = jack->traps_due = jack->trap = 0;
	if (jack->host)
		jack->host->memberships.count = 0;
}

static void boot_switch(struct device *device)
{
	struct world *world = device->world;
	device->lft.count = device->mft.count = 0;
	device->lft_filler = SPECIFY(world, DROP, 0, 1, 2);
	poke(device->switch_info, SI_LINEAR_TOP, SPECIFY(world, 0, 0xFFFF, 0xC000));
	poke(device->switch_info, SI_MULTICAST_TOP, jack_can(device->jacks, HAS_MULTICAST_TOP) ? FIRST_MLID - 1 : 0);
	poke(device->switch_info, SI_LIFETIME, 0);
	poke(device->switch_info, SI_PORT_CHANGED, 0);
}

static void announce_name(void *subject, uint64_t)
{
	struct device *device = subject;
	if (device->powered && device->named_at == device->world->now)
		each_jack (jack, device)
			trap_raise(jack, 144);
}

void device_power(struct device *device, bool on)
{
	struct world *world = device->world;
	device->powered = on;
	each_jack (jack, device) {
		if (jack->station)
			station_kill(jack->station);
		link_restart(jack);
		boot_jack(jack);
		link_restart(jack);
	}
	if (device->is_switch) {
		boot_switch(device);
	} else if (on && world->varied && world->training_time && world_chance(world, 50)) {
		device->named_at = world->now + world_between(world, 0, 4 * SECOND);
		world_after(world, device->named_at - world->now,
			    (struct event){ .fire = announce_name, .subject = device });
	}
}

struct device *device_add(struct world *world, bool is_switch, unsigned jacks, uint64_t guid, const char *name)
{
	struct device *device = xcalloc(1, sizeof *device);
	*device = (struct device){ .world = world, .is_switch = is_switch, .jack_count = jacks, .guid = guid };
	snprintf(device->name, sizeof device->name, "%s", name);
	device->jacks = xcalloc(jacks + 1, sizeof *device->jacks);
	device->service_time = SPECIFY(world, 20, 5, 100, 400);
	device->queue_depth = SPECIFY(world, 8, 2, 4);
	vec_push(&world->devices, device);
	if (is_switch)
		make_switch(device);

	unsigned generation = SPECIFY(world, 4, 3, 2, 1, 0);
	unsigned end_keys = is_switch ? SPECIFY(world, 8, 1, 32) : SPECIFY(world, 128, 64, 8, 33);
	each_jack (jack, device) {
		jack->device = device;
		jack->number = jack - device->jacks;
		make_jack(jack, generation,
			  jack == jack_end(jack) ? end_keys : peek(device->switch_info, SI_ENFORCEMENT_CAP));
	}
	device_power(device, true);
	return device;
}

void device_free(struct device *device)
{
	each_jack (jack, device) {
		forget_tables(jack);
		free(jack->pkeys.at);
		if (jack->host) {
			vec_free(&jack->host->memberships);
			free(jack->host->reply);
			free(jack->host);
		}
	}
	vec_free(&device->lft);
	vec_free(&device->mft);
	free(device->jacks);
	free(device);
}

void device_soil(struct device *device)
{
	struct world *world = device->world;
	each_jack (jack, device) {
		if (jack == jack_end(jack)) {
			poke(jack->info, PI_LID, 1 + world_random(world, ONE_OF(world, 20, 200, 2000)));
			poke(jack->info, PI_SM_LID, 1 + world_random(world, 20));
		}
		if (jack->pkeys.count > 1)
			jack->pkeys.at[1 + world_random(world, jack->pkeys.count - 1)] =
				FULL_MEMBER | (1 + world_random(world, 32));
	}
	if (!device->is_switch)
		return;
	poke(device->switch_info, SI_LINEAR_TOP, 1 + world_random(world, 300));
	for (unsigned lid = 0; lid < 300; lid++)
		*lft_entry(device, lid) = world_random(world, device->jack_count + 1);
	for (unsigned i = 0; i < 40; i++)
		*mft_entry(device, FIRST_MLID + i, 0) = world_random(world, 2U << MIN(device->jack_count, 15));
	if (jack_can(device->jacks, HAS_MULTICAST_TOP))
		poke(device->switch_info, SI_MULTICAST_TOP, FIRST_MLID - 1 + world_random(world, 41));
}

void jack_set_state(struct jack *jack, unsigned state)
{
	bool was_active = jack_state(jack) == ACTIVE;
	poke(jack->info, PI_STATE, state);
	jack->epoch++;
	memset(jack->seen_at, 0, sizeof jack->seen_at);
	if (jack->host && was_active != (state == ACTIVE))
		host_notify(jack, true);
}

static void link_changed(struct jack *jack, unsigned state)
{
	struct device *device = jack->device;
	jack_set_state(jack, state);
	if (peek(jack->info, PI_PHYSICAL) != DISABLED)
		poke(jack->info, PI_PHYSICAL, state == DOWN ? POLLING : LINK_UP);
	if (device->is_switch && device->powered) {
		poke(device->switch_info, SI_PORT_CHANGED, 1);
		trap_raise(device->jacks, 128);
	}
	if (device->world->watch)
		device->world->watch(jack, 0, 0);
}

static unsigned best_of(const struct jack *jack, struct spot enabled)
{
	unsigned common = peek(jack->info, enabled) & peek(jack->cable->info, enabled) & 0x1F;
	/* Among widths, 16 is 2x and ranks below 4x. */
	if (common & 16 && common & 14)
		common &= 15;
	return common ? 1U << (31 - __builtin_clz(common)) : 0;
}

static bool can_train(const struct jack *jack)
{
	return jack->device->powered && peek(jack->info, PI_PHYSICAL) != DISABLED;
}

static void train(void *subject, uint64_t epoch)
{
	struct jack *jack = subject;
	if (jack->epoch != epoch || !jack->cable || jack_linked(jack) || !can_train(jack) || !can_train(jack->cable))
		return;
	for (int end = 0; end < 2; end++, jack = jack->cable) {
		poke(jack->info, PI_WIDTH, MAX(best_of(jack, PI_WIDTHS_ENABLED), 1));
		poke(jack->info, PI_SPEED, MAX(best_of(jack, PI_SPEEDS_ENABLED), 1));
		poke(jack->info, PI_FAST_SPEED, best_of(jack, PI_FAST_SPEEDS_ENABLED));
		link_changed(jack, INIT);
	}
}

void link_restart(struct jack *jack)
{
	struct world *world = jack->device->world;
	if (!jack->cable)
		return;
	if (jack_linked(jack)) {
		link_changed(jack, DOWN);
		link_changed(jack->cable, DOWN);
	}
	jack->cable->epoch++;
	world_after(world, world_between(world, world->training_time, 2 * world->training_time),
		    (struct event){ .fire = train, .subject = jack, .tag = ++jack->epoch });
}

void jack_disable(struct jack *jack, bool disabled)
{
	poke(jack->info, PI_PHYSICAL, disabled ? DISABLED : POLLING);
	link_restart(jack);
}

void cable_pull(struct jack *jack)
{
	if (!jack->cable)
		return;
	link_restart(jack);
	jack->cable->cable = nullptr;
	jack->cable = nullptr;
}

static bool all_are_idle(const struct world *world)
{
	for (const struct station *station = world->stations; station < world->stations + world->station_count;
	     station++)
		if (station->sm && !sm_status(station->sm).settled)
			return false;
	return true;
}

void cable_plug(struct jack *a, struct jack *b)
{
	struct world *world = a->device->world;
	cable_pull(a);
	cable_pull(b);
	a->cable = b;
	b->cable = a;
	for (unsigned i = 0; i < MAX_STATIONS; i++) {
		a->probed[i] = MIN(a->probed[i], RECABLED);
		b->probed[i] = MIN(b->probed[i], RECABLED);
	}
	/* No hand moves a cable between two SMPs of one round, and no SM could tell if one did. */
	usec usual = world->training_time;
	world->training_time = all_are_idle(world) ? usual : MAX(usual, SECOND);
	if (usual && world->training_time < SECOND)
		world->misleads_until = world->now + 2 * SECOND;
	link_restart(a);
	world->training_time = usual;
}

uint8_t *lft_entry(struct device *device, unsigned lid)
{
	while (device->lft.count <= (lid | 63))
		vec_push(&device->lft, device->lft_filler);
	return &device->lft.at[lid];
}

uint16_t *mft_entry(struct device *device, unsigned mlid, unsigned position)
{
	size_t row = (size_t)(mlid - FIRST_MLID) * device_positions(device);
	while (device->mft.count < row + device_positions(device))
		vec_push(&device->mft, 0);
	return &device->mft.at[row + position];
}

bool mft_forwards(const struct device *device, unsigned mlid, unsigned port)
{
	size_t index = (size_t)(mlid - FIRST_MLID) * device_positions(device) + port / 16;
	if (jack_can(device->jacks, HAS_MULTICAST_TOP) && mlid > peek(device->switch_info, SI_MULTICAST_TOP))
		return false;
	return index < device->mft.count && device->mft.at[index] >> port % 16 & 1;
}

int jack_key_index(const struct jack *jack, unsigned pkey)
{
	int found = -1;
	each (key, jack->pkeys)
		if (!((*key ^ pkey) & ~FULL_MEMBER) && (found < 0 || *key > jack->pkeys.at[found]))
			found = key - jack->pkeys.at;
	return found;
}

unsigned jack_key(const struct jack *jack, unsigned pkey)
{
	int index = jack_key_index(jack, pkey);
	return index < 0 ? 0 : jack->pkeys.at[index];
}
