/* faults.h - what is amiss with nodes and links: the one list behind `status`, `metrics` and `graph`. */
#pragma once
#include "report/site.h"

enum fault_kind {
	FAULT_FOREIGN_SM,
	FAULT_PEER_KEY,
	FAULT_SILENT_NODE,
	FAULT_REFUSING_SWITCH,
	FAULT_UNCONFIGURED,
	FAULT_SILENT_LINK,
	FAULT_DUPLICATE_GUID,
	FAULT_INVALID_NODE,
	FAULT_TOO_DISTANT,
	FAULT_FLAPPING_LINK,
	FAULT_INACTIVE_LINK,
	FAULT_DEGRADED_LINK,
	FAULT_HELD_NAME,
	FAULT_DRAINED_SWITCH,
	FAULT_DRAINED_LINK,
	FAULT_DISABLED_PORT,
	FAULT_KINDS
};

extern const struct fault_description {
	const char *code, *word; /* for programs, and for a picture */
	const char *what, *fix;
	bool intended; /* the policy asks for it, so it is no problem */
} fault_descriptions[FAULT_KINDS];

struct fault {
	enum fault_kind kind;
	const struct node *node;
	const struct port *port; /* null unless it is a link's fault; a cable is named once, by a switch's end */
	unsigned width, speed; /* the link_width and link_speed that a degraded link could have */
};

struct faults {
	struct fault *at; /* by kind, then by name; to be freed */
	size_t count, room;
};

bool node_runs_foreign_sm(const struct site *site, const struct node *node);
[[nodiscard]] struct faults faults_find(const struct site *site);
/* One sentence that names the place, to be freed. */
[[nodiscard]] char *fault_message(const struct fault *fault);
