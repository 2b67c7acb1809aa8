/*
 * command.h - the frame that each subcommand of `policysm` plugs into.
 *
 * A subcommand is a `struct command`, declared here and listed in main.c. It computes its result once, as a JSON
 * object, and hands it to command_finish with a function that prints it as text. One that can ask the daemon puts
 * the computing in a report (report/report.h) and calls command_ask. JSON lasts until the process ends, and is not
 * freed.
 */
#pragma once
#include "policysm/render.h"
#include "report/report.h"

constexpr size_t MAX_OPTIONS = 12;

struct command_option {
	const char *name; /* without the dashes */
	const char *value; /* such as "FILE"; null for a flag */
	const char *help;
};

#define OPTION_JSON { "json", nullptr, "print the result as JSON" }
#define OPTION_SOCKET { "socket", "PATH", "the daemon's control socket, if there is more than one" }
#define OPTION_TOPOLOGY { "topology", "FILE", "the fabric, as ibnetdiscover prints it" }
#define OPTION_POLICY { "policy", "PATH", "answer from this policy and --topology, without the daemon" }
#define OPTIONS_OF_SITE OPTION_POLICY, OPTION_TOPOLOGY, OPTION_SOCKET, OPTION_JSON

/* A subcommand as it was typed. */
struct call {
	const struct command *command;
	const char *values[MAX_OPTIONS];
	list(char *) operands;
	struct diags diags; /* command_finish prints and frees these */
};

struct command {
	const char *name; /* one word, or two such as "explain path" */
	const char *operands; /* for the usage line, such as "PORT MGID"; may be null */
	size_t least, most; /* operands */
	const char *summary; /* one line, in lower case with no full stop */
	struct command_option options[MAX_OPTIONS];
	enum exit_status (*run)(struct call *call);
};

extern const struct command check_command, plan_command, import_command;
extern const struct command graph_command, reload_command, status_command, metrics_command, accept_names_command;
extern const struct command explain_path_command, explain_join_command, explain_port_command;
extern const struct command show_ports_command, show_partitions_command, show_groups_command, show_managers_command,
	show_names_command, show_topology_command;

/* The operands, as an array of strings. */
json_t *call_operands(const struct call *call);
/* An option's value, "" for a flag that was given, and otherwise null. */
const char *call_option(const struct call *call, const char *name);
/* Says what is wrong with the command line, and how to get help. Returns EXIT_TROUBLE. */
[[gnu::format(printf, 2, 3)]] enum exit_status call_misused(struct call *call, const char *format, ...);

/* After a policy failed to load: EXIT_TROUBLE if it could not be read, and EXIT_NO if it is invalid. */
enum exit_status load_failure(const struct diags *diags);

/* Writes to the page of render.h or, for text that is not for people, to stdout. */
typedef void printer(const json_t *result);

/*
 * Ends a subcommand; `result` may be null. With --json it prints the result, with "ok" and
 * "diagnostics" added. Otherwise diagnostics go to stderr, and a result that is not empty to `print`.
 */
enum exit_status command_finish(struct call *call, enum exit_status status, json_t *result, printer *print);

/*
 * Runs the report of this command's name and ends as command_finish does: offline if given --topology with --policy or
 * --from, and otherwise in the daemon. `request` is an object, or null.
 */
enum exit_status command_ask(struct call *call, json_t *request, printer *print);
