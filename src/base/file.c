#include "base/file.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

char *file_read(const char *path, size_t limit, size_t *length)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return nullptr;
	char *bytes = nullptr;
	size_t room = 0;
	ssize_t got = 0;
	*length = 0;
	do {
		bytes = xreserve(bytes, &room, *length + BUFSIZ, 1);
		got = read(fd, bytes + *length, room - *length - 1);
		*length += MAX(got, 0);
	} while (got > 0 && *length <= limit);
	int error = got < 0 ? errno : EFBIG;
	close(fd);
	if (got) {
		free(bytes);
		errno = error;
		return nullptr;
	}
	bytes[*length] = '\0';
	return bytes;
}

static int write_and_sync(const char *path, int flags, const char *bytes, size_t length)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);
	if (fd < 0)
		return errno;
	for (ssize_t put; length && (put = write(fd, bytes, length)) > 0; length -= put)
		bytes += put;
	int error = length || fsync(fd) ? errno : 0;
	close(fd);
	return error;
}

int file_replace(const char *path, const void *bytes, size_t length)
{
	scoped char *draft = text_format("%s.new", path);
	int error = write_and_sync(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, bytes, length);
	if (!error && rename(draft, path))
		error = errno;
	if (error)
		unlink(draft);
	else
		error = write_and_sync(dirname(draft), O_RDONLY | O_DIRECTORY, "", 0);
	return error;
}
