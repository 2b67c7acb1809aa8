/*
 * state.h - what the files of this folder share.
 *
 *   judge.c    decides a join or a leave           install.c  follows the policy
 *   groups.c   keeps groups and their members      adopt.c    keeps another SM's trees delivering
 *   mlids.c    gives each group a tree             trees.c    grows, prunes and mends the trees
 *   survey.c   keeps a copy of the cabling, and from its changes knows which trees to mend
 */
#pragma once
#include "base/bits.h"
#include "mcast/groups.h"
#include "mcast/values.h"

#include <uthash.h>

constexpr unsigned MLID_COUNT = MLID_MAX - MLID_FIRST + 1;
constexpr uint8_t JOIN_STATE_BITS = 0xF;
/* The join states that create a group and keep it alive. */
constexpr uint8_t FULL_STATES = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER;

struct field_values {
	uint32_t of[GROUP_FIELDS];
};

struct live_group {
	struct group public;
	struct gid mgid;
	uint16_t pkey; /* base */
	struct field_values values;
	unsigned chosen; /* a bit for each field that its creator chose; the others follow the policy */
	const struct multicast_group *entry; /* in mcast->configured, or null */
	struct tree *tree; /* null only while a configured group has no member, and MLIDs are short */
	uint32_t slot, place; /* in mcast->slots, and in its tree's groups */
	uint32_t full_members;
	UT_hash_handle hh;
};

/* An MGID that had an MLID before this SM took over. */
struct memory {
	struct gid mgid;
	struct tree *tree;
	struct memory *next; /* of the same tree */
	UT_hash_handle hh;
};

/* One MLID. The branches themselves are in the switches' planned masks. */
struct tree {
	uint16_t index; /* MLID - MLID_FIRST */
	uint16_t pkey; /* of its groups; 0 while it is inherited and they are unknown */
	uint8_t mtu;
	bool detours; /* it is in pieces, or uses what trees avoid, so any change of cabling may improve it */
	bool shared; /* new solicited-node groups with `share_key` come here */
	bool asked_for; /* by a host, for a group that is not configured */
	uint32_t taps; /* bits that face end ports */
	uint32_t heir_count;
	vec(uint32_t) heirs; /* ids of the ports that it reached when it was adopted, some of them heirs no more */
	vec(struct live_group *) groups;
	vec(struct hub *) hubs; /* those whose planned mask is not empty */
	struct memory *memories;
	struct node *payer; /* whose sa.limits.mlids it counts against, or null */
	struct gid share_key;
	UT_hash_handle hh;
};

struct port_set {
	uint64_t words[BIT_WORDS(256)];
};

enum edge_cost : uint8_t { EDGE_GOOD, EDGE_AVOIDED, EDGE_DOUBTFUL, EDGE_COSTS };

/* What a switch port leads to: another switch, an end port (itself, for port 0), or nothing. */
struct edge {
	struct hub *peer;
	struct node *end;
	uint8_t peer_port, mtu;
	enum edge_cost cost;
};

/* A switch, as last surveyed. */
struct hub {
	struct node *node;
	unsigned capacity, ports; /* MLIDs; edges */
	bool frozen; /* it takes no writes, so it goes on forwarding by what it holds */

	/* Scratch for searching and mending. A mark holds while it equals mcast->mark. */
	uint64_t visited, goal, beside_goal, enlisted;
	struct hub *piece, *merged_into;
	uint8_t way_back;
	struct port_set kept;

	struct edge edges[];
};

struct membership {
	struct live_group *group;
	uint64_t guid;
	uint32_t place; /* in the group's members */
	uint16_t tree, pkey; /* the group's, so that looking through a port's memberships touches no group */
};

/* What is known of one node. */
struct host {
	struct hub *hub; /* if it is a switch */
	struct hub *seat; /* the switch that delivers to it, or null */
	uint8_t seat_port;
	vec(struct membership) memberships;
	uint32_t proxied, proxying; /* memberships that proxies made for it, and that it made for others */
	uint32_t mlids_paid;
	uint64_t *inherited; /* the trees that it is an heir of: mcast->adopted bits, or null */
};

/* Reaching `hub` by its port `way_back`. */
struct step {
	struct hub *hub;
	uint8_t way_back;
};

struct mcast {
	struct fabric *fabric;
	struct ledger *ledger;
	struct log *log;
	const struct policy *policy;
	struct configured_groups configured;
	unsigned provided_for; /* the capacity when those were last given MLIDs */
	void (*changed)(void *watcher, const struct group *group, bool created);
	void *watcher;

	struct live_group *by_mgid;
	vec(struct live_group *) slots;
	vec(uint32_t) free_slots;
	uint32_t next_invented; /* numbers the MGIDs that the SA makes up */

	list(struct host) hosts; /* by node id */
	vec(struct hub *) frozen;
	bool survey_due;
	unsigned capacity; /* the smallest MulticastFDBCap */

