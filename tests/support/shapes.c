#include "support/shapes.h"

#include <assert.h>
#include <stdio.h>

uint32_t shape_random(uint64_t *state, uint32_t bound)
{
	uint64_t mixed = *state += 0x9E37'79B9'7F4A'7C15; /* SplitMix64 */
	mixed = (mixed ^ mixed >> 30) * 0xBF58'476D'1CE4'E5B9;
	mixed = (mixed ^ mixed >> 27) * 0x94D0'49BB'1331'11EB;
	return (mixed ^ mixed >> 31) % bound;
}

static void set_link(struct port *port, bool up)
{
	field_set(port->info, IB_PORT_STATE_F, up ? LINK_ACTIVE : LINK_DOWN);
	field_set(port->info, IB_PORT_PHYS_STATE_F, up ? PHYSICAL_UP : PHYSICAL_POLLING);
	port_set_info(port, port->info);
}

static void fill_port(struct port *port)
{
	static const struct {
		enum MAD_FIELDS field;
		uint32_t value;
	} values[] = {
		{ IB_PORT_LINK_WIDTH_ENABLED_F, WIDTH_1X | WIDTH_4X },
		{ IB_PORT_LINK_WIDTH_SUPPORTED_F, WIDTH_1X | WIDTH_4X },
		{ IB_PORT_LINK_WIDTH_ACTIVE_F, WIDTH_4X },
		{ IB_PORT_LINK_SPEED_ENABLED_F, SPEED_SDR | SPEED_DDR | SPEED_QDR },
		{ IB_PORT_LINK_SPEED_SUPPORTED_F, SPEED_SDR | SPEED_DDR | SPEED_QDR },
		{ IB_PORT_LINK_SPEED_ACTIVE_F, SPEED_QDR },
		{ IB_PORT_LINK_SPEED_EXT_ENABLED_F, (SPEED_FDR | SPEED_EDR) / SPEED_FDR },
		{ IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, (SPEED_FDR | SPEED_EDR) / SPEED_FDR },
		{ IB_PORT_LINK_SPEED_EXT_ACTIVE_F, SPEED_EDR / SPEED_FDR },
		{ IB_PORT_MTU_CAP_F, MTU_MAX },
		{ IB_PORT_NEIGHBOR_MTU_F, MTU_MAX },
		{ IB_PORT_VL_CAP_F, 4 },
		{ IB_PORT_OPER_VLS_F, 4 },
		{ IB_PORT_VL_ARBITRATION_HIGH_CAP_F, 8 },
		{ IB_PORT_VL_ARBITRATION_LOW_CAP_F, 8 },
	};
	for (size_t i = 0; i < countof(values); i++)
		field_set(port->info, values[i].field, values[i].value);
	field_set(port->info, IB_PORT_LOCAL_PORT_F, port->number);
	if (port_is_end(port)) {
		field_set64(port->info, IB_PORT_GID_PREFIX_F, LINK_LOCAL_PREFIX);
		field_set(port->info, IB_PORT_CAPMASK_F, CAP_SL_MAPPING | CAP_EXTENDED_SPEEDS | CAP_REREGISTER);
		field_set(port->info, IB_PORT_GUID_CAP_F, 32);
	}
	set_link(port, !port->number);
	port->pkeys = xcalloc(port_pkey_room(port), sizeof *port->pkeys);
	port->pkeys[0] = PKEY_FULL | PKEY_DEFAULT;
}

static struct node *add_node(struct fabric *fabric, enum node_type type, uint64_t guid, unsigned ports,
			     const char *name)
{
	uint8_t info[IB_SMP_DATA_SIZE] = {};
	unsigned end_port = type != NODE_SWITCH;
	field_set(info, IB_NODE_BASE_VERS_F, 1);
	field_set(info, IB_NODE_CLASS_VERS_F, 1);
	field_set(info, IB_NODE_TYPE_F, type);
	field_set(info, IB_NODE_NPORTS_F, ports);
	field_set(info, IB_NODE_LOCAL_PORT_F, end_port);
	field_set(info, IB_NODE_PARTITION_CAP_F, SHAPE_END_PKEYS);
	field_set(info, IB_NODE_VENDORID_F, 0x02C9);
	field_set64(info, IB_NODE_SYSTEM_GUID_F, guid);
	field_set64(info, IB_NODE_GUID_F, guid);
	field_set64(info, IB_NODE_PORT_GUID_F, guid + end_port);
	struct node *node = fabric_add(fabric, info);
	assert(node);
	node_set_description(node, name, strlen(name));
	if (type == NODE_SWITCH) {
		field_set(node->switch_info, IB_SW_LINEAR_FDB_CAP_F, LID_MAX + 1);
		field_set(node->switch_info, IB_SW_MCAST_FDB_CAP_F, 1024);
		field_set(node->switch_info, IB_SW_PARTITION_ENFORCE_CAP_F, SHAPE_SWITCH_PKEYS);
		field_set(node->switch_info, IB_SW_PARTITION_ENF_INB_F, 1);
		field_set(node->switch_info, IB_SW_PARTITION_ENF_OUTB_F, 1);
		field_set(node->switch_info, IB_SW_ENHANCED_PORT0_F, 1);
	}
	each_port (port, node)
		fill_port(port);
	return node;
}

