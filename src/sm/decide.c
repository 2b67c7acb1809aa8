/* The steps between reading and writing: have the plan, the routes and the trees brought up to date. */
#include "sm/engine.h"

static void computed(void *engine)
{
	((struct sm *)engine)->computing = false;
}

static void compute(struct sm *sm, void (*work)(void *engine))
{
	sm->computing = true;
	sm->io->offload(sm->io, work, computed, sm);
}

static void build_plan(void *engine)
{
	struct sm *sm = engine;
	sm->new_plan = plan_build(&sm->plan_inputs);
	if (sm->adopting_since) {
		sm->new_mcast = mcast_new(sm->fabric, sm->ledger, sm->log);
		mcast_adopt(sm->new_mcast, sm->adopting_since);
	}
}

static void log_new_findings(struct sm *sm, const struct plan *plan)
{
	each (finding, plan->findings.all) {
		bool known = false;
		for (size_t i = 0; sm->plan && i < sm->plan->findings.all.count && !known; i++)
			known = strcmp(sm->plan->findings.all.at[i].message, finding->message) == 0;
		if (!known) {
			scoped char *line = diag_line(finding);
			log_event(sm->log, "%s", line);
		}
	}
}

static void install_services(struct sm *sm)
{
	if (!sm->mcast) {
		sm->mcast = sm->new_mcast;
		sm->new_mcast = nullptr;
		sm->sa = sa_new(sm->io, sm->log, sm->fabric, sm->mcast, &sm->counters.sa);
	}
	sa_install(sm->sa, sm->policy, sm->ring.at->sa_key);
	mcast_follow_plan(sm->mcast, sm->policy);
}

static void install_plan(struct sm *sm, struct plan *plan)
{
	struct round *round = &sm->round;
	if (!survey_is_cut_off(sm)) /* or else all that it names would be absent */
		log_new_findings(sm, plan);
	plan_install(plan, sm->fabric, sm->ledger);
	if (plan->to_pin.count)
		persist_before_writing(sm);
	if (plan->links.count || (sm->plan && sm->plan->links.count))
		round->routes_due = round->trees_due = round->ways_stale = true;
	plan_free(sm->plan);
	sm->plan = plan;
	round->plan_due = false;
	if (!survey_is_cut_off(sm)) {
		sm->mapped = true;
		sm->ledger->dirty |= !sm->ledger->named;
		sm->ledger->named = true;
	}
	if (sm->may_write) {
		outages_note_disabled(sm);
		install_services(sm); /* first, since it looks at what the plan has touched */
	}
	round_collect(sm, true);
}

static enum flow update_plan(struct sm *sm)
{
	struct plan *plan = sm->new_plan;
	sm->new_plan = nullptr;
	if (plan) {
		struct policy *replaced = plan->policy == sm->policy ? nullptr : reload_decide(sm, plan);
		if (plan->policy == sm->policy)
			install_plan(sm, plan);
		else
			plan_free(plan);
		policy_free(replaced);
		return FLOW_AGAIN; /* requests have waited long enough */
	}
	const struct policy *candidate = reload_candidate(sm);
	if (!candidate && !sm->round.plan_due)
		return sm->may_write && !sm->election.yielding ? FLOW_NEXT : FLOW_END;
	sm->plan_inputs = (struct plan_inputs){
		.fabric = sm->fabric,
		.policy = candidate ?: sm->policy,
		.ledger = sm->ledger,
		.keep_found_keys = sm->may_write && sm->ledger->keeps_found_keys && !candidate,
		.in_force = !candidate,
	};
	sm->adopting_since = sm->may_write && !sm->mcast && !sm->new_mcast ? sm->now : 0;
	compute(sm, build_plan);
	return FLOW_WAIT;
}

const struct step plan_step = { .leave = update_plan };

static void build_routes(void *engine)
{
	struct sm *sm = engine;
	sm->routes_summary = routes_update(sm->routes, sm->fabric);
}

static void start_routing(struct sm *sm)
{
	sm->round.routed = sm->round.routes_due;
	if (!sm->round.routes_due)
		return;
	sm->round.routes_due = false;
	unsigned highest = 0;
	each_node (node, sm->fabric)
		highest = MAX(highest, node->assigned.lid);
	each (node, sm->fabric->switches) {
		unsigned capacity = field_get((*node)->switch_info, IB_SW_LINEAR_FDB_CAP_F);
		if (capacity <= highest && !(*node)->refusing)
			log_event(sm->log, "%s holds only %u LIDs, and LID %u is in use; routes go around it",
				  node_label(*node).text, capacity, highest);
		(*node)->silent = (*node)->progress->silent;
		(*node)->refusing = (*node)->progress->refusing || capacity <= highest;
		each_port (port, *node) {
			port->flapping = progress_of(port)->flapping_until;
			port->stuck = progress_of(port)->stuck;
		}
	}
	compute(sm, build_routes);
}

static void apply_routes(struct sm *sm)
{
	const struct routes_summary *summary = &sm->routes_summary;
	if (!summary->proved)
		log_event(sm->log,
			  "error: the new routes could not be proved sound, so the switches keep their tables");
	else if (summary->moved)
		log_event(sm->log, "routes %s: %zu moved", summary->rebalanced ? "rebalanced" : "mended",
			  summary->moved);
	each (entry, sm->fabric->switches) {
		struct node *node = *entry;
		bool is_due = routes_changed(sm->routes, node) ||
			      (summary->reranked && (node->progress->has_leftovers || !node->serving));
		node->progress->must_erase |= is_due && summary->reranked;
		if (is_due)
			fabric_touch(sm->fabric, node);
	}
}

static enum flow take_routes(struct sm *sm)
{
	if (sm->round.routed) {
		apply_routes(sm);
		mcast_follow_routes(sm->mcast, sm->routes);
	}
	if (sm->round.trees_due)
		mcast_topology_changed(sm->mcast);
	sm->round.trees_due = false;
	return FLOW_NEXT;
}

const struct step route_step = { .enter = start_routing, .leave = take_routes };

static enum flow mend_trees(struct sm *sm)
{
	if (mcast_mend(sm->mcast))
		return FLOW_AGAIN;
	if (persist_holds_up_writing(sm))
		return FLOW_WAIT;
	multicast_fix_goals(sm);
	return FLOW_NEXT;
}

const struct step trees_step = { .leave = mend_trees };
