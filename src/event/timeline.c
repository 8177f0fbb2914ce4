/*
 * timeline.c
 *	  What each change of a round was, and where the clocks stood at it.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "event/timeline.h"
#include "stream/clock.h"

/* A time that moves: the wall clock, or what a stream has seen. */
typedef struct Hand
{
	TimestampTz time;
	TimestampTz before; /* the last change that moved it */
	uint64 moved;		/* that change, as step_of() gives it */
} Hand;

/* A followed table. */
typedef struct Table
{
	Oid relation;
	Hand seen;
	Mark cause;			/* the last of the table that was passed, */
	uint32 cause_round; /* in this round */
	uint64 described;	/* the value of timeline.streams_version for which the next two hold */
	bool is_stream;
	Stream stream;
} Table;

static struct
{
	Spool *marks;
	uint64 position; /* of the first that has not been taken out */
	uint32 round;
	Hand wall;
	Mark cause; /* the last that was passed */
	HTAB *tables;
	Table *last_table;
	uint64 streams_version;
} timeline = {.round = 1, .wall = {DT_NOBEGIN}, .streams_version = 1};

static Table *
table_of(Oid relation)
{
	bool found;

	if (timeline.last_table && timeline.last_table->relation == relation)
		return timeline.last_table;
	if (!timeline.tables)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Table)};

		timeline.tables = hash_create("tornado clocks", 16, &control, HASH_ELEM | HASH_BLOBS);
	}
	timeline.last_table = hash_search(timeline.tables, &relation, HASH_ENTER, &found);
	if (!found)
		*timeline.last_table = (Table){relation, {relation == WALL_CLOCK ? DT_NOEND : DT_NOBEGIN}};
	return timeline.last_table;
}

/* NULL for a table that is none. */
static const Stream *
stream_of(Oid relation)
{
	Table *table = table_of(relation);

	if (table->described != timeline.streams_version)
	{
		const Stream *stream = stream_find(relation);

		if (stream)
			table->stream = *stream;
		table->is_stream = stream != NULL;
		table->described = timeline.streams_version;
	}
	return table->is_stream ? &table->stream : NULL;
}

void
timeline_forget_streams(void)
{
	timeline.streams_version++;
}

Mark *
timeline_add(uint32 change, MarkKind kind, Size size)
{
	Mark *mark;

	if (!timeline.marks)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		timeline.marks = spool_create();
		MemoryContextSwitchTo(caller);
	}
	mark = spool_add(timeline.marks, size);
	mark->change = change;
	mark->kind = kind;
	return mark;
}

/* False if the record brings no new time. */
static bool
new_time(const Stream *stream, const Record *record, const LayoutSet *layouts, TimestampTz *time)
{
	const Row *new_row = layout_set_read(layouts, record_new_image(record));
	const Row *old_row = new_row ? layout_set_read(layouts, record_old_image(record)) : NULL;
	TimestampTz old_time;

	return new_row && stream_row_time(stream, new_row, time) &&
		   !(old_row && stream_row_time(stream, old_row, &old_time) && old_time == *time);
}

/* What a trigger inserts or updates during retention is a write like any other. */
static EventCause
cause_of(const Record *record)
{
	if (record->kind == RECORD_MODEL)
		return CAUSE_TABLE;
	if (!record_is_write(record) && record->kind != RECORD_RELOAD && record->kind != RECORD_STORED)
		return CAUSE_NONE;
	if (record->relation == QUERY_RELATION)
		return CAUSE_QUERY;
	if (record->order == ORDER_OF_RETENTION && !record_new_image(record))
		return CAUSE_RETENTION;
	return stream_of(record->relation) ? CAUSE_ROW : CAUSE_TABLE;
}

