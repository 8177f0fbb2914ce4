/*
 * drive.h
 *	  Takes a pipeline's tree through the changes of a round.
 */
#ifndef TORNADO_DRIVE_H
#define TORNADO_DRIVE_H

#include "operator/pipeline.h"

/*
 * From this change to the end of the round.  A new tree first reads its tables, as of that change.
 */
extern void drive_changes(Pipeline *pipeline, const Change *first, bool is_new);

/* When on the wall clock the tree has something to do without any change. */
extern TimestampTz drive_due(const Pipeline *pipeline);

#endif
