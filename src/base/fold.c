#include "base/fold.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

constexpr int MOST_DIGITS = 18;

/* A name, split around its last number. One with no number is all prefix. */
struct parts {
	const char *name;
	int prefix, digits;
	unsigned long long number;
};

static bool is_guid(const char *name)
{
	return name[0] == '0' && name[1] == 'x';
}

static struct parts split(const char *name)
{
	int length = strlen(name), end = length;
	while (end && !isdigit((unsigned char)name[end - 1]))
		end--;
	int start = end;
	while (start && isdigit((unsigned char)name[start - 1]))
		start--;
	if (start == end || end - start > MOST_DIGITS || is_guid(name))
		return (struct parts){ name, length, 0, 0 };
	return (struct parts){ name, start, end - start, strtoull(name + start, nullptr, 10) };
}

static const char *suffix(const struct parts *parts)
{
	return parts->name + parts->prefix + parts->digits;
}

/* Zero for names that can share a pair of brackets. GUIDs say least, so they go last. */
static int compare_families(const struct parts *a, const struct parts *b)
{
	int order = is_guid(a->name) - is_guid(b->name) ?: memcmp(a->name, b->name, MIN(a->prefix, b->prefix));
	order = order ?: a->prefix - b->prefix;
	order = order ?: !b->digits - !a->digits;
	return order ?: strcmp(suffix(a), suffix(b));
}

static int compare_parts(const void *left, const void *right)
{
	const struct parts *a = left, *b = right;
	return compare_families(a, b) ?: a->digits - b->digits ?: compare_numbers(a->number, b->number);
}

/* 9 and 10 are a range, and so are 09 and 10; 9 and 010 are not. */
static bool follows(const struct parts *a, const struct parts *b)
{
	return !compare_families(a, b) && b->number == a->number + 1 &&
	       (a->digits == b->digits || b->name[b->prefix] != '0');
}

/* Writes ranges of the family that starts at `first`, and returns the first name that it left out. */
static const struct parts *write_family(const struct parts *first, const struct parts *end, size_t width, FILE *out)
{
	if (first + 1 == end || compare_families(first, first + 1)) {
		fputs(first->name, out);
		return first + 1;
	}
	fprintf(out, "%.*s", first->prefix, first->name);
	const struct parts *next = first;
	do {
		const struct parts *start = next++;
		while (next < end && follows(next - 1, next))
			next++;
		fprintf(out, "%c%0*llu", start == first ? '[' : ',', start->digits, start->number);
		if (next - start > 1)
			fprintf(out, "-%0*llu", next[-1].digits, next[-1].number);
	} while (next < end && !compare_families(first, next) && (size_t)ftell(out) < width);
	fprintf(out, "]%s", suffix(first));
	return next;
}

char *fold_names(const char *const *names, size_t count, size_t width)
{
	struct parts *all = xcalloc(count, sizeof *all), *end = all;
	for (size_t i = 0; i < count; i++)
		all[i] = split(names[i]);
	qsort(all, count, sizeof *all, compare_parts);
	for (size_t i = 0; i < count; i++)
		if (end == all || compare_parts(end - 1, all + i))
			*end++ = all[i];

	char *text;
	size_t length;
	FILE *out = text_stream(&text, &length);
	const struct parts *next = all;
	while (next < end && (size_t)ftell(out) < width) {
		fputs(next == all ? "" : ",", out);
		next = write_family(next, end, width, out);
	}
	if (next < end)
		fprintf(out, " and %td more", end - next);
	fclose(out);
	free(all);
	return text;
}
