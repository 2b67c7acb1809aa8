/* Which class, and so which SL, a path gets. */
#include "plan/qos.h"

#include "base/bits.h"

bool qos_discards(const struct policy *policy, unsigned kinds, uint8_t sl)
{
	for (unsigned kind = 0; policy->qos.given && kind < PORT_KINDS; kind++) {
		const struct qos_tables *tables = &policy->qos.tables[kind];
		if (kinds >> kind & 1 && sl < tables->sl2vl.count && tables->sl2vl.at[sl] == VL_DISCARD)
			return true;
	}
	return false;
}

static bool is_end_of(const struct node *node, size_t bit)
{
	return node && node->assigned.qos_ends && bit_test(node->assigned.qos_ends, bit);
}

static bool holds(struct ranges criterion, bool carried, uint64_t value)
{
	return !criterion.count || (carried && ranges_contain(criterion, value));
}

static bool names_partition(const struct qos_rule *rule, const struct partition *partition, uint16_t pkey)
{
	bool in_partition = !rule->partitions.count;
	each (named, rule->partitions)
		in_partition |= *named == partition;
	return in_partition && holds(rule->pkey, true, pkey & PKEY_BASE);
}

bool qos_rule_has_partition(const struct qos_rule *rule, const struct partition *partition)
{
	return names_partition(rule, partition, partition->pkey.value);
}

static bool rule_matches(const struct qos_rule *rule, size_t index, const struct qos_request *request,
			 const struct partition *partition)
{
	return names_partition(rule, partition, request->pkey) &&
	       holds(rule->service_id, request->has_service_id, request->service_id) &&
	       holds(rule->qos_class, request->has_qos_class, request->qos_class) &&
	       (!rule->has_source || is_end_of(request->source, 2 * index)) &&
	       (!rule->has_destination || is_end_of(request->destination, 2 * index + 1));
}

static struct qos_verdict verdict_for(const struct qos_class *class, struct place at)
{
	return (struct qos_verdict){ class->sl.value, class, at };
}

static struct qos_verdict verdict_for_sl(const struct setting *sl)
{
	return (struct qos_verdict){ .sl = sl->value, .at = sl->at };
}

struct qos_verdict qos_classify(const struct policy *policy, const struct qos_request *request)
{
	const struct partition *partition = policy_partition(policy, request->pkey);
	each (rule, policy->qos.rules)
		if (rule_matches(rule, rule - policy->qos.rules.at, request, partition))
			return verdict_for(rule->class, rule->at);
	if (partition && partition->class)
		return verdict_for(partition->class, partition->class_at);
	if (partition && partition->multicast.sl.given)
		return verdict_for_sl(&partition->multicast.sl);
	if (policy->qos.default_class)
		return verdict_for(policy->qos.default_class, policy->qos.default_at);
	return verdict_for_sl(&policy->multicast.defaults.sl);
}

/* It is the SL of a path that names nothing but the partition, so a rule for the whole partition counts too. */
struct qos_verdict qos_of_partition(const struct policy *policy, const struct partition *partition)
{
	return qos_classify(policy, &(struct qos_request){ .pkey = partition ? partition->pkey.value : 0 });
}
