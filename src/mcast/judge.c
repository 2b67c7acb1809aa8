/*
 * A request passes a list of checks, which change nothing, and only then takes effect. To create a group is to draft
 * it and then join the draft, so both meet the same checks.
 */
#include "mcast/state.h"
#include "plan/qos.h"

#include <inttypes.h>

#define MASK(name) UMAD_SA_MCM_COMP_MASK_##name

constexpr uint16_t SA_SIGNATURE = 0xA01B;

struct hearing {
	const struct mcast *mcast;
	const struct join_request *request;
	bool leaving;
	struct gid mgid; /* as requested */
	struct group_member asked, held; /* `held` has JoinState 0 if there is no such member */
	struct live_group *existing;
	struct live_group draft;
	const struct live_group *group; /* one of those two */
	struct group_terms terms;
	struct tree *tree; /* that the group has, or is to take */
	struct join_verdict verdict;
};

static bool is_invented(const struct hearing *hearing)
{
	return gids_equal(hearing->mgid, (struct gid){});
}

[[gnu::format(printf, 3, 4)]] static bool refuse(struct hearing *hearing, uint8_t status, const char *format, ...)
{
	const struct join_request *request = hearing->request;
	struct label proxy = {};
	if (hearing->asked.proxy)
		proxy = label_format(", asked by %.170s", node_label(request->requester).text);
	char *reason = hearing->verdict.reason;
	size_t room = sizeof hearing->verdict.reason;
	int length =
		snprintf(reason, room, "%.130s cannot %s %.40s%.140s: ", node_label(request->port).text,
			 hearing->leaving ? "leave" : "join",
			 is_invented(hearing) ? "a new group (MGID 0)" : gid_label(hearing->mgid).text, proxy.text);
	va_list arguments;
	va_start(arguments);
	vsnprintf(reason + length, room - length, format, arguments);
	va_end(arguments);
	hearing->verdict.status = status;
	return false;
}

#define invalid(hearing, ...) refuse(hearing, UMAD_SA_STATUS_REQ_INVALID, __VA_ARGS__)

static void cite(struct hearing *hearing, struct place at)
{
	struct place *cited = hearing->verdict.decided_by, *end = cited + countof(hearing->verdict.decided_by);
	while (cited < end && cited->source && !(cited->source == at.source && cited->line == at.line))
		cited++;
	if (cited < end && !cited->source)
		*cited = at;
}

static struct label partition_label(const struct hearing *hearing)
{
	const struct partition *partition = hearing->terms.partition;
	return partition
		       ? label_format("partition \"%.100s\" (P_Key 0x%04x)", partition->name.text, hearing->group->pkey)
		       : label_format("P_Key 0x%04x", hearing->group->pkey);
}

static bool has_components(struct hearing *hearing, uint64_t required, const char *purpose, const char *remedy)
{
	uint64_t missing = required & ~hearing->request->mask;
	return !missing ||
	       refuse(hearing, UMAD_SA_STATUS_INSUF_COMPS,
		      "%s needs mask 0x%" PRIx64 ", and the request has 0x%" PRIx64 ", missing %s%s", purpose, required,
		      hearing->request->mask, choices_label(components, missing).text, remedy);
}

static bool is_well_formed(struct hearing *hearing)
{
	const struct join_request *request = hearing->request;
	if (!has_components(hearing, MEMBER_COMPONENTS, "any request", ""))
		return false;
	if (!hearing->asked.join_state)
		return invalid(hearing, "its JoinState is 0");
	if (hearing->asked.proxy && !hearing->leaving && !nodes_common_key(request->requester, request->port))
		return invalid(hearing, "the two ports share no partition (partitions)");
	if (request->mask & MASK(PKEY) && !hearing->leaving && !(be16toh(request->record.pkey) & PKEY_BASE))
		return invalid(hearing, "its P_Key is 0");
	return true;
}

