/* Which LID each port gets. Live connections depend on LIDs, so one moves only to settle a clash. */
#include "base/bits.h"
#include "plan/draft.h"

struct lid_space {
	struct draft *draft;
	unsigned end; /* the first LID that some switch cannot route */
	uint64_t taken[BIT_WORDS(LID_MAX + 1)], reserved[BIT_WORDS(LID_MAX + 1)];
};

static uint8_t lmc_of(const struct draft *draft, const struct node *node)
{
	return node_is_switch(node) ? 0 : draft->policy->subnet.lmc.value;
}

static bool take(struct lid_space *space, const struct node *node, unsigned lid, bool even_reserved)
{
	uint8_t lmc = lmc_of(space->draft, node);
	unsigned end = lid + (1U << lmc);
	if (!lid || lid % (1U << lmc) || end > space->end || bit_next(space->taken, lid, end) < end ||
	    (!even_reserved && bit_next(space->reserved, lid, end) < end))
		return false;
	space->draft->plan->ports.at[node->id].lid = lid;
	space->draft->plan->ports.at[node->id].lmc = lmc;
	while (lid < end)
		bit_set(space->taken, lid++);
	return true;
}

/* A port that has no LID yet, with those that it has a claim to, strongest first. 0 is no claim. */
enum { ACTIVE_AND_REMEMBERED, ACTIVE, ASSIGNED, HELD_AND_REMEMBERED, HELD, FIXED, REMEMBERED, CLAIMS };

struct applicant {
	const struct node *node;
	uint16_t claims[CLAIMS];
};

static struct applicant apply(const struct draft *draft, const struct node *node)
{
	auto lids = draft->policy->subnet.lids;
	const struct fixed_lid *fixed = bsearch(&node->guid, lids.at, lids.count, sizeof *fixed, compare_guids);
	const struct ledger_port *known = ledger_find(draft->ledger, node->guid);
	uint16_t held = field_get(node->ports->info, IB_PORT_LID_F), remembered = known ? known->lid : 0;
	uint16_t active = node->ports->state == LINK_ACTIVE ? held : 0;
	return (struct applicant){
		node,
		{
			[ACTIVE_AND_REMEMBERED] = active == remembered ? active : 0,
			[ACTIVE] = active,
			[ASSIGNED] = node->assigned.lid,
			[HELD_AND_REMEMBERED] = held == remembered ? held : 0,
			[HELD] = held,
			[FIXED] = fixed ? fixed->lid.value : 0,
			[REMEMBERED] = remembered,
		},
	};
}

static int by_guid(const void *left, const void *right)
{
	return compare_numbers(((const struct applicant *)left)->node->guid,
			       ((const struct applicant *)right)->node->guid);
}

/* The hosts of one switch together, so that they share blocks of the forwarding tables; then the switches. */
static int by_place(const void *left, const void *right)
{
	const struct node *a = ((const struct applicant *)left)->node, *b = ((const struct applicant *)right)->node;
	const struct port *at_a = a->ports->peer ?: a->ports, *at_b = b->ports->peer ?: b->ports;
	if (node_is_switch(a) != node_is_switch(b))
		return node_is_switch(a) - node_is_switch(b);
	return compare_numbers(at_a->node->guid, at_b->node->guid) ?: at_a->number - at_b->number;
}

/* What kind of port is absent is not known, so it keeps a whole range if its LID can start one. */
static void reserve(struct lid_space *space, uint64_t guid, unsigned lid)
{
	unsigned size = 1U << space->draft->policy->subnet.lmc.value, end = lid + (lid % size ? 1 : size);
	if (lid && lid <= LID_MAX && !fabric_by_guid(space->draft->fabric, guid))
		while (lid < end)
			bit_set(space->reserved, lid++);
}

static void give_new_lids(struct lid_space *space, struct applicant *applicants, size_t count)
{
	const struct draft *draft = space->draft;
	for (const struct ledger_port *port = draft->ledger ? draft->ledger->ports : nullptr; port;
	     port = port->hh.next)
		reserve(space, port->guid, port->lid);
	each (fixed, draft->policy->subnet.lids)
		reserve(space, fixed->guid, fixed->lid.value);

	qsort(applicants, count, sizeof *applicants, by_place);
	unsigned cursors[2][2] = {}; /* by whether reserved LIDs will do, and by size */
	for (size_t i = 0; i < count; i++) {
		const struct node *node = applicants[i].node;
		bool given = false;
		for (int reuse = 0; reuse <= 1 && !given; reuse++) {
			unsigned *lid = &cursors[reuse][node_is_switch(node)];
			while (*lid < space->end && !(given = take(space, node, *lid, reuse)))
				*lid += 1U << lmc_of(draft, node);
		}
		if (!given)
			draft_note(space->draft, NOTE_NO_LID, node, 0, space->end - 1);
	}
}

/* The smallest forwarding table. One that is too small for LIDs already in service moves none: routes avoid it. */
static unsigned lid_limit(const struct draft *draft)
{
	unsigned highest = 0, end = LID_MAX + 1;
	each_node (node, draft->fabric) {
		unsigned lid = node->serving ? node->assigned.lid : apply(draft, node).claims[ACTIVE_AND_REMEMBERED];
		highest = MAX(highest, lid);
	}
	each (node, draft->fabric->switches) {
		unsigned capacity = field_get((*node)->switch_info, IB_SW_LINEAR_FDB_CAP_F);
		end = capacity > highest ? MIN(end, capacity) : end;
	}
	return end;
}

void lids_assign(struct draft *draft)
{
	struct lid_space space = { .draft = draft, .end = lid_limit(draft) };

	/* An assignment that never reached its port, such as a standby's, yields to the LID that the port runs with. */
	vec(struct applicant) waiting = {};
	each_node (node, draft->fabric) {
		unsigned lid = node->assigned.lid;
		bool in_force = node->serving || lid == field_get(node->ports->info, IB_PORT_LID_F);
		if (!in_force || !take(&space, node, lid, true))
			vec_push(&waiting, apply(draft, node));
	}
	put_in_order(waiting, by_guid);
	for (int claim = 0; claim < CLAIMS; claim++) {
		size_t left = 0;
		each (applicant, waiting)
			if (!take(&space, applicant->node, applicant->claims[claim], true))
				waiting.at[left++] = *applicant;
		waiting.count = left;
	}
	if (waiting.count)
		give_new_lids(&space, waiting.at, waiting.count);
	vec_free(&waiting);
}
