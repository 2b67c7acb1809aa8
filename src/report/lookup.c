/* From what an admin types to a port. */
#include "report/site.h"
#include "topology/names.h"

constexpr size_t CANDIDATES_SHOWN = 4;

/* Ways to mean a port, the surest last. A host cannot take another's GUID, LID or pinned name by describing itself so.
 */
enum likeness { UNLIKE, DESCRIBED_HOST, DESCRIPTION, HOST, NAME, LID, NODE_GUID, PORT_GUID };

struct wanted {
	const char *text;
	uint64_t guid;
	unsigned long lid;
};

static struct wanted parse(const char *text)
{
	struct wanted wanted = { .text = text };
	if (!guid_parse(text, &wanted.guid))
		wanted.guid = 0;
	char *end;
	unsigned long lid = strtoul(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	wanted.lid = *end ? 0 : lid;
	return wanted;
}

static enum likeness compare_name(const char *name, const struct wanted *wanted, enum likeness whole,
				  enum likeness host)
{
	if (strcasecmp(name, wanted->text) == 0)
		return whole;
	return strcasecmp(host_of(name).text, wanted->text) == 0 ? host : UNLIKE;
}

static enum likeness compare(const struct node *node, const struct wanted *wanted)
{
	if (!node || !*wanted->text)
		return UNLIKE;
	if (node->guid == wanted->guid)
		return PORT_GUID;
	if (node->node_guid == wanted->guid)
		return NODE_GUID;
	if (node->assigned.lid && wanted->lid - node->assigned.lid < 1UL << node->assigned.lmc)
		return LID;
	enum likeness named = compare_name(node_name(node), wanted, NAME, HOST);
	return named ? named : compare_name(node->description, wanted, DESCRIPTION, DESCRIBED_HOST);
}

bool node_is_called(const struct node *node, const char *text)
{
	struct wanted wanted = parse(text);
	return compare(node, &wanted) != UNLIKE;
}

struct node *site_find_port(const struct site *site, const char *text, struct diags *diags)
{
	struct wanted wanted = parse(text);
	struct node *found[CANDIDATES_SHOWN];
	enum likeness best = UNLIKE;
	size_t count = 0;
	each (node, site->fabric->nodes) {
		enum likeness likeness = compare(*node, &wanted);
		if (likeness > best) {
			best = likeness;
			count = 0;
		}
		if (likeness && likeness == best && count++ < CANDIDATES_SHOWN)
			found[count - 1] = *node;
	}
	if (count == 1)
		return found[0];
	if (!count) {
		diag_error(diags, (struct place){}, "unknown-port", "no port on this fabric is \"%s\"", text);
		diag_fix(diags, "give a port GUID, a LID, a node description or a host name");
		return nullptr;
	}
	char names[CANDIDATES_SHOWN * (sizeof(struct label) + 2)], *end = names;
	for (size_t i = 0; i < MIN(count, CANDIDATES_SHOWN); i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), node_label(found[i]).text);
	diag_error(diags, (struct place){}, "ambiguous-port", "\"%s\" could be any of %zu ports: %s%s", text, count,
		   names, count > CANDIDATES_SHOWN ? ", ..." : "");
	diag_fix(diags, "give the whole description in quotes, or the port GUID");
	return nullptr;
}
