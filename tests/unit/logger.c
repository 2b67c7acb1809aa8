/* The daemon's log, when stderr blocks and when the process forks. */
#include "daemon/logger.h"
#include "daemon/thread.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static FILE *written; /* what reaches stderr */
static int real_stderr;
static _Atomic bool chatting;

static int capture(void **)
{
	int ends[2];
	real_stderr = dup(STDERR_FILENO);
	if (pipe(ends) || dup2(ends[1], STDERR_FILENO) < 0)
		return -1;
	written = fdopen(ends[0], "r");
	return close(ends[1]);
}

static int release(void **)
{
	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	return fclose(written);
}

static void lines_that_do_not_fit_are_counted(void **)
{
	constexpr size_t LINES = 100'000;
	for (size_t i = 0; i < LINES; i++)
		logger_write("one of many");
	size_t kept = 0, lost = 0;
	for (char line[128]; kept + lost < LINES && fgets(line, sizeof line, written);) {
		const char *text = line + strlen("2000-01-01 00:00:00.000 ");
		if (strcmp(text, "one of many\n") == 0) {
			kept++;
		} else {
			assert_non_null(strstr(text, " lines were lost while the log was blocked\n"));
			lost += strtoul(text, nullptr, 10);
		}
	}
	assert_int_equal(kept + lost, LINES);
	assert_in_range(lost, 1, LINES - 1000);
}

static void *chat(void *)
{
	while (chatting)
		logger_write("from the parent");
	return nullptr;
}

/* The child that answers `policysm plan` runs code that logs. */
static void a_forked_child_may_log(void **)
{
	assert_non_null(freopen("/dev/null", "w", stderr));
	chatting = true;
	pthread_t chatter = thread_start(chat, nullptr);
	int status = 0;
	for (size_t i = 0; i < 50 && !status; i++) {
		pid_t child = fork();
		if (!child) {
			alarm(5);
			logger_write("from a child");
			_exit(EXIT_SUCCESS);
		}
		waitpid(child, &status, 0);
	}
	chatting = false;
	pthread_join(chatter, nullptr);
	logger_flush(5 * SECOND);
	assert_int_equal(status, 0);
}

int main()
{
	logger_start();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(lines_that_do_not_fit_are_counted, capture, release),
		cmocka_unit_test_setup_teardown(a_forked_child_may_log, capture, release),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
