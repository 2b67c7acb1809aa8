/* The one matcher, and the making of answers. */
#include "sa/query.h"

#include <stdio.h>

/* Past these a search ends with "no resources". The work is a few seconds', far more than any table that fits takes. */
constexpr size_t REPLY_MAX = 64 << 20;
constexpr size_t WORK_MAX = 32'000'000;
/* Once the SA holds this many jobs, services or subscriptions, each port is down to the few that it needs. */
constexpr size_t CROWDED = 1 << 17;
constexpr size_t WHEN_CROWDED = 4;
constexpr int RMPP_RETRIES = 3;

static void fill_bits(void *set, size_t first, size_t count)
{
	uint8_t *bytes = set;
	if ((first | count) % 8 == 0)
		memset(bytes + first / 8, 0xFF, count / 8);
	else
		for (size_t bit = first; bit < first + count; bit++)
			bytes[bit / 8] |= 0x80 >> bit % 8;
}

/* The first component that names a port counts. */
static void pin(struct query *query, const struct node *node)
{
	if (query->nodes.end == MAX_NODES)
		query->nodes = node ? (struct span){ node->id, node->id + 1 } : (struct span){};
}

static void compile_field(struct query *query, const struct field *field, size_t offset)
{
	uint8_t *asked = (uint8_t *)query->pattern + offset / 8, *compared = (uint8_t *)query->compared + offset / 8;
	size_t size = field->bits / 8;
	fill_bits(query->compared, offset, field->bits);
	switch (field->match) {
	case MATCH_LID:
		const struct node *node = fabric_by_lid(query->sa->fabric, asked[0] << 8 | asked[1]);
		if (node)
			memcpy(asked, &(__be16){ htobe16(node->assigned.lid) }, size);
		pin(query, node);
		break;
	case MATCH_GUID:
		__be64 guid;
		memcpy(&guid, asked + size - sizeof guid, sizeof guid);
		pin(query, fabric_by_guid(query->sa->fabric, be64toh(guid)));
		break;
	case MATCH_PORT:
		query->ports = (struct span){ *asked, *asked + 1 };
		*compared = 0;
		break;
	case MATCH_PKEY:
		compared[0] = PKEY_BASE >> 8;
		break;
	case MATCH_TEXT:
		size_t length = MIN(strnlen((const char *)asked, size) + 1, size);
		memset(compared + length, 0, size - length);
		break;
	case MATCH_CAPABILITIES:
		if (be32toh(query->mad->mad_hdr.attr_mod) >> 31)
			memcpy(compared, asked, size);
		break;
	default:
		break;
	}
}

void query_compile(struct query *query, const struct field *fields)
{
	size_t offset = 0, component = 0;
	query->nodes.end = query->ports.end = MAX_NODES;
	memcpy(query->pattern, query_data(query), query->kind->size);
	for (const struct field *field = fields; field->name; field++) {
		bool hidden = query->trust < field->shown_to;
		bool counts = hidden ? field->match == MATCH_PASSWORD : field->match != MATCH_ANY;
		for (unsigned i = 0; i <= field->repeats; i++, component++, offset += field->bits) {
			if (hidden)
				fill_bits(query->hidden, offset, field->bits);
			if (counts && query_has(query, component))
				compile_field(query, field, offset);
		}
	}
}

static uint64_t word_at(const void *record, size_t index)
{
	uint64_t word;
	memcpy(&word, (const uint8_t *)record + index * sizeof word, sizeof word);
	return word;
}

void query_offer(struct query *query, const void *record)
{
	query->work++;
	for (size_t i = 0; query->mask && i < query->kind->size / 8; i++)
		if ((word_at(record, i) ^ query->pattern[i]) & query->compared[i])
			return;
	query_show(query, record);
}

void query_show(struct query *query, const void *record)
{
	uint64_t shown[RECORD_MAX / 8];
	for (size_t i = 0; i < query->kind->size / 8; i++)
		shown[i] = word_at(record, i) & ~query->hidden[i];
	query_add(query, shown);
}

void query_add(struct query *query, const void *record)
{
	buffer *reply = query->reply;
	size_t size = query->kind->size;
	if (query->status || query->count == query->wanted)
		return;
	if (reply->count + size > REPLY_MAX) {
		query_refuse(query, STATUS_NO_RESOURCES, "the answer would be over %zu MiB; ask for less at a time",
			     REPLY_MAX >> 20);
		return;
	}
	if (reply->count + size > reply->room)
		reply->at = xreserve(reply->at, &reply->room, reply->count + size, 1);
	memcpy(reply->at + reply->count, record, size);
	reply->count += size;
	query->count++;
}

bool query_sees_port(const struct query *query, const struct port *port)
{
	const struct node *near = port->node, *far = port->neighbour;
	return query_sees(query, node_is_switch(near) && far && !node_is_switch(far) && far->serving ? far : near);
}

static void search_node(struct query *query, const struct node *node)
{
	const struct record_kind *kind = query->kind;
	query->work++;
	if (kind->of_node && query_sees(query, node))
		kind->of_node(query, node);
	if (!kind->of_port || (!node->serving && node != query->requester))
		return;
	struct span ports = node_is_switch(node) ? query->ports : (struct span){ 0, 1 };
	for (unsigned i = ports.first; i < MIN(ports.end, node_port_slots(node)); i++, query->work++)
		if (query_sees_port(query, &node->ports[i]))
			kind->of_port(query, &node->ports[i]);
}

