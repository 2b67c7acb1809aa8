/* The keys of opensm.conf, NVIDIA's included, that have no counterpart in a policy. */
#include "policysm/import/options.h"

#include <fnmatch.h>

/*
 * Keys are globs, and the first that matches decides. After `=` come the values, parted by `|`, with which a key asks
 * for nothing, and has the verdict "default". After `~` come globs of the only values that the row is for.
 */
static const struct {
	enum verdict verdict;
	const char *detail, *keys;
} rows[] = {
	{ LOST, "adaptive routing is not supported; routes are static and balanced",
	  "routing_engine~ar_*|*,ar_*|*dfp*|*kdor* ar_mode=0|3 event_plugin_name~*armgr*" },
	{ LOST, "virtual ports are not supported, so SR-IOV functions of ConnectX-4 and later stay down",
	  "virt_enabled=0|1" },
	{ LOST, "SHARP is not supported, so collectives run on the hosts", "sharp_enabled=0|1" },
	{ LOST, "switches will not route around a failed link by themselves; the SM does it",
	  "shield_mode=0|3 fast_recovery_enabled=0|1" },
	{ LOST, "congestion control is not configured", "congestion_control=FALSE mlnx_congestion_control=0|1" },
	{ LOST, "port counters are not collected; use ibqueryerrors or an exporter", "perfmgr=FALSE" },
	{ LOST, "there are no plugins; see `policysm metrics` and `status --json`", "event_plugin_name plugin_name" },
	{ LOST, "routes cannot be given by hand, or by part of the fabric",
	  "routing_engine~*file*|*chain* lfts_file pgrp_policy_file topo_policy_file rch_policy_file" },
	{ LOST, "routing between subnets is not supported",
	  "rtr_aguid_enable=0|2 router_policy_enabled=FALSE lids_per_rtr=0" },
	{ LOST,
	  "the file that it names or turns on is not read; tenants, drains and fixed names are in policysm.yaml(5)",
	  "tenants_policy_enabled=FALSE topo_config_enabled=FALSE held_back_sw_file hm_ports_health_policy_file "
	  "device_configuration_file enhanced_qos_policy_file service_name2key_map_file" },
	{ LOST, "the vendor's keys are not set", "cc_key_enable=0|1 vs_key_enable=0|1 n2n_key_enable=0|1" },
	{ LOST, "ports keep keys that policysm cannot derive; have OpenSM clear them first, then use sm.secret_file",
	  "m_key_per_port=FALSE" },
	{ LOST, "the SA does not confine untrusted hosts to a few requests; they see only their own partitions",
	  "sa_enhanced_trust_model=FALSE" },

	{ UNSUPPORTED, "switches always enforce partitions, in both directions",
	  "part_enforce=both no_partition_enforcement=FALSE" },
	{ UNSUPPORTED, "ports keep the LIDs and the P_Key indexes that they hold",
	  "reassign_lids=FALSE keep_pkey_indexes=TRUE" },
	{ UNSUPPORTED, "a switch has one LID", "lmc_esp0=FALSE" },
	{ UNSUPPORTED, "links.vl_stall_count and links.error_threshold serve for these too",
	  "leaf_vl_stall_count=7 overrun_errors_threshold=8" },
	{ UNSUPPORTED, "links.max_vls is for every kind of port", "max_op_vls_*=0" },
	{ UNSUPPORTED, "these speeds are left as the ports have them", "fdr10=0|1|255 force_link_speed_ext2=0|7" },
	{ UNSUPPORTED, "joins are always checked against their group; see multicast.required_components",
	  "mcgroup_join_validation=TRUE ipoib_mcgroup_creation_validation=TRUE" },
	{ UNSUPPORTED, "groups take their partition's values; see multicast.defaults",
	  "default_mcg_mtu=0 default_mcg_rate=0 override_create_mcg_sl=255 consolidate_ipv4_mask=0xFFFFFFFF" },
	{ UNSUPPORTED, "hosts are asked to register again after a takeover", "no_clients_rereg=FALSE" },
	{ UNSUPPORTED, "policysmd always takes part in the election; see sm.priority and sm.peers",
	  "ignore_other_sm=FALSE sm_inactive=FALSE master_sm_lid=0" },
	{ UNSUPPORTED, "an SM keeps its priority as master, so one of higher priority takes the fabric back",
	  "master_sm_priority=0" },
	{ NOT_NEEDED, "it only tunes a feature that has a verdict of its own", "hm_*_manual_action" },
	{ UNSUPPORTED, "ports that misbehave are reported, never turned off; see links.disable",
	  "babbling_port_policy=FALSE hm_*_action=report|ignore" },
	{ UNSUPPORTED, "each path has the fastest rate that its ends know; a class can limit it",
	  "max_rate_enum=63 use_original_extended_sa_rates_only=FALSE" },

	{ NOT_NEEDED, "one method routes any topology, balanced and free of credit loops",
	  "routing_* *_guid_file guid_routing_* connect_roots use_ucast_cache port_prof* hop_weights_file port_search_* "
	  "dimn_ports_file lid_matrix_* max_reverse_hops do_mesh_analysis lash_* port_shifting scatter_ports torus_config "
	  "nue_* avoid_throttled_links calculate_missing_routes *max_cas_on_spine *find_roots_* ftree_* quasi_ftree_* "
	  "offsweep_* pqft_* updn_* use_scatter_* dor_* improved_lmc_* *_topolog* auto_join_hca_* mc_*root* "
	  "multicast_optimization enable_inc_mc_routing enable_queries_during_routing" },
	{ NOT_NEEDED, "it only tunes a feature that has a verdict of its own",
	  "ar_* adv_routing_* enable_ar_* cache_ar_* dump_ar adaptive_timeout_* pfrn_* hbf_* dfp_* enable_vl_packing "
	  "virt_* enable_virt_* cc_* congestion_control_* ppcc_* vs_* n2n_* key_mgr_seed perfmgr_* event_db_* "
	  "event_plugin_options rtr_* router_policy_file fast_recovery_* tenants_policy_* topo_config_* enhanced_qos_* "
	  "sa_etm_* m_key_* hm_*" },
	{ NOT_NEEDED, "it only matters with routers to other subnets, which are not supported", "prefix_routes_file" },
	{ NOT_NEEDED, "policysmd stays in the foreground and logs to stderr; `policysm` is its console",
	  "log_* *_log_* accum_log_file per_module_* console* daemon dump_files_dir exit_on_fatal enable_crashd "
	  "osm_stats_* *_perflog_* enable_performance_logging verbose_* activity_report_* *subnet_lst* standalone" },
	{ NOT_NEEDED, "state is kept in the state directory, and a restart adopts the fabric; see --guid2lid",
	  "honor_guid2lid_file sa_db_* sm_db_* load_inform_* fsync_*" },
	{ NOT_NEEDED, "sweeps, retries and the SMPs in flight adapt to the fabric; see sm.max_smps",
	  "*sweep* max_wire_smps* max_smps_timeout transaction_retries long_transaction_timeout max_msg_fifo_* "
	  "*thread* max_seq_redisc max_alt_dr_* validate_smps" },
	{ NOT_NEEDED, "a standby takes over within seconds; see sm.takeover_after",
	  "sminfo_polling_timeout polling_retry_number enable_sm_port_failover allow_sm_port_reset" },
	{ NOT_NEEDED, "it is used wherever a port or switch has the capability",
	  "use_mfttop use_optimized_* get_mft_tables client_rereg_mode" },
	{ NOT_NEEDED, "solicited-node groups share MLIDs by default", "consolidate_ipv6_snm_req" },
	{ NOT_NEEDED, "it does not affect OpenSM's tables either; see links.max_vls", "qos*_max_vls" },
	{ NOT_NEEDED, "the SA bounds what each port may hold; see sa.limits",
	  "sa_* reports max_sa_reports_* drop_* suppress_* sm_assign* aguid_* rereg_on_*" },
	{ NOT_NEEDED, "it tunes OpenSM's handling of particular devices",
	  "enable_quirks *mepi* *mlnx_enhanced_link* port_*_change_action *_gi_support*" },
};

