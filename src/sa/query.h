/*
 * query.h - inside the SA: its state, one request on its way to an answer, and the table that describes a record.
 *
 * A record kind lists its fields and offers candidates; the one matcher decides which are shown. A search keeps its
 * place in the query and holds no pointer into the fabric, so it may be put aside and taken up again later.
 */
#pragma once
#include "mcast/groups.h"
#include "mcast/values.h"
#include "sa/path.h"
#include "sa/sa.h"

constexpr size_t SA_HEADER = offsetof(struct umad_sa_packet, data);
constexpr size_t RECORD_MAX = 176;

/* The SA's own statuses, as a MAD header has them. */
enum : uint16_t {
	STATUS_NO_RESOURCES = UMAD_SA_STATUS_NO_RESOURCES << 8,
	STATUS_INVALID = UMAD_SA_STATUS_REQ_INVALID << 8,
	STATUS_NO_RECORDS = UMAD_SA_STATUS_NO_RECORDS << 8,
	STATUS_TOO_MANY = UMAD_SA_STATUS_TOO_MANY_RECORDS << 8,
	STATUS_INVALID_GID = UMAD_SA_STATUS_INVALID_GID << 8,
	STATUS_INSUFFICIENT = UMAD_SA_STATUS_INSUF_COMPS << 8,
	STATUS_DENIED = UMAD_SA_STATUS_REQ_DENIED << 8,
};

/* Everyone knows the default SA key, so it earns less than one from a secret. */
enum trust : uint8_t { UNTRUSTED, TRUSTED, KNOWS_SECRET };

typedef vec(uint8_t) buffer;

/* What the SA holds for one port. */
struct client {
	struct node *node;
	struct job *jobs;
	struct service *services;
	size_t job_count, service_count;
	vec(struct subscription *) subscriptions;
	struct client *prev, *next; /* among those that have jobs */
};

struct sa {
	struct io *io;
	struct log *log;
	struct fabric *fabric;
	struct mcast *mcast;
	struct sa_counters *counters;
	const struct policy *policy;
	uint64_t key;

	struct alias *aliases; /* by GUID */
	struct service *services; /* by identity */
	vec(struct subscription *) subscriptions;
	usec unsubscribes_unnamed_until;
	struct reports *reports;

	struct client *waiting; /* a ring, from the one whose turn is next */
	size_t job_count, job_bytes;
	usec paused_until; /* for large answers; see jobs.c */
	buffer scratch; /* for the answers that are given at once */

	struct client *clients[MAX_NODES]; /* by node id */
};

enum match : uint8_t {
	MATCH_EQUAL,
	MATCH_ANY, /* reserved, or left to the record's own search */
	MATCH_LID, /* any LID of the port described; only that port is searched */
	MATCH_GUID, /* ends in the GUID of the port described; likewise */
	MATCH_PORT, /* only that port of a switch is searched; clients give any number for an adapter's, often 0 */
	MATCH_PKEY, /* without the membership bit */
	MATCH_TEXT, /* up to a NUL */
	MATCH_CAPABILITIES, /* with bit 31 of the attribute modifier, "has all of these" */
	MATCH_PASSWORD, /* compared even where it is not shown */
};

/* Fields follow one another on the wire, and take the bits of the component mask in the same order. */
struct field {
	const char *name;
	uint16_t bits;
	enum match match;
	enum trust shown_to; /* others get zeros, and cannot search by it */
	uint8_t repeats; /* how many more like it follow */
};

#define FIELD(name_, bits_, ...) { .name = name_, .bits = bits_, __VA_ARGS__ }
#define RESERVED(bits) FIELD("reserved", bits, MATCH_ANY)

struct span {
	unsigned first, end;
};

struct query {
	struct sa *sa;
	const struct record_kind *kind;
	struct node *requester;
	enum trust trust;
	ib_mad_addr_t address;
	const struct umad_sa_packet *mad;
	size_t length;
	uint64_t mask;

	/* The component mask and the fields' table, worked out into bits of a record. */
	uint64_t pattern[RECORD_MAX / 8], compared[RECORD_MAX / 8], hidden[RECORD_MAX / 8];
	struct span nodes, ports; /* the ids to search, and the port numbers on a switch */

	uint64_t cursor[2]; /* the search's own; zero at first */
	size_t work, budget; /* a unit is about one record looked at */
	bool has_turn; /* it is a job, and may overrun its budget for what cannot be done in slices */
	size_t count, wanted; /* records found, and how many are enough */
	uint16_t status;
	buffer *reply; /* room for the header, then the records */
};

