/* The keys of opensm.conf that have a counterpart in a policy. */
#include "policysm/import/options.h"

#include <ctype.h>

static struct option_line *find_option(struct options *options, const char *key)
{
	json_t *index = json_object_get(options->latest, key);
	return index ? &options->lines.at[json_integer_value(index)] : nullptr;
}

struct option_line *take_option(struct options *options, const char *key)
{
	struct option_line *line = find_option(options, key);
	if (!line || line->judged)
		return nullptr;
	line->judged = true;
	return line;
}

void judge_unreadable(struct options *options, const struct option_line *line)
{
	const char *value = line->value.text;
	judge_option(options, line, LOST, "its value %s, so the default is used",
		     strstr(value, "<%") || strstr(value, "{{") || strstr(value, "${")
			     ? "is a template tag that was never rendered"
			     : "is not one that this key takes");
}

static void read_option(struct options *options, struct token rest)
{
	struct import *import = options->import;
	struct option_line line = { .key = next_token(&rest, " \t") };
	line.value = unquoted(next_token(&rest, ""));
	for (char *c = line.key.text; *c; c++) {
		if (!isalpha((unsigned char)*line.key.text) || (!isalnum((unsigned char)*c) && *c != '_') ||
		    *line.value.text == '=') {
			refuse(import, line.key.at, "write KEY VALUE, with a space between",
			       "this is not a line of opensm.conf");
			return;
		}
	}
	line.key.text = keyword(import, line.key);
	struct option_line *earlier = take_option(options, line.key.text);
	if (earlier)
		judge_option(options, earlier, NOT_NEEDED, "a later line sets it again");
	if ((line.judged = !*line.value.text || strcasecmp(line.value.text, "(null)") == 0))
		judge_option(options, &line, DEFAULT, "%s", "");
	json_object_set_new(options->latest, line.key.text, json_integer((json_int_t)options->lines.count));
	vec_push(&options->lines, line);
}

/* Null, once it is judged, unless the key has a number up to `most` other than OpenSM's default. */
static struct option_line *take_number(struct options *options, const char *key, uint64_t usual, uint64_t most,
				       uint64_t *value)
{
	struct option_line *line = take_option(options, key);
	if (line && (!c_number(line->value.text, value) || *value > most))
		judge_unreadable(options, line);
	else if (line && *value == usual)
		judge_option(options, line, DEFAULT, "%s", "");
	else if (line)
		return line;
	*value = usual;
	return nullptr;
}

static bool take_flag(struct options *options, const char *key, const char *translation)
{
	struct option_line *line = take_option(options, key);
	bool on = line && token_is(options->import, line->value, "TRUE", false);
	if (line && !on && strcasecmp(line->value.text, "FALSE") != 0)
		judge_unreadable(options, line);
	else if (line)
		judge_option(options, line, on ? TRANSLATED : DEFAULT, "%s", on ? translation : "");
	return on;
}

static void translate(struct options *options, const struct option_line *line, const char *path, json_t *value)
{
	put(options->import->policy, path, value);
	judge_option(options, line, TRANSLATED, "%s", path);
}

/* Codes that go past what a key can say mean no more than its highest; a duration counts `unit` microseconds. */
static json_t *converted(const char *path, uint64_t value, usec unit)
{
	const struct key *key = key_at(path);
	if (key->type == KEY_TIME_CODE && key->choices && value > key->max)
		value = key->choices->value;
	else if (key->type == KEY_CHOICE)
		value = MIN(value, VLS_MAX);
	return spelt(path, value * unit);
}

