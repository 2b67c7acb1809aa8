/* Which M_Key each node holds, and so which to send it. */
#include "sm/engine.h"

/* A port may hold any key that it was ever given, so later attempts try the others. */
uint64_t locks_key_for(const struct sm *sm, const struct smp *smp)
{
	if (smp->node && !smp->probe)
		return smp->attempts % 2 ? keys_m_key(sm->ring.at, smp->node->guid) : smp->node->progress->m_key;
	/* Whoever is there must not learn another port's key; keys of that kind let any Get through. */
	unsigned turn =
		smp->node ? smp->attempts + 2U * progress_of(smp->port)->backoff.failures : sm->counters.timeouts;
	const struct keys *keys = &sm->ring.at[turn % sm->ring.count];
	return keys->m_key_per_port ? 0 : keys->m_key;
}

/* The GUID of the port that it has replaced, if it seems to have taken a Set that was meant for that one; or 0. */
static uint64_t mistaken_for(const struct sm *sm, const struct node *node, const uint8_t *info)
{
	const struct port *seat = node->ports->peer;
	const struct ledger_port *own = ledger_find(sm->ledger, node->guid);
	unsigned lid = field_get(info, IB_PORT_LID_F);
	if (!seat || !lid || (own && own->lid == lid))
		return 0;
	each (port, sm->ledger->ports)
		if (port->lid == lid && port->seat_guid == seat->node->guid && port->seat_port == seat->number)
			return port->guid;
	return 0;
}

bool locks_learn(struct sm *sm, struct node *node, const uint8_t *info)
{
	struct progress *progress = node->progress;
	uint64_t shown = field_get64(info, IB_PORT_MKEY_F);
	bool hidden = !shown && field_get(info, IB_PORT_MKEY_PROT_BITS_F);
	unsigned pass = progress->keys_tried / sm->ring.count;
	uint64_t owner = !hidden || pass > 1 ? 0 : pass ? mistaken_for(sm, node, info) : node->guid;
	if (owner) {
		progress->m_key = keys_m_key(&sm->ring.at[progress->keys_tried++ % sm->ring.count], owner);
		return false;
	}
	if (hidden)
		log_event(sm->log, "%s is protected by an M_Key that this SM does not have", node_label(node).text);
	if (shown || hidden) {
		progress->m_key = shown ?: keys_m_key(sm->ring.at, node->guid);
		progress->locked = false;
	}
	for (size_t i = 0; shown && i < sm->ring.count; i++)
		progress->locked |= shown == keys_m_key(&sm->ring.at[i], node->guid);
	progress->keys_tried = 0;
	return true;
}
