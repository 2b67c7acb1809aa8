/* Rules that span keys, and need no fabric. */
#include "policy/loader.h"
#include "wire/mgid.h"
#include "wire/units.h"

#include <inttypes.h>

static void check_pkeys(struct loader *loader)
{
	const struct partition *earlier = nullptr;
	each (partition, loader->policy->partitions) {
		if (!earlier || !partition->pkey.given || partition->pkey.value != earlier->pkey.value) {
			earlier = partition;
			continue;
		}
		diag_error(loader->diags, partition->pkey.at, "pkey-reused",
			   "partition \"%s\" reuses P_Key 0x%04x of \"%s\" (%s)", partition->name.text,
			   (unsigned)partition->pkey.value, earlier->name.text, place_label(earlier->pkey.at).text);
		diag_fix(loader->diags,
			 "choose an unused pkey (bit 0x8000 does not count), or move these members into \"%s\"",
			 earlier->name.text);
	}
}

static void check_peers(struct loader *loader)
{
	size_t count = 0;
	each (peer, loader->policy->sm.peers) {
		if ((count += peer->ports.count) > POLICY_MAX_PEERS) {
			diag_error(loader->diags, peer->at, "limit", "sm.peers has more than %zu ports",
				   POLICY_MAX_PEERS);
			diag_fix(loader->diags, "list only the ports on which an SM runs");
			return;
		}
		each (range, peer->ports) {
			const struct peer *first = policy_peer(loader->policy, range->first);
			first = first != peer ? first : policy_peer(loader->policy, range->last);
			if (first != peer && range->last) /* 0 is one that could not be read */
				report_repeat(loader, "a port of this peer", peer->at, first->at);
		}
	}
}

static void check_fixed_names(struct loader *loader)
{
	auto names = loader->policy->names.nodes;
	put_in_order(names, compare_guids);
	each (name, names)
		if (name > names.at && name[-1].guid == name->guid)
			report_repeat(loader, "this node's name", name->name.at, name[-1].name.at);
}

/* Alignment to the LMC is not checked: only the fabric can tell a switch, which has one LID, from an adapter. */
static void check_fixed_lids(struct loader *loader)
{
	auto lids = loader->policy->subnet.lids;
	put_in_order(lids, compare_guids);
	const struct fixed_lid **owners = arena_alloc(&loader->scratch, lids.count ? LID_MAX + 1 : 0, sizeof *owners);
	each (fixed, lids) {
		const struct fixed_lid *owner = owners[fixed->lid.value];
		if (fixed > lids.at && fixed[-1].guid == fixed->guid)
			report_repeat(loader, "this port's LID", fixed->lid.at, fixed[-1].lid.at);
		else if (owner && fixed->lid.given)
			report_repeat(loader, label_format("LID %" PRIu64, fixed->lid.value).text, fixed->lid.at,
				      owner->lid.at);
		owners[fixed->lid.value] = fixed;
	}
}

static const struct setting *value_of(const struct group_values *values, const struct key *key)
{
	return (const struct setting *)((const char *)values + key->offset);
}

/* What the partition's broadcast group has for one of the group values. */
static const struct setting *broadcast_value(const struct policy *policy, const struct partition *partition,
					     const struct key *key)
{
	const struct setting *own = value_of(&partition->multicast, key);
	const struct qos_class *class = partition->class ?: own->given ? nullptr : policy->qos.default_class;
	if (class && key->offset == offsetof(struct group_values, sl))
		return &class->sl;
	return own->given ? own : value_of(&policy->multicast.defaults, key);
}

static void check_group_mtu(struct loader *loader, const struct setting *mtu)
{
	const struct setting *most = &loader->policy->links.max_mtu;
	if (mtu->value <= most->value)
		return;
	diag_error(loader->diags, mtu->given ? mtu->at : most->at, "mtu-too-large",
		   "no port could join a group of MTU %u, since links.max_mtu is %u", mtu_bytes(mtu->value),
		   mtu_bytes(most->value));
	diag_fix(loader->diags, "set the multicast mtu to %u, or raise links.max_mtu", mtu_bytes(most->value));
}

