/* InformInfo and InformInfoRecord: who wants to hear of which traps. */
#include "sa/reports.h"

constexpr usec NAMING_PAUSE = 60 * SECOND;

struct inform_record {
	struct gid subscriber;
	__be16 number;
	uint8_t reserved[6];
	struct inform_info info;
};

static bool has_issuer(const struct inform_info *info)
{
	return gid_prefix(info->issuer) || gid_guid(info->issuer);
}

/* The QPN is the source address's: clients fill the field in at will. */
static bool is_same(const struct subscription *subscription, const struct query *query)
{
	const struct inform_info *held = &subscription->info, *asked = query_data(query);
	return subscription->address.qpn == query->address.qpn && held->is_generic == asked->is_generic &&
	       held->type == asked->type && held->trap == asked->trap &&
	       be32toh(held->producer ^ asked->producer) << 8 == 0 &&
	       memcmp(&held->issuer, &asked->issuer, sizeof held->issuer) == 0 &&
	       (has_issuer(held) || (held->first_lid == asked->first_lid && held->last_lid == asked->last_lid));
}

static void cancel(struct sa *sa, struct client *client, struct subscription **place)
{
	struct subscription *subscription = *place, *last = sa->subscriptions.at[--sa->subscriptions.count];
	last->index = subscription->index;
	sa->subscriptions.at[last->index] = last;
	*place = client->subscriptions.at[--client->subscriptions.count];
	free(subscription);
	reports_rescan(sa);
}

void subscriptions_drop(struct sa *sa, struct client *client)
{
	while (client->subscriptions.count)
		cancel(sa, client, client->subscriptions.at);
	vec_free(&client->subscriptions);
}

/* A client that is killed leaves its subscriptions behind, and they must not lock out the next one. */
static void cancel_one_silent(struct sa *sa, struct client *client)
{
	each (subscription, client->subscriptions) {
		if ((*subscription)->silent) {
			cancel(sa, client, subscription);
			return;
		}
	}
}

static struct subscription *add(struct query *query, struct client *client)
{
	struct sa *sa = query->sa;
	const struct setting *limit = &sa->policy->sa_limits.subscriptions;
	if (client->subscriptions.count >= limit->value)
		cancel_one_silent(sa, client);
	if (!query_has_room(query, STATUS_NO_RESOURCES, client->subscriptions.count, sa->subscriptions.count, limit,
			    "subscriptions"))
		return nullptr;
	struct subscription *subscription = xcalloc(1, sizeof *subscription);
	subscription->client = client;
	subscription->index = sa->subscriptions.count;
	vec_push(&sa->subscriptions, subscription);
	vec_push(&client->subscriptions, subscription);
	subscription->next_notice = reports_rescan(sa);
	return subscription;
}

static void subscribe(struct query *query, struct client *client, struct subscription *subscription,
		      const struct inform_info *asked)
{
	if (has_issuer(asked) && !query_sees(query, sa_port(query->sa, asked->issuer))) {
		query_refuse(query, STATUS_INVALID, "it shares a partition with no port of GID %s",
			     gid_label(asked->issuer).text);
		return;
	}
	subscription = subscription ?: add(query, client);
	if (!subscription)
		return;
	subscription->info = *asked;
	subscription->info.qpn_and_time =
		htobe32(be32toh(query->address.qpn) << 8 | (be32toh(asked->qpn_and_time) & 0x1F));
	subscription->address = query->address;
	subscription->address.qkey = htobe32(UMAD_QKEY);
	subscription->key = field_get64(query->mad, IB_SA_MKEY_F);
	subscription->silent = false;
}

/* After a change of master every host does this, so only the first is named. */
static void refuse_unknown(struct query *query, const struct inform_info *asked)
{
	struct sa *sa = query->sa;
	usec now = sa->io->now(sa->io);
	if (now >= sa->unsubscribes_unnamed_until) {
		sa->unsubscribes_unnamed_until = now + NAMING_PAUSE;
		query_refuse(query, STATUS_INVALID,
			     "it unsubscribes from trap %u, but no such subscription is on record",
			     be16toh(asked->trap));
		return;
	}
	query->status = STATUS_INVALID;
	sa->counters->refused++;
	log_request(sa->log, 0, "refused another unsubscription that is not on record");
}

static void set_subscription(struct query *query)
{
	struct inform_info asked = {};
	memcpy(&asked, query_data(query), offsetof(struct inform_info, padding));
	struct client *client = sa_client(query->sa, query->requester);
	struct subscription **place = nullptr;
	each (subscription, client->subscriptions)
		if (is_same(*subscription, query))
			place = subscription;

	if (asked.subscribe > 1)
		query_refuse(query, STATUS_INVALID, "Subscribe is %u, and must be 0 or 1", asked.subscribe);
	else if (asked.is_generic && is_security_trap(be16toh(asked.trap)) && query->trust == UNTRUSTED)
		query_refuse(query, STATUS_INVALID, "trap %u needs the SA key", be16toh(asked.trap));
	else if (asked.subscribe)
		subscribe(query, client, place ? *place : nullptr, &asked);
	else if (place)
		cancel(query->sa, client, place);
	else
		refuse_unknown(query, &asked);
	query_add(query, &asked);
}

const struct record_kind inform_info = {
	RECORD("InformInfo", UMAD_ATTR_INFORM_INFO, struct inform_info),
	.set = set_subscription,
};

static void offer_subscriptions(struct query *query, const struct client *client)
{
	size_t count = query_sees(query, client->node) ? client->subscriptions.count : 0;
	for (size_t i = 0; i < count; i++)
		query_offer(query, &(struct inform_record){ .subscriber = sa_gid(query->sa, client->node->guid),
							    .number = htobe16(i),
							    .info = client->subscriptions.at[i]->info });
}

static const struct field inform_fields[] = {
	FIELD("SubscriberGID", 128, MATCH_GUID),
	FIELD("Enum", 16),
	RESERVED(48),
	FIELD("GID", 128),
	FIELD("LIDRangeBegin", 16),
	FIELD("LIDRangeEnd", 16),
	RESERVED(16),
	FIELD("IsGeneric", 8),
	FIELD("Subscribe", 8),
	FIELD("Type", 16),
	FIELD("TrapNumber", 16),
	FIELD("QPN", 24, .shown_to = TRUSTED),
	RESERVED(3),
	FIELD("RespTimeValue", 5),
	RESERVED(8),
	FIELD("ProducerType", 24),
	{},
};

const struct record_kind inform_records = {
	RECORD("InformInfoRecord", UMAD_SA_ATTR_INFORM_INFO_REC, struct inform_record),
	.fields = inform_fields,
	.of_client = offer_subscriptions,
};
