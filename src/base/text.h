/* text.h - formatting, and making text from hosts and files harmless. */
#pragma once
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

/* A short string returned by value. `f().text` lasts until the end of the statement that calls f. */
struct label {
	char text[192];
};

[[gnu::format(printf, 1, 2)]] struct label label_format(const char *format, ...);
[[nodiscard, gnu::format(printf, 1, 2)]] char *text_format(const char *format, ...);
[[nodiscard, gnu::format(printf, 1, 0)]] char *text_vformat(const char *format, va_list arguments);
/* open_memstream that never fails. After fclose, `text` is to be freed. */
[[nodiscard]] FILE *text_stream(char **text, size_t *length);

/*
 * Copies up to `length` bytes, or to a NUL, without surrounding white space, into length + 1 bytes. Each byte that
 * is not printable ASCII becomes '?', so the result cannot break a line or steer a terminal.
 */
void text_clean(char *clean, const void *raw, size_t length);

static inline const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

constexpr char BOM[] = "\xEF\xBB\xBF";

/* Cuts white space off both ends, in place. */
char *trim(char *text);
/* In any letter case. */
bool starts_with(const char *text, const char *prefix);
/* Adds to a label, after `separator` unless it is empty. What does not fit is left out. */
void label_add(struct label *label, const char *separator, const char *text);
/* How many hex digits a text starts with. */
size_t hex_length(const char *text);
/* SHA-256, in hex. */
struct label digest_label(const char *bytes, size_t length);
