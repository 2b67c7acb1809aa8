/* From what an admin types to a port or a partition. */
#include "base/guess.h"
#include "policy/syntax.h"
#include "report/census.h"
#include "topology/names.h"

constexpr size_t CANDIDATES_SHOWN = 4;

/* Ways to mean a port, the surest last. A host cannot take another's GUID, LID or pinned name by calling itself so. */
enum likeness { UNLIKE, DESCRIBED_HOST, DESCRIPTION, HOST, NAME, LID, NODE_GUID, PORT_GUID };

struct wanted {
	const char *text;
	uint64_t guid, lid;
};

/* Hosts log a port by its GID, which ends with its GUID. */
static struct wanted parse(const char *text)
{
	uint64_t guid, lid;
	struct gid gid;
	if (!guid_parse(text, &guid))
		guid = gid_parse(text, &gid) ? gid_guid(gid) : 0;
	return (struct wanted){ text, guid, number_parse(text, &lid) ? lid : 0 };
}

static enum likeness compare_name(const char *name, const char *text, enum likeness whole, enum likeness host)
{
	if (!*text || !strcasestr(name, text))
		return UNLIKE;
	return strcasecmp(name, text) == 0 ? whole : strcasecmp(host_of(name).text, text) == 0 ? host : UNLIKE;
}

static enum likeness compare(const struct node *node, struct wanted wanted)
{
	if (wanted.guid && (node->guid == wanted.guid || node->node_guid == wanted.guid))
		return node->guid == wanted.guid ? PORT_GUID : NODE_GUID;
	if (node->assigned.lid && wanted.lid - node->assigned.lid < 1UL << node->assigned.lmc)
		return LID;
	return compare_name(node_name(node), wanted.text, NAME, HOST)
		       ?: compare_name(node->description, wanted.text, DESCRIPTION, DESCRIBED_HOST);
}

struct node_list site_ports_called(const struct site *site, const char *text, struct diags *diags)
{
	struct wanted wanted = parse(text);
	struct node_list found = {};
	each_node (node, site->fabric)
		if (compare(node, wanted))
			vec_push(&found, node);
	if (!found.count) {
		diag_error(diags, NO_PLACE, "unknown-port", "no port on this fabric is \"%s\"", text);
		diag_fix(diags, "give a port GUID, a LID, a node description or a host name");
	}
	return found;
}

static void report_ambiguity(struct node_list found, const char *text, struct diags *diags)
{
	nodes_sort(found);
	char names[CANDIDATES_SHOWN * (sizeof(struct label) + 2)], *end = names;
	for (size_t i = 0; i < MIN(found.count, CANDIDATES_SHOWN); i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), node_label(found.at[i]).text);
	diag_error(diags, NO_PLACE, "ambiguous-port", "\"%s\" could be any of %zu ports: %s%s", text, found.count,
		   names, found.count > CANDIDATES_SHOWN ? ", ..." : "");
	diag_fix(diags, "give the whole description in quotes, or the port GUID");
}

struct node *site_find_port(const struct site *site, const char *text, struct diags *diags)
{
	scoped struct node_list found = site_ports_called(site, text, diags), surest = {};
	enum likeness best = UNLIKE;
	each (node, found)
		best = MAX(best, compare(*node, parse(text)));
	/* A number may as well be a host's name as a LID. */
	each (node, found)
		if (best == LID || compare(*node, parse(text)) == best)
			vec_push(&surest, *node);
	if (surest.count > 1)
		report_ambiguity(surest, text, diags);
	return surest.count == 1 ? (struct node *)surest.at[0] : nullptr;
}

const struct partition *site_find_partition(const struct site *site, const char *text, struct diags *diags)
{
	struct guess guess = { .typed = text };
	each (partition, site->policy->partitions) {
		if (strcasecmp(partition->name.text, text) == 0)
			return partition;
		guess_consider(&guess, partition->name.text);
	}
	uint64_t pkey;
	if (number_parse(text, &pkey) && pkey <= UINT16_MAX && policy_partition(site->policy, pkey))
		return policy_partition(site->policy, pkey);
	diag_error(diags, NO_PLACE, "unknown-partition", "the policy has no partition \"%s\"", text);
	if (guess.best)
		diag_fix(diags, "did you mean \"%s\"?", guess.best);
	return nullptr;
}
