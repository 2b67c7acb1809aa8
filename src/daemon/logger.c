#include "daemon/logger.h"

#include "base/mem.h"
#include "base/text.h"
#include "daemon/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t QUEUE_LENGTH = 4096;

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	char *lines[QUEUE_LENGTH];
	size_t taken, queued, lost; /* the first two only grow */
	bool to_journal;
} logger = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

static char *stamped(const char *line)
{
	if (logger.to_journal)
		return text_format("%s\n", line);
	struct timespec now;
	char date[32];
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof date, "%F %T", localtime_r(&now.tv_sec, &(struct tm){}));
	return text_format("%s.%03ld %s\n", date, now.tv_nsec / 1'000'000, line);
}

/* A line that cannot be written is lost, and the next is tried: a full disk may have room again by then. */
static void write_out(const char *line)
{
	for (size_t left = strlen(line); left;) {
		ssize_t put = write(STDERR_FILENO, line, left);
		if (put < 0 && errno == EAGAIN && poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, -1) > 0)
			continue;
		if (put <= 0)
			return;
		line += put;
		left -= put;
	}
}

static void *drain(void *)
{
	pthread_mutex_lock(&logger.lock);
	for (;;) {
		while (logger.taken == logger.queued)
			pthread_cond_wait(&logger.changed, &logger.lock);
		char *line = logger.lines[logger.taken % QUEUE_LENGTH];
		pthread_mutex_unlock(&logger.lock);
		write_out(line);
		free(line);
		pthread_mutex_lock(&logger.lock);
		if (++logger.taken == logger.queued && logger.lost) {
			logger.lines[logger.queued++ % QUEUE_LENGTH] = stamped(
				label_format("%zu lines were lost while the log was blocked", logger.lost).text);
			logger.lost = 0;
		}
		pthread_cond_broadcast(&logger.changed);
	}
	return nullptr;
}

void logger_start()
{
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat stream;
	logger.to_journal =
		journal && fstat(STDERR_FILENO, &stream) == 0 &&
		strcmp(journal, label_format("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino).text) == 0;
	tzset();
	pthread_detach(thread_start(drain, nullptr));
}

void logger_write(const char *line)
{
	pthread_mutex_lock(&logger.lock);
	if (logger.queued - logger.taken < QUEUE_LENGTH)
		logger.lines[logger.queued++ % QUEUE_LENGTH] = stamped(line);
	else
		logger.lost++;
	pthread_cond_broadcast(&logger.changed);
	pthread_mutex_unlock(&logger.lock);
}

void logger_flush(usec patience)
{
	struct timespec until = timespec_of(clock_now() + patience);
	pthread_mutex_lock(&logger.lock);
	for (int error = 0; logger.taken != logger.queued && !error;)
		error = pthread_cond_clockwait(&logger.changed, &logger.lock, CLOCK_MONOTONIC, &until);
	pthread_mutex_unlock(&logger.lock);
}
