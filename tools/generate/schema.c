/*
 * The schema is for editors, which see a policy after their own YAML parser has. So it takes each value in every
 * form that such a parser may give it, and leaves the rules that span keys to `policysm check`.
 */
#include "generate/generate.h"
#include "policy/bounds.h"
#include "wire/units.h"

#include <ctype.h>

#define NUMBER "(0[xX][0-9a-fA-F]+|[0-9]+)"
#define GUID "(0[xX][0-9a-fA-F:]{1,23}|[0-9a-fA-F:]{12,23})"
#define RANGE(end) end "( *- *" end ")?"
#define SEVERAL(one) one "( *, *" one ")*"
#define NAME "[A-Za-z0-9_][-A-Za-z0-9_.:/@+]{0,63}"
#define MGID "[fF][fF][0-9a-fA-F]{2}:[0-9a-fA-F:.]+"
#define DURATION "[0-9.]+ ?([uUmM]?[sS]|sec|min|m|h)"

static json_t *schema_of(const struct key *key);

static json_t *matching(const char *pattern)
{
	return json_pack("{ss so}", "type", "string", "pattern", json_sprintf("^(%s)$", pattern));
}

static json_t *either(json_t *one, json_t *other)
{
	return json_pack("{s[oo]}", "anyOf", one, other);
}

static json_t *list_of(json_t *item, int least)
{
	return json_pack("{ss so si}", "type", "array", "items", item, "minItems", least);
}

static json_t *one_or_more(json_t *item)
{
	return either(json_incref(item), list_of(item, 1));
}

static json_t *of_type(const char *type)
{
	return json_pack("{ss}", "type", type);
}

static json_t *integer(uint64_t least, uint64_t most)
{
	json_t *schema = json_pack("{ss sI}", "type", "integer", "minimum", (json_int_t)least);
	if (most <= INT64_MAX)
		json_object_set_new(schema, "maximum", json_integer((json_int_t)most));
	return schema;
}

/* YAML takes a name of digits for a number. */
static json_t *any_text()
{
	return json_pack("{s[ss]}", "type", "string", "number");
}

static json_t *definition(const char *name)
{
	return json_pack("{so}", "$ref", json_sprintf("#/definitions/%s", name));
}

/* The words as an enum, for completion, and as a pattern, for any letter case and for lists with commas. */
static json_t *words(const struct choice *choices, bool several)
{
	json_t *names = json_array();
	char *any;
	size_t length;
	FILE *out = open_memstream(&any, &length);
	for (const struct choice *choice = choices; choice->name; choice++) {
		uint64_t number;
		json_array_append_new(names, number_parse(choice->name, &number) ? json_integer((json_int_t)number)
										 : json_string(choice->name));
		fputs(choice == choices ? "" : "|", out);
		for (const char *c = choice->name; *c; c++)
			isalpha(*c) ? fprintf(out, "[%c%c]", tolower(*c), toupper(*c)) : fputc(*c, out);
	}
	fclose(out);
	char *pattern = text_format(several ? "((%s)( *, *|$))+" : "%s", any);
	json_t *schema = either(json_pack("{so}", "enum", names), matching(pattern));
	free(pattern);
	free(any);
	return schema;
}

static json_t *rates()
{
	json_t *known = json_array();
	for (unsigned rank = 1; rate_of_rank(rank); rank++) {
		double gbps = rate_gbps(rate_of_rank(rank));
		json_array_append_new(known, gbps == (int)gbps ? json_integer((int)gbps) : json_real(gbps));
	}
	return either(
		json_pack("{so}", "enum", known),
		matching(
			"(1|2|4|8|12)[xX]([sdqfehnxSDQFEHNX][dD][rR]|[fF][dD][rR]10)|[0-9.]+ ?([gG]([bB](/s|ps)?)?)?"));
}

static json_t *container(const struct key *key, const char *type)
{
	return key->required ? of_type(type) : json_pack("{s[ss]}", "type", type, "null");
}

static json_t *section(const struct key *key)
{
	json_t *schema = container(key, "object"), *properties = json_object(), *required = json_array();
	for (const struct key *inner = key->keys; inner->name; inner++) {
		json_t *property = schema_of(inner);
		if (json_object_get(property, "$ref")) /* which hides whatever stands beside it */
			property = json_pack("{s[o]}", "allOf", property);
		json_object_set_new(
			property, "description",
			json_sprintf("%s%s%s", inner->doc, inner->fallback ? " Default: " : "", inner->fallback ?: ""));
		json_object_set_new(properties, inner->name, property);
		if (inner->required)
			json_array_append_new(required, json_string(inner->name));
	}
	json_object_update_new(schema, json_pack("{so sb}", "properties", properties, "additionalProperties", false));
	if (json_array_size(required))
		json_object_set(schema, "required", required);
	json_decref(required);
	return schema;
}

