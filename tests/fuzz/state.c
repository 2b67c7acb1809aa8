/*
 * Any body, under a seal that fits it, is set aside with a warning, or gives state that can be saved and read again.
 * The input is tried as each of the three files, and then as a file with no seal added.
 */
#include "base/file.h"
#include "state/sealed.h"
#include "state/store.h"

#include <ftw.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static struct label directory;

static int remove_entry(const char *path, const struct stat *, int, struct FTW *place)
{
	return place->level ? remove(path) : 0;
}

static void empty_directory()
{
	nftw(directory.text, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory()
{
	empty_directory();
	remove(directory.text);
}

/* Each loads its file, and saves what it got. */
static int copy_ledger(struct diags *diags)
{
	struct ledger *ledger = store_load_ledger(directory.text, diags);
	int error = store_save_ledger(directory.text, store_copy_ledger(ledger));
	ledger_free(ledger);
	return error;
}

static int copy_keys(struct diags *diags)
{
	struct keyring ring;
	store_load_keyring(directory.text, &ring, diags);
	return store_save_keyring(directory.text, &ring);
}

static int copy_policy(struct diags *diags)
{
	bool existed;
	struct policy *policy = store_load_policy(directory.text, &existed, diags);
	int error = policy ? store_save_policy(directory.text, policy) : !diags->warnings;
	policy_free(policy);
	return error;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	static const struct {
		const char *name;
		int (*copy)(struct diags *diags);
		bool sealed;
	} files[] = {
		{ "ledger", copy_ledger, true },
		{ "keys", copy_keys, true },
		{ "policy", copy_policy, true },
		{ "keys", copy_keys, false },
	};
	if (!*directory.text) {
		/* In memory, since each save waits for the disk. */
		directory = label_format("%s/policysm-fuzz-XXXXXX", getenv("TMPDIR") ?: "/dev/shm");
		if (!mkdtemp(directory.text) || atexit(remove_directory))
			abort();
	}
	const char *body = length ? (const char *)bytes : "";
	for (size_t i = 0; i < countof(files); i++) {
		struct diags first = {}, second = {};
		empty_directory();
		int error = files[i].sealed ? sealed_save(directory.text, files[i].name, body, length)
					    : file_replace(label_format("%s/%s", directory.text, files[i].name).text,
							   body, length);
		if (error || files[i].copy(&first) || (!first.warnings && files[i].copy(&second)) || second.warnings)
			abort();
		diags_free(&first);
		diags_free(&second);
	}
	return 0;
}
