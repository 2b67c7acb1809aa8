/* units.h - between wire codes and the admin's units. */
#pragma once
#include "base/io.h"
#include "base/text.h"
#include "wire/ib.h"

constexpr uint8_t MTU_MAX = 5;
constexpr uint8_t RATE_SLOWEST = 2;
constexpr uint8_t RATE_FASTEST = 24;
constexpr uint8_t VLS_MAX = 5;

/* Values as PortInfo has them; speeds from FDR on are the extended field's, shifted past the old one's. */
enum link_width : uint8_t { WIDTH_1X = 1, WIDTH_4X = 2, WIDTH_8X = 4, WIDTH_12X = 8, WIDTH_2X = 16 };
enum link_speed : uint16_t {
	SPEED_SDR = 1,
	SPEED_DDR = 2,
	SPEED_QDR = 4,
	SPEED_FDR = 0x10,
	SPEED_EDR = 0x20,
	SPEED_HDR = 0x40,
	SPEED_NDR = 0x80,
	SPEED_XDR = 0x100,
};

/* PortInfo's second extended-speed field, which libibmad does not know yet. */
enum { SPEED2_BYTE = 56, SPEED2_MASK = 0x60, SPEED2_XDR = 0x20 };

static inline unsigned mtu_bytes(uint8_t code)
{
	return 128U << (code & 7);
}

/* How many data VLs a VLCap or OperationalVLs code stands for. */
static inline unsigned vl_count(uint8_t code)
{
	return code >= VLS_MAX ? 15 : code ? 1U << (code - 1) : 1;
}

/* Rate codes are not in order of speed. Ranks are, from 1; an unknown code has rank 0, and rank 0 has code 0. */
unsigned rate_rank(uint8_t code);
uint8_t rate_of_rank(unsigned rank);
double rate_gbps(uint8_t code);
uint8_t rate_of_link(enum link_width width, enum link_speed speed);
/* The same once each is lowered to the best that its mask has. One with nothing at or below it stays. */
uint8_t rate_of_link_within(enum link_width width, enum link_speed speed, unsigned width_mask, unsigned speed_mask);
/* The fastest code, up to `code`, that a port with this CapabilityMask2 knows. */
uint8_t rate_known_to(uint8_t code, uint16_t capabilities2);

/* What an SA request asks of one value: above, below or exactly `value`. */
struct bound {
	bool given;
	uint8_t selector; /* UMAD_SA_SELECTOR_* */
	uint32_t value;
};

/* A bound counts only with the mask bits of both its selector and its value, which are the lowest two of `mask`. */
static inline struct bound bound_of(uint64_t mask, uint8_t byte)
{
	uint8_t selector = byte >> UMAD_SA_SELECTOR_SHIFT;
	return (struct bound){ (mask & 3) == 3 && selector != UMAD_SA_SELECTOR_LARGEST_AVAIL, selector,
			       umad_sa_get_rate_mtu_or_life(byte) };
}

/* The number nearest to `value` that is within a bound, which may be -1; and the same for rate codes, or else 0. */
int64_t bound_nearest(struct bound bound, uint32_t value);
uint8_t bound_nearest_rate(struct bound bound, uint8_t code);
/* "above ", "below " or "". */
const char *bound_word(struct bound bound);

/* "4xEDR", and back, in any letter case. FDR10 is QDR. */
struct label link_label(enum link_width width, enum link_speed speed);
[[nodiscard]] bool link_parse(const char *text, enum link_width *width, enum link_speed *speed);

/* A time code n means 4.096 us x 2^n. */
usec time_of_code(uint8_t code);
uint8_t time_nearest_code(usec duration);

struct label gid_label(struct gid gid);
[[nodiscard]] bool gid_parse(const char *text, struct gid *gid);
/* With 0x, with colons between pairs or fours, or as 12 to 16 bare hex digits. */
[[nodiscard]] bool guid_parse(const char *text, uint64_t *guid);
