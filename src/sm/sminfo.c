/* SMInfo on the wire: asking other SMs, commanding them, and answering theirs. */
#include "sm/engine.h"

static void fill(const struct sm *sm, uint8_t *data, uint64_t key)
{
	struct manager self = election_self(sm);
	memset(data, 0, IB_SMP_DATA_SIZE);
	field_set64(data, IB_SMINFO_GUID_F, sm->local_guid);
	field_set64(data, IB_SMINFO_KEY_F, key);
	field_set(data, IB_SMINFO_ACT_F, self.activity);
	field_set(data, IB_SMINFO_PRIO_F, self.priority);
	field_set(data, IB_SMINFO_STATE_F, self.state);
}

/* Whether the SM's own port, or its switch, is locked with these keys. */
static bool are_in_force(const struct sm *sm, const struct keys *keys)
{
	const struct node *local = sm->fabric->local, *next = local ? local->ports->neighbour : nullptr;
	return (local && local->progress->locked && local->progress->m_key == keys_m_key(keys, local->guid)) ||
	       (next && next->progress->locked && next->progress->m_key == keys_m_key(keys, next->guid));
}

/* A secret changes on one host after the other, so an earlier one counts from a peer, or while the fabric has it. */
const struct keys *sminfo_keys_proved(const struct sm *sm, uint64_t key, bool from_peer)
{
	for (const struct keys *keys = sm->ring.at; keys < sm->ring.at + sm->ring.count; keys++)
		if (key == keys->sm_key &&
		    (keys == sm->ring.at || (key != DEFAULT_KEY && (from_peer || are_in_force(sm, keys)))))
			return keys;
	return nullptr;
}

static void no_answer(struct sm *sm, struct node *node)
{
	bool was_master = node->manager.state == SM_MASTER;
	if (node->manager.answered &&
	    (!was_master || sm->now - node->progress->sm_heard >= (usec)sm->policy->sm.takeover_after.value)) {
		node->manager.answered = false;
		sm->round.due = true;
	}
	/* If its IsSM is gone, or a link on the way, there is no need to wait. */
	for (struct port *port = node->ports; port; port = port->node->progress->via)
		if (port == node->ports || node->guid == sm->election.master_guid)
			survey_port(sm, port);
}

static void answered(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (!(node_capabilities(node) & CAP_IS_SM))
		return;
	if (result == SMP_DEFERRED && !smp->background) {
		node->progress->needs |= NEED_SM_INFO;
		survey_later(sm, node);
	} else if (result != SMP_ANSWERED || field_get(answer, IB_SMINFO_STATE_F) > SM_MASTER) {
		no_answer(sm, node);
	} else {
		node->progress->sm_key = field_get64(answer, IB_SMINFO_KEY_F);
		election_heard(sm, node,
			       &(struct manager){
				       .answered = true,
				       .knows_key = sminfo_keys_proved(sm, node->progress->sm_key,
								       policy_peer(sm->policy, node->guid)),
				       .state = field_get(answer, IB_SMINFO_STATE_F),
				       .priority = field_get(answer, IB_SMINFO_PRIO_F),
				       .activity = field_get(answer, IB_SMINFO_ACT_F),
			       });
	}
}

void sminfo_ask(struct smp *smp)
{
	*smp = (struct smp){ smp->node, .attribute = UMAD_SM_ATTR_SM_INFO, .done = answered };
}

static void commanded(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	if (smp->modifier == SM_HANDOVER)
		election_handed_over(sm, smp->node, result == SMP_ANSWERED);
}

void sminfo_command(struct sm *sm, struct smp *smp, enum sm_command command)
{
	struct node *node = smp->node;
	*smp = (struct smp){ node,
			     .attribute = UMAD_SM_ATTR_SM_INFO,
			     .modifier = command,
			     .set = true,
			     .max_attempts = 4,
			     .done = commanded };
	/* It is shown only the key that it has shown. */
	fill(sm, smp->data, node->manager.knows_key ? node->progress->sm_key : DEFAULT_KEY);
}

/*
 * Who proves a key is shown the SM_Key that goes with it. Others see the default one: an OpenSM that saw none would
 * ignore this SM and make itself master.
 */
static uint64_t key_to_show(const struct sm *sm, const struct umad_smp *request)
{
	uint64_t offered = field_get64(request->data, IB_SMINFO_KEY_F);
	for (const struct keys *keys = sm->ring.at; keys < sm->ring.at + sm->ring.count; keys++) {
		uint64_t m_key = keys_m_key(keys, sm->local_guid);
		if ((m_key && m_key == be64toh(request->mkey)) || offered == keys->sm_key)
			return keys->sm_key;
	}
	return keys_m_key(sm->ring.at, sm->local_guid) ? DEFAULT_KEY : sm->ring.at->sm_key;
}

