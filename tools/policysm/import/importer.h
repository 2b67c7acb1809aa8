/* importer.h - the state and the steps of an import; private to this folder. */
#pragma once
#include "policy/keys.h"
#include "policysm/import/import.h"
#include "wire/units.h"

#include <inttypes.h>

enum verdict { TRANSLATED, DEFAULT, NOT_NEEDED, UNSUPPORTED, LOST /* unsupported, and in use */ };

/* A piece of a line, which knows where it stood. Its text is null once a line is used up. */
struct token {
	char *text;
	struct place at;
};

struct line {
	struct token body; /* never empty */
	const char *comment; /* may be empty */
};
typedef list(struct line) lines;

/* A multicast group's values, as wire codes. */
struct group_flags {
	uint64_t mtu, rate, sl, qkey, tclass, flow_label, scopes;
};

constexpr struct group_flags USUAL_FLAGS = { .mtu = 4, .rate = 3 };
constexpr uint32_t IPOIB_QKEY = 0x0B1B;

enum member_kind : uint8_t { NO_MEMBER, LIMITED, FULL, BOTH };
enum { ADAPTERS, SWITCHES, ROUTERS, KINDS };

/* One naming of a port, or of a kind of port. The last one wins. */
struct mention {
	uint64_t guid; /* 0 for the SM's own port */
	enum member_kind membership;
	uint16_t pkey;
	bool index0;
	size_t order;
	const char *comment;
};

struct old_group {
	struct gid mgid;
	struct group_flags flags;
	struct place at;
};

struct old_partition {
	const char *name; /* in the policy */
	struct place at;
	uint16_t pkey;
	bool ipoib, index0;
	struct group_flags broadcast;
	uint8_t path_sl;
	struct mention kinds[KINDS];
	vec(struct mention) ports;
	vec(struct old_group) groups;
};

struct import {
	struct diags *diags;
	struct arena arena;
	bool accept_losses;
	json_t *verdicts;
	json_t *policy; /* a tree whose strings are YAML as it is to be printed */
	json_t *names; /* those that the policy has taken */

	struct token named[IMPORT_FILES]; /* by the config */
	bool qos, allow_both;
	unsigned lmc;

	struct old_partition **partitions; /* by P_Key */
	json_t *pkeys; /* by OpenSM's name, and by # and that name in lower case */
	struct mention kind_claims[KINDS]; /* the last with indx0, in any partition */
	unsigned default_sl; /* of the default class */
};

/* The steps, in their order. */
void import_options(struct import *import, lines config, bool has_qos_policy);
void read_partitions(struct import *import, lines file);
void settle_index0(struct import *import);
void import_qos(struct import *import, lines file);
void write_partitions(struct import *import);
void import_lids(struct import *import, lines file);
void import_names(struct import *import, lines file);
void feed_starved_lanes(struct import *import);

/* The SL that a partition's broadcast group has, or would have. */
unsigned partition_sl(const struct old_partition *partition);
/* Adds selectors for all the members of a partition, of whatever membership. */
void add_members(const struct old_partition *partition, json_t *selectors);
bool has_two_full_members(const struct old_partition *partition);
/* Null if OpenSM finds none by that name. */
struct old_partition *partition_named(struct import *import, struct token name);

/* Reading: tokens.c. */
lines read_lines(struct import *import, const struct source *source);
/* Cuts the trimmed text before the first of `separators` off `rest`. */
struct token next_token(struct token *rest, const char *separators);
/* Takes off a pair of quotes around the text, if it has one. */
struct token unquoted(struct token token);
char *lower_case(struct import *import, const char *text);
/* By C's rules, so that a leading zero means octal. */
[[nodiscard]] bool c_number(const char *text, uint64_t *value);
/* The same, for a number from `least` to `most`; reports any other. */
bool read_number(struct import *import, struct token token, const char *what, uint64_t least, uint64_t most,
		 uint64_t *value);
/* Whether the token is `word`, or with `abbreviated` a start of it. Another letter case passes with a warning. */
bool token_is(struct import *import, struct token token, const char *word, bool abbreviated);
/* The token in lower case, with that warning if it was not. */
char *keyword(struct import *import, struct token token);
/* A file that OpenSM would reject. */
[[gnu::format(printf, 4, 5)]] void refuse(struct import *import, struct place at, const char *fix, const char *format,
					  ...);
[[gnu::format(printf, 5, 6)]] void judge(struct import *import, struct place at, const char *key, enum verdict verdict,
					 const char *format, ...);

/* Writing: output.c. Paths have dots, and lead through mappings that are made as needed. */
void put(json_t *map, const char *path, json_t *value);
json_t *get(const json_t *map, const char *path);
void append(json_t *map, const char *path, json_t *value);
json_t *quoted(const char *text);
json_t *guid_text(uint64_t first, uint64_t last);
/* A value, or a wire code, in the words of the key at this path. */
json_t *spelt(const char *path, uint64_t value);
/* A name that is valid in `section` of a policy, unused there, and like `wanted`. */
const char *claim_name(struct import *import, const char *section, const char *wanted);
void print_yaml(const json_t *policy, FILE *out);
