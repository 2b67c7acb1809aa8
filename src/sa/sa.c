/* The SA's life, and the way from a packet to its record kind. */
#include "sa/reports.h"

/* A search that takes more than this waits for its turn. */
constexpr size_t WORK_AT_ONCE = 1024;

static bool describe_class(struct query *query)
{
	enum { SEND_ONLY_FULL_MEMBER = 1 << 12, WIDTH_2X_KNOWN = 1 << 13, HDR_KNOWN = 1 << 15, NDR_KNOWN = 1 << 17 };
	enum { RESPONSE_TIME = 16 };
	uint32_t capabilities2 = UMAD_SA_CAP_MASK2_IS_MCAST_TOP_SUP | UMAD_SA_CAP_MASK2_IS_ADDITIONAL_GUID_SUP |
				 UMAD_SA_CAP_MASK2_IS_FULL_PORTINFO_REC_SUP | UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP |
				 UMAD_SA_CAP_MASK2_IS_MCAST_SERVICE_REC_SUP |
				 UMAD_SA_CAP_MASK2_IS_PORT_INFO_CAPMASK2_MATCH_SUP;
	capabilities2 |= SEND_ONLY_FULL_MEMBER | WIDTH_2X_KNOWN | HDR_KNOWN | NDR_KNOWN;
	if (query->sa->policy->qos.given)
		capabilities2 |= UMAD_SA_CAP_MASK2_IS_QOS_SUP;
	struct umad_class_port_info info = {
		.base_ver = UMAD_BASE_VERSION,
		.class_ver = UMAD_SA_CLASS_VERSION,
		.cap_mask = htobe16(UMAD_SA_CAP_MASK_IS_UD_MCAST_SUP | UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP |
				    UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP),
		.cap_mask2_resp_time = htobe32(capabilities2 << 5 | RESPONSE_TIME),
		.redir_qp = htobe32(1),
		.redir_qkey = htobe32(UMAD_QKEY),
		.trap_qkey = htobe32(UMAD_QKEY),
	};
	query_add(query, &info);
	return true;
}

static const struct record_kind class_port_info = {
	RECORD("ClassPortInfo", UMAD_ATTR_CLASS_PORT_INFO, struct umad_class_port_info),
	.only_method = UMAD_METHOD_GET,
	.search = describe_class,
};

/* The most asked for come first. */
static const struct record_kind *const kinds[] = {
	&path_records, &member_records, &class_port_info, &node_records,    &port_records,  &service_records,
	&inform_info,  &inform_records, &guid_records,	  &link_records,    &pkey_records,  &switch_records,
	&lft_records,  &mft_records,	&sl2vl_records,	  &manager_records, &vlarb_records, &multipath_records,
};

static const struct record_kind *kind_of(uint16_t attribute)
{
	for (size_t i = 0; i < countof(kinds); i++)
		if (kinds[i]->attribute == attribute)
			return kinds[i];
	return nullptr;
}

static bool is_search(const struct record_kind *kind, uint8_t method)
{
	if (kind->only_method)
		return method == kind->only_method;
	return kind != &inform_info && (method == UMAD_METHOD_GET || method == UMAD_SA_METHOD_GET_TABLE);
}

/* Returns whether the answer is complete. */
static bool dispatch(struct query *query)
{
	const struct umad_hdr *header = &query->mad->mad_hdr;
	const struct record_kind *kind = query->kind;
	if (kind && kind->fields)
		query_compile(query, kind->fields);
	if (header->base_version != UMAD_BASE_VERSION || header->class_version != UMAD_SA_CLASS_VERSION)
		query_refuse(query, UMAD_STATUS_BAD_VERSION, "its base and class versions are %u and %u, not 1 and 2",
			     header->base_version, header->class_version);
	else if (!method_name(header->method))
		query_refuse(query, UMAD_STATUS_METHOD_NOT_SUPPORTED, "the SA has no such method");
	else if (kind && kind->set && header->method == UMAD_METHOD_SET)
		kind->set(query);
	else if (kind && kind->delete && header->method == UMAD_SA_METHOD_DELETE)
		kind->delete(query);
	else if (!kind || !is_search(kind, header->method))
		query_refuse(query, UMAD_STATUS_ATTR_NOT_SUPPORTED, "the SA does not support that");
	else if (query->trust < kind->trust)
		query_refuse(query, STATUS_INVALID, "it needs the SA key");
	else
		return query_search(query, WORK_AT_ONCE);
	return true;
}

static void answer(struct sa *sa, const struct packet *packet, struct node *requester, enum trust trust)
{
	const struct umad_sa_packet *mad = packet->bytes;
	struct query query = {
		.sa = sa,
		.kind = kind_of(be16toh(mad->mad_hdr.attr_id)),
		.requester = requester,
		.trust = trust,
		.address = packet->address,
		.mad = mad,
		.length = packet->length,
		.mask = be64toh(mad->comp_mask),
		.wanted = mad->mad_hdr.method == UMAD_METHOD_GET ? 2 : SIZE_MAX, /* two are enough to be too many */
		.reply = &sa->scratch,
	};
	sa->scratch.count = SA_HEADER;
	if (dispatch(&query))
		jobs_answer(&query);
	else
		jobs_add(&query);
}

