/*
 * select.h - which ports a policy's selectors name.
 *
 * A selection answers for a fixed array of subjects, which it borrows. It indexes them once for each kind of selector
 * that is asked about and evaluates each port group once, so a selector costs about as much as what it matches.
 * Where a regular expression gives up, the port is left out: under `except`, it counts as a match.
 */
#pragma once
#include "policy/policy.h"
#include "topology/fabric.h"

/* An end port under one name. One of kind SELECT_GUIDS is a gap in the array, which nothing selects. */
struct subject {
	enum selector_kind kind; /* SELECT_HOSTS, SELECT_SWITCHES, SELECT_ROUTERS or SELECT_AGGREGATION_NODES */
	bool is_sm;
	uint64_t guid;
	const char *name;
	const struct port *facing; /* the switch port that a host is cabled to, or null */
	const char *switch_name;
};

/* Indexes into the subjects, without repeats, in no particular order. */
struct picks {
	uint32_t *at;
	size_t count;
};

/* Selectors of GUIDs or names that matched nothing, and those whose pattern gave up; perhaps with repeats. */
struct misses {
	vec(const struct selector *) unmatched, gave_up;
};

enum selector_kind subject_kind(enum node_type type, bool is_aggregation);
/* A node as the plan in force names it. The fabric may be null, for one with no local SM. */
struct subject subject_of(const struct policy *policy, const struct fabric *fabric, const struct node *node);

/* Picks add to `misses`, unless it is null. */
[[nodiscard]] struct selection *selection_new(const struct policy *policy, const struct subject *subjects, size_t count,
					      struct misses *misses);
void selection_free(struct selection *selection);
/* The result lasts until the next call on this selection. */
struct picks selection_pick(struct selection *selection, struct selectors selectors);
/* The same for one selector, perhaps with repeats. `in_doubt` says whether a pattern that gives up matches. */
struct picks selection_pick_one(struct selection *selection, const struct selector *selector, bool in_doubt);

/* Why a port is, or is not, in a list. All are null if nothing in the list names it. */
struct reason {
	const struct selector *listed; /* the first entry of the list that names it */
	const struct selector *matched; /* the same, or for a port group the selector within that names it */
	const struct selector *excepted; /* the `except` that takes it out again; null if it is in */
};

struct reason selectors_explain(const struct policy *policy, struct selectors selectors, const struct subject *subject);

/* Whether a {switch: ...} selector names this switch, whichever ports it lists. */
enum pattern_result selector_names_switch(const struct selector *selector, uint64_t guid, const char *name);