struct node *shape_host(const struct fabric *fabric, unsigned number)
{
	return fabric_by_guid(fabric, SHAPE_HOST_GUID + 4 * number + 1);
}

struct node *shape_named(const struct fabric *fabric, const char *description)
{
	each (node, fabric->nodes)
		if (*node && !strcmp((*node)->description, description))
			return *node;
	return nullptr;
}

struct node *shape_add_switch(struct fabric *fabric, const char *name, unsigned ports)
{
	uint64_t guid = SHAPE_SWITCH_GUID;
	while (fabric_by_guid(fabric, guid))
		guid++;
	return add_node(fabric, NODE_SWITCH, guid, ports, name);
}

static struct node *add_host(struct fabric *fabric, struct node *leaf, unsigned number)
{
	struct node *host = add_node(fabric, NODE_ADAPTER, SHAPE_HOST_GUID + 4 * number, 1,
				     label_format("node%05u HCA-1", number).text);
	if (leaf)
		shape_add_cable(host, leaf);
	return host;
}

struct node *shape_add_host(struct fabric *fabric, struct node *leaf)
{
	unsigned number = 0;
	while (shape_host(fabric, number))
		number++;
	return add_host(fabric, leaf, number);
}

void shape_plug(struct port *a, struct port *b)
{
	port_connect(a, b);
	set_link(a, true);
	set_link(b, true);
}

void shape_pull(struct port *port)
{
	if (port->peer)
		set_link(port->peer, false);
	set_link(port, false);
	port_disconnect(port);
}

static struct port *free_port(struct node *node, const struct port *taken)
{
	each_port (port, node)
		if (port->number && !port->peer && port != taken)
			return port;
	abort();
}

struct port *shape_add_cable(struct node *a, struct node *b)
{
	struct port *near = free_port(a, nullptr);
	shape_plug(near, free_port(b, near));
	return near;
}

void shape_assign_lids(struct fabric *fabric, uint8_t lmc)
{
	unsigned lid = 1;
	each (slot, fabric->nodes) {
		struct node *node = *slot;
		if (!node || node->assigned.lid)
			continue;
		struct assignment assignment = node->assigned;
		assignment.lmc = node_is_switch(node) ? 0 : lmc;
		unsigned span = 1U << assignment.lmc, unused = 0;
		for (; unused < span; lid++)
			unused = fabric_by_lid(fabric, lid) || lid % span != unused ? 0 : unused + 1;
		assert(lid - 1 <= LID_MAX);
		assignment.lid = lid - span;
		fabric_assign(fabric, node, &assignment);
		field_set(node->ports->info, IB_PORT_LID_F, assignment.lid);
		field_set(node->ports->info, IB_PORT_LMC_F, assignment.lmc);
	}
}

size_t shape_hold_routes(struct fabric *fabric, const struct routes *routes)
{
	size_t size = roundup(routes_top(routes) + 1U, LFT_BLOCK), changed = 0;
	each (node, fabric->switches) {
		auto held = &(*node)->lft;
		const uint8_t *table = routes_table(routes, *node);
		held->at = xresize(held->at, size, size, 1);
		if (held->count < size)
			memset(held->at + held->count, NO_ROUTE, size - held->count);
		held->count = size;
		for (size_t lid = 0; lid < size; lid += LFT_BLOCK)
			changed += memcmp(held->at + lid, table + lid, LFT_BLOCK) != 0;
		memcpy(held->at, table, size);
	}
	return changed;
}

/* A shape is sketched before it is built, because a switch is made with its number of ports. */
struct sketched_switch {
	struct label name;
	unsigned hosts, trunks;
};

struct sketched_cable {
	unsigned a, b;
};

struct sketch {
	vec(struct sketched_switch) switches;
	vec(struct sketched_cable) cables;
};

static void sketch_switch(struct sketch *sketch, struct label name, unsigned hosts)
{
	vec_push(&sketch->switches, (struct sketched_switch){ name, hosts, 0 });
}

static void sketch_cable(struct sketch *sketch, unsigned a, unsigned b)
{
	assert(a < sketch->switches.count && b < sketch->switches.count);
	vec_push(&sketch->cables, (struct sketched_cable){ a, b });
	sketch->switches.at[a].trunks++;
	sketch->switches.at[b].trunks++;
}

static void fattree2(struct sketch *sketch, const unsigned *sizes)
{
	unsigned half = sizes[0] / 2, leaves = sizes[1] ?: sizes[0];
	for (unsigned i = 0; i < leaves; i++)
		sketch_switch(sketch, label_format("leaf%03u", i), half);
	for (unsigned i = 0; i < half; i++)
		sketch_switch(sketch, label_format("spine%03u", i), 0);
	for (unsigned i = 0; i < leaves * half; i++)
		sketch_cable(sketch, i / half, leaves + i % half);
}

