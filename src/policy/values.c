/* The types of value: what each must be, and how text, ranges, MGIDs, raw tables and names are read. */
#include "policy/loader.h"
#include "wire/units.h"

#include <inttypes.h>

static void split_into(struct loader *loader, const struct item *item, bool at_commas, items *values)
{
	each (inner, items_in(item))
		split_into(loader, inner, at_commas, values);
	if (!at_commas || !strchr(item->text, ',')) {
		if (item->kind != ITEM_LIST)
			vec_push(values, item);
		return;
	}
	for (char *rest = arena_text(&loader->scratch, item->text); rest;) {
		struct item *part = arena_copy(&loader->scratch, item, 1, sizeof *item);
		part->text = trim(strsep(&rest, ","));
		vec_push(values, part);
	}
}

items split_list(struct loader *loader, const struct item *item, bool at_commas)
{
	items values = {};
	split_into(loader, item, at_commas, &values);
	return values;
}

static bool read_text(struct loader *loader, const struct key *, const struct item *item, void *target)
{
	size_t length = strlen(item->text);
	char *clean = arena_alloc(&loader->policy->arena, length + 1, 1);
	text_clean(clean, item->text, length);
	*(struct string *)target = (struct string){ clean, item->at };
	return length && length <= POLICY_MAX_NAME;
}

static bool read_path(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	if (!*item->text || number_parse(item->text, &(uint64_t){})) {
		diag_error(loader->diags, item->at, "bad-secret", "%s must name a file", key->name);
		diag_fix(loader->diags, "put the value in a file that only root can read, and give its path here");
	}
	*(struct string *)target = (struct string){ item->text, item->at };
	return true;
}

bool looks_like_guid(const char *text)
{
	return starts_with(text, "0x") || (strlen(text) >= 16 && !text[strspn(text, "0123456789abcdefABCDEF:")]) ||
	       range_parse(text, guid_parse, &(struct range){});
}

/* A script that loads and saves YAML turns 0x0002c9... into decimal; and who writes leading zeros means 16 digits. */
static void doubt_guid(struct loader *loader, const struct item *item)
{
	const char *text = item->text, *digits = starts_with(text, "0x") ? text + 2 : text;
	size_t count = hex_length(digits);
	uint64_t decimal;
	if (text[0] != '0' && number_parse(text, &decimal)) {
		diag_warning(loader->diags, item->at, "decimal-guid", "the GUID %s is read as hex", text);
		diag_fix(loader->diags, "write 0x%s; or, if it is decimal, 0x%016" PRIx64, text, decimal);
		loader->doubted = true;
	} else if (digits[0] == '0' && count >= 12 && count < 16) {
		diag_warning(loader->diags, item->at, "short-guid", "%s has leading zeros, yet only %zu digits", text,
			     count);
		diag_fix(loader->diags, "see whether a digit is missing, and write all 16");
		loader->doubted = true;
	}
}

bool read_guid_range(struct loader *loader, const struct item *item, struct range *range)
{
	if (!range_parse(item->text, guid_parse, range) || !range->last) {
		diag_error(loader->diags, item->at, "bad-guid", "\"%.80s\" is not a GUID", item->text);
		diag_fix(loader->diags,
			 "write 16 hex digits, such as 0x0002c90300100001, as ibstat shows under Port GUID");
	} else if (range->first > range->last) {
		diag_error(loader->diags, item->at, "bad-guid", "the range %s runs backwards", item->text);
		diag_fix(loader->diags, "write both GUIDs in full, the lower one first");
	} else {
		doubt_guid(loader, item);
		return true;
	}
	return false;
}

static bool read_range(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct range *range = target;
	if (key->type == KEY_GUIDS) {
		if (!read_guid_range(loader, item, range))
			*range = (struct range){};
		return true;
	}
	if (!range_parse(item->text, number_parse, range) || range->first < key->min || range->last > key->max)
		return false;
	bool rises = range->first <= range->last;
	if (key->type != KEY_PKEYS)
		return rises;
	bool straddles = (range->first ^ range->last) & PKEY_FULL;
	*range = (struct range){ range->first & PKEY_BASE, range->last & PKEY_BASE };
	return rises && !straddles;
}

static bool read_mgid(struct loader *, const struct key *, const struct item *item, void *target)
{
	struct gid mgid;
	if (!gid_parse(item->text, &mgid) || !gid_is_multicast(mgid))
		return false;
	*(struct gid *)target = mgid;
	return true;
}

static bool read_mgid_prefix(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct multicast_rule *rule = target;
	char *length = arena_text(&loader->scratch, item->text), *address = strsep(&length, "/");
	uint64_t bits = 128;
	if (!read_mgid(loader, key, &(struct item){ .text = address }, &rule->mgid) ||
	    (length && !number_parse(length, &bits)) || bits > 128)
		return false;
	rule->mgid_bits = bits;
	for (; bits < 128; bits++)
		rule->mgid.bytes[bits / 8] &= ~(0x80 >> bits % 8);
	return true;
}

static bool read_vl(struct loader *, const struct key *, const struct item *item, void *target)
{
	uint64_t vl;
	if (!number_parse(item->text, &vl) || vl > 15)
		return false;
	*(uint8_t *)target = vl;
	return true;
}

static bool read_vlarb_entry(struct loader *loader, const struct key *, const struct item *item, void *target)
{
	char *after = arena_text(&loader->scratch, item->text), *before = strsep(&after, ":");
	uint64_t vl, weight;
	if (!after || !number_parse(before, &vl) || !number_parse(after, &weight) || vl > 14 || weight > 255)
		return false;
	*(struct vlarb_entry *)target = (struct vlarb_entry){ vl, weight };
	return true;
}

