#include "plan/select.h"

#include "topology/names.h"

/* What subjects can be sorted by, for ranges and patterns. */
enum key { BY_GUID, BY_SWITCH_GUID, BY_NAME, BY_SWITCH_NAME, KEYS };

struct entry {
	const char *text;
	uint64_t number;
	uint32_t subject;
};

struct index {
	struct entry *at;
	size_t count, room;
	bool built;
};

struct selection {
	const struct policy *policy;
	const struct subject *subjects;
	size_t count;
	struct index indexes[KEYS];
	struct lookup by_guid, by_host;
	struct picks kinds[SELECT_SM + 1];
	struct picks (*groups)[2]; /* by port group, and by whether a pattern that gives up matches */
	vec(uint32_t) found; /* a stack: the lists being evaluated each add to its end */
	bool *seen; /* by subject; all false between uses */
	struct misses *misses;
	struct arena arena;
};

enum pattern_result selector_names_switch(const struct selector *selector, uint64_t guid, const char *name)
{
	if (!selector->cabled->name)
		return selector->cabled->guid == guid ? PATTERN_YES : PATTERN_NO;
	return pattern_match(selector->cabled->name, name)
		       ?: pattern_match(selector->cabled->name, switch_short_name(name).text);
}

enum selector_kind subject_kind(enum node_type type, bool is_aggregation)
{
	static const enum selector_kind kinds[] = { [NODE_ADAPTER] = SELECT_HOSTS,
						    [NODE_SWITCH] = SELECT_SWITCHES,
						    [NODE_ROUTER] = SELECT_ROUTERS };
	return is_aggregation ? SELECT_AGGREGATION_NODES : kinds[type];
}

struct subject subject_of(const struct policy *policy, const struct fabric *fabric, const struct node *node)
{
	/*
	 * Root can give a host its switch's system image GUID, and so would leave a tenant that is named by its cables.
	 * Real aggregation nodes hang on their switch's last port.
	 */
	const struct port *peer = node->ports->peer;
	bool is_aggregation =
		node_is_aggregation(node) && (!policy->has_tenants || peer->number == peer->node->port_count);
	struct subject subject = {
		.kind = subject_kind(node->type, is_aggregation),
		.is_sm = (fabric && node == fabric->local) || policy_peer(policy, node->guid),
		.guid = node->guid,
		.name = node_name(node),
	};
	if (subject.kind == SELECT_HOSTS && peer && node_is_switch(peer->node)) {
		subject.facing = peer;
		subject.switch_name = node_name(peer->node);
	}
	return subject;
}

struct selection *selection_new(const struct policy *policy, const struct subject *subjects, size_t count,
				struct misses *misses)
{
	struct selection *selection = xcalloc(1, sizeof *selection);
	*selection = (struct selection){ .policy = policy, .subjects = subjects, .count = count, .misses = misses };
	selection->groups = arena_alloc(&selection->arena, policy->port_groups.count, sizeof *selection->groups);
	selection->seen = arena_alloc(&selection->arena, count, sizeof *selection->seen);
	return selection;
}

void selection_free(struct selection *selection)
{
	for (enum key key = 0; key < KEYS; key++)
		vec_free(&selection->indexes[key]);
	lookup_free(&selection->by_guid);
	lookup_free(&selection->by_host);
	vec_free(&selection->found);
	arena_free(&selection->arena);
	free(selection);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return a->text && b->text ? strcmp(a->text, b->text) : compare_numbers(a->number, b->number);
}

static void index_subject(struct selection *selection, enum key key, uint32_t number)
{
	const struct subject *subject = &selection->subjects[number];
	struct index *index = &selection->indexes[key];
	struct entry entry = { .subject = number };
	if (key == BY_GUID) {
		entry.number = subject->guid;
	} else if (key == BY_NAME) {
		entry.text = subject->name;
	} else if (!subject->facing) {
		return;
	} else if (key == BY_SWITCH_GUID) {
		entry.number = subject->facing->node->guid;
		if (entry.number != subject->facing->node->node_guid)
			vec_push(index, (struct entry){ nullptr, subject->facing->node->node_guid, number });
	} else {
		struct label brief = switch_short_name(entry.text = subject->switch_name);
		if (strcmp(brief.text, entry.text) != 0)
			vec_push(index, (struct entry){ arena_text(&selection->arena, brief.text), 0, number });
	}
	vec_push(index, entry);
}

