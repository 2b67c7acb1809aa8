/* names.h - short names for nodes, and many ports as a few of them, in Slurm's style: "gpu[01-16,20],oss[1-2]". */
#pragma once
#include "topology/fabric.h"

/* The NAME in a managed switch's "MF0;NAME:MODEL/U1", or else the whole description. */
struct label switch_short_name(const char *description);
/* The same NAME, or else the description's first word. */
struct label host_of(const char *description);
/* A node's host or switch name under this assignment; its GUID, if its name is a placeholder or tells nothing. */
struct label node_brief(const struct node *node, const struct assignment *assignment);

/* Each host is named once. Past about `width` characters, the rest are counted: "... and 12 more". To be freed. */
[[nodiscard]] char *nodes_fold(const struct node *const *nodes, size_t count, size_t width);
/* The same under assignments, by node id, that are not in force yet. */
[[nodiscard]] char *nodes_fold_as(const struct assignment *assignments, const struct node *const *nodes, size_t count,
				  size_t width);
