/* Reading and writing P_Key tables: of end ports, and of the switch ports that face them. */
#include "plan/pkeys.h"

#include "base/bits.h"
#include "sm/engine.h"

/* The node whose keys this port's table is to hold, or null. */
static const struct node *owner_of(const struct port *port)
{
	if (!port_pkey_room(port))
		return nullptr;
	if (port_is_end(port))
		return port->node;
	return port->peer && !node_is_switch(port->neighbour) ? port->neighbour : nullptr;
}

static unsigned block_count(const struct port *port)
{
	return howmany(port_pkey_room(port), PKEY_BLOCK);
}

static unsigned keys_in_block(const struct port *port, unsigned block)
{
	return MIN(PKEY_BLOCK, port_pkey_room(port) - block * PKEY_BLOCK);
}

static uint32_t modifier_of(const struct port *port, unsigned block)
{
	return (node_is_switch(port->node) ? port->number << 16 : 0) | block;
}

static void keys_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	if (!round_succeeded(sm, smp, result))
		return;
	struct port *port = smp->port;
	unsigned block = smp->modifier & 0xFFFF;
	if (!port->pkeys) {
		port->pkeys = xcalloc(port_pkey_room(port), sizeof *port->pkeys);
		progress_of(port)->keys_partial = true;
	}
	uint16_t read[PKEY_BLOCK], *held = port->pkeys + block * PKEY_BLOCK;
	size_t size = keys_in_block(port, block) * sizeof *held;
	words_swap(read, answer, PKEY_BLOCK);
	bool differs = memcmp(held, read, size) != 0;
	memcpy(held, read, size);
	if (differs && progress_of(port)->keys_known && sm->may_write)
		audit_drift(sm, port->node, "has P_Keys on port %u that this SM did not write", port->number);
}

/*
 * A table is read so that keys keep the indexes that QPs hold, and no QP holds one at a switch's outer port. At a cold
 * start, writing such a table whole takes fewer SMPs than reading and mending it.
 */
static bool is_unused(const struct sm *sm, const struct port *port)
{
	return sm->round.is_cold && !sm->ledger->keeps_found_keys && !port->pkeys && !port_is_end(port) &&
	       port->state == LINK_INIT;
}

static bool is_overwritten(const struct sm *sm, const struct port *port)
{
	return progress_of(port)->overwritten_in == sm->round.serial;
}

static bool is_pinned(const struct sm *sm, const struct node *node)
{
	const struct ledger_port *known = ledger_find(sm->ledger, node->guid);
	return known && *known->name;
}

/* A standby needs only its own table, to reach the master's SA, and those that may vouch for a first name. */
static bool is_to_be_read(const struct sm *sm, const struct port *port)
{
	return progress_of(port)->keys_stale && owner_of(port) && !is_overwritten(sm, port) &&
	       (sm->election.state == SM_MASTER || port->node == sm->fabric->local ||
		(sm->policy->has_tenants && sm->ledger->named && !is_pinned(sm, owner_of(port))));
}

static bool next_read(struct sm *sm, struct port *port, struct smp *smp)
{
	unsigned block = port->node->progress->item++;
	if (!block && is_to_be_read(sm, port) && is_unused(sm, port)) {
		progress_of(port)->overwritten_in = sm->round.serial;
		port->pkeys = xcalloc(port_pkey_room(port), sizeof *port->pkeys);
	}
	if (!is_to_be_read(sm, port) || block >= block_count(port) || progress_of(port)->refused)
		return false;
	*smp = (struct smp){ port->node, port, UMAD_SM_ATTR_PKEY_TABLE, modifier_of(port, block), .done = keys_read };
	return true;
}

static void finish_reading(struct sm *sm, struct node *node)
{
	each_port (port, node) {
		struct port_progress *progress = progress_of(port);
		if (is_to_be_read(sm, port) && !progress->refused) {
			bool may_vouch_for_name = !sm->may_write && owner_of(port)->assigned.name_held;
			sm->round.plan_due |=
				may_vouch_for_name || (!progress->keys_known && sm->ledger->keeps_found_keys);
			progress->keys_known = true;
			progress->keys_stale = progress->keys_partial = progress->keys_presumed = false;
		}
	}
}