void
timeline_add_cause(uint32 change, const Record *record, const LayoutSet *layouts)
{
	EventCause cause = cause_of(record);
	Mark *mark;

	if (cause == CAUSE_NONE)
		return;
	mark = timeline_add(change, MARK_CAUSE, sizeof(Mark));
	mark->relation = record->relation;
	mark->cause = cause;
	mark->has_time =
		cause == CAUSE_ROW && new_time(stream_of(record->relation), record, layouts, &mark->time);
}

bool
timeline_is_empty(void)
{
	return !timeline.marks || spool_size(timeline.marks) == timeline.position;
}

const Mark *
timeline_next(uint32 change)
{
	uint64 position = timeline.position;
	const Mark *mark = timeline.marks ? spool_read(timeline.marks, &position) : NULL;

	if (!mark || mark->change > change)
		return NULL;
	timeline.position = position;
	return mark;
}

/* Tells a change from those of other rounds too. */
static uint64
step_of(uint32 change)
{
	return (uint64) timeline.round << 32 | change;
}

/* What a fusion makes of a row has that row's number, and comes after it. */
void
timeline_pass(const Mark *mark)
{
	Hand *hand;

	if (mark->kind != MARK_CLOCK)
	{
		if (timeline.cause.change != mark->change)
			timeline.cause = *mark;
		table_of(mark->relation)->cause = *mark;
		table_of(mark->relation)->cause_round = timeline.round;
		return;
	}
	hand = mark->relation == WALL_CLOCK ? &timeline.wall : &table_of(mark->relation)->seen;
	if (hand->moved != step_of(mark->change))
		hand->before = hand->time;
	hand->moved = step_of(mark->change);
	hand->time = mark->time;
}

TimestampTz
timeline_seen(Oid stream)
{
	return table_of(stream)->seen.time;
}

TimestampTz
timeline_clock(Oid stream)
{
	TimestampTz seen = timeline_seen(stream);

	return Min(seen, timeline.wall.time);
}

TimestampTz
timeline_clock_after(Oid stream, const Mark *mark)
{
	TimestampTz seen = timeline_seen(stream);

	if (mark->relation == WALL_CLOCK)
		return Min(seen, mark->time);
	return Min(mark->relation == stream ? mark->time : seen, timeline.wall.time);
}

static TimestampTz
time_before(const Hand *hand, uint32 change)
{
	return hand->moved == step_of(change) ? hand->before : hand->time;
}

/* Without a cause, it is time that has passed. */
static Occasion
occasion_of(TimestampTz clock, const Mark *cause)
{
	if (!cause)
		return (Occasion){clock, clock, CAUSE_TIME};
	return (Occasion){clock, cause->has_time ? cause->time : clock, cause->cause};
}

/* A query may compare with another clock than this stream's, and its moments are of that clock. */
Occasion
timeline_occasion(Oid stream, uint32 change, TimestampTz moment)
{
	TimestampTz clock = timeline_clock(stream);
	const Mark *cause = &timeline.cause;

	if (moment != DT_NOEND)
	{
		TimestampTz seen = time_before(&table_of(stream)->seen, change);
		TimestampTz before = Min(seen, time_before(&timeline.wall, change));

		moment = Min(Max(moment, before), clock);
		return (Occasion){moment, moment, CAUSE_TIME, .is_moment = moment > before};
	}
	return occasion_of(clock, cause->change == change ? cause : NULL);
}

Occasion
timeline_round_occasion(Oid stream, List *relations)
{
	const Mark *last = NULL;
	ListCell *cell;

	foreach(cell, relations)
	{
		const Table *table = table_of(lfirst_oid(cell));

		if (table->cause_round == timeline.round && (!last || table->cause.change > last->change))
			last = &table->cause;
	}
	return occasion_of(timeline_clock(stream), last);
}

uint32
timeline_round(void)
{
	return timeline.round;
}

void
timeline_end_round(void)
{
	Assert(timeline_is_empty());
	if (timeline.marks)
		spool_truncate(timeline.marks, 0);
	timeline.position = 0;
	timeline.cause.change = 0;
	timeline.round++;
}
