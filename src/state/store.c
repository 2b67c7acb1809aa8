/* The bodies of the state files, which docs/state.md describes. */
#include "state/store.h"

#include "state/sealed.h"

#include <errno.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <sys/stat.h>

constexpr size_t MOST_FIELDS = 6;

/* A body being written. */
struct body {
	char *text;
	size_t length;
	FILE *out;
};

static FILE *body_open(struct body *body)
{
	return body->out = text_stream(&body->text, &body->length);
}

static int body_save(struct body *body, const char *directory, const char *name)
{
	int error = fclose(body->out) ? errno : sealed_save(directory, name, body->text, body->length);
	free(body->text);
	return error;
}

/* A line is a word, some numbers in hex, and perhaps a text, with one space between each two. */
struct line {
	uint64_t fields[MOST_FIELDS];
	const char *text;
	size_t length;
};

/* Takes the next line if it has this word, and a number within each of the limits, which end with a 0. */
static bool take_line(const char **cursor, const char *word, const uint64_t *limits, struct line *line)
{
	const char *next = *cursor;
	if (strncmp(next, word, strlen(word)) != 0)
		return false;
	next += strlen(word);
	for (size_t i = 0; limits[i]; i++) {
		size_t digits = *next == ' ' ? hex_length(++next) : 0;
		if (!digits || digits > 16 || (line->fields[i] = strtoull(next, nullptr, 16)) > limits[i])
			return false;
		next += digits;
	}
	if (*next != ' ' && *next != '\n')
		return false;
	line->text = next + (*next == ' ');
	line->length = strcspn(line->text, "\n");
	if (!line->text[line->length])
		return false;
	*cursor = line->text + line->length + 1;
	return true;
}

#define LIMITS(...) ((const uint64_t[]){ __VA_ARGS__, 0 })
constexpr uint64_t ANY = UINT64_MAX;

static bool read_ledger(const char *body, size_t length, void *target)
{
	struct ledger *ledger = ledger_new();
	const char *cursor = body;
	struct line line;
	const uint64_t *field = line.fields;
	if (take_line(&cursor, "flags", LIMITS(1, 1), &line)) {
		ledger->named = field[0];
		ledger->keeps_found_keys = field[1];
	}
	while (take_line(&cursor, "port", LIMITS(ANY, LID_MAX, ANY, UINT8_MAX), &line)) {
		struct ledger_port *port = roster_entry(&ledger->ports, field[0]);
		port->lid = field[1];
		port->seat_guid = field[2];
		port->seat_port = field[3];
		text_clean(port->name, line.text, MIN(line.length, DESCRIPTION_SIZE));
	}
	while (take_line(&cursor, "group", LIMITS(ANY, ANY, MLID_MAX), &line) && field[2] >= MLID_FIRST)
		vec_push(&ledger->groups, (struct ledger_group){ gid_make(field[0], field[1]), field[2] });
	while (take_line(&cursor, "disabled", LIMITS(ANY, UINT8_MAX), &line))
		vec_push(&ledger->disabled, (struct ledger_link){ field[0], field[1] });
	while (take_line(&cursor, "cut", LIMITS(ANY, UINT8_MAX, ANY, UINT8_MAX, NODE_ROUTER, 1), &line) && field[4]) {
		struct ledger_cable cable = { field[0], field[2], field[1], field[3], field[4], field[5], "" };
		text_clean(cable.far_name, line.text, MIN(line.length, DESCRIPTION_SIZE));
		vec_push(&ledger->cut, cable);
	}
	if (cursor != body + length) {
		ledger_free(ledger);
		return false;
	}
	*(struct ledger **)target = ledger;
	return true;
}

struct ledger *store_load_ledger(const char *directory, struct diags *diags)
{
	struct ledger *ledger;
	if (sealed_load(directory, "ledger", read_ledger, &ledger, diags))
		return ledger;
	ledger = ledger_new();
	if (sealed_existed(directory, "ledger") || sealed_existed(directory, "policy")) {
		ledger->named = ledger->dirty = true;
		diag_warning(
			diags, (struct place){}, "ledger-lost",
			"the pinned names in %s are lost; a name keeps a tenant's key that its port holds, and gains none until accepted",
			directory);
	}
	return ledger;
}

/* Ports are many, so they are copied as they are and put into words later, beside the engine. */
struct ledger_copy {
	struct ledger ledger; /* with no index */
	struct arena arena;
};

#define copy_list(arena, v) ((v).at = arena_copy(arena, (v).at, (v).count, sizeof *(v).at))

struct ledger_copy *store_copy_ledger(const struct ledger *ledger)
{
	struct ledger_copy *copy = xcalloc(1, sizeof *copy);
	copy->ledger = *ledger;
	copy_list(&copy->arena, copy->ledger.ports);
	copy_list(&copy->arena, copy->ledger.groups);
	copy_list(&copy->arena, copy->ledger.disabled);
	copy_list(&copy->arena, copy->ledger.cut);
	return copy;
}

