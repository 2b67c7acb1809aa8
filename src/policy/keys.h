/*
 * keys.h - every key of a policy, described once.
 *
 * The loader, the JSON Schema and the manual's reference all come from these rows. To add a key, add a member to
 * policy.h and a row to keys.c, and run `make generate`.
 */
#pragma once
#include "policy/syntax.h"

enum key_type : uint8_t {
	/* Collections, which the files of a directory add to. */
	KEY_SECTION, /* fixed `keys` */
	KEY_ENTRIES, /* a list of structs that start with their place, each a section */
	KEY_NAMED, /* a mapping to structs that start with their name */
	KEY_BY_GUID, /* a mapping to structs that start with their GUID */

	/* These fill a struct setting. */
	KEY_NUMBER,
	KEY_HEX, /* a number that messages show in hex */
	KEY_PKEY,
	KEY_FLAG,
	KEY_CHOICE,
	KEY_RATE,
	KEY_TIME_CODE,
	KEY_DURATION, /* in multiples of `unit` microseconds */
	KEY_SUBNET_PREFIX,
	KEY_MASK, /* a list of choices, or a number up to `max` if that is set */

	KEY_TEXT,
	KEY_PATH,
	KEY_NUMBERS, /* struct ranges, like the next two */
	KEY_PKEYS,
	KEY_GUIDS,
	KEY_MGID,
	KEY_MGID_PREFIX, /* fills a whole multicast_rule's match */
	KEY_SL2VL,
	KEY_VLARB,
	KEY_CLASS,
	KEY_PARTITION,
	KEY_PARTITIONS,
	KEY_SELECTORS,
	KEY_PATTERN,
	KEY_PATTERNS,
	KEY_HOSTS,
	KEY_SWITCH,
	KEY_TYPES,
};

/* Tables end with {}. Offsets count from the struct that the enclosing row fills. */
struct key {
	const char *name;
	enum key_type type;
	size_t offset;
	const char *doc;
	const char *fallback; /* the default, as a policy would write it */
	uint64_t min, max, unit;
	const struct choice *choices;
	const struct key *keys; /* of a section or an entry */
	const struct key *value; /* what each name or GUID maps to */
	size_t size; /* of one struct in a collection */
	size_t given_offset, place_offset; /* if not 0: a bool to set, and a place to fill, when the key is there */
	bool required;
	bool repeatable; /* each file of a directory may give it */
	bool fixed; /* while the SM runs */
	bool membership; /* it says who is in a partition or a port group */
	bool everywhere; /* it is written to every port, or every switch */
};

/* The root fills a struct policy. */
extern const struct key policy_root;

/* In any letter case; null if there is none. */
const struct key *key_named(const struct key *keys, const char *name);
/* By a path that exists, without the names of entries: "sm.priority", "qos.classes.sl". */
const struct key *key_at(const char *path);

/* A setting as a policy would write it. */
struct label setting_label(const struct key *key, uint64_t value);
/* What its value must be, such as "a number from 0 to 15"; empty for a collection. */
struct label key_expected(const struct key *key);

/* A selector that is a mapping fills this, and one that is a word may be among `selector_words`. */
struct selector_parts {
	struct selector name, hosts, except;
	struct cabling cabled;
};

extern const struct key selector_root;
extern const struct choice selector_words[];
extern const struct choice flag_words[];
