/* bounds.h - how large a policy may be. The manual quotes these; each is far above the needs of a full subnet. */
#pragma once
#include <stddef.h>

constexpr size_t POLICY_MAX_BYTES = 16 << 20; /* all files together */
constexpr size_t POLICY_MAX_FILES = 20'000;
constexpr size_t POLICY_MAX_DEPTH = 32; /* of YAML, and of port groups within port groups */
constexpr size_t POLICY_MAX_VALUES = 2'000'000; /* with aliases expanded */
constexpr size_t POLICY_MAX_NAME = 64; /* as a node description */
constexpr size_t POLICY_MAX_HOSTS = 1'000'000; /* all host lists together, expanded */
constexpr size_t POLICY_MAX_PATTERNS = 20'000;
constexpr size_t POLICY_MAX_PATTERN_STEPS = 50'000; /* for one match */
constexpr size_t POLICY_MAX_PEERS = 1000; /* GUIDs and ranges under sm.peers */
constexpr size_t POLICY_MAX_GLOB_TESTS = 5'000'000;
