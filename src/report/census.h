/* census.h - listing, counting and naming what a site has. */
#pragma once
#include "mcast/groups.h"
#include "report/json.h"
#include "report/site.h"

/* By name, with "node9" before "node10", and then by GUID. */
int nodes_compare(const struct node *a, const struct node *b);
void nodes_sort(struct node_list nodes);

enum node_role { ROLE_HOST, ROLE_SWITCH, ROLE_ROUTER, ROLE_AGGREGATION_NODE, NODE_ROLES };
extern const char *const role_names[NODE_ROLES];
extern const char *const sm_state_names[SM_MASTER + 1];

enum node_role node_role(const struct node *node);

/* Whether it is a switch's port 0, or an aggregation node. */
static inline bool node_is_in_switch(const struct node *node)
{
	return node_is_switch(node) || node_is_aggregation(node);
}

/* Whether it is this SM's port, or one with IsSM. */
static inline bool node_runs_sm(const struct site *site, const struct node *node)
{
	return node == site->fabric->local || node_capabilities(node) & CAP_IS_SM;
}

/* True for one end of each cable: a switch's for choice. */
bool port_names_cable(const struct port *port);
/* Whether the policy drains the port's cable by itself, and not along with a whole switch. */
bool cable_is_drained(const struct port *port);
/* Whether the policy disables the port, or the one at its far end. */
bool cable_is_disabled(const struct port *port);
/* "leaf1 port 7" */
struct label port_brief(const struct port *port);

extern const char *const membership_names[MEMBER_BOTH + 1];
enum member_kind membership_in(const struct assignment *assignment, uint16_t pkey);

/* The ports that hold a partition's key. One that holds both keys is a full member. */
struct members {
	struct node_list full, limited;
};

/* One for each of the policy's partitions, in its order. */
[[nodiscard]] struct members *members_gather(const struct site *site);
void members_free(const struct site *site, struct members *members);

/*
 * {count, names}, with the names folded into about `width` characters. Beside hosts, what is in switches is only
 * counted. The names are those in force, unless there is a `plan` to take them from.
 */
json_t *nodes_json(const struct plan *plan, struct node_list nodes, size_t width);

/* Visits the groups of a site's `mcast`, which may be null. */
#define each_group(group, mcast) \
	for (size_t group##_slot = 0; (mcast) && group##_slot < mcast_slots(mcast); group##_slot++) \
		for (const struct group *group = mcast_at(mcast, group##_slot); group; group = nullptr)

/* Multicast groups as they stand now, by MGID; a copy, which a reload leaves alone. */
struct group_copies {
	struct group_copy {
		struct umad_sa_mcmember_record record; /* starts with the MGID */
		bool configured;
		struct node_list members;
	} *at;
	size_t count, room;
};

/* `mcast` may be null. */
[[nodiscard]] struct group_copies groups_copy(const struct mcast *mcast);
const struct group_copy *group_copies_find(struct group_copies groups, const struct group_copy *like);
void group_copies_free(struct group_copies groups);
