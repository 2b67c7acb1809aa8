/* ServiceRecord: what hosts advertise, for as long as the lease and the port that registered it last. */
#include "sa/query.h"

#include <uthash.h>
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

struct identity {
	struct gid gid;
	__be64 id;
	uint64_t pkey;
};

struct service {
	struct identity identity;
	struct service_record record;
	usec expires;
	struct client *owner;
	struct service *prev, *next; /* the owner's others */
	UT_hash_handle hh;
};

static struct identity identity_of(const struct service_record *record)
{
	return (struct identity){ record->gid, record->id, be16toh(record->pkey) & PKEY_BASE };
}

static struct service *find(const struct sa *sa, struct identity identity)
{
	struct service *service;
	HASH_FIND(hh, sa->services, &identity, sizeof identity, service);
	return service;
}

static void forget(struct sa *sa, struct service *service)
{
	HASH_DELETE(hh, sa->services, service);
	DL_DELETE(service->owner->services, service);
	service->owner->service_count--;
	free(service);
}

void services_drop(struct sa *sa, struct client *client)
{
	while (client->services)
		forget(sa, client->services);
}

/* One that is not live is not shown. It is freed when its owner next registers any, has its keys changed, or goes. */
static bool is_live(const struct sa *sa, const struct service *service)
{
	return service && (service->expires == NEVER || sa->io->now(sa->io) < service->expires) &&
	       (!service->identity.pkey || node_key(service->owner->node, service->identity.pkey));
}

void services_prune(struct sa *sa, struct client *client)
{
	for (struct service *service = client->services, *next; service; service = next) {
		next = service->next;
		if (!is_live(sa, service))
			forget(sa, service);
	}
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

static void offer_services(struct query *query, const struct client *client)
{
	for (const struct service *service = client->services; service; service = service->next, query->work++)
		if (is_live(query->sa, service) && is_visible(query, service))
			query_offer(query, &service->record);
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
	return !query->status && (!port || query_acts_for(query, port, STATUS_INVALID));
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

static void set_service(struct query *query)
{
	struct sa *sa = query->sa;
	const struct service_record *asked = query_data(query);
	if (!query_requires(query, 1 << SERVICE_ID | 1 << SERVICE_GID, STATUS_INVALID) || !check_ports(query, asked))
		return;
	struct client *client = sa_client(sa, query->requester);
	services_prune(sa, client);
	struct service *old = find(sa, identity_of(asked));
	if (is_live(sa, old) && !may_change(query, old, asked))
		return;
	if ((!old || old->owner != client) &&
	    !query_has_room(query, STATUS_NO_RESOURCES, client->service_count, HASH_COUNT(sa->services),
			    &sa->policy->sa_limits.services, "services"))
		return;
	if (old)
		forget(sa, old);

	uint32_t lease = query_has(query, SERVICE_LEASE) ? be32toh(asked->lease) : FOREVER;
	struct service *service = xcalloc(1, sizeof *service);
	*service = (struct service){ identity_of(asked), *asked, .owner = client,
				     .expires = lease == FOREVER ? NEVER : sa->io->now(sa->io) + lease * SECOND };
	service->record.lease = htobe32(lease);
	HASH_ADD(hh, sa->services, identity, sizeof service->identity, service);
	DL_APPEND(client->services, service);
	client->service_count++;
	query_show(query, &service->record);
}

/* The record names the service, whatever the mask says. */
static void delete_service(struct query *query)
{
	const struct service_record *asked = query_data(query);
	struct service *service = find(query->sa, identity_of(asked));
	if (!is_live(query->sa, service) || !is_visible(query, service)) {
		query_refuse(query, STATUS_NO_RECORDS, "it sees no service of that ID and P_Key at %s",
			     gid_label(asked->gid).text);
	} else if (may_change(query, service, asked)) {
		query_show(query, &service->record);
		forget(query->sa, service);
	}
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
	.of_client = offer_services,
	.set = set_service,
	.delete = delete_service,
};