static struct gid invent_mgid(const struct hearing *hearing)
{
	const struct mcast *mcast = hearing->mcast;
	uint64_t prefix = mcast->policy->subnet.prefix.value, scope = UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL;
	if (hearing->request->mask & MASK(SCOPE))
		scope = hearing->request->record.scope_state >> 4;
	for (uint32_t number = mcast->next_invented;; number++) {
		struct gid mgid = gid_make((0xFF10 | scope) << 48 | (uint64_t)SA_SIGNATURE << 32 | prefix >> 32,
					   prefix << 32 | number);
		if (!group_find(mcast, mgid) && !mlid_recall(mcast, mgid))
			return mgid;
	}
}

/* Settles which group, in which partition, the request is about, and what the policy says of it. */
static bool names_a_group(struct hearing *hearing)
{
	const struct join_request *request = hearing->request;
	hearing->verdict.creates = !hearing->existing;
	if (!hearing->existing) {
		uint16_t pkey = request->mask & MASK(PKEY) ? be16toh(request->record.pkey) : mgid_pkey(hearing->mgid);
		hearing->draft.pkey = (pkey ?: request->requester->assigned.first_key) & PKEY_BASE;
		hearing->draft.mgid = is_invented(hearing) ? invent_mgid(hearing) : hearing->mgid;
	}
	const struct live_group *group = hearing->group;
	hearing->terms = group_resolve(hearing->mcast->policy, group->mgid, group->pkey, group->entry);
	if (group->entry)
		cite(hearing, group->entry->at);
	if (hearing->terms.partition)
		cite(hearing, hearing->terms.partition->name.at);
	if (hearing->terms.rule)
		cite(hearing, hearing->terms.rule->at);
	return hearing->existing || hearing->asked.join_state & FULL_STATES ||
	       invalid(hearing,
		       "there is no such group, and only a full member can create one (JoinState 1 or 8, not %u); "
		       "list it under multicast.groups",
		       hearing->asked.join_state);
}

static bool is_not_denied(struct hearing *hearing)
{
	const struct multicast_rule *rule = hearing->terms.rule;
	if (!hearing->terms.denied)
		return true;
	cite(hearing, rule->deny.at);
	return refuse(hearing, UMAD_SA_STATUS_REQ_DENIED, "multicast.rules[%td].deny forbids it in %s",
		      rule - hearing->mcast->policy->multicast.rules.at, partition_label(hearing).text);
}

static bool has_required_components(struct hearing *hearing)
{
	/* A peer's newer policy had this partition. Its ports keep their keys, so they get their group back too. */
	uint16_t pkey = hearing->draft.pkey;
	if (!hearing->existing && !policy_partition(hearing->mcast->policy, pkey) &&
	    gids_equal(hearing->mgid, mgid_broadcast(pkey, mgid_scope(hearing->mgid))) &&
	    mlid_recall(hearing->mcast, hearing->mgid))
		return true;
	const struct setting *required =
		hearing->existing ? &hearing->terms.required.join : &hearing->terms.required.create;
	const struct multicast_rule *rule = hearing->terms.rule;
	bool by_rule =
		rule && (hearing->existing ? rule->required_components.join : rule->required_components.create).given;
	/* An IPoIB interface never says enough to create its broadcast group. */
	bool wants_ipoib = !hearing->existing && mgid_is_broadcast(hearing->mgid);
	cite(hearing, required->at);
	struct label remedy = label_format("; %srelax multicast.%srequired_components.%s",
					   wants_ipoib ? "set `ipoib: true` on its partition, or " : "",
					   by_rule ? "rules[]." : "", hearing->existing ? "join" : "create");
	return has_components(hearing, required->value,
			      hearing->existing ? "joining" : "there is no such group; creating it", remedy.text);
}

