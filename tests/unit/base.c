/* The small things that everything else stands on: units, text from hosts, and the log's limits. */
#include "base/log.h"
#include "base/mem.h"
#include "wire/units.h"

#include <setjmp.h>
#include <stdio.h>

#include <cmocka.h>

static void guids_are_read_as_people_write_them(void **)
{
	static const struct {
		const char *text;
		uint64_t guid; /* 0 if it is none */
	} cases[] = {
		{ "0x0002c90300100001", 0x0002c90300100001 },
		{ "0X2C90300100001", 0x0002c90300100001 },
		{ "0002:c903:0010:0001", 0x0002c90300100001 },
		{ "00:02:c9:03:00:10:00:01", 0x0002c90300100001 },
		{ "2c90300100001", 0x0002c90300100001 },
		{ "248a0703002e61db", 0x248a0703002e61db },
		{ "0x", 0 },
		{ "cafe", 0 },
		{ "0002:c903:0010", 0 },
		{ "0002:c903:0010:0001:", 0 },
		{ "0002:c9:03:0010:0001", 0 },
		{ "0x10002c90300100001", 0 },
		{ "0x2c9030010000g", 0 },
		{ "", 0 },
	};
	for (size_t i = 0; i < countof(cases); i++) {
		uint64_t guid;
		assert_int_equal(guid_parse(cases[i].text, &guid) ? guid : 0, cases[i].guid);
	}
}

static void links_have_their_rates(void **)
{
	static const struct {
		const char *link;
		uint8_t rate;
	} cases[] = { { "1xSDR", 2 },  { "4xQDR", 7 },	{ "4xFDR10", 7 }, { "4xfdr", 12 },
		      { "4XEDR", 16 }, { "2xHDR", 16 }, { "4xNDR", 21 },  { "12xNDR", 24 },
		      { "3xEDR", 0 },  { "4x", 0 },	{ "4", 0 } };
	for (size_t i = 0; i < countof(cases); i++) {
		enum link_width width;
		enum link_speed speed;
		assert_int_equal(link_parse(cases[i].link, &width, &speed) ? rate_of_link(width, speed) : 0,
				 cases[i].rate);
	}
}

static void rates_rank_by_payload(void **)
{
	assert_true(rate_rank(5) < rate_rank(3)); /* 5 and 10 Gb/s, though the codes say otherwise */
	assert_true(rate_rank(10) < rate_rank(16)); /* 120 Gb/s of QDR carries less than 100 of EDR */
	for (uint8_t code = RATE_SLOWEST; code <= RATE_FASTEST; code++)
		assert_int_equal(rate_of_rank(rate_rank(code)), code);
	assert_int_equal(rate_known_to(23, CAP2_NDR), 23);
	assert_int_equal(rate_known_to(23, CAP2_HDR), 22);
	assert_int_equal(rate_known_to(23, 0), 18);
	assert_int_equal(rate_known_to(19, CAP2_HDR), 15);
}

static void durations_take_the_nearest_code(void **)
{
	assert_int_equal(time_nearest_code(SECOND), 18);
	assert_int_equal(time_nearest_code(500 * MILLISECOND), 17);
	assert_int_equal(time_nearest_code(0), 0);
	assert_int_equal(time_of_code(16) / MILLISECOND, 268);
}

static struct recorder {
	struct io io;
	usec now;
	unsigned lines;
	char last[1024];
} recorder;

static usec tell_time(struct io *)
{
	return recorder.now;
}

static void record(struct io *, const char *line)
{
	recorder.lines++;
	snprintf(recorder.last, sizeof recorder.last, "%s", line);
}

static int open_log(void **log)
{
	recorder = (struct recorder){ .io = { .now = tell_time, .write_log = record }, .now = SECOND };
	*log = log_new(&recorder.io);
	return 0;
}

static int close_log(void **log)
{
	log_free(*log);
	return 0;
}

static void a_line_cannot_be_broken_or_coloured(void **log)
{
	log_event(*log, "host %s", "a\nMASTER\x1b[2J\xc2\x9b");
	assert_string_equal(recorder.last, "host a?MASTER?[2J??");
}

static void repeats_are_counted(void **log)
{
	for (int i = 0; i < 1000; i++)
		log_request(*log, 1, "refused");
	assert_int_equal(recorder.lines, 1);
	recorder.now = log_flush(*log);
	assert_int_equal(log_flush(*log), NEVER);
	assert_string_equal(recorder.last, "repeated 999 more times: refused");
}

static void a_host_drowns_neither_the_fabric_nor_other_hosts(void **log)
{
	for (int i = 0; i < 10000; i++)
		log_request(*log, 1, "refused %d", i);
	assert_int_equal(recorder.lines, 200);
	log_request(*log, 2, "refused another host");
	assert_string_equal(recorder.last, "refused another host");
	log_event(*log, "link down");
	assert_string_equal(recorder.last, "link down");
	recorder.now = log_flush(*log);
	log_flush(*log);
	assert_string_equal(recorder.last, "9800 more lines came too fast and were left out");
}

int main()
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(guids_are_read_as_people_write_them),
		cmocka_unit_test(links_have_their_rates),
		cmocka_unit_test(rates_rank_by_payload),
		cmocka_unit_test(durations_take_the_nearest_code),
		cmocka_unit_test_setup_teardown(a_line_cannot_be_broken_or_coloured, open_log, close_log),
		cmocka_unit_test_setup_teardown(repeats_are_counted, open_log, close_log),
		cmocka_unit_test_setup_teardown(a_host_drowns_neither_the_fabric_nor_other_hosts, open_log, close_log),
	};
	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
