/*
 * protocol.h - how the `policysm` command talks to the daemon.
 *
 * One question per connection to a UNIX stream socket. The client sends a verb, a newline and a JSON object, and
 * shuts down its sending side. The verb is "reload", "accept-names" or the name of a report. The daemon answers
 * {status, result, diagnostics, text_length} and closes. A result's member "text" may be megabytes long, and so
 * follows that object as it is.
 */
#pragma once
#include <stddef.h>
#include <sys/un.h>

constexpr size_t REQUEST_LIMIT = 32 << 20; /* `plan` sends a whole policy, in base64 */

/* Holds a GUID.sock for each daemon that was given no --socket. */
const char *socket_directory();
/* False, with errno set to ENAMETOOLONG, if the path does not fit. */
[[nodiscard]] bool socket_address(const char *path, struct sockaddr_un *address);
/* A connected socket, with these flags such as SOCK_NONBLOCK; or -1 with errno set. */
[[nodiscard]] int socket_connect(const char *path, int flags);
/* strerror, or better words where a socket's path is the cause. */
const char *socket_error(int error);
