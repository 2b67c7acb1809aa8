/* agent.c - a device's management agent: M_Key, traps, and every attribute but PortInfo. */
#include "model/model.h"

static const uint16_t trap_numbers[] = { 128, 144, 129, 256 };

unsigned agent_refuse(const struct flight *flight, const char *why)
{
	const uint8_t *mad = flight->mad;
	if (flight->station && !flight->misled)
		world_violate(flight->station->world, "%s refuses %s of attribute 0x%02x, modifier 0x%x: %s",
			      jack_label(jack_end(flight->at)).text, peek(mad, MAD_METHOD) == SET ? "a Set" : "a Get",
			      (unsigned)peek(mad, MAD_ATTRIBUTE), (unsigned)peek(mad, MAD_MODIFIER), why);
	return BAD_FIELD;
}

void trap_send(struct jack *end, unsigned number, uint64_t tid)
{
	uint8_t mad[MAD_BYTES] = { 1, CLASS_ROUTED, 1, TRAP }, *notice = mad + AT_DATA;
	poke(mad, MAD_TID, tid);
	poke(mad, MAD_ATTRIBUTE, TRAP_NOTICE);
	notice[0] = 0x80 | (number == 144 ? 4 : number == 256 ? 2 : 1);
	notice[3] = end->number ? 1 : 2;
	poke(notice, bytes_at(4, 2), number);
	poke(notice, bytes_at(6, 2), jack_lid(end));
	poke(notice, bytes_at(number == 128 ? 10 : 12, 2), jack_lid(end));
	if (number == 129)
		notice[14] = 1;
	if (number == 144) {
		notice[15] = notice[21] = 1;
		poke(notice, bytes_at(16, 4), peek(end->info, PI_CAPABILITIES));
	}
	end->device->world->tally.traps++;
	if (jack_lid(end) && !end->device->silent && !end->device->hung)
		flight_launch(flight_new(end, peek(end->info, PI_SM_LID), mad, sizeof mad));
}

static void repeat_trap(void *subject, uint64_t tid)
{
	struct jack *end = subject;
	struct world *world = end->device->world;
	if (!end->trap || end->trap_tid != tid)
		return;
	trap_send(end, end->trap, tid);
	world_after(world, world->trap_interval + world_random(world, 5000),
		    (struct event){ .fire = repeat_trap, .subject = end, .tag = tid });
}

static void start_next_trap(struct jack *end)
{
	struct world *world = end->device->world;
	if (end->trap || !end->traps_due)
		return;
	end->trap = trap_numbers[__builtin_ctz(end->traps_due)];
	end->traps_due &= end->traps_due - 1;
	end->trap_tid = end->guid << 32 | (uint32_t)++world->serial;
	world_after(world, 100, (struct event){ .fire = repeat_trap, .subject = end, .tag = end->trap_tid });
}

void trap_raise(struct jack *end, unsigned number)
{
	if (!peek(end->info, PI_SM_LID))
		return;
	for (size_t i = 0; i < countof(trap_numbers); i++)
		end->traps_due |= (trap_numbers[i] == number) << i;
	start_next_trap(end);
}

static bool key_passes(struct jack *end, const uint8_t *mad)
{
	struct world *world = end->device->world;
	uint8_t *info = end->info;
	if (end->lease_ends && end->lease_ends <= world->now) {
		poke(info, PI_PROTECTION, 0);
		end->lease_ends = 0;
	}
	if (!peek(info, PI_M_KEY) || peek(info, PI_M_KEY) == peek(mad, MAD_M_KEY)) {
		end->lease_ends = 0;
		return true;
	}
	if (peek(mad, MAD_METHOD) == GET && peek(info, PI_PROTECTION) < 2)
		return true;
	world->tally.bad_keys++;
	poke(info, PI_KEY_VIOLATIONS, MIN(peek(info, PI_KEY_VIOLATIONS) + 1, 0xFFFF));
	if (!end->lease_ends && peek(info, PI_LEASE))
		end->lease_ends = world->now + (usec)peek(info, PI_LEASE) * SECOND;
	trap_raise(end, 256);
	return false;
}

