/*
 * report.h - questions about a site, answered as JSON.
 *
 * The same function answers in the `policysm` command, from files, and in the daemon, from the live fabric. A new
 * report is declared here, and listed in report.c under its command's name. How it reads as text is the command's
 * business.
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

/* Fills the object `result`. One that it leaves empty is not rendered, so `diags` must say why. */
typedef enum exit_status report_builder(struct site *site, const json_t *request, json_t *result, struct diags *diags);

report_builder report_status, report_graph, report_held, report_preview, report_path, report_join, report_port;
report_builder report_ports, report_partitions, report_groups, report_managers, report_names, report_topology;

/* What a graph's "detail" may be, the finest first. */
extern const char *const graph_details[4];

struct report {
	const char *name;
	report_builder *build;
	enum { NEEDS_NOTHING, NEEDS_PLAN, NEEDS_GROUPS, NEEDS_ROUTES } needs; /* only a master has the last two */
};

const struct report *report_find(const char *name);
/* Builds the report, or says why this site cannot give it. */
enum exit_status report_run(const struct report *report, struct site *site, const json_t *request, json_t *result,
			    struct diags *diags);