static bool may_create(struct hearing *hearing)
{
	struct gid mgid = hearing->mgid;
	if (hearing->existing || is_invented(hearing))
		return true;
	if (!gid_is_multicast(mgid) || mgid.bytes[1] & 0xE0)
		return invalid(hearing, "an MGID must start with ff0 or ff1");
	/* One that the last master made must come back as its members rejoin. */
	if ((uint16_t)(gid_prefix(mgid) >> 32) == SA_SIGNATURE &&
	    mgid_scope(mgid) == UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL && !mlid_recall(hearing->mcast, mgid))
		return invalid(hearing, "only the SA makes link-local MGIDs with the signature a01b");
	/* Else a host could take the name of another partition's group, and so lock that partition out of it. */
	uint16_t pkey = hearing->draft.pkey, named = mgid_pkey(mgid);
	if (named && named != pkey && (mgid_is_ipoib(mgid) || policy_partition(hearing->mcast->policy, named)))
		return invalid(hearing, "it asks for P_Key 0x%04x, and the MGID carries 0x%04x", pkey, named);
	struct gid broadcast = mgid_broadcast(pkey, mgid_scope(mgid));
	return !mgid_is_ipoib(mgid) || gids_equal(mgid, broadcast) || group_find(hearing->mcast, broadcast) ||
	       invalid(hearing, "%s has no broadcast group %s; set `ipoib: true` on it", partition_label(hearing).text,
		       gid_label(broadcast).text);
}

static bool is_in_partition(struct hearing *hearing)
{
	const struct join_request *request = hearing->request;
	const struct partition *partition = hearing->terms.partition;
	uint16_t pkey = hearing->group->pkey, asked = be16toh(request->record.pkey) & PKEY_BASE;
	if (request->mask & MASK(PKEY) && asked != pkey)
		return invalid(hearing, "it asks for P_Key 0x%04x, and the group is in %s", asked,
			       partition_label(hearing).text);
	if (!node_key(request->port, pkey) && !partition)
		return invalid(hearing, "no entry under partitions has P_Key 0x%04x", pkey);
	if (!node_key(request->port, pkey))
		return invalid(hearing, "it is not in %s; add it to partitions.%s.full or .limited",
			       partition_label(hearing).text, partition->name.text);
	/* Sharing a server with it must not let a port look into, or act in, the server's other partitions. */
	return node_key(request->requester, pkey) || node_key(request->requester, PKEY_DEFAULT) & PKEY_FULL ||
	       invalid(hearing, "the proxy is not in %s, nor a full member of the default one",
		       partition_label(hearing).text);
}

static struct bound asked_of(const struct hearing *hearing, enum group_field field)
{
	return group_field_asked(&hearing->request->record, hearing->request->mask, field);
}

/* "rate above 10 Gb/s" */
static struct label asked_label(const struct hearing *hearing, enum group_field field)
{
	struct bound asked = asked_of(hearing, field);
	return label_format("%s %s%.40s", group_field_name(field), bound_word(asked),
			    group_value_label(field, asked.value).text);
}

/* The policy's values, rather than the best of the creator's link, which would lock slower ports out. */
static bool drafts_values(struct hearing *hearing)
{
	struct live_group *draft = &hearing->draft;
	const struct port *port = hearing->request->port->ports;
	for (enum group_field field = 0; field < GROUP_FIELDS && !hearing->existing; field++) {
		const struct setting *setting = &hearing->terms.values[field];
		uint32_t *value = &draft->values.of[field];
		*value = setting->value;
		if (mgid_is_ipoib(draft->mgid))
			continue;
		/* Nor does a value that the admin never gave lock the creator out. */
		if (!setting->given && field == GROUP_MTU)
			*value = MIN(*value, port->mtu);
		if (!setting->given && field == GROUP_RATE && rate_rank(port->rate) < rate_rank(*value))
			*value = port->rate;
		struct bound asked = asked_of(hearing, field);
		int64_t nearest = group_field_nearest(asked, field, *value);
		if (nearest < 0 && field != GROUP_PACKET_LIFE)
			return invalid(hearing, "it asks for %s, and there is no such value",
				       asked_label(hearing, field).text);
		*value = nearest < 0 ? *value : nearest;
		if (*value != setting->value || asked.given)
			draft->chosen |= 1 << field;
	}
	return true;
}

