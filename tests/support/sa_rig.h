/*
 * sa_rig.h - an SA on a synthetic fabric that is planned and routed, with a clock and a wire that a test owns.
 *
 * Host 0 is the SM's port, and LIDs go up from 1, switches first. Requests are built by byte
 * offsets, so that they share no layout with the SA. Misuse aborts.
 */
#pragma once
#include "plan/plan.h"
#include "sa/sa.h"
#include "support/shapes.h"

/* Rows of requests leave out what is zero. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

enum { GET = 0x01, SET = 0x02, TABLE = 0x12, MULTI = 0x14, DELETE = 0x15 };
enum { CLASS = 0x01, INFORM = 0x03, NODE = 0x11, PORT, SL2VL, SWITCH, LFT, MFT = 0x17, MANAGER, LINK = 0x20 };
enum { GUIDS = 0x30, SERVICE, PKEYS = 0x33, PATH = 0x35, VLARB, MEMBER = 0x38, MULTIPATH = 0x3A, INFORMS = 0xF3 };

struct sent {
	struct packet packet; /* owns its bytes */
	const struct umad_sa_packet *mad;
	uint16_t status;
	size_t count; /* of records, as a client works it out */
};

struct sa_rig {
	struct io io;
	usec now;
	struct fabric *fabric;
	struct policy *policy;
	struct plan *plan;
	struct log *log;
	struct mcast *mcast;
	struct sa *sa;
	struct sa_counters counters;
	uint64_t tid;
	vec(struct sent) sent;
	vec(char *) lines; /* of the log */
};

/* A big-endian number of up to eight bytes, in a record. */
struct piece {
	uint16_t offset, size;
	uint64_t value;
};

#define GUID(host) (SHAPE_HOST_GUID + 4 * (host) + 1)
#define GID(offset, guid) \
	{ offset, 8, LINK_LOCAL_PREFIX }, \
	{ \
		offset + 8, 8, guid \
	}

struct sa_request {
	unsigned host;
	uint8_t method;
	uint16_t attribute;
	uint64_t mask;
	struct piece pieces[16];
	uint64_t key;
	uint32_t modifier, qpn;
};

[[nodiscard]] struct sa_rig *sa_rig_new(const char *shape, const char *policy);
void sa_rig_free(struct sa_rig *rig);
void sa_rig_reload(struct sa_rig *rig, const char *policy, uint64_t sa_key);
/* The same in steps, with plan_install between them. */
[[nodiscard]] struct plan *sa_rig_plan(const struct sa_rig *rig, const char *policy);
void sa_rig_install(struct sa_rig *rig, struct plan *plan, uint64_t sa_key);
/* Takes a node out of the fabric, as the engine would. */
void sa_rig_remove(struct sa_rig *rig, struct node *node);

/* Fills `mad`, and returns the packet that carries it from the host. */
struct packet sa_rig_packet(struct sa_rig *rig, const struct sa_request *request, struct umad_sa_packet *mad);
void sa_rig_post(struct sa_rig *rig, const struct sa_request *request);
/* Calls sa_run until it has nothing to do now, and returns when it wants to be called. */
usec sa_rig_run(struct sa_rig *rig);
/* Forgets what was sent, posts and runs. Returns the answer, or null. */
const struct sent *sa_rig_ask(struct sa_rig *rig, const struct sa_request *request);
void sa_rig_forget(struct sa_rig *rig);

uint64_t sent_number(const struct sent *sent, size_t record, size_t offset, size_t size);
/* How many lines of the log hold this text. */
size_t sa_rig_logged(const struct sa_rig *rig, const char *text);
