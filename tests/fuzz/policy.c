/* Any text is refused with an error, or gives a policy that keeps policy.h's promises. A form feed parts two files. */
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool is_whole(struct selectors list)
{
	each (selector, list) {
		if (!selector->text || (selector->kind == SELECT_EXCEPT && !is_whole(selector->except)))
			return false;
		if (selector->kind == SELECT_NAME && !selector->name)
			return false;
		if (selector->kind == SELECT_CABLED && !selector->cabled->name == !selector->cabled->guid)
			return false;
	}
	return true;
}

static bool is_sound(const struct policy *policy)
{
	bool sound = policy->partitions.at[policy->partitions.count - 1].pkey.value == PKEY_DEFAULT;
	each (partition, policy->partitions)
		sound &= partition->pkey.value && policy_partition(policy, partition->pkey.value) == partition &&
			 is_whole(partition->full) && is_whole(partition->limited) && is_whole(partition->both);
	each (group, policy->port_groups)
		sound &= is_whole(group->members);
	each (group, policy->multicast.groups)
		sound &= group->partition && group->mgid.bytes[0] == 0xFF;
	each (rule, policy->qos.rules)
		sound &= rule->class && rule->class->sl.given;

	struct policy *built_in = policy_built_in();
	json_t *some = policy_differences(built_in, policy), *none = policy_differences(policy, policy);
	sound &= !json_array_size(none);
	json_decref(some);
	json_decref(none);
	policy_free(built_in);
	return sound;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	const char *text = (const char *)bytes, *feed = length ? memchr(text, '\f', length) : nullptr;
	struct source files[2] = { { "a.yaml", text, feed ? (size_t)(feed - text) : length, "" } };
	if (feed)
		files[1] = (struct source){ "b.yaml", feed + 1, length - files[0].length - 1, "" };
	struct diags diags = {};
	struct policy *policy = policy_parse(files, feed ? 2 : 1, &diags);
	json_t *json = diags_to_json(&diags);
	if (!policy == !diags.errors || (policy && !is_sound(policy)) || json_array_size(json) < diags.all.count)
		abort();
	json_decref(json);
	policy_free(policy);
	diags_free(&diags);
	return 0;
}
