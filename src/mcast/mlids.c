/* Which group has which MLID, now and as the ledger remembers it. */
#include "mcast/state.h"

/* With more configured groups than MLIDs, hosts' own groups may still come to one in this many. */
constexpr unsigned HOSTS_PART = 4;

uint16_t tenant_of(const struct mcast *mcast, const struct node *node)
{
	const struct partition *partition = policy_partition(mcast->policy, node->assigned.first_key);
	return partition && partition->tenant.value ? partition->pkey.value : 0;
}

unsigned mlids_for_hosts(const struct mcast *mcast)
{
	return MAX(mcast->capacity / HOSTS_PART, mcast->capacity - MIN(mcast->capacity, mcast->configured.count));
}

bool mcast_share_key(const struct policy *policy, struct gid mgid, struct gid *key)
{
	*key = gid_make(gid_prefix(mgid), gid_guid(mgid) >> 24 << 24);
	return policy->multicast.share_solicited_node.value && mgid_is_solicited(mgid) && mgid_pkey(mgid);
}

static bool can_share(const struct mcast *mcast, const struct tree *tree, struct gid mgid)
{
	struct gid ours, theirs;
	return tree->groups.count && mcast_share_key(mcast->policy, mgid, &ours) &&
	       mcast_share_key(mcast->policy, tree->groups.at[0]->mgid, &theirs) && gids_equal(ours, theirs);
}

static struct tree *shared_tree(const struct mcast *mcast, struct gid key)
{
	struct tree *tree;
	HASH_FIND(hh, mcast->shared_trees, &key, sizeof key, tree);
	return tree;
}

static struct tree *recall_exactly(const struct mcast *mcast, struct gid mgid)
{
	struct memory *memory;
	HASH_FIND(hh, mcast->memories, &mgid, sizeof mgid, memory);
	return memory ? memory->tree : nullptr;
}

struct tree *mlid_recall(const struct mcast *mcast, struct gid mgid)
{
	struct gid key;
	struct tree *tree = recall_exactly(mcast, mgid);
	return !tree && mcast_share_key(mcast->policy, mgid, &key) ? recall_exactly(mcast, key) : tree;
}

void mlid_memorize(struct mcast *mcast, struct gid mgid, struct tree *tree)
{
	if (recall_exactly(mcast, mgid))
		return;
	struct memory *memory = xcalloc(1, sizeof *memory);
	*memory = (struct memory){ .mgid = mgid, .tree = tree, .next = tree->memories };
	tree->memories = memory;
	HASH_ADD(hh, mcast->memories, mgid, sizeof mgid, memory);
	bit_set(mcast->remembered, tree->index);
	if (!tree->pkey && mgid_is_ipoib(mgid))
		tree->pkey = mgid_pkey(mgid);
}

static void note_change(const struct mcast *mcast)
{
	if (mcast->ledger)
		mcast->ledger->dirty = true;
}

void mlid_forget(struct mcast *mcast, struct tree *tree)
{
	while (tree->memories && mcast->memories) {
		struct memory *memory = tree->memories;
		tree->memories = memory->next;
		HASH_DELETE(hh, mcast->memories, memory);
		free(memory);
	}
	bit_clear(mcast->remembered, tree->index);
}

void mlid_settle(struct mcast *mcast, struct tree *tree)
{
	if (tree->heir_count)
		return;
	vec_free(&tree->heirs);
	if (tree->memories && !mcast->grace_ends) {
		mlid_forget(mcast, tree);
		note_change(mcast);
	}
	if (!tree->groups.count)
		bit_clear(mcast->used, tree->index);
}

/* An index, which may be past the capacity. */
static size_t lowest_vacant(const struct mcast *mcast)
{
	for (size_t word = 0; word < countof(mcast->used); word++) {
		uint64_t vacant = ~(mcast->used[word] | mcast->remembered[word]);
		if (vacant)
			return word * 64 + __builtin_ctzll(vacant);
	}
	return MLID_COUNT;
}

/* How little is lost by taking this tree for another group, when none is vacant. 0 means that it cannot be taken. */
static unsigned spareness(const struct mcast *mcast, const struct tree *tree, const struct mlid_need *need)
{
	if (!tree->groups.count && !tree->heir_count)
		return 3;
	/* Tables full of garbage must not hold every MLID for good. The heirs are put out first. */
	if (!tree->groups.count)
		return tree->memories ? 0 : 1;
	bool is_idle = !tree->heir_count && tree->groups.count == 1 && !tree->groups.at[0]->public.members.count;
	return is_idle && (need->configured || mcast->asked_for < mcast->capacity / HOSTS_PART) ? 2 : 0;
}

