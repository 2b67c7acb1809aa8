/*
 * checks.h - judging a world: a guard that watches every Set, and checks of the state that it comes to rest in.
 *
 * They look only at what the model's devices hold. A check that fails leaves its reason in world->complaint.
 */
#pragma once
#include "model/site.h"

/* P_Key bases 1 to 32 are bits 1 to 32, and the default partition is bit 0. */
struct key_set {
	uint64_t held, full;
};

struct guard {
	struct world *world;
	vec(struct site) sites; /* by version */
	vec(unsigned) in_play; /* the versions that the fabric may be between */
	size_t host_count; /* when the rest was worked out */
	uint64_t allowed[SITE_HOSTS]; /* whom each host may reach under any of those */
	bool against_root; /* all of them have tenants, so a host may send any key that its switch lets in */
	struct key_set sends[SITE_HOSTS], takes[SITE_HOSTS];
	bool keys_open_a_way; /* for some pair that is not allowed, so that only the routes hold it apart */
};

/* From now on it is a violation for hosts to be in reach that no site in play allows, or for multicast to loop. */
void guard_start(struct guard *guard, struct world *world);
void guard_free(struct guard *guard);
/* Gives a site its version, and puts it in play. */
void guard_add(struct guard *guard, struct site *site);
void guard_permit(struct guard *guard, unsigned version);
/* Once the checks have passed, takes out of play what no port holds and no running SM has in force. */
void guard_narrow(struct guard *guard);
/* Called after a test has changed keys or `tampered`. */
void guard_refresh(struct guard *guard);

/*
 * Each part of the fabric that has an SM running has one master, the best, and is configured as the site in force
 * there asks: links, LIDs, keys, QoS and routes. This is what SUBNET UP promises.
 */
bool check_subnets(struct world *world);
/* The same, and every host is in the groups that it can be in, gets one copy of each packet, and no trap is open. */
bool check_everything(struct world *world);
/* Each member that knows its group's MLID gets one copy of what the others send. */
bool check_delivery(struct world *world);
/* The SA gives a host a path to another, in each partition, exactly if their keys match. Takes a moment. */
bool check_paths(struct jack *from, struct jack *to);

/* The master of the part that this jack is in, as the latest check found it; or null. */
struct station *master_over(const struct jack *jack);
/* Host pairs on the busiest link between switches. */
unsigned busiest_link(struct world *world);
/* Whether the switches at the two ends of this cable have no other way to each other. */
bool is_only_way(const struct jack *trunk);
bool check_routes(struct station *master, const struct site *site);
