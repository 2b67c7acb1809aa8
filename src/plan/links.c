#include "plan/links.h"

static uint8_t limited(const struct port *port, enum MAD_FIELDS field, uint8_t limit)
{
	return MAX(1, MIN(field_get(port->info, field), limit));
}

/* One of the two terms. It clears `agreed` if a running end must change. */
static uint8_t settle(const struct port *port, enum MAD_FIELDS capability, enum MAD_FIELDS current, uint8_t limit,
		      bool improve, bool *agreed)
{
	const struct port *ends[] = { port, port->peer ?: port };
	uint8_t best = limited(ends[1], capability, limited(ends[0], capability, limit)), running[2];
	for (size_t i = 0; i < countof(ends); i++)
		running[i] = ends[i]->state > LINK_INIT ? field_get(ends[i]->info, current) : 0;

	uint8_t term = running[0] ?: running[1];
	if (!term || term > best || improve || (running[1] && running[1] != term))
		term = best;
	for (size_t i = 0; i < countof(ends); i++)
		*agreed &= !running[i] || running[i] == term;
	return term;
}

struct link_terms link_terms(const struct policy *policy, const struct port *port, bool improve)
{
	bool agreed = true;
	struct link_terms terms = {
		.mtu = settle(port, IB_PORT_MTU_CAP_F, IB_PORT_NEIGHBOR_MTU_F, policy->links.max_mtu.value, improve,
			      &agreed),
		.vls = settle(port, IB_PORT_VL_CAP_F, IB_PORT_OPER_VLS_F, policy->links.max_vls.value, improve,
			      &agreed),
	};
	terms.bounce = !agreed && port->peer;
	return terms;
}

bool link_limits_differ(const struct policy *a, const struct policy *b)
{
	return a->links.max_mtu.value != b->links.max_mtu.value || a->links.max_vls.value != b->links.max_vls.value;
}

bool link_is_allowed(const struct policy *policy, const struct port *port)
{
	return (!policy->links.speeds.given || policy->links.speeds.value & port->speed) &&
	       (!policy->links.widths.given || policy->links.widths.value & port->width);
}

uint8_t link_rate(const struct policy *policy, const struct port *port)
{
	if (!port->peer || link_is_allowed(policy, port))
		return port->rate;
	return rate_of_link_within(port->width, port->speed, policy->links.widths.value, policy->links.speeds.value);
}
