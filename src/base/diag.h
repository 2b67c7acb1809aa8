/*
 * diag.h - what is wrong, where, and how to mend it.
 *
 * Diagnostics are data, so the terminal, JSON and the daemon's log agree. A list copies all that it is given, and
 * so outlives the policy that it speaks of. Its text is safe to print, and an exact repeat is dropped.
 */
#pragma once
#include "base/mem.h"

#include <jansson.h>

/* A file as it was read. */
struct source {
	const char *name, *text;
	size_t length;
	char digest[65]; /* SHA-256, in hex */
};

/* Lines and columns count from 1. With no source it is nowhere: a default, or a fact about the fabric. */
struct place {
	const struct source *source;
	uint32_t line, column;
};

struct diag {
	bool is_error;
	const char *code; /* stable, such as "pkey-reused" */
	const char *message, *fix; /* fix may be null */
	const char *file, *excerpt; /* null where there is no place */
	uint32_t line, column;
	uint32_t caret; /* the column's offset in the excerpt, which is only a part of a long line */
};

/* A list keeps this many errors, and as many warnings. */
constexpr size_t DIAG_LIMIT = 1000;

/* Starts as {}. */
struct diags {
	vec(struct diag) all;
	size_t errors, warnings; /* these go on counting when `all` has reached its limit */
	bool dropped_latest;
	struct line_index *indexes;
	struct arena arena;
};

[[gnu::format(printf, 4, 5)]] void diag_error(struct diags *diags, struct place at, const char *code,
					      const char *format, ...);
[[gnu::format(printf, 4, 5)]] void diag_warning(struct diags *diags, struct place at, const char *code,
						const char *format, ...);
/* Adds the remedy to the latest diagnostic. */
[[gnu::format(printf, 2, 3)]] void diag_fix(struct diags *diags, const char *format, ...);

/* "FILE:LINE:COLUMN: error: message [code]; fix: ...", on one line, to be freed. */
[[nodiscard]] char *diag_line(const struct diag *diag);
/* Copies all of `more` to the end of `diags`. */
void diags_append(struct diags *diags, const struct diags *more);
/* Drops each excerpt that holds `sign`, in any letter case: its line may hold a secret. */
void diags_hide_lines(struct diags *diags, const char *sign);
/* By file, line and column. */
void diags_sort(struct diags *diags);
/*
 * An array of {severity, code, message} and, where they have them, {fix, file, line, column, excerpt, caret}. Past
 * the limit, a last entry of severity "note" counts the rest.
 */
[[nodiscard]] json_t *diags_to_json(const struct diags *diags);
void diags_free(struct diags *diags);
