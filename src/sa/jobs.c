/* Long searches, done in slices. Ports take turns, and each port's searches are done one after another. */
#include "sa/query.h"

#include <utlist.h>

constexpr size_t SLICE = 4096;
constexpr size_t WORK_PER_RUN = 6 * SLICE;
/* While unfinished answers hold more than this, only the largest grows. It ends soon, one way or the other. */
constexpr size_t BYTES_SHARED = 64 << 20;
/*
 * The kernel keeps a table until its requester acknowledges it, or for 8 s. So that one who never does cannot fill
 * memory, tables of more than a few packets go out at a pace: 32 MB a second, after a burst of four seconds' worth.
 */
constexpr size_t SMALL_ANSWER = 4096;
constexpr usec BYTES_PER_USEC = 32;
constexpr usec BURST = 4 * SECOND;
/* The longest request is a MultiPathRecord with 255 GIDs on each side. */
constexpr size_t REQUEST_MAX = SA_HEADER + 24 + sizeof(struct gid) * 2 * 255;

struct job {
	struct query query;
	buffer reply;
	struct job *prev, *next;
	alignas(8) uint8_t request[];
};

/* A requester that tires of waiting asks again. */
static bool is_queued(const struct client *client, const struct query *query)
{
	for (const struct job *job = client->jobs; job; job = job->next)
		if (job->query.mad->mad_hdr.tid == query->mad->mad_hdr.tid &&
		    job->query.address.qpn == query->address.qpn)
			return true;
	return false;
}

void jobs_add(struct query *query)
{
	struct sa *sa = query->sa;
	struct client *client = sa_client(sa, query->requester);
	/* Linux fails a request that is answered "busy", but repeats one that is not answered. */
	if (is_queued(client, query) || !query_has_room(query, 0, client->job_count, sa->job_count,
							&sa->policy->sa_limits.queued_requests, "queued_requests")) {
		sa->counters->dropped++;
		return;
	}
	size_t length = MAX(sizeof *query->mad, MIN(query->length, REQUEST_MAX));
	struct job *job = xcalloc(1, sizeof *job + length);
	job->query = *query;
	job->query.mad = memcpy(job->request, query->mad, length);
	job->query.reply = &job->reply;
	job->query.has_turn = true;

	/* It starts again when its turn comes, so that a waiting job holds no records. */
	memset(job->query.cursor, 0, sizeof query->cursor);
	job->query.count = 0;
	job->reply.at = xreserve(nullptr, &job->reply.room, sizeof *query->mad, 1);
	job->reply.count = SA_HEADER;

	if (!client->jobs)
		CDL_APPEND(sa->waiting, client);
	DL_APPEND(client->jobs, job);
	client->job_count++;
	sa->job_count++;
	sa->job_bytes += job->reply.count;
}

static void send_large(struct query *query, usec now)
{
	struct sa *sa = query->sa;
	if (!query->status)
		sa->paused_until = MAX(sa->paused_until, now - BURST) + (usec)query->reply->count / BYTES_PER_USEC;
	query_reply(query);
}

void jobs_answer(struct query *query)
{
	struct io *io = query->sa->io;
	if (query->reply->count <= SMALL_ANSWER)
		query_reply(query);
	else if (io->now(io) >= query->sa->paused_until)
		send_large(query, io->now(io));
	else
		jobs_add(query);
}

static void end_first_job(struct sa *sa, struct client *client)
{
	struct job *job = client->jobs;
	DL_DELETE(client->jobs, job);
	if (!client->jobs)
		CDL_DELETE(sa->waiting, client);
	client->job_count--;
	sa->job_count--;
	sa->job_bytes -= job->reply.count;
	vec_free(&job->reply);
	free(job);
}

void jobs_drop(struct sa *sa, struct client *client)
{
	while (client->jobs)
		end_first_job(sa, client);
}

static struct client *next_turn(struct sa *sa)
{
	struct client *chosen = sa->waiting;
	for (struct client *other = chosen->next; other != sa->waiting && sa->job_bytes > BYTES_SHARED;
	     other = other->next)
		if (other->jobs->reply.count > chosen->jobs->reply.count)
			chosen = other;
	sa->waiting = chosen->next;
	return chosen;
}

usec jobs_run(struct sa *sa, usec now)
{
	for (size_t work = 0; sa->waiting && now >= sa->paused_until && work < WORK_PER_RUN;) {
		struct client *client = next_turn(sa);
		struct job *job = client->jobs;
		size_t worked = job->query.work, held = job->reply.count;
		bool complete = query_search(&job->query, SLICE);
		work += MAX(SLICE / 8, job->query.work - worked);
		sa->job_bytes += job->reply.count - held;
		if (complete) {
			send_large(&job->query, now);
			end_first_job(sa, client);
		}
	}
	return sa->waiting ? MAX(now, sa->paused_until) : NEVER;
}
