/* What goes on beside the rounds: polls behind the traps, and retries with back-off. */
#include "sm/engine.h"

constexpr usec LOCAL_INTERVAL = SECOND;
constexpr usec LOCAL_INTERVAL_WHILE_DOWN = 250 * MILLISECOND;
constexpr usec FIRST_RETRY = 125 * MILLISECOND;
constexpr unsigned MAX_DOUBLINGS = 6; /* to 8 s */
constexpr size_t POLL_BATCH = 64; /* switches */

void watch_chore(struct sm *sm, struct node *node, uint8_t chore)
{
	node->progress->chores |= chore;
	smp_wake(sm, node);
}

void watch_remind(struct sm *sm, struct node *node, usec when)
{
	if (!node->progress->reminded)
		vec_push(&sm->watch.reminded, node->id);
	node->progress->reminded = true;
	sm->watch.reminder_due = MIN(sm->watch.reminder_due, when);
}

void watch_back_off(struct sm *sm, struct node *node, struct backoff *backoff)
{
	/* Rounded up, so that retries come together. */
	backoff->due = roundup(sm->now + (FIRST_RETRY << MIN(backoff->failures, MAX_DOUBLINGS)), FIRST_RETRY / 2);
	backoff->failures++;
	if (!backoff->failures)
		backoff->failures = MAX_DOUBLINGS;
	watch_remind(sm, node, backoff->due);
}

static void set_silent(struct sm *sm, struct node *node, bool silent)
{
	struct progress *progress = node->progress;
	if (progress->silent != silent && progress->surveyed)
		log_event(sm->log, "%s%s%s %s", node_label(node).text, progress->via ? " at " : "",
			  progress->via ? port_label(progress->via).text : "",
			  silent ? "has stopped answering" : "answers again");
	if (!node_is_switch(node))
		node->silent = silent;
	else if (progress->silent != silent)
		sm->round.routes_due = sm->round.trees_due = sm->round.ways_stale = sm->round.due = true;
	progress->silent = silent;
}

void watch_node_answers(struct sm *sm, struct node *node)
{
	set_silent(sm, node, false);
}

void watch_node_is_silent(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	/* A first discovery does not read a port in Init twice, so the cable may have gone unseen. */
	if (!progress->silent && progress->via && progress->via->state < LINK_ACTIVE)
		survey_port(sm, progress->via);
	set_silent(sm, node, true);
	if (node_is_switch(node) && progress->via) { /* it may be the cable, so try another next time */
		progress->shunned_port = progress->via->peer->number;
		sm->round.ways_stale = true;
	}
	if (!progress->backoff.due)
		watch_back_off(sm, node, &progress->backoff);
}

static void try_again(struct sm *sm, struct node *node)
{
	node->progress->barred = 0;
	survey_port(sm, node->ports);
	round_touch(sm, node);
}

static bool shows_news(const struct sm *sm, const struct node *node, const uint8_t *answer)
{
	if (!node_is_switch(node))
		return MIN(field_get(answer, IB_PORT_STATE_F), LINK_ACTIVE) != node->ports->state ||
		       field_get(answer, IB_PORT_SMLID_F) != node_master_lid(node) ||
		       field_get(answer, IB_PORT_CAPMASK_F) != node_capabilities(node);
	/* Only a master clears the mark, so to others it is news once. */
	bool was_marked =
		field_get(node->switch_info, IB_SW_STATE_CHANGE_F) && (!sm->may_write || sm->election.yielding);
	return (field_get(answer, IB_SW_STATE_CHANGE_F) && !was_marked) ||
	       switch_top(answer) != switch_top(node->switch_info);
}

/* Whether the way to another SM leads through this switch. That SM may have taken its part for a whole subnet. */
static bool hides_an_sm(const struct sm *sm, const struct node *node)
{
	each (manager, sm->election.managers)
		for (const struct port *via = (*manager)->progress->via; via; via = via->node->progress->via)
			if (via->node == node)
				return true;
	return false;
}

static void checked(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (result == SMP_DEFERRED && !node->progress->silent)
		return;
	if (result != SMP_ANSWERED) {
		watch_node_is_silent(sm, node);
		return;
	}
	if (node->progress->silent) {
		watch_node_answers(sm, node);
		if (node_capabilities(node) & CAP_IS_SM && node != sm->fabric->local)
			survey_node(sm, node, NEED_SM_INFO); /* it may have become a master meanwhile */
		/* The cable may have been at fault, and another SM have reached it meanwhile. */
		if (node_is_switch(node)) {
			progress_of(node_port(node, node->progress->shunned_port))->verify_due = true;
			survey_all_of(sm, node);
		}
		if (hides_an_sm(sm, node))
			audit_soon(sm);
		try_again(sm, node);
	}
	if (node == sm->fabric->local && !node_is_switch(node))
		sm->round.astray |= field_get(answer, IB_PORT_STATE_F) < node->ports->state;
	if (!shows_news(sm, node, answer))
		node->progress->calm_in = sm->round.serial + !sm->round.step;
	else if (node_is_switch(node))
		survey_node(sm, node, NEED_SWITCH_INFO);
	else
		survey_port(sm, node->ports);
}

static void probed(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	struct port *port = smp->port;
	if (!port->left_out)
		return;
	if (result == SMP_ANSWERED) {
		progress_of(port)->probe_due = true;
		survey_port(sm, port);
	} else {
		cables_port_failed(sm, port, FAR_SILENT);
	}
}

