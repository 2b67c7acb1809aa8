/* Which P_Keys each port gets: what the selectors ask, less what tenants forbid and what its tables cannot hold. */
#include "plan/draft.h"
#include "plan/pkeys.h"

enum member_kind grants_find(struct grants grants, uint16_t pkey)
{
	size_t index = first_where(grant, grants, grant->pkey >= pkey);
	return index < grants.count && grants.at[index].pkey == pkey ? grants.at[index].membership : MEMBER_NONE;
}

/* Partitions come in ascending order, so a subject's grant in the current one, if any, is its last. */
static void raise_to(struct draft *draft, uint32_t subject, const struct partition *partition,
		     enum member_kind membership)
{
	constexpr size_t FIRST_ROOM = 4;
	struct grants *grants = &draft->asked[subject];
	if (!grants->count || grants->at[grants->count - 1].pkey != partition->pkey.value) {
		if (!grants->count || (grants->count >= FIRST_ROOM && powerof2(grants->count))) {
			struct grant *larger =
				arena_alloc(&draft->arena, MAX(FIRST_ROOM, 2 * grants->count), sizeof *larger);
			grants->at =
				grants->count ? memcpy(larger, grants->at, grants->count * sizeof *larger) : larger;
		}
		enum claim claim = partition->index0.value ? CLAIM_INDEX0 : CLAIM_NONE;
		grants->at[grants->count++] = (struct grant){ partition->pkey.value, membership,
							      partition->tenant.value ? CLAIM_TENANT : claim };
	}
	struct grant *grant = &grants->at[grants->count - 1];
	grant->membership = MAX(grant->membership, membership);
}

/* The first two tenants that claim a port. */
struct tenancy {
	uint16_t pkey, rival;
};

static struct tenancy tenancy_of(struct grants grants)
{
	struct tenancy tenancy = {};
	each (grant, grants)
		if (grant->claim == CLAIM_TENANT && !tenancy.rival)
			*(tenancy.pkey ? &tenancy.rival : &tenancy.pkey) = grant->pkey;
	return tenancy;
}

static void leave_tenants(struct grants grants)
{
	each (grant, grants)
		if (grant->claim == CLAIM_TENANT && grant->pkey != PKEY_DEFAULT)
			grant->membership = MEMBER_NONE;
}

void grants_select(struct draft *draft)
{
	draft->asked = arena_alloc(&draft->arena, draft->subjects.count, sizeof *draft->asked);
	each (partition, draft->policy->partitions) {
		const struct selectors lists[] = {
			[MEMBER_LIMITED] = partition->limited,
			[MEMBER_FULL] = partition->full,
			[MEMBER_BOTH] = partition->both,
		};
		for (enum member_kind membership = MEMBER_LIMITED; membership <= MEMBER_BOTH; membership++) {
			struct picks picks = selection_pick(draft->selection, lists[membership]);
			each (subject, picks)
				raise_to(draft, *subject, partition, membership);
		}
	}
	const struct partition *partition = policy_partition(draft->policy, PKEY_DEFAULT);
	for (uint32_t subject = 0; subject < draft->subjects.count; subject++) {
		raise_to(draft, subject, partition, draft->subjects.at[subject].is_sm ? MEMBER_FULL : MEMBER_LIMITED);
		if (tenancy_of(draft->asked[subject]).rival)
			leave_tenants(draft->asked[subject]);
	}
}

/* Which tenants have ports in one partition. A port that two claim counts as a tenant of its own. */
struct company {
	uint32_t first;
	bool mixed;
};

static void keep_company(struct company *company, uint32_t tenant)
{
	company->mixed |= company->first && company->first != tenant;
	company->first = company->first ?: tenant;
}

/*
 * In a partition with ports of several tenants, those ports are all limited members. An SM's port cannot be that in
 * the default partition, which every port is in, so it leaves its tenant instead.
 */
void grants_part_tenants(struct draft *draft)
{
	scoped struct company *companies = xcalloc(PKEY_BASE + 1, sizeof *companies);
	each_node (node, draft->fabric) {
		struct grants grants = draft->ports[node->id].grants;
		struct tenancy tenancy = tenancy_of(grants);
		if (tenancy.rival)
			draft_note(draft, NOTE_TENANT_OVERLAP, node, tenancy.pkey, tenancy.rival);
		each (grant, grants)
			if (tenancy.pkey && grant->membership)
				keep_company(&companies[grant->pkey], (uint32_t)tenancy.rival << 16 | tenancy.pkey);
	}
	each_node (node, draft->fabric) {
		struct grants grants = draft->ports[node->id].grants;
		struct tenancy tenancy = tenancy_of(grants);
		if (!tenancy.pkey || !companies[PKEY_DEFAULT].mixed)
			continue;
		bool is_sm = draft->subjects.at[node->id].is_sm;
		if (is_sm && !tenancy.rival)
			draft_note(draft, NOTE_SM_IN_TENANT, node, tenancy.pkey, 0);
		if (is_sm)
			leave_tenants(grants);
		each (grant, grants) {
			if (!is_sm && grant->membership > MEMBER_LIMITED && companies[grant->pkey].mixed) {
				grant->membership = MEMBER_LIMITED;
				draft_note(draft, NOTE_TENANTS_JOINED, node, grant->pkey, 0);
			}
		}
	}
}

