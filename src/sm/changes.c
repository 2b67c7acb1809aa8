/* What a reload changes, for the log and for its caller. */
#include "sm/engine.h"

constexpr size_t MAX_LINES = 40; /* of each kind */

static void log_partitions(struct sm *sm, const struct policy *these, const struct policy *not_those, const char *verb)
{
	size_t count = 0;
	each (partition, these->partitions) {
		const struct partition *other = policy_partition(not_those, partition->pkey.value);
		if ((!other || strcmp(other->name.text, partition->name.text) != 0) && count++ < MAX_LINES)
			log_notice(sm->log, "partition \"%s\" (0x%04x) is %s", partition->name.text,
				   (unsigned)partition->pkey.value, verb);
	}
	if (count > MAX_LINES)
		log_notice(sm->log, "%zu more partitions are %s", count - MAX_LINES, verb);
}

static bool has_key(const struct assignment *assignment, uint16_t key)
{
	each (held, assignment->keys)
		if (*held == key)
			return true;
	return false;
}

static void list_keys(FILE *out, const char *verb, const struct policy *policy, const struct assignment *these,
		      const struct assignment *not_those)
{
	each (key, these->keys) {
		if (has_key(not_those, *key))
			continue;
		const struct partition *partition = policy_partition(policy, *key);
		fprintf(out, "; %s %s (0x%04x, %s)", verb, partition ? partition->name.text : "a key", *key & PKEY_BASE,
			*key & PKEY_FULL ? "full" : "limited");
	}
}

static void log_port(struct sm *sm, const struct node *node, const struct plan *next)
{
	const struct assignment *before = &node->assigned, *after = &next->ports.at[node->id];
	char line[800] = {};
	FILE *out = fmemopen(line, sizeof line - 1, "w");
	if (!out)
		return;
	list_keys(out, "loses", sm->policy, before, after);
	list_keys(out, "gains", next->policy, after, before);
	if ((before->first_key ^ after->first_key) & PKEY_BASE)
		fprintf(out, "; has 0x%04x at index 0", after->first_key & PKEY_BASE);
	fclose(out);
	log_notice(sm->log, "%s%s", node_label(node).text, line + 1);
}

void changes_log(struct sm *sm, const struct plan *next)
{
	log_partitions(sm, sm->policy, next->policy, "removed");
	log_partitions(sm, next->policy, sm->policy, "added");
	each_node (node, sm->fabric) {
		if (!node->assigned.keys.count || assignments_share_keys(&node->assigned, &next->ports.at[node->id]))
			continue;
		vec_push(&sm->reload.changed, node->guid);
		node->progress->reassigned = true;
		/* A host that never gave a key up does not know that it was put out of that partition's groups. */
		each (key, next->ports.at[node->id].keys)
			node->must_rejoin |=
				!node_key(node, *key) && (!node->ports->pkeys || port_key(node->ports, *key));
		if (sm->may_write && sm->reload.changed.count <= MAX_LINES)
			log_port(sm, node, next);
	}
	if (sm->may_write && sm->reload.changed.count > MAX_LINES)
		log_notice(sm->log, "%zu more ports gain or lose keys", sm->reload.changed.count - MAX_LINES);
}
