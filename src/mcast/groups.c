/* Groups and their members. Each membership is listed by its group and by its port, so either finds it quickly. */
#include "mcast/state.h"

struct live_group *group_find(const struct mcast *mcast, struct gid mgid)
{
	struct live_group *group;
	HASH_FIND(hh, mcast->by_mgid, &mgid, sizeof mgid, group);
	return group;
}

struct live_group group_draft(const struct policy *policy, struct gid mgid, uint16_t pkey,
			      const struct multicast_group *entry)
{
	struct live_group draft = { .mgid = mgid, .pkey = pkey, .entry = entry };
	struct group_terms terms = group_resolve(policy, mgid, pkey, entry);
	for (enum group_field field = 0; field < GROUP_FIELDS; field++)
		draft.values.of[field] = terms.values[field].value;
	return draft;
}

static uint8_t exactly(uint32_t value)
{
	return UMAD_SA_SELECTOR_EXACTLY << UMAD_SA_SELECTOR_SHIFT | value;
}

void group_describe(struct live_group *group)
{
	const uint32_t *of = group->values.of;
	group->public.configured = group->entry;
	group->public.record = (struct umad_sa_mcmember_record){
		.qkey = htobe32(of[GROUP_QKEY]),
		.mlid = htobe16(group->tree ? MLID_FIRST + group->tree->index : 0),
		.mtu = exactly(of[GROUP_MTU]),
		.tclass = of[GROUP_TCLASS],
		.pkey = htobe16(group->pkey | PKEY_FULL),
		.rate = exactly(of[GROUP_RATE]),
		.pkt_life = exactly(of[GROUP_PACKET_LIFE]),
		.sl_flow_hop = htobe32(of[GROUP_SL] << 28 | of[GROUP_FLOW_LABEL] << 8 | of[GROUP_HOP_LIMIT]),
		.scope_state = umad_sa_mcm_set_scope_state(mgid_scope(group->mgid), 0),
	};
	memcpy(group->public.record.mgid, &group->mgid, sizeof group->mgid);
}

struct umad_sa_mcmember_record member_record(const struct group *group, const struct group_member *member,
					     struct gid port_gid)
{
	struct umad_sa_mcmember_record record = group->record;
	memcpy(record.portgid, &port_gid, sizeof port_gid);
	record.scope_state |= member->join_state;
	record.proxy_join = member->proxy << 7;
	return record;
}

struct live_group *group_create(struct mcast *mcast, const struct live_group *draft, struct tree *tree,
				struct node *payer)
{
	struct live_group *group = xcalloc(1, sizeof *group);
	*group = *draft;
	group->public.serial = ++mcast->serial;
	if (!mcast->free_slots.count) {
		vec_push(&mcast->free_slots, mcast->slots.count);
		vec_push(&mcast->slots, nullptr);
	}
	group->slot = mcast->free_slots.at[--mcast->free_slots.count];
	mcast->slots.at[group->slot] = group;
	HASH_ADD(hh, mcast->by_mgid, mgid, sizeof group->mgid, group);
	group->anchored = groups_anchor(&mcast->configured, group->mgid);
	group_describe(group);
	if (tree)
		mlid_take(mcast, group, tree, payer);
	if (mcast->changed)
		mcast->changed(mcast->watcher, &group->public, true);
	return group;
}

void group_collect(struct mcast *mcast, struct live_group *group)
{
	if (!group_is_spent(group))
		return;
	if (mcast->changed)
		mcast->changed(mcast->watcher, &group->public, false);
	auto members = &group->public.members;
	while (members->count)
		member_remove(mcast, group, members->count - 1);
	if (group->tree)
		mlid_release(mcast, group);
	HASH_DELETE(hh, mcast->by_mgid, group);
	mcast->slots.at[group->slot] = nullptr;
	vec_push(&mcast->free_slots, group->slot);
	vec_free(members);
	free(group);
}

/* From the end, where a port that leaves everything finds each at once. */
static struct membership *membership_find(const struct host *host, const struct live_group *group, uint64_t guid)
{
	for (size_t i = host->memberships.count; i-- > 0;)
		if (host->memberships.at[i].group == group && host->memberships.at[i].guid == guid)
			return &host->memberships.at[i];
	return nullptr;
}

