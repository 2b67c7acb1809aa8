/* Writes partitions: OpenSM's "the last mention wins" as lists of selectors, and their groups. */
#include "policysm/import/importer.h"
#include "wire/mgid.h"

static const char *const lists[] = { [LIMITED] = "limited", [FULL] = "full", [BOTH] = "both" };

typedef vec(struct mention) mentions;

unsigned partition_sl(const struct old_partition *partition)
{
	return partition->ipoib ? partition->broadcast.sl : partition->path_sl;
}

static int by_guid_then_latest(const void *left, const void *right)
{
	const struct mention *a = left, *b = right;
	return compare_numbers(a->guid, b->guid) ?: compare_numbers(b->order, a->order);
}

/* A file does not say what a GUID is. Where that decides whether ALL_CAS overrides it, it is taken for an adapter. */
static bool is_in_doubt(const struct old_partition *partition, const struct mention *port)
{
	const struct mention *adapters = &partition->kinds[ADAPTERS];
	return port->order < adapters->order && port->order > partition->kinds[SWITCHES].order &&
	       port->membership != adapters->membership;
}

/* The last mention of each port, in order of GUID. */
static mentions final_mentions(const struct old_partition *partition)
{
	mentions ports = {};
	each (port, partition->ports)
		if (port->order > MIN(partition->kinds[ADAPTERS].order, partition->kinds[SWITCHES].order))
			vec_push(&ports, *port);
	put_in_order(ports, by_guid_then_latest);
	size_t count = 0;
	uint64_t previous = 0;
	each (port, ports) {
		if ((port == ports.at || port->guid != previous) && !is_in_doubt(partition, port))
			ports.at[count++] = *port;
		previous = port->guid;
	}
	ports.count = count;
	return ports;
}

static void add_kinds(json_t *selectors, unsigned kinds)
{
	static const struct {
		unsigned kinds;
		const char *word;
	} words[] = { { 1 << ADAPTERS, "hosts" },
		      { 1 << ADAPTERS, "aggregation_nodes" },
		      { 1 << SWITCHES, "switches" },
		      { 1 << ROUTERS, "routers" } };
	if (kinds == (1 << KINDS) - 1)
		json_array_append_new(selectors, json_string("all"));
	else
		for (size_t i = 0; i < countof(words); i++)
			if (kinds & words[i].kinds)
				json_array_append_new(selectors, json_string(words[i].word));
}

/* Adds the ports whose membership is from `least` to `most`. Runs become ranges, unless a comment would be lost. */
static void add_ports(json_t *selectors, mentions ports, enum member_kind least, enum member_kind most)
{
	for (const struct mention *port = ports.at, *last; port && port < ports.at + ports.count; port = last + 1) {
		last = port;
		if (port->membership < least || port->membership > most)
			continue;
		while (port->guid && last + 1 < ports.at + ports.count && last[1].guid == last->guid + 1 &&
		       last[1].membership == port->membership && !*last->comment && !*last[1].comment)
			last++;
		struct label comment;
		text_clean(comment.text, port->comment, 80);
		json_array_append_new(selectors,
				      !port->guid     ? json_string("sm")
				      : *comment.text ? json_sprintf("0x%016" PRIx64 "  # %s", port->guid, comment.text)
						      : guid_text(port->guid, last->guid));
	}
}

static unsigned kinds_between(const struct old_partition *partition, enum member_kind least, enum member_kind most)
{
	unsigned kinds = 0;
	for (size_t kind = 0; kind < KINDS; kind++)
		kinds |= (partition->kinds[kind].membership >= least && partition->kinds[kind].membership <= most)
			 << kind;
	return kinds;
}

static json_t *selectors_between(const struct old_partition *partition, enum member_kind least, enum member_kind most)
{
	json_t *selectors = json_array(), *exceptions = json_array();
	mentions ports = final_mentions(partition), demoted = {};
	unsigned kinds = kinds_between(partition, least, most);
	add_kinds(selectors, kinds);
	if (kinds != (1 << KINDS) - 1)
		add_ports(selectors, ports, least, most);
	each (port, ports) {
		bool overrides = false;
		for (size_t kind = 0; kind < KINDS; kind++)
			overrides |= kinds >> kind & 1 && port->order > partition->kinds[kind].order;
		if (overrides)
			vec_push(&demoted, *port);
	}
	add_ports(exceptions, demoted, LIMITED, least - 1);
	if (json_array_size(exceptions))
		json_array_append_new(selectors, json_pack("{sO}", "except", exceptions));
	json_decref(exceptions);
	vec_free(&ports);
	vec_free(&demoted);
	return selectors;
}

void add_members(const struct old_partition *partition, json_t *selectors)
{
	json_t *members = selectors_between(partition, LIMITED, BOTH);
	json_array_extend(selectors, members);
	json_decref(members);
}

bool has_two_full_members(const struct old_partition *partition)
{
	scoped mentions ports = final_mentions(partition);
	size_t full = 0;
	each (port, ports)
		full += port->membership >= FULL;
	return full > 1 || kinds_between(partition, FULL, BOTH);
}

