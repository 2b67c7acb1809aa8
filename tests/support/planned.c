#include "support/planned.h"

#include "plan/pkeys.h"
#include "support/policies.h"

struct planned planned_new(const char *shape)
{
	struct planned site = { .fabric = shape_build("%s", shape), .ledger = ledger_new() };
	site.fabric->local = shape_host(site.fabric, 0);
	return site;
}

void planned_free(struct planned *site)
{
	plan_free(site->plan);
	if (site->policy)
		policy_free(site->policy);
	ledger_free(site->ledger);
	fabric_free(site->fabric);
}

void planned_apply(struct planned *site, const char *policy)
{
	struct policy *next = policy ? policy_of("version: 1\n%s\n", policy) : site->policy;
	struct plan *plan = plan_build(&(struct plan_inputs){ site->fabric, next, site->ledger,
							      .keep_found_keys = site->keep_found_keys,
							      .checking = site->checking });
	plan_install(plan, site->fabric, site->ledger);
	plan_free(site->plan);
	if (policy && site->policy)
		policy_free(site->policy);
	site->plan = plan;
	site->policy = next;
}

static void write_keys(struct port *port, const struct assignment *owner)
{
	size_t room = port_pkey_room(port);
	uint16_t *table = xcalloc(room, sizeof *table);
	pkeys_after_revoking(port, owner, table);
	memcpy(port->pkeys, table, room * sizeof *table);
	pkeys_after_granting(port, owner, table);
	memcpy(port->pkeys, table, room * sizeof *table);
	free(table);
}

void planned_write(struct planned *site)
{
	each_node (node, site->fabric) {
		field_set(node->ports->info, IB_PORT_LID_F, node->assigned.lid);
		write_keys(node->ports, &node->assigned);
		if (node->ports->peer)
			write_keys(node->ports->peer, &node->assigned);
		node->serving = true;
	}
	site->ledger->named = true;
}

void planned_forget_assignments(struct planned *site)
{
	each_node (node, site->fabric) {
		fabric_assign(site->fabric, node, &(struct assignment){});
		node->serving = false;
	}
}

struct label planned_keys(const struct planned *site, unsigned host)
{
	const struct assignment *assigned = &shape_host(site->fabric, host)->assigned;
	struct label keys = label_format("%04x", assigned->first_key);
	each (key, assigned->keys)
		if (*key != assigned->first_key)
			keys = label_format("%s %04x", keys.text, *key);
	return keys;
}

void planned_rename(struct node *node, const char *description)
{
	node_set_description(node, description, strlen(description));
}

const struct diag *planned_finding(const struct planned *site, const char *code)
{
	each (finding, site->plan->findings.all)
		if (strcmp(finding->code, code) == 0)
			return finding;
	return nullptr;
}
