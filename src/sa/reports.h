/*
 * reports.h - subscriptions, and the Reports that they bring.
 *
 * A notice is kept once, in a ring that each subscription reads at the pace of its own answers. So a storm costs
 * no memory per subscriber, and one that never answers holds up no other.
 */
#pragma once
#include "sa/query.h"

/* Reports that one subscription may have unanswered. */
constexpr size_t REPORT_WINDOW = 8;

struct inform_info {
	struct gid issuer;
	__be16 first_lid, last_lid, reserved;
	uint8_t is_generic, subscribe;
	__be16 type, trap;
	__be32 qpn_and_time, producer;
	uint8_t padding[4];
};

struct subscription {
	struct client *client;
	size_t index; /* in sa->subscriptions */
	struct inform_info info;
	ib_mad_addr_t address;
	uint64_t key; /* the SA key that it came with */

	uint64_t next_notice;
	struct {
		uint32_t tid; /* 0 if free */
		usec sent;
	} unanswered[REPORT_WINDOW];
	usec answered;
	bool silent; /* a Report ran out, with none answered since it was sent */
};

static inline bool is_security_trap(uint16_t trap)
{
	return trap >= UMAD_SM_BAD_MKEY_TRAP && trap <= UMAD_SM_BAD_SWITCH_PKEY_TRAP;
}

void subscriptions_drop(struct sa *sa, struct client *client);

[[nodiscard]] struct reports *reports_new();
void reports_free(struct reports *reports);
/* Called after subscriptions come or go. Returns the number that the next notice will have. */
uint64_t reports_rescan(struct sa *sa);

/* Traps 64 and 65: for a port with its aliases, and for one of its GUIDs. */
void reports_port(struct sa *sa, const struct node *node, bool reachable);
void reports_gid(struct sa *sa, const struct node *node, uint64_t guid, bool reachable);
/* Traps 66 and 67, for mcast_watch. */
void reports_group(void *watcher, const struct group *group, bool created);

void reports_answered(struct sa *sa, struct client *client, uint32_t tid);
/* Sends some Reports, and returns when to call again. */
usec reports_run(struct sa *sa, usec now);
