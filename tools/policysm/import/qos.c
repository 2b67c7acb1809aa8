/* qos-policy.conf. Its blocks are first read into fields, since a rule may name a level that comes later. */
#include "policysm/import/blocks.h"

typedef list(struct field) block;
typedef vec(struct range) range_vec;

struct reader {
	struct import *import;
	field_vec fields;
	json_t *groups, *levels; /* their names in the policy, by name_key */
	const char *default_class;
	const struct field *default_ulp; /* the last, which wins */
};

static bool is(const struct field *field, const char *name)
{
	return strcasecmp(field->name.text, name) == 0;
}

/* OpenSM compares names without letter case, quotes, or the spaces outside quotes. */
static const char *name_key(struct import *import, const char *name)
{
	char *key = lower_case(import, name), *end = key;
	bool in_quotes = false;
	for (const char *c = key; *c; c++) {
		if (*c == '"')
			in_quotes = !in_quotes;
		else if (in_quotes || !strchr(" \t\n", *c))
			*end++ = *c;
	}
	*end = '\0';
	return key;
}

/* The next of a list of names, which within quotes may hold a comma. */
static struct token next_name(struct token *rest)
{
	char *start = rest->text + strspn(rest->text, " \t\n"), *end = *start == '"' ? strchr(start + 1, '"') : nullptr;
	for (char *c = start; end && c < end; c++)
		*c = *c == ',' ? '\r' : *c;
	struct token name = next_token(rest, ",");
	for (char *c = name.text; *c; c++)
		*c = *c == '\r' ? ',' : *c;
	return name;
}

enum number_kind { GUIDS, PKEYS, SERVICE_IDS, QOS_CLASSES, TCP_PORTS };

/* Numbers and ranges, with `base` added. The ends of a range of P_Keys lose their top bit before they are ordered. */
static range_vec ranges_in(struct import *import, struct token rest, enum number_kind kind, uint64_t base)
{
	static const uint64_t limits[] = { UINT64_MAX, UINT16_MAX, UINT64_MAX, 0xFFF, UINT16_MAX };
	uint64_t most = limits[kind], mask = kind == PKEYS ? PKEY_BASE : UINT64_MAX;
	range_vec ranges = {};
	while (rest.text) {
		struct token token = next_token(&rest, ",");
		struct range range;
		if (range_parse(token.text, c_number, &range) && MAX(range.first, range.last) <= most)
			vec_push(&ranges, (struct range){ base + MIN(range.first & mask, range.last & mask),
							  base + MAX(range.first & mask, range.last & mask) });
		else
			refuse(import, token.at, "write numbers and ranges, as in 1, 0x10-0x1f",
			       "this is not a number up to %#" PRIx64, most);
	}
	return ranges;
}

static void add_ranges(struct import *import, json_t *map, const char *key, struct token text, enum number_kind kind,
		       uint64_t base)
{
	range_vec ranges = ranges_in(import, text, kind, base);
	each (range, ranges) {
		uint64_t last = range->last, first = kind == PKEYS && last ? MAX(range->first, 1) : range->first;
		int digits = kind == GUIDS ? 16 : 4;
		append(map, key,
		       kind == QOS_CLASSES
			       ? json_sprintf(first == last ? "%" PRIu64 : "%" PRIu64 "-%" PRIu64, first, last)
			       : json_sprintf(first == last ? "0x%0*" PRIx64 : "0x%0*" PRIx64 "-0x%0*" PRIx64, digits,
					      first, digits, last));
	}
	vec_free(&ranges);
}

static void add_port_name(struct import *import, json_t *selectors, struct token name)
{
	char *port = strrchr(name.text, '/'), pattern[sizeof(struct label)], *end = pattern;
	uint64_t number;
	if (!port || port - name.text > 64 || !starts_with(port, "/P") || !c_number(port + 2, &number) || !number) {
		refuse(import, name.at, "write DESCRIPTION/P1", "this is not a port's name");
		return;
	}
	for (const char *c = name.text; c < port; c++)
		end += sprintf(end, "%s%c", strchr("\\^$.|?*+()[]{}", *c) ? "\\" : "", *c);
	*end = '\0';
	json_array_append_new(selectors, json_pack("{so}", "name", quoted(pattern)));
	judge(import, name.at, name.text, TRANSLATED, "{name: ...}, which takes every port with that description");
}

