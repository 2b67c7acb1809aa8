/* ib.h - InfiniBand's constants and small encodings, beyond those that libibmad and libibumad name. */
#pragma once
#include <endian.h>
#include <infiniband/mad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <string.h>

constexpr unsigned LID_MAX = 0xBFFF;
constexpr unsigned MLID_FIRST = 0xC000;
constexpr unsigned MLID_MAX = 0xFFFE;
constexpr unsigned LID_PERMISSIVE = 0xFFFF;
constexpr unsigned PKEY_FULL = 0x8000;
constexpr unsigned PKEY_BASE = 0x7FFF;
constexpr unsigned PKEY_DEFAULT = 0x7FFF;
constexpr uint64_t LINK_LOCAL_PREFIX = 0xFE80'0000'0000'0000;
constexpr uint64_t DEFAULT_KEY = 1; /* SM_Key and SA key where the policy names none */
constexpr unsigned LFT_BLOCK = 64;
constexpr unsigned MFT_BLOCK = 32;
constexpr unsigned MFT_PORTS = 16;
constexpr unsigned PKEY_BLOCK = 32;
constexpr unsigned GUID_BLOCK = 8;
constexpr unsigned VLARB_BLOCK = 32;
constexpr uint8_t NO_ROUTE = 0xFF;
constexpr unsigned MAX_HOPS = 63;

enum link_state : uint8_t { LINK_DOWN = 1, LINK_INIT, LINK_ARMED, LINK_ACTIVE };
enum physical_state : uint8_t { PHYSICAL_POLLING = 2, PHYSICAL_DISABLED = 3, PHYSICAL_UP = 5 };
enum sm_state : uint8_t { SM_NOT_ACTIVE, SM_DISCOVERING, SM_STANDBY, SM_MASTER };
enum sm_command : uint8_t { SM_HANDOVER = 1, SM_ACKNOWLEDGE, SM_DISABLE, SM_GO_STANDBY, SM_DISCOVER };

/* PortInfo's CapabilityMask and CapabilityMask2. */
enum : uint32_t {
	CAP_IS_SM = 1 << 1,
	CAP_SL_MAPPING = 1 << 6,
	CAP_EXTENDED_SPEEDS = 1 << 14,
	CAP_MASK2 = 1 << 15,
	CAP_REREGISTER = 1 << 25,
	CAP_MULTICAST_TOP = 1 << 30,
	CAP2_2X = 0x0010,
	CAP2_HDR = 0x0020,
	CAP2_NDR = 0x0400,
	CAP2_EXTENDED_SPEEDS2 = 0x0800,
	CAP2_XDR = 0x1000,
};

struct gid {
	uint8_t bytes[16];
};

/* libibmad's accessors, for fields of up to 32 bits and of 64. */
static inline uint32_t field_get(const void *attribute, enum MAD_FIELDS field)
{
	return mad_get_field((void *)attribute, 0, field);
}

static inline void field_set(void *attribute, enum MAD_FIELDS field, uint32_t value)
{
	mad_set_field(attribute, 0, field, value);
}

static inline uint64_t field_get64(const void *attribute, enum MAD_FIELDS field)
{
	return mad_get_field64((void *)attribute, 0, field);
}

static inline void field_set64(void *attribute, enum MAD_FIELDS field, uint64_t value)
{
	mad_set_field64(attribute, 0, field, value);
}

/* Between host order and the wire's, for tables of 16-bit words. It is the same either way. */
static inline void words_swap(void *to, const void *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint16_t word;
		memcpy(&word, (const uint16_t *)from + i, sizeof word);
		memcpy((uint16_t *)to + i, &(uint16_t){ htobe16(word) }, sizeof word);
	}
}

static inline struct gid gid_make(uint64_t prefix, uint64_t guid)
{
	struct gid gid;
	memcpy(&gid, (uint64_t[]){ htobe64(prefix), htobe64(guid) }, sizeof gid);
	return gid;
}

static inline struct gid gid_at(const void *bytes)
{
	struct gid gid;
	memcpy(&gid, bytes, sizeof gid);
	return gid;
}

static inline bool gid_is_multicast(struct gid gid)
{
	return gid.bytes[0] == 0xFF;
}

static inline uint64_t gid_prefix(struct gid gid)
{
	uint64_t half;
	memcpy(&half, gid.bytes, sizeof half);
	return be64toh(half);
}

static inline uint64_t gid_guid(struct gid gid)
{
	uint64_t half;
	memcpy(&half, gid.bytes + sizeof half, sizeof half);
	return be64toh(half);
}
