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
	bool anchored;
	bool differs, rises; /* its values change; its MTU or rate goes up */
	bool closes; /* all its members are put out */
};

/* `anchored` is whether that policy configures the group's broadcast group. */
static struct revision revise(const struct live_group *group, const struct policy *policy,
			      const struct multicast_group *entry, bool anchored)
{
	struct revision next = { .entry = entry, .anchored = anchored };
	next.terms = group_resolve(policy, group->mgid, group->pkey, next.entry);
	/* A group that is no longer configured lives on unchanged, for as long as it has members. */
	if (!next.entry && !mgid_is_ipoib(group->mgid))
		next.chosen = group->public.configured ? ~0U : group->chosen;
	for (enum group_field field = 0; field < GROUP_FIELDS; field++)
		next.values.of[field] =
			next.chosen >> field & 1 ? group->values.of[field] : next.terms.values[field].value;
	next.differs = memcmp(&next.values, &group->values, sizeof next.values) != 0;
	next.rises = next.values.of[GROUP_MTU] > group->values.of[GROUP_MTU] ||
		     rate_rank(next.values.of[GROUP_RATE]) > rate_rank(group->values.of[GROUP_RATE]);
	bool moves = next.entry && next.entry->partition->pkey.value != group->pkey;
	/* An IPoIB group goes when the policy takes its broadcast group away. */
	next.closes = moves || next.terms.denied || (!next.entry && group->anchored && !anchored);
	if (moves)
		next.entry = nullptr; /* it is made anew, in the other partition */
	return next;
}

/* GROUP_MTU or GROUP_RATE if these values, or its link under `plan`, would shut a member out; else GROUP_FIELDS. */
static enum group_field shortfall(const struct policy *running, const struct plan *plan, const struct live_group *group,
				  const struct node *node, const uint32_t *values)
{
	struct port link = *node->ports;
	if (link_limits_differ(running, plan->policy) && link.peer)
		link.mtu = link_terms(plan->policy, node->ports, true).mtu;
	link.rate = link_rate(plan->policy, node->ports);
	enum group_field field = group_beyond_link(&link, values[GROUP_MTU], values[GROUP_RATE]);
	/* A link that has fallen behind its group is no reason to refuse an edit that has nothing to do with it. */
	bool link_falls = field == GROUP_MTU ? link.mtu < node->ports->mtu
					     : rate_rank(link.rate) < rate_rank(link_rate(running, node->ports));
	if (field == GROUP_FIELDS || (values[field] == group->values.of[field] && !link_falls))
		return GROUP_FIELDS;
	return assignment_key(&plan->ports.at[node->id], group->pkey) ? field : GROUP_FIELDS;
}

