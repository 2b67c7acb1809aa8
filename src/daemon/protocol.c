#include "daemon/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char *socket_directory()
{
	const char *directory = getenv("POLICYSM_SOCKET_DIR");
	return directory && *directory ? directory : "/run/policysm";
}

bool socket_address(const char *path, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	size_t length = snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
	errno = length ? ENAMETOOLONG : ENOENT;
	return length && length < sizeof address->sun_path;
}

int socket_connect(const char *path, int flags)
{
	struct sockaddr_un address;
	int fd = socket_address(path, &address) ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0) : -1;
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
		return fd;
	int error = errno;
	close(fd);
	errno = error;
	return -1;
}

const char *socket_error(int error)
{
	switch (error) {
	case ENAMETOOLONG:
		return "the path is too long; a socket's may have 107 bytes at most";
	case EADDRINUSE:
		return "another daemon is listening there";
	case ENOTSOCK:
		return "a file that is no socket has that name";
	case ECONNREFUSED:
		return "nothing is listening there";
	default:
		return strerror(error);
	}
}
