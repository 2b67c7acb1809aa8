/* Each mistake gets one diagnostic, at the place that § marks, with a fix. */
#include "policy/bounds.h"
#include "policy/syntax.h"

#include <setjmp.h>

#include <cmocka.h>

#define TOP "version: 1\n"
#define OPEN TOP "partitions: {default: {pkey: 0x7fff, ipoib: true, full: [all]}}\n"
#define PARTITION(keys) TOP "partitions:\n  p: {pkey: 0x10, " keys "}\n"
#define FULL(selectors) PARTITION("full: [" selectors "]")
#define TENANTS(a, b) \
	TOP "sm: {secret_file: /s}\npartitions:\n" \
	    "  a: {pkey: 1, tenant: true, full: [" a "]}\n" \
	    "  b: {pkey: 2, tenant: true, full: [" b "]}\n"
#define SL2VL "sl2vl: '0,1,15,0,0,0,0,0,0,0,0,0,0,0,0,0'"

struct mistake {
	const char *code, *text, *says;
};

static const struct mistake errors[] = {
	{ "empty", "§", "version: 1" },
	{ "empty", "§# nothing yet\n---\n", "empty" },
	{ "documents", OPEN "---\n§sm: {priority: 1}\n", "---" },
	{ "truncated", TOP "partitions:\n  p:\n    pkey: 1\n    limited:§\n", "cut short" },
	{ "truncated", TOP "partitions:\n  p:\n    pkey: 1\n    full:\n      - all\n      - except:§", "cut short" },
	{ "truncated", TOP "partitions:\n  p:\n    pkey: 1\n    full:\n    - 0x0002c90300100001\n    - §0x0002c9",
	  "cut short" },
	{ "syntax", TOP "partitions: {p: {pkey: 1, full: [all\n§", "close the bracket" },
	{ "syntax", TOP "partitions:\n§\tp: {pkey: 1}\n", "tabs" },
	{ "syntax", FULL("{hosts: node§[1-4]}"), "quote" },
	{ "syntax", FULL("{name: \"n§\\d\"}"), "single quotes" },
	{ "syntax", FULL("all, §!storage x"), "except" },
	{ "syntax", "§```yaml\n" OPEN "```\n", "Markdown" },
	{ "encoding", OPEN "# caf\xE9§ \n", "UTF-8" },
	{ "encoding", FULL("§\"all\\0 but\""), "NUL" },
	{ "unknown-anchor", FULL("§*_gpu"), "quote it" },
	{ "unknown-anchor", TOP "partitions: &p {a: §*p}\n", "earlier" },
	{ "bad-merge", PARTITION("§<<: text"), "mapping" },
	{ "bad-key", OPEN "sm: {§[a]: 1}\n", "plain text" },
	{ "bad-value", "§just text\n", "mapping" },
	{ "missing-key", "§partitions: {}\n", "version: 1" },
	{ "missing-key", "§version: 1\n", "partitions" },
	{ "missing-key", TOP "partitions: {p: §{full: [all]}}\n", "pkey" },
	{ "bad-value", "version: §2\npartitions: {}\n", "must be 1" },
	{ "bad-value", "partitions:§\nversion: 1\n", "blank" },
	{ "bad-value", TOP "partitions:\n  §- p: {pkey: 1}\n", "no dash" },
	{ "repeated", PARTITION("§pkey: 0x11"), "line 3" },
	{ "repeated", OPEN "§partitions: {}\n", "line 2" },
	{ "unknown-key", TOP "§partitons: {}\n", "did you mean \"partitions\"" },
	{ "unknown-key", TOP "partitions: {p: {§pkye: 1}}\n", "did you mean \"pkey\"" },
	{ "unknown-key", FULL("g") "§portgroups: {g: []}\n", "did you mean \"port_groups\"" },
	{ "unknown-key", PARTITION("§mtu: 4096"), "multicast.mtu" },
	{ "unknown-key", PARTITION("§members: [all]"), "full, limited" },
	{ "unknown-key", PARTITION("§ipoib:true"), "space after the colon" },
	{ "unknown-key", PARTITION("§tenant true"), "KEY: VALUE" },
	{ "unknown-key", PARTITION("full: [all], §except: [sm]"), "in the list" },
	{ "unknown-key", OPEN "sm: {§secret: x}\n", "did you mean \"secret_file\"" },
	{ "unknown-key", PARTITION("§lmc: 1"), "subnet.lmc" },
	{ "unknown-key", OPEN "§templates: {a: &a {ipoib: true}}\n", "x-templates" },
	{ "unknown-key", FULL("{switch: s, ports: 1-4,§7}"), "quote" },

	{ "bad-value", TOP "partitions: {p: {pkey: §0x8000}}\n", "0x0001 to 0x7fff" },
	{ "bad-value", TOP "partitions: {p: {pkey: §0x10001}}\n", "0x0001 to 0x7fff" },
	{ "bad-value", TOP "partitions: {p: {pkey: §0010}}\n", "did you mean 0x0010" },
	{ "bad-value", TOP "partitions: {p: {pkey: §7fff}}\n", "did you mean 0x7fff" },
	{ "pkey-reused", PARTITION("") "  q: {pkey: §0x8010}\n", "of \"p\" (p.yaml:3)" },
	{ "default-pkey", TOP "partitions: {default: {pkey: §1}}\n", "0x7fff" },
	{ "bad-value", PARTITION("ipoib: §ture"), "did you mean \"true\"" },
	{ "bad-name", TOP "partitions: {§'a b': {pkey: 1}}\n", "letters" },
	{ "wire-code", PARTITION("multicast: {mtu: §5}"), "mtu: 4096" },
	{ "wire-code", PARTITION("multicast: {rate: §16}"), "rate: 100" },
	{ "wire-code", PARTITION("multicast: {packet_life: §18}"), "packet_life: 1s" },
	{ "wire-code", OPEN "links: {max_vls: §5}\n", "max_vls: 15" },
	{ "bad-value", PARTITION("multicast: {rate: §EDR}"), "4xEDR" },
	{ "bad-value", PARTITION("multicast: {mtu: §2044}"), "2048" },
	{ "bad-value", OPEN "sm: {priority: §16}\n", "0 to 15" },
	{ "bad-value", OPEN "sm: {priority: §-1}\n", "0 to 15" },
	{ "bad-value", OPEN "sm: {poll_interval: §5}\n", "unit" },
	{ "bad-value", OPEN "subnet: {prefix: §'ff12::'}\n", "unicast" },
	{ "bad-secret", OPEN "sm: {m_key_file: §0x1234}\n", "file" },
	{ "bad-value", OPEN "sm: {peers: [{ports: §[]}]}\n", "empty" },
	{ "bad-guid", OPEN "sm: {peers: [{ports: [§node01]}]}\n", "not a GUID" },
	{ "repeated", OPEN "sm: {peers: [{ports: 0x1}, §{ports: 0x1-0x4}]}\n", "already" },
	{ "repeated", OPEN "subnet: {lids: {0x1: 4, 0x2: §4}}\n", "LID 4" },
	{ "repeated", OPEN "names: {nodes: {0x1: a, 0x01: §b}}\n", "already given" },

	{ "bad-guid", FULL("§0x0002c903001000011"), "16 hex digits" },
	{ "bad-guid", FULL("§0x0002c90300100005-09"), "not a GUID" },
	{ "bad-guid", FULL("§0x5-0x1"), "backwards" },
	{ "bad-guid", FULL("§0x0"), "not a GUID" },
	{ "bad-guid", FULL("§0002:c903:0010:001"), "16 hex digits" },
	{ "unknown-name", FULL("all, §-g") "port_groups: {g: []}\n", "{except:" },
	{ "unknown-name", FULL("§ALL_CAS"), "hosts, switches" },
	{ "bad-hosts", FULL("{hosts: §'n[1-4] HCA-1'}"), "all the ports" },
	{ "unknown-name", FULL("§swiches"), "did you mean \"switches\"" },
	{ "unknown-name", FULL("§node01"), "{hosts: \"node01\"}" },
	{ "unknown-name", FULL("§compte") "port_groups: {compute: []}\n", "did you mean \"compute\"" },
	{ "unknown-name", PARTITION("full: §\"a, b\""), "[a, b]" },
	{ "unknown-name", PARTITION("class: §io"), "qos.classes" },
	{ "lone-except", FULL("§{except: [sm]}"), "[all, " },
	{ "bad-value", FULL("all, {except: §~}"), "blank" },
	{ "bad-selector", FULL("§{hosts: a, except: [sm]}"), "entry of the list" },
	{ "bad-selector", FULL("§{ports: 1}"), "switch" },
	{ "bad-selector", FULL("sm, [all, §{except: [sm]}]"), "port_groups" },
	{ "bad-value", FULL("{switch: s, ports: §4-1}"), "rising" },
	{ "bad-value", FULL("{switch: s, ports: §[]}"), "empty" },
	{ "bad-pattern", FULL("{name: §'*oss'}"), ".*" },
	{ "bad-value", FULL("{name: §‘oss’}"), "straight quotes" },
	{ "bad-hosts", FULL("{hosts: §'n[1-4'}"), "never closed" },
	{ "bad-hosts", FULL("{hosts: §'n[4-1]'}"), "backwards" },
	{ "bad-hosts", FULL("{hosts: §'node*'}"), "{name:" },
	{ "limit", FULL("{hosts: §'n[1-999999999]'}"), "1000000" },
	{ "bad-name", OPEN "port_groups: {§Hosts: []}\n", "keyword" },
	{ "bad-name", OPEN "port_groups: {§deadbeefcafe: []}\n", "GUID" },
	{ "group-cycle", OPEN "port_groups: {a: [b], b: [all, {except: [§a]}]}\n", "itself" },
	{ "group-cycle", OPEN "port_groups: {guest_all: [§'guest_*']}\n", "glob" },

	{ "tenant-secret", PARTITION("tenant: §true"), "M_Key" },
	{ "tenant-default", TOP "sm: {secret_file: /s}\npartitions: {default: {pkey: 0x7fff, tenant: §true}}\n",
	  "every port" },
	{ "tenant-index0", PARTITION("tenant: true, index0: §false") "sm: {secret_file: /s}\n", "index 0" },
	{ "tenant-overlap", TENANTS("0x5", "§0x5"), "0x0000000000000005 is in two" },
	{ "tenant-overlap", TENANTS("0x5-0x9", "§0x1-0x6"), "0x0000000000000005 is in two" },
	{ "tenant-overlap", TENANTS("{hosts: 'n[1-4]'}", "§{hosts: 'N[4-8]'}"), "n4 is in two" },
	{ "tenant-overlap", TENANTS("{hosts: 'n[1-5]'}, {except: {hosts: n4}}", "§{hosts: 'n[4-8]'}"), "n5 is in two" },
	{ "tenant-overlap", TENANTS("hosts", "§0x7"), "0x0000000000000007 is in two" },
	{ "tenant-overlap", TENANTS("all", "§hosts"), "is in two" },
	{ "tenant-overlap", TENANTS("{switch: s, ports: 1-4}", "§{switch: s}"), "is in two" },
	{ "tenant-overlap", TENANTS("g", "g") "port_groups: {g: [§{name: 'x.*'}]}\n", "\"b\" and \"a\"" },
	{ "tenant-bridge", TENANTS("0x1", "0x2") "  c: {pkey: 3, full: [§0x1], limited: [0x2]}\n", "\"a\" and \"b\"" },
	{ "tenant-bridge", TENANTS("0x1", "0x2") "  c: {pkey: 3, both: [§all, {except: [switches]}]}\n", "limited" },
	{ "tenant-bridge", TENANTS("0x1", "0x2") "  default: {pkey: 0x7fff, full: [sm, §0x2]}\n", "full: [sm]" },
	{ "tenant-bridge",
	  TENANTS("g1", "g2") "  c: {pkey: 3, full: [§'g*']}\nport_groups: {g1: [{name: a}], g2: [{name: b}]}\n",
	  "\"c\"" },

	{ "bad-value", OPEN "multicast: {groups: [{mgid: §'fe80::1'}]}\n", "multicast GID" },
	{ "bad-value", OPEN "multicast: {rules: [{match: {mgid: §'ff12::/129'}}]}\n", "prefix" },
	{ "bad-value", OPEN "multicast: {required_components: {join: [§portgid]}}\n", "did you mean \"port_gid\"" },
	{ "bad-value", OPEN "multicast: {required_components: {join: §0x40000}}\n", "0x3ffff" },
	{ "repeated", OPEN "multicast:\n groups:\n - {mgid: 'ff12:401b::1'}\n - §{mgid: 'ff12:401b:ffff::1'}\n",
	  "p.yaml:5" },
	{ "mgid-pkey", OPEN "multicast: {groups: [§{mgid: 'ff12:401b:8001::1', partition: default}]}\n", "0x0001" },
	{ "mgid-pkey", OPEN "multicast: {rules: [§{match: {mgid: 'ff12:401b:8001::/48'}}]}\n", "no partition" },
	{ "ipoib-mismatch", OPEN "multicast: {groups: [{mgid: 'ff12:601b::1', mtu: §4096}]}\n", "partitions.default" },
	{ "mtu-too-large", OPEN "links: {max_mtu: §1024}\n", "2048" },
	{ "sl-conflict", PARTITION("class: io, multicast: {sl: §2}") "qos: {classes: {io: {sl: 1}}}\n", "SL 1" },
	{ "shares", OPEN "qos: {classes: {a: {sl: 0, share: 60}, b: {sl: 1, share: §50}}}\n", "110" },
	{ "bad-value", OPEN "qos: {classes: {a: {sl: 0, share: §0}}}\n", "1 to 100" },
	{ "sl-reused", OPEN "qos: {classes: {a: {sl: 1, share: 5}, b: {sl: §1, share: 5}}}\n", "SL 1" },
	{ "starved", OPEN "qos: {classes: {§a: {sl: 2}}, tables: {all: {" SL2VL "}}}\n", "discarded" },
	{ "starved",
	  OPEN "qos: {classes: {§a: {sl: 1}}, tables: {routers: {" SL2VL ", vlarb_low: '0:1,1:0', vlarb_high: []}}}\n",
	  "no weight" },
	{ "bad-value", OPEN "qos: {tables: {all: {sl2vl: §[0, 1]}}}\n", "16" },
	{ "bad-value", OPEN "qos: {classes: {a: {sl: 0}}, rules: [{match: {partition: §[]}, class: a}]}\n", "empty" },
};

