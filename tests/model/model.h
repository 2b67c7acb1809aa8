/*
 * model.h - a strict model of InfiniBand hardware, of Linux above it, and of time, for the real engine to run on.
 *
 * A world holds devices, whose ports are called jacks, and stations: the hosts that run an SM. It shares no code
 * or data structure with the engine. All chance comes from its seed, so a run repeats exactly. What hardware or
 * the kernel would refuse is recorded as a violation; checks.h judges the rest.
 */
#pragma once
#include "base/io.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/layout.h"

constexpr unsigned MAX_STATIONS = 4;
constexpr unsigned HOST_GROUPS = 8;

struct world;
struct sm;

/* A multicast group that a host is in, or is trying to join. Group 0 is the partition's broadcast group. */
struct membership {
	uint16_t pkey, mlid; /* the MLID is 0 before the first reply, and stays in use during a rejoin */
	uint8_t group;
	bool joined;
	uint64_t tid;
	usec retry_at, backoff;
	uint8_t record[56];
};

struct question {
	uint64_t tid;
	ib_mad_addr_t address; /* as the SM saw it */
};

/* Linux on an adapter's port. */
struct host {
	uint8_t groups; /* bit n: in each of its partitions, it wants group n */
	vec(struct membership) memberships;
	struct question asked[32]; /* the latest ones */
	unsigned questions;
	usec wake_at;
	uint8_t *reply; /* to host_ask; null until it comes */
	size_t reply_length;
	uint64_t reply_tid;
};

struct jack {
	struct device *device;
	struct jack *cable;
	uint8_t number;
	uint8_t info[DATA_BYTES]; /* PortInfo */
	list(uint16_t) pkeys;
	uint8_t *sl_to_vl, *arbitration; /* 8 bytes by input port, and 4 blocks; null until written */
	unsigned epoch; /* counts changes of state */
	bool dead; /* a fault, for tests to set: its link stays up, and passes no SMP */

	/* What each station can know: since when it has seen this state, and whether it has seen the far end. */
	usec seen_at[MAX_STATIONS];
	enum : uint8_t { UNPROBED, RECABLED, PROBED } probed[MAX_STATIONS];
	uint8_t load[MAX_STATIONS]; /* SMPs in flight to it, or probing through it again */

	/* End ports only. */
	uint64_t guid;
	uint8_t *aliases; /* GUIDInfo; null until written */
	usec lease_ends;
	uint8_t traps_due;
	uint16_t trap; /* the one being repeated, or 0 */
	uint64_t trap_tid;
	unsigned reregistrations;
	struct station *station;
	struct host *host;
	bool tampered; /* a test has given it keys, or disabled it */
};

enum refusal { TAKES_TABLES, REFUSES_TABLES, IGNORES_TABLES };

struct device {
	struct world *world;
	bool is_switch, powered;
	bool is_clone, is_cloned; /* it has the GUID of another; another has had its GUID */
	uint8_t jack_count;
	uint64_t guid;
	char name[DATA_BYTES];
	usec named_at; /* until then it shows its factory description */
	struct jack *jacks; /* by number; an adapter has no jack 0 */

	uint8_t switch_info[DATA_BYTES];
	vec(uint8_t) lft; /* past its end, every entry is `lft_filler` */
	uint8_t lft_filler;
	vec(uint16_t) mft; /* by MLID x positions + position */

	/* Its management agent, and its queue for directed SMPs in transit when it is an SM's first switch. */
	usec service_time, busy_until, transit_until;
	unsigned queue_depth;
	uint8_t in_flight[MAX_STATIONS];

	/* Faults, for tests to set. */
	unsigned loss; /* percent of the exchanges with it or through it */
	bool silent, hung; /* it answers no SMP; it also passes on no directed one */
	enum refusal refusal;
	struct {
		uint8_t attribute, methods; /* none if 0; GET, SET or both */
		enum : uint8_t { UNHEARD, UNANSWERED, REFUSED, BUSY } way; /* an unanswered Set still takes effect */
	} failing;
	usec lag; /* added to each answer */

	struct station *master; /* of a switch, as the latest check found */
};

struct job {
	void (*work)(void *job), (*done)(void *job), *argument;
	uint64_t number;
};

/* A host or switch that runs policysmd, and its kernel. */
struct station {
	struct io io;
	struct world *world;
	struct jack *jack;
	unsigned index;
	struct label policy_path, secret_path, state_path;

	struct sm *sm; /* null unless it is running */
	uint32_t agent; /* the upper half of its TIDs, new at each start */
	struct request *requests;
	vec(struct job) jobs;
	usec wake_at, up_at; /* the latter is when it last said SUBNET UP */
	unsigned spins;
	bool dying;
	vec(char *) log;
	uint64_t smps, sets;

	/* Faults, for tests to set. */
	usec frozen_until; /* the process does not run, and its MADs wait */
	bool disk_full;
	unsigned sends_to_live; /* if not 0, it is killed as it sends that many more */
};

