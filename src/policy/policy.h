/*
 * policy.h - what the admin asks for, loaded and checked.
 *
 * A policy is immutable once loaded, owns all that it points to, and may be read from several threads. Loading
 * needs no fabric and reads no secret. Members are named after their YAML keys, and hold wire codes, except that
 * the SM's own timers are in microseconds.
 */
#pragma once
#include "base/diag.h"
#include "wire/ib.h"

/* A number or a flag. One that the file does not give holds its default, or 0 where it has none. */
struct setting {
	uint64_t value;
	struct place at;
	bool given;
};

struct string {
	const char *text; /* null unless given */
	struct place at;
};

struct range {
	uint64_t first, last;
};

/* Empty where not given. */
struct ranges {
	struct range *at;
	size_t count;
};

bool ranges_contain(struct ranges ranges, uint64_t value);

/* Orders places in one policy as they are read. */
int compare_places(struct place a, struct place b);

/* A compiled regular expression. It matches whole texts, and says `PATTERN_GAVE_UP` past its limit on work. */
struct pattern;
enum pattern_result { PATTERN_NO, PATTERN_YES, PATTERN_GAVE_UP };
enum pattern_result pattern_match(const struct pattern *pattern, const char *text);
/* False only if no text that starts with these bytes can match. */
bool pattern_may_start(const struct pattern *pattern, const char *text, size_t length);
const char *pattern_text(const struct pattern *pattern);

enum selector_kind : uint8_t {
	SELECT_GUIDS,
	SELECT_GROUPS, /* one port group, or those that a glob names; never cyclic */
	SELECT_ALL,
	SELECT_HOSTS,
	SELECT_SWITCHES,
	SELECT_ROUTERS,
	SELECT_AGGREGATION_NODES,
	SELECT_SM,
	SELECT_NAME,
	SELECT_HOST_LIST,
	SELECT_CABLED,
	SELECT_EXCEPT,
};

struct selectors {
	struct selector *at;
	size_t count;
};

/* Ports of one or more switches. */
struct cabling {
	const struct pattern *name; /* or else the GUID */
	uint64_t guid;
	struct ranges ports; /* empty means all */
};

/* A large policy is mostly these, so they are kept small. */
struct selector {
	enum selector_kind kind;
	bool doubtful; /* a warning says that it may miss the ports that were meant */
	struct place at;
	const char *text; /* as the admin wrote it, for messages */
	union {
		struct range guids;
		list(const struct port_group *) groups;
		const struct pattern *name;
		list(const char *) hosts; /* expanded, in lower case; host names match in any case */
		const struct cabling *cabled;
		struct selectors except;
	};
};

struct port_group {
	struct string name;
	struct selectors members;
};

/* What one level of the policy says about multicast groups. Only the defaults have values that are not `given`. */
struct group_values {
	struct setting mtu, rate, qkey, packet_life, sl, tclass, flow_label, hop_limit;
};

/* MCMemberRecord component masks. */
struct required_components {
	struct setting create, join;
};

struct qos_class {
	struct string name;
	struct setting sl, share, priority; /* priority: `high` is 1, `low` 0 */
	struct setting mtu, rate, packet_life; /* limits on its paths, where given */
};

struct partition {
	struct string name;
	struct setting pkey; /* without the membership bit */
	struct setting ipoib, tenant, index0;
	struct selectors full, limited, both;
	const struct qos_class *class; /* may be null */
	struct place class_at;
	struct group_values multicast;
};

struct multicast_rule {
	struct place at;
	const struct partition *partition; /* null matches any */
	struct gid mgid;
	uint8_t mgid_bits; /* the prefix's length; 0 matches any */
	struct group_values values;
	struct required_components required_components;
	struct setting deny;
};

struct multicast_group {
	struct place at;
	struct gid mgid; /* an IP group's has its partition's P_Key filled in */
	const struct partition *partition;
	struct group_values values;
};

/* A criterion that is empty holds for every request. One that is not fails a request that lacks the field. */
struct qos_rule {
	struct place at;
	list(const struct partition *) partitions;
	struct ranges pkey, service_id, qos_class; /* P_Keys have no membership bit */
	struct selectors source, destination;
	bool has_source, has_destination;
	const struct qos_class *class;
};

struct vlarb_entry {
	uint8_t vl, weight;
};

/* Raw tables for one kind of port. Each one that is given replaces what the classes compile to. */
struct qos_tables {
	list(uint8_t) sl2vl; /* 16 VLs, or none */
	list(struct vlarb_entry) vlarb_high, vlarb_low;
	struct setting high_limit;
};