static const struct mistake warnings[] = {
	{ "rate-too-high", OPEN "links: {speeds: §[SDR], widths: [1x]}\n", "at most 2.5" },
	{ "rate-too-high", OPEN "links: {speeds: [SDR]}\nmulticast: {rules: [{rate: §40}]}\n", "at most 30" },
	{ "rate-too-high", OPEN "links: {widths: [1x]}\nmulticast: {groups: [{mgid: 'ff15::1', rate: §400}]}\n",
	  "at most 200" },
	{ "key-case", PARTITION("§IPoIB: true"), "\"ipoib\"" },
	{ "empty-glob", FULL("§'guest_*'"), "no port group" },
	{ "decimal-guid", FULL("§783964676489217"), "0x0002c90300" },
	{ "short-guid", FULL("§0x0002c9030010001"), "15 digits" },
	{ "glob-pattern", FULL("{name: §'node*'}"), ".*" },
	{ "slow-pattern", FULL("{name: §'(\\w+\\s?)+x?'}"), "repeat" },
	{ "no-share", OPEN "qos: {classes: {a: {sl: 0, share: 100}, §b: {sl: 1}}}\n", "trickle" },
	{ "ipoib-mismatch", OPEN "multicast: {rules: [{match: {mgid: 'ff12:401b::/32'}, sl: §1}]}\n", "broadcast" },
	{ "ipoib-off", PARTITION("") "multicast: {groups: [§{mgid: 'ff12:401b::1', partition: p}]}\n", "ipoib: true" },
};

