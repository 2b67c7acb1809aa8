#include "daemon/listener.h"

#include "daemon/answer.h"
#include "daemon/protocol.h"
#include "daemon/thread.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long a client may take over its request, and how long while others wait for a place. */
constexpr usec PATIENCE = 10 * SECOND;
constexpr usec PATIENCE_WHEN_FULL = SECOND / 2;

static int clear_path(const char *path)
{
	struct stat file;
	if (lstat(path, &file))
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return ENOTSOCK;
	int probe = socket_connect(path, SOCK_NONBLOCK);
	if (probe >= 0)
		close(probe);
	if (probe >= 0 || errno == EAGAIN || errno == EPROTOTYPE)
		return EADDRINUSE;
	return errno != ECONNREFUSED || unlink(path) ? errno : 0;
}

int listener_open(struct listener *listener, const char *path)
{
	*listener = (struct listener){ .fd = -1, .path = path };
	struct sockaddr_un address;
	int error = socket_address(path, &address) ? clear_path(path) : errno;
	if (error)
		return error;
	/* The file takes the socket's mode, so there is no moment at which others may connect. */
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return errno;
	if (fchmod(fd, 0600) || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, SOMAXCONN) ||
	    lstat(path, &listener->file)) {
		error = errno;
		close(fd);
		return error;
	}
	listener->fd = fd;
	return 0;
}

void listener_close(struct listener *listener)
{
	if (listener->fd < 0)
		return;
	while (listener->count)
		listener_drop(listener, listener->clients);
	struct stat file;
	if (lstat(listener->path, &file) == 0 && file.st_dev == listener->file.st_dev &&
	    file.st_ino == listener->file.st_ino)
		unlink(listener->path);
	close(listener->fd);
}

void listener_drop(struct listener *listener, struct client *client)
{
	if (client->fd >= 0)
		close(client->fd);
	vec_free(&client->request);
	memmove(client, client + 1, (listener->clients + --listener->count - client) * sizeof *client);
}

size_t listener_watch(const struct listener *listener, struct pollfd *watched)
{
	for (size_t i = 0; i < listener->count; i++)
		watched[i] = (struct pollfd){ listener->clients[i].whole ? -1 : listener->clients[i].fd, POLLIN, 0 };
	watched[listener->count] = (struct pollfd){ listener->count < MAX_CLIENTS ? listener->fd : -1, POLLIN, 0 };
	return listener->count + 1;
}

/* Returns whether the client is to be kept. */
static bool read_request(struct listener *listener, struct client *client)
{
	auto request = &client->request;
	request->at = xreserve(request->at, &request->room, request->count + BUFSIZ, 1);
	ssize_t got = read(client->fd, request->at + request->count, request->room - request->count - 1);
	if (got < 0)
		return errno == EAGAIN;
	request->count += got;
	request->at[request->count] = '\0';
	client->whole = !got;

	size_t held = 0;
	for (size_t i = 0; i < listener->count; i++)
		held += listener->clients[i].request.count;
	if (held <= REQUEST_LIMIT || request->count < BUFSIZ)
		return request->count;
	answer_briefly(client->fd, EXIT_TROUBLE, "too-large",
		       label_format("the daemon takes %zu MiB of requests at a time", REQUEST_LIMIT >> 20).text);
	return false;
}

static void accept_clients(struct listener *listener)
{
	for (size_t tries = listener->count; tries < MAX_CLIENTS; tries++) {
		int fd = accept4(listener->fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0)
			return;
		struct ucred peer;
		if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
		    (peer.uid == 0 || peer.uid == geteuid())) {
			listener->clients[listener->count++] = (struct client){ .fd = fd, .since = clock_now() };
		} else {
			answer_briefly(fd, EXIT_TROUBLE, "forbidden", "only the daemon's own user and root may ask it");
			close(fd);
		}
	}
}

void listener_serve(struct listener *listener, const struct pollfd *watched)
{
	bool callers = watched[listener->count].revents;
	usec overdue = clock_now() - (listener->count == MAX_CLIENTS ? PATIENCE_WHEN_FULL : PATIENCE);
	for (size_t i = listener->count; i--;) {
		struct client *client = &listener->clients[i];
		if (watched[i].revents ? !read_request(listener, client) : !client->whole && client->since < overdue)
			listener_drop(listener, client);
	}
	if (callers)
		accept_clients(listener);
}
