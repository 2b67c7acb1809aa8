/*
 * sieve.h - finds the first of many rules that matches, without trying each.
 *
 * A rule's scope is a set of numbers on each of a few sides. So is a question: a request has one number on each side
 * that it carries, and a rule may be asked too, to learn which earlier one hides it. Scopes are kept in a k-d tree, so
 * the cost of a search grows far more slowly than the number of rules.
 */
#pragma once
#include "policy/policy.h"

/* Those of QoS rules. Multicast rules have the first, and then the pieces of an MGID. */
enum side { SIDE_PKEY, SIDE_SERVICE_ID, SIDE_QOS_CLASS, SIDE_SOURCE, SIDE_DESTINATION, SIDES };

struct scope {
	/* As ranges_merged gives them. An empty side is open: it takes anything, and only an open one takes it. */
	struct ranges sides[SIDES];
	bool left_out; /* no search finds this rule */
};

struct sieve {
	const struct scope *scopes; /* by rule */
	size_t count;
	list(struct sieve_node) nodes;
};

/* Sorts the ranges in place, and joins those that touch. */
struct ranges ranges_merged(struct ranges ranges);

/* It borrows the scopes, and lasts as long as the arena. */
const struct sieve *sieve_build(struct arena *arena, const struct scope *scopes, size_t count);
/*
 * The first rule whose scope holds all of `asked`, or else the count. `among` may be null. Where it has a set of bits
 * for a side, a rule that is not open there must have one number, which is asked to be in that set.
 */
size_t sieve_first(const struct sieve *sieve, const struct scope *asked, const uint64_t *const among[SIDES]);

/* Gives a valid policy its sieves. A QoS rule's source and destination are the numbers that qos_end_bit gives. */
void policy_sift(struct policy *policy);
/* The first rule for a group with this MGID and P_Key, or null. */
const struct multicast_rule *policy_multicast_rule(const struct policy *policy, struct gid mgid, uint16_t pkey);

/* Where a port's `qos_ends` says that it is at this end of a rule: all sources come first, and then destinations. */
static inline size_t qos_end_bit(const struct policy *policy, size_t rule, enum side end)
{
	return (end - SIDE_SOURCE) * policy->qos.rules.count + rule;
}
