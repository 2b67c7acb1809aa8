/* Lists of selectors, which name ports. */
#include "policy/loader.h"

typedef vec(struct selector) selector_vec;

bool read_hosts(struct loader *loader, const struct key *, const struct item *item, void *target)
{
	host_names names = {};
	scoped items lists = split_list(loader, item, false);
	size_t room = POLICY_MAX_HOSTS - loader->hosts;
	bool is_text = lists.count;
	each (list, lists) {
		const char *problem = hostlist_expand((*list)->text, room, &loader->policy->arena, &names);
		if ((*list)->kind != ITEM_TEXT) {
			is_text = false;
		} else if (problem && names.count < room) {
			diag_error(loader->diags, (*list)->at, "bad-hosts", "\"%.80s\" is not a host list: %s",
				   (*list)->text, problem);
			diag_fix(loader->diags,
				 "write it as Slurm does, \"node[01-16],login1\"; for a pattern use {name: ...}");
		} else if (problem) {
			diag_error(loader->diags, (*list)->at, "limit", "host lists expand to more than %zu names",
				   POLICY_MAX_HOSTS);
			diag_fix(loader->diags, "narrow the ranges, or use {name: REGEX}");
		}
	}
	loader->hosts += names.count;
	keep(loader, &((struct selector *)target)->hosts, &names);
	return is_text;
}

bool read_switch(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct cabling *cabled = target;
	struct range guids;
	if (!looks_like_guid(item->text))
		return read_pattern(loader, key, item, &cabled->name);
	if (!read_guid_range(loader, item, &guids))
		return true;
	cabled->guid = guids.first;
	return guids.first == guids.last;
}

/* In flow style, cut short if it is long. */
static void describe(const struct item *item, struct label *label)
{
	label_add(label, "", item->kind == ITEM_LIST ? "[" : item->kind == ITEM_MAP ? "{" : item->text);
	for (size_t i = 0; i < items_in(item).count && strlen(label->text) < sizeof label->text - 1; i++) {
		label_add(label, "", i ? ", " : "");
		describe(&items_in(item).at[i], label);
	}
	each (pair, pairs_in(item)) {
		label_add(label, pair > pairs_in(item).at ? ", " : "", pair->key.text);
		label_add(label, "", ": ");
		describe(&pair->value, label);
	}
	label_add(label, "", item->kind == ITEM_LIST ? "]" : item->kind == ITEM_MAP ? "}" : "");
}

static bool read_mapping(struct loader *loader, const struct item *item, struct selector *selector)
{
	struct selector_parts parts = { .name.kind = SELECT_NAME,
					.hosts.kind = SELECT_HOST_LIST,
					.except.kind = SELECT_EXCEPT };
	const struct selector *const by_type[KEY_TYPES] = { [KEY_PATTERN] = &parts.name,
							    [KEY_HOSTS] = &parts.hosts,
							    [KEY_SWITCH] = &(struct selector){ .kind = SELECT_CABLED },
							    [KEY_SELECTORS] = &parts.except };
	size_t errors = loader->diags->errors, kinds = 0;
	decode_section(loader, &selector_root, &item, 1, &parts);
	each (pair, pairs_in(item)) {
		const struct key *key = key_named(selector_root.keys, pair->key.text);
		if (!key || !by_type[key->type])
			continue;
		if (key->type == KEY_SELECTORS && pair->value.kind == ITEM_BLANK)
			report_value(loader, key, &pair->value, key_expected(key).text);
		*selector = *by_type[key->type];
		kinds++;
	}
	if (kinds > 1 || (!kinds && errors == loader->diags->errors) ||
	    (kinds && parts.cabled.ports.count && selector->kind != SELECT_CABLED)) {
		diag_error(loader->diags, item->at, "bad-selector",
			   "a selector has just one of name, hosts, switch (with its ports) and except");
		diag_fix(loader->diags, "make each an entry of the list: [{hosts: ...}, {except: [...]}]");
	}
	if (selector->kind == SELECT_CABLED)
		selector->cabled = arena_copy(&loader->policy->arena, &parts.cabled, 1, sizeof parts.cabled);
	struct label label = {};
	describe(item, &label);
	selector->text = arena_text(&loader->policy->arena, label.text);
	return kinds == 1;
}

static bool read_word(struct loader *loader, const struct item *item, struct selector *selector)
{
	selector->text = item->text;
	if (looks_like_guid(item->text)) {
		selector->kind = SELECT_GUIDS;
		return read_guid_range(loader, item, &selector->guids);
	}
	const struct choice *word = choice_named(selector_words, item->text);
	selector->kind = word ? word->value : SELECT_GROUPS;
	return true;
}

/* Lists within the list, which aliases make, are opened. Returns whether it has more than exceptions. */
static bool read_list(struct loader *loader, const struct key *key, const struct item *item, unsigned depth,
		      selector_vec *selectors)
{
	bool selects = false;
	each (inner, items_in(item))
		selects |= read_list(loader, key, inner, depth + 1, selectors);
	if (item->kind == ITEM_LIST || (item->kind == ITEM_BLANK && !depth))
		return selects;
	if (item->kind == ITEM_BLANK) {
		report_value(loader, key, item, "a list of selectors");
		return true;
	}
	struct selector selector = {};
	loader->doubted = false;
	if (item->kind == ITEM_MAP ? !read_mapping(loader, item, &selector) : !read_word(loader, item, &selector))
		return true;
	if (selector.kind == SELECT_EXCEPT && depth > 1) {
		diag_error(loader->diags, item->at, "bad-selector", "except stands in a list within a list");
		diag_fix(loader->diags,
			 "name the inner list under port_groups, so that it is clear what except applies to");
	}
	selector.at = item->at;
	selector.doubtful = loader->doubted && selector.kind != SELECT_EXCEPT;
	vec_push(selectors, selector);
	return selector.kind != SELECT_EXCEPT;
}

bool read_selectors(struct loader *loader, const struct key *key, const struct item *item, void *target)
{
	struct selectors *kept = target;
	selector_vec selectors = {};
	selectors.at = xreserve(nullptr, &selectors.room, items_in(item).count, sizeof *selectors.at);
	if (!read_list(loader, key, item, 0, &selectors) && selectors.count) {
		diag_error(loader->diags, selectors.at[0].at, "lone-except", "except has nothing to take ports out of");
		diag_fix(loader->diags, "say what to start from: [all, {except: [...]}]");
	}
	keep(loader, kept, &selectors);
	each (selector, *kept)
		if (selector->kind == SELECT_GROUPS)
			vec_push(&loader->references,
				 (struct reference){ KEY_SELECTORS, selector->text, selector->at, selector });
	return true;
}
