/* render.h - text for people, on stdout: aligned tables, and colour on a terminal only. */
#pragma once
#include "base/mem.h"
#include "base/text.h"

#include <stdio.h>

/* Whether to colour this stream: it is a terminal that can, and NO_COLOR is not set. */
bool wants_colour(FILE *stream);

enum ink { INK_PLAIN, INK_BOLD, INK_DIM, INK_GOOD, INK_WARN, INK_BAD };
/* The sequence that turns an ink on, or "". INK_PLAIN turns any off. */
const char *ink(enum ink ink);
/* A short text in one ink. */
struct label inked(enum ink colour, const char *text);

/* "" for one, and "s" for any other number. */
const char *plural(long long count);

/* Starts as {}, or with a heading and an indent. Tabs part the cells, which may hold inks. */
struct table {
	const char *heading;
	int indent;
	vec(char *) rows;
};

[[gnu::format(printf, 2, 3)]] void table_row(struct table *table, const char *format, ...);
/* Prints the table, unless it has no row, and frees its rows. */
void table_print(struct table *table);
