/* Regular expressions, with bounded work: the text that they meet comes from hosts. */
#include "policy/loader.h"

#include <ctype.h>
#include <pcre2.h>

struct pattern {
	struct pattern *next;
	const char *text;
	pcre2_code *code;
	pcre2_match_context *limits;
};

static int run(const struct pattern *pattern, const char *text, size_t length, uint32_t options)
{
	pcre2_match_data *match = pcre2_match_data_create(1, nullptr);
	int result = pcre2_match(pattern->code, (PCRE2_SPTR)text, length, 0, options, match, pattern->limits);
	pcre2_match_data_free(match);
	return result;
}

enum pattern_result pattern_match(const struct pattern *pattern, const char *text)
{
	int result = run(pattern, text, PCRE2_ZERO_TERMINATED, 0);
	return result >= 0 ? PATTERN_YES : result == PCRE2_ERROR_NOMATCH ? PATTERN_NO : PATTERN_GAVE_UP;
}

bool pattern_may_start(const struct pattern *pattern, const char *text, size_t length)
{
	return !length || run(pattern, text, length, PCRE2_PARTIAL_HARD) != PCRE2_ERROR_NOMATCH;
}

const char *pattern_text(const struct pattern *pattern)
{
	return pattern->text;
}

void patterns_free(struct pattern *patterns)
{
	for (; patterns; patterns = patterns->next) {
		pcre2_code_free(patterns->code);
		pcre2_match_context_free(patterns->limits);
	}
}

/* Nested repeats blow up on a long run of one letter that fails at its end. */
static void warn_if_slow(struct loader *loader, const struct item *item, const struct pattern *pattern)
{
	const char letters[] = { 'a', '0', item->text[strspn(item->text, "^(?:[")] };
	for (size_t i = 0; i < countof(letters) && strchr(item->text, ')') && loader->diags->warnings < DIAG_LIMIT;
	     i++) {
		char probe[POLICY_MAX_NAME + 1] = { [POLICY_MAX_NAME - 1] = '!' };
		memset(probe, letters[i], POLICY_MAX_NAME - 1);
		if (pattern_match(pattern, probe) == PATTERN_GAVE_UP) {
			diag_warning(loader->diags, item->at, "slow-pattern",
				     "on some names this expression passes the limit of %zu steps",
				     POLICY_MAX_PATTERN_STEPS);
			diag_fix(loader->diags, "avoid a repeat within a repeat, such as (a+)+");
			return;
		}
	}
}

/* "node*" is a sound expression, but not for what its writer thinks. */
static void warn_if_glob(struct loader *loader, const struct item *item)
{
	if (!strchr(item->text, '*') || strpbrk(item->text, ".\\[(+|"))
		return;
	diag_warning(loader->diags, item->at, "glob-pattern",
		     "'%.80s' is a regular expression, in which * only repeats the letter before it", item->text);
	diag_fix(loader->diags, "write .* for any text");
	loader->doubted = true;
}

static pcre2_code *compile(struct loader *loader, const struct item *item)
{
	int error;
	size_t offset;
	/* Unlike PCRE2_ENDANCHORED, this way to ask for a whole text allows partial matches. */
	pcre2_compile_context *whole = pcre2_compile_context_create(nullptr);
	pcre2_set_compile_extra_options(whole, PCRE2_EXTRA_MATCH_LINE);
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)item->text, PCRE2_ZERO_TERMINATED,
					 PCRE2_ANCHORED | PCRE2_NEVER_UTF, &error, &offset, whole);
	pcre2_compile_context_free(whole);
	if (!code) {
		PCRE2_UCHAR reason[128];
		pcre2_get_error_message(error, reason, sizeof reason);
		diag_error(loader->diags, item->at, "bad-pattern",
			   "not a regular expression: %s, at offset %zu of '%.80s'", reason, offset, item->text);
		diag_fix(loader->diags, "any text is .*, and a backslash makes the next sign plain");
	}
	return code;
}

bool read_pattern(struct loader *loader, const struct key *, const struct item *item, void *target)
{
	const char *end = item->text;
	while (*end && isascii(*end))
		end++;
	if (item->kind != ITEM_TEXT || *end)
		return false;
	if (loader->patterns++ == POLICY_MAX_PATTERNS) {
		diag_error(loader->diags, item->at, "limit", "the policy has more than %zu regular expressions",
			   POLICY_MAX_PATTERNS);
		diag_fix(loader->diags, "use host lists or GUIDs, or name each expression once under port_groups");
	}
	pcre2_code *code = loader->patterns <= POLICY_MAX_PATTERNS ? compile(loader, item) : nullptr;
	if (!code)
		return true;
	struct pattern *pattern = arena_alloc(&loader->policy->arena, 1, sizeof *pattern);
	*pattern = (struct pattern){ loader->policy->patterns, arena_text(&loader->policy->arena, item->text), code,
				     pcre2_match_context_create(nullptr) };
	pcre2_set_match_limit(pattern->limits, POLICY_MAX_PATTERN_STEPS);
	pcre2_set_heap_limit(pattern->limits, 4096 /* KiB */);
	*(const struct pattern **)target = loader->policy->patterns = pattern;
	warn_if_slow(loader, item, pattern);
	warn_if_glob(loader, item);
	return true;
}
