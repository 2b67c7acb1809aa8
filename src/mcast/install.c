/* Brings groups and members in line with a policy, and says beforehand whom that would put out. */
#include "mcast/state.h"
#include "plan/links.h"

constexpr size_t NAMES_SHOWN = 8;

/* What a policy makes of a group that exists. */
struct revision {
	const struct multicast_group *entry;
	struct group_terms terms;
	struct field_values values;
	unsigned chosen;
	bool differs, rises; /* its values change; its MTU or rate goes up */
	bool closes; /* all its members are put out */
};

/* Each existing group's entry in `configured`, by slot; to be freed. */
static const struct multicast_group **match_entries(const struct mcast *mcast, struct configured_groups configured)
{
	const struct multicast_group **entries = xcalloc(mcast->slots.count, sizeof *entries);
	each (entry, configured) {
		const struct live_group *group = group_find(mcast, entry->mgid);
		if (group)
			entries[group->slot] = entry;
	}
	return entries;
}

/* An IPoIB group goes when the policy takes its broadcast group away. */
static bool loses_broadcast(const struct mcast *mcast, const struct live_group *group,
			    const struct multicast_group **entries)
{
	if (!mgid_is_ipoib(group->mgid))
		return false;
	const struct live_group *broadcast = group_find(mcast, mgid_broadcast(group->pkey, mgid_scope(group->mgid)));
	return broadcast && broadcast->entry && !entries[broadcast->slot];
}

static struct revision revise(const struct mcast *mcast, const struct live_group *group, const struct policy *policy,
			      const struct multicast_group **entries)
{
	struct revision next = { .entry = entries[group->slot] };
	next.terms = group_resolve(policy, group->mgid, group->pkey, next.entry);
	/* A group that is no longer configured lives on unchanged, for as long as it has members. */
	if (!next.entry && !mgid_is_ipoib(group->mgid))
		next.chosen = group->entry ? ~0U : group->chosen;
	for (enum group_field field = 0; field < GROUP_FIELDS; field++)
		next.values.of[field] =
			next.chosen >> field & 1 ? group->values.of[field] : next.terms.values[field].value;
	next.differs = memcmp(&next.values, &group->values, sizeof next.values) != 0;
	next.rises = next.values.of[GROUP_MTU] > group->values.of[GROUP_MTU] ||
		     rate_rank(next.values.of[GROUP_RATE]) > rate_rank(group->values.of[GROUP_RATE]);
	bool moves = next.entry && next.entry->partition->pkey.value != group->pkey;
	next.closes = moves || next.terms.denied || (!next.entry && loses_broadcast(mcast, group, entries));
	if (moves)
		next.entry = nullptr; /* it is made anew, in the other partition */
	return next;
}

/* GROUP_MTU or GROUP_RATE if these values, or its link under `plan`, would shut a member out; else GROUP_FIELDS. */
static enum group_field shortfall(const struct plan *plan, bool links_change, const struct live_group *group,
				  const struct node *node, const uint32_t *values)
{
	struct port link = *node->ports;
	if (links_change && link.peer)
		link.mtu = link_terms(plan->policy, node->ports, true).mtu;
	enum group_field field = group_beyond_link(&link, values[GROUP_MTU], values[GROUP_RATE]);
	/* A link that has fallen behind its group is no reason to refuse an edit that has nothing to do with it. */
	if (field == GROUP_FIELDS ||
	    (values[field] == group->values.of[field] && (field == GROUP_RATE || link.mtu >= node->ports->mtu)))
		return GROUP_FIELDS;
	return assignment_key(&plan->ports.at[node->id], group->pkey) ? field : GROUP_FIELDS;
}

static bool report_shut_out(const struct plan *plan, bool links_change, const struct live_group *group,
			    const struct revision *next, struct diags *diags)
{
	enum group_field worst = GROUP_FIELDS;
	char names[NAMES_SHOWN * (sizeof(struct label) + 2)], *end = names;
	size_t count = 0;
	each (member, group->public.members) {
		enum group_field field = shortfall(plan, links_change, group, member->node, next->values.of);
		worst = MIN(worst, field);
		if (field != GROUP_FIELDS && count++ < NAMES_SHOWN)
			end += sprintf(end, "%s%s", end > names ? ", " : "", node_label(member->node).text);
	}
	if (worst == GROUP_FIELDS)
		return false;
	diag_error(diags, next->terms.values[worst].at, "group-beyond-link",
		   "group %s would have %s %s, beyond the link of %zu of its members: %s%s",
		   gid_label(group->mgid).text, group_field_name(worst),
		   group_value_label(worst, next->values.of[worst]).text, count, names,
		   count > NAMES_SHOWN ? label_format(" and %zu more", count - NAMES_SHOWN).text : "");
	diag_fix(diags, "lower %s, or put them out of the group with `policysm reload --force`",
		 group_value_key(&next->terms, worst).text);
	return true;
}