struct group_member *member_find(const struct mcast *mcast, const struct live_group *group, const struct node *node,
				 uint64_t guid)
{
	const struct membership *membership = membership_find(host_of(mcast, node), group, guid);
	return membership ? &group->public.members.at[membership->place] : nullptr;
}

static void count_member(struct mcast *mcast, struct live_group *group, const struct group_member *member, int change)
{
	if (member->join_state & FULL_STATES)
		group->full_members += change;
	if (member->join_state && member->proxy) {
		mcast->hosts[member->node->id].proxied += change;
		mcast->hosts[member->asker].proxying += change;
	}
}

void member_set(struct mcast *mcast, struct live_group *group, struct group_member member)
{
	struct host *host = &mcast->hosts[member.node->id];
	auto members = &group->public.members;
	struct membership *membership = membership_find(host, group, member.guid);
	if (!membership) {
		vec_push(&host->memberships,
			 (struct membership){ group, member.guid, members->count, group->tree->index, group->pkey });
		vec_push(members, (struct group_member){});
		membership = &host->memberships.at[host->memberships.count - 1];
	}
	struct group_member *held = &members->at[membership->place];
	count_member(mcast, group, held, -1);
	count_member(mcast, group, &member, 1);
	*held = member;
	mcast->effort += MEMBER_EFFORT;
	if (!member.join_state) {
		*held = members->at[--members->count];
		membership_find(host_of(mcast, held->node), group, held->guid)->place = membership->place;
		*membership = host->memberships.at[--host->memberships.count];
	}
	tree_update(mcast, group->tree, member.node);
}

void member_remove(struct mcast *mcast, struct live_group *group, size_t place)
{
	struct group_member member = group->public.members.at[place];
	member.join_state = 0;
	member_set(mcast, group, member);
}

/* Ends the memberships of one GUID, or with 0 of all. With `keyless`, only in groups whose key the port lacks. */
static void expel(struct mcast *mcast, const struct node *node, uint64_t guid, bool keyless)
{
	const struct host *host = host_of(mcast, node);
	mcast->effort += host->memberships.count;
	/* A group that goes takes this port's aliases along, so the list may shrink by more than one. */
	for (size_t left = host->memberships.count; left; left = MIN(left - 1, host->memberships.count)) {
		struct membership membership = host->memberships.at[left - 1];
		if ((guid && membership.guid != guid) || (keyless && node_key(node, membership.pkey)))
			continue;
		member_remove(mcast, membership.group, membership.place);
		group_collect(mcast, membership.group);
	}
}

void mcast_expel(struct mcast *mcast, const struct node *node, uint64_t guid)
{
	expel(mcast, node, guid, false);
}

void member_check_keys(struct mcast *mcast, const struct node *node)
{
	expel(mcast, node, 0, true);
}

void member_retire_proxy(struct mcast *mcast, uint32_t id)
{
	for (size_t slot = 0; slot < mcast->slots.count && mcast->hosts[id].proxying; slot++) {
		if (!mcast->slots.at[slot])
			continue;
		each (member, mcast->slots.at[slot]->public.members) {
			if (member->asker == id) {
				member->asker = member->node->id;
				mcast->hosts[member->asker].proxying++;
			}
		}
	}
}

const struct group *mcast_find(const struct mcast *mcast, struct gid mgid)
{
	const struct live_group *group = group_find(mcast, mgid);
	return group ? &group->public : nullptr;
}

size_t mcast_slots(const struct mcast *mcast)
{
	return mcast->slots.count;
}

const struct group *mcast_at(const struct mcast *mcast, size_t slot)
{
	return slot < mcast->slots.count && mcast->slots.at[slot] ? &mcast->slots.at[slot]->public : nullptr;
}

uint64_t mcast_serial(const struct mcast *mcast)
{
	return mcast->serial;
}

bool mcast_has_member(const struct mcast *mcast, const struct node *node, uint64_t guid)
{
	each (membership, host_of(mcast, node)->memberships)
		if (membership->guid == guid)
			return true;
	return false;
}
