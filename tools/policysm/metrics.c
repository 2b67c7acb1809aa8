/* `metrics`: the daemon's status, as Prometheus wants it. */
#include "policysm/client.h"
#include "report/census.h"
#include "report/faults.h"

/* Those that are one number or flag of the status: its member `key`, or that of its member `within`. */
static const struct {
	const char *name, *within, *key, *help;
} plain[] = {
	{ "healthy", nullptr, "healthy", "1 if `policysm status` lists no problem." },
	{ "subnet_up", nullptr, "subnet_up", "1 if this SM is master and has brought the subnet up." },
	{ "settled", nullptr, "settled", "1 if no change is under way." },
	{ "port_down", nullptr, "port_down", "1 if this SM's own port is down." },
	{ "priority", nullptr, "priority", "This SM's priority." },
	{ "state_saved", nullptr, "state_saved", "0 if the state directory is behind." },
	{ "smp_window", nullptr, "smp_window", "SMPs that may be in flight now." },
	{ "policy_is_last_good", "policy", "last_good",
	  "1 if the stored policy runs, since the file was bad at start." },
	{ "last_reload_successful", "policy", "last_load_accepted", "0 if the latest load of the policy was refused." },
	{ "links", "fabric", "links", "Cables with both ends known." },
	{ "multicast_groups", "fabric", "groups", "Multicast groups." },
	{ "multicast_memberships", "fabric", "memberships", "Members of multicast groups, over all groups." },
	{ "smp_gets_total", "counters", "smp_gets", "SMPs sent to read the fabric." },
	{ "smp_sets_total", "counters", "smp_sets", "SMPs sent to change the fabric." },
	{ "smp_timeouts_total", "counters", "smp_timeouts", "SMPs that got no answer." },
	{ "traps_total", "counters", "traps", "Traps received." },
	{ "rounds_total", "counters", "rounds", "Rounds of reading, planning and writing." },
	{ "reloads_total", "counters", "reloads", "Reloads of the policy." },
	{ "refused_reloads_total", "counters", "refused_reloads", "Reloads that were refused." },
	{ "repairs_total", "counters", "repairs", "Settings found changed behind the SM's back, and put right." },
	{ "sa_requests_total", "counters", "sa_requests", "Requests to the SA." },
	{ "sa_refused_total", "counters", "sa_refused", "Requests that the SA refused." },
	{ "sa_refused_joins_total", "counters", "sa_refused_joins", "Multicast joins that the SA refused." },
	{ "sa_dropped_total", "counters", "sa_dropped", "Requests that the SA left unanswered." },
};

/* Returns the list for its samples. Prometheus knows a counter by its name. */
static json_t *add_metric(json_t *result, const char *name, const char *help)
{
	json_t *metric = object_of("name", label_format("policysm_%s", name), "type",
				   strstr(name, "_total") ? "counter" : "gauge", "help", help);
	array_add(array_at(result, "metrics"), metric);
	return array_at(metric, "samples");
}

/* Takes over `labels`, which may be null. */
static void add_sample(json_t *samples, json_t *labels, long long value)
{
	array_add(samples, object_of("labels", labels, "value", value));
}

/* A kind of fault has a sample even while there is none, so that a graph of it has no gaps. */
static void add_problems(json_t *samples, const json_t *status)
{
	json_t *counts = json_object(), *count;
	for (size_t kind = 0; kind < FAULT_KINDS; kind++)
		if (!fault_descriptions[kind].intended)
			object_put(counts, fault_descriptions[kind].code, 0);
	each_json (problem, status, "problems")
		object_put(counts, text_at(problem, "code"), number_at(counts, text_at(problem, "code")) + 1);
	const char *code;
	json_object_foreach (counts, code, count)
		add_sample(samples, object_of("code", code), json_integer_value(count));
}

static void add_metrics(json_t *result, const json_t *status)
{
	static const char *const counted[NODE_ROLES] = { "hosts", "switches", "routers", "aggregation_nodes" };
	add_sample(add_metric(result, "info", "The release, the local port and the policy in force."),
		   object_of("version", text_at(status, "version"), "port",
			     text_at(json_object_get(status, "port"), "guid"), "policy_sha256",
			     text_at(json_object_get(status, "policy"), "sha256")),
		   1);
	json_t *samples = add_metric(result, "state", "1 for the state that this SM is in.");
	for (size_t state = 0; state < countof(sm_state_names); state++)
		add_sample(samples, object_of("state", sm_state_names[state]),
			   text_is(status, "state", sm_state_names[state]));
	samples = add_metric(result, "nodes", "Switches, and ports of hosts, routers and aggregation nodes.");
	for (size_t role = 0; role < NODE_ROLES; role++)
		add_sample(samples, object_of("kind", role_names[role]),
			   number_at(json_object_get(status, "fabric"), counted[role]));
	for (auto metric = plain; metric < plain + countof(plain); metric++) {
		const json_t *object = metric->within ? json_object_get(status, metric->within) : status;
		add_sample(add_metric(result, metric->name, metric->help), nullptr,
			   flag_at(object, metric->key) ? 1 : number_at(object, metric->key));
	}
	add_problems(add_metric(result, "problems", "Problems that `policysm status` lists."), status);
	samples = add_metric(result, "partition_members", "Ports that are given a partition's key.");
	each_json (members, status, "members")
		for (enum member_kind kind = MEMBER_LIMITED; kind <= MEMBER_FULL; kind++)
			add_sample(samples,
				   object_of("partition", text_at(members, "partition"), "membership",
					     membership_names[kind]),
				   number_at(members, membership_names[kind]));
}

static void print_labels(json_t *labels)
{
	const char *name, *separator = "{";
	json_t *value;
	json_object_foreach (labels, name, value) {
		printf("%s%s=\"", separator, name);
		for (const char *c = text_at(labels, name); *c; c++)
			printf("%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
		putchar('"');
		separator = ",";
	}
	fputs(json_object_size(labels) ? "}" : "", stdout);
}

static void print_metrics(const json_t *result)
{
	each_json (metric, result, "metrics") {
		const char *name = text_at(metric, "name");
		printf("# HELP %s %s\n# TYPE %s %s\n", name, text_at(metric, "help"), name, text_at(metric, "type"));
		each_json (sample, metric, "samples") {
			fputs(name, stdout);
			print_labels(json_object_get(sample, "labels"));
			printf(" %lld\n", number_at(sample, "value"));
		}
	}
}

static enum exit_status run_metrics(struct call *call)
{
	json_t *status = json_object();
	enum exit_status outcome = client_ask(call, "status", object_of("members", true), status);
	json_t *result = object_of("diagnostics", json_incref(json_object_get(status, "diagnostics")));
	if (outcome == EXIT_FINE)
		add_metrics(result, status);
	return command_finish(call, outcome, result, print_metrics);
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "print the daemon's state and counters for Prometheus",
	.options = { OPTION_SOCKET, OPTION_JSON },
	.run = run_metrics,
};