static unsigned serve_description(struct flight *flight, uint8_t *data, uint32_t, bool)
{
	const struct device *device = flight->at->device;
	static const char factory[DATA_BYTES] = "MT4129 ConnectX7   Mellanox Technologies";
	memcpy(data, device->world->now < device->named_at ? factory : device->name, DATA_BYTES);
	return 0;
}

static unsigned serve_node_info(struct flight *flight, uint8_t *data, uint32_t, bool)
{
	const struct jack *end = jack_end(flight->at);
	const struct device *device = end->device;
	memcpy(data, (uint8_t[DATA_BYTES]){ 1, 1, device->is_switch ? 2 : 1, device->jack_count }, DATA_BYTES);
	poke(data, bytes_at(4, 8), device->guid);
	poke(data, bytes_at(12, 8), device->guid);
	poke(data, bytes_at(20, 8), end->guid);
	poke(data, bytes_at(28, 2), end->pkeys.count);
	data[36] = flight->at->number;
	poke(data, bytes_at(37, 3), 0x0002C9);
	return 0;
}

static unsigned serve_switch_info(struct flight *flight, uint8_t *data, uint32_t, bool is_set)
{
	struct device *device = flight->at->device;
	uint8_t *info = device->switch_info;
	if (is_set) {
		unsigned multicast_top = peek(data, SI_MULTICAST_TOP);
		bool has_top = jack_can(device->jacks, HAS_MULTICAST_TOP);
		if (peek(data, SI_LINEAR_TOP) >= peek(info, SI_LINEAR_CAP))
			return agent_refuse(flight, "LinearFDBTop is past LinearFDBCap");
		if (has_top && multicast_top - (FIRST_MLID - 1) > peek(info, SI_MULTICAST_CAP))
			return agent_refuse(flight, "MulticastFDBTop is outside the table");
		poke(info, SI_LINEAR_TOP, peek(data, SI_LINEAR_TOP));
		poke(info, SI_LIFETIME, peek(data, SI_LIFETIME));
		if (has_top)
			poke(info, SI_MULTICAST_TOP, multicast_top);
		if (peek(data, SI_PORT_CHANGED))
			poke(info, SI_PORT_CHANGED, 0);
	}
	memcpy(data, info, DATA_BYTES);
	return 0;
}

static unsigned serve_guids(struct flight *flight, uint8_t *data, uint32_t block, bool is_set)
{
	struct jack *end = jack_end(flight->at);
	size_t room = 8 * peek(end->info, PI_GUID_CAP), first = (size_t)block * DATA_BYTES;
	if (first >= room)
		return agent_refuse(flight, "the block is past GUIDCap");
	if (!end->aliases)
		end->aliases = xcalloc(room + DATA_BYTES, 1);
	if (is_set)
		memcpy(end->aliases + first, data, MIN(room - first, DATA_BYTES));
	poke(end->aliases, bytes_at(0, 8), end->guid);
	memcpy(data, end->aliases + first, DATA_BYTES);
	return 0;
}

/* The jack that a modifier's port number names. An adapter takes no notice of the number. */
static struct jack *addressed(const struct flight *flight, unsigned number)
{
	struct device *device = flight->at->device;
	return !device->is_switch ? flight->at : number <= device->jack_count ? device->jacks + number : nullptr;
}

static unsigned serve_pkeys(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set)
{
	struct jack *jack = addressed(flight, modifier >> 16);
	size_t first = (modifier & 0xFFFF) * 32;
	if (!jack || first >= jack->pkeys.count)
		return agent_refuse(flight, "no such port or block");
	for (size_t i = 0; i < 32; i++) {
		unsigned key = peek(data, bytes_at(2 * i, 2));
		uint16_t *slot = first + i < jack->pkeys.count ? &jack->pkeys.at[first + i] : nullptr;
		if (is_set && key && !slot)
			return agent_refuse(flight, "a key is past the table's end");
		if (is_set && slot) {
			jack->device->world->tally.keys_moved += jack->host && *slot && (*slot ^ key) & ~FULL_MEMBER;
			*slot = key;
		}
		poke(data, bytes_at(2 * i, 2), slot ? *slot : 0);
	}
	if (is_set && jack->host)
		host_notify(jack, false);
	return 0;
}

