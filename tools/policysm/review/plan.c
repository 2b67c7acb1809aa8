/* `policysm plan`: what a reload would change, and whom it would disturb. */
#include "policysm/command.h"
#include "policysm/review/lint.h"

#include <nettle/base64.h>

constexpr size_t ROWS_SHOWN = 12;

/* clang-format off */
#define PARTITION "{partition} ({pkey})"
#define REACH "  {names} <-> {each_other?each other{others.count?, and }}{others.names}\n"

/* Each lists the array `key` of the result, or of the result's reach that is `within`. */
static const struct section {
	const char *within, *key, *title, *row;
} sections[] = {
	{ nullptr, "memberships", BOLD("Partitions"),
	  "  " PARTITION "\t{from=none?" GOOD("+ {to}") "|{to=none?" BAD("- {from}") "|" WARN("~ {from} to {to}") "}}\t"
	  "{count port}\t{names}\n" },
	{ "gained", "sets", BOLD("Can newly reach ({pairs pair} of ports)"), REACH },
	{ "lost", "sets", BOLD("Can no longer reach ({pairs pair} of ports)"), REACH },
	{ nullptr, "index0", BOLD("Index 0 changes, which moves ib0 and running jobs"),
	  "  {from:" PARTITION "} to {to:" PARTITION "}\t{count port}\t{names}\n" },
	{ nullptr, "service_levels", BOLD("Service levels of new paths"), "  " PARTITION "\tSL {from} to {to}\n" },
	{ nullptr, "qos_ends", BOLD("Ports that other QoS rules match"), "  {count port}\t{names}\n" },
	{ nullptr, "groups", BOLD("Multicast groups"),
	  "  {change}\t{mgid}\t{partition}\t{values:{,}{field} {from} to {to}}"
	  "{members.count?{values?; }members: {members.names}}\n" },
	{ nullptr, "links", BOLD("Links"),
	  "  {change}{cables:\t{}\n}{more?\t... {count cable} in all{hosts.count?, with those of {hosts.names}}\n}" },
	{ nullptr, "settings", BOLD("Settings"),
	  "  {key}\t{before?{after?" WARN("~") " {before} to {after}|" BAD("-") " {before}}|" GOOD("+") " {after}}\n" },
};
/* clang-format on */

/* Returns whether there was anything to print. */
static bool print_section(const struct section *section, const json_t *result, bool all)
{
	const json_t *object =
		section->within ? json_object_get(json_object_get(result, "reach"), section->within) : result;
	if (!count_at(object, section->key))
		return false;
	say(object, section->title);
	say_format("\n");
	size_t more = say_first(all ? SIZE_MAX : ROWS_SHOWN, object, section->key, section->row);
	if (more += number_at(object, "more"))
		say_format("  ... and %zu more like these%s\n", more, all ? "" : "; see --all");
	say_format("\n");
	return true;
}

static void print_changes(const json_t *result, bool all)
{
	bool any = false;
	for (size_t i = 0; i < countof(sections); i++)
		any |= print_section(&sections[i], result, all);
	say(result, "{links:{change=restricted?A restricted link keeps its speed and width until it next trains.\n}}");
	if (flag_at(result, "limits_assumed"))
		say(result, "{links:{change=bounced?The topology file gives no MTUs or VLs, "
			    "so each link was taken to run at the old policy's limits.\n}}");
	if (count_at(result, "memberships") > ROWS_SHOWN && !all)
		say(result, BOLD("All whose keys change") "\n  {changed.names}\n\n");
	if (!flag_at(result, "accepted"))
		say(result, BAD("A reload would be refused, and change nothing.") "\n");
	else if (any || number_at(json_object_get(result, "changed"), "count"))
		say(result, "A reload would be accepted, and change "
			    "{changed.count?the keys of {changed.count port}|no port's keys}.\n");
	else
		say(result, "A reload would be accepted, and change no port's keys, no group and no link.\n");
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
