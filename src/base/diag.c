#include "base/diag.h"

#include "base/text.h"

constexpr size_t MESSAGE_LIMIT = 1000;
constexpr size_t EXCERPT_WIDTH = 120;

/* Where the lines of one source start. The source may be gone, so `of` is only ever compared. */
struct line_index {
	struct line_index *next;
	struct source of;
	list(size_t) starts;
};

static const struct line_index *index_of(struct diags *diags, const struct source *source)
{
	struct line_index *index = diags->indexes;
	for (; index; index = index->next)
		if (index->of.text == source->text && index->of.length == source->length &&
		    strcmp(index->of.digest, source->digest) == 0)
			return index;

	const char *text = source->text;
	scoped vec(size_t) starts = {};
	vec_push(&starts, source->length >= strlen(BOM) && starts_with(text, BOM) ? strlen(BOM) : 0);
	for (size_t next = 1; next <= source->length; next++)
		if (text[next - 1] == '\n' || (text[next - 1] == '\r' && next < source->length && text[next] != '\n'))
			vec_push(&starts, next);
	index = arena_alloc(&diags->arena, 1, sizeof *index);
	*index = (struct line_index){ .next = diags->indexes, .of = *source };
	index->starts.at = arena_copy(&diags->arena, starts.at, starts.count, sizeof *starts.at);
	index->starts.count = starts.count;
	return diags->indexes = index;
}

/* Columns count characters, so each one becomes one byte here and the caret stays under its own. */
static void take_excerpt(struct diags *diags, struct diag *diag, const struct source *source)
{
	const struct line_index *index = diag->line ? index_of(diags, source) : nullptr;
	if (!index || diag->line > index->starts.count)
		return;
	const unsigned char *text = (const unsigned char *)source->text;
	size_t wanted = MAX(diag->column, 1) - 1, length = 0, column = 0;
	size_t skipped = wanted > EXCERPT_WIDTH * 3 / 4 ? wanted - EXCERPT_WIDTH / 2 : 0;
	char excerpt[EXCERPT_WIDTH + 1] = {};
	for (size_t i = index->starts.at[diag->line - 1]; i < source->length && text[i] != '\n' && text[i] != '\r';
	     i++) {
		if (!text[i])
			return; /* UTF-16, or no text at all */
		if ((text[i] & 0xC0) == 0x80 || column++ < skipped)
			continue;
		if (length == EXCERPT_WIDTH) {
			memset(excerpt + length - 3, '.', 3);
			break;
		}
		excerpt[length++] = text[i] == '\t' ? ' ' : text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
	}
	if (skipped)
		memset(excerpt, '.', 3);
	diag->excerpt = arena_text(&diags->arena, excerpt);
	diag->caret = wanted - skipped;
}

[[gnu::format(printf, 2, 0)]] static void compose(char *clean, const char *format, va_list arguments)
{
	char raw[MESSAGE_LIMIT];
	if (vsnprintf(raw, sizeof raw, format, arguments) >= (int)sizeof raw)
		memset(raw + sizeof raw - 4, '.', 3);
	text_clean(clean, raw, sizeof raw - 1);
}

/* A file's name stays whole where it can, so that an editor can open it. */
static const char *printable_name(struct arena *arena, const char *name)
{
	char *copy = arena_text(arena, name);
	json_t *as_utf8 = json_string(name);
	bool safe = as_utf8;
	json_decref(as_utf8);
	for (const unsigned char *c = (const unsigned char *)name; *c && safe; c++)
		safe = *c >= ' ' && *c != 0x7F && (*c != 0xC2 || c[1] >= 0xA0);
	if (!safe)
		text_clean(copy, name, strlen(name));
	return copy;
}

/* Aliases make the loader meet one mistake many times. */
static bool is_repeat(const struct diags *diags, struct place at, const char *message)
{
	each (diag, diags->all)
		if (diag->line == at.line && diag->column == at.column && strcmp(diag->message, message) == 0 &&
		    strcmp(diag->file ?: "", at.source ? at.source->name : "") == 0)
			return true;
	return false;
}

