#include "policysm/import/blocks.h"

#include <ctype.h>

static const char *const block_names[] = { "port-group", "qos-level", "qos-match-rule", "qos-ulps", "qos-setup" };
static const char *const field_names[] = {
	[PORT_GROUP] = " name use port-guid port-name partition pkey node-type ",
	[LEVEL] = " name use sl mtu-limit rate-limit packet-life pkey path-bits ",
	[MATCH_RULE] = " use source destination qos-class service-id pkey qos-level-name ",
};
static const char single_fields[] = " name use sl mtu-limit rate-limit packet-life qos-level-name ";

struct reader {
	struct import *import;
	field_vec fields;
	enum block_kind section, open; /* the plural, such as qos-levels, and the block in it */
	struct place section_at, open_at;
	json_t *given; /* the single fields of the open block */
};

/* To OpenSM the end of a line is only a space, but a remark goes on only with plain words. */
static bool continues(const char *field, const char *line, const char *next)
{
	char last = line[strlen(line) - 1];
	if (starts_with(field, "use") && strchr(" \t:", field[strlen("use")]))
		return !strpbrk(next, "0123456789:,-*");
	if (starts_with(next, "end-") || (isalpha((unsigned char)*next) && strchr(next, ':')))
		return false;
	return last == ',' || last == ':' || strchr(",-:", *next) || isdigit((unsigned char)*next);
}

/* Blanks what lies between two lines, but for their ends, by which tokens still know their places. */
static void join(struct token line, struct token next)
{
	char *gap = line.text + strlen(line.text);
	memset(gap, ' ', next.text - gap);
	size_t ends = next.at.line - line.at.line;
	memset(next.text - (next.at.column - 1) - ends, '\n', ends);
}

static void read_field(struct reader *reader, struct token rest)
{
	struct import *import = reader->import;
	enum block_kind kind = reader->open;
	struct field field = { .kind = kind, .name = next_token(&rest, ":") };
	struct label word = label_format(" %s ", field.name.text);
	if (kind == OUTSIDE || !rest.text || (kind != ULPS && !strcasestr(field_names[kind], word.text))) {
		refuse(import, field.name.at,
		       kind < ULPS ? label_format("write FIELD: VALUE, where FIELD is one of%s", field_names[kind]).text
		       : kind == ULPS ? "write ULP[, OPTION VALUES] : SL"
				      : "put it inside a block, such as qos-level ... end-qos-level",
		       "this line is not understood here; OpenSM would ignore the whole file");
		return;
	}
	field.value = next_token(&rest, "");
	if (!*field.value.text)
		refuse(import, field.name.at, "give it one, or remove it",
		       "this field has no value; OpenSM would ignore the whole file");
	if (kind != ULPS)
		field.name.text = keyword(import, field.name);
	if (kind != ULPS && strcasestr(single_fields, word.text)) {
		if (json_object_get(reader->given, field.name.text))
			refuse(import, field.name.at, "remove one of them",
			       "this block already has %s; OpenSM would ignore the whole file", field.name.text);
		json_object_set_new(reader->given, field.name.text, json_true());
	}
	vec_push(&reader->fields, field);
}

static void check_filled(struct reader *reader, enum block_kind kind, struct place opened)
{
	const struct field *last = reader->fields.count ? &reader->fields.at[reader->fields.count - 1] : nullptr;
	bool empty = !last || last->name.at.line <= opened.line;
	if (empty && (kind == PORT_GROUP || kind == ULPS))
		refuse(reader->import, opened, "remove it",
		       "this section is empty; OpenSM would ignore the whole file");
}

static void leave_section(struct reader *reader)
{
	if (reader->section != OUTSIDE)
		refuse(reader->import, reader->section_at,
		       label_format("add end-%ss", block_names[reader->section]).text,
		       "this section is never closed; OpenSM would ignore the whole file");
	reader->section = OUTSIDE;
}

static void open_block(struct reader *reader, enum block_kind kind, struct token line)
{
	if (kind >= ULPS)
		leave_section(reader);
	else if (reader->section != kind)
		refuse(reader->import, line.at,
		       label_format("put it between %ss and end-%ss", block_names[kind], block_names[kind]).text,
		       "this block is outside its section; OpenSM would ignore the whole file");
	reader->open = kind;
	reader->open_at = line.at;
	json_object_clear(reader->given);
	vec_push(&reader->fields, (struct field){ .kind = kind, .opens = true, .name = line });
}

/* False unless the line opens or closes what it may here. */
static bool read_bracket(struct reader *reader, struct token line)
{
	bool ends = starts_with(line.text, "end-");
	const char *word = line.text + (ends ? strlen("end-") : 0);
	enum block_kind kind = 0;
	while (kind < OUTSIDE && !starts_with(word, block_names[kind]))
		kind++;
	if (kind == OUTSIDE)
		return false;
	const char *tail = word + strlen(block_names[kind]);
	bool plural = kind < ULPS && strcasecmp(tail, "s") == 0 && reader->open == OUTSIDE;
	if (plural && !ends) {
		leave_section(reader);
		reader->section = kind;
		reader->section_at = line.at;
	} else if (plural && reader->section == kind) {
		check_filled(reader, kind, reader->section_at);
		reader->section = OUTSIDE;
	} else if (!*tail && !ends && reader->open == OUTSIDE) {
		open_block(reader, kind, line);
	} else if (!*tail && ends && reader->open == kind) {
		if (kind == ULPS)
			check_filled(reader, kind, reader->open_at);
		reader->open = OUTSIDE;
	} else {
		return false;
	}
	keyword(reader->import, line);
	return true;
}

field_vec read_blocks(struct import *import, lines file)
{
	struct reader reader = { .import = import, .section = OUTSIDE, .open = OUTSIDE, .given = json_object() };
	each (line, file) {
		struct token whole = line->body;
		if (read_bracket(&reader, whole) || reader.open == SETUP)
			continue;
		for (; line + 1 < file.at + file.count && continues(whole.text, line->body.text, line[1].body.text);
		     line++)
			join(line->body, line[1].body);
		read_field(&reader, whole);
	}
	if (reader.open != OUTSIDE)
		refuse(import, reader.open_at, label_format("add end-%s", block_names[reader.open]).text,
		       "this block is never closed");
	leave_section(&reader);
	json_decref(reader.given);
	return reader.fields;
}
