/*
 * ledger.h - what the SM remembers beyond what the fabric shows, and across restarts. Its size is bounded.
 *
 * A plan that is being built reads `ports` and `named`; the engine leaves those alone meanwhile.
 */
#pragma once
#include "base/mem.h"
#include "wire/ib.h"

#include <uthash.h>

struct ledger_port {
	uint64_t guid;
	uint16_t lid; /* 0 if none */
	char name[65]; /* pinned; empty if none */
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

struct ledger {
	struct ledger_port *ports;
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
void ledger_set_lid(struct ledger *ledger, uint64_t guid, uint16_t lid);
