/* `status`: the SM in a few lines, and then what is wrong, by kind. */
#include "policysm/command.h"

constexpr size_t SHOWN_OF_A_KIND = 5;

static struct label count_of(const json_t *object, const char *key, const char *one, const char *many)
{
	return label_format("%lld %s", number_at(object, key), number_at(object, key) == 1 ? one : many);
}

static struct label port_of(const json_t *port)
{
	return label_format("\"%s\" (%s)", text_at(port, "name"), text_at(port, "guid"));
}

static void add_policy(struct table *table, const json_t *policy)
{
	size_t files = count_at(policy, "files");
	table_row(table, "Policy\t%s%s%s, %s, sha256 %.12s",
		  flag_at(policy, "last_good") ? "the last good copy of " : "",
		  flag_at(policy, "built_in") ? "built in"
					      : text_at(json_array_get(json_object_get(policy, "files"), 0), "name"),
		  files > 1 ? label_format(" and %zu more file%s", files - 1, plural(files - 1)).text : "",
		  count_of(policy, "partitions", "partition", "partitions").text, text_at(policy, "sha256"));
}

static void print_summary(const json_t *status)
{
	const json_t *fabric = json_object_get(status, "fabric"), *port = json_object_get(status, "port");
	size_t problems = count_at(status, "problems");
	struct table table = {};
	table_row(&table, "Health\t%s",
		  problems ? inked(INK_BAD, label_format("%zu problem%s", problems, plural(problems)).text).text
			   : inked(INK_GOOD, "well").text);
	table_row(&table, "State\t%s, priority %lld%s%s", text_at(status, "state"), number_at(status, "priority"),
		  flag_at(status, "subnet_up") ? ", subnet up" : "",
		  flag_at(status, "settled") ? "" : ", change under way");
	if (json_is_object(port))
		table_row(&table, "Port\t%s, LID %lld", port_of(port).text, number_at(port, "lid"));
	add_policy(&table, json_object_get(status, "policy"));
	table_row(&table, "Fabric\t%s, %s, %s%s", count_of(fabric, "hosts", "host port", "host ports").text,
		  count_of(fabric, "switches", "switch", "switches").text,
		  count_of(fabric, "links", "link", "links").text,
		  flag_at(status, "subnet_up")
			  ? label_format(", %s", count_of(fabric, "groups", "multicast group", "multicast groups").text)
				    .text
			  : "");
	size_t others = 0;
	each_json (manager, status, "managers")
		if (!flag_at(manager, "self") && others++ < SHOWN_OF_A_KIND)
			table_row(&table, "%s\t%s: %s, priority %lld", others == 1 ? "Other SMs" : "",
				  port_of(manager).text, text_at(manager, "state"), number_at(manager, "priority"));
	if (!others)
		table_row(&table, "Other SMs\tnone");
	else if (others > SHOWN_OF_A_KIND)
		table_row(&table, "\tand %zu more", others - SHOWN_OF_A_KIND);
	table_print(&table);
}

static void print_kind(const char *code, const json_t *kinds, size_t most, enum ink colour)
{
	printf("\n%s\n", inked(colour, code).text);
	size_t count = count_at(kinds, code), shown = count > most + 1 ? most : count;
	each_json (entry, kinds, code) {
		if (entry_index == shown)
			break;
		if (number_at(entry, "line"))
			printf("  %s:%lld:%lld: %s\n", text_at(entry, "file"), number_at(entry, "line"),
			       number_at(entry, "column"), text_at(entry, "message"));
		else
			printf("  %s\n", text_at(entry, "message"));
		const char *fix = text_at(entry, "fix"),
			   *next = text_at(json_array_get(json_object_get(kinds, code), entry_index + 1), "fix");
		if (*fix && (entry_index + 1 == shown || strcmp(fix, next) != 0))
			printf("  %sfix: %s%s\n", ink(INK_DIM), fix, ink(INK_PLAIN));
	}
	if (shown < count)
		printf("  and %zu more, which `policysm status --all` lists\n", count - shown);
}

static void print_by_code(const json_t *result, const char *key, size_t most, enum ink colour)
{
	json_t *kinds = json_object(), *entries;
	each_json (entry, result, key)
		json_array_append(array_at(kinds, text_at(entry, "code")), entry);
	const char *code;
	json_object_foreach (kinds, code, entries)
		print_kind(code, kinds, most, colour);
	json_decref(kinds);
}

static void print_up_to(const json_t *status, size_t most)
{
	print_summary(status);
	print_by_code(status, "problems", most, INK_BAD);
	print_by_code(status, "notes", most, INK_BOLD);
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
