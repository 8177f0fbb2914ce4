/*
 * entry.c
 *	  One result, as a feed holds it and as readers get it.
 *
 * It is stored as a line of text, so that it comes through a dump into any encoding:
 *
 *		<seq> <op letter> <JSON>
 *		<seq> <op letter><cause letter> <event_time> <since> <JSON>
 *
 * Times are microseconds since 2000, as in a TimestampTz.  A tab and the exact values may follow
 * the JSON.  Format 1 of the feed has only the first kind of line, and no exact values.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "feed/entry.h"
#include "feed/json.h"

static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("row of tornado.feed is damaged"));
}

const char *
feed_op_name(FeedOp op)
{
	switch (op)
	{
		case FEED_ADD:
			return "add";
		case FEED_REMOVE:
			return "remove";
		case FEED_ERROR:
			return "error";
		case FEED_END:
			return "end";
	}
	report_damage();
	return NULL;
}

const char *
event_cause_name(EventCause cause)
{
	switch (cause)
	{
		case CAUSE_NONE:
			return NULL;
		case CAUSE_ROW:
			return "row";
		case CAUSE_TABLE:
			return "table";
		case CAUSE_TIME:
			return "time";
		case CAUSE_RETENTION:
			return "retention";
		case CAUSE_QUERY:
			return "query";
	}
	report_damage();
	return NULL;
}

Datum
feed_entry_value(const FeedEntry *entry, EntryColumn column, bool *is_null)
{
	*is_null = column >= ENTRY_EVENT_TIME && entry->cause == CAUSE_NONE;
	switch (*is_null ? ENTRY_COLUMNS : column)
	{
		case ENTRY_SEQ:
			return Int64GetDatum(entry->seq);
		case ENTRY_AT:
			return TimestampTzGetDatum(entry->at);
		case ENTRY_OP:
			return CStringGetTextDatum(feed_op_name(entry->op));
		case ENTRY_DATA:
			return DirectFunctionCall1(jsonb_in, CStringGetDatum(entry->data));
		case ENTRY_EVENT_TIME:
			return TimestampTzGetDatum(entry->event_time);
		case ENTRY_SINCE:
			return TimestampTzGetDatum(entry->since);
		case ENTRY_CAUSE:
			return CStringGetTextDatum(event_cause_name(entry->cause));
		case ENTRY_COLUMNS:
			break;
	}
	return (Datum) 0;
}

int
feed_line_size(const FeedEntry *entry)
{
	int numbers = entry->cause == CAUSE_NONE ? 1 : 3;

	return numbers * (MAXINT8LEN + 1) + entry->length + entry->exact_length + 5;
}

char *
feed_line_write(char *to, const FeedEntry *entry)
{
	to += pg_lltoa(entry->seq, to);
	*to++ = ' ';
	*to++ = (char) entry->op;
	if (entry->cause != CAUSE_NONE)
	{
		*to++ = (char) entry->cause;
		*to++ = ' ';
		to += pg_lltoa(entry->event_time, to);
		*to++ = ' ';
		to += pg_lltoa(entry->since, to);
	}
	*to++ = ' ';
	memcpy(to, entry->data, entry->length);
	to += entry->length;
	if (entry->exact_length > 0)
	{
		*to++ = EXACT_SEPARATOR;
		memcpy(to, entry->exact, entry->exact_length);
		to += entry->exact_length;
	}
	*to++ = '\n';
	return to;
}

void
feed_check_format(int format, const char *table)
{
	if (format > FEED_FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row of tornado.%s has an unknown format", table),
				errhint("It may have been written by a later version of Tornado."));
}

/* Version 0.1.0 stored such results.  They must not keep a reader from those that follow. */
static void
replace_too_large(FeedEntry *entry)
{
	static const char error[] = "{\"message\":\"" TOO_LARGE_MESSAGE "\"}";

	*entry = (FeedEntry){.seq = entry->seq,
						 .at = entry->at,
						 .op = FEED_ERROR,
						 .data = error,
						 .length = sizeof(error) - 1};
}

char *
feed_line_read(char *line, FeedEntry *entry)
{
	char *end = strchr(line, '\n');

	if (!end)
	{
		report_damage();
		pg_unreachable();
	}
	*end = '\0';
	entry->seq = strtoll(line, &line, 10);
	if (end - line < 3)
		report_damage();
	entry->op = (FeedOp) line[1];
	line += 2;
	entry->cause = *line == ' ' ? CAUSE_NONE : (EventCause) *line;
	if (entry->cause != CAUSE_NONE)
	{
		entry->event_time = strtoll(line + 1, &line, 10);
		entry->since = strtoll(line, &line, 10);
	}
	if (*line++ != ' ')
		report_damage();
	entry->data = line;
	entry->length = (int) (end - line);
	row_split_exact(line, &entry->length, &entry->exact, &entry->exact_length);
	line[entry->length] = '\0';
	if (!json_fits_jsonb(entry->data, entry->length))
		replace_too_large(entry);
	return end + 1;
}
