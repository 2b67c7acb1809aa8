/*
 * Which links are drained or disabled.
 *
 * Sets here are of cable ends. What lies behind a disabled port is no longer on the fabric, so the ledger's record
 * of it stands in as a subject with one end: the policy goes on naming it, and the port stays down.
 */
#include "plan/draft.h"

constexpr size_t REPORTED_SELECTORS = 16;

struct end {
	const struct port *port; /* null for one that is only remembered */
	const struct ledger_cable *cable; /* the record of what is at the far end, if it is out of sight */
	uint8_t number;
	uint32_t far; /* the cable's other end; itself if there is none */
};

struct survey {
	struct draft *draft;
	vec(struct subject) subjects; /* by node id, and then the remembered ones */
	vec(uint32_t) first_end; /* by subject, with one more at the end */
	vec(struct end) ends;
	struct selection *selection;
};

static uint32_t end_of(const struct survey *survey, const struct port *port)
{
	return survey->first_end.at[port->node->id] + (port - port->node->ports);
}

static uint64_t *new_set(const struct survey *survey, const uint64_t *like)
{
	size_t words = BIT_WORDS(survey->ends.count);
	uint64_t *set = arena_alloc(&survey->draft->arena, words, sizeof *set);
	return like ? memcpy(set, like, words * sizeof *set) : set;
}

static void add_remembered(struct survey *survey, const struct ledger_cable *cable)
{
	const struct draft *draft = survey->draft;
	const struct node *near = fabric_by_guid(draft->fabric, cable->guid);
	const struct node *far = fabric_by_guid(draft->fabric, cable->far_guid);
	const struct port *port = near && node_is_switch(near) && cable->port ? node_port(near, cable->port) : nullptr;
	if ((port && port->peer) || (far && far->ports->peer))
		return; /* the port leads somewhere again, or the host has been cabled elsewhere */

	struct subject subject = {
		.kind = subject_kind(cable->far_type, cable->far_is_aggregation),
		.is_sm = policy_peer(draft->policy, cable->far_guid),
		.guid = cable->far_guid,
		.name = far ? draft->plan->ports.at[far->id].name : cable->far_name,
	};
	struct end end = { .cable = cable, .number = cable->far_port, .far = survey->ends.count };
	if (port) {
		if (subject.kind == SELECT_HOSTS) {
			subject.facing = port;
			subject.switch_name = draft->plan->ports.at[near->id].name;
		}
		end.far = end_of(survey, port);
		survey->ends.at[end.far].far = survey->ends.count;
	}
	vec_push(&survey->subjects, subject);
	vec_push(&survey->first_end, survey->ends.count);
	vec_push(&survey->ends, end);
}

static void take_survey(struct survey *survey)
{
	struct draft *draft = survey->draft;
	each (node, draft->fabric->nodes) {
		vec_push(&survey->first_end, survey->ends.count);
		vec_push(&survey->subjects,
			 *node ? draft->subjects.at[draft->ports[(*node)->id].subject] : (struct subject){});
		if (*node)
			each_port (port, *node)
				vec_push(&survey->ends, (struct end){ .port = port, .number = port->number });
	}
	each (end, survey->ends)
		end->far = end_of(survey, end->port->peer ?: end->port);
	each (cable, draft->ledger->cut)
		add_remembered(survey, cable);
	vec_push(&survey->first_end, survey->ends.count);
	survey->selection = selection_new(draft->policy, survey->subjects.at, survey->subjects.count, &draft->misses);
}

/* Adds both ends of the subject's cables: those on these ports, or all. Returns whether there were any. */
static bool add_cables(const struct survey *survey, uint32_t subject, struct ranges ports, uint64_t *set)
{
	bool any = false;
	for (uint32_t end = survey->first_end.at[subject]; end < survey->first_end.at[subject + 1]; end++) {
		if (ports.count && !ranges_contain(ports, survey->ends.at[end].number))
			continue;
		bit_set(set, end);
		bit_set(set, survey->ends.at[end].far);
		any = true;
	}
	return any;
}

static void add_list(struct survey *survey, struct selectors selectors, const struct selector *only, bool in_doubt,
		     uint64_t *set);

/* Here {switch, ports} means the switch's own ports, whatever they lead to. */
static void add_switch_ports(struct survey *survey, const struct selector *selector, bool in_doubt, uint64_t *set)
{
	bool any = false, gave_up = false;
	each (subject, survey->subjects) {
		if (subject->kind != SELECT_SWITCHES)
			continue;
		enum pattern_result result = selector_names_switch(selector, subject->guid, subject->name);
		gave_up |= result == PATTERN_GAVE_UP;
		if (result == PATTERN_GAVE_UP ? in_doubt : result)
			any |= add_cables(survey, subject - survey->subjects.at, selector->cabled->ports, set);
	}
	if (gave_up)
		vec_push(&survey->draft->misses.gave_up, selector);
	if (!any)
		vec_push(&survey->draft->misses.unmatched, selector);
}

