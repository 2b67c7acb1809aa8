#include "daemon/control.h"

#include "daemon/answer.h"
#include "daemon/logger.h"
#include "daemon/notify.h"
#include "report/outcome.h"

#include <unistd.h>

constexpr size_t MAX_CHILDREN = 16; /* more reports wait their turn */
constexpr size_t MAX_ORDERS = 512; /* reloads and acceptances whose clients wait; more are refused */
constexpr size_t ORDER_LIMIT = 24 * MAX_NODES; /* bytes: room for every GUID */

static _Atomic size_t orders;

struct question {
	const struct report *report;
	const char *body;
	struct sm_status status;
};

static enum exit_status build_outcome(const void *outcome, json_t *result, struct diags *diags)
{
	return outcome_report(outcome, result, diags);
}

void control_concluded(const struct outcome *outcome)
{
	scoped vec(int) clients = {};
	each (caller, outcome->callers) {
		if (*caller == BY_SIGNAL)
			notify(label_format("READY=1\nSTATUS=%s", outcome->summary).text);
		else
			vec_push(&clients, *caller);
	}
	if (!clients.count)
		return;
	logger_flush(5 * MILLISECOND); /* so that whoever reads the log next finds it there */
	bool answered = answer_in_child(clients.at, clients.count, build_outcome, outcome);
	each (fd, clients) {
		if (!answered)
			answer_briefly(*fd, outcome_status(outcome), "no-details", outcome->summary);
		close(*fd);
	}
	orders -= clients.count;
}

/* The engine keeps the client's descriptor, and gives it back with the outcome. */
static void take_order(struct runner *runner, struct client *client, bool is_reload, const json_t *request)
{
	scoped vec(uint64_t) guids = {};
	each_json (text, request, "guids") {
		uint64_t guid;
		if (guid_parse(json_string_value(text) ?: "", &guid))
			vec_push(&guids, guid);
	}
	orders++;
	runner_enter(runner);
	if (is_reload)
		sm_reload(runner->sm, flag_at(request, "force"), client->fd);
	else
		sm_accept_names(runner->sm, guids.at, guids.count, client->fd);
	runner_leave(runner);
	client->fd = -1;
}

static enum exit_status build_report(const void *subject, json_t *result, struct diags *diags)
{
	const struct question *question = subject;
	json_t *request = json_loads(question->body, 0, nullptr);
	if (!json_is_object(request)) {
		diag_error(diags, (struct place){}, "bad-request", "the request is not a JSON object");
		return EXIT_TROUBLE;
	}
	struct site site = site_of_engine(&question->status);
	return report_run(question->report, &site, request, result, diags);
}

static void take_question(struct runner *runner, struct client *client, const struct report *report, const char *body)
{
	runner_enter(runner);
	struct question question = { report, body, sm_status(runner->sm) };
	if (!answer_in_child(&client->fd, 1, build_report, &question))
		answer_briefly(client->fd, EXIT_TROUBLE, "busy", "the daemon cannot fork to answer");
	runner_leave(runner);
}

/* Returns false if the request has to wait. */
static bool take(struct runner *runner, struct client *client)
{
	size_t length = strcspn(client->request.at, "\n");
	struct label verb = label_format("%.*s", (int)MIN(length, 40), client->request.at);
	const char *body = client->request.at + length;
	const struct report *report = report_find(verb.text);
	if (report) {
		if (answers_under_way(runner->log) >= MAX_CHILDREN)
			return false;
		take_question(runner, client, report, body);
		return true;
	}

	bool is_reload = strcmp(verb.text, "reload") == 0,
	     is_order = is_reload || strcmp(verb.text, "accept-names") == 0;
	json_t *request = is_order && client->request.count <= ORDER_LIMIT ? json_loads(body, 0, nullptr) : nullptr;
	if (!json_is_object(request))
		answer_briefly(client->fd, EXIT_TROUBLE, "bad-request",
			       label_format("policysmd " VERSION " does not understand this \"%s\"", verb.text).text);
	else if (orders >= MAX_ORDERS)
		answer_briefly(client->fd, EXIT_TROUBLE, "busy", "too many requests are waiting; nothing was done");
	else
		take_order(runner, client, is_reload, request);
	json_decref(request);
	return true;
}

void control_run(struct runner *runner, struct listener *listener)
{
	answers_under_way(runner->log);
	for (size_t i = 0; i < listener->count;) {
		if (listener->clients[i].whole && take(runner, &listener->clients[i]))
			listener_drop(listener, &listener->clients[i]);
		else
			i++;
	}
}
