/* json.h - writing and reading the JSON that reports are made of, so that each thing has one form in all of them. */
#pragma once
#include "policy/policy.h"
#include "topology/fabric.h"

#include <infiniband/umad_sa_mcm.h>

/* For a process that ends after one report, whose time would otherwise go to malloc and free. */
void json_never_free();

/* A string from any bytes, as text_clean leaves them; null gives JSON's null. The second frees its text. */
json_t *text_json(const char *text);
json_t *taken_json(char *text);
json_t *label_json(struct label label);
/* "0x0002c90300100001", since a JSON number cannot hold it. */
json_t *guid_json(uint64_t guid);
/* "0x7fff", without the membership bit. */
json_t *pkey_json(uint16_t pkey);
/* The name of the partition with this P_Key, or else the key. */
json_t *partition_json(const struct policy *policy, uint16_t pkey);
/* {name, guid, lid}, or null for null. */
json_t *node_json(const struct node *node);
/* {mgid, mlid, partition, pkey, mtu, rate, qkey, packet_life_us, sl, tclass, flow_label, hop_limit} */
json_t *group_json(const struct policy *policy, const struct umad_sa_mcmember_record *record);
/* [{name, sha256}] */
json_t *files_json(const struct policy *policy);

static inline json_t *flag_json(bool flag)
{
	return json_boolean(flag);
}

static inline json_t *same_json(json_t *value)
{
	return value;
}

/* The JSON for a value, by its type. C makes an int of a condition, so one that is meant as a flag needs a cast. */
#define value_json(value) \
	_Generic((value), \
		json_t *: same_json, \
		bool: flag_json, \
		double: json_real, \
		char *: text_json, \
		const char *: text_json, \
		struct label: label_json, \
		struct node *: node_json, \
		const struct node *: node_json, \
		default: json_integer)(value)

/*
 * Each takes over its values, and leaves out a null `json_t *`. The first two take up to 16 keys, each followed by
 * its value, and give the object.
 */
#define object_put(object, ...) members_put(object, (struct json_member[]){ RESCAN(MEMBERS(__VA_ARGS__)){} })
#define object_of(...) object_put(json_object(), __VA_ARGS__)
#define array_add(array, value) ((void)json_array_append_new(array, value_json(value)))

struct json_member {
	const char *key;
	json_t *value;
};

json_t *members_put(json_t *object, const struct json_member *members);

/* A macro cannot call itself, so each scan of the text turns one more pair into a member. */
#define MEMBERS(key, value, ...) { key, value_json(value) }, __VA_OPT__(MORE_MEMBERS NO_ARGUMENTS(__VA_ARGS__))
#define MORE_MEMBERS() MEMBERS
#define NO_ARGUMENTS ()
#define RESCAN(...) RESCAN_4(RESCAN_4(RESCAN_4(RESCAN_4(__VA_ARGS__))))
#define RESCAN_4(...) RESCAN_1(RESCAN_1(RESCAN_1(RESCAN_1(__VA_ARGS__))))
#define RESCAN_1(...) __VA_ARGS__

/* The member that is an array, which is added if it is missing. */
json_t *array_at(json_t *object, const char *key);

/* Members of an object. One that is missing, or of another type, gives "", 0 or false. */
static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline long long number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline size_t count_at(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

static inline bool text_is(const json_t *object, const char *key, const char *text)
{
	return strcmp(text_at(object, key), text) == 0;
}

/* Visits the items of a member that is an array, which may be missing. `item##_index` counts them. */
#define each_json(item, object, key) \
	for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
		for (json_t * item; (item = json_array_get(json_object_get(object, key), item##_index)); item##_index++)
