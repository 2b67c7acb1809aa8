/* Is it well, and if not, where: for people, and as metrics. */
#include "report/census.h"
#include "report/faults.h"
#include "report/report.h"

struct counter {
	const char *name, *help;
	size_t offset;
};

#define COUNTER(name, member, help) { name, help, offsetof(struct sm_counters, member) }

static const struct counter counters[] = {
	COUNTER("smp_gets", gets, "SMPs sent to read the fabric."),
	COUNTER("smp_sets", sets, "SMPs sent to change the fabric."),
	COUNTER("smp_timeouts", timeouts, "SMPs that got no answer."),
	COUNTER("traps", traps, "Traps received."),
	COUNTER("rounds", rounds, "Rounds of reading, planning and writing."),
	COUNTER("reloads", reloads, "Reloads of the policy."),
	COUNTER("refused_reloads", refused_reloads, "Reloads that were refused."),
	COUNTER("repairs", repairs, "Settings found changed behind the SM's back, and put right."),
	COUNTER("sa_requests", sa.requests, "Requests to the SA."),
	COUNTER("sa_refused", sa.refused, "Requests that the SA refused."),
	COUNTER("sa_refused_joins", sa.refused_joins, "Multicast joins that the SA refused."),
	COUNTER("sa_dropped", sa.dropped, "Requests that the SA left unanswered."),
};

static json_int_t read_counter(const struct sm_status *live, const struct counter *counter)
{
	return *(const uint64_t *)((const char *)live->counters + counter->offset);
}

static void add_problem(json_t *list, bool found, const char *code, const char *what, const char *detail,
			const char *fix)
{
	if (!found)
		return;
	char *message = text_format("%s%s%s", what, detail ? ": " : "", detail ?: "");
	json_array_append_new(list, json_pack("{ss so ss*}", "code", code, "message", text_json(message), "fix", fix));
	free(message);
}

static void add_own_problems(const struct sm_status *live, json_t *problems)
{
	add_problem(problems, live->port_down, "port-down", "this SM's own port is down", nullptr,
		    "check its cable, and the switch port at the other end");
	add_problem(problems, !live->port_down && !live->subnet_up && live->state != SM_STANDBY, "not-up",
		    live->state == SM_NOT_ACTIVE ? "the master has told this SM to stand down"
						 : "the subnet is not up yet",
		    nullptr, nullptr);
	add_problem(problems, live->policy_is_last_good, "last-good-policy",
		    "the policy could not be loaded, so the last good one runs", live->reload_error,
		    "mend it (`policysm check` lists the mistakes), and reload");
	add_problem(problems, live->reload_error && !live->policy_is_last_good, "reload-refused",
		    "the latest reload was refused", live->reload_error,
		    "mend the policy, and reload; until then the one shown above stays in force");
	add_problem(problems, live->state_error, "state-unsaved", "the state directory is behind", live->state_error,
		    nullptr);
}

/* A problem needs the admin. A note is what the policy asks for, or what hosts did wrong. */
static void diagnose(const struct site *site, json_t *problems, json_t *notes)
{
	add_own_problems(site->live, problems);
	struct faults faults = faults_find(site);
	each (fault, faults) {
		const struct fault_description *description = &fault_descriptions[fault->kind];
		json_t *list = description->intended ? notes : problems;
		char *message = fault_message(fault);
		add_problem(list, true, description->code, message, nullptr, description->fix);
		free(message);
		json_object_update_new(json_array_get(list, json_array_size(list) - 1),
				       json_pack("{so so*}", "node", node_json(fault->node), "port",
						 fault->port ? json_integer(fault->port->number) : nullptr));
	}
	free(faults.at);

	bool planned = site->plan && !site->live->port_down;
	json_t *findings = json_pack("{so}", "all", planned ? diags_to_json(&site->plan->findings) : json_array());
	each_json (finding, findings, "all")
		if (strcmp(text_at(finding, "code"), "name-held") != 0) /* listed above, past any limit on findings */
			json_array_append(problems, finding);
	json_decref(findings);

	const struct sa_counters *sa = &site->live->counters->sa;
	add_problem(notes, sa->refused_joins, "refused-joins",
		    label_format("multicast joins refused: %ju; the latest", (uintmax_t)sa->refused_joins).text,
		    sa->last_refused_join, nullptr);
}

static enum exit_status build_status(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const struct sm_status *live = site->live;
	json_t *problems = json_array(), *notes = json_array(), *totals = json_object();
	diagnose(site, problems, notes);
	for (size_t i = 0; i < countof(counters); i++)
		json_object_set_new(totals, counters[i].name, json_integer(read_counter(live, &counters[i])));
	struct census census = census_take(site);
	bool healthy = !json_array_size(problems);

	json_object_update_new(
		result, json_pack("{sb ss ss si sb sb so so}", "healthy", healthy, "version", VERSION, "state",
				  sm_state_names[live->state], "priority", live->priority, "subnet_up", live->subnet_up,
				  "settled", live->settled, "port", node_json(site->fabric->local), "master",
				  node_json(live->state == SM_MASTER ? site->fabric->local : live->master)));
	json_object_set_new(result, "policy",
			    json_pack("{so ss sb sb si}", "files", files_json(site->policy), "sha256",
				      policy_digest(site->policy).text, "built_in", site->policy->built_in, "last_good",
				      live->policy_is_last_good, "partitions", (int)site->policy->partitions.count));
	json_object_set_new(result, "fabric",
			    json_pack("{si si si si si si}", "hosts", (int)census.nodes[ROLE_HOST], "switches",
				      (int)census.nodes[ROLE_SWITCH], "routers", (int)census.nodes[ROLE_ROUTER],
				      "aggregation_nodes", (int)census.nodes[ROLE_AGGREGATION_NODE], "links",
				      (int)census.cables, "groups", (int)census.groups));
	managers_report.build(site, request, result, diags);
	json_object_update_new(result,
			       json_pack("{so so so}", "problems", problems, "notes", notes, "counters", totals));
	return healthy || !flag_at(request, "strict") ? EXIT_FINE : EXIT_NO;
}

