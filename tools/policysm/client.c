#include "policysm/client.h"

#include "daemon/protocol.h"

#include <errno.h>
#include <glob.h>
#include <stdio_ext.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr time_t SECONDS_FOR_A_REPORT = 30;
constexpr time_t SECONDS_FOR_A_CHANGE = 600; /* it waits for the fabric, which may be large and lossy */

static int connect_to(const char *path, struct diags *diags)
{
	int fd = socket_connect(path, 0);
	if (fd < 0) {
		int error = errno;
		diag_error(diags, NO_PLACE, "no-daemon", "cannot reach policysmd at %s: %s", path, socket_error(error));
		if (error != ENAMETOOLONG)
			diag_fix(diags, error == EACCES ? "run this as the daemon's own user, usually root"
							: "start policysmd, or check the path");
	}
	return fd;
}

/* A daemon that was killed leaves its socket behind, which does not count. */
static int connect_to_only(struct diags *diags)
{
	scoped char *pattern = text_format("%s/*.sock", socket_directory()), *names = nullptr;
	glob_t found = {};
	bool forbidden = glob(pattern, GLOB_ERR, nullptr, &found) == GLOB_ABORTED && errno == EACCES;
	size_t live = 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int probe = socket_connect(found.gl_pathv[i], SOCK_NONBLOCK);
		if (probe < 0 && errno == ECONNREFUSED)
			continue;
		if (probe >= 0)
			close(probe);
		char *longer = text_format("%s%s%s", live ? names : "", live ? ", " : "", found.gl_pathv[i]);
		free(names);
		names = longer;
		live++;
	}
	int fd = live == 1 ? connect_to(names, diags) : -1;
	if (live > 1) {
		diag_error(diags, NO_PLACE, "several-daemons", "%zu daemons run here: %s", live, names);
		diag_fix(diags, "name one with --socket PATH");
	} else if (!live) {
		diag_error(diags, NO_PLACE, "no-daemon", "%s in %s",
			   forbidden ? "no permission to look for policysmd" : "no policysmd has a socket",
			   socket_directory());
		diag_fix(diags, forbidden ? "run this as the daemon's own user, usually root"
					  : "start policysmd, or name its socket with --socket PATH");
	}
	globfree(&found);
	return fd;
}

/* Null unless it came whole. */
static json_t *read_answer(FILE *in)
{
	__fsetlocking(in, FSETLOCKING_BYCALLER);
	json_t *answer = json_loadf(in, JSON_DISABLE_EOF_CHECK, nullptr);
	size_t length = number_at(answer, "text_length");
	if (!length)
		return answer;
	scoped char *text = xcalloc(length, 1);
	if (fread(text, 1, length, in) != length)
		return nullptr;
	object_put(json_object_get(answer, "result"), "text", json_stringn_nocheck(text, length));
	return answer;
}

/* A failure to send shows as a missing answer; but a daemon that refuses early has still said why. */
static json_t *exchange(int fd, const char *verb, const json_t *request)
{
	struct timeval patience = { .tv_sec = report_find(verb) ? SECONDS_FOR_A_REPORT : SECONDS_FOR_A_CHANGE };
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	scoped char *message = nullptr;
	size_t length;
	FILE *out = text_stream(&message, &length);
	fprintf(out, "%s\n%s", verb, request ? "" : "{}");
	json_dumpf(request, out, JSON_COMPACT);
	fclose(out);
	ssize_t sent = 0;
	for (size_t done = 0; done < length && sent >= 0; done += sent)
		sent = send(fd, message + done, length - done, MSG_NOSIGNAL);
	shutdown(fd, SHUT_WR);

	FILE *in = fdopen(fd, "r");
	json_t *answer = in ? read_answer(in) : nullptr;
	if (in)
		fclose(in);
	return answer;
}

enum exit_status client_ask(struct call *call, const char *verb, json_t *request, json_t *result)
{
	const char *path = call_option(call, "socket");
	int fd = path ? connect_to(path, &call->diags) : connect_to_only(&call->diags);
	json_t *answer = fd < 0 ? nullptr : exchange(fd, verb, request);
	enum exit_status status = EXIT_TROUBLE;
	if (json_is_integer(json_object_get(answer, "status"))) {
		status = number_at(answer, "status");
		json_object_update(result, json_object_get(answer, "result"));
		json_object_set(result, "diagnostics", json_object_get(answer, "diagnostics"));
	} else if (fd >= 0) {
		diag_error(&call->diags, NO_PLACE, "no-answer",
			   "policysmd stopped, or took too long, before it answered");
		diag_fix(&call->diags, "see its log; `policysm status` shows which policy is in force");
	}
	return status;
}
