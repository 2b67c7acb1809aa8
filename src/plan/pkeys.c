#include "plan/pkeys.h"

/* Slots whose past is remembered: the first block, so that new keys seldom cost a second SMP. */
constexpr size_t SPENT_SLOTS = PKEY_BLOCK;

static bool same_partition(uint16_t a, uint16_t b)
{
	return !((a ^ b) & PKEY_BASE);
}

void pkeys_after_revoking(const struct port *port, const struct assignment *owner, uint16_t *table)
{
	for (size_t slot = 0, room = port_pkey_room(port); slot < room; slot++) {
		table[slot] = port->pkeys ? port->pkeys[slot] : 0;
		if (!(table[slot] & PKEY_BASE))
			continue;
		const uint16_t *key = assignment_key(owner, table[slot]);
		if (key)
			table[slot] &= *key;
		else
			table[slot] = same_partition(table[slot], PKEY_DEFAULT) ? PKEY_DEFAULT : 0;
	}
}

/* A table being filled. A key is known by its place in the owner's list. */
struct layout {
	const struct port *port;
	const struct assignment *owner;
	uint16_t *table;
	size_t room;
	bool *placed;
};

static bool is_wanted(const struct layout *layout, const uint16_t *key)
{
	return key && !layout->placed[key - layout->owner->keys.at];
}

static void place(struct layout *layout, const uint16_t *key, size_t slot)
{
	layout->table[slot] = *key;
	layout->placed[key - layout->owner->keys.at] = true;
}

static const uint16_t *exactly(const struct assignment *owner, uint16_t pkey)
{
	const uint16_t *key = assignment_key(owner, pkey);
	if (key && *key != pkey && key > owner->keys.at)
		key--;
	return key && *key == pkey ? key : nullptr;
}

static void keep_slots(struct layout *layout, const uint16_t *(*match)(const struct assignment *, uint16_t))
{
	const uint16_t *held = layout->port->pkeys;
	for (size_t slot = 0; held && slot < layout->room; slot++) {
		if (layout->table[slot] || !(held[slot] & PKEY_BASE))
			continue;
		const uint16_t *key = match(layout->owner, held[slot]);
		if (is_wanted(layout, key))
			place(layout, key, slot);
	}
}

/* A QP that still holds the index of a revoked key should fail, and not find itself in another partition. */
static bool was_in_use(const struct layout *layout, size_t slot)
{
	const struct port *port = layout->port;
	return port_is_end(port) && ((port->pkeys && port->pkeys[slot] & PKEY_BASE) ||
				     (slot < SPENT_SLOTS && layout->owner->spent_slots >> slot & 1));
}

static void fill_slots(struct layout *layout, bool reuse)
{
	size_t slot = 0;
	each (key, layout->owner->keys) {
		if (!is_wanted(layout, key))
			continue;
		while (slot < layout->room && (layout->table[slot] || (!reuse && was_in_use(layout, slot))))
			slot++;
		if (slot < layout->room)
			place(layout, key, slot);
	}
}

void pkeys_after_granting(const struct port *port, const struct assignment *owner, uint16_t *table)
{
	struct layout layout = { port, owner, table, port_pkey_room(port), xcalloc(owner->keys.count, sizeof(bool)) };
	memset(table, 0, layout.room * sizeof *table);
	const uint16_t *first = exactly(owner, owner->first_key);
	if (!port_is_end(port)) {
		/* The full key lets the limited one through as well. */
		for (size_t i = 1; i < owner->keys.count; i++)
			layout.placed[i - 1] = same_partition(owner->keys.at[i - 1], owner->keys.at[i]);
	} else if (first && layout.room) {
		place(&layout, first, 0);
	}
	keep_slots(&layout, exactly);
	keep_slots(&layout, assignment_key);
	fill_slots(&layout, false);
	fill_slots(&layout, true);
	for (size_t slot = 0; port->pkeys && slot < layout.room; slot++)
		if (!table[slot] && port->pkeys[slot] == PKEY_FULL)
			table[slot] = PKEY_FULL; /* empty too, and not worth a write */
	free(layout.placed);
}

uint32_t pkeys_spent_slots(const struct node *node)
{
	const struct port *port = node->ports;
	size_t room = port->pkeys ? MIN(port_pkey_room(port), SPENT_SLOTS) : 0;
	uint32_t held = 0;
	for (size_t slot = 0; slot < room; slot++)
		held |= (uint32_t)((port->pkeys[slot] & PKEY_BASE) != 0) << slot;
	uint32_t spent = held | node->assigned.spent_slots;
	return (size_t)__builtin_popcount(spent) < room ? spent : held;
}
