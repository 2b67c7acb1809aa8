/* `show`: the daemon's lists, as tables. */
#include "policysm/command.h"

constexpr size_t PARTITIONS_SHOWN = 4;

/* clang-format off */
/* A list's members: in short, or counted where they follow one by one. */
#define MEMBERS_IN_SHORT "{count}{ports?|{count?: {names}}}"
#define MEMBER "{name}\t{guid}\t{lid}"

static void print_ports(const json_t *result)
{
	size_t most = count_at(result, "ports") == 1 ? SIZE_MAX : PARTITIONS_SHOWN;
	say(result, BOLD("NAME\tGUID\tLID\tSTATE\tLINK\tCABLED TO\tPARTITIONS") "\n");
	each_json (port, result, "ports") {
		say(port, MEMBER "\t{state=active?" GOOD("active") "|" BAD("{state}") "}\t{link}\t"
			  "{link?{switch} port {switch_port}|-}\t");
		size_t full = MIN(most, count_at(port, "full"));
		size_t more = say_first(full, port, "full", "{,}{}");
		if (full < most)
			say(port, "{full?{limited?, }}");
		more += say_first(most - full, port, "limited", "{,}{} (limited)");
		say_format(more ? " and %zu more\n" : "\n", more);
	}
}

static void print_partitions(const json_t *result)
{
	say(result, BOLD("NAME\tP_KEY\tIPOIB\tTENANT\tCLASS\tFULL\tLIMITED") "\n"
		    "{partitions:{name}\t{pkey}\t{ipoib}\t{tenant}\t{class}\t"
		    "{full:" MEMBERS_IN_SHORT "}\t{limited:" MEMBERS_IN_SHORT "}\n}");
	each_json (partition, result, "partitions")
		if (count_at(json_object_get(partition, "full"), "ports") ||
		    count_at(json_object_get(partition, "limited"), "ports"))
			say(partition, "\n" BOLD("MEMBER\tGUID\tLID\tMEMBERSHIP") "\n"
				       "{full.ports:" MEMBER "\tfull\n}{limited.ports:" MEMBER "\tlimited\n}");
}

static void print_groups(const json_t *result)
{
	say(result, "{groups?" BOLD("MGID\tMLID\tPARTITION\tMTU\tGB/S\tSL\tQ_KEY\tMADE BY\tMEMBERS")
		    "|There is no multicast group.}\n"
		    "{groups:{mgid}\t{mlid}\t{partition}\t{mtu}\t{rate}\t{sl}\t{qkey}\t{configured?policy|a host}\t"
		    "{members:" MEMBERS_IN_SHORT "}\n}"
		    "{groups:{members.ports?\n" BOLD("MEMBER\tGUID\tLID") "\n}{members.ports:" MEMBER "\n}}");
}

static void print_managers(const json_t *result)
{
	say(result, "{managers?" BOLD("NAME\tGUID\tLID\tSTATE\tPRIORITY\tTRUST") "\n}"
		    "{managers:" MEMBER "\t{state}\t{priority}\t{self?this SM|{peer?peer|not under sm.peers}}"
		    "{state=unknown?|{knows_key?|, without our SM_Key}}\n}");
}

static void print_names(const json_t *result)
{
	say(result, "{names?" BOLD("NAME\tGUID\tSTATUS\tCALLS ITSELF") "|No name is held.}\n");
	each_json (port, result, "names") {
		say(port, "{name}\t{guid}\t{status=held?" WARN("held") "|{status}}\t");
		say(port, text_is(port, "description", text_at(port, "name")) ? "the same\n" : "\"{description}\"\n");
	}
}
/* clang-format on */

static void print_topology(const json_t *result)
{
	fputs(text_at(result, "text"), stdout);
}

static json_t *request_of(const struct call *call)
{
	return object_of("only", call_operands(call), "held", (bool)call_option(call, "held"), "for_text",
			 (bool)!call_option(call, "json"));
}

/* The last arguments are its options. */
#define SHOW(what, operands, most, summary, ...) \
	static enum exit_status run_##what(struct call *call) \
	{ \
		return command_ask(call, request_of(call), print_##what); \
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
