#include "report/report.h"

static const struct report reports[] = {
	{ "status", report_status, NEEDS_NOTHING },
	{ "graph", report_graph, NEEDS_PLAN },
	{ "held names", report_held, NEEDS_PLAN },
	{ "plan", report_preview, NEEDS_PLAN },
	{ "explain path", report_path, NEEDS_ROUTES },
	{ "explain join", report_join, NEEDS_GROUPS },
	{ "explain port", report_port, NEEDS_PLAN },
	{ "show ports", report_ports, NEEDS_PLAN },
	{ "show partitions", report_partitions, NEEDS_PLAN },
	{ "show groups", report_groups, NEEDS_GROUPS },
	{ "show managers", report_managers, NEEDS_NOTHING },
	{ "show names", report_names, NEEDS_PLAN },
	{ "show topology", report_topology, NEEDS_PLAN },
};

const struct report *report_find(const char *name)
{
	for (size_t i = 0; i < countof(reports); i++)
		if (strcmp(reports[i].name, name) == 0)
			return &reports[i];
	return nullptr;
}

enum exit_status report_run(const struct report *report, struct site *site, const json_t *request, json_t *result,
			    struct diags *diags)
{
	if (report->needs >= NEEDS_PLAN && site->live && site->live->port_down) {
		diag_error(diags, NO_PLACE, "port-down", "the SM's own port is down, so it does not know the fabric");
	} else if (report->needs >= NEEDS_PLAN && !site->plan) {
		diag_error(diags, NO_PLACE, "not-ready", "the daemon has not read the fabric yet");
		diag_fix(diags, "see `policysm status`, and try again");
	} else if (report->needs >= NEEDS_GROUPS && !site->mcast) {
		diag_error(diags, NO_PLACE, "not-master", "this SM is not the master, which alone can answer");
		diag_fix(diags, "ask on the master's host; `policysm show managers` names it");
	} else {
		return report->build(site, request, result, diags);
	}
	return EXIT_TROUBLE;
}
