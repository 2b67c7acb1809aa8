/* guard.c - what must hold at every instant: isolation, and multicast free of loops. */
#include "base/bits.h"
#include "model/checks.h"
#include "sm/sm.h"

constexpr struct key_set EVERY_KEY = { UINT64_MAX, UINT64_MAX };

static void add_key(struct key_set *set, unsigned key)
{
	unsigned base = key & ~FULL_MEMBER;
	uint64_t bit = base ? 1ULL << (base == DEFAULT_PARTITION ? 0 : MIN(base, 63)) : 0;
	set->held |= bit;
	set->full |= key & FULL_MEMBER ? bit : 0;
}

static bool sets_match(struct key_set a, struct key_set b)
{
	return (a.full & b.held) | (a.held & b.full);
}

static struct key_set common(struct key_set a, struct key_set b)
{
	return (struct key_set){ a.held & b.held, a.full & b.full };
}

static struct key_set table_of(const struct jack *jack)
{
	struct key_set set = {};
	each (key, jack->pkeys)
		add_key(&set, *key);
	return set;
}

static void read_keys(struct guard *guard, size_t index)
{
	const struct jack *host = guard->world->hosts.at[index], *gate = host->cable;
	guard->sends[index] = guard->takes[index] = (struct key_set){};
	if (!jack_carries_data(host) || host->tampered)
		return;
	unsigned enforced = peek(gate->info, PI_ENFORCEMENT);
	struct key_set own = table_of(host), admitted = table_of(gate);
	guard->sends[index] = common(guard->against_root && gate->pkeys.count ? EVERY_KEY : own,
				     enforced & ENFORCE_IN ? admitted : EVERY_KEY);
	guard->takes[index] = common(own, enforced & ENFORCE_OUT ? admitted : EVERY_KEY);
}

static void judge_isolation(struct guard *guard)
{
	struct world *world = guard->world;
	guard->keys_open_a_way = false;
	for (size_t a = 0; a < guard->host_count; a++) {
		uint64_t barred = guard->sends[a].held ? ~guard->allowed[a] : 0;
		each_bit (b, &barred, guard->host_count) {
			if (!sets_match(guard->sends[a], guard->takes[b]))
				continue;
			struct jack *from = world->hosts.at[a], *to = world->hosts.at[b];
			guard->keys_open_a_way = true;
			if (follow_lid(from, jack_lid(to), true, &(struct trail){}) == to)
				world_violate(world, "isolation: %s reaches %s, and no policy in play allows that",
					      jack_label(from).text, jack_label(to).text);
		}
	}
}

static void allow(struct guard *guard, const struct site *site)
{
	struct key_set due[SITE_HOSTS] = {};
	for (size_t a = 0; a < guard->host_count; a++) {
		const struct jack *host = guard->world->hosts.at[a];
		add_key(&due[a], DEFAULT_PARTITION | (site->open || host->station ? FULL_MEMBER : 0));
		for (unsigned i = 0; i < SITE_PARTITIONS; i++)
			add_key(&due[a], site_key(&site->partitions[i], host));
	}
	for (size_t a = 0; a < guard->host_count; a++)
		for (size_t b = 0; b < guard->host_count; b++)
			guard->allowed[a] |= (uint64_t)(a == b || sets_match(due[a], due[b])) << b;
	guard->against_root &= site_has_tenants(site);
}

void guard_refresh(struct guard *guard)
{
	guard->host_count = guard->world->hosts.count;
	guard->against_root = true;
	memset(guard->allowed, 0, sizeof guard->allowed);
	each (version, guard->in_play)
		allow(guard, &guard->sites.at[*version]);
	for (size_t i = 0; i < guard->host_count; i++)
		read_keys(guard, i);
	judge_isolation(guard);
}

struct search {
	unsigned mlid;
	vec(const struct jack *) open, closed; /* jacks by which a packet has come in: on its way, and dead ends */
};

static bool circles(struct search *search, const struct jack *in)
{
	each (jack, search->open)
		if (*jack == in)
			return true;
	each (jack, search->closed)
		if (*jack == in)
			return false;
	vec_push(&search->open, in);
	each_jack (out, in->device)
		if (out != in && jack_carries_data(out) && out->cable->device->is_switch &&
		    mft_forwards(in->device, search->mlid, out->number) && circles(search, out->cable))
			return true;
	search->open.count--;
	vec_push(&search->closed, in);
	return false;
}

/* A loop that a change to this switch has closed goes through it. */
static void judge_loops(struct device *device, unsigned first, unsigned count)
{
	struct search search = {};
	unsigned end = MIN(first + count, device->mft.count / device_positions(device));
	for (search.mlid = FIRST_MLID + first; search.mlid < FIRST_MLID + end; search.mlid++) {
		search.open.count = search.closed.count = 0;
		each_jack (out, device)
			if (out->cable && out->cable->device->is_switch && jack_carries_data(out) &&
			    mft_forwards(device, search.mlid, out->number) && circles(&search, out->cable))
				world_violate(device->world, "multicast: MLID 0x%04x loops, from %s", search.mlid,
					      jack_label(out).text);
	}
	vec_free(&search.open);
	vec_free(&search.closed);
}

static void watch(struct jack *jack, unsigned attribute, uint32_t modifier)
{
	struct device *device = jack->device;
	struct guard *guard = device->world->watcher;
	unsigned number = attribute == PORT_INFO ? modifier & 0xFF : attribute == PKEY_TABLE ? modifier >> 16 : 0;
	if (device->is_switch && number <= device->jack_count)
		jack += number;
	if (guard->host_count != device->world->hosts.count)
		guard_refresh(guard);

	const struct jack *host = jack->host ? jack : jack->cable && jack->cable->host ? jack->cable : nullptr;
	for (size_t i = 0; host && i < guard->host_count; i++)
		if (device->world->hosts.at[i] == host)
			read_keys(guard, i);
	if (host || guard->keys_open_a_way)
		judge_isolation(guard);

	if (attribute == MULTICAST_TABLE)
		judge_loops(device, (modifier & 0xFFFF) * 32, 32);
	else if (attribute == SWITCH_INFO || (attribute == PORT_INFO && !host && jack_carries_data(jack)))
		judge_loops(device, 0, FIRST_MLID);
}

void guard_start(struct guard *guard, struct world *world)
{
	*guard = (struct guard){ .world = world };
	world->watch = watch;
	world->watcher = guard;
}

void guard_free(struct guard *guard)
{
	vec_free(&guard->sites);
	vec_free(&guard->in_play);
}

void guard_permit(struct guard *guard, unsigned version)
{
	vec_push(&guard->in_play, version);
	guard_refresh(guard);
}

void guard_add(struct guard *guard, struct site *site)
{
	site->version = guard->sites.count;
	vec_push(&guard->sites, *site);
	guard_permit(guard, site->version);
}
