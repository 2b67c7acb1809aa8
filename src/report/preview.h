/* preview.h - the parts of the report on what a reload would change. */
#pragma once
#include "report/census.h"

/* A site, and the plan that a reload would put in force on it. */
struct preview {
	struct site *site;
	struct plan *plan;
	bool in_full; /* nothing is cut short for a person to read */
};

/* nodes_json, under the names that the new plan gives. */
static inline json_t *preview_names(const struct preview *preview, struct node_list nodes)
{
	return nodes_json(preview->plan, nodes, preview->in_full ? SIZE_MAX : 72);
}

/*
 * {gained, lost}, each {pairs, more, sets: [{count, names, each_other, others}]}: the hosts that get a first way to
 * talk, and those that lose their last.
 */
json_t *preview_reach(const struct preview *preview);
