/* Numbers, flags and units: from the admin's words to wire codes. */
#include "policy/loader.h"
#include "wire/units.h"

#include <inttypes.h>

typedef bool parser(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value);

/* Those who come from OpenSM write its codes. Taking them for units would be silently wrong. */
static bool refuse_code(struct loader *loader, const struct key *key, const struct item *item, const char *meant)
{
	diag_error(loader->diags, item->at, "wire-code", "%s: %s looks like a wire code, but a policy uses units",
		   key->name, item->text);
	diag_fix(loader->diags, "did you mean %s: %s?", key->name, meant);
	return false;
}

static void suggest_hex(struct loader *loader, const struct item *item, uint64_t max)
{
	uint64_t value;
	if (!number_parse(item->text, &value) && number_parse(label_format("0x%s", item->text).text, &value) &&
	    value <= max)
		diag_fix(loader->diags, "did you mean 0x%s? Hex needs 0x, and decimal has no leading zero", item->text);
}

static bool parse_number(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	if (number_parse(item->text, value) && *value >= key->min && *value <= key->max)
		return true;
	struct label expected = key->min == key->max ? label_format("%" PRIu64, key->min)
				: key->type == KEY_HEX
					? label_format("a number from %#" PRIx64 " to %#" PRIx64, key->min, key->max)
					: label_format("a number from %" PRIu64 " to %" PRIu64, key->min, key->max);
	report_value(loader, key, item, expected.text);
	if (key->type == KEY_HEX)
		suggest_hex(loader, item, key->max);
	return false;
}

static bool parse_pkey(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	if (number_parse(item->text, value) && *value <= UINT16_MAX && (*value &= PKEY_BASE))
		return true;
	report_value(loader, key, item, "a P_Key from 0x0001 to 0x7fff");
	suggest_hex(loader, item, UINT16_MAX);
	return false;
}

static bool parse_choice(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	const struct choice *choices = key->type == KEY_FLAG ? flag_words : key->choices;
	const struct choice *choice = choice_named(choices, item->text);
	if (choice) {
		*value = choice->value;
		return true;
	}
	uint64_t code, amount;
	if (number_parse(item->text, &code) && (choice = choice_valued(choices, code)) &&
	    number_parse(choice->name, &amount))
		return refuse_code(loader, key, item, choice->name);
	report_value(loader, key, item, label_format("one of %s", choices_label(choices, UINT64_MAX).text).text);
	struct guess guess = { .typed = item->text };
	for (choice = choices; choice->name; choice++)
		guess_consider(&guess, choice->name);
	suggest(loader, &guess);
	return false;
}

static bool parse_rate(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	static const struct choice units[] = { { "", 0 }, { "G", 0 }, { "Gb", 0 }, { "Gb/s", 0 }, { "Gbps", 0 }, {} };
	enum link_width width;
	enum link_speed speed;
	if (link_parse(item->text, &width, &speed)) {
		*value = rate_of_link(width, speed);
		return true;
	}
	char *unit;
	double gbps = strtod(item->text, &unit);
	bool decimal = unit == item->text + strspn(item->text, "0123456789.");
	for (*value = RATE_SLOWEST; *value <= RATE_FASTEST; ++*value)
		if (decimal && rate_gbps(*value) == gbps && choice_named(units, unit + strspn(unit, " ")))
			return true;
	if (number_parse(item->text, value) && *value >= RATE_SLOWEST && *value <= RATE_FASTEST)
		return refuse_code(loader, key, item, label_format("%g", rate_gbps(*value)).text);
	report_value(loader, key, item, "a link's rate in Gb/s, such as 10, 56, 100 or 400, or a link such as 4xEDR");
	if (link_parse(label_format("4x%s", item->text).text, &width, &speed))
		diag_fix(loader->diags, "did you mean %s?", link_label(width, speed).text);
	return false;
}

static bool parse_time_code(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	const struct choice *word = choice_named(key->choices, item->text);
	double duration;
	if (word) {
		*value = word->value;
		return true;
	}
	if (duration_parse(item->text, &duration) && (*value = time_nearest_code(MIN(duration, 1e17))) <= key->max)
		return true;
	if (number_parse(item->text, value) && *value <= key->max)
		return refuse_code(loader, key, item, duration_label(time_of_code(*value)).text);
	report_value(loader, key, item,
		     label_format("a duration such as 500ms, up to %s%s", duration_label(time_of_code(key->max)).text,
				  key->choices ? ", or unlimited" : "")
			     .text);
	return false;
}

static bool parse_duration(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	double duration = 0, least = key->min * key->unit, most = key->max * key->unit;
	if ((strcmp(item->text, "0") == 0 || duration_parse(item->text, &duration)) && duration >= least &&
	    duration <= most) {
		*value = (uint64_t)(duration + key->unit - 0.5) / key->unit;
		return true;
	}
	report_value(loader, key, item,
		     label_format("a duration with its unit, from %s to %s", duration_label(least).text,
				  duration_label(most).text)
			     .text);
	return false;
}

static bool parse_subnet_prefix(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	struct label address = label_format("%s", item->text);
	char *length = strchr(address.text, '/');
	if (length && strcmp(length, "/64") == 0)
		*length = '\0';
	struct gid gid;
	if (gid_parse(address.text, &gid) && !gid_guid(gid))
		*value = gid_prefix(gid);
	else if (!guid_parse(item->text, value))
		*value = 0;
	if (*value >> 56 && *value >> 56 != 0xFF)
		return true;
	report_value(loader, key, item, "a unicast prefix of 64 bits, such as 0xfe80000000000000 or \"fe80::\"");
	return false;
}

static bool parse_mask(struct loader *loader, const struct key *key, const struct item *item, uint64_t *value)
{
	if (key->max && number_parse(item->text, value))
		return parse_number(loader, &(struct key){ .name = key->name, .type = KEY_HEX, .max = key->max }, item,
				    value);
	items words = split_list(loader, item);
	bool sound = words.count;
	if (!sound)
		report_value(loader, key, item,
			     label_format("some of %s", choices_label(key->choices, UINT64_MAX).text).text);
	*value = 0;
	each (word, words) {
		uint64_t bit = 0;
		sound &= parse_choice(loader, key, *word, &bit);
		*value |= bit;
	}
	vec_free(&words);
	return sound;
}

void read_setting(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	static parser *const parsers[] = {
		[KEY_NUMBER] = parse_number,
		[KEY_HEX] = parse_number,
		[KEY_PKEY] = parse_pkey,
		[KEY_FLAG] = parse_choice,
		[KEY_CHOICE] = parse_choice,
		[KEY_RATE] = parse_rate,
		[KEY_TIME_CODE] = parse_time_code,
		[KEY_DURATION] = parse_duration,
		[KEY_SUBNET_PREFIX] = parse_subnet_prefix,
		[KEY_MASK] = parse_mask,
	};
	uint64_t value;
	if (parsers[key->type](loader, key, item, &value))
		*(struct setting *)target = (struct setting){ value, item->at, true };
}
