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

static inline struct site site_of_engine(const struct sm_status *status)
{
	return (struct site){ .fabric = (struct fabric *)status->fabric,
			      .policy = status->policy,
			      .ledger = (struct ledger *)status->ledger,
			      .plan = status->plan,
			      .mcast = (struct mcast *)status->mcast,
			      .live = status };
}

struct node_list {
	const struct node **at; /* to be freed */
	size_t count, room;
};

/* The place of a diagnostic about a request, or about the fabric. */
constexpr struct place NO_PLACE = {};

/*
 * The port that an admin means by a GUID, a LID, a node description or a host name, the last two in any letter
 * case. Null, with an error that names the candidates, if there is none or more than one.
 */
struct node *site_find_port(const struct site *site, const char *text, struct diags *diags);
/* Every port that goes by `text` in any of those ways. If there is none, it adds an error. */
[[nodiscard]] struct node_list site_ports_called(const struct site *site, const char *text, struct diags *diags);
/* The partition with this name or P_Key. Null, with an error, if there is none. */
const struct partition *site_find_partition(const struct site *site, const char *text, struct diags *diags);
