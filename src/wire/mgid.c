#include "wire/mgid.h"

static uint16_t signature(struct gid mgid)
{
	return gid_is_multicast(mgid) ? gid_prefix(mgid) >> 32 : 0;
}

bool mgid_is_ipoib(struct gid mgid)
{
	return signature(mgid) == 0x401B || signature(mgid) == 0x601B;
}

bool mgid_is_solicited(struct gid mgid)
{
	return signature(mgid) == 0x601B && !(uint16_t)gid_prefix(mgid) && gid_guid(mgid) >> 24 == 0x1FF;
}

uint16_t mgid_pkey(struct gid mgid)
{
	bool carries = mgid_is_ipoib(mgid) || signature(mgid) == 0x4001 || signature(mgid) == 0x6001;
	return carries ? gid_prefix(mgid) >> 16 & PKEY_BASE : 0;
}

struct gid mgid_with_pkey(struct gid mgid, uint16_t pkey)
{
	return gid_make((gid_prefix(mgid) & ~0xFFFF'0000ULL) | (uint64_t)(pkey | PKEY_FULL) << 16, gid_guid(mgid));
}

struct gid mgid_broadcast(uint16_t pkey, uint8_t scope)
{
	return mgid_with_pkey(gid_make(0xFF10'401B'0000'0000 | (uint64_t)scope << 48, UINT32_MAX), pkey);
}

bool mgid_is_broadcast(struct gid mgid)
{
	return gids_equal(mgid, mgid_broadcast(mgid_pkey(mgid), mgid_scope(mgid)));
}
