#include "report/faults.h"

#include "report/census.h"

const struct fault_description fault_descriptions[FAULT_KINDS] = {
	[FAULT_FOREIGN_SM] = { "foreign-sm", "foreign SM", "runs an SM that is not under sm.peers",
			       .fix = "stop it, or list its port GUID under sm.peers" },
	[FAULT_PEER_KEY] = { "peer-key", "other SM_Key", "runs a peer that does not show this SM's SM_Key",
			     .fix = "give both hosts the same secret, and reload; until then neither can take over from the other" },
	[FAULT_SILENT_NODE] = { "silent-node", "silent", "has stopped answering",
				.fix = "it is being retried; if that goes on, reset it" },
	[FAULT_REFUSING_SWITCH] = { "refusing-switch", "refuses tables",
				    "does not take its tables, so routes go around it",
				    .fix = "reset it, or replace it if the log says that it holds too few LIDs" },
	[FAULT_UNCONFIGURED] = { "unconfigured-port", "unconfigured",
				 "is not in service: its LID, keys or routes are not in place",
				 .fix = "the daemon's log gives the cause" },
	[FAULT_SILENT_LINK] = { "silent-link", "silent", "is up, but",
				.fix = "check the device there, and whether another SM has left it an M_Key" },
	[FAULT_DUPLICATE_GUID] = { "duplicate-guid", "duplicate GUID", "is up, but",
				   .fix = "give one of the two devices another GUID; the daemon's log names both places" },
	[FAULT_INVALID_NODE] = { "invalid-node", "invalid node", "is up, but",
				 .fix = "reset the device there, or update its firmware" },
	[FAULT_TOO_DISTANT] = { "too-distant", "too distant", "is up, but",
				.fix = "add a shorter way there, or run the SM nearer the middle of the fabric" },
	[FAULT_FLAPPING_LINK] = { "flapping-link", "flapping", "comes and goes, so routes avoid it",
				  .fix = "reseat or replace the cable" },
	[FAULT_INACTIVE_LINK] = { "inactive-link", "not active", "is up, but not Active",
				  .fix = "the daemon's log gives the cause" },
	[FAULT_DEGRADED_LINK] = { "degraded-link", "degraded", "runs at",
				  .fix = "check the cable, and what is enabled at each end (ibportstate)" },
	[FAULT_HELD_NAME] = { "held-name", "name held", "has a name that is held:",
			      .fix = "it was held as it would gain a partition; if that is right, run `policysm accept-names PORT`" },
	[FAULT_DRAINED_SWITCH] = { "drained-switch", "drained", "is drained by the policy", .intended = true },
	[FAULT_DRAINED_LINK] = { "drained-link", "drained", "is drained by the policy", .intended = true },
	[FAULT_DISABLED_PORT] = { "disabled-port", "disabled", "is disabled by the policy", .intended = true },
};

static const enum fault_kind kinds_left_out[] = {
	[FAR_SILENT] = FAULT_SILENT_LINK,      [FAR_DOWN] = FAULT_SILENT_LINK,
	[FAR_INVALID] = FAULT_INVALID_NODE,    [FAR_DUPLICATE] = FAULT_DUPLICATE_GUID,
	[FAR_TOO_DISTANT] = FAULT_TOO_DISTANT,
};

/* Masks of link_width and link_speed. */
struct modes {
	unsigned widths, speeds;
};

static struct modes modes_in(const struct port *port, enum MAD_FIELDS widths, enum MAD_FIELDS speeds,
			     enum MAD_FIELDS extended)
{
	struct modes modes = { field_get(port->info, widths), field_get(port->info, speeds) };
	if (node_capabilities(port->node) & CAP_EXTENDED_SPEEDS)
		modes.speeds |= (field_get(port->info, extended) & 0xF) * SPEED_FDR;
	return modes;
}

/* A mode that is turned off counts only if some link does use it, since no cable here may be fit for it. */
static struct modes modes_expected(const struct port *port, struct modes in_use)
{
	struct modes supported = modes_in(port, IB_PORT_LINK_WIDTH_SUPPORTED_F, IB_PORT_LINK_SPEED_SUPPORTED_F,
					  IB_PORT_LINK_SPEED_EXT_SUPPORTED_F);
	struct modes enabled = modes_in(port, IB_PORT_LINK_WIDTH_ENABLED_F, IB_PORT_LINK_SPEED_ENABLED_F,
					IB_PORT_LINK_SPEED_EXT_ENABLED_F);
	return (struct modes){ (supported.widths & (enabled.widths | in_use.widths)) | port->width,
			       (supported.speeds & (enabled.speeds | in_use.speeds)) | port->speed };
}

static struct modes modes_in_use(const struct fabric *fabric)
{
	struct modes modes = {};
	each (node, fabric->switches) {
		each_port (port, *node) {
			modes.widths |= port->peer ? port->width : 0;
			modes.speeds |= port->peer ? port->speed : 0;
		}
	}
	return modes;
}

