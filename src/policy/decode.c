/* Walks YAML trees against the table of keys. */
#include "policy/loader.h"

#include <ctype.h>

struct label place_label(struct place at)
{
	return at.source ? label_format("%s:%u", at.source->name, at.line) : label_format("the default");
}

void report_value(struct loader *loader, const struct key *key, const struct item *item, const char *expected)
{
	static const char *const kinds[] = { [ITEM_BLANK] = "blank", [ITEM_LIST] = "empty", [ITEM_MAP] = "a mapping" };
	struct label found = items_in(item).count ? label_format("a list of %zu", items_in(item).count)
						  : label_format(kinds[item->kind] ? "%s" : "\"%.80s\"",
								 kinds[item->kind] ?: item->text);
	diag_error(loader->diags, item->at, "bad-value", "%s must be %s, not %s", key->name, expected, found.text);
	if (key->fallback)
		diag_fix(loader->diags, "correct it, or leave it out to get %s", key->fallback);
	else
		diag_fix(loader->diags, "write %s", expected);
}

void report_repeat(struct loader *loader, const char *what, struct place at, struct place before)
{
	diag_error(loader->diags, at, "repeated", "%s is already given at %s", what, place_label(before).text);
	diag_fix(loader->diags, "keep one of the two, or join them; neither overrides the other");
}

bool suggest(struct loader *loader, const struct guess *guess)
{
	if (guess->best)
		diag_fix(loader->diags, "did you mean \"%s\"?", guess->best);
	return guess->best;
}

const struct key *key_at(const char *path)
{
	const struct key *key = &policy_root;
	struct label names = label_format("%s", path);
	for (char *rest = names.text; rest;)
		key = key_named((key->value ?: key)->keys, strsep(&rest, "."));
	return key;
}

const struct key *key_named(const struct key *keys, const char *name)
{
	for (; keys->name; keys++)
		if (*keys->name == tolower((unsigned char)*name) && strcasecmp(keys->name, name) == 0)
			return keys;
	return nullptr;
}

/* The path from `section` to a key of this name, at most `depth` levels further down; or empty text. */
static struct label find_below(const struct key *section, const char *name, unsigned depth)
{
	for (const struct key *key = section->value ? section->value->keys : section->keys; key && key->name; key++) {
		if (strcasecmp(key->name, name) == 0)
			return label_format("%s%s", section->value ? "NAME." : "", key->name);
		struct label rest = depth ? find_below(key, name, depth - 1) : (struct label){};
		if (*rest.text)
			return label_format("%s%s.%s", section->value ? "NAME." : "", key->name, rest.text);
	}
	return (struct label){};
}

/* Returns the key that was probably meant, if any. */
static const char *report_unknown_key(struct loader *loader, const struct key *section, const struct pair *pair)
{
	if (loader->diags->errors >= DIAG_LIMIT) {
		loader->diags->errors++; /* it would only be counted, so spare the search for a fix */
		return nullptr;
	}
	/* What follows a misplaced colon may be a secret. */
	struct label word = label_format("%.*s", (int)MIN(strcspn(pair->key.text, ":= "), 80), pair->key.text);
	const char *name = word.text;
	struct guess guess = { .typed = name };
	struct label known = {}, inside = find_below(section, name, 1), elsewhere = {};
	for (const struct key *key = section->keys; key->name; key++) {
		guess_consider(&guess, key->name);
		if (strcasecmp(key->name, label_format("%s_file", name).text) == 0)
			guess = (struct guess){ name, key->name, 0 };
		label_add(&known, ", ", key->name);
	}
	for (unsigned depth = 0; depth < 4 && !*elsewhere.text; depth++)
		elsewhere = find_below(&policy_root, name, depth);

	bool glued = strcmp(name, pair->key.text) != 0;
	diag_error(loader->diags, pair->key.at, "unknown-key", "%s has no key \"%s%s\"", section->name, name,
		   glued ? "..." : "");
	if (glued)
		diag_fix(loader->diags, "write KEY: VALUE, with a space after the colon and none in the key");
	else if (strcasecmp(name, "except") == 0 || strcasecmp(name, "exclude") == 0)
		diag_fix(loader->diags, "to leave ports out, write {except: [...]} in the list that has them");
	else if (strstr(name, "\u00A0"))
		diag_fix(loader->diags, "it holds a no-break space; type a plain one");
	else if (*inside.text)
		diag_fix(loader->diags, "it belongs one level down, as %s", inside.text);
	else if (suggest(loader, &guess))
		return guess.best;
	else if (section == &policy_root && pair->value.anchored)
		diag_fix(loader->diags, "to park anchors here, call it x-%s", name);
	else if (section == &selector_root && pair->value.kind == ITEM_BLANK)
		diag_fix(loader->diags, "inside {...}, quote a value that holds commas");
	else if (*elsewhere.text)
		diag_fix(loader->diags, "check its indentation: there is %s; the keys here are %s", elsewhere.text,
			 known.text);
	else
		diag_fix(loader->diags, "the keys here are %s", known.text);
	return nullptr;
}

