/*
 * routes.h - unicast forwarding tables for any connected fabric, on one VL.
 *
 * After an update, every assigned LID is reachable from every switch, and the paths that start or end at an adapter
 * hold no credit loop; both are proved before the tables are handed out. Drained and flapping links, and drained,
 * silent and refusing switches, carry only what has no other way. An update only reads the fabric, sends no MAD
 * and reads no clock, and its result does not depend on the order of discovery. It keeps no pointer into the fabric.
 */
#pragma once
#include "topology/fabric.h"

struct routes_summary {
	bool proved; /* if false, the tables must not be sent */
	bool rebalanced; /* planned afresh, rather than mended */
	bool reranked; /* otherwise the routes that departed LIDs had would still close no credit loop */
	size_t moved; /* entries for which a switch holds another route */
};

[[nodiscard]] struct routes *routes_new();
void routes_free(struct routes *routes);

/*
 * Brings the tables in line with the fabric. The first update adopts the sound routes that the switches hold. Later
 * ones move only what a loss has broken. They rebalance when a cable or switch has come, or come back, and when
 * hosts that came have left a link clearly busier than it need be. A LID that leaves is erased only at its own
 * switch, and finds its routes waiting if it returns to the same port, unless a rebalancing has left it out.
 */
struct routes_summary routes_update(struct routes *routes, const struct fabric *fabric);

/* The GUID of the switch at this place in the order that routes go up and then down, from the top; 0 past its end. */
uint64_t routes_order(const struct routes *routes, size_t place);
/* Whether all routes keep to that order. Mended and adopted ones may not. */
bool routes_keep_order(const struct routes *routes);

/* The highest LID that the tables have routed. It never falls. */
uint16_t routes_top(const struct routes *routes);
/* Output ports by LID, padded with NO_ROUTE to whole blocks. Null for a switch that the last update did not see. */
const uint8_t *routes_table(const struct routes *routes, const struct node *node);
/* Whether the last update wrote into that table something that the switch does not hold. */
bool routes_changed(const struct routes *routes, const struct node *node);
