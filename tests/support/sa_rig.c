#include "support/sa_rig.h"

#include "routing/routes.h"

#include <assert.h>

constexpr size_t HEADER = 56;

static void keep_packet(struct io *io, const struct packet *packet)
{
	struct sa_rig *rig = (struct sa_rig *)io;
	const struct umad_sa_packet *mad =
		memcpy(xcalloc(1, MAX(packet->length, sizeof *mad)), packet->bytes, packet->length);
	struct sent sent = { *packet, mad, be16toh(mad->mad_hdr.status), 0 };
	sent.packet.bytes = mad;
	if (!(mad->rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE))
		sent.count = !sent.status;
	else if (mad->attr_offset)
		sent.count = (packet->length - HEADER) / 8 / be16toh(mad->attr_offset);
	vec_push(&rig->sent, sent);
}

static usec tell_time(struct io *io)
{
	return ((struct sa_rig *)io)->now;
}

static void keep_line(struct io *io, const char *line)
{
	vec_push(&((struct sa_rig *)io)->lines, text_format("%s", line));
}

static void route(struct fabric *fabric, struct mcast *mcast)
{
	struct routes *routes = routes_new();
	[[maybe_unused]] bool proved = routes_update(routes, fabric).proved;
	assert(proved);
	size_t count = routes_top(routes) + 1;
	each (node, fabric->switches) {
		(*node)->lft.at = memcpy(xcalloc(count, 1), routes_table(routes, *node), count);
		(*node)->lft.count = count;
	}
	mcast_follow_routes(mcast, routes);
	routes_free(routes);
}

struct plan *sa_rig_plan(const struct sa_rig *rig, const char *text)
{
	struct diags diags = {};
	struct policy *policy =
		policy_parse(&(struct source){ .name = "rig.yaml", .text = text, .length = strlen(text) }, 1, &diags);
	if (!policy) {
		fprintf(stderr, "%s\n", diag_line(diags.all.at));
		abort();
	}
	diags_free(&diags);
	return plan_build(&(struct plan_inputs){ .fabric = rig->fabric, .policy = policy });
}

void sa_rig_install(struct sa_rig *rig, struct plan *plan, uint64_t sa_key)
{
	mcast_install(rig->mcast, plan->policy);
	sa_install(rig->sa, plan->policy, sa_key);
	if (rig->plan) {
		plan_free(rig->plan);
		policy_free(rig->policy);
	}
	rig->plan = plan;
	rig->policy = (struct policy *)plan->policy;
}

void sa_rig_reload(struct sa_rig *rig, const char *text, uint64_t sa_key)
{
	struct plan *plan = sa_rig_plan(rig, text);
	plan_install(plan, rig->fabric, nullptr);
	sa_rig_install(rig, plan, sa_key);
}

struct sa_rig *sa_rig_new(const char *shape, const char *policy)
{
	struct sa_rig *rig = xcalloc(1, sizeof *rig);
	rig->io = (struct io){ .send = keep_packet, .now = tell_time, .write_log = keep_line };
	rig->now = 60 * SECOND;
	rig->fabric = shape_build("%s", shape);
	rig->fabric->local = shape_host(rig->fabric, 0);
	rig->fabric->local->manager = (struct manager){ .answered = true, .state = SM_MASTER, .priority = 7 };
	unsigned lid = 1;
	each (node, rig->fabric->switches)
		field_set((*node)->ports->info, IB_PORT_LID_F, lid++);
	for (unsigned host = 0; shape_host(rig->fabric, host); host++)
		field_set(shape_host(rig->fabric, host)->ports->info, IB_PORT_LID_F, lid++);
	rig->log = log_new(&rig->io);
	rig->mcast = mcast_new(rig->fabric, nullptr, rig->log);
	rig->sa = sa_new(&rig->io, rig->log, rig->fabric, rig->mcast, &rig->counters);
	sa_rig_reload(rig, policy, DEFAULT_KEY);
	route(rig->fabric, rig->mcast);
	each (node, rig->fabric->nodes) {
		(*node)->serving = true;
		sa_node_ready(rig->sa, *node);
	}
	return rig;
}

void sa_rig_forget(struct sa_rig *rig)
{
	each (sent, rig->sent)
		free((void *)sent->mad);
	vec_free(&rig->sent);
}

void sa_rig_free(struct sa_rig *rig)
{
	sa_free(rig->sa);
	mcast_free(rig->mcast);
	log_free(rig->log);
	fabric_free(rig->fabric);
	plan_free(rig->plan);
	policy_free(rig->policy);
	sa_rig_forget(rig);
	each (line, rig->lines)
		free(*line);
	vec_free(&rig->lines);
	free(rig);
}

void sa_rig_remove(struct sa_rig *rig, struct node *node)
{
	sa_node_gone(rig->sa, node);
	mcast_node_gone(rig->mcast, node);
	fabric_remove(rig->fabric, node);
}

static void put(uint8_t *bytes, struct piece piece)
{
	for (size_t i = piece.size; i--; piece.value >>= 8)
		bytes[piece.offset + i] = piece.value;
}

struct packet sa_rig_packet(struct sa_rig *rig, const struct sa_request *request, struct umad_sa_packet *mad)
{
	const struct piece header[] = {
		{ 0, 3, 0x01'03'02 },	      { 3, 1, request->method },
		{ 8, 8, ++rig->tid },	      { 16, 2, request->attribute },
		{ 20, 4, request->modifier }, { 26, 1, request->method == UMAD_SA_METHOD_GET_MULTI },
		{ 36, 8, request->key },      { 48, 8, request->mask },
	};
	*mad = (struct umad_sa_packet){};
	for (size_t i = 0; i < countof(header); i++)
		put((uint8_t *)mad, header[i]);
	for (size_t i = 0; i < countof(request->pieces); i++)
		put(mad->data, request->pieces[i]);
	uint16_t lid = shape_host(rig->fabric, request->host)->assigned.lid;
	return (struct packet){ .address = { .lid = htobe16(lid), .qpn = htobe32(request->qpn ?: 1) },
				.bytes = mad,
				.length = sizeof *mad };
}

void sa_rig_post(struct sa_rig *rig, const struct sa_request *request)
{
	alignas(8) struct umad_sa_packet mad;
	struct packet packet = sa_rig_packet(rig, request, &mad);
	sa_receive(rig->sa, &packet);
}

usec sa_rig_run(struct sa_rig *rig)
{
	usec next;
	while ((next = sa_run(rig->sa)) <= rig->now)
		;
	return next;
}

const struct sent *sa_rig_ask(struct sa_rig *rig, const struct sa_request *request)
{
	sa_rig_forget(rig);
	sa_rig_post(rig, request);
	sa_rig_run(rig);
	each (sent, rig->sent)
		if (sent->mad->mad_hdr.method & UMAD_METHOD_RESP_MASK && be64toh(sent->mad->mad_hdr.tid) == rig->tid)
			return sent;
	return nullptr;
}

uint64_t sent_number(const struct sent *sent, size_t record, size_t offset, size_t size)
{
	offset += HEADER + record * 8 * be16toh(sent->mad->attr_offset);
	assert(offset + size <= sent->packet.length);
	uint64_t number = 0;
	for (size_t i = 0; i < size; i++)
		number = number << 8 | ((const uint8_t *)sent->mad)[offset + i];
	return number;
}

size_t sa_rig_logged(const struct sa_rig *rig, const char *text)
{
	size_t count = 0;
	each (line, rig->lines)
		count += strstr(*line, text) != nullptr;
	return count;
}
