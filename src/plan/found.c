/* The keys that another SM left on the fabric. Its policy may have been newer than ours, so nothing is given back. */
#include "plan/draft.h"

const struct port *enforcing_port(const struct node *node)
{
	const struct port *peer = node->ports->peer;
	return peer && node_is_switch(peer->node) && port_pkey_room(peer) ? peer : nullptr;
}

static enum member_kind joined(enum member_kind held, uint16_t key)
{
	enum member_kind added = key & PKEY_FULL ? MEMBER_FULL : MEMBER_LIMITED;
	return held && held != added ? MEMBER_BOTH : added;
}

enum member_kind table_find(const struct port *port, uint16_t pkey)
{
	enum member_kind held = MEMBER_NONE;
	each_pkey (key, port)
		if ((*key & PKEY_BASE) == pkey)
			held = joined(held, *key);
	return held;
}

/* Whether an SM has written the table. As a port boots, it holds the full default key alone, and enforces nothing. */
static bool is_configured(const struct port *port)
{
	if (!port || !port->pkeys)
		return false;
	each_pkey (key, port)
		if (key != port->pkeys || *key != (PKEY_DEFAULT | PKEY_FULL))
			return true;
	return !port_is_end(port) &&
	       (field_get(port->info, IB_PORT_PART_EN_INB_F) || field_get(port->info, IB_PORT_PART_EN_OUTB_F));
}

static int compare_grants(const void *left, const void *right)
{
	return ((const struct grant *)left)->pkey - ((const struct grant *)right)->pkey;
}

static struct grants read_table(struct draft *draft, const struct port *port)
{
	size_t count = 1;
	each_pkey (key, port)
		count++;
	struct grant *all = arena_alloc(&draft->arena, count, sizeof *all), *next = all;
	each_pkey (key, port)
		*next++ = (struct grant){ *key & PKEY_BASE, joined(MEMBER_NONE, *key),
					  key == port->pkeys ? CLAIM_INDEX0 : CLAIM_NONE };
	*next = (struct grant){ .pkey = PKEY_DEFAULT };
	qsort(all, count, sizeof *all, compare_grants);

	struct grants grants = { all, 1 };
	for (next = all + 1; next < all + count; next++) {
		struct grant *last = &all[grants.count - 1];
		if (next->pkey != last->pkey) {
			all[grants.count++] = *next;
		} else if (next->membership) {
			last->membership = joined(last->membership, next->membership == MEMBER_FULL ? PKEY_FULL : 0);
			last->claim |= next->claim;
		}
	}
	return grants;
}

static bool is_disputed(const struct draft *draft, const struct grant *grant)
{
	return grant->pkey != PKEY_DEFAULT && bit_test(draft->disputed, grant->pkey);
}

/* The keys of a port that was out of reach at the takeover may come from any policy at all. */
static bool is_running(const struct port *own)
{
	return own->state == LINK_ACTIVE && !own->node->latecomer && node_held_lid(own->node) && own->pkeys;
}

static bool note_excess(struct draft *draft, enum note_kind kind, const struct node *node, struct grants these,
			struct grants those)
{
	size_t notes = draft->notes.count;
	each (grant, these) {
		bool is_withheld = kind == NOTE_FOUND_LESS && !is_running(node->ports) && is_disputed(draft, grant);
		if (grant->membership > grants_find(those, grant->pkey))
			draft_note(draft, is_withheld ? NOTE_DISPUTED : kind, node, grant->pkey, 0);
	}
	return draft->notes.count > notes;
}

static enum found_keys verdict_on(const struct draft *draft, const struct node *node)
{
	const struct ledger_port *known = draft->ports[node->id].known;
	return known ? known->found : FOUND_UNKNOWN;
}

/* Whether the table that it now faces was written for another port. */
static bool has_moved(const struct draft *draft, const struct node *node)
{
	const struct ledger_port *known = draft->ports[node->id].known;
	const struct port *seat = node->ports->peer;
	return known && seat && (known->seat_guid != seat->node->guid || known->seat_port != seat->number);
}

