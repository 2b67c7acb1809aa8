#include "generate/generate.h"
#include "policy/bounds.h"

static struct label describe_type(const struct key *key)
{
	if (key->type == KEY_ENTRIES)
		return label_format("a list of entries");
	if (key->value && !key->value->keys)
		return label_format("%s: %s", key->type == KEY_NAMED ? "NAME" : "GUID", key_expected(key->value).text);
	return key_expected(key);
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
