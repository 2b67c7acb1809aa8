/*
 * listener.h - the control socket: takes connections from its owner alone, and gathers their requests.
 *
 * It never blocks. Clients and the bytes that they send are bounded, and one that dawdles loses its place.
 */
#pragma once
#include "base/log.h"
#include "base/mem.h"

#include <poll.h>
#include <sys/stat.h>

constexpr size_t MAX_CLIENTS = 64;

struct client {
	int fd;
	usec since;
	vec(char) request; /* a NUL follows it once it is whole */
	bool whole;
};

struct listener {
	int fd; /* -1 if there is none */
	const char *path;
	struct stat file;
	struct client clients[MAX_CLIENTS]; /* oldest first */
	size_t count;
};

/* Replaces a stale socket, and never a live one or another kind of file. Returns 0 or an errno. */
[[nodiscard]] int listener_open(struct listener *listener, const char *path);
void listener_close(struct listener *listener);

/* Fills MAX_CLIENTS + 1 entries at most, and returns how many; listener_serve takes the same after poll. */
size_t listener_watch(const struct listener *listener, struct pollfd *watched);
void listener_serve(struct listener *listener, const struct pollfd *watched);
/* Forgets a client, and closes its descriptor unless that has been taken and set to -1. */
void listener_drop(struct listener *listener, struct client *client);
