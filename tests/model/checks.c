/* checks.c - judging a world at rest: masters, links, addresses, keys, QoS, multicast and the SA. */
#include "model/checks.h"

#include "sm/sm.h"

constexpr unsigned GROUP_MTU = 4;

#define COMPLAIN(jack, what) world_complain((jack)->device->world, "%s %s", jack_label(jack).text, what)

struct station *master_over(const struct jack *jack)
{
	const struct device *device = !jack->host ? jack->device : jack_linked(jack) ? jack->cable->device : nullptr;
	return device ? device->master : nullptr;
}

static const struct site *site_at(const struct station *station)
{
	const struct guard *guard = station->world->watcher;
	return &guard->sites.at[site_version_at(station)];
}

static void claim(struct device *device, struct station *master)
{
	if (!device->is_switch || device->master)
		return;
	device->master = master;
	each_jack (jack, device)
		if (jack_linked(jack))
			claim(jack->cable->device, master);
}

static bool takes_part(const struct station *station)
{
	return station->sm && (!station->jack->host || jack_linked(station->jack));
}

static bool outranks(const struct station *a, const struct station *b)
{
	unsigned mine = site_priority(site_at(a), a->jack), theirs = site_priority(site_at(b), b->jack);
	return mine != theirs ? mine > theirs : a->jack->guid < b->jack->guid;
}

static bool check_masters(struct world *world)
{
	struct station *end = world->stations + world->station_count;
	each (device, world->switches)
		(*device)->master = nullptr;
	for (struct station *station = world->stations; station < end; station++) {
		struct jack *jack = station->jack;
		if (!takes_part(station) || station_state(station) != SM_MASTER)
			continue;
		if (master_over(jack))
			return COMPLAIN(jack, "is a second master");
		claim(jack->host ? jack->cable->device : jack->device, station);
	}
	for (struct station *station = world->stations; station < end; station++) {
		struct station *master = master_over(station->jack);
		if (!takes_part(station))
			continue;
		if (!master || (master != station && station_state(station) != SM_STANDBY))
			return COMPLAIN(station->jack, "is neither master nor the standby of one");
		if (master != station && outranks(station, master) &&
		    (site_is_peer(site_at(master), station->jack) || site_at(master)->open))
			return COMPLAIN(station->jack, "outranks its master");
		if (master == station && !sm_status(station->sm).subnet_up)
			return COMPLAIN(station->jack, "does not say that the subnet is up");
	}
	return true;
}

static bool check_link(const struct jack *jack, const struct site *site)
{
	const struct jack *far = jack->cable, *off = site->disabled;
	bool is_off = peek(jack->info, PI_PHYSICAL) == DISABLED;
	/* Only the SM that disabled a port, or held it so, knows that it may enable it. */
	if (is_off && !jack->tampered && jack->device->world->station_count == 1 && jack != off &&
	    !(off && (jack == off->cable || !off->cable)))
		return COMPLAIN(jack, "is disabled, and should not be");
	if (!jack->number && !jack_is_base(jack) && jack_state(jack) != ACTIVE)
		return COMPLAIN(jack, "is not Active");
	if (!jack_linked(jack))
		return true;
	if (jack == off && (far->host ? !far->station : !is_only_way(jack)))
		return COMPLAIN(jack, "should be disabled");
	if (jack_state(jack) != ACTIVE)
		return COMPLAIN(jack, "is not Active");
	if (peek(jack->info, PI_MTU) != MIN(peek(jack->info, PI_MTU_CAP), peek(far->info, PI_MTU_CAP)))
		return COMPLAIN(jack, "has the wrong NeighborMTU");
	if (peek(jack->info, PI_VLS) != peek(far->info, PI_VLS))
		return COMPLAIN(jack, "differs from its far end in OperationalVLs");
	if (!jack->host && !far->host && peek(jack->info, PI_ENFORCEMENT) & (ENFORCE_IN | ENFORCE_OUT))
		return COMPLAIN(jack, "enforces partitions between switches");
	return true;
}

static bool check_addresses(const struct jack *end, const struct station *master, const struct site *site)
{
	if (peek(end->info, PI_SM_LID) != jack_lid(master->jack) || peek(end->info, PI_PREFIX) != 0xFE80ULL << 48)
		return COMPLAIN(end, "has the wrong MasterSMLID or prefix");
	if (end->host && peek(end->info, PI_LMC) != site->lmc)
		return COMPLAIN(end, "has the wrong LMC");
	if (!peek(end->info, PI_M_KEY) != !site->secret || !peek(end->info, PI_PROTECTION) != !site->secret)
		return COMPLAIN(end, site->secret ? "is not protected by an M_Key" : "is still protected");
	if (jack_key(end, DEFAULT_PARTITION) < (end == master->jack ? FULL_MEMBER : 1))
		return COMPLAIN(end, "lacks the default key");
	return true;
}

