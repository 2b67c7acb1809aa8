/* bits.h - sets of small numbers, as plain arrays of words. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define BIT_WORDS(bits) (((bits) + 63) / 64)

static inline bool bit_test(const uint64_t *set, size_t bit)
{
	return set[bit / 64] >> bit % 64 & 1;
}

static inline void bit_set(uint64_t *set, size_t bit)
{
	set[bit / 64] |= 1ULL << bit % 64;
}

static inline void bit_clear(uint64_t *set, size_t bit)
{
	set[bit / 64] &= ~(1ULL << bit % 64);
}

/* The first member at or after `from`, or `bits` if there is none. */
static inline size_t bit_next(const uint64_t *set, size_t from, size_t bits)
{
	for (; from < bits; from = (from | 63) + 1) {
		uint64_t rest = set[from / 64] >> from % 64;
		if (rest) {
			from += __builtin_ctzll(rest);
			break;
		}
	}
	return from < bits ? from : bits;
}

#define each_bit(bit, set, bits) \
	for (size_t bit = bit_next(set, 0, bits); bit < (bits); bit = bit_next(set, bit + 1, bits))
