/* Random histories on the model of hardware. SEED=n replays one with its log, and HISTORIES=n runs that many. */
#include "model/history.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	return text ? strtoull(text, nullptr, 0) : otherwise;
}

static void histories_pass_every_check(void **)
{
	uint64_t first = from_environment("SEED", from_environment("FIRST_SEED", 1));
	uint64_t count = getenv("SEED") ? 1 : from_environment("HISTORIES", 300), failures = 0;
	for (uint64_t seed = first; seed < first + count; seed++) {
		const char *failure = history_run(seed, nullptr);
		if (failure)
			print_error("SEED=%lu: %s\n", seed, failure);
		failures += failure != nullptr;
	}
	assert_int_equal(failures, 0);
}

int main()
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(histories_pass_every_check) };
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
