/* How many SMPs may be in flight, and how long each is waited for. */
#include "sm/engine.h"

constexpr usec QUICK_ANSWER = 5 * MILLISECOND;

static unsigned max_window(const struct sm *sm)
{
	return sm->policy->sm.max_smps.value;
}

static usec timeout(const struct sm *sm)
{
	return sm->policy->sm.smp_timeout.value;
}

static bool is_lossy(const struct sm *sm)
{
	return sm->now < sm->window.lossy_until;
}

/* A time that few answers take, and at least `least`. */
static usec unusually_long(const struct sm *sm, usec least)
{
	return MIN(MAX(least, 4 * sm->window.round_trip), timeout(sm));
}

/* After this an SMP is in no queue, so it gives up its place in the window, though its answer is still awaited. */
usec pace_time_in_window(const struct sm *sm)
{
	return unusually_long(sm, is_lossy(sm) ? MILLISECOND / 5 : 20 * MILLISECOND);
}

/* While SMPs are being lost, the first attempts at a node that is usually quick are given up sooner. */
usec pace_time_allowed(const struct sm *sm, const struct smp *smp)
{
	if (smp->set && smp->attribute == UMAD_SM_ATTR_SLVL_TABLE && smp->modifier >> 16)
		return timeout(sm) * 5 / 2; /* it sets many tables at once */
	const usec *slowest = smp->node ? &smp->node->progress->slowest[smp->set] : nullptr;
	if (!is_lossy(sm) || !slowest || smp->max_attempts || smp->attribute == UMAD_SM_ATTR_SM_INFO)
		return timeout(sm);
	unsigned doublings = (smp->attempts - 1) / (*slowest ? 2 : 1); /* faster while its speed is unknown */
	return MIN(unusually_long(sm, MAX(QUICK_ANSWER, 2 * *slowest)) << doublings, timeout(sm));
}

/*
 * VL15 has no flow control, so the window follows what the fabric takes: it doubles with each round trip up to
 * where it last met loss, and creeps on from there.
 */
static void grow_window(struct sm *sm, const struct smp *smp)
{
	struct smp_window *window = &sm->window;
	if (smp->window_before) { /* it was slow, not lost */
		window->size = MAX(window->size, smp->window_before);
		window->threshold = 0;
	}
	if (!window->threshold || ++window->credit >= 4 * window->size) {
		window->size++;
		window->credit = 0;
	}
	window->size = MIN(window->size, max_window(sm));
}

void pace_lost(struct sm *sm, struct smp *smp)
{
	struct smp_window *window = &sm->window;
	bool sent_since_cut = smp->serial > window->last_cut;
	if (smp->background || smp->attempts > 1 || !sent_since_cut)
		return;
	smp->window_before = window->size;
	window->size = window->threshold = MIN(MAX(window->size / 2, MIN_WINDOW), max_window(sm));
	window->last_cut = window->serial;
}

bool pace_gives_up(const struct sm *sm, const struct smp *smp)
{
	if (smp->max_attempts)
		return smp->attempts >= smp->max_attempts;
	/* Where retries have been helping, silence is more likely loss than death. Quick failures cost no time. */
	unsigned least = is_lossy(sm) ? 13 : 4;
	return smp->attempts >= 24 || (smp->attempts >= least && sm->now - smp->first_sent >= 2 * timeout(sm));
}

bool pace_suspects_the_way(const struct sm *sm, const struct smp *smp)
{
	return smp->attempts == (is_lossy(sm) ? 4 : 2) && !smp->max_attempts;
}

void pace_answered(struct sm *sm, const struct smp *smp)
{
	usec *slowest = &smp->node->progress->slowest[smp->set];
	*slowest = MAX(sm->now - smp->sent, *slowest - *slowest / 16);
	sm->window.round_trip += (sm->now - smp->sent - sm->window.round_trip) / 8;
	/* A host could drop first attempts on purpose, and a busy agent has lost nothing. */
	if (smp->attempts > 1 && node_is_switch(smp->node) && smp->status != UMAD_STATUS_BUSY)
		sm->window.lossy_until = sm->now + 10 * SECOND;
	grow_window(sm, smp);
}

bool pace_has_room(const struct sm *sm)
{
	const struct smp_window *window = &sm->window;
	return window->recent_count < MIN(window->size, max_window(sm)) &&
	       window->on_wire + SMPS_PER_NODE <= MAX_ON_WIRE;
}

/* Most of the window is still in flight afterwards, so the fabric has work meanwhile. */
usec sm_gathering_time(const struct sm *sm)
{
	constexpr unsigned MANY = 32;
	constexpr usec LONGEST = MILLISECOND / 5;
	return sm->window.recent_count >= MANY ? MIN(sm->window.round_trip / 4, LONGEST) : 0;
}
