/* What a sound policy loads as, from text, files and directories. */
#include "base/file.h"
#include "policy/syntax.h"
#include "state/keys.h"
#include "support/policies.h"
#include "wire/units.h"

#include <ftw.h>
#include <setjmp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define MINIMAL "version: 1\npartitions: {}\n"

static const char every_key[] = {
#embed "tests/fuzz/policy/every-key.yaml" suffix(, 0)
};

static void defaults_are_the_documented_ones(void **)
{
	struct policy *policy = policy_of(MINIMAL);
	const struct {
		struct setting setting;
		uint64_t value;
	} rows[] = {
		{ policy->multicast.defaults.mtu, 4 },
		{ policy->multicast.defaults.rate, 3 },
		{ policy->multicast.defaults.qkey, 0x0B1B },
		{ policy->multicast.defaults.packet_life, 18 },
		{ policy->multicast.required_components.create, 0x130C7 },
		{ policy->multicast.required_components.join, 0x10003 },
		{ policy->multicast.share_solicited_node, true },
		{ policy->sm.takeover_after, 10 * SECOND },
		{ policy->sm.smp_timeout, 200 * MILLISECOND },
		{ policy->sm.m_key_lease, 0 },
		{ policy->subnet.prefix, LINK_LOCAL_PREFIX },
		{ policy->subnet.timeout, 18 },
		{ policy->links.max_vls, 5 },
		{ policy->links.host_hoq_life, 16 },
		{ policy->sa_limits.mlids, 512 },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		assert_int_equal(rows[i].setting.value, rows[i].value);
		assert_false(rows[i].setting.given || rows[i].setting.at.source);
	}
	assert_false(policy->qos.given);
	const struct partition *implied = policy_partition(policy, 0xFFFF);
	assert_true(implied->full.at->kind == SELECT_SM && implied->limited.at->kind == SELECT_ALL &&
		    !implied->ipoib.value);
	assert_string_equal(policy->sources.at->digest,
			    "2870b6e54b433a1c678bd12c829c61077ae43ec98cd1c8bcf963d0d724f3bb62");
	policy_free(policy);
}

static void units_become_wire_codes(void **)
{
	struct policy *policy = policy_of("%s", every_key);
	const struct partition *hpc = policy_partition(policy, 0x10);
	assert_true(hpc->multicast.mtu.value == 5 && hpc->multicast.rate.value == 16 && !hpc->multicast.qkey.given);
	assert_true(hpc->index0.value && hpc->pkey.at.line == 10);
	assert_int_equal(policy->multicast.defaults.rate.value, 2);
	assert_true(policy->sm.poll_interval.value == 2'500'000 && policy->sm.m_key_lease.value == 60);
	assert_true(policy->subnet.prefix.value == 0xFEC0ULL << 48 && policy->subnet.timeout.value == 20);
	assert_true(policy->subnet.lids.at[0].guid == 0x0002C90300100001 && policy->subnet.lids.at[0].lid.value == 4);
	assert_true(policy->links.max_vls.value == 3 && policy->links.switch_life.value == 20 &&
		    policy->links.hoq_life.value == 17);
	assert_int_equal(policy->links.speeds.value, SPEED_QDR | SPEED_EDR);
	assert_int_equal(policy->multicast.rules.at[0].required_components.create.value, 0x10083);
	assert_true(policy->multicast.rules.at[0].partition == hpc && policy->multicast.rules.at[0].mgid_bits == 32);
	assert_string_equal(gid_label(policy->multicast.groups.at[0].mgid).text, "ff12:401b:ffff::1");

	const struct qos_rule *rule = &policy->qos.rules.at[1];
	assert_true(ranges_contain(rule->pkey, 0x20) && ranges_contain(rule->qos_class, 11) &&
		    !ranges_contain(rule->qos_class, 10));
	assert_true(rule->has_destination && !rule->destination.count && !policy->qos.rules.at[0].has_source);
	assert_ptr_equal(rule->class, policy_partition(policy, 0x20)->class);
	assert_ptr_equal(policy->qos.rules.at[0].partitions.at[0], hpc);
	const struct qos_tables *tables = policy->qos.tables;
	assert_true(tables[PORT_ADAPTER].high_limit.value == 6 && tables[PORT_ADAPTER].vlarb_low.at[1].weight == 32);
	assert_true(tables[PORT_ROUTER].sl2vl.at[15] == 15 && !tables[PORT_ROUTER].vlarb_high.count);

	assert_true(policy_priority(policy, 0x0002C90300100001) == 15 &&
		    policy_priority(policy, 0x0002C90300100005) == 10);
	assert_null(policy_peer(policy, 0x0002C90300100002));
	policy_free(policy);
}

