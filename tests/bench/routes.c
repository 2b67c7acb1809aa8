/*
 * Times the router in process, and judges its tables.
 *
 *   routes [--unaudited | --cables] FABRIC...
 *
 * A FABRIC is a shape of support/shapes.h, or the path of an ibnetdiscover file. Times are CPU time. The audit takes
 * far longer than the routing, so --unaudited leaves the tables to the router's own proof. --cables loses a
 * sample of the cables, one at a time, and compares the busiest link with the bound for what is left. The
 * fabric must stay in one piece without any one of them.
 */
#include "policysm/topology.h"
#include "support/shapes.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <time.h>

constexpr size_t SAMPLED_CABLES = 60;

struct bench {
	struct fabric *fabric;
	struct routes *routes;
	bool audited, sound;
};

static double cpu_ms()
{
	struct timespec now;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void measure(struct bench *bench, const char *event)
{
	double start = cpu_ms();
	struct routes_summary summary = routes_update(bench->routes, bench->fabric);
	double took = cpu_ms() - start;
	printf("  %-20s %9.1f %10zu %8zu %-7s", event, took, summary.moved,
	       shape_hold_routes(bench->fabric, bench->routes), summary.rebalanced ? "afresh" : "kept");
	bool sound = summary.proved;
	if (bench->audited) {
		struct audit audit = shape_audit(bench->fabric);
		printf(" %9" PRIu64 " %6.3f", audit.busiest, audit.mean_hops);
		sound &= !audit.unreachable && !audit.credit_loop;
	}
	puts(sound ? "" : "  UNSOUND");
	bench->sound &= sound;
}

static void restart(struct bench *bench, const char *event)
{
	routes_free(bench->routes);
	bench->routes = routes_new();
	measure(bench, event);
}

/* A switch's first or last cable to another, if it has several. */
static struct port *trunk_of(struct node *node, bool last)
{
	struct port *found = nullptr;
	size_t count = 0;
	each_port (port, node)
		if (port_is_trunk(port) && port->neighbour != node && (!count++ || last))
			found = port;
	return count > 1 ? found : nullptr;
}

static void lose_cable(struct bench *bench, const char *event, struct port *port)
{
	if (!port)
		return;
	struct port *far = port->peer;
	shape_pull(port);
	measure(bench, event);
	restart(bench, "  restart");
	shape_plug(port, far);
	measure(bench, "  back");
}

static void reboot_host(struct bench *bench, struct node *host)
{
	struct port *far = host->ports->peer;
	struct assignment assigned = host->assigned;
	shape_pull(far);
	fabric_assign(bench->fabric, host, &(struct assignment){});
	measure(bench, "a host leaves");
	fabric_assign(bench->fabric, host, &assigned);
	shape_plug(host->ports, far);
	measure(bench, "  back");
}

/* In a tree, the first leaf is the root of the order, and its cables carry the most routes. */
static void run_events(struct bench *bench)
{
	struct node *first = nullptr, *last = nullptr;
	each_node (node, bench->fabric) {
		if (!node_is_switch(node) && !node_is_aggregation(node) && node->ports->peer) {
			first = first ?: node;
			last = node;
		}
	}
	restart(bench, "cold start");
	measure(bench, "no change");
	struct port *uplink = last ? trunk_of(last->ports->neighbour, true) : nullptr;
	if (!uplink)
		return;
	reboot_host(bench, last);
	lose_cable(bench, "last leaf's cable", uplink);
	lose_cable(bench, "a cable above it", trunk_of(uplink->neighbour, true));
	struct port *root = trunk_of(first->ports->neighbour, false);
	lose_cable(bench, "first leaf's cable", root);
	lose_cable(bench, "a cable above it", root ? trunk_of(root->neighbour, true) : nullptr);
	uplink->neighbour->drained = true;
	measure(bench, "a spine drained");
	uplink->neighbour->drained = false;
	measure(bench, "  back");
}

/* The most that any switch's own hosts must put on one of its cables. */
static uint64_t least_busiest(const struct fabric *fabric)
{
	uint64_t bound = 1, all = fabric->node_count - fabric->switches.count;
	each (node, fabric->switches) {
		uint64_t hosts = 0, cables = 0;
		each_port (port, *node) {
			hosts += port->peer && !port_is_trunk(port);
			cables += port_is_trunk(port) && port->neighbour != *node;
		}
		bound = MAX(bound, howmany(hosts * (all - hosts), MAX(cables, 1)));
	}
	return bound;
}

/* The first switch of the order has the most routes on its cables, so all of those are in the sample. */
static void sample_cables(struct bench *bench)
{
	restart(bench, "cold start");
	vec(struct port *) cables = {};
	each (node, bench->fabric->switches)
		each_port (port, *node)
			if (port_is_trunk(port) && (*node)->guid < port->neighbour->guid)
				vec_push(&cables, port);
	uint64_t root = routes_order(bench->routes, 0), seed = 1;
	each (cable, cables) {
		struct port *port = *cable, *far = port->peer;
		if (port->node->guid != root && far->node->guid != root &&
		    shape_random(&seed, cables.count) >= SAMPLED_CABLES)
			continue;
		shape_pull(port);
		printf("%s: bound %" PRIu64 "\n", port_label(port).text, least_busiest(bench->fabric));
		shape_plug(port, far);
		lose_cable(bench, "lost", port);
	}
	vec_free(&cables);
}

static struct fabric *load(const char *name)
{
	struct diags diags = {};
	struct fabric *fabric =
		strchr(name, ' ') && !strchr(name, '/') ? shape_build("%s", name) : topology_load(name, &diags);
	if (fabric)
		shape_assign_lids(fabric, 0);
	else
		fprintf(stderr, "%s is no topology; `policysm check --topology` says why\n", name);
	diags_free(&diags);
	return fabric;
}

int main(int argc, char **argv)
{
	struct bench bench = { .audited = argc < 2 || strcmp(argv[1], "--unaudited") != 0, .sound = true };
	bool cables = argc > 1 && !strcmp(argv[1], "--cables");
	for (int i = bench.audited && !cables ? 1 : 2; i < argc; i++) {
		if (!(bench.fabric = load(argv[i])))
			return 2;
		printf("%s: %zu switches, %zu adapters\n", argv[i], bench.fabric->switches.count,
		       bench.fabric->node_count - bench.fabric->switches.count);
		printf("  %-20s %9s %10s %8s %-7s%s\n", "event", "ms", "moved", "blocks", "tables",
		       bench.audited ? "   busiest   hops" : "");
		(cables ? sample_cables : run_events)(&bench);
		routes_free(bench.routes);
		bench.routes = nullptr;
		fabric_free(bench.fabric);
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("peak memory, with the fabric and the tables that it holds: %ld MiB\n", usage.ru_maxrss / 1024);
	return !bench.sound;
}
