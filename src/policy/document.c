#include "policy/document.h"

#include "policy/bounds.h"
#include "policy/syntax.h"

#include <uthash.h>
#include <yaml.h>

struct anchor {
	struct item item;
	UT_hash_handle by_name;
};

struct reader {
	struct documents *documents;
	struct diags *diags;
	const struct source *source;
	yaml_parser_t parser;
	yaml_event_t event;
	struct anchor *anchors;
	vec(struct item) stack; /* the children of the collections that are open */
	struct place dangling; /* of a value left out or cut off, with nothing after it so far */
};

static struct place place_of(const struct reader *reader, yaml_mark_t mark)
{
	return (struct place){ reader->source, mark.line + 1, mark.column + 1 };
}

static void report_encoding(struct reader *reader)
{
	struct place at = { reader->source, 1, 1 };
	for (size_t i = 0; i < MIN(reader->parser.problem_offset, reader->source->length); i++) {
		bool breaks = reader->source->text[i] == '\n';
		at.line += breaks;
		at.column = breaks ? 1 : at.column + 1;
	}
	diag_error(reader->diags, at, "encoding", "this is not UTF-8 text: %s", reader->parser.problem);
	diag_fix(reader->diags, "save the file as UTF-8, without control characters");
}

static void report_syntax(struct reader *reader)
{
	static const struct {
		const char *problem, *fix;
	} remedies[] = {
		{ "escape", "put regular expressions in 'single quotes', where a backslash is itself" },
		{ "unexpected ':'", "put a space and a value after the colon, or quote text that holds one" },
		{ "tab character", "indent with spaces, not tabs" },
		{ "cannot start any token", "indent with spaces, not tabs, and quote text that starts with @, % or `" },
		{ "expected ',' or", "close the bracket, or quote text that holds brackets, as in \"node[1-4]\"" },
		{ "end of stream", "close the quotation" },
		{ "alphabetic or numeric", "quote text that starts with * or &" },
		{ "", "line up the keys of one mapping, put a space after each colon, and quote text that holds one" },
	};
	const yaml_parser_t *parser = &reader->parser;
	const char *problem = parser->problem ?: "out of memory";
	struct place at = place_of(reader, parser->problem_mark);
	if (parser->context && parser->context_mark.line != parser->problem_mark.line)
		diag_error(reader->diags, at, "syntax", "not valid YAML: %s, %s that starts on line %zu", problem,
			   parser->context, parser->context_mark.line + 1);
	else
		diag_error(reader->diags, at, "syntax", "not valid YAML: %s", problem);
	size_t row = 0;
	while (!strstr(problem, remedies[row].problem))
		row++;
	const char *text = reader->source->text;
	if (starts_with(text, "```") || strstr(text, "\n```"))
		diag_fix(reader->diags, "remove the ``` lines, which are Markdown's");
	else
		diag_fix(reader->diags, "%s%s",
			 strstr(text, "\u00A0") ? "replace the file's no-break spaces with plain ones; or " : "",
			 remedies[row].fix);
}

static bool advance(struct reader *reader)
{
	yaml_event_delete(&reader->event);
	if (yaml_parser_parse(&reader->parser, &reader->event))
		return true;
	if (reader->parser.error == YAML_READER_ERROR)
		report_encoding(reader);
	else
		report_syntax(reader);
	return false;
}

static bool within_limits(struct reader *reader, size_t weight, size_t depth)
{
	struct place at = place_of(reader, reader->event.start_mark);
	reader->documents->weight += weight;
	if (depth > POLICY_MAX_DEPTH) {
		diag_error(reader->diags, at, "limit", "nested more than %zu levels deep", POLICY_MAX_DEPTH);
		diag_fix(reader->diags, "name the inner lists under port_groups");
	} else if (reader->documents->weight > POLICY_MAX_VALUES) {
		diag_error(reader->diags, at, "limit", "the policy has more than %zu values, with aliases expanded",
			   POLICY_MAX_VALUES);
		diag_fix(reader->diags, "name long lists once, under port_groups, in place of aliases");
	} else {
		return true;
	}
	return false;
}

static bool read_alias(struct reader *reader, struct item *item, size_t depth)
{
	const char *name = (const char *)reader->event.data.alias.anchor;
	struct anchor *anchor;
	HASH_FIND(by_name, reader->anchors, name, strlen(name), anchor);
	if (anchor) {
		*item = anchor->item;
		return within_limits(reader, item->weight, depth + item->depth);
	}
	diag_error(reader->diags, place_of(reader, reader->event.start_mark), "unknown-anchor",
		   "no anchor &%s is complete before this point in the file", name);
	diag_fix(reader->diags, "define it earlier in the same file; if this is a glob, quote it");
	return false;
}

