/* groups.h - a fabric with multicast on it and no engine, and a judge of what its switches deliver. */
#pragma once
#include "mcast/groups.h"
#include "plan/plan.h"
#include "support/policies.h"
#include "support/shapes.h"

#define BROADCAST "ff12:401b:ffff::ffff:ffff"
#define OPEN_POLICY "version: 1\npartitions: {default: {pkey: 0x7fff, ipoib: true, full: [all]}}\n"

constexpr uint64_t JOIN_MASK = 0x10003;
constexpr uint64_t CREATE_MASK = 0x130C7;

struct rig {
	struct fabric *fabric;
	struct ledger *ledger;
	struct policy *policy;
	struct plan *plan;
	struct mcast *mcast;
	uint64_t seed;
	size_t writes; /* blocks */
};

/* These take over the fabric and the policy. A null policy is the same one again, as after a change of the fabric. */
[[nodiscard]] struct rig rig_new(struct fabric *fabric, struct policy *policy);
void rig_install(struct rig *rig, struct policy *policy);
/* A new master, with the ledger's groups or without, finds what the switches hold. */
void rig_take_over(struct rig *rig, bool remembers, struct policy *policy);
/* The same, with the ledger as it stands. */
void rig_restart(struct rig *rig, struct policy *policy);
void rig_remove(struct rig *rig, struct node *node);
void rig_free(struct rig *rig);

/* A full member's own request, with the group's values or the policy's. */
struct join_request rig_request(const struct rig *rig, struct node *port, const char *mgid, uint16_t pkey);
/* The first gives the MLID. Both must succeed. */
unsigned rig_join(struct rig *rig, struct node *port, const char *mgid, uint16_t pkey);
void rig_leave(struct rig *rig, struct node *port, const char *mgid);
/* Null if there is no such group. */
const struct group *rig_group(const struct rig *rig, const char *mgid);

/*
 * Mends, and writes the touched switches in two steps, in a random order, leaving out the silent and refusing.
 * Fails if at any point a packet for one of the first `watched` MLIDs could loop.
 */
void rig_write(struct rig *rig, unsigned watched);
/* How many copies of one packet each node gets, by id, to be freed. Fails on a loop. */
[[nodiscard]] unsigned *rig_send(const struct rig *rig, const struct node *sender, unsigned mlid);
unsigned rig_copies(const struct rig *rig, const struct node *sender, unsigned mlid, const struct node *receiver);
/* Bits that are planned on all switches together. */
size_t rig_planned(const struct rig *rig);
