/* How two policies differ, key by key. */
#include "policy/loader.h"

#include <ctype.h>
#include <inttypes.h>

/* Visits the keys of the top-level sections that hold settings, whose offsets count from the policy. */
#define each_top_key(section, key) \
	for (const struct key *section = policy_root.keys; section->name; section++) \
		for (const struct key *key = section->keys; key && key->name; key++)

static const struct setting *setting_of(const struct policy *policy, const struct key *key)
{
	return (const struct setting *)((const char *)policy + key->offset);
}

void policy_check_reload(const struct policy *running, const struct policy *next, struct diags *diags)
{
	each_top_key (section, key) {
		if (!key->fixed || setting_of(running, key)->value == setting_of(next, key)->value)
			continue;
		diag_error(diags, setting_of(next, key)->at, "needs-restart", "%s.%s cannot change while the SM runs",
			   section->name, key->name);
		diag_fix(diags, "set it back to %s, or restart policysmd with this policy",
			 setting_label(key, setting_of(running, key)->value).text);
	}
}

bool policy_differs_everywhere(const struct policy *a, const struct policy *b)
{
	each_top_key (section, key)
		if (key->everywhere && setting_of(a, key)->value != setting_of(b, key)->value)
			return true;
	return false;
}

static json_t *tree_of(const struct key *key, const char *base);

static json_t *section_tree(const struct key *keys, const char *base)
{
	json_t *tree = json_object();
	for (const struct key *key = keys; key->name; key++)
		json_object_set_new_nocheck(tree, key->name, tree_of(key, base) ?: json_null());
	return tree;
}

/* Names match in any letter case. */
static struct label entry_name(const struct key *key, const void *entry)
{
	struct label name = key->type == KEY_NAMED ? label_format("%s", ((const struct string *)entry)->text)
						   : label_format("0x%016" PRIx64, *(const uint64_t *)entry);
	for (char *letter = name.text; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return name;
}

/* The policy's own shape, with each value spelt as text. */
static json_t *tree_of(const struct key *key, const char *base)
{
	const struct collection *list = (const struct collection *)(base + key->offset);
	if (key->type == KEY_SECTION)
		return section_tree(key->keys, base + key->offset);
	if (key->membership ||
	    (key->type == KEY_SELECTORS && !list->count && !(key->given_offset && base[key->given_offset])))
		return nullptr;
	if (!key->size)
		return spell_value(key, list);
	json_t *tree = key->value ? json_object() : json_array();
	for (const char *entry = list->at; entry < list->at + list->count * key->size; entry += key->size) {
		if (key->value)
			json_object_set_new(tree, entry_name(key, entry).text, tree_of(key->value, entry));
		else
			json_array_append_new(tree, section_tree(key->keys, entry));
	}
	return tree;
}

/* Text as it is, a mapping in flow style, and null for one that holds nothing. */
static json_t *flow(json_t *tree)
{
	if (json_is_string(tree))
		return json_incref(tree);
	json_t *text = nullptr, *inner;
	const char *name;
	json_object_foreach (tree, name, inner) {
		json_t *value = flow(inner), *earlier = text;
		if (json_is_null(value))
			continue;
		text = json_sprintf("%s%s%s: %s", json_string_value(earlier) ?: "", earlier ? ", " : "", name,
				    json_string_value(value));
		json_decref(earlier);
		json_decref(value);
	}
	json_t *whole = text ? json_sprintf("{%s}", json_string_value(text)) : json_null();
	json_decref(text);
	return whole;
}

static void add_difference(json_t *differences, const char *path, json_t *before, json_t *after)
{
	json_array_append_new(differences, json_pack("{ss so so}", "key", path, "before", before, "after", after));
}

static void compare(json_t *differences, const char *path, json_t *before, json_t *after);

/* Entries that both lists end with are passed over, so that a new rule does not seem to change all that follow. */
static void compare_lists(json_t *differences, const char *path, json_t *before, json_t *after)
{
	size_t old = json_array_size(before), new = json_array_size(after);
	for (; old && new && json_equal(json_array_get(before, old - 1), json_array_get(after, new - 1)); new--)
		old--;
	for (size_t i = 0; i < MAX(old, new); i++)
		compare(differences, label_format("%s[%zu]", path, i).text,
			i < old ? json_array_get(before, i) : nullptr, i < new ? json_array_get(after, i) : nullptr);
}

static void compare(json_t *differences, const char *path, json_t *before, json_t *after)
{
	const char *name, *dot = *path ? "." : "";
	json_t *value;
	if (json_equal(before, after))
		return;
	if (json_is_array(before)) {
		compare_lists(differences, path, before, after);
	} else if (json_is_object(before) && json_is_object(after)) {
		json_object_foreach (before, name, value)
			compare(differences, label_format("%s%s%s", path, dot, name).text, value,
				json_object_get(after, name));
		json_object_foreach (after, name, value)
			if (!json_object_get(before, name))
				compare(differences, label_format("%s%s%s", path, dot, name).text, nullptr, value);
	} else {
		add_difference(differences, path, flow(before), flow(after));
	}
}

json_t *policy_differences(const struct policy *before, const struct policy *after)
{
	json_t *differences = json_array();
	json_auto_t *old = tree_of(&policy_root, (const char *)before),
		    *new = tree_of(&policy_root, (const char *)after);
	json_auto_t *empty = json_string("{}");
	if (before->qos.given != after->qos.given) /* even an empty one has tables written */
		add_difference(differences, "qos", flow(before->qos.given ? empty : nullptr),
			       flow(after->qos.given ? empty : nullptr));
	compare(differences, "", old, new);
	return differences;
}
