/*
 * mcast.h - multicast groups, their members, MLIDs and trees, as the engine sees them.
 *
 * Trees live in each switch's `mft[].planned`, and changing one touches the switch. The engine writes in two steps,
 * all removals before any addition, so no tree loops halfway. Nothing here sends a MAD. Joins are in groups.h.
 */
#pragma once
#include "base/log.h"
#include "plan/plan.h"
#include "routing/routes.h"

/* The ledger and the log may be null. MGIDs get the MLIDs that the ledger remembers for them. */
[[nodiscard]] struct mcast *mcast_new(struct fabric *fabric, struct ledger *ledger, struct log *log);
void mcast_free(struct mcast *mcast);

/* Adds an error, naming the members, for each live group that `next` would put beyond a member's link. */
void mcast_check_reload(const struct mcast *mcast, const struct plan *next, struct diags *diags);

/*
 * Called after each plan_install, while the previous policy is still valid. It leaves the work to mcast_mend: to make
 * and drop configured groups, to put out ports that lost a key, and to set `must_rejoin` on, and touch, the members of
 * groups whose values changed.
 */
void mcast_follow_plan(struct mcast *mcast, const struct policy *policy);
/* The same, with all that work done. */
void mcast_install(struct mcast *mcast, const struct policy *policy);

/*
 * Called once on becoming master, before the first plan, with `mft[].held` read. The trees that the fabric
 * holds go on delivering, to ports that may have them, until those have had time to rejoin.
 */
void mcast_adopt(struct mcast *mcast, usec now);

/* Called before a node is freed. Its cables may be gone already. */
void mcast_node_gone(struct mcast *mcast, struct node *node);
/* Called after cables, or the reasons to avoid a link or switch, have changed. Marks the trees for mending. */
void mcast_topology_changed(struct mcast *mcast);
/* Called after each routes_update. Trees keep to the turns that the routes take, and so close no credit loop. */
void mcast_follow_routes(struct mcast *mcast, const struct routes *routes);
/* Does a few milliseconds' work, and returns whether any is left. Trees may be written only when none is. */
bool mcast_mend(struct mcast *mcast);
/* Runs timers, and returns when to call again. */
usec mcast_run(struct mcast *mcast, usec now);

/* Whether a group shares its MLID. Its `key` is the MGID without its last three bytes, which leaves the P_Key in. */
bool mcast_share_key(const struct policy *policy, struct gid mgid, struct gid *key);
/* The highest MLID in use, or MLID_FIRST - 1. */
uint16_t mcast_top(const struct mcast *mcast);
/* Brings ledger->groups up to date. The engine calls it before saving a dirty ledger. */
void mcast_remember(const struct mcast *mcast);
