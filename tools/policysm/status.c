/* `status`: the SM in a few lines, and then what is wrong, by kind. */
#include "policysm/command.h"

constexpr size_t SHOWN_OF_A_KIND = 5;

/* clang-format off */
#define PORT "\"{name}\" ({guid})"

static void print_summary(const json_t *status)
{
	say(status, "Health\t{problems?" BAD("{problems problem}") "|" GOOD("well") "}\n"
		    "State\t{state}, priority {priority}{subnet_up?, subnet up}{settled?|, change under way}\n"
		    "{port:Port\t" PORT ", LID {lid}\n}"
		    "Policy\t{policy:{last_good?the last good copy of }{built_in?built in}}");
	const json_t *policy = json_object_get(status, "policy");
	size_t more = flag_at(policy, "built_in") ? 0 : say_first(1, policy, "files", "{name}");
	if (more)
		say_format(" and %zu more file%s", more, plural(more));
	say(policy, ", {partitions partition}, sha256 ");
	say_format("%.12s\n", text_at(policy, "sha256"));
	say(status, "Fabric\t{fabric:{hosts host port}, {switches switch}, {links link}}"
		    "{subnet_up?, {fabric.groups multicast group}}\n"
		    "Other SMs");
	size_t others = 0;
	each_json (manager, status, "managers")
		if (!flag_at(manager, "self") && others++ < SHOWN_OF_A_KIND)
			say(manager, "\t" PORT ": {state}, priority {priority}\n");
	if (!others)
		say_format("\tnone\n");
	else if (others > SHOWN_OF_A_KIND)
		say_format("\tand %zu more\n", others - SHOWN_OF_A_KIND);
}
/* clang-format on */

/* A fix that the next entry shares is given only after that one. */
static void print_entries(const json_t *entries, size_t most, const char *heading)
{
	size_t count = json_array_size(entries), shown = count > most + 1 ? most : count;
	say(json_array_get(entries, 0), heading);
	for (size_t i = 0; i < shown; i++) {
		const json_t *entry = json_array_get(entries, i);
		say(entry, "  {line?{file}:{line}:{column}: }{message}\n");
		if (i + 1 == shown || !text_is(json_array_get(entries, i + 1), "fix", text_at(entry, "fix")))
			say(entry, "{fix?  " DIM("fix: {fix}") "\n}");
	}
	if (shown < count)
		say_format("  and %zu more, which `policysm status --all` lists\n", count - shown);
}

static void print_by_code(const json_t *result, const char *key, size_t most, const char *heading)
{
	json_t *kinds = json_object(), *entries;
	each_json (entry, result, key)
		json_array_append(array_at(kinds, text_at(entry, "code")), entry);
	const char *code;
	json_object_foreach (kinds, code, entries)
		print_entries(entries, most, heading);
}

static void print_up_to(const json_t *status, size_t most)
{
	print_summary(status);
	print_by_code(status, "problems", most, "\n" BAD("{code}") "\n");
	print_by_code(status, "notes", most, "\n" BOLD("{code}") "\n");
}

static void print_status(const json_t *status)
{
	print_up_to(status, SHOWN_OF_A_KIND);
}

static void print_whole_status(const json_t *status)
{
	print_up_to(status, SIZE_MAX - 1);
}

static enum exit_status run_status(struct call *call)
{
	return command_ask(call, object_of("strict", (bool)call_option(call, "strict")),
			   call_option(call, "all") ? print_whole_status : print_status);
}

const struct command status_command = {
	.name = "status",
	.summary = "say whether the fabric is well, and if not, where",
	.options = { { "all", nullptr, "list every problem, not the first few of each kind" },
		     { "strict", nullptr, "exit with status 1 if there is any problem" },
		     OPTION_SOCKET,
		     OPTION_JSON },
	.run = run_status,
};
