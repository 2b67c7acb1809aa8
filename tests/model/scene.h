/*
 * scene.h - a guarded world for scenario tests, with a site that keeps two groups of hosts apart.
 *
 * SM n runs on host n. Hosts 4 to 7 are in P_Key 1 and hosts 8 to 11 in P_Key 2, and all hosts want group 1.
 */
#pragma once
#include "model/checks.h"

struct scene {
	struct world *world;
	struct guard guard;
	struct site site;
	struct station *sm; /* an array */
};

/* With several SMs, they are peers, and each outranks the next. The site is written, and none is started. */
[[nodiscard]] struct scene *scene_new(const char *shape, unsigned stations);
void scene_free(struct scene *scene);
/* Puts scene->site in play, and writes it for this SM, or for all if that is null. Nothing is reloaded. */
void scene_write(struct scene *scene, const struct station *station);
/* Starts every SM, and returns whether all is well soon after. The world's tally starts from there. */
bool scene_start(struct scene *scene);
/* As world_await, but says why it failed. */
bool scene_await(struct scene *scene, bool (*check)(struct world *world), usec limit);

/* Takes an attribute, methods and a way, as in struct device. */
#define FAIL(device, ...) ((device)->failing = (typeof((device)->failing)){ __VA_ARGS__ })

static inline struct jack *scene_host(const struct scene *scene, unsigned number)
{
	return scene->world->hosts.at[number];
}

static inline struct device *scene_switch(const struct scene *scene, unsigned number)
{
	return scene->world->switches.at[number];
}
