/*
 * answer.h - answers to the control socket's clients.
 *
 * All but the briefest are made by a forked child, from its copy of the engine's memory. So the engine is held up for
 * the fork alone, however large the fabric, slow the client or faulty the report.
 */
#pragma once
#include "report/report.h"

/* Sends one error, without waiting. */
void answer_briefly(int fd, enum exit_status status, const char *code, const char *message);

typedef enum exit_status answer_builder(const void *subject, json_t *result, struct diags *diags);

/* Called as the engine. Gives all these clients one answer, and leaves their descriptors open. False on failure. */
[[nodiscard]] bool answer_in_child(const int *fds, size_t count, answer_builder *build, const void *subject);
/* Collects the children that have ended, and returns how many have not. */
size_t answers_under_way(struct log *log);
