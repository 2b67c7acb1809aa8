/* Why a path or a join is granted or refused, and what a port is given: the SA's own verdicts, with their lines. */
#include "mcast/values.h"
#include "plan/select.h"
#include "report/census.h"
#include "report/report.h"
#include "sa/path.h"

/* What Linux sends for IPoIB's broadcast group, for its other groups, and from rdma_cm. */
constexpr uint64_t BROADCAST_MASK = 0x10083;
constexpr uint64_t IPOIB_MASK = 0x173F7;
constexpr uint64_t RDMA_CM_MASK = 0x130C7;

static struct label line_at(struct place at)
{
	const char *line = at.source->text, *end = line + at.source->length, *next;
	for (uint32_t number = 1; (next = memchr(line, '\n', end - line)) && number < at.line; number++)
		line = next + 1;
	return label_format("%.*s", (int)((next ?: end) - line), line);
}

/* Adds a line of the policy to an object's "decided_by", unless it is nowhere. Takes over `why`, which may be null. */
static void cite(json_t *object, struct place at, char *why)
{
	json_t *lines = array_at(object, "decided_by");
	if (at.source)
		array_add(lines, object_of("file", at.source->name, "line", at.line, "column", at.column, "text",
					   line_at(at), "why", why));
	free(why);
}

/* Why a port lacks what a partition's selectors give it: a second tenant, a full table, a held name. */
static void cite_withholding(json_t *object, const struct site *site, const struct partition *partition,
			     const struct node *node)
{
	struct place at = partition->name.at;
	cite(object, at,
	     text_format("but %s is kept from that%s", node_name(node),
			 node->assigned.name_held ? " while its new name is held" : ""));
	each (finding, site->plan->findings.all)
		if (at.source && finding->file && strcmp(finding->file, at.source->name) == 0 &&
		    finding->line == at.line && finding->column == at.column)
			cite(object, at, text_format("%s", finding->message));
}

/* Cites the selectors that put a port in a partition, or take it out again. Returns whether there are any. */
static bool cite_selectors(json_t *object, const struct site *site, const struct partition *partition,
			   const struct node *node)
{
	const struct selectors lists[] = { {}, partition->limited, partition->full, partition->both };
	struct subject subject = subject_of(site->policy, site->fabric, node);
	enum member_kind asked = MEMBER_NONE;
	bool is_named = false;
	for (enum member_kind kind = MEMBER_LIMITED; kind <= MEMBER_BOTH; kind++) {
		struct reason reason = selectors_explain(site->policy, lists[kind], &subject);
		if (!reason.listed)
			continue;
		is_named = true;
		cite(object, reason.listed->at,
		     text_format("%s.%s has %s, through %s", partition->name.text, membership_names[kind], subject.name,
				 reason.listed->text));
		if (reason.matched && reason.matched != reason.listed)
			cite(object, reason.matched->at, text_format("where it matches %s", reason.matched->text));
		if (reason.excepted)
			cite(object, reason.excepted->at, text_format("but `except` takes it out again"));
		else
			asked = kind;
	}
	if (membership_in(&node->assigned, partition->pkey.value) < asked)
		cite_withholding(object, site, partition, node);
	return is_named;
}

static json_t *cable_json(const struct port *port)
{
	return object_of("from", object_put(node_json(port->node), "port", port->number), "to",
			 object_put(node_json(port->neighbour), "port", port->peer->number), "link",
			 link_label(port->width, port->speed), "mtu", mtu_bytes(port->mtu), "rate",
			 rate_gbps(port->rate));
}

/* Such a port leaves a live fabric, but a topology file still has it. */
static bool is_turned_off(const struct site *site, const struct node *node, json_t *result)
{
	if (node_is_switch(node) || !cable_is_disabled(node->ports))
		return false;
	object_put(result, "granted", false, "reason",
		   label_format("the link of %s is turned off by `links.disable`", node_label(node).text));
	struct subject subject = subject_of(site->policy, site->fabric, node);
	const struct selector *listed = selectors_explain(site->policy, site->policy->links.disable, &subject).listed;
	cite(result, listed ? listed->at : NO_PLACE, nullptr);
	return true;
}

