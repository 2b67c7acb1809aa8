/* preview.h - the parts of the report on what a reload would change. */
#pragma once
#include "report/census.h"

/* How many cables are named for each kind of change, unless all are asked for. */
constexpr size_t PREVIEW_CABLES = 4;

/* A site, and the plan that a reload would put in force on it. */
struct preview {
	struct site *site;
	const struct plan *plan;
	bool in_full; /* nothing is cut short for a person to read */
};

/* Adds {count, names} to an object, with "guids" too if `in_full`, and returns it. */
json_t *preview_ports(const struct preview *preview, struct node_list nodes, json_t *object);
/* {pairs, more, sets: [{count, names, each_other, others}]} for the hosts that gain a way to talk, or lose all. */
json_t *preview_reach(const struct preview *preview, bool gained);
