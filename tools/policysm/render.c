#include "policysm/render.h"

#include <unistd.h>

constexpr size_t MAX_COLUMNS = 16;
constexpr int GUTTER = 2;

static vec(char) page;

bool wants_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	return isatty(fileno(stream)) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static char *make_room(size_t length)
{
	page.at = xreserve(page.at, &page.room, page.count + length + 1, 1);
	return page.at + page.count;
}

static void put(const char *text, size_t length)
{
	*(char *)mempcpy(make_room(length), text, length) = '\0';
	page.count += length;
}

/* So that no value can start a cell or a line, or steer the terminal. */
static void put_clean(const char *text, size_t length)
{
	text_clean(make_room(length), text, length);
	page.count += strlen(page.at + page.count);
}

void say_format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	scoped char *text = text_vformat(format, arguments);
	va_end(arguments);
	put(text, strlen(text));
}

static void put_value(const json_t *value)
{
	if (json_is_string(value))
		put_clean(json_string_value(value), json_string_length(value));
	else if (json_is_integer(value))
		say_format("%lld", json_integer_value(value));
	else if (json_is_real(value))
		say_format("%g", json_real_value(value));
	else
		say_format("%s", !json_is_boolean(value) ? "-" : json_is_true(value) ? "yes" : "no");
}

/* Graphviz reads entities, and then escapes such as \N. */
static void put_escaped(const char *text)
{
	for (; *text; text++) {
		if (strchr("&<>\"[]", *text))
			say_format("&#%d;", *text);
		else if (*text == '\\')
			put("\\\\", 2);
		else
			put(*text >= ' ' ? text : "?", 1);
	}
}

/* Zero for what is false or empty. */
static long long amount_of(const json_t *value)
{
	return json_integer_value(value) + json_array_size(value) + json_string_length(value) + json_is_true(value);
}

static bool is_word(const json_t *value, const char *word, size_t length)
{
	if (json_is_integer(value))
		return json_integer_value(value) == strtoll(word, nullptr, 10);
	return json_string_length(value) == length && memcmp(json_string_value(value), word, length) == 0;
}

/* The `|` or `}` that ends a pattern within a field. */
static const char *end_of(const char *pattern)
{
	for (int depth = 0; *pattern && (depth || (*pattern != '|' && *pattern != '}')); pattern++)
		depth += (*pattern == '{') - (*pattern == '}');
	return pattern;
}

static void fill(const char *pattern, const json_t *about, size_t number);

/* `choices` is "this" or "this|that". */
static void fill_either(bool holds, const char *choices, const json_t *about, size_t number)
{
	const char *end = end_of(choices);
	fill(holds ? choices : end + (*end == '|'), about, number);
}

/* `field` follows its opening brace. */
static void fill_field(const char *field, const json_t *about, size_t number)
{
	const json_t *value = about;
	for (size_t length; (length = strcspn(field, ".}#,& ?=:")); field += length + (field[length] == '.'))
		value = json_object_getn(value, field, length);
	const char *rest = field + 1;
	size_t word = strcspn(rest, "?}");
	switch (*field) {
	case '#':
		say_format("%zu", number);
		break;
	case ',':
		put(", ", number > 1 ? 2 : 0);
		break;
	case '&':
		put_escaped(json_string_value(value) ?: "");
		break;
	case ' ':
		say_format("%lld %.*s%s", amount_of(value), (int)word, rest,
			   amount_of(value) != 1 && rest[word - 1] == 'h' ? "es" : plural(amount_of(value)));
		break;
	case '=':
		fill_either(is_word(value, rest, word), rest + word + 1, about, number);
		break;
	case '?':
		fill_either(amount_of(value), rest, about, number);
		break;
	case ':':
		if (json_is_object(value))
			fill(rest, value, number);
		for (size_t i = 0; i < json_array_size(value); i++)
			fill(rest, json_array_get(value, i), i + 1);
		break;
	default:
		put_value(value);
	}
}

