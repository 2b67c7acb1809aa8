/* The slow safety net: read the whole fabric back, to find what has changed unseen. */
#include "sm/engine.h"

constexpr unsigned AUDIT_BATCH = 256; /* ports, in one round */
constexpr usec AUDIT_REST = 30; /* times as long as the last audit took, at least */
constexpr usec LONGEST_AUDIT = 20 * SECOND; /* that counts for that */
constexpr usec FIRST_AUDIT_REST = 20 * MILLISECOND; /* for each node; about the same */

void audit_drift(struct sm *sm, struct node *node, const char *format, ...)
{
	va_list arguments;
	va_start(arguments);
	scoped char *what = text_vformat(format, arguments);
	va_end(arguments);
	log_event(sm->log, "%s %s; putting that right", node_label(node).text, what);
	sm->counters.repairs++;
}

/* Has a few more nodes read back in full. Other rounds come in between, so an audit holds nothing up. */
static void audit_some(struct sm *sm)
{
	struct audit *audit = &sm->audit;
	if (!audit->under_way) {
		audit->cursor = 0;
		audit->began = sm->now;
		audit->owed = false;
	}
	for (unsigned ports = 0; ports < AUDIT_BATCH && audit->cursor < sm->fabric->nodes.count;) {
		struct node *node = node_by_id(sm, audit->cursor++);
		if (!node || node->progress->silent)
			continue;
		each_port (port, node)
			progress_of(port)->verify_due =
				port->peer && (!port_is_trunk(port) || node->id <= port->neighbour->id);
		survey_all_of(sm, node);
		ports += node_port_slots(node);
	}
	audit->under_way = audit->cursor < sm->fabric->nodes.count;
	if (audit->under_way)
		return;
	usec took = sm->now - audit->began;
	audit->allowed = sm->now + MAX(took, 10 * SECOND);
	audit->due = audit->owed ? audit->allowed
				 : sm->now + MAX((usec)sm->policy->sm.audit_interval.value,
						 AUDIT_REST * MIN(took, LONGEST_AUDIT));
}

void audit_later(struct sm *sm)
{
	usec rest = MIN((usec)sm->fabric->node_count * FIRST_AUDIT_REST, AUDIT_REST * LONGEST_AUDIT);
	if (!sm->audit.owed && !sm->audit.under_way)
		sm->audit.due = MAX(sm->audit.due, sm->now + rest);
}

void audit_soon(struct sm *sm)
{
	sm->audit.owed = true;
	sm->audit.due = MIN(sm->audit.due, sm->audit.allowed);
}

usec audit_due(const struct sm *sm)
{
	return sm->mapped && !sm->round.step && !sm->stopping ? sm->audit.due : NEVER;
}

void audit_run(struct sm *sm)
{
	if (sm->now >= audit_due(sm))
		audit_some(sm);
}
