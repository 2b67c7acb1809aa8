/* mgid.h - what the protocols that use multicast put into an MGID. */
#pragma once
#include "wire/ib.h"

/* Whether it has the signature of IPoIB, for IPv4 or IPv6; the P_Key then follows. */
bool mgid_is_ipoib(struct gid mgid);
/* IPv4's broadcast group, ff1S:401b:PKEY::ffff:ffff, with the membership bit. */
bool mgid_is_broadcast(struct gid mgid);
/* IPv6's solicited-node groups, ff1S:601b:PKEY::1:ffxx:xxxx. */
bool mgid_is_solicited(struct gid mgid);
/* The P_Key base that an MGID of IPoIB, rdma_cm or ibacm carries, or 0. */
uint16_t mgid_pkey(struct gid mgid);
/* The same MGID carrying this P_Key, with the membership bit, as Linux writes it. */
struct gid mgid_with_pkey(struct gid mgid, uint16_t pkey);
struct gid mgid_broadcast(uint16_t pkey, uint8_t scope);

static inline uint8_t mgid_scope(struct gid mgid)
{
	return mgid.bytes[1] & 0xF;
}

static inline bool gids_equal(struct gid a, struct gid b)
{
	return memcmp(&a, &b, sizeof a) == 0;
}
