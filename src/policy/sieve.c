#include "policy/sieve.h"

#include "base/bits.h"
#include "wire/mgid.h"

constexpr size_t FEW_COMBINATIONS = 16;
constexpr size_t NODES_IN_ALL = 1 << 20; /* past this, each rule gets one, which only makes searches slower */
constexpr struct range OPEN = { 0, UINT64_MAX };

/* The root of a run of nodes is in its middle. `span` and `least` take in all of that run. */
struct sieve_node {
	struct range span[SIDES];
	uint32_t rule, least;
};

struct ranges ranges_merged(struct ranges ranges)
{
	size_t count = 0;
	put_in_order(ranges, compare_guids);
	each (range, ranges) {
		if (count && range->first - (range->first > 0) <= ranges.at[count - 1].last)
			ranges.at[count - 1].last = MAX(ranges.at[count - 1].last, range->last);
		else
			ranges.at[count++] = *range;
	}
	return (struct ranges){ ranges.at, count };
}

static struct range span_of(struct ranges side)
{
	return side.count ? (struct range){ side.at->first, side.at[side.count - 1].last } : OPEN;
}

static int by_side(const void *left, const void *right, void *first)
{
	const struct sieve_node *a = left, *b = right;
	int order = 0;
	for (size_t i = 0, side = *(size_t *)first; i < SIDES && !order; i++, side = (side + 1) % SIDES)
		order = compare_numbers(a->span[side].first, b->span[side].first)
				?: compare_numbers(a->span[side].last, b->span[side].last);
	return order;
}

static bool differ_on(const struct sieve_node *nodes, size_t count, size_t side)
{
	for (size_t i = 1; i < count; i++)
		if (memcmp(&nodes[i].span[side], &nodes->span[side], sizeof(struct range)) != 0)
			return true;
	return false;
}

/* Halves the nodes by the next side on which they differ, and widens their parent to take them in. */
static void arrange(struct sieve_node *nodes, size_t count, size_t sorted_by, struct sieve_node *parent)
{
	if (!count)
		return;
	size_t side = (sorted_by + 1) % SIDES, half = count / 2;
	for (size_t tried = 1; tried < SIDES && !differ_on(nodes, count, side); tried++)
		side = (side + 1) % SIDES;
	if (side != sorted_by)
		qsort_r(nodes, count, sizeof *nodes, by_side, &side);
	struct sieve_node *root = &nodes[half];
	arrange(nodes, half, side, root);
	arrange(root + 1, count - half - 1, side, root);
	parent->least = MIN(parent->least, root->least);
	for (side = 0; side < SIDES; side++)
		parent->span[side] = (struct range){ MIN(parent->span[side].first, root->span[side].first),
						     MAX(parent->span[side].last, root->span[side].last) };
}

/* A rule gets a node for each range of its longest side, and of others while that makes few. Returns how many. */
static size_t divide(const struct ranges sides[SIDES], bool has_room, size_t ways[SIDES])
{
	size_t longest = 0, all = 1;
	for (size_t side = 1; side < SIDES; side++)
		longest = sides[side].count > sides[longest].count ? side : longest;
	for (size_t i = 0, side = longest; i < SIDES; i++, side = (side + 1) % SIDES) {
		bool apart = has_room && sides[side].count && (!i || all * sides[side].count <= FEW_COMBINATIONS);
		all *= ways[side] = apart ? sides[side].count : 1;
	}
	return all;
}

const struct sieve *sieve_build(struct arena *arena, const struct scope *scopes, size_t count)
{
	scoped vec(struct sieve_node) nodes = {};
	for (uint32_t rule = 0; rule < count; rule++) {
		const struct ranges *sides = scopes[rule].sides;
		size_t ways[SIDES], all = divide(sides, nodes.count < NODES_IN_ALL, ways);
		for (size_t way = 0; way < all && !scopes[rule].left_out; way++) {
			struct sieve_node node = { .rule = rule, .least = rule };
			for (size_t side = 0, rest = way; side < SIDES; rest /= ways[side++])
				node.span[side] =
					ways[side] > 1 ? sides[side].at[rest % ways[side]] : span_of(sides[side]);
			vec_push(&nodes, node);
		}
	}
	arrange(nodes.at, nodes.count, SIDES, &(struct sieve_node){});
	struct sieve sieve = { scopes,
			       count,
			       { arena_copy(arena, nodes.at, nodes.count, sizeof *nodes.at), nodes.count } };
	return arena_copy(arena, &sieve, 1, sizeof sieve);
}

struct search {
	const struct scope *scopes, *asked;
	const uint64_t *const *among;
	size_t first; /* of those found so far */
};

static bool covers(struct ranges wide, struct ranges narrow)
{
	each (inner, narrow) {
		size_t place = first_where(outer, wide, outer->last >= inner->last);
		if (place == wide.count || wide.at[place].first > inner->first)
			return false;
	}
	return narrow.count;
}

static bool rule_holds(const struct search *search, size_t rule)
{
	for (size_t side = 0; side < SIDES; side++) {
		struct ranges own = search->scopes[rule].sides[side];
		const uint64_t *set = search->among[side];
		if (own.count && !(set ? bit_test(set, own.at->first) : covers(own, search->asked->sides[side])))
			return false;
	}
	return true;
}