[[gnu::format(printf, 5, 0)]] static void add(struct diags *diags, bool is_error, struct place at, const char *code,
					      const char *format, va_list arguments)
{
	size_t *count = is_error ? &diags->errors : &diags->warnings;
	diags->dropped_latest = true;
	if (*count >= DIAG_LIMIT) {
		++*count;
		return;
	}
	char message[MESSAGE_LIMIT];
	compose(message, format, arguments);
	if (is_repeat(diags, at, message))
		return;
	++*count;
	diags->dropped_latest = false;
	struct diag diag = { .is_error = is_error, .line = at.line, .column = at.column };
	diag.code = arena_text(&diags->arena, code);
	diag.message = arena_text(&diags->arena, message);
	if (at.source) {
		diag.file = printable_name(&diags->arena, at.source->name);
		take_excerpt(diags, &diag, at.source);
	}
	vec_push(&diags->all, diag);
}

void diag_error(struct diags *diags, struct place at, const char *code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	add(diags, true, at, code, format, arguments);
	va_end(arguments);
}

void diag_warning(struct diags *diags, struct place at, const char *code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	add(diags, false, at, code, format, arguments);
	va_end(arguments);
}

void diag_fix(struct diags *diags, const char *format, ...)
{
	if (diags->dropped_latest || !diags->all.count)
		return;
	char fix[MESSAGE_LIMIT];
	va_list arguments;
	va_start(arguments);
	compose(fix, format, arguments);
	va_end(arguments);
	diags->all.at[diags->all.count - 1].fix = arena_text(&diags->arena, fix);
}

void diags_append(struct diags *diags, const struct diags *more)
{
	size_t errors = diags->errors, warnings = diags->warnings;
	each (diag, more->all) {
		if ((diag->is_error ? errors++ : warnings++) >= DIAG_LIMIT)
			continue;
		struct diag copy = *diag;
		const char **texts[] = { &copy.code, &copy.message, &copy.fix, &copy.file, &copy.excerpt };
		for (size_t i = 0; i < countof(texts); i++)
			*texts[i] = *texts[i] ? arena_text(&diags->arena, *texts[i]) : nullptr;
		vec_push(&diags->all, copy);
	}
	diags->errors += more->errors;
	diags->warnings += more->warnings;
	diags->dropped_latest = true;
}

void diags_hide_lines(struct diags *diags, const char *sign)
{
	each (diag, diags->all)
		if (diag->excerpt && strcasestr(diag->excerpt, sign))
			diag->excerpt = nullptr;
}

static int by_place(const void *left, const void *right)
{
	const struct diag *a = left, *b = right;
	return strcmp(a->file ?: "", b->file ?: "") ?: (int)(a->line - b->line) ?: (int)(a->column - b->column) ?:
		strcmp(a->message, b->message);
}

void diags_sort(struct diags *diags)
{
	put_in_order(diags->all, by_place);
}

static const char *severity_of(const struct diag *diag)
{
	return diag->is_error ? "error" : "warning";
}

char *diag_line(const struct diag *diag)
{
	char *line;
	size_t length;
	FILE *out = text_stream(&line, &length);
	if (diag->file && diag->line)
		fprintf(out, "%s:%u:%u: ", diag->file, diag->line, MAX(diag->column, 1));
	else if (diag->file)
		fprintf(out, "%s: ", diag->file);
	fprintf(out, "%s: %s [%s]", severity_of(diag), diag->message, diag->code);
	if (diag->fix)
		fprintf(out, "; fix: %s", diag->fix);
	fclose(out);
	return line;
}

json_t *diags_to_json(const struct diags *diags)
{
	json_t *array = json_array();
	each (diag, diags->all) {
		json_t *entry = json_pack("{ss ss ss ss* ss*}", "severity", severity_of(diag), "code", diag->code,
					  "message", diag->message, "fix", diag->fix, "file", diag->file);
		if (diag->file && diag->line)
			json_object_update_new(entry, json_pack("{si si}", "line", diag->line, "column", diag->column));
		if (diag->excerpt)
			json_object_update_new(entry,
					       json_pack("{ss si}", "excerpt", diag->excerpt, "caret", diag->caret));
		json_array_append_new(array, entry);
	}
	size_t omitted = diags->errors + diags->warnings - diags->all.count;
	if (omitted)
		json_array_append_new(array, json_pack("{ss ss so}", "severity", "note", "code", "more", "message",
						       json_sprintf("%zu more are not shown", omitted)));
	return array;
}

void diags_free(struct diags *diags)
{
	vec_free(&diags->all);
	arena_free(&diags->arena);
	*diags = (struct diags){};
}
