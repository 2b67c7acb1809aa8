/* Compiles classes and raw tables into the SL2VL and arbitration tables of one port. */
#include "plan/qos.h"

constexpr unsigned SLS = 16;
constexpr unsigned WEIGHT_MAX = 255;
constexpr unsigned WHOLE_LINK = 100;
/* Packets of 4 KiB that priority classes without a share may send before the low table gets its turn. */
constexpr uint8_t UNSHARED_HIGH_LIMIT = 8;

/* The SLs that go on one VL. */
struct lane {
	uint16_t sls;
	unsigned share; /* in percent; 0 until the rest of the link is divided */
	bool high;
	uint8_t vl;
};

struct lanes {
	struct lane at[SLS];
	size_t count;
};

/* What a port has room for. */
struct room {
	unsigned vls, low, high;
};

static struct lane *lane_of(struct lanes *lanes, unsigned sl)
{
	each (lane, *lanes)
		if (lane->sls >> sl & 1)
			return lane;
	lanes->at[lanes->count] = (struct lane){ .sls = 1 << sl, .vl = sl };
	return &lanes->at[lanes->count++];
}

static void merge(struct lanes *lanes, struct lane *into, struct lane *from)
{
	*into = (struct lane){ into->sls | from->sls, into->share + from->share, into->high && from->high,
			       MIN(into->vl, from->vl) };
	*from = lanes->at[--lanes->count];
}

/* A lane for each SL that a class names. Hosts may pick any other, so those go with unclassed traffic. */
static struct lanes lanes_of_classes(const struct policy *policy)
{
	struct lanes lanes = {};
	unsigned named = 0, shared = 0, unshared = 0;
	each (class, policy->qos.classes) {
		struct lane *lane = lane_of(&lanes, class->sl.value);
		lane->share += class->share.value;
		lane->high |= class->priority.value;
		named |= lane->sls;
	}
	const struct qos_class *fallback = policy->qos.default_class;
	lane_of(&lanes, fallback ? fallback->sl.value : 0)->sls |= ~named;

	each (lane, lanes) {
		shared += lane->share;
		unshared += !lane->share;
	}
	unsigned rest = WHOLE_LINK - MIN(shared, WHOLE_LINK);
	each (lane, lanes)
		if (!lane->share)
			lane->share = MAX(1, rest / MAX(1, unshared));
	return lanes;
}

static unsigned count_lanes(const struct lanes *lanes, bool high)
{
	unsigned count = 0;
	each (lane, *lanes)
		count += lane->high == high;
	return count;
}

static struct lane *smallest(struct lanes *lanes, bool high, const struct lane *except)
{
	struct lane *least = nullptr;
	each (lane, *lanes)
		if (lane->high == high && lane != except && (!least || lane->share <= least->share))
			least = lane;
	return least;
}

/* Merges the smallest lanes of one priority until no more than `limit` are left. */
static void squeeze(struct lanes *lanes, bool high, unsigned limit)
{
	while (count_lanes(lanes, high) > MAX(1, limit)) {
		struct lane *least = smallest(lanes, high, nullptr);
		merge(lanes, smallest(lanes, high, least), least);
	}
}

/* Gives each lane the VL of its SL's number if they all fit so, and else numbers them in that order. */
static void fit_to_port(struct lanes *lanes, struct room room)
{
	each (lane, *lanes)
		lane->high &= room.vls > 1 && room.high;
	unsigned low = MIN(count_lanes(lanes, false), room.low);
	squeeze(lanes, true, MIN(room.high, room.vls - MIN(low, room.vls)));
	squeeze(lanes, false, MIN(room.low, room.vls - count_lanes(lanes, true)));

	unsigned wanted = 0;
	each (lane, *lanes)
		wanted |= 1 << lane->vl;
	if (wanted >> room.vls)
		each (lane, *lanes)
			lane->vl = __builtin_popcount(wanted & ((1 << lane->vl) - 1));
}

/* Regroups the lanes as a raw SL2VL table has them, so that the shares still apply. */
static void follow_map(struct lanes *lanes, const uint8_t vls[SLS], struct room room)
{
	struct lanes by_vl = {};
	for (unsigned sl = 0; sl < SLS; sl++)
		if (vls[sl] != VL_DISCARD)
			(void)lane_of(&by_vl, vls[sl]);
	each (lane, *lanes) {
		if (vls[lane->vl] == VL_DISCARD)
			continue;
		struct lane *mapped = lane_of(&by_vl, vls[lane->vl]);
		mapped->share += lane->share;
		mapped->high |= lane->high && room.high;
	}
	each (lane, by_vl)
		lane->share = MAX(1, lane->share);
	*lanes = by_vl;
}

static unsigned share_of(const struct lanes *lanes, bool high)
{
	unsigned share = 0;
	each (lane, *lanes)
		share += lane->high == high ? lane->share : 0;
	return share;
}

static unsigned entries_for(const struct lanes *lanes, bool high, unsigned scale)
{
	unsigned entries = 0;
	each (lane, *lanes)
		entries += lane->high == high ? howmany(lane->share * scale, WEIGHT_MAX) : 0;
	return entries;
}

/*
 * An entry sends whole packets, of up to 65 units each, so small weights would all come to the same. They are scaled
 * up as far as the table has room, or until the smallest fills two entries. A lane's entries are spread out, and all
 * but its last are full, so that only that one is rounded up to a packet.
 */
