/* Any files give a policy or an error, and the policy is at least well-formed. Form feeds part the five files. */
#include "policysm/import/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct source files[IMPORT_FILES];
	struct import_request request = { .accept_losses = true };
	const char *text = length ? (const char *)bytes : "", *end = text + length;
	for (size_t file = 0; file < IMPORT_FILES; file++) {
		const char *feed = memchr(text, '\f', end - text) ?: end;
		files[file] = (struct source){ "fuzz", text, feed - text, "" };
		request.sources[file] = &files[file];
		text = feed + (feed < end);
	}
	struct diags diags = {};
	json_t *result = import_opensm(&request, &diags);
	if (!result == !diags.errors)
		abort();
	static const char *const malformed[] = { "syntax",	 "encoding", "unknown-key",
						 "unknown-name", "bad-name", "repeated" };
	each (diag, diags.all)
		for (size_t i = 0; i < countof(malformed); i++)
			if (strcmp(diag->code, malformed[i]) == 0)
				abort();
	json_decref(result);
	diags_free(&diags);
	return 0;
}
