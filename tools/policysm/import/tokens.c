/* OpenSM's files as lines and tokens, and what is said about them. */
#include "policysm/import/importer.h"

#include <ctype.h>
#include <errno.h>

/* A token may span lines, once they are joined. */
static struct token moved_to(struct token token, char *text)
{
	for (; token.text < text; token.text++) {
		token.at.line += *token.text == '\n';
		token.at.column = *token.text == '\n' ? 1 : token.at.column + 1;
	}
	return token;
}

static struct token trimmed(struct token token)
{
	return moved_to(token, trim(token.text));
}

lines read_lines(struct import *import, const struct source *source)
{
	lines kept = {};
	if (!source)
		return kept;
	if (memchr(source->text, '\0', source->length)) {
		refuse(import, (struct place){ .source = source }, "save it as UTF-8 or ASCII",
		       "this is UTF-16, or not text");
		return kept;
	}
	char *text = memcpy(arena_alloc(&import->arena, source->length + 1, 1), source->text, source->length);
	text += starts_with(text, BOM) ? strlen(BOM) : 0;
	text += prompt_length(text);
	scoped vec(struct line) all = {};
	for (uint32_t number = 1; *text; number++) {
		char *end = text + strcspn(text, "\r\n"), *next = end + (*end != '\0') + starts_with(end, "\r\n");
		*end = '\0';
		char *comment = text, *body = strsep(&comment, "#");
		struct line line = { trimmed((struct token){ body, { source, number, 1 } }),
				     comment ? trim(comment) : "" };
		if (*line.body.text)
			vec_push(&all, line);
		text = next;
	}
	kept = (lines){ arena_copy(&import->arena, all.at, all.count, sizeof *all.at), all.count };
	return kept;
}

struct token next_token(struct token *rest, const char *separators)
{
	static char nothing[1];
	if (!rest->text)
		return (struct token){ nothing, rest->at };
	struct token token = trimmed(*rest);
	char *after = token.text;
	strsep(&after, separators);
	*rest = after ? moved_to(token, after) : (struct token){ nullptr, token.at };
	return trimmed(token);
}

struct token unquoted(struct token token)
{
	size_t length = strlen(token.text);
	if (length > 1 && strchr("\"'", *token.text) && token.text[length - 1] == *token.text) {
		token.text[length - 1] = '\0';
		token.text++;
	}
	return token;
}

char *lower_case(struct import *import, const char *text)
{
	char *copy = arena_text(&import->arena, text);
	for (char *c = copy; *c; c++)
		*c = tolower((unsigned char)*c);
	return copy;
}

bool c_number(const char *text, uint64_t *value)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, 0);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

bool read_number(struct import *import, struct token token, const char *what, uint64_t least, uint64_t most,
		 uint64_t *value)
{
	uint64_t number;
	if (!c_number(token.text, &number) || number < least || number > most) {
		refuse(import, token.at, "write it as OpenSM takes it: a wire code, in decimal or after 0x",
		       "%s must be a number from %" PRIu64 " to %" PRIu64, what, least, most);
		return false;
	}
	*value = number;
	return true;
}

bool token_is(struct import *import, struct token token, const char *word, bool abbreviated)
{
	size_t length = strlen(token.text) + !abbreviated;
	if (!*token.text || strncasecmp(token.text, word, length) != 0)
		return false;
	if (strncmp(token.text, word, length) != 0) {
		diag_warning(import->diags, token.at, "letter-case",
			     "\"%s\" is taken for \"%s\", though OpenSM minds letter case and would not", token.text,
			     word);
		diag_fix(import->diags, "check that the policy says what the fabric should do");
	}
	return true;
}

char *keyword(struct import *import, struct token token)
{
	char *word = lower_case(import, token.text);
	token_is(import, token, word, false);
	return word;
}

void refuse(struct import *import, struct place at, const char *fix, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	scoped char *message = text_vformat(format, arguments);
	va_end(arguments);
	diag_error(import->diags, at, "opensm-syntax", "%s", message);
	constexpr size_t HINTS = 20; /* each costs a pass over the file */
	bool has_odd_spaces = import->diags->errors <= HINTS && at.source &&
			      memmem(at.source->text, at.source->length, "\u00A0", strlen("\u00A0"));
	diag_fix(import->diags, "%s%s", has_odd_spaces ? "replace the file's no-break spaces with plain ones; or " : "",
		 fix);
}

static json_t *clean_string(const char *text)
{
	struct label clean;
	text_clean(clean.text, text, sizeof clean.text - 1);
	return json_string(clean.text);
}

void judge(struct import *import, struct place at, const char *key, enum verdict verdict, const char *format, ...)
{
	static const char *const words[] = { "translated", "default", "not needed", "unsupported", "unsupported" };
	va_list arguments;
	va_start(arguments);
	scoped char *detail = text_vformat(format, arguments);
	va_end(arguments);
	json_array_append_new(import->verdicts,
			      json_pack("{so si so ss so sb}", "file", clean_string(at.source ? at.source->name : ""),
					"line", at.line, "key", clean_string(key), "verdict", words[verdict], "detail",
					clean_string(detail), "loss", verdict == LOST));
	if (verdict == LOST && !import->accept_losses) {
		diag_error(import->diags, at, "loss", "%s: %s", key, detail);
		diag_fix(import->diags, "if the site can do without it, give --accept-losses");
	} else if (verdict >= UNSUPPORTED) {
		diag_warning(import->diags, at, verdict == LOST ? "loss" : "unsupported", "%s: %s", key, detail);
	}
}
