/*
 * Loading a policy on request, and telling the caller what came of it.
 *
 * One request is under way at a time. It is loaded beside the engine, planned in a round, put in force or refused
 * whole, and answered when the fabric has settled and the policy is stored.
 */
#include "plan/links.h"
#include "sm/engine.h"

void reload_log(struct sm *sm, const struct diags *diags)
{
	constexpr size_t MAX_LOGGED = 50;
	for (size_t i = 0; i < MIN(diags->all.count, MAX_LOGGED); i++) {
		scoped char *line = diag_line(&diags->all.at[i]);
		log_notice(sm->log, "%s", line);
	}
	if (diags->all.count > MAX_LOGGED)
		log_notice(sm->log, "and %zu more; `policysm check` shows them",
			   diags->errors + diags->warnings - MAX_LOGGED);
}

void reload_report(struct sm *sm, const struct diags *diags)
{
	reload_log(sm, diags);
	free(sm->reload.error);
	sm->reload.error = nullptr;
	each (diag, diags->all)
		if (diag->is_error && !sm->reload.error)
			sm->reload.error = diag_line(diag);
}

struct policy *reload_read(const char *path, struct keys *keys, struct diags *diags)
{
	struct policy *policy = policy_load(path, diags);
	if (policy && keys_load(policy, keys, diags))
		return policy;
	policy_free(policy);
	return nullptr;
}

static void answer(struct sm *sm, struct outcome *outcome)
{
	struct reload *reload = &sm->reload;
	log_notice(sm->log, "%s", outcome->summary);
	outcome->diags = &reload->diags;
	outcome->policy = sm->policy;
	outcome->callers = (typeof(outcome->callers)){ reload->current.callers.at, reload->current.callers.count };
	if (sm->options.concluded)
		sm->options.concluded(outcome);
	reload->current.callers.count = reload->current.accepted.count = reload->changed.count = 0;
	diags_free(&reload->diags);
	reload->stage = RELOAD_IDLE;
}

static void refuse(struct sm *sm)
{
	struct reload *reload = &sm->reload;
	policy_free(reload->policy);
	reload->policy = nullptr;
	if (reload->new_keys) /* they were stored first, and a start without the secret would use them */
		persist_policy(sm);
	sm->counters.refused_reloads++;
	reload_report(sm, &reload->diags);
	answer(sm, &(struct outcome){ .result = OUTCOME_REFUSED,
				      .summary = "reload refused: nothing was changed, and the running policy stays" });
}

/* Offloaded. A key is stored before any port is given it, so that no crash can lock the SM out. */
static void load_next(void *engine)
{
	struct sm *sm = engine;
	struct reload *reload = &sm->reload;
	struct keys keys = {};
	reload->policy = reload_read(sm->options.policy_path, &keys, &reload->diags);
	if (reload->policy)
		policy_check_reload(sm->policy, reload->policy, &reload->diags);
	reload->new_keys = !reload->diags.errors && keyring_promote(&reload->ring, &keys);
	int error = reload->new_keys ? store_save_keyring(sm->options.state_directory, &reload->ring) : 0;
	if (error)
		diag_error(&reload->diags, (struct place){}, "keys-not-saved", "the new keys cannot be saved in %s: %s",
			   sm->options.state_directory, strerror(error));
}

static void loaded(void *engine)
{
	struct sm *sm = engine;
	sm->reload.stage = sm->reload.diags.errors ? RELOAD_REFUSED : RELOAD_PLANNING;
	sm->round.due |= !sm->reload.diags.errors;
	sm->reload.loaded_in = sm->round.serial;
	if (sm->reload.diags.errors)
		return;
	/* A standby hears of no cable, and must not refuse a drain for one that is back. */
	if (sm->election.state == SM_STANDBY &&
	    (sm->reload.policy->links.drain.count || sm->reload.policy->links.disable.count))
		each (node, sm->fabric->switches)
			each_port (port, *node)
				survey_port(sm, port);
	if (!sm->sa_open)
		return;
	/* No trap tells of a move of the SM's own cable, which would lead every Set astray. */
	survey_port(sm, sm->fabric->local->ports);
	/* A port that took another's M_Key would be locked out, so all say who they are first. */
	if (sm->reload.new_keys)
		each_node (node, sm->fabric)
			survey_port(sm, node->ports);
}

const struct policy *reload_candidate(struct sm *sm)
{
	struct reload *reload = &sm->reload;
	if (reload->stage != RELOAD_PLANNING)
		return nullptr;
	if (reload->policy) {
		bool is_surveyed = sm->round.serial != reload->loaded_in; /* as `loaded` asked */
		sm->round.due |= !is_surveyed;
		return is_surveyed ? reload->policy : nullptr;
	}
	each (guid, reload->current.accepted) {
		const struct node *node = fabric_by_guid(sm->fabric, *guid);
		if (node && node->assigned.name_held) {
			log_notice(sm->log, "%s is now known as \"%s\"", node_label(node).text,
				   node->assigned.name_held);
			ledger_pin(sm->ledger, node->guid, node->assigned.name_held);
			vec_push(&reload->changed, node->guid);
		}
	}
	persist_before_writing(sm);
	sm->round.plan_due = true;
	reload->stage = RELOAD_WRITING;
	return nullptr;
}

static void add_refusals(struct sm *sm, const struct plan *plan)
{
	struct reload *reload = &sm->reload;
	if (plan->findings.errors)
		diags_append(&reload->diags, &plan->findings);
	if (sm->mcast && !reload->current.force)
		mcast_check_reload(sm->mcast, plan, &reload->diags);
}