static struct tree *most_spare(const struct mcast *mcast, const struct mlid_need *need)
{
	struct tree *chosen = nullptr;
	unsigned best = 0;
	for (unsigned index = mcast->capacity; index-- > 0;) {
		unsigned spare = spareness(mcast, &mcast->trees[index], need);
		if (spare > best) {
			best = spare;
			chosen = &mcast->trees[index];
		}
	}
	return chosen;
}

struct tree *mlid_choose(const struct mcast *mcast, const struct mlid_need *need)
{
	struct tree *tree = mlid_recall(mcast, need->mgid);
	if (tree && tree->index < mcast->capacity &&
	    (tree->groups.count ? can_share(mcast, tree, need->mgid) : heirs_allow(mcast, tree, need)))
		return tree;
	struct gid key;
	if (mcast_share_key(mcast->policy, need->mgid, &key) && (tree = shared_tree(mcast, key)))
		return tree;
	size_t vacant = lowest_vacant(mcast);
	if (vacant < mcast->capacity)
		return &mcast->trees[vacant];
	return need->joiner ? most_spare(mcast, need) : nullptr;
}

bool mlid_is_new(const struct mcast *mcast, const struct tree *tree, struct gid mgid)
{
	return !can_share(mcast, tree, mgid) && !(tree->heir_count && mlid_recall(mcast, mgid) == tree);
}

void mlid_take(struct mcast *mcast, struct live_group *group, struct tree *tree, struct node *payer)
{
	if (mlid_is_new(mcast, tree, group->mgid)) {
		if (tree->groups.count)
			mlid_release(mcast, tree->groups.at[0]);
		mlid_forget(mcast, tree);
		heirs_sift(mcast, tree, 0);
		tree->payer = payer;
		if (payer)
			mcast->hosts[payer->id].mlids_paid++;
	}
	group->place = tree->groups.count;
	vec_push(&tree->groups, group);
	group->tree = tree;
	group_describe(group);
	if (!tree->shared)
		note_change(mcast);
	if (tree->groups.count > 1)
		return;

	bit_set(mcast->used, tree->index);
	if (tree->pkey != group->pkey)
		heirs_sift(mcast, tree, group->pkey);
	tree->pkey = group->pkey;
	tree->mtu = group->values.of[GROUP_MTU];
	tree->asked_for = !group->entry;
	tree->tenant = payer ? tenant_of(mcast, payer) : 0;
	mcast->asked_for += tree->asked_for;
	mcast->asked_by_tenant[tree->tenant]++;
	tree->shared =
		mcast_share_key(mcast->policy, group->mgid, &tree->share_key) && !shared_tree(mcast, tree->share_key);
	if (tree->shared)
		HASH_ADD(hh, mcast->shared_trees, share_key, sizeof tree->share_key, tree);
}

void mlid_release(struct mcast *mcast, struct live_group *group)
{
	struct tree *tree = group->tree;
	struct live_group *last = tree->groups.at[--tree->groups.count];
	last->place = group->place;
	tree->groups.at[last->place] = last;
	group->tree = nullptr;
	group_describe(group);
	if (!tree->shared || !tree->groups.count)
		note_change(mcast);
	if (tree->groups.count)
		return;

	if (tree->shared)
		HASH_DELETE(hh, mcast->shared_trees, tree);
	if (tree->payer)
		mcast->hosts[tree->payer->id].mlids_paid--;
	mcast->asked_for -= tree->asked_for;
	mcast->asked_by_tenant[tree->tenant]--;
	tree->shared = false;
	tree->payer = nullptr;
	vec_free(&tree->groups);
	mlid_settle(mcast, tree);
}

uint16_t mcast_top(const struct mcast *mcast)
{
	for (size_t word = countof(mcast->used); word-- > 0;)
		if (mcast->used[word])
			return MLID_FIRST + word * 64 + 63 - __builtin_clzll(mcast->used[word]);
	return MLID_FIRST - 1;
}

/* A shared MLID is saved once, under its key, so that hosts coming and going do not keep the disk busy. */
void mcast_remember(const struct mcast *mcast)
{
	if (!mcast->ledger)
		return;
	auto saved = &mcast->ledger->groups;
	saved->count = 0;
	for (const struct tree *tree = mcast->trees; tree < mcast->trees + MLID_COUNT; tree++) {
		uint16_t mlid = MLID_FIRST + tree->index;
		for (size_t i = 0; i < (tree->shared ? 1 : tree->groups.count); i++)
			vec_push(saved, (struct ledger_group){
						tree->shared ? tree->share_key : tree->groups.at[i]->mgid, mlid });
		for (const struct memory *memory = tree->memories; memory && !tree->shared; memory = memory->next)
			if (!group_find(mcast, memory->mgid))
				vec_push(saved, (struct ledger_group){ memory->mgid, mlid });
	}
}
