/* Reads partitions.conf: [name][=pkey][,flag[=value]]... : [member[=membership], ...] ; */
#include "policysm/import/importer.h"
#include "wire/mgid.h"

#include <byteswap.h>
#include <ctype.h>

/* A rule, from its header to its semicolon. */
struct rule {
	struct old_partition *partition; /* null after a bad header, whose members are then skipped */
	struct group_flags flags;
	enum member_kind membership;
	bool open, ipoib, index0;
};

struct reader {
	struct import *import;
	struct rule rule;
	json_t *groups; /* the MGIDs so far */
	size_t mentions;
	uint16_t last_free_pkey;
};

static bool read_group_flag(struct import *import, struct token name, struct token value, struct group_flags *flags)
{
	uint64_t scope = 0, number;
	const struct {
		const char *name;
		uint64_t least, most, *value;
		bool checked; /* by OpenSM, which then skips a bad value, as it does a missing one */
	} rows[] = {
		{ "mtu", 1, MTU_MAX, &flags->mtu, false },
		{ "rate", RATE_SLOWEST, RATE_FASTEST, &flags->rate, false },
		{ "scope", 1, 15, &scope, true },
		{ "Q_Key", 0, UINT32_MAX, &flags->qkey, false },
		{ "TClass", 0, UINT8_MAX, &flags->tclass, false },
		{ "sl", 0, 15, &flags->sl, true },
		{ "FlowLabel", 0, 0xFFFFF, &flags->flow_label, true },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		if (!token_is(import, name, rows[i].name, true))
			continue;
		bool sound = c_number(value.text, &number) && number >= rows[i].least && number <= rows[i].most;
		if (!sound && (rows[i].checked || !*value.text))
			judge(import, name.at, rows[i].name, LOST,
			      "it needs a number from %" PRIu64 " to %" PRIu64 ", so as in OpenSM it is left out",
			      rows[i].least, rows[i].most);
		else
			read_number(import, value, rows[i].name, rows[i].least, rows[i].most, rows[i].value);
		flags->scopes |= scope ? 1U << scope : 0;
		return true;
	}
	return false;
}

static enum member_kind read_membership(struct import *import, struct token word)
{
	if (!*word.text || token_is(import, word, "full", true))
		return FULL;
	if (token_is(import, word, "both", true)) {
		if (!import->allow_both)
			diag_warning(import->diags, word.at, "both",
				     "both means full, since allow_both_pkeys is not TRUE");
		return import->allow_both ? BOTH : FULL;
	}
	if (!token_is(import, word, "limited", true))
		diag_warning(import->diags, word.at, "membership",
			     "this is no membership, so as in OpenSM it means limited");
	return LIMITED;
}

static void ignore_flag(struct import *import, struct token flag)
{
	if (*flag.text)
		judge(import, flag.at, label_format("flag %.20s", flag.text).text, UNSUPPORTED,
		      "OpenSM does not know it either, so it is left out");
}

static struct label caseless(struct import *import, const char *name)
{
	return label_format("#%s", lower_case(import, name));
}

/* OpenSM keeps 31 bytes of a name, and searches in order of the P_Key's low byte, then its high one. */
static void record_name(struct import *import, const char *given, uint16_t pkey)
{
	struct label name = *given ? label_format("%.31s", given) : label_format("%04x", pkey);
	uint16_t earlier = json_integer_value(json_object_get(import->pkeys, name.text));
	if (!earlier || bswap_16(pkey) < bswap_16(earlier))
		json_object_set_new_nocheck(import->pkeys, name.text, json_integer(pkey));
	json_object_set_new_nocheck(import->pkeys, caseless(import, given).text, json_integer(pkey));
}

struct old_partition *partition_named(struct import *import, struct token name)
{
	const json_t *pkey = json_object_get(import->pkeys, name.text),
		     *alike = json_object_get(import->pkeys, caseless(import, name.text).text);
	if (!pkey && alike) {
		diag_warning(
			import->diags, name.at, "other-name",
			"as in OpenSM, this does not name partition 0x%04llx: letter case counts, and so does a length over 31",
			json_integer_value(alike));
		diag_fix(import->diags, "if that one is meant, give its P_Key");
	}
	return import->partitions[json_integer_value(pkey)];
}

