/* Which class, and so which SL, a path gets. */
#include "plan/qos.h"

#include "policy/sieve.h"

bool qos_discards(const struct policy *policy, unsigned kinds, uint8_t sl)
{
	for (unsigned kind = 0; policy->qos.given && kind < PORT_KINDS; kind++) {
		const struct qos_tables *tables = &policy->qos.tables[kind];
		if (kinds >> kind & 1 && sl < tables->sl2vl.count && tables->sl2vl.at[sl] == VL_DISCARD)
			return true;
	}
	return false;
}

static const struct qos_rule *first_rule(const struct policy *policy, const struct qos_request *request)
{
	uint16_t pkey = request->pkey & PKEY_BASE;
	struct scope asked = { .sides = {
				       { &(struct range){ pkey, pkey }, 1 },
				       { &(struct range){ request->service_id, request->service_id },
					 request->has_service_id },
				       { &(struct range){ request->qos_class, request->qos_class },
					 request->has_qos_class },
			       } };
	const uint64_t *among[SIDES] = {
		[SIDE_SOURCE] = request->source ? request->source->assigned.qos_ends : nullptr,
		[SIDE_DESTINATION] = request->destination ? request->destination->assigned.qos_ends : nullptr,
	};
	size_t first = sieve_first(policy->qos.sieve, &asked, among);
	return first < policy->qos.rules.count ? &policy->qos.rules.at[first] : nullptr;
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
	const struct qos_rule *rule = first_rule(policy, request);
	if (rule)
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
