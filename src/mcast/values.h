/*
 * values.h - what a policy says about one multicast group, and where it says so.
 *
 * All of this is pure, so `check`, `plan` and `explain` see what the daemon will do. Results point into the policy.
 */
#pragma once
#include "policy/policy.h"
#include "policy/syntax.h"
#include "topology/fabric.h"
#include "wire/mgid.h"

#include <infiniband/umad_sa_mcm.h>

enum group_field {
	GROUP_MTU,
	GROUP_RATE,
	GROUP_QKEY,
	GROUP_PACKET_LIFE,
	GROUP_SL,
	GROUP_TCLASS,
	GROUP_FLOW_LABEL,
	GROUP_HOP_LIMIT,
	GROUP_FIELDS
};

struct group_terms {
	struct setting values[GROUP_FIELDS]; /* wire codes, each with the line that gave it */
	enum { FROM_ENTRY, FROM_RULE, FROM_PARTITION, FROM_QOS, FROM_DEFAULTS } origins[GROUP_FIELDS];
	struct required_components required;
	const struct partition *partition; /* null if the policy has none with this P_Key */
	const struct multicast_rule *rule; /* the first that matches, or null */
	bool denied;
};

/*
 * Values come from the group's own entry, which may be null, then a rule, its partition, and the defaults. IPoIB
 * groups skip the first two. They bind configured and IPoIB groups; in others they fill in what the creator leaves out.
 */
struct group_terms group_resolve(const struct policy *policy, struct gid mgid, uint16_t pkey,
				 const struct multicast_group *entry);

/* The groups that exist without members: broadcast groups, the default partition's first, and `multicast.groups`. */
struct configured_groups {
	struct multicast_group *at; /* to be freed */
	size_t count;
	uint16_t broadcast_scopes[PKEY_BASE + 1]; /* by P_Key: a bit for the scope of each broadcast group among them */
};
[[nodiscard]] struct configured_groups groups_configured(const struct policy *policy);
/* Whether it is an IPoIB group whose broadcast group is among them. */
bool groups_anchor(const struct configured_groups *groups, struct gid mgid);

/* A wire code from a record, without its selector. */
uint32_t group_field_get(const struct umad_sa_mcmember_record *record, enum group_field field);
/* What a request with this component mask asks of a field. */
struct bound group_field_asked(const struct umad_sa_mcmember_record *record, uint64_t mask, enum group_field field);
/* The valid code nearest to `value` that is within a bound, or -1. */
int64_t group_field_nearest(struct bound bound, enum group_field field, uint32_t value);
bool group_is_within(const struct umad_sa_mcmember_record *record, struct bound bound, enum group_field field);
/* "mtu"; "2048 bytes"; "partitions.hpc.multicast.mtu". */
const char *group_field_name(enum group_field field);
struct label group_value_label(enum group_field field, uint32_t value);
struct label group_value_key(const struct group_terms *terms, enum group_field field);

/* GROUP_MTU or GROUP_RATE if the port's link falls short of these codes, and else GROUP_FIELDS. */
enum group_field group_beyond_link(const struct port *port, uint8_t mtu, uint8_t rate);