static void add_selector(struct survey *survey, const struct selector *selector, bool in_doubt, uint64_t *set)
{
	if (selector->kind == SELECT_EXCEPT) {
		add_list(survey, selector->except, nullptr, !in_doubt, set);
	} else if (selector->kind == SELECT_CABLED) {
		add_switch_ports(survey, selector, in_doubt, set);
	} else {
		struct picks picks = selection_pick_one(survey->selection, selector, in_doubt);
		each (subject, picks)
			add_cables(survey, *subject, (struct ranges){}, set);
	}
}

/* Adds the cables that a list names, or that only one of its selectors does. */
static void add_list(struct survey *survey, struct selectors selectors, const struct selector *only, bool in_doubt,
		     uint64_t *set)
{
	size_t words = BIT_WORDS(survey->ends.count);
	scoped uint64_t *named = xcalloc(words, sizeof *named), *excepted = xcalloc(words, sizeof *excepted);
	each (selector, selectors)
		if (!only || selector == only || selector->kind == SELECT_EXCEPT)
			add_selector(survey, selector, in_doubt, selector->kind == SELECT_EXCEPT ? excepted : named);
	for (size_t word = 0; word < words; word++)
		set[word] |= named[word] & ~excepted[word];
}

static bool has_whole(const struct survey *survey, const uint64_t *set, const struct node *node)
{
	each_port (port, node)
		if (!bit_test(set, end_of(survey, port)))
			return false;
	return true;
}

/* Of the parts that the fabric falls into without these cables, marks the root's, or with none the largest. */
static bool *main_part(const struct survey *survey, const uint64_t *without, const struct node *root)
{
	const struct fabric *fabric = survey->draft->fabric;
	bool *seen = xcalloc(fabric->nodes.count, sizeof *seen);
	scoped vec(const struct node *) queue = {};
	size_t best = 0, best_size = 0;
	uint64_t best_guid = 0;
	each_node (start, fabric) {
		if (seen[start->id])
			continue;
		size_t first = queue.count;
		uint64_t lowest_guid = UINT64_MAX;
		bool has_root = false;
		seen[start->id] = true;
		vec_push(&queue, start);
		for (size_t next = first; next < queue.count; next++) {
			const struct node *node = queue.at[next];
			lowest_guid = MIN(lowest_guid, node->guid);
			has_root |= node == root;
			each_port (port, node) {
				if (!port->peer || seen[port->neighbour->id] || bit_test(without, end_of(survey, port)))
					continue;
				seen[port->neighbour->id] = true;
				vec_push(&queue, port->neighbour);
			}
		}
		size_t size = queue.count - first;
		if (root ? has_root : size > best_size || (size == best_size && lowest_guid < best_guid)) {
			best = first;
			best_size = size;
			best_guid = lowest_guid;
		}
	}
	memset(seen, 0, fabric->nodes.count * sizeof *seen);
	for (size_t i = best; i < best + best_size; i++)
		seen[queue.at[i]->id] = true;
	return seen;
}

/* A drained switch, and what is built into it, is meant to be out of the routes; a disabled host, off the fabric. */
static bool is_meant(const struct survey *survey, const uint64_t *set, const struct node *node, bool disabling)
{
	if (disabling)
		return !node_is_switch(node) && has_whole(survey, set, node);
	const struct node *chassis = node_is_aggregation(node) ? node->ports->peer->node : node;
	return node_is_switch(chassis) && has_whole(survey, set, chassis);
}

/* What is lost in going from one set of cables out of use to a larger one: names to be freed, or null. */
static char *cut_off(const struct survey *survey, const uint64_t *before, const uint64_t *after, bool disabling)
{
	const struct fabric *fabric = survey->draft->fabric;
	const struct node *root = disabling ? fabric->local : nullptr;
	if (memcmp(before, after, BIT_WORDS(survey->ends.count) * sizeof *after) == 0)
		return nullptr;
	if (root && !node_is_switch(root) && has_whole(survey, after, root))
		return text_format("this SM, from the whole fabric");
	scoped bool *had = main_part(survey, before, root), *has = main_part(survey, after, root);
	scoped vec(const struct node *) lost = {};
	each_node (node, fabric)
		if (had[node->id] && !has[node->id] && !is_meant(survey, after, node, disabling))
			vec_push(&lost, node);
	return lost.count ? draft_fold(survey->draft, lost.at, lost.count) : nullptr;
}