static bool report_shut_out(const struct policy *running, const struct plan *plan, const struct live_group *group,
			    const struct revision *next, struct diags *diags)
{
	enum group_field worst = GROUP_FIELDS;
	char names[NAMES_SHOWN * (sizeof(struct label) + 2)], *end = names;
	size_t count = 0;
	each (member, group->public.members) {
		enum group_field field = shortfall(running, plan, group, member->node, next->values.of);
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
	bool links_change = link_limits_differ(mcast->policy, next->policy) ||
			    mcast->policy->links.speeds.value != next->policy->links.speeds.value ||
			    mcast->policy->links.widths.value != next->policy->links.widths.value;
	/* A partition's IPoIB groups all have the same values: if one does not rise, none does. One error is enough. */
	uint64_t settled[BIT_WORDS(PKEY_BASE + 1)] = {};
	scoped struct configured_groups configured = groups_configured(next->policy);
	scoped const struct multicast_group **entries = xcalloc(mcast->slots.count, sizeof *entries);
	each (entry, configured) {
		const struct live_group *group = group_find(mcast, entry->mgid);
		if (group)
			entries[group->slot] = entry;
	}
	each (slot, mcast->slots) {
		const struct live_group *group = *slot;
		if (!group || !group->public.members.count ||
		    (mgid_is_ipoib(group->mgid) && bit_test(settled, group->pkey)))
			continue;
		struct revision revision =
			revise(group, next->policy, entries[group->slot], groups_anchor(&configured, group->mgid));
		bool is_harmless = !links_change && !revision.rises;
		if ((is_harmless ||
		     (!revision.closes && report_shut_out(mcast->policy, next, group, &revision, diags))) &&
		    mgid_is_ipoib(group->mgid))
			bit_set(settled, group->pkey);
	}
}

/*
 * Tells every member to rejoin, and puts out those that would be refused. The others go on receiving meanwhile.
 * Returns false if the slice ends first, unless it must `finish`.
 */
static bool recall_members(struct mcast *mcast, struct live_group *group, const struct revision *next, bool finish)
{
	const uint32_t *of = next->values.of;
	bool had_members = group->public.members.count;
	for (size_t place = group->public.members.count; place-- > 0; mcast->effort++) {
		if (next->closes && !finish && !has_time(mcast))
			return false;
		struct node *node = group->public.members.at[place].node;
		node->must_rejoin = true;
		fabric_touch(mcast->fabric, node);
		if (next->closes ||
		    (next->rises && group_beyond_link(node->ports, of[GROUP_MTU], of[GROUP_RATE]) != GROUP_FIELDS))
			member_remove(mcast, group, place);
	}
	mcast->backlog.recalled += had_members;
	if (had_members)
		mcast->backlog.last_recalled = group->mgid;
	return true;
}

/* Brings a group, which may be null, in line with the policy. Doing so again changes nothing. Returns as above. */
static bool apply(struct mcast *mcast, struct live_group *group, bool finish)
{
	if (!group)
		return true;
	mcast->effort += GROUP_EFFORT;
	struct revision next =
		revise(group, mcast->policy, group->entry, groups_anchor(&mcast->configured, group->mgid));
	if ((next.differs || next.closes) && !recall_members(mcast, group, &next, finish))
		return false;
	group->entry = next.entry;
	group->anchored = next.anchored;
	group->chosen = next.chosen;
	group->values = next.values;
	group_describe(group);
	if (group->tree && group->tree->mtu != next.values.of[GROUP_MTU]) {
		group->tree->mtu = next.values.of[GROUP_MTU];
		bit_set(mcast->unsound, group->tree->index);
	}
	if (next.closes && group->tree && !mgid_is_solicited(group->mgid))
		heirs_sift(mcast, group->tree, 0);
	group_collect(mcast, group);
	return true;
}

void install_hurry(struct mcast *mcast, struct gid mgid)
{
	if (mcast->backlog.slots) {
		if (mgid_is_ipoib(mgid))
			apply(mcast, group_find(mcast, mgid_broadcast(mgid_pkey(mgid), mgid_scope(mgid))), true);
		apply(mcast, group_find(mcast, mgid), true);
	}
}

/* Returns whether the group has an MLID. */
static bool provide(struct mcast *mcast, const struct multicast_group *entry)
{
	mcast->effort += GROUP_EFFORT;
	struct live_group *group = group_find(mcast, entry->mgid);
	/* A host may have made it since the policy came. */
	if (group && !group->entry) {
		group->entry = entry;
		apply(mcast, group, true);
		group = group_find(mcast, entry->mgid);
	}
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

/* Points the groups at their entries under the policy in force, or else at none. */
static void bind_entries(struct mcast *mcast, bool bound)
{
	each (entry, mcast->configured) {
		struct live_group *group = group_find(mcast, entry->mgid);
		if (group)
			group->entry = bound ? entry : nullptr;
	}
}

void mcast_follow_plan(struct mcast *mcast, const struct policy *policy)
{
	struct backlog *backlog = &mcast->backlog;
	bool is_first = !mcast->policy;
	if (is_first)
		memset(mcast->unchecked, 0xFF, sizeof mcast->unchecked);
	each (node, mcast->fabric->touched)
		bit_set(mcast->unchecked, (*node)->id);
	if (policy == mcast->policy)
		return;
	bind_entries(mcast, false);
	free(mcast->configured.at);
	mcast->policy = policy;
	mcast->configured = groups_configured(policy);
	bind_entries(mcast, true);
	if (is_first)
		backlog->identifiable = mcast->adopted;
	backlog->slots = mcast->slots.count;
	mcast->provided_for = 0;
}

static void check_keys(struct mcast *mcast, size_t id)
{
	const struct node *node = mcast->fabric->nodes.at[id];
	bit_clear(mcast->unchecked, id);
	mcast->effort += MEMBER_EFFORT;
	if (node) {
		member_check_keys(mcast, node);
		heir_check_keys(mcast, node);
	}
}

static void log_backlog(struct mcast *mcast)
{
	const struct backlog *backlog = &mcast->backlog;
	size_t more = backlog->recalled - 1;
	if (backlog->recalled)
		log_event(mcast->log, "the policy changes or closes group %s%s; members are told to rejoin",
			  gid_label(backlog->last_recalled).text, more ? label_format(" and %zu more", more).text : "");
	if (backlog->waiting)
		log_event(mcast->log,
			  "%zu of %zu configured groups have no MLID, as the switches hold only %u: each gets "
			  "one at its first join, from a group with no members",
			  backlog->waiting, mcast->configured.count, mcast->capacity);
}

/* Closed groups go first, to leave their MLIDs to new ones. */
void install_some(struct mcast *mcast)
{
	struct backlog *backlog = &mcast->backlog;
	if (mcast->provided_for != mcast->capacity) {
		mcast->provided_for = mcast->capacity;
		backlog->entries = mcast->configured.count;
		backlog->waiting = 0;
	}
	while (backlog->identified < backlog->identifiable && has_time(mcast))
		heirs_identify(mcast, &mcast->trees[backlog->identified++]);
	while (backlog->slots && has_time(mcast))
		backlog->slots -= apply(mcast, mcast->slots.at[backlog->slots - 1], false);
	while (backlog->entries && has_time(mcast))
		backlog->waiting +=
			!provide(mcast, &mcast->configured.at[mcast->configured.count - backlog->entries--]);
	each_bit (id, mcast->unchecked, mcast->fabric->nodes.count) {
		if (!has_time(mcast))
			break;
		check_keys(mcast, id);
	}
	if (has_time(mcast)) {
		log_backlog(mcast);
		*backlog = (struct backlog){};
	}
}
