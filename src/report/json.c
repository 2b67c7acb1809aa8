#include "report/json.h"

#include "mcast/values.h"

#include <inttypes.h>

static struct arena process_arena;

static void *allocate(size_t size)
{
	return arena_alloc(&process_arena, size, 1);
}

static void keep(void *)
{
}

void json_never_free()
{
	json_set_alloc_funcs(allocate, keep);
}

json_t *text_json(const char *text)
{
	if (!text)
		return json_null();
	size_t length = strlen(text);
	scoped char *clean = xresize(nullptr, length + 1, length + 1, 1);
	text_clean(clean, text, length);
	return json_string_nocheck(clean);
}

json_t *taken_json(char *text)
{
	scoped char *taken = text;
	return text_json(taken);
}

json_t *label_json(struct label label)
{
	return text_json(label.text);
}

json_t *guid_json(uint64_t guid)
{
	return label_json(label_format("0x%016" PRIx64, guid));
}

json_t *pkey_json(uint16_t pkey)
{
	return label_json(label_format("0x%04x", pkey & PKEY_BASE));
}

json_t *partition_json(const struct policy *policy, uint16_t pkey)
{
	const struct partition *partition = policy_partition(policy, pkey);
	return partition ? text_json(partition->name.text) : pkey_json(pkey);
}

json_t *node_json(const struct node *node)
{
	return node ? object_of("name", node_name(node), "guid", guid_json(node->guid), "lid", node->assigned.lid)
		    : json_null();
}

json_t *group_json(const struct policy *policy, const struct umad_sa_mcmember_record *record)
{
	json_t *group = object_of(
		"mgid", gid_label(gid_at(record->mgid)), "mlid", label_format("0x%04x", be16toh(record->mlid)),
		"partition", partition_json(policy, be16toh(record->pkey)), "pkey", pkey_json(be16toh(record->pkey)),
		"mtu", mtu_bytes(group_field_get(record, GROUP_MTU)), "rate",
		rate_gbps(group_field_get(record, GROUP_RATE)), "qkey",
		group_value_label(GROUP_QKEY, group_field_get(record, GROUP_QKEY)), "packet_life_us",
		time_of_code(group_field_get(record, GROUP_PACKET_LIFE)));
	for (enum group_field field = GROUP_SL; field < GROUP_FIELDS; field++)
		object_put(group, group_field_name(field), group_field_get(record, field));
	return group;
}

json_t *files_json(const struct policy *policy)
{
	json_t *files = json_array();
	each (source, policy->sources)
		array_add(files, object_of("name", source->name, "sha256", source->digest));
	return files;
}

json_t *members_put(json_t *object, const struct json_member *members)
{
	for (; members->key; members++)
		if (members->value)
			json_object_set_new_nocheck(object, members->key, members->value);
	return object;
}

json_t *array_at(json_t *object, const char *key)
{
	if (!json_object_get(object, key))
		object_put(object, key, json_array());
	return json_object_get(object, key);
}
