/* portinfo.c - PortInfo, whose Set has no field mask and many ways to go wrong. */
#include "model/model.h"

/* Fields where 0 means no change, and `all` means whatever is supported. */
static const struct choice {
	const struct spot *enabled, *supported;
	unsigned all;
} choices[] = {
	{ &PI_WIDTHS_ENABLED, &PI_WIDTHS, 255 },
	{ &PI_SPEEDS_ENABLED, &PI_SPEEDS, 15 },
	{ &PI_FAST_SPEEDS_ENABLED, &PI_FAST_SPEEDS, 31 },
};
constexpr unsigned NO_FAST_SPEEDS = 30;

static const char *fault_in_addresses(const struct jack *jack, const uint8_t *data)
{
	unsigned lid = peek(data, PI_LID), sm_lid = peek(data, PI_SM_LID), lmc = peek(data, PI_LMC);
	if (!lid || lid >= FIRST_MLID || !sm_lid || sm_lid >= FIRST_MLID)
		return "LID or MasterSMLID is not a unicast LID";
	if (lid % (1U << lmc) || (lmc && jack_is_base(jack)))
		return "the LID does not suit the LMC";
	if (peek(data, PI_REREGISTER) && !jack_can(jack, HAS_REREGISTER))
		return "the port has no ClientReregister";
	return nullptr;
}

static const char *fault_in_link(const struct jack *jack, const uint8_t *data)
{
	unsigned state = peek(data, PI_STATE);
	if (state == INIT || state > ACTIVE || peek(data, PI_PHYSICAL) > DISABLED ||
	    peek(data, PI_DOWN_DEFAULT) > POLLING)
		return "a state cannot be asked for";
	if (jack_is_base(jack))
		return state ? "a base port 0 has no state" : nullptr;
	if (!peek(data, PI_MTU) || peek(data, PI_MTU) > peek(jack->info, PI_MTU_CAP))
		return "NeighborMTU is 0 or past MTUCap";
	if (peek(data, PI_VLS) > peek(jack->info, PI_VL_CAP))
		return "OperationalVLs is past VLCap";
	for (const struct choice *choice = choices; choice < choices + countof(choices); choice++) {
		unsigned asked = peek(data, *choice->enabled);
		if (asked != choice->all && asked != NO_FAST_SPEEDS && asked & ~peek(jack->info, *choice->supported))
			return "a width or speed is not supported";
	}
	return nullptr;
}

/* Whether the sender had been told this jack's present state when it sent the Set. */
static bool sender_knew(const struct flight *flight, const struct jack *jack)
{
	usec seen = flight->station ? jack->seen_at[flight->station->index] : 0;
	return seen && seen <= flight->sent;
}

/* A link can change, or an answer be lost, while a Set is on its way. Such a refusal is no one's fault. */
static unsigned check_transition(const struct flight *flight, const struct jack *jack, unsigned state)
{
	if (state < ARMED)
		return 0;
	if (jack_state(jack) != state - 1)
		return sender_knew(flight, jack) ? agent_refuse(flight, "the port is not in the state before that one")
						 : BAD_FIELD;
	if (state == ACTIVE && jack->cable && jack_state(jack->cable) < ARMED)
		return sender_knew(flight, jack) && sender_knew(flight, jack->cable)
			       ? agent_refuse(flight, "the far end is not Armed")
			       : BAD_FIELD;
	return 0;
}

static void copy(uint8_t *info, const uint8_t *data, const struct spot *spots, size_t count)
{
	for (size_t i = 0; i < count; i++)
		poke(info, spots[i], peek(data, spots[i]));
}

static void apply_addresses(struct jack *jack, const uint8_t *data)
{
	const struct spot fields[] = { PI_M_KEY, PI_PREFIX,	PI_LID,	  PI_SM_LID,	     PI_LEASE,
				       PI_LMC,	 PI_PROTECTION, PI_SM_SL, PI_SUBNET_TIMEOUT, PI_KEY_VIOLATIONS };
	bool moved = jack_lid(jack) && jack_lid(jack) != peek(data, PI_LID);
	bool rejoin = moved || peek(data, PI_REREGISTER) || peek(data, PI_SM_LID) != peek(jack->info, PI_SM_LID);
	jack->device->world->tally.lids_moved += moved;
	jack->reregistrations += peek(data, PI_REREGISTER);
	copy(jack->info, data, fields, countof(fields));
	if (rejoin && jack->host)
		host_notify(jack, true);
}

