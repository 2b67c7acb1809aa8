#include "report/outcome.h"

#include "base/bits.h"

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

static json_t *failures(const struct outcome *outcome)
{
	uint64_t short_changed[BIT_WORDS(MAX_NODES)] = {};
	if (outcome->plan)
		each (id, outcome->plan->short_changed)
			bit_set(short_changed, *id);
	json_t *failed = json_array();
	each (node, outcome->failed) {
		const char *reason = (*node)->silent ? "does not answer"
				     : bit_test(short_changed, (*node)->id)
					     ? "lacks a key or a LID that the policy asks for"
					     : "did not take its settings";
		json_t *entry = node_json(*node);
		json_object_set_new(entry, "reason", json_string(reason));
		json_array_append_new(failed, entry);
	}
	return failed;
}

enum exit_status outcome_report(const struct outcome *outcome, json_t *result, struct diags *diags)
{
	json_t *changed = json_array(), *absent = json_array();
	each (node, outcome->changed)
		json_array_append_new(changed, node_json(*node));
	if (outcome->plan)
		each (guid, outcome->plan->absent)
			json_array_append_new(absent, guid_json(*guid));
	json_object_update_new(result,
			       json_pack("{ss so so so so so so}", "result", results[outcome->result].name, "summary",
					 text_json(outcome->summary), "files", files_json(outcome->policy), "changed",
					 changed, "absent", absent, "failed", failures(outcome), "findings",
					 outcome->plan ? diags_to_json(&outcome->plan->findings) : json_array()));
	json_object_set_new(result, "changed_hosts",
			    hosts_json(outcome->changed.at, outcome->changed.count, HOSTS_WIDTH));
	if (outcome->diags)
		*diags = *outcome->diags; /* a report's copy of memory is its own */
	return outcome_status(outcome);
}