static void fattree3(struct sketch *sketch, const unsigned *sizes)
{
	unsigned half = sizes[0] / 2, pods = sizes[1] ?: sizes[0];
	for (unsigned i = 0; i < half * half; i++)
		sketch_switch(sketch, label_format("core%03u", i), 0);
	for (unsigned pod = 0; pod < pods; pod++) {
		unsigned leaves = sketch->switches.count, spines = leaves + half;
		for (unsigned i = 0; i < half; i++)
			sketch_switch(sketch, label_format("pod%02u-leaf%02u", pod, i), half);
		for (unsigned i = 0; i < half; i++)
			sketch_switch(sketch, label_format("pod%02u-spine%02u", pod, i), 0);
		for (unsigned i = 0; i < half * half; i++)
			sketch_cable(sketch, leaves + i / half, spines + i % half);
		for (unsigned i = 0; i < half * half; i++)
			sketch_cable(sketch, spines + i / half, i);
	}
}

static void torus(struct sketch *sketch, const unsigned *sizes)
{
	unsigned steps[] = { sizes[1] * sizes[2], sizes[2], 1 }, count = sizes[0] * steps[0];
	for (unsigned i = 0; i < count; i++)
		sketch_switch(sketch, label_format("sw-%u-%u-%u", i / steps[0], i / steps[1] % sizes[1], i % sizes[2]),
			      sizes[3]);
	for (unsigned i = 0; i < count; i++) {
		for (size_t axis = 0; axis < countof(steps); axis++) {
			unsigned place = i / steps[axis] % sizes[axis];
			if (place + 1 < sizes[axis])
				sketch_cable(sketch, i, i + steps[axis]);
			else if (sizes[axis] > 2)
				sketch_cable(sketch, i, i - place * steps[axis]);
		}
	}
}

static void dragonfly(struct sketch *sketch, const unsigned *sizes)
{
	unsigned members = sizes[0], globals = sizes[1], groups = members * globals + 1;
	for (unsigned i = 0; i < groups * members; i++)
		sketch_switch(sketch, label_format("g%02u-sw%02u", i / members, i % members), sizes[2]);
	for (unsigned i = 0; i < groups * members; i++)
		for (unsigned j = i + 1; j % members; j++)
			sketch_cable(sketch, i, j);
	for (unsigned i = 0; i < groups; i++)
		for (unsigned j = i + 1; j < groups; j++)
			sketch_cable(sketch, i * members + (j - 1) / globals, j * members + i / globals);
}

static void random_graph(struct sketch *sketch, const unsigned *sizes)
{
	unsigned count = sizes[0];
	uint64_t seed = sizes[3];
	for (unsigned i = 0; i < count; i++)
		sketch_switch(sketch, label_format("sw%03u", i), sizes[2]);
	for (unsigned i = 1; i < count; i++)
		sketch_cable(sketch, i, i - 1 - shape_random(&seed, MIN(i, 3)));
	for (unsigned i = 0; count > 1 && sizes[1] > 2 && i < count * (sizes[1] - 2) / 2; i++) {
		unsigned a = shape_random(&seed, count);
		sketch_cable(sketch, a, (a + 1 + shape_random(&seed, count - 1)) % count);
	}
}

static struct fabric *build(const struct sketch *sketch, unsigned spare_ports)
{
	struct fabric *fabric = fabric_new();
	unsigned hosts = 0;
	each (drawn, sketch->switches) {
		struct node *node = add_node(fabric, NODE_SWITCH, SHAPE_SWITCH_GUID + fabric->switches.count,
					     MAX(1, drawn->hosts + drawn->trunks + spare_ports), drawn->name.text);
		for (unsigned i = 0; i < drawn->hosts; i++)
			add_host(fabric, node, hosts++);
	}
	each (cable, sketch->cables)
		shape_add_cable(fabric->switches.at[cable->a], fabric->switches.at[cable->b]);
	return fabric;
}

struct fabric *shape_build(const char *format, ...)
{
	static const struct {
		const char *name;
		void (*draw)(struct sketch *, const unsigned *);
	} shapes[] = {
		{ "fattree2", fattree2 },   { "fattree3", fattree3 },	{ "torus", torus },
		{ "dragonfly", dragonfly }, { "random", random_graph },
	};
	va_list arguments;
	va_start(arguments, format);
	char *words = text_vformat(format, arguments), *rest = words;
	va_end(arguments);

	const char *name = strsep(&rest, " ");
	unsigned sizes[4] = {}, spare_ports = 0;
	for (size_t i = 0; rest; i++) {
		const char *word = strsep(&rest, " ");
		assert(*word == '+' || i < countof(sizes));
		*(*word == '+' ? &spare_ports : &sizes[i]) = strtoul(word, nullptr, 10);
	}
	struct sketch sketch = {};
	for (size_t i = 0; i < countof(shapes); i++)
		if (!strcmp(name, shapes[i].name))
			shapes[i].draw(&sketch, sizes);
	assert(sketch.switches.count);

	struct fabric *fabric = build(&sketch, spare_ports);
	vec_free(&sketch.switches);
	vec_free(&sketch.cables);
	free(words);
	return fabric;
}
