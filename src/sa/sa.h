/*
 * sa.h - the subnet administrator, as the engine sees it.
 *
 * It answers from the fabric's serving nodes, their assignments and what their tables hold. One exists only while
 * the SM is master. Nodes may come and go, and the policy change, between any two calls.
 *
 * A standby learns MLIDs with GetTable(MCMemberRecord), the SA key, mask UMAD_SA_MCM_COMP_MASK_PORT_GID and a PortGID
 * of zero. That gives one record per group, and every group if its port has IsSM and is under `sm.peers`.
 */
#pragma once
#include "mcast/mcast.h"

constexpr size_t NOTICE_SIZE = 64; /* as an SMP carries it */

/* Totals, for `status` and `metrics`. They belong to the engine, so that they outlive an SA. */
struct sa_counters {
	uint64_t requests, refused, refused_joins, dropped;
	char last_refused_join[512];
};

[[nodiscard]] struct sa *sa_new(struct io *io, struct log *log, struct fabric *fabric, struct mcast *mcast,
				struct sa_counters *counters);
/* Goes before mcast_free and fabric_free. */
void sa_free(struct sa *sa);

/* Called after each plan_install, while what that touched is still listed; the first time, before any other call. */
void sa_install(struct sa *sa, const struct policy *policy, uint64_t sa_key);

/* Takes any packet of the SA class: a request, an answer to a Report, or a time-out. Small jobs are done at once. */
void sa_receive(struct sa *sa, const struct packet *packet);
/* Does a few milliseconds of queued work and runs timers. Returns when to call again, which may be now. */
usec sa_run(struct sa *sa);

/* Called when a node has begun serving, and before any node is freed. */
void sa_node_ready(struct sa *sa, struct node *node);
void sa_node_gone(struct sa *sa, struct node *node);
/* Passes a trap on to those who subscribed. */
void sa_forward_trap(struct sa *sa, const struct node *issuer, const uint8_t notice[NOTICE_SIZE]);
