/* kernel.c - Linux's MAD layer under an SM: what it refuses to send, its TIDs and its time-outs. */
#include "model/model.h"
#include "sm/sm.h"

#include <uthash.h>

constexpr unsigned MOST_AT_ONE_NODE = 2;
constexpr usec RMPP_ACK_TIME = 2 * SECOND;

/* A request that waits for its response. */
struct request {
	uint64_t key; /* class and lower TID */
	struct flight *copy;
	usec timeout, deadline;
	int retries;
	uint8_t *load; /* the count of SMPs in flight that it is part of */
	struct jack *probe; /* the jack that a NodeInfo leaves by */
	struct jack *at; /* the jack that it arrives by */
	UT_hash_handle hh;
};

static uint64_t key_of(const uint8_t *mad)
{
	return peek(mad, MAD_CLASS) << 32 | peek(mad, MAD_TID_LOW);
}

static struct request *find(struct station *station, uint64_t key)
{
	struct request *request;
	HASH_FIND(hh, station->requests, &key, sizeof key, request);
	return request;
}

static struct request *find_for(struct station *station, const uint8_t *mad)
{
	return peek(mad, MAD_TID_HIGH) == station->agent ? find(station, key_of(mad)) : nullptr;
}

static void unload(struct request *request)
{
	if (request && request->load) {
		--*request->load;
		request->load = nullptr;
	}
}

static void finish(struct station *station, struct request *request)
{
	unload(request);
	HASH_DEL(station->requests, request);
	free(request->copy);
	free(request);
}

void kernel_lost(const struct flight *flight)
{
	if (flight->station)
		unload(find_for(flight->station, flight->mad));
}

void kernel_close(struct station *station)
{
	while (station->requests)
		finish(station, station->requests); // NOLINT(clang-analyzer-unix.Malloc): HASH_DEL moves the head
}

static void trace(const struct station *station, const char *verb, const uint8_t *mad)
{
	if (!station->world->verbose || !getenv("TRACE"))
		return;
	char text[4 * DATA_BYTES] = "", *end = text;
	bool is_directed = peek(mad, MAD_CLASS) == CLASS_DIRECTED;
	for (unsigned hop = 1; is_directed && hop <= MIN(peek(mad, MAD_HOP_COUNT), 16); hop++)
		end += sprintf(end, ",%u", mad[AT_PATH_OUT + hop]);
	for (unsigned i = 0; peek(mad, MAD_METHOD) != GET && i < DATA_BYTES; i += 4)
		end += sprintf(end, " %08x", (unsigned)peek(mad + AT_DATA, bytes_at(i, 4)));
	world_say(station->world, "sm%u %s class %02x method %02x attribute %02x:%x status %x tid %x path 0%s",
		  station->index, verb, mad[1], mad[3], (unsigned)peek(mad, MAD_ATTRIBUTE),
		  (unsigned)peek(mad, MAD_MODIFIER), (unsigned)peek(mad, MAD_STATUS), (unsigned)peek(mad, MAD_TID_LOW),
		  text);
}

static void hand_over(struct station *station, void *packet)
{
	sm_receive(station->sm, packet);
}

/* A timed-out request is tagged by its lowest bit, and the agent that it is for by the others. */
static void deliver(void *subject, uint64_t tag)
{
	struct flight *flight = subject;
	struct station *station = jack_end(flight->at)->station;
	struct world *world = station->world;
	if (world->now < station->frozen_until) {
		world_after(world, station->frozen_until - world->now,
			    (struct event){ .fire = deliver, .subject = flight, .tag = tag, .owned = true });
		return;
	}
	if (station->sm && station->agent == tag >> 1) {
		if (flight->described && flight->described->epoch == flight->epoch)
			flight->described->seen_at[station->index] = world->now + 1;
		if (world->tap_in && !(tag & 1))
			world->tap_in(station, flight->mad);
		trace(station, tag & 1 ? "timed out" : "got", flight->mad);
		station_call(station, hand_over,
			     &(struct packet){ .address = flight->address,
					       .bytes = flight->mad,
					       .length = flight->length,
					       .timed_out = tag & 1 });
	}
	free(flight);
}

void kernel_receive(struct station *station, struct flight *flight)
{
	if (peek(flight->mad, MAD_METHOD) & RESPONSE) {
		struct request *request = find_for(station, flight->mad);
		if (!request) {
			free(flight);
			return;
		}
		if (request->probe && request->probe->cable)
			request->probe->probed[station->index] = request->probe->cable->probed[station->index] = PROBED;
		finish(station, request);
	}
	deliver(flight, (uint64_t)station->agent << 1);
}

