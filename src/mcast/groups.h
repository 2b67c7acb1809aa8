/* groups.h - joining, leaving and listing multicast groups. Records are MCMemberRecords, in wire order. */
#pragma once
#include "mcast/mcast.h"

#include <infiniband/umad_sa_mcm.h>

/* What every join and leave must give. */
constexpr uint64_t MEMBER_COMPONENTS =
	UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;

struct group_member {
	struct node *node;
	uint64_t guid; /* the port's, or one of its aliases */
	uint8_t join_state;
	bool proxy;
	uint32_t asker; /* the id of the node that joined it last; its own, once a proxy is gone */
};

struct group {
	struct umad_sa_mcmember_record record; /* with selectors, and no PortGID or JoinState */
	bool configured; /* it exists without members; if MLIDs are short, its own is 0 until one joins */
	uint64_t serial; /* counts the groups as they are made */
	vec(struct group_member) members;
};

struct join_request {
	struct node *requester, *port; /* they differ in a proxy join; `port` is the owner of PortGID */
	uint64_t mask;
	struct umad_sa_mcmember_record record;
};

struct join_verdict {
	uint8_t status; /* UMAD_SA_STATUS_* */
	struct umad_sa_mcmember_record reply;
	bool creates;
	char reason[512]; /* of a refusal: host, group, both values, and the policy key that would allow it */
	struct place decided_by[12]; /* the policy lines behind it, up to the first with no source */
};

/* The group's record, as it is for one member. */
struct umad_sa_mcmember_record member_record(const struct group *group, const struct group_member *member,
					     struct gid port_gid);
/* What a host that knew the group's values, or the policy's for it, would send; PortGID and JoinState aside. */
struct umad_sa_mcmember_record mcast_record_for(const struct mcast *mcast, struct gid mgid, uint16_t pkey);
/* What mcast_join would answer, with nothing changed. */
struct join_verdict mcast_judge(const struct mcast *mcast, const struct join_request *request);
/* The caller logs a refusal. */
struct join_verdict mcast_join(struct mcast *mcast, const struct join_request *request);
struct join_verdict mcast_leave(struct mcast *mcast, const struct join_request *request);

const struct group *mcast_find(const struct mcast *mcast, struct gid mgid);
/* Groups by slot, for walks that may be interrupted. A free slot gives null. */
size_t mcast_slots(const struct mcast *mcast);
const struct group *mcast_at(const struct mcast *mcast, size_t slot);
/* That of the latest group to be made. */
uint64_t mcast_serial(const struct mcast *mcast);
/* Whether this GUID of the node is a member of any group. */
bool mcast_has_member(const struct mcast *mcast, const struct node *node, uint64_t guid);
/* Takes it out of them all. */
void mcast_expel(struct mcast *mcast, const struct node *node, uint64_t guid);

/* `changed` is called after a group is made, and before one is freed. */
void mcast_watch(struct mcast *mcast, void (*changed)(void *watcher, const struct group *group, bool created),
		 void *watcher);
