/* Selectors, tenants, names, LIDs and P_Key tables. */
#include "base/fold.h"
#include "plan/links.h"
#include "plan/pkeys.h"
#include "plan/select.h"
#include "policy/syntax.h"
#include "support/planned.h"
#include "topology/names.h"

#include <setjmp.h>

#include <cmocka.h>

#define SECRET "sm: {secret_file: /secret}\n"
#define TENANTS \
	SECRET "partitions:\n" \
	       "  a: {pkey: 1, tenant: true, full: [{hosts: 'node[00001-00003],a[1-9]'}]}\n" \
	       "  b: {pkey: 2, tenant: true, full: [{name: '(node0000[4-7]|b.) .*'}]}\n"
#define assert_keys(host, expected) assert_string_equal(planned_keys(&site, host).text, expected)

static struct planned site;

static int set_up(void **)
{
	site = planned_new("fattree2 8");
	return 0;
}

static int tear_down(void **)
{
	planned_free(&site);
	return 0;
}

static struct node *host(unsigned number)
{
	return shape_host(site.fabric, number);
}

static void assert_says(const char *code, const char *words)
{
	const struct diag *finding = planned_finding(&site, code);
	if (!finding || !strstr(finding->message, words))
		fail_msg("expected %s with \"%s\", got \"%s\"", code, words, finding ? finding->message : "none");
}

static struct label holders(uint16_t pkey)
{
	vec(const struct node *) nodes = {};
	each_node (node, site.fabric)
		if (node_key(node, pkey))
			vec_push(&nodes, node);
	char *names = nodes_fold(nodes.at, nodes.count, 150);
	struct label label = label_format("%s", names);
	free(names);
	vec_free(&nodes);
	return label;
}

static void selectors_name_ports(void **)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ "0x0002c90300100005", "node00001" },
		{ "0x0002c90300100004", "" },
		{ "0x0002c90300100005-0x0002c9030010000d", "node[00001-00003]" },
		{ "sm", "node00000" },
		{ "hosts", "node[00000-00030]" },
		{ "aggregation_nodes", "0x0002c9030010007d" },
		{ "switches, {except: [{name: 'leaf.*'}, {name: 'MF0.*'}]}", "spine[000-003]" },
		{ "{name: 'node0000[12]'}", "" },
		{ "{name: 'node0000[12] .*|node00020 HCA-1'}", "node[00001-00002,00020]" },
		{ "{hosts: 'NODE[00009-00011]'}", "node[00009-00011]" },
		{ "{switch: leaf001, ports: 2-8}", "node[00005-00007]" },
		{ "{switch: top}", "node[00028-00030]" },
		{ "{switch: 'MF0;top:.*', ports: 1}", "node00028" },
		{ "{switch: 0x0002c90000100002}", "node[00008-00011]" },
		{ "'g_*'", "node[00001,00003-00004]" },
		{ "{except: [g_one]}, g_two, g_one", "node00004" },
		{ "g_one, {except: [hosts, {except: [{hosts: node00003}]}]}", "node00003" },
	};
	planned_rename(shape_named(site.fabric, "leaf007"), "MF0;top:MQM8700/U1");
	host(31)->system_guid = host(31)->ports->peer->node->system_guid = 7;
	for (size_t i = 0; i < countof(cases); i++) {
		char *policy = text_format("port_groups:\n"
					   "  g_one: [{hosts: 'node[00001-00003]'}, {except: [{hosts: node00002}]}]\n"
					   "  g_two: [g_one, {hosts: node00004}]\n"
					   "partitions: {p: {pkey: 1, full: [%s]}}",
					   cases[i][0]);
		planned_apply(&site, policy);
		assert_string_equal(holders(1).text, cases[i][1]);
		free(policy);
	}
}

