/*
 * held.c
 *	  The changes that parked shapes miss.
 *
 * They go back in the inbox, as the parts of one transaction that comes before all others and that
 * readers see only if they ask.  So for evaluators that do ask, it is all just backlog.  A start of
 * the engine leaves the clocks and a reload here, which is where a shape that has just been parked
 * begins.  A replay stores no clock, since the other shapes are further on.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "engine/held.h"
#include "engine/parking.h"
#include "engine/startup.h"
#include "operator/join/queries.h"

#define EXCHANGE_SIZE ((Size) 2 * 1024 * 1024)

void
held_flush(Dispatch *dispatch)
{
	if (dispatch->held.batch.data)
		inbox_hold_flush(&dispatch->held);
}

static void
open_writer(Dispatch *dispatch)
{
	if (!dispatch->held.batch.data)
		inbox_hold_begin(&dispatch->held);
}

static void
hold(Dispatch *dispatch, const Record *record)
{
	open_writer(dispatch);
	if (dispatch->held.next.at != dispatch_wall)
		inbox_hold_flush(&dispatch->held);
	dispatch->held.next.at = dispatch_wall;
	inbox_write(&dispatch->held, record);
}

void
held_add_clock(Dispatch *dispatch, const Tracked *tracked)
{
	ValueRecord record = {{sizeof(ValueRecord), 0, RECORD_CLOCK_RESET, tracked->relation},
						  tracked->seen};

	hold(dispatch, &record.header);
}

static int32
first_missed_by(const Dispatch *dispatch, const Image *query)
{
	return parking_first_missed(shape_of_row(layout_set_read(&dispatch->layouts, query)));
}

/* A query's results stay in order only if it is not moved to a shape that is ahead, or behind. */
static bool
is_for_parked(const Dispatch *dispatch, const Record *record)
{
	const Image *old = record_old_image(record);
	const Image *new = record_new_image(record);

	if (record->kind == RECORD_RETIRED)
		return parking_first_missed(((const ValueRecord *) record)->value) != NOT_PARKED;
	if (record->relation != QUERY_RELATION || !record_is_write(record))
		return false;
	if (old && new &&first_missed_by(dispatch, old) != first_missed_by(dispatch, new))
		parking_await();
	return first_missed_by(dispatch, old ? old : new) != NOT_PARKED;
}

bool
held_take(Dispatch *dispatch, const Record *record)
{
	bool is_theirs = is_for_parked(dispatch, record);

	/* The model that it replaces is deleted as it passes. */
	if (record->kind == RECORD_MODEL)
		parking_await();
	if (record->kind == RECORD_LAYOUT)
	{
		open_writer(dispatch);
		inbox_hold_layout(&dispatch->held, (const LayoutRecord *) record);
	}
	else if (is_theirs || record->kind == RECORD_RELOAD ||
			 (record->kind != RECORD_STREAM && parking_follows(record->relation)))
		hold(dispatch, record);
	return is_theirs;
}

static void
replay_part(Dispatch *dispatch, InboxReader *reader)
{
	const Record *record;

	dispatch_part(dispatch, &reader->part);
	while ((record = inbox_next_record(reader)))
		if (record->kind == RECORD_CLOCK_RESET)
			dispatch_clock(dispatch, record->relation, ((const ValueRecord *) record)->value);
		else
			dispatch_record(dispatch, record);
}

void
held_replay(Dispatch *dispatch)
{
	InboxReader reader;
	Size size = 0;

	dispatch->replays = true;
	inbox_open(&reader, GetActiveSnapshot(), &HELD_TRANSACTION);
	while (inbox_next_part(&reader))
	{
		bool begins = parking_begins_at(reader.part.position.part);

		if (size > 0 && (begins || size >= EXCHANGE_SIZE))
		{
			dispatch_exchange(dispatch, dispatch_wall, false);
			size = 0;
		}
		if (begins)
			startup_introduce(dispatch, &reader.part, reader.part.position.part);
		replay_part(dispatch, &reader);
		size += VARSIZE(reader.batch);
		catalog_delete(&reader.scan);
	}
	inbox_close(&reader);
	dispatch_exchange(dispatch, dispatch_wall, true);
	parking_end();
}
