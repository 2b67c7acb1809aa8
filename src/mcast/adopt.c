/*
 * A new master finds trees and no members. The ports that a tree reaches become its heirs: they stay on it, and its
 * MLID stays taken, until they join for themselves or have had the time to.
 */
#include "mcast/state.h"

constexpr usec GRACE = 5 * 60 * SECOND;

/* A port that is not up, or has no LID, cannot have joined anything: its bit is a leftover. */
static bool may_be_member(const struct node *node)
{
	return node && node->ports->state == LINK_ACTIVE && node_held_lid(node);
}

static void heir_add(struct mcast *mcast, struct tree *tree, const struct node *node)
{
	struct host *host = &mcast->hosts[node->id];
	if (!host->inherited)
		host->inherited = xcalloc(BIT_WORDS(mcast->adopted), sizeof *host->inherited);
	bit_set(host->inherited, tree->index);
	bit_set(mcast->used, tree->index);
	vec_push(&tree->heirs, node->id);
	tree->heir_count++;
}

static void adopt_hub(struct mcast *mcast, struct hub *hub)
{
	const struct node *node = hub->node;
	unsigned positions = node_mft_positions(node);
	uint16_t members[sizeof(struct port_set) / sizeof(uint16_t)] = {}, trunks[countof(members)] = {};
	for (unsigned port = 0; node->mft.count && port < hub->ports; port++) {
		members[port / MFT_PORTS] |= may_be_member(hub->edges[port].end) << port % MFT_PORTS;
		trunks[port / MFT_PORTS] |= bit_test(hub->trunks.words, port) << port % MFT_PORTS;
	}
	for (size_t at = 0; at < node->mft.count; at++) {
		struct mft_block *block = node->mft.at[at];
		size_t position = at % positions, first = at / positions * MFT_BLOCK;
		for (size_t i = 0; block && i < MFT_BLOCK && first + i < MIN(mcast->adopted, hub->capacity); i++) {
			block->planned[i] = block->held[i] & (members[position] | trunks[position]);
			if (!block->planned[i])
				continue;
			struct tree *tree = &mcast->trees[first + i];
			if (!tree->hubs.count || tree->hubs.at[tree->hubs.count - 1] != hub)
				vec_push(&tree->hubs, hub);
			bit_set(mcast->unsound, tree->index);
			uint64_t heirs = block->held[i] & members[position];
			each_bit (bit, &heirs, MFT_PORTS)
				heir_add(mcast, tree, hub->edges[position * MFT_PORTS + bit].end);
		}
	}
}

static bool most_heirs_lack_key(const struct mcast *mcast, const struct tree *tree)
{
	size_t lacking = 0;
	each (id, tree->heirs) {
		const struct port *port = mcast->fabric->nodes.at[*id]->ports;
		lacking += port->pkeys && !port_key(port, tree->pkey);
	}
	return 2 * lacking > tree->heirs.count;
}

static void disown(struct mcast *mcast, struct tree *tree)
{
	mlid_forget(mcast, tree);
	tree->pkey = 0;
}

void mcast_adopt(struct mcast *mcast, usec now)
{
	mcast->survey_due = true;
	while (survey_some(mcast))
		mcast->effort = 0;
	mcast->grace_ends = now + GRACE;
	each (node, mcast->fabric->switches)
		mcast->adopted = MAX(mcast->adopted, (*node)->mft.count / node_mft_positions(*node) * MFT_BLOCK);
	mcast->adopted = MIN(mcast->adopted, mcast->capacity);
	each (node, mcast->fabric->switches)
		adopt_hub(mcast, host_of(mcast, *node)->hub);
	/* Another SM may have given these MLIDs out anew, since the ledger was written. */
	for (struct tree *tree = mcast->trees; tree < mcast->trees + mcast->adopted; tree++)
		if (tree->pkey && most_heirs_lack_key(mcast, tree))
			disown(mcast, tree);
}

void heir_forget(struct mcast *mcast, struct tree *tree, const struct node *node)
{
	if (!is_heir(mcast, tree, node))
		return;
	bit_clear(mcast->hosts[node->id].inherited, tree->index);
	tree->heir_count--;
	mlid_settle(mcast, tree);
}

void heir_drop(struct mcast *mcast, struct tree *tree, const struct node *node)
{
	mcast->effort += MEMBER_EFFORT;
	heir_forget(mcast, tree, node);
	tree_update(mcast, tree, node);
}

void heir_drop_all(struct mcast *mcast, const struct node *node)
{
	struct host *host = &mcast->hosts[node->id];
	each_bit (index, host->inherited, host->inherited ? mcast->adopted : 0)
		heir_drop(mcast, &mcast->trees[index], node);
	free(host->inherited);
	host->inherited = nullptr;
}

/* Null where that port is an heir no more. */
static const struct node *heir_at(const struct mcast *mcast, const struct tree *tree, size_t place)
{
	const struct node *node = mcast->fabric->nodes.at[tree->heirs.at[place]];
	return node && is_heir(mcast, tree, node) ? node : nullptr;
}

