/*
 * render.h - a report as text for people: filled-in patterns, aligned columns, and colour on a terminal only.
 *
 * Text gathers on a page. Tabs part the cells of a row, and rows that follow each other are aligned. In a pattern,
 * braces name a member of the JSON object, as in {port.name}; {} is the value itself.
 *
 *   {key}             its text, its number, "yes" or "no"; "-" if it is missing or null
 *   {key&}            its text, escaped for one of Graphviz's HTML labels
 *   {key link}        "1 link" or "2 links", for a number or an array
 *   {key?this|that}   one pattern if it is true, or neither zero nor empty; and else the other, if there is one
 *   {key=word?...}    the same, if its text or its number is this word
 *   {key:pattern}     the pattern, about that object or about each item of that array
 *   {#} {,}           within that, the item's number; and ", " unless it is the first
 */
#pragma once
#include "report/json.h"

#define BOLD(text) "\33[1m" text "\33[0m"
#define DIM(text) "\33[2m" text "\33[0m"
#define GOOD(text) "\33[32m" text "\33[0m"
#define WARN(text) "\33[33m" text "\33[0m"
#define BAD(text) "\33[1;31m" text "\33[0m"

void say(const json_t *about, const char *pattern);
/* The pattern for each of the first `most` items of a member. Returns how many are left. */
size_t say_first(size_t most, const json_t *object, const char *key, const char *pattern);
[[gnu::format(printf, 1, 2)]] void say_format(const char *format, ...);
/* Prints the page, and empties it. */
void page_print(FILE *out);

/* Prints what diags_to_json made, here or in the daemon, with each line of source and its caret. */
void diags_print(const json_t *diags, FILE *out, bool colour);

/* Whether to colour this stream: it is a terminal that can, and NO_COLOR is not set. */
bool wants_colour(FILE *stream);
