/*
 * layout.h - where the model finds things in a MAD.
 *
 * The offsets are written out, rather than taken from libibmad or src/wire, so that a field that the engine
 * misplaces is not misplaced here too.
 */
#pragma once
#include <stdint.h>

constexpr unsigned MAD_BYTES = 256;
constexpr unsigned HEADER_BYTES = 24;
constexpr unsigned DATA_BYTES = 64;
constexpr unsigned SA_HEADER_BYTES = 56;
constexpr unsigned AT_DATA = 64;
constexpr unsigned AT_PATH_OUT = 128;
constexpr unsigned AT_PATH_BACK = 192;

enum { CLASS_ROUTED = 0x01, CLASS_SA = 0x03, CLASS_DIRECTED = 0x81 };
enum { GET = 1, SET = 2, TRAP = 5, REPORT = 6, REPRESS = 7, GET_TABLE = 0x12, DELETE = 0x15, RESPONSE = 0x80 };
enum { IS_BUSY = 0x0001, BAD_ATTRIBUTE = 0x000C, BAD_FIELD = 0x001C };
enum { DOWN = 1, INIT, ARMED, ACTIVE };
enum { SLEEP = 1, POLLING, DISABLED, LINK_UP = 5 };
enum { ENFORCE_OUT = 4, ENFORCE_IN = 8 };
enum { FULL_MEMBER = 0x8000, DEFAULT_PARTITION = 0x7FFF, FIRST_MLID = 0xC000, PERMISSIVE = 0xFFFF, DROP = 0xFF };
enum {
	TRAP_NOTICE = 0x02,
	NODE_DESCRIPTION = 0x10,
	NODE_INFO = 0x11,
	SWITCH_INFO = 0x12,
	GUID_INFO = 0x14,
	PORT_INFO = 0x15,
	PKEY_TABLE = 0x16,
	SL_TO_VL = 0x17,
	VL_ARBITRATION = 0x18,
	LINEAR_TABLE = 0x19,
	MULTICAST_TABLE = 0x1B,
	SM_INFO = 0x20,
	NODE_RECORD = 0x11,
	GUID_RECORD = 0x30,
	PATH_RECORD = 0x35,
	MEMBER_RECORD = 0x38,
};
enum {
	IS_SM = 1 << 1,
	HAS_SL_MAPPING = 1 << 6,
	HAS_EXTENDED_SPEEDS = 1 << 14,
	HAS_MASK2 = 1 << 15,
	HAS_REREGISTER = 1 << 25,
	HAS_MULTICAST_TOP = 1 << 30,
};

/* `bits` wide, `shift` bits above the low end of the big-endian number that starts at `byte`. */
struct spot {
	uint8_t byte, bits, shift;
};

#define SPOT(name, ...) static const struct spot name = { .byte = __VA_ARGS__ }
#define BITS(name, at, width, above) SPOT(name, at, .bits = width, .shift = above)
#define BYTES(name, at, count) SPOT(name, at, .bits = 8 * (count))

BYTES(MAD_BASE_VERSION, 0, 1);
BYTES(MAD_CLASS, 1, 1);
BYTES(MAD_CLASS_VERSION, 2, 1);
BYTES(MAD_METHOD, 3, 1);
BITS(MAD_RETURNING, 4, 1, 7);
BITS(MAD_STATUS, 4, 15, 0);
BYTES(MAD_HOP_POINTER, 6, 1);
BYTES(MAD_HOP_COUNT, 7, 1);
BYTES(MAD_TID, 8, 8);
BYTES(MAD_TID_HIGH, 8, 4);
BYTES(MAD_TID_LOW, 12, 4);
BYTES(MAD_ATTRIBUTE, 16, 2);
BYTES(MAD_MODIFIER, 20, 4);
BYTES(MAD_M_KEY, 24, 8);
BYTES(MAD_DIRECTED_LIDS, 32, 4);
BITS(MAD_RMPP_ACTIVE, 26, 1, 0);
BYTES(MAD_RECORD_WORDS, 44, 2);
BYTES(MAD_COMPONENTS, 48, 8);