/* These come near a rule of tenants, and break none. */
static const char *const sound[] = {
	TENANTS("0x1-0x4", "0x5-0x9"),
	TENANTS("0x1-0x9, {except: [0x5]}", "0x5"),
	TENANTS("hosts, {except: [g]}", "g") "port_groups: {g: [{hosts: n1}]}\n",
	TENANTS("{hosts: 'n[1-4]'}, {except: [0x7]}", "{hosts: n4}"),
	TENANTS("{name: 'n.*'}, {except: [{name: n1}]}", "{name: n1}"),
	TENANTS("{switch: s, ports: 1-4}", "{switch: s, ports: 5-8}, {switch: t, ports: 1-4}"),
	TENANTS("0x1", "0x2") "  c: {pkey: 3, full: [0x9], limited: [all]}\n",
	TENANTS("0x1", "0x2") "  c: {pkey: 3, full: [0x1, 0x9]}\n",
	TENANTS("0x1", "") "  default: {pkey: 0x7fff, full: [all]}\n",
};

static bool loads(const char *text, struct diags *diags)
{
	struct policy *policy = policy_parse(&(struct source){ "p.yaml", text, strlen(text), "" }, 1, diags);
	bool loaded = policy;
	policy_free(policy);
	return loaded;
}

static bool is_reported(const struct mistake *mistake, bool as_error)
{
	const char *mark = strstr(mistake->text, "§");
	char *text = text_format("%.*s%s", (int)(mark - mistake->text), mistake->text, mark + strlen("§"));
	struct place at = { .line = 1, .column = 1 };
	for (const char *c = mistake->text; c < mark; c++)
		at = *c == '\n' ? (struct place){ .line = at.line + 1, .column = 1 }
				: (struct place){ .line = at.line, .column = at.column + 1 };
	struct diags diags = {};
	bool right = loads(text, &diags) != as_error && diags.all.count == 1;
	each (diag, diags.all) {
		char *line = diag_line(diag);
		right &= strcmp(diag->code, mistake->code) == 0 && diag->line == at.line && diag->column == at.column &&
			 diag->fix && strstr(line, mistake->says);
		if (!right)
			print_error("%s\n", line);
		free(line);
	}
	if (!right)
		print_error("expected %s at %u:%u, saying '%s', in:\n%s\n", mistake->code, at.line, at.column,
			    mistake->says, text);
	diags_free(&diags);
	free(text);
	return right;
}

