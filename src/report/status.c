/* Is it well, and if not, where. The command makes its metrics from this too. */
#include "report/census.h"
#include "report/faults.h"
#include "report/report.h"

static json_t *problem_json(const char *code, char *message, const char *fix)
{
	return object_of("code", code, "message", taken_json(message), "fix", fix ? text_json(fix) : nullptr);
}

static void add_own_problems(const struct sm_status *live, json_t *problems)
{
	bool not_up = !live->port_down && !live->subnet_up && live->state != SM_STANDBY;
	const struct {
		bool found;
		const char *code, *what, *cause, *fix;
	} all[] = {
		{ live->port_down, "port-down", "this SM's own port is down", nullptr,
		  "check its cable, and the switch port at the other end" },
		{ not_up, "not-up", "the subnet is not up",
		  live->state == SM_NOT_ACTIVE ? "the master has told this SM to stand down" : nullptr, nullptr },
		{ live->policy_is_last_good, "last-good-policy",
		  "the policy could not be loaded, so the last good one runs", live->reload_error,
		  "mend it (`policysm check` lists the mistakes), and reload" },
		{ live->reload_error && !live->policy_is_last_good, "reload-refused", "the latest reload was refused",
		  live->reload_error, "mend the policy, and reload; until then the one shown above stays in force" },
		{ live->state_error, "state-unsaved", "the state directory is behind", live->state_error, nullptr },
	};
	for (auto own = all; own < all + countof(all); own++)
		if (own->found)
			array_add(problems, problem_json(own->code,
							 text_format("%s%s%s", own->what, own->cause ? ": " : "",
								     own->cause ?: ""),
							 own->fix));
}

/* A problem needs the admin. A note is what the policy asks for, or what hosts did wrong. */
static void diagnose(const struct site *site, json_t *problems, json_t *notes)
{
	add_own_problems(site->live, problems);
	scoped struct faults faults = faults_find(site);
	each (fault, faults) {
		const struct fault_description *description = &fault_descriptions[fault->kind];
		json_t *entry = problem_json(description->code, fault_message(fault), description->fix);
		object_put(entry, "node", fault->node, "port",
			   fault->port ? json_integer(fault->port->number) : nullptr);
		array_add(description->intended ? notes : problems, entry);
	}

	json_auto_t *findings = site->plan && !site->live->port_down ? diags_to_json(&site->plan->findings) : nullptr;
	for (size_t i = 0; i < json_array_size(findings); i++)
		if (!text_is(json_array_get(findings, i), "code", "name-held")) /* listed above, each by itself */
			json_array_append(problems, json_array_get(findings, i));

	const struct sa_counters *sa = &site->live->counters->sa;
	if (sa->refused_joins)
		array_add(notes, problem_json("refused-joins",
					      text_format("multicast joins refused: %ju; the latest: %s",
							  (uintmax_t)sa->refused_joins, sa->last_refused_join),
					      nullptr));
}

/* SHA-256 of the policy's file or, if it has several, of their digests in order, one to a line. */
static struct label policy_digest(const struct policy *policy)
{
	if (policy->sources.count == 1)
		return label_format("%s", policy->sources.at->digest);
	scoped char *lines = xcalloc(policy->sources.count + 1, sizeof policy->sources.at->digest);
	char *end = lines;
	each (source, policy->sources)
		end += sprintf(end, "%s\n", source->digest);
	return digest_label(lines, end - lines);
}

static json_t *fabric_json(const struct site *site)
{
	size_t nodes[NODE_ROLES] = {}, cables = 0, groups = 0, memberships = 0;
	each_node (node, site->fabric) {
		nodes[node_role(node)]++;
		each_port (port, node)
			cables += port_names_cable(port);
	}
	each_group (group, site->mcast) {
		groups++;
		memberships += group->members.count;
	}
	return object_of("hosts", nodes[ROLE_HOST], "switches", nodes[ROLE_SWITCH], "routers", nodes[ROLE_ROUTER],
			 "aggregation_nodes", nodes[ROLE_AGGREGATION_NODE], "links", cables, "groups", groups,
			 "memberships", memberships);
}

static json_t *counters_json(const struct sm_counters *counters)
{
	return object_of("smp_gets", counters->gets, "smp_sets", counters->sets, "smp_timeouts", counters->timeouts,
			 "traps", counters->traps, "rounds", counters->rounds, "reloads", counters->reloads,
			 "refused_reloads", counters->refused_reloads, "repairs", counters->repairs, "sa_requests",
			 counters->sa.requests, "sa_refused", counters->sa.refused, "sa_refused_joins",
			 counters->sa.refused_joins, "sa_dropped", counters->sa.dropped);
}

/* How many ports hold each partition's key. */
static void add_members(const struct site *site, json_t *list)
{
	struct members *members = members_gather(site);
	for (size_t i = 0; i < site->policy->partitions.count; i++)
		array_add(list, object_of("partition", site->policy->partitions.at[i].name.text, "full",
					  members[i].full.count, "limited", members[i].limited.count));
	members_free(site, members);
}

enum exit_status report_status(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const struct sm_status *live = site->live;
	const struct policy *policy = site->policy;
	json_t *problems = json_array(), *notes = json_array();
	diagnose(site, problems, notes);
	bool healthy = !json_array_size(problems);

	object_put(result, "healthy", healthy, "version", VERSION, "state", sm_state_names[live->state], "priority",
		   live->priority, "subnet_up", live->subnet_up, "settled", live->settled, "port_down", live->port_down,
		   "state_saved", (bool)!live->state_error, "smp_window", live->window, "port", site->fabric->local,
		   "master", live->state == SM_MASTER ? site->fabric->local : live->master);
	object_put(result, "policy",
		   object_of("files", files_json(policy), "sha256", policy_digest(policy), "built_in", policy->built_in,
			     "last_good", live->policy_is_last_good, "last_load_accepted", (bool)!live->reload_error,
			     "partitions", policy->partitions.count));
	object_put(result, "fabric", fabric_json(site));
	report_managers(site, request, result, diags);
	object_put(result, "problems", problems, "notes", notes, "counters", counters_json(live->counters));
	if (flag_at(request, "members"))
		add_members(site, array_at(result, "members"));
	return healthy || !flag_at(request, "strict") ? EXIT_FINE : EXIT_NO;
}
