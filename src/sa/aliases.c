/* GUIDInfoRecord: the further GUIDs that a port's virtual functions go by. The engine writes them to the port. */
#include "base/bits.h"
#include "base/digest.h"
#include "sa/reports.h"

#include <inttypes.h>
#include <uthash.h>

enum { GUID_LID, GUID_BLOCK_NUMBER, GUID_FIRST = 4 };

struct guid_record {
	__be16 lid;
	uint8_t block, reserved[5];
	__be64 guids[GUID_BLOCK];
};

struct alias {
	uint64_t guid;
	struct node *node;
	size_t slot;
	UT_hash_handle by_guid;
};

static struct alias *find(const struct sa *sa, uint64_t guid)
{
	struct alias *alias;
	HASH_FIND(by_guid, sa->aliases, &guid, sizeof guid, alias);
	return alias;
}

struct node *aliases_owner(const struct sa *sa, uint64_t guid)
{
	struct alias *alias = find(sa, guid);
	return alias ? alias->node : nullptr;
}

static bool is_taken(const struct sa *sa, uint64_t guid)
{
	return fabric_by_guid(sa->fabric, guid) || find(sa, guid);
}

static void enter(struct sa *sa, struct node *node, size_t slot)
{
	struct alias *alias = xcalloc(1, sizeof *alias);
	*alias = (struct alias){ .guid = node->aliases.at[slot], .node = node, .slot = slot };
	HASH_ADD(by_guid, sa->aliases, guid, sizeof alias->guid, alias);
}

static void forget(struct sa *sa, const struct node *node, uint64_t guid)
{
	struct alias *alias = find(sa, guid);
	if (alias && alias->node == node) {
		HASH_DELETE(by_guid, sa->aliases, alias);
		free(alias);
	}
}

void aliases_forget(struct sa *sa, const struct node *node)
{
	each (guid, node->aliases)
		forget(sa, node, *guid);
}

/* Gives a slot a GUID that is free, or 0. */
static void assign(struct sa *sa, struct node *node, size_t slot, uint64_t guid)
{
	uint64_t old = node_guid_in(node, slot);
	if (old == guid)
		return;
	if (old && aliases_owner(sa, old) == node) {
		reports_gid(sa, node, old, false);
		forget(sa, node, old);
	}
	if (slot >= node->aliases.count) {
		size_t count = roundup(slot + 1, GUID_BLOCK);
		node->aliases.at = xresize(node->aliases.at, node->aliases.count, count, sizeof guid);
		node->aliases.count = count;
		node->aliases.at[0] = node->guid;
	}
	node->aliases.at[slot] = guid;
	node->alias_blocks_due |= 1U << slot / GUID_BLOCK;
	fabric_touch(sa->fabric, node);
	if (guid) {
		enter(sa, node, slot);
		reports_gid(sa, node, guid, true);
	}
}

void aliases_admit(struct sa *sa, struct node *node)
{
	const struct alias *shadow = find(sa, node->guid);
	if (shadow) {
		log_event(sa->log, "took an alias from %s, because it is the GUID of %s", node_label(shadow->node).text,
			  node_label(node).text);
		mcast_expel(sa->mcast, shadow->node, node->guid);
		assign(sa, shadow->node, shadow->slot, 0);
	}
	for (size_t slot = 1; slot < node->aliases.count; slot++) {
		uint64_t guid = node->aliases.at[slot];
		if (guid && !is_taken(sa, guid))
			enter(sa, node, slot);
		else if (aliases_owner(sa, guid) != node)
			assign(sa, node, slot, 0);
	}
}

/* It follows from the port and the slot, so another master picks the same. */
static uint64_t pick(const struct sa *sa, const struct node *node, size_t slot)
{
	constexpr uint64_t OPENIB = (uint64_t)UMAD_OPENIB_OUI << 40;
	for (uint64_t mixed = node->guid * GOLDEN_RATIO + slot;; mixed++) {
		mixed = (mixed ^ mixed >> 32) * GOLDEN_RATIO;
		if (!is_taken(sa, OPENIB | mixed >> 24))
			return OPENIB | mixed >> 24;
	}
}

static size_t slots_of(const struct node *node)
{
	return field_get(node->ports->info, IB_PORT_GUID_CAP_F);
}

