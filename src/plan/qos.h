/* qos.h - service levels for paths, and the tables that give each its share of a link. */
#pragma once
#include "policy/policy.h"
#include "topology/fabric.h"

constexpr uint8_t VL_DISCARD = 15;

/* One output port's tables, as they go on the wire. Equal tables compare equal with memcmp. */
struct port_qos {
	uint8_t sl2vl[8];
	struct vlarb_entry low[2 * VLARB_BLOCK], high[2 * VLARB_BLOCK]; /* zero past the port's capacity */
	uint8_t high_limit;
};

static inline enum port_kind qos_port_kind(const struct port *port)
{
	if (node_is_switch(port->node))
		return port->number ? PORT_SWITCH : PORT_SWITCH_ZERO;
	return port->node->type == NODE_ROUTER ? PORT_ROUTER : PORT_ADAPTER;
}

/* For a port that runs with this OperationalVLs code, under a policy that has a `qos` section. */
void qos_compile(const struct policy *policy, const struct port *port, uint8_t vls, struct port_qos *tables);

/* Whether a raw table maps this SL to VL 15 on any of these kinds of port, a bit for each. */
bool qos_discards(const struct policy *policy, unsigned kinds, uint8_t sl);

struct qos_request {
	const struct node *source, *destination;
	uint16_t pkey;
	bool has_service_id, has_qos_class;
	uint64_t service_id;
	uint16_t qos_class;
};

struct qos_verdict {
	uint8_t sl;
	const struct qos_class *class; /* its limits apply; may be null */
	struct place at; /* the line that decided */
};

/* The first rule that matches, or else the partition's SL. */
struct qos_verdict qos_classify(const struct policy *policy, const struct qos_request *request);
/* The one place that a partition's broadcast group and its paths take their SL from. */
struct qos_verdict qos_of_partition(const struct policy *policy, const struct partition *partition);
