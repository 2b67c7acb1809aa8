/*
 * What each port's PortInfo should say, apart from its state.
 *
 * Devices need not show all that they were given. So a port counts as written while both the wishes and what it
 * shows of those fields are as they were after the last Set.
 */
#include "plan/links.h"
#include "plan/qos.h"
#include "sm/engine.h"

struct wishes {
	struct wish {
		enum MAD_FIELDS field;
		uint64_t value;
	} at[24];
	size_t count;
};

static void wish(struct wishes *wishes, enum MAD_FIELDS field, uint64_t value)
{
	wishes->at[wishes->count++] = (struct wish){ field, value };
}

static bool is_wide(enum MAD_FIELDS field)
{
	return field == IB_PORT_MKEY_F || field == IB_PORT_GID_PREFIX_F;
}

static uint64_t shown(const struct port *port, enum MAD_FIELDS field)
{
	return is_wide(field) ? field_get64(port->info, field) : field_get(port->info, field);
}

static void wish_addresses(const struct sm *sm, const struct node *node, struct wishes *wishes)
{
	const struct policy *policy = sm->policy;
	const struct keys *keys = sm->ring.at;
	uint64_t m_key = keys_m_key(keys, node->guid);
	/* With a key per port, NodeInfo must answer before the key is known. A lease would let anyone read the key. */
	bool shared = m_key && !keys->m_key_per_port;
	wish(wishes, IB_PORT_MKEY_F, m_key);
	wish(wishes, IB_PORT_MKEY_PROT_BITS_F, shared ? policy->sm.m_key_protection.value : m_key != 0);
	wish(wishes, IB_PORT_MKEY_LEASE_F, shared ? policy->sm.m_key_lease.value : 0);
	wish(wishes, IB_PORT_GID_PREFIX_F, policy->subnet.prefix.value);
	wish(wishes, IB_PORT_LID_F, node->assigned.lid);
	wish(wishes, IB_PORT_LMC_F, node->assigned.lmc);
	wish(wishes, IB_PORT_SMLID_F, sm->fabric->local->assigned.lid);
	wish(wishes, IB_PORT_SMSL_F, policy->sm.sl.value);
	wish(wishes, IB_PORT_SUBN_TIMEOUT_F, policy->subnet.timeout.value);
}

/* Enables what the policy allows of what the port supports; it takes effect when the link next trains. */
static void wish_speeds(const struct policy *policy, const struct port *port, struct wishes *wishes)
{
	constexpr unsigned NO_EXTENDED_SPEEDS = 30;
	unsigned widths = policy->links.widths.value & shown(port, IB_PORT_LINK_WIDTH_SUPPORTED_F);
	if (policy->links.widths.given && widths)
		wish(wishes, IB_PORT_LINK_WIDTH_ENABLED_F, widths);
	if (!policy->links.speeds.given)
		return;
	unsigned extended = policy->links.speeds.value / SPEED_FDR & shown(port, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F);
	/* Links train at SDR first. */
	wish(wishes, IB_PORT_LINK_SPEED_ENABLED_F,
	     (policy->links.speeds.value & shown(port, IB_PORT_LINK_SPEED_SUPPORTED_F)) | SPEED_SDR);
	if (node_capabilities(port->node) & CAP_EXTENDED_SPEEDS &&
	    (extended || shown(port, IB_PORT_LINK_SPEED_EXT_ENABLED_F)))
		wish(wishes, IB_PORT_LINK_SPEED_EXT_ENABLED_F, extended ?: NO_EXTENDED_SPEEDS);
}

