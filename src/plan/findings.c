/* What a plan could not do, in few words however many ports it concerns. */
#include "plan/draft.h"
#include "topology/names.h"

#include <inttypes.h>

constexpr size_t FOLD_WIDTH = 160;
/* The daemon lists this many findings of one kind, and counts the rest. */
constexpr size_t MOST_OF_A_KIND = 20;

/* In a message, {ports} stands for the ports, {key} and {other} for partitions, and {size} for a number. */
static const struct {
	const char *code;
	enum { HARMLESS, WITHHOLDS /* something that the policy asks */, FAILS_CHECK /* as well */ } weight;
	const char *message, *fix;
} kinds[] = {
	[NOTE_TENANT_OVERLAP] = { "tenant-overlap", FAILS_CHECK,
				  "tenants {key} and {other} both select {ports}, so neither gets them",
				  "take these ports out of one tenant, with `except` if need be" },
	[NOTE_TENANTS_JOINED] = { "tenants-joined", FAILS_CHECK,
				  "partition {key} would let {ports} reach another tenant, so they are limited members only",
				  "list tenants' ports under `limited` in a partition that they share" },
	[NOTE_SM_IN_TENANT] = { "sm-in-tenant", FAILS_CHECK,
				"the SM on {ports} reaches every tenant, so it does not get the key of tenant {key}",
				"take it out of the tenant with {except: [sm]}" },
	[NOTE_TABLE_FULL] = { "pkey-table-full", WITHHOLDS,
			      "{ports}: more keys than the {size} that the port or its switch can hold; partition {key} is the first left out",
			      "put these ports in fewer partitions" },
	[NOTE_NO_LID] = { "no-lid", FAILS_CHECK, "no LID is left for {ports}: the switches route LIDs up to {size}",
			  "lower subnet.lmc, or split the subnet" },
	[NOTE_NAME_HELD] = { "name-held", HARMLESS,
			     "the new name of {ports} is held, since it would gain partition {key}",
			     "if the name is right, run: policysm accept-names PORT" },
	[NOTE_PLACEHOLDER] = { "placeholder-name", HARMLESS,
			       "tenant {key} selects {ports} by a placeholder name, which earns no tenant's key",
			       "give the host its own name, or select it by GUID or by switch port" },
	[NOTE_INDEX0_CONTESTED] = { "index0-contested", HARMLESS,
				    "partitions {other} and {key} both ask for index 0 on {ports}; {other} has it",
				    "leave `index0` on only one of them" },
	[NOTE_FOUND_LESS] = { "keys-as-found", WITHHOLDS,
			      "this policy gives {ports} more of partition {key} than the last master did; left as found",
			      "reload once this host's policy is the current one" },
	[NOTE_FOUND_MORE] = { "keys-as-found", WITHHOLDS,
			      "this policy gives {ports} less of partition {key} than the last master did; left as found",
			      "reload once this host's policy is the current one" },
	[NOTE_DISPUTED] = { "keys-as-found", WITHHOLDS,
			    "partition {key} is withheld from {ports}: the last master gave it to ports that this policy does not",
			    "reload once this host's policy is the current one" },
	[NOTE_FOUND_INDEX0] = { "keys-as-found", HARMLESS,
				"this policy puts partition {key} at index 0 of {ports}, and the last master did not; left as found",
				"reload once this host's policy is the current one" },
};

static size_t most_listed(const struct draft *draft)
{
	return draft->checking ? DIAG_LIMIT : MOST_OF_A_KIND;
}

static void count_rest(struct draft *draft, const char *code, size_t count, const char *what)
{
	if (count > most_listed(draft))
		diag_warning(&draft->plan->findings, (struct place){}, code, "%zu more %s", count - most_listed(draft),
			     what);
}

char *draft_fold(const struct draft *draft, const struct node *const *nodes, size_t count)
{
	return nodes_fold_as(draft->plan->ports.at, nodes, count, FOLD_WIDTH);
}

void draft_note(struct draft *draft, enum note_kind kind, const struct node *node, uint16_t pkey, uint16_t other)
{
	vec_push(&draft->notes, (struct note){ kind, pkey, other, node->id });
}