/* A value under a section, and the key that it is for. */
struct use {
	const struct key *key;
	const struct item *value;
	bool misspelt;
};
typedef vec(struct use) uses;

static void find_keys(struct loader *loader, const struct key *section, const struct item *map, uses *found)
{
	each (pair, pairs_in(map)) {
		const char *name = pair->key.text;
		const struct key *key = key_named(section->keys, name);
		if (key && strcmp(key->name, name) != 0) {
			diag_warning(loader->diags, pair->key.at, "key-case", "\"%s\" is read as \"%s\"", name,
				     key->name);
			diag_fix(loader->diags, "write keys in lower case");
		}
		bool parking = section == &policy_root && (starts_with(name, "x-") || name[0] == '.');
		if (key)
			vec_push(found, (struct use){ key, &pair->value, false });
		else if (!parking && (name = report_unknown_key(loader, section, pair)))
			vec_push(found, (struct use){ key_named(section->keys, name), &pair->value, true });
	}
}

static bool has_kind(struct loader *loader, const struct key *key, const struct item *item, enum item_kind kind)
{
	if (item->kind == kind || (item->kind == ITEM_BLANK && !key->required))
		return true;
	report_value(loader, key, item,
		     kind == ITEM_LIST		? "a list, with a dash before each entry"
		     : key->type == KEY_SECTION ? "a mapping of key: value"
						: "a mapping, with a colon after each name and no dash before it");
	return false;
}

static void decode_value(struct loader *loader, const struct key *key, const struct item *item, char *base)
{
	if (key->type == KEY_SECTION)
		decode_section(loader, key, &item, 1, base + key->offset);
	else
		read_value(loader, key, item, base + key->offset);
}

static void decode_entries(struct loader *loader, const struct key *key, items lists, struct collection *target)
{
	size_t count = 0;
	each (list, lists)
		count += items_in(*list).count;
	target->at = arena_alloc(&loader->policy->arena, count, key->size);
	struct label name = label_format("an entry of %s", key->name);
	struct key section = { .name = name.text, .type = KEY_SECTION, .keys = key->keys, .required = true };
	each (list, lists) {
		if (!has_kind(loader, key, *list, ITEM_LIST))
			continue;
		each (item, items_in(*list)) {
			char *entry = target->at + target->count++ * key->size;
			*(struct place *)entry = item->at;
			decode_value(loader, &section, item, entry);
		}
	}
}

static void check_name(struct loader *loader, const struct key *key, const struct item *name)
{
	const char *end = name->text;
	while (isalnum((unsigned char)*end) || *end == '_' || (end > name->text && *end && strchr("-.:/@+", *end)))
		end++;
	if (*end || end == name->text || end > name->text + POLICY_MAX_NAME) {
		diag_error(loader->diags, name->at, "bad-name", "%s cannot be named \"%.80s\"", key->value->name,
			   name->text);
		diag_fix(loader->diags,
			 "use up to %zu letters, digits and _ - . : / @ +, starting with a letter or digit; "
			 "anchors can be parked under a top-level key that starts with x-",
			 POLICY_MAX_NAME);
	}
}