/* The request's P_Key, or that of the partition that it names; 0 if it has neither. */
static uint16_t pkey_asked(const struct site *site, const json_t *request, struct diags *diags)
{
	const char *name = text_at(request, "partition");
	const struct partition *partition = *name ? site_find_partition(site, name, diags) : nullptr;
	return partition ? partition->pkey.value : (uint16_t)number_at(request, "pkey");
}

/* The partition that a path uses or was asked for; failing that, each that names either end. */
static void cite_partitions(json_t *result, const struct site *site, const struct path_request *request, uint16_t pkey)
{
	each (partition, site->policy->partitions) {
		if (pkey && partition->pkey.value != (pkey & PKEY_BASE))
			continue;
		if (pkey)
			cite(result, partition->name.at, text_format("partition %s", partition->name.text));
		cite_selectors(result, site, partition, request->source);
		if (request->destination != request->source)
			cite_selectors(result, site, partition, request->destination);
	}
}

static void cite_limit(json_t *result, struct setting limit, uint8_t value, const char *what)
{
	if (limit.given && limit.value == value)
		cite(result, limit.at, text_format("this limits %s", what));
}

static void add_path_values(json_t *result, const struct policy *policy, const struct path *path)
{
	const struct qos_class *class = path->qos.class;
	object_put(result, "mtu", mtu_bytes(path->mtu), "rate", rate_gbps(path->rate), "sl", path->sl, "class",
		   class ? class->name.text : nullptr, "packet_life_us", time_of_code(path->packet_life), "reversible",
		   path->reversible);
	cite(result, path->qos.at,
	     text_format("this gives the path %s%s", class ? "class " : "its SL", class ? class->name.text : ""));
	if (class) {
		cite(result, class->sl.at, text_format("class %s has SL %u", class->name.text, path->qos.sl));
		cite_limit(result, class->mtu, path->mtu, "the class's MTU");
		cite_limit(result, class->rate, path->rate, "the class's rate");
	}
	cite_limit(result, policy->links.max_mtu, path->mtu, "the MTU of every link");
}

enum exit_status report_path(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct path_request asked = { .source = site_find_port(site, text_at(request, "source"), diags),
				      .has_qos_class = json_object_get(request, "qos_class"),
				      .qos_class = number_at(request, "qos_class"),
				      .has_service_id = json_object_get(request, "service_id"),
				      .service_id = number_at(request, "service_id") };
	asked.destination = site_find_port(site, text_at(request, "destination"), diags);
	asked.pkey = pkey_asked(site, request, diags);
	asked.has_pkey = asked.pkey;
	if (diags->errors || !asked.source || !asked.destination)
		return EXIT_TROUBLE;

	object_put(result, "granted", false, "reason", json_null(), "source", asked.source, "destination",
		   asked.destination, "hops", 0, "route", json_array(), "decided_by", json_array());
	if (is_turned_off(site, asked.source, result) || is_turned_off(site, asked.destination, result))
		return EXIT_NO;
	const struct port *hops[PATH_HOPS];
	struct path path = path_decide(site->policy, &asked, hops);
	bool granted = !path.refusal;
	object_put(result, "granted", granted, "reason",
		   taken_json(granted ? nullptr : path_reason(site->policy, &asked, &path)), "hops", path.hop_count);
	for (size_t hop = 0; hop < path.hop_count; hop++)
		array_add(array_at(result, "route"), cable_json(hops[hop]));
	cite_partitions(result, site, &asked, path.pkey ?: asked.pkey);
	if (path.pkey)
		object_put(result, "partition", partition_json(site->policy, path.pkey), "pkey", pkey_json(path.pkey));
	if (granted)
		add_path_values(result, site->policy, &path);
	return granted ? EXIT_FINE : EXIT_NO;
}

/* The join that a host would send, knowing the group's values. As in the policy, an IPoIB MGID may lack its P_Key. */
static struct join_request draft_join(const struct site *site, const json_t *request, struct node *port,
				      struct gid *mgid, uint16_t pkey)
{
	const struct group *group = mcast_find(site->mcast, *mgid);
	pkey = pkey ?: (group ? be16toh(group->record.pkey) : mgid_pkey(*mgid)) ?: port->assigned.first_key;
	if (!group && mgid_is_ipoib(*mgid) && !mgid_pkey(*mgid))
		*mgid = mgid_with_pkey(*mgid, pkey);

