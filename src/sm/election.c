/* Who is master. Other SMs are polled as a chore; what that shows is acted on here, as a step of a round. */
#include "sm/engine.h"

constexpr usec POLL_INTERVAL = SECOND;
constexpr usec POLL_INTERVAL_WHILE_STOPPING = 50 * MILLISECOND;

uint8_t election_priority(const struct sm *sm)
{
	return policy_priority(sm->policy, sm->local_guid);
}

struct manager election_self(const struct sm *sm)
{
	return (struct manager){
		.answered = true,
		.knows_key = true,
		.state = sm->election.state,
		.priority = election_priority(sm),
		.activity = sm->counters.gets + sm->counters.sets,
	};
}

static void enter(struct sm *sm, enum sm_state state, const char *why)
{
	static const char *const names[] = { "NOT ACTIVE", "DISCOVERING", "STANDBY", "MASTER" };
	if (state != sm->election.state)
		log_notice(sm->log, "%s: %s", names[state], why);
	sm->election.state = state;
	if (state != SM_DISCOVERING)
		sm->election.impatient = false;
	if (sm->fabric->local)
		sm->fabric->local->manager = election_self(sm);
}

void election_start_over(struct sm *sm, enum sm_state state, const char *why)
{
	enter(sm, state, why);
	sm->round.restart_due = true;
	sm->sa_open = sm->subnet_up = sm->election.yielding = false;
}

void election_port_changed(struct sm *sm, struct node *node, bool is_sm)
{
	struct election *election = &sm->election;
	if (node == sm->fabric->local)
		return;
	each (manager, election->managers) {
		if (*manager == node) {
			*manager = election->managers.at[--election->managers.count];
			sm->round.due = true;
			if (election->state == SM_DISCOVERING) /* it may have written to what was read before */
				audit_soon(sm);
			break;
		}
	}
	node->manager = (struct manager){};
	if (!is_sm)
		return;
	vec_push(&election->managers, node);
	/* A master need not wait for an SM that starts on its own fabric, and may never answer. */
	if (sm->may_write && node->progress->surveyed)
		watch_chore(sm, node, CHORE_POLL_SM);
	else
		survey_node(sm, node, NEED_SM_INFO);
}

bool election_outranks(const struct sm *sm, const struct node *node)
{
	uint8_t own = election_priority(sm);
	return node->manager.priority != own ? node->manager.priority > own : node->guid < sm->fabric->local->guid;
}

static bool is_peer(const struct sm *sm, const struct node *node)
{
	return policy_peer(sm->policy, node->guid);
}

/* Whether it may be given the fabric. */
static bool is_eligible(const struct sm *sm, const struct node *node)
{
	return node->manager.answered && node->manager.knows_key && (is_peer(sm, node) || !sm->policy->isolates);
}

/* The SM's own port forgets its key when the host restarts, so the switches count too. */
static bool is_locked(const struct fabric *fabric)
{
	size_t locked = 0;
	each (node, fabric->switches)
		locked += (*node)->progress->locked;
	return fabric->local->progress->locked || 2 * locked > fabric->switches.count;
}

/* A master is never fought. But one that lacks the key to a locked fabric is not its master, whatever it says. */
static bool is_master(const struct sm *sm, const struct node *node)
{
	return node->manager.answered && node->manager.state == SM_MASTER &&
	       (node->manager.knows_key || is_peer(sm, node) || !is_locked(sm->fabric));
}

