/* lint.h - warnings about a policy that is valid, but does not do what it seems to. */
#pragma once
#include "report/census.h"

/* Rules that can never match, and what else shows without a fabric. */
void lint_policy(const struct policy *policy, struct diags *diags);
/* What shows once the policy's plan is installed. `members` is what members_gather gives. */
void lint_site(const struct site *site, const struct members *members, struct diags *diags);

/* Their parts that find the rules which can never match. */
void lint_rules(const struct policy *policy, struct diags *diags);
void lint_rules_on_site(const struct site *site, const struct members *members, struct diags *diags);

/* Warns if the classes need more than this many VLs. `which` says what has no more; null means links.max_vls. */
void lint_lanes(const struct policy *policy, unsigned vls, const char *which, struct diags *diags);
/* How many VLs the classes need to be served apart. */
unsigned lanes_needed(const struct policy *policy);
void warn_all_limited(const struct partition *partition, struct diags *diags);