static unsigned map_lanes(struct flight *flight, struct jack *out, unsigned first, unsigned last, const uint8_t *data)
{
	for (unsigned sl = 0; sl < 16; sl++) {
		unsigned lane = data[sl / 2] >> (sl % 2 ? 0 : 4) & 15;
		if (lane != 15 && lane >= lanes_of(peek(out->info, PI_VL_CAP)) && jack_linked(out))
			return agent_refuse(flight, "a VL is past VLCap");
	}
	if (!out->sl_to_vl)
		out->sl_to_vl = xcalloc(out->device->jack_count + 1, 8);
	for (size_t in = first; in <= last; in++)
		memcpy(out->sl_to_vl + 8 * in, data, 8);
	return 0;
}

static unsigned serve_sl_to_vl(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set)
{
	struct device *device = flight->at->device;
	bool all_outputs = modifier & 0x10000, all_inputs = modifier & 0x20000;
	struct jack *out = addressed(flight, modifier & 0xFF);
	unsigned in = device->is_switch ? modifier >> 8 & 0xFF : 0;
	if (!jack_can(flight->at, HAS_SL_MAPPING) && (!device->is_switch || (out && !out->number && !all_outputs)))
		return agent_refuse(flight, "the port has no SL2VL table");
	if (!out || in > device->jack_count || (jack_is_base(out) && !all_outputs))
		return agent_refuse(flight, "no such port");
	if (modifier >> 16 && !(is_set && peek(device->switch_info, SI_OPTIMIZED_SL_TO_VL)))
		return agent_refuse(flight, "it has no optimized SL2VL programming");
	unsigned status = 0;
	each_jack (jack, device)
		if (is_set && (all_outputs ? !jack_is_base(jack) : jack == out))
			status |= map_lanes(flight, jack, all_inputs ? 0 : in, all_inputs ? device->jack_count : in,
					    data);
	if (!is_set)
		memcpy(data, out->sl_to_vl ? out->sl_to_vl + 8 * in : (uint8_t[8]){}, 8);
	return status;
}

static unsigned serve_arbitration(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set)
{
	struct jack *jack = addressed(flight, modifier & 0xFFFF);
	unsigned block = (modifier >> 16) - 1;
	if (!jack || jack_is_base(jack) || block > 3 || peek(jack->info, PI_VL_CAP) == 1)
		return agent_refuse(flight, "no such port, or it has one VL");
	int room = (int)peek(jack->info, block < 2 ? PI_LOW_CAP : PI_HIGH_CAP) - (block % 2 ? 32 : 0);
	if (room <= 0)
		return agent_refuse(flight, "the block is past the table's end");
	for (int i = 0; is_set && i < 32; i++)
		if (data[2 * i + 1] && (i >= room || data[2 * i] >= lanes_of(peek(jack->info, PI_VL_CAP))))
			return agent_refuse(flight, "an entry is past the table's end, or its VL past VLCap");
	if (!jack->arbitration)
		jack->arbitration = xcalloc(4, DATA_BYTES);
	if (is_set)
		memcpy(jack->arbitration + block * DATA_BYTES, data, 2 * MIN(room, 32));
	memcpy(data, jack->arbitration + block * DATA_BYTES, DATA_BYTES);
	return 0;
}

static unsigned serve_routes(struct flight *flight, uint8_t *data, uint32_t block, bool is_set)
{
	struct device *device = flight->at->device;
	if (block >= (peek(device->switch_info, SI_LINEAR_CAP) + 63) / 64)
		return agent_refuse(flight, "the block is past LinearFDBCap");
	if (is_set && device->refusal == REFUSES_TABLES)
		return BAD_FIELD;
	uint8_t *held = lft_entry(device, block * 64);
	for (unsigned i = 0; is_set && !device->refusal && i < 64; i++) {
		if (data[i] != DROP && data[i] > device->jack_count)
			return agent_refuse(flight, "an entry names no port");
		device->world->tally.routes_moved += held[i] != DROP && held[i] != data[i];
		held[i] = data[i];
	}
	memcpy(data, held, DATA_BYTES);
	return 0;
}