static void selectors_load_in_every_spelling(void **)
{
	struct policy *policy = policy_of(
		"version: 1\nx-more: &more [Switches, 'G*']\nport_groups: {g1: [], g2: [], h: []}\npartitions:\n"
		"  p: {pkey: 1, full: [0X0002C90300100001, 0002:c903:0010:0001, '00:02:c9:03:00:10:00:01', 2c90300100001,\n"
		"      0002c90300100001 - 0002c90300100009, *more, {switch: 'leaf\\d', ports: '1-4,7'}], limited: ALL}\n");
	const struct selector *full = policy->partitions.at->full.at;
	for (size_t i = 0; i < 5; i++)
		assert_true(full[i].kind == SELECT_GUIDS && full[i].guids.first == 0x0002C90300100001);
	assert_int_equal(full[4].guids.last, 0x0002C90300100009);
	assert_true(full[5].kind == SELECT_SWITCHES && full[6].groups.count == 2 && full[7].cabled->ports.count == 2);
	assert_string_equal(full[7].text, "{switch: leaf\\d, ports: 1-4,7}");
	assert_true(pattern_match(full[7].cabled->name, "leaf1") && !pattern_match(full[7].cabled->name, "leaf12"));
	assert_int_equal(policy->partitions.at->limited.at->kind, SELECT_ALL);
	policy_free(policy);
}

static void own_keys_beat_merged_ones_and_earlier_merges_later(void **)
{
	struct policy *policy =
		policy_of("version: 1\n.a: &a {ipoib: true, pkey: 9}\nx-b: &b {ipoib: false, index0: yes}\n"
			  "partitions: {p: {<<: [*a, *b], pkey: 1}}\n");
	const struct partition *merged = policy_partition(policy, 1);
	assert_true(merged->ipoib.value && merged->index0.value && merged->ipoib.at.line == 2);
	policy_free(policy);
}

static void files_load_as_people_save_them(void **)
{
	const char *const texts[] = {
		"\xEF\xBB\xBFversion: 1\r\n\r\npartitions:\r\n  p: {pkey: 0x10}\r\n",
		"---\nversion: '1'\npartitions:\n  p:\n    full:\n    pkey: \"0x8010\"\n...\n---\n",
		"[root@sm1 ~]# cat /etc/policysm/a.yaml\nVersion: 1\nPARTITIONS: {p: {PKey: 16}}",
		"{\"version\": 1, \"partitions\": {\"p\": {\"pkey\": 16, \"full\": null}}}",
	};
	for (size_t i = 0; i < countof(texts); i++) {
		struct policy *policy = policy_of("%s", texts[i]);
		assert_string_equal(policy_partition(policy, 0x10)->name.text, "p");
		policy_free(policy);
	}
}

static void placeholders_are_factory_and_installer_names(void **)
{
	const struct choice names[] = {
		{ "", true },
		{ "MT4129 ConnectX7   Mellanox Technologies", true },
		{ "localhost HCA-1", true },
		{ "ubuntu mlx5_0", true },
		{ "localhost.localdomain mlx5_1", true },
		{ "ubuntu01 mlx5_0", false },
		{ "node01 HCA-1", false },
	};
	struct policy *policy = policy_built_in();
	for (size_t i = 0; i < countof(names); i++) {
		bool matched = false;
		each (pattern, policy->names.placeholders)
			matched |= pattern_match(*pattern, names[i].name) == PATTERN_YES;
		assert_int_equal(matched, names[i].value);
	}
	assert_true(policy->built_in && !policy->isolates && policy->partitions.at->ipoib.value);
	policy_free(policy);
}

static void only_a_plainly_open_policy_does_not_isolate(void **)
{
	const struct choice rows[] = {
		{ "full: [g]", false },
		{ "both: [all]", false },
		{ "full: [hosts]", true },
		{ "limited: [all]", true },
		{ "full: [all, {except: [0x1]}]", true },
		{ "full: [hosts, switches, routers, aggregation_nodes]", false },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		struct policy *policy =
			policy_of("version: 1\nport_groups: {g: [all]}\npartitions: {p: {pkey: 1, %s}}", rows[i].name);
		assert_int_equal(policy->isolates, rows[i].value);
		policy_free(policy);
	}
}

static void fixed_settings_are_refused_by_name(void **)
{
	struct policy *running = policy_of(MINIMAL), *next = policy_of(MINIMAL "subnet: {lmc: 2, timeout: 2s}");
	struct diags diags = {};
	policy_check_reload(running, next, &diags);
	assert_int_equal(diags.errors, 1);
	assert_non_null(strstr(diags.all.at->message, "subnet.lmc"));
	diags_free(&diags);
	policy_free(running);
	policy_free(next);
}

