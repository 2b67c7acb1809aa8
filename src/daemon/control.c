#include "daemon/control.h"

#include "daemon/answer.h"
#include "daemon/logger.h"
#include "report/outcome.h"

#include <unistd.h>

constexpr size_t MAX_CHILDREN = 16; /* more reports wait their turn */
constexpr size_t MAX_RELOADS_OUT = 2; /* more are gathered, and share one outcome */
constexpr size_t MAX_GATHERED = 256;
constexpr size_t MAX_ORDERS_OUT = 32;
constexpr size_t ORDER_LIMIT = 24 * MAX_NODES; /* bytes: room for every GUID */

/* A change that the engine is asked for, and the clients that wait to hear of it. */
struct order {
	struct control *control;
	vec(int) clients;
};

struct question {
	const struct report *report;
	const char *body;
	struct sm_status status;
};

static enum exit_status build_outcome(const void *outcome, json_t *result, struct diags *diags)
{
	return outcome_report(outcome, result, diags);
}

static void order_done(void *caller, const struct outcome *outcome)
{
	struct order *order = caller;
	order->control->orders_out--;
	logger_flush(5 * MILLISECOND); /* so that whoever reads the log next finds it there */
	bool answered = answer_in_child(order->clients.at, order->clients.count, build_outcome, outcome);
	each (fd, order->clients) {
		if (!answered)
			answer_briefly(*fd, outcome_status(outcome), "no-details", outcome->summary);
		close(*fd);
	}
	vec_free(&order->clients);
	free(order);
}

static struct order *add_to_order(struct control *control, struct order *order, struct client *client)
{
	order = order ?: xcalloc(1, sizeof *order);
	order->control = control;
	vec_push(&order->clients, client->fd);
	client->fd = -1;
	return order;
}

static void refuse_as_busy(const struct client *client)
{
	answer_briefly(client->fd, EXIT_TROUBLE, "busy", "too many requests are waiting; nothing was done");
}

static void take_reload(struct control *control, struct client *client, const json_t *request)
{
	struct order **gathering = &control->gathering[flag_at(request, "force")];
	if (*gathering && (*gathering)->clients.count == MAX_GATHERED)
		refuse_as_busy(client);
	else
		*gathering = add_to_order(control, *gathering, client);
}

static void take_names(struct control *control, struct client *client, const json_t *request)
{
	if (control->orders_out >= MAX_ORDERS_OUT) {
		refuse_as_busy(client);
		return;
	}
	vec(uint64_t) guids = {};
	each_json (text, request, "guids") {
		uint64_t guid;
		if (guid_parse(json_string_value(text) ?: "", &guid))
			vec_push(&guids, guid);
	}
	control->orders_out++;
	runner_enter(control->runner);
	sm_accept_names(control->runner->sm, guids.at, guids.count, order_done, add_to_order(control, nullptr, client));
	runner_leave(control->runner);
	vec_free(&guids);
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

static void take_question(struct control *control, struct client *client, const struct report *report, const char *body)
{
	runner_enter(control->runner);
	struct question question = { report, body, sm_status(control->runner->sm) };
	if (!answer_in_child(&client->fd, 1, build_report, &question))
		answer_briefly(client->fd, EXIT_TROUBLE, "busy", "the daemon cannot fork to answer");
	runner_leave(control->runner);
}

/* Returns false if the request has to wait. */
static bool take(struct control *control, struct client *client)
{
	size_t length = strcspn(client->request.at, "\n");
	struct label verb = label_format("%.*s", (int)MIN(length, 40), client->request.at);
	const char *body = client->request.at + length;
	const struct report *report = report_find(verb.text);
	if (report) {
		if (answers_under_way(control->runner->log) >= MAX_CHILDREN)
			return false;
		take_question(control, client, report, body);
		return true;
	}

	auto handler = strcmp(verb.text, "reload") == 0		? take_reload
		       : strcmp(verb.text, "accept-names") == 0 ? take_names
								: nullptr;
	json_t *request = handler && client->request.count <= ORDER_LIMIT ? json_loads(body, 0, nullptr) : nullptr;
	if (json_is_object(request))
		handler(control, client, request);
	else
		answer_briefly(client->fd, EXIT_TROUBLE, "bad-request",
			       label_format("policysmd " VERSION " does not understand this \"%s\"", verb.text).text);
	json_decref(request);
	return true;
}

void control_run(struct control *control)
{
	struct listener *listener = &control->listener;
	answers_under_way(control->runner->log);
	for (size_t i = 0; i < listener->count;) {
		if (listener->clients[i].whole && take(control, &listener->clients[i]))
			listener_drop(listener, &listener->clients[i]);
		else
			i++;
	}
	for (size_t force = 0; force < countof(control->gathering); force++) {
		if (!control->gathering[force] || control->orders_out >= MAX_RELOADS_OUT + force)
			continue;
		control->orders_out++;
		runner_enter(control->runner);
		sm_reload(control->runner->sm, force, order_done, control->gathering[force]);
		runner_leave(control->runner);
		control->gathering[force] = nullptr;
	}
}
