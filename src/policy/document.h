/*
 * document.h - a YAML file as a tree that remembers where each value stood.
 *
 * Aliases and merge keys are resolved, repeated keys are reported and left out, and every scalar stays text. The
 * tree is bounded in depth and in expanded size, so it can be walked by plain recursion.
 */
#pragma once
#include "base/diag.h"

enum item_kind : uint8_t { ITEM_BLANK, ITEM_TEXT, ITEM_LIST, ITEM_MAP };

typedef list(const struct item) item_list;
typedef list(const struct pair) pair_list;

/* A large policy has these by the hundred thousand, so they are small, and lie within their parents' arrays. */
struct item {
	enum item_kind kind;
	bool anchored; /* it, or something in it, has an anchor */
	uint8_t depth;
	uint32_t weight; /* values in it, with aliases expanded */
	struct place at;
	const char *text; /* trimmed; empty unless it is text */
	const void *children;
	size_t count;
};

struct pair {
	struct item key, value; /* the key is always text */
};

/* Each is empty for an item of another kind. */
static inline item_list items_in(const struct item *item)
{
	return (item_list){ item->children, item->kind == ITEM_LIST ? item->count : 0 };
}

static inline pair_list pairs_in(const struct item *item)
{
	return (pair_list){ item->children, item->kind == ITEM_MAP ? item->count : 0 };
}

/* What the documents of one policy share. */
struct documents {
	struct arena *tree, *texts;
	struct diags *diags;
	size_t weight;
};

/* Null, with an error, unless the source holds exactly one document that looks whole. */
const struct item *document_read(struct documents *documents, const struct source *source);
