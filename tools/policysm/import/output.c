/* Builds the policy as a tree, and prints it as a person would lay it out. */
#include "policysm/import/importer.h"

#include <ctype.h>

constexpr size_t WIDTH = 116;

void put(json_t *map, const char *path, json_t *value)
{
	for (size_t length; path[length = strcspn(path, ".")]; path += length + 1) {
		if (!json_object_getn(map, path, length))
			json_object_setn_new(map, path, length, json_object());
		map = json_object_getn(map, path, length);
	}
	json_object_set_new(map, path, value);
}

json_t *get(const json_t *map, const char *path)
{
	size_t length = strcspn(path, ".");
	json_t *value = json_object_getn(map, path, length);
	return path[length] ? get(value, path + length + 1) : value;
}

void append(json_t *map, const char *path, json_t *value)
{
	if (!get(map, path))
		put(map, path, json_array());
	json_array_append_new(get(map, path), value);
}

json_t *quoted(const char *text)
{
	char clean[2 * sizeof(struct label)], doubled[2 * sizeof clean], *end = doubled;
	text_clean(clean, text, sizeof clean - 1);
	for (const char *c = clean; *c; c++)
		end = mempcpy(end, *c == '\'' ? "''" : c, 1 + (*c == '\''));
	return json_sprintf("'%.*s'", (int)(end - doubled), doubled);
}

json_t *guid_text(uint64_t first, uint64_t last)
{
	return first == last ? json_sprintf("0x%016" PRIx64, first)
			     : json_sprintf("0x%016" PRIx64 "-0x%016" PRIx64, first, last);
}

json_t *spelt(const char *path, uint64_t value)
{
	return json_string(setting_label(key_at(path), value).text);
}

const char *claim_name(struct import *import, const char *section, const char *wanted)
{
	struct label base = label_format("%.48s", wanted);
	for (char *c = base.text; *c; c++)
		*c = isalnum((unsigned char)*c) || *c == '-' ? *c : '_';
	if (!isalpha(*base.text) || strcasecmp(base.text, "null") == 0 || choice_named(flag_words, base.text) ||
	    choice_named(selector_words, base.text) || range_parse(base.text, guid_parse, &(struct range){}))
		base = label_format("%c_%s", *section, base.text);
	for (struct label name = base;;) {
		struct label key = label_format("%s %s", section, name.text);
		for (char *c = key.text; *c; c++)
			*c = tolower(*c);
		json_t *uses = json_object_get(import->names, key.text);
		if (!uses) {
			json_object_set_new(import->names, key.text, json_integer(1));
			return arena_text(&import->arena, name.text);
		}
		json_integer_set(uses, json_integer_value(uses) + 1);
		name = label_format("%s_%lld", name.text, json_integer_value(uses));
	}
}

/* The columns that a value takes on one line; more than WIDTH if it cannot go on one. */
static size_t flow_width(json_t *value)
{
	const char *key, *text = json_string_value(value);
	if (text)
		return *text != '\'' && strstr(text, " #") ? WIDTH + 1 : strlen(text);
	size_t width = 0, index;
	json_t *inner;
	json_array_foreach (value, index, inner)
		if ((width += flow_width(inner) + 2) > WIDTH)
			break;
	json_object_foreach (value, key, inner)
		if ((width += strlen(key) + flow_width(inner) + 4) > WIDTH)
			break;
	return MAX(width, 2);
}

static void print_flow(json_t *value, FILE *out)
{
	const char *key, *separator = "";
	size_t index;
	json_t *inner;
	fputs(json_string_value(value) ?: json_is_array(value) ? "[" : "{", out);
	json_array_foreach (value, index, inner) {
		fputs(index ? ", " : "", out);
		print_flow(inner, out);
	}
	json_object_foreach (value, key, inner) {
		fprintf(out, "%s%s: ", separator, key);
		print_flow(inner, out);
		separator = ", ";
	}
	fputs(json_is_string(value) ? "" : json_is_array(value) ? "]" : "}", out);
}

/* Sections, and the collections in them, get a line for each entry. */
static bool is_table(json_t *value, const struct key *key)
{
	return key &&
	       (key->type != KEY_SECTION ? key->type <= KEY_BY_GUID : key_named(policy_root.keys, key->name) == key) &&
	       (json_object_size(value) || json_array_size(value));
}

/* As the manual has them. Jansson keeps the order in which keys were added. */
static void order_keys(json_t *map, const struct key *section)
{
	for (const struct key *key = section->keys; key->name; key++) {
		json_t *value = json_incref(json_object_get(map, key->name));
		if (json_object_del(map, key->name) == 0)
			json_object_set_new(map, key->name, value);
	}
}

/* Goes on from `column`, after a key's colon or an entry's dash. */
static void print_value(json_t *value, const struct key *row, int indent, size_t column, FILE *out)
{
	if (json_is_string(value) || (!is_table(value, row) && column + 1 + flow_width(value) <= WIDTH)) {
		fputc(' ', out);
		print_flow(value, out);
		fputc('\n', out);
		return;
	}
	if (row && row->type == KEY_SECTION)
		order_keys(value, row);
	bool after_dash = column == (size_t)indent - 1 && json_is_object(value);
	fputs(after_dash ? "" : "\n", out);
	const char *key;
	size_t index;
	json_t *inner;
	json_array_foreach (value, index, inner)
		print_value(inner, nullptr, indent + 2, fprintf(out, "%*s-", indent, ""), out);
	json_object_foreach (value, key, inner) {
		fprintf(out, "%*s%s:", after_dash ? 1 : indent, "", key);
		print_value(inner, row && row->type == KEY_SECTION ? key_named(row->keys, key) : nullptr, indent + 2,
			    indent + strlen(key) + 1, out);
		after_dash = false;
	}
}

void print_yaml(const json_t *policy, FILE *out)
{
	/* The long lists of LIDs and names go last. */
	static const char *const order[] = { "version", "sm",	 "port_groups", "partitions", "multicast",
					     "qos",	"links", "sa",		"subnet",     "names" };
	for (size_t i = 0; i < countof(order); i++) {
		json_t *section = json_object_get(policy, order[i]);
		if (section)
			print_value(section, key_named(policy_root.keys, order[i]), 2,
				    fprintf(out, "%s%s:", i ? "\n" : "", order[i]), out);
	}
}
