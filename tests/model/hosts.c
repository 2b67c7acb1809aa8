/* hosts.c - Linux on an adapter's port: an IPoIB interface for each key, and the SA's client. */
#include "model/model.h"

constexpr usec JOIN_TIMEOUT = 3 * SECOND;
constexpr usec LONGEST_BACKOFF = 16 * SECOND;
constexpr uint64_t LEAVE_COMPONENTS = 0x10003;
constexpr uint64_t BROADCAST_COMPONENTS = 0x10083;
constexpr uint64_t GROUP_COMPONENTS = 0x173F7;
constexpr uint64_t PATH_COMPONENTS = 0x340C;

static void put_gid(uint8_t *gid, const struct jack *jack)
{
	poke(gid, bytes_at(0, 8), peek(jack->info, PI_PREFIX));
	poke(gid, bytes_at(8, 8), jack->guid);
}

/* Whether the default keys let this port's packets through its switch port and into the SM's. */
static bool reaches_sa(const struct jack *jack, const struct jack *sm)
{
	unsigned key = jack_key(jack, DEFAULT_PARTITION);
	bool enforced = jack != sm && peek(jack->cable->info, PI_ENFORCEMENT) & ENFORCE_IN;
	return keys_match(key, jack_key(sm, DEFAULT_PARTITION)) &&
	       (!enforced || jack_key(jack->cable, DEFAULT_PARTITION) >= key);
}

void host_send(struct jack *jack, const uint8_t *mad, size_t length)
{
	struct world *world = jack->device->world;
	struct host *host = jack->host;
	unsigned sm_lid = peek(jack->info, PI_SM_LID);
	struct trail trail;
	struct jack *sm = jack_state(jack) == ACTIVE ? follow_lid(jack, sm_lid, true, &trail) : nullptr;
	if (!sm || !reaches_sa(jack, sm = jack_end(sm)))
		return;
	struct flight *flight = flight_new(jack, sm_lid, mad, length);
	flight->address = (ib_mad_addr_t){ .qpn = htobe32(ONE_OF(world, 1, 1, 0x48)),
					   .lid = htobe16(jack_lid(jack) + world_random(world, jack_lid_count(jack))),
					   .sl = peek(jack->info, PI_SM_SL),
					   .grh_present = world_chance(world, 20),
					   .pkey_index = jack_key_index(sm, DEFAULT_PARTITION) };
	if (flight->address.grh_present)
		put_gid(flight->address.gid, jack);
	if (!(peek(flight->mad, MAD_METHOD) & RESPONSE))
		host->asked[host->questions++ % countof(host->asked)] =
			(struct question){ peek(flight->mad, MAD_TID), flight->address };
	flight_launch(flight);
}

static uint64_t ask(struct jack *jack, unsigned method, unsigned attribute, uint64_t components, const uint8_t *record,
		    size_t size)
{
	uint8_t mad[MAD_BYTES] = { 1, CLASS_SA, 2, method };
	uint64_t tid = 0xA5ULL << 56 | ++jack->device->world->serial;
	poke(mad, MAD_TID, tid);
	poke(mad, MAD_ATTRIBUTE, attribute);
	poke(mad, MAD_COMPONENTS, components);
	memcpy(mad + SA_HEADER_BYTES, record, size);
	host_send(jack, mad, sizeof mad);
	return tid;
}

void host_ask(struct jack *jack, unsigned method, unsigned attribute, uint64_t components, const uint8_t *record,
	      size_t size)
{
	free(jack->host->reply);
	jack->host->reply = nullptr;
	jack->host->reply_tid = ask(jack, method, attribute, components, record, size);
}

void host_ask_path(struct jack *jack, const struct jack *to, unsigned pkey)
{
	uint8_t record[64] = { [49] = 1 };
	put_gid(record + 8, to);
	put_gid(record + 24, jack);
	poke(record, bytes_at(50, 2), pkey | FULL_MEMBER);
	host_ask(jack, GET, PATH_RECORD, PATH_COMPONENTS, record, sizeof record);
}

struct membership *host_membership(const struct jack *jack, unsigned pkey, unsigned group)
{
	each (membership, jack->host->memberships)
		if (membership->pkey == pkey && membership->group == group)
			return membership;
	return nullptr;
}

