#include "daemon/answer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr time_t SEND_PATIENCE_SECONDS = 5;
constexpr unsigned CHILD_LIFE_SECONDS = 300;

static _Atomic size_t children;

/* Leaves the descriptor open. The client reads while this writes. */
static void send_answer(int fd, enum exit_status status, json_t *result, const struct diags *diags, const json_t *text)
{
	int copy = dup(fd);
	FILE *out = copy < 0 ? nullptr : fdopen(copy, "w");
	if (!out)
		return;
	__fsetlocking(out, FSETLOCKING_BYCALLER);
	json_t *answer = json_pack("{si sO* so sI}", "status", status, "result", result, "diagnostics",
				   diags_to_json(diags), "text_length", (json_int_t)json_string_length(text));
	if (json_dumpf(answer, out, JSON_COMPACT) == 0 && text)
		fputs(json_string_value(text), out);
	json_decref(answer);
	fclose(out);
}

void answer_briefly(int fd, enum exit_status status, const char *code, const char *message)
{
	struct diags diags = {};
	diag_error(&diags, (struct place){}, code, "%s", message);
	send_answer(fd, status, nullptr, &diags, nullptr);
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
	/* The other signals stay blocked: `pkill -HUP policysmd` means the daemon, and not its answers. */
	sigset_t ending;
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &ending, nullptr);
	alarm(CHILD_LIFE_SECONDS);

	json_never_free();
	json_t *result = json_object();
	struct diags diags = {};
	enum exit_status status = build(subject, result, &diags);
	const json_t *text = json_incref(json_object_get(result, "text"));
	json_object_del(result, "text");
	for (size_t i = 0; i < count; i++) {
		struct timeval patience = { .tv_sec = SEND_PATIENCE_SECONDS };
		setsockopt(fds[i], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
		fcntl(fds[i], F_SETFL, 0);
		send_answer(fds[i], status, result, &diags, text);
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
