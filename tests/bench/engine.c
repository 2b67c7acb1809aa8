/* Runs the whole engine on the model of hardware, and reports the CPU time that each kind of event costs it. */
#include "model/site.h"
#include "sm/sm.h"

#include <sys/resource.h>

static bool is_at_rest(struct world *world)
{
	struct sm_status status = sm_status(world->stations->sm);
	if (!status.subnet_up || !status.settled)
		return world_complain(world, "the SM does not settle");
	each (host, world->hosts) {
		const struct membership *broadcast = host_membership(*host, DEFAULT_PARTITION, 0);
		if (!broadcast || !broadcast->joined)
			return world_complain(world, "%s has not joined", jack_label(*host).text);
	}
	return true;
}

/* A partition for every 64 hosts, as many as the multicast tables hold. `shift` moves one host out of its own. */
static void write_policy(const struct world *world, unsigned shift)
{
	FILE *out = fopen(world->stations->policy_path.text, "w");
	if (!out)
		abort();
	fputs("version: 1\npartitions:\n  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}\n", out);
	for (size_t first = 0; first < world->hosts.count; first += 64)
		fprintf(out, "  p%zu: {pkey: 0x%04zx, ipoib: true, full: [{hosts: \"node[%05zu-%05zu]\"}]}\n", first,
			1 + first / 64, first + (first ? 0 : shift), MIN(first + 64, world->hosts.count) - 1);
	fclose(out);
}

static void cold_start(struct world *world)
{
	write_policy(world, 0);
	if (!station_start(world->stations))
		abort();
}

static void lose_cable(struct world *world)
{
	struct device *leaf = world->hosts.at[world->hosts.count / 2]->cable->device;
	cable_pull(leaf->jacks + leaf->jack_count);
}

static void reload(struct world *world)
{
	write_policy(world, 1);
	station_reload(world->stations);
}

static void boot_hosts(struct world *world)
{
	size_t count = MIN(1000, world->hosts.count - 1);
	for (size_t i = 0; i < count; i++)
		device_power(world->hosts.at[1 + i * (world->hosts.count - 1) / count]->device, true);
}

static void restart(struct world *world)
{
	station_kill(world->stations);
	station_start(world->stations);
}

static const struct {
	const char *name;
	void (*begin)(struct world *world);
} events[] = {
	{ "cold start", cold_start },	    { "a lost cable", lose_cable }, { "a reload", reload },
	{ "1,000 hosts boot", boot_hosts }, { "a restart", restart },
};

int main(int count, char **arguments)
{
	if (count != 2) {
		fprintf(stderr, "usage: %s SHAPE\n", arguments[0]);
		return 2;
	}
	struct world *world = world_new(arguments[1], 1, false);
	station_add(world, world->hosts.at[0]);
	world->timed = true;
	printf("%s: %zu hosts, %zu switches\n%-18s %16s %12s %12s %10s\n", arguments[1], world->hosts.count,
	       world->switches.count, "", "longest call, ms", "engine, ms", "beside it, ms", "SMPs");
	for (size_t i = 0; i < countof(events); i++) {
		world->longest_call_ns = world->engine_ns = world->jobs_ns = world->tally.smps = 0;
		events[i].begin(world);
		world_run(world, 3 * SECOND);
		if (!world_await(world, is_at_rest, 600 * SECOND)) {
			fprintf(stderr, "%s: %s\n", events[i].name,
				*world->violation ? world->violation : world->complaint);
			world_free(world);
			return 1;
		}
		printf("%-18s %16.1f %12.1f %13.1f %10lu\n", events[i].name, world->longest_call_ns / 1e6,
		       world->engine_ns / 1e6, world->jobs_ns / 1e6, world->tally.smps);
		fflush(stdout);
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("peak memory, with the model's own tables: %ld MiB\n", usage.ru_maxrss / 1024);
	world_free(world);
	return 0;
}