static void each_mistake_is_named_once(void **)
{
	size_t wrong = 0;
	for (size_t i = 0; i < countof(errors); i++)
		wrong += !is_reported(&errors[i], true);
	for (size_t i = 0; i < countof(warnings); i++)
		wrong += !is_reported(&warnings[i], false);
	assert_int_equal(wrong, 0);
}

static void only_certain_breaches_of_tenants_are_errors(void **)
{
	for (size_t i = 0; i < countof(sound); i++) {
		struct diags diags = {};
		if (!loads(sound[i], &diags))
			fail_msg("%s: %s", sound[i], diags.all.at->message);
		diags_free(&diags);
	}
}

static void a_slip_under_except_lets_no_one_in(void **)
{
	static const char *const texts[] = {
		FULL("all, {except: ['guets_*']}") "port_groups: {guest_a: [0x1]}\n",
		FULL("all, {except: [0x0002c9030010001]}"),
		PARTITION("limited: [all, {except: [g]}]") "port_groups: {g: [h], h: [{name: 'guest*'}]}\n",
	};
	for (size_t i = 0; i < countof(texts); i++) {
		struct diags diags = {};
		assert_false(loads(texts[i], &diags));
		assert_true(diags.errors == 1 && diags.warnings == 1);
		assert_string_equal(diags.all.at->code, "doubtful-except");
		diags_free(&diags);
	}
}

