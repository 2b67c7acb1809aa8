/* transport.c - how MADs cross the fabric, wait in queues and get lost. */
#include "model/model.h"

struct flight *flight_new(struct jack *source, unsigned to_lid, const void *mad, size_t length)
{
	struct flight *flight = xcalloc(1, sizeof *flight + MAX(length, MAD_BYTES));
	*flight = (struct flight){ .source = source, .to_lid = to_lid, .length = length };
	flight->sent = source->device->world->now;
	memcpy(flight->mad, mad, length);
	return flight;
}

static void lose(struct flight *flight)
{
	kernel_lost(flight);
	free(flight);
}

static bool answers_to(const struct jack *end, unsigned lid)
{
	return jack_lid(end) && lid - jack_lid(end) < jack_lid_count(end);
}

static struct jack *next_hop(const struct device *device, unsigned lid)
{
	unsigned top = peek(device->switch_info, SI_LINEAR_TOP);
	unsigned port = lid < device->lft.count ? device->lft.at[lid] : device->lft_filler;
	return top >= FIRST_MLID || lid > top || port > device->jack_count ? nullptr : device->jacks + port;
}

struct jack *follow_lid(struct jack *source, unsigned lid, bool is_data, struct trail *trail)
{
	struct jack *at = source;
	trail->count = 0;
	if (source->number && answers_to(source, lid))
		return source;
	while (trail->count < countof(trail->jacks)) {
		struct jack *out = at->device->is_switch ? next_hop(at->device, lid) : at;
		if (out && !out->number)
			return answers_to(out, lid) ? at : nullptr;
		if (!out || !(is_data ? jack_carries_data(out) : jack_linked(out)))
			return nullptr;
		trail->jacks[trail->count++] = out;
		at = out->cable;
		if (!at->device->is_switch)
			return answers_to(at, lid) ? at : nullptr;
	}
	return nullptr;
}

struct jack *follow_path(struct jack *source, const uint8_t *mad, struct trail *trail)
{
	unsigned hops = MIN(peek(mad, MAD_HOP_COUNT), 63);
	bool returning = peek(mad, MAD_RETURNING);
	struct jack *at = source;
	for (trail->count = 0; trail->count < hops; trail->count++) {
		unsigned port =
			returning ? mad[AT_PATH_BACK + hops - trail->count] : mad[AT_PATH_OUT + 1 + trail->count];
		struct device *device = at->device;
		bool forwards = device->is_switch ? !device->hung : !trail->count && port == at->number;
		if (!forwards || port > device->jack_count || !jack_linked(device->jacks + port))
			return nullptr;
		trail->jacks[trail->count] = device->jacks + port;
		at = device->jacks[port].cable;
	}
	return at;
}

/* Joins a queue that is served until `*until`. Returns the wait, service included, or 0 if there is no room. */
static usec enqueue(struct world *world, usec *until, usec service, unsigned depth)
{
	usec backlog = MAX(*until - world->now, 0);
	if (backlog > (depth - 1) * service) {
		world->tally.overflows++;
		return 0;
	}
	*until = world->now + backlog + service;
	return backlog + service;
}

static void send_answer(void *subject, uint64_t)
{
	flight_launch(subject);
}

static void serve(void *subject, uint64_t)
{
	struct flight *flight = subject;
	struct jack *end = jack_end(flight->at);
	struct device *device = end->device;
	if (!device->powered || device->silent || device->hung || !agent_serve(flight)) {
		lose(flight);
		return;
	}
	flight->to_lid = jack_lid(flight->source);
	flight->source = end;
	if (device->lag)
		world_after(device->world, device->lag,
			    (struct event){ .fire = send_answer, .subject = flight, .owned = true });
	else
		flight_launch(flight);
}

static void arrive(void *subject, uint64_t)
{
	struct flight *flight = subject;
	struct jack *end = jack_end(flight->at);
	struct device *device = end->device;
	struct station *station = end->station && end->station->sm ? end->station : nullptr;
	unsigned method = peek(flight->mad, MAD_METHOD);
	bool is_sa = peek(flight->mad, MAD_CLASS) == CLASS_SA;
	bool is_for_agent = !is_sa && (method == GET || method == SET || method == REPRESS);
	bool is_stations = station && method & RESPONSE && peek(flight->mad, MAD_TID_HIGH) == station->agent;

	if (is_for_agent && !(station && peek(flight->mad, MAD_ATTRIBUTE) == SM_INFO)) {
		usec wait = enqueue(device->world, &device->busy_until, device->service_time, device->queue_depth);
		if (wait)
			world_after(device->world, wait,
				    (struct event){ .fire = serve, .subject = flight, .owned = true });
		else
			lose(flight);
	} else if (is_sa && end->host && flight->station && !is_stations && (method & RESPONSE || method == REPORT)) {
		host_receive(end, flight);
		free(flight);
	} else if (station) {
		if (is_sa && flight->station) /* between a standby and its master */
			flight->address.lid = htobe16(jack_lid(flight->source));
		kernel_receive(station, flight);
	} else {
		lose(flight);
	}
}

static bool survives(struct world *world, const struct trail *trail)
{
	for (unsigned i = 0; i < trail->count; i++) {
		const struct jack *out = trail->jacks[i];
		unsigned loss = out->cable->device->loss + (i ? 0 : out->device->loss);
		if (out->dead || out->cable->dead || (loss && world_random(world, 200) < loss))
			return false;
	}
	return true;
}

/* Fills in what the hops write into a directed SMP, and returns its wait at the first switch, or -1. */
static usec pass_directed(struct flight *flight, const struct trail *trail)
{
	struct world *world = flight->source->device->world;
	flight->address = (ib_mad_addr_t){ .lid = PERMISSIVE };
	if (peek(flight->mad, MAD_RETURNING)) {
		poke(flight->mad, MAD_HOP_POINTER, 0);
		return 0;
	}
	poke(flight->mad, MAD_HOP_POINTER, trail->count + 1);
	for (unsigned i = 0; i < trail->count; i++)
		flight->mad[AT_PATH_BACK + 1 + i] = trail->jacks[i]->cable->number;
	unsigned first = flight->source->number ? 1 : 0;
	if (trail->count <= first)
		return 0;
	struct device *gate = trail->jacks[first]->device;
	return enqueue(world, &gate->transit_until, world->transit_time, world->transit_depth) ?: -1;
}

bool flight_launch(struct flight *flight)
{
	struct world *world = flight->source->device->world;
	unsigned class = peek(flight->mad, MAD_CLASS);
	struct trail trail;
	flight->at = class == CLASS_DIRECTED ? follow_path(flight->source, flight->mad, &trail)
					     : follow_lid(flight->source, flight->to_lid, class == CLASS_SA, &trail);
	usec wait = flight->at && (class == CLASS_SA || survives(world, &trail)) ? 0 : -1;
	if (!wait && class == CLASS_DIRECTED)
		wait = pass_directed(flight, &trail);
	else if (class == CLASS_ROUTED)
		flight->address = (ib_mad_addr_t){ .lid = htobe16(trail.count ? jack_lid(flight->source) : 0) };
	if (wait < 0) {
		lose(flight);
		return false;
	}
	world_after(world, wait + (trail.count + 1) * world->hop_time,
		    (struct event){ .fire = arrive, .subject = flight, .owned = true });
	return true;
}
