/* Taking links to Active, bouncing and disabling them, and putting nodes in service. */
#include "plan/links.h"
#include "sm/engine.h"

static bool end_is_fit(const struct sm *sm, const struct port *port)
{
	const struct node *node = port->node;
	const struct progress *progress = node->progress;
	if (port->disabled || progress->silent || !node->assigned.lid || port->state == LINK_DOWN)
		return false;
	if (node_is_switch(node) && (!node->lft.count || progress->mft_stale))
		return false;
	if (port_is_trunk(port) && progress->behind && multicast_uses(port))
		return false;
	return pkeys_are_safe(port) && settings_are_written(sm, port);
}

/* Both ends must have their keys, settings and tables before either is armed. */
static bool link_is_fit(const struct sm *sm, const struct port *port)
{
	return end_is_fit(sm, port) && (!port->peer || end_is_fit(sm, port->peer));
}

static void state_changed(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	/* A repeat of a change that worked is refused, so a refusal proves nothing. */
	if (result == SMP_REFUSED && smp->set) {
		smp_read_back(smp);
		return;
	}
	struct port *port = smp->port;
	enum link_state wanted = field_get(smp->data, IB_PORT_STATE_F);
	if (result == SMP_ANSWERED && settings_absorb(sm, smp, answer, port->state) && port->state < wanted) {
		smp->status = UMAD_STATUS_INVALID_ATTR_VALUE;
		result = SMP_REFUSED;
	}
	if (!round_succeeded(sm, smp, result)) {
		survey_port(sm, port);
		if (port->peer)
			survey_port(sm, port->peer);
	}
}

static bool may_advance(const struct sm *sm, const struct port *port, enum link_state to)
{
	if (port->peer && (progress_of(port)->read_due || progress_of(port->peer)->read_due))
		return false;
	if (to == LINK_ARMED)
		return link_is_fit(sm, port);
	if (!port->peer)
		return true;
	const struct port *host = node_is_switch(port->node) ? port->peer : port;
	bool vouched = port_is_trunk(port) || progress_of(host)->vouched_in == sm->round.serial;
	return port->peer->state >= LINK_ARMED && vouched && !port->disabled && pkeys_are_safe(port) &&
	       pkeys_are_safe(port->peer);
}

static bool next_change(struct sm *sm, struct node *node, struct smp *smp, bool edges, enum link_state to)
{
	while (node->progress->cursor < node_port_slots(node)) {
		struct port *port = &node->ports[node->progress->cursor++];
		bool is_edge = port->peer && !port_is_trunk(port);
		if (port->state != to - 1 || is_edge != edges || !port_has_link(port) || !may_advance(sm, port, to))
			continue;
		settings_request(sm, port, smp);
		field_set(smp->data, IB_PORT_STATE_F, to);
		smp->done = state_changed;
		return true;
	}
	return false;
}

static bool arm_trunk(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_change(sm, node, smp, false, LINK_ARMED);
}

static bool activate_trunk(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_change(sm, node, smp, false, LINK_ACTIVE);
}

static bool arm_edge(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_change(sm, node, smp, true, LINK_ARMED);
}

static bool activate_edge(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_change(sm, node, smp, true, LINK_ACTIVE);
}

/* Routes must not be sent over a trunk that did not come up: have them planned again first. */
static enum flow find_stuck_trunks(struct sm *sm)
{
	bool newly_stuck = false;
	each (id, sm->round.work) {
		struct node *node = node_by_id(sm, *id);
		for (unsigned i = 1; node->progress->thorough && i < node_port_slots(node); i++) {
			struct port *port = &node->ports[i];
			if (!port_is_trunk(port) || port->disabled)
				continue;
			bool stuck = port->state != LINK_ACTIVE || port->peer->state != LINK_ACTIVE;
			node->progress->behind |= stuck;
			if (stuck == progress_of(port)->stuck)
				continue;
			progress_of(port)->stuck = progress_of(port->peer)->stuck = stuck;
			sm->round.routes_due = sm->round.trees_due = true;
			newly_stuck |= stuck;
		}
	}
	return newly_stuck && sm->round.restarts++ < 2 ? FLOW_RESTART : FLOW_NEXT;
}

const struct step arm_trunks_step = { "arm", .switches_only = true, .about_ports = true, .next = arm_trunk };
const struct step activate_trunks_step = { "activate", .switches_only = true, .about_ports = true,
					   .next = activate_trunk, .leave = find_stuck_trunks };
const struct step arm_edges_step = { "arm", .about_ports = true, .next = arm_edge };
const struct step activate_edges_step = { "activate", .about_ports = true, .next = activate_edge };

