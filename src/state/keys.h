/*
 * keys.h - M_Key, SM_Key and the SA key, from the files that a policy names.
 *
 * A secret gives each port an M_Key of its own, so a host that learns its port's key has learnt no other.
 */
#pragma once
#include "policy/policy.h"

struct keys {
	bool m_key_per_port; /* from `seed`; otherwise every port has `m_key`, which is 0 for no protection */
	uint8_t seed[32];
	uint64_t m_key, sm_key, sa_key;
};

constexpr size_t KEY_HISTORY = 8;

/* The keys in force first, then earlier ones that a port may still hold, newest first. */
struct keyring {
	struct keys at[KEY_HISTORY];
	size_t count;
};

/* False if it added an error, which never shows a secret, to `diags`. */
[[nodiscard]] bool keys_load(const struct policy *policy, struct keys *keys, struct diags *diags);
uint64_t keys_m_key(const struct keys *keys, uint64_t port_guid);
/* Puts `keys` first, once. Returns whether the ring changed. */
bool keyring_promote(struct keyring *ring, const struct keys *keys);
