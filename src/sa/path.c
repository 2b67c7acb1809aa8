#include "sa/path.h"

#include "mcast/values.h"

/* A packet on its way, and what the cables that it has crossed have in common. */
struct way {
	const struct node *at, *to;
	unsigned lid;
	bool stuck;
	uint8_t mtu, rate, hop_count;
	unsigned kinds; /* a bit for each port_kind that has sent it */
};

static uint8_t slower(uint8_t a, uint8_t b)
{
	return a == b || rate_rank(a) < rate_rank(b) ? a : b;
}

/* A switch's port 0 has no link, so it takes the MTU that it says it can. */
static inline void narrow(struct way *way, const struct port *port)
{
	uint8_t mtu = port->number ? port->mtu : field_get(port->info, IB_PORT_MTU_CAP_F) ?: port->mtu;
	way->mtu = MIN(way->mtu, mtu);
	way->rate = slower(way->rate, port->rate);
}

static struct way set_out(const struct node *from, const struct node *to, unsigned lid)
{
	struct way way = {
		.at = from, .to = to, .lid = lid ?: to->assigned.lid, .mtu = MTU_MAX, .rate = to->ports->rate
	};
	narrow(&way, from->ports);
	narrow(&way, to->ports);
	if (from != to)
		way.kinds = 1U << qos_port_kind(from->ports);
	/* The last switch is known already, so its entry can be on its way while the others are read. */
	const struct node *last = to->ports->neighbour;
	if (last && way.lid < last->lft.count)
		__builtin_prefetch(&last->lft.at[way.lid]);
	__builtin_prefetch(to->ports->peer);
	return way;
}

/* Crosses one cable, as the unicast tables say. Returns false if it has arrived, or is stuck. */
static inline bool step(struct way *way, const struct port **hops)
{
	const struct node *at = way->at;
	if (at == way->to || way->stuck)
		return false;
	const struct port *out = way->hop_count ? nullptr : at->ports;
	if (node_is_switch(at)) {
		unsigned number = node_route(at, way->lid);
		out = number <= at->port_count ? &at->ports[number] : nullptr;
		way->kinds |= 1U << PORT_SWITCH;
	}
	way->stuck = !out || !out->neighbour || way->hop_count == PATH_HOPS;
	if (way->stuck)
		return false;
	narrow(way, out);
	if (hops)
		hops[way->hop_count] = out;
	way->hop_count++;
	way->at = out->neighbour;
	return true;
}

/* A port reaches itself with any key that it holds, even a limited one. */
static uint16_t choose_key(const struct path_request *request)
{
	const struct node *source = request->source, *destination = request->destination;
	if (request->has_pkey) {
		bool match = source == destination ? node_key(source, request->pkey)
						   : nodes_match_on(source, destination, request->pkey);
		return match ? request->pkey : 0;
	}
	uint16_t base = nodes_common_key(source, destination);
	return node_key(source, !base && source == destination ? source->assigned.first_key : base);
}

/* Lowers `*value` to meet a bound, if it can without going under `least`. */
static bool lower(uint8_t *value, struct bound bound, int64_t least)
{
	int64_t nearest = bound_nearest(bound, *value);
	if (nearest < least || nearest > *value)
		return false;
	*value = nearest;
	return true;
}

/* Codes from 19 on are newer than some adapters. */
static uint8_t rate_known_to_both(const struct path_request *request, uint8_t rate)
{
	if (rate < 19)
		return rate;
	uint16_t ours = node_capabilities2(request->source), theirs = node_capabilities2(request->destination);
	return rate_known_to(rate_known_to(rate_known_to(rate, ours), theirs), ours);
}

static void apply_class(const struct policy *policy, const struct path_request *request, struct path *path)
{
	struct qos_request question = {
		.source = request->source,
		.destination = request->destination,
		.pkey = path->pkey,
		.has_service_id = request->has_service_id,
		.has_qos_class = request->has_qos_class,
		.service_id = request->service_id,
		.qos_class = request->qos_class,
	};
	path->qos = qos_classify(policy, &question);
	path->sl = request->has_sl ? request->sl : path->qos.sl;
	path->packet_life = policy->subnet.timeout.value;
	const struct qos_class *class = path->qos.class;
	if (class && class->mtu.given)
		path->mtu = MIN(path->mtu, class->mtu.value);
	if (class && class->rate.given)
		path->rate = slower(path->rate, class->rate.value);
	if (class && class->packet_life.given)
		path->packet_life = class->packet_life.value;
	if (request->source == request->destination)
		path->packet_life = 0;
}

