#include "base/lookup.h"

#include "base/digest.h"
#include "base/mem.h"

struct lookup_entry {
	uint64_t key;
	uint32_t next; /* in its bucket */
};

/* Keys mostly come in runs, whose buckets stay together in the cache. */
static uint32_t *bucket_of(const struct lookup *lookup, uint64_t key)
{
	uint64_t run = (key >> 8 ^ lookup->salt) * GOLDEN_RATIO;
	run = (run ^ run >> 32) * GOLDEN_RATIO >> 32;
	return &lookup->buckets[(run + key) & (lookup->room - 1)];
}

void lookup_reserve(struct lookup *lookup, size_t count)
{
	if (count <= lookup->room)
		return;
	struct lookup old = *lookup;
	*lookup = (struct lookup){ .room = 16, .salt = old.salt ?: arc4random() };
	while (lookup->room < count)
		lookup->room *= 2;
	lookup->entries = xcalloc(lookup->room, sizeof *lookup->entries);
	lookup->buckets = xcalloc(lookup->room, sizeof *lookup->buckets);
	for (size_t bucket = 0; bucket < lookup->room; bucket++)
		lookup->buckets[bucket] = NOWHERE;
	for (size_t bucket = 0; bucket < old.room; bucket++)
		for (uint32_t place = old.buckets[bucket]; place != NOWHERE; place = old.entries[place].next)
			lookup_add(lookup, old.entries[place].key, place);
	lookup_free(&old);
}

void lookup_add(struct lookup *lookup, uint64_t key, uint32_t place)
{
	lookup_reserve(lookup, (size_t)place + 1);
	uint32_t *bucket = bucket_of(lookup, key);
	lookup->entries[place] = (struct lookup_entry){ key, *bucket };
	*bucket = place;
}

void lookup_remove(struct lookup *lookup, uint32_t place)
{
	uint32_t *link = bucket_of(lookup, lookup->entries[place].key);
	while (*link != place)
		link = &lookup->entries[*link].next;
	*link = lookup->entries[place].next;
}

void lookup_free(struct lookup *lookup)
{
	free(lookup->buckets);
	free(lookup->entries);
	*lookup = (struct lookup){};
}

static uint32_t search(const struct lookup *lookup, uint64_t key, uint32_t place)
{
	while (place != NOWHERE && lookup->entries[place].key != key)
		place = lookup->entries[place].next;
	return place;
}

uint32_t lookup_find(const struct lookup *lookup, uint64_t key)
{
	return lookup->room ? search(lookup, key, *bucket_of(lookup, key)) : NOWHERE;
}

uint32_t lookup_next(const struct lookup *lookup, uint32_t place)
{
	return search(lookup, lookup->entries[place].key, lookup->entries[place].next);
}

uint64_t lookup_key(const char *text, size_t length)
{
	uint64_t key = 0;
	for (size_t i = 0; i < length; i++)
		key = 31 * key + (text[i] | ('a' ^ 'A'));
	return key;
}
