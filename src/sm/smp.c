#include "sm/engine.h"

#include <utlist.h>

constexpr unsigned VISITS_PER_PUMP = 128;

/* Any host can send an answer, so TIDs cannot be guessed. The low byte is the slot. */
static uint32_t draw_tid(struct smp_window *window)
{
	size_t turn = window->serial % countof(window->tids);
	if (turn == 1)
		arc4random_buf(window->tids, sizeof window->tids);
	uint8_t slot = window->tids[turn];
	while (!slot || window->by_slot[slot])
		slot++;
	return (window->tids[turn] & ~0xFFU) | slot;
}

static struct way way_of(const struct smp *smp)
{
	return smp->probe ? ways_through(smp->port) : smp->node ? smp->node->progress->way : (struct way){};
}

static void transmit(struct sm *sm, struct smp *smp)
{
	struct smp_window *window = &sm->window;
	struct way way = way_of(smp);
	struct umad_smp mad = {
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = 1,
		.method = smp->set ? UMAD_METHOD_SET : UMAD_METHOD_GET,
		.hop_cnt = way.hops,
		.attr_id = htobe16(smp->attribute),
		.attr_mod = htobe32(smp->modifier),
		.dr_slid = LID_PERMISSIVE,
		.dr_dlid = LID_PERMISSIVE,
	};
	memcpy(mad.initial_path, way.ports, sizeof way.ports);
	if (!smp->attempts || way.digest != smp->way) {
		smp->attempts = 0;
		smp->first_sent = sm->now;
	}
	smp->way = way.digest;
	smp->m_key = locks_key_for(sm, smp);
	smp->attempts++;
	smp->sent = sm->now;
	smp->window_before = 0;
	usec allowed = pace_time_allowed(sm, smp);
	smp->deadline = sm->now + allowed * 3 / 2;

	smp->serial = ++window->serial;
	smp->tid = draw_tid(window);
	window->by_slot[smp->tid & 0xFF] = smp;
	DL_APPEND(window->recent, smp);
	window->recent_count++;
	window->on_wire++;

	mad.tid = htobe64(smp->tid);
	mad.mkey = htobe64(smp->m_key);
	if (smp->set)
		memcpy(mad.data, smp->data, sizeof mad.data);
	++*(smp->set ? &sm->counters.sets : &sm->counters.gets);
	sm->io->send(sm->io, &(struct packet){ .address.lid = LID_PERMISSIVE,
					       .bytes = &mad,
					       .length = sizeof mad,
					       .timeout_ms = allowed / MILLISECOND });
}

static void take_off_wire(struct smp_window *window, struct smp *smp)
{
	struct smp **list = smp->overdue ? &window->overdue : &window->recent;
	DL_DELETE(*list, smp);
	window->recent_count -= !smp->overdue;
	window->on_wire--;
	window->by_slot[smp->tid & 0xFF] = nullptr;
	smp->overdue = false;
	smp->tid = 0;
}

void smp_wake(struct sm *sm, struct node *node)
{
	if (!node->progress->queued)
		vec_push(&sm->window.ready, node->id);
	node->progress->queued = true;
}

void smp_wake_parked(struct sm *sm)
{
	each (id, sm->window.parked) {
		struct node *node = node_by_id(sm, *id);
		if (node) {
			node->progress->parked = false;
			smp_wake(sm, node);
		}
	}
	sm->window.parked.count = 0;
}

static void detach(struct sm *sm, struct smp *smp)
{
	struct smp **smps = smp->node->progress->smps;
	smps[smps[0] != smp] = nullptr;
	sm->window.awaited -= !smp->background;
}

static void conclude(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	struct smp **slot = &node->progress->smps[node->progress->smps[0] != smp];
	detach(sm, smp);
	smp->done(sm, smp, result, answer);
	smp_wake(sm, node);
	if (smp->scouting &&
	    (smp->background || !survey_is_pending(node) || !survey_is_running(sm) || node->progress->silent))
		smp_wake_parked(sm);
	if (smp->again) {
		smp->again = false;
		*slot = smp;
		sm->window.awaited += !smp->background;
	} else {
		free(smp);
	}
}

