/* Why a path or a join is granted or refused, and what a port is given: the SA's own verdicts, with their lines. */
#include "mcast/groups.h"
#include "mcast/values.h"
#include "plan/select.h"
#include "report/report.h"
#include "sa/path.h"

/* What Linux sends for IPoIB's broadcast group, for its other groups, and from rdma_cm. */
constexpr uint64_t BROADCAST_MASK = 0x10083;
constexpr uint64_t IPOIB_MASK = 0x173F7;
constexpr uint64_t RDMA_CM_MASK = 0x130C7;

/* Adds a line of the policy to an object's "decided_by", unless it is nowhere. `why` may be null. */
static void cite(json_t *object, struct place at, const char *why)
{
	if (!json_object_get(object, "decided_by"))
		json_object_set_new(object, "decided_by", json_array());
	if (!at.source)
		return;
	json_t *line = place_json(at);
	json_object_set_new(line, "why", text_json(why));
	json_array_append_new(json_object_get(object, "decided_by"), line);
}

static const char *membership_of(const struct node *node, uint16_t pkey)
{
	uint16_t key = node_key(node, pkey);
	each (other, node->assigned.keys)
		if (key & PKEY_FULL && *other == (pkey & PKEY_BASE))
			return "both";
	return key & PKEY_FULL ? "full" : key ? "limited" : "none";
}

/* Cites the selectors that put a port in a partition, or take it out again. Returns whether there are any. */
static bool cite_selectors(json_t *object, const struct site *site, const struct partition *partition,
			   const struct node *node)
{
	const struct {
		const char *name;
		struct selectors selectors;
	} lists[] = { { "full", partition->full }, { "limited", partition->limited }, { "both", partition->both } };
	struct subject subject = subject_of(site->policy, site->fabric, node);
	bool is_named = false;
	for (size_t i = 0; i < countof(lists); i++) {
		struct reason reason = selectors_explain(site->policy, lists[i].selectors, &subject);
		if (!reason.listed)
			continue;
		is_named = true;
		cite(object, reason.listed->at,
		     label_format("%s is under %s in %s, by %s", subject.name, lists[i].name, partition->name.text,
				  reason.listed->text)
			     .text);
		if (reason.matched && reason.matched != reason.listed)
			cite(object, reason.matched->at, label_format("it matches %s", reason.matched->text).text);
		if (reason.excepted)
			cite(object, reason.excepted->at, "`except` takes it out again");
	}
	return is_named;
}

static void add_partition(json_t *object, const struct policy *policy, uint16_t pkey)
{
	const struct partition *partition = policy_partition(policy, pkey);
	json_object_set_new(object, "partition", text_json(partition ? partition->name.text : nullptr));
	json_object_set_new(object, "pkey", pkey_json(pkey));
}

static void add_link_values(json_t *object, uint8_t mtu, uint8_t rate)
{
	json_object_update_new(object, json_pack("{si sf}", "mtu", mtu_bytes(mtu), "rate", rate_gbps(rate)));
}

static json_t *port_json(const struct port *port)
{
	json_t *object = node_json(port->node);
	json_object_set_new(object, "port", json_integer(port->number));
	return object;
}

static json_t *cable_json(const struct port *port)
{
	json_t *cable = json_pack("{so so ss}", "from", port_json(port), "to", port_json(port->peer), "link",
				  link_label(port->width, port->speed).text);
	add_link_values(cable, port->mtu, port->rate);
	return cable;
}

static bool find_number(const json_t *request, const char *key, uint64_t *value)
{
	*value = number_at(request, key);
	return json_object_get(request, key);
}

/* A P_Key, or the name of a partition. Leaves `pkey` alone if the request has neither. */
static bool find_pkey(const struct site *site, const json_t *request, uint16_t *pkey, struct diags *diags)
{
	const char *name = text_at(request, "partition");
	uint64_t number;
	if (find_number(request, "pkey", &number))
		*pkey = number;
	each (partition, site->policy->partitions) {
		if (strcmp(partition->name.text, name) == 0) {
			*pkey = partition->pkey.value;
			return true;
		}
	}
	if (*name)
		diag_error(diags, (struct place){}, "unknown-partition", "the policy has no partition \"%s\"", name);
	return !*name;
}

/* The partition that a path uses or was asked for; failing that, each that either end is in. */
static void cite_partitions(json_t *result, const struct site *site, const struct path_request *request, uint16_t pkey)
{
	each (partition, site->policy->partitions) {
		uint16_t key = partition->pkey.value;
		if (pkey ? key != (pkey & PKEY_BASE)
			 : !node_key(request->source, key) && !node_key(request->destination, key))
			continue;
		if (pkey)
			cite(result, partition->name.at, label_format("partition %s", partition->name.text).text);
		cite_selectors(result, site, partition, request->source);
		if (request->destination != request->source)
			cite_selectors(result, site, partition, request->destination);
	}
}