static void import_numbers(struct options *options)
{
	static const struct {
		const char *key, *path;
		uint64_t usual, most;
		bool zero_is_off; /* which leaves the policy's default */
		usec unit;
	} rows[] = {
		{ "sm_priority", "sm.priority", 0, 15, false, 1 },
		{ "sm_sl", "sm.sl", 0, 15, false, 1 },
		{ "sweep_interval", "sm.poll_interval", 10, 86400, true, SECOND },
		{ "transaction_timeout", "sm.smp_timeout", 200, 60000, true, MILLISECOND },
		{ "subnet_prefix", "subnet.prefix", LINK_LOCAL_PREFIX, 0xFEFF'FFFF'FFFF'FFFF, true, 1 },
		{ "lmc", "subnet.lmc", 0, 7, false, 1 },
		{ "subnet_timeout", "subnet.timeout", 18, 31, false, 1 },
		{ "max_op_vls", "links.max_vls", 5, 15, true, 1 },
		{ "max_neighbor_mtu", "links.max_mtu", 0, MTU_MAX, true, 1 },
		{ "packet_life_time", "links.switch_life", 18, 31, false, 1 },
		{ "head_of_queue_lifetime", "links.hoq_life", 18, 31, false, 1 },
		{ "leaf_head_of_queue_lifetime", "links.host_hoq_life", 16, 31, false, 1 },
		{ "vl_stall_count", "links.vl_stall_count", 7, 7, false, 1 },
		{ "local_phy_errors_threshold", "links.error_threshold", 8, 15, false, 1 },
		{ "sa_etm_max_num_mcgs", "sa.limits.memberships", 0, 1'000'000, true, 1 },
		{ "sa_etm_max_num_srvcs", "sa.limits.services", 0, 1'000'000, true, 1 },
		{ "sa_etm_max_num_event_subs", "sa.limits.subscriptions", 0, 1'000'000, true, 1 },
	};
	const struct option_line *trust = find_option(options, "sa_enhanced_trust_model");
	for (size_t i = 0; i < countof(rows); i++) {
		uint64_t value;
		if (starts_with(rows[i].key, "sa_etm") && (!trust || strcasecmp(trust->value.text, "TRUE") != 0))
			continue;
		const struct option_line *line = take_number(options, rows[i].key, rows[i].usual, rows[i].most, &value);
		if (line && !value && rows[i].zero_is_off)
			judge_option(options, line, UNSUPPORTED, "0 cannot be had, so %s keeps its default",
				     rows[i].path);
		else if (line)
			translate(options, line, rows[i].path, converted(rows[i].path, value, rows[i].unit));
	}
	/* OpenSM's groups take their lifetime from the subnet's timeout. */
	json_t *policy = options->import->policy, *timeout = get(policy, "subnet.timeout"),
	       *lmc = get(policy, "subnet.lmc");
	if (timeout)
		put(policy, "multicast.defaults.packet_life", json_incref(timeout));
	options->import->lmc = lmc ? strtoul(json_string_value(lmc), nullptr, 10) : 0;
}

static bool import_key(struct options *options, const char *key, uint64_t usual)
{
	uint64_t value;
	const struct option_line *line = take_number(options, key, usual, UINT64_MAX, &value);
	if (!line)
		return false;
	translate(options, line, label_format("sm.%s_file", key).text, json_sprintf("/etc/policysm/%s", key));
	diag_warning(options->import->diags, line->key.at, "secret", "the value of %s is not copied into the policy",
		     key);
	diag_fix(options->import->diags, "put it, in hex after 0x, in /etc/policysm/%s, for root alone to read", key);
	return true;
}

static void import_keys(struct options *options)
{
	import_key(options, "sm_key", DEFAULT_KEY);
	import_key(options, "sa_key", DEFAULT_KEY);
	if (!import_key(options, "m_key", 0))
		return;
	uint64_t value;
	const struct option_line *line = take_number(options, "m_key_protection_level", 0, 3, &value);
	put(options->import->policy, "sm.m_key_protection", spelt("sm.m_key_protection", value));
	if (line)
		judge_option(options, line, TRANSLATED, "sm.m_key_protection");
	if ((line = take_number(options, "m_key_lease_period", 0, UINT16_MAX, &value)))
		translate(options, line, "sm.m_key_lease", spelt("sm.m_key_lease", value));
}

/* In each, 0 leaves ports alone, as the policy does by default. */
static void import_link_limits(struct options *options)
{
	uint64_t base, extended, widths;
	const struct option_line *given[] = {
		take_number(options, "force_link_speed", 15, 15, &base),
		take_number(options, "force_link_speed_ext", 31, 31, &extended),
		take_number(options, "force_link_width", 255, 255, &widths),
	};
	uint64_t values[] = { base & 7, extended, widths & 31 };
	uint64_t speeds = (values[0] ?: 7) | (extended == 30 ? 0 : extended ?: 31) * SPEED_FDR;
	for (size_t i = 0; i < countof(given); i++) {
		const char *path = i < 2 ? "links.speeds" : "links.widths";
		if (given[i] && values[i])
			translate(options, given[i], path, spelt(path, i < 2 ? speeds : widths));
		else if (given[i])
			judge_option(options, given[i], DEFAULT, "%s", "");
	}
}

static void import_managers(struct options *options)
{
	uint64_t guid;
	const struct option_line *line = take_number(options, "guid", 0, UINT64_MAX, &guid);
	if (line) {
		judge_option(options, line, TRANSLATED, "policysmd --guid 0x%016" PRIx64, guid);
		diag_warning(options->import->diags, line->key.at, "port",
			     "the SM's port is chosen on the command line, not in the policy");
		diag_fix(options->import->diags, "start policysmd with --guid 0x%016" PRIx64, guid);
	}
	if (!(line = take_option(options, "allowed_sm_guids")))
		return;
	json_t *ports = json_array();
	bool sound = true;
	for (struct token rest = line->value; rest.text && (sound = c_number(next_token(&rest, ", ").text, &guid));)
		if (guid)
			json_array_append_new(ports, guid_text(guid, guid));
	if (!sound)
		judge_unreadable(options, line);
	else if (json_array_size(ports))
		translate(options, line, "sm.peers", json_pack("[{sO}]", "ports", ports));
	else
		judge_option(options, line, NOT_NEEDED,
			     "with no sm.peers, a fabric that keeps ports apart is handed to no other SM");
	json_decref(ports);
}

/* QoS is often turned on by OpenSM's command line, so where the config is silent, its settings speak for it. */
static void decide_qos(struct options *options, bool has_qos_policy)
{
	struct import *import = options->import;
	bool stated = find_option(options, "qos");
	import->qos = take_flag(options, "qos", "qos");
	if (stated || (!has_qos_policy && !has_qos_tables(options)))
		return;
	import->qos = true;
	if (!options->lines.at)
		return;
	diag_warning(import->diags, options->lines.at->key.at, "qos-assumed",
		     "QoS is set up but qos TRUE is missing; OpenSM is taken to run with -Q");
	diag_fix(import->diags, "if it does not, add qos FALSE and import again");
}

void import_options(struct import *import, lines config, bool has_qos_policy)
{
	static const char *const file_keys[IMPORT_FILES] = { [IMPORT_PARTITIONS] = "partition_config_file",
							     [IMPORT_QOS_POLICY] = "qos_policy_file",
							     [IMPORT_NAME_MAP] = "node_name_map_name" };
	struct options options = { .import = import, .latest = json_object() };
	each (line, config)
		read_option(&options, line->body);
	for (size_t file = 0; file < IMPORT_FILES; file++) {
		const struct option_line *line = file_keys[file] ? take_option(&options, file_keys[file]) : nullptr;
		if (line) {
			import->named[file] = line->value;
			judge_option(&options, line, NOT_NEEDED, "one policy holds what these files did");
		}
	}
	import_numbers(&options);
	import_keys(&options);
	import_link_limits(&options);
	import_managers(&options);
	import->allow_both = take_flag(&options, "allow_both_pkeys", "partitions.NAME.both");
	if (take_flag(&options, "disable_multicast", "multicast.rules"))
		append(import->policy, "multicast.rules", json_pack("{ss}", "deny", "true"));
	decide_qos(&options, has_qos_policy);
	import_tables(&options);
	each (line, options.lines)
		if (!line->judged)
			judge_leftover(&options, line);
	vec_free(&options.lines);
	json_decref(options.latest);
}