	struct join_request join = { port, port, number_at(request, "mask"),
				     mcast_record_for(site->mcast, *mgid, pkey) };
	if (!json_object_get(request, "mask"))
		join.mask = mgid_is_broadcast(*mgid) ? BROADCAST_MASK
			    : mgid_is_ipoib(*mgid)   ? IPOIB_MASK
						     : RDMA_CM_MASK;
	umad_sa_mcm_set_join_state(&join.record,
				   number_at(request, "join_state") ?: UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER);
	memcpy(join.record.portgid, gid_make(site->policy->subnet.prefix.value, port->guid).bytes,
	       sizeof join.record.portgid);
	return join;
}

enum exit_status report_join(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct node *port = site_find_port(site, text_at(request, "port"), diags);
	uint16_t pkey = pkey_asked(site, request, diags);
	struct gid mgid;
	if (!gid_parse(text_at(request, "mgid"), &mgid)) {
		diag_error(diags, NO_PLACE, "bad-mgid", "\"%s\" is not an MGID", text_at(request, "mgid"));
		diag_fix(diags, "write it as an IPv6 address, such as ff12:401b:ffff::ffff:ffff");
	}
	if (diags->errors || !port)
		return EXIT_TROUBLE;

	struct join_request join = draft_join(site, request, port, &mgid, pkey);
	struct join_verdict verdict = mcast_judge(site->mcast, &join);
	bool granted = !verdict.status;
	object_put(result, "granted", granted, "reason", granted ? nullptr : verdict.reason, "status",
		   label_format("0x%04x", verdict.status << 8), "port", port, "mgid", gid_label(mgid), "mask",
		   label_format("0x%jx", (uintmax_t)join.mask), "creates", verdict.creates);
	if (granted && is_turned_off(site, port, result)) {
		object_put(result, "status", json_null()); /* it could not ask */
		return EXIT_NO;
	}
	if (granted)
		json_object_update_new(result, group_json(site->policy, &verdict.reply));
	for (size_t i = 0; i < countof(verdict.decided_by); i++)
		cite(result, verdict.decided_by[i], nullptr);
	const struct partition *partition = policy_partition(site->policy, be16toh(join.record.pkey));
	if (partition)
		cite_selectors(result, site, partition, port);
	return granted ? EXIT_FINE : EXIT_NO;
}

static json_t *key_index_json(const struct node *node, uint16_t pkey)
{
	int index = port_key_index(node->ports, pkey);
	return index < 0 ? json_null() : json_integer(index);
}

/* Those that it is in, and those that name it and yet do not have it. */
static void add_partitions(json_t *list, const struct site *site, const struct node *node)
{
	each (partition, site->policy->partitions) {
		uint16_t pkey = partition->pkey.value;
		json_auto_t *entry = object_of("decided_by", json_array());
		if (cite_selectors(entry, site, partition, node) || node_key(node, pkey))
			json_array_append(list, object_put(entry, "partition", partition->name.text, "pkey",
							   pkey_json(pkey), "membership",
							   membership_names[membership_in(&node->assigned, pkey)],
							   "index", key_index_json(node, node_key(node, pkey)), "sl",
							   qos_of_partition(site->policy, partition).sl, "tenant",
							   (bool)partition->tenant.value));
	}
}

enum exit_status report_port(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const struct node *node = site_find_port(site, text_at(request, "port"), diags);
	if (!node)
		return EXIT_TROUBLE;
	const struct port *port = node->ports, *far = port->peer ?: port;
	object_put(result, "port", node, "description", node->description, "name_held", (bool)node->assigned.name_held,
		   "drained", (bool)(node->drained || port->drained || far->drained), "disabled",
		   cable_is_disabled(port), "cable", port->peer ? cable_json(port) : json_null());
	add_partitions(array_at(result, "partitions"), site, node);
	json_t *groups = array_at(result, "groups");
	each_group (group, site->mcast)
		each (member, group->members)
			if (member->node == node)
				array_add(groups, object_put(group_json(site->policy, &group->record), "join_state",
							     member->join_state));
	return EXIT_FINE;
}
