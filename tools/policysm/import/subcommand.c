/* `policysm import`: the policy goes to stdout, and the verdicts to stderr. */
#include "policysm/command.h"
#include "policysm/import/import.h"

constexpr size_t WIDTH = 110;

/* Keys with one verdict and one reason are listed together. */
static void print_verdicts(const json_t *result, const char *word)
{
	json_t *reasons = json_object(), *keys;
	const char *reason;
	each_json (verdict, result, "verdicts") {
		if (strcmp(text_at(verdict, "verdict"), word) != 0)
			continue;
		reason = strcmp(word, "unsupported") == 0 ? "" : text_at(verdict, "detail"); /* diagnostics gave it */
		if (!json_object_get(reasons, reason))
			json_object_set_new(reasons, reason, json_object());
		json_object_set(json_object_get(reasons, reason), text_at(verdict, "key"), json_true());
	}
	json_object_foreach (reasons, reason, keys) {
		size_t column = fprintf(stderr, "%s%s%s%s:", word, *reason ? " (" : "", reason, *reason ? ")" : "");
		const char *key, *separator = "";
		json_t *unused;
		json_object_foreach (keys, key, unused) {
			bool wraps = column + strlen(key) > WIDTH;
			column = (wraps ? 0 : column) +
				 fprintf(stderr, "%s%s%s", separator, wraps ? "\n    " : " ", key);
			separator = ",";
		}
		fputc('\n', stderr);
	}
	json_decref(reasons);
}

static void print_import(const json_t *result)
{
	print_verdicts(result, "default");
	print_verdicts(result, "not needed");
	print_verdicts(result, "translated");
	print_verdicts(result, "unsupported");
	fputs(text_at(result, "policy"), stdout);
	long long losses = number_at(result, "losses");
	if (losses)
		fprintf(stderr, "The site would lose %lld thing%s that it uses; the policy's first lines list %s.\n",
			losses, plural(losses), losses == 1 ? "it" : "them");
}

static enum exit_status run_import(struct call *call)
{
	struct import_request request = { .accept_losses = call_option(call, "accept-losses") };
	bool any = false;
	for (size_t file = 0; file < IMPORT_FILES; file++)
		any |= (request.paths[file] = call_option(call, call->command->options[file].name)) != nullptr;
	if (!any)
		return call_misused(
			call, "import needs at least one of OpenSM's files, such as --config /etc/opensm/opensm.conf");
	json_t *result = import_opensm(&request, &call->diags);
	return command_finish(call, call->diags.errors ? load_failure(&call->diags) : EXIT_FINE, result, print_import);
}

const struct command import_command = {
	.name = "import",
	.summary = "turn OpenSM's files into a policy, on stdout",
	.options = {
		[IMPORT_CONFIG] = { "config", "FILE", "opensm.conf; the files that it names are read too, unless given here" },
		[IMPORT_PARTITIONS] = { "partitions", "FILE", "partitions.conf" },
		[IMPORT_QOS_POLICY] = { "qos-policy", "FILE", "qos-policy.conf" },
		[IMPORT_GUID2LID] = { "guid2lid", "FILE", "guid2lid, from OpenSM's cache, so that absent ports keep their LIDs too" },
		[IMPORT_NAME_MAP] = { "node-name-map", "FILE", "the names that the site gives its nodes" },
		{ "accept-losses", nullptr, "succeed even though the site uses something that policysm lacks" },
		OPTION_JSON,
	},
	.run = run_import,
};
