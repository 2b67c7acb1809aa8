#include "daemon/logger.h"

#include "base/mem.h"
#include "base/text.h"
#include "daemon/thread.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int QUEUE_SIZE = 1 << 20; /* the most that a pipe may have by default */

static int queue[2];
static _Atomic size_t bytes_waiting, lines_lost;
static pid_t owner;
static bool to_journal;

static char *stamped(const char *line)
{
	if (to_journal)
		return text_format("%s\n", line);
	struct timespec now;
	char date[32];
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof date, "%F %T", localtime_r(&now.tv_sec, &(struct tm){}));
	return text_format("%s.%03ld %s\n", date, now.tv_nsec / 1'000'000, line);
}

/* What cannot be written is lost, and the next is tried: a full disk may have room again by then. */
static void write_out(const char *text, size_t length)
{
	while (length) {
		ssize_t put = write(STDERR_FILENO, text, length);
		if (put < 0 && errno == EAGAIN && poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, -1) > 0)
			continue;
		if (put <= 0)
			return;
		text += put;
		length -= put;
	}
}

static void *drain(void *)
{
	char text[64 << 10];
	for (ssize_t got; (got = read(queue[0], text, sizeof text)) > 0;) {
		write_out(text, got);
		size_t lost = (bytes_waiting -= got) ? 0 : atomic_exchange(&lines_lost, 0);
		if (lost)
			logger_write(label_format("%zu lines were lost while the log was blocked", lost).text);
	}
	return nullptr;
}

void logger_start()
{
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat stream;
	to_journal =
		journal && fstat(STDERR_FILENO, &stream) == 0 &&
		strcmp(journal, label_format("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino).text) == 0;
	tzset();
	owner = getpid();
	if (pipe2(queue, O_CLOEXEC))
		err(EXIT_FAILURE, "cannot start the log");
	fcntl(queue[1], F_SETFL, O_NONBLOCK);
	fcntl(queue[1], F_SETPIPE_SZ, QUEUE_SIZE);
	pthread_detach(thread_start(drain, nullptr));
}

/* A pipe takes a write as short as a line whole, or not at all. */
void logger_write(const char *line)
{
	if (getpid() != owner)
		return;
	scoped char *text = stamped(line);
	size_t length = strlen(text);
	bytes_waiting += length;
	if (write(queue[1], text, length) < 0) {
		lines_lost++;
		bytes_waiting -= length;
	}
}

void logger_flush(usec patience)
{
	for (usec until = clock_now() + patience; bytes_waiting && clock_now() < until;)
		usleep(100);
}