/* The blocks that were not read would pass for empty. */
static enum flow drop_partial_tables(struct sm *sm)
{
	each (id, sm->round.work) {
		each_port (port, node_by_id(sm, *id)) {
			if (progress_of(port)->keys_partial) {
				free(port->pkeys);
				port->pkeys = nullptr;
				progress_of(port)->keys_partial = false;
			}
		}
	}
	return FLOW_NEXT;
}

static void collect_work(struct sm *sm)
{
	round_collect(sm, false);
}

const struct step read_keys_step = {
	"read the P_Keys of",	    .about_ports = true,      .enter = collect_work,
	.next_for_port = next_read, .finish = finish_reading, .leave = drop_partial_tables
};

/* Whether the table holds any key that its owner is not to have. If so, their bases are added to `bases`. */
static bool holds_too_much(const struct port *port, uint64_t *bases)
{
	const struct node *owner = owner_of(port);
	bool found = false;
	each_pkey (held, port) {
		if (owner && *held > node_key(owner, *held)) {
			found = true;
			if (bases)
				bit_set(bases, *held & PKEY_BASE);
		}
	}
	return found;
}

bool pkeys_are_safe(const struct port *port)
{
	return !owner_of(port) || (!progress_of(port)->keys_stale && !holds_too_much(port, nullptr));
}

static void keys_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct port *port = smp->port;
	unsigned block = smp->modifier & 0xFFFF, count = keys_in_block(port, block);
	if (result == SMP_ANSWERED && memcmp(answer, smp->data, 2 * count) != 0)
		result = SMP_REFUSED;
	bool taken = round_succeeded(sm, smp, result);
	/* A Set that failed may have been applied. Until it is read back, assume the wider of the two. */
	uint16_t sent[PKEY_BLOCK], *held = port->pkeys + block * PKEY_BLOCK;
	words_swap(sent, smp->data, PKEY_BLOCK);
	for (unsigned i = 0; i < count; i++)
		if (taken || !(held[i] & PKEY_BASE) || sent[i] == (held[i] | PKEY_FULL))
			held[i] = sent[i];
	if (!taken) {
		progress_of(port)->keys_stale = true;
		progress_of(port)->keys_known = false;
		progress_of(port)->overwritten_in = 0;
	}
}

/* Fills in the table that the step wants the port to have, or returns false if the step leaves it alone. */
typedef bool table_maker(struct sm *sm, const struct port *port, uint16_t *table);

/* Blocks go last first, so that a default key that makes way at index 0 is never missing. */
static bool next_write(struct sm *sm, struct port *port, struct smp *smp, table_maker *make)
{
	struct progress *progress = port->node->progress;
	if (!owner_of(port) || !owner_of(port)->assigned.keys.count)
		return false;
	bool is_whole = is_overwritten(sm, port), is_due = is_whole || !progress_of(port)->keys_stale;
	progress->behind |= !is_due;
	if (is_due && !progress->item) {
		progress->table = xresize(progress->table, 0, port_pkey_room(port), sizeof *progress->table);
		is_due = make(sm, port, progress->table);
	}
	for (unsigned blocks = block_count(port); is_due && progress->item < blocks;) {
		unsigned block = blocks - ++progress->item, count = keys_in_block(port, block);
		const uint16_t *wanted = progress->table + block * PKEY_BLOCK;
		if (!is_whole && memcmp(wanted, port->pkeys + block * PKEY_BLOCK, count * sizeof *wanted) == 0)
			continue;
		*smp = (struct smp){
			port->node,	     port, UMAD_SM_ATTR_PKEY_TABLE, modifier_of(port, block), .set = true,
			.done = keys_written
		};
		words_swap(smp->data, wanted, count);
		return true;
	}
	free(progress->table);
	progress->table = nullptr;
	return false;
}

static bool carries_data(const struct port *port)
{
	return port->state > LINK_INIT || !port->number;
}

/* A link that carries nothing yet can go straight to its goal. */
static bool make_revoked(struct sm *sm, const struct port *port, uint16_t *table)
{
	if (!carries_data(port) || !(holds_too_much(port, nullptr) || is_overwritten(sm, port)))
		return false;
	pkeys_after_revoking(port, &owner_of(port)->assigned, table);
	if (!is_overwritten(sm, port) || progress_of(port)->keys_known)
		return true;
	/* What it was only presumed to hold is its host's word, so those keys must be granted like any other. */
	for (size_t i = 0; i < port_pkey_room(port); i++)
		if ((table[i] & PKEY_BASE) != PKEY_DEFAULT)
			table[i] = 0;
	return true;
}

