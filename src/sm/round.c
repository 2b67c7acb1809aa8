/* The one way that the fabric changes: these steps, in this order, for the nodes that were touched. */
#include "sm/engine.h"

static const struct step *const steps[] = {
	/* Learn. */
	&survey_step,
	&election_step,
	&first_write_step,
	&read_keys_step,
	&first_write_after_keys_step,
	&read_lft_step,
	&read_mft_step,
	&read_qos_step,
	/* Decide. Only a master goes on past the plan. */
	&plan_step,
	&route_step,
	&trees_step,
	/* Keys go everywhere before any come, so no host ever reaches one that neither policy allows. */
	&revoke_step,
	&fence_step,
	&grant_switches_step,
	&grant_ends_step,
	&end_settings_step,
	&link_settings_step,
	/* New switches get their tables before their links carry anything. */
	&new_lft_step,
	&read_mft_step,
	&prune_step,
	&switch_info_step,
	&qos_step,
	&aliases_step,
	&arm_trunks_step,
	&activate_trunks_step,
	/* Traffic moves only onto links that are Active, and hosts come up only when routes lead to them. */
	&lft_step,
	&switch_info_step,
	&grow_step,
	&arm_edges_step,
	&vouch_step,
	&recheck_keys_step,
	&activate_edges_step,
	&switch_off_step,
	&serve_step,
	&rejoin_step,
};
static_assert(countof(steps) <= 64, "progress.barred has a bit for each");

/* A restless fabric always has another round due. After this many, it counts as up, and a reload as applied. */
constexpr unsigned MAX_UNSETTLED = 6;

void round_touch(struct sm *sm, struct node *node)
{
	node->progress->ports_touched = true;
	fabric_touch(sm->fabric, node);
}

void round_enlist(struct sm *sm, struct node *node, bool thorough)
{
	struct progress *progress = node->progress;
	if (!progress->in_work) {
		vec_push(&sm->round.work, node->id);
		progress->in_work = true;
		progress->thorough = progress->deferred = progress->behind = false;
	}
	progress->thorough |= thorough;
}

void round_collect(struct sm *sm, bool thorough)
{
	each (touched, sm->fabric->touched) {
		struct node *node = *touched;
		round_enlist(sm, node, thorough || node->progress->ports_touched || !node_is_switch(node));
		node->touched = node->progress->ports_touched = false;
		if (!node_is_switch(node) && node->ports->peer)
			round_enlist(sm, node->ports->peer->node, true);
	}
	sm->fabric->touched.count = 0;
}

static bool sends(const struct step *step)
{
	return step->next || step->once_for_port || step->next_for_port;
}

static bool is_involved(const struct sm *sm, const struct node *node)
{
	const struct step *step = sm->round.step;
	const struct progress *progress = node->progress;
	return step && sends(step) && progress->in_work && (node_is_switch(node) || !step->switches_only) &&
	       (progress->thorough || !step->about_ports) &&
	       !(progress->step_serial == sm->round.step_serial && progress->step_over);
}

bool round_wake_another(struct sm *sm)
{
	struct round *round = &sm->round;
	while (round->work_cursor < round->work.count) {
		struct node *node = node_by_id(sm, round->work.at[round->work_cursor++]);
		if (is_involved(sm, node) && !node->progress->queued) {
			smp_wake(sm, node);
			return true;
		}
	}
	return false;
}

static bool is_awaited(const struct progress *progress)
{
	for (unsigned i = 0; i < SMPS_PER_NODE; i++)
		if (progress->smps[i] && !progress->smps[i]->background)
			return true;
	return false;
}

static void join_step(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	for (unsigned i = 0; progress->step_refused && i < node_port_slots(node); i++)
		progress->ports[i].refused = false;
	progress->step_serial = sm->round.step_serial;
	progress->step_over = progress->step_refused = false;
	progress->cursor = progress->item = 0;
}

static bool ask_step(struct sm *sm, const struct step *step, struct node *node, struct smp *smp)
{
	struct progress *progress = node->progress;
	if (step->next)
		return step->next(sm, node, smp);
	for (; progress->cursor < node_port_slots(node); progress->cursor++, progress->item = 0) {
		struct port *port = &node->ports[progress->cursor];
		if (step->next_for_port ? step->next_for_port(sm, port, smp)
					: !progress->item++ && step->once_for_port(sm, port, smp))
			return true;
	}
	return false;
}

bool round_may_send(const struct sm *sm, const struct node *node)
{
	const struct progress *progress = node->progress;
	return !progress->silent && !progress->deferred && progress->reachable &&
	       !(progress->barred >> sm->round.index & 1);
}

bool round_next(struct sm *sm, struct node *node, struct smp *smp)
{
	const struct step *step = sm->round.step;
	struct progress *progress = node->progress;
	if (step == &survey_step)
		return step->next(sm, node, smp);
	if (!is_involved(sm, node))
		return false;
	if (progress->step_serial != sm->round.step_serial)
		join_step(sm, node);
	if (ask_step(sm, step, node, smp)) {
		progress->deferred |= sm->round.astray;
		if (round_may_send(sm, node))
			return true;
		progress->behind = progress->step_over = true;
	} else if (!is_awaited(progress)) {
		progress->step_over = true;
		if (step->finish)
			step->finish(sm, node);
		progress->barred |= (uint64_t)progress->step_refused << sm->round.index;
	}
	return false;
}

