#include "base/mem.h"

#include <stdckdint.h>
#include <stdio.h>

constexpr size_t CHUNK_SIZE = 32 << 10;

struct arena_chunk {
	struct arena_chunk *next;
	size_t used, size;
	alignas(max_align_t) char bytes[];
};

[[noreturn]] static void out_of_memory()
{
	fputs("out of memory\n", stderr);
	abort();
}

static size_t bytes_for(size_t count, size_t size)
{
	ptrdiff_t bytes;
	if (ckd_mul(&bytes, count, size))
		out_of_memory();
	return bytes ?: 1;
}

static void *checked(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(1, bytes_for(count, size)));
}

void *xresize(void *array, size_t old_count, size_t new_count, size_t size)
{
	char *resized = checked(realloc(array, bytes_for(new_count, size)));
	if (new_count > old_count)
		memset(resized + old_count * size, 0, (new_count - old_count) * size);
	return resized;
}

void *xreserve(void *array, size_t *room, size_t count, size_t size)
{
	if (array && count <= *room)
		return array;
	*room = MAX(count, MAX(4, 2 * *room));
	return checked(realloc(array, bytes_for(*room, size)));
}

static void *carve(struct arena *arena, size_t bytes, size_t alignment)
{
	struct arena_chunk *chunk = arena->chunks;
	if (!chunk || roundup(chunk->used, alignment) + bytes > chunk->size) {
		/* A large block goes behind the open chunk, which keeps its free room. */
		bool large = bytes > CHUNK_SIZE / 4;
		struct arena_chunk **link = large && chunk ? &chunk->next : &arena->chunks;
		size_t room = large ? bytes : CHUNK_SIZE;
		chunk = xcalloc(1, sizeof *chunk + room);
		chunk->size = room;
		chunk->next = *link;
		*link = chunk;
	}
	chunk->used = roundup(chunk->used, alignment) + bytes;
	return chunk->bytes + chunk->used - bytes;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	return carve(arena, bytes_for(count, size), alignof(max_align_t));
}

void *arena_copy(struct arena *arena, const void *array, size_t count, size_t size)
{
	void *copy = arena_alloc(arena, count, size);
	return count ? memcpy(copy, array, count * size) : copy;
}

char *arena_text(struct arena *arena, const char *text)
{
	size_t size = strlen(text) + 1;
	return memcpy(carve(arena, size, 1), text, size);
}

void arena_free(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;
		arena->chunks = chunk->next;
		free(chunk);
	}
}
