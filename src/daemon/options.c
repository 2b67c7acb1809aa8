#include "daemon/options.h"

#include "base/guess.h"
#include "report/report.h"

#include <getopt.h>

static const char help[] =
	"Usage: policysmd [OPTION]...\n"
	"Manages an InfiniBand subnet by a YAML policy. It stays in the foreground and logs to stderr.\n"
	"\n"
	"  --policy PATH     a policy file, or a directory of them (/etc/policysm)\n"
	"  --state-dir DIR   where LIDs, names and keys are kept (/var/lib/policysm/GUID)\n"
	"  --socket PATH     the control socket (/run/policysm/GUID.sock)\n"
	"  --guid PORT_GUID  the local port (the first InfiniBand port that has a link)\n"
	"  --ca NAME         or its adapter, such as mlx5_0,\n"
	"  --port N          and its number there\n"
	"  --once            configure the fabric, save the state and exit\n"
	"  --help, --version\n"
	"\n"
	"SIGHUP reloads the policy, and SIGTERM stops. For more, see policysmd(8).\n";

enum { POLICY, STATE_DIR, SOCKET, GUID, CA, PORT, ONCE, HELP, SHOW_VERSION, OPTION_COUNT };

static const struct option known[] = {
	{ "policy", required_argument, nullptr, POLICY },
	{ "state-dir", required_argument, nullptr, STATE_DIR },
	{ "socket", required_argument, nullptr, SOCKET },
	{ "guid", required_argument, nullptr, GUID },
	{ "ca", required_argument, nullptr, CA },
	{ "port", required_argument, nullptr, PORT },
	{ "once", no_argument, nullptr, ONCE },
	{ "help", no_argument, nullptr, HELP },
	{ "version", no_argument, nullptr, SHOW_VERSION },
	{},
};

[[noreturn, gnu::format(printf, 1, 2)]] static void misused(const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	fputs("policysmd: ", stderr);
	vfprintf(stderr, format, arguments);
	fputs("\nSee `policysmd --help`.\n", stderr);
	va_end(arguments);
	exit(EXIT_TROUBLE);
}

[[noreturn]] static void refuse_option(const char *typed)
{
	struct label name = label_format("%.*s", (int)strcspn(typed, "="), typed);
	struct guess guess = { .typed = name.text + strspn(name.text, "-") };
	for (size_t i = 0; i < OPTION_COUNT; i++)
		guess_consider(&guess, known[i].name);
	misused("there is no option %s%s", typed,
		guess.best ? label_format("; did you mean --%s?", guess.best).text : "");
}

static struct port_choice parse_port(const char *const *given)
{
	struct port_choice choice = { .adapter = given[CA], .number = -1 };
	if (given[GUID] && (given[CA] || given[PORT]))
		misused("name the port by --guid, or by --ca and --port, but not both ways");
	if (given[GUID] && !(guid_parse(given[GUID], &choice.guid) && choice.guid))
		misused("--guid takes a port GUID such as 0x0002c90300100001, not \"%s\"", given[GUID]);
	if (given[PORT]) {
		char *end;
		unsigned long number = strtoul(given[PORT], &end, 10);
		if (*end || number >= NO_ROUTE)
			misused("--port takes a port's number, not \"%s\"", given[PORT]);
		choice.number = number;
	}
	return choice;
}

struct options options_parse(int argc, char **argv)
{
	const char *given[OPTION_COUNT] = {};
	for (int found, at = 1; (found = getopt_long(argc, argv, "+:h", known, nullptr)) != -1; at = optind) {
		if (found == 'h' || found == HELP || found == SHOW_VERSION) {
			fputs(found == SHOW_VERSION ? "policysmd " VERSION "\n" : help, stdout);
			exit(EXIT_FINE);
		}
		if (found == '?')
			refuse_option(argv[at]);
		if (found == ':' || (optarg && !*optarg))
			misused("%s needs a value", argv[at]);
		if (given[found])
			misused("--%s is given twice", known[found].name);
		given[found] = optarg ?: "";
	}
	if (optind < argc)
		misused("\"%s\" is not an option; a policy is given as --policy PATH", argv[optind]);
	return (struct options){
		.sm = { .policy_path = given[POLICY] ?: "/etc/policysm",
			.state_directory = given[STATE_DIR],
			.may_use_built_in = !given[POLICY],
			.once = given[ONCE] },
		.socket_path = given[SOCKET],
		.port = parse_port(given),
	};
}
