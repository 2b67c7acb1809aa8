/*
 * engine.h - what the files of the engine share.
 *
 * The engine works in rounds (round.c): read what may have changed, settle who is master, plan, and write the
 * difference. Traps, timers, reloads and joins only note what is due. Beside the rounds run chores (watch.c), which
 * poll and retry, and change nothing that a plan reads.
 */
#pragma once
#include "base/digest.h"
#include "routing/routes.h"
#include "sm/sm.h"
#include "sm/smp.h"
#include "state/store.h"

/* What the next survey is to read from a node. */
enum : uint8_t { NEED_DESCRIPTION = 1, NEED_SWITCH_INFO = 2, NEED_CLEAR = 4, NEED_SM_INFO = 8 };
enum : uint8_t { CHORE_CHECK = 1, CHORE_POLL_SM = 2, CHORE_HAND_OVER = 4, CHORE_ACKNOWLEDGE = 8, CHORE_PROBE = 16 };

/* A directed route. */
struct way {
	uint64_t digest;
	uint8_t hops, ports[UMAD_SMP_MAX_HOPS]; /* as in InitialPath */
};

struct backoff {
	usec due; /* 0 if no retry is waiting */
	uint8_t failures;
};

/* A trap's call for a look: when it is due, and when the next may be. */
struct hint {
	usec due, allowed;
};

struct port_progress {
	bool read_due, probe_due, verify_due, retry_due;
	bool unheard; /* the latest probe through its cable got no answer */
	bool answered; /* it has been read since a probe towards it failed */
	bool contested; /* its far end gave a GUID that is known elsewhere */
	bool keys_known, keys_stale; /* its P_Key table was read once; must be read before it is written */
	bool keys_presumed; /* that table is only a copy of its host's */
	bool keys_partial; /* the first reading of that table is under way */
	bool refused; /* in the current step */
	bool enforcing, stuck; /* stuck: a trunk that would not go Active */
	uint8_t mtu_written, mtu_shown, flaps;
	uint32_t probed_in, vouched_in; /* the number of a survey, and of a round */
	uint32_t overwritten_in; /* the round in which its P_Key table is written whole, unread */
	uint32_t last_peer_in; /* the survey in which a trunk was uncabled, from this port of this node: */
	uint8_t last_peer_port;
	uint64_t last_peer;
	uint64_t settings_written; /* a digest of the last settings, and of what the port made of them */
	uint64_t qos_written, qos_writing;
	usec first_flap, flapping_until;
	struct backoff backoff; /* of probes */
};

struct progress {
	/* The way there: out of `via`, a port of the node before. The local node has a way, but no `via`. */
	struct port *via;
	struct way way;
	uint8_t shunned_port; /* the port by which it last failed to answer */
	bool reachable;
	uint64_t m_key;
	uint8_t keys_tried;
	bool locked; /* it holds one of our M_Keys */

	struct smp *smps[SMPS_PER_NODE];
	bool queued, parked, unread, reminded;
	usec slowest[2]; /* of its recent answers to Gets, and to Sets */
	uint8_t needs, chores, scans;
	uint32_t scanned_in, identified_in; /* numbers of surveys */
	uint64_t identified_by; /* the digest of a way */
	uint32_t calm_in; /* a switch's links are known not to have fallen unseen before this round */
	bool reassigned; /* a reload has changed its keys */
	bool surveyed; /* all its ports have been read once */
	bool doubted; /* a switch whose GUID another has too: only its own probes say what it is cabled to */
	bool silent, refusing; /* published to the node before routes are planned */
	struct backoff backoff, description_backoff;
	struct hint ports_hint, self_hint;
	usec sm_heard; /* if it runs an SM: when that last answered, and the key that it showed */
	uint64_t sm_key;

	/* Its part in the current round and step. */
	bool ports_touched, in_work, thorough; /* thorough: its ports need a look, and not only its forwarding tables */
	bool deferred, behind; /* behind: it is not as planned */
	bool step_over, step_refused;
	uint32_t step_serial;
	uint64_t barred; /* a bit for each step that failed, until the next retry */
	unsigned cursor, item;
	uint16_t *table; /* the P_Key table being written */