static void skipping_names_misses_no_match(void **)
{
	static const char *const patterns[] = {
		".*3 HCA-1",	     "(?i)NODE0001. hca-1", "(?!node0001).*",
		"node\\d+(?<=7) .*", "(leaf|node)0+2\\b.*", "n.*?1$",
		"(?=.*2)node.*",     "no(*ACCEPT)x",	    "node00001 HCA-1|spine00[12]",
		"(.)(.*)\\1.*",
	};
	for (size_t i = 0; i < countof(patterns); i++) {
		planned_apply(&site,
			      label_format("partitions: {p: {pkey: 1, full: [{name: '%s'}]}}", patterns[i]).text);
		const struct pattern *pattern = site.policy->partitions.at->full.at->name;
		each_node (node, site.fabric)
			assert_int_equal(node_key(node, 1) != 0,
					 pattern_match(pattern, node->description) == PATTERN_YES);
	}
}

static void a_pattern_that_gives_up_fails_closed(void **)
{
	planned_rename(host(1), "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!");
	planned_apply(&site, "port_groups: {slow: [{name: '(a+)+'}]}\n"
			     "partitions: {p: {pkey: 1, full: [slow]}, q: {pkey: 2, full: [hosts, {except: [slow]}]}}");
	assert_keys(1, "7fff");
	assert_keys(2, "7fff 8002");
	assert_says("pattern-gave-up", "(a+)+");
}

static void explanations_lead_into_groups(void **)
{
	planned_apply(&site, "port_groups:\n  g:\n  - {hosts: node00001}\n  - {hosts: 'node[00002-00003]'}\n"
			     "partitions: {p: {pkey: 1, full: [sm, g, {except: [{hosts: node00003}]}]}}");
	struct reason reasons[5];
	for (unsigned i = 2; i < countof(reasons); i++) {
		struct subject subject = subject_of(site.policy, site.fabric, host(i));
		reasons[i] = selectors_explain(site.policy, site.policy->partitions.at->full, &subject);
	}
	assert_string_equal(reasons[2].listed->text, "g");
	assert_int_equal(reasons[2].matched->at.line, 5);
	assert_null(reasons[2].excepted);
	assert_non_null(reasons[3].excepted);
	assert_null(reasons[4].listed);
}

static void memberships_combine(void **)
{
	planned_apply(&site,
		      "partitions:\n  default: {pkey: 0x7fff, full: [{hosts: node00003}]}\n"
		      "  p: {pkey: 1, limited: [hosts], full: [{hosts: node00001}], both: [{hosts: node00002}]}\n"
		      "  q: {pkey: 2, index0: true, limited: [{hosts: node00004}, 0x0002c90300100004, 0x99]}");
	assert_keys(0, "ffff 0001");
	assert_keys(1, "7fff 8001");
	assert_keys(2, "7fff 0001 8001");
	assert_keys(3, "ffff 0001");
	assert_keys(4, "0002 0001 7fff");
	assert_says("node-guid", "node00001");
	assert_int_equal(site.plan->absent.count, 2);
	assert_int_equal(site.plan->short_changed.count, 0);
}

static void tenants_stay_apart(void **)
{
	planned_apply(
		&site, TENANTS
		"  c: {pkey: 3, tenant: true, full: [{switch: leaf000, ports: '1,4'}]}\n"
		"  shared: {pkey: 4, full: [0x0002c90300100005, 0x0002c90300100021], limited: [0x0002c90300100011]}\n"
		"  own: {pkey: 5, full: [0x0002c90300100005, 0x0002c90300100009]}");
	assert_keys(0, "ffff");
	assert_keys(1, "8001 0004 8005 7fff");
	assert_keys(3, "7fff");
	assert_keys(4, "8002 0004 7fff");
	assert_keys(8, "7fff 8004");
	assert_says("tenant-overlap", "node00003");
	assert_says("tenants-joined", "node00001");
	assert_says("sm-in-tenant", "node00000");
	assert_int_equal(site.plan->short_changed.count, 3);
	assert_int_equal(site.plan->findings.errors, 0); /* or a host could block every reload */
	site.checking = true;
	planned_apply(&site, nullptr);
	assert_int_equal(site.plan->findings.errors, 3);
}