struct policy *reload_decide(struct sm *sm, const struct plan *plan)
{
	struct reload *reload = &sm->reload;
	add_refusals(sm, plan);
	if (reload->diags.errors) {
		reload->stage = RELOAD_REFUSED;
		return nullptr;
	}
	reload_report(sm, &reload->diags);
	changes_log(sm, plan);
	struct policy *old = sm->policy, *next = reload->policy;
	bool everywhere = reload->new_keys || old->qos.given || next->qos.given || policy_differs_everywhere(old, next);
	each_node (node, sm->fabric) {
		if (everywhere)
			round_touch(sm, node);
		node->progress->barred = 0;
	}
	sm->round.improve_links |= link_limits_differ(old, next);
	sm->policy = next;
	sm->ring = reload->ring;
	sm->policy_is_last_good = false;
	persist_policy(sm);
	sm->ledger->dirty |= sm->ledger->keeps_found_keys;
	sm->ledger->keeps_found_keys = false;
	sm->counters.reloads++;
	sm->round.due |= sm->election.managers.count; /* priorities and peers may have changed */
	reload->policy = nullptr;
	reload->stage = RELOAD_WRITING;
	return old;
}

void reload_end_round(struct sm *sm)
{
	if (sm->reload.stage != RELOAD_WRITING)
		return;
	sm->reload.stage = RELOAD_WRITTEN;
	sm->reload.lagging.count = 0;
	each (id, sm->round.lagging)
		vec_push(&sm->reload.lagging, node_by_id(sm, *id)->guid);
}

/* A reload answers for every port, and accept-names for those that it names. */
static bool is_concerned(const struct request *request, const struct node *node)
{
	each (guid, request->accepted)
		if (node && *guid == node->guid)
			return true;
	return node && request->reload;
}

static void conclude(struct sm *sm)
{
	vec(const struct node *) changed = {}, failed = {};
	bool writing = sm->sa_open && !sm->election.yielding;
	each (guid, sm->reload.changed)
		if (writing && fabric_by_guid(sm->fabric, *guid))
			vec_push(&changed, fabric_by_guid(sm->fabric, *guid));
	each (guid, sm->reload.lagging)
		if (is_concerned(&sm->reload.current, fabric_by_guid(sm->fabric, *guid)))
			vec_push(&failed, fabric_by_guid(sm->fabric, *guid));
	for (size_t i = 0; writing && i < sm->plan->short_changed.count; i++) {
		const struct node *node = node_by_id(sm, sm->plan->short_changed.at[i]);
		if (is_concerned(&sm->reload.current, node) && !node->progress->behind)
			vec_push(&failed, node);
	}
	const char *what = sm->reload.current.reload ? "reload" : "names";
	size_t sets = sm->counters.sets - sm->reload.sets_before;
	struct label summary =
		!writing       ? label_format("%s accepted, but not on the fabric: this SM is not running it now", what)
		: failed.count ? label_format("%s applied in part: %zu changed, %zu not as the policy asks", what,
					      changed.count, failed.count)
			       : label_format("%s applied: %zu port%s changed keys; %zu Set%s in all", what,
					      changed.count, plural(changed.count), sets, plural(sets));
	if (sm->persistence.error)
		diag_warning(&sm->reload.diags, (struct place){}, "state-not-saved", "%s", sm->persistence.error);
	answer(sm, &(struct outcome){
			   .result = writing && !failed.count ? OUTCOME_APPLIED : OUTCOME_PARTIAL,
			   .summary = summary.text,
			   .plan = writing ? sm->plan : nullptr,
			   .changed = { changed.at, changed.count },
			   .failed = { failed.at, failed.count },
		   });
	vec_free(&changed);
	vec_free(&failed);
}

static void begin(struct sm *sm, struct request *request)
{
	struct reload *reload = &sm->reload;
	struct request emptied = reload->current;
	reload->current = *request;
	*request = emptied;
	request->force = false;
	reload->sets_before = sm->counters.sets;
	reload->current.reload = request == &reload->reloads;
	if (reload->current.reload) {
		reload->ring = sm->ring;
		reload->stage = RELOAD_LOADING;
		sm->io->offload(sm->io, load_next, loaded, sm);
	} else {
		reload->stage = RELOAD_PLANNING;
		sm->round.due = true;
	}
}

void reload_run(struct sm *sm)
{
	struct reload *reload = &sm->reload;
	bool storing = sm->persistence.policy_busy || (sm->persistence.policy_due && !sm->persistence.policy_error);
	if (reload->stage == RELOAD_REFUSED)
		refuse(sm);
	if (reload->stage == RELOAD_WRITTEN && !storing && !sm->round.work.count)
		conclude(sm);
	if (reload->stage != RELOAD_IDLE || storing || sm->stopping)
		return;
	if (reload->accepts.callers.count)
		begin(sm, &reload->accepts);
	else if (reload->reloads.callers.count)
		begin(sm, &reload->reloads);
}

void sm_reload(struct sm *sm, bool force, int caller)
{
	struct request *request = &sm->reload.reloads;
	request->force |= force;
	each (waiting, request->callers)
		if (*waiting == caller)
			return;
	vec_push(&request->callers, caller);
}

void sm_accept_names(struct sm *sm, const uint64_t *guids, size_t count, int caller)
{
	struct request *request = &sm->reload.accepts;
	vec_push(&request->callers, caller);
	for (size_t i = 0; i < count; i++)
		vec_push(&request->accepted, guids[i]);
}

void reload_free(struct sm *sm)
{
	struct reload *reload = &sm->reload;
	struct request *requests[] = { &reload->reloads, &reload->accepts, &reload->current };
	for (size_t i = 0; i < countof(requests); i++) {
		vec_free(&requests[i]->callers);
		vec_free(&requests[i]->accepted);
	}
	policy_free(reload->policy);
	diags_free(&reload->diags);
	vec_free(&reload->changed);
	vec_free(&reload->lagging);
	free(reload->error);
}
