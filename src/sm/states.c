/* Taking links to Active, and putting nodes in service. */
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
	if (port->peer && (progress_of(port)->read_due || progress_of(port->peer)->read_due || fences_bar(sm, port)))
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

static bool advance(struct sm *sm, struct port *port, struct smp *smp)
{
	const struct step *step = sm->round.step;
	enum link_state to = step == &arm_trunks_step || step == &arm_edges_step ? LINK_ARMED : LINK_ACTIVE;
	bool is_edge = port->peer && !port_is_trunk(port);
	if (port->state != to - 1 || is_edge == step->switches_only || !port_has_link(port) ||
	    !may_advance(sm, port, to))
		return false;
	settings_request(sm, port, smp);
	field_set(smp->data, IB_PORT_STATE_F, to);
	smp->done = state_changed;
	return true;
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
			bool stuck = link_state_of(port) != LINK_ACTIVE;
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

const struct step arm_trunks_step = { "arm", .switches_only = true, .about_ports = true,
				      .enter = fences_find_quarantine, .once_for_port = advance };
const struct step activate_trunks_step = { "activate", .switches_only = true, .about_ports = true,
					   .once_for_port = advance, .leave = find_stuck_trunks };
const struct step arm_edges_step = { "arm", .about_ports = true, .once_for_port = advance };
const struct step activate_edges_step = { "activate", .about_ports = true, .once_for_port = advance };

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
	if (node_is_switch(node) || node->progress->cursor++ || link_state_of(port) != LINK_ARMED)
		return false;
	*smp = (struct smp){ node, port, UMAD_SM_ATTR_NODE_INFO, .done = vouched };
	return true;
}

const struct step vouch_step = { "identify", .next = next_to_vouch };

static void open_sa(struct sm *sm)
{
	sm->sa_open = true;
}

static bool put_in_service(struct sm *sm, struct node *node, struct smp *)
{
	const struct port *port = node->ports;
	bool linked = node_is_switch(node) ? node->lft.count : link_state_of(port) == LINK_ACTIVE;
	bool ready = linked && node->assigned.lid && node->assigned.lid == node_held_lid(node);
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
