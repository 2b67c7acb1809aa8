/* asserts.h - cmocka, and assertions about a scene. */
#pragma once
#include "model/scene.h"
#include "sm/sm.h"

#include <setjmp.h>

#include <cmocka.h>

/* Both are in simulated time. */
#define assert_up_within(scene, limit) assert_true(scene_await(scene, check_subnets, limit))
#define assert_well_within(scene, limit) assert_true(scene_await(scene, check_everything, limit))

static inline struct scene *scene_running(const char *shape, unsigned stations)
{
	struct scene *scene = scene_new(shape, stations);
	assert_true(scene_start(scene));
	return scene;
}

static inline void scene_end(struct scene *scene)
{
	assert_string_equal(scene->world->violation, "");
	scene_free(scene);
}
