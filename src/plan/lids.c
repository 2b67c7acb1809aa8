/* Which LID each port gets. Live connections depend on LIDs, so one moves only to settle a clash. */
#include "plan/draft.h"

/* The LIDs that a port has a claim to, strongest first. */
enum { ACTIVE_AND_REMEMBERED, ACTIVE, ASSIGNED, HELD_AND_REMEMBERED, HELD, FIXED, REMEMBERED, CLAIMS };

/* A port that has no LID yet. */
struct applicant {
	uint64_t guid;
	uint64_t seat_guid; /* what it is cabled to, or else itself */
	uint32_t id;
	uint8_t seat_port;
	bool is_switch;
	uint16_t claims[CLAIMS]; /* 0 is no claim */
};

static uint16_t lid_in_service(const struct node *node, const struct ledger *ledger)
{
	if (node->serving)
		return node->assigned.lid;
	const struct ledger_port *known = ledger_find(ledger, node->guid);
	return known && node->ports->state == LINK_ACTIVE && node_held_lid(node) == known->lid ? known->lid : 0;
}

/* The smallest forwarding table above `lid`. */
static unsigned smallest_table(const struct fabric *fabric, unsigned lid)
{
	unsigned smallest = LID_MAX + 1;
	each (node, fabric->switches) {
		unsigned capacity = field_get((*node)->switch_info, IB_SW_LINEAR_FDB_CAP_F);
		smallest = capacity > lid ? MIN(smallest, capacity) : smallest;
	}
	return smallest;
}

/* A table that is too small for LIDs already in service moves none: routes avoid it. */
unsigned lids_limit(const struct fabric *fabric, const struct ledger *ledger)
{
	if (smallest_table(fabric, 0) > LID_MAX)
		return LID_MAX + 1;
	unsigned highest = 0;
	each_node (node, fabric) {
		unsigned lid = lid_in_service(node, ledger);
		highest = MAX(highest, lid);
	}
	return smallest_table(fabric, highest);
}

static uint8_t lmc_of(const struct draft *draft, bool is_switch)
{
	return is_switch ? 0 : draft->policy->subnet.lmc.value;
}

/* `reserved` is a set of LIDs to keep off, or null. */
static bool take(struct draft *draft, uint32_t id, uint8_t lmc, unsigned lid, const uint64_t *reserved)
{
	unsigned end = lid + (1U << lmc);
	if (!lid || lid % (1U << lmc) || end > draft->lid_limit || bit_next(draft->lids_taken, lid, end) < end ||
	    (reserved && bit_next(reserved, lid, end) < end))
		return false;
	draft->plan->ports.at[id].lid = lid;
	draft->plan->ports.at[id].lmc = lmc;
	while (lid < end)
		bit_set(draft->lids_taken, lid++);
	return true;
}

static struct applicant apply(const struct draft *draft, const struct node *node)
{
	auto lids = draft->policy->subnet.lids;
	const struct fixed_lid *fixed = bsearch(&node->guid, lids.at, lids.count, sizeof *fixed, compare_guids);
	const struct ledger_port *known = draft->ports[node->id].known;
	const struct port *seat = node->ports->peer ?: node->ports;
	uint16_t held = node_held_lid(node), remembered = known ? known->lid : 0;
	uint16_t active = node->ports->state == LINK_ACTIVE ? held : 0;
	return (struct applicant){
		.guid = node->guid,
		.seat_guid = seat->node->guid,
		.id = node->id,
		.seat_port = seat->number,
		.is_switch = node_is_switch(node),
		.claims[ACTIVE_AND_REMEMBERED] = active == remembered ? active : 0,
		.claims[ACTIVE] = active,
		.claims[ASSIGNED] = node->assigned.lid,
		.claims[HELD_AND_REMEMBERED] = held == remembered ? held : 0,
		.claims[HELD] = held,
		.claims[FIXED] = fixed ? fixed->lid.value : 0,
		.claims[REMEMBERED] = remembered,
	};
}

/* An assignment that never reached its port, such as a standby's, yields to the LID that the port runs with. */
void lids_keep(struct draft *draft, const struct node *node)
{
	bool in_force = node->serving || node->assigned.lid == node_held_lid(node);
	if (!in_force || !take(draft, node->id, lmc_of(draft, node_is_switch(node)), node->assigned.lid, nullptr))
		vec_push(&draft->applicants, apply(draft, node));
}

/* What kind of port is absent is not known, so it keeps a whole range if its LID can start one. */
static void reserve(const struct draft *draft, uint64_t *reserved, unsigned lid)
{
	unsigned size = 1U << lmc_of(draft, false), end = lid + (lid % size ? 1 : size);
	while (lid && lid < end)
		bit_set(reserved, lid++);
}

/* The hosts of one switch together, so that they share blocks of the forwarding tables; then the switches. */
static int by_seat(const void *left, const void *right)
{
	const struct applicant *a = left, *b = right;
	return a->is_switch - b->is_switch ?: compare_numbers(a->seat_guid, b->seat_guid) ?: a->seat_port - b->seat_port;
}

static void give_new_lids(struct draft *draft)
{
	uint64_t reserved[BIT_WORDS(LID_MAX + 1)] = {};
	for (size_t place = 0; place < draft->ledger->ports.count; place++)
		if (!bit_test(draft->present, place))
			reserve(draft, reserved, draft->ledger->ports.at[place].lid);
	each (fixed, draft->policy->subnet.lids)
		if (!fabric_by_guid(draft->fabric, fixed->guid))
			reserve(draft, reserved, fixed->lid.value);

	put_in_order(draft->applicants, by_seat);
	unsigned cursors[2][2] = {}; /* by whether reserved LIDs will do, and by size */
	each (applicant, draft->applicants) {
		uint8_t lmc = lmc_of(draft, applicant->is_switch);
		bool given = false;
		for (int reuse = 0; reuse <= 1 && !given; reuse++) {
			unsigned *lid = &cursors[reuse][applicant->is_switch];
			while (*lid < draft->lid_limit &&
			       !(given = take(draft, applicant->id, lmc, *lid, reuse ? nullptr : reserved)))
				*lid += 1U << lmc;
		}
		if (!given)
			draft_note(draft, NOTE_NO_LID, draft->fabric->nodes.at[applicant->id], 0, draft->lid_limit - 1);
	}
}

void lids_give(struct draft *draft)
{
	auto waiting = &draft->applicants;
	put_in_order(*waiting, compare_guids);
	for (int claim = 0; claim < CLAIMS; claim++) {
		size_t left = 0;
		each (applicant, *waiting)
			if (!take(draft, applicant->id, lmc_of(draft, applicant->is_switch), applicant->claims[claim],
				  nullptr))
				waiting->at[left++] = *applicant;
		waiting->count = left;
	}
	if (waiting->count)
		give_new_lids(draft);
	vec_free(waiting);
}