/* "2048 bytes (multicast.defaults.mtu)" */
static struct label value_and_key(const struct hearing *hearing, enum group_field field)
{
	bool chosen = hearing->group->chosen >> field & 1;
	return label_format("%.30s (%.150s)", group_value_label(field, hearing->group->values.of[field]).text,
			    chosen ? "its creator's choice; an entry under multicast.groups would set it"
				   : group_value_key(&hearing->terms, field).text);
}

/* Hosts send any packet life when they join, and other SAs let them. */
static bool values_agree(struct hearing *hearing)
{
	for (enum group_field field = 0; field < GROUP_FIELDS; field++) {
		uint32_t value = hearing->group->values.of[field];
		if (!(hearing->group->chosen >> field & 1))
			cite(hearing, hearing->terms.values[field].at);
		if (field != GROUP_PACKET_LIFE && group_field_nearest(asked_of(hearing, field), field, value) != value)
			return invalid(hearing, "it asks for %s, and the group has %s",
				       asked_label(hearing, field).text, value_and_key(hearing, field).text);
	}
	return true;
}

static bool is_carried(struct hearing *hearing)
{
	unsigned sl = hearing->group->values.of[GROUP_SL];
	unsigned kinds = 1U << PORT_SWITCH | 1U << qos_port_kind(hearing->request->port->ports);
	return !qos_discards(hearing->mcast->policy, kinds, sl) ||
	       invalid(hearing, "SL %u is mapped to VL 15, which discards it; see qos.tables", sl);
}

static bool link_suffices(struct hearing *hearing)
{
	const struct port *port = hearing->request->port->ports;
	const uint32_t *of = hearing->group->values.of;
	enum group_field field = group_beyond_link(port, of[GROUP_MTU], of[GROUP_RATE]);
	if (field == GROUP_FIELDS)
		return true;
	struct label link = group_value_label(field, field == GROUP_MTU ? port->mtu : port->rate);
	if (!hearing->existing && hearing->draft.chosen >> field & 1)
		return invalid(hearing, "it asks for %s, and its link has %s", asked_label(hearing, field).text,
			       link.text);
	return invalid(hearing, "its link has %s %s, and the group needs %s", group_field_name(field), link.text,
		       value_and_key(hearing, field).text);
}

static bool may_change_membership(struct hearing *hearing)
{
	if (!hearing->held.join_state || !hearing->asked.proxy)
		return true;
	if (!hearing->held.proxy)
		return invalid(hearing, "the port joined by itself, so no other may change its membership");
	return node_key(hearing->request->requester, hearing->group->pkey) ||
	       invalid(hearing, "the proxy lacks the group's P_Key, 0x%04x (partitions)", hearing->group->pkey);
}

/* A proxy's joins count against the proxy, and against a second allowance of the port's, so that it keeps its own. */
static bool is_within_memberships(struct hearing *hearing)
{
	const struct host *host = host_of(hearing->mcast, hearing->request->port);
	const struct setting *limit = &hearing->mcast->policy->sa_limits.memberships;
	size_t proxying = host_of(hearing->mcast, hearing->request->requester)->proxying;
	size_t count = hearing->asked.proxy ? MAX(host->proxied, proxying) : host->memberships.count - host->proxied;
	if ((hearing->held.join_state && hearing->held.asker == hearing->asked.asker) || count < limit->value)
		return true;
	cite(hearing, limit->at);
	return refuse(hearing, UMAD_SA_STATUS_NO_RESOURCES, "%s %zu memberships already; raise sa.limits.memberships",
		      hearing->asked.proxy && count == proxying ? "the proxy has made" : "it has", count);
}