bool round_succeeded(struct sm *sm, const struct smp *smp, enum smp_result result)
{
	if (result == SMP_ANSWERED)
		return true;
	struct node *node = smp->node;
	struct progress *progress = node->progress;
	struct label who = smp->port ? port_label(smp->port) : node_label(node);
	progress->behind = true;
	if (result == SMP_REFUSED) {
		log_event(sm->log, "cannot %s %s: %s", sm->round.step->what, who.text,
			  smp->status ? label_format("it refuses, with status 0x%04x", smp->status).text
				      : "it does not keep what it is sent");
		progress->step_refused = true;
		if (smp->port)
			progress_of(smp->port)->refused = true;
		return false;
	}
	progress->step_over = true;
	if (result == SMP_DEFERRED) {
		progress->deferred = true;
	} else {
		log_event(sm->log, "cannot %s %s: it does not answer", sm->round.step->what, who.text);
		progress->barred |= 1ULL << sm->round.index;
		watch_chore(sm, node, CHORE_CHECK);
	}
	return false;
}

bool round_is_due(const struct sm *sm)
{
	return sm->round.due || sm->round.unread.count || sm->fabric->touched.count;
}

static void enter_step(struct sm *sm, unsigned index)
{
	struct round *round = &sm->round;
	round->index = index;
	round->step = steps[index];
	round->step_serial++;
	if (round->step->enter)
		round->step->enter(sm);
	round->work_cursor = sends(round->step) ? 0 : SIZE_MAX;
}

static void begin_round(struct sm *sm)
{
	struct round *round = &sm->round;
	round->serial++;
	round->due = false;
	sm->counters.rounds++;
	each (id, round->lagging)
		if (node_by_id(sm, *id))
			round_touch(sm, node_by_id(sm, *id));
	round->lagging.count = 0;
	enter_step(sm, sm->stopping ? 1 : 0);
}

/* Returns whether any node's work was put off to the next round. */
static bool release_work(struct sm *sm, bool cut_short)
{
	bool put_off = cut_short;
	each (id, sm->round.work) {
		struct node *node = node_by_id(sm, *id);
		struct progress *progress = node->progress;
		progress->in_work = false;
		if (progress->behind)
			vec_push(&sm->round.lagging, node->id);
		if (cut_short || progress->deferred) {
			round_touch(sm, node);
			put_off = true;
		} else if (progress->behind && !progress->backoff.due && !progress->silent) {
			watch_back_off(sm, node, &progress->backoff);
		} else if (!progress->behind && !progress->silent) {
			progress->backoff = (struct backoff){};
			progress->barred = 0; /* no retry is coming that would clear it */
		}
	}
	sm->round.work.count = 0;
	return put_off;
}

static void announce_subnet(struct sm *sm)
{
	const struct fabric *fabric = sm->fabric;
	sm->subnet_up = true;
	sm->round.is_cold = false;
	audit_later(sm);
	log_notice(sm->log, "SUBNET UP: %zu switch%s and %zu other ports%s", fabric->switches.count,
		   fabric->switches.count == 1 ? "" : "es", fabric->node_count - fabric->switches.count,
		   sm->round.lagging.count
			   ? label_format(", of which %zu are not as planned", sm->round.lagging.count).text
			   : "");
	if (sm->options.once)
		sm_exit(sm, 0);
}

static void end_round(struct sm *sm, bool cut_short)
{
	struct round *round = &sm->round;
	bool wrote = round->index == countof(steps) - 1;
	round->step = nullptr;
	bool again = release_work(sm, cut_short) || round->unread.count || (wrote && round->routes_due);
	round->due |= again;
	if (cut_short || (again && ++round->unsettled < MAX_UNSETTLED))
		return;
	round->unsettled = round->restarts = 0;
	round->improve_links = false;
	if (wrote && !sm->subnet_up)
		announce_subnet(sm);
	reload_end_round(sm);
}

bool round_run(struct sm *sm)
{
	constexpr size_t SMALL_FABRIC = 64; /* nodes; with more, each step gets a call of its own */
	struct round *round = &sm->round;
	for (unsigned turn = 0; turn < 2 * countof(steps); turn++) {
		if (smp_pump(sm))
			return true;
		if (!round->step) {
			if (!round_is_due(sm) || sm->exiting)
				return false;
			begin_round(sm);
			continue;
		}
		if (!smp_idle(sm) || round->work_cursor < round->work.count || sm->computing)
			return false;
		enum flow flow = round->step->leave ? round->step->leave(sm) : FLOW_NEXT;
		if (flow == FLOW_WAIT && smp_idle(sm))
			return false;
		if (flow == FLOW_RESTART || flow == FLOW_END ||
		    (flow == FLOW_NEXT && round->index + 1 == countof(steps)))
			end_round(sm, flow == FLOW_RESTART);
		else if (flow == FLOW_NEXT)
			enter_step(sm, round->index + 1);
		if (flow == FLOW_AGAIN || round->restart_due || sm->fabric->node_count > SMALL_FABRIC)
			return true;
	}
	return true;
}
