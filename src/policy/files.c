/* Finds and reads the files of a policy. */
#include "base/file.h"
#include "base/text.h"
#include "policy/bounds.h"
#include "policy/policy.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

struct files {
	vec(struct source) all;
	size_t bytes;
	struct diags diags;
	struct arena arena;
};

/* Hidden files are editors' locks, or the insides of a Kubernetes volume. */
static int is_visible(const struct dirent *entry)
{
	return !strchr(".#", entry->d_name[0]);
}

/* Not alphasort: the order of rules must not depend on the locale. */
static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void refuse(struct files *files, const char *path, const char *code, const char *reason, const char *fix)
{
	diag_error(&files->diags, (struct place){ .source = &(struct source){ .name = path, .text = "" } }, code,
		   "cannot read the policy: %s", reason);
	diag_fix(&files->diags, "%s", fix);
}

static void read_file(struct files *files, const char *path)
{
	size_t length;
	scoped char *text = file_read(path, POLICY_MAX_BYTES - files->bytes, &length);
	if (!text && errno != EFBIG) {
		refuse(files, path, "unreadable", strerror(errno), "check the path, and that this user may read it");
	} else if (!text || files->all.count == POLICY_MAX_FILES) {
		refuse(files, path, "limit",
		       label_format("it has more than %zu MiB or %zu files", POLICY_MAX_BYTES >> 20, POLICY_MAX_FILES)
			       .text,
		       "use ranges of GUIDs and host lists, and name long lists once under port_groups");
	} else {
		vec_push(&files->all, (struct source){ arena_text(&files->arena, path),
						       arena_copy(&files->arena, text, length, 1), length, "" });
		files->bytes += length;
	}
}

/* Backups have other endings. */
static void read_entry(struct files *files, const char *directory, const char *name)
{
	const char *ending = strrchr(name, '.') ?: "";
	if (strcasecmp(ending, ".yaml") != 0 && strcasecmp(ending, ".yml") != 0)
		return;
	scoped char *path = text_format("%s%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/", name);
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		refuse(files, path, "unreadable", "this is not a plain file", "rename it, or move it away");
	else
		read_file(files, path);
}

static void read_files(struct files *files, const char *path)
{
	struct dirent **entries = nullptr;
	int count = scandir(path, &entries, is_visible, by_bytes);
	if (count < 0)
		read_file(files, path);
	for (int i = 0; i < count; i++) {
		read_entry(files, path, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	if (!files->all.count && !files->diags.errors)
		refuse(files, path, "unreadable", "the directory has no *.yaml or *.yml file",
		       "put the policy there, under such a name");
}

/* Kubernetes updates a ConfigMap by pointing ..data at a new directory. */
static ino_t generation_of(const char *path)
{
	scoped char *link = text_format("%s/..data", path);
	struct stat status;
	return stat(link, &status) == 0 ? status.st_ino : 0;
}

struct policy *policy_load(const char *path, struct diags *diags)
{
	struct policy *policy = nullptr;
	for (bool steady = false; !steady;) {
		struct files files = {};
		ino_t generation = generation_of(path);
		read_files(&files, path);
		steady = generation == generation_of(path);
		if (steady && files.diags.errors)
			diags_append(diags, &files.diags);
		else if (steady)
			policy = policy_parse(files.all.at, files.all.count, diags);
		vec_free(&files.all);
		diags_free(&files.diags);
		arena_free(&files.arena);
	}
	return policy;
}

/* A dangling link is a policy that is broken, and so is one under a name such as policy.yam. */
bool policy_is_absent(const char *path)
{
	struct dirent **entries;
	struct stat status;
	int count = scandir(path, &entries, is_visible, nullptr);
	if (count < 0)
		return lstat(path, &status) < 0 && errno == ENOENT;
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return !count;
}
