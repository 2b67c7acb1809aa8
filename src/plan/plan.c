#include "base/bits.h"
#include "plan/draft.h"

static void mark_qos_ends(struct draft *draft)
{
	auto rules = draft->policy->qos.rules;
	uint64_t **ends = arena_alloc(&draft->arena, draft->subjects.count, sizeof *ends);
	for (size_t bit = 0; bit < 2 * rules.count; bit++) {
		const struct qos_rule *rule = &rules.at[bit / 2];
		struct picks picks = selection_pick(draft->selection, bit % 2 ? rule->destination : rule->source);
		each (subject, picks) {
			if (!ends[*subject])
				ends[*subject] =
					arena_alloc(&draft->plan->arena, BIT_WORDS(2 * rules.count), sizeof **ends);
			bit_set(ends[*subject], bit);
		}
	}
	each_node (node, draft->fabric)
		draft->plan->ports.at[node->id].qos_ends = ends[draft->ports[node->id].subject];
}

struct plan *plan_build(const struct plan_inputs *inputs)
{
	struct plan *plan = xcalloc(1, sizeof *plan);
	plan->policy = inputs->policy;
	plan->ports.count = inputs->fabric->nodes.count;
	plan->ports.at = arena_alloc(&plan->arena, plan->ports.count, sizeof *plan->ports.at);
	struct draft draft = {
		.fabric = inputs->fabric,
		.policy = inputs->policy,
		.ledger = inputs->ledger,
		.keep_found_keys = inputs->keep_found_keys,
		.checking = inputs->checking,
		.plan = plan,
	};
	draft.ports = arena_alloc(&draft.arena, plan->ports.count, sizeof *draft.ports);

	names_offer(&draft);
	draft.selection = selection_new(draft.policy, draft.subjects.at, draft.subjects.count);
	grants_select(&draft);
	names_judge(&draft);
	grants_settle(&draft);
	mark_qos_ends(&draft);
	lids_assign(&draft);
	drains_mark(&draft);
	findings_report(&draft);

	selection_free(draft.selection);
	vec_free(&draft.subjects);
	vec_free(&draft.notes);
	vec_free(&draft.unmatched);
	arena_free(&draft.arena);
	return plan;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	vec_free(&plan->links);
	vec_free(&plan->cut);
	vec_free(&plan->short_changed);
	vec_free(&plan->absent);
	vec_free(&plan->to_pin);
	diags_free(&plan->findings);
	arena_free(&plan->arena);
	free(plan);
}

bool assignments_share_keys(const struct assignment *a, const struct assignment *b)
{
	return a->first_key == b->first_key && a->keys.count == b->keys.count &&
	       (!a->keys.count || memcmp(a->keys.at, b->keys.at, a->keys.count * sizeof *a->keys.at) == 0);
}

/* The plan's links are in the order of nodes and ports, so one pass serves. Returns the first of a later node. */
static size_t install_links(const struct plan *plan, size_t next, struct fabric *fabric, struct node *node)
{
	each_port (port, node) {
		struct plan_link link = {};
		if (next < plan->links.count && plan->links.at[next].node == node->id &&
		    plan->links.at[next].port == port->number)
			link = plan->links.at[next++];
		bool *drained = port->number ? &port->drained : &node->drained;
		if (*drained != link.drained || port->disabled != link.disabled)
			fabric_touch(fabric, node);
		*drained = link.drained;
		port->disabled = link.disabled;
	}
	return next;
}

void plan_install(const struct plan *plan, struct fabric *fabric, struct ledger *ledger)
{
	size_t next_link = 0;
	each_node (node, fabric) {
		const struct assignment *assignment = &plan->ports.at[node->id];
		if (assignment->lid != node->assigned.lid || assignment->lmc != node->assigned.lmc ||
		    !assignments_share_keys(assignment, &node->assigned))
			fabric_touch(fabric, node);
		fabric_assign(fabric, node, assignment);
		next_link = install_links(plan, next_link, fabric, node);
	}
	if (!ledger)
		return;
	ledger_record(ledger, fabric);
	each_node (node, fabric)
		if (node->assigned.found)
			ledger_entry(ledger, node->guid)->found = node->assigned.found;
	each (id, plan->to_pin)
		ledger_pin(ledger, fabric->nodes.at[*id]->guid, plan->ports.at[*id].name);
	ledger_set_cut(ledger, plan->cut.at, plan->cut.count);
}