static void a_host_cannot_leave_its_tenant_as_an_aggregation_node(void **)
{
	struct node *leaf = host(4)->ports->peer->node, *real = shape_add_host(site.fabric, nullptr);
	shape_plug(real->ports, node_port(leaf, leaf->port_count));
	host(4)->system_guid = real->system_guid = leaf->system_guid = 7;
	planned_apply(&site, SECRET "partitions:\n  a: {pkey: 1, tenant: true, full: [{switch: leaf001}]}\n"
				    "  sharp: {pkey: 2, full: [aggregation_nodes]}");
	assert_keys(4, "8001 7fff");
	assert_keys(32, "7fff 8002");
}

static void new_names_are_judged_by_their_keys(void **)
{
	planned_apply(&site,
		      TENANTS "  both: {pkey: 3, limited: [{hosts: 'node00001,b1'}], full: [{hosts: 'node00009'}]}");
	planned_write(&site);
	planned_rename(host(1), "b1 HCA-1");
	planned_rename(host(2), "a2 HCA-1");
	planned_rename(host(3), "MT4129 ConnectX7   Mellanox Technologies");
	planned_rename(host(4), "other HCA-1");
	planned_apply(&site, nullptr);
	assert_keys(1, "7fff 0003");
	assert_keys(2, "8001 7fff");
	assert_keys(3, "8001 7fff");
	assert_keys(4, "7fff");
	assert_says("name-held", "\"b1 HCA-1\" in place of \"node00001 HCA-1\"");
	for (unsigned i = 1; i <= 4; i++)
		assert_int_equal(host(i)->assigned.name_held != nullptr, i == 1);
	assert_string_equal(ledger_find(site.ledger, host(2)->guid)->name, "a2 HCA-1");
	assert_string_equal(ledger_find(site.ledger, host(3)->guid)->name, "node00003 HCA-1");

	ledger_pin(site.ledger, host(1)->guid, host(1)->description);
	planned_rename(host(4), "node00004 HCA-1");
	planned_apply(&site, nullptr);
	assert_keys(1, "8002 0003 7fff");
	assert_keys(4, "7fff");
}

static void first_names_earn_no_tenant_key_later(void **)
{
	planned_rename(host(8), "localhost HCA-1");
	planned_rename(host(9), "localhost HCA-1");
	planned_rename(host(10), "ubuntu HCA-1");
	planned_apply(&site, TENANTS "  plain: {pkey: 3, full: [{hosts: plain}]}\n"
				     "  c: {pkey: 4, tenant: true, full: [{hosts: ubuntu}, {switch: leaf005}]}");
	assert_keys(10, "7fff");
	assert_says("placeholder-name", "0x0002c90300100029");
	planned_write(&site);

	/* A new adapter in a tenant's place, while the switch port still holds that tenant's key. */
	struct node *leaf = host(1)->ports->peer->node, *other = host(20)->ports->peer->node;
	struct node *stranger = shape_add_host(site.fabric, nullptr), *cabled = shape_add_host(site.fabric, nullptr);
	fabric_remove(site.fabric, host(1));
	fabric_remove(site.fabric, host(20));
	shape_plug(stranger->ports, node_port(leaf, 2));
	shape_plug(cabled->ports, node_port(other, 1));
	planned_rename(stranger, "node00001 HCA-1");
	planned_rename(host(8), "a8 HCA-1");
	planned_rename(host(9), "plain HCA-1");
	planned_apply(&site, nullptr);
	assert_keys(32, "7fff");
	assert_keys(33, "8004 7fff");
	assert_keys(8, "7fff");
	assert_keys(9, "7fff 8003");
	assert_true(stranger->assigned.name_held && host(8)->assigned.name_held);
}

static void a_held_name_stays_held_while_it_would_gain_nothing(void **)
{
	planned_apply(&site, TENANTS);
	planned_write(&site);
	planned_rename(host(1), "b1 HCA-1");
	planned_apply(&site, nullptr);
	planned_apply(&site, SECRET "partitions: {a: {pkey: 1, tenant: true, full: [{hosts: a1}]}}");
	planned_apply(&site, TENANTS);
	assert_keys(1, "7fff");

	planned_rename(host(1), "harmless HCA-1");
	planned_apply(&site, nullptr);
	assert_null(host(1)->assigned.name_held);
}

