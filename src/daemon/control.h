/* control.h - carries out what the control socket's clients ask. */
#pragma once
#include "daemon/listener.h"
#include "daemon/runner.h"

struct control {
	struct runner *runner;
	struct listener listener;
	struct order *gathering[2]; /* reloads that wait for the engine to take more: plain, and forced */
	_Atomic size_t orders_out;
};

/* Starts whatever there is room for. The main thread calls it whenever it wakes, which a child's end makes it do. */
void control_run(struct control *control);
