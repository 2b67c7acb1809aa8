#include "policysm/review/lint.h"

#include "mcast/values.h"
#include "policy/sieve.h"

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

/* One warning for each rule that denies groups which the policy itself asks for. */
static void lint_denials(const struct policy *policy, struct diags *diags)
{
	scoped struct configured_groups groups = groups_configured(policy);
	scoped struct denial {
		const struct multicast_group *first;
		size_t more;
	} *denials = xcalloc(policy->multicast.rules.count, sizeof *denials);
	each (group, groups) {
		auto rule = policy_multicast_rule(policy, group->mgid, group->partition->pkey.value);
		if (!rule || !rule->deny.value)
			continue;
		struct denial *denial = &denials[rule - policy->multicast.rules.at];
		*denial = (struct denial){ denial->first ?: group, denial->more + (denial->first != nullptr) };
	}
	for (size_t i = 0; i < policy->multicast.rules.count; i++) {
		const struct multicast_group *group = denials[i].first;
		if (!group)
			continue;
		diag_warning(diags, policy->multicast.rules.at[i].deny.at, "group-denied",
			     "this rule lets no port join %s %s of partition \"%s\"%s",
			     mgid_is_broadcast(group->mgid) ? "the IPoIB broadcast group" : "the configured group",
			     gid_label(group->mgid).text, group->partition->name.text,
			     denials[i].more
				     ? label_format(", nor %zu more that the policy configures", denials[i].more).text
				     : "");
		diag_fix(diags, "narrow its match, put a rule without deny before it, or drop the group at %s:%u",
			 group->at.source->name, group->at.line);
	}
}

void lint_policy(const struct policy *policy, struct diags *diags)
{
	each (partition, policy->partitions)
		if (partition->pkey.value != PKEY_DEFAULT && partition->limited.count && !partition->full.count &&
		    !partition->both.count)
			warn_all_limited(partition, diags);
	lint_rules(policy, diags);
	lint_denials(policy, diags);
	lint_lanes(policy, vl_count(policy->links.max_vls.value), nullptr, diags);
}
