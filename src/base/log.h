/*
 * log.h - a line per event, at a bounded rate.
 *
 * Lines are cleaned as text_clean does. Only the engine logs, never an offloaded job. A null log discards.
 */
#pragma once
#include "base/io.h"

[[nodiscard]] struct log *log_new(struct io *io);
void log_free(struct log *log);

/* Always written: for what the admin or the SM's own state causes, which no host can repeat at will. */
[[gnu::format(printf, 2, 3)]] void log_notice(struct log *log, const char *format, ...);
/* For what the fabric causes. Repeats of a line, and lines past the rate limit, are counted and not written. */
[[gnu::format(printf, 2, 3)]] void log_event(struct log *log, const char *format, ...);
/*
 * The same for what a host asks or is refused, with a limit of its own, so that hosts cannot drown the above, nor
 * one host the others. `source` is its GUID, or 0 if that is not known.
 */
[[gnu::format(printf, 3, 4)]] void log_request(struct log *log, uint64_t source, const char *format, ...);

/* Writes the counts that are due, and returns when to call again. */
usec log_flush(struct log *log);
