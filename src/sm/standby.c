/* What a standby does while it waits: watch the master, and learn its MLIDs so that a takeover moves none. */
#include "base/bits.h"
#include "sm/engine.h"

#include <infiniband/umad_sa_mcm.h>

constexpr usec POLL_INTERVAL = 500 * MILLISECOND;
constexpr usec SUCCESSOR_WAIT = 1500 * MILLISECOND; /* for a better standby to notice that the master is gone */
constexpr usec NUDGE_INTERVAL = 6 * SECOND; /* OpenSM ignores a trap that comes more often than every 5 s */

static ib_mad_addr_t address_of(const struct node *master)
{
	return (ib_mad_addr_t){ .lid = htobe16(node_held_lid(master)) };
}

/* Trap 144 has the master look at our priority again. */
static void nudge(struct sm *sm, const struct node *master)
{
	enum { INFORMATIONAL = 4, OTHER_CHANGES = 15, FLAGS_LOW = 21, PRIORITY_CHANGED = 8 };
	const struct node *local = sm->fabric->local;
	unsigned lid = node_held_lid(local);
	struct umad_smp trap = {
		UMAD_BASE_VERSION,
		UMAD_CLASS_SUBN_LID_ROUTED,
		1,
		UMAD_METHOD_TRAP,
		.tid = htobe64(++sm->election.tid),
		.attr_id = htobe16(UMAD_ATTR_NOTICE),
		.data = { [OTHER_CHANGES] = 1, [FLAGS_LOW] = PRIORITY_CHANGED },
	};
	field_set(trap.data, IB_NOTICE_IS_GENERIC_F, 1);
	field_set(trap.data, IB_NOTICE_TYPE_F, INFORMATIONAL);
	field_set(trap.data, IB_NOTICE_PRODUCER_F, local->type);
	field_set(trap.data, IB_NOTICE_TRAP_NUMBER_F, UMAD_SM_LOCAL_CHANGES_TRAP);
	field_set(trap.data, IB_NOTICE_ISSUER_LID_F, lid);
	field_set(trap.data, IB_NOTICE_DATA_144_LID_F, lid);
	field_set(trap.data, IB_NOTICE_DATA_144_CAPMASK_F, node_capabilities(local));
	sm->io->send(sm->io, &(struct packet){ address_of(master), &trap, .length = sizeof trap });
}

static void ask_for_groups(struct sm *sm, const struct node *master)
{
	struct umad_sa_packet request = {
		.mad_hdr = { UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_SA_METHOD_GET_TABLE,
			     .tid = htobe64(sm->election.groups_tid = ++sm->election.tid),
			     .attr_id = htobe16(UMAD_SA_ATTR_MCMEMBER_REC) },
	};
	/*
	 * Asked with the key and an empty PortGID, a policysmd lists every group once, and OpenSM none. Then the plain
	 * query still shows those of our own partitions. A master that does not share our key must not learn it.
	 */
	const struct keys *keys =
		sminfo_keys_proved(sm, master->progress->sm_key, policy_peer(sm->policy, master->guid));
	if (keys && !sm->election.ask_plainly) {
		request.comp_mask = htobe64(UMAD_SA_MCM_COMP_MASK_PORT_GID);
		memcpy(request.sm_key, &(uint64_t){ htobe64(keys->sa_key) }, sizeof request.sm_key);
	}
	struct packet packet = { address_of(master), &request, .length = sizeof request, .timeout_ms = 1000 };
	packet.address.qpn = htobe32(1);
	packet.address.qkey = htobe32(UMAD_QKEY);
	const struct port *own = sm->fabric->local->ports;
	int index = port_key_index(own, port_key(own, PKEY_DEFAULT));
	packet.address.sl = field_get(own->info, IB_PORT_SMSL_F);
	packet.address.pkey_index = MAX(index, 0);
	sm->io->send(sm->io, &packet);
}

