/* Turns names into pointers, and fills in what a policy implies. Names match in any letter case. */
#include "policy/loader.h"

#include <fnmatch.h>

/* Port groups, classes or partitions, which all start with their name, in order of it. */
struct names {
	const char *noun, *section;
	list(const struct string *) sorted;
};

static int by_name(const void *left, const void *right)
{
	const struct string *a = *(const struct string *const *)left, *b = *(const struct string *const *)right;
	return strcasecmp(a->text, b->text) ?: compare_places(a->at, b->at);
}

static void index_names(struct loader *loader, struct names *names, const void *array, size_t count, size_t size)
{
	const struct string **sorted = names->sorted.at = arena_alloc(&loader->scratch, count, sizeof *sorted);
	for (size_t i = 0; i < count; i++)
		sorted[names->sorted.count++] = (const struct string *)((const char *)array + i * size);
	qsort(sorted, count, sizeof *sorted, by_name);
	for (size_t i = 1; i < count; i++)
		if (strcasecmp(sorted[i - 1]->text, sorted[i]->text) == 0)
			report_repeat(loader, label_format("%s \"%s\"", names->noun, sorted[i]->text).text,
				      sorted[i]->at, sorted[i - 1]->at);
}

/* What people write for a selector when they come from elsewhere. The first glob that matches gives the fix. */
static const char *selector_hint(const char *word)
{
	static const char *const hints[][2] = {
		{ "@([-^~]|except |not )*", "to leave ports out, write {except: [...]}" },
		{ "@(ALL_*|SELF)", "the keywords are all, hosts, switches, routers, aggregation_nodes and sm" },
		{ "*,*", "put a list in brackets, as in [a, b]" },
		{ "* *", "put commas between selectors; a node description is {name: 'REGEX'}" },
	};
	for (size_t i = 0; i < countof(hints); i++)
		if (fnmatch(hints[i][0], word, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
			return hints[i][1];
	return nullptr;
}

static const void *look_up(struct loader *loader, const struct names *names, const struct reference *use)
{
	size_t index = first_where(name, names->sorted, strcasecmp((*name)->text, use->name) >= 0);
	if (index < names->sorted.count && strcasecmp(names->sorted.at[index]->text, use->name) == 0)
		return names->sorted.at[index];
	if (loader->incomplete)
		return nullptr;
	diag_error(loader->diags, use->at, "unknown-name", "there is no %s \"%.80s\"", names->noun, use->name);

	bool is_selector = use->type == KEY_SELECTORS;
	const char *hint = is_selector ? selector_hint(label_format("%s", use->name).text) : nullptr;
	struct guess guess = { .typed = use->name };
	if (loader->diags->errors * names->sorted.count < 200'000) /* guesses are slow, and many are no help */
		each (name, names->sorted)
			guess_consider(&guess, (*name)->text);
	for (const struct choice *word = selector_words; word->name && is_selector; word++)
		guess_consider(&guess, word->name);
	if (hint)
		diag_fix(loader->diags, "%s", hint);
	else if (!suggest(loader, &guess))
		diag_fix(loader->diags, "define it under %s%s", names->section,
			 is_selector ? label_format("; a host is {hosts: \"%.80s\"}", use->name).text : "");
	return nullptr;
}

static void match_glob(struct loader *loader, const struct names *groups, struct selector *selector, size_t *tests)
{
	const char *glob = selector->text;
	size_t prefix = strcspn(glob, "*?[\\");
	vec(const struct port_group *) found = {};
	size_t first = first_where(name, groups->sorted, strncasecmp((*name)->text, glob, prefix) >= 0);
	for (size_t i = first; i < groups->sorted.count; i++) {
		if (strncasecmp(groups->sorted.at[i]->text, glob, prefix) != 0 || ++*tests > POLICY_MAX_GLOB_TESTS)
			break;
		if (fnmatch(glob, groups->sorted.at[i]->text, FNM_CASEFOLD) == 0)
			vec_push(&found, (const struct port_group *)groups->sorted.at[i]);
	}
	keep(loader, &selector->groups, &found);
	if (*tests > POLICY_MAX_GLOB_TESTS) {
		diag_error(loader->diags, selector->at, "limit", "globs are tried on more than %zu names",
			   POLICY_MAX_GLOB_TESTS);
		diag_fix(loader->diags, "start each glob with fixed text, as in \"guest_*\"");
	}
}

static int by_use(const void *left, const void *right)
{
	const struct reference *a = left, *b = right;
	return a->type - b->type ?: strcmp(a->name, b->name);
}

static void resolve_groups(struct loader *loader, const struct names *groups)
{
	const struct selector *latest_glob = nullptr;
	size_t tests = 0;
	each (use, loader->references) {
		struct selector *selector = use->target;
		if (use->type != KEY_SELECTORS)
			continue;
		if (!strpbrk(use->name, "*?") || strlen(use->name) > POLICY_MAX_NAME) {
			const struct port_group *group = look_up(loader, groups, use);
			selector->groups.count = group != nullptr;
			selector->groups.at = arena_copy(&loader->policy->arena, &group, 1, sizeof group);
			continue;
		}
		if (latest_glob && strcmp(latest_glob->text, use->name) == 0)
			selector->groups = latest_glob->groups;
		else
			match_glob(loader, groups, selector, &tests);
		latest_glob = selector;
		if ((selector->doubtful = !selector->groups.count && !loader->incomplete)) {
			diag_warning(loader->diags, use->at, "empty-glob", "\"%s\" matches no port group", use->name);
			diag_fix(
				loader->diags,
				"correct it, or define a group that it matches, which may be empty; a glob picks port groups, and for hosts there is {name: REGEX}");
		}
	}
}

static void resolve_pointers(struct loader *loader, const struct names *names, enum key_type type)
{
	each (use, loader->references) {
		if (use->type == type) {
			const void *found = look_up(loader, names, use);
			memcpy(use->target, &found, sizeof found);
		}
	}
}

/* What a list of selectors is known to hold, and how deep its groups nest. */
struct survey {
	enum : uint8_t { UNSEEN, OPEN, DONE } state;
	unsigned kinds, height;
	const struct selector *doubtful; /* the first such in it */
};

constexpr unsigned EVERY_KIND =
	1 << SELECT_HOSTS | 1 << SELECT_SWITCHES | 1 << SELECT_ROUTERS | 1 << SELECT_AGGREGATION_NODES;

static struct survey survey_list(struct loader *loader, struct survey *groups, struct selectors list, unsigned depth);

static struct survey survey_group(struct loader *loader, struct survey *groups, const struct port_group *group,
				  unsigned depth)
{
	struct survey *survey = &groups[group - loader->policy->port_groups.at];
	if (survey->state == UNSEEN && depth < POLICY_MAX_DEPTH) {
		survey->state = OPEN;
		*survey = survey_list(loader, groups, group->members, depth + 1);
	}
	return *survey;
}

/* Elsewhere a selector that misses its ports keeps them out. Under `except` it would let them in. */
static unsigned survey_exception(struct loader *loader, struct survey *groups, const struct selector *except,
				 unsigned depth)
{
	struct survey inner = survey_list(loader, groups, except->except, depth);
	if (inner.doubtful) {
		diag_error(loader->diags, except->at, "doubtful-except",
			   "this would let in the ports that %s (%s) may miss", inner.doubtful->text,
			   place_label(inner.doubtful->at).text);
		diag_fix(loader->diags, "mend what the warning about that selector says");
	}
	return inner.height;
}

/* A reference that closes a cycle or nests too deep is reported and cut, so later steps can recurse freely. */
static struct survey survey_list(struct loader *loader, struct survey *groups, struct selectors list, unsigned depth)
{
	struct survey survey = { .state = DONE };
	bool has_exceptions = false;
	each (selector, list) {
		survey.kinds |= selector->kind == SELECT_ALL ? EVERY_KIND : 1 << selector->kind & EVERY_KIND;
		survey.doubtful = survey.doubtful ?: selector->doubtful ? selector : nullptr;
		if (selector->kind == SELECT_EXCEPT) {
			has_exceptions = true;
			unsigned height = survey_exception(loader, groups, selector, depth);
			survey.height = MAX(survey.height, height);
		}
		for (size_t i = 0; selector->kind == SELECT_GROUPS && i < selector->groups.count; i++) {
			const struct port_group *group = selector->groups.at[i];
			struct survey inner = survey_group(loader, groups, group, depth);
			if (inner.state == DONE && depth + inner.height < POLICY_MAX_DEPTH) {
				survey.kinds |= inner.kinds;
				survey.height = MAX(survey.height, inner.height + 1);
				survey.doubtful = survey.doubtful ?: inner.doubtful;
				continue;
			}
			if (inner.state == OPEN)
				diag_error(loader->diags, selector->at, "group-cycle",
					   "port group \"%s\" contains itself, through \"%s\"", group->name.text,
					   selector->text);
			else
				diag_error(loader->diags, selector->at, "limit", "port groups nest more than %zu deep",
					   POLICY_MAX_DEPTH);
			diag_fix(loader->diags,
				 "list the ports themselves here, or rename the group that a glob catches");
			selector->groups.count = 0;
		}
	}
	survey.kinds = has_exceptions ? 0 : survey.kinds;
	return survey;
}

static void survey_groups(struct loader *loader)
{
	struct policy *policy = loader->policy;
	struct survey *groups = arena_alloc(&loader->scratch, policy->port_groups.count, sizeof *groups);
	each (group, policy->port_groups) {
		if (looks_like_guid(group->name.text) || choice_named(selector_words, group->name.text)) {
			diag_error(loader->diags, group->name.at, "bad-name",
				   "a port group cannot be named \"%s\", which reads as a keyword or a GUID",
				   group->name.text);
			diag_fix(loader->diags, "rename it, for instance to \"my_%s\"", group->name.text);
		}
		survey_group(loader, groups, group, 0);
	}
	policy->isolates = true;
	each (partition, policy->partitions) {
		survey_list(loader, groups, partition->limited, 0);
		policy->isolates &= (survey_list(loader, groups, partition->full, 0).kinds |
				     survey_list(loader, groups, partition->both, 0).kinds) != EVERY_KIND;
	}
}

static struct selectors just(struct loader *loader, enum selector_kind kind)
{
	struct selector selector = { .kind = kind, .text = choice_valued(selector_words, kind)->name };
	return (struct selectors){ arena_copy(&loader->policy->arena, &selector, 1, sizeof selector), 1 };
}

static int by_pkey(const void *left, const void *right)
{
	const struct partition *a = left, *b = right;
	return compare_numbers(a->pkey.value, b->pkey.value) ?: compare_places(a->name.at, b->name.at);
}

static void order_partitions(struct loader *loader)
{
	auto partitions = &loader->policy->partitions;
	put_in_order(*partitions, by_pkey);
	if (partitions->count && partitions->at[partitions->count - 1].pkey.value == PKEY_DEFAULT)
		return;
	const char *name = "default";
	each (partition, *partitions) {
		if (strcasecmp(partition->name.text, "default") != 0)
			continue;
		name = "(implied)";
		if (partition->pkey.given) {
			diag_error(loader->diags, partition->pkey.at, "default-pkey",
				   "the default partition has P_Key 0x7fff, not 0x%04x",
				   (unsigned)partition->pkey.value);
			diag_fix(loader->diags, "write pkey: 0x7fff, or give this partition another name");
		}
	}
	partitions->at[partitions->count++] = (struct partition){ .name.text = name,
								  .pkey.value = PKEY_DEFAULT,
								  .full = just(loader, SELECT_SM),
								  .limited = just(loader, SELECT_ALL) };
}

static void inherit_tables(struct policy *policy)
{
	const struct qos_tables *all = &policy->qos.all_tables;
	for (struct qos_tables *own = policy->qos.tables; own < policy->qos.tables + PORT_KINDS; own++) {
		own->sl2vl = own->sl2vl.count ? own->sl2vl : all->sl2vl;
		own->vlarb_high = own->vlarb_high.count ? own->vlarb_high : all->vlarb_high;
		own->vlarb_low = own->vlarb_low.count ? own->vlarb_low : all->vlarb_low;
		own->high_limit = own->high_limit.given ? own->high_limit : all->high_limit;
	}
}

void resolve_names(struct loader *loader)
{
	struct policy *policy = loader->policy;
	struct names groups = { .noun = "port group", .section = "port_groups" };
	struct names classes = { .noun = "class", .section = "qos.classes" };
	struct names partitions = { .noun = "partition", .section = "partitions" };
	put_in_order(loader->references, by_use);

	index_names(loader, &groups, policy->port_groups.at, policy->port_groups.count, sizeof(struct port_group));
	resolve_groups(loader, &groups);
	survey_groups(loader);

	/* Partitions hold pointers to classes, which must be set before they move. */
	index_names(loader, &classes, policy->qos.classes.at, policy->qos.classes.count, sizeof(struct qos_class));
	resolve_pointers(loader, &classes, KEY_CLASS);
	order_partitions(loader);
	index_names(loader, &partitions, policy->partitions.at, policy->partitions.count, sizeof(struct partition));
	resolve_pointers(loader, &partitions, KEY_PARTITION);
	inherit_tables(policy);
}
