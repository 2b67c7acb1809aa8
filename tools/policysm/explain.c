/* policysm explain path, join and port. */
#include "policy/syntax.h"
#include "policysm/command.h"

#define OPTION_PKEY { "pkey", "KEY", "ask in this partition, given by P_Key or by name" }

/* clang-format off */
#define NODE "\"{name}\" (LID {lid})"
#define END "\"{name}\" port {port}"
#define LIMITS "MTU {mtu}, {rate} Gb/s"
#define LINES "{decided_by:  {file}:{line}:{column}\t{why?{why}|{text}}\n}"
#define DECIDED_BY "\n" BOLD("Decided by") "\n"

static void print_path(const json_t *result)
{
	say(result, "{granted?" GOOD("Path") "|" BAD("No path") "} from {source:" NODE "} to {destination:" NODE "}"
		    "{reason?: {reason}}\n");
	if (flag_at(result, "granted"))
		say(result, "  partition {partition} (P_Key {pkey})\n"
			    "  " LIMITS ", SL {sl}{class? (class {class})}, {hops hop}\n");
	say(result, "{route?\n" BOLD("Route") "\n}"
		    "{route:  {#}\t{from:" END "}\t-> {to:" END "}\t{link}\n}"
		    "{decided_by?" DECIDED_BY "}" LINES);
}

static void print_join(const json_t *result)
{
	if (flag_at(result, "granted"))
		say(result, GOOD("Granted") ": {port:" NODE "} {creates?creates|joins} {mgid} with mask {mask}\n"
			    "  partition {partition} (P_Key {pkey})\n"
			    "  " LIMITS ", SL {sl}, Q_Key {qkey}, MLID {mlid}\n");
	else
		say(result, BAD("Refused") "{status? with status {status}}: {reason}\n");
	say(result, "{decided_by?" DECIDED_BY "}" LINES);
}

static void print_port(const json_t *result)
{
	static const char *const join_states[] = { "full", "non-member", "send-only", "send-only full" };
	say(result, "{port:" BOLD(NODE) ", GUID {guid}}\n"
		    "{cable:  cabled to {to:" END "}, {link}, " LIMITS "\n}"
		    "{disabled?  " WARN("named by links.disable") "\n|{drained?  " WARN("named by links.drain") "\n}}"
		    "{name_held?  " WARN("name held") ": it calls itself \"{description}\"; see `policysm accept-names`\n}"
		    "\n  " BOLD("PARTITION\tP_KEY\tMEMBERSHIP\tINDEX\tSL") "\n"
		    "{partitions:  {partition}{tenant? (tenant)}\t{pkey}\t{membership}\t{index}\t{sl}\n}"
		    "{groups?\n  " BOLD("GROUP\tMLID\tPARTITION\tJOIN STATE") "\n}");
	each_json (group, result, "groups") {
		say(group, "  {mgid}\t{mlid}\t{partition}\t");
		for (long long bit = 0, state = number_at(group, "join_state") & 0xF; state; bit++, state >>= 1)
			if (state & 1)
				say_format("%s%s", join_states[bit], state > 1 ? ", " : "");
		say_format("\n");
	}
	size_t lines = 0;
	each_json (partition, result, "partitions")
		lines += count_at(partition, "decided_by");
	if (lines)
		say(result, DECIDED_BY "{partitions:" LINES "}");
}
/* clang-format on */

/* A number, or names with commas between. */
static bool components_parse(const char *text, uint64_t *mask)
{
	if (number_parse(text, mask))
		return *mask <= COMPONENTS_ALL;
	scoped char *copy = text_format("%s", text);
	const struct choice *component = components;
	*mask = 0;
	for (char *rest = copy; rest && (component = choice_named(components, trim(strsep(&rest, ","))));)
		*mask |= component->value;
	return component;
}

/* The options that go into a request as numbers. */
static const struct {
	const char *option, *key, *expected;
	bool (*parse)(const char *, uint64_t *);
	uint64_t least, most;
} numbers[] = {
	{ "pkey", "pkey", "a P_Key from 0x0001 to 0xffff", number_parse, 1, UINT16_MAX },
	{ "service-id", "service_id", "a number of up to 64 bits", number_parse, 0, UINT64_MAX },
	{ "qos-class", "qos_class", "a number from 0 to 4095", number_parse, 0, 0xFFF },
	{ "mask", "mask", "a mask such as 0x10083, or names such as mgid,port_gid,join_state", components_parse, 0,
	  UINT64_MAX },
	{ "join-state", "join_state", "a number from 1 to 15", number_parse, 1, 0xF },
};

static enum exit_status ask(struct call *call, json_t *request, printer *print)
{
	for (size_t i = 0; i < countof(numbers); i++) {
		const char *text = call_option(call, numbers[i].option);
		uint64_t value;
		if (!text)
			continue;
		bool is_number = numbers[i].parse(text, &value);
		if (is_number && value >= numbers[i].least && value <= numbers[i].most) {
			object_put(request, numbers[i].key, value);
		} else if (!is_number && *text && strcmp(numbers[i].option, "pkey") == 0) {
			object_put(request, "partition", text);
		} else {
			return call_misused(call, "--%s takes %s, not \"%s\"", numbers[i].option, numbers[i].expected,
					    text);
		}
	}
	return command_ask(call, request, print);
}

static enum exit_status run_path(struct call *call)
{
	return ask(call, object_of("source", call->operands.at[0], "destination", call->operands.at[1]), print_path);
}

static enum exit_status run_join(struct call *call)
{
	return ask(call, object_of("port", call->operands.at[0], "mgid", call->operands.at[1]), print_join);
}

static enum exit_status run_port(struct call *call)
{
	return ask(call, object_of("port", call->operands.at[0]), print_port);
}

const struct command explain_path_command = {
	.name = "explain path",
	.operands = "PORT PORT",
	.least = 2,
	.most = 2,
	.summary = "the path that the SA gives from one port to another, and why",
	.options = { OPTION_PKEY,
		     { "service-id", "ID", "ask for this service ID" },
		     { "qos-class", "N", "ask for this QoS class" },
		     OPTIONS_OF_SITE },
	.run = run_path,
};

const struct command explain_join_command = {
	.name = "explain join",
	.operands = "PORT MGID",
	.least = 2,
	.most = 2,
	.summary = "whether a port may join a multicast group, and why",
	.options = { { "mask", "M", "the request's components; by default, those that Linux sends" },
		     OPTION_PKEY,
		     { "join-state", "N", "1 full (the default), 2 non-member, 4 send-only, 8 send-only full" },
		     OPTIONS_OF_SITE },
	.run = run_join,
};

const struct command explain_port_command = {
	.name = "explain port",
	.operands = "PORT",
	.least = 1,
	.most = 1,
	.summary = "a port's partitions and groups, and why it has them",
	.options = { OPTIONS_OF_SITE },
	.run = run_port,
};
