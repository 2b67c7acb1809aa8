/* blocks.h - the syntax of qos-policy.conf. A block is a run of fields, of which the first opens it. */
#pragma once
#include "policysm/import/importer.h"

enum block_kind { PORT_GROUP, LEVEL, MATCH_RULE, ULPS, SETUP, OUTSIDE };

struct field {
	enum block_kind kind;
	bool opens; /* the block's own first line */
	struct token name, value;
};
typedef vec(struct field) field_vec;

/* Refuses what is not well formed. It changes the lines' text, and the caller frees the result. */
field_vec read_blocks(struct import *import, lines file);