/* A method for which it has no function is not supported. */
struct record_kind {
	const char *name;
	uint16_t attribute, size;
	uint8_t only_method; /* for a search that is not both Get and GetTable */
	enum trust trust; /* the least that may search */
	const struct field *fields; /* up to one without a name; may be null */
	/* Goes on while query_continues, and returns whether it has reached the end. */
	bool (*search)(struct query *query);
	/* Or else one of these offers the records of a node or a port that the requester sees, or of any client. */
	void (*of_node)(struct query *query, const struct node *node);
	void (*of_port)(struct query *query, const struct port *port);
	void (*of_client)(struct query *query, const struct client *client);
	bool (*only_where)(const struct node *node); /* passes quickly over the nodes that have none; may be null */
	void (*set)(struct query *query), (*delete)(struct query *query);
};

#define RECORD(name_, attribute_, type) .name = name_, .attribute = attribute_, .size = sizeof(type)

extern const struct record_kind inform_info, inform_records, node_records, port_records, sl2vl_records, switch_records,
	lft_records, mft_records, manager_records, link_records, guid_records, service_records, pkey_records,
	path_records, multipath_records, vlarb_records, member_records;

/* query.c: matching and answering. */

static inline const void *query_data(const struct query *query)
{
	return (const uint8_t *)query->mad + SA_HEADER;
}

static inline bool query_has(const struct query *query, unsigned component)
{
	return query->mask >> component & 1;
}

static inline bool query_continues(const struct query *query)
{
	return !query->status && query->count < query->wanted && query->work < query->budget;
}

/* Null for a method that the SA does not have. */
const char *method_name(uint8_t method);
/* Fills in the pattern from the request. */
void query_compile(struct query *query, const struct field *fields);
/* Searches for about this much more work, and returns whether the answer is complete. */
bool query_search(struct query *query, size_t work);
/* Each adds a record of the kind's size to the answer: if it matches, without what is hidden, or as it is. */
void query_offer(struct query *query, const void *record);
void query_show(struct query *query, const void *record);
void query_add(struct query *query, const void *record);
void query_reply(struct query *query);

/* Counts and logs a refusal. Status 0 leaves the answer empty. */
[[gnu::format(printf, 3, 4)]] void query_refuse(struct query *query, uint16_t status, const char *format, ...);
/* Whether the mask has these components. If not, it refuses with their names. */
bool query_requires(struct query *query, uint64_t required, uint16_t status);
/* Whether a port that holds `held` of the SA's `total` may have one more. If not, it refuses, naming `key`. */
bool query_has_room(struct query *query, uint16_t status, size_t held, size_t total, const struct setting *limit,
		    const char *key);

/* A port sees itself, and the serving ports that it can talk to. */
static inline bool query_sees(const struct query *query, const struct node *node)
{
	return node && (node == query->requester || (node->serving && nodes_common_key(query->requester, node)));
}

/* A switch port that faces a host holds that host's keys, and is seen by those who see the host. */
bool query_sees_port(const struct query *query, const struct port *port);
/* Whether the requester may change what is kept about a port, as itself or a full member. If not, it refuses. */
bool query_acts_for(struct query *query, const struct node *node, uint16_t status);

/* sa.c */
struct client *sa_client(struct sa *sa, struct node *node);
enum trust sa_trust(const struct sa *sa, uint64_t key);
struct gid sa_gid(const struct sa *sa, uint64_t guid);
bool sa_is_local_gid(const struct sa *sa, struct gid gid);
/* The port with this GID, its own or an alias, or null. */
struct node *sa_port(struct sa *sa, struct gid gid);

/* jobs.c: searches that are too long to finish at once, or whose answers must wait. */
void jobs_add(struct query *query);
/* Sends a complete answer, or queues its request. */
void jobs_answer(struct query *query);
/* Returns when to call again. */
usec jobs_run(struct sa *sa, usec now);
void jobs_drop(struct sa *sa, struct client *client);

/* aliases.c */
struct node *aliases_owner(const struct sa *sa, uint64_t guid);
/* Takes in the aliases that a node already has, and takes its own GUID from any port that has it as an alias. */
void aliases_admit(struct sa *sa, struct node *node);
/* Forgets a node's aliases, which stay on the node. */
void aliases_forget(struct sa *sa, const struct node *node);

/* services.c */
void services_drop(struct sa *sa, struct client *client);
/* Drops those whose lease has run out, or whose P_Key the port has lost. */
void services_prune(struct sa *sa, struct client *client);
