/* Which name each port goes by. A host writes its own, so a new one is judged by the keys that it would bring. */
#include "plan/draft.h"

static bool name_is_placeholder(const struct policy *policy, const char *name)
{
	each (pattern, policy->names.placeholders)
		if (pattern_match(*pattern, name) != PATTERN_NO)
			return true;
	return !*name;
}

/* A plan outlives the ledger's record of a name, and the node's description. */
static const char *kept(struct draft *draft, const char *name)
{
	return arena_text(&draft->plan->arena, name);
}

static void find_names(struct draft *draft, const struct node *node, struct port_draft *port)
{
	const struct ledger_port *known = port->known;
	auto fixed_names = draft->policy->names.nodes;
	const struct fixed_name *fixed =
		bsearch(&node->node_guid, fixed_names.at, fixed_names.count, sizeof *fixed, compare_guids);
	if (fixed) {
		port->names[TRUSTED] = fixed->name.text;
		return;
	}
	if (known && *known->name) {
		port->names[TRUSTED] = kept(draft, known->name);
		if (strcmp(known->name, node->description) != 0 &&
		    !name_is_placeholder(draft->policy, node->description))
			port->names[OFFERED] = kept(draft, node->description);
		return;
	}

	/* Any host can take a placeholder at any time, so one never earns a tenant's key. */
	port->is_first_name = true;
	port->is_placeholder = name_is_placeholder(draft->policy, node->description);
	bool in_doubt = draft->policy->has_tenants && (port->is_placeholder || draft->ledger->named);
	port->names[TRUSTED] = "";
	port->names[in_doubt ? OFFERED : TRUSTED] = kept(draft, node->description);
}

/* A switch's first name is trusted for the hosts that are cabled to it, since no host wrote it. */
static const char *switch_name(const struct draft *draft, const struct port *facing, int which)
{
	const struct port_draft *port = &draft->ports[facing->node->id];
	if (port->is_first_name)
		return which == TRUSTED ? facing->node->description : nullptr;
	return port->names[which];
}

void names_offer(struct draft *draft, const struct node *node)
{
	struct port_draft *port = &draft->ports[node->id];
	find_names(draft, node, port);
	struct subject subject = subject_of(draft->policy, draft->fabric, node);
	for (int own = TRUSTED; own <= OFFERED; own++) {
		for (int far = TRUSTED; far <= OFFERED; far++) {
			uint32_t *number = &port->subjects[own][far];
			subject.name = port->names[own];
			subject.switch_name = subject.facing ? switch_name(draft, subject.facing, far) : nullptr;
			if (own == TRUSTED && far == TRUSTED) {
				*number = node->id;
				draft->subjects.at[node->id] = subject;
			} else if (!subject.name) {
				*number = port->subjects[TRUSTED][far];
			} else if (far == OFFERED && !subject.switch_name) {
				*number = port->subjects[own][TRUSTED];
			} else {
				*number = draft->subjects.count;
				vec_push(&draft->subjects, subject);
			}
		}
	}
}

/*
 * Whether a running port, and the switch that it cannot write to, both hold this key already. Then some SM has
 * trusted the name before, and it is only this one that has no record of it.
 */
static bool is_vouched_for(const struct node *node, const struct grant *grant)
{
	const struct port *enforcer = enforcing_port(node);
	enum member_kind needed = MIN(grant->membership, MEMBER_FULL);
	return node->ports->state == LINK_ACTIVE && table_find(node->ports, grant->pkey) >= needed &&
	       (!enforcer || table_find(enforcer, grant->pkey) >= needed);
}

/* Holds the offered name of `named` if a port would gain by it, in going from one subject to the other. */
static void hold_if_gain(struct draft *draft, const struct node *named, uint32_t from, uint32_t to)
{
	struct port_draft *port = &draft->ports[named->id];
	if (from == to || port->is_held)
		return;
	each (grant, draft->asked[to]) {
		if (MIN(grant->membership, MEMBER_FULL) <= grants_find(draft->asked[from], grant->pkey))
			continue;
		if (port->is_first_name && grant->claim != CLAIM_TENANT)
			continue;
		if (port->is_first_name && !port->is_placeholder && is_vouched_for(named, grant)) {
			port->is_vouched_for = true;
			continue;
		}
		port->is_held = true;
		draft_note(draft, port->is_placeholder ? NOTE_PLACEHOLDER : NOTE_NAME_HELD, named, grant->pkey, 0);
		return;
	}
}

static int standing(const struct port_draft *port)
{
	return port->names[OFFERED] && !port->is_held ? OFFERED : TRUSTED;
}

static void limit_to(struct grants grants, struct grants limit)
{
	each (grant, grants)
		grant->membership = MIN(grant->membership, grants_find(limit, grant->pkey));
}

static void settle_name(struct draft *draft, uint32_t id)
{
	struct port_draft *port = &draft->ports[id];
	const struct port *facing = draft->subjects.at[id].facing;
	int own = standing(port), far = TRUSTED;
	if (port->subjects[own][OFFERED] != port->subjects[own][TRUSTED])
		far = standing(&draft->ports[facing->node->id]);
	port->subject = port->subjects[own][far];
	port->grants = draft->asked[port->subject];
	for (int i = own; i <= OFFERED; i++)
		for (int j = far; j <= OFFERED; j++)
			if (port->subjects[i][j] != port->subject)
				limit_to(port->grants, draft->asked[port->subjects[i][j]]);

	struct assignment *assignment = &draft->plan->ports.at[id];
	assignment->name = port->names[own];
	assignment->name_is_placeholder = port->is_placeholder;
	assignment->name_held = port->is_held && !port->is_placeholder ? port->names[OFFERED] : nullptr;
	if (!port->is_held && !port->is_placeholder && (port->is_first_name || port->names[OFFERED]))
		vec_push(&draft->plan->to_pin, id);
}

static void judge(struct draft *draft, const struct node *node)
{
	auto subjects = draft->ports[node->id].subjects;
	const struct port *facing = draft->subjects.at[node->id].facing;
	for (int far = TRUSTED; far <= OFFERED; far++)
		hold_if_gain(draft, node, subjects[TRUSTED][far], subjects[OFFERED][far]);
	for (int own = TRUSTED; facing && own <= OFFERED; own++)
		hold_if_gain(draft, facing->node, subjects[own][TRUSTED], subjects[own][OFFERED]);
}

/* A name that would gain nothing under this policy may again under the next. */
static void keep_holding(struct draft *draft, const struct node *node)
{
	struct port_draft *port = &draft->ports[node->id];
	port->is_held |= node->assigned.name_held && port->names[OFFERED] && !port->is_vouched_for &&
			 strcmp(node->assigned.name_held, port->names[OFFERED]) == 0;
}

void names_judge(struct draft *draft)
{
	if (draft->subjects.count > draft->fabric->nodes.count) {
		each_node (node, draft->fabric)
			judge(draft, node);
		each_node (node, draft->fabric)
			keep_holding(draft, node);
	}
	for (uint32_t id = 0; id < draft->fabric->nodes.count; id++)
		if (draft->fabric->nodes.at[id])
			settle_name(draft, id);
}
