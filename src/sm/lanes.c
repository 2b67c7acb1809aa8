/* SL2VL and VLArb tables. They are written without being read first, and read back only by the audit. */
#include "plan/qos.h"
#include "sm/engine.h"

constexpr unsigned VLARB_BLOCKS = 4;
constexpr uint32_t ALL_INPUTS = 0x20000; /* in the modifier of an SL2VL Set */

static bool has_tables(const struct sm *sm, const struct port *port)
{
	return sm->policy->qos.given && port_has_link(port);
}

static void compile(const struct sm *sm, const struct port *port, struct port_qos *tables)
{
	qos_compile(sm->policy, port, field_get(port->info, IB_PORT_OPER_VLS_F), tables);
}

static uint64_t tables_digest(const struct sm *sm, const struct port *port)
{
	struct port_qos tables;
	compile(sm, port, &tables);
	return digest_bytes(0, &tables, sizeof tables) | 1;
}

/* How many entries of a VLArb block, counted from 0, the port has. */
static unsigned vlarb_entries(const struct port *port, unsigned block)
{
	unsigned capacity =
		field_get(port->info, block < 2 ? IB_PORT_VL_ARBITRATION_LOW_CAP_F : IB_PORT_VL_ARBITRATION_HIGH_CAP_F);
	unsigned before = block % 2 * VLARB_BLOCK;
	return field_get(port->info, IB_PORT_VL_CAP_F) > 1 && capacity > before ? MIN(capacity - before, VLARB_BLOCK)
										: 0;
}

/* Fills in the port's next table, with what it should hold: the VLArb blocks, then SL2VL from each input port. */
static bool next_table(const struct sm *sm, struct port *port, struct smp *smp, bool set)
{
	struct node *node = port->node;
	unsigned *item = &node->progress->item, number = node_is_switch(node) ? port->number : 0;
	bool at_once = set && node_is_switch(node) && field_get(node->switch_info, IB_SW_OPT_SLTOVL_MAPPING_F);
	unsigned inputs = !(node_capabilities(node) & CAP_SL_MAPPING) ? 0 : at_once ? 1 : node_port_slots(node);
	while (*item < VLARB_BLOCKS && !vlarb_entries(port, *item))
		++*item;
	if (*item >= VLARB_BLOCKS + inputs || progress_of(port)->refused)
		return false;
	struct port_qos tables;
	compile(sm, port, &tables);
	*smp = (struct smp){ node, port, .set = set };
	if (*item < VLARB_BLOCKS) {
		smp->attribute = UMAD_SM_ATTR_VL_ARB_TABLE;
		smp->modifier = (*item + 1) << 16 | number;
		memcpy(smp->data, (*item < 2 ? tables.low : tables.high) + *item % 2 * VLARB_BLOCK, sizeof smp->data);
	} else {
		smp->attribute = UMAD_SM_ATTR_SLVL_TABLE;
		smp->modifier = (at_once ? ALL_INPUTS : (*item - VLARB_BLOCKS) << 8) | number;
		memcpy(smp->data, tables.sl2vl, sizeof tables.sl2vl);
	}
	++*item;
	return true;
}

static void table_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	size_t size =
		smp->attribute == UMAD_SM_ATTR_SLVL_TABLE ? 8 : 2 * vlarb_entries(smp->port, (smp->modifier >> 16) - 1);
	if (round_succeeded(sm, smp, result) && memcmp(answer, smp->data, size) != 0 &&
	    progress_of(smp->port)->qos_written) {
		audit_drift(sm, smp->node, "has QoS tables on port %u that this SM did not write", smp->port->number);
		progress_of(smp->port)->qos_written = 0;
	}
}

static bool next_read(struct sm *sm, struct port *port, struct smp *smp)
{
	if (!port->node->progress->qos_stale || !progress_of(port)->qos_written || !has_tables(sm, port) ||
	    !next_table(sm, port, smp, false))
		return false;
	smp->done = table_read;
	return true;
}

static void finish_reading(struct sm *, struct node *node)
{
	node->progress->qos_stale = false;
}

const struct step read_qos_step = { "read the QoS tables of", .about_ports = true, .next_for_port = next_read,
				    .finish = finish_reading };

static void table_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	round_succeeded(sm, smp, result);
}

static bool next_write(struct sm *sm, struct port *port, struct smp *smp)
{
	struct port_progress *notes = progress_of(port);
	if (!port->node->progress->item)
		notes->qos_writing = has_tables(sm, port) ? tables_digest(sm, port) : 0;
	if (!notes->qos_writing || notes->qos_writing == notes->qos_written || !next_table(sm, port, smp, true))
		return false;
	notes->qos_written = 0;
	smp->done = table_written;
	return true;
}

static void finish_writing(struct sm *, struct node *node)
{
	each_port (port, node)
		progress_of(port)->qos_written = progress_of(port)->refused ? 0 : progress_of(port)->qos_writing;
}

const struct step qos_step = { "write the QoS tables of", .about_ports = true, .next_for_port = next_write,
			       .finish = finish_writing };
