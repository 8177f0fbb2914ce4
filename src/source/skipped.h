/*
 * skipped.h
 *	  The last messages that a source has skipped, kept for its owner to read.
 */
#ifndef TORNADO_SOURCE_SKIPPED_H
#define TORNADO_SOURCE_SKIPPED_H

#include "source/wrapper.h"

/* Of each source. */
#define SKIPS_KEPT 20

#define MAX_REASON_BYTES 1000

/* Those of one transaction.  Zeroed, there are none. */
typedef struct Skips
{
	int64 count;
	struct
	{
		const Message *message;
		char reason[MAX_REASON_BYTES];
	} last[SKIPS_KEPT]; /* a ring */
} Skips;

extern void skips_add(Skips *skips, const Message *message, const char *reason);

/* The last one as a source's last_error; NULL if there is none. */
extern char *skips_describe(const Skips *skips);

/* Store them in place of the oldest.  The source has skipped so many before. */
extern void skips_store(const Skips *skips, int64 source, int64 before);
extern void skips_forget(int64 source);

#endif