void election_heard(struct sm *sm, struct node *node, const struct manager *heard)
{
	struct manager before = node->manager;
	node->manager = *heard;
	node->progress->sm_heard = sm->now;
	if (node->guid == sm->election.master_guid) {
		sm->election.heard = sm->now;
		if (heard->state == SM_MASTER)
			sm->election.heard_master = sm->now;
	}
	if (before.answered && before.state == heard->state && before.priority == heard->priority &&
	    before.knows_key == heard->knows_key)
		return;
	sm->round.due = true;
	if (!is_master(sm, node) && !is_eligible(sm, node))
		log_request(sm->log, node->guid,
			    "another SM runs on %s, with priority %u; it counts in no election, since %s",
			    node_label(node).text, heard->priority,
			    heard->knows_key ? "it is not under sm.peers" : "it does not show our SM_Key");
	else if (!before.answered)
		log_request(sm->log, node->guid, "another SM runs on %s, with priority %u", node_label(node).text,
			    heard->priority);
}

/* The best of the other SMs that pass the test, or null. */
static struct node *best(const struct sm *sm, bool (*test)(const struct sm *, const struct node *))
{
	struct node *found = nullptr;
	each (manager, sm->election.managers) {
		struct node *node = *manager;
		if (test(sm, node) && (!found || node->manager.priority > found->manager.priority ||
				       (node->manager.priority == found->manager.priority && node->guid < found->guid)))
			found = node;
	}
	return found;
}

static bool is_contender(const struct sm *sm, const struct node *node)
{
	enum sm_state state = node->manager.state;
	return (state == SM_DISCOVERING || state == SM_STANDBY) && is_eligible(sm, node) && election_outranks(sm, node);
}

static bool is_successor(const struct sm *sm, const struct node *node)
{
	return node->manager.state == SM_STANDBY && is_eligible(sm, node);
}

/* It will be a standby soon, or is one by now. */
static bool is_starting(const struct sm *sm, const struct node *node)
{
	return node->manager.state == SM_DISCOVERING && is_eligible(sm, node);
}

/* It does not answer, but it is marked as an SM and our port holds its LID: it may be a busy master. */
static bool is_presumed_master(const struct sm *sm, const struct node *node)
{
	unsigned lid = node_held_lid(node);
	return !node->manager.answered && lid && lid == node_master_lid(sm->fabric->local);
}

static struct label follow(struct sm *sm, const struct node *master)
{
	struct election *election = &sm->election;
	election->master_guid = master->guid;
	election->ask_plainly = false;
	election->heard = election->heard_master = sm->now;
	bool stranger = sm->policy->isolates && !is_peer(sm, master);
	return label_format("following %s%s", node_label(master).text, stranger ? ", which is not under sm.peers" : "");
}

void election_handed_over(struct sm *sm, struct node *node, bool accepted)
{
	if (!accepted)
		log_event(sm->log, "%s did not accept the hand-over", node_label(node).text);
	if (sm->election.state != SM_MASTER)
		return;
	if (sm->stopping && accepted)
		enter(sm, SM_NOT_ACTIVE, label_format("handed over to %s", node_label(node).text).text);
	else if (sm->stopping)
		node->manager.answered = false;
	else if (accepted || is_master(sm, node))
		election_start_over(sm, SM_STANDBY, follow(sm, node).text);
}

static enum flow hand_over(struct sm *sm, struct node *node)
{
	sm->election.handover_allowed = sm->now + 2 * POLL_INTERVAL;
	watch_chore(sm, node, CHORE_HAND_OVER);
	return FLOW_WAIT;
}

static enum flow as_master(struct sm *sm)
{
	struct election *election = &sm->election;
	struct node *rival = best(sm, is_master), *successor = best(sm, is_successor);
	if (rival && election_outranks(sm, rival))
		return hand_over(sm, rival);
	if (rival) {
		if (!election->yielding)
			log_event(sm->log, "%s is a master too, of lower rank; nothing is written until it hands over",
				  node_label(rival).text);
		election->rival_was_peer |= is_peer(sm, rival);
		election->yielding = true;
	} else if (election->yielding) {
		election_start_over(sm, SM_MASTER, "");
		return FLOW_RESTART;
	} else if (successor && election_outranks(sm, successor) && sm->now >= election->handover_allowed) {
		return hand_over(sm, successor);
	}
	struct node *predecessor = fabric_by_guid(sm->fabric, election->acknowledge_guid);
	if (predecessor && predecessor->manager.answered)
		watch_chore(sm, predecessor, CHORE_ACKNOWLEDGE);
	election->acknowledge_guid = 0;
	return FLOW_NEXT;
}

