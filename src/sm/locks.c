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

/*
 * The GUIDs whose keys the node may hold, in turn, and then 0. Its own comes first. Unless it has its own LID, it may
 * also have taken a Set that was meant for a port that it has replaced.
 */
static uint64_t owner_to_try(const struct sm *sm, const struct node *node, const uint8_t *info, unsigned turn)
{
	if (!turn)
		return node->guid;
	const struct port *seat = node->ports->peer;
	const struct ledger_port *own = ledger_find(sm->ledger, node->guid);
	if (!seat || (own && own->lid == field_get(info, IB_PORT_LID_F)))
		return 0;
	each (port, sm->ledger->ports)
		if (port != own && port->seat_guid == seat->node->guid && port->seat_port == seat->number && !--turn)
			return port->guid;
	return 0;
}

bool locks_learn(struct sm *sm, struct node *node, const uint8_t *info)
{
	struct progress *progress = node->progress;
	uint64_t shown = field_get64(info, IB_PORT_MKEY_F);
	bool hidden = !shown && field_get(info, IB_PORT_MKEY_PROT_BITS_F);
	uint64_t owner = hidden ? owner_to_try(sm, node, info, progress->keys_tried / sm->ring.count) : 0;
	if (owner) {
		progress->m_key = keys_m_key(&sm->ring.at[progress->keys_tried++ % sm->ring.count], owner);
		return false;
	}
	if (hidden)
		log_event(sm->log, "%s is protected by an M_Key that this SM does not have", node_label(node).text);
	if (shown)
		progress->m_key = shown;
	if (shown || hidden)
		progress->locked = false;
	for (size_t i = 0; shown && i < sm->ring.count; i++)
		progress->locked |= shown == keys_m_key(&sm->ring.at[i], node->guid);
	progress->keys_tried = 0;
	return true;
}