static bool next_probe(struct node *node, struct smp *smp)
{
	each_port (port, node) {
		if (progress_of(port)->retry_due && node->progress->way.hops < MAX_HOPS) {
			progress_of(port)->retry_due = false;
			node->progress->chores |= CHORE_PROBE;
			*smp = (struct smp){
				node, port, UMAD_SM_ATTR_NODE_INFO, .probe = true, .max_attempts = 2, .done = probed
			};
			return true;
		}
	}
	return false;
}

static bool next_in_background(struct sm *sm, struct node *node, struct smp *smp)
{
	if (take_flag(&node->progress->chores, CHORE_CHECK)) {
		*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_SWITCH_INFO,
				     .max_attempts = node->progress->silent ? 2 : 0, .scouting = true,
				     .done = checked };
		if (!node_is_switch(node)) {
			smp->attribute = UMAD_SM_ATTR_PORT_INFO;
			smp->modifier = port_info_modifier(node->ports);
		}
	} else if (take_flag(&node->progress->chores, CHORE_POLL_SM)) {
		sminfo_ask(smp);
		smp->max_attempts = 2;
	} else if (take_flag(&node->progress->chores, CHORE_ACKNOWLEDGE)) {
		sminfo_command(sm, smp, SM_ACKNOWLEDGE);
	} else if (!take_flag(&node->progress->chores, CHORE_PROBE) || !next_probe(node, smp)) {
		return false;
	}
	return smp->background = true;
}

bool watch_next(struct sm *sm, struct node *node, struct smp *smp)
{
	struct progress *progress = node->progress;
	if (!progress->chores)
		return false;
	if (take_flag(&progress->chores, CHORE_HAND_OVER)) {
		sminfo_command(sm, smp, SM_HANDOVER);
		return true;
	}
	/* One at a time, so that a round always has a slot. */
	for (unsigned i = 0; i < SMPS_PER_NODE; i++)
		if (progress->smps[i] && progress->smps[i]->background)
			return false;
	return next_in_background(sm, node, smp);
}

/* Whether a timer has run out. If so it is cleared; if it is still running, the node is reminded of it. */
static bool has_run_out(struct sm *sm, struct node *node, usec *due)
{
	if (*due > sm->now)
		watch_remind(sm, node, *due);
	if (!*due || *due > sm->now)
		return false;
	*due = 0;
	return true;
}

static void run_timers(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	if (has_run_out(sm, node, &progress->backoff.due)) {
		if (progress->silent)
			watch_chore(sm, node, CHORE_CHECK);
		else
			try_again(sm, node);
	}
	if (has_run_out(sm, node, &progress->ports_hint.due))
		watch_chore(sm, node, CHORE_CHECK);
	if (has_run_out(sm, node, &progress->self_hint.due)) {
		survey_port(sm, node->ports);
		survey_node(sm, node, NEED_DESCRIPTION);
	}
	if (has_run_out(sm, node, &progress->description_backoff.due))
		survey_node(sm, node, NEED_DESCRIPTION);
	each_port (port, node) {
		struct port_progress *notes = progress_of(port);
		if (has_run_out(sm, node, &notes->backoff.due) && port->left_out) {
			notes->retry_due = true;
			watch_chore(sm, node, CHORE_PROBE);
		}
		if (has_run_out(sm, node, &notes->flapping_until))
			sm->round.routes_due = sm->round.trees_due = sm->round.due = true;
	}
}

static void run_reminders(struct sm *sm)
{
	typeof(sm->watch.reminded) reminded = sm->watch.reminded;
	sm->watch.reminded = (typeof(reminded)){};
	sm->watch.reminder_due = NEVER;
	each (id, reminded) {
		struct node *node = node_by_id(sm, *id);
		if (node && node->progress->reminded) {
			node->progress->reminded = false;
			run_timers(sm, node);
		}
	}
	vec_free(&reminded);
}

static void poll_own_port(struct sm *sm)
{
	struct node *local = sm->fabric->local;
	sm->watch.local_due = sm->now + (sm->port_down ? LOCAL_INTERVAL_WHILE_DOWN : LOCAL_INTERVAL);
	if (local && local->progress->surveyed)
		watch_chore(sm, local, CHORE_CHECK);
	else if (!sm->round.step)
		sm->round.restart_due = true;
}

/* Traps get lost. Each switch is asked once in an interval, a batch at a time. */
static void poll_switches(struct sm *sm)
{
	struct watch *watch = &sm->watch;
	size_t count = sm->fabric->switches.count;
	if (watch->poll_cursor >= count)
		watch->poll_cursor = 0;
	for (size_t end = MIN(count, watch->poll_cursor + POLL_BATCH); watch->poll_cursor < end; watch->poll_cursor++) {
		struct node *node = sm->fabric->switches.at[watch->poll_cursor];
		if (sm->sa_open && !node->progress->silent)
			watch_chore(sm, node, CHORE_CHECK);
	}
	watch->poll_due = sm->now + (usec)(sm->policy->sm.poll_interval.value / MAX(1, howmany(count, POLL_BATCH)));
}

void watch_run(struct sm *sm)
{
	struct watch *watch = &sm->watch;
	if (sm->now >= watch->reminder_due)
		run_reminders(sm);
	if (sm->now >= watch->local_due)
		poll_own_port(sm);
	if (sm->now >= watch->poll_due)
		poll_switches(sm);
}

usec watch_due(const struct sm *sm)
{
	const struct watch *watch = &sm->watch;
	return MIN(MIN(watch->reminder_due, watch->local_due), watch->poll_due);
}