BYTES(PI_M_KEY, 0, 8);
BYTES(PI_PREFIX, 8, 8);
BYTES(PI_LID, 16, 2);
BYTES(PI_SM_LID, 18, 2);
BYTES(PI_CAPABILITIES, 20, 4);
BYTES(PI_LEASE, 26, 2);
BYTES(PI_LOCAL_PORT, 28, 1);
BYTES(PI_WIDTHS_ENABLED, 29, 1);
BYTES(PI_WIDTHS, 30, 1);
BYTES(PI_WIDTH, 31, 1);
BITS(PI_SPEEDS, 32, 4, 4);
BITS(PI_STATE, 32, 4, 0);
BITS(PI_PHYSICAL, 33, 4, 4);
BITS(PI_DOWN_DEFAULT, 33, 4, 0);
BITS(PI_PROTECTION, 34, 2, 6);
BITS(PI_LMC, 34, 3, 0);
BITS(PI_SPEED, 35, 4, 4);
BITS(PI_SPEEDS_ENABLED, 35, 4, 0);
BITS(PI_MTU, 36, 4, 4);
BITS(PI_SM_SL, 36, 4, 0);
BITS(PI_VL_CAP, 37, 4, 4);
BYTES(PI_HIGH_LIMIT, 38, 1);
BYTES(PI_HIGH_CAP, 39, 1);
BYTES(PI_LOW_CAP, 40, 1);
BITS(PI_MTU_CAP, 41, 4, 0);
BYTES(PI_STALL_AND_LIFE, 42, 1);
BITS(PI_VLS, 43, 4, 4);
BITS(PI_ENFORCEMENT, 43, 4, 0);
BYTES(PI_KEY_VIOLATIONS, 44, 2);
BYTES(PI_GUID_CAP, 50, 1);
BITS(PI_REREGISTER, 51, 1, 7);
BITS(PI_SUBNET_TIMEOUT, 51, 5, 0);
BYTES(PI_THRESHOLDS, 53, 1);
BYTES(PI_CAPABILITIES2, 60, 2);
BITS(PI_FAST_SPEED, 62, 4, 4);
BITS(PI_FAST_SPEEDS, 62, 4, 0);
BITS(PI_FAST_SPEEDS_ENABLED, 63, 5, 0);

BYTES(SI_LINEAR_CAP, 0, 2);
BYTES(SI_MULTICAST_CAP, 4, 2);
BYTES(SI_LINEAR_TOP, 6, 2);
BITS(SI_LIFETIME, 11, 5, 3);
BITS(SI_PORT_CHANGED, 11, 1, 2);
BITS(SI_OPTIMIZED_SL_TO_VL, 11, 1, 0);
BYTES(SI_ENFORCEMENT_CAP, 14, 2);
BITS(SI_CAN_ENFORCE, 16, 2, 6);
BITS(SI_ENHANCED, 16, 1, 3);
BYTES(SI_MULTICAST_TOP, 18, 2);

static inline struct spot bytes_at(unsigned byte, unsigned count)
{
	return (struct spot){ .byte = byte, .bits = 8 * count };
}

[[gnu::always_inline]] static inline uint64_t peek(const uint8_t *data, struct spot spot)
{
	uint64_t value = 0;
	for (unsigned i = 0; 8 * i < spot.bits + spot.shift; i++)
		value = value << 8 | data[spot.byte + i];
	return value >> spot.shift & UINT64_MAX >> (64 - spot.bits);
}

[[gnu::always_inline]] static inline void poke(uint8_t *data, struct spot spot, uint64_t value)
{
	uint64_t mask = UINT64_MAX >> (64 - spot.bits) << spot.shift;
	value <<= spot.shift;
	for (unsigned i = (spot.bits + spot.shift + 7) / 8; i--; mask >>= 8, value >>= 8)
		data[spot.byte + i] = (data[spot.byte + i] & ~mask) | (value & mask);
}
