/* policysm - the admin's command: finds the subcommand, parses its options, and gives help. */
#include "base/guess.h"
#include "policysm/command.h"

#include <errno.h>
#include <getopt.h>
#include <stdio_ext.h>

/* In the order that help shows them. */
static const struct command *const commands[] = {
	&check_command,		  &plan_command,
	&explain_path_command,	  &explain_join_command,
	&explain_port_command,	  &import_command,
	&graph_command,		  &reload_command,
	&status_command,	  &show_ports_command,
	&show_partitions_command, &show_groups_command,
	&show_managers_command,	  &show_names_command,
	&show_topology_command,	  &metrics_command,
	&accept_names_command,	  nullptr,
};

#define each_command(command) for (const struct command *const *command = commands; *command; command++)

static struct label usage_of(const struct command *command)
{
	return label_format("%s%s%s", command->name, command->operands ? " " : "",
			    command->operands ? command->operands : "");
}

/* Whether `word` is the first of the command's two. */
static bool is_in_family(const struct command *command, const char *word)
{
	return strncmp(command->name, word, strlen(word)) == 0 && command->name[strlen(word)] == ' ';
}

static void print_commands(const char *family)
{
	say_format("Usage: policysm COMMAND [OPTION]...\n\n");
	each_command (command)
		if (!family || is_in_family(*command, family))
			say_format("  %s\t%s\n", usage_of(*command).text, (*command)->summary);
	say_format("\nA PORT is a GUID, a GID, a LID, a node description or a host name.\n"
		   "Exit status: 0 fine; 1 the answer is no; 2 wrong usage, an unreadable file or no daemon;\n"
		   "3 accepted, but not wholly on the fabric.\n"
		   "For more, see `policysm COMMAND --help` and policysm(1).\n");
}

static void print_help(const struct command *command)
{
	say_format("Usage: policysm %s [OPTION]...\n  %s\n\n", usage_of(command).text, command->summary);
	for (auto option = command->options; option < command->options + MAX_OPTIONS && option->name; option++)
		say_format("  --%s %s\t%s\n", option->name, option->value ?: "", option->help);
	say_format("  --help\tshow this text\n");
}

static struct label unknown_option(const struct command *command, const char *typed)
{
	struct label name = label_format("%.*s", (int)strcspn(typed, "="), typed);
	struct guess guess = { .typed = name.text + strspn(name.text, "-") };
	for (size_t i = 0; i < MAX_OPTIONS && command->options[i].name; i++)
		guess_consider(&guess, command->options[i].name);
	if (guess.best && strcmp(guess.best, name.text + 2) == 0)
		return label_format("%s takes no value", name.text);
	return label_format("%s has no option %s%s", command->name, name.text,
			    guess.best ? label_format("; did you mean --%s?", guess.best).text : "");
}

/* Reads on after a mistake, since a later --json says how to tell of it. */
static enum exit_status run(const struct command *command, int argc, char **argv)
{
	enum { FIRST_OPTION = 256 };
	struct call call = { .command = command };
	struct option options[MAX_OPTIONS + 2] = { { "help", no_argument, nullptr, 'h' } };
	for (size_t i = 0; i < MAX_OPTIONS && command->options[i].name; i++)
		options[i + 1] = (struct option){ command->options[i].name, command->options[i].value != nullptr,
						  nullptr, FIRST_OPTION + i };
	struct label first_mistake = {};
	for (int found; (found = getopt_long(argc, argv, ":h", options, nullptr)) != -1;) {
		struct label mistake = {};
		if (found == 'h') {
			print_help(command);
			return EXIT_FINE;
		}
		if (found == ':')
			mistake = label_format("%s needs a value", argv[optind - 1]);
		else if (found == '?')
			mistake = unknown_option(command, optopt && optopt < FIRST_OPTION && optopt != 'h'
								  ? label_format("-%c", optopt).text
								  : argv[optind - 1]);
		else if (optarg && call.values[found - FIRST_OPTION])
			mistake = label_format("--%s is given twice", command->options[found - FIRST_OPTION].name);
		else
			call.values[found - FIRST_OPTION] = optarg ?: "";
		if (!*first_mistake.text)
			first_mistake = mistake;
	}
	if (*first_mistake.text)
		return call_misused(&call, "%s", first_mistake.text);
	call.operands.at = argv + optind;
	call.operands.count = argc - optind;
	if (call.operands.count < command->least)
		return call_misused(&call, "%s needs %s", command->name, command->operands);
	if (call.operands.count > command->most)
		return call_misused(&call, "\"%s\" is one word too many for `%s`", call.operands.at[command->most],
				    usage_of(command).text);
	return command->run(&call);
}

static bool is_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static enum exit_status refuse_command(const char *first, const char *second)
{
	bool family = false;
	each_command (command)
		family |= is_in_family(*command, first);
	if (family && (!*second || *second == '-')) {
		print_commands(first);
		return is_help(second) ? EXIT_FINE : EXIT_TROUBLE;
	}
	struct label both = label_format("%s %s", first, second);
	struct guess one = { .typed = first }, two = { .typed = both.text };
	const char *within = nullptr;
	each_command (command) {
		const char *space = strchr((*command)->name, ' ');
		guess_consider(space ? &two : &one, (*command)->name);
		if (space && strcmp(space + 1, first) == 0)
			within = (*command)->name;
	}
	const char *meant = within ? within : two.best ? two.best : one.best;
	if (*first == '-')
		fprintf(stderr, "policysm: options follow the command, as in `policysm status --json`\n");
	else
		fprintf(stderr, "policysm: there is no command \"%s\"; %s\n", family ? both.text : first,
			meant ? label_format("did you mean \"%s\"?", meant).text : "`policysm --help` lists them");
	return EXIT_TROUBLE;
}

static enum exit_status dispatch(int argc, char **argv)
{
	if (argc < 2 || (argc == 2 && is_help(argv[1]))) {
		print_commands(nullptr);
		return argc < 2 ? EXIT_TROUBLE : EXIT_FINE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("policysm " VERSION);
		return EXIT_FINE;
	}
	if (is_help(argv[1])) { /* `help COMMAND` is `COMMAND --help` */
		memmove(argv + 1, argv + 2, (argc - 2) * sizeof *argv);
		argv[argc - 1] = "--help";
	}
	const char *second = argc > 2 ? argv[2] : "";
	each_command (command) {
		if (strcmp((*command)->name, argv[1]) == 0)
			return run(*command, argc - 1, argv + 1);
		if (is_in_family(*command, argv[1]) && strcmp((*command)->name + strlen(argv[1]) + 1, second) == 0)
			return run(*command, argc - 2, argv + 2);
	}
	return refuse_command(argv[1], second);
}

int main(int argc, char **argv)
{
	__fsetlocking(stdout, FSETLOCKING_BYCALLER);
	json_never_free();
	enum exit_status status = dispatch(argc, argv);
	page_print(stdout);
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	fprintf(stderr, "policysm: cannot write the output: %s\n", strerror(errno));
	return EXIT_TROUBLE;
}
