/*
 * report.h - questions about a site, answered as JSON.
 *
 * The same function answers in the `policysm` command, from files, and in the daemon, from the live fabric. A new
 * report is declared here and listed in report.c. How it reads as text is the command's business.
 */
#pragma once
#include "report/json.h"
#include "report/site.h"

/* What both programs exit with. */
enum exit_status {
	EXIT_FINE,
	EXIT_NO, /* the answer is no: an invalid policy, a refused reload, no path */
	EXIT_TROUBLE, /* wrong usage, an unreadable file or no daemon */
	EXIT_PARTIAL, /* a reload was accepted, but is not wholly on the fabric */
};

struct report {
	const char *name;
	/* Fills the object `result`. One that it leaves empty is not rendered, so `diags` must say why. */
	enum exit_status (*build)(struct site *site, const json_t *request, json_t *result, struct diags *diags);
	bool needs_routes; /* offline, they are computed only for these */
	/* Live, a report is refused while the daemon has no fabric and plan, or is not master, unless it says
	 * otherwise. */
	bool without_plan, on_standby;
};

extern const struct report status_report, metrics_report, graph_report, held_report;
extern const struct report ports_report, partitions_report, groups_report, managers_report, names_report,
	topology_report;
extern const struct report preview_report, explain_path_report, explain_join_report, explain_port_report;

const struct report *report_find(const char *name);
/* Builds the report, or says why this site cannot give it. */
enum exit_status report_run(const struct report *report, struct site *site, const json_t *request, json_t *result,
			    struct diags *diags);
