/* OpenSM's SL2VL and arbitration tables. With QoS on it writes them all, so those left unset come out as its defaults.
 */
#include "policysm/import/options.h"

static const char *const kinds[][2] = {
	{ "", "all" }, { "ca_", "adapters" }, { "swe_", "switches" }, { "sw0_", "switch_port0" }, { "rtr_", "routers" },
};

enum { SL2VL, VLARB_HIGH, VLARB_LOW, HIGH_LIMIT };
static const char *const tables[][2] = {
	[SL2VL] = { "sl2vl", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7" },
	[VLARB_HIGH] = { "vlarb_high", "0:4" },
	[VLARB_LOW] = { "vlarb_low", "0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4" },
	[HIGH_LIMIT] = { "high_limit", "0" },
};

static bool is_unset(const struct option_line *line)
{
	return strcmp(line->value.text, "-1") == 0;
}

bool has_qos_tables(struct options *options)
{
	each (line, options->lines)
		for (size_t table = 0; table < countof(tables); table++)
			if (!line->judged && starts_with(line->key.text, "qos_") &&
			    strstr(line->key.text, tables[table][0]) && !is_unset(line))
				return true;
	return false;
}

/* The table as the policy writes it, or null if it is unreadable. */
static json_t *read_table(size_t table, struct token rest)
{
	char text[2 * VLARB_BLOCK * sizeof "14:255,"];
	size_t length = 0, kept = 0, count = 0;
	uint64_t vl, weight = 1;
	if (table == HIGH_LIMIT)
		return c_number(rest.text, &weight) && weight <= 255 ? json_sprintf("%" PRIu64, weight) : nullptr;
	for (; count < (table == SL2VL ? 16 : 2 * VLARB_BLOCK); count++) {
		struct token entry = next_token(&rest, ",");
		bool missing = !*entry.text;
		if (!c_number(missing ? "0" : next_token(&entry, ":").text, &vl) || vl > 15 ||
		    (table != SL2VL &&
		     (!c_number(missing ? "0" : next_token(&entry, "").text, &weight) || weight > 255)))
			return nullptr;
		length += table == SL2VL ? sprintf(text + length, "%s%u", count ? ", " : "", (unsigned)vl)
					 : sprintf(text + length, "%s%u:%u", count ? "," : "", (unsigned)vl % 15,
						   (unsigned)weight);
		kept = weight || !count ? length : kept; /* entries of no weight at the end say nothing */
	}
	return table == SL2VL ? json_sprintf("[%.*s]", (int)kept, text) : json_sprintf("'%.*s'", (int)kept, text);
}

void import_tables(struct options *options)
{
	struct import *import = options->import;
	for (size_t kind = 0; kind < countof(kinds); kind++) {
		for (size_t table = 0; table < countof(tables); table++) {
			struct label path = label_format("qos.tables.%s.%s", kinds[kind][1], tables[table][0]);
			struct option_line *line =
				take_option(options, label_format("qos_%s%s", kinds[kind][0], tables[table][0]).text);
			json_t *value = nullptr;
			if (line && is_unset(line))
				judge_option(options, line, DEFAULT, "%s", "");
			else if (line && !import->qos)
				judge_option(options, line, NOT_NEEDED, "qos is FALSE, so OpenSM writes no tables");
			else if (line && !(value = read_table(table, line->value)))
				judge_unreadable(options, line);
			else if (line)
				judge_option(options, line, TRANSLATED, "%s", path.text);

			if (!value && !kind && import->qos)
				value = read_table(
					table, (struct token){ .text = arena_text(&import->arena, tables[table][1]) });
			if (value && !json_equal(value, get(import->policy,
							    label_format("qos.tables.all.%s", tables[table][0]).text)))
				put(import->policy, path.text, json_incref(value));
			json_decref(value);
		}
	}
}

static const char *table_text(const struct import *import, size_t kind, size_t table)
{
	const json_t *own =
		get(import->policy, label_format("qos.tables.%s.%s", kinds[kind][1], tables[table][0]).text);
	return own || !kind ? json_string_value(own) : table_text(import, 0, table);
}

static bool has_weight(const char *table, unsigned long vl)
{
	for (char *end; *table && table[1]; table = end) {
		bool same = strtoul(table + 1, &end, 10) == vl;
		if (strtoul(end + 1, &end, 10) && same)
			return true;
	}
	return false;
}

static void feed_lane(struct import *import, const char *sl)
{
	for (size_t kind = 0; kind < countof(kinds); kind++) {
		const char *entry = table_text(import, kind, SL2VL), *low = table_text(import, kind, VLARB_LOW);
		for (unsigned long skipped = strtoul(sl, nullptr, 10); skipped; skipped--)
			entry = strchr(entry + 1, ',');
		unsigned long vl = strtoul(entry + 1, nullptr, 10);
		if (vl == 15 || has_weight(low, vl) || has_weight(table_text(import, kind, VLARB_HIGH), vl))
			continue;
		diag_warning(import->diags, (struct place){}, "starved",
			     "SL %s is in use, but on VL %lu, which has no weight; it gets a weight of 1", sl, vl);
		put(import->policy, label_format("qos.tables.%s.vlarb_low", kinds[kind][1]).text,
		    json_sprintf("%.*s,%lu:1'", (int)strlen(low) - 1, low, vl));
	}
}

void feed_starved_lanes(struct import *import)
{
	const char *name;
	json_t *class;
	if (!import->qos)
		return;
	feed_lane(import, json_string_value(get(import->policy, "sm.sl")) ?: "0");
	json_object_foreach (get(import->policy, "qos.classes"), name, class)
		feed_lane(import, json_string_value(get(class, "sl")));
}