static void check_group_rate(struct loader *loader, const struct setting *rate)
{
	const struct setting *speeds = &loader->policy->links.speeds, *widths = &loader->policy->links.widths;
	uint8_t most = rate_of_link_within(WIDTH_12X, SPEED_XDR, widths->value, speeds->value);
	if (rate_rank(rate->value) <= rate_rank(most))
		return;
	diag_warning(loader->diags, rate->given ? rate->at : (speeds->given ? speeds : widths)->at, "rate-too-high",
		     "no port could join a group of rate %g, since links.speeds and links.widths allow at most %g Gb/s",
		     rate_gbps(rate->value), rate_gbps(most));
	diag_fix(loader->diags, "set the multicast rate to %g, or allow faster links", rate_gbps(most));
}

static void check_group_values(struct loader *loader, const struct group_values *values)
{
	if (values->mtu.given)
		check_group_mtu(loader, &values->mtu);
	if (values->rate.given)
		check_group_rate(loader, &values->rate);
}

static void check_partition_groups(struct loader *loader, const struct partition *partition)
{
	const struct group_values *own = &partition->multicast;
	const struct qos_class *class = partition->class;
	if (class && class->sl.given && own->sl.given && class->sl.value != own->sl.value) {
		diag_error(loader->diags, own->sl.at, "sl-conflict",
			   "partition \"%s\" has multicast SL %u, but its class \"%s\" has SL %u", partition->name.text,
			   (unsigned)own->sl.value, class->name.text, (unsigned)class->sl.value);
		diag_fix(loader->diags, "remove this sl: the class gives one SL to the partition's paths and groups");
	}
	if (!partition->ipoib.value)
		return;
	check_group_mtu(loader, own->mtu.given ? &own->mtu : &loader->policy->multicast.defaults.mtu);
	check_group_rate(loader, own->rate.given ? &own->rate : &loader->policy->multicast.defaults.rate);
}

/* Holds the P_Key in an IPoIB MGID against the partition that is named, or finds the partition by it. */
static bool settle_ipoib_pkey(struct loader *loader, struct place at, struct gid *mgid,
			      const struct partition **partition)
{
	uint16_t held = mgid_pkey(*mgid);
	*partition = *partition ?: policy_partition(loader->policy, held ?: PKEY_DEFAULT);
	if (!*partition || (held && held != (*partition)->pkey.value)) {
		diag_error(loader->diags, at, "mgid-pkey", "%s holds P_Key 0x%04x, which %s", gid_label(*mgid).text,
			   held,
			   *partition ? label_format("is not that of \"%s\"", (*partition)->name.text).text
				      : "no partition has");
		diag_fix(loader->diags, "write 0 in the MGID's third field, and name the partition");
		return false;
	}
	*mgid = mgid_with_pkey(*mgid, (*partition)->pkey.value);
	return true;
}

static void check_ipoib_values(struct loader *loader, const struct group_values *values,
			       const struct partition *partition, typeof(diag_error) *report)
{
	for (const struct key *key = key_at("multicast.defaults")->keys; key->name; key++) {
		const struct setting *own = value_of(values, key);
		if (!own->given || (partition && own->value == broadcast_value(loader->policy, partition, key)->value))
			continue;
		report(loader->diags, own->at, "ipoib-mismatch",
		       "an IPoIB group takes its %s from its partition's broadcast group, not from here", key->name);
		diag_fix(loader->diags, "remove it, or set it under partitions.%s.multicast",
			 partition ? partition->name.text : "NAME");
	}
}

static void check_group(struct loader *loader, struct multicast_group *group)
{
	check_group_values(loader, &group->values);
	if (!mgid_is_ipoib(group->mgid)) {
		group->partition = group->partition ?: policy_partition(loader->policy, PKEY_DEFAULT);
		return;
	}
	if (!settle_ipoib_pkey(loader, group->at, &group->mgid, &group->partition))
		return;
	check_ipoib_values(loader, &group->values, group->partition, diag_error);
	if (!group->partition->ipoib.value) {
		diag_warning(loader->diags, group->at, "ipoib-off",
			     "this is an IPoIB group, but partition \"%s\" has no IPoIB", group->partition->name.text);
		diag_fix(loader->diags, "give the partition ipoib: true");
	}
}

static int by_mgid(const void *left, const void *right)
{
	const struct multicast_group *a = left, *b = right;
	return memcmp(&a->mgid, &b->mgid, sizeof a->mgid) ?: compare_places(a->at, b->at);
}

static void check_groups(struct loader *loader)
{
	auto groups = loader->policy->multicast.groups;
	each (group, groups)
		check_group(loader, group);
	groups.at = arena_copy(&loader->scratch, groups.at, groups.count, sizeof *groups.at);
	put_in_order(groups, by_mgid);
	each (group, groups)
		if (group > groups.at && gid_is_multicast(group->mgid) && gids_equal(group->mgid, group[-1].mgid))
			report_repeat(loader, gid_label(group->mgid).text, group->at, group[-1].at);
}

