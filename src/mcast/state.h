/*
 * state.h - what the files of this folder share.
 *
 *   judge.c    decides a join or a leave           install.c  follows the policy
 *   groups.c   keeps groups and their members      adopt.c    keeps another SM's trees delivering
 *   mlids.c    gives each group a tree             trees.c    lays the cables of each tree
 *   survey.c   keeps a copy of the cabling, and from its changes knows which trees to mend
 *   mcast.c    has those that take long do their work in slices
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

/* Work on many groups, ports or switches is done in slices. A unit of effort is about one cache miss. */
enum : size_t { SLICE_EFFORT = 30'000, GROUP_EFFORT = 24, MEMBER_EFFORT = 4, HUB_EFFORT = 8 };

typedef vec(struct hub *) hub_list;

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
	bool anchored; /* it is an IPoIB group, and its broadcast group is configured */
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
	uint16_t tenant; /* the P_Key of that host's tenant, or 0 */
	uint32_t heir_count;
	vec(uint32_t) heirs; /* ids of the ports that it reached when it was adopted, some of them heirs no more */
	vec(struct live_group *) groups;
	hub_list hubs; /* those whose planned mask is not empty */
	struct memory *memories;
	struct node *payer; /* whose sa.limits.mlids it counts against, or null */
	struct gid share_key;
	UT_hash_handle hh;
};

struct port_set {
	uint64_t words[BIT_WORDS(256)];
};

/* A step of a search is unruly if it leads down, or to a switch that is adrift. */
enum edge_cost : uint8_t { EDGE_GOOD, EDGE_UNRULY, EDGE_AVOIDED, EDGE_DOUBTFUL, EDGE_COSTS };

/* What a switch port leads to: another switch, an end port (itself, for port 0), or nothing. */
struct edge {
	struct hub *peer;
	const struct node *end;
	uint8_t peer_port, mtu;
	enum edge_cost cost;
};

/* A switch, as last surveyed. */
struct hub {
	struct node *node;
	unsigned capacity, ports; /* MLIDs; edges */
	unsigned depth; /* its place in the order of the unicast routes */
	bool adrift; /* it has lost its last way up to the top of that order */
	bool frozen; /* it takes no writes, so it goes on forwarding by what it holds */

	/* Scratch for a search, which holds while `visited` equals mcast->searches. */
	uint8_t way_back;
	uint64_t visited;
	struct hub *source;
	/* And for a mending, while `enlisted` equals mcast->mendings. */
	uint64_t enlisted;
	struct hub *merged_into;
	struct port_set cables, kept;

	struct port_set trunks;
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

/* What a new plan has left to do. */
struct backlog {
	size_t identified, identifiable; /* trees, for heirs_identify */
	size_t slots, entries; /* how many groups are left to revise, and to provide */
	size_t recalled, waiting; /* groups, for the log */
	struct gid last_recalled;
};

struct mcast {
	struct fabric *fabric;
	struct ledger *ledger;
	struct log *log;
	const struct policy *policy;
	size_t effort; /* of this slice */

	/* groups.c */
	struct live_group *by_mgid;
	vec(struct live_group *) slots;
	vec(uint32_t) free_slots;
	uint64_t serial;
	uint32_t next_invented; /* numbers the MGIDs that the SA makes up */
	void (*changed)(void *watcher, const struct group *group, bool created);
	void *watcher;

	/* install.c */
	struct configured_groups configured;
	unsigned provided_for; /* the capacity when those were last given MLIDs */
	struct backlog backlog;
	uint64_t unchecked[BIT_WORDS(MAX_NODES)]; /* ports that may have lost a key */

	/* survey.c */
	hub_list frozen;
	bool survey_due, rewired; /* the second: a trunk has changed */
	size_t unsurveyed; /* switches */
	bool ordered; /* the unicast routes keep to the hubs' depths */
	unsigned capacity; /* the smallest MulticastFDBCap */

	/* adopt.c */
	unsigned adopted; /* no tree from this one on has an heir */
	size_t expired; /* how many nodes, by id, have been seen to since the grace ended */
	usec grace_ends; /* NEVER before adopting, and 0 afterwards */

