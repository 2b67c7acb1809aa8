/*
 * store.h - the state directory: the ledger, the keyring and the last good policy.
 *
 * Each file carries its format's version and a checksum, is replaced atomically, and has a twin that is never older.
 * Loading never fails: what is absent comes back empty, and what is damaged or from a later release is set aside,
 * with a warning in `diags`.
 * Saving returns 0 or an errno; it blocks, so the engine offloads it.
 */
#pragma once
#include "state/keys.h"
#include "state/ledger.h"

/* Creates the directory and its parents if need be. */
[[nodiscard]] int store_prepare(const char *directory);

/* A ledger that was lost comes back empty but `named`, so that names do not earn tenants' keys afresh. */
[[nodiscard]] struct ledger *store_load_ledger(const char *directory, struct diags *diags);
void store_load_keyring(const char *directory, struct keyring *ring, struct diags *diags);
/* Null if there is none. `existed` tells a first run from a file that was damaged, now or earlier. */
[[nodiscard]] struct policy *store_load_policy(const char *directory, bool *existed, struct diags *diags);

/* A copy of the ledger, quick to take, for store_save_ledger to write and free. */
[[nodiscard]] struct ledger_copy *store_copy_ledger(const struct ledger *ledger);
[[nodiscard]] int store_save_ledger(const char *directory, struct ledger_copy *copy);
[[nodiscard]] int store_save_keyring(const char *directory, const struct keyring *ring);
/* If this fails, the earlier policy is no longer offered: it might give back what this one revokes. */
[[nodiscard]] int store_save_policy(const char *directory, const struct policy *policy);
