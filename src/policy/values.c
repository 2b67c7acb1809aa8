/* Values other than settings and selectors: text, ranges, MGIDs, raw tables and the names of other things. */
#include "policy/loader.h"
#include "wire/units.h"

#include <inttypes.h>

static void split_into(struct loader *loader, const struct item *item, items *values)
{
	each (inner, item->items)
		split_into(loader, *inner, values);
	if (!strchr(item->text, ',')) {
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

items split_list(struct loader *loader, const struct item *item)
{
	items values = {};
	split_into(loader, item, &values);
	return values;
}

void read_text(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	size_t length = strlen(item->text);
	if (!length || length > POLICY_MAX_NAME) {
		report_value(loader, key, item, label_format("text of 1 to %zu bytes", POLICY_MAX_NAME).text);
		return;
	}
	char *clean = arena_alloc(&loader->policy->arena, length + 1, 1);
	text_clean(clean, item->text, length);
	*(struct string *)target = (struct string){ clean, item->at };
}

/* A relative path starts from the file that gives it, so that it means the same to every program. */
void read_path(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	uint64_t number;
	if (!*item->text || number_parse(item->text, &number)) {
		diag_error(loader->diags, item->at, "bad-secret", "%s must name a file", key->name);
		diag_fix(loader->diags, "put the value in a file that only root can read, and give its path here");
	}
	const char *file = item->at.source->name, *slash = strrchr(file, '/');
	char *path =
		text_format("%.*s%s", slash && item->text[0] != '/' ? (int)(slash + 1 - file) : 0, file, item->text);
	*(struct string *)target = (struct string){ arena_text(&loader->policy->arena, path), item->at };
	free(path);
}

bool looks_like_guid(const char *text)
{
	size_t length = strspn(text, "0123456789abcdefABCDEF:");
	return starts_with(text, "0x") || (!text[length] && length >= 16) ||
	       range_parse(text, guid_parse, &(struct range){});
}

/* A script that loads and saves YAML turns 0x0002c9... into decimal; and who writes leading zeros means 16 digits. */
static void doubt_guid(struct loader *loader, const struct item *item)
{
	const char *text = item->text, *digits = starts_with(text, "0x") ? text + 2 : text;
	size_t count = strspn(digits, "0123456789abcdefABCDEF");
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

static bool read_number_range(struct loader *loader, const struct key *key, const struct item *item,
			      struct range *range)
{
	bool sound =
		range_parse(item->text, number_parse, range) && range->first >= key->min && range->last <= key->max;
	if (sound && key->type == KEY_PKEYS) {
		sound = (range->first & PKEY_FULL) == (range->last & PKEY_FULL);
		*range = (struct range){ range->first & PKEY_BASE, range->last & PKEY_BASE };
	}
	if (sound && range->first <= range->last)
		return true;
	struct label bounds = key->type == KEY_PKEYS ? label_format(", from 0x0001 to 0x7fff")
			      : key->max < UINT64_MAX
				      ? label_format(", from %" PRIu64 " to %" PRIu64, key->min, key->max)
				      : (struct label){};
	report_value(loader, key, item, label_format("numbers or rising ranges such as 1-4%s", bounds.text).text);
	return false;
}

/* An empty list is refused, since no ranges stand for any value. */
void read_ranges(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	items words = split_list(loader, item);
	vec(struct range) ranges = {};
	if (!words.count)
		report_value(loader, key, item, "one value or more");
	each (word, words) {
		struct range range;
		if (key->type == KEY_GUIDS ? read_guid_range(loader, *word, &range)
					   : read_number_range(loader, key, *word, &range))
			vec_push(&ranges, range);
	}
	keep(loader, (struct ranges *)target, &ranges);
	vec_free(&words);
}

static bool mgid_parse(const char *text, struct gid *mgid)
{
	return gid_parse(text, mgid) && mgid->bytes[0] == 0xFF;
}

void read_mgid(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct gid mgid;
	if (mgid_parse(item->text, &mgid))
		*(struct gid *)target = mgid;
	else
		report_value(loader, key, item, "a multicast GID such as \"ff12:401b::1\"");
}

void read_mgid_prefix(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct multicast_rule *rule = target;
	char *length = arena_text(&loader->scratch, item->text), *address = strsep(&length, "/");
	uint64_t bits = 128;
	if (!mgid_parse(address, &rule->mgid) || (length && !number_parse(length, &bits)) || bits > 128) {
		report_value(loader, key, item, "a multicast GID, or a prefix such as \"ff12:401b::/32\"");
		return;
	}
	rule->mgid_bits = bits;
	for (; bits < 128; bits++)
		rule->mgid.bytes[bits / 8] &= ~(0x80 >> bits % 8);
}

void read_sl2vl(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	items words = split_list(loader, item);
	vec(uint8_t) vls = {};
	each (word, words) {
		uint64_t vl;
		if (number_parse((*word)->text, &vl) && vl <= 15)
			vec_push(&vls, vl);
		else
			report_value(loader, key, *word, "VLs from 0 to 15");
	}
	if (words.count != 16) {
		diag_error(loader->diags, item->at, "bad-value", "sl2vl must have 16 VLs, not %zu", words.count);
		diag_fix(loader->diags, "give a VL for each SL from 0 to 15");
	}
	vls.count = vls.count == 16 ? 16 : 0;
	keep(loader, (typeof(&loader->policy->qos.all_tables.sl2vl))target, &vls);
	vec_free(&words);
}

void read_vlarb(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	items words = split_list(loader, item);
	vec(struct vlarb_entry) entries = {};
	each (word, words) {
		char *after = arena_text(&loader->scratch, (*word)->text), *before = strsep(&after, ":");
		uint64_t vl, weight;
		if (after && number_parse(before, &vl) && number_parse(after, &weight) && vl < 15 && weight <= 255)
			vec_push(&entries, (struct vlarb_entry){ vl, weight });
		else
			report_value(loader, key, *word,
				     "entries \"VL:WEIGHT\", with VL up to 14 and WEIGHT up to 255");
	}
	if (words.count > 2 * VLARB_BLOCK) {
		diag_error(loader->diags, item->at, "bad-value", "%s has %zu entries, and no port holds more than %u",
			   key->name, words.count, 2 * VLARB_BLOCK);
		diag_fix(loader->diags, "join the entries of one VL");
	}
	/* A table with no entries is one that is not given, so an empty one gets an entry that is skipped. */
	if (!words.count)
		vec_push(&entries, (struct vlarb_entry){});
	keep(loader, (typeof(&loader->policy->qos.all_tables.vlarb_low))target, &entries);
	vec_free(&words);
}

void read_reference(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	enum key_type type = key->type == KEY_CLASS ? KEY_CLASS : KEY_PARTITION;
	if (item->kind == ITEM_TEXT)
		vec_push(&loader->references, (struct reference){ type, item->text, item->at, target });
	else
		report_value(loader, key, item, type == KEY_CLASS ? "the name of a class" : "the name of a partition");
}

void read_references(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	typeof((struct qos_rule){}.partitions) *partitions = target;
	items words = split_list(loader, item);
	if (!words.count)
		report_value(loader, key, item, "one name or more");
	partitions->at = arena_alloc(&loader->policy->arena, words.count, sizeof *partitions->at);
	each (word, words)
		read_reference(loader, key, *word, &partitions->at[partitions->count++]);
	vec_free(&words);
}
