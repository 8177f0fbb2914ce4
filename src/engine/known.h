/*
 * known.h
 *	  The queries as they were before the first change that waits.
 */
#ifndef TORNADO_KNOWN_H
#define TORNADO_KNOWN_H

/* Sees a layout and then RECORD_KNOWNs, which it may number. */
typedef void (*KnownVisitor)(char *records, Size size, void *arg);

/*
 * Under the active snapshot, in batches; those that have ended are left out.  The queries are those
 * of the shapes that are NOT_PARKED, or of the parked ones that have missed the held batches from
 * this on.
 */
extern void known_queries(int32 first_missed, KnownVisitor visitor, void *arg);

#endif
