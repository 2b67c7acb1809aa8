/*
 * port.h - the local port, through libibumad. Nothing else calls that library.
 *
 * Signals must be blocked before the first call, since the library may start threads. Its descriptors need not be
 * real ones, so they are never polled here. One thread may receive while another sends. What fails says why in the log.
 */
#pragma once
#include "base/log.h"

/* What the admin said of the port. Starts as { .number = -1 }, which matches any. */
struct port_choice {
	uint64_t guid;
	const char *adapter;
	int number;
};

struct local_port {
	char adapter[UMAD_CA_NAME_LEN];
	int number;
	uint64_t guid;
	bool link_up;

	int device, issm, agents[3];
	void *inbox;
	size_t inbox_room;
};

/* Takes the first InfiniBand port that matches and has a link, or else the first that matches. */
[[nodiscard]] bool port_find(struct local_port *port, struct port_choice choice, struct log *log);
/* Registers for SMPs and SA requests. The port stays open until the process ends. */
[[nodiscard]] bool port_open(struct local_port *port, struct log *log);
/* Sets IsSM, after which other SMs and hosts will ask things of us; and clears it. */
[[nodiscard]] bool port_claim(struct local_port *port, struct log *log);
void port_release(struct local_port *port);

void port_send(struct local_port *port, const struct packet *packet);
/* Returns 0 with a packet that lasts until the next call; EAGAIN if none came in time; or another errno. */
int port_receive(struct local_port *port, struct packet *packet, int timeout_ms);
