#include "sa/reports.h"

#include "base/bits.h"

/* A subscription that falls this many notices behind loses the oldest. */
constexpr size_t RING = 1 << 16;
/* The kernel repeats a Report; our own deadline stands behind its last try. */
constexpr int TIMEOUT_MS = 1000;
constexpr int RETRIES = 3;
constexpr usec DEADLINE = ((RETRIES + 1) * TIMEOUT_MS + 500) * MILLISECOND;
/* In each TICK at most BURST more Reports go out than are answered, so that answers cannot crowd out requests. */
constexpr usec TICK = 10 * MILLISECOND;
constexpr size_t BURST = 128;
constexpr size_t WORK_PER_RUN = 50'000;
constexpr size_t NOTICES_PER_TURN = 256;

enum : uint32_t {
	GENERIC = 1U << 31,
	PRODUCER = 0xFF'FFFF,
	TYPE_SUBNET_MANAGEMENT = 3,
	CLASS_MANAGER = 4,
	ANY = 0xFFFF
};

struct notice {
	__be32 kind; /* IsGeneric, Type and ProducerType */
	__be16 trap, issuer_lid, toggle;
	uint8_t details[6];
	struct gid gid; /* in the SM's own traps; otherwise more details */
	uint8_t more_details[32];
	struct gid issuer;
};

/* Whom it is about is copied, because that port may be gone by the time that it is sent. */
struct posting {
	struct notice notice;
	usec posted;
	uint64_t guid;
	list(uint16_t) keys;
};

struct reports {
	uint64_t posted; /* notices so far */
	size_t turn, turns_left; /* subscriptions are visited until a whole round finds nothing to do */
	size_t burst;
	usec tick_ends, wake;
	uint32_t tid;
	uint64_t announced[BIT_WORDS(MAX_NODES)];
	struct posting ring[RING];
};

struct reports *reports_new()
{
	return xcalloc(1, sizeof(struct reports));
}

void reports_free(struct reports *reports)
{
	for (size_t i = 0; i < MIN(reports->posted, RING); i++)
		free(reports->ring[i].keys.at);
	free(reports);
}

uint64_t reports_rescan(struct sa *sa)
{
	sa->reports->turns_left = sa->subscriptions.count;
	return sa->reports->posted;
}

/* For the port with this GUID, and for the ports that can talk to a holder of these keys. */
static void post(struct sa *sa, struct notice notice, const struct node *issuer, uint64_t guid, const uint16_t *keys,
		 size_t key_count)
{
	if (!sa->subscriptions.count || !issuer)
		return;
	notice.issuer_lid = htobe16(issuer->assigned.lid);
	notice.issuer = sa_gid(sa, issuer->guid);
	struct posting *posting = &sa->reports->ring[sa->reports->posted++ % RING];
	free(posting->keys.at);
	*posting =
		(struct posting){ notice, sa->io->now(sa->io), guid, { xcalloc(key_count, sizeof *keys), key_count } };
	if (key_count)
		memcpy(posting->keys.at, keys, key_count * sizeof *keys);
	reports_rescan(sa);
}

static struct notice own_notice(uint16_t trap, struct gid gid)
{
	return (struct notice){ .kind = htobe32(GENERIC | TYPE_SUBNET_MANAGEMENT << 24 | CLASS_MANAGER),
				.trap = htobe16(trap),
				.gid = gid };
}

void reports_gid(struct sa *sa, const struct node *node, uint64_t guid, bool reachable)
{
	uint16_t trap = reachable ? UMAD_SM_GID_IN_SERVICE_TRAP : UMAD_SM_GID_OUT_OF_SERVICE_TRAP;
	if (sa->subscriptions.count)
		post(sa, own_notice(trap, sa_gid(sa, guid)), sa->fabric->local, node->guid, node->assigned.keys.at,
		     node->assigned.keys.count);
}

void reports_port(struct sa *sa, const struct node *node, bool reachable)
{
	uint64_t *announced = sa->reports->announced;
	if (!reachable && !bit_test(announced, node->id))
		return;
	(reachable ? bit_set : bit_clear)(announced, node->id);
	reports_gid(sa, node, node->guid, reachable);
	each (alias, node->aliases)
		if (*alias && *alias != node->guid)
			reports_gid(sa, node, *alias, reachable);
}

void reports_group(void *watcher, const struct group *group, bool created)
{
	struct sa *sa = watcher;
	uint16_t trap = created ? UMAD_SM_MGID_CREATED_TRAP : UMAD_SM_MGID_DESTROYED_TRAP;
	uint16_t key = be16toh(group->record.pkey) | PKEY_FULL;
	post(sa, own_notice(trap, gid_at(group->record.mgid)), sa->fabric->local, 0, &key, 1);
}

void sa_forward_trap(struct sa *sa, const struct node *issuer, const uint8_t notice[NOTICE_SIZE])
{
	struct notice copy = {};
	memcpy(&copy, notice, NOTICE_SIZE);
	/* A host must not be able to say, in the SM's words, that a port or a group is gone. */
	uint16_t trap = be16toh(copy.trap);
	if (!(be32toh(copy.kind) & GENERIC) || trap < UMAD_SM_GID_IN_SERVICE_TRAP || trap > UMAD_SM_REPATH_TRAP)
		post(sa, copy, issuer, issuer->guid, issuer->assigned.keys.at, issuer->assigned.keys.count);
}

static bool is_from(const struct inform_info *info, const struct notice *notice)
{
	if (gid_guid(info->issuer))
		return gid_guid(info->issuer) == gid_guid(notice->issuer);
	unsigned first = be16toh(info->first_lid), last = be16toh(info->last_lid), lid = be16toh(notice->issuer_lid);
	return first == ANY || (lid >= first && lid <= (last ?: first));
}

