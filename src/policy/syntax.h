/* syntax.h - the small notations of a policy, which the command line and the importer share. */
#pragma once
#include "base/mem.h"
#include "base/text.h"
#include "policy/policy.h"

/* The length of the first line, less its end, if it is a shell's prompt and the command that showed the file. */
size_t prompt_length(const char *text);

/* Decimal, or hex after 0x. A leading zero is refused: it may mean octal, decimal or hex. */
[[nodiscard]] bool number_parse(const char *text, uint64_t *value);
/* "A" or "A-B", where `parse` reads each end. The ends may be in the wrong order. */
[[nodiscard]] bool range_parse(const char *text, bool (*parse)(const char *, uint64_t *), struct range *range);
/* "500ms", "1.5 s". */
[[nodiscard]] bool duration_parse(const char *text, double *microseconds);
struct label duration_label(double microseconds);

/* A word and what it stands for. Tables end with {}. */
struct choice {
	const char *name;
	uint64_t value;
};

/* In any letter case; null if there is none. */
const struct choice *choice_named(const struct choice *choices, const char *name);
const struct choice *choice_valued(const struct choice *choices, uint64_t value);
/* "a, b, c": the names whose values have a bit of `mask`. */
struct label choices_label(const struct choice *choices, uint64_t mask);

/* The components of an MCMemberRecord. */
extern const struct choice components[];
constexpr uint64_t COMPONENTS_ALL = 0x3FFFF;

/*
 * Expands a Slurm host list, such as "gpu[01-04,07],rack[1-2]n[1-8]", adding names in lower case until `names` has
 * `limit`. Returns null, or what is wrong.
 */
typedef vec(const char *) host_names;
const char *hostlist_expand(const char *text, size_t limit, struct arena *arena, host_names *names);