static struct old_partition *partition_for(struct import *import, uint16_t pkey, struct token name)
{
	if (import->partitions[pkey])
		return import->partitions[pkey];
	struct old_partition *partition = import->partitions[pkey] = arena_alloc(&import->arena, 1, sizeof *partition);
	*partition = (struct old_partition){ .at = name.at, .pkey = pkey, .broadcast = USUAL_FLAGS };
	partition->broadcast.qkey = IPOIB_QKEY;
	partition->name = claim_name(import, "partitions",
				     pkey == PKEY_DEFAULT ? "default"
				     : *name.text	  ? name.text
							  : label_format("pkey_%04x", pkey).text);
	record_name(import, name.text, pkey);
	return partition;
}

/* Without a P_Key, a rule is for the partition of its name, or takes the lowest free key. */
static struct old_partition *read_identity(struct reader *reader, struct token rest)
{
	struct import *import = reader->import;
	struct token name = next_token(&rest, "=");
	uint64_t pkey = 0;
	if (!rest.text && isdigit((unsigned char)*name.text)) {
		rest = name;
		name.text = "";
	}
	if (rest.text && !read_number(import, next_token(&rest, ""), "a P_Key", 0, UINT16_MAX, &pkey))
		return nullptr;
	struct old_partition *named = !(pkey &= PKEY_BASE) && *name.text ? partition_named(import, name) : nullptr;
	if (named)
		return named;
	while (!pkey && reader->last_free_pkey < PKEY_DEFAULT)
		pkey = import->partitions[++reader->last_free_pkey] ? 0 : reader->last_free_pkey;
	if (!pkey)
		refuse(import, name.at, "remove some partitions", "no P_Key is left");
	return pkey ? partition_for(import, pkey, name) : nullptr;
}

static void read_header(struct reader *reader, struct token header)
{
	struct import *import = reader->import;
	struct rule *rule = &reader->rule;
	struct place at = header.at;
	rule->partition = read_identity(reader, next_token(&header, ","));
	while (header.text) {
		struct token rest = next_token(&header, ","), flag = next_token(&rest, "=");
		bool has_value = rest.text;
		struct token value = next_token(&rest, "");
		if (read_group_flag(import, flag, value, &rule->flags))
			continue;
		if (token_is(import, flag, "ipoib", true))
			rule->ipoib = true;
		else if (token_is(import, flag, "defmember", true) && has_value)
			rule->membership = read_membership(import, value);
		else if (token_is(import, flag, "indx0", false))
			rule->index0 = true;
		else
			ignore_flag(import, flag);
	}
	struct old_partition *partition = rule->partition;
	if (!partition)
		return;
	if (rule->flags.sl && !import->qos) {
		diag_warning(import->diags, at, "qos-off",
			     "OpenSM makes this partition's SL 0 unless QoS is on, and so does the import");
		diag_fix(import->diags, "if OpenSM runs with QoS, give a --config that says qos TRUE");
		rule->flags.sl = 0;
	}
	partition->at = partition->at.source ? partition->at : at;
	partition->path_sl = rule->flags.sl;
	if (rule->ipoib && !partition->ipoib) {
		partition->ipoib = true;
		partition->broadcast = rule->flags;
		partition->broadcast.qkey = rule->flags.qkey ?: IPOIB_QKEY;
	}
	judge(import, at, partition->name, TRANSLATED, "partitions");
}

/* The first definition of a group wins. */
static void add_group(struct reader *reader, const struct old_group *group)
{
	struct old_partition *partition = reader->rule.partition;
	struct label mgid = gid_label(group->mgid),
		     key = label_format("%s %x", mgid.text, mgid_is_ipoib(group->mgid) ? partition->pkey : 0);
	if (json_object_get(reader->groups, key.text))
		judge(reader->import, group->at, mgid.text, NOT_NEEDED, "the group is already defined");
	else
		vec_push(&partition->groups, *group);
	json_object_set_new(reader->groups, key.text, json_true());
}