static bool search_nodes(struct query *query)
{
	const struct record_kind *kind = query->kind;
	const struct sa *sa = query->sa;
	size_t end = MIN(query->nodes.end, sa->fabric->nodes.count);
	uint64_t *id = query->cursor;
	for (*id = MAX(*id, query->nodes.first); *id < end && query_continues(query); ++*id) {
		const struct node *node = sa->fabric->nodes.at[*id];
		if (kind->of_client && sa->clients[*id])
			kind->of_client(query, sa->clients[*id]);
		else if (!kind->of_client && node && (!kind->only_where || kind->only_where(node)))
			search_node(query, node);
	}
	return *id >= end;
}

bool query_search(struct query *query, size_t work)
{
	query->budget = query->work + work;
	if (query->kind->search ? query->kind->search(query) : search_nodes(query))
		return true;
	if (!query->status && query->work > WORK_MAX)
		query_refuse(query, STATUS_NO_RESOURCES, "the search takes too long; ask for less at a time");
	return query->status || query->count == query->wanted;
}

void query_reply(struct query *query)
{
	uint8_t method = query->mad->mad_hdr.method;
	bool is_table = method == UMAD_SA_METHOD_GET_TABLE || method == UMAD_SA_METHOD_GET_MULTI;
	if (!query->status && !is_table && query->count != 1)
		query->status = query->count ? STATUS_TOO_MANY : STATUS_NO_RECORDS;

	buffer *reply = query->reply;
	struct umad_sa_packet *mad = (struct umad_sa_packet *)reply->at;
	struct packet packet = { .address = query->address, .bytes = mad, .length = sizeof *mad };
	packet.address.qkey = htobe32(UMAD_QKEY);
	memset(mad, 0, SA_HEADER);
	mad->mad_hdr = query->mad->mad_hdr;
	mad->mad_hdr.method = (method == UMAD_METHOD_SET ? UMAD_METHOD_GET : method) | UMAD_METHOD_RESP_MASK;
	mad->mad_hdr.status = htobe16(query->status);
	mad->comp_mask = query->mad->comp_mask;
	if (query->kind == &multipath_records)
		mad->mad_hdr.attr_id = htobe16(UMAD_SA_ATTR_PATH_REC);
	if (!query->status && query->count)
		mad->attr_offset = htobe16(query->kind->size / 8);

	if (query->status) {
		memcpy(mad->data, query->mad->data, sizeof mad->data);
	} else if (is_table) {
		mad->rmpp_hdr = (struct umad_rmpp_hdr){ .rmpp_version = UMAD_RMPP_VERSION,
							.rmpp_type = IB_RMPP_TYPE_DATA,
							.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE };
		packet.length = reply->count;
		packet.retries = RMPP_RETRIES;
	} else {
		memset(reply->at + reply->count, 0, sizeof *mad - reply->count);
	}
	query->sa->io->send(query->sa->io, &packet);
}

const char *method_name(uint8_t method)
{
	static const char *const methods[256] = {
		[UMAD_METHOD_GET] = "Get",
		[UMAD_METHOD_SET] = "Set",
		[UMAD_SA_METHOD_DELETE] = "Delete",
		[UMAD_SA_METHOD_GET_TABLE] = "GetTable",
		[UMAD_SA_METHOD_GET_MULTI] = "GetMulti",
	};
	return methods[method];
}

void query_refuse(struct query *query, uint16_t status, const char *format, ...)
{
	char reason[768];
	va_list arguments;
	va_start(arguments);
	vsnprintf(reason, sizeof reason, format, arguments);
	va_end(arguments);
	query->status = status;
	query->sa->counters->refused++;
	const struct umad_hdr *header = &query->mad->mad_hdr;
	log_request(query->sa->log, query->requester->guid, "refused %s(%s) from %s: %s",
		    method_name(header->method) ?: label_format("method 0x%02x", header->method).text,
		    query->kind ? query->kind->name : label_format("0x%04x", be16toh(header->attr_id)).text,
		    node_label(query->requester).text, reason);
}

bool query_requires(struct query *query, uint64_t required, uint16_t status)
{
	uint64_t missing = required & ~query->mask;
	if (!missing)
		return true;
	struct label names = {};
	for (const struct field *field = query->kind->fields; missing; missing >>= 1 + field->repeats, field++)
		if (missing & 1)
			label_add(&names, " and ", field->name);
	query_refuse(query, status, "its component mask lacks %s", names.text);
	return false;
}

bool query_has_room(struct query *query, uint16_t status, size_t held, size_t total, const struct setting *limit,
		    const char *key)
{
	if (held >= limit->value)
		query_refuse(query, status, "the port is at its limit of %zu; see `sa.limits.%s`", (size_t)limit->value,
			     key);
	else if (total >= CROWDED && held >= WHEN_CROWDED)
		query_refuse(query, status, "the SA holds %zu of these in all; lower `sa.limits.%s` to share them out",
			     CROWDED, key);
	else
		return true;
	return false;
}

bool query_acts_for(struct query *query, const struct node *node, uint16_t status)
{
	if (node == query->requester)
		return true;
	each (key, query->requester->assigned.keys)
		if (*key & PKEY_FULL && node_key(node, *key))
			return true;
	query_refuse(query, status, "only a full member of a partition of %s may speak for it", node_label(node).text);
	return false;
}
