/* policysmd - takes a port, a state directory and a socket, and then serves signals, commands and deadlines. */
#include "daemon/control.h"
#include "daemon/logger.h"
#include "daemon/notify.h"
#include "daemon/options.h"
#include "daemon/protocol.h"
#include "state/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

constexpr int CLIENT_CHECK_MS = 250;

static struct runner runner;
static struct listener listener = { .fd = -1 };

/* Before any thread starts. Returns the descriptor that signals arrive on. */
static int prepare_process()
{
	/* Were stderr closed, the next file to be opened would receive the log. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			exit(EXIT_FAILURE);

	/* What one thread frees, the next should use, and large tables should go back to the system. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	json_object_seed(0);

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/* SIGUSR1 is taken and ignored: OpenSM's logrotate rule sends it. */
	static const int taken[] = { SIGHUP, SIGINT, SIGTERM, SIGCHLD, SIGUSR1 };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < countof(taken); i++)
		sigaddset(&signals, taken[i]);
	sigprocmask(SIG_BLOCK, &signals, nullptr);
	return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* The lock lasts as long as the process. A failing disk is no reason to leave a fabric down; the engine reports it. */
static bool lock_state(const char *directory)
{
	int error = store_prepare(directory), fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		log_notice(runner.log, "error: another policysmd uses the state directory %s", directory);
		return false;
	}
	error = fd < 0 && !error ? errno : error;
	if (fd >= 0 || error == ENOSPC || error == EDQUOT || error == EROFS || error == EIO)
		return true;
	log_notice(runner.log, "error: cannot use the state directory %s: %s; name another with --state-dir", directory,
		   strerror(error));
	return false;
}

/* Only a socket that was asked for, or that another daemon holds, is worth refusing to run over. */
static bool open_socket(const char *given)
{
	static char *by_default;
	if (!given) {
		by_default = text_format("%s/0x%016" PRIx64 ".sock", socket_directory(), runner.port.guid);
		mkdir(socket_directory(), 0755);
	}
	int error = listener_open(&listener, given ?: by_default);
	bool fatal = error && (given || error == EADDRINUSE);
	if (error)
		log_notice(runner.log, "%s: cannot make the control socket %s: %s", fatal ? "error" : "warning",
			   listener.path, socket_error(error));
	return !fatal;
}

static void take_signals(int signals)
{
	for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;) {
		if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGUSR1)
			continue;
		runner_enter(&runner);
		if (info.ssi_signo == SIGHUP) {
			notify(label_format("RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_now()).text);
			sm_reload(runner.sm, false, BY_SIGNAL);
		} else {
			runner_stop(&runner);
		}
		runner_leave(&runner);
	}
}

static void serve(int signals)
{
	while (!runner.over) {
		struct pollfd watched[MAX_CLIENTS + 3] = { { signals, POLLIN, 0 }, { runner.timer, POLLIN, 0 } };
		size_t count = 2 + listener_watch(&listener, watched + 2);
		poll(watched, count, listener.count ? CLIENT_CHECK_MS : -1);
		if (watched[0].revents)
			take_signals(signals);
		if (watched[1].revents)
			runner_tick(&runner);
		listener_serve(&listener, watched + 2);
		control_run(&runner, &listener);
	}
}

int main(int argc, char **argv)
{
	struct options options = options_parse(argc, argv);
	options.sm.concluded = control_concluded;
	int signals = prepare_process();
	logger_start();
	runner_init(&runner);
	if (port_find(&runner.port, options.port, runner.log)) {
		struct label by_default = label_format("/var/lib/policysm/0x%016" PRIx64, runner.port.guid);
		options.sm.state_directory = options.sm.state_directory ?: by_default.text;
		if (port_open(&runner.port, runner.log) && lock_state(options.sm.state_directory) &&
		    open_socket(options.socket_path) && runner_start(&runner, &options.sm))
			serve(signals);
		listener_close(&listener);
		runner_finish(&runner);
	}
	logger_flush(SECOND);
	return runner.exit_status;
}
