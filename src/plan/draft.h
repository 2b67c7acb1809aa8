/* draft.h - a plan while it is being built, and the steps that build it. Private to this folder. */
#pragma once
#include "base/bits.h"
#include "plan/plan.h"
#include "plan/select.h"

/* The highest claim takes index 0. */
enum claim : uint8_t { CLAIM_NONE, CLAIM_INDEX0, CLAIM_TENANT };

struct grant {
	uint16_t pkey; /* the base */
	enum member_kind membership;
	enum claim claim;
};

/* By ascending P_Key. The last is the default partition's. */
struct grants {
	struct grant *at;
	size_t count;
};

enum { TRUSTED, OFFERED };

struct port_draft {
	const struct ledger_port *known; /* or null */
	/* The name that it is known by, and a new one that has yet to be judged; or null. */
	const char *names[2];
	bool is_first_name, is_placeholder, is_held, is_vouched_for;
	/* Itself as a subject, by its own name and by its switch's. Where no name is offered, both are the same. */
	uint32_t subjects[2][2];
	uint32_t subject; /* the one under the names that stand */
	struct grants grants;
};

/* What can be said about a port. Ports with the same note are reported together. */
enum note_kind : uint8_t {
	NOTE_TENANT_OVERLAP,
	NOTE_TENANTS_JOINED,
	NOTE_SM_IN_TENANT,
	NOTE_TABLE_FULL,
	NOTE_NO_LID,
	NOTE_NAME_HELD,
	NOTE_PLACEHOLDER,
	NOTE_INDEX0_CONTESTED,
	NOTE_FOUND_LESS,
	NOTE_FOUND_MORE,
	NOTE_FOUND_INDEX0,
	NOTE_DISPUTED,
};

struct note {
	enum note_kind kind;
	uint16_t pkey, other; /* `other` is a second P_Key, or a size */
	uint32_t node;
};

struct draft {
	const struct fabric *fabric;
	const struct policy *policy;
	const struct ledger *ledger; /* an empty one if none was given */
	bool keep_found_keys, in_force, checking;
	struct plan *plan;

	struct port_draft *ports; /* by node id */
	vec(struct subject) subjects; /* by node id, and then those under offered names */
	struct selection *selection;
	struct grants *asked; /* by subject: what the selectors give it */
	uint64_t *present; /* the places in the ledger of ports that are on the fabric */
	unsigned lid_limit;
	uint64_t lids_taken[BIT_WORDS(LID_MAX + 1)];
	vec(struct applicant) applicants; /* for a LID */
	uint64_t *disputed; /* P_Keys that some port was found to hold, and that the policy does not give it */
	vec(struct note) notes;
	struct misses misses;
	struct arena arena;
};

/*
 * The steps, in order. Those that take a node share one walk over the fabric with their neighbours, since on a large
 * one it costs more to fetch a node from memory than to decide about it.
 */
void records_find(struct draft *draft, const struct node *node);
void lids_keep(struct draft *draft, const struct node *node);
void names_offer(struct draft *draft, const struct node *node);
void lids_give(struct draft *draft);
void grants_select(struct draft *draft);
void names_judge(struct draft *draft);
void grants_part_tenants(struct draft *draft);
void grants_settle(struct draft *draft, const struct node *node);
void records_note(struct draft *draft, const struct node *node);
void records_finish(struct draft *draft);
void drains_mark(struct draft *draft);
void findings_report(struct draft *draft);

/* The first LID that some switch cannot route. */
unsigned lids_limit(const struct fabric *fabric, const struct ledger *ledger);
/* What a subject is asked to have in a partition, less the keys of tenants that overlap. */
enum member_kind grants_find(struct grants grants, uint16_t pkey);
/* What a port's table holds in a partition. */
enum member_kind table_find(const struct port *port, uint16_t pkey);
/* The switch port that enforces the node's keys, or null if there is none with a table. */
const struct port *enforcing_port(const struct node *node);
void found_survey(struct draft *draft);
/* Replaces the port's grants with what the fabric holds, and returns the key found at index 0, if that is to stay. */
uint16_t found_adopt(struct draft *draft, const struct node *node, uint16_t asked_first);

void draft_note(struct draft *draft, enum note_kind kind, const struct node *node, uint16_t pkey, uint16_t other);
/* As nodes_fold, under the names that this plan gives. */
[[nodiscard]] char *draft_fold(const struct draft *draft, const struct node *const *nodes, size_t count);
