/* policysm explain path, join and port. */
#include "policy/syntax.h"
#include "policysm/command.h"

#define OPTION_PKEY { "pkey", "KEY", "ask in this partition, given by P_Key or by name" }

static struct label name_at(const json_t *object, const char *key)
{
	const json_t *node = json_object_get(object, key);
	return label_format("\"%s\" (LID %lld)", text_at(node, "name"), number_at(node, "lid"));
}

static struct label end_at(const json_t *cable, const char *key)
{
	const json_t *end = json_object_get(cable, key);
	return label_format("\"%s\" port %lld", text_at(end, "name"), number_at(end, "port"));
}

static struct label mtu_and_rate(const json_t *object)
{
	return label_format("MTU %lld, %g Gb/s", number_at(object, "mtu"),
			    json_number_value(json_object_get(object, "rate")));
}

static struct label partition_in(const json_t *object)
{
	return label_format("%s (P_Key %s)", text_at(object, "partition"), text_at(object, "pkey"));
}

static void add_lines(struct table *table, const json_t *object)
{
	each_json (line, object, "decided_by") {
		const char *why = text_at(line, "why");
		table_row(table, "%s:%lld:%lld\t%s", text_at(line, "file"), number_at(line, "line"),
			  number_at(line, "column"), *why ? why : text_at(line, "text"));
	}
}

static void print_lines(struct table *table)
{
	if (table->rows.count)
		printf("\n%s\n", inked(INK_BOLD, "Decided by").text);
	table_print(table);
}

static void print_decided_by(const json_t *result)
{
	struct table table = { .indent = 2 };
	add_lines(&table, result);
	print_lines(&table);
}

static void print_path(const json_t *result)
{
	bool granted = flag_at(result, "granted");
	printf("%s from %s to %s%s%s\n", inked(granted ? INK_GOOD : INK_BAD, granted ? "Path" : "No path").text,
	       name_at(result, "source").text, name_at(result, "destination").text, granted ? "" : ": ",
	       text_at(result, "reason"));
	long long hops = number_at(result, "hops");
	const char *class = text_at(result, "class");
	if (granted)
		printf("  partition %s\n  %s, SL %lld%s, %lld hop%s\n", partition_in(result).text,
		       mtu_and_rate(result).text, number_at(result, "sl"),
		       *class ? label_format(" (class %s)", class).text : "", hops, plural(hops));

	struct table table = { .indent = 2 };
	each_json (cable, result, "route")
		table_row(&table, "%zu\t%s\t-> %s\t%s", cable_index + 1, end_at(cable, "from").text,
			  end_at(cable, "to").text, text_at(cable, "link"));
	if (hops)
		printf("\n%s\n", inked(INK_BOLD, "Route").text);
	table_print(&table);
	print_decided_by(result);
}

static void print_join(const json_t *result)
{
	if (flag_at(result, "granted")) {
		printf("%s: %s %s %s with mask %s\n", inked(INK_GOOD, "Granted").text, name_at(result, "port").text,
		       flag_at(result, "creates") ? "creates" : "joins", text_at(result, "mgid"),
		       text_at(result, "mask"));
		printf("  partition %s\n  %s, SL %lld, Q_Key %s, MLID %s\n", partition_in(result).text,
		       mtu_and_rate(result).text, number_at(result, "sl"), text_at(result, "qkey"),
		       text_at(result, "mlid"));
	} else {
		printf("%s with status %s: %s\n", inked(INK_BAD, "Refused").text, text_at(result, "status"),
		       text_at(result, "reason"));
	}
	print_decided_by(result);
}

static struct label join_state_label(long long state)
{
	static const char *const names[] = { "full", "non-member", "send-only", "send-only full" };
	struct label label = {};
	for (size_t bit = 0; bit < countof(names); bit++)
		if (state >> bit & 1)
			label = label_format("%s%s%s", label.text, *label.text ? ", " : "", names[bit]);
	return label;
}

static void print_port(const json_t *result)
{
	const json_t *cable = json_object_get(result, "cable");
	printf("%s, GUID %s\n", inked(INK_BOLD, name_at(result, "port").text).text,
	       text_at(json_object_get(result, "port"), "guid"));
	if (json_is_object(cable))
		printf("  cabled to %s, %s, %s\n", end_at(cable, "to").text, text_at(cable, "link"),
		       mtu_and_rate(cable).text);
	if (flag_at(result, "drained") || flag_at(result, "disabled"))
		printf("  %s\n",
		       inked(INK_WARN, flag_at(result, "disabled") ? "named by links.disable" : "named by links.drain")
			       .text);
	if (flag_at(result, "name_held"))
		printf("  %s: it calls itself \"%s\"; see `policysm accept-names`\n", inked(INK_WARN, "name held").text,
		       text_at(result, "description"));

	struct table partitions = { .heading = "PARTITION\tP_KEY\tMEMBERSHIP\tINDEX\tSL", .indent = 2 },
		     lines = { .indent = 2 };
	each_json (entry, result, "partitions") {
		bool in_table = json_is_integer(json_object_get(entry, "index"));
		table_row(&partitions, "%s%s\t%s\t%s\t%s\t%lld", text_at(entry, "partition"),
			  flag_at(entry, "tenant") ? " (tenant)" : "", text_at(entry, "pkey"),
			  text_at(entry, "membership"),
			  in_table ? label_format("%lld", number_at(entry, "index")).text : "-",
			  number_at(entry, "sl"));
		add_lines(&lines, entry);
	}
	putchar('\n');
	table_print(&partitions);

	struct table groups = { .heading = "GROUP\tMLID\tPARTITION\tJOIN STATE", .indent = 2 };
	each_json (group, result, "groups")
		table_row(&groups, "%s\t%s\t%s\t%s", text_at(group, "mgid"), text_at(group, "mlid"),
			  text_at(group, "partition"), join_state_label(number_at(group, "join_state")).text);
	if (groups.rows.count)
		putchar('\n');
	table_print(&groups);
	print_lines(&lines);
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
			json_decref(request);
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
