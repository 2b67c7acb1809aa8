/* Finds and reads the files of a policy. */
#include "base/file.h"
#include "policy/bounds.h"
#include "policy/syntax.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

typedef vec(struct source) sources;

/* Hidden files are editors' locks, or the insides of a Kubernetes volume. Backups have other endings. */
static int is_policy_file(const struct dirent *entry)
{
	const char *ending = strrchr(entry->d_name, '.');
	return ending && !strchr(".#", entry->d_name[0]) &&
	       (strcasecmp(ending, ".yaml") == 0 || strcasecmp(ending, ".yml") == 0);
}

/* Not alphasort: the order of rules must not depend on the locale. */
static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void report_unreadable(struct diags *diags, const char *path, const char *reason, const char *fix)
{
	diag_error(diags, (struct place){ .source = &(struct source){ .name = path, .text = "" } }, "unreadable",
		   "cannot read the policy: %s", reason);
	diag_fix(diags, "%s", fix);
}

/* Takes `path`. Returns the bytes that the policy may still have. */
static size_t read_file(char *path, size_t room, sources *files, struct diags *diags)
{
	struct source source = { .name = path };
	source.text = file_read(path, room, &source.length);
	if (source.text) {
		vec_push(files, source);
		return room - source.length;
	}
	if (errno == EFBIG) {
		source = (struct source){ .name = path, .text = "" };
		diag_error(diags, (struct place){ .source = &source }, "limit", "the policy is larger than %zu MiB",
			   POLICY_MAX_BYTES >> 20);
		diag_fix(diags, "use ranges of GUIDs and host lists, and name long lists once under port_groups");
	} else {
		report_unreadable(diags, path, strerror(errno), "check the path, and that this user may read it");
	}
	free(path);
	return room;
}

static void read_files(const char *path, sources *files, struct diags *diags)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_policy_file, by_bytes);
	if (count < 0) {
		read_file(text_format("%s", path), POLICY_MAX_BYTES, files, diags);
		return;
	}
	if (!count)
		report_unreadable(diags, path, "the directory has no *.yaml or *.yml file", "put the policy there");
	size_t room = POLICY_MAX_BYTES;
	for (int i = 0; i < count; i++) {
		char *file = text_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
		struct stat status;
		if (stat(file, &status) == 0 && !S_ISREG(status.st_mode)) {
			report_unreadable(diags, file, "this is not a plain file", "rename it, or move it away");
			free(file);
		} else {
			room = read_file(file, room, files, diags);
		}
		free(entries[i]);
	}
	free(entries);
}

static void free_files(sources *files)
{
	each (file, *files) {
		free((char *)file->name);
		free((char *)file->text);
	}
	vec_free(files);
}

/* Kubernetes updates a ConfigMap by pointing ..data at a new directory. */
static ino_t generation_of(const char *path)
{
	char *link = text_format("%s/..data", path);
	struct stat status;
	ino_t inode = stat(link, &status) == 0 ? status.st_ino : 0;
	free(link);
	return inode;
}

struct policy *policy_load(const char *path, struct diags *diags)
{
	sources files = {};
	struct diags found = {};
	ino_t generation;
	do {
		free_files(&files);
		diags_free(&found);
		generation = generation_of(path);
		read_files(path, &files, &found);
	} while (generation != generation_of(path));

	struct policy *policy = found.errors ? nullptr : policy_parse(files.at, files.count, diags);
	diags_append(diags, &found);
	diags_free(&found);
	free_files(&files);
	return policy;
}

bool policy_is_absent(const char *path)
{
	struct dirent **entries;
	struct stat status;
	int count = scandir(path, &entries, is_policy_file, nullptr);
	if (count < 0)
		return lstat(path, &status) < 0 && errno == ENOENT; /* a dangling link is a policy that is broken */
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return !count;
}