/* The last MLIDs go to the ports and tenants that have few, so that greedy ones stop short of the table's end. */
static bool is_within_mlids(struct hearing *hearing)
{
	constexpr unsigned LAST_PART = 8;
	const struct mcast *mcast = hearing->mcast;
	const struct node *requester = hearing->request->requester;
	if (hearing->group->entry || hearing->group->tree || !mlid_is_new(mcast, hearing->tree, hearing->group->mgid))
		return true;
	const struct setting *limit = &mcast->policy->sa_limits.mlids;
	unsigned room = mlids_for_hosts(mcast), left = room - MIN(room, mcast->asked_for);
	unsigned ports = host_of(mcast, requester)->mlids_paid,
		 tenants = mcast->asked_by_tenant[tenant_of(mcast, requester)];
	bool is_short = left <= room / LAST_PART && !(limit->given && limit->value >= mcast->capacity);
	bool port_has_many = ports * LAST_PART > left, tenant_has_many = tenant_of(mcast, requester) && tenants > left;
	if (ports < limit->value && !(is_short && (port_has_many || tenant_has_many)))
		return true;
	cite(hearing, limit->at);
	if (ports >= limit->value)
		return refuse(hearing, UMAD_SA_STATUS_NO_RESOURCES,
			      "its groups take %u MLIDs already; raise sa.limits.mlids", ports);
	return refuse(hearing, UMAD_SA_STATUS_NO_RESOURCES,
		      "%s groups take %u MLIDs already, and the last %u are kept for others; "
		      "with sa.limits.mlids at %u, none would be",
		      port_has_many ? "its" : "its tenant's", port_has_many ? ports : tenants, left, mcast->capacity);
}

static bool finds_an_mlid(struct hearing *hearing)
{
	const struct mcast *mcast = hearing->mcast;
	const struct live_group *group = hearing->group;
	const struct hub *seat = host_of(mcast, hearing->request->port)->seat;
	if ((hearing->tree = group->tree))
		return !seat || !seat->capacity || group->tree->index < seat->capacity ||
		       refuse(hearing, UMAD_SA_STATUS_NO_RESOURCES,
			      "the group has MLID 0x%04x, and switch %s holds only %u", MLID_FIRST + group->tree->index,
			      node_label(seat->node).text, seat->capacity);
	hearing->tree = mlid_choose(
		mcast, &(struct mlid_need){ group->mgid, group->pkey, group->entry, hearing->request->port });
	return hearing->tree ||
	       refuse(hearing, UMAD_SA_STATUS_NO_RESOURCES,
		      "all %u MLIDs that the switches hold are in use; sa.limits.mlids caps what each port may take",
		      mcast->capacity);
}

static bool (*const join_checks[])(struct hearing *) = {
	is_well_formed, names_a_group,	 is_not_denied,		has_required_components,
	may_create,	is_in_partition, drafts_values,		values_agree,
	is_carried,	link_suffices,	 may_change_membership, is_within_memberships,
	finds_an_mlid,	is_within_mlids,
};

static void open_hearing(struct hearing *hearing, const struct mcast *mcast, const struct join_request *request)
{
	*hearing = (struct hearing){ .mcast = mcast, .request = request, .mgid = gid_at(request->record.mgid) };
	hearing->asked = (struct group_member){ .node = request->port,
						.guid = gid_guid(gid_at(request->record.portgid)),
						.join_state = request->record.scope_state & JOIN_STATE_BITS,
						.proxy = request->requester != request->port,
						.asker = request->requester->id };
	hearing->existing = group_find(mcast, hearing->mgid);
	hearing->group = hearing->existing ?: &hearing->draft;
	const struct group_member *held = member_find(mcast, hearing->group, request->port, hearing->asked.guid);
	if (held)
		hearing->held = *held;
}