void standby_receive(struct sm *sm, const struct packet *packet)
{
	constexpr size_t HEADER = offsetof(struct umad_sa_packet, data);
	const struct umad_sa_packet *answer = packet->bytes;
	const struct node *master = election_master(sm);
	size_t stride = 8 * be16toh(answer->attr_offset);
	if (!master || packet->timed_out || answer->mad_hdr.method != UMAD_SA_METHOD_GET_TABLE_RESP ||
	    answer->mad_hdr.status || (uint32_t)be64toh(answer->mad_hdr.tid) != sm->election.groups_tid ||
	    packet->address.lid != address_of(master).lid)
		return;
	if (stride < sizeof(struct umad_sa_mcmember_record) || packet->length < HEADER + stride) {
		sm->election.ask_plainly = !sm->election.ask_plainly;
		return;
	}
	typeof(sm->ledger->groups) known = sm->ledger->groups, *groups = &sm->ledger->groups;
	*groups = (typeof(known)){};
	uint64_t listed[BIT_WORDS(MLID_MAX + 1 - MLID_FIRST)] = {};
	for (size_t at = HEADER; at + stride <= packet->length; at += stride) {
		const struct umad_sa_mcmember_record *record = (const void *)((const char *)packet->bytes + at);
		struct ledger_group group = { gid_at(record->mgid), be16toh(record->mlid) };
		if (group.mlid < MLID_FIRST || group.mlid > MLID_MAX)
			continue;
		struct gid key;
		if (mcast_share_key(sm->policy, group.mgid, &key) && !bit_test(listed, group.mlid - MLID_FIRST))
			vec_push(groups, (struct ledger_group){ key, group.mlid });
		bit_set(listed, group.mlid - MLID_FIRST);
		vec_push(groups, group);
	}
	/* A long table is fetched less often. */
	sm->election.groups_due = sm->now + POLL_INTERVAL + (usec)groups->count * MILLISECOND;
	/* A new master does not list a group until a member has rejoined it. */
	each (group, known)
		if (!bit_test(listed, group->mlid - MLID_FIRST)) {
			bit_set(listed, group->mlid - MLID_FIRST);
			vec_push(groups, *group);
		}
	sm->ledger->dirty |= groups->count != known.count ||
			     (known.count && memcmp(groups->at, known.at, known.count * sizeof *known.at) != 0);
	vec_free(&known);
}

usec standby_run(struct sm *sm)
{
	struct election *election = &sm->election;
	if (sm->now < election->poll_due)
		return election->poll_due;
	election->poll_due = sm->now + POLL_INTERVAL;
	struct node *master = election_master(sm);
	if (!master)
		return election->poll_due;
	usec limit = sm->policy->sm.takeover_after.value;
	bool idle = master->manager.answered && master->manager.state != SM_MASTER &&
		    master->manager.state != SM_DISCOVERING;
	/* Two that follow each other must not give up together, or both would become master. */
	bool is_mistaken = idle && !election_outranks(sm, master);
	if (is_mistaken || sm->now - election->heard_master >= (idle ? SUCCESSOR_WAIT : limit)) {
		election_start_over(sm, SM_DISCOVERING,
				    sm->now - election->heard >= limit
					    ? "the master has been silent for too long"
					    : "the SM that this one followed is not the master");
		election->impatient = !is_mistaken;
		return sm->now;
	}
	watch_chore(sm, master, CHORE_POLL_SM);
	if (master->manager.state != SM_MASTER || sm->now - election->heard > 2 * POLL_INTERVAL)
		return election->poll_due;
	/* Its port may have been read before it gave out LIDs. */
	unsigned lid = node_master_lid(sm->fabric->local);
	if (lid != be16toh(address_of(master).lid)) {
		survey_port(sm, master->ports);
		survey_all_of(sm, sm->fabric->local);
		return election->poll_due;
	}
	if (!lid)
		return election->poll_due;
	if (!election_outranks(sm, master) && sm->now >= election->nudge_due) {
		election->nudge_due = sm->now + NUDGE_INTERVAL;
		nudge(sm, master);
	}
	if (sm->now >= election->groups_due) {
		election->groups_due = sm->now + 2 * SECOND;
		ask_for_groups(sm, master);
	}
	return election->poll_due;
}