static unsigned serve_trees(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set)
{
	struct device *device = flight->at->device;
	unsigned position = modifier >> 28, first = (modifier & 0xFFFFFFF) * 32;
	unsigned room = peek(device->switch_info, SI_MULTICAST_CAP);
	if (position >= device_positions(device) || (modifier & 0xFFFFFFF) >= (room + 31) / 32)
		return agent_refuse(flight, "no such position or block");
	if (is_set && device->refusal == REFUSES_TABLES)
		return BAD_FIELD;
	for (unsigned i = 0; i < 32; i++) {
		unsigned mask = peek(data, bytes_at(2 * i, 2)), mlid = FIRST_MLID + first + i;
		bool held = (size_t)(first + i) * device_positions(device) < device->mft.count;
		if (is_set && mask && (first + i >= room || mask >> MIN(device->jack_count + 1 - 16 * position, 16)))
			return agent_refuse(flight, "an entry is past MulticastFDBCap, or names no port");
		if (is_set && !device->refusal && (mask || held))
			*mft_entry(device, mlid, position) = mask;
		else
			poke(data, bytes_at(2 * i, 2), held ? *mft_entry(device, mlid, position) : 0);
	}
	return 0;
}

static const struct attribute {
	unsigned (*serve)(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set);
	bool read_only, switches_only;
} attributes[] = {
	[NODE_DESCRIPTION] = { serve_description, .read_only = true },
	[NODE_INFO] = { serve_node_info, .read_only = true },
	[SWITCH_INFO] = { serve_switch_info, .switches_only = true },
	[GUID_INFO] = { .serve = serve_guids },
	[PORT_INFO] = { .serve = port_info_serve },
	[PKEY_TABLE] = { .serve = serve_pkeys },
	[SL_TO_VL] = { .serve = serve_sl_to_vl },
	[VL_ARBITRATION] = { .serve = serve_arbitration },
	[LINEAR_TABLE] = { serve_routes, .switches_only = true },
	[MULTICAST_TABLE] = { serve_trees, .switches_only = true },
};

bool agent_serve(struct flight *flight)
{
	struct jack *end = jack_end(flight->at);
	struct world *world = end->device->world;
	uint8_t *mad = flight->mad;
	unsigned id = peek(mad, MAD_ATTRIBUTE), method = peek(mad, MAD_METHOD), status = BAD_ATTRIBUTE;
	uint32_t modifier = peek(mad, MAD_MODIFIER);
	if (id != SM_INFO && !key_passes(end, mad))
		return false;
	if (method == REPRESS) {
		if (end->trap && peek(mad, MAD_TID) == end->trap_tid) {
			end->trap = 0;
			start_next_trap(end);
		}
		return false;
	}

	const struct attribute *attribute =
		id < countof(attributes) && attributes[id].serve ? attributes + id : nullptr;
	auto failing = end->device->failing;
	bool fails = id == failing.attribute && method & failing.methods;
	if (fails && failing.way != UNANSWERED)
		status = failing.way == BUSY ? IS_BUSY : BAD_FIELD;
	else if (attribute && ((attribute->read_only && method == SET) || (attribute->switches_only && end->number)))
		agent_refuse(flight, "the device has no such attribute or method");
	else if (attribute)
		status = attribute->serve(flight, mad + AT_DATA, modifier, method == SET);
	if (attribute && method == SET && world->watch)
		world->watch(end, id, modifier);
	poke(mad, MAD_METHOD, GET | RESPONSE);
	poke(mad, MAD_STATUS, status);
	poke(mad, MAD_RETURNING, peek(mad, MAD_CLASS) == CLASS_DIRECTED);
	return !fails || failing.way > UNANSWERED;
}
