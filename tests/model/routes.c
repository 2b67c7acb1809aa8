/* routes.c - judging unicast routes: reach, credit loops, drains and load. */
#include "base/bits.h"
#include "model/checks.h"

constexpr unsigned MOST_JACKS = 64;

/* A cable between switches, in one direction. */
struct channel {
	uint64_t waits_for; /* jacks of the switch that it leads to */
	unsigned load;
	enum { UNSEEN, OPEN, CLOSED } mark;
};

static struct channel *channel_of(struct channel *channels, const struct jack *jack)
{
	struct device *const *device = jack->device->world->switches.at;
	for (; *device != jack->device; device++)
		channels += MOST_JACKS;
	return channels + jack->number;
}

static bool is_trunk(const struct jack *jack)
{
	return jack->cable && jack->device->is_switch && jack->cable->device->is_switch;
}

static bool waits_in_a_circle(struct channel *channels, const struct jack *jack)
{
	struct channel *channel = channel_of(channels, jack);
	if (channel->mark != UNSEEN)
		return channel->mark == OPEN;
	channel->mark = OPEN;
	each_bit (next, &channel->waits_for, MOST_JACKS)
		if (waits_in_a_circle(channels, jack->cable->device->jacks + next))
			return true;
	channel->mark = CLOSED;
	return false;
}

static bool is_drained(const struct site *site, const struct jack *jack)
{
	const struct jack *drained = site->drained;
	if (drained && !drained->number)
		return jack->device == drained->device || jack->cable->device == drained->device;
	return drained && (jack == drained || jack->cable == drained);
}

static void flood(const struct site *site, const struct device *device, uint64_t *reached)
{
	uint64_t bit = 1ULL << (device->guid & 63);
	if (*reached & bit)
		return;
	*reached |= bit;
	each_jack (jack, device)
		if (is_trunk(jack) && jack_linked(jack) && !is_drained(site, jack))
			flood(site, jack->cable->device, reached);
}

bool is_only_way(const struct jack *trunk)
{
	uint64_t reached = 0;
	flood(&(struct site){ .drained = trunk }, trunk->device, &reached);
	return !(reached >> (trunk->cable->device->guid & 63) & 1);
}

/* Whether the drained links are needed to join some two hosts. Then the router may use them. */
static bool needs_drained(const struct station *master, const struct site *site)
{
	uint64_t reached = 0;
	each (host, master->world->hosts) {
		if (master_over(*host) != master)
			continue;
		const struct device *leaf = (*host)->cable->device;
		if (reached && !(reached >> (leaf->guid & 63) & 1))
			return true;
		flood(site, leaf, &reached);
	}
	return false;
}

static bool check_ways(struct channel *channels, struct jack *from, const struct jack *to, const struct site *avoided)
{
	struct world *world = from->device->world;
	for (unsigned lid = jack_lid(to); lid < jack_lid(to) + jack_lid_count(to); lid++) {
		struct trail trail;
		struct jack *at = follow_lid(from, lid, true, &trail);
		if (!at || jack_end(at) != to)
			return world_complain(world, "routes: %s does not reach LID %u of %s", jack_label(from).text,
					      lid, jack_label(to).text);
		for (unsigned i = 0; (from->host || to->host) && i < trail.count; i++) {
			const struct jack *out = trail.jacks[i];
			if (!is_trunk(out))
				continue;
			if (avoided && from->host && to->host && is_drained(avoided, out))
				return world_complain(world, "routes: %s is drained, and in use", jack_label(out).text);
			if (i + 1 < trail.count && is_trunk(trail.jacks[i + 1]))
				channel_of(channels, out)->waits_for |= 1ULL << trail.jacks[i + 1]->number;
		}
	}
	return true;
}

bool check_routes(struct station *master, const struct site *site)
{
	struct world *world = master->world;
	const struct site *avoided = site->drained && !needs_drained(master, site) ? site : nullptr;
	vec(struct jack *) ends = {};
	each (device, world->devices)
		each_jack (jack, *device)
			if (jack == jack_end(jack) && master_over(jack) == master)
				vec_push(&ends, jack);

	struct channel *channels = xcalloc(world->switches.count * MOST_JACKS, sizeof *channels);
	bool sound = true;
	each (from, ends)
		each (to, ends)
			sound = sound && check_ways(channels, *from, *to, avoided);
	each (device, world->switches)
		each_jack (jack, *device)
			if (sound && is_trunk(jack) && waits_in_a_circle(channels, jack))
				sound = world_complain(world, "routes: a credit loop follows %s",
						       jack_label(jack).text);
	free(channels);
	vec_free(&ends);
	return sound;
}

unsigned busiest_link(struct world *world)
{
	struct channel *channels = xcalloc(world->switches.count * MOST_JACKS, sizeof *channels);
	unsigned busiest = 0;
	each (from, world->hosts)
		each (to, world->hosts) {
			struct trail trail;
			if (follow_lid(*from, jack_lid(*to), true, &trail) != *to)
				continue;
			for (unsigned i = 1; i + 1 < trail.count; i++) {
				unsigned load = ++channel_of(channels, trail.jacks[i])->load;
				busiest = MAX(busiest, load);
			}
		}
	free(channels);
	return busiest;
}
