/* ServiceRecord: what hosts advertise, for as long as the lease and the port that registered it last. */
#include "sa/query.h"

#include <utlist.h>

enum { SERVICE_ID, SERVICE_GID, SERVICE_PKEY, SERVICE_LEASE = 4 };
constexpr uint32_t FOREVER = UINT32_MAX;

struct service_record {
	__be64 id;
	struct gid gid;
	__be16 pkey, reserved;
	__be32 lease;
	uint8_t key[16], name[64], data[64];
};

/* The GID comes first, so that one port's services stand together. */
struct identity {
	struct gid gid;
	__be64 id;
	uint64_t pkey;
};

struct service {
	struct identity identity;
	struct service_record record;
	usec expires;
	struct client *owner; /* null once it is gone */
	struct service *prev, *next; /* the owner's others */
};

static struct identity identity_of(const struct service_record *record)
{
	return (struct identity){ record->gid, record->id, be16toh(record->pkey) & PKEY_BASE };
}

/* The place of the first service that is not before this identity. */
static size_t place_of(const struct sa *sa, const struct identity *identity)
{
	size_t low = 0, high = sa->services.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (memcmp(&sa->services.at[middle]->identity, identity, sizeof *identity) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct service *find(const struct sa *sa, const struct identity *identity)
{
	size_t place = place_of(sa, identity);
	struct service *service = place < sa->services.count ? sa->services.at[place] : nullptr;
	return service && memcmp(&service->identity, identity, sizeof *identity) == 0 ? service : nullptr;
}

static void disown(struct service *service)
{
	if (!service->owner)
		return;
	DL_DELETE(service->owner->services, service);
	service->owner->service_count--;
	service->owner = nullptr;
}

void services_drop(struct sa *sa, struct client *client)
{
	if (client->services)
		sa->services_due = 0;
	while (client->services)
		disown(client->services);
}

static bool is_live(const struct service *service, usec now)
{
	return service && service->owner && now < service->expires;
}

usec services_expire(struct sa *sa, usec now)
{
	if (now < sa->services_due)
		return sa->services_due;
	size_t kept = 0;
	usec next = NEVER;
	each (service, sa->services) {
		if (is_live(*service, now)) {
			next = MIN(next, (*service)->expires);
			sa->services.at[kept++] = *service;
		} else {
			disown(*service);
			free(*service);
		}
	}
	sa->services.count = kept;
	/* One that has run out is not shown, so freeing it can wait for company. */
	sa->services_due = next == NEVER ? NEVER : MAX(next, now + SECOND);
	return sa->services_due;
}

/* Clients put any prefix before the GUID; osmtest's has its bytes swapped. */
static const struct node *port_of(struct sa *sa, struct gid gid)
{
	return gid_is_multicast(gid) ? nullptr : sa_port(sa, sa_gid(sa, gid_guid(gid)));
}

static bool is_visible(const struct query *query, const struct service *service)
{
	if (service->identity.pkey)
		return node_key(query->requester, service->identity.pkey);
	const struct node *port = port_of(query->sa, service->record.gid);
	return query_sees(query, service->owner->node) && (!port || query_sees(query, port));
}

static bool search_services(struct query *query)
{
	const struct sa *sa = query->sa;
	const struct service_record *asked = query_data(query);
	bool by_gid = query_has(query, SERVICE_GID);
	usec now = sa->io->now(sa->io);
	struct identity from, first = { .gid = asked->gid };
	static_assert(sizeof from <= sizeof query->cursor);
	memcpy(&from, query->cursor, sizeof from);
	if (by_gid && memcmp(&from, &first, sizeof from) < 0)
		from = first;
	for (size_t place = place_of(sa, &from); place < sa->services.count; place++, query->work++) {
		const struct service *service = sa->services.at[place];
		if (by_gid && memcmp(&service->record.gid, &asked->gid, sizeof asked->gid) != 0)
			break;
		if (!query_continues(query)) {
			memcpy(query->cursor, &service->identity, sizeof from);
			return false;
		}
		if (is_live(service, now) && is_visible(query, service))
			query_offer(query, &service->record);
	}
	return true;
}

/* A P_Key in the record counts whatever the mask says, since it decides who will see the service. */
static bool check_ports(struct query *query, const struct service_record *asked)
{
	uint16_t pkey = be16toh(asked->pkey) & PKEY_BASE;
	bool has_pkey = pkey || query_has(query, SERVICE_PKEY);
	const struct node *port = port_of(query->sa, asked->gid);
	const struct node *outsider = port && node_key(query->requester, pkey) ? port : query->requester;
	if (has_pkey && !node_key(outsider, pkey))
		query_refuse(query, STATUS_INVALID, "%s does not hold the service's P_Key 0x%04x; see `partitions`",
			     node_label(outsider).text, pkey);
	else if (has_pkey && !port && !gid_is_multicast(asked->gid))
		query_refuse(query, STATUS_INVALID, "no port has the service's GID %s", gid_label(asked->gid).text);
	else if (port && !query_acts_for(query, port))
		query_refuse(query, STATUS_INVALID, "only a full member of a partition of %s may speak for it",
			     node_label(port).text);
	return !query->status;
}

/* Any port but its owner and the one that it names must see it, and know its key. */
static bool may_change(struct query *query, const struct service *service, const struct service_record *asked)
{
	if (query->requester == service->owner->node || query->requester == port_of(query->sa, asked->gid) ||
	    query->trust == KNOWS_SECRET ||
	    (is_visible(query, service) && memcmp(asked->key, service->record.key, sizeof asked->key) == 0))
		return true;
	query_refuse(query, STATUS_DENIED, "%s registered that service, and the ServiceKey differs or no key is shared",
		     node_label(service->owner->node).text);
	return false;
}

static struct service *insert(struct sa *sa, const struct identity *identity)
{
	struct service *service = xcalloc(1, sizeof *service);
	service->identity = *identity;
	size_t place = place_of(sa, identity), after = sa->services.count - place;
	vec_push(&sa->services, nullptr);
	memmove(sa->services.at + place + 1, sa->services.at + place, after * sizeof service);
	return sa->services.at[place] = service;
}

static void set_service(struct query *query)
{
	struct sa *sa = query->sa;
	const struct service_record *asked = query_data(query);
	if (!query_requires(query, 1 << SERVICE_ID | 1 << SERVICE_GID, STATUS_INVALID) || !check_ports(query, asked))
		return;
	usec now = sa->io->now(sa->io);
	struct identity identity = identity_of(asked);
	struct service *service = find(sa, &identity);
	struct client *client = sa_client(sa, query->requester);
	if (is_live(service, now) && !may_change(query, service, asked))
		return;
	if ((!service || service->owner != client) &&
	    !query_has_room(query, STATUS_NO_RESOURCES, client->service_count, sa->services.count,
			    &sa->policy->sa_limits.services, "services"))
		return;

	service = service ?: insert(sa, &identity);
	disown(service);
	service->owner = client;
	DL_APPEND(client->services, service);
	client->service_count++;
	uint32_t lease = query_has(query, SERVICE_LEASE) ? be32toh(asked->lease) : FOREVER;
	service->record = *asked;
	service->record.lease = htobe32(lease);
	service->expires = lease == FOREVER ? NEVER : now + lease * SECOND;
	sa->services_due = MIN(sa->services_due, MAX(service->expires, now + SECOND));
	query_show(query, &service->record);
}

/* The record names the service, whatever the mask says. */
static void delete_service(struct query *query)
{
	struct sa *sa = query->sa;
	const struct service_record *asked = query_data(query);
	struct identity identity = identity_of(asked);
	struct service *service = find(sa, &identity);
	if (!is_live(service, sa->io->now(sa->io)) || !is_visible(query, service) || !may_change(query, service, asked))
		return;
	query_show(query, &service->record);
	size_t place = place_of(sa, &identity);
	memmove(sa->services.at + place, sa->services.at + place + 1, (--sa->services.count - place) * sizeof service);
	disown(service);
	free(service);
}

static const struct field service_fields[] = {
	FIELD("ServiceID", 64),
	FIELD("ServiceGID", 128),
	FIELD("ServiceP_Key", 16, MATCH_PKEY),
	RESERVED(16),
	FIELD("ServiceLease", 32, MATCH_ANY),
	FIELD("ServiceKey", 128, MATCH_PASSWORD, TRUSTED),
	FIELD("ServiceName", 512, MATCH_TEXT),
	FIELD("ServiceData8", 8, .repeats = 15),
	FIELD("ServiceData16", 16, .repeats = 7),
	FIELD("ServiceData32", 32, .repeats = 3),
	FIELD("ServiceData64", 64, .repeats = 1),
	{},
};

const struct record_kind service_records = {
	RECORD("ServiceRecord", UMAD_SA_ATTR_SERVICE_REC, struct service_record),
	.fields = service_fields,
	.search = search_services,
	.set = set_service,
	.delete = delete_service,
};
