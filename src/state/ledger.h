/*
 * ledger.h - what the SM remembers beyond what the fabric shows, and across restarts. Its size is bounded.
 *
 * A plan is built from `ports`, `cut` and `named`, and installing it replaces the first two. The engine leaves all
 * three alone in between.
 */
#pragma once
#include "topology/fabric.h"

constexpr size_t LEDGER_PORTS = 2 * MAX_NODES;
/* How many absent ports are remembered for one switch port. */
constexpr size_t LEDGER_PORTS_PER_SEAT = 8;

struct ledger_port {
	uint64_t guid;
	uint16_t lid; /* 0 if none */
	char name[DESCRIPTION_SIZE + 1]; /* pinned; empty if none */
	uint8_t seat_port; /* its seat: the switch port that it was last cabled to; 0 for a switch */
	enum found_keys found; /* since the latest takeover; not stored */
	uint64_t seat_guid;
};

/* A vec of ports, oldest first, with an index. Starts as {}. */
struct roster {
	struct ledger_port *at;
	size_t count, room;
	struct lookup by_guid;
};

/* The entry for a port, made if need be, which may move the others. */
[[gnu::returns_nonnull]] struct ledger_port *roster_entry(struct roster *roster, uint64_t guid);
void roster_free(struct roster *roster);

struct ledger_group {
	struct gid mgid;
	uint16_t mlid;
};

/* A switch port that this SM, and not someone else, disabled. */
struct ledger_link {
	uint64_t guid;
	uint8_t port;
};

/* A cable that the policy disables, as seen from a switch. While it is down, only this tells what it leads to. */
struct ledger_cable {
	uint64_t guid, far_guid;
	uint8_t port, far_port;
	enum node_type far_type;
	bool far_is_aggregation;
	char far_name[DESCRIPTION_SIZE + 1];
};

struct ledger {
	struct roster ports;
	vec(struct ledger_cable) cut;
	bool named; /* the first bring-up is over, so a first name that would gain a tenant's key is held */
	bool keeps_found_keys; /* this SM took over from a peer, and has not been reloaded since */
	vec(struct ledger_group) groups;
	vec(struct ledger_link) disabled;
	bool dirty; /* whoever changes the ledger sets this, and the engine saves it */
};

[[nodiscard]] struct ledger *ledger_new();
void ledger_free(struct ledger *ledger);
/* The ledger may be null. */
const struct ledger_port *ledger_find(const struct ledger *ledger, uint64_t guid);
void ledger_pin(struct ledger *ledger, uint64_t guid, const char *name);
void ledger_set_cut(struct ledger *ledger, const struct ledger_cable *cables, size_t count);