static void apply_link(const struct flight *flight, struct jack *jack, const uint8_t *data)
{
	const struct spot fields[] = { PI_MTU, PI_HIGH_LIMIT, PI_THRESHOLDS };
	uint8_t *info = jack->info;
	unsigned state = peek(data, PI_STATE), physical = peek(data, PI_PHYSICAL);
	unsigned lanes = peek(data, PI_VLS) ?: peek(info, PI_VLS);
	bool resized = lanes != peek(info, PI_VLS) || peek(data, PI_MTU) != peek(info, PI_MTU);
	jack->device->world->tally.bounces += jack_state(jack) == ACTIVE && (resized || state == DOWN || physical);
	copy(info, data, fields, countof(fields));
	poke(info, PI_VLS, lanes);
	poke(info, PI_DOWN_DEFAULT, peek(data, PI_DOWN_DEFAULT) ?: peek(info, PI_DOWN_DEFAULT));
	if (jack != jack_end(jack)) {
		poke(info, PI_STALL_AND_LIFE, peek(data, PI_STALL_AND_LIFE));
		poke(info, PI_ENFORCEMENT, jack->pkeys.count ? peek(data, PI_ENFORCEMENT) : 0);
	}
	for (const struct choice *choice = choices; choice < choices + countof(choices); choice++) {
		unsigned asked = peek(data, *choice->enabled);
		bool is_fast = choice->enabled == &PI_FAST_SPEEDS_ENABLED;
		if (asked && (!is_fast || peek(flight->mad, MAD_MODIFIER) >> 31))
			poke(info, *choice->enabled,
			     is_fast && asked == NO_FAST_SPEEDS ? 0 : asked & peek(info, *choice->supported));
	}

	if (state >= ARMED)
		jack_set_state(jack, state);
	if (state == DOWN && !jack->number)
		jack_set_state(jack, INIT);
	else if (physical && jack->number)
		jack_disable(jack, physical == DISABLED);
	else if (state == DOWN)
		link_restart(jack);
}

static unsigned set(const struct flight *flight, struct jack *jack, const uint8_t *data)
{
	bool is_end = jack == jack_end(jack);
	const char *fault = is_end ? fault_in_addresses(jack, data) : nullptr;
	fault = fault ?: fault_in_link(jack, data);
	if (jack->host && jack != flight->at)
		fault = "an adapter's port is set through its own link";
	if (fault)
		return agent_refuse(flight, fault);

	/* A Set that fails may have been applied in part. */
	unsigned status = check_transition(flight, jack, peek(data, PI_STATE));
	if (is_end && (!status || world_chance(jack->device->world, 50)))
		apply_addresses(jack, data);
	if (!status && !jack_is_base(jack))
		apply_link(flight, jack, data);
	return status;
}

unsigned port_info_serve(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set)
{
	struct device *device = flight->at->device;
	uint32_t number = jack_can(flight->at, HAS_EXTENDED_SPEEDS) ? modifier & 0x7FFFFFFF : modifier;
	if (number > device->jack_count)
		return agent_refuse(flight, "no such port");
	struct jack *jack = device->is_switch || number ? device->jacks + number : flight->at;
	bool reregister = is_set && peek(data, PI_REREGISTER);
	unsigned status = is_set ? set(flight, jack, data) : 0;

	memcpy(data, jack->info, DATA_BYTES);
	poke(data, PI_LOCAL_PORT, flight->at->number);
	poke(data, PI_REREGISTER, reregister);
	if (!is_set && peek(data, PI_PROTECTION) && peek(data, PI_M_KEY) != peek(flight->mad, MAD_M_KEY))
		poke(data, PI_M_KEY, 0);
	if (jack->number && jack_state(jack) == DOWN) {
		const struct spot unsettled[] = { PI_WIDTH, PI_SPEED, PI_FAST_SPEED, PI_MTU, PI_VLS };
		copy(data, (uint8_t[DATA_BYTES]){}, unsettled, countof(unsettled));
	}
	flight->described = status ? nullptr : jack;
	flight->epoch = jack->epoch;
	return status;
}
