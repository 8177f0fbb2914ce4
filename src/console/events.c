/*
 * events.c
 *	  The feeds of some queries, as server-sent events.
 *
 * All of a page's queries share one response, since a browser opens only a few to one server.
 *
 * The feeds are read only when the browser has taken all that was read before, and in between the
 * session is idle.  It does not LISTEN: a listener that does not read fills the server's queue.  So
 * a slow browser merely falls behind.
 */
#include <stdlib.h>
#include <string.h>

#include "api.h"
#include "events.h"

#define MAX_FEEDS 64
#define POLL_MILLISECONDS 100
#define POLLS_PER_HEARTBEAT 50
#define BATCH_BYTES (1024 * 1024)
#define MAX_BATCH_ROWS 5000
#define FIRST_BATCH_ROWS 20
#define HEARTBEAT "event: alive\ndata: {}\n\n"
#define OPERATOR_INTERVENTION "57"
#define RESULTS_ARE_GONE "55000"

typedef struct Feed
{
	char *name;
	char seq[24]; /* empty until the browser has a place to read on from */
	long batch;	  /* about as many rows as make BATCH_BYTES */
	bool has_ended;
} Feed;

typedef struct Events
{
	Session *session;
	Feed feeds[MAX_FEEDS];
	int count;
	bool is_behind;
	Buffer pending;
	size_t sent;
} Events;

/* Both give no row if there is nothing new, and else the last seq, a count, and the results. */
static const char read_on[] = "SELECT max(seq), count(*), "
							  "string_agg(format('[\"%s\",%s]', op, " VERBATIM(
								  "data") "), ',' ORDER BY seq) "
										  "FROM tornado.results($1, $2, $3) HAVING count(*) > 0";

/* A query that emits matches has no answer, and is read from its beginning. */
static const char start[] =
	"SELECT coalesce(max(seq), 0), count(data), "
	"string_agg('[\"add\",' || " VERBATIM(
		"data") " || ']', ',') "
				"FROM (SELECT a.* FROM tornado.queries q, tornado.answer(q.name) a "
				"WHERE q.name = $1 AND q.emit = 'changes' LIMIT " MAX_ROWS " + 1) answer";

/* An event about a feed is left open, for more members. */
static Buffer *
begin_event(Events *events, const char *kind, const Feed *feed)
{
	buffer_add(&events->pending, "event: ");
	buffer_add(&events->pending, kind);
	buffer_add(&events->pending, "\ndata: {\"query\":");
	buffer_add_json(&events->pending, feed->name);
	return &events->pending;
}

/* After a gap the feed starts afresh, and after a time-out or the like it is tried again. */
static void
send_problem(Events *events, Feed *feed, const PGresult *result)
{
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	Buffer *event = begin_event(events, "problem", feed);

	if (code && feed->seq[0] && strcmp(code, RESULTS_ARE_GONE) == 0)
		feed->seq[0] = '\0';
	else
		feed->has_ended = !code || !starts_with(code, OPERATOR_INTERVENTION);
	buffer_add(event, ",\"error\":");
	add_report(event, result);
	buffer_add(event, "}\n\n");
}

static void
send_results(Events *events, Feed *feed, const PGresult *result)
{
	Buffer *event = begin_event(events, "results", feed);

	buffer_add(event, feed->seq[0] ? ",\"reset\":false,\"seq\":" : ",\"reset\":true,\"seq\":");
	(void) snprintf(feed->seq, sizeof(feed->seq), "%s", PQgetvalue(result, 0, 0));
	buffer_add(event, feed->seq);
	buffer_add(event, ",\"results\":[");
	buffer_add(event, PQgetvalue(result, 0, 2));
	buffer_add(event, "]}\n\n");
}

/* True if more results may be waiting. */
static bool
read_feed(Events *events, Feed *feed)
{
	bool is_start = !feed->seq[0];
	char batch[24];
	const char *const values[] = {feed->name, feed->seq, batch};
	PGresult *result;
	bool is_behind = false;

	(void) snprintf(batch, sizeof(batch), "%ld", feed->batch);
	result = session_run(events->session, is_start ? start : read_on, is_start ? 1 : 3, values);
	if (PQresultStatus(result) != PGRES_TUPLES_OK && !session_is_lost(events->session))
		send_problem(events, feed, result);
	else if (PQntuples(result) == 1)
	{
		long rows = strtol(PQgetvalue(result, 0, 1), NULL, 10);
		long fitting = rows * BATCH_BYTES / (PQgetlength(result, 0, 2) + 1) + 1;

		is_behind = is_start || rows == feed->batch;
		feed->batch = fitting < MAX_BATCH_ROWS ? fitting : MAX_BATCH_ROWS;
		send_results(events, feed, result);
	}
	PQclear(result);
	return is_behind;
}

/* Waits until there is something to send; false if the browser or the database has gone. */
static bool
refill(Events *events)
{
	events->pending.length = events->sent = 0;
	for (int polls = 0; events->pending.length == 0; polls++)
	{
		if (!session_pause(events->session, events->is_behind ? 0 : POLL_MILLISECONDS))
			return false;
		events->is_behind = false;
		for (int i = 0; i < events->count; i++)
			if (!events->feeds[i].has_ended)
				events->is_behind |= read_feed(events, &events->feeds[i]);
		if (session_is_lost(events->session))
			return false;
		if (polls == POLLS_PER_HEARTBEAT)
			buffer_add(&events->pending, HEARTBEAT);
	}
	return true;
}

static ssize_t
produce(void *arg, uint64_t position, char *out, size_t room)
{
	Events *events = arg;
	size_t length;

	if (events->sent == events->pending.length && !refill(events))
		return MHD_CONTENT_READER_END_OF_STREAM;
	length = events->pending.length - events->sent;
	length = length < room ? length : room;
	memcpy(out, events->pending.data + events->sent, length);
	events->sent += length;
	return (ssize_t) length;
}

static void
release(void *arg)
{
	Events *events = arg;

	for (int i = 0; i < events->count; i++)
		free(events->feeds[i].name);
	session_end(events->session);
	free(events->pending.data);
	free(events);
}

static Events *
make_events(Session *session, const PGresult *positions)
{
	Events *events = allocated(calloc(1, sizeof(Events)));

	events->session = session;
	events->count = PQntuples(positions);
	events->is_behind = true;
	for (int i = 0; i < events->count; i++)
	{
		Feed *feed = &events->feeds[i];

		feed->name = allocated(strdup(PQgetvalue(positions, i, 0)));
		feed->batch = FIRST_BATCH_ROWS;
		(void) snprintf(feed->seq, sizeof(feed->seq), "%s", PQgetvalue(positions, i, 1));
	}
	buffer_add(&events->pending, HEARTBEAT);
	return events;
}

struct MHD_Response *
events_respond(Session *session, const char *positions, Buffer *error)
{
	PGresult *result =
		session_run(session, "SELECT key, value::bigint FROM jsonb_each_text($1)", 1, &positions);
	struct MHD_Response *response = NULL;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
	{
		buffer_add(error, "{\"error\":");
		add_report(error, result);
		buffer_add(error, "}");
	}
	else if (PQntuples(result) > MAX_FEEDS)
		buffer_add(error, "{\"error\":{\"message\":\"too many queries at once\"}}");
	else
		response = allocated(MHD_create_response_from_callback(
			MHD_SIZE_UNKNOWN, 65536, produce, make_events(session, result), release));
	if (!response)
		session_end(session);
	PQclear(result);
	return response;
}
