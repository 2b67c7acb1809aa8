#include "mcast/wish.h"

/* A field counts only with all of its bits. */
static const uint64_t field_masks[GROUP_FIELDS] = {
	[GROUP_MTU] = MASK(MTU_SEL) | MASK(MTU),
	[GROUP_RATE] = MASK(RATE_SEL) | MASK(RATE),
	[GROUP_QKEY] = MASK(QKEY),
	[GROUP_PACKET_LIFE] = MASK(LIFE_TIME_SEL) | MASK(LIFE_TIME),
	[GROUP_SL] = MASK(SL),
	[GROUP_TCLASS] = MASK(TCLASS),
	[GROUP_FLOW_LABEL] = MASK(FLOW_LABEL),
	[GROUP_HOP_LIMIT] = MASK(HOP_LIMIT),
};

static uint32_t raw_field(const struct umad_sa_mcmember_record *record, enum group_field field)
{
	uint32_t word = be32toh(record->sl_flow_hop);
	const uint32_t raw[] = {
		[GROUP_MTU] = record->mtu,
		[GROUP_RATE] = record->rate,
		[GROUP_QKEY] = be32toh(record->qkey),
		[GROUP_PACKET_LIFE] = record->pkt_life,
		[GROUP_SL] = word >> 28,
		[GROUP_TCLASS] = record->tclass,
		[GROUP_FLOW_LABEL] = word >> 8 & 0xFFFFF,
		[GROUP_HOP_LIMIT] = word & 0xFF,
	};
	return raw[field];
}

static bool has_selector(enum group_field field)
{
	return __builtin_popcountll(field_masks[field]) > 1;
}

uint32_t group_field_get(const struct umad_sa_mcmember_record *record, enum group_field field)
{
	return raw_field(record, field) & (has_selector(field) ? UMAD_SA_RATE_MTU_PKT_LIFE_MASK : UINT32_MAX);
}

struct wish wish_for(const struct join_request *request, enum group_field field)
{
	if (~request->mask & field_masks[field])
		return (struct wish){ .selector = UMAD_SA_SELECTOR_LARGEST_AVAIL };
	if (!has_selector(field))
		return (struct wish){ UMAD_SA_SELECTOR_EXACTLY, raw_field(&request->record, field) };
	return (struct wish){ raw_field(&request->record, field) >> UMAD_SA_SELECTOR_SHIFT,
			      group_field_get(&request->record, field) };
}

bool wish_is_granted(struct wish wish, enum group_field field, uint32_t value)
{
	uint32_t wished = field == GROUP_RATE ? rate_rank(wish.value) : wish.value;
	uint32_t ours = field == GROUP_RATE ? rate_rank(value) : value;
	switch (wish.selector) {
	case UMAD_SA_SELECTOR_GREATER_THAN:
		return ours > wished && (wished || field != GROUP_RATE || wish.value < RATE_SLOWEST);
	case UMAD_SA_SELECTOR_LESS_THAN:
		return ours < wished;
	case UMAD_SA_SELECTOR_EXACTLY:
		return ours == wished;
	default:
		return true;
	}
}

struct label wish_label(struct wish wish, enum group_field field)
{
	static const char *const words[] = { "above ", "below ", "", "" };
	return label_format("%s %s%.40s", group_field_name(field), words[wish.selector],
			    group_value_label(field, wish.value).text);
}

uint32_t wish_nearest_value(struct wish wish, enum group_field field, uint32_t value)
{
	if (wish_is_granted(wish, field, value))
		return value;
	int step = wish.selector == UMAD_SA_SELECTOR_EXACTLY ? 0 : wish.selector == UMAD_SA_SELECTOR_LESS_THAN ? -1 : 1;
	uint32_t next = wish.value + step;
	if (field == GROUP_RATE)
		next = rate_rank(wish.value) ? rate_of_rank(rate_rank(wish.value) + step) : 0;
	bool is_valid = field == GROUP_MTU    ? next && next <= MTU_MAX
			: field == GROUP_RATE ? next
					      : field != GROUP_PACKET_LIFE || next <= UMAD_SA_RATE_MTU_PKT_LIFE_MASK;
	return is_valid ? next : value;
}
