/* What is cabled to what: probes, links that come and go, and duplicate GUIDs. */
#include "sm/engine.h"

#include <inttypes.h>

/* A link that goes down this often is kept out of the routes until it has been steady for a while. */
constexpr unsigned FLAPS = 5;
constexpr usec FLAP_PERIOD = 30 * SECOND;
constexpr usec FLAP_HOLD = 10 * SECOND;

static void note_recabling(struct sm *sm, const struct port *port)
{
	sm->round.routes_due = sm->round.trees_due = true;
	/* Selectors go by cable too, and so does whether a drain would cut something off. */
	sm->round.plan_due |= !port_is_trunk(port) || sm->policy->links.drain.count || sm->policy->links.disable.count;
}

static void count_flap(struct sm *sm, struct port *port)
{
	struct port_progress *progress = progress_of(port);
	bool flapping = progress->flapping_until > sm->now;
	if (!progress->flaps || sm->now - progress->first_flap > FLAP_PERIOD) {
		progress->first_flap = sm->now;
		progress->flaps = 0;
	}
	progress->flaps += progress->flaps < FLAPS;
	if (progress->flaps < FLAPS && !flapping)
		return;
	if (!flapping && node_is_switch(port->node))
		log_event(sm->log, "%s is flapping; routes avoid it until it is steady", port_label(port).text);
	progress->flapping_until = sm->now + FLAP_HOLD;
	watch_remind(sm, port->node, progress->flapping_until);
}

static void uncable(struct sm *sm, struct port *port)
{
	struct port *peer = port->peer;
	if (!peer)
		return;
	note_recabling(sm, port);
	if ((port_is_trunk(port) || port->node == sm->fabric->local) && port->state != LINK_DOWN) {
		progress_of(port)->last_peer = peer->node->guid;
		progress_of(port)->last_peer_port = peer->number;
		progress_of(port)->last_peer_in = sm->round.survey;
	}
	ways_link_lost(sm, port);
	ways_link_lost(sm, peer);
	port_disconnect(port);
	survey_port(sm, peer);
}

void cables_look_again(struct sm *sm, struct port *port)
{
	uncable(sm, port);
	progress_of(port)->probed_in = 0;
	survey_port(sm, port);
}

/* A link that has been down may have lost all that was written to its ports. */
static void distrust(struct sm *sm, struct port *port)
{
	struct port_progress *progress = progress_of(port);
	progress->settings_written = progress->qos_written = progress->mtu_written = 0;
	progress->enforcing = progress->stuck = false;
	progress->keys_known = false;
	progress->keys_stale = true;
	port->node->progress->barred = 0;
	round_touch(sm, port->node);
}

static void leave_out(struct sm *sm, struct port *port, enum far_fault fault, const char *detail)
{
	if (!port->left_out || (fault == FAR_DUPLICATE && port->left_out != fault))
		log_event(sm->log, "%s is up, but %s%s; it is left out, and will be tried again", port_label(port).text,
			  far_fault_text(fault), detail);
	port->left_out = fault;
	watch_back_off(sm, port->node, &progress_of(port)->backoff);
	if (port->state > LINK_INIT)
		round_touch(sm, port->node);
}

void cables_port_failed(struct sm *sm, struct port *port, enum far_fault fault)
{
	leave_out(sm, port, fault, "");
}

void cables_port_read(struct sm *sm, struct port *port, enum link_state before)
{
	struct port_progress *progress = progress_of(port);
	bool restarted = port->state == LINK_DOWN || (port->state == LINK_INIT && before > LINK_INIT);
	if (port->peer && restarted) {
		if (sm->mapped)
			log_event(sm->log, "link down: %s to %s", port_label(port).text, port_label(port->peer).text);
		for (struct port *end = port; end; end = end == port ? port->peer : nullptr) {
			count_flap(sm, end);
			end->node->serving &= node_is_switch(end->node);
		}
		uncable(sm, port);
	}
	progress->answered = true;
	bool verify = progress->verify_due;
	progress->verify_due = false;
	if (port->state == LINK_DOWN) {
		progress->probe_due = progress->contested = false;
		port->left_out = FAR_FINE;
		progress->backoff = (struct backoff){};
	} else if (!node_is_switch(port->node) && port->node != sm->fabric->local) {
		return; /* no route goes on through an adapter */
	} else if (progress->probed_in != sm->round.survey) {
		/* A port in Init may have been recabled without a trace. */
		progress->probe_due |= port->peer ? verify || port->state == LINK_INIT : !port->left_out || restarted;
	} else if (!port->peer && !(port->left_out && progress->backoff.due) && !progress->contested &&
		   !smp_pending(port->node, UMAD_SM_ATTR_NODE_INFO, port)) {
		cables_port_failed(sm, port, port->left_out ?: FAR_DOWN); /* this survey has had its one probe */
	}
}

