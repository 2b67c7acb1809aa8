/* json.h - the pieces that reports are made of, so that each thing has one form in all of them. */
#pragma once
#include "policy/policy.h"
#include "topology/fabric.h"

/* A string from any bytes, as text_clean leaves them; null gives JSON's null. */
json_t *text_json(const char *text);
/* "0x0002c90300100001", since a JSON number cannot hold it. */
json_t *guid_json(uint64_t guid);
/* "0x7fff", without the membership bit. */
json_t *pkey_json(uint16_t pkey);
/* The name of the partition with this P_Key, or else the key. */
json_t *partition_json(const struct policy *policy, uint16_t pkey);
/* What nodes_fold makes of them. */
json_t *hosts_json(const struct node *const *nodes, size_t count, size_t width);
/* {name, guid, lid}, or null for null. */
json_t *node_json(const struct node *node);
/* {file, line, column, text}, with the line's own text; or null for nowhere. */
json_t *place_json(struct place place);

/* [{name, sha256}] */
json_t *files_json(const struct policy *policy);
/* Carries a policy's files, byte for byte, in a request; and loads them again where the report runs. */
json_t *policy_to_json(const struct policy *policy);
[[nodiscard]] struct policy *policy_from_json(const json_t *files, struct diags *diags);

/* Members of an object. One that is missing, or of another type, gives "", 0 or false. */
const char *text_at(const json_t *object, const char *key);
long long number_at(const json_t *object, const char *key);
bool flag_at(const json_t *object, const char *key);
/* The length of a member that is an array. */
size_t count_at(const json_t *object, const char *key);

/* Visits the items of a member that is an array, which may be missing. `item##_index` counts them. */
#define each_json(item, object, key) \
	for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0) \
		for (json_t * item; (item = json_array_get(json_object_get(object, key), item##_index)); item##_index++)