enum port_kind { PORT_ADAPTER, PORT_SWITCH, PORT_SWITCH_ZERO, PORT_ROUTER, PORT_KINDS };

struct peer {
	struct place at;
	struct ranges ports; /* port GUIDs */
	struct setting priority;
};

/* One line of `subnet.lids` (port GUID) or `names.nodes` (node GUID). Both lists are sorted by GUID. */
struct fixed_lid {
	uint64_t guid;
	struct setting lid;
};

struct fixed_name {
	uint64_t guid;
	struct string name;
};

struct policy {
	list(struct source) sources;
	bool built_in, has_tenants;
	bool isolates; /* false only if it plainly lets every port, present or future, reach every other */
	struct setting version;

	list(struct port_group) port_groups;
	list(struct partition) partitions; /* by ascending P_Key, so the default one, given or implied, is last */

	struct {
		struct setting priority, sl;
		list(struct peer) peers;
		struct string secret_file; /* paths are as written: a relative one starts from its policy file */
		struct string m_key_file, sm_key_file, sa_key_file; /* each overrides the secret's */
		struct setting m_key_protection, m_key_lease; /* for m_key_file; the lease is in seconds */
		struct setting poll_interval, audit_interval, takeover_after, smp_timeout, max_smps;
	} sm;

	struct {
		struct setting prefix, lmc; /* these two cannot change while running */
		struct setting timeout;
		list(struct fixed_lid) lids; /* for ports that hold no usable LID */
	} subnet;

	struct {
		list(const struct pattern *) placeholders;
		list(struct fixed_name) nodes; /* the admin's name replaces the node's own, and is never held */
	} names;

	struct {
		struct selectors drain, disable;
		struct setting max_mtu, max_vls;
		struct setting speeds, widths; /* masks of link_speed and link_width; not given leaves ports alone */
		struct setting switch_life, hoq_life, host_hoq_life, vl_stall_count, error_threshold;
	} links;

	struct {
		struct group_values defaults;
		struct required_components required_components;
		list(struct multicast_rule) rules;
		const struct sieve *sieve; /* of the rules */
		list(struct multicast_group) groups;
		struct setting share_solicited_node;
	} multicast;

	struct {
		bool given;
		list(struct qos_class) classes;
		const struct qos_class *default_class; /* may be null */
		struct place default_at;
		list(struct qos_rule) rules;
		const struct sieve *sieve; /* of the rules */
		struct qos_tables tables[PORT_KINDS]; /* with `tables.all` merged in */
		struct qos_tables all_tables;
		struct place tables_at;
	} qos;

	/* What one port may hold in the SA. */
	struct {
		struct setting mlids, memberships, services, subscriptions, queued_requests;
	} sa_limits;

	struct arena arena;
	struct pattern *patterns; /* all of them, chained, to be freed */
};

/*
 * Each returns null if it added an error to `diags`. What cannot be read has the code "unreadable". Sources, of
 * which there is at least one, are copied, and their digests computed.
 */
[[nodiscard]] struct policy *policy_load(const char *path, struct diags *diags);
[[nodiscard]] struct policy *policy_parse(const struct source *sources, size_t count, struct diags *diags);
[[nodiscard]] struct policy *policy_built_in();
void policy_free(struct policy *policy);

/* Whether `path` is missing, or a directory with nothing but hidden files in it. */
bool policy_is_absent(const char *path);

/* Ignores the membership bit. Null if the policy has no such partition. */
const struct partition *policy_partition(const struct policy *policy, uint16_t pkey);
const struct peer *policy_peer(const struct policy *policy, uint64_t port_guid);
/* The priority of the SM on this port: its entry under `sm.peers`, or else `sm.priority`. */
uint8_t policy_priority(const struct policy *policy, uint64_t port_guid);
/* Adds an error for each setting that differs and cannot change while the SM runs. */
void policy_check_reload(const struct policy *running, const struct policy *next, struct diags *diags);
/* Whether a setting differs that is written to every port, or every switch. */
bool policy_differs_everywhere(const struct policy *a, const struct policy *b);
/*
 * An array of {key, before, after}: a path such as "sm.priority" or "qos.rules[0]", and its values as a policy would
 * write them, or null where there is none. Defaults count as values. Who is in a partition or a port group is left
 * out, since only a plan can tell what that comes to.
 */
[[nodiscard]] json_t *policy_differences(const struct policy *before, const struct policy *after);
