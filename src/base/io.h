/*
 * io.h - the engine's one seam to the outside.
 *
 * The daemon puts libibumad, the monotonic clock, stderr and threads behind it; tests put a model of hardware and
 * a simulated clock there. None of these calls blocks, or calls back into the engine before it returns.
 */
#pragma once
#include <infiniband/umad.h>

typedef int64_t usec;
constexpr usec MILLISECOND = 1000;
constexpr usec SECOND = 1'000'000;
constexpr usec NEVER = INT64_MAX;

/* One MAD, or one whole RMPP message. `bytes` is 8-aligned, and on receipt zero-padded to at least 256. */
struct packet {
	ib_mad_addr_t address; /* the far end, as libibumad lays it out */
	const void *bytes;
	size_t length;
	int timeout_ms, retries; /* when sending */
	bool timed_out; /* on receipt: this is our own MAD, unanswered, and only its 24-byte header is valid */
};

struct io {
	/* The management class picks the registration. A send that fails leaves no trace. */
	void (*send)(struct io *io, const struct packet *packet);
	/* Sets IsSM on the local port again. */
	void (*mark_as_sm)(struct io *io);
	usec (*now)(struct io *io);
	void (*write_log)(struct io *io, const char *line);
	/* Runs `work` beside the engine, and afterwards `done` as the engine. Several jobs may be out at once. */
	void (*offload)(struct io *io, void (*work)(void *job), void (*done)(void *job), void *job);
};
