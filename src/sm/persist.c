/* Keeping the state directory up to date, beside the engine. A failure is reported and retried, and stops nothing. */
#include "sm/engine.h"

#include <errno.h>

constexpr usec SAVE_INTERVAL = 500 * MILLISECOND;
constexpr usec RETRY_INTERVAL = 10 * SECOND;
constexpr usec MAX_HOLD_UP = SECOND; /* of the fabric, by a slow disk */

static void report(struct sm *sm)
{
	struct persistence *state = &sm->persistence;
	int error = state->keys_error	  ? state->keys_error
		    : state->policy_error ? state->policy_error
					  : state->ledger_error;
	if (!error == !state->error)
		return;
	free(state->error);
	state->error = error ? text_format("cannot save state in %s: %s", sm->options.state_directory, strerror(error))
			     : nullptr;
	log_notice(sm->log, "%s%s", error ? "warning: " : "", error ? state->error : "the state is saved again");
}

void persist_keys(struct sm *sm)
{
	sm->persistence.keys_error = store_save_keyring(sm->options.state_directory, &sm->ring);
	if (sm->persistence.keys_error)
		persist_policy(sm);
	report(sm);
}

void persist_before_writing(struct sm *sm)
{
	sm->ledger->dirty = true;
	if (sm->persistence.ledger_error)
		return;
	sm->persistence.ledger_allowed = 0;
	sm->persistence.hold_until = sm->now + MAX_HOLD_UP;
	sm->persistence.saves_awaited = 1 + sm->persistence.ledger_busy;
}

bool persist_holds_up_writing(const struct sm *sm)
{
	return sm->persistence.saves_awaited && sm->now < sm->persistence.hold_until;
}

/* If the directory has gone, it is made again for the next attempt. */
static int after_saving(const struct sm *sm, int error)
{
	return error == ENOENT ? store_prepare(sm->options.state_directory) ?: error : error;
}

void persist_policy(struct sm *sm)
{
	sm->persistence.policy_due |= !sm->policy->built_in;
	sm->persistence.policy_allowed = 0;
}

static void save_ledger(void *engine)
{
	struct sm *sm = engine;
	int error = store_save_ledger(sm->options.state_directory, sm->persistence.copy);
	sm->persistence.ledger_result = after_saving(sm, error);
}

static void ledger_saved(void *engine)
{
	struct sm *sm = engine;
	struct persistence *state = &sm->persistence;
	state->ledger_busy = false;
	if (state->ledger_error && !state->ledger_result) /* the directory may be a new one */
		persist_policy(sm);
	state->ledger_error = state->ledger_result;
	state->saves_awaited -= state->saves_awaited > 0;
	if (state->ledger_error) {
		sm->ledger->dirty = true;
		state->saves_awaited = 0;
		state->ledger_allowed = sm->now + RETRY_INTERVAL;
	}
	report(sm);
}

/* No reload begins while this runs, so the policy and the keys stand still. */
static void save_policy(void *engine)
{
	struct sm *sm = engine;
	const char *directory = sm->options.state_directory;
	int error = store_save_keyring(directory, &sm->ring);
	int policy_error = store_save_policy(directory, sm->policy);
	sm->persistence.policy_result = after_saving(sm, error ?: policy_error);
}

static void policy_saved(void *engine)
{
	struct sm *sm = engine;
	struct persistence *state = &sm->persistence;
	state->policy_busy = false;
	sm->ledger->dirty |= state->policy_error || state->policy_result; /* it may have gone with the directory */
	state->policy_error = state->policy_result;
	state->policy_due |= state->policy_error;
	if (state->policy_error)
		state->policy_allowed = sm->now + RETRY_INTERVAL;
	else
		state->keys_error = 0;
	report(sm);
}

usec persist_run(struct sm *sm)
{
	struct persistence *state = &sm->persistence;
	bool ledger_due = sm->ledger->dirty && !state->ledger_busy;
	if (ledger_due && (sm->now >= state->ledger_allowed || (sm->exiting && !state->ledger_error))) {
		if (sm->mcast)
			mcast_remember(sm->mcast);
		state->copy = store_copy_ledger(sm->ledger);
		sm->ledger->dirty = ledger_due = false;
		state->ledger_busy = true;
		state->ledger_allowed = sm->now + SAVE_INTERVAL;
		sm->io->offload(sm->io, save_ledger, ledger_saved, sm);
	}
	bool loading = sm->reload.stage == RELOAD_LOADING || sm->reload.policy;
	bool policy_due = state->policy_due && !state->policy_busy && !loading;
	if (policy_due && sm->now >= state->policy_allowed) {
		state->policy_due = policy_due = false;
		state->policy_busy = true;
		sm->io->offload(sm->io, save_policy, policy_saved, sm);
	}
	usec due = MIN(ledger_due ? state->ledger_allowed : NEVER, policy_due ? state->policy_allowed : NEVER);
	return persist_holds_up_writing(sm) ? MIN(due, state->hold_until) : due;
}

bool persist_is_done(const struct sm *sm)
{
	const struct persistence *state = &sm->persistence;
	return !state->ledger_busy && !state->policy_busy && (!sm->ledger->dirty || state->ledger_error);
}