static void add_named(struct import *import, const struct field *field, json_t *selectors, struct token word)
{
	static const char *const types[][2] = { { "CA", "hosts" },	  { "CA", "aggregation_nodes" },
						{ "SWITCH", "switches" }, { "ROUTER", "routers" },
						{ "ALL", "all" },	  { "SELF", "sm" } };
	size_t before = json_array_size(selectors);
	if (!is(field, "node-type") && *word.text != '"' && strchr(word.text, ' '))
		diag_warning(import->diags, word.at, "unquoted",
			     "OpenSM drops the spaces of an unquoted name and so misses it, but the import keeps them");
	word = unquoted(word);
	if (is(field, "port-name")) {
		add_port_name(import, selectors, word);
	} else if (is(field, "partition")) {
		const struct old_partition *partition = partition_named(import, word);
		if (partition)
			add_members(partition, selectors);
		else
			judge(import, word.at, word.text, NOT_NEEDED, "no partition has this name, so it adds no port");
	} else {
		for (size_t i = 0; i < countof(types); i++)
			if (strcasecmp(word.text, types[i][0]) == 0)
				json_array_append_new(selectors, json_string(types[i][1]));
		if (json_array_size(selectors) == before)
			refuse(import, word.at, "write CA, SWITCH, ROUTER, ALL or SELF", "this is not a node type");
	}
}

/* Gives a block its name in the policy. Null if it has none, or that of an earlier block, which wins. */
static const char *name_block(struct import *import, block fields, json_t *known, const char *section)
{
	each (field, fields) {
		if (!is(field, "name"))
			continue;
		const char *key = name_key(import, field->value.text), *given = unquoted(field->value).text;
		if (json_object_get(known, key)) {
			judge(import, field->value.at, given, UNSUPPORTED,
			      "letter case and spaces aside, an earlier block has this name, so as in OpenSM this one is left out");
			return nullptr;
		}
		const char *name = claim_name(import, section, given);
		json_object_set_new_nocheck(known, key, json_string(name));
		return name;
	}
	refuse(import, fields.at->name.at, "add name: NAME", "this block has no name");
	return nullptr;
}

static void read_port_group(struct reader *reader, block fields)
{
	struct import *import = reader->import;
	const char *name = name_block(import, fields, reader->groups, "groups");
	if (!name)
		return;
	struct label path = label_format("port_groups.%s", name);
	json_t *selectors = json_array();
	put(import->policy, path.text, selectors);
	each (field, fields) {
		if (is(field, "port-guid"))
			add_ranges(import, import->policy, path.text, field->value, GUIDS, 0);
		for (struct token rest = field->value;
		     rest.text && (is(field, "port-name") || is(field, "partition") || is(field, "node-type"));)
			add_named(import, field, selectors, next_name(&rest));
		scoped range_vec pkeys = is(field, "pkey") ? ranges_in(import, field->value, PKEYS, 0) : (range_vec){};
		each (range, pkeys)
			for (uint64_t pkey = range->first; pkey <= range->last; pkey++)
				if (import->partitions[pkey])
					add_members(import->partitions[pkey], selectors);
	}
	judge(import, fields.at->name.at, name, TRANSLATED, "port_groups");
}

static void read_level(struct reader *reader, block fields)
{
	struct import *import = reader->import;
	bool has_sl = false, had_default = json_object_get(reader->levels, "default");
	each (field, fields)
		has_sl |= is(field, "sl");
	if (!has_sl)
		refuse(import, fields.at->name.at, "add sl: NUMBER",
		       "this level has no SL; OpenSM would ignore the whole file");
	const char *name = name_block(import, fields, reader->levels, "classes");
	if (!name)
		return;
	json_t *class = json_pack("{ss}", "sl", "0");
	uint64_t sl = 0, code;
	each (field, fields) {
		if (is(field, "sl") && read_number(import, field->value, "sl", 0, 15, &sl))
			put(class, "sl", json_sprintf("%" PRIu64, sl));
		else if (is(field, "mtu-limit") && read_number(import, field->value, "mtu-limit", 1, MTU_MAX, &code))
			put(class, "mtu", spelt("qos.classes.mtu", code));
		else if (is(field, "rate-limit") &&
			 read_number(import, field->value, "rate-limit", RATE_SLOWEST, RATE_FASTEST, &code))
			put(class, "rate", spelt("qos.classes.rate", code));
		else if (is(field, "packet-life") && read_number(import, field->value, "packet-life", 0, 63, &code))
			put(class, "packet_life", spelt("qos.classes.packet_life", MIN(code, 31)));
		else if (is(field, "pkey"))
			judge(import, field->name.at, label_format("pkey of level %s", name).text, LOST,
			      "a class does not confine its paths to some P_Keys; ports get paths in any partition that they share");
		else if (is(field, "path-bits"))
			judge(import, field->name.at, "path-bits", NOT_NEEDED, "OpenSM ignores it too");
	}
	judge(import, fields.at->name.at, name, TRANSLATED, "qos.classes");
	put(import->policy, label_format("qos.classes.%s", name).text, class);
	if (!had_default && json_object_get(reader->levels, "default")) {
		reader->default_class = name;
		import->default_sl = sl;
	}
}

