/* Slurm's host lists. */
#include "policy/bounds.h"
#include "policy/syntax.h"

#include <ctype.h>

static const char SEPARATORS[] = ", \t\r\n";
static const char TOO_LONG[] = "a name is longer than a node description can be";

struct expansion {
	struct arena *arena;
	host_names *names;
	size_t limit;
	char name[POLICY_MAX_NAME + 1];
	const char *end; /* of the entry that is being expanded */
};

static const char *expand(struct expansion *expansion, const char *rest, size_t length);

/* Reads up to nine digits, and returns how many. */
static int read_digits(const char **text, unsigned *value)
{
	int count = 0;
	for (*value = 0; count < 9 && isdigit((unsigned char)**text); count++)
		*value = *value * 10 + (*(*text)++ - '0');
	*text += strspn(*text, " ");
	return count;
}

/* `rest` starts at the bracket. The first number of a range sets the width that all are padded to. */
static const char *expand_bracket(struct expansion *expansion, const char *rest, size_t length)
{
	const char *close = strchr(rest, ']');
	if (!close)
		return "a [ is never closed";
	while (rest < close) {
		unsigned first, last;
		rest += 1 + strspn(rest + 1, " ");
		int width = read_digits(&rest, &first), last_width = width;
		last = first;
		if (*rest == '-') {
			rest += 1 + strspn(rest + 1, " ");
			last_width = read_digits(&rest, &last);
		}
		if (!width || !last_width || (*rest != ',' && rest != close))
			return "brackets hold only numbers and ranges, such as [01-04,07]";
		if (first > last)
			return "a range runs backwards";
		for (unsigned number = first; number <= last; number++) {
			size_t room = sizeof expansion->name - length;
			size_t added = snprintf(expansion->name + length, room, "%0*u", width, number);
			const char *problem = added < room ? expand(expansion, close + 1, length + added) : TOO_LONG;
			if (problem)
				return problem;
		}
	}
	return nullptr;
}

/* Adds each name that starts with the first `length` letters of expansion->name and goes on as `rest` says. */
static const char *expand(struct expansion *expansion, const char *rest, size_t length)
{
	for (; *rest && !strchr(SEPARATORS, *rest); rest++) {
		if (*rest == '[')
			return expand_bracket(expansion, rest, length);
		if (!isalnum((unsigned char)*rest) && !strchr("-_.:/@+", *rest))
			return "a name holds only letters, digits and - _ . : / @ +";
		if (length == POLICY_MAX_NAME)
			return TOO_LONG;
		expansion->name[length++] = tolower((unsigned char)*rest);
	}
	if (expansion->names->count >= expansion->limit)
		return "it expands to more names than the limit";
	expansion->name[length] = '\0';
	expansion->end = rest;
	vec_push(expansion->names, arena_text(expansion->arena, expansion->name));
	return nullptr;
}

const char *hostlist_expand(const char *text, size_t limit, struct arena *arena, host_names *names)
{
	struct expansion expansion = { .arena = arena, .names = names, .limit = limit, .end = text };
	const char *problem = "it names no host";
	if (strcasestr(text, " HCA-") || strcasestr(text, " mlx4_") || strcasestr(text, " mlx5_"))
		return "it has an adapter's name, but a host list means all the ports of each host";
	for (; *(text += strspn(text, SEPARATORS)); text = expansion.end)
		if ((problem = expand(&expansion, text, 0)))
			break;
	return problem;
}