	/* Switches only. */
	bool has_leftovers, must_erase; /* routes to LIDs that have left; they may stay no longer */
	uint32_t unfenced_in; /* the round in which it was open to unknown keys, and could not fence them */
	uint32_t part; /* of the fabric, as fences.c last numbered them; 0 before the first write */
	bool lft_stale, mft_stale, qos_stale, top_refused;
	unsigned lft_blocks, mft_blocks; /* how many are known */
	unsigned doubt_first, doubt_end; /* LFT blocks that must be written, whatever they seem to hold */
	uint64_t switch_info_written;

	struct port_progress ports[];
};

enum flow { FLOW_NEXT, FLOW_WAIT, FLOW_AGAIN, FLOW_RESTART, FLOW_END };

/* One step of a round. All of it is over before the next begins. */
struct step {
	const char *what; /* for "cannot ..." in the log */
	bool switches_only, about_ports;
	void (*enter)(struct sm *sm);
	/* Fills in the node's next request and advances its cursor, or returns false. */
	bool (*next)(struct sm *sm, struct node *node, struct smp *smp);
	/* Or the same by port: once for each, or until it returns false, counting the port's requests in `item`. */
	bool (*once_for_port)(struct sm *sm, struct port *port, struct smp *smp);
	bool (*next_for_port)(struct sm *sm, struct port *port, struct smp *smp);
	/* Called when all of the node's requests have been answered or refused. */
	void (*finish)(struct sm *sm, struct node *node);
	enum flow (*leave)(struct sm *sm);
};

struct round {
	const struct step *step; /* null between rounds */
	unsigned index;
	uint32_t serial, step_serial, survey;
	usec survey_began;
	vec(uint32_t) work, lagging, unread; /* node ids */
	size_t work_cursor;
	bool due, restart_due, plan_due, routes_due, trees_due, ways_stale, links_lost, contests;
	bool is_cold; /* it is bringing up a fabric in which no switch had a table */
	bool astray; /* the SM's own link has fallen since it was read, so any way may lead elsewhere now */
	bool routed, improve_links, withholds_keys, withholds_mlids, keys_are_coming, quarantines;
	unsigned fences_owed; /* links that were to go down in this round, and may not have */
	unsigned unsettled, restarts; /* rounds in a row that left another due, and that were cut short */
	uint64_t withheld_keys[(PKEY_BASE + 1) / 64], withheld_mlids[(MLID_MAX + 2 - MLID_FIRST) / 64];
	unsigned mft_blocks; /* how many the groups in use span */
	vec(uint32_t) arrivals;
};

struct election {
	enum sm_state state;
	vec(struct node *) managers; /* the other ports with IsSM */
	uint64_t master_guid; /* the one that a standby polls */
	uint64_t acknowledge_guid;
	bool impatient; /* that one was waited for long enough */
	bool yielding; /* a worse master has yet to hand over */
	bool rival_was_peer;
	bool ask_plainly; /* for the master's groups */
	usec heard, heard_master; /* when the one that is polled last answered, and last did so as master */
	usec poll_due, nudge_due, groups_due, handover_allowed;
	uint32_t tid, groups_tid;
};

struct request {
	vec(int) callers;
	vec(uint64_t) accepted;
	bool reload, force;
};

struct reload {
	struct request reloads, accepts, current;
	enum { RELOAD_IDLE, RELOAD_LOADING, RELOAD_PLANNING, RELOAD_REFUSED, RELOAD_WRITING, RELOAD_WRITTEN } stage;
	struct policy *policy; /* loaded, and not yet in force */
	struct keyring ring;
	bool new_keys;
	uint32_t loaded_in; /* the number of a round */
	struct diags diags;
	vec(uint64_t) changed, lagging; /* the latter as its last round left them, since the next forgets */
	uint64_t sets_before;
	char *error;
};

struct watch {
	vec(uint32_t) reminded;
	usec reminder_due, local_due, poll_due;
	size_t poll_cursor;
};

struct audit {
	usec due, began, allowed;
	size_t cursor;
	bool under_way, owed;
};

struct persistence {
	bool ledger_busy, policy_busy, policy_due;
	usec ledger_allowed, policy_allowed, hold_until;
	unsigned saves_awaited;
	struct ledger_copy *copy;
	int ledger_result, policy_result; /* written by the offloaded jobs */
	int ledger_error, policy_error, keys_error;
	char *error;
};

