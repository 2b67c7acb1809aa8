/* file.h - whole files in and out. */
#pragma once
#include <stddef.h>

/* Returns the bytes and a NUL after them, to be freed; or null with errno set, to EFBIG past `limit`. */
[[nodiscard]] char *file_read(const char *path, size_t limit, size_t *length);

/* Replaces a file, for its owner alone, so that a crash leaves the old one or the new. Returns 0 or an errno. */
[[nodiscard]] int file_replace(const char *path, const void *bytes, size_t length);
