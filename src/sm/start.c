/* What the engine starts with: the policy at its path, or else the last good one, or else the built-in one. */
#include "sm/engine.h"

/* The stored policy if there is one; the built-in one only on a first run. */
static struct policy *fall_back(struct sm *sm, struct keys *keys, bool absent, struct diags *diags)
{
	bool existed;
	struct policy *policy = store_load_policy(sm->options.state_directory, &existed, diags);
	sm->policy_is_last_good = policy;
	if (!policy && !existed && absent)
		policy = policy_built_in();
	if (policy && !keys_load(policy, keys, diags)) {
		*keys = sm->ring.at[0];
		if (!sm->ring.count) {
			policy_free(policy);
			return nullptr;
		}
	}
	return policy;
}

bool start_load(struct sm *sm)
{
	const char *path = sm->options.policy_path;
	struct diags diags = {}, stored = {};
	struct keys keys = {};
	store_load_keyring(sm->options.state_directory, &sm->ring, &stored);
	sm->ledger = store_load_ledger(sm->options.state_directory, &stored);
	sm->policy = reload_read(path, &keys, &diags);
	sm->persistence.policy_due = sm->policy;
	if (!sm->policy)
		sm->policy = fall_back(sm, &keys, sm->options.may_use_built_in && policy_is_absent(path), &stored);
	if (sm->policy && sm->policy->built_in)
		log_notice(sm->log,
			   "%s has no policy; running the built-in one, in which every port reaches every other", path);
	else
		reload_report(sm, &diags);
	reload_log(sm, &stored);
	diags_free(&diags);
	diags_free(&stored);
	if (!sm->policy) {
		log_notice(sm->log,
			   "error: %s cannot be used, and there is no last good policy; the fabric was not touched",
			   path);
		return false;
	}
	if (sm->policy_is_last_good)
		log_notice(sm->log, "warning: %s cannot be used; running the last good policy", path);
	if (keyring_promote(&sm->ring, &keys))
		persist_keys(sm);
	return true;
}