/* It takes the rest of its line, and the rule's flags other than TClass. */
static void read_group(struct reader *reader, struct token address, struct token rest)
{
	struct import *import = reader->import;
	struct old_partition *partition = reader->rule.partition;
	struct old_group group = { .flags = reader->rule.flags, .at = address.at };
	group.flags.tclass = 0;
	if (!gid_parse(address.text, &group.mgid) || group.mgid.bytes[0] != 0xFF) {
		refuse(import, address.at, "write it as in mgid=ff12:401b::1", "this is not a multicast GID");
		return;
	}
	while (rest.text) {
		struct token pair = next_token(&rest, ","), flag = next_token(&pair, "=");
		if (!read_group_flag(import, flag, next_token(&pair, ""), &group.flags))
			ignore_flag(import, flag);
	}
	if (mgid_is_ipoib(group.mgid)) {
		uint16_t pkey = gid_prefix(group.mgid) >> 16;
		if (!partition->ipoib || (pkey && pkey != (partition->pkey | PKEY_FULL)) ||
		    group.flags.mtu != reader->rule.flags.mtu || group.flags.rate != reader->rule.flags.rate) {
			judge(import, group.at, address.text, NOT_NEEDED,
			      "OpenSM too skips an IP group with no broadcast group of its P_Key, MTU and rate");
			return;
		}
		group.mgid.bytes[4] = group.mgid.bytes[5] = 0;
		group.flags.qkey = group.flags.qkey ?: IPOIB_QKEY;
	}
	for (unsigned scope = 0; scope < 16; scope++) {
		group.mgid.bytes[1] = (group.mgid.bytes[1] & 0xF0) | scope;
		if (group.flags.scopes ? group.flags.scopes >> scope & 1 : scope == 2)
			add_group(reader, &group);
	}
}

/* In the wrong letter case, one or two letters are too few to tell a keyword from a name. */
static bool is_keyword(struct import *import, struct token name, const char *word)
{
	size_t length = strlen(name.text);
	return (length > 2 || strncmp(name.text, word, length) == 0) && token_is(import, name, word, true);
}

static void read_member(struct reader *reader, struct token name, struct token rest, const char *comment)
{
	static const char *const kinds[KINDS] = { "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS" };
	struct import *import = reader->import;
	struct old_partition *partition = reader->rule.partition;
	if (!*name.text || is_keyword(import, name, "NONE"))
		return;
	struct mention mention = {
		.pkey = partition->pkey, .index0 = reader->rule.index0, .order = ++reader->mentions, .comment = comment
	};
	bool all = is_keyword(import, name, "ALL");
	size_t kind = 0;
	while (!all && kind < KINDS && !is_keyword(import, name, kinds[kind]))
		kind++;
	if (kind == KINDS && is_keyword(import, name, "ALL_VCAS")) {
		judge(import, name.at, label_format("ALL_VCAS in %s", partition->name).text, LOST,
		      "virtual ports are not supported, so it adds no member");
		return;
	}
	if (kind == KINDS && !is_keyword(import, name, "SELF") &&
	    (!c_number(name.text, &mention.guid) || !mention.guid)) {
		refuse(import, name.at,
		       "a member is 0xPORT_GUID, ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF; a rule ends with ;",
		       "this is not a member; OpenSM would ignore the whole file, and leave the fabric open");
		return;
	}
	mention.membership = rest.text ? read_membership(import, next_token(&rest, "")) : reader->rule.membership;
	if (kind == KINDS)
		vec_push(&partition->ports, mention);
	for (; kind < KINDS; kind += all ? 1 : KINDS) {
		partition->kinds[kind] = mention;
		if (mention.index0)
			import->kind_claims[kind] = mention;
	}
}