/* A vendor's notice has its vendor and device where a generic one has its producer and trap number. */
static bool is_wanted(const struct inform_info *info, const struct notice *notice)
{
	uint32_t kind = be32toh(notice->kind), producer = be32toh(info->producer) & PRODUCER;
	return (info->trap == ANY || info->trap == notice->trap) && !info->is_generic == !(kind & GENERIC) &&
	       (info->type == ANY || be16toh(info->type) == (kind & ~GENERIC) >> 24) &&
	       (producer == PRODUCER || producer == (kind & PRODUCER)) && is_from(info, notice);
}

static bool is_about_security(const struct notice *notice)
{
	return be32toh(notice->kind) & GENERIC && is_security_trap(be16toh(notice->trap));
}

static bool may_hear(const struct sa *sa, const struct subscription *subscription, const struct posting *posting)
{
	const struct node *node = fabric_by_lid(sa->fabric, be16toh(subscription->address.lid));
	if (!node || node != subscription->client->node ||
	    (is_about_security(&posting->notice) && sa_trust(sa, subscription->key) == UNTRUSTED))
		return false;
	each (key, posting->keys) {
		uint16_t held = node_key(node, *key);
		if (held && (held | *key) & PKEY_FULL)
			return true;
	}
	return posting->guid == node->guid;
}

static uint32_t send_report(struct sa *sa, const struct subscription *subscription, struct notice notice)
{
	/* The details name an M_Key that was tried, or the ports and keys of other partitions. */
	if (is_about_security(&notice) && sa_trust(sa, subscription->key) < KNOWS_SECRET)
		notice = (struct notice){ notice.kind, notice.trap, notice.issuer_lid, .issuer = notice.issuer };
	struct reports *reports = sa->reports;
	reports->tid = reports->tid + 1 ?: 1;
	reports->burst++;
	struct umad_sa_packet mad = {
		.mad_hdr = { .base_version = UMAD_BASE_VERSION,
			     .mgmt_class = UMAD_CLASS_SUBN_ADM,
			     .class_version = UMAD_SA_CLASS_VERSION,
			     .method = UMAD_METHOD_REPORT,
			     .tid = htobe64(reports->tid),
			     .attr_id = htobe16(UMAD_ATTR_NOTICE) },
		.attr_offset = htobe16(sizeof notice / 8),
	};
	memcpy(mad.data, &notice, sizeof notice);
	sa->io->send(sa->io, &(struct packet){ .address = subscription->address,
					       .bytes = &mad,
					       .length = sizeof mad,
					       .timeout_ms = TIMEOUT_MS,
					       .retries = RETRIES });
	return reports->tid;
}

void reports_answered(struct sa *sa, struct client *client, uint32_t tid)
{
	each (held, client->subscriptions) {
		struct subscription *subscription = *held;
		for (size_t i = 0; tid && i < REPORT_WINDOW; i++) {
			if (subscription->unanswered[i].tid != tid)
				continue;
			subscription->unanswered[i].tid = 0;
			subscription->answered = sa->io->now(sa->io);
			subscription->silent = false;
			sa->reports->burst -= sa->reports->burst > 0;
			if (subscription->next_notice < sa->reports->posted)
				reports_rescan(sa);
			return;
		}
	}
}

/* Gives up on Reports that are past their deadline. Returns a free place in the window, or else its size. */
static size_t free_place(struct reports *reports, struct subscription *subscription, usec now)
{
	size_t place = REPORT_WINDOW;
	usec wake = NEVER;
	for (size_t i = 0; i < REPORT_WINDOW; i++) {
		auto report = &subscription->unanswered[i];
		if (report->tid && now >= report->sent + DEADLINE) {
			subscription->silent |= subscription->answered < report->sent;
			report->tid = 0;
		}
		if (!report->tid)
			place = i;
		wake = MIN(wake, report->sent + DEADLINE);
	}
	if (place == REPORT_WINDOW)
		reports->wake = MIN(reports->wake, wake);
	return place;
}

/* Reads on in the ring, as far as the window allows. Returns whether it could go further at once. */
static bool take_turn(struct sa *sa, struct subscription *subscription, usec now, size_t *work)
{
	struct reports *reports = sa->reports;
	uint64_t *next = &subscription->next_notice;
	if (reports->posted - *next > RING)
		*next = reports->posted - RING;
	for (uint64_t end = MIN(*next + NOTICES_PER_TURN, reports->posted); *next < end; ++*next, ++*work) {
		const struct posting *posting = &reports->ring[*next % RING];
		if (!is_wanted(&subscription->info, &posting->notice) || !may_hear(sa, subscription, posting))
			continue;
		size_t place = free_place(reports, subscription, now);
		if (subscription->silent && now > posting->posted + SECOND)
			continue; /* a backlog is not kept for one that may be dead */
		if (place == REPORT_WINDOW)
			return false;
		subscription->unanswered[place].tid = send_report(sa, subscription, posting->notice);
		subscription->unanswered[place].sent = now;
	}
	return *next < reports->posted;
}

usec reports_run(struct sa *sa, usec now)
{
	struct reports *reports = sa->reports;
	if (now >= reports->wake) {
		reports->wake = NEVER;
		reports_rescan(sa);
	}
	if (now >= reports->tick_ends) {
		reports->tick_ends = now + TICK;
		reports->burst = 0;
	}
	for (size_t work = 0; reports->turns_left && work < WORK_PER_RUN && reports->burst < BURST; work++) {
		reports->turns_left--;
		if (take_turn(sa, sa->subscriptions.at[reports->turn++ % sa->subscriptions.count], now, &work))
			reports_rescan(sa);
	}
	if (!reports->turns_left)
		return reports->wake;
	return reports->burst < BURST ? now : reports->tick_ends;
}