/* The class that is nothing but this SL. */
static const char *class_for(struct reader *reader, unsigned sl)
{
	struct label key = label_format("SL%u", sl); /* no name_key has capitals */
	if (!json_object_get(reader->levels, key.text)) {
		const char *name = claim_name(reader->import, "classes", label_format("sl%u", sl).text);
		json_object_set_new(reader->levels, key.text, json_string(name));
		put(reader->import->policy, label_format("qos.classes.%s.sl", name).text, json_sprintf("%u", sl));
	}
	return json_string_value(json_object_get(reader->levels, key.text));
}

/*
 * A rule for whole partitions sets the SL of their broadcast groups too, which in OpenSM it does not. Where that would
 * change a group, the rule is made to ask for a source, which only a path has.
 */
static void add_rule(struct import *import, struct place at, json_t *match, const char *class)
{
	const char *sl = json_string_value(get(import->policy, label_format("qos.classes.%s.sl", class).text));
	const struct old_partition *changed = nullptr;
	json_t *pkeys = json_object_get(match, "pkey");
	bool whole = json_object_size(match) == (pkeys != nullptr);
	for (size_t i = 0; whole && i < MAX(1, json_array_size(pkeys)); i++) {
		struct range range = { 1, PKEY_BASE };
		if (pkeys && !range_parse(json_string_value(json_array_get(pkeys, i)), c_number, &range))
			continue;
		for (uint64_t pkey = range.first; pkey <= range.last; pkey++) {
			const struct old_partition *partition = import->partitions[pkey];
			if (partition && (partition->ipoib || partition->groups.count) &&
			    partition_sl(partition) != strtoul(sl, nullptr, 10))
				changed = partition;
		}
	}
	if (changed) {
		append(match, "source", json_string("all"));
		diag_warning(import->diags, at, "two-sls",
			     "paths of \"%s\" get SL %s but its groups SL %u, as they do from OpenSM", changed->name,
			     sl, partition_sl(changed));
		diag_fix(import->diags, "to give both the paths' SL, remove source: [all] from the rule");
	}
	append(import->policy, "qos.rules", json_pack("{so ss}", "match", match, "class", class));
}

static const char *look_up(struct import *import, const json_t *known, struct token name, const char *what)
{
	const char *found = json_string_value(json_object_get(known, name_key(import, name.text)));
	if (!found)
		refuse(import, name.at, "define it, or correct the name",
		       "there is no %s of this name; OpenSM would ignore the whole file", what);
	return found;
}

static void read_match_rule(struct reader *reader, block fields)
{
	struct import *import = reader->import;
	json_t *match = json_object();
	struct token level = { "", fields.at->name.at };
	each (field, fields) {
		if (is(field, "qos-level-name"))
			level = field->value;
		else if (is(field, "pkey"))
			add_ranges(import, match, "pkey", field->value, PKEYS, 0);
		else if (is(field, "service-id"))
			add_ranges(import, match, "service_id", field->value, SERVICE_IDS, 0);
		else if (is(field, "qos-class"))
			add_ranges(import, match, "qos_class", field->value, QOS_CLASSES, 0);
		for (struct token rest = field->value; rest.text && (is(field, "source") || is(field, "destination"));)
			append(match, is(field, "source") ? "source" : "destination",
			       json_string(look_up(import, reader->groups, next_name(&rest), "port-group") ?: "all"));
	}
	const char *class = look_up(import, reader->levels, level, "qos-level");
	if (class)
		add_rule(import, fields.at->name.at, json_incref(match), class);
	json_decref(match);
	judge(import, fields.at->name.at, "qos-match-rule", TRANSLATED, "qos.rules");
}

static const struct ulp {
	const char *name, *option;
	const char *key;
	enum number_kind kind;
	uint64_t base;
	const char *values; /* where it has no option */
} ulps[] = {
	{ "sdp", "", "service_id", TCP_PORTS, 0x10000, "0-0xffff" },
	{ "sdp", "port-num", "service_id", TCP_PORTS, 0x10000, nullptr },
	{ "rds", "", "service_id", TCP_PORTS, 0x1060000, "0x48ca" },
	{ "rds", "port-num", "service_id", TCP_PORTS, 0x1060000, nullptr },
	{ "iser", "", "service_id", TCP_PORTS, 0x1060000, "0x0cbc" },
	{ "iser", "port-num", "service_id", TCP_PORTS, 0x1060000, nullptr },
	{ "ipoib", "", "pkey", PKEYS, 0, "0x7fff" },
	{ "ipoib", "pkey", "pkey", PKEYS, 0, nullptr },
	{ "srp", "target-port-guid", "destination", GUIDS, 0, nullptr },
	{ "any", "service-id", "service_id", SERVICE_IDS, 0, nullptr },
	{ "any", "pkey", "pkey", PKEYS, 0, nullptr },
	{ "any", "target-port-guid", "destination", GUIDS, 0, nullptr },
	{ "any", "source-port-guid", "source", GUIDS, 0, nullptr },
	{ "any", "source-target-port-guid", "source", GUIDS, 0, nullptr },
};

