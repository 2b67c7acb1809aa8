/* PathRecord and MultiPathRecord: which pairs of ports and LIDs a request means. path.c decides each. */
#include "sa/query.h"

#include <infiniband/sa.h>

enum {
	SERVICE_ID_HIGH,
	SERVICE_ID_LOW,
	DGID,
	SGID,
	DLID,
	SLID,
	RAW,
	FLOW_LABEL = 8,
	HOP_LIMIT,
	TCLASS,
	REVERSIBLE,
	NUMB_PATH,
	PKEY,
	QOS_CLASS,
	SL,
	MTU_SELECTOR,
	RATE_SELECTOR = 18,
	LIFE_SELECTOR = 20,
};
enum { REVERSIBLE_BIT = 0x80, PATHS_MAX = 0x7F, EXACTLY = UMAD_SA_SELECTOR_EXACTLY << UMAD_SA_SELECTOR_SHIFT };
constexpr size_t WORK_PER_PATH = 3;

/* One side of a request: a port, with the GID to answer with. A LID of 0 means all of its LIDs. */
struct end {
	bool named;
	const struct node *node;
	struct gid gid;
	uint16_t lid;
};

struct search {
	struct query *query;
	struct path_request request;
	struct end source, destination;
	size_t per_pair;
};

/* Reads what is asked of each path. False if no path can do, or it refused. */
static bool read_terms(struct search *search, const struct ibv_path_record *asked, uint64_t mask)
{
	struct query *query = search->query;
	struct path_request *request = &search->request;
	*request = (struct path_request){
		.has_pkey = mask >> PKEY & 1,
		.has_sl = mask >> SL & 1,
		.has_service_id = mask >> SERVICE_ID_HIGH & 1,
		.has_qos_class = mask >> QOS_CLASS & 1,
		.must_reverse = mask >> REVERSIBLE & 1 && asked->reversible_numpath & REVERSIBLE_BIT,
		.pkey = be16toh(asked->pkey),
		.qos_class = be16toh(asked->qosclass_sl) >> 4,
		.sl = be16toh(asked->qosclass_sl) & 0xF,
		.service_id = be64toh(asked->service_id),
		.mtu = bound_of(mask >> MTU_SELECTOR, asked->mtu),
		.rate = bound_of(mask >> RATE_SELECTOR, asked->rate),
		.packet_life = bound_of(mask >> LIFE_SELECTOR, asked->packetlifetime),
	};
	search->per_pair = mask >> NUMB_PATH & 1 ? asked->reversible_numpath & PATHS_MAX : SIZE_MAX;
	if (request->rate.given && !rate_rank(request->rate.value))
		query_refuse(query, STATUS_INVALID, "%u is not the code of a rate", request->rate.value);
	else if (request->mtu.given && (!request->mtu.value || request->mtu.value > MTU_MAX))
		query_refuse(query, STATUS_INVALID, "%u is not the code of an MTU", request->mtu.value);
	else if (request->has_service_id != (mask >> SERVICE_ID_LOW & 1))
		query_refuse(query, STATUS_INSUFFICIENT, "its component mask has only half of the ServiceID");
	bool raw = mask >> RAW & 1 && be32toh(asked->flowlabel_hoplimit) >> 31;
	return !query->status && !raw;
}

/* False if the request names a port that there is not. */
static bool read_end(struct query *query, struct end *end, unsigned by_gid, const void *gid, unsigned by_lid,
		     __be16 lid)
{
	*end = (struct end){ .named = query_has(query, by_gid) || query_has(query, by_lid) };
	if (query_has(query, by_gid)) {
		end->gid = gid_at(gid);
		end->node = sa_port(query->sa, end->gid);
		if (!end->node) {
			query_refuse(query, 0, "no port has GID %s", gid_label(end->gid).text);
			return false;
		}
	}
	if (!query_has(query, by_lid))
		return true;
	end->lid = be16toh(lid);
	const struct node *owner = fabric_by_lid(query->sa->fabric, end->lid);
	if (!owner)
		query_refuse(query, 0, "no port has LID %u", end->lid);
	else if (!end->node)
		*end = (struct end){ true, owner, sa_gid(query->sa, owner->guid), end->lid };
	else if (owner != end->node)
		query_refuse(query, STATUS_INVALID, "GID %s and LID %u are of different ports",
			     gid_label(end->gid).text, end->lid);
	return owner && owner == end->node;
}