/*
 * A cable on the way that moved without being seen down may have led SMPs to the wrong nodes. The two at its old and
 * new ends are read again at once, and any others by an audit.
 */
static void check_for_a_move(struct sm *sm, const struct port *port)
{
	const struct port_progress *notes = progress_of(port);
	if (notes->last_peer_in != sm->round.survey ||
	    (notes->last_peer == port->neighbour->guid && notes->last_peer_port == port->peer->number))
		return;
	struct node *former = fabric_by_guid(sm->fabric, notes->last_peer);
	if (former)
		survey_all_of(sm, former);
	survey_all_of(sm, port->neighbour);
	audit_soon(sm);
}

static void cable(struct sm *sm, struct port *port, struct port *far, bool is_new)
{
	struct node *node = far->node;
	bool changed = port->peer != far;
	if (changed) {
		uncable(sm, port);
		uncable(sm, far);
		port_connect(port, far);
		note_recabling(sm, port);
		const struct progress *near = port->node->progress;
		if (!near->reachable || near->way.hops == MAX_HOPS ||
		    sm->round.ways_stale) /* since the probe was sent */
			sm->round.links_lost = sm->round.ways_stale = true;
		else if (!node->progress->reachable)
			ways_extend(port, node);
		/* What the far end showed before this link trained is no sign of a second fall. */
		if (port->state == LINK_INIT && far->state > LINK_INIT)
			far->state = LINK_DOWN;
		sm->round.ways_stale |= !is_new && node_is_switch(node) && node->progress->via == port;
	}
	for (struct port *end = port; end; end = end == port ? far : nullptr) {
		struct port_progress *progress = progress_of(end);
		progress->probed_in = sm->round.survey;
		progress->probe_due = progress->contested = progress->unheard = false;
		if (node->progress->surveyed)
			progress->backoff = (struct backoff){};
		if (changed) {
			distrust(sm, end);
			check_for_a_move(sm, end);
		}
	}
	if (changed && node->progress->surveyed) {
		if (sm->mapped)
			log_event(sm->log, "link up: %s to %s", port_label(port).text, port_label(far).text);
		port->left_out = far->left_out = FAR_FINE;
		watch_node_answers(sm, node);
		survey_port(sm, far);
		survey_node(sm, node, node_is_switch(node) ? NEED_SWITCH_INFO : NEED_DESCRIPTION);
		/* Either switch may have restarted, or had another master. */
		if (port_is_trunk(port) && node->serving)
			survey_port(sm, node->ports);
		if (port_is_trunk(port) && port->node->serving) {
			survey_node(sm, port->node, NEED_SWITCH_INFO);
			survey_port(sm, port->node->ports);
		}
	} else if (changed && far->state == LINK_DOWN) {
		survey_port(sm, far);
	}
}

/* Two switches with one GUID would otherwise be taken for one, with some cables of each. */
static void doubt(struct sm *sm, struct node *node)
{
	node->progress->doubted = true;
	each_port (port, node) {
		if (port->number && port->state > LINK_DOWN) {
			progress_of(port)->probe_due = true;
			smp_wake(sm, node);
		}
	}
}

/* A known GUID in a new place is a moved cable or a duplicate. A second look at the old place tells which. */
static void contest(struct sm *sm, struct port *port, struct node *node, struct port *rival)
{
	uncable(sm, port);
	if (!progress_of(port)->contested && !port->left_out) {
		progress_of(port)->contested = sm->round.contests = true;
		if (rival) {
			progress_of(rival)->verify_due = true;
			progress_of(rival)->probed_in = 0;
			survey_port(sm, rival);
		}
		return;
	}
	progress_of(port)->contested = false;
	if (rival && rival->node->progress->silent) /* then only the node itself can tell whether it is still there */
		watch_chore(sm, node, CHORE_CHECK);
	else if (node_is_switch(node) && !node->progress->doubted)
		doubt(sm, node);
	scoped char *detail = text_format(", 0x%016" PRIx64 ", which is also at %s", node->guid,
					  rival ? port_label(rival).text : "the SM's own port");
	leave_out(sm, port, FAR_DUPLICATE, detail);
}

static bool is_same_device(const struct node *node, const uint8_t *info)
{
	return node->type == field_get(info, IB_NODE_TYPE_F) && node->port_count == field_get(info, IB_NODE_NPORTS_F) &&
	       node->node_guid == field_get64(info, IB_NODE_GUID_F);
}

