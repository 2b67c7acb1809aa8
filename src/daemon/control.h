/* control.h - carries out what the control socket's clients ask. */
#pragma once
#include "daemon/listener.h"
#include "daemon/runner.h"

constexpr int BY_SIGNAL = -1; /* as the caller of a reload; others are their descriptors */

/* Starts whatever there is room for. The main thread calls it whenever it wakes, which a child's end makes it do. */
void control_run(struct runner *runner, struct listener *listener);
/* For the engine: answers those who waited for this outcome. */
void control_concluded(const struct outcome *outcome);