static bool next_revocation(struct sm *sm, struct port *port, struct smp *smp)
{
	return next_write(sm, port, smp, make_revoked);
}

/*
 * A switch port that could not be read is taken to let in what its host holds, before that is taken away. It may let
 * in more, so it is written whole, unless the host's keys are ones that only its own table vouches for.
 */
static void presume_unread(struct sm *sm)
{
	each (id, sm->round.work) {
		const struct port *host = node_by_id(sm, *id)->ports;
		struct port *gate = host->peer;
		if (!gate || !host->pkeys || owner_of(gate) != host->node || !progress_of(gate)->keys_stale)
			continue;
		if (gate->node->progress->behind && !sm->ledger->keeps_found_keys)
			progress_of(gate)->overwritten_in = sm->round.serial;
		if (gate->pkeys)
			continue;
		progress_of(gate)->keys_presumed = true;
		gate->pkeys = xcalloc(port_pkey_room(gate), sizeof *gate->pkeys);
		memcpy(gate->pkeys, host->pkeys, MIN(port_pkey_room(gate), port_pkey_room(host)) * sizeof *gate->pkeys);
	}
}

static void finish_revoking(struct sm *sm, struct node *node)
{
	each_port (gate, node)
		progress_of(gate)->keys_presumed &= !is_overwritten(sm, gate) || !carries_data(gate);
}

const struct step revoke_step = { "take P_Keys from", .about_ports = true, .enter = presume_unread,
				  .next_for_port = next_revocation, .finish = finish_revoking };

static bool is_fenced(const struct port *port)
{
	const struct port *fence = port->peer;
	return fence && !port_is_end(fence) && owner_of(fence) && pkeys_are_safe(fence) &&
	       progress_of(fence)->enforcing;
}

/* Adds to `bases` the keys that the node was to lose and may still use. Returns whether there are any. */
static bool keeps_too_much(const struct node *node, uint64_t bases[static BIT_WORDS(PKEY_BASE + 1)])
{
	const struct port *port = node->ports;
	bool found = false;
	/* On a locked fabric hosts are not trusted, so what counts is what the switch lets in. */
	if (node->progress->locked && node_is_switch(node))
		each_port (gate, node)
			found |= carries_data(gate) && holds_too_much(gate, bases);
	if (!carries_data(port) || is_fenced(port))
		return found;
	const struct port *known = port->pkeys || !port->peer ? port : port->peer;
	/* Unread, it may hold any. That counts if the next round will tell, or if a reload has changed its keys. */
	if (!port->pkeys && (node->progress->deferred || (!known->pkeys && node->progress->reassigned)))
		return memset(bases, 0xFF, BIT_WORDS(PKEY_BASE + 1) * sizeof *bases);
	return holds_too_much(known, bases) || found;
}

bool pkeys_are_unrevoked(const struct port *gate)
{
	if (!gate->peer || port_is_trunk(gate) || !carries_data(gate))
		return false;
	return (gate->node->progress->locked && holds_too_much(gate, nullptr)) ||
	       keeps_too_much(gate->neighbour, (uint64_t[BIT_WORDS(PKEY_BASE + 1)]){});
}

/* While some host keeps a key that it was to lose, whoever gained that key could reach it. So nobody does. */
static void find_unrevoked(struct sm *sm)
{
	struct round *round = &sm->round;
	round->withholds_keys = round->fences_owed;
	memset(round->withheld_keys, round->fences_owed ? 0xFF : 0, sizeof round->withheld_keys);
	each (id, round->work) {
		const struct node *node = node_by_id(sm, *id);
		if (node->progress->behind)
			round->withholds_keys |= keeps_too_much(node, round->withheld_keys);
	}
}

bool pkeys_are_coming(const struct sm *sm)
{
	each (id, sm->round.work) {
		const struct node *node = node_by_id(sm, *id);
		each (key, node->assigned.keys)
			if (!node_is_switch(node) && node->ports->pkeys &&
			    (node->ports->state != LINK_ACTIVE || port_key(node->ports, *key) < *key))
				return true;
	}
	return false;
}