static void fill(const char *pattern, const json_t *about, size_t number)
{
	for (;;) {
		size_t length = strcspn(pattern, "{|}");
		put(pattern, length);
		pattern += length;
		if (*pattern != '{')
			return;
		fill_field(pattern + 1, about, number);
		do
			pattern = end_of(pattern + 1);
		while (*pattern == '|');
		pattern += *pattern == '}';
	}
}

void say(const json_t *about, const char *pattern)
{
	fill(pattern, about, 0);
}

size_t say_first(size_t most, const json_t *object, const char *key, const char *pattern)
{
	size_t count = count_at(object, key), shown = MIN(count, most);
	for (size_t i = 0; i < shown; i++)
		fill(pattern, json_array_get(json_object_get(object, key), i), i + 1);
	return count - shown;
}

/* Steps over a cell, prints it unless `out` is null, and returns how wide it shows. */
static int pass_cell(const char **cursor, FILE *out, bool coloured)
{
	for (int width = 0;;) {
		size_t text = strcspn(*cursor, "\t\n\33");
		size_t ink = (*cursor)[text] == '\33' ? strcspn(*cursor + text, "m") + 1 : 0;
		if (out)
			fwrite(*cursor, 1, text + (coloured ? ink : 0), out);
		width += text;
		*cursor += text + ink;
		if (!ink)
			return width;
	}
}

/* Finds the columns' widths, and returns the end of the table. A line with no tab is a table by itself. */
static const char *measure_table(const char *table, int widths[MAX_COLUMNS])
{
	for (const char *row = table, *cursor = table;; row = ++cursor) {
		size_t column = 0;
		/* A row's last cell pushes no other row's columns apart. */
		for (int width; width = pass_cell(&cursor, nullptr, false), *cursor == '\t'; cursor++, column++)
			widths[column] = MAX(widths[column], width);
		if (!column || !*cursor)
			return !column && row > table ? row : cursor + (*cursor != '\0');
	}
}

void page_print(FILE *out)
{
	bool coloured = wants_colour(out);
	for (const char *cursor = page.at; cursor && *cursor;) {
		int widths[MAX_COLUMNS] = {}, column = 0;
		for (const char *end = measure_table(cursor, widths); cursor < end; cursor += *cursor != '\0') {
			int padding = widths[column] + GUTTER - pass_cell(&cursor, out, coloured);
			column = *cursor == '\t' ? column + 1 : 0;
			if (!column)
				putc('\n', out);
			else if (cursor[strspn(cursor, "\t")] != '\n')
				while (padding--)
					putc(' ', out);
		}
	}
	vec_free(&page);
}

static void print_diag(const json_t *diag, FILE *out, bool colour)
{
	const char *tint = !colour ? "" : text_is(diag, "severity", "error") ? "\33[1;31m" : "\33[1;33m";
	const char *plain = colour ? "\33[0m" : "";
	long long line = number_at(diag, "line");
	if (line)
		fprintf(out, "%s:%lld:%lld: ", text_at(diag, "file"), line, MAX(number_at(diag, "column"), 1));
	else if (json_object_get(diag, "file"))
		fprintf(out, "%s: ", text_at(diag, "file"));
	fprintf(out, "%s%s:%s %s [%s]\n", tint, text_at(diag, "severity"), plain, text_at(diag, "message"),
		text_at(diag, "code"));
	if (json_object_get(diag, "excerpt"))
		fprintf(out, "%6lld | %s\n       | %*s%s^%s\n", line, text_at(diag, "excerpt"),
			(int)number_at(diag, "caret"), "", tint, plain);
	if (json_object_get(diag, "fix"))
		fprintf(out, "  fix: %s\n", text_at(diag, "fix"));
}

void diags_print(const json_t *diags, FILE *out, bool colour)
{
	for (size_t i = 0; i < json_array_size(diags); i++)
		print_diag(json_array_get(diags, i), out, colour);
}
