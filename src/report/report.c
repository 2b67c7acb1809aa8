#include "report/report.h"

static const struct report *const reports[] = {
	&status_report,	 &metrics_report,      &graph_report,	     &held_report,
	&ports_report,	 &partitions_report,   &groups_report,	     &managers_report,
	&names_report,	 &topology_report,

	&preview_report, &explain_path_report, &explain_join_report, &explain_port_report,

	nullptr,
};

const struct report *report_find(const char *name)
{
	for (const struct report *const *report = reports; *report; report++)
		if (strcmp((*report)->name, name) == 0)
			return *report;
	return nullptr;
}

enum exit_status report_run(const struct report *report, struct site *site, const json_t *request, json_t *result,
			    struct diags *diags)
{
	if (site->live && site->live->port_down && !report->without_plan) {
		diag_error(diags, (struct place){}, "port-down",
			   "the SM's own port is down, so it does not know the fabric");
	} else if (!site->plan && !report->without_plan) {
		diag_error(diags, (struct place){}, "not-ready", "the daemon has not read the fabric yet");
		diag_fix(diags, "see `policysm status`, and try again");
	} else if (!site->mcast && !report->without_plan && !report->on_standby) {
		diag_error(diags, (struct place){}, "not-master", "this SM is not the master, which alone can answer");
		diag_fix(diags, "ask on the master's host; `policysm show managers` names it");
	} else {
		return report->build(site, request, result, diags);
	}
	return EXIT_TROUBLE;
}
