/* `show`: the daemon's lists, as tables. */
#include "policysm/command.h"

constexpr size_t PARTITIONS_SHOWN = 4;

static const json_t *member(const json_t *object, const char *key)
{
	return json_object_get(object, key);
}

/* "hpc, default (limited)", to be freed. */
static char *partitions_of(const json_t *port, size_t most)
{
	char *text;
	size_t length, full = count_at(port, "full"), count = full + count_at(port, "limited");
	FILE *out = text_stream(&text, &length);
	for (size_t i = 0; i < MIN(count, most); i++)
		fprintf(out, "%s%s%s", i ? ", " : "",
			json_string_value(i < full ? json_array_get(member(port, "full"), i)
						   : json_array_get(member(port, "limited"), i - full)),
			i < full ? "" : " (limited)");
	if (count > most)
		fprintf(out, " and %zu more", count - most);
	fclose(out);
	return text;
}

static void print_ports(const json_t *result)
{
	struct table table = { .heading = "NAME\tGUID\tLID\tSTATE\tLINK\tCABLED TO\tPARTITIONS" };
	each_json (port, result, "ports") {
		const char *state = text_at(port, "state");
		char *partitions = partitions_of(port, count_at(result, "ports") == 1 ? SIZE_MAX : PARTITIONS_SHOWN);
		bool cabled = member(port, "switch");
		table_row(&table, "%s\t%s\t%lld\t%s\t%s\t%s\t%s", text_at(port, "name"), text_at(port, "guid"),
			  number_at(port, "lid"), inked(strcmp(state, "active") == 0 ? INK_GOOD : INK_BAD, state).text,
			  cabled ? text_at(port, "link") : "-",
			  cabled ? label_format("%s port %lld", text_at(port, "switch"), number_at(port, "switch_port"))
					   .text
				 : "-",
			  partitions);
		free(partitions);
	}
	table_print(&table);
}

static struct label summary_of(const json_t *members)
{
	if (!number_at(members, "count") || member(members, "ports"))
		return label_format("%lld", number_at(members, "count"));
	return label_format("%lld: %s", number_at(members, "count"), text_at(members, "names"));
}

static void list_members(struct table *table, const json_t *members, const char *membership)
{
	each_json (port, members, "ports")
		table_row(table, "%s\t%s\t%lld\t%s", text_at(port, "name"), text_at(port, "guid"),
			  number_at(port, "lid"), membership);
}

static void print_both(struct table *table, struct table *members)
{
	table_print(table);
	if (members->rows.count)
		putchar('\n');
	table_print(members);
}

static void print_partitions(const json_t *result)
{
	struct table table = { .heading = "NAME\tP_KEY\tIPOIB\tTENANT\tCLASS\tFULL\tLIMITED" };
	struct table members = { .heading = "MEMBER\tGUID\tLID\tMEMBERSHIP" };
	each_json (partition, result, "partitions") {
		table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", text_at(partition, "name"), text_at(partition, "pkey"),
			  flag_at(partition, "ipoib") ? "yes" : "no", flag_at(partition, "tenant") ? "yes" : "no",
			  *text_at(partition, "class") ? text_at(partition, "class") : "-",
			  summary_of(member(partition, "full")).text, summary_of(member(partition, "limited")).text);
		list_members(&members, member(partition, "full"), "full");
		list_members(&members, member(partition, "limited"), "limited");
	}
	print_both(&table, &members);
}

static void print_groups(const json_t *result)
{
	struct table table = { .heading = "MGID\tMLID\tPARTITION\tMTU\tGB/S\tSL\tQ_KEY\tMADE BY\tMEMBERS" };
	struct table members = { .heading = "MEMBER\tGUID\tLID" };
	each_json (group, result, "groups") {
		table_row(&table, "%s\t%s\t%s\t%lld\t%g\t%lld\t%s\t%s\t%s", text_at(group, "mgid"),
			  text_at(group, "mlid"), text_at(group, "partition"), number_at(group, "mtu"),
			  json_number_value(member(group, "rate")), number_at(group, "sl"), text_at(group, "qkey"),
			  flag_at(group, "configured") ? "policy" : "a host",
			  summary_of(member(group, "members")).text);
		list_members(&members, member(group, "members"), "");
	}
	if (!table.rows.count)
		puts("There is no multicast group.");
	print_both(&table, &members);
}

static void print_managers(const json_t *result)
{
	struct table table = { .heading = "NAME\tGUID\tLID\tSTATE\tPRIORITY\tTRUST" };
	each_json (manager, result, "managers") {
		bool answered = json_is_integer(member(manager, "priority"));
		table_row(&table, "%s\t%s\t%lld\t%s\t%s\t%s%s", text_at(manager, "name"), text_at(manager, "guid"),
			  number_at(manager, "lid"), text_at(manager, "state"),
			  answered ? label_format("%lld", number_at(manager, "priority")).text : "-",
			  flag_at(manager, "self")   ? "this SM"
			  : flag_at(manager, "peer") ? "peer"
						     : "not under sm.peers",
			  answered && !flag_at(manager, "knows_key") ? ", without our SM_Key" : "");
	}
	table_print(&table);
}

static void print_names(const json_t *result)
{
	struct table table = { .heading = "NAME\tGUID\tSTATUS\tCALLS ITSELF" };
	each_json (port, result, "names") {
		const char *status = text_at(port, "status"), *description = text_at(port, "description");
		table_row(&table, "%s\t%s\t%s\t%s", text_at(port, "name"), text_at(port, "guid"),
			  inked(strcmp(status, "held") == 0 ? INK_WARN : INK_PLAIN, status).text,
			  strcmp(description, text_at(port, "name")) == 0 ? "the same"
									  : label_format("\"%s\"", description).text);
	}
	if (!table.rows.count)
		puts("No name is held.");
	table_print(&table);
}

static void print_topology(const json_t *result)
{
	fputs(text_at(result, "text"), stdout);
}

/* The last arguments are its options. */
#define SHOW(what, operands, most, summary, ...) \
	static enum exit_status run_##what(struct call *call) \
	{ \
		return command_ask(call, \
				   object_of("only", call_operands(call), "held", (bool)call_option(call, "held")), \
				   print_##what); \
	} \
	const struct command show_##what##_command = { "show " #what, operands,	       0,	  most, \
						       summary,	      { __VA_ARGS__ }, run_##what }

SHOW(ports, "[PORT...]", SIZE_MAX, "list end ports, with their LIDs, links and partitions", OPTIONS_OF_SITE);
SHOW(partitions, "[NAME]", 1, "list partitions, or the members of one", OPTIONS_OF_SITE);
SHOW(groups, "[MGID]", 1, "list multicast groups, or the members of one", OPTIONS_OF_SITE);
SHOW(managers, nullptr, 0, "list the subnet managers on the fabric", OPTION_SOCKET, OPTION_JSON);
SHOW(names, "[PORT...]", SIZE_MAX, "list pinned and held names",
     { "held", nullptr, "only those that wait for accept-names" }, OPTION_SOCKET, OPTION_JSON);
SHOW(topology, nullptr, 0, "print the fabric as a topology file, with pinned names", OPTION_SOCKET, OPTION_JSON);
