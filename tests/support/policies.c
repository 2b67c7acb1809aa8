#include "support/policies.h"

#include "base/text.h"

struct policy *policy_of(const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	char *text = text_vformat(format, arguments);
	va_end(arguments);
	struct diags diags = {};
	struct policy *policy =
		policy_parse(&(struct source){ .name = "test.yaml", .text = text, .length = strlen(text) }, 1, &diags);
	if (!policy) {
		each (diag, diags.all) {
			scoped char *line = diag_line(diag);
			fprintf(stderr, "%s\n", line);
		}
		abort();
	}
	diags_free(&diags);
	free(text);
	return policy;
}