static void only_what_ports_hold_differs_everywhere(void **)
{
	const struct choice rows[] = {
		{ "sm: {sl: 1}", true },	{ "links: {speeds: [EDR]}", true }, { "subnet: {timeout: 4s}", true },
		{ "sm: {priority: 1}", false }, { "links: {max_mtu: 4k}", false },
	};
	struct policy *plain = policy_of(MINIMAL);
	for (size_t i = 0; i < countof(rows); i++) {
		struct policy *next = policy_of(MINIMAL "%s", rows[i].name);
		assert_int_equal(policy_differs_everywhere(plain, next), rows[i].value);
		policy_free(next);
	}
	policy_free(plain);
}

#define CLASSES "qos: {classes: {a: {sl: 1}}, "

static void differences_are_in_the_admins_words(void **)
{
	const char *const rows[][3] = {
		{ "", "sm: {priority: 0, poll_interval: 5000ms}", "" },
		{ "sm: {audit_interval: 100s}", "sm: {audit_interval: 101s}", "sm.audit_interval: 100s > 101s; " },
		{ "", "links: {speeds: [edr, qdr], hoq_life: unlimited, drain: [{hosts: 'n[1-3]'}, 0x1]}",
		  "links.drain: none > [{hosts: \"n[1-3]\"}, 0x1]; links.speeds: none > [QDR, EDR]; "
		  "links.hoq_life: 1s > unlimited; " },
		{ "subnet: {lids: {0x5: 7}}", "multicast: {defaults: {rate: 4xEDR}}",
		  "subnet.lids.0x0000000000000005: 7 > none; multicast.defaults.rate: 10 > 100; " },
		{ "", "qos: {}", "qos: none > {}; " },
		{ CLASSES "}", "qos: {classes: {A: {sl: 2}, b: {sl: 3}}}",
		  "qos.classes.a.sl: 1 > 2; qos.classes.b: none > {sl: 3, priority: low}; " },
		{ CLASSES "rules: [{class: a}]}",
		  CLASSES "rules: [{match: {pkey: 1-2, source: []}, class: a}, {class: a}]}",
		  "qos.rules[0]: none > {match: {pkey: [0x0001-0x0002], source: []}, class: a}; " },
		{ "multicast: {rules: [{match: {mgid: 'ff12::/16'}}]}", "multicast: {rules: [{deny: true}]}",
		  "multicast.rules[0].match.mgid: \"ff12::/16\" > none; multicast.rules[0].deny: false > true; " },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		struct policy *before = policy_of(MINIMAL "%s", rows[i][0]),
			      *after = policy_of(MINIMAL "%s", rows[i][1]);
		json_t *differences = policy_differences(before, after), *difference;
		struct label all = {};
		size_t index;
		json_array_foreach (differences, index, difference)
			all = label_format("%s%s: %s > %s; ", all.text,
					   json_string_value(json_object_get(difference, "key")),
					   json_string_value(json_object_get(difference, "before")) ?: "none",
					   json_string_value(json_object_get(difference, "after")) ?: "none");
		assert_string_equal(all.text, rows[i][2]);
		json_decref(differences);
		policy_free(before);
		policy_free(after);
	}
}

/* A new policy is planned from wherever it is being edited, and then put in the old one's place. */
static void a_copy_elsewhere_names_the_same_key_files(void **)
{
	static const char text[] = MINIMAL "sm: {secret_file: secret, sa_key_file: keys/sa}";
	struct diags diags = {};
	struct policy *running =
		policy_parse(&(struct source){ "/etc/policysm/a.yaml", text, strlen(text), "" }, 1, &diags);
	struct policy *copy = policy_of("%s", text),
		      *other = policy_of(MINIMAL "sm: {secret_file: next, sa_key_file: keys/sa}");
	json_auto_t *none = policy_differences(running, copy), *one = policy_differences(running, other);
	assert_int_equal(json_array_size(none), 0);
	scoped char *spelt = json_dumps(one, JSON_COMPACT);
	assert_string_equal(spelt, "[{\"key\":\"sm.secret_file\",\"before\":\"secret\",\"after\":\"next\"}]");
	policy_free(running);
	policy_free(copy);
	policy_free(other);
}

static void every_type_of_key_can_differ(void **)
{
	struct policy *plain = policy_of(MINIMAL), *full = policy_of("%s", every_key);
	json_t *none = policy_differences(full, full), *many = policy_differences(plain, full);
	char *text = json_dumps(many, 0);
	assert_int_equal(json_array_size(none), 0);
	const char *const expected[] = { "2500ms", "0xfec0000000000000", "ff12:401b:ffff::1", "qos.tables.all.sl2vl",
					 "1:32" };
	for (size_t i = 0; i < countof(expected); i++)
		assert_non_null(strstr(text, expected[i]));
	free(text);
	json_decref(none);
	json_decref(many);
	policy_free(plain);
	policy_free(full);
}