static const struct index *index_by(struct selection *selection, enum key key)
{
	struct index *index = &selection->indexes[key];
	if (!index->built) {
		for (uint32_t number = 0; number < selection->count; number++)
			if (selection->subjects[number].kind != SELECT_GUIDS)
				index_subject(selection, key, number);
		put_in_order(*index, compare_entries);
		index->built = true;
	}
	return index;
}

static void add_match(struct selection *selection, const struct selector *selector, uint32_t subject)
{
	if (selector->kind != SELECT_CABLED || !selector->cabled->ports.count ||
	    ranges_contain(selector->cabled->ports, selection->subjects[subject].facing->number))
		vec_push(&selection->found, subject);
}

static void find_range(struct selection *selection, const struct selector *selector, enum key key, struct range range)
{
	const struct index *index = index_by(selection, key);
	size_t next = first_where(entry, *index, entry->number >= range.first);
	for (; next < index->count && index->at[next].number <= range.last; next++)
		add_match(selection, selector, index->at[next].subject);
}

/* Finds the subjects with this host name, or if it is null, with this GUID. */
static void find_exactly(struct selection *selection, const char *host, uint64_t guid)
{
	struct lookup *lookup = host ? &selection->by_host : &selection->by_guid;
	const struct subject *subjects = selection->subjects;
	if (!lookup->room) {
		lookup_reserve(lookup, selection->count);
		for (uint32_t i = 0; i < selection->count; i++)
			if (subjects[i].kind != SELECT_GUIDS)
				lookup_add(lookup,
					   host ? lookup_key(subjects[i].name, strcspn(subjects[i].name, " "))
						: subjects[i].guid,
					   i);
	}
	size_t length = host ? strlen(host) : 0;
	for (uint32_t i = lookup_find(lookup, host ? lookup_key(host, length) : guid); i != NOWHERE;
	     i = lookup_next(lookup, i))
		if (!host ||
		    (strncasecmp(subjects[i].name, host, length) == 0 && strchr(" ", subjects[i].name[length])))
			vec_push(&selection->found, i);
}

struct search {
	const struct selector *selector;
	const struct pattern *pattern;
	bool in_doubt; /* whether a text on which the pattern gives up matches */
	bool gave_up;
};

/*
 * Sorted texts share what their first and last share, so a pattern that cannot start so is spared all of them.
 * `tried` is how much of that start has passed the test already.
 */
static void search_texts(struct selection *selection, struct search *search, const struct entry *entries, size_t count,
			 size_t tried)
{
	const char *first = entries->text, *last = entries[count - 1].text;
	size_t shared = 0;
	while (first[shared] && first[shared] == last[shared])
		shared++;
	if (first[shared] == last[shared]) {
		enum pattern_result result = pattern_match(search->pattern, first);
		search->gave_up |= result == PATTERN_GAVE_UP;
		for (size_t i = 0; i < count && (result == PATTERN_GAVE_UP ? search->in_doubt : result); i++)
			add_match(selection, search->selector, entries[i].subject);
	} else if (shared == tried || pattern_may_start(search->pattern, first, shared)) {
		search_texts(selection, search, entries, count / 2, shared);
		search_texts(selection, search, entries + count / 2, count - count / 2, shared);
	}
}

static void find_pattern(struct selection *selection, const struct selector *selector, enum key key, bool in_doubt)
{
	struct search search = { selector, key == BY_NAME ? selector->name : selector->cabled->name, in_doubt, false };
	const struct index *index = index_by(selection, key);
	if (index->count)
		search_texts(selection, &search, index->at, index->count, 0);
	if (search.gave_up && selection->misses)
		vec_push(&selection->misses->gave_up, selector);
}

static void find_list(struct selection *selection, struct selectors selectors, bool in_doubt);

/* Adds what was found before, and returns whether it has been looked for. */
static bool recall(struct selection *selection, const struct picks *picks)
{
	each (subject, *picks)
		vec_push(&selection->found, *subject);
	return picks->at;
}

static struct picks found_since(struct selection *selection, size_t start)
{
	size_t count = selection->found.count - start;
	const uint32_t *found = count ? selection->found.at + start : nullptr;
	return (struct picks){ arena_copy(&selection->arena, found, count, sizeof *found), count };
}

static void find_group(struct selection *selection, const struct port_group *group, bool in_doubt)
{
	struct picks *picks = &selection->groups[group - selection->policy->port_groups.at][in_doubt];
	size_t start = selection->found.count;
	if (recall(selection, picks))
		return;
	find_list(selection, group->members, in_doubt);
	*picks = found_since(selection, start);
}

