/*
 * lookup.h - a hash index over an array that something else owns: from 64-bit keys, such as GUIDs, to places in it.
 *
 * It is two flat arrays, so a search touches none of what it indexes. A key may have several places, but a place has
 * one key. The hash is salted, since hosts choose their own GUIDs and names.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

constexpr uint32_t NOWHERE = UINT32_MAX;

/* Starts as {}. */
struct lookup {
	uint32_t *buckets;
	struct lookup_entry *entries; /* by place */
	size_t room;
	uint64_t salt;
};

/* Makes room for places below `count` at once, which spares growing by steps. */
void lookup_reserve(struct lookup *lookup, size_t count);
void lookup_add(struct lookup *lookup, uint64_t key, uint32_t place);
void lookup_remove(struct lookup *lookup, uint32_t place);
void lookup_free(struct lookup *lookup);

/* A place with this key, and the next one with the same key as `place`; or NOWHERE. They come in no fixed order. */
uint32_t lookup_find(const struct lookup *lookup, uint64_t key);
uint32_t lookup_next(const struct lookup *lookup, uint32_t place);

/* A key for a text, in any letter case. Different texts may share one. */
uint64_t lookup_key(const char *text, size_t length);
