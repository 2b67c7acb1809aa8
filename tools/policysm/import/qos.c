/* qos-policy.conf. Its blocks are first read into fields, since a rule may name a level that comes later. */
#include "policysm/import/importer.h"

enum block_kind { PORT_GROUP, LEVEL, MATCH_RULE, ULPS, SETUP, OUTSIDE };
static const char *const block_names[] = { "port-group", "qos-level", "qos-match-rule", "qos-ulps", "qos-setup" };
static const char *const field_names[] = {
	[PORT_GROUP] = " name use port-guid port-name partition pkey node-type ",
	[LEVEL] = " name use sl mtu-limit rate-limit packet-life pkey path-bits ",
	[MATCH_RULE] = " use source destination qos-class service-id pkey qos-level-name ",
};

struct field {
	enum block_kind kind;
	bool opens; /* the block's own first line */
	struct token name, value;
};
typedef list(struct field) block;
typedef vec(struct range) range_vec;

struct reader {
	struct import *import;
	vec(struct field) fields;
	json_t *groups, *levels; /* their names in the policy, by their names here */
	const char *default_class;
	bool default_has_sl;
};

static void read_field(struct reader *reader, enum block_kind kind, struct token rest)
{
	struct field field = { .kind = kind, .name = next_token(&rest, ":") };
	if (kind == OUTSIDE || !rest.text ||
	    (kind != ULPS && !strcasestr(field_names[kind], label_format(" %s ", field.name.text).text))) {
		refuse(reader->import, field.name.at,
		       kind < ULPS ? label_format("write FIELD: VALUE, where FIELD is one of%s", field_names[kind]).text
		       : kind == ULPS ? "write ULP[, OPTION VALUES] : SL"
				      : "put it inside a block, such as qos-level ... end-qos-level",
		       "this line is not understood here; OpenSM would ignore the whole file");
		return;
	}
	field.value = next_token(&rest, "");
	if (strcasestr(field.name.text, "name") && !starts_with(field.name.text, "port-"))
		field.value = unquoted(field.value);
	vec_push(&reader->fields, field);
}

static void read_blocks(struct reader *reader, lines file)
{
	enum block_kind open = OUTSIDE;
	struct place opened = {};
	each (line, file) {
		const char *text = line->body.text, *word = starts_with(text, "end-") ? text + 4 : text;
		enum block_kind kind = 0;
		while (kind < OUTSIDE && !starts_with(word, block_names[kind]))
			kind++;
		const char *tail = kind < OUTSIDE ? word + strlen(block_names[kind]) : word;
		if (open == OUTSIDE && kind < ULPS && strcasecmp(tail, "s") == 0)
			continue; /* the plural around such blocks */
		if (!*tail && open == (word == text ? OUTSIDE : kind)) {
			open = word == text ? kind : OUTSIDE;
			opened = line->body.at;
			if (open != OUTSIDE)
				vec_push(&reader->fields,
					 (struct field){ .kind = kind, .opens = true, .name = line->body });
		} else if (open != SETUP) {
			read_field(reader, open, line->body);
		}
	}
	if (open != OUTSIDE)
		refuse(reader->import, opened, label_format("add end-%s", block_names[open]).text,
		       "this block is never closed");
}

static bool is(const struct field *field, const char *name)
{
	return strcasecmp(field->name.text, name) == 0;
}

/* Numbers and ranges, with `base` added. */
static range_vec ranges_in(struct import *import, struct token rest, uint64_t most, uint64_t base)
{
	range_vec ranges = {};
	while (rest.text) {
		struct token token = next_token(&rest, ",");
		struct range range;
		if (range_parse(token.text, c_number, &range) && MAX(range.first, range.last) <= most)
			vec_push(&ranges, (struct range){ base + MIN(range.first, range.last),
							  base + MAX(range.first, range.last) });
		else
			refuse(import, token.at, "write numbers and ranges, as in 1, 0x10-0x1f",
			       "this is not a number up to %#" PRIx64, most);
	}
	return ranges;
}

enum number_kind { GUIDS, PKEYS, SERVICE_IDS, QOS_CLASSES, TCP_PORTS };