static void add_path(const struct search *search, const struct path *path, uint8_t preference)
{
	struct ibv_path_record record = {
		.dlid = htobe16(search->request.dlid),
		.slid = htobe16(search->request.slid),
		.reversible_numpath = path->reversible ? REVERSIBLE_BIT : 0,
		.pkey = htobe16(path->pkey),
		.qosclass_sl = htobe16(path->sl),
		.mtu = EXACTLY | path->mtu,
		.rate = EXACTLY | path->rate,
		.packetlifetime = EXACTLY | path->packet_life,
		.preference = preference,
	};
	memcpy(&record.sgid, &search->source.gid, sizeof record.sgid);
	memcpy(&record.dgid, &search->destination.gid, sizeof record.dgid);
	query_add(search->query, &record);
}

struct pair {
	size_t source, destination;
};

/* Numbers all pairs so that the first ones have no end in common. */
static struct pair nth_pair(size_t n, size_t sources, size_t destinations)
{
	return n ? (struct pair){ n % sources, (n % sources + n / sources) % destinations } : (struct pair){};
}

/* Adds the paths between the two ends' LIDs. Returns the last verdict if there were none. */
static struct path add_paths(struct search *search)
{
	enum { BEST = 0, OVERLAPPING = 2 };
	const struct end *from = &search->source, *to = &search->destination;
	struct path_request *request = &search->request;
	request->source = from->node;
	request->destination = to->node;
	size_t slids = from->lid ? 1 : 1U << from->node->assigned.lmc;
	size_t dlids = to->lid ? 1 : 1U << to->node->assigned.lmc;
	size_t found = 0;
	struct path path = {};
	for (size_t n = 0; n < slids * dlids && found < search->per_pair && path.refusal != PATH_NO_PARTITION; n++) {
		struct pair pair = nth_pair(n, slids, dlids);
		request->slid = from->lid ?: from->node->assigned.lid + pair.source;
		request->dlid = to->lid ?: to->node->assigned.lid + pair.destination;
		path = path_decide(search->query->sa->policy, request, nullptr);
		search->query->work += WORK_PER_PATH;
		if (!path.refusal) {
			add_path(search, &path, n < MIN(slids, dlids) ? BEST : OVERLAPPING);
			found++;
		}
	}
	return found ? (struct path){} : path;
}

/* A host that asks for one path and gets none is about to fail, so the log says why. */
static void answer_pair(struct search *search)
{
	struct query *query = search->query;
	const struct node *from = search->source.node, *to = search->destination.node;
	const struct node *unready = !from->serving && from != query->requester ? from : to;
	if (!unready->serving && unready != query->requester) {
		query_refuse(query, 0, "%s is not set up yet", node_label(unready).text);
		return;
	}
	if (from != query->requester && to != query->requester && !(query_sees(query, from) && query_sees(query, to))) {
		query_refuse(query, 0, "it asks for a path of %s, with which it shares no partition; see `partitions`",
			     node_label(query_sees(query, from) ? to : from).text);
		return;
	}
	struct path path = add_paths(search);
	if (path.refusal) {
		scoped char *reason = path_reason(query->sa->policy, &search->request, &path);
		query_refuse(query, 0, "no path from %s to %s: %s",
			     from == query->requester ? "it" : node_label(from).text,
			     to == query->requester ? "it" : node_label(to).text, reason);
	}
}

/* Moves an end that the request leaves open to the node with this id. Returns whether the requester sees the end. */
static bool visit(struct query *query, struct end *end, size_t id)
{
	const struct node *node = end->named ? end->node : query->sa->fabric->nodes.at[id];
	query->work++;
	if (!query_sees(query, node))
		return false;
	if (!end->named)
		*end = (struct end){ .node = node, .gid = sa_gid(query->sa, node->guid) };
	return true;
}

