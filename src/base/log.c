#include "base/log.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdio.h>

constexpr size_t LINE_SIZE = 1024;
constexpr size_t REMEMBERED = 256; /* recent lines, in each stream */
constexpr usec PERIOD = 60 * SECOND;
/* A stream may write BURST lines at once, and then one per REFILL. */
constexpr usec BURST = 200;
constexpr usec REFILL = 200 * MILLISECOND;
/* Beyond that, RESERVE lines are kept for hosts that have caused few: FEW at once, and then one per SOURCE_REFILL. */
constexpr usec RESERVE = 50;
constexpr usec FEW = 3;
constexpr usec SOURCE_REFILL = 10 * SECOND;

struct recent {
	char *line;
	unsigned repeats;
	usec until;
};

struct stream {
	struct recent recent[REMEMBERED];
	size_t oldest;
	usec paid_until, skipped_due;
	unsigned long skipped;
};

struct log {
	struct io *io;
	struct stream events, requests;
	usec sources[1021]; /* until when each has paid, by GUID; those that collide share */
	usec due;
};

struct log *log_new(struct io *io)
{
	struct log *log = xcalloc(1, sizeof *log);
	log->io = io;
	log->due = NEVER;
	return log;
}

void log_free(struct log *log)
{
	for (size_t i = 0; log && i < REMEMBERED; i++) {
		free(log->events.recent[i].line);
		free(log->requests.recent[i].line);
	}
	free(log);
}

static void forget(struct log *log, struct recent *recent)
{
	if (recent->repeats)
		log_notice(log, "repeated %u more time%s: %.80s%s", recent->repeats, plural(recent->repeats),
			   recent->line, strlen(recent->line) > 80 ? "..." : "");
	free(recent->line);
	*recent = (struct recent){};
}

/* Whether the line is to be written; if not, it is counted. */
static bool admit(struct log *log, struct stream *stream, usec *source, const char *line)
{
	usec now = log->io->now(log->io);
	for (struct recent *recent = stream->recent; recent < stream->recent + REMEMBERED; recent++) {
		if (recent->line && now < recent->until && strcmp(recent->line, line) == 0) {
			recent->repeats++;
			log->due = MIN(log->due, recent->until);
			return false;
		}
	}
	bool is_modest = source && *source < now + FEW * SOURCE_REFILL;
	if (stream->paid_until >= now + (BURST + is_modest * RESERVE) * REFILL) {
		if (!stream->skipped++)
			stream->skipped_due = now + 10 * SECOND;
		log->due = MIN(log->due, stream->skipped_due);
		return false;
	}
	stream->paid_until = MAX(stream->paid_until, now) + REFILL;
	if (is_modest)
		*source = MAX(*source, now) + SOURCE_REFILL;
	struct recent *slot = &stream->recent[stream->oldest++ % REMEMBERED];
	forget(log, slot);
	*slot = (struct recent){ .line = text_format("%s", line), .until = now + PERIOD };
	return true;
}

[[gnu::format(printf, 4, 0)]] static void emit(struct log *log, struct stream *stream, usec *source, const char *format,
					       va_list arguments)
{
	char line[LINE_SIZE];
	vsnprintf(line, sizeof line, format, arguments);
	text_clean(line, line, sizeof line - 1);
	if (!stream || admit(log, stream, source, line))
		log->io->write_log(log->io, line);
}

#define EMIT(stream, source) \
	va_list arguments; \
	va_start(arguments); \
	if (log) \
		emit(log, stream, source, format, arguments); \
	va_end(arguments)

void log_notice(struct log *log, const char *format, ...)
{
	EMIT(nullptr, nullptr);
}

void log_event(struct log *log, const char *format, ...)
{
	EMIT(&log->events, nullptr);
}

void log_request(struct log *log, uint64_t source, const char *format, ...)
{
	EMIT(&log->requests, &log->sources[source % countof(log->sources)]);
}

static void flush_stream(struct log *log, struct stream *stream, usec now)
{
	for (struct recent *recent = stream->recent; recent < stream->recent + REMEMBERED; recent++) {
		if (recent->repeats && now >= recent->until)
			forget(log, recent);
		else if (recent->repeats)
			log->due = MIN(log->due, recent->until);
	}
	if (stream->skipped && now >= stream->skipped_due) {
		log_notice(log, "%lu more lines came too fast and were left out", stream->skipped);
		stream->skipped = 0;
	} else if (stream->skipped) {
		log->due = MIN(log->due, stream->skipped_due);
	}
}

usec log_flush(struct log *log)
{
	if (log->due != NEVER && log->io->now(log->io) >= log->due) {
		log->due = NEVER;
		flush_stream(log, &log->events, log->io->now(log->io));
		flush_stream(log, &log->requests, log->io->now(log->io));
	}
	return log->due;
}
