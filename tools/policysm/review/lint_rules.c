/* Rules that can never match: an earlier one takes all that they would, or no path is of their kind. */
#include "base/bits.h"
#include "base/digest.h"
#include "policy/sieve.h"
#include "policysm/review/lint.h"

static void warn_hidden(struct place rule, struct place earlier, const char *how, struct diags *diags)
{
	diag_warning(diags, rule, "rule-never-matches",
		     "this rule can never match%s: the one at %s:%u takes all that it would", how, earlier.source->name,
		     earlier.line);
	diag_fix(diags, "the first match wins, so put the narrower rule first");
}

/* Each selector becomes a number, so that one list covers another if it has all its words, or `all`. */
static struct ranges words_of(struct arena *arena, struct selectors selectors, bool *has_exceptions)
{
	struct ranges words = { arena_alloc(arena, selectors.count, sizeof *words.at), 0 };
	bool has_all = false;
	each (selector, selectors) {
		has_all |= selector->kind == SELECT_ALL;
		*has_exceptions |= selector->kind == SELECT_EXCEPT;
		if (selector->kind == SELECT_EXCEPT)
			continue;
		size_t length = strlen(selector->text);
		bool is_cut = length == sizeof(struct label) - 1; /* so it may only seem to be like another */
		uint64_t word = digest_bytes(digest_add(0, is_cut ? (uintptr_t)selector : selector->kind),
					     selector->text, length);
		words.at[words.count++] = (struct range){ word, word };
	}
	return has_all ? (struct ranges){} : ranges_merged(words);
}

/* The places in the policy of the partitions that have these P_Keys. */
static struct ranges partitions_of(struct arena *arena, const struct policy *policy, struct ranges pkeys)
{
	pkeys = pkeys.count ? pkeys : (struct ranges){ &(struct range){ 0, PKEY_BASE }, 1 };
	struct ranges places = { arena_alloc(arena, pkeys.count, sizeof *places.at), 0 };
	each (range, pkeys) {
		size_t first = first_where(partition, policy->partitions, partition->pkey.value >= range->first);
		size_t end = first_where(partition, policy->partitions, partition->pkey.value > range->last);
		if (first < end)
			places.at[places.count++] = (struct range){ first, end - 1 };
	}
	return ranges_merged(places);
}

/* The QoS rules, as far as their words tell. One with no partition has none on that side, and is left out. */
static struct scope *scopes_as_written(struct arena *arena, const struct policy *policy)
{
	struct scope *scopes = arena_copy(arena, policy->qos.sieve->scopes, policy->qos.rules.count, sizeof *scopes);
	each (rule, policy->qos.rules) {
		struct scope *scope = &scopes[rule - policy->qos.rules.at];
		if (!scope->left_out)
			scope->sides[SIDE_PKEY] = partitions_of(arena, policy, scope->sides[SIDE_PKEY]);
		scope->left_out = !scope->sides[SIDE_PKEY].count || (rule->has_source && !rule->source.count) ||
				  (rule->has_destination && !rule->destination.count);
		scope->sides[SIDE_SOURCE] = words_of(arena, rule->source, &scope->left_out);
		scope->sides[SIDE_DESTINATION] = words_of(arena, rule->destination, &scope->left_out);
	}
	return scopes;
}

static bool has_ends(const struct qos_rule *rule)
{
	return rule->has_source || rule->has_destination;
}

/* Returns whether it is hidden. A rule for whole partitions still gives their groups an SL, since those have no ends.
 */
static bool lint_hidden(const struct policy *policy, const struct sieve *sieve, size_t index, const char *where,
			struct diags *diags)
{
	size_t first = sieve_first(sieve, &sieve->scopes[index], nullptr);
	if (first >= index)
		return false;
	const struct qos_rule *rule = &policy->qos.rules.at[index], *earlier = &policy->qos.rules.at[first];
	bool for_groups = has_ends(earlier) && !has_ends(rule) && !rule->service_id.count && !rule->qos_class.count;
	if (diags)
		warn_hidden(rule->at, earlier->at,
			    label_format("%s%s", for_groups ? " a path between ports" : "", where).text, diags);
	return true;
}

void lint_rules(const struct policy *policy, struct diags *diags)
{
	for (size_t i = 0; i < policy->multicast.rules.count; i++) {
		size_t first = sieve_first(policy->multicast.sieve, &policy->multicast.sieve->scopes[i], nullptr);
		if (first < i)
			warn_hidden(policy->multicast.rules.at[i].at, policy->multicast.rules.at[first].at, "", diags);
	}
	struct arena arena = {};
	const struct sieve *sieve = sieve_build(&arena, scopes_as_written(&arena, policy), policy->qos.rules.count);
	for (size_t i = 0; i < sieve->count; i++) {
		const struct qos_rule *rule = &policy->qos.rules.at[i];
		if (sieve->scopes[i].sides[SIDE_PKEY].count) {
			lint_hidden(policy, sieve, i, "", diags);
			continue;
		}
		diag_warning(diags, rule->at, "rule-never-matches", "this rule can never match: %s has such a pkey",
			     rule->partitions.count ? "none of its partitions" : "no partition");
		diag_fix(diags, "name the partition instead, under match");
	}
	arena_free(&arena);
}