/* Returns whether the command applies in this state. */
static bool obey(struct sm *sm, enum sm_command command, uint64_t sender)
{
	struct election *election = &sm->election;
	enum sm_state state = election->state;
	if (command == SM_HANDOVER && state != SM_NOT_ACTIVE && !sm->stopping) {
		if (state == SM_STANDBY) {
			election->acknowledge_guid = sender;
			election_start_over(sm, SM_MASTER, "the master has handed over");
		}
		/* Otherwise the sender's new state shows at the next look, and what follows from it is done then. */
		struct node *node = fabric_by_guid(sm->fabric, sender);
		if (node && node_capabilities(node) & CAP_IS_SM)
			watch_chore(sm, node, CHORE_POLL_SM);
		if (state == SM_MASTER) /* the sender was a master too, and may have written anywhere */
			audit_soon(sm);
	} else if (command == SM_DISABLE && state == SM_STANDBY) {
		election_start_over(sm, SM_NOT_ACTIVE, "the master has disabled this SM");
	} else if ((command == SM_GO_STANDBY && state == SM_NOT_ACTIVE) ||
		   (command == SM_DISCOVER && state == SM_STANDBY)) {
		election_start_over(sm, command == SM_DISCOVER ? SM_DISCOVERING : SM_STANDBY,
				    "the master has asked for it");
	} else {
		return command == SM_ACKNOWLEDGE && state == SM_STANDBY;
	}
	return true;
}

static uint16_t take_command(struct sm *sm, const struct umad_smp *request)
{
	uint32_t command = be32toh(request->attr_mod);
	uint64_t sender = field_get64(request->data, IB_SMINFO_GUID_F);
	bool keyed = sm->ring.at->sm_key == DEFAULT_KEY ||
		     sminfo_keys_proved(sm, field_get64(request->data, IB_SMINFO_KEY_F), false);
	bool from_master = command == SM_ACKNOWLEDGE || field_get(request->data, IB_SMINFO_STATE_F) == SM_MASTER;
	/* The master that we follow may hand over without our key, which it may lack. The polls will show it. */
	if (!keyed && command == SM_HANDOVER && sm->election.state == SM_STANDBY && sender == sm->election.master_guid)
		return 0;
	if (keyed && from_master && command <= SM_DISCOVER && obey(sm, command, sender))
		return 0;
	log_request(sm->log, 0, "refused SMInfo command %u from 0x%016lx: %s", command, sender,
		    keyed ? "it does not apply now" : "wrong SM_Key");
	return UMAD_STATUS_INVALID_ATTR_VALUE;
}

/*
 * Whoever asks may be an SM that this one has missed: it started after its port was read, or it is in a subnet that
 * has just been cabled to this one, and has cleared the mark on the switch. That cable may have replaced another.
 */
static void look_at_asker(struct sm *sm, const struct umad_smp *request)
{
	struct port *way[MAX_HOPS];
	size_t count = 0;
	struct node *node = sm->fabric->local;
	for (unsigned hop = MIN(request->hop_cnt, MAX_HOPS); node && hop; hop--) {
		struct port *port = node_port(node, request->return_path[hop]);
		if (port)
			way[count++] = port;
		node = port ? port->neighbour : nullptr;
	}
	struct node *asker = node == sm->fabric->local ? nullptr : node;
	if (asker && node_capabilities(asker) & CAP_IS_SM)
		return;
	for (size_t i = 0; sm->mapped && i < count; i++) {
		progress_of(way[i])->read_due = true;
		traps_look_at(sm, way[i]->node);
	}
	if (asker)
		traps_look_at(sm, asker);
}

void sminfo_answer(struct sm *sm, const struct packet *packet)
{
	struct umad_smp mad = *(const struct umad_smp *)packet->bytes;
	bool directed = mad.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE, set = mad.method == UMAD_METHOD_SET;
	uint16_t status = 0;
	if (mad.base_version != UMAD_BASE_VERSION || mad.class_version != 1) {
		status = UMAD_STATUS_BAD_VERSION;
	} else if (be16toh(mad.attr_id) != UMAD_SM_ATTR_SM_INFO) {
		status = UMAD_STATUS_ATTR_NOT_SUPPORTED;
		log_request(sm->log, 0, "a %s of attribute 0x%04x came to this SM, which does not support it",
			    set ? "Set" : "Get", be16toh(mad.attr_id));
	} else if (!sm->local_guid) {
		status = UMAD_STATUS_BUSY;
	} else {
		status = set ? take_command(sm, &mad) : 0;
		fill(sm, mad.data, key_to_show(sm, &mad));
		if (directed)
			look_at_asker(sm, &mad);
	}
	/* The hop fields and both paths go back just as they came. */
	mad.method = UMAD_METHOD_GET_RESP;
	mad.status = htobe16(status | (directed ? UMAD_SMP_DIRECTION : 0));
	struct packet reply = { packet->address, &mad, .length = sizeof mad };
	if (directed)
		reply.address.lid = LID_PERMISSIVE;
	sm->io->send(sm->io, &reply);
}