struct event {
	usec at;
	uint64_t order, tag;
	void (*fire)(void *subject, uint64_t tag);
	void *subject;
	bool owned;
};

struct tally {
	uint64_t smps, sets, overflows, bad_keys, traps;
	uint64_t bounces; /* of Active links, by a Set */
	uint64_t lids_moved, routes_moved, keys_moved, mlids_moved; /* from one value to another, by an SM */
};

struct world {
	usec now;
	uint64_t random, serial;
	vec(struct event) events;
	vec(struct device *) devices;
	vec(struct device *) switches;
	vec(struct jack *) hosts; /* every adapter port there has been */
	struct station stations[MAX_STATIONS];
	unsigned station_count;
	struct label directory;
	bool varied, verbose;

	usec hop_time, transit_time, training_time, trap_interval, rejoin_time, job_time;
	unsigned transit_depth;
	usec misleads_until; /* a cable has been moved faster than any SM could see it go down */

	struct tally tally;
	char violation[512]; /* the first */
	char complaint[512]; /* the latest failed check */

	/* Optional. The taps see, and may change, what the engine sends and receives. */
	void (*tap_out)(struct station *station, uint8_t *mad);
	void (*tap_in)(struct station *station, uint8_t *mad);
	/* Optional. Called after each Set that a device takes, and with attribute 0 when a link comes or goes. */
	void (*watch)(struct jack *jack, unsigned attribute, uint32_t modifier);
	void *watcher;
	bool timed; /* measure the calls into the engine */
	int64_t longest_call_ns, engine_ns, jobs_ns;
};

/* world.c */

/*
 * Builds and boots a shape from support/shapes.h. Hardware is uniform and roomy, unless `varied`: then the seed
 * picks each device's table sizes, capabilities and speeds, and pairs some ports into one adapter.
 */
[[nodiscard]] struct world *world_new(const char *shape, uint64_t seed, bool varied);
void world_free(struct world *world);
/* A number below `bound`. */
uint32_t world_random(struct world *world, uint32_t bound);
usec world_between(struct world *world, usec least, usec most);
void world_after(struct world *world, usec delay, struct event event);
void world_run(struct world *world, usec duration);
/* Runs until `check` passes, and returns whether it did within `limit` and with no violation. */
bool world_await(struct world *world, bool (*check)(struct world *world), usec limit);
/* Prints a line, with the time, if the world is verbose. */
[[gnu::format(printf, 2, 3)]] void world_say(const struct world *world, const char *format, ...);
[[gnu::format(printf, 2, 3)]] void world_violate(struct world *world, const char *format, ...);
/* Records why a check failed, and returns false. */
[[gnu::format(printf, 2, 3)]] bool world_complain(struct world *world, const char *format, ...);

static inline bool world_chance(struct world *world, unsigned percent)
{
	return world_random(world, 100) < percent;
}

#define ONE_OF(world, ...) \
	((const unsigned[]){ __VA_ARGS__ })[world_random(world, countof(((const unsigned[]){ __VA_ARGS__ })))]

/* devices.c */

/* The new device is booted and uncabled. An adapter's port n has GUID `guid` + n. */
struct device *device_add(struct world *world, bool is_switch, unsigned jacks, uint64_t guid, const char *name);
void device_free(struct device *device);
/* Losing power kills its SMs, and all that was written to it is forgotten. */
void device_power(struct device *device, bool on);
/* Fills its tables and LIDs with what some earlier SM might have left. */
void device_soil(struct device *device);
void cable_plug(struct jack *a, struct jack *b);
void cable_pull(struct jack *jack);
/* Takes the link down. It trains again, to Init, if it can. */
void link_restart(struct jack *jack);
void jack_disable(struct jack *jack, bool disabled);
void jack_set_state(struct jack *jack, unsigned state);
struct label jack_label(const struct jack *jack);
/* The entry for this LID, whatever LinearFDBTop is, and the mask of 16 ports for this MLID. Both grow the table. */
uint8_t *lft_entry(struct device *device, unsigned lid);
uint16_t *mft_entry(struct device *device, unsigned mlid, unsigned position);
bool mft_forwards(const struct device *device, unsigned mlid, unsigned port);
/* The index of the strongest key with this base, or -1. */
int jack_key_index(const struct jack *jack, unsigned pkey);
/* That key, or 0. */
unsigned jack_key(const struct jack *jack, unsigned pkey);

#define each_jack(item, device) \
	for (struct jack *item = (device)->jacks + !(device)->is_switch; \
	     item <= (device)->jacks + (device)->jack_count; item++)

/* The end port that answers for this jack. */
static inline struct jack *jack_end(const struct jack *jack)
{
	return jack->device->jacks + (jack->device->is_switch ? 0 : jack->number);
}

