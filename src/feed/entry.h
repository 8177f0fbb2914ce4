/*
 * entry.h
 *	  One result, as a feed holds it and as readers get it.
 */
#ifndef TORNADO_ENTRY_H
#define TORNADO_ENTRY_H

#include "datatype/timestamp.h"

/* Of the lines that feed_line_write() writes. */
#define FEED_FORMAT_VERSION 2

/* Stored as these letters. */
typedef enum FeedOp
{
	FEED_ADD = 'a',
	FEED_REMOVE = 'r',
	FEED_ERROR = 'e',
	FEED_END = 'n'
} FeedOp;

/* Why a key came or went.  Stored as these letters. */
typedef enum EventCause
{
	CAUSE_NONE = 0, /* not an add or a remove of a query with a key */
	CAUSE_ROW = 'w',
	CAUSE_TABLE = 'j',
	CAUSE_TIME = 't',
	CAUSE_RETENTION = 'x',
	CAUSE_QUERY = 'q'
} EventCause;

typedef struct FeedEntry
{
	FeedOp op;
	const char *data; /* JSON; terminated only in an entry that was read from a feed */
	int length;

	/* The two times mean nothing under CAUSE_NONE. */
	EventCause cause;
	TimestampTz event_time;
	TimestampTz since;

	/* What the JSON has lost of the row's values (see json.h); likewise terminated, or NULL. */
	const char *exact;
	int exact_length;

	/* Given by the feed. */
	int64 seq;
	TimestampTz at;
} FeedEntry;

/* The columns that SQL shows of an entry. */
typedef enum EntryColumn
{
	ENTRY_SEQ,
	ENTRY_AT,
	ENTRY_OP,
	ENTRY_DATA,
	ENTRY_EVENT_TIME,
	ENTRY_SINCE,
	ENTRY_CAUSE,
	ENTRY_COLUMNS
} EntryColumn;

/* Of an entry that was read from a feed. */
extern Datum feed_entry_value(const FeedEntry *entry, EntryColumn column, bool *is_null);

/* An entry as a line of text, with a line break.  It takes at most feed_line_size() bytes. */
extern int feed_line_size(const FeedEntry *entry);
extern char *feed_line_write(char *to, const FeedEntry *entry);

/* Fill in all but "at", and terminate the texts in place.  Both return the end of the line. */
extern char *feed_line_read(char *line, FeedEntry *entry);

/* Raise an error unless lines of this format can be read.  They are from this table. */
extern void feed_check_format(int format, const char *table);

extern const char *feed_op_name(FeedOp op);
extern const char *event_cause_name(EventCause cause);

#endif