/* A rule that holds all that is asked has a node that spans the first range of each side. */
static bool may_hold(const struct search *search, const struct sieve_node *node)
{
	for (size_t side = 0; side < SIDES; side++) {
		struct range span = node->span[side];
		struct range asked = search->asked->sides[side].count ? *search->asked->sides[side].at : OPEN;
		const uint64_t *set = search->among[side];
		if ((span.first > asked.first || span.last < asked.last) &&
		    !(set && bit_next(set, span.first, span.last + 1) <= span.last))
			return false;
	}
	return true;
}

static void descend(struct search *search, const struct sieve_node *nodes, size_t count)
{
	size_t before = count / 2, after = count - before - 1;
	if (!count || nodes[before].least >= search->first || !may_hold(search, &nodes[before]))
		return;
	const struct sieve_node *root = &nodes[before];
	if (root->rule < search->first && rule_holds(search, root->rule))
		search->first = root->rule;
	/* The half with the earlier rule goes first, since a match there may spare the other. */
	bool backwards = after && root[1 + after / 2].least < nodes[before / 2].least;
	descend(search, backwards ? root + 1 : nodes, backwards ? after : before);
	descend(search, backwards ? nodes : root + 1, backwards ? before : after);
}

size_t sieve_first(const struct sieve *sieve, const struct scope *asked, const uint64_t *const among[SIDES])
{
	static const uint64_t *const none[SIDES];
	struct search search = { sieve->scopes, asked, among ?: none, sieve->count };
	descend(&search, sieve->nodes.at, sieve->nodes.count);
	return search.first;
}

/* `room` takes the ranges. The P_Key in an MGID is a piece of its own, and its membership bit does not count. */
static struct scope prefix_scope(struct gid mgid, unsigned bits, uint16_t pkey, struct range room[SIDES])
{
	static const struct {
		unsigned start, end;
	} pieces[SIDES] = { [1] = { 0, 32 }, { 32, 48 }, { 48, 64 }, { 64, 128 } };
	mgid = mgid_pkey(mgid) ? mgid_with_pkey(mgid, mgid_pkey(mgid)) : mgid;
	room[SIDE_PKEY] = (struct range){ pkey, pkey };
	struct scope scope = { .sides[SIDE_PKEY] = { room, pkey != 0 } };
	for (size_t side = 1; side < SIDES && pieces[side].start < bits; side++) {
		unsigned start = pieces[side].start, end = pieces[side].end;
		uint64_t value = (start < 64 ? gid_prefix(mgid) : gid_guid(mgid)) << start % 64 >> (64 - (end - start));
		room[side] = (struct range){ value, value | ((1ULL << (end - MIN(end, bits))) - 1) };
		/* As in a group's entry, an IPoIB prefix may leave the P_Key out. */
		bool is_open = start == 32 && mgid_is_ipoib(mgid) && !mgid_pkey(mgid);
		scope.sides[side] = (struct ranges){ &room[side], !is_open };
	}
	return scope;
}

const struct multicast_rule *policy_multicast_rule(const struct policy *policy, struct gid mgid, uint16_t pkey)
{
	struct range room[SIDES];
	struct scope asked = prefix_scope(mgid, 128, pkey & PKEY_BASE, room);
	size_t first = sieve_first(policy->multicast.sieve, &asked, nullptr);
	return first < policy->multicast.rules.count ? &policy->multicast.rules.at[first] : nullptr;
}

static struct ranges merged_copy(struct arena *arena, struct ranges ranges)
{
	ranges.at = ranges.count ? arena_copy(arena, ranges.at, ranges.count, sizeof *ranges.at) : nullptr;
	return ranges_merged(ranges);
}

static struct scope qos_scope(struct policy *policy, size_t index)
{
	const struct qos_rule *rule = &policy->qos.rules.at[index];
	struct arena *arena = &policy->arena;
	struct scope scope = { .sides = { merged_copy(arena, rule->pkey), merged_copy(arena, rule->service_id),
					  merged_copy(arena, rule->qos_class) } };
	if (rule->partitions.count) {
		struct ranges named = { arena_alloc(arena, rule->partitions.count, sizeof *named.at), 0 };
		each (partition, rule->partitions) {
			struct range pkey = { (*partition)->pkey.value, (*partition)->pkey.value };
			if (!rule->pkey.count || covers(scope.sides[SIDE_PKEY], (struct ranges){ &pkey, 1 }))
				named.at[named.count++] = pkey;
		}
		scope.sides[SIDE_PKEY] = ranges_merged(named);
		scope.left_out = !named.count;
	}
	for (enum side end = SIDE_SOURCE; end < SIDES; end++) {
		struct range bit = { qos_end_bit(policy, index, end), qos_end_bit(policy, index, end) };
		bool given = end == SIDE_SOURCE ? rule->has_source : rule->has_destination;
		scope.sides[end] = merged_copy(arena, (struct ranges){ &bit, given });
	}
	return scope;
}

void policy_sift(struct policy *policy)
{
	struct arena *arena = &policy->arena;
	struct scope *scopes = arena_alloc(arena, policy->qos.rules.count, sizeof *scopes);
	for (size_t i = 0; i < policy->qos.rules.count; i++)
		scopes[i] = qos_scope(policy, i);
	policy->qos.sieve = sieve_build(arena, scopes, policy->qos.rules.count);

	scopes = arena_alloc(arena, policy->multicast.rules.count, sizeof *scopes);
	each (rule, policy->multicast.rules)
		scopes[rule - policy->multicast.rules.at] =
			prefix_scope(rule->mgid, rule->mgid_bits, rule->partition ? rule->partition->pkey.value : 0,
				     arena_alloc(arena, SIDES, sizeof(struct range)));
	policy->multicast.sieve = sieve_build(arena, scopes, policy->multicast.rules.count);
}
