/*
 * loader.h - the steps of loading a policy; private to this folder.
 *
 *   document.c   YAML to trees
 *   decode.c     trees to structs, as keys.c directs; values.c reads the leaves, with settings.c and selectors.c
 *   resolve.c    names to pointers, and what the policy implies
 *   checks.c     rules that span keys; tenants.c has those of tenants
 *   sieve.c      indexes the rules of a policy that has no error
 *
 * compare.c reads two loaded policies by the same keys, and spell.c turns their values back into words.
 *
 * Each step reports what is wrong and goes on, leaving the value out, so the later ones must allow for gaps.
 */
#pragma once
#include "base/guess.h"
#include "policy/bounds.h"
#include "policy/document.h"
#include "policy/keys.h"

/* A use of a name, to be looked up when all are known. */
struct reference {
	enum key_type type; /* KEY_CLASS, KEY_PARTITION, or KEY_SELECTORS for port groups */
	const char *name;
	struct place at;
	void *target; /* the pointer to set, or the selector */
};

struct loader {
	struct policy *policy;
	struct diags *diags;
	struct arena scratch;
	vec(struct reference) references;
	size_t hosts, patterns; /* against their limits */
	bool doubted; /* a warning has been given about the selector that is being read */
	bool incomplete; /* a file could not be read, so what is missing may be in it */
};

typedef vec(const struct item *) items;

/* Any list(T). */
struct collection {
	char *at;
	size_t count;
};

/* Fills `target` from the value of a key that is no collection, and reports what is wrong. */
void read_value(struct loader *loader, const struct key *key, const struct item *item, void *target);
/* The same for one type. False leaves it to the caller to report that the value is not what key_expected says. */
typedef bool value_reader(struct loader *loader, const struct key *key, const struct item *item, void *target);
value_reader read_setting, read_selectors, read_pattern, read_hosts, read_switch;

/* The bytes that one entry takes, or 0 if the key's value is no list. */
size_t key_entry_size(const struct key *key);
/* The reverse of read_value: the value as a policy would write it, or null if there is none. */
[[nodiscard]] json_t *spell_value(const struct key *key, const void *value);

/* Fills a section from what each file says of it. */
void decode_section(struct loader *loader, const struct key *section, const struct item *const *maps, size_t count,
		    void *base);
void resolve_names(struct loader *loader);
void check_policy(struct loader *loader);
void check_tenants(struct loader *loader);

/* Reports "KEY must be EXPECTED, not ITEM". */
void report_value(struct loader *loader, const struct key *key, const struct item *item, const char *expected);
/* Reports that `what`, which is at `at`, was given before. */
void report_repeat(struct loader *loader, const char *what, struct place at, struct place before);
/* Gives the latest diagnostic the fix "did you mean", if there is a guess. */
bool suggest(struct loader *loader, const struct guess *guess);
/* The values of a list, to be freed: inner lists are opened, and a lone value is one. */
[[nodiscard]] items split_list(struct loader *loader, const struct item *item, bool at_commas);
/* Reads a GUID or a range of them, and reports what is wrong. */
bool read_guid_range(struct loader *loader, const struct item *item, struct range *range);
/* Whether a word is, or is a poor try at, a GUID or a range of them. */
bool looks_like_guid(const char *text);
/* "FILE:LINE". */
struct label place_label(struct place at);
void patterns_free(struct pattern *patterns);

/* Moves a vec into a list that the policy owns. */
#define keep(loader, list, vec) \
	((list)->at = arena_copy(&(loader)->policy->arena, (vec)->at, (vec)->count, sizeof *(vec)->at), \
	 (list)->count = (vec)->count, vec_free(vec))
