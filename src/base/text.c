#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct label label_format(const char *format, ...)
{
	struct label label;
	va_list arguments;
	va_start(arguments);
	vsnprintf(label.text, sizeof label.text, format, arguments);
	va_end(arguments);
	return label;
}

char *text_vformat(const char *format, va_list arguments)
{
	char *text;
	if (vasprintf(&text, format, arguments) < 0)
		abort();
	return text;
}

char *text_format(const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	char *text = text_vformat(format, arguments);
	va_end(arguments);
	return text;
}

FILE *text_stream(char **text, size_t *length)
{
	FILE *out = open_memstream(text, length);
	if (!out)
		abort();
	return out;
}

void text_clean(char *clean, const void *raw, size_t length)
{
	const unsigned char *first = raw, *end = first + strnlen(raw, length);
	while (first < end && isspace(*first))
		first++;
	while (first < end && isspace(end[-1]))
		end--;
	for (; first < end; first++)
		*clean++ = *first >= ' ' && *first <= '~' ? *first : '?';
	*clean = '\0';
}