int store_save_ledger(const char *directory, struct ledger_copy *copy)
{
	const struct ledger *ledger = &copy->ledger;
	struct body body;
	FILE *out = body_open(&body);
	fprintf(out, "flags %d %d\n", ledger->named, ledger->keeps_found_keys);
	each (port, ledger->ports)
		fprintf(out, "port %016" PRIx64 " %x %016" PRIx64 " %x%s%s\n", port->guid, port->lid, port->seat_guid,
			port->seat_port, *port->name ? " " : "", port->name);
	each (group, ledger->groups)
		fprintf(out, "group %016" PRIx64 " %016" PRIx64 " %x\n", gid_prefix(group->mgid), gid_guid(group->mgid),
			group->mlid);
	each (link, ledger->disabled)
		fprintf(out, "disabled %016" PRIx64 " %x\n", link->guid, link->port);
	each (cable, ledger->cut)
		fprintf(out, "cut %016" PRIx64 " %x %016" PRIx64 " %x %x %x %s\n", cable->guid, cable->port,
			cable->far_guid, cable->far_port, cable->far_type, cable->far_is_aggregation, cable->far_name);
	arena_free(&copy->arena);
	free(copy);
	return body_save(&body, directory, "ledger");
}

static bool read_keyring(const char *body, size_t length, void *target)
{
	struct keyring ring = {};
	const char *cursor = body;
	struct line line;
	while (ring.count < KEY_HISTORY && take_line(&cursor, "keys", LIMITS(ANY, ANY, ANY), &line)) {
		struct keys *keys = &ring.at[ring.count++];
		*keys = (struct keys){ line.length, {}, line.fields[0], line.fields[1], line.fields[2] };
		struct base16_decode_ctx decoder;
		size_t decoded = 0;
		base16_decode_init(&decoder);
		if (line.length && (line.length != 2 * sizeof keys->seed ||
				    !base16_decode_update(&decoder, &decoded, keys->seed, line.length, line.text) ||
				    decoded != sizeof keys->seed))
			return false;
	}
	if (cursor == body + length)
		*(struct keyring *)target = ring;
	return cursor == body + length;
}

void store_load_keyring(const char *directory, struct keyring *ring, struct diags *diags)
{
	*ring = (struct keyring){};
	sealed_load(directory, "keys", read_keyring, ring, diags);
}

int store_save_keyring(const char *directory, const struct keyring *ring)
{
	struct body body;
	FILE *out = body_open(&body);
	for (const struct keys *keys = ring->at; keys < ring->at + ring->count; keys++) {
		char seed[2 * sizeof keys->seed + 2] = " ";
		base16_encode_update(seed + 1, sizeof keys->seed, keys->seed);
		fprintf(out, "keys %016" PRIx64 " %016" PRIx64 " %016" PRIx64 "%s\n", keys->m_key, keys->sm_key,
			keys->sa_key, keys->m_key_per_port ? seed : "");
	}
	return body_save(&body, directory, "keys");
}

static bool read_policy(const char *body, size_t length, void *target)
{
	struct arena arena = {};
	scoped vec(struct source) sources = {};
	const char *cursor = body, *end = body + length;
	struct line line;
	bool built_in = take_line(&cursor, "built-in", LIMITS(0), &line);
	while (take_line(&cursor, "file", LIMITS(UINT32_MAX, UINT32_MAX), &line) &&
	       line.fields[0] + line.fields[1] + 2 <= (size_t)(end - cursor)) {
		char *name = arena_copy(&arena, cursor, line.fields[0] + line.fields[1] + 2, 1);
		char *text = name + line.fields[0] + 1;
		text[-1] = text[line.fields[1]] = '\0';
		vec_push(&sources, (struct source){ .name = name, .text = text, .length = line.fields[1] });
		cursor += line.fields[0] + line.fields[1] + 2;
	}
	struct diags diags = {};
	struct policy *policy =
		cursor == end && sources.count ? policy_parse(sources.at, sources.count, &diags) : nullptr;
	if (policy)
		policy->built_in = built_in;
	diags_free(&diags);
	arena_free(&arena);
	*(struct policy **)target = policy;
	return policy;
}

struct policy *store_load_policy(const char *directory, bool *existed, struct diags *diags)
{
	struct policy *policy = nullptr;
	*existed = sealed_existed(directory, "policy");
	sealed_load(directory, "policy", read_policy, &policy, diags);
	return policy;
}

int store_save_policy(const char *directory, const struct policy *policy)
{
	struct body body;
	FILE *out = body_open(&body);
	fputs(policy->built_in ? "built-in\n" : "", out);
	each (source, policy->sources) {
		fprintf(out, "file %zx %zx\n%s\n", strlen(source->name), source->length, source->name);
		fwrite(source->text, 1, source->length, out);
		fputc('\n', out);
	}
	int error = body_save(&body, directory, "policy");
	if (error)
		sealed_withdraw(directory, "policy");
	return error;
}

int store_prepare(const char *directory)
{
	scoped char *path = text_format("%s/", directory);
	int error = 0;
	for (char *slash = path; !error && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(path, slash[1] ? 0755 : 0700) && errno != EEXIST)
			error = errno;
	}
	struct stat status;
	if (!error && stat(path, &status))
		error = errno;
	/* From now on a ledger that is missing has been lost. If this fails, so will the saves that are reported. */
	if (!error && !sealed_existed(directory, "ledger") && !sealed_existed(directory, "policy"))
		(void)sealed_save(directory, "ledger", "", 0);
	return error;
}