static void vouched(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct port *port = smp->port;
	if (!round_succeeded(sm, smp, result))
		return;
	if (field_get64(answer, IB_NODE_PORT_GUID_F) == smp->node->guid) {
		progress_of(port)->vouched_in = sm->round.serial;
	} else {
		progress_of(port->peer)->verify_due = true;
		survey_port(sm, port->peer);
	}
}

/*
 * A cable may have been moved since its host was identified. Once the link is Armed, a move would send it back to
 * Init; so the host that answers now is the one that goes Active with these keys.
 */
static bool next_to_vouch(struct sm *, struct node *node, struct smp *smp)
{
	struct port *port = node->ports;
	if (node_is_switch(node) || node->progress->cursor++ || !port->peer ||
	    MIN(port->state, port->peer->state) != LINK_ARMED)
		return false;
	*smp = (struct smp){ node, port, UMAD_SM_ATTR_NODE_INFO, .done = vouched };
	return true;
}

const struct step vouch_step = { "identify", .next = next_to_vouch };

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

void states_note_disabled(struct sm *sm)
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
static void switched(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	if (result == SMP_REFUSED) {
		round_succeeded(sm, smp, result);
		return;
	}
	survey_port(sm, smp->port);
	sm->watch.poll_due = MIN(sm->watch.poll_due, sm->now + 100 * MILLISECOND);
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
	forget_disabled(sm, port);

	*field = IB_PORT_STATE_F;
	*value = LINK_DOWN;
	bool faces_switch = port->peer && node_is_switch(port->peer->node);
	if (port->state <= LINK_INIT || !port->peer || (port_is_end(port) && (faces_switch || on_the_way)))
		return nullptr;
	if (faces_switch && port->node->progress->hops > port->peer->node->progress->hops)
		return nullptr; /* the nearer end does it */
	return link_terms(sm->policy, port, sm->round.improve_links).bounce
		       ? "restarting its link, to change its MTU or VLs"
		       : nullptr;
}

static bool switch_port(struct sm *sm, struct port *port, struct smp *smp, const char *why, enum MAD_FIELDS field,
			unsigned value)
{
	log_event(sm->log, "%s: %s", port_label(port).text, why);
	settings_request(sm, port, smp);
	field_set(smp->data, field, value);
	smp->max_attempts = port->peer ? 1 : 0;
	smp->done = switched;
	return true;
}

static bool next_switch(struct sm *sm, struct node *node, struct smp *smp)
{
	while (node->progress->cursor < node_port_slots(node)) {
		struct port *port = &node->ports[node->progress->cursor++];
		enum MAD_FIELDS field;
		unsigned value;
		const char *why = port->number && settings_can_be_written(sm, port)
					  ? choose_switch(sm, port, &field, &value)
					  : nullptr;
		if (why)
			return switch_port(sm, port, smp, why, field, value);
	}
	return false;
}

/*
 * Whatever is at the far end of a silent link still has the keys that it was last given. It gets a second chance to
 * answer, but not if others are about to gain keys that it may share.
 */
static bool next_to_fence(struct sm *sm, struct node *node, struct smp *smp)
{
	while (node->progress->cursor < node->port_count) {
		struct port *port = &node->ports[++node->progress->cursor];
		if (!port->silent || port->peer || port->state <= LINK_INIT || !policy_isolates(sm->policy))
			continue;
		if (progress_of(port)->backoff.failures > 1 || pkeys_are_coming(sm))
			return switch_port(sm, port, smp,
					   "taking it out of service, since its far end cannot be configured",
					   IB_PORT_STATE_F, LINK_DOWN);
		node->progress->behind = true;
	}
	return false;
}

const struct step switch_off_step = { "change the state of", .about_ports = true, .next = next_switch };
const struct step fence_step = { "change the state of", .switches_only = true, .about_ports = true,
				 .next = next_to_fence };

static void open_sa(struct sm *sm)
{
	sm->sa_open = true;
}

static bool put_in_service(struct sm *sm, struct node *node, struct smp *)
{
	const struct port *port = node->ports;
	bool linked = node_is_switch(node)
			      ? node->lft.count
			      : port->state == LINK_ACTIVE && port->peer && port->peer->state == LINK_ACTIVE;
	bool ready = linked && node->assigned.lid && node->assigned.lid == field_get(port->info, IB_PORT_LID_F);
	node->progress->behind |= !ready && node->assigned.lid && !port->disabled;
	if (ready && !node->serving) {
		node->serving = node->must_rejoin = true;
		sa_node_ready(sm->sa, node);
		/* A host that named itself since it was read had no SM to tell. */
		if (node->assigned.name_is_placeholder && !node_is_switch(node)) {
			node->progress->self_hint.allowed = sm->now + SECOND;
			traps_look_at(sm, node);
		}
	}
	return false;
}

const struct step serve_step = { .enter = open_sa, .next = put_in_service };