const struct report status_report = { "status", build_status, .without_plan = true };

/* Returns the list for its samples. Prometheus knows a counter by its name. */
static json_t *add_metric(json_t *metrics, const char *name, const char *help)
{
	json_t *samples = json_array();
	json_array_append_new(metrics, json_pack("{ss+ ss ss so}", "name", "policysm_", name, "type",
						 strstr(name, "_total") ? "counter" : "gauge", "help", help, "samples",
						 samples));
	return samples;
}

/* Takes over `labels`, which may be null. */
static void add_sample(json_t *samples, json_t *labels, json_int_t value)
{
	json_array_append_new(samples, json_pack("{so* sI}", "labels", labels, "value", value));
}

static void add_problem_metrics(const struct site *site, json_t *metrics)
{
	json_t *found = json_pack("{s[] s[]}", "problems", "notes"), *counts = json_object(), *count;
	diagnose(site, json_object_get(found, "problems"), json_object_get(found, "notes"));
	for (size_t kind = 0; kind < FAULT_KINDS; kind++)
		if (!fault_descriptions[kind].intended)
			json_object_set_new(counts, fault_descriptions[kind].code, json_integer(0));
	each_json (problem, found, "problems")
		json_object_set_new(counts, text_at(problem, "code"),
				    json_integer(number_at(counts, text_at(problem, "code")) + 1));

	add_sample(add_metric(metrics, "healthy", "1 if `policysm status` lists no problem."), nullptr,
		   !count_at(found, "problems"));
	json_t *samples = add_metric(metrics, "problems", "Problems that `policysm status` lists.");
	const char *code;
	json_object_foreach(counts, code, count)
		add_sample(samples, json_pack("{ss}", "code", code), json_integer_value(count));
	json_decref(counts);
	json_decref(found);
}

static void add_partition_metrics(const struct site *site, json_t *metrics)
{
	json_t *samples = add_metric(metrics, "partition_members", "Ports that are given a partition's key.");
	struct members *members = members_gather(site);
	for (size_t i = 0; i < 2 * site->policy->partitions.count; i++)
		add_sample(samples,
			   json_pack("{so ss}", "partition", text_json(site->policy->partitions.at[i / 2].name.text),
				     "membership", i % 2 ? "limited" : "full"),
			   i % 2 ? members[i / 2].limited.count : members[i / 2].full.count);
	members_free(site, members);
}

static enum exit_status build_metrics(struct site *site, const json_t *, json_t *result, struct diags *)
{
	const struct sm_status *live = site->live;
	struct census census = census_take(site);
	json_t *metrics = json_array();
	json_object_set_new(result, "metrics", metrics);

	add_sample(add_metric(metrics, "info", "The release, the local port and the policy in force."),
		   json_pack("{ss so ss}", "version", VERSION, "port",
			     guid_json(site->fabric->local ? site->fabric->local->guid : 0), "policy_sha256",
			     policy_digest(site->policy).text),
		   1);
	json_t *samples = add_metric(metrics, "state", "1 for the state that this SM is in.");
	for (size_t state = 0; state < countof(sm_state_names); state++)
		add_sample(samples, json_pack("{ss}", "state", sm_state_names[state]), state == live->state);
	samples = add_metric(metrics, "nodes", "Switches, and ports of hosts, routers and aggregation nodes.");
	for (size_t role = 0; role < NODE_ROLES; role++)
		add_sample(samples, json_pack("{ss}", "kind", role_names[role]), census.nodes[role]);

	const struct {
		const char *name;
		json_int_t value;
		const char *help;
	} gauges[] = {
		{ "subnet_up", live->subnet_up, "1 if this SM is master and has brought the subnet up." },
		{ "settled", live->settled, "1 if no change is under way." },
		{ "port_down", live->port_down, "1 if this SM's own port is down." },
		{ "priority", live->priority, "This SM's priority." },
		{ "policy_is_last_good", live->policy_is_last_good,
		  "1 if the stored policy runs, since the file was bad at start." },
		{ "last_reload_successful", !live->reload_error, "0 if the latest load of the policy was refused." },
		{ "state_saved", !live->state_error, "0 if the state directory is behind." },
		{ "links", census.cables, "Cables with both ends known." },
		{ "multicast_groups", census.groups, "Multicast groups." },
		{ "multicast_memberships", census.memberships, "Members of multicast groups, over all groups." },
		{ "smp_window", live->window, "SMPs that may be in flight now." },
	};
	for (size_t i = 0; i < countof(gauges); i++)
		add_sample(add_metric(metrics, gauges[i].name, gauges[i].help), nullptr, gauges[i].value);
	for (size_t i = 0; i < countof(counters); i++)
		add_sample(add_metric(metrics, label_format("%s_total", counters[i].name).text, counters[i].help),
			   nullptr, read_counter(live, &counters[i]));
	add_problem_metrics(site, metrics);
	add_partition_metrics(site, metrics);
	return EXIT_FINE;
}

const struct report metrics_report = { "metrics", build_metrics, .without_plan = true };