static void find_kind(struct selection *selection, enum selector_kind kind)
{
	size_t start = selection->found.count;
	if (recall(selection, &selection->kinds[kind]))
		return;
	for (uint32_t i = 0; i < selection->count; i++) {
		const struct subject *subject = &selection->subjects[i];
		if (kind == SELECT_SM	 ? subject->is_sm
		    : kind == SELECT_ALL ? subject->kind != SELECT_GUIDS
					 : subject->kind == kind)
			vec_push(&selection->found, i);
	}
	selection->kinds[kind] = found_since(selection, start);
}

static void find(struct selection *selection, const struct selector *selector, bool in_doubt)
{
	size_t start = selection->found.count;
	switch (selector->kind) {
	case SELECT_GUIDS:
		if (selector->guids.first == selector->guids.last)
			find_exactly(selection, nullptr, selector->guids.first);
		else
			find_range(selection, selector, BY_GUID, selector->guids);
		break;
	case SELECT_NAME:
		find_pattern(selection, selector, BY_NAME, in_doubt);
		break;
	case SELECT_HOST_LIST:
		each (host, selector->hosts)
			find_exactly(selection, *host, 0);
		break;
	case SELECT_CABLED:
		if (selector->cabled->name)
			find_pattern(selection, selector, BY_SWITCH_NAME, in_doubt);
		else
			find_range(selection, selector, BY_SWITCH_GUID,
				   (struct range){ selector->cabled->guid, selector->cabled->guid });
		break;
	case SELECT_GROUPS:
		each (group, selector->groups)
			find_group(selection, *group, in_doubt);
		return;
	case SELECT_EXCEPT:
		find_list(selection, selector->except, !in_doubt);
		return;
	default:
		find_kind(selection, selector->kind);
		return;
	}
	if (selection->found.count == start && selection->misses)
		vec_push(&selection->misses->unmatched, selector);
}

/* Adds the list's members to the stack, each once. */
static void find_list(struct selection *selection, struct selectors selectors, bool in_doubt)
{
	size_t start = selection->found.count, end = start;
	each (selector, selectors)
		if (selector->kind != SELECT_EXCEPT)
			find(selection, selector, in_doubt);
	size_t exceptions = selection->found.count;
	each (selector, selectors)
		if (selector->kind == SELECT_EXCEPT)
			find(selection, selector, in_doubt);

	uint32_t *found = selection->found.at;
	for (size_t i = exceptions; i < selection->found.count; i++)
		selection->seen[found[i]] = true;
	for (size_t i = start; i < exceptions; i++) {
		uint32_t subject = found[i];
		if (!selection->seen[subject])
			found[end++] = subject;
		selection->seen[subject] = true;
	}
	for (size_t i = start; i < selection->found.count; i++)
		selection->seen[found[i]] = false;
	selection->found.count = end;
}

struct picks selection_pick(struct selection *selection, struct selectors selectors)
{
	selection->found.count = 0;
	find_list(selection, selectors, false);
	return (struct picks){ selection->found.at, selection->found.count };
}

struct picks selection_pick_one(struct selection *selection, const struct selector *selector, bool in_doubt)
{
	selection->found.count = 0;
	find(selection, selector, in_doubt);
	return (struct picks){ selection->found.at, selection->found.count };
}

/* For a selection of one subject. */
static const struct selector *first_match(struct selection *selection, struct selectors selectors, bool exception)
{
	each (selector, selectors)
		if ((selector->kind == SELECT_EXCEPT) == exception &&
		    selection_pick_one(selection, selector, false).count)
			return selector;
	return nullptr;
}

struct reason selectors_explain(const struct policy *policy, struct selectors selectors, const struct subject *subject)
{
	struct selection *selection = selection_new(policy, subject, 1, nullptr);
	struct reason reason = { .listed = first_match(selection, selectors, false) };
	reason.excepted = reason.listed ? first_match(selection, selectors, true) : nullptr;
	for (reason.matched = reason.listed; reason.matched && reason.matched->kind == SELECT_GROUPS;) {
		auto group = reason.matched->groups.at;
		while (!selection_pick(selection, (*group)->members).count)
			group++;
		reason.matched = first_match(selection, (*group)->members, false);
	}
	selection_free(selection);
	return reason;
}