static void decode_mapping(struct loader *loader, const struct key *key, items maps, struct collection *target)
{
	size_t count = 0;
	each (map, maps)
		count += pairs_in(*map).count;
	target->at = arena_alloc(&loader->policy->arena, count + 1, key->size); /* one may be implied */
	each (map, maps) {
		if (!has_kind(loader, key, *map, ITEM_MAP))
			loader->incomplete = true;
		each (pair, pairs_in(*map)) {
			char *entry = target->at + target->count * key->size;
			struct range guids;
			if (key->type == KEY_NAMED) {
				check_name(loader, key, &pair->key);
				*(struct string *)entry = (struct string){ pair->key.text, pair->key.at };
			} else if (!read_guid_range(loader, &pair->key, &guids)) {
				continue;
			} else if (guids.first != guids.last) {
				report_value(loader, key, &pair->key, "keyed by single GUIDs");
				continue;
			} else {
				*(uint64_t *)entry = guids.first;
			}
			target->count++;
			decode_value(loader, key->value, &pair->value, entry);
		}
	}
}

static void decode_fallback(struct loader *loader, const struct key *key, char *base)
{
	const struct item *item = &(struct item){ .kind = ITEM_TEXT, .text = key->fallback };
	struct source source = { .name = key->name, .text = key->fallback, .length = strlen(key->fallback) };
	if (key->fallback[0] == '[')
		item = document_read(&(struct documents){ &loader->scratch, &loader->scratch, loader->diags, 0 },
				     &source);
	decode_value(loader, key, item, base);
	if (key->type <= KEY_MASK) {
		struct setting *setting = (struct setting *)(base + key->offset);
		*setting = (struct setting){ .value = setting->value };
	}
}

static void decode_key(struct loader *loader, const struct key *key, items values, char *base)
{
	if (values.count && key->given_offset)
		*(bool *)(base + key->given_offset) = true;
	if (values.count && key->place_offset)
		*(struct place *)(base + key->place_offset) = values.at[0]->at;

	if (key->type == KEY_SECTION) {
		decode_section(loader, key, values.at, values.count, base + key->offset);
	} else if (key->type == KEY_ENTRIES) {
		decode_entries(loader, key, values, (struct collection *)(base + key->offset));
	} else if (key->type == KEY_NAMED || key->type == KEY_BY_GUID) {
		decode_mapping(loader, key, values, (struct collection *)(base + key->offset));
	} else {
		if (key->fallback && (!values.count || key->type <= KEY_MASK))
			decode_fallback(loader, key, base);
		each (value, values) {
			if (value == values.at || key->repeatable)
				decode_value(loader, key, *value, base);
			else
				report_repeat(loader, key->name, (*value)->at, values.at[0]->at);
		}
	}
}

void decode_section(struct loader *loader, const struct key *section, const struct item *const *maps, size_t count,
		    void *base)
{
	scoped uses found = {};
	bool unreadable = section == &policy_root && loader->incomplete;
	for (size_t i = 0; i < count; i++) {
		unreadable |= !has_kind(loader, section, maps[i], ITEM_MAP);
		find_keys(loader, section, maps[i], &found);
	}
	loader->incomplete |= section == &policy_root && unreadable;

	scoped items values = {};
	for (const struct key *key = section->keys; key->name; key++) {
		bool missing = key->required && count && !unreadable;
		values.count = 0;
		each (use, found) {
			if (use->key != key)
				continue;
			missing = false;
			/* What is under a misspelt heading is checked too, and its names are not missed elsewhere. */
			if (!use->misspelt || (key->type <= KEY_BY_GUID && use->value->kind != ITEM_TEXT))
				vec_push(&values, use->value);
		}
		if (missing) {
			diag_error(loader->diags, maps[0]->at, "missing-key", "%s needs \"%s\"", section->name,
				   key->name);
			if (key->repeatable)
				diag_fix(loader->diags, "add %s: %u", key->name, (unsigned)key->max);
			else
				diag_fix(loader->diags, "add it. %s", key->doc);
		}
		decode_key(loader, key, values, base);
	}
}