static int compare_notes(const void *left, const void *right)
{
	const struct note *a = left, *b = right;
	return a->kind - b->kind ?: a->pkey - b->pkey ?: a->other - b->other;
}

static struct label partition_label(const struct policy *policy, uint16_t pkey)
{
	const struct partition *partition = policy_partition(policy, pkey);
	return partition ? label_format("\"%s\"", partition->name.text) : label_format("0x%04x", pkey);
}

static char *ports_noted(const struct draft *draft, const struct note *notes, size_t count)
{
	scoped const struct node **nodes = xcalloc(count, sizeof *nodes);
	const struct node *node = draft->fabric->nodes.at[notes->node];
	for (size_t i = 0; i < count; i++)
		nodes[i] = draft->fabric->nodes.at[notes[i].node];
	scoped char *folded = draft_fold(draft, nodes, count);
	if (count > 1)
		return text_format("%s (%zu ports)", folded, count);
	if (notes->kind == NOTE_NAME_HELD)
		return text_format("0x%016" PRIx64 ", \"%s\" in place of \"%s\",", node->guid, node->description,
				   draft->plan->ports.at[node->id].name);
	return text_format(strncmp(folded, "0x", 2) == 0 ? "%s" : "%s (0x%016" PRIx64 ")", folded, node->guid);
}

static void report_notes(struct draft *draft, const struct note *notes, size_t count)
{
	scoped char *ports = ports_noted(draft, notes, count);
	char message[1024] = "";
	struct label key = partition_label(draft->policy, notes->pkey), size = label_format("%u", notes->other),
		     other = partition_label(draft->policy, notes->other);
	const char *const values[] = { ['p'] = ports, ['k'] = key.text, ['o'] = other.text, ['s'] = size.text };
	for (const char *rest = kinds[notes->kind].message; *rest;) {
		size_t length = strlen(message), plain = strcspn(rest, "{");
		const char *value = rest[plain] ? values[(int)rest[plain + 1]] : "";
		snprintf(message + length, sizeof message - length, "%.*s%s", (int)plain, rest, value);
		rest += plain + (rest[plain] ? strcspn(rest + plain, "}") + 1 : 0);
	}
	const struct partition *partition = policy_partition(draft->policy, notes->pkey);
	(draft->checking && kinds[notes->kind].weight == FAILS_CHECK ? diag_error : diag_warning)(
		&draft->plan->findings, partition ? partition->name.at : (struct place){}, kinds[notes->kind].code,
		"%s", message);
	diag_fix(&draft->plan->findings, "%s", kinds[notes->kind].fix);
}

static void report_all_notes(struct draft *draft)
{
	size_t reported[countof(kinds)] = {};
	bool *lacking = arena_alloc(&draft->arena, draft->fabric->nodes.count, sizeof *lacking);
	auto notes = draft->notes;
	put_in_order(notes, compare_notes);
	for (size_t first = 0, end = 0; first < notes.count; first = end) {
		for (; end < notes.count && !compare_notes(&notes.at[first], &notes.at[end]); end++)
			lacking[notes.at[end].node] |= kinds[notes.at[end].kind].weight != HARMLESS;
		if (reported[notes.at[first].kind]++ < most_listed(draft))
			report_notes(draft, &notes.at[first], end - first);
	}
	for (size_t kind = 0; kind < countof(kinds); kind++)
		count_rest(draft, kinds[kind].code, reported[kind], "findings of this kind");
	for (uint32_t id = 0; id < draft->fabric->nodes.count; id++)
		if (lacking[id])
			vec_push(&draft->plan->short_changed, id);
}