static void keys_from_an_earlier_policy_vouch_for_no_new_name(void **)
{
	planned_apply(&site, TENANTS);
	planned_write(&site);
	planned_forget_assignments(&site);
	host(1)->serving = false;
	planned_rename(host(1), "node00002 HCA-1");
	planned_apply(&site, SECRET "partitions: {a: {pkey: 1, tenant: true, full: [{hosts: node00002}]}}");
	assert_keys(1, "7fff");
}

static void a_lost_ledger_keeps_keys_and_gives_none(void **)
{
	planned_apply(&site, TENANTS);
	planned_write(&site);
	planned_forget_assignments(&site);
	ledger_free(site.ledger);
	(site.ledger = ledger_new())->named = true;
	planned_rename(host(1), "b1 HCA-1");
	host(1)->ports->pkeys[5] = 0x8002;
	planned_apply(&site, nullptr);
	assert_keys(1, "7fff");
	assert_keys(2, "8001 7fff");
}

static void a_renamed_switch_is_held_for_its_hosts(void **)
{
	planned_apply(&site, "names: {nodes: {0x0002c90300100004: chosen}}\n"
			     "partitions: {p: {pkey: 1, full: [{switch: 'leaf001|new'}, {hosts: chosen}]}}");
	struct node *leaf = shape_named(site.fabric, "leaf002");
	planned_rename(leaf, "new");
	planned_apply(&site, nullptr);
	assert_string_equal(holders(1).text, "chosen,node[00004-00007]");
	assert_true(leaf->assigned.name_held);
}

static void full_tables_drop_keys_stably(void **)
{
	field_set(host(1)->node_info, IB_NODE_PARTITION_CAP_F, 3);
	field_set(host(4)->ports->peer->node->switch_info, IB_SW_PARTITION_ENFORCE_CAP_F, 2);
	field_set(host(8)->ports->peer->node->switch_info, IB_SW_PARTITION_ENFORCE_CAP_F, 0);
	planned_apply(&site, "partitions: {p: {pkey: 5, full: [hosts]}}");
	planned_apply(&site, "partitions: {p: {pkey: 5, full: [hosts]}, q: {pkey: 1, both: [hosts]},\n"
			     "  r: {pkey: 9, index0: true, full: [hosts]}}");
	assert_keys(1, "8009 8005 7fff");
	assert_keys(4, "8009 7fff");
	assert_keys(8, "8009 0001 8001 8005 7fff");
	assert_says("pkey-table-full", "node00001");
	assert_int_equal(site.plan->short_changed.count, 5);
}

static struct label table_of(const struct port *port)
{
	const uint16_t *keys = port->pkeys;
	return label_format("%x %x %x %x %x", keys[0], keys[1], keys[2], keys[3], keys[4]);
}

static void keys_keep_their_slots(void **)
{
	static const char *const steps[][3] = {
		{ "p: {pkey: 1, full: [hosts]}", "7fff 8001 0 0 0", "7fff 8001 0 0 0" },
		{ "q: {pkey: 2, full: [hosts]}", "7fff 0 8002 0 0", "7fff 8002 0 0 0" },
		{ "q: {pkey: 2, limited: [hosts]}, r: {pkey: 3, limited: [hosts]}", "7fff 0 2 3 0", "7fff 2 3 0 0" },
		{ "q: {pkey: 2, both: [hosts]}", "7fff 0 2 0 8002", "7fff 8002 0 0 0" },
		{ "q: {pkey: 2, full: [hosts], index0: true}", "8002 0 0 0 0", "7fff 8002 0 0 0" },
	};
	for (size_t i = 0; i < countof(steps); i++) {
		planned_apply(&site, label_format("partitions: {%s}", steps[i][0]).text);
		planned_write(&site);
		assert_string_equal(table_of(host(1)->ports).text, steps[i][1]);
		assert_string_equal(table_of(host(1)->ports->peer).text, steps[i][2]);
	}
	assert_int_equal(host(1)->ports->pkeys[5], PKEY_DEFAULT);
}

