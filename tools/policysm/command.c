#include "policysm/command.h"

#include "policysm/client.h"
#include "policysm/offline.h"
#include "policysm/topology.h"

const char *call_option(const struct call *call, const char *name)
{
	for (size_t i = 0; i < MAX_OPTIONS && call->command->options[i].name; i++)
		if (strcmp(call->command->options[i].name, name) == 0)
			return call->values[i];
	return nullptr;
}

json_t *call_operands(const struct call *call)
{
	json_t *words = json_array();
	each (operand, call->operands)
		array_add(words, *operand);
	return words;
}

enum exit_status call_misused(struct call *call, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	scoped char *message = text_vformat(format, arguments);
	va_end(arguments);
	diag_error(&call->diags, NO_PLACE, "usage", "%s", message);
	diag_fix(&call->diags, "see `policysm %s --help`", call->command->name);
	return command_finish(call, EXIT_TROUBLE, nullptr, nullptr);
}

enum exit_status load_failure(const struct diags *diags)
{
	each (diag, diags->all)
		if (strcmp(diag->code, "unreadable") == 0)
			return EXIT_TROUBLE;
	return EXIT_NO;
}

static enum exit_status ask_files(struct call *call, const char *policy_path, const char *topology_path,
				  const json_t *request, json_t *result)
{
	struct policy *policy = policy_load(policy_path, &call->diags);
	struct fabric *fabric = topology_load(topology_path, &call->diags);
	if (policy && fabric) {
		const struct report *report = report_find(call->command->name);
		struct site site = site_bring_up(fabric, policy, report->needs == NEEDS_ROUTES);
		enum exit_status status = report_run(report, &site, request, result, &call->diags);
		site_free(&site);
		return status;
	}
	enum exit_status status = fabric ? load_failure(&call->diags) : EXIT_TROUBLE;
	if (policy)
		policy_free(policy);
	fabric_free(fabric);
	return status;
}

/* Ours, and then those of the daemon's that we have not found too. */
static json_t *take_diagnostics(struct call *call, json_t *result)
{
	json_t *all = diags_to_json(&call->diags);
	size_t ours = json_array_size(all);
	each_json (theirs, result, "diagnostics") {
		size_t i = 0;
		while (i < ours && !json_equal(json_array_get(all, i), theirs))
			i++;
		if (i == ours)
			json_array_append(all, theirs);
	}
	json_object_del(result, "diagnostics");
	diags_free(&call->diags);
	return all;
}

enum exit_status command_finish(struct call *call, enum exit_status status, json_t *result, printer *print)
{
	json_t *diagnostics = take_diagnostics(call, result);
	if (call_option(call, "json")) {
		json_t *whole = object_of("ok", (bool)(status == EXIT_FINE));
		json_object_update(whole, result);
		json_object_set(whole, "diagnostics", diagnostics);
		json_dumpf(whole, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
		putchar('\n');
	} else {
		diags_print(diagnostics, stderr, wants_colour(stderr));
		if (print && json_object_size(result))
			print(result);
	}
	return status;
}

enum exit_status command_ask(struct call *call, json_t *request, printer *print)
{
	const char *option = call->command == &plan_command ? "from" : "policy";
	const char *topology = call_option(call, "topology"), *policy = call_option(call, option);
	if (!policy != !topology || (policy && call_option(call, "socket")))
		return call_misused(call,
				    "to work from files, give both --%s and --topology, and no --socket; "
				    "to ask the daemon, give neither file",
				    option);
	json_t *result = json_object();
	enum exit_status status = policy ? ask_files(call, policy, topology, request, result)
					 : client_ask(call, call->command->name, request, result);
	return command_finish(call, status, result, print);
}
