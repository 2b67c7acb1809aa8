#include "base/text.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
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

char *trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return text;
}

bool starts_with(const char *text, const char *prefix)
{
	for (; *prefix && tolower((unsigned char)*text) == tolower((unsigned char)*prefix); prefix++)
		text++;
	return !*prefix;
}

void label_add(struct label *label, const char *separator, const char *text)
{
	strncat(label->text, *label->text ? separator : "", sizeof label->text - 1 - strlen(label->text));
	strncat(label->text, text, sizeof label->text - 1 - strlen(label->text));
}

size_t hex_length(const char *text)
{
	size_t length = 0;
	while (isxdigit((unsigned char)text[length]))
		length++;
	return length;
}

struct label digest_label(const char *bytes, size_t length)
{
	struct sha256_ctx context;
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct label hex = {};
	sha256_init(&context);
	sha256_update(&context, length, (const uint8_t *)bytes);
	sha256_digest(&context, sizeof digest, digest);
	base16_encode_update(hex.text, sizeof digest, digest);
	return hex;
}
