/* links.h - the MTU and VLs that both ends of a link agree on. */
#pragma once
#include "policy/policy.h"
#include "topology/fabric.h"

struct link_terms {
	uint8_t mtu, vls; /* codes */
	bool bounce; /* the link is past Init on other terms, and must go down to take these */
};

/*
 * For a cabled port or an enhanced port 0. A running link keeps terms that the policy allows, even if better ones
 * are to be had, unless `improve` is set; so a takeover bounces nothing.
 */
struct link_terms link_terms(const struct policy *policy, const struct port *port, bool improve);
/* Whether a reload from one to the other is to set `improve`. */
bool link_limits_differ(const struct policy *a, const struct policy *b);
/* Whether the link runs at a speed and width that the policy allows. One that does not changes when it next trains. */
bool link_is_allowed(const struct policy *policy, const struct port *port);
/* Its rate, once links.speeds and links.widths have slowed it. Only training can tell whether it would gain. */
uint8_t link_rate(const struct policy *policy, const struct port *port);
