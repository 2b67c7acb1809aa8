/* The index of rules, held against trying each in turn. */
#include "policy/sieve.h"
#include "base/bits.h"
#include "support/policies.h"
#include "support/shapes.h"

#include <setjmp.h>

#include <cmocka.h>

constexpr unsigned NUMBERS = 64; /* on a side, so that a word can stand for one */

struct drawn {
	struct range room[SIDES][12];
	uint64_t words[SIDES]; /* 0 where it is open */
};

static struct scope draw(uint64_t *seed, struct drawn *drawn, unsigned most, unsigned longest)
{
	struct scope scope = { .left_out = !shape_random(seed, 10) };
	for (size_t side = 0; side < SIDES; side++) {
		size_t count = shape_random(seed, 4) ? 1 + shape_random(seed, side == SIDE_SOURCE ? 1 : most) : 0;
		for (size_t i = 0; i < count; i++) {
			unsigned first = shape_random(seed, NUMBERS);
			unsigned last = first + shape_random(seed, side == SIDE_SOURCE ? 1 : longest);
			drawn->room[side][i] = (struct range){ first, MIN(last, NUMBERS - 1) };
			while (first <= drawn->room[side][i].last)
				bit_set(&drawn->words[side], first++);
		}
		scope.sides[side] = ranges_merged((struct ranges){ drawn->room[side], count });
	}
	return scope;
}

static bool holds(const struct drawn *rule, const struct drawn *asked, uint64_t sources)
{
	for (size_t side = 0; side < SIDES; side++) {
		uint64_t own = rule->words[side], wanted = asked->words[side];
		if (own && !(side == SIDE_SOURCE && sources ? own & sources : wanted && !(wanted & ~own)))
			return false;
	}
	return true;
}

static void finds_what_trying_each_rule_finds(void **)
{
	size_t found = 0, missed = 0;
	for (uint64_t round = 0, seed = 1; round < 100; round++) {
		struct arena arena = {};
		size_t count = round * round / 20;
		struct drawn *rules = arena_alloc(&arena, count, sizeof *rules);
		struct scope *scopes = arena_alloc(&arena, count, sizeof *scopes);
		for (size_t i = 0; i < count; i++)
			scopes[i] = draw(&seed, &rules[i], 1 + round % 12, 1 + round % 17);
		const struct sieve *sieve = sieve_build(&arena, scopes, count);
		for (unsigned question = 0; question < 300; question++) {
			struct drawn asked = {};
			struct scope scope = draw(&seed, &asked, 1 + question % 2, 1 + question % 3);
			uint64_t sources = question % 5 ? 0 : 1ULL << shape_random(&seed, NUMBERS) | 0x100'0010;
			size_t first = 0;
			while (first < count && (scopes[first].left_out || !holds(&rules[first], &asked, sources)))
				first++;
			const uint64_t *among[SIDES] = { [SIDE_SOURCE] = sources ? &sources : nullptr };
			assert_int_equal(sieve_first(sieve, &scope, among), first);
			found += first < count;
			missed += first == count;
		}
		arena_free(&arena);
	}
	assert_true(found > 5000 && missed > 5000);
}

static void matches_prefixes(void **)
{
	static const struct {
		const char *prefix, *mgid;
		bool matches;
	} cases[] = {
		{ "ff12:401b:7fff::/48", "ff12:401b:7fff::fb", true },
		{ "ff12:401b:7fff::/48", "ff12:401b:ffff::fb", true },
		{ "ff12:401b:ffff::fb", "ff12:401b:7fff::fb", true },
		{ "ff12:401b:7f00::/40", "ff12:401b:ffff::fb", true },
		{ "ff12:401b:7e00::/40", "ff12:401b:ffff::fb", false },
		{ "ff12:4001:7fff::/48", "ff12:4001:ffff::fb", true },
		{ "ff12:401b:7fff::/48", "ff12:401b:8010::fb", false },
		{ "ff12:401b::fb", "ff12:401b:8010::fb", true },
		{ "ff12:401b::fb", "ff12:401b:8010::fa", false },
		{ "ff15:1:7fff::/48", "ff15:1:ffff::", false },
		{ "ff15::/48", "ff15:0:1::", false },
		{ "ff10::/12", "ff1e::1", true },
		{ "ff10::/12", "ff0e::1", false },
		{ "ff15:0:0:10::/63", "ff15:0:0:11::1", true },
		{ "ff15:0:0:10::/64", "ff15:0:0:11::1", false },
		{ "ff15::/65", "ff15::7fff:ffff:ffff:ffff", true },
		{ "ff15::/65", "ff15::8000:0:0:0", false },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		struct policy *policy = policy_of(
			"version: 1\npartitions: {}\nmulticast: {rules: [{match: {mgid: '%s'}}]}", cases[i].prefix);
		struct gid mgid;
		assert_true(gid_parse(cases[i].mgid, &mgid));
		if ((policy_multicast_rule(policy, mgid, 0xffff) != nullptr) != cases[i].matches)
			fail_msg("%s against %s", cases[i].mgid, cases[i].prefix);
		policy_free(policy);
	}
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_what_trying_each_rule_finds),
		cmocka_unit_test(matches_prefixes),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