static void all_mistakes_come_in_one_run_and_in_order(void **)
{
	struct diags diags = {};
	assert_false(loads(TOP "x-bad: &bad {ipoib: maybe}\npartitions:\n"
			       "  a: {<<: *bad, pkey: 1, full: [nobody]}\n"
			       "  b: {<<: *bad, pkey: 1}\n"
			       "sn: {priority: 99}\n",
			   &diags));
	const char *const codes[] = { "bad-value", "unknown-name", "pkey-reused", "unknown-key", "bad-value" };
	assert_int_equal(diags.errors, countof(codes));
	for (size_t i = 0; i < countof(codes); i++)
		assert_string_equal(diags.all.at[i].code, codes[i]);
	diags_free(&diags);
}

static void a_key_in_the_policy_is_never_shown(void **)
{
	struct diags diags = {};
	assert_false(loads(OPEN "sm:\n  m_key: 0x5ec2e7\n  sa_key:0x5ec2e7: 1\n  sm_key_file: 0x5ec2e7\n", &diags));
	json_t *json = diags_to_json(&diags);
	char *text = json_dumps(json, 0);
	assert_int_equal(diags.errors, 3);
	assert_null(strstr(text, "5ec2e7"));
	free(text);
	json_decref(json);
	diags_free(&diags);
}