/* The same with the ports that each end selects. They are numbered role by role, which makes for long ranges. */
static struct scope *scopes_on_fabric(struct arena *arena, const struct site *site, const bool *possible)
{
	size_t count = site->policy->qos.rules.count, ports = 0;
	scoped vec(struct range) *ends = xcalloc(2 * count, sizeof *ends);
	for (enum node_role role = 0; role < NODE_ROLES; role++) {
		each_node (node, site->fabric) {
			if (node_role(node) != role)
				continue;
			each_bit (bit, node->assigned.qos_ends, node->assigned.qos_ends ? 2 * count : 0) {
				if (!ends[bit].count || ends[bit].at[ends[bit].count - 1].last + 1 < ports)
					vec_push(&ends[bit], (struct range){ ports, ports });
				ends[bit].at[ends[bit].count - 1].last = ports;
			}
			ports++;
		}
	}
	struct scope *scopes = scopes_as_written(arena, site->policy);
	for (size_t i = 0; i < count; i++) {
		scopes[i].left_out = !possible[i] || !scopes[i].sides[SIDE_PKEY].count;
		for (enum side end = SIDE_SOURCE; end < SIDES; end++) {
			auto own = &ends[qos_end_bit(site->policy, i, end)];
			bool is_all = own->count && own->at->last - own->at->first + 1 == ports;
			scopes[i].sides[end] = (struct ranges){ arena_copy(arena, own->at, own->count, sizeof *own->at),
								is_all ? 0 : own->count };
			vec_free(own);
		}
	}
	return scopes;
}

static void add_ends(uint64_t *set, size_t words, struct node_list nodes)
{
	each (node, nodes)
		for (size_t i = 0; (*node)->assigned.qos_ends && i < words; i++)
			set[i] |= (*node)->assigned.qos_ends[i];
}

/* Marks the rules that have a source and a destination in this partition, one of them a full member. */
static void mark_possible(const struct policy *policy, uint16_t pkey, const struct members *members, bool *possible)
{
	size_t count = policy->qos.rules.count, words = BIT_WORDS(2 * count);
	scoped uint64_t *full = xcalloc(words, sizeof *full), *any = xcalloc(words, sizeof *any);
	add_ends(full, words, members->full);
	memcpy(any, full, words * sizeof *any);
	add_ends(any, words, members->limited);
	each_bit (bit, any, 2 * count) {
		size_t i = bit < count ? bit : bit - count, destination = qos_end_bit(policy, i, SIDE_DESTINATION);
		const struct scope *scope = &policy->qos.sieve->scopes[i];
		if (possible[i] || scope->left_out ||
		    (scope->sides[SIDE_PKEY].count && !ranges_contain(scope->sides[SIDE_PKEY], pkey)))
			continue;
		possible[i] = !scope->sides[SIDE_SOURCE].count || !scope->sides[SIDE_DESTINATION].count ||
			      (bit_test(any, i) && bit_test(any, destination) && bit_test(full, bit));
	}
}

static bool names_sm(struct selectors selectors)
{
	bool any = false;
	each (selector, selectors)
		any |= selector->kind == SELECT_SM;
	return any;
}

void lint_rules_on_site(const struct site *site, const struct members *members, struct diags *diags)
{
	const struct policy *policy = site->policy;
	size_t count = policy->qos.rules.count;
	if (!count)
		return;
	struct arena arena = {};
	bool *possible = arena_alloc(&arena, count, sizeof *possible);
	for (size_t i = 0; i < count; i++)
		possible[i] = !has_ends(&policy->qos.rules.at[i]);
	for (size_t i = 0; i < policy->partitions.count; i++)
		if (members[i].full.count)
			mark_possible(policy, policy->partitions.at[i].pkey.value, &members[i], possible);
	const struct sieve *written = sieve_build(&arena, scopes_as_written(&arena, policy), count);
	const struct sieve *selected = sieve_build(&arena, scopes_on_fabric(&arena, site, possible), count);
	for (size_t i = 0; i < count; i++) {
		const struct qos_rule *rule = &policy->qos.rules.at[i];
		if (!policy->sm.peers.count && (names_sm(rule->source) || names_sm(rule->destination)))
			continue;
		if (!possible[i]) {
			diag_warning(
				diags, rule->at, "rule-never-matches",
				"this rule can never match on this fabric: its sources and destinations have no path in its partitions");
			diag_fix(diags, "both ends must be members of one partition, and one of them a full member");
		} else if (!selected->scopes[i].left_out && !lint_hidden(policy, written, i, "", nullptr)) {
			lint_hidden(policy, selected, i, " on this fabric", diags);
		}
	}
	arena_free(&arena);
}
