/* pkeys.h - where keys go in a P_Key table. QPs hold an index, so a key that stays keeps its slot. */
#pragma once
#include "topology/fabric.h"

/*
 * Both fill `table`, of port_pkey_room slots, for an end port or for the switch port that faces `owner`. They start
 * from port->pkeys. The first only takes away and demotes, so that it grants nothing; the second is the goal.
 */
void pkeys_after_revoking(const struct port *port, const struct assignment *owner, uint16_t *table);
void pkeys_after_granting(const struct port *port, const struct assignment *owner, uint16_t *table);

/* `spent_slots` for the node's next assignment. New keys go elsewhere, until the slots have all had their turn. */
uint32_t pkeys_spent_slots(const struct node *node);
