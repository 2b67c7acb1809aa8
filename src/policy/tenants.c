/*
 * The rules of tenants, as far as the policy alone can break them. Only what is certain is reported: whether a GUID
 * and a host name are one port shows on a fabric, where the plan applies the same rules.
 */
#include "base/digest.h"
#include "policy/loader.h"

#include <inttypes.h>

/* Lists can be made to share groups without end. Past this many steps, the rest is left to the plan. */
constexpr size_t WORK_LIMIT = 2 * POLICY_MAX_VALUES;

/* Selectors can be compared only within one space. Each switch's ports are a space too, named by a hash. */
enum : uint64_t { SPACE_KINDS, SPACE_SM, SPACE_GUIDS, SPACE_HOSTS, SPACE_PATTERNS };

/* Ports that a selector certainly names. */
struct span {
	uint64_t space, first, last;
	const struct selector *selector;
	const char *host;
	const struct partition *tenant;
};
typedef vec(struct span) spans;

/* Up to two tenants that a list has ports of, and the selectors that bring them in. */
struct contact {
	const struct partition *tenants[2];
	const struct selector *through[2];
	bool known;
};

struct analysis {
	struct loader *loader;
	spans claims; /* of all tenants, in order, and without overlaps once they are reported */
	struct contact *groups, everyone;
	size_t work;
};

static uint64_t hash(const char *text)
{
	return digest_bytes(0, text, strlen(text));
}

static int by_start(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	int order = compare_numbers(a->space, b->space) ?: compare_numbers(a->first, b->first);
	return order ?: compare_numbers((uintptr_t)a->tenant, (uintptr_t)b->tenant);
}

/* The first of some ordered spans without overlaps that does not end before `span` starts. */
static size_t first_reaching(const spans *ordered, const struct span *span)
{
	return first_where(other, *ordered,
			   other->space == span->space ? other->last >= span->first : other->space > span->space);
}

static bool overlap(const struct span *a, const struct span *b)
{
	return a->space == b->space && a->first <= b->last && b->first <= a->last;
}

static bool names_every_host(const struct span *span)
{
	return span->space == SPACE_KINDS && span->first <= SELECT_HOSTS && span->last >= SELECT_HOSTS;
}

static void report_overlap(struct analysis *analysis, const struct span *a, const struct span *b)
{
	if (a->tenant == b->tenant)
		return;
	if (a->tenant > b->tenant) {
		report_overlap(analysis, b, a);
		return;
	}
	const struct span *narrow = names_every_host(b) ? a : b;
	struct label what =
		narrow->space == SPACE_GUIDS
			? label_format("0x%016" PRIx64, MAX(narrow->first, a->space == b->space ? a->first : 0))
			: label_format("%s", narrow->host ?: narrow->selector->text);
	struct diags *diags = analysis->loader->diags;
	diag_error(diags, b->selector->at, "tenant-overlap", "%s is in two tenants, \"%s\" and \"%s\" (%s)", what.text,
		   b->tenant->name.text, a->tenant->name.text, place_label(a->selector->at).text);
	diag_fix(diags, "take it out of one; shared storage belongs in a partition where tenants are limited members");
}

/* Orders spans and cuts each to what no earlier one covers. A cut between two tenants' spans is reported. */
static void separate(struct analysis *analysis, spans *all)
{
	put_in_order(*all, by_start);
	size_t count = 0;
	each (span, *all) {
		const struct span *before = count ? &all->at[count - 1] : nullptr;
		if (before && before->space == span->space && before->last >= span->first) {
			report_overlap(analysis, before, span);
			if (before->last >= span->last)
				continue;
			span->first = before->last + 1;
		}
		all->at[count++] = *span;
	}
	all->count = count;
}

static bool collect(struct analysis *analysis, struct selectors list, spans *out);

static void add_span(spans *out, const struct selector *selector, uint64_t space, uint64_t first, uint64_t last)
{
	vec_push(out, (struct span){ .space = space, .first = first, .last = last, .selector = selector });
}

