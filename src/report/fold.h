/* fold.h - many ports as a few host names, in Slurm's style: "gpu[01-16,20],oss[1-2]". */
#pragma once
#include "topology/fabric.h"

/* The first word of a description, or the NAME in a managed switch's "MF0;NAME:MODEL/U1". */
struct label host_of(const char *name);

/* Each host is named once. Past about `width` characters, the rest are counted: "... and 12 more". To be freed. */
[[nodiscard]] char *nodes_fold(const struct node *const *nodes, size_t count, size_t width);
