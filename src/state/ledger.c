#include "state/ledger.h"

struct ledger *ledger_new()
{
	return xcalloc(1, sizeof(struct ledger));
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	struct ledger_port *port = ledger->ports, *next;
	HASH_CLEAR(hh, ledger->ports);
	for (; port; port = next) {
		next = port->hh.next;
		free(port);
	}
	free(ledger->cut.at);
	vec_free(&ledger->groups);
	vec_free(&ledger->disabled);
	free(ledger);
}

const struct ledger_port *ledger_find(const struct ledger *ledger, uint64_t guid)
{
	struct ledger_port *port = nullptr;
	if (ledger)
		HASH_FIND(hh, ledger->ports, &guid, sizeof guid, port);
	return port;
}

struct ledger_port *ledger_entry(struct ledger *ledger, uint64_t guid)
{
	struct ledger_port *port = (struct ledger_port *)ledger_find(ledger, guid);
	if (!port) {
		port = xcalloc(1, sizeof *port);
		port->guid = guid;
		HASH_ADD(hh, ledger->ports, guid, sizeof guid, port);
	}
	return port;
}

void ledger_pin(struct ledger *ledger, uint64_t guid, const char *name)
{
	struct ledger_port *port = ledger_entry(ledger, guid);
	ledger->dirty |= strncmp(port->name, name, DESCRIPTION_SIZE) != 0;
	text_clean(port->name, name, DESCRIPTION_SIZE);
}

static bool same_cable(const struct ledger_cable *a, const struct ledger_cable *b)
{
	return a->guid == b->guid && a->port == b->port && a->far_guid == b->far_guid && a->far_port == b->far_port &&
	       a->far_type == b->far_type && a->far_is_aggregation == b->far_is_aggregation &&
	       strcmp(a->far_name, b->far_name) == 0;
}

void ledger_set_cut(struct ledger *ledger, const struct ledger_cable *cables, size_t count)
{
	bool same = count == ledger->cut.count;
	ledger->cut.at = xresize(ledger->cut.at, ledger->cut.count, count, sizeof *cables);
	ledger->cut.count = count;
	for (size_t i = 0; i < count; i++) {
		same &= same_cable(&ledger->cut.at[i], &cables[i]);
		ledger->cut.at[i] = cables[i];
	}
	ledger->dirty |= !same;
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

/* Run when ports have been added. An absent port also loses a LID that another has taken. */
static void forget_absent(struct ledger *ledger, const struct fabric *fabric)
{
	vec(struct absentee) absent = {};
	for (struct ledger_port *port = ledger->ports; port; port = port->hh.next) {
		if (fabric_by_guid(fabric, port->guid))
			continue;
		if (fabric_by_lid(fabric, port->lid))
			port->lid = 0;
		vec_push(&absent, (struct absentee){ port, absent.count });
	}
	put_in_order(absent, by_seat);
	for (size_t i = absent.count; i-- > 0 && ledger->ports;) {
		struct ledger_port *port = absent.at[i].port;
		bool crowds = port->seat_port && i >= LEDGER_PORTS_PER_SEAT &&
			      !compare_seats(port, absent.at[i - LEDGER_PORTS_PER_SEAT].port);
		if (crowds || absent.at[i].age >= LEDGER_PORTS - fabric->node_count) {
			HASH_DEL(ledger->ports, port);
			free(port);
		}
	}
	vec_free(&absent);
}

void ledger_record(struct ledger *ledger, const struct fabric *fabric)
{
	bool changed = false;
	each_node (node, fabric) {
		struct ledger_port *port = ledger_entry(ledger, node->guid), was = *port;
		const struct port *seat = node->ports->peer;
		port->lid = node->assigned.lid ?: port->lid;
		if (seat) {
			port->seat_guid = seat->node->guid;
			port->seat_port = seat->number;
		}
		changed |= port->lid != was.lid || compare_seats(port, &was);
	}
	if ((changed && HASH_COUNT(ledger->ports) > fabric->node_count) || HASH_COUNT(ledger->ports) > LEDGER_PORTS) {
		forget_absent(ledger, fabric);
		changed = true;
	}
	ledger->dirty |= changed;
}
