#include "mcast/values.h"
#include "plan/links.h"
#include "plan/select.h"
#include "policysm/review/lint.h"
#include "topology/names.h"

constexpr size_t NAMES_WIDTH = 160;

/* With no peers listed, `sm` is one port that the topology does not point out. */
static void lint_memberships(const struct site *site, const struct members *members, struct diags *diags)
{
	const struct policy *policy = site->policy;
	struct subject unknown_sm = { .kind = SELECT_SM, .is_sm = true, .name = "" };
	struct selection *selection = selection_new(policy, &unknown_sm, !policy->sm.peers.count, nullptr);
	each (partition, policy->partitions) {
		const struct members *own = &members[partition - policy->partitions.at];
		if (partition->pkey.value != PKEY_DEFAULT && own->limited.count && !own->full.count &&
		    !selection_pick(selection, partition->full).count &&
		    !selection_pick(selection, partition->both).count)
			warn_all_limited(partition, diags);
	}
	selection_free(selection);
}

/* The hosts of one partition, and the least that any of their links can do. */
struct joiners {
	struct node_list hosts;
	struct port weakest;
};

static struct port link_of(const struct policy *policy, const struct node *node)
{
	struct port link = *node->ports;
	link.mtu = link_terms(policy, node->ports, true).mtu;
	link.rate = link_rate(policy, node->ports);
	return link;
}

static void add_joiners(const struct policy *policy, struct joiners *joiners, struct node_list nodes)
{
	each (node, nodes) {
		if (node_role(*node) != ROLE_HOST)
			continue;
		struct port link = link_of(policy, *node);
		if (!joiners->hosts.count)
			joiners->weakest = link;
		joiners->weakest.mtu = MIN(joiners->weakest.mtu, link.mtu);
		if (rate_rank(link.rate) < rate_rank(joiners->weakest.rate))
			joiners->weakest.rate = link.rate;
		vec_push(&joiners->hosts, *node);
	}
}

static void lint_group(const struct policy *policy, const struct joiners *joiners, const char *group,
		       const struct group_terms *terms, struct diags *diags)
{
	for (enum group_field field = GROUP_MTU; joiners->hosts.count && field <= GROUP_RATE; field++) {
		struct setting value = terms->values[field];
		uint8_t mtu = field == GROUP_MTU ? value.value : 1,
			rate = field == GROUP_RATE ? value.value : RATE_SLOWEST;
		if (group_beyond_link(&joiners->weakest, mtu, rate) != field || diags->warnings >= DIAG_LIMIT)
			continue;
		scoped struct node_list short_of = {};
		each (node, joiners->hosts) {
			struct port link = link_of(policy, *node);
			if (group_beyond_link(&link, mtu, rate) == field)
				vec_push(&short_of, *node);
		}
		scoped char *names = nodes_fold(short_of.at, short_of.count, NAMES_WIDTH);
		struct label least =
			group_value_label(field, field == GROUP_MTU ? joiners->weakest.mtu : joiners->weakest.rate);
		diag_warning(
			diags, value.at.source ? value.at : terms->partition->name.at,
			field == GROUP_MTU ? "mtu-too-small" : "link-too-slow",
			"%s cannot join %s of partition \"%s\": its %s is %s, and their links have as little as %s",
			names, group, terms->partition->name.text, group_field_name(field),
			group_value_label(field, value.value).text, least.text);
		diag_fix(diags, "lower %s to %s, or see to those links%s", group_value_key(terms, field).text,
			 least.text,
			 field == GROUP_RATE && (policy->links.speeds.given || policy->links.widths.given)
				 ? ", and to links.speeds and links.widths"
				 : "");
	}
}

static void lint_groups(const struct site *site, const struct members *members, struct diags *diags)
{
	const struct policy *policy = site->policy;
	scoped struct joiners *joiners = xcalloc(policy->partitions.count, sizeof *joiners);
	for (size_t i = 0; i < policy->partitions.count; i++) {
		add_joiners(policy, &joiners[i], members[i].full);
		add_joiners(policy, &joiners[i], members[i].limited);
	}
	scoped struct configured_groups groups = groups_configured(policy);
	each (group, groups) {
		struct group_terms terms = group_resolve(policy, group->mgid, group->partition->pkey.value, group);
		struct label name = label_format("group %s", gid_label(group->mgid).text);
		bool broadcast =
			gids_equal(group->mgid, mgid_broadcast(group->partition->pkey.value, mgid_scope(group->mgid)));
		lint_group(policy, &joiners[group->partition - policy->partitions.at],
			   broadcast ? "the IPoIB broadcast group" : name.text, &terms, diags);
	}
	each (rule, policy->multicast.rules) {
		const struct partition *partition = rule->partition ?: policy_partition(policy, PKEY_DEFAULT);
		struct group_terms terms = group_resolve(policy, rule->mgid, partition->pkey.value, nullptr);
		if (terms.rule == rule && !terms.denied &&
		    (terms.origins[GROUP_MTU] == FROM_RULE || terms.origins[GROUP_RATE] == FROM_RULE))
			lint_group(policy, &joiners[partition - policy->partitions.at], "this rule's groups", &terms,
				   diags);
	}
	for (size_t i = 0; i < policy->partitions.count; i++)
		vec_free(&joiners[i].hosts);
}

static void lint_vls(const struct site *site, struct diags *diags)
{
	unsigned needed = lanes_needed(site->policy), fewest = needed;
	if (needed == 1 || needed > vl_count(site->policy->links.max_vls.value))
		return;
	scoped struct node_list nodes = {};
	each_node (node, site->fabric) {
		each_port (port, node) {
			unsigned vls = vl_count(field_get(port->info, IB_PORT_VL_CAP_F));
			if (port->peer && vls < needed && !node_is_aggregation(node)) {
				fewest = MIN(fewest, vls);
				vec_push(&nodes, node);
			}
		}
	}
	scoped char *names = nodes_fold(nodes.at, nodes.count, NAMES_WIDTH / 2);
	lint_lanes(site->policy, fewest,
		   site->fabric->limits_assumed ? "ports commonly have"
						: label_format("the ports of %s have", names).text,
		   diags);
}

void lint_site(const struct site *site, const struct members *members, struct diags *diags)
{
	lint_memberships(site, members, diags);
	lint_groups(site, members, diags);
	lint_rules_on_site(site, members, diags);
	lint_vls(site, diags);
}
