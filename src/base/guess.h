/* guess.h - "did you mean": the candidate nearest to what was typed, if any is near enough. */
#pragma once
#include <stddef.h>

/* Starts as { .typed = text }. */
struct guess {
	const char *typed;
	const char *best; /* null while no candidate is near */
	size_t distance;
};

/* Letter case counts for nothing, and two letters swapped for one slip. The first of equals wins. */
void guess_consider(struct guess *guess, const char *candidate);