static void set_anchor(struct reader *reader, const char *name, struct item *item)
{
	struct anchor *anchor;
	HASH_FIND(by_name, reader->anchors, name, strlen(name), anchor);
	if (!anchor) {
		anchor = arena_alloc(reader->documents->tree, 1, sizeof *anchor);
		HASH_ADD_KEYPTR(by_name, reader->anchors, name, strlen(name), anchor);
	}
	item->anchored = true;
	anchor->item = *item;
}

static bool read_scalar(struct reader *reader, struct item *item)
{
	char *text = (char *)reader->event.data.scalar.value;
	bool plain = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
	if (strlen(text) != reader->event.data.scalar.length) {
		diag_error(reader->diags, item->at, "encoding", "this text holds a NUL character");
		diag_fix(reader->diags, "remove it, or use 'single quotes', where a backslash is itself");
		return false;
	}
	if (plain && !*text)
		reader->dangling = item->at;
	if (plain && (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
		return true;
	item->kind = ITEM_TEXT;
	item->text = arena_text(reader->documents->texts, trim(text));
	return true;
}

/* A pair on its way into a mapping. Of those with one key, the first to be listed stays. */
struct candidate {
	const struct item *key, *value;
	size_t order;
	bool merged;
};
typedef vec(struct candidate) candidates;

static int by_key(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return strcasecmp(a->key->text, b->key->text) ?: compare_numbers(a->order, b->order);
}

static void add_merged(struct reader *reader, const struct item *key, const struct item *value, candidates *all)
{
	each (inner, items_in(value))
		add_merged(reader, key, inner, all);
	each (pair, pairs_in(value))
		vec_push(all, (struct candidate){ &pair->key, &pair->value, all->count, true });
	if (value->kind != ITEM_MAP && value->kind != ITEM_LIST) {
		diag_error(reader->diags, key->at, "bad-merge", "<< merges only mappings");
		diag_fix(reader->diags, "write <<: *anchor, where the anchor is on a mapping");
	}
}

static void make_map(struct reader *reader, struct item *map, const struct item *children, size_t count)
{
	scoped candidates all = {};
	for (const struct item *key = children; key < children + count; key += 2) {
		if (key->kind != ITEM_TEXT) {
			diag_error(reader->diags, key->at, "bad-key", "a key must be plain text");
			diag_fix(reader->diags, "write name: value; if this is a {{ template }}, render it first");
		} else if (strcmp(key->text, "<<") != 0) {
			vec_push(&all, (struct candidate){ key, key + 1, all.count, false });
		}
	}
	for (const struct item *key = children; key < children + count; key += 2)
		if (strcmp(key->text, "<<") == 0)
			add_merged(reader, key, key + 1, &all);
	put_in_order(all, by_key);

	struct pair *pairs = arena_alloc(reader->documents->tree, all.count, sizeof *pairs);
	const struct item *kept = nullptr;
	each (next, all) {
		if (!kept || strcasecmp(kept->text, next->key->text) != 0) {
			kept = next->key;
			pairs[next->order] = (struct pair){ *next->key, *next->value };
		} else if (!next->merged) {
			diag_error(reader->diags, next->key->at, "repeated", "\"%s\" is already given on line %u",
				   next->key->text, kept->at.line);
			diag_fix(reader->diags, "keep one of the two, or join them");
		}
	}
	map->children = pairs;
	for (size_t i = 0; i < all.count; i++)
		if (pairs[i].key.text)
			pairs[map->count++] = pairs[i];
}

/* A GUID with fewer digits than the full one before it, and not even a line's end after it. */
static bool ends_within_guid(const struct source *source, const struct item *before, const struct item *last)
{
	size_t length = strlen(last->text), full = strlen("0x0002c90300100001");
	return starts_with(before->text, "0x") && strlen(before->text) == full && starts_with(last->text, "0") &&
	       length < full && length <= source->length &&
	       strcmp(source->text + source->length - length, last->text) == 0;
}

static bool read_item(struct reader *reader, struct item *item, size_t depth);

static bool read_collection(struct reader *reader, struct item *item, size_t depth)
{
	size_t first = reader->stack.count;
	item->kind = reader->event.type == YAML_MAPPING_START_EVENT ? ITEM_MAP : ITEM_LIST;
	for (;;) {
		if (!advance(reader))
			return false;
		if (reader->event.type == YAML_MAPPING_END_EVENT || reader->event.type == YAML_SEQUENCE_END_EVENT)
			break;
		struct item child;
		if (!read_item(reader, &child, depth + 1))
			return false;
		item->depth = MAX(item->depth, child.depth + 1);
		item->weight += child.weight;
		item->anchored |= child.anchored;
		vec_push(&reader->stack, child);
	}
	if (reader->event.end_mark.index > reader->event.start_mark.index)
		reader->dangling = (struct place){}; /* a closing bracket follows it */
	size_t count = reader->stack.count - first;
	if (count && item->kind == ITEM_MAP) {
		make_map(reader, item, reader->stack.at + first, count);
	} else if (count) {
		const struct item *last = &reader->stack.at[reader->stack.count - 1];
		item->children = arena_copy(reader->documents->tree, reader->stack.at + first, count, sizeof *item);
		item->count = count;
		if (count > 1 && ends_within_guid(reader->source, last - 1, last))
			reader->dangling = last->at;
	}
	reader->stack.count = first;
	return true;
}

/* Long text counts as several values, and so does text with commas, which may be split later. */
static size_t text_weight(const char *text)
{
	size_t weight = strlen(text) / 32;
	for (; (text = strchr(text, ',')); text++)
		weight++;
	return weight;
}

/* Reads the value that starts with the current event. */
static bool read_item(struct reader *reader, struct item *item, size_t depth)
{
	const yaml_event_t *event = &reader->event;
	reader->dangling = (struct place){};
	if (event->type == YAML_ALIAS_EVENT)
		return read_alias(reader, item, depth);

	bool scalar = event->type == YAML_SCALAR_EVENT;
	*item = (struct item){ .at = place_of(reader, event->start_mark), .text = "" };
	item->weight = 1 + (scalar ? text_weight((const char *)event->data.scalar.value) : 0);
	if (!within_limits(reader, item->weight, depth))
		return false;

	/* Scalars, sequences and mappings all start with these two members. */
	const char *anchor = (const char *)event->data.scalar.anchor, *tag = (const char *)event->data.scalar.tag;
	if (tag && !starts_with(tag, "tag:yaml.org,2002:")) {
		diag_error(reader->diags, item->at, "syntax", "the YAML tag %s means nothing in a policy", tag);
		diag_fix(reader->diags,
			 "to leave ports out write {except: [...]}; to join files, put them in a directory");
		return false;
	}
	anchor = anchor ? arena_text(reader->documents->tree, anchor) : nullptr;
	if (scalar ? !read_scalar(reader, item) : !read_collection(reader, item, depth))
		return false;
	if (anchor)
		set_anchor(reader, anchor, item);
	return true;
}

/* A file that was caught half written must not pass for a smaller policy. */
static const struct item *read_stream(struct reader *reader)
{
	const struct item *root = nullptr;
	while (reader->event.type != YAML_STREAM_END_EVENT) {
		if (!advance(reader))
			return nullptr;
		if (reader->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		struct item next;
		if (!advance(reader) || !read_item(reader, &next, 0))
			return nullptr;
		if (next.kind == ITEM_BLANK)
			continue;
		if (root) {
			diag_error(reader->diags, next.at, "documents", "a second YAML document starts here");
			diag_fix(reader->diags, "remove the --- line, or give each document a file in one directory");
			return nullptr;
		}
		if (reader->dangling.source) {
			diag_error(reader->diags, reader->dangling, "truncated",
				   "the file ends before this value is whole, as if cut short");
			diag_fix(reader->diags, "finish the entry; an empty list is [], and an empty mapping {}");
			return nullptr;
		}
		root = arena_copy(reader->documents->tree, &next, 1, sizeof next);
	}
	if (!root) {
		diag_error(reader->diags, (struct place){ reader->source, 1, 1 }, "empty", "the file is empty");
		diag_fix(reader->diags, "write the policy; a spare file in a directory must at least say version: 1");
	}
	return root;
}

const struct item *document_read(struct documents *documents, const struct source *source)
{
	/* libyaml's time grows with the square of their number, and a policy has no use for tags. */
	if (memmem(source->text, source->length, "\n%TAG", strlen("\n%TAG"))) {
		diag_error(documents->diags, (struct place){ .source = source }, "syntax",
			   "a policy takes no %%TAG directive");
		diag_fix(documents->diags, "remove it");
		return nullptr;
	}
	struct reader reader = { .documents = documents, .diags = documents->diags, .source = source };
	if (!yaml_parser_initialize(&reader.parser))
		abort();
	size_t skipped = prompt_length(source->text);
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)source->text + skipped,
				     source->length - skipped);
	const struct item *root = read_stream(&reader);
	HASH_CLEAR(by_name, reader.anchors);
	vec_free(&reader.stack);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	return root;
}
