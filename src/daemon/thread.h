/* thread.h - threads, and the monotonic clock that they wait on. */
#pragma once
#include "base/io.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline usec clock_now()
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

static inline struct timespec timespec_of(usec time)
{
	return (struct timespec){ .tv_sec = time / SECOND, .tv_nsec = time % SECOND * 1000 };
}

/* Like running out of memory, failing is fatal, and a restart adopts the fabric as it stands. */
static inline pthread_t thread_start(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	int error = pthread_create(&thread, nullptr, run, argument);
	if (error) {
		fprintf(stderr, "cannot start a thread: %s\n", strerror(error));
		abort();
	}
	return thread;
}
