/*
 * site.h - a fabric with a policy in force on it: what every report is made from.
 *
 * Offline, the daemon's own decision code builds one from two files. Live, it is the engine's state, as a forked
 * child of the daemon sees it. Either way it is a private copy, so a report may take its time and change it at will.
 */
#pragma once
#include "sm/sm.h"

struct site {
	struct fabric *fabric; /* with assignments, P_Key tables and, if asked for, each switch's `lft` */
	const struct policy *policy;
	struct ledger *ledger;
	const struct plan *plan; /* null only live, before the first discovery ends */
	struct mcast *mcast; /* null only live, unless master */
	const struct sm_status *live; /* null offline */
};

/* Leaves a fabric as a bring-up under this policy would. The site takes over both. Routes can take seconds. */
[[nodiscard]] struct site site_bring_up(struct fabric *fabric, struct policy *policy, bool with_routes);
/* For what site_bring_up made. */
void site_free(struct site *site);

[[nodiscard]] struct site site_of_engine(const struct sm_status *status);

/*
 * The port that an admin means by a GUID, a LID, a node description or a host name, the last two in any letter
 * case. Null, with an error that names the candidates, if there is none or more than one.
 */
struct node *site_find_port(const struct site *site, const char *text, struct diags *diags);
/* Whether `text` is the node's GUID, LID, name or description, or the first word of either. */
bool node_is_called(const struct node *node, const char *text);
