/* `policysm check`: is this policy valid, and does it fit this fabric? */
#include "plan/links.h"
#include "policysm/command.h"
#include "policysm/review/lint.h"
#include "policysm/topology.h"

constexpr size_t PARTITIONS_SHOWN = 24;
constexpr size_t NAMES_WIDTH = 48;
constexpr size_t COMMON_ENFORCED_KEYS = 32;

/* Without a fabric there are no `members`. */
static json_t *partitions_json(const struct policy *policy, const struct members *members, bool in_full)
{
	json_t *entries = json_array();
	size_t width = in_full ? SIZE_MAX : NAMES_WIDTH;
	for (size_t i = 0; i < policy->partitions.count; i++) {
		const struct partition *partition = &policy->partitions.at[i];
		json_t *entry = object_of("name", partition->name.text, "pkey", pkey_json(partition->pkey.value),
					  "tenant", (bool)partition->tenant.value);
		if (members && (in_full || i < PARTITIONS_SHOWN))
			object_put(entry, "full", nodes_json(nullptr, members[i].full, width), "limited",
				   nodes_json(nullptr, members[i].limited, width));
		array_add(entries, entry);
	}
	return entries;
}

static json_t *unknowns_json(const struct site *site)
{
	json_t *unknowns = json_array();
	size_t most_keys = 0, retrained = 0, unnamed = 0;
	each_node (node, site->fabric) {
		most_keys = MAX(most_keys, node->assigned.keys.count);
		unnamed += node_role(node) == ROLE_HOST && node->assigned.name_is_placeholder;
		each_port (port, node)
			retrained += port_names_cable(port) && !link_is_allowed(site->policy, port);
	}
	if (unnamed)
		array_add(unknowns, label_format("the name%s of %zu host port%s with a placeholder for a description; "
						 "such a port is not found by its host's name",
						 plural(unnamed), unnamed, plural(unnamed)));
	if (retrained)
		array_add(
			unknowns,
			label_format("what %zu link%s will train to: links.speeds or links.widths rules out how %s now",
				     retrained, plural(retrained), retrained == 1 ? "it runs" : "they run"));
	if (site->fabric->limits_assumed) {
		array_add(
			unknowns,
			label_format(
				"P_Key table sizes: taken as %u on adapters, %u on their switch ports and %u on port 0; the fullest needs %zu%s",
				ASSUMED_ADAPTER_KEYS, ASSUMED_ENFORCED_KEYS, ASSUMED_SWITCH_KEYS, most_keys,
				most_keys > COMMON_ENFORCED_KEYS ? ", and many switches hold only 32" : ""));
		array_add(
			unknowns,
			label_format(
				"MTUs and VLs: taken as %u bytes and %u VLs; `policysm show topology` records the real ones",
				mtu_bytes(ASSUMED_MTU), vl_count(ASSUMED_VLS)));
	}
	if (!site->policy->sm.peers.count)
		array_add(unknowns,
			  "which port runs the SM, so `sm` adds no member above; list that port under sm.peers");
	array_add(unknowns, "hosts that were down, names that the daemon holds, and the sizes of forwarding tables");
	return unknowns;
}

static void check_on_fabric(const struct policy *policy, struct fabric *fabric, bool in_full, json_t *result,
			    struct diags *diags)
{
	struct plan *plan = plan_build(&(struct plan_inputs){ .fabric = fabric, .policy = policy, .checking = true });
	struct site site = { .fabric = fabric, .policy = policy, .plan = plan };
	plan_install(plan, fabric, nullptr);
	diags_append(diags, &plan->findings);
	struct members *members = members_gather(&site);
	lint_site(&site, members, diags);

	object_put(
		result, "partitions", partitions_json(policy, members, in_full), "fabric",
		object_of("switches", fabric->switches.count, "end_ports", fabric->node_count - fabric->switches.count),
		"unknown", unknowns_json(&site));
	members_free(&site, members);
	plan_free(plan);
}

/* clang-format off */
#define MEMBERS_IN_SHORT "{count}{names?: {names}}"

static void print_fabric(const json_t *result)
{
	say(result, BOLD("PARTITION\tP_KEY\tFULL\tLIMITED") "\n");
	size_t more = say_first(PARTITIONS_SHOWN, result, "partitions",
		"{name}{tenant? (tenant)}\t{pkey}\t{full:" MEMBERS_IN_SHORT "}\t{limited:" MEMBERS_IN_SHORT "}\n");
	if (more)
		say_format("... and %zu more, which --json and `policysm show partitions` list\n", more);
	say(result, "\nThe topology file cannot tell:\n{unknown:  - {}\n}\n");
}

static void print_check(const json_t *result)
{
	if (json_object_get(result, "fabric") && !number_at(result, "errors"))
		print_fabric(result);
	if (number_at(result, "errors"))
		say(result, "{policy}: " BAD("{errors error}") "{warnings?, {warnings warning}}\n");
	else
		say(result, "{policy}: {warnings?" WARN("valid") "|" GOOD("valid") "}, {partitions partition}"
			    "{warnings?, {warnings warning}{strict?, which --strict refuses}}\n");
}
/* clang-format on */

static enum exit_status run(struct call *call)
{
	struct diags *diags = &call->diags;
	const char *topology = call_option(call, "topology");
	bool strict = call_option(call, "strict");
	struct policy *policy = policy_load(call->operands.at[0], diags);
	enum exit_status status = policy ? EXIT_FINE : load_failure(diags);
	struct fabric *fabric = topology ? topology_load(topology, diags) : nullptr;
	json_t *result = object_of("policy", call->operands.at[0], "strict", strict);
	if (policy) {
		object_put(result, "files", files_json(policy));
		lint_policy(policy, diags);
		if (fabric)
			check_on_fabric(policy, fabric, call_option(call, "json"), result, diags);
		else
			object_put(result, "partitions", partitions_json(policy, nullptr, false));
		diags_sort(diags);
		status = diags->errors || (strict && diags->warnings) ? EXIT_NO : EXIT_FINE;
		policy_free(policy);
	}
	if (topology && !fabric)
		status = EXIT_TROUBLE;
	fabric_free(fabric);
	object_put(result, "errors", diags->errors, "warnings", diags->warnings);
	return command_finish(call, status, result, status == EXIT_TROUBLE ? nullptr : print_check);
}

const struct command check_command = {
	.name = "check",
	.operands = "POLICY",
	.least = 1,
	.most = 1,
	.summary = "validate a policy and, with --topology, hold it against a fabric",
	.options = { OPTION_TOPOLOGY, { "strict", nullptr, "fail on warnings too" }, OPTION_JSON },
	.run = run,
};
