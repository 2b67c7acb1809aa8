/* offline.h - a site made from two files, by the daemon's own decision code. */
#pragma once
#include "report/site.h"

/* Leaves a fabric as a bring-up under this policy would. The site takes over both. Routes can take seconds. */
[[nodiscard]] struct site site_bring_up(struct fabric *fabric, struct policy *policy, bool with_routes);
void site_free(struct site *site);