void heirs_sift(struct mcast *mcast, struct tree *tree, uint16_t pkey)
{
	for (size_t place = 0; place < tree->heirs.count; place++) {
		const struct node *node = heir_at(mcast, tree, place);
		if (node && !node_key(node, pkey))
			heir_drop(mcast, tree, node);
	}
}

static bool is_losing_a_key(const struct node *node)
{
	each_pkey (key, node->ports)
		if (!node_key(node, *key))
			return true;
	return false;
}

void heir_check_keys(struct mcast *mcast, const struct node *node)
{
	const uint64_t *inherited = host_of(mcast, node)->inherited;
	if (!inherited)
		return;
	/* A tree whose group is unknown may be in the very partition that the port loses. */
	bool is_losing = is_losing_a_key(node);
	each_bit (index, inherited, mcast->adopted) {
		mcast->effort++;
		struct tree *tree = &mcast->trees[index];
		if (tree->pkey ? !node_key(node, tree->pkey) : is_losing)
			heir_drop(mcast, tree, node);
	}
}

/* What a tree's heirs show of whether it belongs to a partition. */
struct evidence {
	bool some_hold_key, all_held_key;
	bool is_another_tenants; /* they are all in one tenant, and that is not this partition */
};

static struct evidence weigh(const struct mcast *mcast, const struct tree *tree, uint16_t pkey)
{
	struct evidence evidence = { .all_held_key = true, .is_another_tenants = true };
	uint16_t tenant = 0;
	for (size_t place = 0; place < tree->heirs.count; place++) {
		const struct node *node = heir_at(mcast, tree, place);
		if (!node)
			continue;
		tenant = tenant || !evidence.is_another_tenants ? tenant : tenant_of(mcast, node);
		evidence.some_hold_key = evidence.some_hold_key || node_key(node, pkey);
		evidence.all_held_key = evidence.all_held_key && port_key(node->ports, pkey);
		evidence.is_another_tenants = evidence.is_another_tenants && tenant != pkey && node_key(node, tenant);
	}
	return evidence;
}

bool heirs_allow(const struct mcast *mcast, const struct tree *tree, const struct mlid_need *need)
{
	if (!tree->heir_count || tree->pkey)
		return !tree->heir_count || tree->pkey == need->pkey;
	if (need->joiner && is_heir(mcast, tree, need->joiner))
		return true;
	struct evidence evidence = weigh(mcast, tree, need->pkey);
	return evidence.some_hold_key && (need->configured || !evidence.is_another_tenants);
}

static bool identify_as(struct mcast *mcast, struct tree *tree, uint16_t pkey)
{
	const struct partition *partition = policy_partition(mcast->policy, pkey);
	struct gid mgid = mgid_broadcast(pkey, UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL);
	struct tree *remembered = mlid_recall(mcast, mgid);
	if (!partition || !partition->ipoib.value || (remembered && remembered->heir_count))
		return false;
	mcast->effort += MEMBER_EFFORT * tree->heirs.count;
	struct evidence evidence = weigh(mcast, tree, pkey & PKEY_BASE);
	if (!evidence.all_held_key || evidence.is_another_tenants)
		return false;
	if (remembered)
		disown(mcast, remembered);
	mlid_memorize(mcast, mgid, tree);
	return true;
}

/*
 * OpenSM, like this SM, gives the lowest MLIDs to configured groups, and the very first to the default partition's
 * broadcast group. So the lowest tree whose heirs were all in a partition is taken for its broadcast group.
 * Any other group gets a new MLID as its members rejoin, while the old tree goes on delivering.
 */
void heirs_identify(struct mcast *mcast, struct tree *tree)
{
	const struct node *heir = tree->heir_count && !tree->memories ? heir_at(mcast, tree, 0) : nullptr;
	if (heir && !tree->index && policy_partition(mcast->policy, PKEY_DEFAULT)->ipoib.value)
		identify_as(mcast, tree, PKEY_DEFAULT);
	else if (heir)
		each (key, heir->assigned.keys)
			if ((*key & PKEY_BASE) != PKEY_DEFAULT && identify_as(mcast, tree, *key))
				break;
}

usec mcast_run(struct mcast *mcast, usec now)
{
	if (!mcast->grace_ends || now < mcast->grace_ends)
		return mcast->grace_ends ?: NEVER;
	for (mcast->effort = 0; mcast->expired < mcast->fabric->nodes.count; mcast->expired++, mcast->effort++) {
		if (!has_time(mcast))
			return now;
		const struct node *node = mcast->fabric->nodes.at[mcast->expired];
		/* A port that cannot be told to rejoin never will, and keeps what it has. */
		if (node && node_capabilities(node) & CAP_REREGISTER)
			heir_drop_all(mcast, node);
	}
	mcast->grace_ends = 0;
	each_bit (index, mcast->remembered, MLID_COUNT)
		mlid_settle(mcast, &mcast->trees[index]);
	return NEVER;
}