static void join(struct jack *jack, struct membership *membership)
{
	const struct membership *broadcast = host_membership(jack, membership->pkey, 0);
	if (membership->group && !broadcast->joined)
		return;
	uint8_t record[sizeof membership->record] = {};
	if (membership->group)
		memcpy(record, broadcast->record, sizeof record);
	poke(record, bytes_at(0, 8), 0xFF12'401BULL << 32 | (uint64_t)(membership->pkey | FULL_MEMBER) << 16);
	poke(record, bytes_at(8, 8), membership->group ?: 0xFFFF'FFFF);
	put_gid(record + 16, jack);
	poke(record, bytes_at(36, 2), 0);
	poke(record, bytes_at(40, 2), membership->pkey | FULL_MEMBER);
	record[48] = 1;
	membership->tid = ask(jack, SET, MEMBER_RECORD, membership->group ? GROUP_COMPONENTS : BROADCAST_COMPONENTS,
			      record, sizeof record);
	membership->backoff = MIN(MAX(2 * membership->backoff, SECOND), LONGEST_BACKOFF);
	membership->retry_at = jack->device->world->now + JOIN_TIMEOUT + membership->backoff;
}

/* Makes the list of memberships follow the P_Key table and the groups that are wanted. */
static void list_memberships(struct jack *jack)
{
	struct host *host = jack->host;
	unsigned wanted = host->groups | 1;
	size_t kept = 0;
	each (membership, host->memberships) {
		if (jack_key(jack, membership->pkey) && wanted >> membership->group & 1)
			host->memberships.at[kept++] = *membership;
		else if (membership->joined)
			ask(jack, DELETE, MEMBER_RECORD, LEAVE_COMPONENTS, membership->record,
			    sizeof membership->record);
	}
	host->memberships.count = kept;
	each (key, jack->pkeys)
		for (unsigned group = 0, pkey = *key & ~FULL_MEMBER; pkey && group < HOST_GROUPS; group++)
			if (wanted >> group & 1 && !host_membership(jack, pkey, group))
				vec_push(&host->memberships, (struct membership){ .pkey = pkey, .group = group });
}

static void wake_at(struct jack *jack, usec when);

static void wake(void *subject, uint64_t)
{
	struct jack *jack = subject;
	struct host *host = jack->host;
	usec now = jack->device->world->now;
	if (host->wake_at != now)
		return;
	host->wake_at = 0;
	/* A port without ClientReregister could not survive an SM's restart, so it runs no IPoIB here. */
	if (jack_state(jack) != ACTIVE || !jack_can(jack, HAS_REREGISTER))
		return;
	list_memberships(jack);
	each (membership, host->memberships) {
		if (!membership->joined && membership->retry_at <= now)
			join(jack, membership);
		if (!membership->joined && membership->retry_at > now)
			wake_at(jack, membership->retry_at);
	}
}

static void wake_at(struct jack *jack, usec when)
{
	struct world *world = jack->device->world;
	if (jack->host->wake_at && jack->host->wake_at <= when)
		return;
	jack->host->wake_at = when;
	world_after(world, when - world->now, (struct event){ .fire = wake, .subject = jack });
}

void host_notify(struct jack *jack, bool rejoin)
{
	struct world *world = jack->device->world;
	usec when = world->now + world_between(world, world->rejoin_time / 2, world->rejoin_time);
	each (membership, jack->host->memberships) {
		bool lost_key = !jack_key(jack, membership->pkey);
		if (!rejoin && !lost_key)
			continue;
		membership->joined = false;
		membership->tid = membership->backoff = 0;
		membership->retry_at = when;
		if (lost_key || jack_state(jack) != ACTIVE)
			membership->mlid = 0;
	}
	wake_at(jack, when);
}

void host_want(struct jack *jack, unsigned group, bool wanted)
{
	jack->host->groups = (jack->host->groups & ~(1 << group)) | wanted << group;
	wake_at(jack, jack->device->world->now);
}

static void check_address(struct jack *jack, const struct flight *flight)
{
	const struct host *host = jack->host;
	const ib_mad_addr_t *used = &flight->address;
	for (const struct question *asked = host->asked; asked < host->asked + countof(host->asked); asked++) {
		const ib_mad_addr_t *seen = &asked->address;
		if (asked->tid != peek(flight->mad, MAD_TID) || !asked->tid)
			continue;
		if (used->qpn != seen->qpn || used->lid != seen->lid || used->sl != seen->sl ||
		    used->pkey_index != seen->pkey_index || used->grh_present != seen->grh_present ||
		    memcmp(used->gid, seen->gid, sizeof used->gid) != 0 || be32toh(used->qkey) != 0x8001'0000)
			world_violate(jack->device->world, "the SA's reply to %s is not addressed as its request was",
				      jack_label(jack).text);
	}
}

static void take_join_reply(struct jack *jack, struct membership *membership, const uint8_t *mad)
{
	struct world *world = jack->device->world;
	membership->tid = 0;
	if (peek(mad, MAD_STATUS)) {
		membership->mlid = 0;
		membership->retry_at = world->now + membership->backoff;
		wake_at(jack, membership->retry_at);
		return;
	}
	memcpy(membership->record, mad + SA_HEADER_BYTES, sizeof membership->record);
	unsigned mlid = peek(membership->record, bytes_at(36, 2));
	if (mlid < FIRST_MLID || mlid == PERMISSIVE)
		world_violate(world, "a join was answered with MLID 0x%04x", mlid);
	world->tally.mlids_moved += membership->mlid && membership->mlid != mlid;
	membership->mlid = mlid;
	membership->joined = true;
	wake_at(jack, world->now);
}

void host_receive(struct jack *jack, const struct flight *flight)
{
	struct host *host = jack->host;
	uint64_t tid = peek(flight->mad, MAD_TID);
	if (peek(flight->mad, MAD_METHOD) == REPORT) {
		uint8_t answer[MAD_BYTES];
		memcpy(answer, flight->mad, sizeof answer);
		poke(answer, MAD_METHOD, REPORT | RESPONSE);
		host_send(jack, answer, sizeof answer);
		return;
	}
	check_address(jack, flight);
	if (tid == host->reply_tid && !host->reply) {
		host->reply_length = flight->length;
		host->reply = xcalloc(MAX(flight->length, MAD_BYTES), 1);
		memcpy(host->reply, flight->mad, flight->length);
	}
	each (membership, host->memberships)
		if (tid && membership->tid == tid)
			take_join_reply(jack, membership, flight->mad);
}