static void add_ranges(struct import *import, json_t *map, const char *key, struct token text, enum number_kind kind,
		       uint64_t base)
{
	static const uint64_t most[] = { UINT64_MAX, UINT16_MAX, UINT64_MAX, 0xFFF, UINT16_MAX };
	range_vec ranges = ranges_in(import, text, most[kind], base);
	each (range, ranges) {
		if (kind == PKEYS && (range->first ^ range->last) & PKEY_FULL)
			*range = (struct range){ 1, PKEY_BASE };
		uint64_t mask = kind == PKEYS ? PKEY_BASE : UINT64_MAX, first = range->first & mask,
			 last = range->last & mask;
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
	if (!port || port - name.text > 64 || !starts_with(port, "/P")) {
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
	if (is(field, "port-name") && *word.text != '"' && strchr(word.text, ' '))
		diag_warning(import->diags, word.at, "unquoted",
			     "OpenSM drops the spaces of an unquoted name and finds no such port, but the policy will");
	word = unquoted(word);
	if (is(field, "port-name")) {
		add_port_name(import, selectors, word);
	} else if (is(field, "partition")) {
		const struct old_partition *partition =
			import->partitions[json_integer_value(json_object_get(import->pkeys, word.text))];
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
		if (json_object_get(known, field->value.text))
			return nullptr;
		const char *name = claim_name(import, section, field->value.text);
		json_object_set_new_nocheck(known, field->value.text, json_string(name));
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
			add_named(import, field, selectors, next_token(&rest, ","));
		scoped range_vec pkeys =
			is(field, "pkey") ? ranges_in(import, field->value, UINT16_MAX, 0) : (range_vec){};
		each (range, pkeys)
			for (uint64_t pkey = range->first; pkey <= range->last; pkey++)
				if (import->partitions[pkey & PKEY_BASE])
					add_members(import->partitions[pkey & PKEY_BASE], selectors);
	}
	judge(import, fields.at->name.at, name, TRANSLATED, "port_groups");
}

static void read_level(struct reader *reader, block fields)
{
	struct import *import = reader->import;
	const char *name = name_block(import, fields, reader->levels, "classes");
	if (!name)
		return;
	json_t *class = json_pack("{ss}", "sl", "0");
	bool has_sl = false, is_default = false;
	uint64_t sl = 0, code;
	each (field, fields) {
		is_default |= is(field, "name") && strcasecmp(field->value.text, "DEFAULT") == 0;
		if (is(field, "sl") && (has_sl = read_number(import, field->value, "sl", 0, 15, &sl)))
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
	if (has_sl || is_default)
		judge(import, fields.at->name.at, name, TRANSLATED, "qos.classes");
	else
		judge(import, fields.at->name.at, name, UNSUPPORTED,
		      "a class needs an SL, so its paths get 0, and not their partition's");
	put(import->policy, label_format("qos.classes.%s", name).text, class);
	if (is_default) {
		reader->default_class = name;
		reader->default_has_sl = has_sl;
		import->default_sl = sl;
	}
}

/* The class that is nothing but this SL. */
static const char *class_for(struct reader *reader, unsigned sl)
{
	struct label key = label_format("#%u", sl);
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
	const char *found = json_string_value(json_object_get(known, name.text));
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
			       json_string(
				       look_up(import, reader->groups, unquoted(next_token(&rest, ",")), "port-group")
					       ?: "all"));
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

static void read_ulp(struct reader *reader, const struct field *field)
{
	struct import *import = reader->import;
	struct token values = field->name, name = next_token(&values, ","), option = next_token(&values, " \t");
	uint64_t sl;
	if (!read_number(import, field->value, "the SL", 0, 15, &sl))
		return;
	judge(import, name.at, name.text, TRANSLATED, strcasecmp(name.text, "default") ? "qos.rules" : "qos.default");
	if (strcasecmp(name.text, "default") == 0) {
		if (!reader->default_class) {
			reader->default_class = class_for(reader, import->default_sl = sl);
			reader->default_has_sl = true;
		}
		return;
	}
	for (const struct ulp *ulp = ulps; ulp < ulps + countof(ulps); ulp++) {
		if (strcasecmp(ulp->name, name.text) != 0 || strcasecmp(ulp->option, option.text) != 0 ||
		    !values.text == !ulp->values)
			continue;
		json_t *match = json_object();
		values.text = values.text ?: arena_text(&import->arena, ulp->values);
		add_ranges(import, match, ulp->key, values, ulp->kind, ulp->base);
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
		if (partition && reader->default_has_sl)
			partition->path_sl = import->default_sl;
		if (partition && partition->path_sl != partition_sl(partition))
			add_rule(import, partition->at, json_pack("{s[o]}", "pkey", json_sprintf("0x%04x", pkey)),
				 reader->default_has_sl ? reader->default_class
							: class_for(reader, partition->path_sl));
	}
}

void import_qos(struct import *import, lines file)
{
	static void (*const readers[])(struct reader *, block) = { read_port_group, read_level, read_match_rule,
								   read_ulps, read_setup };
	struct reader reader = { .import = import, .groups = json_object(), .levels = json_object() };
	read_blocks(&reader, file);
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
