/* Diagnostics as text, and their limits. */
#include "base/diag.h"
#include "policysm/render.h"

#include <setjmp.h>

#include <cmocka.h>

static void assert_printed(struct diags *diags, const char *expected)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	json_t *json = diags_to_json(diags);
	diags_print(json, out, false);
	fclose(out);
	assert_string_equal(text, expected);
	json_decref(json);
	free(text);
	diags_free(diags);
}

static void the_caret_stands_under_its_character(void **)
{
	const char text[] = "\xEF\xBB\xBFone\r\n\t\xC3\xA9\33 two\r\n";
	struct source source = { "caf\xC3\xA9.yaml", text, sizeof text - 1, "" };
	struct diags diags = {};
	diag_error(&diags, (struct place){ &source, 2, 5 }, "b", "bad \33[2J%s", "word\n");
	diag_fix(&diags, "mend it");
	diag_warning(&diags, (struct place){ &source, 1, 1 }, "a", "odd");
	diag_warning(&diags, (struct place){}, "c", "nowhere");
	diags_sort(&diags);
	assert_printed(
		&diags,
		"warning: nowhere [c]\n"
		"caf\xC3\xA9.yaml:1:1: warning: odd [a]\n     1 | one\n       | ^\n"
		"caf\xC3\xA9.yaml:2:5: error: bad ?[2Jword [b]\n     2 |  ?? two\n       |     ^\n  fix: mend it\n");
}

static void a_long_line_is_cut_around_the_column(void **)
{
	char *text = text_format("%5000s%5000s", "X", "");
	struct diags diags = {};
	diag_error(&diags, (struct place){ &(struct source){ "f", text, strlen(text), "" }, 1, 5000 }, "c", "here");
	assert_true(strlen(diags.all.at->excerpt) <= 120 && diags.all.at->excerpt[diags.all.at->caret] == 'X');
	diags_free(&diags);
	free(text);
}

static void warnings_cannot_crowd_out_an_error(void **)
{
	struct diags diags = {};
	for (size_t i = 0; i < DIAG_LIMIT + 7; i++) {
		diag_warning(&diags, (struct place){}, "w", "%zu", i);
		diag_fix(&diags, "%zu", i);
	}
	diag_error(&diags, (struct place){}, "e", "twice");
	diag_error(&diags, (struct place){}, "e", "twice");
	assert_true(diags.warnings == DIAG_LIMIT + 7 && diags.errors == 1 && diags.all.at[DIAG_LIMIT].is_error);
	assert_string_equal(diags.all.at[DIAG_LIMIT - 1].fix, diags.all.at[DIAG_LIMIT - 1].message);
	json_t *json = diags_to_json(&diags);
	assert_string_equal(json_string_value(json_object_get(json_array_get(json, DIAG_LIMIT + 1), "message")),
			    "7 more are not shown");
	json_decref(json);
	diags_free(&diags);
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_caret_stands_under_its_character),
		cmocka_unit_test(a_long_line_is_cut_around_the_column),
		cmocka_unit_test(warnings_cannot_crowd_out_an_error),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