/* These return whether `out` got all that the selectors name. */
static bool collect_one(struct analysis *analysis, const struct selector *selector, spans *out)
{
	if (++analysis->work > WORK_LIMIT)
		return false;
	size_t before = out->count;
	bool whole = true;
	switch (selector->kind) {
	case SELECT_GROUPS:
		each (group, selector->groups)
			whole &= ++analysis->work <= WORK_LIMIT && collect(analysis, (*group)->members, out);
		return whole;
	case SELECT_HOST_LIST:
		each (host, selector->hosts)
			vec_push(out, (struct span){ SPACE_HOSTS, hash(*host), hash(*host), selector, *host, nullptr });
		break;
	case SELECT_CABLED:
		uint64_t space =
			selector->cabled->name ? hash(pattern_text(selector->cabled->name)) : ~selector->cabled->guid;
		each (ports, selector->cabled->ports)
			add_span(out, selector, space, ports->first, ports->last);
		if (!selector->cabled->ports.count)
			add_span(out, selector, space, 0, UINT8_MAX);
		break;
	case SELECT_NAME:
		uint64_t name = hash(selector->name ? pattern_text(selector->name) : selector->text);
		add_span(out, selector, SPACE_PATTERNS, name, name);
		break;
	case SELECT_GUIDS:
		add_span(out, selector, SPACE_GUIDS, selector->guids.first, selector->guids.last);
		break;
	case SELECT_ALL:
		add_span(out, selector, SPACE_KINDS, SELECT_HOSTS, SELECT_AGGREGATION_NODES);
		break;
	case SELECT_EXCEPT:
		break;
	default:
		add_span(out, selector, selector->kind == SELECT_SM ? SPACE_SM : SPACE_KINDS, selector->kind,
			 selector->kind);
	}
	analysis->work += out->count - before;
	return true;
}

/* A span stays certain only if every exception is in its space, and two patterns may match one name. */
static bool subtract(struct analysis *analysis, struct span span, const spans *holes, spans *out)
{
	if (span.space != holes->at[0].space || span.space != holes->at[holes->count - 1].space ||
	    span.space == SPACE_PATTERNS)
		return false;
	for (size_t i = first_reaching(holes, &span); i < holes->count && overlap(&span, &holes->at[i]); i++) {
		const struct span *hole = &holes->at[i];
		if (++analysis->work > WORK_LIMIT)
			return false;
		if (hole->first > span.first) {
			vec_push(out, span);
			out->at[out->count - 1].last = hole->first - 1;
		}
		if (hole->last >= span.last)
			return true;
		span.first = hole->last + 1;
	}
	vec_push(out, span);
	return true;
}

static bool collect(struct analysis *analysis, struct selectors list, spans *out)
{
	scoped spans members = {}, holes = {};
	bool whole = true, holes_known = true;
	each (selector, list) {
		whole &= collect_one(analysis, selector, &members);
		if (selector->kind == SELECT_EXCEPT)
			holes_known &= collect(analysis, selector->except, &holes);
	}
	separate(analysis, &holes);
	each (span, members) {
		if (holes_known && holes.count)
			whole &= subtract(analysis, *span, &holes, out);
		else if (holes_known)
			vec_push(out, *span);
	}
	return whole && holes_known;
}

static void add_contact(struct contact *contact, const struct partition *tenant, const struct selector *through)
{
	size_t slot = contact->tenants[0] != nullptr;
	if (tenant && tenant != contact->tenants[0] && !contact->tenants[slot]) {
		contact->tenants[slot] = tenant;
		contact->through[slot] = through;
	}
}

static void add_contacts(struct contact *contact, struct contact more, const struct selector *through)
{
	for (size_t i = 0; i < countof(more.tenants); i++)
		add_contact(contact, more.tenants[i], through ?: more.through[i]);
}

static void gather_claims(struct analysis *analysis)
{
	spans *claims = &analysis->claims;
	each (partition, analysis->loader->policy->partitions) {
		size_t first = claims->count;
		if (!partition->tenant.value || partition->pkey.value == PKEY_DEFAULT)
			continue;
		collect(analysis, partition->full, claims);
		collect(analysis, partition->limited, claims);
		collect(analysis, partition->both, claims);
		for (; first < claims->count; first++) {
			claims->at[first].tenant = partition;
			add_contact(&analysis->everyone, partition, nullptr);
		}
	}
	separate(analysis, claims);
	if (!claims->count || !names_every_host(claims->at))
		return;
	each (claim, *claims)
		if (claim->space > SPACE_SM)
			report_overlap(analysis, claims->at, claim);
}