/* A switch that its neighbours have fenced still joins its own hosts to whatever it could not fence itself. */
static bool is_exposed(const struct sm *sm, const struct port *port)
{
	const struct node *near = owner_of(port)->ports->neighbour;
	return near && near->progress->unfenced_in == sm->round.serial;
}

static void withhold(struct sm *sm, const struct port *port, uint16_t *table)
{
	for (size_t i = 0, room = port_pkey_room(port); i < room; i++) {
		if (!table[i] || !(bit_test(sm->round.withheld_keys, table[i] & PKEY_BASE) || is_exposed(sm, port)))
			continue;
		uint16_t allowed = carries_data(port) ? port_key(port, table[i]) : 0;
		if ((table[i] & PKEY_BASE) == PKEY_DEFAULT)
			allowed = port->node == sm->fabric->local || owner_of(port) == sm->fabric->local
					  ? table[i]
					  : MAX(allowed, PKEY_DEFAULT);
		if (table[i] > allowed) {
			log_event(
				sm->log,
				"P_Key 0x%04x is given to no new port while one that was to lose it cannot be written to",
				table[i] & PKEY_BASE);
			port->node->progress->behind = true;
			table[i] = allowed;
		}
	}
}

static bool make_granted(struct sm *sm, const struct port *port, uint16_t *table)
{
	pkeys_after_granting(port, &owner_of(port)->assigned, table);
	if (sm->round.withholds_keys || is_exposed(sm, port))
		withhold(sm, port, table);
	return true;
}

static bool next_switch_grant(struct sm *sm, struct port *port, struct smp *smp)
{
	return next_write(sm, port, smp, make_granted);
}

static bool next_end_grant(struct sm *sm, struct port *port, struct smp *smp)
{
	return !node_is_switch(port->node) && next_write(sm, port, smp, make_granted);
}

static void finish_granting(struct sm *sm, struct node *node)
{
	each_port (port, node) {
		if (is_overwritten(sm, port) && owner_of(port) && owner_of(port)->assigned.keys.count) {
			progress_of(port)->keys_known = true;
			progress_of(port)->keys_stale = progress_of(port)->keys_presumed = false;
		}
	}
}

const struct step grant_switches_step = { "give P_Keys to",
					  .switches_only = true,
					  .about_ports = true,
					  .enter = find_unrevoked,
					  .next_for_port = next_switch_grant,
					  .finish = finish_granting };
const struct step grant_ends_step = { "give P_Keys to", .next_for_port = next_end_grant };

/* A host that restarted between getting its keys and being armed has the default key again, and nothing shows it. */
static bool is_about_to_run_loose(const struct node *node)
{
	const struct port *port = node->ports;
	return !node_is_switch(node) && link_state_of(port) == LINK_ARMED && !is_fenced(port);
}

/* A switch that restarted has lost all its tables, so one whose first key was not the initial one speaks for all. */
static const struct port *find_witness(const struct node *node)
{
	each_port (gate, node)
		if (gate->state == LINK_ARMED && !port_is_end(gate) && owner_of(gate) &&
		    !progress_of(gate)->keys_stale && gate->pkeys[0] != (PKEY_DEFAULT | PKEY_FULL))
			return gate;
	return nullptr;
}

static void witness_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	if (result != SMP_ANSWERED)
		return;
	uint16_t first;
	words_swap(&first, answer, 1);
	if (first != smp->port->pkeys[0])
		survey_all_of(sm, smp->node);
}

static bool next_recheck(struct sm *sm, struct port *port, struct smp *smp)
{
	if (node_is_switch(port->node) && port->state == LINK_ARMED && port == find_witness(port->node)) {
		*smp = (struct smp){ port->node, port, UMAD_SM_ATTR_PKEY_TABLE, modifier_of(port, 0),
				     .done = witness_read };
		return !port->node->progress->item++;
	}
	if (!is_about_to_run_loose(port->node))
		return false;
	progress_of(port)->keys_stale = true;
	return next_read(sm, port, smp);
}

static void finish_rechecking(struct sm *sm, struct node *node)
{
	if (is_about_to_run_loose(node))
		finish_reading(sm, node);
}

const struct step recheck_keys_step = { "read the P_Keys of", .next_for_port = next_recheck,
					.finish = finish_rechecking, .leave = drop_partial_tables };