static bool read_reference(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	enum key_type type = key->type == KEY_CLASS ? KEY_CLASS : KEY_PARTITION;
	if (item->kind == ITEM_TEXT)
		vec_push(&loader->references, (struct reference){ type, item->text, item->at, target });
	return item->kind == ITEM_TEXT;
}

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
/* A type with a `size` is a list, and `read` is for one entry. Where no entries would mean any value, it needs one. */
static const struct value_type {
	value_reader *read;
	const char *expected;
	size_t size, least, most;
} types[KEY_TYPES] = {
	[KEY_NUMBER] = { read_setting },
	[KEY_HEX] = { read_setting },
	[KEY_PKEY] = { read_setting, "a P_Key from 0x0001 to 0x7fff" },
	[KEY_FLAG] = { read_setting, "true or false" },
	[KEY_CHOICE] = { read_setting },
	[KEY_RATE] = { read_setting, "a rate in Gb/s, such as 10, 56, 100 or 400, or a link such as 4xEDR" },
	[KEY_TIME_CODE] = { read_setting },
	[KEY_DURATION] = { read_setting },
	[KEY_SUBNET_PREFIX] = { read_setting, "a unicast prefix of 64 bits, such as 0xfe80000000000000 or \"fe80::\"" },
	[KEY_MASK] = { read_setting },
	[KEY_TEXT] = { read_text, "text of 1 to 64 bytes" },
	[KEY_PATH] = { read_path, "a path" },
	[KEY_NUMBERS] = { read_range, "numbers or rising ranges such as 1-4", sizeof(struct range), 1, SIZE_MAX },
	[KEY_PKEYS] = { read_range, "P_Keys or rising ranges of them", sizeof(struct range), 1, SIZE_MAX },
	[KEY_GUIDS] = { read_range, "GUIDs or ranges of them", sizeof(struct range), 1, SIZE_MAX },
	[KEY_MGID] = { read_mgid, "a multicast GID such as \"ff12:401b::1\"" },
	[KEY_MGID_PREFIX] = { read_mgid_prefix, "a multicast GID, or a prefix such as \"ff12:401b::/32\"" },
	[KEY_SL2VL] = { read_vl, "16 VLs from 0 to 15", sizeof(uint8_t), 16, 16 },
	[KEY_VLARB] = { read_vlarb_entry, "up to 64 entries \"VL:WEIGHT\", with VL up to 14 and WEIGHT up to 255",
			sizeof(struct vlarb_entry), 0, 64 },
	[KEY_CLASS] = { read_reference, "the name of a class" },
	[KEY_PARTITION] = { read_reference, "the name of a partition" },
	[KEY_PARTITIONS] = { read_reference, "names of partitions", sizeof(void *), 1, SIZE_MAX },
	[KEY_SELECTORS] = { read_selectors, "a list of selectors" },
	[KEY_PATTERN] = { read_pattern, "a regular expression in ASCII, within 'straight quotes'" },
	[KEY_PATTERNS] = { read_pattern, "regular expressions in ASCII", sizeof(void *), 0, SIZE_MAX },
	[KEY_HOSTS] = { read_hosts, "a Slurm host list in quotes, such as \"gpu[01-04,07],login1\"" },
	[KEY_SWITCH] = { read_switch, "one GUID, or a regular expression in ASCII" },
};

struct label key_expected(const struct key *key)
{
	struct label range = label_format("from %" PRIu64 " to %" PRIu64, key->min, key->max);
	switch (key->type) {
	case KEY_NUMBER:
		return key->min == key->max ? label_format("%" PRIu64, key->min)
					    : label_format("a number %s", range.text);
	case KEY_HEX:
		return label_format("a number from 0 to %#" PRIx64, key->max);
	case KEY_CHOICE:
		return label_format("one of %s", choices_label(key->choices, UINT64_MAX).text);
	case KEY_MASK:
		return key->max ? label_format("components such as mgid and pkey, or a mask up to %#" PRIx64, key->max)
				: label_format("some of %s", choices_label(key->choices, UINT64_MAX).text);
	case KEY_TIME_CODE:
		return label_format("a duration such as 500ms, up to %s%s", duration_label(time_of_code(key->max)).text,
				    key->choices ? ", or unlimited" : "");
	case KEY_DURATION:
		return label_format("a duration with its unit, from %s to %s",
				    duration_label(key->min * key->unit).text,
				    duration_label(key->max * key->unit).text);
	case KEY_NUMBERS:
		return label_format(key->max < UINT64_MAX ? "%s, %s" : "%s", types[key->type].expected, range.text);
	default:
		return label_format("%s", types[key->type].expected ?: "");
	}
}

size_t key_entry_size(const struct key *key)
{
	return types[key->type].size;
}

static void read_one(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	if (!types[key->type].read(loader, key, item, target))
		report_value(loader, key, item, key_expected(key).text);
}

void read_value(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	const struct value_type *type = &types[key->type];
	if (!type->size) {
		read_one(loader, key, item, target);
		return;
	}
	struct collection *list = target;
	scoped items words = split_list(loader, item, key->type != KEY_PATTERNS);
	if (words.count < type->least || words.count > type->most) {
		report_value(loader, key, item, key_expected(key).text);
	} else {
		/* A table with no entries is one that is not given, so an empty one gets an entry of no weight. */
		list->count = MAX(words.count, key->type == KEY_VLARB);
		list->at = arena_alloc(&loader->policy->arena, list->count, type->size);
		each (word, words)
			read_one(loader, key, *word, list->at + (word - words.at) * type->size);
	}
}