static bool is_among(const char *value, char *alternatives)
{
	uint64_t number, other;
	while (alternatives) {
		const char *one = strsep(&alternatives, "|");
		if (fnmatch(one, value, FNM_CASEFOLD) == 0 ||
		    (c_number(value, &number) && c_number(one, &other) && number == other))
			return true;
	}
	return false;
}

/* Whether one of a row's keys is for this line; if so, `idle` says whether its value asks for nothing. */
static bool row_matches(const char *keys, const struct option_line *line, bool *idle)
{
	for (size_t length; *keys; keys += length + (keys[length] == ' ')) {
		struct label key = label_format("%.*s", (int)(length = strcspn(keys, " ")), keys);
		char *values = key.text + strcspn(key.text, "=~"), sign = *values;
		*values++ = '\0';
		if (fnmatch(key.text, line->key.text, 0) != 0 || (sign == '~' && !is_among(line->value.text, values)))
			continue;
		*idle = sign == '=' && is_among(line->value.text, values);
		return true;
	}
	return false;
}

void judge_leftover(struct options *options, const struct option_line *line)
{
	for (size_t i = 0; i < countof(rows); i++) {
		bool idle;
		if (row_matches(rows[i].keys, line, &idle)) {
			judge_option(options, line, idle ? DEFAULT : rows[i].verdict, "%s", idle ? "" : rows[i].detail);
			return;
		}
	}
	judge_option(options, line, UNSUPPORTED, "no OpenSM that the import knows has this key, so it is left out");
}