static enum flow as_discovering(struct sm *sm)
{
	struct node *master = best(sm, is_master);
	if (!master && !sm->election.impatient)
		master = best(sm, is_contender);
	if (!master && !sm->election.impatient)
		master = best(sm, is_presumed_master);
	if (!master) {
		enter(sm, SM_MASTER, label_format("priority %u", election_priority(sm)).text);
		return as_master(sm);
	}
	enter(sm, SM_STANDBY, follow(sm, master).text);
	/* The first bring-up is over, though this SM missed it. The master may be holding a name that is new to it. */
	if (sm->policy->has_tenants && is_master(sm, master) && master->manager.knows_key &&
	    sm->fabric->local->ports->state == LINK_ACTIVE)
		sm->ledger->named = true;
	return FLOW_NEXT;
}

struct node *election_master(const struct sm *sm)
{
	each (manager, sm->election.managers)
		if (sm->election.state == SM_STANDBY && (*manager)->guid == sm->election.master_guid)
			return *manager;
	return nullptr;
}

static enum flow as_standby(struct sm *sm)
{
	if (sm->options.once) {
		log_notice(sm->log, "error: another SM has the fabric, so nothing was configured");
		sm_exit(sm, 1);
	} else if (!election_master(sm)) {
		election_start_over(sm, SM_DISCOVERING, "the master is gone");
		return FLOW_RESTART;
	}
	return FLOW_NEXT;
}

static enum flow while_cut_off(struct sm *sm)
{
	if (!sm->port_down)
		log_notice(sm->log, "the SM's own port is down, or leads nowhere; waiting for it");
	sm->port_down = true;
	if (sm->options.once)
		sm_exit(sm, 1);
	if (sm->election.state < SM_STANDBY)
		return FLOW_NEXT;
	election_start_over(sm, SM_DISCOVERING, "no link to the fabric");
	return FLOW_RESTART;
}

static enum flow elect(struct sm *sm)
{
	if (sm->round.restart_due)
		return FLOW_RESTART;
	if (sm->stopping) {
		struct node *successor = sm->election.state == SM_MASTER ? best(sm, is_successor) : nullptr;
		if (successor)
			return hand_over(sm, successor);
		if (sm->election.state == SM_MASTER && best(sm, is_starting))
			return FLOW_WAIT;
		sm_exit(sm, 0);
		return FLOW_RESTART;
	}
	if (survey_is_cut_off(sm))
		return while_cut_off(sm);
	if (sm->port_down)
		log_notice(sm->log, "the SM's own port is up");
	sm->port_down = false;
	sm->fabric->local->manager = election_self(sm);
	switch (sm->election.state) {
	case SM_DISCOVERING:
		return as_discovering(sm);
	case SM_STANDBY:
		return as_standby(sm);
	case SM_MASTER:
		return as_master(sm);
	default:
		return FLOW_NEXT;
	}
}

const struct step election_step = { .leave = elect };

usec election_run(struct sm *sm)
{
	struct election *election = &sm->election;
	if (election->state == SM_STANDBY)
		return standby_run(sm);
	if (election->state != SM_MASTER || !election->managers.count)
		return NEVER;
	if (sm->now >= election->poll_due) {
		election->poll_due = sm->now + (sm->stopping ? POLL_INTERVAL_WHILE_STOPPING : POLL_INTERVAL);
		each (manager, election->managers) {
			watch_chore(sm, *manager, CHORE_POLL_SM);
			sm->round.due |= is_successor(sm, *manager) && election_outranks(sm, *manager);
		}
	}
	return election->poll_due;
}
