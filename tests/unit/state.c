/* The state directory, and keys. state-1/ holds files as the first release wrote them. */
#include "base/file.h"
#include "state/store.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <setjmp.h>

#include <cmocka.h>

static const char first_ledger[] = {
#embed "tests/unit/state-1/ledger"
	, 0
};
static const char first_keys[] = {
#embed "tests/unit/state-1/keys"
	, 0
};
static const char first_policy[] = {
#embed "tests/unit/state-1/policy"
	, 0
};

static struct label directory;
static struct diags diags;

static int set_up(void **)
{
	directory = label_format("%s/policysm-state-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return !mkdtemp(directory.text);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

static int tear_down(void **)
{
	diags_free(&diags);
	return nftw(directory.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct label path_of(const char *name)
{
	return label_format("%s/%s", directory.text, name);
}

static void put(const char *name, const char *text)
{
	FILE *out = fopen(path_of(name).text, "w");
	assert_true(out && fputs(text, out) >= 0 && fclose(out) == 0);
}

static void assert_file(const char *name, const char *expected)
{
	size_t length;
	char *text = file_read(path_of(name).text, 1 << 20, &length);
	assert_non_null(text);
	assert_string_equal(text, expected);
	free(text);
}

static struct policy *parse(const char *sm)
{
	struct label text = label_format("version: 1\npartitions: {}\nsm: {%s}\n", sm), name = path_of("policy.yaml");
	struct policy *policy =
		policy_parse(&(struct source){ name.text, text.text, strlen(text.text), "" }, 1, &diags);
	assert_non_null(policy);
	return policy;
}

static bool load_keys(const char *sm, struct keys *keys)
{
	struct policy *policy = parse(sm);
	bool loaded = keys_load(policy, keys, &diags);
	policy_free(policy);
	return loaded;
}

static void first_format_is_read_and_written(void **)
{
	put("ledger", first_ledger);
	put("keys", first_keys);
	put("policy", first_policy);
	bool existed;
	struct keyring ring;
	struct ledger *ledger = store_load_ledger(directory.text, &diags);
	struct policy *policy = store_load_policy(directory.text, &existed, &diags);
	store_load_keyring(directory.text, &ring, &diags);
	assert_int_equal(diags.all.count, 0);
	assert_true(existed && ledger->named && ledger->keeps_found_keys && !ledger->dirty);
	assert_int_equal(ledger_find(ledger, 0x0002c90300100001)->lid, 26);
	assert_string_equal(ledger_find(ledger, 0x0002c90300100001)->name, "node01 HCA-1");
	assert_int_equal(ledger->groups.at->mlid, MLID_FIRST);
	assert_int_equal(ledger->disabled.at->port, 12);
	assert_string_equal(ledger->cut.at->far_name, "node02 HCA-1");
	assert_string_equal(policy_partition(policy, 0x10)->name.at.source->name, "site/b.yaml");
	assert_int_equal(keys_m_key(&ring.at[0], 0x0002c90300100001), 0x0a409e73ba04da0e);
	assert_int_equal(keys_m_key(&ring.at[1], 0x0002c90300100001), 0x1234);

	struct keys keys;
	put("secret", "\xEF\xBB\xBF\r\n not a real secret \r\n");
	assert_true(load_keys("secret_file: secret", &keys));
	assert_false(keyring_promote(&ring, &keys));

	struct label other = path_of("new/place");
	assert_int_equal(store_prepare(other.text), 0);
	assert_int_equal(store_save_ledger(other.text, store_copy_ledger(ledger)), 0);
	assert_int_equal(store_save_keyring(other.text, &ring), 0);
	assert_int_equal(store_save_policy(other.text, policy), 0);
	assert_file("new/place/ledger", first_ledger);
	assert_file("new/place/keys", first_keys);
	assert_file("new/place/policy.twin", first_policy);
	struct stat status;
	assert_true(stat(path_of("new/place/keys.twin").text, &status) == 0 && !(status.st_mode & 077));
	ledger_free(ledger);
	policy_free(policy);
}

static bool comes_back_named()
{
	struct ledger *ledger = store_load_ledger(directory.text, &diags);
	bool named = ledger->named;
	assert_int_equal(ledger->ports.count, 0);
	ledger_free(ledger);
	return named;
}

static void a_first_run_is_told_from_a_loss(void **)
{
	bool existed;
	assert_int_equal(store_prepare(directory.text), 0);
	assert_null(store_load_policy(directory.text, &existed, &diags));
	assert_false(existed);
	put("policy", first_policy); /* and then a crash, before the subnet was up */
	assert_false(comes_back_named());
	assert_int_equal(diags.all.count, 0);

	unlink(path_of("ledger").text);
	unlink(path_of("ledger.twin").text);
	assert_int_equal(store_prepare(directory.text), 0);
	assert_true(comes_back_named());
	assert_int_equal(store_prepare(path_of("policy").text), ENOTDIR);
}

static void any_damage_is_seen(void **)
{
	for (size_t at = 0; at < strlen(first_ledger); at++) {
		char damaged[sizeof first_ledger];
		memcpy(damaged, first_ledger, sizeof damaged);
		damaged[at] = at % 2 ? '\0' : damaged[at] ^ 1;
		put("ledger", damaged);
		assert_true(comes_back_named());
	}
	assert_true(comes_back_named());
}

static void a_twin_stands_in(void **)
{
	put("ledger", "policysm ledger 2 from the future\n");
	put("ledger.twin", first_ledger);
	struct ledger *ledger = store_load_ledger(directory.text, &diags);
	assert_non_null(ledger_find(ledger, 0x0002c90300100001));
	assert_non_null(strstr(diags.all.at->message, "later release"));
	assert_file("ledger", first_ledger);
	assert_file("ledger.damaged", "policysm ledger 2 from the future\n");
	ledger_free(ledger);
}

static int save_on_full_disk(const struct policy *policy)
{
	struct rlimit limit;
	getrlimit(RLIMIT_FSIZE, &limit);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 10, limit.rlim_max });
	int error = store_save_policy(directory.text, policy);
	setrlimit(RLIMIT_FSIZE, &limit);
	return error;
}

static void an_older_policy_never_comes_back(void **)
{
	struct policy *older = parse("priority: 1"), *newer = parse("priority: 2");
	bool existed;
	assert_int_equal(store_save_policy(directory.text, older), 0);
	assert_int_equal(save_on_full_disk(older), 0);
	assert_int_equal(save_on_full_disk(newer), EFBIG);
	assert_null(store_load_policy(directory.text, &existed, &diags));
	assert_true(existed);

	assert_int_equal(store_save_policy(directory.text, older), 0);
	assert_int_equal(store_save_policy(directory.text, newer), 0);
	put("policy", "");
	struct policy *loaded = store_load_policy(directory.text, &existed, &diags);
	assert_int_equal(loaded->sm.priority.value, 2);
	policy_free(loaded);
	policy_free(older);
	policy_free(newer);
}

static void key_files_are_strict(void **)
{
	static const struct {
		const char *text;
		uint64_t key; /* 0 where it is refused */
	} cases[] = {
		{ "0xABcd\r\n", 0xabcd },
		{ "\xEF\xBB\xBF 17\n", 17 },
		{ "", 0 },
		{ "-1", 0 },
		{ "017", 0 },
		{ "0x", 0 },
		{ "1 2", 0 },
		{ "0x10000000000000000", 0 },
		{ "hunter2", 0 },
	};
	struct keys keys;
	put("secret", "long enough, at least");
	for (size_t i = 0; i < countof(cases); i++) {
		put("key", cases[i].text);
		assert_int_equal(load_keys("secret_file: secret, m_key_file: key", &keys), cases[i].key != 0);
		assert_true(!cases[i].key ||
			    (keys_m_key(&keys, 5) == cases[i].key && keys.sm_key > 1 && keys.sm_key != keys.sa_key));
	}
	assert_false(load_keys("secret_file: key", &keys));
	assert_false(load_keys("secret_file: absent", &keys));
	each (diag, diags.all)
		assert_null(strstr(diag->message, "hunter2"));
	assert_true(load_keys("", &keys) && !keys_m_key(&keys, 5) && keys.sm_key == 1 && keys.sa_key == 1);
}

static void the_keyring_keeps_the_newest(void **)
{
	struct keyring ring = {};
	for (uint64_t key = 1; key <= KEY_HISTORY + 2; key++)
		assert_true(keyring_promote(&ring, &(struct keys){ .m_key = key }));
	assert_true(keyring_promote(&ring, &ring.at[2]));
	static const uint64_t expected[KEY_HISTORY] = { 8, 10, 9, 7, 6, 5, 4, 3 };
	assert_int_equal(ring.count, KEY_HISTORY);
	for (size_t i = 0; i < ring.count; i++)
		assert_int_equal(ring.at[i].m_key, expected[i]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main()
{
	const struct CMUnitTest tests[] = {
		TEST(first_format_is_read_and_written),
		TEST(a_first_run_is_told_from_a_loss),
		TEST(any_damage_is_seen),
		TEST(a_twin_stands_in),
		TEST(an_older_policy_never_comes_back),
		TEST(key_files_are_strict),
		TEST(the_keyring_keeps_the_newest),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