static inline bool jack_is_base(const struct jack *jack)
{
	return !jack->number && !peek(jack->device->switch_info, SI_ENHANCED);
}

static inline unsigned jack_state(const struct jack *jack)
{
	return peek(jack->info, PI_STATE);
}

static inline bool jack_linked(const struct jack *jack)
{
	return jack->cable && jack_state(jack) > DOWN;
}

static inline bool jack_carries_data(const struct jack *jack)
{
	return jack->cable && jack_state(jack) == ACTIVE && jack_state(jack->cable) >= ARMED;
}

static inline unsigned jack_lid(const struct jack *jack)
{
	return peek(jack_end(jack)->info, PI_LID);
}

static inline unsigned jack_lid_count(const struct jack *jack)
{
	return 1U << peek(jack->info, PI_LMC);
}

static inline bool jack_can(const struct jack *jack, uint32_t capability)
{
	return peek(jack_end(jack)->info, PI_CAPABILITIES) & capability;
}

static inline unsigned device_positions(const struct device *device)
{
	return device->jack_count / 16 + 1;
}

static inline unsigned lanes_of(unsigned code)
{
	return code >= 5 ? 15 : 1U << (MAX(code, 1) - 1);
}

static inline bool keys_match(unsigned a, unsigned b)
{
	return a && b && (a | b) & FULL_MEMBER;
}

/* transport.c */

/* A MAD on its way. */
struct flight {
	struct jack *source, *at; /* the end port that it left, and the jack that it arrives by */
	unsigned to_lid;
	ib_mad_addr_t address; /* as its receiver sees it */
	struct station *station; /* whose request it is, or answers; may be null */
	usec sent;
	bool misled; /* its path crosses a cable whose far end the station has not seen */
	struct jack *described; /* by the PortInfo that it carries, at that `epoch` */
	unsigned epoch;
	size_t length;
	alignas(8) uint8_t mad[];
};

/* The jacks that a packet leaves by. */
struct trail {
	struct jack *jacks[64];
	unsigned count;
};

[[nodiscard]] struct flight *flight_new(struct jack *source, unsigned to_lid, const void *mad, size_t length);
/* Takes the flight over, and returns whether it found a way. */
bool flight_launch(struct flight *flight);
/* These return the jack that the packet arrives by, or null. Data needs Active links, and SMPs only trained ones. */
struct jack *follow_lid(struct jack *source, unsigned lid, bool is_data, struct trail *trail);
struct jack *follow_path(struct jack *source, const uint8_t *mad, struct trail *trail);

/* agent.c and portinfo.c */

/* Turns a Get or Set into its answer. False if there is to be none. */
bool agent_serve(struct flight *flight);
/* Records that the sender should have known better, and returns the status for that. */
unsigned agent_refuse(const struct flight *flight, const char *why);
unsigned port_info_serve(struct flight *flight, uint8_t *data, uint32_t modifier, bool is_set);
/* Has an end port send trap 128, 129, 144 or 256 until it is repressed. */
void trap_raise(struct jack *end, unsigned number);
/* Sends one copy of a trap. */
void trap_send(struct jack *end, unsigned number, uint64_t tid);

/* station.c and kernel.c */

/* Its directory is made at once. The test writes `policy_path`. */
struct station *station_add(struct world *world, struct jack *end);
/* False if the daemon would have exited at once. */
bool station_start(struct station *station);
void station_kill(struct station *station);
void station_terminate(struct station *station);
void station_reload(struct station *station);
/* Makes one call into the engine, followed by sm_run. `call` may be null. */
void station_call(struct station *station, void (*call)(struct station *station, void *argument), void *argument);
/* SMInfo's state, and 0 for one that is not running. */
unsigned station_state(const struct station *station);
/* How many lines with this text it has logged, in all its lives. */
size_t station_logged(const struct station *station, const char *text);

void kernel_send(struct io *io, const struct packet *packet);
/* Takes the flight over. */
void kernel_receive(struct station *station, struct flight *flight);
/* Notes that a request, or its answer, no longer loads any node. */
void kernel_lost(const struct flight *flight);
void kernel_close(struct station *station);

/* hosts.c */

/* Has the host look at its port again. After a change that Linux takes as an event, it redoes its joins. */
void host_notify(struct jack *jack, bool rejoin);
void host_want(struct jack *jack, unsigned group, bool wanted);
/* Sends an SA request, once. The answer appears in `reply`. */
void host_ask(struct jack *jack, unsigned method, unsigned attribute, uint64_t components, const uint8_t *record,
	      size_t size);
/* The same, as IPoIB asks for a path. */
void host_ask_path(struct jack *jack, const struct jack *to, unsigned pkey);
/* Sends any bytes to the host's SM. */
void host_send(struct jack *jack, const uint8_t *mad, size_t length);
void host_receive(struct jack *jack, const struct flight *flight);
struct membership *host_membership(const struct jack *jack, unsigned pkey, unsigned group);