struct sm {
	struct io *io;
	struct log *log;
	struct sm_options options;
	usec now;

	struct policy *policy;
	bool policy_is_last_good;
	struct keyring ring;
	struct ledger *ledger;
	struct fabric *fabric;
	struct plan *plan;
	uint64_t local_guid;
	bool mapped; /* the first discovery is over, so what comes and goes is news */

	/* These exist while it leads, that is, from the first survey as master. */
	struct routes *routes;
	struct mcast *mcast;
	struct sa *sa;
	bool may_write, sa_open, subnet_up;

	bool port_down, stopping, exiting, stopped;
	usec stop_deadline;
	int exit_status;

	/* The round's offloaded job. */
	struct plan_inputs plan_inputs;
	struct plan *new_plan;
	struct mcast *new_mcast; /* a master's first plan comes with the trees that it found */
	usec adopting_since;
	struct routes_summary routes_summary;
	bool computing;

	struct smp_window window;
	struct round round;
	struct election election;
	struct reload reload;
	struct watch watch;
	struct audit audit;
	struct persistence persistence;
	struct sm_counters counters;
};

static inline struct port_progress *progress_of(const struct port *port)
{
	return &port->node->progress->ports[port - port->node->ports];
}

/* The state of the end that is further behind. */
static inline enum link_state link_state_of(const struct port *port)
{
	return port->peer ? MIN(port->state, port->peer->state) : LINK_DOWN;
}

/* The node that has this id now, if any. Lists of ids may outlive a node; a needless visit does no harm. */
static inline struct node *node_by_id(const struct sm *sm, uint32_t id)
{
	return id < sm->fabric->nodes.count ? sm->fabric->nodes.at[id] : nullptr;
}

/* Clears the flag, and returns whether it was set. */
static inline bool take_flag(uint8_t *flags, uint8_t flag)
{
	bool was_set = *flags & flag;
	*flags &= ~flag;
	return was_set;
}

/* round.c */
bool round_run(struct sm *sm);
bool round_next(struct sm *sm, struct node *node, struct smp *smp);
bool round_wake_another(struct sm *sm);
/* Whether the current step may send to the node. */
bool round_may_send(const struct sm *sm, const struct node *node);
bool round_is_due(const struct sm *sm);
/* Adds a node to this round's work. The second adds all that were touched, so it is too late once goals are fixed. */
void round_enlist(struct sm *sm, struct node *node, bool thorough);
void round_collect(struct sm *sm, bool thorough);
/* Has the next round look at the node, ports and all. */
void round_touch(struct sm *sm, struct node *node);
/* For a step's `done`: records a failure, and returns whether there was none. */
bool round_succeeded(struct sm *sm, const struct smp *smp, enum smp_result result);

/* pace.c */
bool pace_has_room(const struct sm *sm);
usec pace_time_in_window(const struct sm *sm);
usec pace_time_allowed(const struct sm *sm, const struct smp *smp);
void pace_answered(struct sm *sm, const struct smp *smp);
void pace_lost(struct sm *sm, struct smp *smp);
/* Whether an SMP has now failed often enough to ask the switches on its way, and often enough to be given up. */
bool pace_suspects_the_way(const struct sm *sm, const struct smp *smp);
bool pace_gives_up(const struct sm *sm, const struct smp *smp);

/* ways.c */
void ways_refresh(struct sm *sm);
/* The way to whatever is at the far end of this port. */
struct way ways_through(const struct port *port);
void ways_extend(struct port *from, struct node *to);
void ways_link_lost(struct sm *sm, struct port *port);

/* locks.c */
uint64_t locks_key_for(const struct sm *sm, const struct smp *smp);
/* Learns from an end port's PortInfo which M_Key the node holds. Returns false if there is another to try. */
bool locks_learn(struct sm *sm, struct node *node, const uint8_t *info);