static void add_path_values(json_t *result, const struct policy *policy, const struct path *path)
{
	const struct qos_class *class = path->qos.class;
	add_link_values(result, path->mtu, path->rate);
	json_object_update_new(result,
			       json_pack("{si so sI sb}", "sl", path->sl, "class",
					 text_json(class ? class->name.text : nullptr), "packet_life_us",
					 (json_int_t)time_of_code(path->packet_life), "reversible", path->reversible));
	cite(result, path->qos.at,
	     label_format("gives it %s%s", class ? "class " : "its SL", class ? class->name.text : "").text);
	if (class)
		cite(result, class->sl.at, label_format("class %s has SL %u", class->name.text, path->qos.sl).text);
	const struct {
		const struct setting *limit;
		uint8_t value;
		const char *why;
	} limits[] = {
		{ class ? &class->mtu : nullptr, path->mtu, "the class limits its MTU" },
		{ class ? &class->rate : nullptr, path->rate, "the class limits its rate" },
		{ &policy->links.max_mtu, path->mtu, "limits the MTU of its links" },
	};
	for (size_t i = 0; i < countof(limits); i++)
		if (limits[i].limit && limits[i].limit->given && limits[i].limit->value == limits[i].value)
			cite(result, limits[i].limit->at, limits[i].why);
}

static enum exit_status explain_path(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	uint64_t qos_class;
	struct path_request asked = {
		.source = site_find_port(site, text_at(request, "source"), diags),
		.destination = site_find_port(site, text_at(request, "destination"), diags),
		.has_qos_class = find_number(request, "qos_class", &qos_class),
	};
	asked.qos_class = qos_class;
	asked.has_service_id = find_number(request, "service_id", &asked.service_id);
	if (!find_pkey(site, request, &asked.pkey, diags) || !asked.source || !asked.destination)
		return EXIT_TROUBLE;
	asked.has_pkey = asked.pkey;

	const struct port *hops[PATH_HOPS];
	struct path path = path_decide(site->policy, &asked, hops);
	char *reason = path.refusal ? path_reason(site->policy, &asked, &path) : nullptr;
	json_t *cables = json_array();
	for (size_t hop = 0; hop < path.hop_count; hop++)
		json_array_append_new(cables, cable_json(hops[hop]));
	json_object_update_new(result, json_pack("{sb so so so si so s[]}", "granted", !path.refusal, "reason",
						 text_json(reason), "source", node_json(asked.source), "destination",
						 node_json(asked.destination), "hops", path.hop_count, "route", cables,
						 "decided_by"));
	free(reason);
	cite_partitions(result, site, &asked, path.pkey ? path.pkey : asked.pkey);
	if (path.pkey)
		add_partition(result, site->policy, path.pkey);
	if (!path.refusal)
		add_path_values(result, site->policy, &path);
	return path.refusal ? EXIT_NO : EXIT_FINE;
}

static void add_group_values(json_t *object, const struct policy *policy, const struct umad_sa_mcmember_record *record)
{
	struct gid mgid;
	memcpy(&mgid, record->mgid, sizeof mgid);
	json_object_update_new(object,
			       json_pack("{ss ss ss sI}", "mgid", gid_label(mgid).text, "mlid",
					 label_format("0x%04x", be16toh(record->mlid)).text, "qkey",
					 group_value_label(GROUP_QKEY, group_field_get(record, GROUP_QKEY)).text,
					 "packet_life_us",
					 (json_int_t)time_of_code(group_field_get(record, GROUP_PACKET_LIFE))));
	for (enum group_field field = GROUP_SL; field < GROUP_FIELDS; field++)
		json_object_set_new(object, group_field_name(field), json_integer(group_field_get(record, field)));
	add_partition(object, policy, be16toh(record->pkey));
	add_link_values(object, group_field_get(record, GROUP_MTU), group_field_get(record, GROUP_RATE));
}

/* The join that a host would send, knowing the group's values. As in the policy, an IPoIB MGID may lack its P_Key. */
static struct join_request draft_join(const struct site *site, const json_t *request, struct node *port,
				      struct gid mgid, uint16_t pkey)
{
	const struct group *group = mcast_find(site->mcast, mgid);
	pkey = pkey ? pkey : group ? be16toh(group->record.pkey) : mgid_pkey(mgid);
	pkey = pkey ? pkey : port->assigned.first_key;
	if (!group && mgid_is_ipoib(mgid) && !mgid_pkey(mgid))
		memcpy(&mgid.bytes[4], &(uint16_t){ htobe16(pkey | PKEY_FULL) }, sizeof pkey);

	struct join_request join = { port, port, .record = mcast_record_for(site->mcast, mgid, pkey) };
	if (!find_number(request, "mask", &join.mask))
		join.mask = mgid_is_broadcast(mgid) ? BROADCAST_MASK : mgid_is_ipoib(mgid) ? IPOIB_MASK : RDMA_CM_MASK;
	uint64_t state;
	umad_sa_mcm_set_join_state(
		&join.record, find_number(request, "join_state", &state) ? state : UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER);
	memcpy(join.record.portgid, gid_make(site->policy->subnet.prefix.value, port->guid).bytes,
	       sizeof join.record.portgid);
	return join;
}