/* Linux builds later joins from the reply, so it has all of the group's fields. */
static void reply(struct hearing *hearing, const struct group_member *member)
{
	struct live_group described = *hearing->group;
	described.tree = hearing->tree;
	group_describe(&described);
	hearing->verdict.reply = member_record(&described.public, member, gid_at(hearing->request->record.portgid));
}

static bool hear_join(struct hearing *hearing, const struct mcast *mcast, const struct join_request *request)
{
	open_hearing(hearing, mcast, request);
	for (size_t i = 0; i < countof(join_checks); i++)
		if (!join_checks[i](hearing))
			return false;
	hearing->asked.join_state |= hearing->held.join_state;
	reply(hearing, &hearing->asked);
	return true;
}

struct umad_sa_mcmember_record mcast_record_for(const struct mcast *mcast, struct gid mgid, uint16_t pkey)
{
	const struct live_group *existing = group_find(mcast, mgid);
	struct live_group group = existing ? *existing : group_draft(mcast->policy, mgid, pkey, nullptr);
	group.pkey = pkey & PKEY_BASE;
	group_describe(&group);
	return group.public.record;
}

struct join_verdict mcast_judge(const struct mcast *mcast, const struct join_request *request)
{
	struct hearing hearing;
	hear_join(&hearing, mcast, request);
	return hearing.verdict;
}

struct join_verdict mcast_join(struct mcast *mcast, const struct join_request *request)
{
	struct hearing hearing;
	survey_seat(mcast, request->port);
	install_hurry(mcast, gid_at(request->record.mgid));
	if (!hear_join(&hearing, mcast, request))
		return hearing.verdict;
	struct live_group *group = hearing.existing;
	if (!group)
		group = group_create(mcast, &hearing.draft, hearing.tree, request->requester);
	else if (!group->tree)
		mlid_take(mcast, group, hearing.tree, nullptr);
	if (is_invented(&hearing))
		mcast->next_invented = gid_guid(group->mgid) + 1;
	member_set(mcast, group, hearing.asked);
	heir_forget(mcast, group->tree, request->port);
	return hearing.verdict;
}

/* A port may leave a group that it joined under the previous master. */
static bool leaves_as_heir(struct mcast *mcast, struct hearing *hearing)
{
	struct tree *tree = hearing->existing ? hearing->existing->tree : mlid_recall(mcast, hearing->mgid);
	if (!tree || hearing->asked.proxy || !is_heir(mcast, tree, hearing->asked.node))
		return false;
	/* It may be in other groups that share the MLID. */
	if (!mgid_is_solicited(hearing->mgid))
		heir_drop(mcast, tree, hearing->asked.node);
	hearing->verdict.reply = hearing->request->record;
	hearing->verdict.reply.scope_state &= ~JOIN_STATE_BITS;
	return true;
}

struct join_verdict mcast_leave(struct mcast *mcast, const struct join_request *request)
{
	struct hearing hearing;
	open_hearing(&hearing, mcast, request);
	hearing.leaving = true;
	struct group_member member = hearing.held;
	if (!is_well_formed(&hearing) || (!member.join_state && leaves_as_heir(mcast, &hearing)))
		return hearing.verdict;
	if (!member.join_state) {
		invalid(&hearing, hearing.existing ? "it is not a member" : "there is no such group");
	} else if (hearing.asked.join_state & ~member.join_state) {
		invalid(&hearing, "it gives up JoinState %u, and holds %u", hearing.asked.join_state,
			member.join_state);
	} else if (may_change_membership(&hearing)) {
		member.join_state &= ~hearing.asked.join_state;
		hearing.tree = hearing.existing->tree;
		member_set(mcast, hearing.existing, member);
		if (group_is_spent(hearing.existing))
			member.join_state = 0; /* what is left goes with the group */
		reply(&hearing, &member);
		group_collect(mcast, hearing.existing);
	}
	return hearing.verdict;
}