	struct memory *memories;
	unsigned adopted; /* no tree from this one on has an heir */
	size_t expired; /* how many nodes, by id, have been seen to since the grace ended */
	usec grace_ends; /* NEVER before adopting, and 0 afterwards */

	vec(struct step) steps[EDGE_COSTS];
	vec(struct hub *) mending;
	uint64_t mark;
	size_t effort; /* ports and members looked at, which slices the mending */

	struct tree *shared_trees;
	unsigned asked_for; /* how many trees are */
	uint64_t used[BIT_WORDS(MLID_COUNT)], remembered[BIT_WORDS(MLID_COUNT)], unsound[BIT_WORDS(MLID_COUNT)];
	struct tree *trees; /* MLID_COUNT of them */
};

/* A node that is newer than the survey has nothing. */
static inline const struct host *host_of(const struct mcast *mcast, const struct node *node)
{
	static const struct host stranger;
	return node->id < mcast->hosts.count ? &mcast->hosts.at[node->id] : &stranger;
}

static inline bool is_heir(const struct mcast *mcast, const struct tree *tree, const struct node *node)
{
	const uint64_t *inherited = host_of(mcast, node)->inherited;
	return inherited && tree->index < mcast->adopted && bit_test(inherited, tree->index);
}

static inline bool group_is_spent(const struct live_group *group)
{
	return !group->entry && !group->full_members;
}

/* survey.c */

/* Brings hubs and seats up to date, if the cabling has changed or `newcomer`, which may be null, has moved. */
void survey(struct mcast *mcast, const struct node *newcomer);
void survey_forget(struct mcast *mcast, struct node *node);

/* trees.c */

/* Notes that the tree has no bit on this switch any more. */
void tree_lose_hub(struct tree *tree, const struct hub *hub);
/* Puts a port on the tree or takes it off, as its memberships and inheritance now have it. */
void tree_update(struct mcast *mcast, struct tree *tree, const struct node *node);

/* mlids.c */

/* What a group wants an MLID for. */
struct mlid_need {
	struct gid mgid;
	uint16_t pkey;
	bool configured;
	const struct node *joiner; /* null where the group can do without, and so takes nothing from others */
};

/* Null if there is none to be had. */
struct tree *mlid_choose(const struct mcast *mcast, const struct mlid_need *need);
/* Whether taking that tree would allocate an MLID, rather than share or recover one. */
bool mlid_is_new(const struct mcast *mcast, const struct tree *tree, struct gid mgid);
void mlid_take(struct mcast *mcast, struct live_group *group, struct tree *tree, struct node *payer);
void mlid_release(struct mcast *mcast, struct live_group *group);
/* Called when a tree has lost a group or an heir, or the grace has ended. */
void mlid_settle(struct mcast *mcast, struct tree *tree);
/* The tree that this MGID had, or null. */
struct tree *mlid_recall(const struct mcast *mcast, struct gid mgid);
void mlid_memorize(struct mcast *mcast, struct gid mgid, struct tree *tree);
void mlid_forget(struct mcast *mcast, struct tree *tree);

/* adopt.c */

/* The first leaves the masks to the caller. */
void heir_forget(struct mcast *mcast, struct tree *tree, const struct node *node);
void heir_drop(struct mcast *mcast, struct tree *tree, const struct node *node);
void heir_forget_all(struct mcast *mcast, const struct node *node);
/* Drops the heirs that lack this key, which with 0 is all of them. */
void heirs_sift(struct mcast *mcast, struct tree *tree, uint16_t pkey);
/* Drops what a port has inherited and its keys no longer allow. */
void heir_check_keys(struct mcast *mcast, const struct node *node);
/* Whether the tree may go on with its heirs as this group's, when a ledger says that it was. */
bool heirs_allow(const struct mcast *mcast, const struct tree *tree, const struct mlid_need *need);
/* With no ledger to go by, works out which inherited trees are broadcast groups'. */
void heirs_identify(struct mcast *mcast);

/* groups.c */

struct live_group *group_find(const struct mcast *mcast, struct gid mgid);
/* A group as the policy would have it. */
struct live_group group_draft(const struct policy *policy, struct gid mgid, uint16_t pkey,
			      const struct multicast_group *entry);
/* Fills in the public record from the rest. */
void group_describe(struct live_group *group);
/* The tree may be null. */
struct live_group *group_create(struct mcast *mcast, const struct live_group *draft, struct tree *tree,
				struct node *payer);
void group_destroy(struct mcast *mcast, struct live_group *group);
/* Destroys a group if it is spent. */
void group_collect(struct mcast *mcast, struct live_group *group);

struct group_member *member_find(const struct mcast *mcast, const struct live_group *group, const struct node *node,
				 uint64_t guid);
/* Adds or changes a member, or with JoinState 0 removes it. The node must have been surveyed. */
void member_set(struct mcast *mcast, struct live_group *group, struct group_member member);
void member_remove(struct mcast *mcast, struct live_group *group, size_t place);
/* Takes a port out of the groups whose key it lacks. */
void member_check_keys(struct mcast *mcast, const struct node *node);
