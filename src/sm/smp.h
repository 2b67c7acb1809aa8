/*
 * smp.h - directed-route SMPs: the window, deadlines and retries.
 *
 * Requests are pulled, not queued: when there is room, a node that was woken is asked for its next one. So memory
 * follows the window and not the work. Every SMP that is started ends in one call of its `done`, unless its node is
 * forgotten first.
 */
#pragma once
#include "base/io.h"
#include "topology/fabric.h"

struct sm;

constexpr unsigned SMPS_PER_NODE = 2;
constexpr unsigned MIN_WINDOW = 4;
constexpr unsigned MAX_ON_WIRE = 192; /* overdue ones included */

enum smp_result : uint8_t {
	SMP_ANSWERED,
	SMP_REFUSED, /* answered with an error */
	SMP_UNANSWERED,
	SMP_DEFERRED, /* given up through no fault of the node's: the way to it has changed */
};

struct smp;
typedef void smp_handler(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer);

struct smp {
	struct node *node;
	struct port *port; /* the one that it is about, if any */
	uint16_t attribute;
	uint32_t modifier;
	bool set;
	bool probe; /* it goes out of `port`, to whatever is there */
	bool background; /* no step waits for it */
	bool scouting; /* its answer may change the way to other nodes */
	uint8_t max_attempts; /* 0 for the usual patience */
	smp_handler *done;
	uint8_t data[IB_SMP_DATA_SIZE];

	/* The rest belongs to smp.c, though `done` may read it. */
	uint16_t status;
	uint8_t attempts;
	uint64_t m_key, way; /* as last sent; `way` is a digest of the directed route */
	uint64_t serial;
	uint32_t tid; /* 0 while it waits to be sent again */
	unsigned window_before; /* if its lateness shrank the window */
	bool overdue, again;
	usec first_sent, sent, deadline;
	struct smp *prev, *next;
};

struct smp_window {
	struct smp *by_slot[256];
	struct smp *recent, *overdue; /* on the wire, oldest first; only the recent ones fill the window */
	unsigned recent_count, on_wire, awaited;
	unsigned size, threshold, credit;
	uint64_t serial, last_cut;
	uint32_t tids[256];
	usec round_trip, lossy_until;
	vec(uint32_t) ready, parked; /* node ids */
	size_t ready_head;
};

/* Has the node asked for its next request. */
void smp_wake(struct sm *sm, struct node *node);
/* The same for nodes whose retries wait for news of the switches on their way. */
void smp_wake_parked(struct sm *sm);
/* Sends what the window has room for. Returns whether it stopped early, with more to do at once. */
bool smp_pump(struct sm *sm);
/* Whether no node is waiting to be asked, and no SMP but background ones is out. */
bool smp_idle(const struct sm *sm);
/* Takes an answer, or a time-out. */
void smp_receive(struct sm *sm, const struct packet *packet);
/* Runs deadlines, and returns the next. */
usec smp_expire(struct sm *sm);
/* Sends the first SMP of all: NodeInfo, to the local port. It has no node, and is sent once. */
void smp_probe_local(struct sm *sm, smp_handler *done);
/* From `done`: ask again, as a Get, and call `done` once more. */
void smp_read_back(struct smp *smp);
/* Whether the node has such a request out. A null port means any. */
bool smp_pending(const struct node *node, uint16_t attribute, const struct port *port);
void smp_forget_node(struct sm *sm, struct node *node);
void smp_free_all(struct sm *sm);
