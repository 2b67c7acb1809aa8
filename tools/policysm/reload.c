/* `reload` and `accept-names`: ask the daemon for a change, and wait until it is on the fabric. */
#include "policysm/client.h"

constexpr size_t SHOWN = 5;

static void print_some(const json_t *outcome, const char *key, const char *label, const char *pattern)
{
	if (count_at(outcome, key))
		say_format("  %s", label);
	size_t more = say_first(SHOWN, outcome, key, pattern);
	if (more)
		say_format("\tand %zu more, which --json lists\n", more);
}

static void print_outcome(const json_t *outcome)
{
	say(outcome, text_is(outcome, "result", "applied")   ? GOOD("{summary}") "\n"
		     : text_is(outcome, "result", "partial") ? WARN("{summary}") "\n"
							     : BAD("{summary}") "\n");
	say(outcome, "{accepted?  accepted}{accepted:\t{guid}: \"{name}\" is now \"{description}\"\n}"
		     "{changed?  changed\t{changed_hosts}\n}");
	print_some(outcome, "absent", "absent", "\t{}\n");
	print_some(outcome, "failed", "failed", "\t\"{name}\" ({guid}) {reason}\n");
	print_some(outcome, "findings", "warning", "\t{message}\n");
}

static enum exit_status run_reload(struct call *call)
{
	json_t *result = json_object(), *request = object_of("force", (bool)call_option(call, "force"));
	return command_finish(call, client_ask(call, "reload", request, result), result, print_outcome);
}

const struct command reload_command = {
	.name = "reload",
	.summary = "load the policy again, and wait until it is on the fabric",
	.options = { { "force", nullptr, "go ahead even if a multicast group would lose members" },
		     OPTION_SOCKET,
		     OPTION_JSON },
	.run = run_reload,
};

static void print_none_held(const json_t *)
{
	say_format("There is no name to accept.\n");
}

static enum exit_status run_accept_names(struct call *call)
{
	if (!call->operands.count == !call_option(call, "all"))
		return call_misused(call, "accept-names needs either ports or --all");
	json_t *result = json_object();
	enum exit_status status = client_ask(call, "held names", object_of("only", call_operands(call)), result);
	if (status != EXIT_FINE || !count_at(result, "accepted"))
		return command_finish(call, status, result, print_none_held);

	json_t *guids = json_array();
	each_json (port, result, "accepted")
		json_array_append(guids, json_object_get(port, "guid"));
	status = client_ask(call, "accept-names", object_of("guids", guids), result);
	if (status != EXIT_FINE && status != EXIT_PARTIAL)
		json_object_del(result, "accepted");
	return command_finish(call, status, result, print_outcome);
}

const struct command accept_names_command = {
	.name = "accept-names",
	.operands = "PORT...",
	.most = SIZE_MAX,
	.summary = "accept the names that these ports now give themselves",
	.options = { { "all", nullptr, "accept every held name" }, OPTION_SOCKET, OPTION_JSON },
	.run = run_accept_names,
};