/* survey.c */
extern const struct step survey_step;
void survey_begin_at_local_port(struct sm *sm);
void survey_node(struct sm *sm, struct node *node, uint8_t needs);
void survey_port(struct sm *sm, struct port *port);
/* Has everything that the node holds read again. */
void survey_all_of(struct sm *sm, struct node *node);
bool survey_is_pending(const struct node *node);
/* Leaves the node's needs to the next survey. */
void survey_later(struct sm *sm, struct node *node);
/* Whether the SM's own port leads nowhere. */
bool survey_is_cut_off(const struct sm *sm);
bool survey_is_running(const struct sm *sm);
/* Has its PortInfo read as if it had no extended speeds, which every agent understands. */
void survey_doubt_speeds(struct node *node);
uint32_t port_info_modifier(const struct port *port);
/* Stores a PortInfo from any answer. */
void survey_absorb(struct sm *sm, struct port *port, const uint8_t *info);
void node_update_switch_info(struct node *node, const uint8_t *info);
uint16_t switch_top(const uint8_t *switch_info);

/* cables.c */
bool cables_may_probe(struct sm *sm, struct port *port);
void cables_probe(struct port *port, struct smp *smp);
void cables_port_read(struct sm *sm, struct port *port, enum link_state before);
/* The port's cable does not lead where it was thought to. */
void cables_look_again(struct sm *sm, struct port *port);
void cables_port_failed(struct sm *sm, struct port *port, enum far_fault fault);
/* Asks again wherever a GUID was met twice. Returns whether there is any such port. */
bool cables_probe_contested(struct sm *sm);

/* nodes.c */
struct node *nodes_add(struct sm *sm, const uint8_t *node_info);
/* Ends a survey. Returns false if there is more to probe first. */
bool nodes_settle(struct sm *sm);

/* takeover.c */
extern const struct step first_write_step, first_write_after_keys_step;
/* Whether this PortInfo shows that a peer has been master since this SM last looked. */
bool takeover_sees_a_peers_work(const struct sm *sm, const struct node *node, const uint8_t *info);

/* decide.c */
extern const struct step plan_step, route_step, trees_step;

/* pkeys.c */
extern const struct step read_keys_step, revoke_step, grant_switches_step, grant_ends_step, recheck_keys_step;
bool pkeys_are_safe(const struct port *port);
/* Whether the host at this switch port may still use a key that it was to lose. */
bool pkeys_are_unrevoked(const struct port *gate);
/* Whether this round is to give any host a key that it lacks. */
bool pkeys_are_coming(const struct sm *sm);

/* settings.c */
extern const struct step end_settings_step, link_settings_step, rejoin_step;
/* A Set of the port's PortInfo that changes no state. Its `done` is left to the caller. */
void settings_request(const struct sm *sm, struct port *port, struct smp *smp);
/* Stores the answer to such a Set. Returns false, and has the port surveyed, if it shows a state below `expected`. */
bool settings_absorb(struct sm *sm, const struct smp *smp, const uint8_t *answer, enum link_state expected);
bool settings_can_be_written(const struct sm *sm, const struct port *port);
bool settings_are_written(const struct sm *sm, const struct port *port);

/* states.c */
extern const struct step arm_trunks_step, activate_trunks_step, arm_edges_step, vouch_step, activate_edges_step,
	serve_step;

/* outages.c */
extern const struct step switch_off_step;
/* Logs why, and fills in a Set of this one field. The caller's `done` has the port looked after. */
void outages_request(struct sm *sm, struct port *port, struct smp *smp, const char *why, enum MAD_FIELDS field,
		     unsigned value);
void outages_look_after(struct sm *sm, struct port *port);
/* Records the ports that the plan disables, so that they, and no others, are enabled again later. */
void outages_note_disabled(struct sm *sm);

/* fences.c */
extern const struct step fence_step;
/* Parts that are apart at a takeover may run different policies. All but the largest count as having come later. */
void fences_find_latecomers(struct sm *sm);
void fences_find_quarantine(struct sm *sm);
/* Whether this link may not come up, since it leads to hosts whose old keys stand. */
bool fences_bar(const struct sm *sm, const struct port *port);

/* unicast.c */
extern const struct step read_lft_step, new_lft_step, lft_step, switch_info_step;
/* Has a block written again, to learn whether the switch still takes its table. */
void unicast_doubt(struct node *node);