/* The first probe, or an SMP whose node was forgotten. */
static void conclude_nodeless(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	if (smp->done) {
		sm->window.awaited--;
		smp->done(sm, smp, result, answer);
	}
	free(smp);
}

void smp_read_back(struct smp *smp)
{
	smp->again = true;
	smp->set = false;
	smp->attempts = smp->max_attempts = 0;
}

static void time_out(struct sm *sm, struct smp *smp)
{
	if (!smp->overdue)
		pace_lost(sm, smp);
	take_off_wire(&sm->window, smp);
	sm->counters.timeouts++;
	if (!smp->node) {
		conclude_nodeless(sm, smp, SMP_UNANSWERED, nullptr);
		return;
	}
	/* The fault may be anywhere on the way. Ask those switches before blaming the node. */
	if (pace_suspects_the_way(sm, smp))
		for (struct port *via = smp->probe ? smp->port : smp->node->progress->via; via;
		     via = via->node->progress->via)
			if (!via->node->progress->silent)
				watch_chore(sm, via->node, CHORE_CHECK);
	smp_wake(sm, smp->node);
}

enum prospect { WAY_CLEAR, WAY_IN_DOUBT, WAY_CHANGED };

static enum prospect judge_way(const struct sm *sm, const struct node *node)
{
	enum prospect prospect = WAY_CLEAR;
	for (const struct port *via = node->progress->via; via; via = via->node->progress->via) {
		const struct progress *before = via->node->progress;
		if (before->silent)
			continue;
		if (before->unread)
			return WAY_CHANGED;
		bool asking = before->chores & CHORE_CHECK || (survey_is_running(sm) && survey_is_pending(via->node));
		for (unsigned i = 0; i < SMPS_PER_NODE; i++)
			asking |= before->smps[i] && before->smps[i]->scouting;
		if (asking)
			prospect = WAY_IN_DOUBT;
	}
	return prospect;
}

/* Sends an SMP that timed out again, or gives it up, or parks its node until the switches on the way have answered. */
static void retry(struct sm *sm, struct smp *smp)
{
	struct progress *progress = smp->node->progress;
	bool is_out_of_reach = !progress->reachable || (smp->probe && progress->way.hops == MAX_HOPS);
	enum prospect prospect = is_out_of_reach		       ? WAY_CHANGED
				 : smp->attempts && !smp->max_attempts ? judge_way(sm, smp->node)
								       : WAY_CLEAR;
	if (prospect == WAY_CHANGED) {
		conclude(sm, smp, SMP_DEFERRED, nullptr);
	} else if (prospect == WAY_IN_DOUBT) {
		if (!progress->parked)
			vec_push(&sm->window.parked, smp->node->id);
		progress->parked = true;
	} else if (pace_gives_up(sm, smp) && smp->way == way_of(smp).digest) {
		conclude(sm, smp, SMP_UNANSWERED, nullptr);
	} else {
		transmit(sm, smp);
	}
}

static void visit(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	/* The ports of one adapter share its agent, and so its allowance: a step's SMP queues behind a chore's. */
	bool is_shared = !node_is_switch(node) && node->port_count > 1;
	for (unsigned i = 0; i < SMPS_PER_NODE; i++) {
		if (!pace_has_room(sm)) {
			smp_wake(sm, node);
			return;
		}
		struct smp *held = progress->smps[i], request = { .node = node };
		const struct smp *rival = is_shared ? progress->smps[!i] : nullptr;
		bool may_send = !rival || !rival->tid;
		if (held && !held->tid && may_send) {
			retry(sm, held);
		} else if (!held && (!rival || rival->background) &&
			   ((progress->reachable && watch_next(sm, node, &request)) ||
			    round_next(sm, node, &request))) {
			progress->smps[i] = memcpy(xcalloc(1, sizeof request), &request, sizeof request);
			sm->window.awaited += !request.background;
			if (may_send)
				transmit(sm, progress->smps[i]);
		}
	}
}

