/* station.c - the process around an engine: its life and death, clock, log, threads and disk. */
#include "model/model.h"
#include "sm/sm.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

constexpr usec CALL_TIME = 20;
constexpr unsigned MOST_SPINS = 100'000;

/* The station whose code is running. */
static struct station *running;

/*
 * Stands in for the C library's. Nothing needs to reach a real disk, and a file that fails here is never renamed into
 * place: so it is with a full disk, and with a process that dies while it writes.
 */
int fsync(int)
{
	if (!running || !(running->disk_full || running->dying))
		return 0;
	errno = ENOSPC;
	return -1;
}

static int64_t cpu_ns(const struct world *world)
{
	struct timespec time = {};
	if (world->timed)
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/* Accounts for a call that began at `start`, and returns the time now. */
static int64_t end_call(struct world *world, int64_t start)
{
	int64_t end = cpu_ns(world);
	world->engine_ns += end - start;
	world->longest_call_ns = MAX(world->longest_call_ns, end - start);
	return end;
}

static void wake(void *subject, uint64_t)
{
	struct station *station = subject;
	struct world *world = station->world;
	if (!station->sm || station->wake_at != world->now)
		return;
	station->wake_at = NEVER;
	station_call(station, nullptr, nullptr);
}

static void wake_at(struct station *station, usec when)
{
	struct world *world = station->world;
	when = MAX(when, world->now + CALL_TIME);
	if (when >= station->wake_at)
		return;
	station->wake_at = when;
	world_after(world, when - world->now, (struct event){ .fire = wake, .subject = station });
}

void station_call(struct station *station, void (*call)(struct station *station, void *argument), void *argument)
{
	struct world *world = station->world;
	if (!station->sm)
		return;
	if (!call && world->now < station->frozen_until) {
		wake_at(station, station->frozen_until);
		return;
	}
	uint64_t sets = station->sets;
	bool was_master = station_state(station) == SM_MASTER;
	running = station;
	int64_t start = cpu_ns(world);
	if (call) {
		call(station, argument);
		start = end_call(world, start);
	}
	was_master |= station_state(station) == SM_MASTER;
	usec next = world->now < station->frozen_until ? station->frozen_until : sm_run(station->sm);
	end_call(world, start);
	running = nullptr;

	struct sm_status status = sm_status(station->sm);
	if (station->sets != sets && !was_master && status.state != SM_MASTER)
		world_violate(world, "sm%u writes to the fabric, and is not master", station->index);
	station->spins = next <= world->now ? station->spins + 1 : 0;
	if (station->spins > MOST_SPINS)
		world_violate(world, "sm%u spins", station->index);
	if (status.stopped || station->dying || station->spins > MOST_SPINS)
		station_kill(station);
	else
		wake_at(station, next);
}

static void work(struct station *station, struct job *job)
{
	if (!job->work)
		return;
	running = station;
	int64_t start = cpu_ns(station->world);
	job->work(job->argument);
	station->world->jobs_ns += cpu_ns(station->world) - start;
	job->work = nullptr;
	running = nullptr;
}

static void finish_job(struct station *station, void *argument)
{
	struct job *slot = argument, job = *slot;
	*slot = station->jobs.at[--station->jobs.count];
	job.done(job.argument);
}

/* A job takes two steps, so that the engine runs both before and after its work is done. */
static void step_job(void *subject, uint64_t number)
{
	struct station *station = subject;
	struct world *world = station->world;
	each (job, station->jobs) {
		if (job->number != number)
			continue;
		if (!job->work && world->now >= station->frozen_until) {
			station_call(station, finish_job, job);
			return;
		}
		work(station, job);
		world_after(world, MAX(world_between(world, 1, world->job_time), station->frozen_until - world->now),
			    (struct event){ .fire = step_job, .subject = station, .tag = number });
		return;
	}
}

static void offload(struct io *io, void (*job_work)(void *job), void (*done)(void *job), void *argument)
{
	struct station *station = (struct station *)io;
	struct world *world = station->world;
	uint64_t number = ++world->serial;
	vec_push(&station->jobs, (struct job){ job_work, done, argument, number });
	world_after(world, world_between(world, 1, world->job_time),
		    (struct event){ .fire = step_job, .subject = station, .tag = number });
}

static usec now(struct io *io)
{
	return ((struct station *)io)->world->now;
}

static void write_log(struct io *io, const char *line)
{
	struct station *station = (struct station *)io;
	if (station->dying)
		return;
	world_say(station->world, "sm%u: %s", station->index, line);
	if (strstr(line, "SUBNET UP"))
		station->up_at = station->world->now;
	vec_push(&station->log, text_format("%s", line));
}

static void mark_port(struct station *station, bool is_sm)
{
	uint8_t *info = station->jack->info;
	poke(info, PI_CAPABILITIES, (peek(info, PI_CAPABILITIES) & ~IS_SM) | (is_sm ? IS_SM : 0));
	trap_raise(station->jack, 144);
}

static void mark_as_sm(struct io *io)
{
	mark_port((struct station *)io, true);
}

struct station *station_add(struct world *world, struct jack *end)
{
	unsigned index = world->station_count++;
	struct label home = label_format("%s/sm%u", world->directory.text, index);
	if (index >= MAX_STATIONS || mkdir(home.text, 0700))
		abort();
	world->stations[index] = (struct station){ .io = { kernel_send, mark_as_sm, now, write_log, offload },
						   .world = world,
						   .jack = end,
						   .index = index,
						   .policy_path = label_format("%s/policy.yaml", home.text),
						   .secret_path = label_format("%s/secret", home.text),
						   .state_path = label_format("%s/state", home.text) };
	return end->station = &world->stations[index];
}

bool station_start(struct station *station)
{
	struct world *world = station->world;
	if (station->sm || !station->jack->device->powered)
		return station->sm;
	each (device, world->devices)
		each_jack (jack, *device)
			jack->seen_at[station->index] = jack->probed[station->index] = UNPROBED;
	world_say(world, "sm%u starts on %s", station->index, jack_label(station->jack).text);
	station->agent = ++world->serial & INT32_MAX;
	station->wake_at = NEVER;
	station->frozen_until = station->spins = 0;
	running = station;
	station->sm = sm_new(&station->io, &(struct sm_options){ .policy_path = station->policy_path.text,
								 .state_directory = station->state_path.text });
	running = nullptr;
	if (station->sm) {
		mark_port(station, true);
		wake_at(station, world->now);
	}
	return station->sm;
}

void station_kill(struct station *station)
{
	if (!station->sm)
		return;
	world_say(station->world, "sm%u ends", station->index);
	station->dying = true;
	while (station->jobs.count) {
		work(station, station->jobs.at);
		running = station;
		finish_job(station, station->jobs.at);
	}
	running = nullptr;
	sm_free(station->sm);
	kernel_close(station);
	station->sm = nullptr;
	station->dying = false;
	station->sends_to_live = 0;
	mark_port(station, false);
}

static void stop(struct station *station, void *)
{
	sm_stop(station->sm);
}

void station_terminate(struct station *station)
{
	station_call(station, stop, nullptr);
}

static void reload(struct station *station, void *)
{
	sm_reload(station->sm, false, 0);
}

void station_reload(struct station *station)
{
	station_call(station, reload, nullptr);
}

unsigned station_state(const struct station *station)
{
	return station->sm ? sm_status(station->sm).state : SM_NOT_ACTIVE;
}

size_t station_logged(const struct station *station, const char *text)
{
	size_t lines = 0;
	each (line, station->log)
		lines += strstr(*line, text) != nullptr;
	return lines;
}