static struct contact contact_of(struct analysis *analysis, struct selectors list)
{
	struct contact contact = { .known = true };
	scoped spans members = {};
	bool has_exceptions = false;
	each (selector, list)
		has_exceptions |= selector->kind == SELECT_EXCEPT;
	if (has_exceptions)
		collect(analysis, list, &members);
	each (selector, has_exceptions ? (struct selectors){} : list) {
		if (selector->kind != SELECT_GROUPS) {
			collect_one(analysis, selector, &members);
			continue;
		}
		for (size_t i = 0; i < selector->groups.count && !contact.tenants[1]; i++) {
			const struct port_group *group = selector->groups.at[i];
			struct contact *inner = &analysis->groups[group - analysis->loader->policy->port_groups.at];
			if (!inner->known)
				*inner = contact_of(analysis, group->members);
			add_contacts(&contact, *inner, selector);
		}
	}
	const spans *claims = &analysis->claims;
	each (span, members) {
		if (names_every_host(span))
			add_contacts(&contact, analysis->everyone, span->selector);
		for (size_t i = first_reaching(claims, span);
		     i < claims->count && overlap(span, &claims->at[i]) && !contact.tenants[1]; i++)
			add_contact(&contact, claims->at[i].tenant, span->selector);
	}
	return contact;
}

/* A full member reaches every other member, and every port is a member of the default partition. */
static void check_bridge(struct analysis *analysis, const struct partition *partition)
{
	struct contact contact = contact_of(analysis, partition->full);
	add_contacts(&contact, contact_of(analysis, partition->both), nullptr);
	if (!contact.tenants[0])
		return;
	add_contacts(&contact,
		     partition->pkey.value == PKEY_DEFAULT ? analysis->everyone
							   : contact_of(analysis, partition->limited),
		     nullptr);
	if (!contact.tenants[1])
		return;
	struct diags *diags = analysis->loader->diags;
	struct place at = contact.through[0]->at.source ? contact.through[0]->at : contact.tenants[0]->name.at;
	diag_error(diags, at, "tenant-bridge", "partition \"%s\" lets tenants \"%s\" and \"%s\" reach each other",
		   partition->name.text, contact.tenants[0]->name.text, contact.tenants[1]->name.text);
	diag_fix(diags, "make tenants' ports limited members of it%s",
		 partition->pkey.value == PKEY_DEFAULT
			 ? ", with full: [sm] and limited: [all], and keep the SM out of tenants"
			 : "");
}

static void check_tenant(struct loader *loader, const struct partition *tenant)
{
	if (tenant->pkey.value == PKEY_DEFAULT) {
		diag_error(loader->diags, tenant->tenant.at, "tenant-default",
			   "the default partition cannot be a tenant, since every port is in it");
		diag_fix(loader->diags, "give the tenant a P_Key of its own");
	}
	if (tenant->index0.given && !tenant->index0.value) {
		diag_error(loader->diags, tenant->index0.at, "tenant-index0", "a tenant's key always takes index 0");
		diag_fix(loader->diags, "remove index0, or tenant");
	}
}

void check_tenants(struct loader *loader)
{
	const struct policy *policy = loader->policy;
	const struct partition *first = nullptr;
	each (partition, policy->partitions) {
		if (partition->tenant.value) {
			first = first ?: partition;
			check_tenant(loader, partition);
		}
	}
	if (!(loader->policy->has_tenants = first))
		return;
	if (!policy->sm.secret_file.text) {
		diag_error(
			loader->diags, first->tenant.at, "tenant-secret",
			"tenant \"%s\" needs sm.secret_file: without M_Key, root on any host can rewrite its switch port",
			first->name.text);
		diag_fix(loader->diags, "add sm: {secret_file: /etc/policysm/secret}, and make the file with "
					"(umask 077; head -c 32 /dev/urandom | base64 > /etc/policysm/secret)");
	}
	struct analysis analysis = { .loader = loader };
	analysis.groups = arena_alloc(&loader->scratch, policy->port_groups.count, sizeof *analysis.groups);
	gather_claims(&analysis);
	each (partition, policy->partitions)
		if (!partition->tenant.value && analysis.everyone.tenants[1])
			check_bridge(&analysis, partition);
	vec_free(&analysis.claims);
}