void mcast_check_reload(const struct mcast *mcast, const struct plan *next, struct diags *diags)
{
	if (!mcast->policy)
		return;
	bool links_change = link_limits_differ(mcast->policy, next->policy);
	uint64_t reported[BIT_WORDS(PKEY_BASE + 1)] = {}; /* partitions whose IPoIB groups have had their error */
	struct configured_groups configured = groups_configured(next->policy);
	const struct multicast_group **entries = match_entries(mcast, configured);
	each (slot, mcast->slots) {
		const struct live_group *group = *slot;
		if (!group || (mgid_is_ipoib(group->mgid) && bit_test(reported, group->pkey)))
			continue;
		struct revision revision = revise(mcast, group, next->policy, entries);
		if ((links_change || revision.rises) && !revision.closes &&
		    report_shut_out(next, links_change, group, &revision, diags) && mgid_is_ipoib(group->mgid))
			bit_set(reported, group->pkey);
	}
	free(entries);
	free(configured.at);
}

/* Tells every member to rejoin, and puts out those that would be refused. The others go on receiving meanwhile. */
static void recall_members(struct mcast *mcast, struct live_group *group, const struct revision *next)
{
	const uint32_t *of = group->values.of;
	for (size_t place = group->public.members.count; place-- > 0;) {
		struct node *node = group->public.members.at[place].node;
		node->must_rejoin = true;
		fabric_touch(mcast->fabric, node);
		if (next->closes ||
		    (next->rises && group_beyond_link(node->ports, of[GROUP_MTU], of[GROUP_RATE]) != GROUP_FIELDS))
			member_remove(mcast, group, place);
	}
}

static void apply(struct mcast *mcast, struct live_group *group, const struct revision *next)
{
	group->entry = next->entry;
	group->chosen = next->chosen;
	group->values = next->values;
	group_describe(group);
	if (group->tree && group->tree->mtu != next->values.of[GROUP_MTU]) {
		group->tree->mtu = next->values.of[GROUP_MTU];
		if (group->tree->taps)
			bit_set(mcast->unsound, group->tree->index);
	}
	if (next->differs || next->closes)
		recall_members(mcast, group, next);
	if (next->closes && group->tree && !mgid_is_solicited(group->mgid))
		heirs_sift(mcast, group->tree, 0);
	group_collect(mcast, group);
}

/* Broadcast groups go last, since the other IPoIB groups look at what theirs has been. */
static void revise_groups(struct mcast *mcast, struct configured_groups configured)
{
	const struct multicast_group **entries = match_entries(mcast, configured);
	size_t recalled = 0;
	struct gid last = {};
	for (int broadcasts = false; broadcasts <= true; broadcasts++) {
		each (slot, mcast->slots) {
			struct live_group *group = *slot;
			if (!group || mgid_is_broadcast(group->mgid) != broadcasts)
				continue;
			struct revision revision = revise(mcast, group, mcast->policy, entries);
			if (group->public.members.count && (revision.differs || revision.closes)) {
				recalled++;
				last = group->mgid;
			}
			apply(mcast, group, &revision);
		}
	}
	if (recalled)
		log_event(mcast->log, "the policy changes or closes group %s%s; members are told to rejoin",
			  gid_label(last).text, recalled > 1 ? label_format(" and %zu more", recalled - 1).text : "");
	free(entries);
}

/* Returns whether the group has an MLID. */
static bool provide(struct mcast *mcast, const struct multicast_group *entry)
{
	struct live_group *group = group_find(mcast, entry->mgid);
	if (group && group->tree && group->tree->index >= mcast->capacity && !group->public.members.count)
		mlid_release(mcast, group);
	if (group && group->tree)
		return true;
	uint16_t pkey = entry->partition->pkey.value;
	struct tree *tree = mlid_choose(mcast, &(struct mlid_need){ entry->mgid, pkey, true, nullptr });
	if (!group) {
		struct live_group draft = group_draft(mcast->policy, entry->mgid, pkey, entry);
		group_create(mcast, &draft, tree, nullptr);
	} else if (tree) {
		mlid_take(mcast, group, tree, nullptr);
	}
	return tree;
}

static void provide_configured(struct mcast *mcast)
{
	size_t waiting = 0;
	each (entry, mcast->configured)
		waiting += !provide(mcast, entry);
	if (waiting)
		log_event(mcast->log,
			  "%zu of %zu configured groups have no MLID, as the switches hold only %u: each gets "
			  "one at its first join, from a group with no members",
			  waiting, mcast->configured.count, mcast->capacity);
	mcast->provided_for = mcast->capacity;
}

static void check_keys(struct mcast *mcast, struct node *node)
{
	if (!node)
		return;
	member_check_keys(mcast, node);
	heir_check_keys(mcast, node);
}

void mcast_install(struct mcast *mcast, const struct policy *policy)
{
	bool is_first = !mcast->policy, is_new = policy != mcast->policy;
	mcast->policy = policy;
	survey(mcast, nullptr);
	/* The plan may have drained links, which the next mending will see. */
	mcast->survey_due = true;

	if (is_new) {
		struct configured_groups previous = mcast->configured;
		mcast->configured = groups_configured(policy);
		if (is_first && !mcast->memories)
			heirs_identify(mcast);
		revise_groups(mcast, mcast->configured);
		free(previous.at);
	}
	if (is_new || mcast->provided_for != mcast->capacity)
		provide_configured(mcast);

	/* Under an unchanged policy, only a port that plan_install touched can have lost a key. */
	const struct fabric *fabric = mcast->fabric;
	for (size_t i = 0; i < (is_new ? fabric->nodes.count : fabric->touched.count); i++)
		check_keys(mcast, is_new ? fabric->nodes.at[i] : fabric->touched.at[i]);
}
