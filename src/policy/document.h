/*
 * document.h - a YAML file as a tree that remembers where each value stood.
 *
 * Aliases and merge keys are resolved, repeated keys are reported and left out, and every scalar stays text. The
 * tree is bounded in depth and in expanded size, so it can be walked by plain recursion.
 */
#pragma once
#include "base/diag.h"

enum item_kind : uint8_t { ITEM_BLANK, ITEM_TEXT, ITEM_LIST, ITEM_MAP };

struct pair {
	const struct item *key, *value; /* the key is always text */
};

struct item {
	enum item_kind kind;
	bool anchored; /* it, or something in it, has an anchor */
	uint8_t depth;
	uint32_t weight; /* values in it, with aliases expanded */
	struct place at;
	const char *text; /* trimmed; empty unless it is text */
	list(const struct item *) items;
	list(struct pair) pairs;
};

/* What the documents of one policy share. */
struct documents {
	struct arena *tree, *texts;
	struct diags *diags;
	size_t weight;
};

/* Null, with an error, unless the source holds exactly one document that looks whole. */
const struct item *document_read(struct documents *documents, const struct source *source);
