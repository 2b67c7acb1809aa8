/* census.h - listing and counting what a site has. */
#pragma once
#include "report/site.h"

struct node_list {
	const struct node **at; /* to be freed */
	size_t count, room;
};

/* For qsort over pointers to nodes: by name, with "node9" before "node10", and then by GUID. */
int nodes_compare(const void *left, const void *right);
[[nodiscard]] struct node_list nodes_in_order(const struct fabric *fabric);

enum node_role { ROLE_HOST, ROLE_SWITCH, ROLE_ROUTER, ROLE_AGGREGATION_NODE, NODE_ROLES };
extern const char *const role_names[NODE_ROLES];
extern const char *const sm_state_names[SM_MASTER + 1];

enum node_role node_role(const struct node *node);
/* Whether it is this SM's port, or one with IsSM. */
bool node_runs_sm(const struct site *site, const struct node *node);
/* True for one end of each cable: a switch's for choice. */
bool port_names_cable(const struct port *port);

struct census {
	size_t nodes[NODE_ROLES], cables, groups, memberships;
};

struct census census_take(const struct site *site);

/* The ports that hold a partition's key, in nodes_in_order. One that holds both keys is a full member. */
struct members {
	struct node_list full, limited;
};

/* One for each of the policy's partitions, in its order. */
[[nodiscard]] struct members *members_gather(const struct site *site);
void members_free(const struct site *site, struct members *members);

/* SHA-256 of the policy's file or, if it has several, of their digests in order, one to a line. */
struct label policy_digest(const struct policy *policy);