static bool table_has(const uint16_t *table, size_t room, uint16_t key)
{
	for (size_t slot = 0; slot < room; slot++)
		if (table[slot] == key)
			return true;
	return false;
}

static void any_table_reaches_its_goal(void **)
{
	enum { ROOM = 7 };
	static const uint16_t choices[] = { 1, 0x8001, 2, 0x8002, 3, 0x8003, 0x7fff, 0xffff, 0, 0, 0x8000 };
	struct port *port = host(1)->ports;
	field_set(port->node->node_info, IB_NODE_PARTITION_CAP_F, ROOM);
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		uint16_t keys[ROOM], held[ROOM], table[ROOM];
		struct assignment owner = { .keys.at = keys, .spent_slots = shape_random(&seed, 128) };
		for (size_t i = 0; i < 6; i++)
			if (shape_random(&seed, 2))
				keys[owner.keys.count++] = choices[i];
		keys[owner.keys.count++] = choices[6 + shape_random(&seed, 2)];
		owner.first_key = keys[shape_random(&seed, owner.keys.count)];
		for (size_t slot = 0; slot < ROOM; slot++)
			port->pkeys[slot] = held[slot] = choices[shape_random(&seed, countof(choices))];

		pkeys_after_revoking(port, &owner, table);
		for (size_t slot = 0; slot < ROOM; slot++) {
			const uint16_t *allowed = assignment_key(&owner, held[slot]);
			assert_int_equal(table[slot],
					 held[slot] & PKEY_BASE ? allowed ? held[slot] & *allowed : 0 : held[slot]);
		}
		memcpy(port->pkeys, table, sizeof table);
		pkeys_after_granting(port, &owner, table);
		size_t used = 0;
		for (size_t slot = 0; slot < ROOM; slot++)
			used += (table[slot] & PKEY_BASE) != 0;
		assert_int_equal(used, owner.keys.count);
		assert_int_equal(table[0], owner.first_key);
		each (key, owner.keys) {
			bool stayed = *key == owner.first_key || !table_has(port->pkeys + 1, ROOM - 1, *key);
			for (size_t slot = 1; slot < ROOM; slot++)
				stayed |= table[slot] == *key && port->pkeys[slot] == *key;
			assert_true(stayed && table_has(table, ROOM, *key));
		}
		memcpy(port->pkeys, table, sizeof table);
		pkeys_after_granting(port, &owner, table);
		assert_memory_equal(table, port->pkeys, sizeof table);
	}
}

static void reboot(struct port *port)
{
	memset(port->pkeys, 0, port_pkey_room(port) * sizeof *port->pkeys);
	port->pkeys[0] = 0xffff;
	port->state = LINK_INIT;
}

static void a_takeover_gives_no_revoked_key_back(void **)
{
	planned_apply(&site, "partitions: {newer: {pkey: 2, index0: true, both: [{hosts: 'node[00001-00002]'}]}}");
	planned_write(&site);
	planned_forget_assignments(&site);
	site.fabric->local = host(9);
	site.keep_found_keys = true;
	reboot(host(2)->ports);
	host(3)->ports->pkeys[1] = 0x8001; /* written by the host itself */
	reboot(host(4)->ports);
	reboot(host(4)->ports->peer);
	reboot(host(5)->ports->peer);
	host(5)->ports->state = LINK_INIT;
	reboot(host(6)->ports);
	planned_apply(&site, "partitions: {older: {pkey: 1, full: [hosts]}, newer: {pkey: 2, limited: [hosts]}}");
	assert_keys(0, "ffff");
	assert_keys(1, "8002 0002 7fff");
	assert_keys(2, "7fff"); /* it was away, and its switch port may hold a still older policy */
	assert_keys(3, "7fff");
	assert_keys(4, "7fff 8001"); /* with 0002 it would reach host 1, which neither policy allows */
	assert_keys(5, "7fff");
	assert_keys(6, "7fff");
	assert_keys(9, "ffff");
	assert_says("keys-as-found", "node[00000-00003,00005-00031] (31 ports)");

	site.keep_found_keys = false;
	planned_apply(&site, nullptr);
	assert_keys(1, "7fff 8001 0002");
}