/* The two policies agreed about such a port, so ours goes on ruling it, but gives it no disputed key anew. */
static void follow_policy(struct draft *draft, const struct node *node)
{
	const struct port *gate = has_moved(draft, node) ? nullptr : enforcing_port(node);
	struct grants asked = draft->ports[node->id].grants, kept = asked;
	kept.at = arena_copy(&draft->arena, asked.at, asked.count, sizeof *asked.at);
	each (grant, kept)
		if (is_disputed(draft, grant) && !node_key(node, grant->pkey) &&
		    (node->assigned.keys.count || !gate || !table_find(gate, grant->pkey)))
			grant->membership = MEMBER_NONE;
	note_excess(draft, NOTE_FOUND_LESS, node, asked, kept);
	draft->ports[node->id].grants = kept;
}

void found_survey(struct draft *draft)
{
	draft->disputed = arena_alloc(&draft->arena, BIT_WORDS(PKEY_BASE + 1), sizeof *draft->disputed);
	each_node (node, draft->fabric) {
		if (!is_running(node->ports) || verdict_on(draft, node) == FOUND_AGREEING)
			continue;
		each_pkey (key, node->ports)
			if (joined(MEMBER_NONE, *key) > grants_find(draft->ports[node->id].grants, *key & PKEY_BASE))
				bit_set(draft->disputed, *key & PKEY_BASE);
	}
}

uint16_t found_adopt(struct draft *draft, const struct node *node, uint16_t asked_first)
{
	enum found_keys verdict = verdict_on(draft, node), *record = &draft->plan->ports.at[node->id].found;
	if (verdict == FOUND_AGREEING) {
		follow_policy(draft, node);
		return 0;
	}
	if (verdict == FOUND_DIFFERING && has_moved(draft, node))
		*record = verdict = FOUND_DIFFERING_AND_MOVED;
	const struct port *own = node->ports, *bound = enforcing_port(node);
	/* A host can rewrite its own table, so that counts only where its switch has rebooted, or has none. */
	if (!is_configured(bound))
		bound = is_configured(own) ? own : nullptr;
	bool running = is_running(own), moved = verdict == FOUND_DIFFERING_AND_MOVED;
	/* Tables that may be from a still older policy do not vouch for a disputed key. */
	bool is_unproved =
		!running && (!bound || verdict == FOUND_UNKNOWN || (own->state == LINK_ACTIVE && !node->serving));

	struct grants asked = draft->ports[node->id].grants, kept = asked;
	if (running)
		kept = read_table(draft, own);
	else
		kept.at = arena_copy(&draft->arena, asked.at, asked.count, sizeof *asked.at);
	each (grant, kept) {
		bool withheld = is_unproved && is_disputed(draft, grant);
		enum member_kind allowed = moved || withheld ? MEMBER_NONE
					   : bound	     ? table_find(bound, grant->pkey)
							     : MEMBER_FULL;
		if (allowed < MEMBER_FULL)
			grant->membership = MIN(grant->membership, allowed);
	}
	struct grant *fallback = &kept.at[kept.count - 1];
	fallback->membership = MAX(fallback->membership, node == draft->fabric->local ? MEMBER_FULL : MEMBER_LIMITED);

	uint16_t first = running && port_pkey_room(own) ? own->pkeys[0] : 0;
	bool differs = note_excess(draft, NOTE_FOUND_LESS, node, asked, kept);
	differs |= note_excess(draft, NOTE_FOUND_MORE, node, kept, asked) || (first & PKEY_BASE) != asked_first;
	/* Once, and not under a held name, or a host could bring an agreement about. */
	if (running && verdict == FOUND_UNKNOWN)
		*record = differs || draft->ports[node->id].is_held ? FOUND_DIFFERING : FOUND_AGREEING;
	draft->ports[node->id].grants = kept;
	return first;
}