static enum exit_status explain_join(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct gid mgid;
	uint16_t pkey = 0;
	struct node *port = site_find_port(site, text_at(request, "port"), diags);
	if (!gid_parse(text_at(request, "mgid"), &mgid)) {
		diag_error(diags, (struct place){}, "bad-mgid", "\"%s\" is not an MGID", text_at(request, "mgid"));
		diag_fix(diags, "write it as an IPv6 address, such as ff12:401b:ffff::ffff:ffff");
		return EXIT_TROUBLE;
	}
	if (!find_pkey(site, request, &pkey, diags) || !port)
		return EXIT_TROUBLE;

	struct join_request join = draft_join(site, request, port, mgid, pkey);
	struct join_verdict verdict = mcast_judge(site->mcast, &join);
	memcpy(&mgid, join.record.mgid, sizeof mgid);
	json_object_update_new(result, json_pack("{sb so ss so ss ss sb s[]}", "granted", !verdict.status, "reason",
						 text_json(verdict.status ? verdict.reason : nullptr), "status",
						 label_format("0x%04x", verdict.status << 8).text, "port",
						 node_json(port), "mgid", gid_label(mgid).text, "mask",
						 label_format("0x%llx", (unsigned long long)join.mask).text, "creates",
						 verdict.creates, "decided_by"));
	if (!verdict.status)
		add_group_values(result, site->policy, &verdict.reply);
	for (size_t i = 0; i < countof(verdict.decided_by); i++)
		cite(result, verdict.decided_by[i], nullptr);
	const struct partition *partition = policy_partition(site->policy, be16toh(join.record.pkey));
	if (partition)
		cite_selectors(result, site, partition, port);
	return verdict.status ? EXIT_NO : EXIT_FINE;
}

static json_t *key_index_json(const struct node *node, uint16_t pkey)
{
	const uint16_t *table = node->ports->pkeys;
	for (size_t slot = 0, room = table && pkey ? port_pkey_room(node->ports) : 0; slot < room; slot++)
		if (table[slot] == pkey)
			return json_integer(slot);
	return json_null();
}

/* Those that it is in, and those that name it and yet do not have it. */
static json_t *partitions_json(const struct site *site, const struct node *node)
{
	json_t *all = json_array();
	each (partition, site->policy->partitions) {
		uint16_t pkey = partition->pkey.value;
		json_t *entry = json_pack("{s[]}", "decided_by");
		if (cite_selectors(entry, site, partition, node) || node_key(node, pkey)) {
			add_partition(entry, site->policy, pkey);
			json_object_update_new(entry,
					       json_pack("{ss so si sb}", "membership", membership_of(node, pkey),
							 "index", key_index_json(node, node_key(node, pkey)), "sl",
							 qos_of_partition(site->policy, partition).sl, "tenant",
							 (int)partition->tenant.value));
			json_array_append(all, entry);
		}
		json_decref(entry);
	}
	return all;
}

static json_t *groups_json(const struct site *site, const struct node *node)
{
	json_t *all = json_array();
	for (size_t slot = 0; slot < mcast_slots(site->mcast); slot++) {
		const struct group *group = mcast_at(site->mcast, slot);
		for (size_t i = 0; group && i < group->members.count; i++) {
			if (group->members.at[i].node != node)
				continue;
			json_t *entry = json_pack("{si}", "join_state", group->members.at[i].join_state);
			add_group_values(entry, site->policy, &group->record);
			json_array_append_new(all, entry);
		}
	}
	return all;
}

/* What the plan found wrong with this port: a held name, two tenants, a full table. */
static json_t *findings_json(const struct site *site, const struct node *node)
{
	json_t *all = json_array(), *guid = guid_json(node->guid);
	each (finding, site->plan->findings.all)
		if (strstr(finding->message, json_string_value(guid)))
			json_array_append_new(all, text_json(finding->message));
	json_decref(guid);
	return all;
}

static enum exit_status explain_port(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	const struct node *node = site_find_port(site, text_at(request, "port"), diags);
	if (!node)
		return EXIT_TROUBLE;
	const struct port *port = node->ports;
	json_object_update_new(result,
			       json_pack("{so so sb sb sb so so so so}", "port", node_json(node), "description",
					 text_json(node->description), "name_held", node->assigned.name_held, "drained",
					 node->drained || port->drained || (port->peer && port->peer->drained),
					 "disabled", port->disabled || (port->peer && port->peer->disabled), "cable",
					 port->peer ? cable_json(port) : json_null(), "partitions",
					 partitions_json(site, node), "groups",
					 site->mcast ? groups_json(site, node) : json_array(), "findings",
					 findings_json(site, node)));
	return EXIT_FINE;
}

const struct report explain_path_report = { .name = "explain path", .build = explain_path, .needs_routes = true };
const struct report explain_join_report = { .name = "explain join", .build = explain_join };
const struct report explain_port_report = { .name = "explain port", .build = explain_port, .on_standby = true };