/* Among members, only an MGID has colons. Any other is the next rule's, whose name may well pass for a member. */
static void check_ended(struct reader *reader, struct token members)
{
	const char *colon = strchr(members.text, ':'), *mgid = strcasestr(members.text, "mgid");
	if (!colon || (mgid && mgid < colon && strchr(" \t=", mgid[strlen("mgid")])))
		return;
	refuse(reader->import, members.at, "end the rule before this one with ; and write a GUID as 0xPORT_GUID",
	       "there is a colon among the members of \"%s\", so its semicolon may be missing",
	       reader->rule.partition->name);
	reader->rule.partition = nullptr;
}

/* The part of a line up to a semicolon. */
static void read_part(struct reader *reader, struct token part, const char *comment)
{
	if (!reader->rule.open && *part.text) {
		reader->rule = (struct rule){ .open = true, .flags = USUAL_FLAGS, .membership = LIMITED };
		struct token header = next_token(&part, ":");
		if (part.text)
			read_header(reader, header);
		else
			refuse(reader->import, header.at,
			       "write NAME=PKEY, FLAGS : MEMBERS ; with all up to the colon on one line",
			       "this rule has no colon; OpenSM would ignore the whole file, and leave the fabric open");
		comment = "";
	}
	if (part.text && reader->rule.partition)
		check_ended(reader, part);
	for (bool first = true; part.text && reader->rule.partition; first = false) {
		struct token rest = next_token(&part, ","), name = next_token(&rest, "=");
		if (token_is(reader->import, name, "mgid", false)) {
			read_group(reader, next_token(&rest, ""), part);
			return;
		}
		read_member(reader, name, rest, first && (!part.text || !*part.text) ? comment : "");
	}
}

static void read_line(struct reader *reader, const struct line *line)
{
	constexpr size_t LONGEST = 4094;
	struct import *import = reader->import;
	if (line->body.at.column + strlen(line->body.text) > LONGEST + 1) {
		diag_warning(import->diags, line->body.at, "long-line",
			     "OpenSM cuts this line after %zu bytes, even within a GUID; the import takes it whole",
			     LONGEST);
		diag_fix(import->diags, "check that the policy says what the fabric should do");
	}
	if (*line->body.text == ';' && reader->rule.open) {
		diag_warning(import->diags, line->body.at, "lone-semicolon",
			     "OpenSM misreads a semicolon that starts a line, and may have ignored the whole file");
		diag_fix(import->diags,
			 "if its log has a PARSE ERROR, the fabric is open now, and this policy will divide it");
	}
	for (struct token rest = line->body; rest.text;) {
		struct token part = next_token(&rest, ";");
		read_part(reader, part, line->comment);
		if (rest.text && !reader->rule.open)
			refuse(import, part.at, "remove it",
			       "this semicolon ends no rule; OpenSM would ignore the whole file, and leave the fabric open");
		if (rest.text)
			reader->rule = (struct rule){};
	}
}

void read_partitions(struct import *import, lines file)
{
	struct reader reader = { .import = import, .groups = json_object() };
	struct old_partition *open = partition_for(import, PKEY_DEFAULT, (struct token){ .text = "Default" });
	open->ipoib = !file.count;
	for (size_t kind = 0; kind < KINDS; kind++)
		open->kinds[kind].membership = file.count ? LIMITED : FULL;
	each (line, file)
		read_line(&reader, line);
	if (reader.rule.partition) {
		diag_warning(import->diags, file.at[file.count - 1].body.at, "truncated",
			     "the last rule has no semicolon; OpenSM takes it, but the file may be cut short");
		diag_fix(import->diags, "see that the file is whole, and end the rule with ;");
	}
	json_decref(reader.groups);
	/* OpenSM lets ALL=limited demote its own port, which then serves nobody. */
	vec_push(&open->ports, (struct mention){ .membership = MAX(FULL, open->kinds[ADAPTERS].membership),
						 .pkey = PKEY_DEFAULT,
						 .order = ++reader.mentions,
						 .comment = "" });
}
