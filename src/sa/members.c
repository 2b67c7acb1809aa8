/* MCMemberRecord: listing groups and their members, and the way to src/mcast for joins and leaves. */
#include "sa/query.h"

#include <stdio.h>

enum { MGID, PORT_GID };
constexpr size_t MEMBERS_PER_WORK = 16; /* of those that are passed over */

/* A standby has to keep every group's MLID when it takes over. */
static bool is_peer(const struct query *query)
{
	return query->trust && policy_peer(query->sa->policy, query->requester->guid) &&
	       node_capabilities(query->requester) & CAP_IS_SM;
}

static bool sees_member(const struct query *query, const struct group_member *member)
{
	if (query->trust == UNTRUSTED)
		return member->node == query->requester;
	return query->trust == KNOWS_SECRET || query_sees(query, member->node);
}

/* A leave moves other members, so a group is listed at one go. Returns false if that must wait for the port's turn. */
static bool offer_group(struct query *query, const struct group *group)
{
	const struct umad_sa_mcmember_record *asked = query_data(query);
	if (!group || (!node_key(query->requester, be16toh(group->record.pkey)) && !is_peer(query)))
		return true;
	for (enum group_field field = 0; field <= GROUP_PACKET_LIFE; field++)
		if (!group_is_within(&group->record, group_field_asked(asked, query->mask, field), field))
			return true;
	uint64_t guid = query_has(query, PORT_GID) ? gid_guid(gid_at(asked->portgid)) : 0;
	if (query_has(query, PORT_GID) ? !guid : query->trust == UNTRUSTED) {
		query_offer(query, &group->record);
		return true;
	}
	if (!query->has_turn && query->work + group->members.count / (guid ? MEMBERS_PER_WORK : 1) > query->budget)
		return false;
	query->work += group->members.count / MEMBERS_PER_WORK;
	each (member, group->members) {
		if ((!guid || member->guid == guid) && sees_member(query, member)) {
			struct umad_sa_mcmember_record record =
				member_record(group, member, sa_gid(query->sa, member->guid));
			query_offer(query, &record);
		}
	}
	return true;
}

/* Groups that are newer than the search are left out: one may have been listed already, in another slot. */
static bool search_groups(struct query *query)
{
	const struct mcast *mcast = query->sa->mcast;
	const struct umad_sa_mcmember_record *asked = query_data(query);
	if (query_has(query, MGID))
		return offer_group(query, mcast_find(mcast, gid_at(asked->mgid)));
	uint64_t *slot = &query->cursor[0], *newest = &query->cursor[1];
	if (!*slot)
		*newest = mcast_serial(mcast);
	for (; *slot < mcast_slots(mcast) && query_continues(query); ++*slot, query->work++) {
		const struct group *group = mcast_at(mcast, *slot);
		if (group && group->serial <= *newest && !offer_group(query, group))
			return false;
	}
	return *slot >= mcast_slots(mcast);
}

/* The port that a join or leave is for, or null with the reason in `verdict`. */
static struct node *port_of(const struct query *query, const struct umad_sa_mcmember_record *asked,
			    struct join_verdict *verdict)
{
	if (~query->mask & MEMBER_COMPONENTS)
		return query->requester; /* the refusal will name what is missing */
	struct gid gid = gid_at(asked->portgid);
	struct node *port = sa_port(query->sa, gid);
	if (port && (port->serving || port == query->requester))
		return port;
	bool local = sa_is_local_gid(query->sa, gid);
	verdict->status = local ? UMAD_SA_STATUS_REQ_INVALID : UMAD_SA_STATUS_INVALID_GID;
	snprintf(verdict->reason, sizeof verdict->reason, "%s may not join or leave %.40s for %.40s: %s",
		 node_label(query->requester).text, gid_label(gid_at(asked->mgid)).text, gid_label(gid).text,
		 local ? "no port has that GID" : "that GID's prefix is neither fe80:: nor `subnet.prefix`");
	return nullptr;
}

static void change_membership(struct query *query)
{
	struct sa *sa = query->sa;
	bool joins = query->mad->mad_hdr.method == UMAD_METHOD_SET;
	struct join_request request = { .requester = query->requester, .mask = query->mask };
	memcpy(&request.record, query_data(query), sizeof request.record);
	struct join_verdict verdict = {};
	request.port = port_of(query, &request.record, &verdict);
	if (request.port)
		verdict = joins ? mcast_join(sa->mcast, &request) : mcast_leave(sa->mcast, &request);
	if (!verdict.status) {
		query_add(query, &verdict.reply);
		return;
	}
	query->status = verdict.status << 8;
	log_request(sa->log, query->requester->guid, "%s", verdict.reason);
	sa->counters->refused++;
	if (joins) {
		sa->counters->refused_joins++;
		text_clean(sa->counters->last_refused_join, verdict.reason, sizeof sa->counters->last_refused_join - 1);
	}
}

static const struct field member_fields[] = {
	FIELD("MGID", 128),
	FIELD("PortGID", 128, MATCH_ANY, TRUSTED),
	FIELD("Q_Key", 32),
	FIELD("MLID", 16),
	FIELD("MTUSelector", 2, MATCH_ANY),
	FIELD("MTU", 6, MATCH_ANY),
	FIELD("TClass", 8),
	FIELD("P_Key", 16, MATCH_PKEY),
	FIELD("RateSelector", 2, MATCH_ANY),
	FIELD("Rate", 6, MATCH_ANY),
	FIELD("PacketLifeTimeSelector", 2, MATCH_ANY),
	FIELD("PacketLifeTime", 6, MATCH_ANY),
	FIELD("SL", 4),
	FIELD("FlowLabel", 20),
	FIELD("HopLimit", 8),
	FIELD("Scope", 4),
	FIELD("JoinState", 4, .shown_to = TRUSTED),
	FIELD("ProxyJoin", 1, .shown_to = TRUSTED),
	{},
};

const struct record_kind member_records = {
	RECORD("MCMemberRecord", UMAD_SA_ATTR_MCMEMBER_REC, struct umad_sa_mcmember_record),
	.fields = member_fields,
	.search = search_groups,
	.set = change_membership,
	.delete = change_membership,
};