/* multicast.c */
extern const struct step read_mft_step, prune_step, grow_step;
void multicast_fix_goals(struct sm *sm);
/* Whether the switch's table sends any MLID out of this port. */
bool multicast_uses(const struct port *port);

/* lanes.c */
extern const struct step read_qos_step, qos_step;

/* aliases.c */
extern const struct step aliases_step;

/* election.c */
extern const struct step election_step;
/* Forgets the fabric and reads it afresh, in the given state. */
void election_start_over(struct sm *sm, enum sm_state state, const char *why);
usec election_run(struct sm *sm);
void election_port_changed(struct sm *sm, struct node *node, bool is_sm);
void election_heard(struct sm *sm, struct node *node, const struct manager *manager);
void election_handed_over(struct sm *sm, struct node *node, bool accepted);
/* Whether that node's SM outranks this one. */
bool election_outranks(const struct sm *sm, const struct node *node);
struct node *election_master(const struct sm *sm);
struct manager election_self(const struct sm *sm);
uint8_t election_priority(const struct sm *sm);

/* sminfo.c */
/* The keys that go with this SM_Key, or null if it proves none. */
const struct keys *sminfo_keys_proved(const struct sm *sm, uint64_t key, bool from_peer);
void sminfo_ask(struct smp *smp);
void sminfo_command(struct sm *sm, struct smp *smp, enum sm_command command);
void sminfo_answer(struct sm *sm, const struct packet *packet);

/* standby.c */
usec standby_run(struct sm *sm);
void standby_receive(struct sm *sm, const struct packet *packet);

/* traps.c */
void traps_receive(struct sm *sm, const struct packet *packet);
/* Has its end port and name read again, at a rate that no host can raise. */
void traps_look_at(struct sm *sm, struct node *node);

/* watch.c */
void watch_run(struct sm *sm);
usec watch_due(const struct sm *sm);
bool watch_next(struct sm *sm, struct node *node, struct smp *smp);
void watch_chore(struct sm *sm, struct node *node, uint8_t chore);
void watch_remind(struct sm *sm, struct node *node, usec when);
void watch_back_off(struct sm *sm, struct node *node, struct backoff *backoff);
void watch_node_answers(struct sm *sm, struct node *node);
void watch_node_is_silent(struct sm *sm, struct node *node);

/* audit.c */
void audit_run(struct sm *sm);
usec audit_due(const struct sm *sm);
/* All has just been read, so a large fabric rests as it would after an audit. */
void audit_later(struct sm *sm);
void audit_soon(struct sm *sm);
/* Logs and counts something that this SM did not write, whoever found it. */
[[gnu::format(printf, 3, 4)]] void audit_drift(struct sm *sm, struct node *node, const char *format, ...);

/* start.c */
/* Loads the state and the first policy. False, with the reason logged, if there is none to run. */
[[nodiscard]] bool start_load(struct sm *sm);

/* reload.c */
/* Returns the policy at the path, and its keys; or null. */
[[nodiscard]] struct policy *reload_read(const char *path, struct keys *keys, struct diags *diags);
/* Both log what a load found. The second keeps its first error, if any, for reports. */
void reload_log(struct sm *sm, const struct diags *diags);
void reload_report(struct sm *sm, const struct diags *diags);
void reload_run(struct sm *sm);
/* Called when a plan may be built. Returns the policy that waits for one, if any; pins names that were accepted. */
const struct policy *reload_candidate(struct sm *sm);
/* Puts the loaded policy in force, with its plan, or refuses both. Returns the policy that it replaced. */
[[nodiscard]] struct policy *reload_decide(struct sm *sm, const struct plan *plan);
void reload_end_round(struct sm *sm);
void reload_free(struct sm *sm);

/* changes.c */
void changes_log(struct sm *sm, const struct plan *next);

/* persist.c */
usec persist_run(struct sm *sm);
/* Blocks, so only for the start. */
void persist_keys(struct sm *sm);
/* Has the policy in force saved, and the keys. */
void persist_policy(struct sm *sm);
/* The ledger has gained something that must not be lost once the fabric has been written to. */
void persist_before_writing(struct sm *sm);
bool persist_holds_up_writing(const struct sm *sm);
bool persist_is_done(const struct sm *sm);

/* sm.c */
void sm_exit(struct sm *sm, int status);
