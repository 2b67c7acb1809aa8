/*
 * mem.h - allocation, arrays and arenas.
 *
 * Allocation zeroes and never fails: running out of memory aborts, and a restart adopts the fabric as it stands.
 * Sizes that come from outside are bounded before they get here.
 */
#pragma once
#include <stdcountof.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

[[nodiscard, gnu::returns_nonnull]] void *xcalloc(size_t count, size_t size);
/* Resizes an array, zeroing what it adds. */
[[nodiscard, gnu::returns_nonnull]] void *xresize(void *array, size_t old_count, size_t new_count, size_t size);
[[nodiscard, gnu::returns_nonnull]] void *xreserve(void *array, size_t *room, size_t count, size_t size);

/* A list is a counted array that something else owns; a vec owns its array and grows. Both start as {}. */
#define list(T) \
	struct { \
		T *at; \
		size_t count; \
	}
#define vec(T) \
	struct { \
		T *at; \
		size_t count, room; \
	}
#define vec_push(v, ...) \
	((v)->at = xreserve((v)->at, &(v)->room, (v)->count + 1, sizeof *(v)->at), \
	 (v)->at[(v)->count] = (__VA_ARGS__), (void)(v)->count++)
#define vec_free(v) (free((v)->at), (void)(*(v) = (typeof(*(v))){}))
/* Visits a list or vec by pointer. The array must not grow meanwhile. */
#define each(item, v) for (auto item = (v).at; item && item < (v).at + (v).count; item++)

/* Frees a variable as it goes out of scope: a pointer, or a vec. */
#define scoped [[gnu::cleanup(scoped_free)]]

static inline void scoped_free(void *variable)
{
	void *memory;
	memcpy(&memory, variable, sizeof memory);
	free(memory);
}

/* For qsort and bsearch. The second takes GUIDs, or structures that start with one. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline int compare_guids(const void *left, const void *right)
{
	return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

#define put_in_order(v, compare) ((v).count ? qsort((v).at, (v).count, sizeof *(v).at, compare) : (void)0)

/* The index of the first `item` that meets the condition, or the count. All after it must meet it too. */
#define first_where(item, v, condition) \
	({ \
		size_t low_ = 0, high_ = (v).count; \
		while (low_ < high_) { \
			size_t middle_ = (low_ + high_) / 2; \
			auto item = &(v).at[middle_]; \
			if (condition) \
				high_ = middle_; \
			else \
				low_ = middle_ + 1; \
		} \
		low_; \
	})

/* Memory that is freed all at once. Starts as {}. */
struct arena {
	struct arena_chunk *chunks;
};

[[nodiscard, gnu::returns_nonnull]] void *arena_alloc(struct arena *arena, size_t count, size_t size);
[[nodiscard, gnu::returns_nonnull]] void *arena_copy(struct arena *arena, const void *array, size_t count, size_t size);
[[nodiscard, gnu::returns_nonnull]] char *arena_text(struct arena *arena, const char *text);
void arena_free(struct arena *arena);
