/*
 * logger.h - lines to stderr, from a thread of their own, so that a log that blocks holds up nothing.
 *
 * Lines wait in a pipe; those that do not fit are counted, and the count is logged when there is room. Each gets a
 * timestamp, unless stderr is the journal, which has its own. What a forked child logs is dropped: it speaks of a copy.
 */
#pragma once
#include "base/io.h"

void logger_start();
void logger_write(const char *line);
/* Waits until all lines are out, but no longer than this. */
void logger_flush(usec patience);
