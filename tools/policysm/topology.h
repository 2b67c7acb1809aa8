/*
 * topology.h - a fabric from the text that ibnetdiscover prints.
 *
 * The text gives nodes, cables, names, LIDs, widths and speeds. For the rest, a loaded fabric is generous, so that
 * it never causes a false alarm: links are Active, and MTUs, VLs and tables as large as that kind of device has.
 */
#pragma once
#include "base/diag.h"
#include "topology/fabric.h"

/* What a loaded fabric is taken to have, unless topology_write has said otherwise in its comments. */
constexpr unsigned ASSUMED_ADAPTER_KEYS = 128;
constexpr unsigned ASSUMED_SWITCH_KEYS = 8; /* on port 0 */
constexpr unsigned ASSUMED_ENFORCED_KEYS = 64; /* on a switch's other ports */
constexpr uint8_t ASSUMED_MTU = MTU_MAX;
constexpr uint8_t ASSUMED_VLS = 4; /* the code for 8 */

/* Each returns null if it added an error to `diags`. What cannot be read has the code "unreadable". */
[[nodiscard]] struct fabric *topology_load(const char *path, struct diags *diags);
[[nodiscard]] struct fabric *topology_parse(const struct source *source, struct diags *diags);
