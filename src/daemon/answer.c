#include "daemon/answer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr time_t SEND_PATIENCE_SECONDS = 5;
constexpr unsigned CHILD_LIFE_SECONDS = 300;

static _Atomic size_t children;

static char *compose(enum exit_status status, json_t *result, const struct diags *diags)
{
	json_t *answer =
		json_pack("{si so* so}", "status", status, "result", result, "diagnostics", diags_to_json(diags));
	char *text = json_dumps(answer, JSON_COMPACT);
	json_decref(answer);
	return text ?: text_format("{}");
}

static void send_all(int fd, const char *text)
{
	ssize_t sent = 0;
	for (size_t left = strlen(text); left && (sent = send(fd, text, left, MSG_NOSIGNAL)) > 0; left -= sent)
		text += sent;
}

void answer_briefly(int fd, enum exit_status status, const char *code, const char *message)
{
	struct diags diags = {};
	diag_error(&diags, (struct place){}, code, "%s", message);
	char *text = compose(status, nullptr, &diags);
	send_all(fd, text);
	free(text);
	diags_free(&diags);
}

/* A child that kept the rest would keep IsSM set, the state directory locked and other clients waiting. */
static void close_all_but(const int *fds, size_t count)
{
	for (unsigned first = STDERR_FILENO + 1, kept = 0; kept != ~0U; first = kept + 1) {
		kept = ~0U;
		for (size_t i = 0; i < count; i++)
			if ((unsigned)fds[i] >= first)
				kept = MIN(kept, (unsigned)fds[i]);
		if (first < kept)
			close_range(first, kept - 1, 0);
	}
}

/*
 * Of the locks that the parent's other threads may have held, this takes only malloc's and stdio's, which fork
 * renews. It ends with _exit, since the exit handlers are the parent's.
 */
[[noreturn]] static void be_child(const int *fds, size_t count, answer_builder *build, const void *subject)
{
	close_all_but(fds, count);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, nullptr);
	alarm(CHILD_LIFE_SECONDS);

	json_t *result = json_object();
	struct diags diags = {};
	enum exit_status status = build(subject, result, &diags);
	const char *text = compose(status, json_incref(result), &diags); /* freeing it would only take time */
	for (size_t i = 0; i < count; i++) {
		struct timeval patience = { .tv_sec = SEND_PATIENCE_SECONDS };
		setsockopt(fds[i], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
		fcntl(fds[i], F_SETFL, 0);
		send_all(fds[i], text);
	}
	_exit(EXIT_SUCCESS);
}

bool answer_in_child(const int *fds, size_t count, answer_builder *build, const void *subject)
{
	children++;
	pid_t child = fork();
	if (child == 0)
		be_child(fds, count, build, subject);
	children -= child < 0;
	return child > 0;
}

size_t answers_under_way(struct log *log)
{
	for (int status; children && waitpid(-1, &status, WNOHANG) > 0; children--)
		if (WIFSIGNALED(status))
			log_notice(log, "a command got no answer: %s", strsignal(WTERMSIG(status)));
	return children;
}
