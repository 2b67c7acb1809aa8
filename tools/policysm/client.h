/* client.h - asking the daemon. */
#pragma once
#include "policysm/command.h"

/*
 * Sends a request to the daemon that --socket names, or to the only one. Fills the object `result`,
 * with the daemon's "diagnostics" among its members; if there is no answer, call->diags says why.
 */
enum exit_status client_ask(struct call *call, const char *verb, json_t *request, json_t *result);
