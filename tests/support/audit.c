/* The judge of held tables that shapes.h declares. It follows packets hop by hop, as switches would. */
#include "base/bits.h"
#include "support/shapes.h"

constexpr unsigned PORTS = 256;

struct tally {
	unsigned hosts;
	uint64_t load[PORTS];
	uint64_t waits_for[PORTS][BIT_WORDS(PORTS)]; /* by output port: the next switch's output ports */
	enum : uint8_t { UNSEEN, OPEN, CLOSED } search[PORTS];

	/* For the LID at hand. */
	enum : uint8_t { UNKNOWN, LOST, ARRIVES } fate;
	uint64_t senders;
};

struct judge {
	struct tally *tallies; /* by switch_index */
	vec(const struct node *) arrivals; /* each switch after its next hop */
};

static struct tally *tally_of(const struct judge *judge, const struct node *node)
{
	return &judge->tallies[node->switch_index];
}

/* Where a switch sends a packet: itself for port 0, and null if nowhere. */
static const struct node *next_hop(const struct node *node, unsigned lid)
{
	const struct port *port = node_port(node, node_route(node, lid));
	if (port && !port->number)
		return node;
	return port && port->peer && port->peer->node != node ? port->peer->node : nullptr;
}

static bool arrives(struct judge *judge, const struct node *node, const struct node *target, unsigned lid)
{
	struct tally *tally = tally_of(judge, node);
	if (tally->fate == UNKNOWN) {
		const struct node *next = next_hop(node, lid);
		tally->fate = LOST;
		if (next && node_is_switch(next) && next != node ? arrives(judge, next, target, lid) : next == target) {
			tally->fate = ARRIVES;
			vec_push(&judge->arrivals, node);
		}
	}
	return tally->fate == ARRIVES;
}

static void follow(struct judge *judge, const struct node *target, unsigned lid)
{
	bool to_host = !node_is_switch(target);
	for (size_t i = judge->arrivals.count; i--;) {
		const struct node *node = judge->arrivals.at[i], *next = next_hop(node, lid);
		struct tally *tally = tally_of(judge, node);
		if (next == node || !node_is_switch(next) || !(to_host || tally->senders))
			continue;
		tally_of(judge, next)->senders += tally->senders;
		bit_set(tally->waits_for[node_route(node, lid)], node_route(next, lid));
		if (to_host && lid == target->assigned.lid)
			tally->load[node_route(node, lid)] += tally->senders;
	}
}

/* A multicast packet that comes in by any port of a mask waits for all the others. */
static void follow_tree(struct judge *judge, const struct node *node, unsigned index)
{
	uint64_t ports[BIT_WORDS(PORTS)] = {};
	each_port (port, node) {
		const struct mft_block *block = node_mft_find(node, index / MFT_BLOCK, port->number / MFT_PORTS);
		if (port_is_trunk(port) && block && block->held[index % MFT_BLOCK] >> port->number % MFT_PORTS & 1)
			bit_set(ports, port->number);
	}
	each_bit (in, ports, PORTS) {
		const struct port *sender = node->ports[in].peer;
		each_bit (out, ports, PORTS)
			if (out != in)
				bit_set(tally_of(judge, sender->node)->waits_for[sender->number], out);
	}
}

static bool leads_to_loop(struct judge *judge, const struct port *port)
{
	struct tally *tally = tally_of(judge, port->node);
	if (!port_is_trunk(port) || tally->search[port->number])
		return tally->search[port->number] == OPEN;
	tally->search[port->number] = OPEN;
	each_bit (next, tally->waits_for[port->number], PORTS)
		if (leads_to_loop(judge, node_port(port->peer->node, next)))
			return true;
	tally->search[port->number] = CLOSED;
	return false;
}

struct audit shape_audit(const struct fabric *fabric)
{
	struct judge judge = { .tallies = xcalloc(fabric->switches.count, sizeof *judge.tallies) };
	struct audit audit = {};
	double hosts = 0, hops = 0;
	each (node, fabric->switches) {
		each_port (port, *node)
			tally_of(&judge, *node)->hosts += port->peer && !port_is_trunk(port);
		hosts += tally_of(&judge, *node)->hosts;
		for (unsigned index = 0; index < (*node)->mft.count / node_mft_positions(*node) * MFT_BLOCK; index++)
			follow_tree(&judge, *node, index);
	}
	for (unsigned lid = 1; lid <= LID_MAX; lid++) {
		const struct node *target = fabric_by_lid(fabric, lid);
		if (!target)
			continue;
		for (struct tally *tally = judge.tallies; tally < judge.tallies + fabric->switches.count; tally++) {
			tally->fate = UNKNOWN;
			tally->senders = tally->hosts;
		}
		judge.arrivals.count = 0;
		each (node, fabric->switches)
			audit.unreachable += !arrives(&judge, *node, target, lid);
		follow(&judge, target, lid);
	}
	each (node, fabric->switches) {
		each_port (port, *node) {
			uint64_t load = tally_of(&judge, *node)->load[port->number];
			audit.busiest = MAX(audit.busiest, load);
			audit.credit_loop = audit.credit_loop || leads_to_loop(&judge, port);
			hops += load;
		}
	}
	audit.mean_hops = hosts > 1 ? hops / (hosts * (hosts - 1)) : 0;
	vec_free(&judge.arrivals);
	free(judge.tallies);
	return audit;
}
