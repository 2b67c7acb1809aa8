#include "model/scene.h"

#include <stdio.h>

struct scene *scene_new(const char *shape, unsigned stations)
{
	struct scene *scene = xcalloc(1, sizeof *scene);
	struct world *world = scene->world = world_new(shape, 1, false);
	scene->sm = world->stations;
	scene->site = (struct site){ .partitions = { { .pkey = 1, .ipoib = true, .full = 0x0F0 },
						     { .pkey = 2, .ipoib = true, .full = 0xF00 } } };
	for (unsigned i = 0; i < stations; i++) {
		station_add(world, scene_host(scene, i));
		scene->site.peers[i].jack = stations > 1 ? scene_host(scene, i) : nullptr;
		scene->site.peers[i].priority = 10 - i;
	}
	each (host, world->hosts)
		host_want(*host, 1, true);
	guard_start(&scene->guard, world);
	scene_write(scene, nullptr);
	return scene;
}

void scene_free(struct scene *scene)
{
	world_free(scene->world);
	guard_free(&scene->guard);
	free(scene);
}

void scene_write(struct scene *scene, const struct station *station)
{
	guard_add(&scene->guard, &scene->site);
	for (unsigned i = 0; i < scene->world->station_count; i++)
		if (!station || station == scene->sm + i)
			site_write(&scene->site, scene->sm + i);
}

bool scene_await(struct scene *scene, bool (*check)(struct world *world), usec limit)
{
	struct world *world = scene->world;
	bool passed = world_await(world, check, limit);
	if (!passed)
		fprintf(stderr, "%s\n", *world->violation ? world->violation : world->complaint);
	return passed;
}

bool scene_start(struct scene *scene)
{
	for (unsigned i = 0; i < scene->world->station_count; i++)
		station_start(scene->sm + i);
	world_run(scene->world, 10 * SECOND);
	scene->world->tally = (struct tally){};
	return scene_await(scene, check_everything, 0);
}
