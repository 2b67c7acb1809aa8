#include "state/ledger.h"

struct ledger *ledger_new()
{
	return xcalloc(1, sizeof(struct ledger));
}

void roster_free(struct roster *roster)
{
	lookup_free(&roster->by_guid);
	vec_free(roster);
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	roster_free(&ledger->ports);
	vec_free(&ledger->cut);
	vec_free(&ledger->groups);
	vec_free(&ledger->disabled);
	free(ledger);
}

struct ledger_port *roster_entry(struct roster *roster, uint64_t guid)
{
	uint32_t place = lookup_find(&roster->by_guid, guid);
	if (place == NOWHERE) {
		lookup_add(&roster->by_guid, guid, place = roster->count);
		vec_push(roster, (struct ledger_port){ .guid = guid });
	}
	return &roster->at[place];
}

const struct ledger_port *ledger_find(const struct ledger *ledger, uint64_t guid)
{
	uint32_t place = ledger ? lookup_find(&ledger->ports.by_guid, guid) : NOWHERE;
	return place == NOWHERE ? nullptr : &ledger->ports.at[place];
}

void ledger_pin(struct ledger *ledger, uint64_t guid, const char *name)
{
	struct ledger_port *port = roster_entry(&ledger->ports, guid);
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
	ledger->dirty |= count != ledger->cut.count;
	for (size_t i = 0; i < count && !ledger->dirty; i++)
		ledger->dirty = !same_cable(&ledger->cut.at[i], &cables[i]);
	ledger->cut.count = 0;
	for (size_t i = 0; i < count; i++)
		vec_push(&ledger->cut, cables[i]);
}
