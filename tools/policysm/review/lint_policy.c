#include "policysm/review/lint.h"

#include "plan/qos.h"

unsigned lanes_needed(const struct policy *policy)
{
	/* Without a default class, traffic that is in none travels on SL 0. */
	unsigned levels = !policy->qos.default_class;
	each (class, policy->qos.classes)
		levels |= 1U << class->sl.value;
	return policy->qos.tables[PORT_SWITCH].sl2vl.count ? 1 : __builtin_popcount(levels);
}

void lint_lanes(const struct policy *policy, unsigned vls, const char *which, struct diags *diags)
{
	if (lanes_needed(policy) <= vls)
		return;
	diag_warning(diags, policy->qos.classes.at[policy->qos.classes.count - 1].name.at, "too-few-vls",
		     "the classes need %u VLs, but %s only %u, so the smallest classes share one", lanes_needed(policy),
		     which ?: "links.max_vls allows", vls);
	diag_fix(diags, "give some classes the same sl%s", which ? "" : ", or raise links.max_vls");
}

void warn_all_limited(const struct partition *partition, struct diags *diags)
{
	diag_warning(diags, partition->name.at, "all-limited",
		     "the members of partition \"%s\" are all limited, so none can talk to another",
		     partition->name.text);
	diag_fix(diags, "list under `full` the ports that the others are to reach");
}

static void warn_shadowed(struct place rule, struct place earlier, struct diags *diags)
{
	diag_warning(diags, rule, "rule-never-matches",
		     "this rule can never match: the one at %s:%u takes all that it would", earlier.source->name,
		     earlier.line);
	diag_fix(diags, "the first match wins, so put the narrower rule first");
}

static bool covers_prefix(const struct multicast_rule *wide, const struct multicast_rule *narrow)
{
	unsigned bytes = wide->mgid_bits / 8, rest = wide->mgid_bits % 8;
	return wide->mgid_bits <= narrow->mgid_bits && memcmp(&wide->mgid, &narrow->mgid, bytes) == 0 &&
	       (!rest || !((wide->mgid.bytes[bytes] ^ narrow->mgid.bytes[bytes]) >> (8 - rest)));
}

static void lint_multicast_rules(const struct policy *policy, struct diags *diags)
{
	each (rule, policy->multicast.rules) {
		const struct multicast_rule *earlier = policy->multicast.rules.at;
		while (earlier < rule && !((!earlier->partition || earlier->partition == rule->partition) &&
					   covers_prefix(earlier, rule)))
			earlier++;
		if (earlier < rule)
			warn_shadowed(rule->at, earlier->at, diags);
	}
}

/* An empty criterion holds for every request. */
static bool covers_ranges(struct ranges wide, struct ranges narrow)
{
	if (!wide.count || !narrow.count)
		return !wide.count;
	each (inner, narrow) {
		bool within = false;
		each (outer, wide)
			within |= outer->first <= inner->first && inner->last <= outer->last;
		if (!within)
			return false;
	}
	return true;
}

/* Judged by how they are written: each of the narrower list's selectors stands in the wider, or `all` does. */
static bool covers_ports(struct selectors wide, bool has_wide, struct selectors narrow, bool has_narrow)
{
	if (!has_wide || !has_narrow)
		return !has_wide;
	each (inner, narrow) {
		bool within = inner->kind == SELECT_EXCEPT;
		each (outer, wide) {
			if (outer->kind == SELECT_EXCEPT)
				return false;
			within |= outer->kind == SELECT_ALL ||
				  (outer->kind == inner->kind && strcmp(outer->text, inner->text) == 0);
		}
		if (!within)
			return false;
	}
	return true;
}

static bool covers_partitions(const struct qos_rule *wide, const struct qos_rule *narrow)
{
	if (!wide->partitions.count || !narrow->partitions.count)
		return !wide->partitions.count;
	each (partition, narrow->partitions)
		if (!qos_rule_has_partition(&(struct qos_rule){ .partitions = wide->partitions }, *partition))
			return false;
	return true;
}

static bool covers_rule(const struct qos_rule *wide, const struct qos_rule *narrow)
{
	return covers_partitions(wide, narrow) && covers_ranges(wide->pkey, narrow->pkey) &&
	       covers_ranges(wide->service_id, narrow->service_id) &&
	       covers_ranges(wide->qos_class, narrow->qos_class) &&
	       covers_ports(wide->source, wide->has_source, narrow->source, narrow->has_source) &&
	       covers_ports(wide->destination, wide->has_destination, narrow->destination, narrow->has_destination);
}

static void lint_qos_rules(const struct policy *policy, struct diags *diags)
{
	each (rule, policy->qos.rules) {
		const struct qos_rule *earlier = policy->qos.rules.at;
		while (earlier < rule && !covers_rule(earlier, rule))
			earlier++;
		bool has_partition = !rule->pkey.count;
		for (size_t i = 0; i < policy->partitions.count && !has_partition; i++)
			has_partition = qos_rule_has_partition(rule, &policy->partitions.at[i]);
		if (earlier < rule) {
			warn_shadowed(rule->at, earlier->at, diags);
		} else if (!has_partition) {
			diag_warning(diags, rule->at, "rule-never-matches",
				     "this rule can never match: %s has such a pkey",
				     rule->partitions.count ? "none of its partitions" : "no partition");
			diag_fix(diags, "name the partition instead, under match");
		}
	}
}

void lint_policy(const struct policy *policy, struct diags *diags)
{
	each (partition, policy->partitions)
		if (partition->pkey.value != PKEY_DEFAULT && partition->limited.count && !partition->full.count &&
		    !partition->both.count)
			warn_all_limited(partition, diags);
	lint_multicast_rules(policy, diags);
	lint_qos_rules(policy, diags);
	lint_lanes(policy, vl_count(policy->links.max_vls.value), nullptr, diags);
}
