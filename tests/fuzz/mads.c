/*
 * Arbitrary MADs from hosts, and arbitrary answers to its SMPs, go into a running engine. It must not crash, leak or
 * spin. While the switches tell the truth, hosts must not cost the subnet its isolation, its routes or its SM.
 */
#include "model/scene.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static struct {
	const uint8_t *bytes;
	size_t length;
} input;

static uint8_t take()
{
	if (!input.length)
		return 0;
	input.length--;
	return *input.bytes++;
}

/* A few runs of bytes anywhere, since most fields must keep a sensible value for the engine to read on. */
static void scribble(uint8_t *mad, size_t first, size_t length)
{
	for (unsigned runs = take() % 8; runs--;)
		for (size_t at = take() % length, run = 1 + take() % 16; run-- && at < length; at++)
			mad[first + at] = take();
}

static void ask_sa(struct scene *scene)
{
	static const uint8_t methods[] = { GET, SET, GET_TABLE, DELETE, 0x14, REPORT | RESPONSE };
	struct jack *host = scene_host(scene, take() % 12), *other = scene_host(scene, take() % 12);
	uint8_t mad[2 * MAD_BYTES] = { 1, CLASS_SA, 2, methods[take() % countof(methods)], [17] = take() };
	uint8_t *record = mad + SA_HEADER_BYTES;
	poke(mad, MAD_TID, ++scene->world->serial);
	for (unsigned i = 5; i < 8; i++)
		mad[48 + i] = take();
	if (host->host->memberships.count && mad[17] == MEMBER_RECORD)
		memcpy(record, host->host->memberships.at->record, sizeof host->host->memberships.at->record);
	for (unsigned gids = take() % 3; gids--; other = host) {
		uint8_t *gid = record + 8 * (take() % 8);
		poke(gid, bytes_at(0, 8), peek(other->info, PI_PREFIX));
		poke(gid, bytes_at(8, 8), other->guid);
	}
	scribble(mad, 2, MAD_BYTES - 2);
	host_send(host, mad, take() % 8 ? MAD_BYTES : HEADER_BYTES + take() * (sizeof mad - HEADER_BYTES) / 255);
}

/* It goes straight to the SM's kernel, since a host can put anything in the address too. */
static void send_smp(struct scene *scene)
{
	static const uint8_t methods[] = { GET, SET, TRAP, REPRESS };
	uint8_t mad[MAD_BYTES] = { 1,
				   take() % 2 ? CLASS_ROUTED : CLASS_DIRECTED,
				   1,
				   methods[take() % 4],
				   [17] = take() % 2 ? SM_INFO : TRAP_NOTICE,
				   [23] = take() % 8 };
	scribble(mad, 4, MAD_BYTES - 4);
	if (mad[1] == CLASS_DIRECTED) {
		poke(mad, MAD_RETURNING, 0);
		poke(mad, MAD_DIRECTED_LIDS, UINT32_MAX);
		poke(mad, MAD_HOP_COUNT, mad[7] % 64);
		poke(mad, MAD_HOP_POINTER, mad[7] + 1);
	}
	struct flight *flight = flight_new(scene->sm->jack, 0, mad, sizeof mad);
	flight->at = scene->sm->jack;
	flight->address.lid = mad[1] == CLASS_DIRECTED ? PERMISSIVE : htobe16(take());
	kernel_receive(scene->sm, flight);
}

static void pass_time(struct scene *scene)
{
	world_run(scene->world, take() * take() * (MILLISECOND / 8));
}

static void reboot(struct scene *scene)
{
	device_power(take() % 2 ? scene_switch(scene, 1) : scene_host(scene, 1 + take() % 11)->device, true);
}

static unsigned truths_left;

static void lie(struct station *, uint8_t *mad)
{
	if (peek(mad, MAD_CLASS) != CLASS_DIRECTED || !input.length || truths_left--)
		return;
	scribble(mad, AT_DATA, DATA_BYTES);
	uint8_t status = take();
	poke(mad, MAD_STATUS, status < 32 ? status : 0);
	truths_left = take() % 64;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	static void (*const moves[])(struct scene *) = { ask_sa,   ask_sa,   ask_sa,	ask_sa,
							 send_smp, send_smp, pass_time, reboot };
	input.bytes = bytes;
	input.length = length;
	struct scene *scene = scene_new("torus 2 1 1 6", 1);
	struct world *world = scene->world;
	uint8_t choices = take();
	bool lies = choices & 1;
	scene->site.secret = !lies || choices & 2;
	scene->site.qos = choices >> 2 & 1;
	scene_write(scene, nullptr);
	truths_left = lies ? take() : 0;
	world->tap_in = lies ? lie : nullptr;
	world->watch = lies ? nullptr : world->watch;

	station_start(scene->sm);
	world_run(world, SECOND);
	for (unsigned count = 0; input.length && count < 64; count++) {
		moves[take() % countof(moves)](scene);
		world_run(world, MILLISECOND);
	}
	world_run(world, 3 * SECOND);
	if (!scene->sm->sm || (!lies && !scene_await(scene, check_subnets, 120 * SECOND)))
		abort();
	scene_free(scene);
	return 0;
}