static void wish_link(const struct sm *sm, const struct port *port, struct wishes *wishes)
{
	const struct policy *policy = sm->policy;
	struct link_terms terms = link_terms(policy, port, sm->round.improve_links);
	if (terms.bounce) /* new terms wait until the link is back in Init */
		terms = (struct link_terms){ .mtu = port->mtu, .vls = shown(port, IB_PORT_OPER_VLS_F) };
	wish(wishes, IB_PORT_NEIGHBOR_MTU_F, terms.mtu);
	wish(wishes, IB_PORT_OPER_VLS_F, terms.vls);
	if (policy->qos.given) {
		struct port_qos tables;
		qos_compile(policy, port, terms.vls, &tables);
		wish(wishes, IB_PORT_VL_HIGH_LIMIT_F, tables.high_limit);
	}
	if (!port->number)
		return;
	wish(wishes, IB_PORT_LOCAL_PHYS_ERR_F, policy->links.error_threshold.value);
	wish(wishes, IB_PORT_OVERRUN_ERR_F, policy->links.error_threshold.value);
	wish_speeds(policy, port, wishes);
}

static bool is_to_enforce(const struct port *port)
{
	return !port_is_end(port) && !port_is_trunk(port) && port_pkey_room(port);
}

static void wish_switching(const struct sm *sm, const struct port *port, struct wishes *wishes)
{
	const typeof(sm->policy->links) *links = &sm->policy->links;
	wish(wishes, IB_PORT_HOQ_LIFE_F, port_is_trunk(port) ? links->hoq_life.value : links->host_hoq_life.value);
	wish(wishes, IB_PORT_VL_STALL_COUNT_F, links->vl_stall_count.value);
	/* A switch that has the tables, but claims neither direction, is taken to do both. */
	bool inbound = field_get(port->node->switch_info, IB_SW_PARTITION_ENF_INB_F);
	bool outbound = field_get(port->node->switch_info, IB_SW_PARTITION_ENF_OUTB_F);
	wish(wishes, IB_PORT_PART_EN_INB_F, is_to_enforce(port) && (inbound || !outbound));
	wish(wishes, IB_PORT_PART_EN_OUTB_F, is_to_enforce(port) && (outbound || !inbound));
}

static void gather(const struct sm *sm, const struct port *port, struct wishes *wishes)
{
	wishes->count = 0;
	if (port_is_end(port))
		wish_addresses(sm, port->node, wishes);
	if (port_has_link(port))
		wish_link(sm, port, wishes);
	if (!port_is_end(port) && port->peer)
		wish_switching(sm, port, wishes);
}

/* A digest of the wishes and of what the port shows, or 0 if it shows just what is wished. */
static uint64_t discrepancy(const struct sm *sm, const struct port *port)
{
	struct wishes wishes;
	gather(sm, port, &wishes);
	uint64_t digest = 0;
	bool differs = false;
	each (wanted, wishes) {
		uint64_t value = shown(port, wanted->field);
		differs |= value != wanted->value;
		digest = digest_add(digest_add(digest, wanted->value), value);
	}
	return differs ? digest | 1 : 0;
}

bool settings_are_written(const struct sm *sm, const struct port *port)
{
	uint64_t digest = discrepancy(sm, port);
	return !digest || digest == progress_of(port)->settings_written;
}

/* A Set has no field mask, and some fields must not be echoed as they were read. */
void settings_request(const struct sm *sm, struct port *port, struct smp *smp)
{
	static const enum MAD_FIELDS unchanged_by_zero[] = {
		IB_PORT_STATE_F,
		IB_PORT_PHYS_STATE_F,
		IB_PORT_LINK_DOWN_DEF_F,
		IB_PORT_LINK_WIDTH_ENABLED_F,
		IB_PORT_LINK_SPEED_ENABLED_F,
		IB_PORT_LINK_SPEED_EXT_ENABLED_F,
	};
	*smp = (struct smp){ port->node, port, UMAD_SM_ATTR_PORT_INFO, port_info_modifier(port), .set = true };
	memcpy(smp->data, port->info, sizeof smp->data);
	for (size_t i = 0; i < countof(unchanged_by_zero); i++)
		field_set(smp->data, unchanged_by_zero[i], 0);
	field_set(smp->data, IB_PORT_NEIGHBOR_MTU_F, port->number ? port->mtu : MAX(1, shown(port, IB_PORT_MTU_CAP_F)));
	if (port->number)
		field_set(smp->data, IB_PORT_LINK_DOWN_DEF_F, PHYSICAL_POLLING);
	struct wishes wishes;
	gather(sm, port, &wishes);
	each (wanted, wishes) {
		if (is_wide(wanted->field))
			field_set64(smp->data, wanted->field, wanted->value);
		else
			field_set(smp->data, wanted->field, wanted->value);
	}
}