static void host_names_that_hash_alike_stay_apart(void **)
{
	assert_int_equal(lookup_key("aw", 2), lookup_key("c9", 2));
	planned_rename(host(1), "aw HCA-1");
	planned_rename(host(2), "C9 HCA-1");
	planned_rename(host(3), "c9");
	planned_apply(&site, "partitions: {p: {pkey: 1, full: [{hosts: c9}]}}");
	assert_keys(1, "7fff");
	assert_keys(2, "7fff 8001");
	assert_keys(3, "7fff 8001");
}

static void remember_lid(uint64_t guid, uint16_t lid)
{
	roster_entry(&site.ledger->ports, guid)->lid = lid;
}

static void hold_lid(unsigned number, uint16_t lid, enum link_state state)
{
	field_set(host(number)->ports->info, IB_PORT_LID_F, lid);
	host(number)->ports->state = state;
}

static void lids_stay_and_clashes_settle(void **)
{
	hold_lid(1, 100, LINK_INIT);
	hold_lid(2, 100, LINK_ACTIVE);
	hold_lid(3, 104, LINK_INIT);
	hold_lid(4, 104, LINK_INIT);
	remember_lid(host(4)->guid, 104);
	hold_lid(5, 108, LINK_INIT);
	hold_lid(6, 108, LINK_INIT);
	hold_lid(7, 113, LINK_ACTIVE);
	hold_lid(8, 0xC000, LINK_ACTIVE);
	remember_lid(host(9)->guid, 300);
	remember_lid(host(10)->guid, 304);
	remember_lid(0xAB5E27, 4);
	planned_apply(&site,
		      "subnet: {lmc: 1, lids: {0x0002c90300100025: 200, 0x0002c90300100009: 204}}\npartitions: {}");
	static const uint16_t expected[] = { 2, 6, 100, 8, 104, 108, 10, 12, 14, 200, 304, 16 };
	for (unsigned i = 0; i < countof(expected); i++)
		assert_int_equal(host(i)->assigned.lid, expected[i]);
	assert_int_equal(shape_named(site.fabric, "leaf000")->assigned.lid, 1);
	assert_null(fabric_by_lid(site.fabric, 5)); /* the absent port will need both its LIDs */

	planned_write(&site);
	hold_lid(0, 100, LINK_ACTIVE);
	host(1)->serving = false; /* as on a standby, whose master chose otherwise */
	hold_lid(1, 400, LINK_ACTIVE);
	planned_apply(&site, nullptr);
	assert_int_equal(host(0)->assigned.lid, 2);
	assert_int_equal(host(1)->assigned.lid, 400);
}

static void scarce_lids_go_to_present_ports(void **)
{
	remember_lid(0xAB5E27, 4);
	field_set(site.fabric->switches.at[3]->switch_info, IB_SW_LINEAR_FDB_CAP_F, site.fabric->node_count);
	planned_apply(&site, "partitions: {}");
	assert_non_null(fabric_by_lid(site.fabric, 4));
	assert_int_equal(ledger_find(site.ledger, 0xAB5E27)->lid, 0);
	assert_says("no-lid", "spine003");
	assert_int_equal(site.plan->short_changed.count, 1);
}