/* Adds the cables of a list, or of `only` in it, to those out of use; or else returns what they would cut off. */
static char *try_adding(struct survey *survey, struct selectors selectors, const struct selector *only, bool disabling,
			uint64_t *out)
{
	size_t size = BIT_WORDS(survey->ends.count) * sizeof *out;
	scoped uint64_t *trial = memcpy(xcalloc(size, 1), out, size);
	add_list(survey, selectors, only, false, trial);
	char *lost = cut_off(survey, out, trial, disabling);
	if (!lost)
		memcpy(out, trial, size);
	return lost;
}

/* If a list cuts something off, each selector that does so is left out. */
static void admit(struct survey *survey, struct selectors selectors, bool disabling, uint64_t *out)
{
	struct diags *findings = &survey->draft->plan->findings;
	scoped char *lost_to_all = try_adding(survey, selectors, nullptr, disabling, out);
	size_t refused = 0;
	each (selector, selectors) {
		if (!lost_to_all || selector->kind == SELECT_EXCEPT || refused == REPORTED_SELECTORS)
			continue;
		scoped char *lost = try_adding(survey, selectors, selector, disabling, out);
		if (!lost)
			continue;
		refused++;
		diag_error(findings, selector->at, disabling ? "disable-cuts-off" : "drain-cuts-off",
			   "%s %s would cut off %s", disabling ? "disabling" : "draining", selector->text, lost);
		diag_fix(findings, "%s",
			 disabling ? "leave the SM and each switch a cable; to empty a switch, use links.drain"
				   : "leave them another way; to take a host off the fabric, use links.disable");
	}
}

/*
 * A drain that is in force stays, even if a fault has since made it the only way somewhere. Routes use such a link
 * as a last resort, and an error here would refuse every reload until the fault was mended.
 */
static uint64_t *find_drained(struct survey *survey, const uint64_t *disabled)
{
	struct selectors selectors = survey->draft->policy->links.drain;
	uint64_t *named = new_set(survey, nullptr), *out = new_set(survey, disabled);
	add_list(survey, selectors, nullptr, false, named);
	each_bit (end, named, survey->ends.count) {
		const struct port *port = survey->ends.at[end].port;
		if (port && (survey->draft->in_force || (port->number ? port->drained : port->node->drained))) {
			bit_set(out, end);
			bit_set(out, survey->ends.at[end].far);
		}
	}
	scoped char *lost = cut_off(survey, disabled, out, false);
	if (lost)
		diag_warning(&survey->draft->plan->findings, selectors.at->at, "drain-in-use",
			     "a drained link has become the only way to %s, and carries that traffic", lost);
	admit(survey, selectors, false, out);
	for (size_t word = 0; word < BIT_WORDS(survey->ends.count); word++)
		out[word] &= named[word];
	return out;
}

static void remember(struct survey *survey, const struct end *end)
{
	struct plan *plan = survey->draft->plan;
	const struct port *port = end->port;
	if (!port) {
		vec_push(&plan->cut, *end->cable);
	} else if (port->peer && node_is_switch(port->node)) {
		const struct node *far = port->neighbour;
		struct ledger_cable cable = {
			port->node->guid,	  far->guid, port->number, port->peer->number, far->type,
			node_is_aggregation(far), ""
		};
		text_clean(cable.far_name, plan->ports.at[far->id].name, DESCRIPTION_SIZE);
		vec_push(&plan->cut, cable);
	}
}

void drains_mark(struct draft *draft)
{
	auto links = &draft->policy->links;
	if (!links->drain.count && !links->disable.count)
		return;
	struct survey survey = { .draft = draft };
	take_survey(&survey);
	uint64_t *disabled = new_set(&survey, nullptr);
	admit(&survey, links->disable, true, disabled);
	const uint64_t *drained = find_drained(&survey, disabled);

	for (uint32_t end = 0; end < survey.ends.count; end++) {
		const struct port *port = survey.ends.at[end].port;
		struct plan_link link = { .drained = bit_test(drained, end), .disabled = bit_test(disabled, end) };
		if (link.disabled)
			remember(&survey, &survey.ends.at[end]);
		if (port && !port->number)
			link = (struct plan_link){ .drained = link.drained && has_whole(&survey, drained, port->node) };
		if (port && (link.drained || link.disabled)) {
			link.node = port->node->id;
			link.port = port->number;
			vec_push(&draft->plan->links, link);
		}
	}
	selection_free(survey.selection);
	vec_free(&survey.subjects);
	vec_free(&survey.first_end);
	vec_free(&survey.ends);
}