static void check_multicast_rule(struct loader *loader, struct multicast_rule *rule)
{
	check_group_values(loader, &rule->values);
	if (rule->mgid_bits < 32 || !mgid_is_ipoib(rule->mgid))
		return;
	check_ipoib_values(loader, &rule->values, rule->partition, diag_warning);
	if (rule->mgid_bits < 48 || !mgid_pkey(rule->mgid))
		return; /* a P_Key of 0 stands for any */
	settle_ipoib_pkey(loader, rule->at, &rule->mgid, &rule->partition);
}

/* Classes with one SL travel in one lane, so only one of them can say how it is served. */
static void check_lanes(struct loader *loader)
{
	const struct qos_class *owners[16] = {};
	each (class, loader->policy->qos.classes) {
		const struct qos_class *owner = owners[class->sl.value];
		if (!class->sl.given || (!class->share.given && !class->priority.given))
			continue;
		owners[class->sl.value] = class;
		if (!owner)
			continue;
		diag_error(loader->diags, class->sl.at, "sl-reused",
			   "classes \"%s\" and \"%s\" both have SL %u, so links cannot serve them differently",
			   owner->name.text, class->name.text, (unsigned)class->sl.value);
		diag_fix(loader->diags, "choose an unused sl, or give share and priority to only one of them");
	}
}

static void check_shares(struct loader *loader)
{
	auto classes = loader->policy->qos.classes;
	unsigned total = 0, served = 0;
	each (class, classes) {
		served |= (class->share.given || class->priority.value) << class->sl.value;
		if (total <= 100 && (total += class->share.value) > 100) {
			diag_error(loader->diags, class->share.at, "shares",
				   "with this one, the shares come to %u percent", total);
			diag_fix(loader->diags, "lower them to 100 or less in all");
		}
	}
	each (class, classes) {
		if (total != 100 || !class->sl.given || served >> class->sl.value & 1)
			continue;
		diag_warning(
			loader->diags, class->name.at, "no-share",
			"the other classes' shares come to 100 percent, so \"%s\" gets only a trickle of a busy link",
			class->name.text);
		diag_fix(loader->diags, "lower their shares, to leave it some");
	}
}

static bool has_weight(const struct qos_tables *tables, uint8_t vl)
{
	unsigned weight = 0;
	each (entry, tables->vlarb_high)
		weight += entry->vl == vl ? entry->weight : 0;
	each (entry, tables->vlarb_low)
		weight += entry->vl == vl ? entry->weight : 0;
	return weight;
}

/* What the classes compile to never starves one, but raw tables can. */
static void check_served(struct loader *loader, const struct setting *sl, struct place at, const char *user)
{
	const struct policy *policy = loader->policy;
	for (const struct qos_tables *tables = policy->qos.tables; tables < policy->qos.tables + PORT_KINDS; tables++) {
		if (!tables->sl2vl.count)
			continue;
		uint8_t vl = tables->sl2vl.at[sl->value];
		bool arbitrated = tables->vlarb_high.count && tables->vlarb_low.count &&
				  vl < vl_count(policy->links.max_vls.value);
		if (vl != 15 && (!arbitrated || has_weight(tables, vl)))
			continue;
		diag_error(loader->diags, at, "starved", "%s uses SL %u, which qos.tables puts on VL %u, %s", user,
			   (unsigned)sl->value, vl, vl == 15 ? "where packets are discarded" : "which has no weight");
		diag_fix(loader->diags, "map the SL to a VL that has a weight in vlarb_low or vlarb_high");
	}
}

void check_policy(struct loader *loader)
{
	struct policy *policy = loader->policy;
	check_pkeys(loader);
	check_peers(loader);
	check_fixed_names(loader);
	check_fixed_lids(loader);
	check_lanes(loader);
	check_shares(loader);
	each (class, policy->qos.classes)
		check_served(loader, &class->sl, class->name.at, label_format("class \"%s\"", class->name.text).text);
	check_served(loader, &policy->sm.sl, policy->sm.sl.given ? policy->sm.sl.at : policy->qos.tables_at, "the SA");
	if (loader->incomplete)
		return;
	each (partition, policy->partitions)
		check_partition_groups(loader, partition);
	check_groups(loader);
	each (rule, policy->multicast.rules)
		check_multicast_rule(loader, rule);
	check_tenants(loader);
}
