#include "policy/syntax.h"

#include <errno.h>

size_t prompt_length(const char *text)
{
	static const char *const commands[] = { "cat ", "grep ", "egrep ", "sudo ", "policysm " };
	size_t length = strcspn(text, "\r\n"), sign = strcspn(text, "$#%\r\n");
	bool has_user = memchr(text, '@', sign) && !memmem(text, sign, ": ", 2);
	if (sign == length || text[sign + 1] != ' ' || (sign && !has_user))
		return 0;
	for (size_t i = 0; i < countof(commands); i++)
		if (starts_with(text + sign + 2, commands[i]))
			return length;
	return 0;
}

bool number_parse(const char *text, uint64_t *value)
{
	bool hex = starts_with(text, "0x");
	const char *digits = hex ? text + 2 : text;
	if (!*digits || digits[hex ? hex_length(digits) : strspn(digits, "0123456789")])
		return false;
	errno = 0;
	*value = strtoull(digits, nullptr, hex ? 16 : 10);
	return !errno && (hex || digits[0] != '0' || *value < 8);
}

bool range_parse(const char *text, bool (*parse)(const char *, uint64_t *), struct range *range)
{
	char copy[64];
	size_t length = strlen(text);
	if (length >= sizeof copy)
		return false;
	char *last = memcpy(copy, text, length + 1), *first = strsep(&last, "-");
	if (!parse(trim(first), &range->first))
		return false;
	range->last = range->first;
	return !last || parse(trim(last), &range->last);
}

static const struct choice time_units[] = {
	{ "h", 3'600'000'000 },
	{ "min", 60'000'000 },
	{ "s", 1'000'000 },
	{ "ms", 1000 },
	{ "us", 1 },
	{ "m", 60'000'000 },
	{ "sec", 1'000'000 },
	{},
};

bool duration_parse(const char *text, double *microseconds)
{
	char *end;
	double amount = strtod(text, &end);
	const struct choice *unit = choice_named(time_units, end + strspn(end, " "));
	if (!unit || end == text || end != text + strspn(text, "0123456789."))
		return false;
	*microseconds = amount * unit->value;
	return true;
}

struct label duration_label(double microseconds)
{
	if (!microseconds)
		return label_format("0s");
	const struct choice *unit = time_units;
	while (unit->value > 1 && microseconds < unit->value)
		unit++;
	double amount = microseconds / unit->value;
	return amount < 10 ? label_format("%.2g%s", amount, unit->name) : label_format("%.0f%s", amount, unit->name);
}

const struct choice *choice_named(const struct choice *choices, const char *name)
{
	for (; choices && choices->name; choices++)
		if (strcasecmp(choices->name, name) == 0)
			return choices;
	return nullptr;
}

const struct choice *choice_valued(const struct choice *choices, uint64_t value)
{
	for (; choices && choices->name; choices++)
		if (choices->value == value)
			return choices;
	return nullptr;
}

struct label choices_label(const struct choice *choices, uint64_t mask)
{
	struct label label = {};
	for (const struct choice *choice = choices; choice->name; choice++)
		if ((mask == UINT64_MAX || choice->value & mask) && choice_valued(choices, choice->value) == choice)
			label_add(&label, ", ", choice->name);
	return label;
}

const struct choice components[] = {
	{ "mgid", 1 << 0 },
	{ "port_gid", 1 << 1 },
	{ "qkey", 1 << 2 },
	{ "mlid", 1 << 3 },
	{ "mtu_selector", 1 << 4 },
	{ "mtu", 1 << 5 },
	{ "tclass", 1 << 6 },
	{ "pkey", 1 << 7 },
	{ "rate_selector", 1 << 8 },
	{ "rate", 1 << 9 },
	{ "packet_life_selector", 1 << 10 },
	{ "packet_life", 1 << 11 },
	{ "sl", 1 << 12 },
	{ "flow_label", 1 << 13 },
	{ "hop_limit", 1 << 14 },
	{ "scope", 1 << 15 },
	{ "join_state", 1 << 16 },
	{ "proxy_join", 1 << 17 },
	{},
};