static void report_timeout(struct station *station, const struct flight *flight, usec delay)
{
	struct flight *header = flight_new(station->jack, 0, flight->mad, HEADER_BYTES);
	header->at = station->jack;
	header->address = flight->address;
	world_after(
		station->world, delay,
		(struct event){ .fire = deliver, .subject = header, .tag = station->agent << 1 | 1, .owned = true });
}

/*
 * Counts an SMP against the node that it is for. A NodeInfo counts against the switch that it leaves, or, once the
 * far end has answered and the engine may count it against either, only against that cable.
 */
static void load_node(struct station *station, struct request *request, struct flight *flight)
{
	struct trail trail;
	struct jack *at = follow_path(station->jack, flight->mad, &trail);
	bool is_probe = at && trail.count && peek(flight->mad, MAD_ATTRIBUTE) == NODE_INFO;
	for (unsigned i = 0; i < trail.count - is_probe; i++)
		flight->misled |= trail.jacks[i]->probed[station->index] != PROBED;
	flight->misled |= station->world->now < station->world->misleads_until;
	if (!at && trail.count && !trail.jacks[trail.count - 1]->cable->device->is_switch && !flight->misled)
		world_violate(station->world, "a directed path goes through an adapter");
	if (!at)
		return;
	request->at = at;
	/* Who discovers a fabric afresh, or a node that had left, knows nothing of what was left on the wire. */
	if (peek(flight->mad, MAD_ATTRIBUTE) == NODE_INFO)
		for (struct request *other = station->requests; other; other = other->hh.next)
			if (!trail.count || (other->at == at && other->copy->sent + 10 * MILLISECOND < flight->sent))
				unload(other);
	flight->misled |= at->device->is_clone || at->device->is_cloned;
	request->probe = is_probe ? trail.jacks[trail.count - 1] : nullptr;
	struct jack *loaded = request->probe ?: at;
	/* The ports of one adapter are separate nodes to an SM. */
	bool by_jack = !loaded->device->is_switch || (is_probe && loaded->probed[station->index]);
	if (flight->misled || (is_probe && (!loaded->device->is_switch || loaded->probed[station->index] == RECABLED)))
		return;
	request->load = by_jack ? &loaded->load[station->index] : &loaded->device->in_flight[station->index];
	if (++*request->load > MOST_AT_ONE_NODE)
		world_violate(station->world, "%u SMPs are in flight to %s", *request->load, loaded->device->name);
}

static void expire(void *subject, uint64_t key);

static void transmit(struct station *station, struct request *request)
{
	struct flight *flight = flight_new(station->jack, request->copy->to_lid, request->copy->mad, MAD_BYTES);
	flight->station = station;
	flight->sent = request->copy->sent;
	flight->address = request->copy->address;
	unload(request);
	if (peek(flight->mad, MAD_CLASS) == CLASS_DIRECTED)
		load_node(station, request, flight);
	request->deadline = station->world->now + request->timeout;
	world_after(station->world, request->timeout,
		    (struct event){ .fire = expire, .subject = station, .tag = request->key });
	flight_launch(flight);
}

static void expire(void *subject, uint64_t key)
{
	struct station *station = subject;
	struct request *request = find(station, key);
	if (!request || request->deadline != station->world->now)
		return;
	if (request->retries-- > 0) {
		transmit(station, request);
		return;
	}
	report_timeout(station, request->copy, 0);
	finish(station, request);
}

static const char *fault_in_directed(const struct station *station, const struct packet *packet, const uint8_t *mad)
{
	unsigned hops = peek(mad, MAD_HOP_COUNT);
	bool is_response = peek(mad, MAD_METHOD) & RESPONSE;
	if (packet->address.lid != PERMISSIVE || peek(mad, MAD_DIRECTED_LIDS) != UINT32_MAX)
		return "a directed SMP has a LID that is not permissive";
	if (hops > 63 || peek(mad, MAD_RETURNING) != is_response ||
	    peek(mad, MAD_HOP_POINTER) != (is_response ? hops + 1 : 0))
		return "a directed SMP has the wrong HopCount, HopPointer or direction";
	if (!is_response && hops && station->jack->number && mad[AT_PATH_OUT + 1] != station->jack->number)
		return "a directed path does not start at the local port";
	return nullptr;
}

