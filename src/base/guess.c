#include "base/guess.h"

#include "base/mem.h"

#include <ctype.h>

constexpr size_t LONGEST = 64;

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[LONGEST + 1][LONGEST + 1];
	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			cost[i][j] = i + j;
			if (i && j)
				cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
						 cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_length][b_length];
}

void guess_consider(struct guess *guess, const char *candidate)
{
	size_t typed = strlen(guess->typed), length = strlen(candidate), longer = MAX(typed, length);
	size_t allowed = MAX(1, MIN(longer / 3, 3));
	if (longer > LONGEST || longer - MIN(typed, length) > allowed)
		return;
	size_t distance = edit_distance(guess->typed, typed, candidate, length);
	if (distance <= allowed && distance < longer && (!guess->best || distance < guess->distance)) {
		guess->best = candidate;
		guess->distance = distance;
	}
}
