/*
 * ledger.h - what the SM remembers beyond what the fabric shows, and across restarts. Its size is bounded.
 *
 * A plan that is being built reads `ports`, `cut` and `named`; the engine leaves those alone meanwhile.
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
	UT_hash_handle hh;
};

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
	struct ledger_port *ports; /* oldest first */
	list(struct ledger_cable) cut; /* kept by plan_install */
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
/* The entry for a port, made if need be. Whoever changes it sets `dirty`. */
[[gnu::returns_nonnull]] struct ledger_port *ledger_entry(struct ledger *ledger, uint64_t guid);

/*
 * Records each node's assigned LID and its seat, and forgets absent ports past the limits, the newest first. So a
 * host that keeps changing its GUID pushes out only its own earlier ones.
 */
void ledger_record(struct ledger *ledger, const struct fabric *fabric);