static void find_degraded(const struct policy *policy, const struct port *port, struct modes in_use,
			  struct faults *faults)
{
	struct modes near = modes_expected(port, in_use), far = modes_expected(port->peer, in_use);
	unsigned widths = near.widths & far.widths & (policy->links.widths.given ? policy->links.widths.value : ~0U);
	unsigned speeds = near.speeds & far.speeds & (policy->links.speeds.given ? policy->links.speeds.value : ~0U);
	if (!speeds)
		return;
	enum link_speed fastest = 1U << (31 - __builtin_clz(speeds));
	struct fault best = { FAULT_DEGRADED_LINK, port->node, port, port->width, port->speed };
	for (unsigned width = WIDTH_1X; width <= WIDTH_2X; width <<= 1) {
		if (widths & width &&
		    rate_rank(rate_of_link(width, fastest)) > rate_rank(rate_of_link(best.width, best.speed))) {
			best.width = width;
			best.speed = fastest;
		}
	}
	if (best.width != port->width || best.speed != port->speed)
		vec_push(faults, best);
}

static void note(struct faults *faults, bool found, enum fault_kind kind, const struct node *node,
		 const struct port *port)
{
	if (found)
		vec_push(faults, (struct fault){ .kind = kind, .node = node, .port = port });
}

bool node_runs_foreign_sm(const struct site *site, const struct node *node)
{
	return site->live && node != site->fabric->local && node_runs_sm(site, node) &&
	       !policy_peer(site->policy, node->guid) && (site->policy->isolates || site->policy->sm.peers.count);
}

static int by_kind_and_place(const void *left, const void *right)
{
	const struct fault *a = left, *b = right;
	return (int)a->kind - (int)b->kind ?: nodes_compare(a->node, b->node) ?: a->port ? a->port->number - b->port->number : 0;
}

struct faults faults_find(const struct site *site)
{
	struct faults faults = {};
	struct modes in_use = modes_in_use(site->fabric);
	/* While a round is under way, a port that is not up yet is no fault. */
	bool at_rest = site->live && site->live->subnet_up && site->live->settled;
	each_node (node, site->fabric) {
		note(&faults, node_runs_foreign_sm(site, node), FAULT_FOREIGN_SM, node, nullptr);
		note(&faults,
		     node->manager.answered && !node->manager.knows_key && policy_peer(site->policy, node->guid),
		     FAULT_PEER_KEY, node, nullptr);
		note(&faults, node->silent, FAULT_SILENT_NODE, node, nullptr);
		note(&faults, node->refusing, FAULT_REFUSING_SWITCH, node, nullptr);
		note(&faults, at_rest && !node->serving && !node->silent && !node->refusing, FAULT_UNCONFIGURED, node,
		     nullptr);
		note(&faults, node->assigned.name_held, FAULT_HELD_NAME, node, nullptr);
		note(&faults, node->drained, FAULT_DRAINED_SWITCH, node, nullptr);
		each_port (port, node) {
			const struct port *far = port->peer ?: port;
			if (port->peer && !port_names_cable(port))
				continue;
			note(&faults, port->left_out, kinds_left_out[port->left_out], node, port);
			note(&faults, port->flapping || far->flapping, FAULT_FLAPPING_LINK, node, port);
			note(&faults, cable_is_drained(port), FAULT_DRAINED_LINK, node, port);
			note(&faults, cable_is_disabled(port), FAULT_DISABLED_PORT, node, port);
			if (!port->peer)
				continue;
			note(&faults,
			     at_rest && node->serving && far->node->serving &&
				     MIN(port->state, far->state) != LINK_ACTIVE,
			     FAULT_INACTIVE_LINK, node, port);
			find_degraded(site->policy, port, in_use, &faults);
		}
	}
	put_in_order(faults, by_kind_and_place);
	return faults;
}

char *fault_message(const struct fault *fault)
{
	const struct port *port = fault->port;
	struct label detail = {};
	if (fault->kind == FAULT_DEGRADED_LINK)
		detail = label_format(" %s, though both ends support %s", link_label(port->width, port->speed).text,
				      link_label(fault->width, fault->speed).text);
	else if (fault->kind == FAULT_HELD_NAME)
		detail = label_format(" \"%s\"", fault->node->description);
	else if (port && fault->kind == FAULT_INACTIVE_LINK && (port->stuck || port->peer->stuck))
		detail = label_format(", so routes avoid it");
	else if (port && port->left_out && fault->kind == kinds_left_out[port->left_out])
		detail = label_format(" %s", far_fault_text(port->left_out));
	return text_format("%s%s %s%s", port ? port_label(port).text : node_label(fault->node).text,
			   port && port->peer ? label_format(" to \"%s\"", node_name(port->neighbour)).text : "",
			   fault_descriptions[fault->kind].what, detail.text);
}
