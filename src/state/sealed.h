/*
 * sealed.h - one file of the state directory: "policysm NAME VERSION SHA-256", a newline, and a body.
 *
 * NAME.twin holds the same bytes. It is removed before NAME is replaced and written after, so that it can stand in
 * for a damaged file without ever bringing back an earlier state.
 */
#pragma once
#include "base/diag.h"

/* Takes a body, which ends in a NUL that `length` does not count. If it returns false, it has kept nothing. */
typedef bool body_reader(const char *body, size_t length, void *target);

/* Whether a good copy was read. One that is bad is set aside as NAME.damaged, with a warning. */
bool sealed_load(const char *directory, const char *name, body_reader *read, void *target, struct diags *diags);
/* Returns 0 or an errno. */
[[nodiscard]] int sealed_save(const char *directory, const char *name, const char *body, size_t length);
/* Sets the file aside as NAME.stale, so that it is not loaded again. */
void sealed_withdraw(const char *directory, const char *name);
/* Whether the file has ever been saved here, whatever has become of it. */
bool sealed_existed(const char *directory, const char *name);
