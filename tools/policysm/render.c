#include "policysm/render.h"

#include <unistd.h>

constexpr size_t MAX_COLUMNS = 16;
constexpr int GUTTER = 2;

bool wants_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	return isatty(fileno(stream)) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

const char *ink(enum ink ink)
{
	static const char *const sequences[] = {
		[INK_PLAIN] = "\33[0m", [INK_BOLD] = "\33[1m",	[INK_DIM] = "\33[2m",
		[INK_GOOD] = "\33[32m", [INK_WARN] = "\33[33m", [INK_BAD] = "\33[1;31m",
	};
	static int coloured = -1;
	if (coloured < 0)
		coloured = wants_colour(stdout);
	return coloured ? sequences[ink] : "";
}

struct label inked(enum ink colour, const char *text)
{
	return label_format("%s%.170s%s", ink(colour), text, ink(INK_PLAIN));
}

const char *plural(long long count)
{
	return count == 1 ? "" : "s";
}

void table_row(struct table *table, const char *format, ...)
{
	if (table->heading && !table->rows.count)
		vec_push(&table->rows, text_format("%s%s%s", ink(INK_BOLD), table->heading, ink(INK_PLAIN)));
	va_list arguments;
	va_start(arguments);
	vec_push(&table->rows, text_vformat(format, arguments));
	va_end(arguments);
}

/* Steps over a cell, and returns how wide it shows. */
static int skip_cell(const char **cursor)
{
	int width = 0;
	for (bool in_sequence = false; **cursor && **cursor != '\t'; ++*cursor) {
		in_sequence |= **cursor == '\33';
		width += !in_sequence;
		in_sequence &= **cursor != 'm';
	}
	return width;
}

static void print_row(const char *row, const int *widths, int padding)
{
	for (size_t column = 0; column < MAX_COLUMNS; column++) {
		const char *cell = row;
		int width = skip_cell(&row);
		if (row > cell) {
			printf("%*s%.*s", padding, "", (int)(row - cell), cell);
			padding = 0;
		}
		padding += widths[column] - width + GUTTER;
		if (!*row++)
			break;
	}
	putchar('\n');
}

void table_print(struct table *table)
{
	int widths[MAX_COLUMNS] = {};
	each (row, table->rows) {
		const char *cursor = *row;
		for (size_t column = 0; column < MAX_COLUMNS; column++) {
			int width = skip_cell(&cursor);
			if (!*cursor++)
				break; /* a row's last cell pushes no other row's columns apart */
			widths[column] = MAX(widths[column], width);
		}
	}
	each (row, table->rows) {
		print_row(*row, widths, table->indent);
		free(*row);
	}
	vec_free(&table->rows);
}