	/* trees.c */
	uint64_t unsound[BIT_WORDS(MLID_COUNT)];
	vec(struct step) steps[EDGE_COSTS];
	hub_list mending;
	uint64_t searches, mendings;
	bool shuns_adrift, went_down; /* of the mending under way */

	/* mlids.c */
	struct memory *memories;
	struct tree *shared_trees;
	unsigned asked_for; /* how many trees are */
	uint16_t asked_by_tenant[PKEY_BASE + 1];
	uint64_t used[BIT_WORDS(MLID_COUNT)], remembered[BIT_WORDS(MLID_COUNT)];

	struct tree *trees; /* MLID_COUNT of them */
	struct host hosts[MAX_NODES]; /* by node id */
};

static inline const struct host *host_of(const struct mcast *mcast, const struct node *node)
{
	return &mcast->hosts[node->id];
}

static inline bool has_time(const struct mcast *mcast)
{
	return mcast->effort < SLICE_EFFORT;
}

static inline void hubs_remove(hub_list *hubs, const struct hub *hub)
{
	for (size_t i = hubs->count; i-- > 0;) {
		if (hubs->at[i] == hub) {
			hubs->at[i] = hubs->at[--hubs->count];
			return;
		}
	}
}

static inline bool is_heir(const struct mcast *mcast, const struct tree *tree, const struct node *node)
{
	const uint64_t *inherited = host_of(mcast, node)->inherited;
	return inherited && tree->index < mcast->adopted && bit_test(inherited, tree->index);
}

static inline bool group_is_spent(const struct live_group *group)
{
	return !group->public.configured && !group->full_members;
}

/* survey.c */

/* Brings hubs up to date while there is time, and returns whether any are left. */
bool survey_some(struct mcast *mcast);
/* The same for one node's seat. */
void survey_seat(struct mcast *mcast, const struct node *node);
void survey_forget(struct mcast *mcast, struct host *host);

/* install.c */

/* Works off the backlog while there is time. */
void install_some(struct mcast *mcast);
/* Brings the group with this MGID in line with the policy now, if that is still to do. */
void install_hurry(struct mcast *mcast, struct gid mgid);

/* trees.c */

/* Returns whether that is a change. The hub may be null. */
bool tree_plan_port(struct mcast *mcast, struct tree *tree, struct hub *hub, unsigned port, bool on);
void tree_tap(struct mcast *mcast, struct tree *tree, const struct host *host, bool on);
void tree_mend(struct mcast *mcast, struct tree *tree);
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

/* How many of them hosts' own groups can have. */
unsigned mlids_for_hosts(const struct mcast *mcast);
/* The P_Key of the tenant that a port is in, or 0. */
uint16_t tenant_of(const struct mcast *mcast, const struct node *node);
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
void heir_drop_all(struct mcast *mcast, const struct node *node);
/* Drops the heirs that lack this key, which with 0 is all of them. */
void heirs_sift(struct mcast *mcast, struct tree *tree, uint16_t pkey);
/* Drops what a port has inherited and its keys no longer allow. */
void heir_check_keys(struct mcast *mcast, const struct node *node);
/* Whether the tree may go on with its heirs as this group's, when a ledger says that it was. */
bool heirs_allow(const struct mcast *mcast, const struct tree *tree, const struct mlid_need *need);
/* Where the ledger does not say, works out whether an inherited tree is a broadcast group's. */
void heirs_identify(struct mcast *mcast, struct tree *tree);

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
/* Destroys a group if it is spent. */
void group_collect(struct mcast *mcast, struct live_group *group);

struct group_member *member_find(const struct mcast *mcast, const struct live_group *group, const struct node *node,
				 uint64_t guid);
/* Adds or changes a member, or with JoinState 0 removes it. */
void member_set(struct mcast *mcast, struct live_group *group, struct group_member member);
void member_remove(struct mcast *mcast, struct live_group *group, size_t place);
/* What a proxy joined outlives it. */
void member_retire_proxy(struct mcast *mcast, uint32_t id);
/* Takes a port out of the groups whose key it lacks. */
void member_check_keys(struct mcast *mcast, const struct node *node);
