/* fold.h - many host names in few words, as Slurm writes them: node[001-128,130],r[1-2]-n[01-16]-ib0. */
#pragma once
#include <stddef.h>

/*
 * Sorts the names, drops repeats, and folds those that differ only in their numbers; a GUID stays whole. Past about
 * `width` characters it ends with "and N more". The result is to be freed.
 */
[[nodiscard]] char *fold_names(const char *const *names, size_t count, size_t width);