static bool check_table(const struct jack *jack, const uint16_t *keys, size_t count)
{
	size_t held = 0;
	each (key, jack->pkeys)
		held += (*key & ~FULL_MEMBER) != 0;
	for (size_t i = 0; i < count; i++)
		if (jack_key(jack, keys[i]) != keys[i])
			return COMPLAIN(jack, label_format("lacks key 0x%04x", keys[i]).text);
	return held == count || COMPLAIN(jack, "holds a key too many");
}

static bool check_keys(const struct jack *host, const struct station *master, const struct site *site)
{
	const struct jack *gate = host->cable;
	if (gate->pkeys.count && (peek(gate->info, PI_ENFORCEMENT) & 12) != (ENFORCE_IN | ENFORCE_OUT))
		return COMPLAIN(gate, "does not enforce partitions");
	if (sm_status(master->sm).ledger->keeps_found_keys)
		return true;
	bool is_full = site->open || host == master->jack || site_is_peer(site, host);
	uint16_t keys[1 + SITE_PARTITIONS] = { DEFAULT_PARTITION | (is_full ? FULL_MEMBER : 0) }, first = keys[0];
	size_t count = 1;
	for (const struct site_partition *p = site->partitions; p < site->partitions + SITE_PARTITIONS; p++) {
		unsigned key = site_key(p, host);
		if (key)
			keys[count++] = key;
		first = key && p->tenant ? key : first;
	}
	if (!check_table(host, keys, count) || (gate->pkeys.count && !check_table(gate, keys, count)))
		return false;
	return host->pkeys.at[0] == first || COMPLAIN(host, "has the wrong key at index 0");
}

static bool has_weight(const struct jack *jack, unsigned lane)
{
	for (unsigned i = 0; jack->arbitration && i < 4 * DATA_BYTES; i += 2)
		if (jack->arbitration[i] == lane && jack->arbitration[i + 1])
			return true;
	return false;
}

/* Every SL goes to a lane that is running, and that gets its turn. */
static bool check_lanes(const struct jack *jack)
{
	unsigned lanes = lanes_of(peek(jack->info, PI_VLS)), used = 0;
	if (!jack_can(jack, HAS_SL_MAPPING))
		return true;
	if (!jack->sl_to_vl && lanes > 1)
		return COMPLAIN(jack, "has no SL2VL table");
	for (unsigned i = 0; jack->sl_to_vl && i < 8 * (jack->host ? 1U : jack->device->jack_count + 1U); i++)
		used |= 1 << (jack->sl_to_vl[i] >> 4) | 1 << (jack->sl_to_vl[i] & 15);
	for (unsigned lane = 0; lane < 16; lane++)
		if (used >> lane & 1 && (lane >= lanes || (lanes > 1 && !has_weight(jack, lane))))
			return COMPLAIN(jack, label_format("maps an SL to VL %u, which is off or starves", lane).text);
	return true;
}

static bool check_jack(const struct jack *jack, const struct station *master, const struct site *site)
{
	return check_link(jack, site) && (jack != jack_end(jack) || check_addresses(jack, master, site)) &&
	       (!jack->host || check_keys(jack, master, site)) &&
	       (!site->qos || !jack_linked(jack) || check_lanes(jack));
}

bool check_subnets(struct world *world)
{
	if (!check_masters(world))
		return false;
	for (struct station *master = world->stations; master < world->stations + world->station_count; master++) {
		if (master_over(master->jack) != master)
			continue;
		const struct site *site = site_at(master);
		each (device, world->devices)
			each_jack (jack, *device)
				if (master_over(jack) == master && !check_jack(jack, master, site))
					return false;
		if (!check_routes(master, site))
			return false;
	}
	return true;
}

/* The guard sees to it that this ends. */
static void spread(const struct jack *out, unsigned mlid, const struct jack *to, unsigned *copies)
{
	if (!jack_carries_data(out))
		return;
	const struct jack *in = out->cable;
	*copies += in == to;
	if (in->device->is_switch)
		each_jack (next, in->device)
			if (next != in && mft_forwards(in->device, mlid, next->number))
				spread(next, mlid, to, copies);
}

