#include "state/sealed.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

constexpr unsigned FORMAT_VERSION = 1;
constexpr size_t STATE_FILE_LIMIT = 256 << 20;

struct path {
	char text[PATH_MAX + NAME_MAX];
};

static struct path path_of(const char *directory, const char *name, const char *ending)
{
	struct path path;
	snprintf(path.text, sizeof path.text, "%s/%s%s", directory, name, ending);
	return path;
}

static struct label seal_of(const char *name, const char *body, size_t length)
{
	return label_format("policysm %s %u %s\n", name, FORMAT_VERSION, digest_label(body, length).text);
}

/* What is wrong with the file's first line, or null. */
static const char *check_seal(const char *name, const char *text, size_t length, size_t *seal_length)
{
	struct label start = label_format("policysm %s ", name);
	*seal_length = MIN(strcspn(text, "\n") + 1, length);
	if (strncmp(text, start.text, strlen(start.text)) == 0 &&
	    strtol(text + strlen(start.text), nullptr, 10) > FORMAT_VERSION)
		return "it is from a later release";
	struct label seal = seal_of(name, text + *seal_length, length - *seal_length);
	return strncmp(text, seal.text, strlen(seal.text)) == 0 ? nullptr : "it is damaged";
}

/* No sync: a twin that a crash has torn fails its checksum, and then the file itself is whole. */
static void write_twin(const char *path, const char *text, size_t length)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	if (write(fd, text, length) != (ssize_t)length)
		unlink(path);
	close(fd);
}

static bool holds(const char *path, const char *text, size_t length)
{
	size_t held_length;
	scoped char *held = file_read(path, length, &held_length);
	return held && held_length == length && memcmp(held, text, length) == 0;
}

static int write_both(const char *directory, const char *name, const char *text, size_t length)
{
	struct path path = path_of(directory, name, ""), twin = path_of(directory, name, ".twin");
	bool saved = holds(path.text, text, length);
	if (saved && holds(twin.text, text, length))
		return 0;
	if (unlink(twin.text) && errno != ENOENT && errno != EISDIR && !saved)
		return errno;
	int error = saved ? 0 : file_replace(path.text, text, length);
	if (!error)
		write_twin(twin.text, text, length);
	return error;
}

int sealed_save(const char *directory, const char *name, const char *body, size_t length)
{
	struct label seal = seal_of(name, body, length);
	size_t total = strlen(seal.text) + length;
	scoped char *text = xcalloc(total + 1, 1);
	memcpy(stpcpy(text, seal.text), body, length);
	return write_both(directory, name, text, total);
}

bool sealed_load(const char *directory, const char *name, body_reader *read, void *target, struct diags *diags)
{
	static const char *const copies[] = { "", ".twin" };
	for (size_t copy = 0; copy < countof(copies); copy++) {
		struct path path = path_of(directory, name, copies[copy]);
		size_t length, seal_length = 0;
		char *text = file_read(path.text, STATE_FILE_LIMIT, &length);
		if (!text && (errno == ENOENT || errno == ENOTDIR))
			continue;
		const char *fault = text ? check_seal(name, text, length, &seal_length) : strerror(errno);
		if (text && !fault && !read(text + seal_length, length - seal_length, target))
			fault = "this release cannot use what it holds";
		bool good = text && !fault;
		if (good)
			write_both(directory, name, text, length); /* mends the other copy, if need be */
		free(text);
		if (good && copy)
			diag_warning(diags, (struct place){}, "state-restored", "%s/%s is restored from its twin",
				     directory, name);
		if (good)
			return true;
		struct path aside = path_of(directory, name, ".damaged");
		diag_warning(diags, (struct place){}, "state-damaged", "cannot use %s: %s%s", path.text, fault,
			     rename(path.text, aside.text) ? "" : label_format("; set aside as %s.damaged", name).text);
	}
	return false;
}

void sealed_withdraw(const char *directory, const char *name)
{
	struct path path = path_of(directory, name, "");
	unlink(path_of(directory, name, ".twin").text);
	/* A full disk may have no room even for a new name. An empty file is not loaded either. */
	if (rename(path.text, path_of(directory, name, ".stale").text) && errno != ENOENT && truncate(path.text, 0))
		unlink(path.text);
}

bool sealed_existed(const char *directory, const char *name)
{
	static const char *const endings[] = { "", ".twin", ".damaged", ".stale" };
	for (size_t i = 0; i < countof(endings); i++)
		if (access(path_of(directory, name, endings[i]).text, F_OK) == 0)
			return true;
	return false;
}