static enum path_refusal apply_bounds(const struct path_request *request, struct path *path)
{
	if (!lower(&path->mtu, request->mtu, 1))
		return PATH_MTU;
	path->rate = rate_known_to_both(request, path->rate);
	uint8_t rate = bound_nearest_rate(request->rate, path->rate);
	if (!rate || slower(rate, path->rate) != rate)
		return PATH_RATE;
	path->rate = request->rate.selector == UMAD_SA_SELECTOR_LESS_THAN ? rate_known_to_both(request, rate) : rate;
	return lower(&path->packet_life, request->packet_life, 0) ? PATH_GRANTED : PATH_PACKET_LIFE;
}

static enum path_refusal decide(const struct policy *policy, const struct path_request *request,
				const struct port **hops, struct path *path)
{
	const struct node *source = request->source, *destination = request->destination;

	/* 1. A partition in which the two can talk. */
	path->pkey = choose_key(request);
	if (!path->pkey)
		return PATH_NO_PARTITION;

	/* 2. The way there, and the way back, which may be narrower. In step, so that their cache misses overlap. */
	struct way there = set_out(source, destination, request->dlid),
		   back = set_out(destination, source, request->slid);
	while (step(&there, hops))
		step(&back, nullptr);
	while (step(&back, nullptr))
		;
	path->hop_count = there.hop_count;
	if (there.stuck || (back.stuck && request->must_reverse)) {
		path->dead_end = there.stuck ? there.at : back.at;
		return there.stuck ? PATH_NO_ROUTE : PATH_NO_WAY_BACK;
	}
	path->reversible = !back.stuck;
	if (back.stuck)
		back = there;
	path->mtu = MIN(there.mtu, back.mtu);
	path->rate = slower(there.rate, back.rate);

	/* 3. Its SL, and its class's limits. */
	apply_class(policy, request, path);
	if (qos_discards(policy, there.kinds | back.kinds, path->sl))
		return PATH_SL_DISCARDED;

	/* 4. The request's own limits. */
	return apply_bounds(request, path);
}

struct path path_decide(const struct policy *policy, const struct path_request *request,
			const struct port *hops[PATH_HOPS])
{
	struct path path = {};
	path.refusal = decide(policy, request, hops, &path);
	return path;
}

static char *partition_reason(const struct policy *policy, const struct path_request *request)
{
	const struct node *source = request->source, *destination = request->destination;
	if (!request->has_pkey)
		return text_format("they share no partition in which one is a full member; see `partitions`");
	const struct partition *partition = policy_partition(policy, request->pkey);
	if (!partition)
		return text_format("no partition has P_Key 0x%04x; see `partitions`", request->pkey & PKEY_BASE);
	const char *name = partition->name.text;
	const struct node *outsider = node_key(source, request->pkey) ? destination : source;
	if (node_key(outsider, request->pkey))
		return text_format("both are limited members of \"%s\"; one must be in `partitions.%s.full`", name,
				   name);
	return text_format("%s is not a member of \"%s\" (P_Key 0x%04x); see `partitions.%s`",
			   node_label(outsider).text, name, request->pkey & PKEY_BASE, name);
}

/* `limit` is the class's, and may be null. */
static char *bound_reason(const struct path *path, enum group_field field, struct bound asked, uint8_t offered,
			  const struct setting *limit, const char *otherwise)
{
	const char *name = group_field_name(field);
	struct label key = limit && limit->given
				   ? label_format("`qos.classes.%.100s.%s`", path->qos.class->name.text, name)
				   : label_format("%s", otherwise);
	return text_format("it asks for %s %s%s, and the path has %s; see %s", name, bound_word(asked),
			   group_value_label(field, asked.value).text, group_value_label(field, offered).text,
			   key.text);
}

char *path_reason(const struct policy *policy, const struct path_request *request, const struct path *path)
{
	const struct qos_class *class = path->qos.class;
	switch (path->refusal) {
	case PATH_NO_PARTITION:
		return partition_reason(policy, request);
	case PATH_NO_ROUTE:
	case PATH_NO_WAY_BACK:
		return text_format("the route %s ends at %s", path->refusal == PATH_NO_ROUTE ? "there" : "back",
				   node_label(path->dead_end).text);
	case PATH_SL_DISCARDED:
		return text_format("SL %u is mapped to VL 15, which discards it; see `qos.tables`", path->sl);
	case PATH_MTU:
		return bound_reason(path, GROUP_MTU, request->mtu, path->mtu, class ? &class->mtu : nullptr,
				    "its links and `links.max_mtu`");
	case PATH_RATE:
		return bound_reason(path, GROUP_RATE, request->rate, path->rate, class ? &class->rate : nullptr,
				    "its slowest link");
	case PATH_PACKET_LIFE:
		return bound_reason(path, GROUP_PACKET_LIFE, request->packet_life, path->packet_life,
				    class ? &class->packet_life : nullptr, "`subnet.timeout`");
	case PATH_GRANTED:
		break;
	}
	return text_format("it was granted");
}
