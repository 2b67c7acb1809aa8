#include "mcast/values.h"

#include "plan/qos.h"
#include "policy/sieve.h"

#define FIELD(member, ...) { #member, offsetof(struct group_values, member), __VA_ARGS__ }

/* Where each is in the policy, and in a record. Those with a selector have two bits of the component mask. */
static const struct field_layout {
	const char *name;
	size_t setting;
	uint8_t component, word, shift, bits;
	bool has_selector;
} fields[GROUP_FIELDS] = {
	[GROUP_QKEY] = FIELD(qkey, 2, 8, 0, 32, false),
	[GROUP_MTU] = FIELD(mtu, 4, 9, 8, 8, true),
	[GROUP_TCLASS] = FIELD(tclass, 6, 9, 0, 8, false),
	[GROUP_RATE] = FIELD(rate, 8, 10, 8, 8, true),
	[GROUP_PACKET_LIFE] = FIELD(packet_life, 10, 10, 0, 8, true),
	[GROUP_SL] = FIELD(sl, 12, 11, 28, 4, false),
	[GROUP_FLOW_LABEL] = FIELD(flow_label, 13, 11, 8, 20, false),
	[GROUP_HOP_LIMIT] = FIELD(hop_limit, 14, 11, 0, 8, false),
};

struct bound group_field_asked(const struct umad_sa_mcmember_record *record, uint64_t mask, enum group_field field)
{
	const struct field_layout *layout = &fields[field];
	__be32 word;
	memcpy(&word, (const __be32 *)record + layout->word, sizeof word);
	uint32_t raw = be32toh(word) >> layout->shift & UINT32_MAX >> (32 - layout->bits);
	mask >>= layout->component;
	return layout->has_selector ? bound_of(mask, raw) : (struct bound){ mask & 1, UMAD_SA_SELECTOR_EXACTLY, raw };
}

uint32_t group_field_get(const struct umad_sa_mcmember_record *record, enum group_field field)
{
	return group_field_asked(record, 0, field).value;
}

int64_t group_field_nearest(struct bound bound, enum group_field field, uint32_t value)
{
	if (field == GROUP_RATE)
		return bound_nearest_rate(bound, value) ?: -1;
	int64_t nearest = bound_nearest(bound, value);
	if (field == GROUP_MTU)
		return nearest && nearest <= MTU_MAX ? nearest : -1;
	return field == GROUP_PACKET_LIFE && nearest > UMAD_SA_RATE_MTU_PKT_LIFE_MASK ? -1 : nearest;
}

bool group_is_within(const struct umad_sa_mcmember_record *record, struct bound bound, enum group_field field)
{
	uint32_t value = group_field_get(record, field);
	return group_field_nearest(bound, field, value) == value;
}

struct group_terms group_resolve(const struct policy *policy, struct gid mgid, uint16_t pkey,
				 const struct multicast_group *entry)
{
	struct group_terms terms = { .partition = policy_partition(policy, pkey),
				     .required = policy->multicast.required_components };
	const struct multicast_rule *rule = terms.rule = policy_multicast_rule(policy, mgid, pkey);
	terms.denied = rule && rule->deny.value;
	if (rule && rule->required_components.create.given)
		terms.required.create = rule->required_components.create;
	if (rule && rule->required_components.join.given)
		terms.required.join = rule->required_components.join;

	bool is_ip = mgid_is_ipoib(mgid);
	const struct group_values *levels[] = {
		[FROM_ENTRY] = entry && !is_ip ? &entry->values : nullptr,
		[FROM_RULE] = rule && !is_ip ? &rule->values : nullptr,
		[FROM_PARTITION] = terms.partition ? &terms.partition->multicast : nullptr,
		[FROM_DEFAULTS] = &policy->multicast.defaults,
	};
	for (enum group_field field = 0; field < GROUP_FIELDS; field++) {
		for (unsigned level = 0; level < countof(levels) && !terms.values[field].given; level++) {
			if (levels[level]) {
				terms.values[field] =
					*(const struct setting *)((const char *)levels[level] + fields[field].setting);
				terms.origins[field] = level;
			}
		}
	}

	struct qos_verdict qos = qos_of_partition(policy, terms.partition);
	if (qos.class && terms.origins[GROUP_SL] >= FROM_PARTITION) {
		terms.values[GROUP_SL] = (struct setting){ qos.sl, qos.at, true };
		terms.origins[GROUP_SL] = FROM_QOS;
	}
	return terms;
}

struct configured_groups groups_configured(const struct policy *policy)
{
	size_t partitions = policy->partitions.count;
	struct configured_groups groups = { .at = xcalloc(partitions + policy->multicast.groups.count,
							  sizeof *groups.at) };
	for (size_t i = 0; i < partitions; i++) {
		const struct partition *partition = &policy->partitions.at[(i + partitions - 1) % partitions];
		if (partition->ipoib.value)
			groups.at[groups.count++] = (struct multicast_group){
				.at = partition->ipoib.at,
				.mgid = mgid_broadcast(partition->pkey.value, UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL),
				.partition = partition,
			};
	}
	each (entry, policy->multicast.groups) {
		const struct partition *partition = entry->partition;
		if (!partition->ipoib.value ||
		    !gids_equal(entry->mgid, mgid_broadcast(partition->pkey.value, UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL)))
			groups.at[groups.count++] = *entry;
	}
	each (group, groups)
		groups.broadcast_scopes[mgid_pkey(group->mgid)] |= mgid_is_broadcast(group->mgid)
								   << mgid_scope(group->mgid);
	return groups;
}

bool groups_anchor(const struct configured_groups *groups, struct gid mgid)
{
	return mgid_is_ipoib(mgid) && groups->broadcast_scopes[mgid_pkey(mgid)] >> mgid_scope(mgid) & 1;
}

const char *group_field_name(enum group_field field)
{
	return fields[field].name;
}

struct label group_value_label(enum group_field field, uint32_t value)
{
	if (field == GROUP_MTU && value && value <= MTU_MAX)
		return label_format("%u bytes", mtu_bytes(value));
	if (field == GROUP_RATE && rate_rank(value))
		return label_format("%g Gb/s", rate_gbps(value));
	if (field == GROUP_PACKET_LIFE)
		return label_format("%.3g s", (double)time_of_code(value) / SECOND);
	if (field == GROUP_QKEY)
		return label_format("0x%04x", value);
	return label_format("%s%u", field <= GROUP_RATE ? "the unknown code " : "", value);
}

struct label group_value_key(const struct group_terms *terms, enum group_field field)
{
	const char *name = fields[field].name, *partition = terms->partition ? terms->partition->name.text : "NAME";
	switch (terms->origins[field]) {
	case FROM_ENTRY:
		return label_format("multicast.groups[].%s", name);
	case FROM_RULE:
		return label_format("multicast.rules[].%s", name);
	case FROM_PARTITION:
		return label_format("partitions.%.100s.multicast.%s", partition, name);
	case FROM_QOS:
		return label_format("qos.classes, through partitions.%.100s.class or qos.default", partition);
	default:
		return label_format("multicast.defaults.%s", name);
	}
}

enum group_field group_beyond_link(const struct port *port, uint8_t mtu, uint8_t rate)
{
	return port->mtu < mtu ? GROUP_MTU : rate_rank(port->rate) < rate_rank(rate) ? GROUP_RATE : GROUP_FIELDS;
}