/* A host that was refused the broadcast group uses none of the partition's others. */
static bool is_in_use(const struct jack *host, const struct membership *membership)
{
	const struct membership *broadcast = membership ? host_membership(host, membership->pkey, 0) : nullptr;
	return broadcast && broadcast->mlid && membership->mlid;
}

static bool check_member(const struct jack *host, const struct membership *membership)
{
	struct world *world = host->device->world;
	each (other, world->hosts) {
		const struct membership *theirs = host_membership(*other, membership->pkey, membership->group);
		if (*other == host || !is_in_use(*other, theirs) || master_over(*other) != master_over(host))
			continue;
		unsigned copies = 0;
		spread(host, membership->mlid, *other, &copies);
		if (theirs->mlid != membership->mlid || copies != 1)
			return world_complain(world, "multicast: %s on MLID 0x%04x gets %u copies from %s on 0x%04x",
					      jack_label(*other).text, theirs->mlid, copies, jack_label(host).text,
					      membership->mlid);
	}
	return true;
}

bool check_delivery(struct world *world)
{
	each (host, world->hosts)
		each (membership, (*host)->host->memberships)
			if (!*world->violation && is_in_use(*host, membership) && master_over(*host) &&
			    !check_member(*host, membership))
				return false;
	return true;
}

static bool check_joins(const struct jack *host, const struct site *site)
{
	if (!jack_can(host, HAS_REREGISTER) || peek(host->info, PI_MTU) < GROUP_MTU)
		return true;
	for (unsigned i = 0; i <= SITE_PARTITIONS; i++) {
		unsigned pkey =
			i == SITE_PARTITIONS ? DEFAULT_PARTITION : site->partitions[i].ipoib * site->partitions[i].pkey;
		for (unsigned group = 0; pkey && jack_key(host, pkey) && group < HOST_GROUPS; group++) {
			const struct membership *membership = host_membership(host, pkey, group);
			if ((host->host->groups | 1) >> group & 1 && !(membership && membership->joined))
				return COMPLAIN(host, label_format("is not in group %u of 0x%04x", group, pkey).text);
		}
	}
	return true;
}

bool check_everything(struct world *world)
{
	if (!check_subnets(world))
		return false;
	each (device, world->devices)
		each_jack (jack, *device) {
			const struct station *master = master_over(jack);
			if (master && jack->trap)
				return COMPLAIN(jack, "repeats a trap");
			if (master && jack->host && !check_joins(jack, site_at(master)))
				return false;
			if (master && jack == master->jack && !sm_status(master->sm).settled)
				return COMPLAIN(jack, "has not settled");
		}
	return check_delivery(world);
}

bool check_paths(struct jack *from, struct jack *to)
{
	if (!master_over(from) || master_over(from) != master_over(to) || from == to)
		return true;
	if (from->tampered && to->tampered) /* a key that both gave themselves earns no path */
		return true;
	each (key, from->pkeys) {
		if (!*key)
			continue;
		host_ask_path(from, to, *key);
		world_run(from->device->world, 50 * MILLISECOND);
		const uint8_t *reply = from->host->reply;
		if (!reply || !peek(reply, MAD_STATUS) != keys_match(*key, jack_key(to, *key)))
			return COMPLAIN(from,
					label_format("gets no answer, or the wrong one, on a path to %s with 0x%04x",
						     jack_label(to).text, *key)
						.text);
		if (peek(reply, MAD_STATUS))
			continue;
		const uint8_t *path = reply + SA_HEADER_BYTES;
		struct trail trail;
		bool fits = follow_lid(from, peek(path, bytes_at(40, 2)), true, &trail) == to;
		for (unsigned i = 0; i < trail.count; i++)
			fits &= (path[54] & 0x3F) <= peek(trail.jacks[i]->info, PI_MTU);
		if (!fits)
			return COMPLAIN(from, "is given a path with the wrong LID or MTU");
	}
	return true;
}

void guard_narrow(struct guard *guard)
{
	struct world *world = guard->world;
	each (host, world->hosts) {
		const struct station *master = master_over(*host);
		if (master ? sm_status(master->sm).ledger->keeps_found_keys : jack_linked(*host))
			return;
	}
	each (host, world->hosts)
		(*host)->tampered = false;
	guard->in_play.count = 0;
	for (struct station *station = world->stations; station < world->stations + world->station_count; station++)
		if (station->sm)
			vec_push(&guard->in_play, site_version_at(station));
	guard_refresh(guard);
}
