/* `policysm plan`: what a reload would change, and whom it would disturb. */
#include "policysm/command.h"
#include "policysm/review/lint.h"

#include <nettle/base64.h>

constexpr size_t ROWS_SHOWN = 12;

static struct label partition_label(const json_t *entry)
{
	return label_format("%s (%s)", text_at(entry, "partition"), text_at(entry, "pkey"));
}

static struct label count_label(long long count, const char *noun)
{
	return label_format("%lld %s%s", count, noun, plural(count));
}

static struct label ports_label(const json_t *entry)
{
	return count_label(number_at(entry, "count"), "port");
}

static void membership_row(struct table *table, const json_t *entry)
{
	const char *from = text_at(entry, "from"), *to = text_at(entry, "to");
	struct label what = strcmp(from, "none") == 0 ? inked(INK_GOOD, label_format("+ %s", to).text)
			    : strcmp(to, "none") == 0 ? inked(INK_BAD, label_format("- %s", from).text)
						      : inked(INK_WARN, label_format("~ %s to %s", from, to).text);
	table_row(table, "%s\t%s\t%s\t%s", partition_label(entry).text, what.text, ports_label(entry).text,
		  text_at(entry, "names"));
}

static void reach_row(struct table *table, const json_t *entry)
{
	const json_t *others = json_object_get(entry, "others");
	const char *among = !flag_at(entry, "each_other") ? ""
			    : number_at(others, "count")  ? "each other, and "
							  : "each other";
	table_row(table, "%s <-> %s%s", text_at(entry, "names"), among, text_at(others, "names"));
}

static void index0_row(struct table *table, const json_t *entry)
{
	table_row(table, "%s to %s\t%s\t%s", partition_label(json_object_get(entry, "from")).text,
		  partition_label(json_object_get(entry, "to")).text, ports_label(entry).text, text_at(entry, "names"));
}

static void level_row(struct table *table, const json_t *entry)
{
	table_row(table, "%s\tSL %lld to %lld", partition_label(entry).text, number_at(entry, "from"),
		  number_at(entry, "to"));
}

static void group_row(struct table *table, const json_t *entry)
{
	struct label values = {};
	each_json (value, entry, "values")
		values = label_format("%s%s%s %s to %s", values.text, value_index ? ", " : "", text_at(value, "field"),
				      text_at(value, "from"), text_at(value, "to"));
	const json_t *members = json_object_get(entry, "members");
	const char *names = text_at(members, "names");
	table_row(table, "%s\t%s\t%s\t%s%s%s%s", text_at(entry, "change"), text_at(entry, "mgid"),
		  text_at(entry, "partition"), values.text, *values.text && *names ? "; " : "",
		  *names ? "members: " : "", names);
}

static void link_row(struct table *table, const json_t *entry)
{
	long long count = number_at(entry, "count");
	const json_t *hosts = json_object_get(entry, "hosts");
	each_json (cable, entry, "cables")
		table_row(table, "%s\t%s", cable_index ? "" : text_at(entry, "change"), json_string_value(cable));
	if ((size_t)count > count_at(entry, "cables"))
		table_row(table, "\t... %s in all%s%s", count_label(count, "cable").text,
			  number_at(hosts, "count") ? ", with those of " : "", text_at(hosts, "names"));
}

/* Returns whether there was anything to print. */
static bool print_section(const char *title, const json_t *object, const char *key,
			  void (*row)(struct table *, const json_t *), bool all)
{
	size_t count = count_at(object, key), shown = all ? count : MIN(count, ROWS_SHOWN);
	if (!count)
		return false;
	printf("%s%s%s\n", ink(INK_BOLD), title, ink(INK_PLAIN));
	struct table table = { .indent = 2 };
	each_json (entry, object, key)
		if (entry_index < shown)
			row(&table, entry);
	table_print(&table);
	size_t more = count - shown + number_at(object, "more");
	if (more)
		printf("  ... and %zu more like these%s\n", more, all ? "" : "; see --all");
	putchar('\n');
	return true;
}

static bool print_reach(const char *title, const json_t *reach, bool all)
{
	return print_section(
		label_format("%s (%s of ports)", title, count_label(number_at(reach, "pairs"), "pair").text).text,
		reach, "sets", reach_row, all);
}

static void print_changes(const json_t *result, bool all)
{
	const json_t *reach = json_object_get(result, "reach");
	bool any = print_section("Partitions", result, "memberships", membership_row, all);
	any |= print_reach("Can newly reach", json_object_get(reach, "gained"), all);
	any |= print_reach("Can no longer reach", json_object_get(reach, "lost"), all);
	any |= print_section("Index 0 changes, which moves ib0 and running jobs", result, "index0", index0_row, all);
	any |= print_section("Service levels of new paths", result, "service_levels", level_row, all);
	any |= print_section("Multicast groups", result, "groups", group_row, all);
	any |= print_section("Links", result, "links", link_row, all);
	each_json (links, result, "links")
		if (flag_at(result, "limits_assumed") && strcmp(text_at(links, "change"), "bounced") == 0)
			puts("The topology file gives no MTUs or VLs, so each link was taken to run at the old policy's limits.");
	const json_t *changed = json_object_get(result, "changed");
	if (count_at(result, "memberships") > ROWS_SHOWN && !all)
		printf("%s\n  %s\n\n", inked(INK_BOLD, "All whose keys change").text, text_at(changed, "names"));
	if (!flag_at(result, "accepted"))
		printf("%s\n", inked(INK_BAD, "A reload would be refused, and change nothing.").text);
	else if (number_at(changed, "count"))
		printf("A reload would be accepted, and change the keys of %s.\n", ports_label(changed).text);
	else
		printf("A reload would be accepted, and change no port's keys%s.\n",
		       any ? "" : ", no group and no link");
}

static void print_plan(const json_t *result)
{
	print_changes(result, false);
}

static void print_whole_plan(const json_t *result)
{
	print_changes(result, true);
}

/* Its files go along byte for byte, since the daemon may not be able to read them. */
static json_t *sources_json(const struct policy *policy)
{
	json_t *files = json_array();
	each (source, policy->sources) {
		char *encoded = xcalloc(BASE64_ENCODE_RAW_LENGTH(source->length) + 1, 1);
		base64_encode_raw(encoded, source->length, (const uint8_t *)source->text);
		array_add(files, object_of("name", source->name, "base64", taken_json(encoded)));
	}
	return files;
}

static enum exit_status run(struct call *call)
{
	struct policy *policy = policy_load(call->operands.at[0], &call->diags);
	if (!policy)
		return command_finish(call, load_failure(&call->diags), nullptr, nullptr);
	lint_policy(policy, &call->diags);
	bool in_full = call_option(call, "json") || call_option(call, "all");
	json_t *request = object_of("files", sources_json(policy), "in_full", in_full);
	policy_free(policy);
	return command_ask(call, request, in_full ? print_whole_plan : print_plan);
}

const struct command plan_command = {
	.name = "plan",
	.operands = "NEW",
	.least = 1,
	.most = 1,
	.summary = "show what a reload would change, and whom it would disturb",
	.options = {
		{ "from", "OLD", "compare with this policy on --topology, without the daemon" },
		OPTION_TOPOLOGY,
		{ "all", nullptr, "list every change, not the first few of each kind" },
		OPTION_SOCKET,
		OPTION_JSON,
	},
	.run = run,
};