bool smp_pump(struct sm *sm)
{
	struct smp_window *window = &sm->window;
	for (unsigned visits = 0; pace_has_room(sm); visits++) {
		if (visits == VISITS_PER_PUMP)
			return true;
		if (sm->round.ways_stale) {
			ways_refresh(sm);
			smp_wake_parked(sm);
		}
		if (window->ready_head > window->ready.count / 2) {
			window->ready.count -= window->ready_head;
			memmove(window->ready.at, window->ready.at + window->ready_head,
				window->ready.count * sizeof(uint32_t));
			window->ready_head = 0;
		}
		if (!window->ready.count && !round_wake_another(sm))
			break;
		struct node *node = node_by_id(sm, window->ready.at[window->ready_head++]);
		if (node) {
			node->progress->queued = false;
			visit(sm, node);
		}
	}
	return false;
}

bool smp_idle(const struct sm *sm)
{
	return !sm->window.awaited && sm->window.ready_head == sm->window.ready.count && !sm->round.ways_stale;
}

void smp_receive(struct sm *sm, const struct packet *packet)
{
	const struct umad_smp *mad = packet->bytes;
	uint32_t tid = be64toh(mad->tid);
	struct smp *smp = sm->window.by_slot[tid & 0xFF];
	if (!smp || smp->tid != tid || smp->attribute != be16toh(mad->attr_id))
		return;
	if (packet->timed_out) {
		time_out(sm, smp);
		return;
	}
	take_off_wire(&sm->window, smp);
	if (!smp->node) {
		conclude_nodeless(sm, smp, be16toh(mad->status) & ~UMAD_SMP_DIRECTION ? SMP_REFUSED : SMP_ANSWERED,
				  mad->data);
		return;
	}
	pace_answered(sm, smp);
	smp->status = be16toh(mad->status) & ~UMAD_SMP_DIRECTION;
	if (smp->status == UMAD_STATUS_BUSY && smp->attempts < 4)
		smp_wake(sm, smp->node);
	else
		conclude(sm, smp, smp->status ? SMP_REFUSED : SMP_ANSWERED, mad->data);
}

usec smp_expire(struct sm *sm)
{
	struct smp_window *window = &sm->window;
	while (window->recent && window->recent->sent + pace_time_in_window(sm) <= sm->now) {
		struct smp *smp = window->recent;
		pace_lost(sm, smp);
		DL_DELETE(window->recent, smp);
		DL_APPEND(window->overdue, smp);
		window->recent_count--;
		smp->overdue = true;
	}
	/* The kernel reports most time-outs itself, but not a send that failed. */
	usec due = window->recent ? window->recent->sent + pace_time_in_window(sm) : NEVER;
	for (struct smp *smp = window->overdue, *next; smp; smp = next) {
		next = smp->next;
		if (smp->deadline <= sm->now)
			time_out(sm, smp);
		else
			due = MIN(due, smp->deadline);
	}
	return due;
}

void smp_probe_local(struct sm *sm, smp_handler *done)
{
	struct smp *smp = xcalloc(1, sizeof *smp);
	*smp = (struct smp){ .attribute = UMAD_SM_ATTR_NODE_INFO, .done = done };
	sm->window.awaited++;
	transmit(sm, smp);
}

bool smp_pending(const struct node *node, uint16_t attribute, const struct port *port)
{
	for (unsigned i = 0; i < SMPS_PER_NODE; i++) {
		const struct smp *smp = node->progress->smps[i];
		if (smp && smp->attribute == attribute && (!port || smp->port == port))
			return true;
	}
	return false;
}

void smp_forget_node(struct sm *sm, struct node *node)
{
	for (unsigned i = 0; i < SMPS_PER_NODE; i++) {
		struct smp *smp = node->progress->smps[i];
		if (!smp)
			continue;
		detach(sm, smp);
		smp->node = nullptr;
		smp->done = nullptr;
		if (!smp->tid)
			free(smp);
	}
}

void smp_free_all(struct sm *sm)
{
	for (size_t slot = 0; slot < countof(sm->window.by_slot); slot++)
		free(sm->window.by_slot[slot]);
	vec_free(&sm->window.ready);
	vec_free(&sm->window.parked);
}