/* The grant for index 0: the highest claim, and of equal ones the lowest key. */
static const struct grant *first_grant(struct grants grants)
{
	const struct grant *first = &grants.at[grants.count - 1];
	for (const struct grant *grant = first; grant-- > grants.at;)
		if (grant->membership && grant->claim && grant->claim >= first->claim)
			first = grant;
	return first;
}

/* Keys that matter more come first when a table is too small. Those that a port has stay, so the rule is stable. */
enum urgency { URGENT_DEFAULT, URGENT_FIRST, URGENT_ASSIGNED, URGENT_HELD, URGENT_NEW, URGENCIES };

static enum urgency urgency_of(const struct node *node, const struct grant *grant, const struct grant *first)
{
	if (grant->pkey == PKEY_DEFAULT)
		return URGENT_DEFAULT;
	if (grant == first)
		return URGENT_FIRST;
	if (node_key(node, grant->pkey))
		return URGENT_ASSIGNED;
	return table_find(node->ports, grant->pkey) ? URGENT_HELD : URGENT_NEW;
}

static size_t slots_for(const struct grant *grant)
{
	return (grant->membership != MEMBER_NONE) + (grant->membership == MEMBER_BOTH);
}

static void fit_tables(struct draft *draft, const struct node *node, struct grants grants)
{
	const struct port *enforcer = enforcing_port(node);
	size_t own_room = MAX(1, port_pkey_room(node->ports)),
	       switch_room = enforcer ? port_pkey_room(enforcer) : own_room;
	size_t slots = 0, partitions = 0;
	each (grant, grants) {
		slots += slots_for(grant);
		partitions += grant->membership != MEMBER_NONE;
	}
	if (slots <= own_room && partitions <= switch_room)
		return;

	const struct grant *first = first_grant(grants);
	uint8_t *urgencies = arena_alloc(&draft->arena, grants.count, 1);
	each (grant, grants)
		urgencies[grant - grants.at] = urgency_of(node, grant, first);
	uint16_t room = partitions > switch_room ? MIN(own_room, switch_room) : own_room, dropped = 0;
	for (enum urgency urgency = 0; urgency < URGENCIES; urgency++) {
		each (grant, grants) {
			if (urgencies[grant - grants.at] != urgency || !grant->membership)
				continue;
			if (slots_for(grant) > own_room || !switch_room) {
				grant->membership = own_room && switch_room ? MEMBER_FULL : MEMBER_NONE;
				dropped = dropped ?: grant->pkey;
			}
			own_room -= slots_for(grant);
			switch_room -= grant->membership != MEMBER_NONE;
		}
	}
	draft_note(draft, NOTE_TABLE_FULL, node, dropped, room);
}

static void write_keys(struct draft *draft, const struct node *node, struct grants grants, uint16_t found_first)
{
	struct assignment *assignment = &draft->plan->ports.at[node->id];
	const struct grant *first = first_grant(grants);
	size_t count = 0;
	each (grant, grants)
		count += slots_for(grant);
	uint16_t *keys = arena_alloc(&draft->plan->arena, count, sizeof *keys);
	assignment->keys.at = keys;
	assignment->keys.count = count;
	each (grant, grants) {
		if (grant->membership == MEMBER_LIMITED || grant->membership == MEMBER_BOTH)
			*keys++ = grant->pkey;
		if (grant->membership >= MEMBER_FULL)
			*keys++ = grant->pkey | PKEY_FULL;
		if (grant != first && grant->membership && grant->claim == CLAIM_INDEX0 && first->claim == CLAIM_INDEX0)
			draft_note(draft, NOTE_INDEX0_CONTESTED, node, grant->pkey, first->pkey);
	}
	bool limited_first =
		first->membership == MEMBER_LIMITED || (first->membership == MEMBER_BOTH && found_first == first->pkey);
	assignment->first_key = first->pkey | (limited_first ? 0 : PKEY_FULL);
	bool stays = node->serving && assignments_share_keys(assignment, &node->assigned);
	assignment->spent_slots = stays ? node->assigned.spent_slots : pkeys_spent_slots(node);
}

void grants_settle(struct draft *draft, const struct node *node)
{
	struct port_draft *port = &draft->ports[node->id];
	fit_tables(draft, node, port->grants);
	uint16_t asked_first = first_grant(port->grants)->pkey, found_first = 0;
	if (draft->keep_found_keys) {
		found_first = found_adopt(draft, node, asked_first);
		fit_tables(draft, node, port->grants);
	}
	write_keys(draft, node, port->grants, found_first);
	if (found_first && first_grant(port->grants)->pkey != asked_first)
		draft_note(draft, NOTE_FOUND_INDEX0, node, asked_first, 0);
}