/* `line` is printed `count` times, with its number and the next. */
static void assert_past_limit(const char *head, const char *line, unsigned count, const char *says)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	fputs(head, out);
	for (unsigned i = 0; i < count; i++)
		for (const char *c = line; *c; c++)
			*c == '%' || *c == '+' ? fprintf(out, "%u", i + (*c == '+')) : fputc(*c, out);
	fclose(out);
	struct diags diags = {};
	assert_false(loads(text, &diags));
	bool said = false;
	each (diag, diags.all)
		said |= strcmp(diag->code, "limit") == 0 && strstr(diag->message, says);
	assert_true(said);
	diags_free(&diags);
	free(text);
}

static void limits_refuse_what_would_blow_up(void **)
{
	assert_past_limit(OPEN "x-deep: ", "[", 100'000, "levels deep");
	assert_past_limit(OPEN "x-0: &a0 [sm]\n", "x-+: &a+ [*a%]\n", 40, "levels deep");
	assert_past_limit(OPEN "x-0: &a0 [sm]\n", "x-+: &a+ [*a%, *a%, *a%, *a%, *a%, *a%, *a%, *a%]\n", 20,
			  "aliases expanded");
	assert_past_limit(OPEN "port_groups:\n  g0: [sm]\n", "  g+: [g%]\n", 40, "nest");
	assert_past_limit(OPEN "port_groups:\n", "  g%: [g+]\n", 5000, "nest");
	assert_past_limit(OPEN "sm:\n peers:\n", " - ports: 0x+\n", POLICY_MAX_PEERS + 1, "sm.peers");
	assert_past_limit(OPEN "names:\n placeholders:\n", " - n%\n", POLICY_MAX_PATTERNS + 1, "regular expressions");
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_mistake_is_named_once),
		cmocka_unit_test(only_certain_breaches_of_tenants_are_errors),
		cmocka_unit_test(a_slip_under_except_lets_no_one_in),
		cmocka_unit_test(all_mistakes_come_in_one_run_and_in_order),
		cmocka_unit_test(a_key_in_the_policy_is_never_shown),
		cmocka_unit_test(limits_refuse_what_would_blow_up),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