static void a_host_that_changes_its_guid_displaces_only_itself(void **)
{
	struct fabric *fabric = site.fabric;
	struct ledger *ledger = site.ledger;
	struct node *victim = shape_host(fabric, 1), *fickle = shape_host(fabric, 2);
	uint64_t victim_guid = victim->guid, own_guid = fickle->guid;
	size_t count = fabric->node_count;
	planned_apply(&site, "partitions: {}");
	fabric_remove(fabric, victim);
	for (uint64_t guid = 1; guid <= 100; guid++) {
		uint8_t info[IB_SMP_DATA_SIZE] = {};
		struct port *seat = fickle->ports->peer;
		memcpy(info, fickle->node_info, NODE_INFO_SIZE);
		field_set64(info, IB_NODE_PORT_GUID_F, guid);
		fabric_remove(fabric, fickle);
		fickle = fabric_add(fabric, info);
		port_connect(fickle->ports, seat);
		planned_apply(&site, "partitions: {}");
	}
	assert_int_equal(ledger->ports.count, count + LEDGER_PORTS_PER_SEAT);

	for (uint64_t guid = 1000; guid < 1000 + LEDGER_PORTS; guid++)
		ledger_pin(ledger, guid, "made up");
	planned_apply(&site, "partitions: {}");
	assert_int_equal(ledger->ports.count, LEDGER_PORTS);
	assert_true(ledger_find(ledger, victim_guid) && ledger_find(ledger, own_guid) && ledger_find(ledger, 100));
}

static void only_what_changes_is_touched(void **)
{
	planned_apply(&site, "partitions: {p: {pkey: 1, full: [{hosts: 'node[00001-00005]'}]}}");
	each (node, site.fabric->touched)
		(*node)->touched = false;
	site.fabric->touched.count = 0;
	site.ledger->dirty = false;
	planned_apply(&site,
		      "partitions: {p: {pkey: 1, full: [{hosts: 'node[00001-00006]'}]}}\n"
		      "qos: {classes: {c: {sl: 1}}, rules: [{match: {source: [sm], destination: [hosts]}, class: c}]}");
	assert_int_equal(site.fabric->touched.count, 1);
	assert_false(site.ledger->dirty);
	assert_int_equal(*host(0)->assigned.qos_ends, 3);
	assert_int_equal(*host(1)->assigned.qos_ends, 2);
}

static void running_links_keep_allowed_terms(void **)
{
	static const struct {
		enum link_state near, far;
		uint8_t running, far_capability;
		bool improve;
		struct link_terms expected;
	} cases[] = {
		{ LINK_INIT, LINK_INIT, 1, 5, false, { 4, 4, false } },
		{ LINK_INIT, LINK_INIT, 1, 3, false, { 3, 4, false } },
		{ LINK_ACTIVE, LINK_ACTIVE, 3, 5, false, { 3, 4, false } },
		{ LINK_ACTIVE, LINK_ACTIVE, 3, 5, true, { 4, 4, true } },
		{ LINK_ACTIVE, LINK_ACTIVE, 5, 5, false, { 4, 4, true } },
		{ LINK_INIT, LINK_ARMED, 3, 5, false, { 3, 4, false } },
	};
	planned_apply(&site, "links: {max_mtu: 2048}\npartitions: {}");
	struct port *near = host(1)->ports, *far = near->peer;
	for (size_t i = 0; i < countof(cases); i++) {
		near->state = cases[i].near;
		far->state = cases[i].far;
		field_set(near->info, IB_PORT_NEIGHBOR_MTU_F, near->state == LINK_INIT ? 1 : cases[i].running);
		field_set(far->info, IB_PORT_NEIGHBOR_MTU_F, cases[i].running);
		field_set(far->info, IB_PORT_MTU_CAP_F, cases[i].far_capability);
		struct link_terms terms[] = { link_terms(site.policy, near, cases[i].improve),
					      link_terms(site.policy, far, cases[i].improve) };
		assert_memory_equal(&terms[0], &cases[i].expected, sizeof *terms);
		assert_memory_equal(&terms[1], &cases[i].expected, sizeof *terms);
	}
}

static void names_fold(void **)
{
	const char *names[] = { "n10", "n9", "n9", "n011", "0x02", "0x01", "r1c2", "r1c1", "n", "gpu2-ib", "gpu1-ib" };
	char *whole = fold_names(names, countof(names), SIZE_MAX), *cut = fold_names(names, countof(names), 5);
	assert_string_equal(whole, "gpu[1-2]-ib,n,n[9-10,011],r1c[1-2],0x01,0x02");
	assert_string_equal(cut, "gpu[1-2]-ib and 8 more");
	free(whole);
	free(cut);
}

