/*
 * shapes.h - synthetic fabrics for tests, and a judge of their tables that shares no code with the router.
 *
 * Switch n has GUID SHAPE_SWITCH_GUID + n. Host n is "node0000n HCA-1", with node GUID SHAPE_HOST_GUID + 4n and a
 * port GUID one higher. A switch's hosts are on its first ports. Links are Active 4xEDR with MTU 4096 and 8 VLs,
 * and P_Key tables hold 0xFFFF alone. Misuse aborts. Free a fabric with fabric_free.
 */
#pragma once
#include "routing/routes.h"

constexpr uint64_t SHAPE_SWITCH_GUID = 0x0002'C900'0010'0000;
constexpr uint64_t SHAPE_HOST_GUID = 0x0002'C903'0010'0000;
constexpr unsigned SHAPE_END_PKEYS = 64;
constexpr unsigned SHAPE_SWITCH_PKEYS = 32;

/*
 * Builds one of the following, without LIDs. A last word "+N" gives every switch N spare ports.
 *
 *   fattree2 RADIX [LEAVES]             "leaf000", then "spine000"
 *   fattree3 RADIX [PODS]               "core000", then for each pod "pod00-leaf00" and "pod00-spine00"
 *   torus X Y Z HOSTS                   "sw-0-0-0", with HOSTS on each; "torus 5 1 1 2" is a ring
 *   dragonfly A H HOSTS                 "g00-sw00": A switches a group, H global links a switch
 *   random SWITCHES DEGREE HOSTS SEED   "sw000"; connected, perhaps with parallel cables
 */
[[nodiscard, gnu::format(printf, 1, 2)]] struct fabric *shape_build(const char *format, ...);

/* These take the lowest unused number, and the lowest uncabled ports. A host with a null `leaf` is left uncabled. */
struct node *shape_add_switch(struct fabric *fabric, const char *name, unsigned ports);
struct node *shape_add_host(struct fabric *fabric, struct node *leaf);
/* Returns the port on `a`. */
struct port *shape_add_cable(struct node *a, struct node *b);
/* These set the ports' states too: Active, and Down. */
void shape_plug(struct port *a, struct port *b);
void shape_pull(struct port *port);

/* Null if it is absent. */
struct node *shape_host(const struct fabric *fabric, unsigned number);
struct node *shape_named(const struct fabric *fabric, const char *description);

/* Assigns LIDs by node id to the nodes that have none, and stores them in PortInfo. Switches get LMC 0. */
void shape_assign_lids(struct fabric *fabric, uint8_t lmc);

/* Copies the routes into the tables that the switches hold, and returns how many blocks that changed. */
size_t shape_hold_routes(struct fabric *fabric, const struct routes *routes);

/* A seeded number below `bound`. */
uint32_t shape_random(uint64_t *state, uint32_t bound);

struct audit {
	size_t unreachable; /* pairs of a switch and an assigned LID whose packets do not arrive */
	bool credit_loop; /* among paths that start or end at an adapter or router, and multicast trees, on one VL */
	uint64_t busiest; /* host pairs on the busiest link between switches, counting base LIDs */
	double mean_hops; /* links between switches on a path between hosts */
};

/* Judges the tables that the switches hold (`lft`, and `mft[].held`). */
struct audit shape_audit(const struct fabric *fabric);
