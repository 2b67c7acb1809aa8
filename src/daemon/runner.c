#include "daemon/runner.h"

#include "daemon/logger.h"
#include "daemon/notify.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

constexpr int BATCH = 128; /* MADs taken in one turn */
constexpr int RECEIVE_WAIT_MS = 100; /* nothing can interrupt the wait, so this is how long an exit may take */
constexpr int FAILURES_BORNE = 100; /* in a row, 10 ms apart */
constexpr usec READY_AT_LATEST = 30 * SECOND; /* or systemd would kill an SM that is busy with a bad fabric */
constexpr usec STOPPED_AT_LATEST = 10 * SECOND; /* the engine waits for its jobs, which a dead file system can hang */

struct job {
	struct runner *runner;
	void (*work)(void *), (*done)(void *);
	void *argument;
};

void runner_enter(struct runner *runner)
{
	pthread_mutex_lock(&runner->lock);
	for (unsigned long ticket = runner->tickets++; ticket != runner->serving;)
		pthread_cond_wait(&runner->turn_ended, &runner->lock);
	pthread_mutex_unlock(&runner->lock);
}

static void end_turn(struct runner *runner)
{
	pthread_mutex_lock(&runner->lock);
	runner->serving++;
	pthread_cond_broadcast(&runner->turn_ended);
	pthread_mutex_unlock(&runner->lock);
}

/* A timer that is early costs one idle turn, so it is only ever set earlier, which is rare. */
static void wake_by(struct runner *runner, usec due)
{
	if (due >= runner->timer_due)
		return;
	runner->timer_due = due;
	timerfd_settime(runner->timer, TFD_TIMER_ABSTIME, &(struct itimerspec){ .it_value = timespec_of(MAX(due, 1)) },
			nullptr);
}

static void end_with(struct runner *runner, int exit_status)
{
	runner->exit_status = exit_status;
	runner->over = true;
	wake_by(runner, 0);
}

static usec run_engine(struct runner *runner)
{
	if (runner->over)
		return NEVER;
	usec due = sm_run(runner->sm);
	struct sm_status status = sm_status(runner->sm);
	if (!runner->ready && (status.subnet_up || status.state == SM_STANDBY || status.port_down ||
			       clock_now() > runner->started + READY_AT_LATEST)) {
		runner->ready = true;
		notify("READY=1");
	}
	if (status.stopped) {
		end_with(runner, status.exit_status);
	} else if (clock_now() >= runner->stop_by) {
		log_notice(runner->log,
			   "error: a file or a plan is still being worked on; stopping without waiting any longer");
		end_with(runner, EXIT_FAILURE);
	}
	return MIN(due, runner->stop_by);
}

void runner_leave(struct runner *runner)
{
	wake_by(runner, run_engine(runner));
	end_turn(runner);
}

void runner_tick(struct runner *runner)
{
	runner_enter(runner);
	uint64_t expirations;
	if (read(runner->timer, &expirations, sizeof expirations) > 0)
		runner->timer_due = NEVER;
	runner_leave(runner);
}

void runner_stop(struct runner *runner)
{
	notify("STOPPING=1");
	runner->stop_by = MIN(runner->stop_by, clock_now() + STOPPED_AT_LATEST);
	sm_stop(runner->sm);
}

/* Waking for each of a stream of answers costs more than handling it, so they are left to gather. */
static int await_packet(struct runner *runner, struct packet *packet, usec gathering)
{
	if (gathering) {
		int error = port_receive(&runner->port, packet, 0);
		if (error != EAGAIN)
			return error;
		usleep(gathering);
	}
	return port_receive(&runner->port, packet, RECEIVE_WAIT_MS);
}

static void *receive(void *argument)
{
	struct runner *runner = argument;
	bool busy = false;
	usec gathering = 0;
	for (int failures = 0; !runner->over;) {
		struct packet packet;
		int error = busy ? port_receive(&runner->port, &packet, 0) : await_packet(runner, &packet, gathering);
		failures = error && error != EAGAIN ? failures + 1 : 0;
		if (failures > 1)
			usleep(10 * MILLISECOND);
		if (error && !busy && failures < FAILURES_BORNE)
			continue;

		runner_enter(runner);
		if (failures >= FAILURES_BORNE) {
			log_notice(runner->log, "error: the adapter no longer answers: %s", strerror(error));
			end_with(runner, EXIT_FAILURE);
		}
		for (int taken = 1; !error && !runner->over; taken++) {
			sm_receive(runner->sm, &packet);
			error = taken < BATCH ? port_receive(&runner->port, &packet, 0) : EAGAIN;
		}
		/* Work that is due now stays on this thread, unless the main one is at it already. */
		usec due = run_engine(runner), now = clock_now();
		busy = due <= now && runner->timer_due > now;
		if (!busy)
			wake_by(runner, due);
		gathering = sm_gathering_time(runner->sm);
		end_turn(runner);
	}
	return nullptr;
}

static void *run_job(void *argument)
{
	struct job job = *(struct job *)argument;
	free(argument);
	job.work(job.argument);
	runner_enter(job.runner);
	job.done(job.argument);
	runner_leave(job.runner);
	return nullptr;
}

static void offload(struct io *io, void (*work)(void *), void (*done)(void *), void *argument)
{
	struct job *job = xcalloc(1, sizeof *job);
	*job = (struct job){ (struct runner *)io, work, done, argument };
	pthread_detach(thread_start(run_job, job));
}

static void send_packet(struct io *io, const struct packet *packet)
{
	port_send(&((struct runner *)io)->port, packet);
}

static void mark_as_sm(struct io *io)
{
	struct runner *runner = (struct runner *)io;
	port_release(&runner->port);
	if (!port_claim(&runner->port, runner->log))
		end_with(runner, EXIT_FAILURE);
}

static usec tell_time(struct io *)
{
	return clock_now();
}

static void write_log(struct io *, const char *line)
{
	logger_write(line);
}

void runner_init(struct runner *runner)
{
	*runner = (struct runner){
		.io = { send_packet, mark_as_sm, tell_time, write_log, offload },
		.port = { .issm = -1 },
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
		.exit_status = EXIT_FAILURE,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.turn_ended = PTHREAD_COND_INITIALIZER,
		.timer_due = NEVER,
		.stop_by = NEVER,
	};
	runner->log = log_new(&runner->io);
}

bool runner_start(struct runner *runner, const struct sm_options *options)
{
	runner_enter(runner);
	runner->started = clock_now();
	runner->sm = sm_new(&runner->io, options);
	runner->receiving = runner->sm && port_claim(&runner->port, runner->log);
	runner->over = !runner->receiving;
	if (runner->receiving)
		runner->receiver = thread_start(receive, runner);
	runner_leave(runner);
	return runner->receiving;
}

void runner_finish(struct runner *runner)
{
	port_release(&runner->port);
	if (runner->receiving)
		pthread_join(runner->receiver, nullptr);
	runner_enter(runner); /* for good, so that no job comes back while the process exits */
}
