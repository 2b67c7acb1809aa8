/* Times the SA and multicast alone, with no simulator: `sa SHAPE`. Times are CPU time, and a slice is one call. */
#include "support/sa_rig.h"

#include <time.h>

constexpr size_t REQUESTS = 1'000'000;
constexpr unsigned PARTITIONS = 5000;
constexpr unsigned GROUPS = 10'000;
constexpr unsigned MEMBERSHIPS = 8000; /* of one port */

static size_t answers, failures, answer_bytes;
static double total, longest; /* of the slices since the last report */
static unsigned hosts;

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

#define SLICE(call) \
	do { \
		double taken = -cpu_seconds(); \
		call; \
		taken += cpu_seconds(); \
		total += taken; \
		longest = MAX(longest, taken); \
	} while (false)

static void report(const char *name)
{
	printf("%-36s %8.2f ms, longest slice %5.2f ms", name, total * 1e3, longest * 1e3);
	if (failures)
		printf(", %zu of %zu refused", failures, answers);
	else if (answers == 1)
		printf(", %zu KiB", answer_bytes >> 10);
	putchar('\n');
	total = longest = 0;
	answers = failures = 0;
}

static void ask(struct sa_rig *rig, const struct sa_request *request)
{
	alignas(8) struct umad_sa_packet mad;
	struct packet packet = sa_rig_packet(rig, request, &mad);
	size_t before = answers;
	SLICE(sa_receive(rig->sa, &packet));
	while (answers == before)
		SLICE(sa_run(rig->sa));
	rig->now += (usec)answer_bytes; /* so that no table waits for the last one to drain */
}

static void mend(struct sa_rig *rig)
{
	for (bool more = true; more;)
		SLICE(more = mcast_mend(rig->mcast));
	each (node, rig->fabric->touched)
		(*node)->touched = false;
	rig->fabric->touched.count = 0;
}