/* Whether the link has been down meanwhile. Then the Set may have reached another host. */
static bool has_fallen(struct sm *sm, const struct smp *smp, const uint8_t *answer, enum link_state expected)
{
	struct port *port = smp->port;
	if (!port->number || MIN(field_get(answer, IB_PORT_STATE_F), LINK_ACTIVE) >= expected)
		return false;
	survey_port(sm, port);
	port->node->progress->behind = true;
	return true;
}

bool settings_absorb(struct sm *sm, const struct smp *smp, const uint8_t *answer, enum link_state expected)
{
	if (has_fallen(sm, smp, answer, expected))
		return false;
	survey_absorb(sm, smp->port, answer);
	return true;
}

static void settings_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct port *port = smp->port;
	struct port_progress *progress = progress_of(port);
	if (result == SMP_ANSWERED && port_is_end(port) && field_get(answer, IB_PORT_LID_F) != port->node->assigned.lid)
		result = SMP_REFUSED;
	if (!round_succeeded(sm, smp, result)) {
		survey_port(sm, port);
		return;
	}
	if (port_is_end(port)) {
		port->node->progress->m_key = field_get64(smp->data, IB_PORT_MKEY_F);
		port->node->progress->locked = port->node->progress->m_key;
	}
	progress->mtu_written = field_get(smp->data, IB_PORT_NEIGHBOR_MTU_F);
	progress->mtu_shown = field_get(answer, IB_PORT_NEIGHBOR_MTU_F);
	if (settings_absorb(sm, smp, answer, port->state)) {
		progress->settings_written = discrepancy(sm, port);
		progress->enforcing = is_to_enforce(port);
	}
}

bool settings_can_be_written(const struct sm *sm, const struct port *port)
{
	return !port_is_end(port) || (port->node->assigned.lid && sm->fabric->local->assigned.lid);
}

static bool next_of(struct sm *sm, struct port *port, struct smp *smp)
{
	if (!settings_can_be_written(sm, port))
		return false;
	if (settings_are_written(sm, port)) {
		progress_of(port)->enforcing = port->peer && is_to_enforce(port);
		return false;
	}
	settings_request(sm, port, smp);
	smp->done = settings_written;
	return true;
}

/* End ports have a step of their own, since their Set may change the key that all the others need. */
static bool next_end(struct sm *sm, struct node *node, struct smp *smp)
{
	return !node->progress->cursor++ && next_of(sm, node->ports, smp);
}

/* Enforcement goes on only once the table is filled. */
static bool configure_link(struct sm *sm, struct port *port, struct smp *smp)
{
	return port->peer && !(is_to_enforce(port) && progress_of(port)->keys_stale) && next_of(sm, port, smp);
}

const struct step end_settings_step = { "configure", .about_ports = true, .next = next_end };
const struct step link_settings_step = { "configure", .switches_only = true, .about_ports = true,
					 .once_for_port = configure_link };

static void told_to_rejoin(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	smp->node->must_rejoin &= !round_succeeded(sm, smp, result);
	if (result == SMP_ANSWERED)
		(void)has_fallen(sm, smp, answer, smp->port->state);
}

static bool next_rejoin(struct sm *sm, struct node *node, struct smp *smp)
{
	if (node->progress->cursor++ || !node->must_rejoin || !node->serving)
		return false;
	if (!(node_capabilities(node) & CAP_REREGISTER)) {
		node->must_rejoin = false;
		return false;
	}
	settings_request(sm, node->ports, smp);
	field_set(smp->data, IB_PORT_CLIENT_REREG_F, 1);
	smp->done = told_to_rejoin;
	return true;
}

const struct step rejoin_step = { "ask for a rejoin from", .next = next_rejoin };
