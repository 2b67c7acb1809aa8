#include "report/json.h"

#include "topology/names.h"

#include <inttypes.h>
#include <nettle/base64.h>

constexpr size_t EXCERPT_LIMIT = 200;

static json_t *clean_json(const char *text, size_t length)
{
	char *clean = xcalloc(length + 1, 1);
	text_clean(clean, text, length);
	json_t *string = json_string_nocheck(clean);
	free(clean);
	return string;
}

json_t *text_json(const char *text)
{
	return text ? clean_json(text, strlen(text)) : json_null();
}

json_t *guid_json(uint64_t guid)
{
	return json_string_nocheck(label_format("0x%016" PRIx64, guid).text);
}

json_t *pkey_json(uint16_t pkey)
{
	return json_string_nocheck(label_format("0x%04x", pkey & PKEY_BASE).text);
}

json_t *partition_json(const struct policy *policy, uint16_t pkey)
{
	const struct partition *partition = policy_partition(policy, pkey);
	return partition ? text_json(partition->name.text) : pkey_json(pkey);
}

json_t *hosts_json(const struct node *const *nodes, size_t count, size_t width)
{
	char *hosts = nodes_fold(nodes, count, width);
	json_t *text = text_json(hosts);
	free(hosts);
	return text;
}

json_t *node_json(const struct node *node)
{
	if (!node)
		return json_null();
	return json_pack("{so so si}", "name", text_json(node_name(node)), "guid", guid_json(node->guid), "lid",
			 node->assigned.lid);
}

json_t *place_json(struct place place)
{
	if (!place.source)
		return json_null();
	const char *line = place.source->text, *end = line + place.source->length, *next;
	for (uint32_t number = 1; (next = memchr(line, '\n', end - line)) && number < place.line; number++)
		line = next + 1;
	return json_pack("{so si si so}", "file", text_json(place.source->name), "line", place.line, "column",
			 place.column, "text",
			 clean_json(line, MIN((size_t)((next ? next : end) - line), EXCERPT_LIMIT)));
}

json_t *files_json(const struct policy *policy)
{
	json_t *files = json_array();
	each (source, policy->sources)
		json_array_append_new(files,
				      json_pack("{so ss}", "name", text_json(source->name), "sha256", source->digest));
	return files;
}

json_t *policy_to_json(const struct policy *policy)
{
	json_t *files = files_json(policy);
	each (source, policy->sources) {
		char *encoded = xcalloc(BASE64_ENCODE_RAW_LENGTH(source->length) + 1, 1);
		base64_encode_raw(encoded, source->length, (const uint8_t *)source->text);
		json_object_set_new(json_array_get(files, source - policy->sources.at), "base64",
				    json_string_nocheck(encoded));
		free(encoded);
	}
	return files;
}

struct policy *policy_from_json(const json_t *files, struct diags *diags)
{
	struct arena arena = {};
	struct source *sources = arena_alloc(&arena, json_array_size(files), sizeof *sources);
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		const char *encoded = text_at(file, "base64");
		uint8_t *text = arena_alloc(&arena, strlen(encoded) + 1, 1);
		sources[i] = (struct source){ .name = text_at(file, "name"), .text = (char *)text };
		snprintf(sources[i].digest, sizeof sources[i].digest, "%s", text_at(file, "sha256"));
		struct base64_decode_ctx decoder;
		base64_decode_init(&decoder);
		if (!base64_decode_update(&decoder, &sources[i].length, text, strlen(encoded), encoded))
			sources[i].length = 0;
	}
	struct policy *policy = policy_parse(sources, json_array_size(files), diags);
	arena_free(&arena);
	return policy;
}

const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text ? text : "";
}

long long number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

size_t count_at(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}
