#include "base/fold.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>

constexpr int MOST_DIGITS = 18;

/* One name or several. Its numbers are folded one by one, from the last. */
struct term {
	const char *name; /* the first that it stands for */
	const char *text;
	int prefix, digits; /* the lengths of what precedes the number in hand, and of that; 0 digits if none is left */
	unsigned long long number;
};
typedef vec(struct term) terms;

static bool is_guid(const char *name)
{
	return name[0] == '0' && name[1] == 'x';
}

static void take_earlier_number(struct term *term)
{
	int end = term->prefix;
	while (end && !isdigit((unsigned char)term->text[end - 1]))
		end--;
	for (term->prefix = end; term->prefix && isdigit((unsigned char)term->text[term->prefix - 1]);)
		term->prefix--;
	term->digits = end - term->prefix <= MOST_DIGITS ? end - term->prefix : 0;
	term->number = strtoull(term->text + term->prefix, nullptr, 10);
}

static const char *suffix(const struct term *term)
{
	return term->text + term->prefix + term->digits;
}

/* Zero for terms that can share a pair of brackets. */
static int compare_families(const struct term *a, const struct term *b)
{
	return a->prefix - b->prefix ?: memcmp(a->text, b->text, a->prefix) ?: strcmp(suffix(a), suffix(b));
}

static int by_family(const void *left, const void *right)
{
	const struct term *a = left, *b = right;
	return !a->digits - !b->digits ?: compare_families(a, b) ?: a->digits - b->digits ?:
		compare_numbers(a->number, b->number);
}

/* GUIDs say least, so they go last. */
static int by_name(const void *left, const void *right)
{
	const struct term *a = left, *b = right;
	return is_guid(a->name) - is_guid(b->name) ?: (is_guid(a->name) ? strcmp : strverscmp)(a->name, b->name);
}

/* 9 and 10 are a range, and so are 09 and 10; 9 and 010 are not. */
static bool follows(const struct term *a, const struct term *b)
{
	return b->number == a->number + 1 && (a->digits == b->digits || b->text[b->prefix] != '0');
}

static const char *family_text(const struct term *first, const struct term *end, struct arena *arena)
{
	scoped char *text = nullptr;
	size_t length;
	FILE *out = text_stream(&text, &length);
	fprintf(out, "%.*s", first->prefix, first->text);
	for (const struct term *next = first; next < end;) {
		const struct term *start = next++;
		while (next < end && follows(next - 1, next))
			next++;
		fprintf(out, "%c%0*llu", start == first ? '[' : ',', start->digits, start->number);
		if (next - start > 1)
			fprintf(out, "-%0*llu", next[-1].digits, next[-1].number);
	}
	fprintf(out, "]%s", suffix(first));
	fclose(out);
	return arena_text(arena, text);
}

/* Goes on to each term's next number, sorts by that and drops repeats. The terms with no number left come last. */
static void line_up(terms *all)
{
	each (term, *all)
		take_earlier_number(term);
	put_in_order(*all, by_family);
	size_t kept = 0;
	each (term, *all)
		if (!kept || by_family(&all->at[kept - 1], term))
			all->at[kept++] = *term;
	all->count = kept;
}

static void join_families(terms *all, struct arena *arena)
{
	struct term *end = all->at + all->count;
	all->count = 0;
	for (struct term *first = all->at, *next; first < end; first = next) {
		for (next = first + 1; next < end && next->digits && !compare_families(first, next);)
			next++;
		if (next > first + 1)
			first->text = family_text(first, next, arena);
		all->at[all->count++] = *first;
	}
}

/* Leaves out the ranges that start past `width`, and returns how many names it has written. */
static size_t write_term(const struct term *term, size_t width, FILE *out)
{
	size_t names = 1;
	for (const char *c = term->text; *c; c++) {
		size_t numbers = 0;
		for (char *end; term->text != term->name && *c == (numbers ? ',' : '['); c = end) {
			unsigned long long first = strtoull(c + 1, &end, 10);
			numbers += (*end == '-' ? strtoull(end + 1, &end, 10) : first) - first + 1;
			fwrite(c, 1, end - c, out);
			if ((size_t)ftell(out) >= width)
				end = strchr(end, ']');
		}
		names *= numbers ?: 1;
		fputc(*c, out);
	}
	return names;
}

char *fold_names(const char *const *names, size_t count, size_t width)
{
	scoped terms all = {};
	for (size_t i = 0; i < count; i++) {
		bool stays_whole = is_guid(names[i]) || strchr(names[i], '[');
		vec_push(&all, (struct term){ names[i], names[i], .prefix = stays_whole ? 0 : strlen(names[i]) });
	}
	line_up(&all);
	size_t unwritten = all.count, length;
	struct arena arena = {};
	for (; all.count && all.at->digits; line_up(&all))
		join_families(&all, &arena);
	put_in_order(all, by_name);
	char *text;
	FILE *out = text_stream(&text, &length);
	for (size_t i = 0; i < all.count && (size_t)ftell(out) < width; i++) {
		fputs(i ? "," : "", out);
		unwritten -= write_term(&all.at[i], width, out);
	}
	if (unwritten)
		fprintf(out, " and %zu more", unwritten);
	fclose(out);
	arena_free(&arena);
	return text;
}