static void host_lists_expand_as_slurm_does(void **)
{
	const char *const rows[][2] = {
		{ "Node[08-11]", "node08 node09 node10 node11 " },
		{ "n[9-10, 7],login1 login2\n", "n9 n10 n7 login1 login2 " },
		{ "r[1-2]n[01-02].ib", "r1n01.ib r1n02.ib r2n01.ib r2n02.ib " },
	};
	for (size_t i = 0; i < countof(rows); i++) {
		struct arena arena = {};
		host_names names = {};
		struct label joined = {};
		assert_null(hostlist_expand(rows[i][0], 5, &arena, &names));
		each (name, names)
			joined = label_format("%s%s ", joined.text, *name);
		assert_string_equal(joined.text, rows[i][1]);
		vec_free(&names);
		arena_free(&arena);
	}
}

static int enter_scratch(void **state)
{
	char *path = *state = text_format("%s/policysm-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return !mkdtemp(path) || chdir(path) || mkdir("d", 0700);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

static int leave_scratch(void **state)
{
	int failed = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	free(*state);
	return failed;
}

static void save(const char *path, const char *text)
{
	assert_int_equal(file_replace(path, text, strlen(text)), 0);
}

static void assert_refused(const char *path, const char *code, const char *file)
{
	struct diags diags = {};
	assert_null(policy_load(path, &diags));
	assert_int_equal(diags.errors, 1);
	assert_string_equal(diags.all.at->code, code);
	assert_string_equal(diags.all.at->file, file);
	diags_free(&diags);
}

static void a_directory_merges_in_name_order(void **)
{
	assert_true(policy_is_absent("d") && policy_is_absent("nowhere"));
	save("d/policy.yam", MINIMAL);
	assert_false(policy_is_absent("d")); /* or the built-in policy would open the fabric */
	assert_refused("d", "unreadable", "d");
	save("d/b.yml",
	     "version: 1\npartitions: {b: {pkey: 2, full: [g]}}\nsm: {secret_file: s}\nmulticast: {rules: [{sl: 2}]}\n");
	assert_int_equal(
		mkdir("d/..2027", 0700) || symlink("..2027", "d/..data") || symlink("..data/a.yaml", "d/a.yaml"), 0);
	assert_refused("d", "unreadable", "d/a.yaml");
	save("d/..2027/a.yaml",
	     "version: 1\nport_groups: {g: [all]}\nsm: {priority: 3}\nmulticast: {rules: [{sl: 1}]}\n");
	const char *const droppings[] = { "d/.#a.yaml", "d/#a.yaml#", "d/a.yaml~", "d/.a.yaml.swp",
					  "d/a.yaml.dpkg-old" };
	for (size_t i = 0; i < countof(droppings); i++)
		save(droppings[i], "{");

	struct diags diags = {};
	struct policy *policy = policy_load("d", &diags);
	assert_non_null(policy);
	assert_true(policy->sources.count == 2 && policy->sm.priority.value == 3 && !policy_is_absent("d"));
	assert_true(policy->multicast.rules.at[0].values.sl.value == 1 &&
		    policy->multicast.rules.at[1].values.sl.value == 2);
	struct keys keys;
	save("d/s", "a secret beside its policy");
	assert_true(keys_load(policy, &keys, &diags) && keys.m_key_per_port);
	policy_free(policy);

	const char *const spoilers[][2] = {
		{ "", "empty" },
		{ "sm: {priority: 3}", "repeated" },
		{ "partitions: {B: {pkey: 3}}", "repeated" },
		{ "partitions: {c: {pkey: 2}}", "pkey-reused" },
		{ "version: 2", "bad-value" },
	};
	for (size_t i = 0; i < countof(spoilers); i++) {
		save("d/c.yaml", spoilers[i][0]);
		assert_refused("d/", spoilers[i][1], "d/c.yaml");
	}
	assert_refused("/dev/zero", "limit", "/dev/zero");
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_the_documented_ones),
		cmocka_unit_test(units_become_wire_codes),
		cmocka_unit_test(selectors_load_in_every_spelling),
		cmocka_unit_test(own_keys_beat_merged_ones_and_earlier_merges_later),
		cmocka_unit_test(files_load_as_people_save_them),
		cmocka_unit_test(placeholders_are_factory_and_installer_names),
		cmocka_unit_test(only_a_plainly_open_policy_does_not_isolate),
		cmocka_unit_test(fixed_settings_are_refused_by_name),
		cmocka_unit_test(only_what_ports_hold_differs_everywhere),
		cmocka_unit_test(differences_are_in_the_admins_words),
		cmocka_unit_test(a_copy_elsewhere_names_the_same_key_files),
		cmocka_unit_test(every_type_of_key_can_differ),
		cmocka_unit_test(host_lists_expand_as_slurm_does),
		cmocka_unit_test_setup_teardown(a_directory_merges_in_name_order, enter_scratch, leave_scratch),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
