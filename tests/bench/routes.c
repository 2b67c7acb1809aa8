/*
 * Times the router in process, and judges its tables.
 *
 *   routes [--unaudited] FABRIC...
 *
 * A FABRIC is a shape of support/shapes.h, or the path of an ibnetdiscover file. Times are CPU time. The audit takes
 * far longer than the routing, so --unaudited leaves the tables to the router's own proof.
 */
#include "support/shapes.h"
#include "topology/file.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <time.h>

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

/* The last cable between switches on the switch of the last host, if it has another. */
static struct port *last_uplink(const struct node *host)
{
	struct port *last = nullptr;
	size_t count = 0;
	each_port (port, host->ports->peer->node)
		if (port_is_trunk(port) && port->peer->node != port->node)
			last = port, count++;
	return count > 1 ? last : nullptr;
}

static void run_events(struct bench *bench)
{
	const struct node *host = nullptr;
	each (node, bench->fabric->nodes)
		if (*node && !node_is_switch(*node) && !node_is_aggregation(*node) && (*node)->ports->peer)
			host = *node;
	restart(bench, "cold start");
	measure(bench, "no change");
	struct port *uplink = host ? last_uplink(host) : nullptr;
	if (!uplink)
		return;

	struct port *far = uplink->peer;
	shape_pull(uplink);
	measure(bench, "cable pulled");
	restart(bench, "restart");
	shape_plug(uplink, far);
	measure(bench, "cable back");
	far->node->drained = true;
	measure(bench, "its switch drained");
	far->node->drained = false;
	measure(bench, "switch back");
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
	for (int i = bench.audited ? 1 : 2; i < argc; i++) {
		if (!(bench.fabric = load(argv[i])))
			return 2;
		printf("%s: %zu switches, %zu adapters\n", argv[i], bench.fabric->switches.count,
		       bench.fabric->node_count - bench.fabric->switches.count);
		printf("  %-20s %9s %10s %8s %-7s%s\n", "event", "ms", "moved", "blocks", "tables",
		       bench.audited ? "   busiest   hops" : "");
		run_events(&bench);
		routes_free(bench.routes);
		bench.routes = nullptr;
		fabric_free(bench.fabric);
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("peak memory, with the fabric and the tables that it holds: %ld MiB\n", usage.ru_maxrss / 1024);
	return !bench.sound;
}
