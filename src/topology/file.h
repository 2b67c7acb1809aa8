/* file.h - a fabric as the text that ibnetdiscover prints. */
#pragma once
#include "topology/fabric.h"

/* Writes assigned LIDs and names where there are any. `policysm` and ibsim read the result. */
void topology_write(const struct fabric *fabric, FILE *out);
