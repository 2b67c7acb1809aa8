#include "generate/generate.h"
#include "policy/bounds.h"
#include "wire/units.h"

#include <inttypes.h>

static struct label describe_type(const struct key *key)
{
	static const char *const plain[KEY_TYPES] = {
		[KEY_ENTRIES] = "a list of entries",
		[KEY_PKEY] = "0x0001 to 0x7fff",
		[KEY_FLAG] = "true or false",
		[KEY_RATE] = "Gb/s, or a link such as 4xEDR",
		[KEY_SUBNET_PREFIX] = "64 bits, in hex or as \"fe80::\"",
		[KEY_TEXT] = "text",
		[KEY_PATH] = "a path",
		[KEY_PKEYS] = "P_Keys and ranges",
		[KEY_GUIDS] = "GUIDs and ranges",
		[KEY_MGID] = "an MGID",
		[KEY_MGID_PREFIX] = "an MGID, or a prefix such as \"ff12:401b::/32\"",
		[KEY_SL2VL] = "a list of 16 VLs",
		[KEY_VLARB] = "up to 64 entries \"VL:WEIGHT\", with weights in units of 64 bytes",
		[KEY_CLASS] = "the name of a class",
		[KEY_PARTITION] = "the name of a partition",
		[KEY_PARTITIONS] = "names of partitions",
		[KEY_SELECTORS] = "selectors",
		[KEY_PATTERN] = "a regular expression",
		[KEY_PATTERNS] = "regular expressions",
		[KEY_HOSTS] = "a Slurm host list, such as \"gpu[01-04,07],login1\"",
		[KEY_SWITCH] = "a GUID or a regular expression",
	};
	switch (key->type) {
	case KEY_NAMED:
	case KEY_BY_GUID:
		return key->value->keys ? (struct label){}
					: label_format("%s: %s", key->type == KEY_NAMED ? "NAME" : "GUID",
						       describe_type(key->value).text);
	case KEY_NUMBER:
		return key->min == key->max ? label_format("%" PRIu64, key->min)
					    : label_format("%" PRIu64 " to %" PRIu64, key->min, key->max);
	case KEY_NUMBERS:
		return key->max == UINT64_MAX
			       ? label_format("numbers and ranges")
			       : label_format("numbers and ranges, from %" PRIu64 " to %" PRIu64, key->min, key->max);
	case KEY_HEX:
		return label_format("0 to %#" PRIx64, key->max);
	case KEY_CHOICE:
		return label_format("one of %s", choices_label(key->choices, UINT64_MAX).text);
	case KEY_MASK:
		return key->max ? label_format("components, or a mask")
				: label_format("some of %s", choices_label(key->choices, UINT64_MAX).text);
	case KEY_TIME_CODE:
		return label_format("a duration up to %s%s", duration_label(time_of_code(key->max)).text,
				    key->choices ? ", or unlimited" : "");
	case KEY_DURATION:
		return label_format("%s to %s", duration_label(key->min * key->unit).text,
				    duration_label(key->max * key->unit).text);
	default:
		return label_format("%s", plain[key->type] ?: "");
	}
}

static void print_escaped(const char *text)
{
	for (; *text; text++) {
		const char *escape = *text == '\\' ? "\\e" : *text == '\'' ? "\\(aq" : *text == '-' ? "\\-" : nullptr;
		escape ? fputs(escape, stdout) : putchar(*text);
	}
}

/* A key that several sections share is described at the first of them. */
struct described {
	const struct key *key;
	struct label section;
};
static vec(struct described) described;

static const struct described *described_before(const struct key *key)
{
	each (earlier, described)
		if (strcmp(earlier->key->doc, key->doc) == 0 && !earlier->key->fallback == !key->fallback)
			return earlier;
	return nullptr;
}

static void print_key(const struct key *key, const char *path)
{
	struct label type = describe_type(key);
	printf(".TP\n\\fB%s%s\\fR%s", path, key->name, *type.text ? ": " : "");
	print_escaped(type.text);
	printf("\n\\&");
	print_escaped(key->doc);
	fputs(key->required ? " Required." : key->fixed ? " It cannot change while the SM runs." : "", stdout);
	if (key->fallback) {
		printf("\nDefault: ");
		print_escaped(key->fallback);
	}
	putchar('\n');
}

static void print_keys(const struct key *keys, const char *path)
{
	for (const struct key *key = keys; key->name; key++) {
		const struct described *earlier = described_before(key);
		if (earlier) {
			printf(".TP\n\\fB%s\\fR{%s", path, key->name);
			while (key[1].name && described_before(&key[1]))
				printf(", %s", (++key)->name);
			printf("}\nAs under \\fB%.*s\\fR.\n", (int)strlen(earlier->section.text) - 1,
			       earlier->section.text);
			continue;
		}
		vec_push(&described, (struct described){ key, label_format("%s", path) });
		if (keys == policy_root.keys)
			printf(".SS %s\n", key->name);
		print_key(key, path);
		const struct key *inner = key->value ? key->value->keys : key->keys;
		const char *step = key->type == KEY_ENTRIES ? "[]" : key->value ? ".NAME" : "";
		if (inner)
			print_keys(inner, label_format("%s%s%s.", path, key->name, step).text);
	}
}

static void print_limits()
{
	static const struct {
		size_t value;
		const char *what;
	} limits[] = {
		{ POLICY_MAX_BYTES, "bytes, in all files together" },
		{ POLICY_MAX_FILES, "files" },
		{ POLICY_MAX_DEPTH, "levels of YAML, and of port groups within port groups" },
		{ POLICY_MAX_VALUES, "values, with aliases expanded" },
		{ POLICY_MAX_NAME, "characters in a name" },
		{ POLICY_MAX_HOSTS, "host names, with all host lists expanded" },
		{ POLICY_MAX_PATTERNS, "regular expressions" },
		{ POLICY_MAX_PATTERN_STEPS, "steps to match one expression against one name" },
		{ POLICY_MAX_GLOB_TESTS, "tests of a glob against the name of a port group" },
		{ POLICY_MAX_PEERS, "GUIDs and ranges under sm.peers" },
		{ DIAG_LIMIT, "errors shown in one run, and as many warnings; the rest are counted" },
	};
	for (size_t i = 0; i < countof(limits); i++)
		printf(".TP 10\n%zu\n%s\n", limits[i].value, limits[i].what);
}

static void print_part(const char *name)
{
	if (strcmp(name, "keys") == 0)
		print_keys(policy_root.keys, "");
	else if (strcmp(name, "selectors") == 0)
		print_keys(selector_root.keys, "");
	else if (strcmp(name, "components") == 0)
		printf("%s.\n", choices_label(components, UINT64_MAX).text);
	else
		print_limits();
}

void print_manual(FILE *page)
{
	static const char BEGIN[] = ".\\\" BEGIN generated ", END[] = ".\\\" END generated";
	char *line = nullptr;
	size_t room = 0;
	for (bool generated = false; getline(&line, &room, page) > 0;) {
		generated &= !starts_with(line, END);
		if (!generated)
			fputs(line, stdout);
		if (starts_with(line, BEGIN)) {
			print_part(trim(line + strlen(BEGIN)));
			generated = true;
		}
	}
	free(line);
	vec_free(&described);
}
