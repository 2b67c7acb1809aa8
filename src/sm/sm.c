/* The engine's life: start, dispatch of packets, the turn of its timers, starting over, and the end. */
#include "sm/engine.h"

constexpr usec STOP_PATIENCE = 3 * SECOND; /* for the round that is under way, and a hand-over */

static void forget_fabric(struct sm *sm)
{
	if (sm->mcast)
		mcast_remember(sm->mcast);
	sa_free(sm->sa);
	mcast_free(sm->mcast);
	mcast_free(sm->new_mcast);
	routes_free(sm->routes);
	each_node (node, sm->fabric) {
		smp_forget_node(sm, node);
		free(node->progress->table);
	}
	fabric_free(sm->fabric);
	plan_free(sm->plan);
	plan_free(sm->new_plan);
	vec_free(&sm->round.work);
	vec_free(&sm->round.lagging);
	vec_free(&sm->round.unread);
	vec_free(&sm->round.arrivals);
	vec_free(&sm->election.managers);
	vec_free(&sm->watch.reminded);
}

/* All that is known of the fabric goes, and a discovery begins at the local port. */
static void start_over(struct sm *sm)
{
	forget_fabric(sm);
	sm->fabric = fabric_new();
	sm->plan = sm->new_plan = nullptr;
	sm->routes = nullptr;
	sm->mcast = sm->new_mcast = nullptr;
	sm->sa = nullptr;
	sm->mapped = sm->may_write = sm->sa_open = sm->subnet_up = false;
	sm->round = (struct round){ .due = true, .plan_due = true };
	sm->watch = (struct watch){ .local_due = sm->now + SECOND };
	sm->audit = (struct audit){ .due = sm->now + sm->policy->sm.audit_interval.value };
	survey_begin_at_local_port(sm);
}

struct sm *sm_new(struct io *io, const struct sm_options *options)
{
	struct sm *sm = xcalloc(1, sizeof *sm);
	sm->io = io;
	sm->log = log_new(io);
	sm->options = *options;
	sm->now = io->now(io);
	sm->fabric = fabric_new();
	sm->election.state = SM_DISCOVERING;
	sm->window.size = MIN_WINDOW;
	sm->round.restart_due = true;
	int error = store_prepare(options->state_directory);
	if (error)
		log_notice(sm->log, "warning: cannot create %s: %s", options->state_directory, strerror(error));
	if (start_load(sm))
		return sm;
	sm_free(sm);
	return nullptr;
}

void sm_free(struct sm *sm)
{
	if (!sm)
		return;
	forget_fabric(sm);
	smp_free_all(sm);
	reload_free(sm);
	policy_free(sm->policy);
	ledger_free(sm->ledger);
	log_free(sm->log);
	free(sm->persistence.error);
	free(sm);
}

/* After a long pause, such as a stopped process or a frozen host, a standby may have taken over. */
static void read_clock(struct sm *sm)
{
	usec before = sm->now;
	sm->now = sm->io->now(sm->io);
	bool replaceable = sm->election.state == SM_MASTER && sm->election.managers.count;
	if (replaceable && sm->now - before >= MAX(2 * SECOND, (usec)sm->policy->sm.takeover_after.value - 2 * SECOND))
		election_start_over(sm, SM_DISCOVERING, "this SM was stalled, and another may have taken over");
}

void sm_receive(struct sm *sm, const struct packet *packet)
{
	const struct umad_hdr *header = packet->bytes;
	read_clock(sm);
	if (header->mgmt_class == UMAD_CLASS_SUBN_ADM) {
		if (sm->sa_open)
			sa_receive(sm->sa, packet);
		else
			standby_receive(sm, packet);
	} else if ((header->mgmt_class & 0x7F) != UMAD_CLASS_SUBN_LID_ROUTED) {
		return;
	} else if (packet->timed_out || header->method == UMAD_METHOD_GET_RESP) {
		bool is_ours = !packet->timed_out || !(header->method & UMAD_METHOD_RESP_MASK);
		if (is_ours && header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
			smp_receive(sm, packet);
	} else if (header->method == UMAD_METHOD_GET || header->method == UMAD_METHOD_SET) {
		sminfo_answer(sm, packet);
	} else if (header->method == UMAD_METHOD_TRAP) {
		traps_receive(sm, packet);
	}
}

static usec earlier(usec a, usec b)
{
	return MIN(a, b);
}

static usec run_engine(struct sm *sm)
{
	if (sm->round.restart_due && sm->computing)
		return NEVER;
	if (sm->round.restart_due)
		start_over(sm);
	smp_expire(sm);
	usec due = sm->sa_open ? earlier(sa_run(sm->sa), mcast_run(sm->mcast, sm->now)) : NEVER;
	due = earlier(due, election_run(sm));
	watch_run(sm);
	audit_run(sm);
	bool more = sm->round.restart_due || round_run(sm);
	reload_run(sm);
	if (more || sm->round.restart_due || (!sm->round.step && round_is_due(sm) && !sm->exiting))
		return sm->now;
	return earlier(earlier(due, audit_due(sm)), earlier(watch_due(sm), smp_expire(sm)));
}

usec sm_run(struct sm *sm)
{
	read_clock(sm);
	if (sm->stopping && !sm->exiting && sm->now >= sm->stop_deadline)
		sm_exit(sm, 0);
	usec due = sm->exiting ? NEVER : run_engine(sm);
	due = earlier(due, earlier(persist_run(sm), log_flush(sm->log)));
	sm->stopped = sm->exiting && persist_is_done(sm) && !sm->computing && sm->reload.stage != RELOAD_LOADING;
	return sm->stopping && !sm->exiting ? earlier(due, sm->stop_deadline) : due;
}

void sm_exit(struct sm *sm, int status)
{
	sm->exiting = true;
	sm->exit_status = status;
}

void sm_stop(struct sm *sm)
{
	if (sm->stopping)
		return;
	read_clock(sm);
	log_notice(sm->log, "stopping");
	sm->stopping = sm->round.due = true;
	sm->election.poll_due = 0;
	sm->stop_deadline =
		sm->now + (sm->election.state == SM_MASTER && sm->election.managers.count ? STOP_PATIENCE : 0);
}

void sm_audit(struct sm *sm)
{
	sm->audit.due = 0;
	sm->audit.under_way = false;
}

struct sm_status sm_status(const struct sm *sm)
{
	const struct reload *reload = &sm->reload;
	bool asked = reload->stage != RELOAD_IDLE || reload->reloads.callers.count || reload->accepts.callers.count;
	bool auditing = sm->mapped && sm->now >= sm->audit.due;
	return (struct sm_status){
		.state = sm->election.state,
		.priority = election_priority(sm),
		.port_down = sm->port_down,
		.subnet_up = sm->subnet_up,
		.settled = !sm->round.step && !round_is_due(sm) && !sm->round.restart_due && !asked && !auditing,
		.stopped = sm->stopped,
		.exit_status = sm->exit_status,
		.fabric = sm->fabric,
		.master = election_master(sm),
		.policy = sm->policy,
		.plan = sm->plan,
		.ledger = sm->ledger,
		.mcast = sm->mcast,
		.policy_is_last_good = sm->policy_is_last_good,
		.reload_error = reload->error,
		.state_error = sm->persistence.error,
		.window = sm->window.size,
		.counters = &sm->counters,
	};
}
