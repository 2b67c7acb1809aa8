/*
 * runner.h - runs the engine on a real port, clock and threads.
 *
 * Whichever thread holds the turn is the engine. No MAD or job is passed between threads: the receiving thread takes a
 * turn for what arrives, a job's thread for its `done`, and the main thread for deadlines, signals and commands. Turns
 * are given in the order asked for, so that none of them can starve another.
 */
#pragma once
#include "daemon/port.h"
#include "daemon/thread.h"
#include "sm/sm.h"

struct runner {
	struct io io;
	struct log *log; /* the daemon's own, for log_notice from any thread */
	struct local_port port;
	struct sm *sm;
	int timer; /* readable when the main thread is to take a turn */
	_Atomic bool over; /* the engine has stopped, or the port has failed */
	int exit_status;

	pthread_mutex_t lock;
	pthread_cond_t turn_ended;
	unsigned long tickets, serving;
	pthread_t receiver;
	bool receiving, ready;
	usec started, timer_due, stop_by;
};

void runner_init(struct runner *runner);
/* With the port open: loads the policy, sets IsSM and starts the engine. False if it logged why it cannot. */
[[nodiscard]] bool runner_start(struct runner *runner, const struct sm_options *options);
/* Clears IsSM and ends the receiving thread, for the process to exit. */
void runner_finish(struct runner *runner);

/* Any call into the engine stands between these two. The second runs the engine and sets the timer. */
void runner_enter(struct runner *runner);
void runner_leave(struct runner *runner);
/* In a turn: has the engine stop, and gives up on it if that takes too long. */
void runner_stop(struct runner *runner);
/* For the main thread, when the timer is readable. */
void runner_tick(struct runner *runner);
