/*
 * path.h - decide the path between two ports, as the SA hands it out and `policysm explain path` shows it.
 *
 * Deciding only reads the policy, the nodes' assignments and their unicast tables, and allocates nothing. It does
 * not ask who wants to know: visibility is the caller's.
 */
#pragma once
#include "plan/qos.h"

/* Only the two nodes are needed. */
struct path_request {
	const struct node *source, *destination;
	uint16_t slid, dlid; /* 0 for the base LID */
	bool has_pkey, has_sl, has_service_id, has_qos_class;
	bool must_reverse;
	uint16_t pkey, qos_class;
	uint8_t sl;
	uint64_t service_id;
	struct bound mtu, rate, packet_life;
};

enum path_refusal : uint8_t {
	PATH_GRANTED,
	PATH_NO_PARTITION,
	PATH_NO_ROUTE,
	PATH_NO_WAY_BACK,
	PATH_SL_DISCARDED,
	PATH_MTU,
	PATH_RATE,
	PATH_PACKET_LIFE,
};

/* What a refusal did not get to is zero. */
struct path {
	enum path_refusal refusal;
	uint16_t pkey; /* as asked, or else as the source holds it */
	uint8_t sl, mtu, rate, packet_life; /* wire codes */
	bool reversible; /* the way back exists, and `mtu` and `rate` hold for it too */
	uint8_t hop_count; /* cables crossed; with PATH_NO_ROUTE, as far as it got */
	const struct node *dead_end; /* with PATH_NO_ROUTE or PATH_NO_WAY_BACK */
	struct qos_verdict qos; /* the line behind the SL, and the class whose limits were applied */
};

/* A path leaves by at most this many ports. */
constexpr size_t PATH_HOPS = MAX_HOPS + 1;

/* `hops` may be null; otherwise it gets the port by which each of the `hop_count` cables is entered. */
struct path path_decide(const struct policy *policy, const struct path_request *request,
			const struct port *hops[PATH_HOPS]);

/* Why a path was refused, in an admin's words, with the policy key that would allow it. To be freed. */
[[nodiscard]] char *path_reason(const struct policy *policy, const struct path_request *request,
				const struct path *path);
