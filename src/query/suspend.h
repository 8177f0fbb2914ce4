/*
 * suspend.h
 *	  Has queries let go of a table for part of a transaction, so that it can be altered.
 */
#ifndef TORNADO_SUSPEND_H
#define TORNADO_SUSPEND_H

#include "query/shape.h"

/* Set up the transaction callback; once, when the library is loaded. */
extern void suspend_install(void);

/* A query has left this shape for another.  Raises an error if it would miss rows by that. */
extern void suspend_note_departure(int64 shape, const text *query);

/*
 * Lock what a loaded shape reads.  If that has waited for a migration, the shape may name columns
 * and views that are gone: then it is loaded again, in place.
 */
extern void suspend_outwait(Shape *shape);

#endif
