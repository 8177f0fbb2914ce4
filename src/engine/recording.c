/*
 * recording.c
 *	  The coordinator's copy of a round's changes, from which it writes the lanes' backlog.
 *
 * Which changes lanes need is known only at the end of a round, since a shape that yields in it
 * goes back to its start.  So every round is copied, and nearly all copies are thrown away.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/recording.h"

void
recording_add(Recording *recording, uint64 xid, TimestampTz at, const Record *record)
{
	if (!recording->records)
		recording->records = spool_create();
	if (recording->origin.position.xid != xid || recording->origin.at != at)
	{
		recording->origin = (Pending){.position.xid = xid, .at = at};
		spool_copy(recording->records,
				   &(PartRecord){{sizeof(PartRecord), 0, RECORD_PART}, recording->origin});
	}
	spool_copy(recording->records, record);
}

/* Other kinds are for the coordinator alone. */
static bool
is_wanted(const Record *record, List *relations)
{
	switch (record->kind)
	{
		case RECORD_STREAM:
			return true;
		case RECORD_INSERT:
		case RECORD_DELETE:
		case RECORD_UPDATE:
		case RECORD_WIPED:
		case RECORD_RELOAD:
		case RECORD_CLOCK:
		case RECORD_CLOCK_RESET:
		case RECORD_STORED:
			return record->relation == QUERY_RELATION ||
				   list_member_oid(relations, record->relation);
		default:
			return false;
	}
}

void
recording_write(const Recording *recording, List *relations, InboxWriter *writer)
{
	Pending origin = {0};
	uint64 position = 0;
	const Record *record;

	while (recording->records && (record = spool_read(recording->records, &position)))
	{
		CHECK_FOR_INTERRUPTS();
		if (record->kind == RECORD_PART)
			origin = ((const PartRecord *) record)->part;
		else if (record->kind == RECORD_LAYOUT)
			backlog_write_layout(writer, (const LayoutRecord *) record);
		else if (is_wanted(record, relations))
		{
			backlog_write_origin(writer, origin.position.xid, origin.at);
			inbox_write(writer, record);
		}
	}
}
