#include "support/groups.h"

#include <setjmp.h>

#include <cmocka.h>

static void plan_again(struct rig *rig)
{
	struct plan *previous = rig->plan;
	rig->plan = plan_build(
		&(struct plan_inputs){ .fabric = rig->fabric, .policy = rig->policy, .ledger = rig->ledger });
	plan_install(rig->plan, rig->fabric, rig->ledger);
	mcast_install(rig->mcast, rig->policy);
	if (previous)
		plan_free(previous);
}

/* As the engine would have written them. */
static void write_keys(struct rig *rig)
{
	each (slot, rig->fabric->nodes) {
		struct node *node = *slot;
		if (!node)
			continue;
		field_set(node->ports->info, IB_PORT_LID_F, node->assigned.lid);
		for (size_t i = 0; i < SHAPE_END_PKEYS; i++)
			node->ports->pkeys[i] = i < node->assigned.keys.count ? node->assigned.keys.at[i] : 0;
	}
}

void rig_install(struct rig *rig, struct policy *policy)
{
	struct policy *previous = policy ? rig->policy : nullptr;
	rig->policy = policy ? policy : rig->policy;
	plan_again(rig);
	write_keys(rig);
	if (previous)
		policy_free(previous);
}

struct rig rig_new(struct fabric *fabric, struct policy *policy)
{
	struct rig rig = { .fabric = fabric, .ledger = ledger_new(), .seed = 1 };
	rig.mcast = mcast_new(fabric, rig.ledger, nullptr);
	mcast_adopt(rig.mcast, 0);
	rig_install(&rig, policy);
	return rig;
}

void rig_restart(struct rig *rig, struct policy *policy)
{
	mcast_free(rig->mcast);
	each (node, rig->fabric->switches)
		each (block, (*node)->mft)
			if (*block)
				memset((*block)->planned, 0, sizeof(*block)->planned);
	each (node, rig->fabric->switches)
		fabric_touch(rig->fabric, *node);
	rig->mcast = mcast_new(rig->fabric, rig->ledger, nullptr);
	mcast_adopt(rig->mcast, 0);
	rig_install(rig, policy);
}

void rig_take_over(struct rig *rig, bool remembers, struct policy *policy)
{
	mcast_remember(rig->mcast);
	if (!remembers)
		rig->ledger->groups.count = 0;
	rig_restart(rig, policy);
}

void rig_remove(struct rig *rig, struct node *node)
{
	mcast_node_gone(rig->mcast, node);
	fabric_remove(rig->fabric, node);
	mcast_topology_changed(rig->mcast);
}

void rig_free(struct rig *rig)
{
	mcast_free(rig->mcast);
	plan_free(rig->plan);
	ledger_free(rig->ledger);
	fabric_free(rig->fabric);
	policy_free(rig->policy);
}

static struct gid gid_of(const char *text)
{
	struct gid gid;
	assert_true(gid_parse(text, &gid));
	return gid;
}

struct join_request rig_request(const struct rig *rig, struct node *port, const char *mgid, uint16_t pkey)
{
	struct join_request request = { port, port, CREATE_MASK, mcast_record_for(rig->mcast, gid_of(mgid), pkey) };
	memcpy(request.record.portgid, gid_make(LINK_LOCAL_PREFIX, port->guid).bytes, sizeof(struct gid));
	umad_sa_mcm_set_join_state(&request.record, UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER);
	return request;
}

unsigned rig_join(struct rig *rig, struct node *port, const char *mgid, uint16_t pkey)
{
	struct join_request request = rig_request(rig, port, mgid, pkey);
	struct join_verdict foreseen = mcast_judge(rig->mcast, &request), verdict = mcast_join(rig->mcast, &request);
	assert_string_equal(verdict.reason, "");
	assert_memory_equal(&foreseen.reply, &verdict.reply, sizeof verdict.reply);
	assert_int_equal(verdict.reply.mlid, rig_group(rig, mgid)->record.mlid);
	return be16toh(verdict.reply.mlid);
}

void rig_leave(struct rig *rig, struct node *port, const char *mgid)
{
	struct join_request request = rig_request(rig, port, mgid, 0);
	request.mask = JOIN_MASK;
	assert_string_equal(mcast_leave(rig->mcast, &request).reason, "");
}

const struct group *rig_group(const struct rig *rig, const char *mgid)
{
	return mcast_find(rig->mcast, gid_of(mgid));
}

static bool holds(const struct node *node, unsigned index, unsigned port)
{
	const struct mft_block *block = node_mft_find(node, index / MFT_BLOCK, port / MFT_PORTS);
	return block && block->held[index % MFT_BLOCK] >> port % MFT_PORTS & 1;
}

/* A switch sends a packet out of every port in its mask but the one that it came by. */
static void forward(const struct port *entry, unsigned index, size_t hops_left, unsigned *copies)
{
	assert_true(hops_left);
	each_port (port, entry->node) {
		if (port == entry || !holds(entry->node, index, port->number))
			continue;
		if (port_is_trunk(port))
			forward(port->peer, index, hops_left - 1, copies);
		else if (port->peer || !port->number)
			copies[port->peer ? port->peer->node->id : port->node->id]++;
	}
}

unsigned *rig_send(const struct rig *rig, const struct node *sender, unsigned mlid)
{
	unsigned *copies = xcalloc(rig->fabric->nodes.count, sizeof *copies);
	const struct port *entry = node_is_switch(sender) ? sender->ports : sender->ports->peer;
	if (entry)
		forward(entry, mlid - MLID_FIRST, rig->fabric->switches.count, copies);
	return copies;
}

unsigned rig_copies(const struct rig *rig, const struct node *sender, unsigned mlid, const struct node *receiver)
{
	unsigned *copies = rig_send(rig, sender, mlid), count = copies[receiver->id];
	free(copies);
	return count;
}

static bool write_switch(struct rig *rig, struct node *node, bool adding)
{
	size_t before = rig->writes;
	each (slot, node->mft) {
		struct mft_block *block = *slot;
		bool differs = false;
		for (size_t i = 0; block && i < MFT_BLOCK; i++) {
			uint16_t next = block->planned[i] & (adding ? UINT16_MAX : block->held[i]);
			differs |= next != block->held[i];
			block->held[i] = next;
		}
		rig->writes += differs;
	}
	return rig->writes > before;
}

void rig_write(struct rig *rig, unsigned watched)
{
	while (mcast_mend(rig->mcast))
		continue;
	auto touched = &rig->fabric->touched;
	for (int adding = false; adding <= true; adding++) {
		size_t start = shape_random(&rig->seed, MAX(1, touched->count));
		for (size_t i = 0; i < touched->count; i++) {
			struct node *node = touched->at[(start + i) % touched->count];
			/* Only an addition can close a loop, and that loop passes the switch that took it. */
			if (!node->silent && !node->refusing && write_switch(rig, node, adding) && adding)
				for (unsigned index = 0; index < watched; index++)
					free(rig_send(rig, node, MLID_FIRST + index));
		}
	}
	each (node, *touched)
		(*node)->touched = false;
	touched->count = 0;
}

size_t rig_planned(const struct rig *rig)
{
	while (mcast_mend(rig->mcast))
		continue;
	size_t bits = 0;
	each (node, rig->fabric->switches)
		each (block, (*node)->mft)
			for (size_t i = 0; *block && i < MFT_BLOCK; i++)
				bits += __builtin_popcount((*block)->planned[i]);
	return bits;
}
