/*
 * history.h - a seeded random life of a fabric: faults, reloads, joins and crashes, with checks along the way.
 *
 * The seed picks the shape, the hardware, the SMs and all that happens to them.
 */
#pragma once
#include "model/checks.h"

struct cable {
	struct jack *ends[2];
};

struct history {
	struct world *world;
	struct guard guard;
	struct site site; /* the latest good one */
	vec(struct cable) cables; /* where each belongs */
	usec noise_ends; /* of flapping and of trap storms */
	bool needs_audit; /* something has changed that no trap or poll tells of */
	bool secret_changed, memory_lost;
	bool has_detours; /* since the last check, routes may have gone around a faulty switch */
	bool may_stay_lopsided; /* a restart may have adopted those, or tampered ones, as it must if they are sound */
};

/* Returns why it failed, as text that lasts until the next call, or null. `prepare` may be null. */
const char *history_run(uint64_t seed, void (*prepare)(struct world *world));

/* mishaps.c */

/* Makes one thing happen. */
void mishap_strike(struct history *history);
/* Ends the faults under which no SM could meet the checks. Missing cables and devices stay missing. */
void mishaps_calm(struct history *history);
/* Puts every cable and device back, and starts every SM. */
void mishaps_undo(struct history *history);
/* Changes a site's partitions at random, keeping it valid. */
void site_shuffle(struct site *site, struct world *world);
/* Writes history->site for every SM and, at slightly different times, reloads them. */
void history_publish(struct history *history);
void history_start(struct history *history, struct station *station);
/* Calms the fabric, waits for it to mend, and makes every check. */
bool history_check(struct history *history);
