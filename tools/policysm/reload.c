/* `reload` and `accept-names`: ask the daemon for a change, and wait until it is on the fabric. */
#include "policysm/client.h"

constexpr size_t SHOWN = 5;

static void add_more(struct table *table, const json_t *outcome, const char *key)
{
	if (count_at(outcome, key) > SHOWN)
		table_row(table, "\tand %zu more, which --json lists", count_at(outcome, key) - SHOWN);
}

static void print_outcome(const json_t *outcome)
{
	const char *result = text_at(outcome, "result");
	enum ink colour = strcmp(result, "applied") == 0   ? INK_GOOD
			  : strcmp(result, "partial") == 0 ? INK_WARN
							   : INK_BAD;
	printf("%s%s%s\n", ink(colour), text_at(outcome, "summary"), ink(INK_PLAIN));
	struct table table = { .indent = 2 };
	each_json (port, outcome, "accepted")
		table_row(&table, "%s\t%s: \"%s\" is now \"%s\"", port_index ? "" : "accepted", text_at(port, "guid"),
			  text_at(port, "name"), text_at(port, "description"));
	if (count_at(outcome, "changed"))
		table_row(&table, "changed\t%s", text_at(outcome, "changed_hosts"));
	each_json (guid, outcome, "absent")
		if (guid_index < SHOWN)
			table_row(&table, "%s\t%s", guid_index ? "" : "absent", json_string_value(guid));
	add_more(&table, outcome, "absent");
	each_json (port, outcome, "failed")
		if (port_index < SHOWN)
			table_row(&table, "%s\t\"%s\" (%s) %s", port_index ? "" : "failed", text_at(port, "name"),
				  text_at(port, "guid"), text_at(port, "reason"));
	add_more(&table, outcome, "failed");
	each_json (finding, outcome, "findings")
		if (finding_index < SHOWN)
			table_row(&table, "%s\t%s", finding_index ? "" : "warning", text_at(finding, "message"));
	add_more(&table, outcome, "findings");
	table_print(&table);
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
	puts("There is no name to accept.");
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
