/*
 * floor.h
 *	  The transaction id below which the inbox has nothing, and never will.
 *
 * Until a vacuum, the inbox's index leads through the dead rows of all that has passed.  The
 * coordinator keeps off them by its Horizon, and a session that has none starts from the floor.
 */
#ifndef TORNADO_FLOOR_H
#define TORNADO_FLOOR_H

#include "stream/inbox.h"

/* As inbox_visit() of all that the snapshot shows. */
extern void floor_visit_inbox(Snapshot snapshot, Oid relation, RecordVisitor visitor, void *arg);

/* For the coordinator: a record passes; and a round ends, which now and then raises the floor. */
extern void floor_count(const Record *record);
extern void floor_raise(void);

#endif