static bool search_pairs(struct search *search)
{
	struct query *query = search->query;
	size_t nodes = query->sa->fabric->nodes.count;
	size_t sources = search->source.named ? 1 : nodes, destinations = search->destination.named ? 1 : nodes;
	uint64_t *from = &query->cursor[0], *to = &query->cursor[1];
	for (; *from < sources && query_continues(query); ++*from, *to = 0) {
		if (!visit(query, &search->source, *from))
			continue;
		for (; *to < destinations; ++*to) {
			if (!query_continues(query))
				return false;
			if (visit(query, &search->destination, *to))
				add_paths(search);
		}
	}
	return *from >= sources;
}

/* The group's own values, so that a join and a path cannot disagree. */
static void answer_multicast(const struct search *search, const struct ibv_path_record *asked)
{
	struct query *query = search->query;
	const struct group *group = mcast_find(query->sa->mcast, gid_at(&asked->dgid));
	const struct node *source = search->source.node ?: query->requester;
	uint16_t pkey = group ? be16toh(group->record.pkey) : 0;
	if (!group || !node_key(query->requester, pkey) || !node_key(source, pkey) || !query_sees(query, source)) {
		query_refuse(query, 0, "there is no group %s in its partitions", gid_label(gid_at(&asked->dgid)).text);
		return;
	}
	const struct umad_sa_mcmember_record *values = &group->record;
	uint32_t sl_flow_hop = be32toh(values->sl_flow_hop);
	struct ibv_path_record record = {
		.dgid = asked->dgid,
		.dlid = values->mlid,
		.slid = htobe16(search->source.lid ?: source->assigned.lid),
		.flowlabel_hoplimit = htobe32(sl_flow_hop & 0x0FFF'FFFF),
		.tclass = values->tclass,
		.reversible_numpath = 1,
		.pkey = values->pkey,
		.qosclass_sl = htobe16(sl_flow_hop >> 28),
		.mtu = values->mtu,
		.rate = values->rate,
		.packetlifetime = values->pkt_life,
	};
	struct gid sgid = search->source.named ? search->source.gid : sa_gid(query->sa, source->guid);
	memcpy(&record.sgid, &sgid, sizeof sgid);
	const struct path_request *request = &search->request;
	if (values->mlid && search->per_pair && group_is_within(values, request->mtu, GROUP_MTU) &&
	    group_is_within(values, request->rate, GROUP_RATE) &&
	    group_is_within(values, request->packet_life, GROUP_PACKET_LIFE))
		query_offer(query, &record);
}

/* Only a group's path is matched field by field. */
static const struct field path_fields[] = {
	FIELD("ServiceID", 32, MATCH_ANY, .repeats = 1),
	FIELD("DGID", 128, MATCH_ANY),
	FIELD("SGID", 128, MATCH_ANY),
	FIELD("DLID", 16),
	FIELD("SLID", 16, MATCH_ANY),
	FIELD("RawTraffic", 1),
	RESERVED(3),
	FIELD("FlowLabel", 20),
	FIELD("HopLimit", 8),
	FIELD("TClass", 8),
	FIELD("Reversible", 1, MATCH_ANY),
	FIELD("NumbPath", 7, MATCH_ANY),
	FIELD("P_Key", 16, MATCH_PKEY),
	FIELD("QoSClass", 12, MATCH_ANY),
	FIELD("SL", 4),
	{},
};

static bool search_paths(struct query *query)
{
	const struct ibv_path_record *asked = query_data(query);
	struct search search = { .query = query };
	if (!read_terms(&search, asked, query->mask) ||
	    !read_end(query, &search.source, SGID, &asked->sgid, SLID, asked->slid))
		return true;
	if (query->mad->mad_hdr.method == UMAD_METHOD_GET)
		query->wanted = search.per_pair = 1;
	if (query_has(query, DGID) && gid_is_multicast(gid_at(&asked->dgid))) {
		query_compile(query, path_fields);
		answer_multicast(&search, asked);
	} else if (read_end(query, &search.destination, DGID, &asked->dgid, DLID, asked->dlid)) {
		if (!search.source.named || !search.destination.named)
			return search_pairs(&search);
		answer_pair(&search);
	}
	return true;
}

const struct record_kind path_records = {
	RECORD("PathRecord", UMAD_SA_ATTR_PATH_REC, struct ibv_path_record),
	.search = search_paths,
};

struct multipath_record {
	uint8_t terms[13]; /* as a PathRecord has them, from RawTraffic to PacketLifeTime */
	uint8_t service_id_high, independence, source_count, destination_count, service_id_low[7];
	struct gid gids[];
};

enum { MULTI_TERMS = 16, MULTI_SERVICE_ID_HIGH = 16, MULTI_COUNTS = 19, MULTI_SERVICE_ID_LOW = 21 };

static bool read_multipath_terms(struct search *search, const struct multipath_record *asked)
{
	const struct query *query = search->query;
	struct ibv_path_record terms = {};
	uint8_t *bytes = (uint8_t *)&terms;
	memcpy(bytes + offsetof(typeof(terms), flowlabel_hoplimit), asked->terms, sizeof asked->terms);
	bytes[0] = asked->service_id_high;
	memcpy(bytes + 1, asked->service_id_low, sizeof asked->service_id_low);
	uint64_t mask = (query->mask & ((1 << MULTI_TERMS) - 1)) << RAW |
			query_has(query, MULTI_SERVICE_ID_HIGH) << SERVICE_ID_HIGH |
			query_has(query, MULTI_SERVICE_ID_LOW) << SERVICE_ID_LOW;
	return read_terms(search, &terms, mask);
}

static struct end multipath_end(const struct query *query, struct gid gid)
{
	const struct node *node = sa_port(query->sa, gid);
	return (struct end){ .node = query_sees(query, node) ? node : nullptr, .gid = gid };
}

static bool check_multipath(struct query *query, const struct multipath_record *asked)
{
	size_t count = asked->source_count + asked->destination_count;
	if (!(query->mad->rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE))
		query_refuse(query, STATUS_INVALID, "it must be sent by RMPP");
	else if (!query_has(query, MULTI_COUNTS) || !query_has(query, MULTI_COUNTS + 1))
		query_refuse(query, STATUS_INSUFFICIENT, "its component mask needs both SGIDCount and DGIDCount");
	else if (!asked->source_count || !asked->destination_count)
		query_refuse(query, STATUS_INVALID, "it names no source, or no destination");
	else if (query->length < SA_HEADER + sizeof *asked + count * sizeof *asked->gids)
		query_refuse(query, STATUS_INVALID, "it is too short for its %zu GIDs", count);
	for (size_t i = 0; i < count && !query->status; i++)
		if (!sa_port(query->sa, asked->gids[i]))
			query_refuse(query, STATUS_INVALID_GID, "no port has GID %s", gid_label(asked->gids[i]).text);
	return !query->status;
}

/* NumbPath limits the whole answer, and is shared out among the pairs. */
static bool search_multipath(struct query *query)
{
	const struct multipath_record *asked = query_data(query);
	struct search search = { .query = query };
	uint64_t *n = query->cursor;
	if ((!*n && !check_multipath(query, asked)) || !read_multipath_terms(&search, asked))
		return true;
	size_t pairs = (size_t)asked->source_count * asked->destination_count;
	query->wanted = MIN(search.per_pair, PATHS_MAX);
	search.per_pair = howmany(query->wanted, MAX(1, pairs));
	for (; *n < pairs && query_continues(query); ++*n, query->work++) {
		struct pair pair = nth_pair(*n, asked->source_count, asked->destination_count);
		search.source = multipath_end(query, asked->gids[pair.source]);
		search.destination = multipath_end(query, asked->gids[asked->source_count + pair.destination]);
		if (search.source.node && search.destination.node)
			add_paths(&search);
	}
	return *n == pairs;
}

const struct record_kind multipath_records = {
	RECORD("MultiPathRecord", UMAD_SA_ATTR_MULTI_PATH_REC, struct ibv_path_record),
	.only_method = UMAD_SA_METHOD_GET_MULTI,
	.search = search_multipath,
};
