/* Reads partitions.conf: [name][=pkey][,flag[=value]]... : [member[=membership], ...] ; */
#include "policysm/import/importer.h"
#include "wire/mgid.h"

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
	uint64_t scope = 0;
	const struct {
		const char *name;
		uint64_t least, most, *value;
	} rows[] = {
		{ "mtu", 1, MTU_MAX, &flags->mtu },
		{ "rate", RATE_SLOWEST, RATE_FASTEST, &flags->rate },
		{ "scope", 1, 15, &scope },
		{ "Q_Key", 0, UINT32_MAX, &flags->qkey },
		{ "TClass", 0, UINT8_MAX, &flags->tclass },
		{ "sl", 0, 15, &flags->sl },
		{ "FlowLabel", 0, 0xFFFFF, &flags->flow_label },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		if (token_is(import, name, rows[i].name, true)) {
			read_number(import, value, rows[i].name, rows[i].least, rows[i].most, rows[i].value);
			flags->scopes |= scope ? 1U << scope : 0;
			return true;
		}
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
	if (!json_object_get(import->pkeys, name.text))
		json_object_set_new_nocheck(import->pkeys, name.text, json_integer(pkey));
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
	if (!(pkey &= PKEY_BASE) && *name.text)
		pkey = json_integer_value(json_object_get(import->pkeys, name.text));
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
		struct token rest = next_token(&header, ","), flag = next_token(&rest, "="),
			     value = next_token(&rest, "");
		if (read_group_flag(import, flag, value, &rule->flags))
			continue;
		if (token_is(import, flag, "ipoib", true))
			rule->ipoib = true;
		else if (token_is(import, flag, "defmember", true) && *value.text)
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

static void read_member(struct reader *reader, struct token name, struct token rest, const char *comment)
{
	static const char *const kinds[KINDS] = { "ALL_CAS", "ALL_SWITCHES", "ALL_ROUTERS" };
	struct import *import = reader->import;
	struct old_partition *partition = reader->rule.partition;
	if (!*name.text || token_is(import, name, "NONE", true))
		return;
	struct mention mention = { .index0 = reader->rule.index0, .order = ++reader->mentions, .comment = comment };
	bool all = token_is(import, name, "ALL", true);
	size_t kind = 0;
	while (!all && kind < KINDS && !token_is(import, name, kinds[kind], true))
		kind++;
	if (kind == KINDS && !token_is(import, name, "SELF", true) &&
	    (!c_number(name.text, &mention.guid) || !mention.guid)) {
		refuse(import, name.at,
		       "a member is 0xPORT_GUID, ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF; a rule ends with ;",
		       "this is not a member; OpenSM would ignore the whole file, and leave the fabric open");
		return;
	}
	mention.membership = rest.text ? read_membership(import, next_token(&rest, "")) : reader->rule.membership;
	if (kind == KINDS)
		vec_push(&partition->ports, mention);
	for (; kind < KINDS; kind += all ? 1 : KINDS)
		partition->kinds[kind] = mention;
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
	for (bool first = true; part.text && reader->rule.partition; first = false) {
		struct token rest = next_token(&part, ","), name = next_token(&rest, "=");
		if (token_is(reader->import, name, "mgid", false)) {
			read_group(reader, next_token(&rest, ""), part);
			return;
		}
		read_member(reader, name, rest, first && (!part.text || !*part.text) ? comment : "");
	}
}

void read_partitions(struct import *import, lines file)
{
	struct reader reader = { .import = import, .groups = json_object() };
	struct old_partition *open = partition_for(import, PKEY_DEFAULT, (struct token){ .text = "Default" });
	open->ipoib = !file.count;
	for (size_t kind = 0; kind < KINDS; kind++)
		open->kinds[kind].membership = file.count ? LIMITED : FULL;
	each (line, file) {
		for (struct token rest = line->body; rest.text;) {
			read_part(&reader, next_token(&rest, ";"), line->comment);
			if (rest.text)
				reader.rule = (struct rule){};
		}
	}
	if (reader.rule.partition) {
		diag_warning(import->diags, file.at[file.count - 1].body.at, "truncated",
			     "the last rule has no semicolon; OpenSM takes it, but the file may be cut short");
		diag_fix(import->diags, "see that the file is whole, and end the rule with ;");
	}
	json_decref(reader.groups);
	/* OpenSM lets ALL=limited demote its own port, which then serves nobody. */
	vec_push(&open->ports, (struct mention){ .membership = MAX(FULL, open->kinds[ADAPTERS].membership),
						 .index0 = open->kinds[ADAPTERS].index0,
						 .order = ++reader.mentions,
						 .comment = "" });
}
