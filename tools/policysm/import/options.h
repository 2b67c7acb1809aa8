/* options.h - opensm.conf, between the files that translate its keys. */
#pragma once
#include "policysm/import/importer.h"

struct option_line {
	struct token key, value;
	bool judged;
};

struct options {
	struct import *import;
	vec(struct option_line) lines;
	json_t *latest; /* the index of each key's last line, which is the one that counts */
};

/* A key's line, which the caller must judge; or null if the key is absent or unset. */
struct option_line *take_option(struct options *options, const char *key);
/* Judges a line. */
#define judge_option(options, line, ...) judge((options)->import, (line)->key.at, (line)->key.text, __VA_ARGS__)
/* For a value that makes no sense, where OpenSM would use its default. */
void judge_unreadable(struct options *options, const struct option_line *line);

/* tables.c: the qos_* keys. */
bool has_qos_tables(struct options *options);
void import_tables(struct options *options);
/* leftovers.c: a key that has no counterpart in a policy. */
void judge_leftover(struct options *options, const struct option_line *line);
