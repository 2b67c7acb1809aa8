/* world.c - the clock, chance, and building a world from a shape. */
#include "model/model.h"
#include "support/shapes.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

uint32_t world_random(struct world *world, uint32_t bound)
{
	return shape_random(&world->random, bound);
}

usec world_between(struct world *world, usec least, usec most)
{
	return least + world_random(world, most - least + 1);
}

static bool earlier(const struct event *a, const struct event *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

void world_after(struct world *world, usec delay, struct event event)
{
	event.at = world->now + MAX(delay, 0);
	event.order = ++world->serial;
	size_t slot = world->events.count;
	vec_push(&world->events, event);
	struct event *heap = world->events.at;
	for (; slot && earlier(&event, &heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
		heap[slot] = heap[(slot - 1) / 2];
	heap[slot] = event;
}

static struct event take_first(struct world *world)
{
	struct event *heap = world->events.at;
	size_t count = --world->events.count, slot = 0;
	struct event first = heap[0], last = heap[count];
	for (size_t child; (child = 2 * slot + 1) < count; slot = child) {
		child += child + 1 < count && earlier(&heap[child + 1], &heap[child]);
		if (!earlier(&heap[child], &last))
			break;
		heap[slot] = heap[child];
	}
	heap[slot] = last;
	return first;
}

void world_run(struct world *world, usec duration)
{
	usec end = world->now + duration;
	while (world->events.count && world->events.at->at <= end) {
		struct event event = take_first(world);
		world->now = event.at;
		event.fire(event.subject, event.tag);
	}
	world->now = end;
}

bool world_await(struct world *world, bool (*check)(struct world *world), usec limit)
{
	for (usec start = world->now; !*world->violation;) {
		if (check(world))
			return true;
		usec waited = world->now - start;
		if (waited >= limit)
			break;
		world_run(world, MIN(MAX(waited / 8, 10 * MILLISECOND), limit - waited));
	}
	return false;
}

void world_say(const struct world *world, const char *format, ...)
{
	if (!world->verbose)
		return;
	va_list arguments;
	va_start(arguments);
	printf("%11.6f ", (double)world->now / SECOND);
	vprintf(format, arguments);
	putchar('\n');
	fflush(stdout);
	va_end(arguments);
}

void world_violate(struct world *world, const char *format, ...)
{
	if (*world->violation)
		return;
	va_list arguments;
	va_start(arguments);
	vsnprintf(world->violation, sizeof world->violation, format, arguments);
	va_end(arguments);
	world_say(world, "VIOLATION: %s", world->violation);
}

bool world_complain(struct world *world, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	vsnprintf(world->complaint, sizeof world->complaint, format, arguments);
	va_end(arguments);
	return false;
}

/* Returns the end port that stands for this node. `spare` is the free second port of the latest adapter. */
static struct jack *add_node(struct world *world, const struct node *node, struct jack **spare)
{
	if (node_is_switch(node)) {
		unsigned extra = world->varied ? ONE_OF(world, 0, 0, 0, 1, 9, 28) : 0;
		return device_add(world, true, node->port_count + extra, node->guid, node->description)->jacks;
	}
	struct jack *jack = *spare;
	*spare = nullptr;
	if (jack)
		return jack;
	bool dual = world->varied && world_chance(world, 15);
	struct device *adapter = device_add(world, false, 1 + dual, node->node_guid, node->description);
	*spare = dual ? adapter->jacks + 2 : nullptr;
	return adapter->jacks + 1;
}

static void build(struct world *world, const char *shape)
{
	struct fabric *fabric = shape_build("%s", shape);
	struct jack **ends = xcalloc(fabric->nodes.count, sizeof *ends), *spare = nullptr;
	each (node, fabric->nodes)
		ends[(*node)->id] = add_node(world, *node, &spare);
	each (node, fabric->switches)
		each_port (port, *node) {
			const struct port *peer = port->peer;
			struct jack *near = ends[(*node)->id] + port->number;
			if (peer && !near->cable)
				cable_plug(near, ends[peer->node->id] + (peer - peer->node->ports));
		}
	free(ends);
	fabric_free(fabric);
}

struct world *world_new(const char *shape, uint64_t seed, bool varied)
{
	struct world *world = xcalloc(1, sizeof *world);
	*world = (struct world){ .now = SECOND,
				 .random = seed,
				 .varied = varied,
				 .verbose = getenv("SEED"),
				 .hop_time = 2,
				 .transit_time = 1,
				 .transit_depth = 256,
				 .trap_interval = SECOND,
				 .rejoin_time = 20 * MILLISECOND,
				 .job_time = 2 * MILLISECOND };
	if (varied) {
		world->hop_time = ONE_OF(world, 1, 5, 40);
		world->transit_time = ONE_OF(world, 1, 1, 10);
		world->transit_depth = ONE_OF(world, 4, 16, 256, 256);
		world->trap_interval = ONE_OF(world, 250, 1000, 4000) * MILLISECOND;
		world->rejoin_time = ONE_OF(world, 1, 20, 1000) * MILLISECOND;
		world->job_time = ONE_OF(world, 100, 2000, 100'000);
	}
	build(world, shape);
	world_run(world, 0);
	world->training_time = varied ? ONE_OF(world, 1, 200, 1000, SECOND, SECOND, SECOND) : SECOND;

	const char *temporary = access("/dev/shm", W_OK) ? P_tmpdir : "/dev/shm";
	world->directory = label_format("%s/policysm-model-XXXXXX", temporary);
	if (!mkdtemp(world->directory.text))
		abort();
	return world;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

void world_free(struct world *world)
{
	world->watch = nullptr;
	for (struct station *station = world->stations; station < world->stations + world->station_count; station++) {
		station_kill(station);
		each (line, station->log)
			free(*line);
		vec_free(&station->log);
		vec_free(&station->jobs);
	}
	nftw(world->directory.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	each (event, world->events)
		if (event->owned)
			free(event->subject);
	each (device, world->devices)
		device_free(*device);
	vec_free(&world->events);
	vec_free(&world->devices);
	vec_free(&world->switches);
	vec_free(&world->hosts);
	free(world);
}
