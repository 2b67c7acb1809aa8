/* planned.h - a synthetic fabric under one policy after another, for the tests of planning. */
#pragma once
#include "plan/plan.h"
#include "support/shapes.h"

struct planned {
	struct fabric *fabric;
	struct ledger *ledger;
	struct policy *policy;
	struct plan *plan;
	bool keep_found_keys, checking;
};

/* "fattree2 8" has hosts 0 to 31, four to a leaf. The SM is on host 0. */
struct planned planned_new(const char *shape);
void planned_free(struct planned *site);

/* Builds and installs a plan for a policy, given without its `version`; with null, for the same policy again. */
void planned_apply(struct planned *site, const char *policy);
/* Writes LIDs and keys to the ports as the engine would, and ends the first bring-up. */
void planned_write(struct planned *site);
/* As a restart does. */
void planned_forget_assignments(struct planned *site);

/* A host's keys, as "0010 ffff", with the one for index 0 first. */
struct label planned_keys(const struct planned *site, unsigned host);
void planned_rename(struct node *node, const char *description);
/* The first finding with this code, or null. */
const struct diag *planned_finding(const struct planned *site, const char *code);
