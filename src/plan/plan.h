/*
 * plan.h - decide what a policy gives each port of a fabric: LID, name, P_Keys, QoS rules, and links out of use.
 *
 * Building a plan only reads its inputs, sends no MAD and reads no clock or file. Equal inputs give equal plans in
 * any order of discovery, so the offline tools predict the daemon. A plan always comes out, and always fails
 * closed; what could not be met is in its findings. The policy must outlive it.
 */
#pragma once
#include "policy/policy.h"
#include "state/ledger.h"
#include "topology/fabric.h"

enum member_kind : uint8_t { MEMBER_NONE, MEMBER_LIMITED, MEMBER_FULL, MEMBER_BOTH };

struct plan_inputs {
	const struct fabric *fabric;
	const struct policy *policy;
	const struct ledger *ledger; /* may be null */
	/* Leave configured ports the keys that their tables hold, and report where the policy differs. */
	bool keep_found_keys;
	/* The SM runs this policy already, or starts with it: there is no reload to refuse. */
	bool in_force;
	/* For `policysm check`: list every finding, and make an error of each that no policy should go out with. */
	bool checking;
};

struct plan_link {
	uint32_t node; /* id */
	uint8_t port;
	bool drained, disabled;
};

struct plan {
	const struct policy *policy;
	list(struct assignment) ports; /* by node id */
	vec(struct plan_link) links; /* the ports that are drained or disabled; port 0 drains a whole switch */
	vec(struct ledger_cable) cut; /* the disabled cables, for the ledger */
	struct roster roster; /* for the ledger, until it is installed; empty if the ledger's own is right */

	/*
	 * An error is a reason to refuse a reload, such as a drain that cuts something off. A warning is for the log
	 * and for `status`, such as a held name or a selector that matches nothing.
	 */
	struct diags findings;
	vec(uint32_t) short_changed; /* ids of ports that lack something that the policy asks: a key, or a LID */
	vec(uint64_t) absent; /* single GUIDs that the policy names and the fabric lacks */
	vec(uint32_t) to_pin; /* ids of ports whose description is to be pinned */

	struct arena arena;
};

[[nodiscard]] struct plan *plan_build(const struct plan_inputs *inputs);
void plan_free(struct plan *plan);

/* Whether two assignments have the same keys, and the same one at index 0. */
bool assignments_share_keys(const struct assignment *a, const struct assignment *b);

/*
 * Puts a plan in force on the fabric and the ledger that it was built from, which must not have changed since. It
 * touches each node whose LID, keys or links change. The previous plan may be freed afterwards.
 */
void plan_install(struct plan *plan, struct fabric *fabric, struct ledger *ledger);
