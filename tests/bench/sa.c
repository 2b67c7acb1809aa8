/* Times the SA alone, with no simulator: `sa SHAPE`. Times are CPU time, and a slice is one call into the SA. */
#include "support/sa_rig.h"

#include <time.h>

constexpr size_t REQUESTS = 1 << 14;
constexpr size_t ROUNDS = 128;

static size_t answers, failures, answer_bytes;

static void count_answer(struct io *, const struct packet *packet)
{
	answers++;
	answer_bytes = packet->length;
	failures += ((const struct umad_hdr *)packet->bytes)->status != 0;
}

static double cpu_seconds()
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* rdma_cm's request, between hosts drawn at random. */
static bool time_paths(struct sa_rig *rig)
{
	static struct umad_sa_packet mads[REQUESTS];
	static struct packet packets[REQUESTS];
	uint64_t seed = 1;
	size_t hosts = rig->fabric->node_count - rig->fabric->switches.count;
	for (size_t i = 0; i < REQUESTS; i++) {
		unsigned from = shape_random(&seed, hosts), to = shape_random(&seed, hosts);
		struct sa_request request = {
			from, GET, PATH, 0x780F, { GID(8, GUID(to)), GID(24, GUID(from)), { 49, 3, 0x81'FFFF } }
		};
		packets[i] = sa_rig_packet(rig, &request, &mads[i]);
	}
	double start = cpu_seconds();
	for (size_t i = 0; i < ROUNDS * REQUESTS; i++)
		sa_receive(rig->sa, &packets[i % REQUESTS]);
	printf("Get(PathRecord): %.2f million a second\n", (double)answers / (cpu_seconds() - start) / 1e6);
	return answers == ROUNDS * REQUESTS && !failures;
}

static void time_table(struct sa_rig *rig, const char *name, const struct sa_request *request)
{
	answers = failures = 0;
	double start = cpu_seconds();
	sa_rig_post(rig, request);
	double now = cpu_seconds(), longest = now - start;
	while (!answers) {
		double before = now;
		sa_run(rig->sa);
		now = cpu_seconds();
		longest = MAX(longest, now - before);
	}
	printf("%-22s %8.2f ms, longest slice %5.2f ms, %s\n", name, (now - start) * 1e3, longest * 1e3,
	       failures ? "refused" : label_format("%zu KiB", answer_bytes >> 10).text);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		struct sa_request request;
	} tables[] = {
		{ "All nodes", { 1, TABLE, NODE } },
		{ "All ports", { 1, TABLE, PORT } },
		{ "All links", { 1, TABLE, LINK } },
		{ "All P_Key tables", { 1, TABLE, PKEYS, .key = 1 } },
		{ "All LFTs", { 1, TABLE, LFT } },
		{ "All SL2VL tables", { 1, TABLE, SL2VL } },
		{ "Paths from one port", { 1, TABLE, PATH, 8, { GID(24, GUID(1)) } } },
		{ "All paths", { 1, TABLE, PATH } },
	};
	if (count != 2) {
		fputs("usage: sa SHAPE, such as \"fattree3 24\"\n", stderr);
		return 2;
	}
	struct sa_rig *rig =
		sa_rig_new(arguments[1], "version: 1\npartitions: {default: {pkey: 0x7fff, full: [all]}}\n");
	rig->io.send = count_answer;
	printf("%s, in process\n", arguments[1]);
	bool answered = time_paths(rig);
	for (size_t i = 0; i < countof(tables); i++)
		time_table(rig, tables[i].name, &tables[i].request);
	sa_rig_free(rig);
	return !answered;
}