static void fill_table(struct lanes *lanes, bool high, struct vlarb_entry *table, unsigned room)
{
	const struct lane *least = smallest(lanes, high, nullptr);
	if (!least)
		return;
	room = MIN(room, VLARB_BLOCK);
	unsigned scale = MAX(1, MIN(2 * WEIGHT_MAX / least->share, room * WEIGHT_MAX / share_of(lanes, high)));
	while (scale > 1 && entries_for(lanes, high, scale) > room)
		scale--;
	for (unsigned given = 0, used = 0; given < room * WEIGHT_MAX; given += WEIGHT_MAX) {
		each (lane, *lanes) {
			unsigned weight = lane->high == high ? lane->share * scale : 0;
			if (weight > given && used < room)
				table[used++] = (struct vlarb_entry){ lane->vl, MIN(weight - given, WEIGHT_MAX) };
		}
	}
}

/* How many packets the high table may send for each one of the low table's. Never 255, which means no limit. */
static uint8_t high_limit(const struct policy *policy, const struct lanes *lanes)
{
	unsigned high = share_of(lanes, true);
	each (class, policy->qos.classes)
		if (high && class->priority.value && !class->share.value)
			return UNSHARED_HIGH_LIMIT;
	return MIN(WHOLE_LINK, high / MAX(1, share_of(lanes, false)));
}

static void copy_table(struct vlarb_entry *table, unsigned room, const struct vlarb_entry *raw, size_t count,
		       const uint8_t onto[SLS])
{
	for (unsigned i = 0; i < MIN(room, count); i++)
		table[i] = (struct vlarb_entry){ onto[raw[i].vl], raw[i].weight };
}

static unsigned turns_of(const struct port_qos *tables, uint8_t vl)
{
	unsigned turns = 0;
	for (size_t i = 0; i < countof(tables->low); i++)
		turns += (tables->low[i].vl == vl && tables->low[i].weight) +
			 (tables->high[i].vl == vl && tables->high[i].weight);
	return turns;
}

/* A raw table, or what fits of it, may leave a VL out. It then gets an empty entry, or one that another can spare. */
static void keep_from_starving(struct port_qos *tables, uint8_t vl, struct room room)
{
	if (vl == VL_DISCARD || turns_of(tables, vl))
		return;
	struct vlarb_entry *spare = nullptr;
	for (struct vlarb_entry *entry = tables->low; entry < tables->low + room.low; entry++)
		if ((!spare || spare->weight) && (!entry->weight || turns_of(tables, entry->vl) > 1))
			spare = entry;
	if (spare)
		*spare = (struct vlarb_entry){ vl, 1 };
}

void qos_compile(const struct policy *policy, const struct port *port, uint8_t vls, struct port_qos *tables)
{
	const struct qos_tables *raw = &policy->qos.tables[qos_port_kind(port)];
	struct room room = {
		.vls = vl_count(vls),
		.low = MIN(field_get(port->info, IB_PORT_VL_ARBITRATION_LOW_CAP_F), countof(tables->low)),
		.high = MIN(field_get(port->info, IB_PORT_VL_ARBITRATION_HIGH_CAP_F), countof(tables->high)),
	};
	struct lanes lanes = lanes_of_classes(policy);
	uint8_t map[SLS];
	if (raw->sl2vl.count == SLS) {
		for (unsigned sl = 0; sl < SLS; sl++)
			map[sl] = raw->sl2vl.at[sl] == VL_DISCARD ? VL_DISCARD : raw->sl2vl.at[sl] % room.vls;
		follow_map(&lanes, map, room);
	} else {
		fit_to_port(&lanes, room);
		for (unsigned sl = 0; sl < SLS; sl++)
			map[sl] = lane_of(&lanes, sl)->vl;
	}

	/* What each VL of a raw table is on this port. With no raw map, a class's weight goes wherever the class has.
	 */
	uint8_t onto[SLS];
	for (unsigned vl = 0; vl < SLS; vl++)
		onto[vl] = vl % room.vls;
	each (class, policy->qos.classes)
		if (!raw->sl2vl.count)
			onto[class->sl.value] = map[class->sl.value];

	*tables = (struct port_qos){};
	tables->high_limit = raw->high_limit.given ? raw->high_limit.value : high_limit(policy, &lanes);
	copy_table(tables->low, room.low, raw->vlarb_low.at, raw->vlarb_low.count, onto);
	copy_table(tables->high, room.high, raw->vlarb_high.at, raw->vlarb_high.count, onto);
	/* With no class and no map, raw weights can only mean that each SL is on the VL of its number. */
	for (unsigned sl = 0; !policy->qos.classes.count && !raw->sl2vl.count && sl < room.vls; sl++)
		if (turns_of(tables, sl))
			map[sl] = sl;
	if (!raw->vlarb_low.count)
		fill_table(&lanes, false, tables->low, room.low);
	if (!raw->vlarb_high.count)
		fill_table(&lanes, true, tables->high, room.high);

	if (raw->sl2vl.count || raw->vlarb_low.count || raw->vlarb_high.count) {
		keep_from_starving(tables, map[0], room);
		keep_from_starving(tables, map[policy->sm.sl.value], room);
		each (class, policy->qos.classes)
			keep_from_starving(tables, map[class->sl.value], room);
	}
	for (unsigned sl = 0; sl < SLS; sl += 2)
		tables->sl2vl[sl / 2] = map[sl] << 4 | map[sl + 1];
}
