/* Numbers, flags and units: from the admin's words to wire codes. */
#include "policy/loader.h"
#include "wire/units.h"

typedef bool parser(const struct key *key, const char *text, uint64_t *value);

static const struct choice *choices_of(const struct key *key)
{
	return key->type == KEY_FLAG ? flag_words : key->choices;
}

static bool parse_number(const struct key *key, const char *text, uint64_t *value)
{
	return number_parse(text, value) && *value >= key->min && *value <= key->max;
}

static bool parse_pkey(const struct key *, const char *text, uint64_t *value)
{
	return number_parse(text, value) && *value <= UINT16_MAX && (*value &= PKEY_BASE);
}

static bool parse_choice(const struct key *key, const char *text, uint64_t *value)
{
	const struct choice *choice = choice_named(choices_of(key), text);
	*value = choice ? choice->value : 0;
	return choice;
}

static bool parse_rate(const struct key *, const char *text, uint64_t *value)
{
	static const struct choice units[] = { { "", 0 }, { "G", 0 }, { "Gb", 0 }, { "Gb/s", 0 }, { "Gbps", 0 }, {} };
	enum link_width width;
	enum link_speed speed;
	if (link_parse(text, &width, &speed))
		return (*value = rate_of_link(width, speed));
	char *unit;
	double gbps = strtod(text, &unit);
	for (*value = RATE_SLOWEST; *value <= RATE_FASTEST; ++*value)
		if (rate_gbps(*value) == gbps)
			return unit == text + strspn(text, "0123456789.") &&
			       choice_named(units, unit + strspn(unit, " "));
	return false;
}

static bool parse_time_code(const struct key *key, const char *text, uint64_t *value)
{
	double duration;
	return parse_choice(key, text, value) ||
	       (duration_parse(text, &duration) && (*value = time_nearest_code(MIN(duration, 1e17))) <= key->max);
}

static bool parse_duration(const struct key *key, const char *text, uint64_t *value)
{
	double duration = 0;
	if ((strcmp(text, "0") != 0 && !duration_parse(text, &duration)) || duration < key->min * key->unit ||
	    duration > key->max * key->unit)
		return false;
	*value = (uint64_t)(duration + key->unit - 0.5) / key->unit;
	return true;
}

static bool parse_subnet_prefix(const struct key *, const char *text, uint64_t *value)
{
	const char *length = strchr(text, '/');
	struct label address = label_format("%.*s", length && !strcmp(length, "/64") ? (int)(length - text) : -1, text);
	struct gid gid;
	if (gid_parse(address.text, &gid) && !gid_guid(gid))
		*value = gid_prefix(gid);
	else if (!guid_parse(text, value))
		return false;
	return *value >> 56 && *value >> 56 != 0xFF;
}

/* A mask comes here word by word, or as a number. */
static bool parse_mask(const struct key *key, const char *text, uint64_t *value)
{
	return parse_choice(key, text, value) || (key->max && parse_number(key, text, value));
}

static parser *const parsers[] = {
	[KEY_NUMBER] = parse_number,	   [KEY_HEX] = parse_number,	    [KEY_PKEY] = parse_pkey,
	[KEY_FLAG] = parse_choice,	   [KEY_CHOICE] = parse_choice,	    [KEY_RATE] = parse_rate,
	[KEY_TIME_CODE] = parse_time_code, [KEY_DURATION] = parse_duration, [KEY_SUBNET_PREFIX] = parse_subnet_prefix,
	[KEY_MASK] = parse_mask,
};

/* Those who come from OpenSM write its codes. */
static bool is_wire_code(const struct key *key, uint64_t code)
{
	const struct choice *choice = key->type == KEY_CHOICE ? choice_valued(key->choices, code) : nullptr;
	return choice		       ? number_parse(choice->name, &code)
	       : key->type == KEY_RATE ? code >= RATE_SLOWEST && code <= RATE_FASTEST
				       : key->type == KEY_TIME_CODE && code <= key->max;
}

static void report_setting(struct loader *loader, const struct key *key, const struct item *item)
{
	uint64_t value;
	bool is_number = number_parse(item->text, &value);
	if (is_number && is_wire_code(key, value)) {
		diag_error(loader->diags, item->at, "wire-code",
			   "%s: %s looks like a wire code, but a policy uses units", key->name, item->text);
		diag_fix(loader->diags, "did you mean %s: %s?", key->name, setting_label(key, value).text);
		return;
	}
	report_value(loader, key, item, key_expected(key).text);
	struct guess guess = { .typed = item->text };
	for (const struct choice *choice = choices_of(key); choice && choice->name; choice++)
		guess_consider(&guess, choice->name);
	struct label meant = label_format("%s%s", key->type == KEY_RATE ? "4x" : "0x", item->text);
	if (!suggest(loader, &guess) && !is_number && parsers[key->type](key, meant.text, &value))
		diag_fix(loader->diags, "did you mean %s?%s", meant.text,
			 key->type == KEY_RATE ? "" : " Hex needs 0x, and decimal has no leading zero");
}

static void add_word(struct loader *loader, const struct key *key, const struct item *word, struct setting *setting)
{
	uint64_t value = 0;
	if (!parsers[key->type](key, word->text, &value)) {
		report_setting(loader, key, word);
		setting->given = false;
	}
	setting->value |= value;
}

bool read_setting(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct setting setting = { .at = item->at, .given = true };
	scoped items words = key->type == KEY_MASK ? split_list(loader, item, true) : (items){};
	each (word, words)
		add_word(loader, key, *word, &setting);
	if (!words.count)
		add_word(loader, key, item, &setting);
	if (setting.given)
		*(struct setting *)target = setting;
	return true;
}
