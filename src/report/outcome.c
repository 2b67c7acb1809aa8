#include "report/outcome.h"

#include "base/bits.h"
#include "topology/names.h"

constexpr size_t HOSTS_WIDTH = 200;

static const struct {
	const char *name;
	enum exit_status status;
} results[] = {
	[OUTCOME_APPLIED] = { "applied", EXIT_FINE },
	[OUTCOME_REFUSED] = { "refused", EXIT_NO },
	[OUTCOME_PARTIAL] = { "partial", EXIT_PARTIAL },
};

enum exit_status outcome_status(const struct outcome *outcome)
{
	return results[outcome->result].status;
}

enum exit_status outcome_report(const struct outcome *outcome, json_t *result, struct diags *diags)
{
	const struct plan *plan = outcome->plan ?: &(struct plan){};
	json_t *changed = json_array(), *absent = json_array(), *failed = json_array();
	each (node, outcome->changed)
		array_add(changed, *node);
	each (guid, plan->absent)
		array_add(absent, guid_json(*guid));
	uint64_t short_changed[BIT_WORDS(MAX_NODES)] = {};
	each (id, plan->short_changed)
		bit_set(short_changed, *id);
	each (node, outcome->failed) {
		const char *reason = bit_test(short_changed, (*node)->id)
					     ? "lacks a key or a LID that the policy asks for"
					     : "did not take its settings";
		array_add(failed, object_put(node_json(*node), "reason", (*node)->silent ? "does not answer" : reason));
	}
	object_put(result, "result", results[outcome->result].name, "summary", outcome->summary, "files",
		   files_json(outcome->policy), "changed", changed, "changed_hosts",
		   taken_json(nodes_fold(outcome->changed.at, outcome->changed.count, HOSTS_WIDTH)), "absent", absent,
		   "failed", failed, "findings", diags_to_json(&plan->findings));
	if (outcome->diags)
		*diags = *outcome->diags; /* a report's copy of memory is its own */
	return outcome_status(outcome);
}
