/*
 * sm.h - the subnet manager: the engine that policysmd runs on a port, and tests run on a model.
 *
 * It never blocks. Its caller makes one call at a time, offloaded jobs' `done` included, and follows each call, or
 * each batch of them, with sm_run.
 */
#pragma once
#include "plan/plan.h"
#include "sa/sa.h"

/* What came of a reload, or of accepting names. It is valid only during the callback. */
struct outcome {
	enum { OUTCOME_APPLIED, OUTCOME_REFUSED, OUTCOME_PARTIAL } result;
	const char *summary; /* one line, as logged */
	const struct diags *diags; /* the loader's, and the reasons for a refusal */
	const struct policy *policy; /* in force now */
	const struct plan *plan; /* in force now, with its findings and absent GUIDs; null if refused or not master */
	list(const struct node *) changed, failed; /* ports whose keys changed; nodes that are not as planned */
	list(const int) callers; /* who asked */
};

struct sm_options {
	const char *policy_path, *state_directory;
	bool may_use_built_in; /* the path is the default one, so on a first run it may be absent */
	bool once; /* stop when the subnet is up and the state is saved */
	void (*concluded)(const struct outcome *outcome); /* may be null */
};

struct sm_counters {
	uint64_t gets, sets, timeouts, traps, rounds, reloads, refused_reloads, repairs; /* repairs: drift put right */
	struct sa_counters sa;
};

/* A view for reports. Its pointers are good until the next call into the engine. */
struct sm_status {
	enum sm_state state;
	uint8_t priority;
	bool port_down;
	bool subnet_up; /* master, and SUBNET UP has been logged */
	bool settled; /* no round of reading, planning or writing is under way or due; polls and retries aside */
	bool stopped; /* the caller should exit now, with `exit_status` */
	int exit_status;

	const struct fabric *fabric; /* `local` is null until the port has answered */
	const struct node *master; /* on a standby, the SM that it polls */
	const struct policy *policy;
	const struct plan *plan; /* null before the first discovery ends */
	const struct ledger *ledger;
	const struct mcast *mcast; /* null unless master */

	bool policy_is_last_good; /* the file was bad at start, and the stored one runs */
	const char *reload_error; /* why the latest load was refused, or null */
	const char *state_error; /* why the state directory is behind, or null */
	unsigned window; /* how many SMPs may be in flight now */
	const struct sm_counters *counters;
};

/* Loads the policy and the state. Null, with the reason logged and nothing sent, if there is no policy to run. */
[[nodiscard]] struct sm *sm_new(struct io *io, const struct sm_options *options);
/* Sends and saves nothing, so it also stands for a crash. Offloaded jobs must be over, `done` included. */
void sm_free(struct sm *sm);

void sm_receive(struct sm *sm, const struct packet *packet);
/* Does a few milliseconds' work at most, and returns when to call again, which may be now. */
usec sm_run(struct sm *sm);
/* How long the caller may leave packets unread, to take them in a batch. Not 0 only while many SMPs are in flight. */
usec sm_gathering_time(const struct sm *sm);
struct sm_status sm_status(const struct sm *sm);

/* Both end in a call of `concluded`, from a later sm_run. Callers that wait together share one load and outcome. */
void sm_reload(struct sm *sm, bool force, int caller);
/* Pins the descriptions that these ports have now. */
void sm_accept_names(struct sm *sm, const uint64_t *guids, size_t count, int caller);
/* Reads the whole fabric back now, as it does slowly anyway, and mends what differs. */
void sm_audit(struct sm *sm);
/* Hands over to a standby if there is one, saves the state, and ends with `stopped`. */
void sm_stop(struct sm *sm);
