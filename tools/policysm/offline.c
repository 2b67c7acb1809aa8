#include "policysm/offline.h"

#include "plan/links.h"
#include "plan/pkeys.h"
#include "routing/routes.h"

static void settle_port(const struct policy *policy, struct port *port)
{
	const struct port *owner = port_is_end(port) ? port : port_is_trunk(port) ? nullptr : port->peer;
	if (owner) {
		uint16_t *table = xcalloc(port_pkey_room(port), sizeof *table);
		if (!port->pkeys)
			port->pkeys = xcalloc(port_pkey_room(port), sizeof *table);
		pkeys_after_granting(port, &owner->node->assigned, table);
		free(port->pkeys);
		port->pkeys = table;
	}
	if (port->peer) {
		struct link_terms terms = link_terms(policy, port, true);
		field_set(port->info, IB_PORT_NEIGHBOR_MTU_F, terms.mtu);
		field_set(port->info, IB_PORT_OPER_VLS_F, terms.vls);
		port->mtu = terms.mtu;
	}
}

static void fill_routes(struct fabric *fabric)
{
	struct routes *routes = routes_new();
	bool proved = routes_update(routes, fabric).proved;
	size_t count = routes_top(routes) + 1;
	each (node, fabric->switches) {
		const uint8_t *table = routes_table(routes, *node);
		if (proved && table) {
			(*node)->lft.at = memcpy(xresize((*node)->lft.at, count, count, 1), table, count);
			(*node)->lft.count = count;
		}
	}
	routes_free(routes);
}

struct site site_bring_up(struct fabric *fabric, struct policy *policy, bool with_routes)
{
	struct site site = { .fabric = fabric, .policy = policy, .ledger = ledger_new() };
	struct plan *plan =
		plan_build(&(struct plan_inputs){ .fabric = fabric, .policy = policy, .ledger = site.ledger });
	plan_install(plan, fabric, site.ledger);
	site.plan = plan;
	site.ledger->named = true;
	each_node (node, fabric) {
		each_port (port, node)
			settle_port(policy, port);
		node->serving = node->assigned.lid;
	}
	if (with_routes)
		fill_routes(fabric);
	site.mcast = mcast_new(fabric, site.ledger, nullptr);
	mcast_install(site.mcast, policy);
	return site;
}

void site_free(struct site *site)
{
	mcast_free(site->mcast);
	plan_free((struct plan *)site->plan);
	ledger_free(site->ledger);
	fabric_free(site->fabric);
	policy_free((struct policy *)site->policy);
	*site = (struct site){};
}
