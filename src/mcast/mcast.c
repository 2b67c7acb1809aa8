/* The life of the whole, and the order in which it catches up with a change. */
#include "mcast/state.h"

struct mcast *mcast_new(struct fabric *fabric, struct ledger *ledger, struct log *log)
{
	struct mcast *mcast = xcalloc(1, sizeof *mcast);
	mcast->fabric = fabric;
	mcast->ledger = ledger;
	mcast->log = log;
	mcast->survey_due = true;
	mcast->grace_ends = NEVER;
	mcast->trees = xcalloc(MLID_COUNT, sizeof *mcast->trees);
	for (unsigned index = 0; index < MLID_COUNT; index++)
		mcast->trees[index].index = index;
	if (ledger)
		each (saved, ledger->groups)
			if (saved->mlid >= MLID_FIRST && saved->mlid <= MLID_MAX)
				mlid_memorize(mcast, saved->mgid, &mcast->trees[saved->mlid - MLID_FIRST]);
	return mcast;
}

static void host_free(struct host *host)
{
	vec_free(&host->memberships);
	free(host->inherited);
	free(host->hub);
	*host = (struct host){};
}

void mcast_free(struct mcast *mcast)
{
	if (!mcast)
		return;
	HASH_CLEAR(hh, mcast->by_mgid);
	HASH_CLEAR(hh, mcast->shared_trees);
	each (group, mcast->slots) {
		if (*group)
			vec_free(&(*group)->public.members);
		free(*group);
	}
	for (struct tree *tree = mcast->trees; tree < mcast->trees + MLID_COUNT; tree++) {
		mlid_forget(mcast, tree);
		vec_free(&tree->groups);
		vec_free(&tree->heirs);
		vec_free(&tree->hubs);
	}
	for (size_t id = 0; id < mcast->fabric->nodes.count; id++)
		host_free(&mcast->hosts[id]);
	for (enum edge_cost cost = 0; cost < EDGE_COSTS; cost++)
		vec_free(&mcast->steps[cost]);
	vec_free(&mcast->slots);
	vec_free(&mcast->free_slots);
	vec_free(&mcast->frozen);
	vec_free(&mcast->mending);
	free(mcast->trees);
	free(mcast->configured.at);
	free(mcast);
}

void mcast_watch(struct mcast *mcast, void (*changed)(void *watcher, const struct group *group, bool created),
		 void *watcher)
{
	mcast->changed = changed;
	mcast->watcher = watcher;
}

void mcast_node_gone(struct mcast *mcast, struct node *node)
{
	struct host *host = &mcast->hosts[node->id];
	survey_forget(mcast, host);
	mcast_expel(mcast, node, 0);
	member_retire_proxy(mcast, node->id);
	each_bit (index, mcast->used, host->mlids_paid ? MLID_COUNT : 0)
		if (mcast->trees[index].payer == node)
			mcast->trees[index].payer = nullptr;
	host_free(host);
}

bool mcast_mend(struct mcast *mcast)
{
	mcast->effort = 0;
	if (survey_some(mcast))
		return true;
	install_some(mcast);
	each_bit (index, mcast->unsound, MLID_COUNT) {
		if (!has_time(mcast))
			break;
		tree_mend(mcast, &mcast->trees[index]);
	}
	return !has_time(mcast);
}

void mcast_install(struct mcast *mcast, const struct policy *policy)
{
	mcast_follow_plan(mcast, policy);
	mcast_topology_changed(mcast);
	while (mcast_mend(mcast))
		continue;
}
