/*
 * floor COUNT ROUTES - what the simulator alone costs.
 *
 * Sends COUNT directed-route Gets, in turn along the routes in the file ROUTES, does nothing with the answers, and
 * prints the seconds that it took. A route is 64 bytes: the number of hops, then the exit port of each.
 */
#include <endian.h>
#include <err.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW = 128, GATHERING_US = 200, MAX_ROUTES = 0xc000, TIMEOUT_MS = 10000, PERMISSIVE_LID = 0xffff };

static uint8_t routes[MAX_ROUTES][UMAD_SMP_MAX_HOPS];
static uint64_t buffer[(sizeof(ib_user_mad_t) + sizeof(struct umad_smp)) / sizeof(uint64_t)];

static void send_get(int port, int agent, const uint8_t *route, uint64_t tid)
{
	struct umad_smp *smp = umad_get_mad(buffer);
	*smp = (struct umad_smp){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = 1,
		.method = UMAD_METHOD_GET,
		.hop_cnt = route[0],
		.tid = htobe64(tid),
		.attr_id = htobe16(UMAD_SM_ATTR_NODE_INFO),
		.dr_slid = PERMISSIVE_LID,
		.dr_dlid = PERMISSIVE_LID,
	};
	memcpy(smp->initial_path + 1, route + 1, route[0]);
	umad_set_addr(buffer, PERMISSIVE_LID, 0, 0, 0);
	if (umad_send(port, agent, buffer, sizeof *smp, TIMEOUT_MS, 0) < 0)
		errx(1, "cannot send");
}

/* It waits as policysmd does, which costs the simulator less than being woken for each answer. */
static bool take_answer(int port)
{
	int length = sizeof(struct umad_smp);
	if (umad_poll(port, 0) < 0)
		usleep(GATHERING_US);
	return umad_recv(port, buffer, &length, TIMEOUT_MS) >= 0 && !umad_status(buffer);
}

static double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	FILE *file = argc == 3 ? fopen(argv[2], "r") : nullptr;
	size_t route_count = file ? fread(routes, sizeof *routes, MAX_ROUTES, file) : 0;
	if (!route_count)
		errx(2, "usage: floor COUNT ROUTES");
	fclose(file);

	int port = umad_open_port(nullptr, 0);
	int agent = port < 0 ? port : umad_register(port, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr);
	if (agent < 0)
		errx(1, "cannot open the port");

	size_t count = strtoul(argv[1], nullptr, 10);
	double start = seconds();
	for (size_t sent = 0, answered = 0; answered < count; answered++) {
		for (; sent < count && sent - answered < WINDOW; sent++)
			send_get(port, agent, routes[sent % route_count], sent + 1);
		if (!take_answer(port))
			errx(1, "an SMP was lost");
	}
	printf("%f\n", seconds() - start);
}