/* It has new firmware, or is the other of two twins, so its limits may differ from those that were read. */
static void meet_anew(struct sm *sm, struct node *node, const uint8_t *info)
{
	memcpy(node->node_info, info, NODE_INFO_SIZE);
	survey_doubt_speeds(node);
	free(node->ports->pkeys);
	node->ports->pkeys = nullptr;
	sm->round.plan_due = true;
	survey_all_of(sm, node);
}

static void meet_again(struct sm *sm, struct port *port, struct node *node, const uint8_t *info)
{
	unsigned entry = field_get(info, IB_NODE_LOCAL_PORT_F);
	struct port *far = entry && is_same_device(node, info) ? node_port(node, entry) : nullptr;
	/* Only a doubted switch's own probes say where its cables lead. For a loopback cable, it takes both ends'. */
	bool is_unconfirmed = far && node->progress->doubted && node->progress->reachable && far->peer != port &&
			      !(node == port->node && far->left_out == FAR_DUPLICATE);
	if (!far || far == port || is_unconfirmed) {
		contest(sm, port, node, node->progress->via);
		return;
	}
	struct port *rival = far->peer == port ? nullptr : far->peer;
	/* A host that is in service has a better claim than one that has just appeared. */
	bool outranks = rival && !node_is_switch(node) && port->state == LINK_ACTIVE && rival->state == LINK_INIT &&
			node != sm->fabric->local;
	bool is_rival_gone = rival && (!rival->node->progress->reachable ||
				       (rival->node->progress->silent && node->progress->silent));
	if (rival && !outranks && !port->node->progress->doubted && !is_rival_gone) {
		contest(sm, port, node, rival);
		return;
	}
	if (rival)
		progress_of(rival)->probed_in = 0;
	if (outranks || field_get(info, IB_NODE_PARTITION_CAP_F) != port_pkey_room(node->ports))
		meet_anew(sm, node, info);
	cable(sm, port, far, false);
}

/* The far end may be dead, or only the cable. It is the cable if, between two probes, that switch answers otherwise. */
static void probe_of_cable_failed(struct sm *sm, struct port *port)
{
	struct progress *far = port->neighbour->progress;
	struct port_progress *notes = progress_of(port);
	if (!port_is_trunk(port) || far->silent) {
		notes->unheard = false;
		watch_chore(sm, port->neighbour, CHORE_CHECK);
	} else if (notes->unheard && progress_of(port->peer)->answered) {
		cables_port_failed(sm, port, FAR_SILENT);
		cables_port_failed(sm, port->peer, FAR_SILENT);
		uncable(sm, port);
	} else {
		if (notes->unheard) /* no survey waits for the far port without end */
			survey_later(sm, port->node);
		notes->unheard = notes->verify_due = true;
		notes->probed_in = 0;
		progress_of(port->peer)->answered = false;
		survey_port(sm, port->peer);
		survey_port(sm, port);
	}
}

static void probed(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct port *port = smp->port;
	if (result == SMP_DEFERRED) {
		progress_of(port)->probe_due = true;
		if (port->node->progress->reachable)
			survey_later(sm, port->node);
		return;
	}
	if (port->state == LINK_DOWN)
		return;
	if (result != SMP_ANSWERED) {
		if (port->peer)
			probe_of_cable_failed(sm, port);
		else
			cables_port_failed(sm, port, FAR_SILENT);
		return;
	}
	struct node *node = fabric_by_guid(sm->fabric, field_get64(answer, IB_NODE_PORT_GUID_F));
	if (node) {
		meet_again(sm, port, node, answer);
	} else if (field_get(answer, IB_NODE_LOCAL_PORT_F) && (node = nodes_add(sm, answer))) {
		if (smp->m_key)
			node->progress->m_key = smp->m_key;
		cable(sm, port, node_port(node, field_get(answer, IB_NODE_LOCAL_PORT_F)), true);
	} else {
		uncable(sm, port);
		cables_port_failed(sm, port, FAR_INVALID);
	}
}

void cables_probe(struct port *port, struct smp *smp)
{
	*smp = (struct smp){ port->node, port, UMAD_SM_ATTR_NODE_INFO, .probe = true, .done = probed };
}

bool cables_may_probe(struct sm *sm, struct port *port)
{
	progress_of(port)->probe_due = false;
	progress_of(port)->probed_in = sm->round.survey;
	if (port->node->progress->way.hops < MAX_HOPS)
		return true;
	if (!port->peer)
		cables_port_failed(sm, port, FAR_TOO_DISTANT);
	return false;
}

bool cables_probe_contested(struct sm *sm)
{
	bool any = false;
	sm->round.contests = false;
	each_node (node, sm->fabric) {
		each_port (port, node) {
			if (progress_of(port)->contested) {
				progress_of(port)->probe_due = any = true;
				smp_wake(sm, node);
			}
		}
	}
	return any;
}