static struct guid_record record_of(const struct node *node, size_t block)
{
	struct guid_record record = { .lid = htobe16(node->assigned.lid), .block = block };
	for (size_t i = 0; i < GUID_BLOCK; i++)
		record.guids[i] = htobe64(node_guid_in(node, block * GUID_BLOCK + i));
	return record;
}

static void offer_guids(struct query *query, const struct node *node)
{
	for (size_t block = 0; block * GUID_BLOCK < slots_of(node); block++) {
		struct guid_record record = record_of(node, block);
		query_offer(query, &record);
	}
}

/* The port whose block a Set or Delete may change, or null after a refusal. */
static struct node *port_to_change(struct query *query, const struct guid_record *asked)
{
	if (!query_requires(query, 1 << GUID_LID | 1 << GUID_BLOCK_NUMBER, STATUS_INSUFFICIENT))
		return nullptr;
	struct node *node = fabric_by_lid(query->sa->fabric, be16toh(asked->lid));
	if (!query_sees(query, node))
		query_refuse(query, STATUS_NO_RECORDS, "it shares a partition with no port of LID %u",
			     be16toh(asked->lid));
	else if (!query_acts_for(query, node, STATUS_DENIED))
		return nullptr;
	else if (asked->block * GUID_BLOCK >= slots_of(node))
		query_refuse(query, STATUS_NO_RECORDS, "block %u is past the %zu GUIDs that %s can hold", asked->block,
			     slots_of(node), node_label(node).text);
	else if (!asked->block && query_has(query, GUID_FIRST))
		query_refuse(query, STATUS_INVALID, "the first GUID of block 0 is the port's own");
	return query->status ? nullptr : node;
}

static bool is_in_group(struct query *query, const struct node *node, size_t slot, uint16_t status)
{
	uint64_t guid = node_guid_in(node, slot);
	if (!guid || !mcast_has_member(query->sa->mcast, node, guid))
		return false;
	query_refuse(query, status, "alias 0x%016" PRIx64 " must leave its multicast groups first", guid);
	return true;
}

/* A slot that is declined keeps what it has, which the answer shows. */
static void set_guids(struct query *query)
{
	struct sa *sa = query->sa;
	const struct guid_record *asked = query_data(query);
	struct node *node = port_to_change(query, asked);
	if (!node)
		return;
	for (size_t i = 0, slot = asked->block * GUID_BLOCK; i < GUID_BLOCK && slot < slots_of(node); i++, slot++) {
		uint64_t guid = be64toh(asked->guids[i]), held = node_guid_in(node, slot);
		if (!query_has(query, GUID_FIRST + i) || (held && (!guid || guid == held)))
			continue;
		if (guid && is_taken(sa, guid))
			query_refuse(query, 0, "GUID 0x%016" PRIx64 " is in use", guid);
		else if (!is_in_group(query, node, slot, 0))
			assign(sa, node, slot, guid ?: pick(sa, node, slot));
	}
	struct guid_record record = record_of(node, asked->block);
	query_add(query, &record);
}

static void delete_guids(struct query *query)
{
	const struct guid_record *asked = query_data(query);
	struct node *node = port_to_change(query, asked);
	size_t first = asked->block * GUID_BLOCK;
	uint64_t slots = query->mask >> GUID_FIRST;
	if (!node)
		return;
	each_bit (i, &slots, GUID_BLOCK)
		if (is_in_group(query, node, first + i, STATUS_DENIED))
			return;
	each_bit (i, &slots, GUID_BLOCK)
		assign(query->sa, node, first + i, 0);
	struct guid_record record = record_of(node, asked->block);
	query_add(query, &record);
}

static const struct field guid_fields[] = {
	FIELD("LID", 16, MATCH_LID),
	FIELD("BlockNum", 8),
	RESERVED(8),
	RESERVED(32),
	FIELD("GUID", 64, .repeats = 7),
	{},
};

const struct record_kind guid_records = {
	RECORD("GUIDInfoRecord", UMAD_SA_ATTR_GUID_INFO_REC, struct guid_record),
	.fields = guid_fields,
	.of_node = offer_guids,
	.set = set_guids,
	.delete = delete_guids,
};