static void every_number_of_a_name_folds(void **)
{
	static const struct {
		const char *hosts;
		size_t width;
		const char *folded;
	} cases[] = {
		{ "r[01-02]-n[01-16]-ib0", SIZE_MAX, "r[01-02]-n[01-16]-ib0" },
		{ "gpu[001-128]-hca[1-4],gpu129-hca1", SIZE_MAX, "gpu[001-128]-hca[1-4],gpu129-hca1" },
		{ "r10n[1-2],r2n[1-3],r1n[1-2]", SIZE_MAX, "r[1,10]n[1-2],r2n[1-3]" },
		{ "r[1,3,5,7]n[1-8],s1", 5, "r[1,3]n[1-8] and 17 more" },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct arena arena = {};
		scoped host_names names = {};
		assert_null(hostlist_expand(cases[i].hosts, SIZE_MAX, &arena, &names));
		scoped char *folded = fold_names(names.at, names.count, cases[i].width);
		assert_string_equal(folded, cases[i].folded);
		arena_free(&arena);
	}
	scoped char *odd = fold_names((const char *[]){ "a[1", "a[2", "b1", "b2" }, 4, SIZE_MAX);
	assert_string_equal(odd, "a[1,a[2,b[1-2]");
}

/* The policy's own reader gets the same hosts back. */
static void folding_loses_and_adds_no_name(void **)
{
	for (uint64_t round = 1, seed = 1; round <= 200; round++) {
		struct arena arena = {};
		scoped host_names names = {}, back = {};
		for (size_t i = 0; i < round; i++)
			vec_push(&names,
				 arena_text(&arena, label_format("r%u-n%0*u-ib%u", shape_random(&seed, 3),
								 1 + shape_random(&seed, 2), 7 + shape_random(&seed, 5),
								 shape_random(&seed, 2))
							    .text));
		scoped char *folded = fold_names(names.at, names.count, SIZE_MAX);
		assert_null(hostlist_expand(folded, SIZE_MAX, &arena, &back));
		json_auto_t *given = json_object(), *read = json_object();
		each (name, names)
			json_object_set(given, *name, json_true());
		each (name, back)
			json_object_set(read, *name, json_true());
		assert_true(json_equal(given, read) && back.count == json_object_size(given));
		arena_free(&arena);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main()
{
	const struct CMUnitTest tests[] = {
		TEST(selectors_name_ports),
		TEST(skipping_names_misses_no_match),
		TEST(a_pattern_that_gives_up_fails_closed),
		TEST(explanations_lead_into_groups),
		TEST(memberships_combine),
		TEST(tenants_stay_apart),
		TEST(a_host_cannot_leave_its_tenant_as_an_aggregation_node),
		TEST(new_names_are_judged_by_their_keys),
		TEST(first_names_earn_no_tenant_key_later),
		TEST(a_held_name_stays_held_while_it_would_gain_nothing),
		TEST(keys_from_an_earlier_policy_vouch_for_no_new_name),
		TEST(a_lost_ledger_keeps_keys_and_gives_none),
		TEST(a_renamed_switch_is_held_for_its_hosts),
		TEST(full_tables_drop_keys_stably),
		TEST(keys_keep_their_slots),
		TEST(any_table_reaches_its_goal),
		TEST(a_takeover_gives_no_revoked_key_back),
		TEST(host_names_that_hash_alike_stay_apart),
		TEST(lids_stay_and_clashes_settle),
		TEST(scarce_lids_go_to_present_ports),
		TEST(a_host_that_changes_its_guid_displaces_only_itself),
		TEST(only_what_changes_is_touched),
		TEST(running_links_keep_allowed_terms),
		TEST(names_fold),
		TEST(every_number_of_a_name_folds),
		TEST(folding_loses_and_adds_no_name),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