static json_t *collection(const struct key *key)
{
	json_t *schema = container(key, key->type == KEY_ENTRIES ? "array" : "object");
	if (key->type == KEY_ENTRIES) {
		json_object_set_new(schema, "items", section(&(struct key){ .keys = key->keys, .required = true }));
		return schema;
	}
	if (key->type == KEY_NAMED)
		json_object_set_new(schema, "propertyNames", json_pack("{ss}", "pattern", "^" NAME "$"));
	json_object_set_new(schema, "additionalProperties", schema_of(key->value));
	return schema;
}

static json_t *schema_of(const struct key *key)
{
	switch (key->type) {
	case KEY_SECTION:
		return section(key);
	case KEY_ENTRIES:
	case KEY_NAMED:
	case KEY_BY_GUID:
		return collection(key);
	case KEY_NUMBER:
	case KEY_HEX:
		return either(integer(key->min, key->max), matching(NUMBER));
	case KEY_PKEY:
		return json_pack("{s[ooo]}", "anyOf", integer(1, PKEY_BASE), integer(PKEY_FULL + 1, UINT16_MAX),
				 matching(NUMBER));
	case KEY_FLAG:
		return definition("flag");
	case KEY_CHOICE:
		return words(key->choices, false);
	case KEY_RATE:
		return definition("rate");
	case KEY_TIME_CODE:
		return key->choices ? either(matching(DURATION), words(key->choices, false)) : matching(DURATION);
	case KEY_DURATION:
		return key->min ? matching(DURATION) : either(matching(DURATION), integer(0, 0));
	case KEY_SUBNET_PREFIX:
		return either(integer(1ULL << 56, UINT64_MAX), matching(GUID "|[0-9a-fA-F:]+::(/64)?"));
	case KEY_MASK:
		return key->choices == components ? definition("components") : one_or_more(words(key->choices, true));
	case KEY_TEXT:
		return json_pack("{s[ss] si si}", "type", "string", "number", "minLength", 1, "maxLength",
				 (int)POLICY_MAX_NAME);
	case KEY_PATH:
		return json_pack("{ss si}", "type", "string", "minLength", 1);
	case KEY_NUMBERS:
	case KEY_PKEYS:
		return one_or_more(either(integer(key->min, key->max), matching(SEVERAL(RANGE(NUMBER)))));
	case KEY_GUIDS:
		return one_or_more(either(integer(1, UINT64_MAX), matching(SEVERAL(RANGE(GUID)))));
	case KEY_MGID:
		return matching(MGID);
	case KEY_MGID_PREFIX:
		return matching(MGID "(/[0-9]{1,3})?");
	case KEY_SL2VL:
		return either(json_pack("{ss so si si}", "type", "array", "items", integer(0, 15), "minItems", 16,
					"maxItems", 16),
			      matching("[0-9]+( *, *[0-9]+){15}"));
	case KEY_VLARB: /* YAML 1.1 reads 1:30 as a number in base 60 */
		return either(list_of(either(matching("[0-9]+:[0-9]+"), of_type("integer")), 0),
			      matching(SEVERAL("[0-9]+:[0-9]+")));
	case KEY_SELECTORS:
		return definition("selectors");
	case KEY_PARTITIONS:
	case KEY_HOSTS:
		return one_or_more(any_text());
	case KEY_PATTERNS:
		return either(any_text(), list_of(any_text(), 0));
	case KEY_CLASS:
	case KEY_PARTITION:
	case KEY_PATTERN:
	case KEY_SWITCH:
	case KEY_TYPES:
		break;
	}
	return any_text();
}

static json_t *definitions()
{
	json_t *mapping = section(&(struct key){ .keys = selector_root.keys, .required = true });
	json_t *kinds = json_array();
	for (const struct key *key = selector_root.keys; key->name; key++)
		if (key->type != KEY_NUMBERS)
			json_array_append_new(kinds, json_pack("{s[s]}", "required", key->name));
	json_object_update_new(mapping, json_pack("{so s{s[s]}}", "oneOf", kinds, "dependencies", "ports", "switch"));

	json_t *selector = json_pack("{s[oooo]}", "anyOf", words(selector_words, false), any_text(), mapping,
				     list_of(definition("selector"), 0));
	json_t *exception = json_pack("{ss s[s]}", "type", "object", "required", "except");
	json_t *selectors = either(definition("selector"), of_type("null"));
	json_object_set_new(selectors, "not", one_or_more(exception));
	json_t *mask = json_pack("{s[ooo]}", "anyOf", one_or_more(words(components, true)), integer(0, COMPONENTS_ALL),
				 matching(NUMBER));
	return json_pack("{so so so so so}", "selectors", selectors, "selector", selector, "flag",
			 either(of_type("boolean"), words(flag_words, false)), "rate", rates(), "components", mask);
}

void print_schema()
{
	json_t *schema =
		json_pack("{ss ss ss}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
			  "policysm policy", "$comment", "Generated from src/policy/keys.c by `make generate`.");
	json_object_update_new(schema, section(&(struct key){ .keys = policy_root.keys, .required = true }));
	json_object_update_new(
		schema, json_pack("{s{s{}} so}", "patternProperties", "^([xX]-|\\.)", "definitions", definitions()));
	json_dumpf(schema, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(schema);
}
