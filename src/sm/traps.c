/* Traps. Any host can send any, so one is only a hint to go and look, at a bounded rate. */
#include "sm/engine.h"

constexpr usec LOOK_INTERVAL = 20 * MILLISECOND; /* at one switch's ports */
constexpr usec REREAD_INTERVAL = 500 * MILLISECOND; /* of one end port and its name */

static const struct trap {
	uint16_t number;
	const char *meaning;
	uint8_t port_at, lid_at; /* where the notice has the port concerned, and the offender's LID */
} logged[] = {
	{ UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP, "too many link errors", .port_at = 14 },
	{ UMAD_SM_BUFFER_OVERRUN_THRESHOLD_TRAP, "too many buffer overruns", .port_at = 14 },
	{ UMAD_SM_WATCHDOG_TIMER_EXPIRED_TRAP, "stalled flow control", .port_at = 14 },
	{ UMAD_SM_BAD_MKEY_TRAP, "a wrong M_Key", .lid_at = 12 },
	{ UMAD_SM_BAD_PKEY_TRAP, "a packet with a wrong P_Key", .lid_at = 12 },
	{ UMAD_SM_BAD_QKEY_TRAP, "a packet with a wrong Q_Key", .lid_at = 12 },
	{ UMAD_SM_BAD_SWITCH_PKEY_TRAP, "a packet with a wrong P_Key", .port_at = 60, .lid_at = 12 },
};

static void log_trap(struct sm *sm, const struct node *issuer, unsigned number, const uint8_t *notice)
{
	for (const struct trap *trap = logged; trap < logged + countof(logged); trap++) {
		if (trap->number != number)
			continue;
		const struct node *offender =
			trap->lid_at ? fabric_by_lid(sm->fabric, notice[trap->lid_at] << 8 | notice[trap->lid_at + 1])
				     : nullptr;
		log_request(sm->log, issuer->guid, "%s reports %s%s%s%s (trap %u)", node_label(issuer).text,
			    trap->meaning, trap->port_at ? label_format(" on port %u", notice[trap->port_at]).text : "",
			    offender ? " from " : "", offender ? node_label(offender).text : "", number);
	}
}

static void repress(struct sm *sm, const struct packet *packet, const struct node *issuer)
{
	/* Without the right key it would only cause another trap. The sender will repeat this one. */
	if (!issuer && keys_m_key(sm->ring.at, sm->local_guid))
		return;
	struct umad_smp mad = *(const struct umad_smp *)packet->bytes;
	mad.method = UMAD_METHOD_TRAP_REPRESS;
	mad.mkey = htobe64(issuer ? issuer->progress->m_key : 0);
	struct packet reply = { packet->address, &mad, .length = sizeof mad };
	if (!reply.address.lid && issuer)
		reply.address.lid = htobe16(issuer->assigned.lid);
	/* Nor may a key go to a LID that its owner does not hold yet. */
	if (!mad.mkey || issuer->serving)
		sm->io->send(sm->io, &reply);
}

static void look_soon(struct sm *sm, struct node *node, struct hint *hint, usec interval)
{
	if (hint->due)
		return;
	hint->due = MAX(sm->now, hint->allowed);
	hint->allowed = hint->due + interval;
	watch_remind(sm, node, hint->due);
}

void traps_look_at(struct sm *sm, struct node *node)
{
	look_soon(sm, node, &node->progress->self_hint, REREAD_INTERVAL);
}

void traps_receive(struct sm *sm, const struct packet *packet)
{
	const struct umad_smp *mad = packet->bytes;
	unsigned lid = be16toh(packet->address.lid), number = field_get(mad->data, IB_NOTICE_TRAP_NUMBER_F);
	if (mad->mgmt_class != UMAD_CLASS_SUBN_LID_ROUTED || be16toh(mad->attr_id) != UMAD_ATTR_NOTICE)
		return;
	struct node *issuer = lid ? fabric_by_lid(sm->fabric, lid) : sm->fabric->local;
	sm->counters.traps++;
	repress(sm, packet, issuer);
	if (!issuer || sm->election.state != SM_MASTER)
		return;
	if (field_get(mad->data, IB_NOTICE_IS_GENERIC_F)) {
		bool local_change = number == UMAD_SM_LOCAL_CHANGES_TRAP || number == UMAD_SM_SYS_IMG_GUID_CHANGED_TRAP;
		if (number == UMAD_SM_LINK_STATE_CHANGED_TRAP && node_is_switch(issuer))
			look_soon(sm, issuer, &issuer->progress->ports_hint, LOOK_INTERVAL);
		else if (local_change)
			traps_look_at(sm, issuer);
		else
			log_trap(sm, issuer, number, mad->data);
	}
	if (sm->sa_open)
		sa_forward_trap(sm->sa, issuer, mad->data);
}
