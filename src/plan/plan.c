#include "plan/draft.h"

static void mark_qos_ends(struct draft *draft)
{
	auto rules = draft->policy->qos.rules;
	if (!rules.count)
		return;
	uint64_t **ends = arena_alloc(&draft->arena, draft->subjects.count, sizeof *ends);
	for (size_t bit = 0; bit < 2 * rules.count; bit++) {
		const struct qos_rule *rule = &rules.at[bit % rules.count];
		struct picks picks =
			selection_pick(draft->selection, bit < rules.count ? rule->source : rule->destination);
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

/* Switches go first, since their names are among what their hosts are selected by. */
static void read_nodes(struct draft *draft)
{
	each (node, draft->fabric->switches) {
		records_find(draft, *node);
		names_offer(draft, *node);
	}
	each_node (node, draft->fabric) {
		if (!node_is_switch(node)) {
			records_find(draft, node);
			names_offer(draft, node);
		}
		lids_keep(draft, node);
	}
}

static void decide(struct draft *draft)
{
	read_nodes(draft);
	lids_give(draft);
	draft->selection = selection_new(draft->policy, draft->subjects.at, draft->subjects.count, &draft->misses);
	grants_select(draft);
	names_judge(draft);
	if (draft->policy->has_tenants)
		grants_part_tenants(draft);
	if (draft->keep_found_keys)
		found_survey(draft);
	each_node (node, draft->fabric) {
		grants_settle(draft, node);
		records_note(draft, node);
	}
	records_finish(draft);
	mark_qos_ends(draft);
	drains_mark(draft);
	findings_report(draft);
	selection_free(draft->selection);
}

struct plan *plan_build(const struct plan_inputs *inputs)
{
	static const struct ledger no_ledger;
	size_t count = inputs->fabric->nodes.count;
	struct plan *plan = xcalloc(1, sizeof *plan);
	plan->policy = inputs->policy;
	plan->ports.at = arena_alloc(&plan->arena, plan->ports.count = count, sizeof *plan->ports.at);
	struct draft draft = {
		.fabric = inputs->fabric,
		.policy = inputs->policy,
		.ledger = inputs->ledger ?: &no_ledger,
		.keep_found_keys = inputs->keep_found_keys,
		.in_force = inputs->in_force,
		.checking = inputs->checking,
		.plan = plan,
		.subjects = { xcalloc(count, sizeof(struct subject)), count, count },
		.lid_limit = lids_limit(inputs->fabric, inputs->ledger),
	};
	draft.ports = arena_alloc(&draft.arena, count, sizeof *draft.ports);
	draft.present = arena_alloc(&draft.arena, BIT_WORDS(draft.ledger->ports.count), sizeof *draft.present);
	decide(&draft);
	vec_free(&draft.subjects);
	vec_free(&draft.notes);
	vec_free(&draft.misses.unmatched);
	vec_free(&draft.misses.gave_up);
	arena_free(&draft.arena);
	return plan;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	vec_free(&plan->links);
	vec_free(&plan->cut);
	roster_free(&plan->roster);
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
	bool had_links_out = node->has_links_out;
	node->has_links_out = next < plan->links.count && plan->links.at[next].node == node->id;
	if (!had_links_out && !node->has_links_out)
		return next;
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

void plan_install(struct plan *plan, struct fabric *fabric, struct ledger *ledger)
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
	if (plan->roster.count) {
		roster_free(&ledger->ports);
		ledger->ports = plan->roster;
		plan->roster = (struct roster){};
		ledger->dirty = true;
	}
	ledger_set_cut(ledger, plan->cut.at, plan->cut.count);
}
