/*
 * recording.h
 *	  The coordinator's copy of a round's changes, from which it writes the lanes' backlog.
 */
#ifndef TORNADO_RECORDING_H
#define TORNADO_RECORDING_H

#include "stream/backlog.h"

/* Start with zeroes. */
typedef struct Recording
{
	Spool *records;
	Pending origin; /* of the last of them */
} Recording;

/* Before the record is given its number. */
extern void recording_add(Recording *recording, uint64 xid, TimestampTz at, const Record *record);

/* Write what concerns queries, or one of the relations. */
extern void recording_write(const Recording *recording, List *relations, InboxWriter *writer);

#endif
