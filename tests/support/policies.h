/* policies.h - a policy from text in a test. */
#pragma once
#include "policy/policy.h"

/* Prints the errors and aborts if it is invalid. */
[[nodiscard, gnu::format(printf, 1, 2)]] struct policy *policy_of(const char *format, ...);