static void check_ipoib(struct import *import, struct place at, const json_t *pkeys)
{
	for (size_t i = 0; i < json_array_size(pkeys); i++) {
		struct range range;
		if (!range_parse(json_string_value(json_array_get(pkeys, i)), c_number, &range))
			continue;
		for (uint64_t pkey = range.first; pkey <= range.last; pkey++) {
			if (import->partitions[pkey] && has_two_full_members(import->partitions[pkey]))
				continue;
			diag_warning(
				import->diags, at, "ipoib-members",
				"P_Key 0x%04" PRIx64
				" lacks two full members, so OpenSM ignores this file; it is imported all the same",
				pkey);
			return;
		}
	}
}

static void read_ulp(struct reader *reader, const struct field *field)
{
	struct import *import = reader->import;
	struct token values = field->name, name = next_token(&values, ","), option = next_token(&values, " \t\n");
	uint64_t sl;
	if (!read_number(import, field->value, "the SL", 0, 15, &sl))
		return;
	option.text = keyword(import, option);
	if (strcasecmp(name.text, "default") == 0 && !*option.text) {
		if (field != reader->default_ulp || reader->default_class) {
			judge(import, name.at, name.text, NOT_NEEDED,
			      "a later default, or the DEFAULT level, overrides it");
		} else {
			judge(import, name.at, name.text, TRANSLATED, "qos.default");
			reader->default_class = class_for(reader, import->default_sl = sl);
		}
		return;
	}
	judge(import, name.at, name.text, TRANSLATED, "qos.rules");
	for (const struct ulp *ulp = ulps; ulp < ulps + countof(ulps); ulp++) {
		if (strcasecmp(ulp->name, name.text) != 0 || strcmp(ulp->option, option.text) != 0 ||
		    !values.text == !ulp->values)
			continue;
		json_t *match = json_object();
		values.text = values.text ?: arena_text(&import->arena, ulp->values);
		add_ranges(import, match, ulp->key, values, ulp->kind, ulp->base);
		if (strcmp(ulp->name, "ipoib") == 0)
			check_ipoib(import, name.at, json_object_get(match, "pkey"));
		if (starts_with(ulp->option, "source-target"))
			json_object_set(match, "destination", json_object_get(match, "source"));
		add_rule(import, name.at, match, class_for(reader, sl));
		return;
	}
	refuse(import, name.at, "see the ULPs and their options in OpenSM's QoS manual",
	       "this is not a ULP with its option");
}

static void read_ulps(struct reader *reader, block fields)
{
	each (field, fields)
		if (!field->opens)
			read_ulp(reader, field);
}

static void read_setup(struct reader *reader, block fields)
{
	judge(reader->import, fields.at->name.at, "qos-setup", NOT_NEEDED, "OpenSM ignores it too");
}

/* A default level overrides the SL of a partition's paths but not of its groups, and so may a later rule for it. */
static void keep_path_sls(struct reader *reader)
{
	struct import *import = reader->import;
	for (unsigned pkey = 1; pkey <= PKEY_BASE; pkey++) {
		struct old_partition *partition = import->partitions[pkey];
		if (partition && reader->default_class)
			partition->path_sl = import->default_sl;
		if (partition && partition->path_sl != partition_sl(partition))
			add_rule(import, partition->at, json_pack("{s[o]}", "pkey", json_sprintf("0x%04x", pkey)),
				 reader->default_class ?: class_for(reader, partition->path_sl));
	}
}

void import_qos(struct import *import, lines file)
{
	static void (*const readers[])(struct reader *, block) = { read_port_group, read_level, read_match_rule,
								   read_ulps, read_setup };
	struct reader reader = { .import = import, .groups = json_object(), .levels = json_object() };
	reader.fields = read_blocks(import, file);
	each (field, reader.fields)
		if (field->kind == ULPS && is(field, "default"))
			reader.default_ulp = field;
	for (enum block_kind kind = 0; kind < OUTSIDE; kind++) {
		each (field, reader.fields) {
			block fields = { field, 1 };
			if (!field->opens || field->kind != kind)
				continue;
			while (field + fields.count < reader.fields.at + reader.fields.count &&
			       !field[fields.count].opens)
				fields.count++;
			readers[kind](&reader, fields);
		}
	}
	if (reader.default_class)
		put(import->policy, "qos.default", json_string(reader.default_class));
	else if (file.count)
		diag_warning(import->diags, file.at->body.at, "no-default",
			     "there is no DEFAULT level, so OpenSM ignores this file; it is imported all the same");
	keep_path_sls(&reader);
	vec_free(&reader.fields);
	json_decref(reader.groups);
	json_decref(reader.levels);
}