void sa_receive(struct sa *sa, const struct packet *packet)
{
	const struct umad_sa_packet *mad = packet->bytes;
	/* Reports have deadlines of their own, and a table that was not acknowledged is asked for again. */
	if (packet->timed_out)
		return;
	uint16_t lid = be16toh(packet->address.lid);
	struct node *requester = fabric_by_lid(sa->fabric, lid);
	if (mad->mad_hdr.method & UMAD_METHOD_RESP_MASK) {
		if (requester && sa->clients[requester->id] && mad->mad_hdr.method == UMAD_METHOD_REPORT_RESP)
			reports_answered(sa, sa->clients[requester->id], be64toh(mad->mad_hdr.tid));
		return;
	}

	sa->counters->requests++;
	uint64_t key = field_get64(mad, IB_SA_MKEY_F);
	if (!requester || !requester->assigned.keys.count) {
		log_request(sa->log, 0, "dropped an SA request from LID %u, which belongs to no port that is set up",
			    lid);
	} else if (packet->length < SA_HEADER) {
		log_request(sa->log, requester->guid, "dropped an SA request from %s: it is cut short",
			    node_label(requester).text);
	} else if (key && key != sa->key) {
		log_request(sa->log, requester->guid,
			    "dropped an SA request from %s: it has the wrong SA key; see `sm.sa_key_file`",
			    node_label(requester).text);
	} else {
		answer(sa, packet, requester, sa_trust(sa, key));
		return;
	}
	sa->counters->dropped++;
}

usec sa_run(struct sa *sa)
{
	usec now = sa->io->now(sa->io);
	usec reports = reports_run(sa, now), jobs = jobs_run(sa, now);
	return MIN(reports, jobs);
}

struct client *sa_client(struct sa *sa, struct node *node)
{
	struct client **client = &sa->clients[node->id];
	if (!*client) {
		*client = xcalloc(1, sizeof **client);
		(*client)->node = node;
	}
	return *client;
}

static void drop_client(struct sa *sa, size_t id)
{
	struct client *client = sa->clients[id];
	if (!client)
		return;
	jobs_drop(sa, client);
	services_drop(sa, client);
	subscriptions_drop(sa, client);
	free(client);
	sa->clients[id] = nullptr;
}

enum trust sa_trust(const struct sa *sa, uint64_t key)
{
	return !key || key != sa->key ? UNTRUSTED : key == DEFAULT_KEY ? TRUSTED : KNOWS_SECRET;
}

struct gid sa_gid(const struct sa *sa, uint64_t guid)
{
	return gid_make(sa->policy->subnet.prefix.value, guid);
}

bool sa_is_local_gid(const struct sa *sa, struct gid gid)
{
	return gid_prefix(gid) == LINK_LOCAL_PREFIX || gid_prefix(gid) == sa->policy->subnet.prefix.value;
}

struct node *sa_port(struct sa *sa, struct gid gid)
{
	if (!sa_is_local_gid(sa, gid))
		return nullptr;
	return fabric_by_guid(sa->fabric, gid_guid(gid)) ?: aliases_owner(sa, gid_guid(gid));
}

void sa_node_ready(struct sa *sa, struct node *node)
{
	aliases_admit(sa, node);
	reports_port(sa, node, true);
}

void sa_node_gone(struct sa *sa, struct node *node)
{
	drop_client(sa, node->id);
	reports_port(sa, node, false);
	aliases_forget(sa, node);
}

void sa_install(struct sa *sa, const struct policy *policy, uint64_t sa_key)
{
	sa->policy = policy;
	sa->key = sa_key;
	each (node, sa->fabric->touched)
		if (sa->clients[(*node)->id])
			services_prune(sa, sa->clients[(*node)->id]);
}

struct sa *sa_new(struct io *io, struct log *log, struct fabric *fabric, struct mcast *mcast,
		  struct sa_counters *counters)
{
	struct sa *sa = xcalloc(1, sizeof *sa);
	sa->io = io;
	sa->log = log;
	sa->fabric = fabric;
	sa->mcast = mcast;
	sa->counters = counters;
	sa->scratch.at = xreserve(nullptr, &sa->scratch.room, sizeof(struct umad_sa_packet), 1);
	sa->reports = reports_new();
	mcast_watch(mcast, reports_group, sa);
	each (node, fabric->nodes)
		if (*node && (*node)->serving)
			sa_node_ready(sa, *node);
	return sa;
}

void sa_free(struct sa *sa)
{
	if (!sa)
		return;
	mcast_watch(sa->mcast, nullptr, nullptr);
	for (size_t id = 0; id < sa->fabric->nodes.count; id++) {
		drop_client(sa, id);
		if (sa->fabric->nodes.at[id])
			aliases_forget(sa, sa->fabric->nodes.at[id]);
	}
	reports_free(sa->reports);
	vec_free(&sa->subscriptions);
	vec_free(&sa->scratch);
	free(sa);
}