/* ibstat and ibnetdiscover show a node's GUID more plainly than its port's, and people copy the wrong one. */
static void report_absent(struct draft *draft, const struct selector *selector)
{
	struct diags *findings = &draft->plan->findings;
	const struct node *meant = nullptr;
	each_node (node, draft->fabric)
		if (node->node_guid == selector->guids.first && (!meant || node->guid < meant->guid))
			meant = node;
	if (meant) {
		diag_warning(findings, selector->at, "node-guid",
			     "%s is the GUID of the node \"%s\", and not of a port", selector->text,
			     meant->description);
		diag_fix(findings, "write the GUID of its port %u, 0x%016" PRIx64, meant->ports->number, meant->guid);
	} else {
		diag_warning(findings, selector->at, "guid-absent", "no port on the fabric has the GUID %s",
			     selector->text);
		diag_fix(findings,
			 "compare it with the port GUID that ibstat shows, unless the host is only switched off");
	}
}

static void report_unmatched(struct draft *draft, const struct selector *selector)
{
	static const char *const fixes[] = {
		[SELECT_GUIDS] = "a range holds port GUIDs, as ibstat shows them",
		[SELECT_NAME] = "the pattern must match a whole node description; to match its start, end it with .*",
		[SELECT_HOST_LIST] = "host names are compared with the first word of each node description",
		[SELECT_CABLED] =
			"the pattern must match a switch's whole description, or the NAME in MF0;NAME:MODEL/U1, and hosts must be cabled to those ports",
	};
	diag_warning(&draft->plan->findings, selector->at, "matches-nothing", "%s matches nothing on the fabric",
		     selector->text);
	diag_fix(&draft->plan->findings, "%s", fixes[selector->kind]);
}

static uint64_t first_guid(const struct selector *selector)
{
	return selector->kind == SELECT_GUIDS ? selector->guids.first : 0;
}

static int by_place(const void *left, const void *right)
{
	const struct selector *a = *(const struct selector *const *)left, *b = *(const struct selector *const *)right;
	return compare_places(a->at, b->at) ?: compare_numbers(first_guid(a), first_guid(b));
}

static void report_selectors(struct draft *draft)
{
	struct plan *plan = draft->plan;
	each (selector, draft->misses.gave_up) {
		(draft->checking ? diag_error : diag_warning)(
			&plan->findings, (*selector)->at, "pattern-gave-up",
			"%s takes too much work on some names, whose ports are left out", (*selector)->text);
		diag_fix(&plan->findings, "simplify the pattern: avoid one repeat inside another");
	}

	auto unmatched = draft->misses.unmatched;
	put_in_order(unmatched, by_place);
	size_t reported[2] = {}, kept = 0;
	each (entry, unmatched) {
		const struct selector *selector = *entry;
		if (entry > unmatched.at && !by_place(entry - 1, entry))
			continue;
		bool is_guid = selector->kind == SELECT_GUIDS && selector->guids.first == selector->guids.last;
		if (is_guid)
			vec_push(&plan->absent, selector->guids.first);
		if (reported[is_guid]++ < most_listed(draft))
			(is_guid ? report_absent : report_unmatched)(draft, selector);
	}
	count_rest(draft, "matches-nothing", reported[false], "selectors match nothing");
	count_rest(draft, "guid-absent", reported[true], "GUIDs are not on the fabric");

	put_in_order(plan->absent, compare_guids);
	each (guid, plan->absent)
		if (!kept || *guid != plan->absent.at[kept - 1])
			plan->absent.at[kept++] = *guid;
	plan->absent.count = kept;
}

/* Groups that nothing uses yet, and SM hosts, matter to no plan, but a mistake in them will some day. */
static void try_idle_selectors(struct draft *draft)
{
	each (group, draft->policy->port_groups)
		selection_pick(draft->selection, group->members);
	each (peer, draft->policy->sm.peers) {
		each (range, peer->ports) {
			struct selector *selector = arena_alloc(&draft->arena, 1, sizeof *selector);
			*selector = (struct selector){ .kind = SELECT_GUIDS, .at = peer->at, .guids = *range };
			selector->text = arena_text(&draft->arena, label_format("0x%016" PRIx64, range->first).text);
			selection_pick_one(draft->selection, selector, false);
		}
	}
}

void findings_report(struct draft *draft)
{
	if (draft->checking)
		try_idle_selectors(draft);
	report_all_notes(draft);
	report_selectors(draft);
}