/* rdma_cm's request, between hosts drawn at random. */
static bool time_paths(struct sa_rig *rig, const char *name)
{
	alignas(8) struct umad_sa_packet mad;
	struct sa_request request = { 0, GET, PATH, 0x780F, { GID(8, 0), GID(24, 0), { 49, 3, 0x81'FFFF } } };
	struct packet packet = sa_rig_packet(rig, &request, &mad);
	unsigned first_lid = be16toh(packet.address.lid);
	uint64_t seed = 1;
	double start = cpu_seconds();
	for (size_t i = 0; i < REQUESTS; i++) {
		unsigned from = shape_random(&seed, hosts), to = shape_random(&seed, hosts);
		memcpy(mad.data + 16, &(__be64){ htobe64(GUID(to)) }, sizeof(__be64));
		memcpy(mad.data + 32, &(__be64){ htobe64(GUID(from)) }, sizeof(__be64));
		packet.address.lid = htobe16(first_lid + from);
		sa_receive(rig->sa, &packet);
	}
	printf("%-36s %8.2f million a second\n", name, (double)answers / (cpu_seconds() - start) / 1e6);
	bool answered = answers == REQUESTS && !failures;
	answers = failures = 0;
	return answered;
}

static bool time_repeated(struct sa_rig *rig, const char *name, const struct sa_request *request)
{
	alignas(8) struct umad_sa_packet mad;
	struct packet packet = sa_rig_packet(rig, request, &mad);
	double start = cpu_seconds();
	for (size_t i = 0; i < REQUESTS / 10; i++)
		sa_receive(rig->sa, &packet);
	printf("%-36s %8.2f us each, %zu bytes\n", name, (cpu_seconds() - start) * 1e6 / (double)answers, answer_bytes);
	bool answered = answers == REQUESTS / 10 && !failures;
	answers = failures = 0;
	return answered;
}

static bool time_small_requests(struct sa_rig *rig)
{
	struct sa_request multipath = { 1,
					MULTI,
					MULTIPATH,
					0x18'0000,
					{ { 15, 2, 0x0202 },
					  GID(24, GUID(1)),
					  GID(40, GUID(2)),
					  GID(56, GUID(hosts - 1)),
					  GID(72, GUID(hosts / 2)) } };
	return time_repeated(rig, "Get(ClassPortInfo)", &(struct sa_request){ 1, GET, CLASS }) &&
	       time_repeated(rig, "GetMulti(MultiPathRecord), 2 by 2", &multipath);
}

static void time_tables(struct sa_rig *rig)
{
	static const struct {
		const char *name;
		struct sa_request request;
	} tables[] = {
		{ "All nodes", { 1, TABLE, NODE } },
		{ "A node by its node GUID", { 1, GET, NODE, 1 << 7, { { 16, 8, GUID(5) - 1 } } } },
		{ "All switches", { 1, TABLE, SWITCH } },
		{ "All managers", { 1, TABLE, MANAGER } },
		{ "All ports", { 1, TABLE, PORT } },
		{ "All links", { 1, TABLE, LINK } },
		{ "All P_Key tables", { 1, TABLE, PKEYS, .key = 1 } },
		{ "All LFTs", { 1, TABLE, LFT } },
		{ "All SL2VL tables", { 1, TABLE, SL2VL } },
		{ "Paths from one port", { 1, TABLE, PATH, 8, { GID(24, GUID(1)) } } },
		{ "All paths", { 1, TABLE, PATH } },
	};
	for (size_t i = 0; i < countof(tables); i++) {
		ask(rig, &tables[i].request);
		report(tables[i].name);
	}
}

/* Every host is in the default partition, and in one other. */
static void install(struct sa_rig *rig, const char *multicast, const char *name)
{
	char *text;
	size_t length;
	FILE *out = text_stream(&text, &length);
	fprintf(out, "version: 1\nmulticast: {%s}\npartitions:\n", multicast);
	fputs("  default: {pkey: 0x7fff, ipoib: true, full: [all]}\n", out);
	for (unsigned i = 0; i < PARTITIONS; i++) {
		unsigned first = i * hosts / PARTITIONS, last = MAX(first + 1, (i + 1) * hosts / PARTITIONS) - 1;
		fprintf(out, "  p%u: {pkey: %u, ipoib: true, full: [0x%016lx-0x%016lx]}\n", i, i + 1, GUID(first),
			GUID(last));
	}
	fclose(out);
	struct plan *plan = sa_rig_plan(rig, text);
	struct diags diags = {};
	SLICE(mcast_check_reload(rig->mcast, plan, &diags));
	plan_install(plan, rig->fabric, nullptr);
	SLICE(mcast_follow_plan(rig->mcast, plan->policy));
	mend(rig);
	sa_rig_install(rig, plan, DEFAULT_KEY);
	report(name);
	diags_free(&diags);
	free(text);
}

static void join(struct sa_rig *rig, unsigned host, uint64_t high, uint64_t low)
{
	struct sa_request request = { host,
				      SET,
				      MEMBER,
				      0x1'30C7,
				      { { 0, 8, high },
					{ 8, 8, low },
					GID(16, GUID(host)),
					{ 32, 4, 0x0B1B },
					{ 40, 2, 0xFFFF },
					{ 48, 1, 1 } } };
	ask(rig, &request);
}

static void time_multicast(struct sa_rig *rig)
{
	enum : uint64_t { IPV4 = 0xFF12'401B'FFFF'0000, IPV6 = 0xFF12'601B'FFFF'0000, SOLICITED = 0x1'FF00'0000 };
	uint64_t seed = 1;
	for (unsigned i = 0; i < hosts; i++) {
		unsigned host = i * 7919ULL % hosts;
		join(rig, host, IPV4, UINT32_MAX);
		join(rig, host, IPV4, 1);
		join(rig, host, IPV6, SOLICITED + host);
		mend(rig);
	}
	report("Every host's three IPoIB joins");
	for (unsigned i = 0; i < 4 * GROUPS; i++) {
		join(rig, shape_random(&seed, hosts), IPV4, 2 + i % GROUPS);
		mend(rig);
	}
	report("10,000 groups of four");
	ask(rig, &(struct sa_request){ 1, TABLE, MEMBER, .key = 1 });
	report("All members");

	for (unsigned i = 0; i < MEMBERSHIPS; i++)
		join(rig, 2, i % 2 ? IPV4 : IPV6, i % 2 ? 2 + i : SOLICITED + hosts + i);
	mend(rig);
	report("8,000 joins by one port");
	SLICE(mcast_node_gone(rig->mcast, shape_host(rig->fabric, 2)));
	mend(rig);
	report("That port lost");

	install(rig, "", "A reload that changes nothing");
	install(rig, "defaults: {mtu: 1024}", "One that changes every group");

	const struct node *leaf = shape_host(rig->fabric, 0)->ports->neighbour;
	struct node *upper = leaf->ports[leaf->port_count].neighbour ?: leaf->ports[1].neighbour;
	SLICE(sa_rig_remove(rig, upper));
	mend(rig);
	report("A switch lost");
	install(rig, "rules: [{match: {mgid: 'ff00::/8'}, deny: true}]", "One that closes every group");
}

int main(int count, char **arguments)
{
	if (count != 2) {
		fputs("usage: sa SHAPE, such as \"fattree3 24\"\n", stderr);
		return 2;
	}
	struct sa_rig *rig =
		sa_rig_new(arguments[1], "version: 1\npartitions: {default: {pkey: 0x7fff, full: [all]}}\n");
	rig->io.send = count_answer;
	hosts = rig->fabric->node_count - rig->fabric->switches.count;
	each (node, rig->fabric->switches)
		field_set((*node)->switch_info, IB_SW_MCAST_FDB_CAP_F, MLID_MAX - MLID_FIRST + 1);
	mcast_topology_changed(rig->mcast);
	printf("%s, in process\n", arguments[1]);
	bool answered = time_paths(rig, "Get(PathRecord)");
	answered &= time_small_requests(rig);
	time_tables(rig);
	install(rig, "", "5,000 partitions");
	answered &= time_paths(rig, "Get(PathRecord) among them");
	time_multicast(rig);
	sa_rig_free(rig);
	return !answered;
}