static void warn_of_unknown_kind(struct import *import, const struct old_partition *partition)
{
	each (port, partition->ports) {
		if (!port->guid || !is_in_doubt(partition, port))
			continue;
		diag_warning(import->diags, partition->at, "overridden",
			     "in \"%s\", ALL_CAS overrides the GUIDs before it, which are taken for adapters'",
			     partition->name);
		diag_fix(import->diags, "if one is a switch's or a router's, add it to the policy");
		return;
	}
}

/* The values that differ from those that a group would get anyway. */
static json_t *values_beyond(const struct group_flags *flags, const struct group_flags *usual)
{
	const struct {
		const char *key;
		uint64_t value, usual;
	} rows[] = {
		{ "mtu", flags->mtu, usual->mtu },	    { "rate", flags->rate, usual->rate },
		{ "qkey", flags->qkey, usual->qkey },	    { "sl", flags->sl, usual->sl },
		{ "tclass", flags->tclass, usual->tclass }, { "flow_label", flags->flow_label, usual->flow_label },
	};
	json_t *values = json_object();
	for (size_t i = 0; i < countof(rows); i++)
		if (rows[i].value != rows[i].usual)
			put(values, rows[i].key,
			    spelt(label_format("multicast.defaults.%s", rows[i].key).text, rows[i].value));
	return values;
}

static void write_group(struct import *import, const struct old_partition *partition, const struct old_group *group,
			const struct group_flags *inherited)
{
	bool ipoib = mgid_is_ipoib(group->mgid);
	struct label mgid = gid_label(group->mgid);
	json_t *entry = json_pack("{so ss}", "mgid", quoted(mgid.text), "partition", partition->name);
	json_t *values = values_beyond(&group->flags, inherited);
	if (!ipoib && (group->mgid.bytes[1] & 0xF) != 2)
		put(values, "hop_limit", json_string("255"));
	if (ipoib && json_object_size(values))
		judge(import, group->at, mgid.text, UNSUPPORTED,
		      "its %s becomes that of the broadcast group, with which IPoIB needs it to agree",
		      json_object_iter_key(json_object_iter(values)));
	else
		judge(import, group->at, mgid.text, TRANSLATED, "multicast.groups");
	if (!ipoib)
		json_object_update(entry, values);
	json_decref(values);
	append(import->policy, "multicast.groups", entry);
}

static json_t *write_partition(struct import *import, const struct old_partition *partition)
{
	json_t *entry = json_pack("{so}", "pkey", json_sprintf("0x%04x", partition->pkey));
	if (partition->ipoib)
		put(entry, "ipoib", json_string("true"));
	if (partition->index0)
		put(entry, "index0", json_string("true"));
	struct group_flags flags = partition->broadcast, usual = USUAL_FLAGS;
	usual.qkey = IPOIB_QKEY;
	usual.sl = import->default_sl;
	flags.sl = partition_sl(partition);
	json_t *values = values_beyond(&flags, &usual);
	if (json_object_size(values))
		json_object_set(entry, "multicast", values);
	json_decref(values);
	for (enum member_kind membership = BOTH; membership; membership--) {
		json_t *selectors = selectors_between(partition, membership, membership);
		if (json_array_size(selectors))
			json_object_set(entry, lists[membership], selectors);
		json_decref(selectors);
	}
	warn_of_unknown_kind(import, partition);
	each (group, partition->groups)
		write_group(import, partition, group, &flags);
	return entry;
}

/* A list of several GUIDs that stands more than once becomes a port group. */
static void share_list(struct import *import, const char *partition, json_t *selectors, json_t *seen)
{
	if (json_array_size(selectors) < 4)
		return;
	char *text;
	size_t length;
	FILE *out = text_stream(&text, &length);
	json_dumpf(selectors, out, JSON_COMPACT);
	fclose(out);
	json_t *first = json_object_get(seen, text);
	if (!first) {
		json_object_set_new(seen, text, json_pack("{ss sO}", "partition", partition, "list", selectors));
		free(text);
		return;
	}
	json_t *list = json_object_get(first, "list");
	if (json_array_size(list) > 1) {
		const char *name = claim_name(
			import, "groups", label_format("%s_ports", json_string_value(get(first, "partition"))).text);
		put(import->policy, label_format("port_groups.%s", name).text, json_copy(list));
		json_array_clear(list);
		json_array_append_new(list, json_string(name));
	}
	json_array_clear(selectors);
	json_array_extend(selectors, list);
	free(text);
}

void write_partitions(struct import *import)
{
	json_t *seen = json_object();
	for (unsigned i = 0; i < PKEY_DEFAULT; i++) {
		const struct old_partition *partition = import->partitions[i ?: PKEY_DEFAULT];
		if (!partition)
			continue;
		json_t *entry = write_partition(import, partition);
		for (enum member_kind membership = BOTH; membership; membership--)
			share_list(import, partition->name, json_object_get(entry, lists[membership]), seen);
		put(import->policy, label_format("partitions.%s", partition->name).text, entry);
	}
	json_decref(seen);
}
