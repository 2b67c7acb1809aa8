/* What the ledger remembers of each port, and is to remember once this plan is in force. */
#include "plan/draft.h"

void records_find(struct draft *draft, const struct node *node)
{
	const struct roster *roster = &draft->ledger->ports;
	uint32_t place = lookup_find(&roster->by_guid, node->guid);
	if (place == NOWHERE)
		return;
	draft->ports[node->id].known = &roster->at[place];
	bit_set(draft->present, place);
}

/* Most plans change nothing, so the roster is copied only for the first change. */
static struct roster *edited(struct draft *draft)
{
	struct roster *roster = &draft->plan->roster;
	const struct roster *current = &draft->ledger->ports;
	if (!roster->count) {
		size_t room = MAX(current->count, draft->fabric->node_count);
		roster->at = xreserve(roster->at, &roster->room, room, sizeof *roster->at);
		lookup_reserve(&roster->by_guid, room);
		each (port, *current)
			*roster_entry(roster, port->guid) = *port;
	}
	return roster;
}

void records_note(struct draft *draft, const struct node *node)
{
	const struct assignment *assignment = &draft->plan->ports.at[node->id];
	const struct ledger_port *known = draft->ports[node->id].known;
	const struct port *seat = node->ports->peer;
	if (known && (!assignment->lid || assignment->lid == known->lid) && !assignment->found &&
	    (!seat || (seat->node->guid == known->seat_guid && seat->number == known->seat_port)))
		return;
	struct ledger_port *port = roster_entry(edited(draft), node->guid);
	port->lid = assignment->lid ?: port->lid;
	port->found = assignment->found ?: port->found;
	if (seat) {
		port->seat_guid = seat->node->guid;
		port->seat_port = seat->number;
	}
}

struct absentee {
	struct ledger_port *port;
	size_t age; /* its place among the absent, oldest first */
};

static int compare_seats(const struct ledger_port *a, const struct ledger_port *b)
{
	return compare_numbers(a->seat_guid, b->seat_guid) ?: a->seat_port - b->seat_port;
}

static int by_seat(const void *left, const void *right)
{
	const struct absentee *a = left, *b = right;
	return compare_seats(a->port, b->port) ?: compare_numbers(a->age, b->age);
}

/*
 * An absent port loses a LID that another has taken. Past the limits, absent ports are forgotten, the newest first:
 * so a host that keeps changing its GUID pushes out only its own earlier ones.
 */
static void forget_absent(struct draft *draft, struct roster *roster)
{
	scoped vec(struct absentee) absent = {};
	for (size_t place = 0; place < draft->ledger->ports.count; place++) {
		struct ledger_port *port = &roster->at[place];
		if (bit_test(draft->present, place))
			continue;
		if (bit_test(draft->lids_taken, port->lid))
			port->lid = 0;
		vec_push(&absent, (struct absentee){ port, absent.count });
	}
	put_in_order(absent, by_seat);
	bool any = false;
	each (absentee, absent) {
		bool crowds = absentee->port->seat_port && (size_t)(absentee - absent.at) >= LEDGER_PORTS_PER_SEAT &&
			      !compare_seats(absentee->port, (absentee - LEDGER_PORTS_PER_SEAT)->port);
		if (crowds || absentee->age >= LEDGER_PORTS - draft->fabric->node_count) {
			absentee->port->guid = 0;
			any = true;
		}
	}
	if (!any)
		return;
	struct roster kept = {};
	each (port, *roster)
		if (port->guid)
			*roster_entry(&kept, port->guid) = *port;
	roster_free(roster);
	*roster = kept;
}

void records_finish(struct draft *draft)
{
	const struct plan *plan = draft->plan;
	each (id, plan->to_pin)
		text_clean(roster_entry(edited(draft), draft->fabric->nodes.at[*id]->guid)->name,
			   plan->ports.at[*id].name, DESCRIPTION_SIZE);
	if (plan->roster.count || draft->ledger->ports.count > LEDGER_PORTS)
		forget_absent(draft, edited(draft));
}