static const char *fault_in_sa(const struct packet *packet, const uint8_t *mad)
{
	unsigned method = peek(mad, MAD_METHOD);
	bool is_table = (method == (GET_TABLE | RESPONSE) || method == 0x94) && !peek(mad, MAD_STATUS);
	size_t stride = 8 * peek(mad, MAD_RECORD_WORDS);
	if (is_table != peek(mad, MAD_RMPP_ACTIVE))
		return "RMPP is for successful tables, and nothing else";
	if (packet->length < SA_HEADER_BYTES || (!is_table && packet->length > MAD_BYTES))
		return "an SA MAD has an impossible length";
	if (is_table && (stride ? (packet->length - SA_HEADER_BYTES) % stride : packet->length - SA_HEADER_BYTES))
		return "a table is not a whole number of records";
	return nullptr;
}

static const char *fault_in(struct station *station, const struct packet *packet, const uint8_t *mad)
{
	unsigned class = peek(mad, MAD_CLASS), method = peek(mad, MAD_METHOD);
	bool is_answer = method & RESPONSE || method == REPRESS;
	if (is_answer && packet->timeout_ms)
		return "an answer is sent with a time-out";
	if (!is_answer && method != TRAP && (packet->timeout_ms <= 0 || !peek(mad, MAD_TID_LOW)))
		return "a request has no time-out, or no TID";
	if (!is_answer && find(station, key_of(mad)))
		return "a request reuses the TID of one that is pending";
	if (class == CLASS_SA)
		return fault_in_sa(packet, mad);
	if ((class != CLASS_DIRECTED && class != CLASS_ROUTED) || packet->length != MAD_BYTES || packet->address.qpn)
		return "an SMP has the wrong class, length or QP";
	if (!is_answer && (mad[0] != 1 || mad[2] != 1))
		return "an SMP has the wrong version";
	if (class == CLASS_ROUTED)
		return method & RESPONSE && peek(mad, MAD_RETURNING) ? "a LID-routed SMP has the direction bit"
								     : nullptr;
	return fault_in_directed(station, packet, mad);
}

static void count(struct station *station, const uint8_t *mad)
{
	unsigned method = peek(mad, MAD_METHOD);
	if (peek(mad, MAD_CLASS) == CLASS_SA || (method != GET && method != SET))
		return;
	bool writes = method == SET && peek(mad, MAD_ATTRIBUTE) != SM_INFO;
	station->smps++;
	station->sets += writes;
	station->world->tally.smps++;
	station->world->tally.sets += writes;
}

void kernel_send(struct io *io, const struct packet *packet)
{
	struct station *station = (struct station *)io;
	struct world *world = station->world;
	station->dying |= station->sends_to_live == 1;
	station->sends_to_live -= station->sends_to_live > 0;
	if (station->dying)
		return;
	/* A trap from the local port comes from LID 0. */
	unsigned lid = be16toh(packet->address.lid) ?: jack_lid(station->jack);
	struct flight *flight = flight_new(station->jack, lid, packet->bytes, packet->length);
	uint8_t *mad = flight->mad;
	flight->station = station;
	flight->address = packet->address;
	if (world->tap_out)
		world->tap_out(station, mad);
	trace(station, "sent", mad);
	const char *fault = fault_in(station, packet, mad);
	if (fault) {
		world_violate(world, "%s", fault);
		free(flight);
		return;
	}
	count(station, mad);
	station->spins = 0;

	unsigned method = peek(mad, MAD_METHOD);
	if (!(method & RESPONSE) && method != REPRESS)
		poke(mad, MAD_TID_HIGH, station->agent);
	if (packet->timeout_ms) {
		struct request *request = xcalloc(1, sizeof *request);
		*request = (struct request){ .key = key_of(mad), .copy = flight, .retries = packet->retries };
		request->timeout = packet->timeout_ms * MILLISECOND;
		HASH_ADD(hh, station->requests, key, sizeof request->key, request);
		transmit(station, request);
		return;
	}
	struct trail trail;
	if (mad[1] == CLASS_SA && peek(mad, MAD_RMPP_ACTIVE) && !follow_lid(station->jack, lid, true, &trail))
		report_timeout(station, flight, (1 + packet->retries) * RMPP_ACK_TIME);
	flight_launch(flight);
}
