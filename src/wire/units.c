#include "wire/units.h"

#include "base/mem.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <math.h>

/* Slowest first, by payload rate: SDR to QDR lose a fifth to their coding. */
static const uint8_t rates_by_rank[] = { 0,  2, 5,  3,	11, 6,	4,  15, 19, 7,	8,  20,
					 12, 9, 10, 16, 13, 14, 17, 18, 21, 22, 23, 24 };
static const double nominal_gbps[RATE_FASTEST + 1] = { 0,   0,	 2.5, 10,  30,	5,   20, 40, 60,  80,  120, 14,	 56,
						       112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200 };

static const struct {
	enum link_width width;
	unsigned lanes;
} widths[] = { { WIDTH_1X, 1 }, { WIDTH_2X, 2 }, { WIDTH_4X, 4 }, { WIDTH_8X, 8 }, { WIDTH_12X, 12 } };

static const struct {
	const char *name;
	enum link_speed speed;
	uint8_t rates[countof(widths)];
} speeds[] = {
	{ "SDR", SPEED_SDR, { 2, 5, 3, 6, 4 } },      { "DDR", SPEED_DDR, { 5, 3, 6, 7, 8 } },
	{ "QDR", SPEED_QDR, { 3, 6, 7, 9, 10 } },     { "FDR10", SPEED_QDR, { 3, 6, 7, 9, 10 } },
	{ "FDR", SPEED_FDR, { 11, 19, 12, 13, 14 } }, { "EDR", SPEED_EDR, { 15, 20, 16, 17, 18 } },
	{ "HDR", SPEED_HDR, { 20, 16, 17, 21, 22 } }, { "NDR", SPEED_NDR, { 16, 17, 21, 23, 24 } },
	{ "XDR", SPEED_XDR, { 17, 21, 23, 24, 24 } }, /* no code past 1200 Gb/s is confirmed */
};

unsigned rate_rank(uint8_t code)
{
	const uint8_t *found = memchr(rates_by_rank, code, sizeof rates_by_rank);
	return found ? found - rates_by_rank : 0;
}

uint8_t rate_of_rank(unsigned rank)
{
	return rank < countof(rates_by_rank) ? rates_by_rank[rank] : 0;
}

int64_t bound_nearest(struct bound bound, uint32_t value)
{
	int64_t asked = bound.value;
	if (!bound.given)
		return value;
	if (bound.selector == UMAD_SA_SELECTOR_GREATER_THAN)
		return MAX(value, asked + 1);
	return bound.selector == UMAD_SA_SELECTOR_LESS_THAN ? MIN(value, asked - 1) : asked;
}

uint8_t bound_nearest_rate(struct bound bound, uint8_t code)
{
	/* Every rate is above the two codes that come before the first. */
	if (!bound.given || (bound.selector == UMAD_SA_SELECTOR_GREATER_THAN && bound.value < RATE_SLOWEST))
		return code;
	bound.value = rate_rank(bound.value);
	return bound.value ? rate_of_rank(bound_nearest(bound, rate_rank(code))) : 0;
}

const char *bound_word(struct bound bound)
{
	static const char *const words[] = { "above ", "below ", "", "" };
	return words[bound.selector];
}

double rate_gbps(uint8_t code)
{
	return code < countof(nominal_gbps) ? nominal_gbps[code] : 0;
}

/* An unknown width or speed counts as the least. */
static size_t width_row(enum link_width width)
{
	for (size_t i = 0; i < countof(widths); i++)
		if (widths[i].width == width)
			return i;
	return 0;
}

static size_t speed_row(enum link_speed speed)
{
	for (size_t i = 0; i < countof(speeds); i++)
		if (speeds[i].speed == speed)
			return i;
	return 0;
}

uint8_t rate_of_link(enum link_width width, enum link_speed speed)
{
	return speeds[speed_row(speed)].rates[width_row(width)];
}

uint8_t rate_of_link_within(enum link_width width, enum link_speed speed, unsigned width_mask, unsigned speed_mask)
{
	size_t widest = width_row(width), fastest = speed_row(speed);
	for (size_t i = 0; i <= widest; i++)
		width = widths[i].width & width_mask ? widths[i].width : width;
	for (size_t i = 0; i <= fastest; i++)
		speed = speeds[i].speed & speed_mask ? speeds[i].speed : speed;
	return rate_of_link(width, speed);
}

uint8_t rate_known_to(uint8_t code, uint16_t capabilities2)
{
	static const struct {
		uint8_t code, fallback;
		uint16_t known_with;
	} newer[] = {
		{ 24, 22, CAP2_NDR },
		{ 23, 22, CAP2_NDR },
		{ 22, 18, CAP2_HDR | CAP2_NDR },
		{ 21, 18, CAP2_HDR | CAP2_NDR },
		{ 20, 7, CAP2_2X | CAP2_HDR },
		{ 19, 15, CAP2_2X },
	};
	for (size_t i = 0; i < countof(newer); i++)
		if (code == newer[i].code && !(capabilities2 & newer[i].known_with))
			code = newer[i].fallback;
	return code;
}

struct label link_label(enum link_width width, enum link_speed speed)
{
	return label_format("%ux%s", widths[width_row(width)].lanes, speeds[speed_row(speed)].name);
}

bool link_parse(const char *text, enum link_width *width, enum link_speed *speed)
{
	char *rest;
	unsigned long lanes = strtoul(text, &rest, 10);
	for (size_t w = 0; w < countof(widths); w++) {
		if (widths[w].lanes != lanes || tolower((unsigned char)*rest) != 'x')
			continue;
		for (size_t s = 0; s < countof(speeds); s++) {
			if (strcasecmp(rest + 1, speeds[s].name) == 0) {
				*width = widths[w].width;
				*speed = speeds[s].speed;
				return true;
			}
		}
	}
	return false;
}

usec time_of_code(uint8_t code)
{
	return (4096LL << MIN(code, 40)) / 1000;
}

uint8_t time_nearest_code(usec duration)
{
	return duration <= 4 ? 0 : MIN(lround(log2((double)duration / 4.096)), 63);
}

struct label gid_label(struct gid gid)
{
	struct label label;
	inet_ntop(AF_INET6, gid.bytes, label.text, sizeof label.text);
	return label;
}

bool gid_parse(const char *text, struct gid *gid)
{
	return inet_pton(AF_INET6, text, gid->bytes) == 1;
}

bool guid_parse(const char *text, uint64_t *guid)
{
	bool prefixed = starts_with(text, "0x");
	const char *digits = prefixed ? text + 2 : text;
	size_t group = strcspn(digits, ":"), count = 0;
	bool grouped = digits[group] == ':';
	if (grouped && group != 2 && group != 4)
		return false;
	*guid = 0;
	for (size_t i = 0; digits[i]; i++) {
		unsigned char digit = digits[i];
		if (grouped && i % (group + 1) == group) {
			if (digit != ':' || !digits[i + 1])
				return false;
		} else if (count++ < 16 && isxdigit(digit)) {
			*guid = *guid << 4 | ((digit & 0xF) + (digit > '9' ? 9 : 0));
		} else {
			return false;
		}
	}
	return count >= (grouped ? 16 : prefixed ? 1 : 12);
}
