/*
 * import.h - from OpenSM's files to a policy that does the same.
 *
 * The files are read as OpenSM reads them, except that one which it would reject, and then run an open fabric, is an
 * error. Every setting gets a verdict. No key's value reaches the policy, a verdict or a diagnostic.
 */
#pragma once
#include "base/diag.h"

enum import_file {
	IMPORT_CONFIG,
	IMPORT_PARTITIONS,
	IMPORT_QOS_POLICY,
	IMPORT_GUID2LID,
	IMPORT_NAME_MAP,
	IMPORT_FILES
};

struct import_request {
	const char *paths[IMPORT_FILES]; /* where one is null, the file that the config names is read, if it exists */
	const struct source *sources[IMPORT_FILES]; /* texts that are at hand; with any, no file is opened */
	bool accept_losses; /* they are then warnings, and otherwise errors with the code "loss" */
};

/*
 * Returns {policy, losses, verdicts: [{file, line, key, verdict, detail, loss}]}, where the policy is YAML text that
 * has passed the loader; or null, with an error, if a file cannot be read or understood.
 */
[[nodiscard]] json_t *import_opensm(const struct import_request *request, struct diags *diags);
