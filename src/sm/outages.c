/* Taking links down on purpose: to disable them, or to change their terms. */
#include "plan/links.h"
#include "sm/engine.h"

static bool is_switched_off(const struct port *port)
{
	return field_get(port->info, IB_PORT_PHYS_STATE_F) == PHYSICAL_DISABLED;
}

static struct ledger_link *find_disabled(const struct sm *sm, const struct port *port)
{
	each (link, sm->ledger->disabled)
		if (link->guid == port->node->guid && link->port == port->number)
			return link;
	return nullptr;
}

void outages_note_disabled(struct sm *sm)
{
	each (link, sm->plan->links) {
		struct node *node = node_by_id(sm, link->node);
		const struct port *port = link->port && node_is_switch(node) ? node_port(node, link->port) : nullptr;
		/* One that is off already was turned off by someone else, unless a peer ran the fabric. */
		bool is_ours = port && (!is_switched_off(port) || sm->ledger->keeps_found_keys);
		if (link->disabled && is_ours && !find_disabled(sm, port)) {
			vec_push(&sm->ledger->disabled, (struct ledger_link){ .guid = node->guid, .port = link->port });
			persist_before_writing(sm);
		}
	}
	each (link, sm->ledger->disabled) {
		struct node *node = fabric_by_guid(sm->fabric, link->guid);
		if (node && node_port(node, link->port) && !node_port(node, link->port)->disabled)
			round_touch(sm, node);
	}
}

static void forget_disabled(struct sm *sm, const struct port *port)
{
	struct ledger_link *link = find_disabled(sm, port);
	if (link) {
		*link = sm->ledger->disabled.at[--sm->ledger->disabled.count];
		sm->ledger->dirty = true;
	}
}

/* A Set that takes a link down may get no answer; the next survey shows what came of it. */
void outages_look_after(struct sm *sm, struct port *port)
{
	survey_port(sm, port);
	sm->watch.poll_due = MIN(sm->watch.poll_due, sm->now + 100 * MILLISECOND);
}

static void switched(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	if (result == SMP_REFUSED)
		round_succeeded(sm, smp, result);
	else
		outages_look_after(sm, smp->port);
}

/* Returns why the port's link is to go down or come back, having set the field that does it; or null. */
static const char *choose_switch(struct sm *sm, const struct port *port, enum MAD_FIELDS *field, unsigned *value)
{
	bool is_off = is_switched_off(port);
	bool on_the_way = port->peer && port->node->progress->via == port->peer;
	*field = IB_PORT_PHYS_STATE_F;
	*value = port->disabled ? PHYSICAL_DISABLED : PHYSICAL_POLLING;
	if (port->disabled && !port_is_end(port))
		return is_off || on_the_way ? nullptr : "disabling it, as links.disable asks";
	if (is_off && find_disabled(sm, port))
		return "enabling it again";
	if (!progress_of(port)->read_due) /* or else it may be off by now */
		forget_disabled(sm, port);

	*field = IB_PORT_STATE_F;
	*value = LINK_DOWN;
	bool faces_switch = port->peer && node_is_switch(port->neighbour);
	if (port->state <= LINK_INIT || !port->peer || (port_is_end(port) && (faces_switch || on_the_way)))
		return nullptr;
	if (faces_switch && port->node->progress->way.hops > port->neighbour->progress->way.hops)
		return nullptr; /* the nearer end does it */
	return link_terms(sm->policy, port, sm->round.improve_links).bounce
		       ? "restarting its link, to change its MTU or VLs"
		       : nullptr;
}

void outages_request(struct sm *sm, struct port *port, struct smp *smp, const char *why, enum MAD_FIELDS field,
		     unsigned value)
{
	log_event(sm->log, "%s: %s", port_label(port).text, why);
	settings_request(sm, port, smp);
	field_set(smp->data, field, value);
}

static bool switch_if_due(struct sm *sm, struct port *port, struct smp *smp)
{
	enum MAD_FIELDS field;
	unsigned value;
	const char *why =
		port->number && settings_can_be_written(sm, port) ? choose_switch(sm, port, &field, &value) : nullptr;
	if (!why)
		return false;
	outages_request(sm, port, smp, why, field, value);
	smp->max_attempts = port->peer ? 1 : 0;
	smp->done = switched;
	return true;
}

const struct step switch_off_step = { "change the state of", .about_ports = true, .once_for_port = switch_if_due };
