/*
 * writing.h
 *	  Writes the rows of a copy, past its triggers.
 */
#ifndef TORNADO_WRITING_H
#define TORNADO_WRITING_H

#include "fusion/members.h"

/*
 * Have a new row wait for members_flush(), until which no scan sees it.  It is not copied, and is
 * written as it is by then.  Its arrival must be the one after that of the last row that waits.
 */
extern void members_insert(Members *members, Member *member);
extern void members_flush(Members *members);

/* The row with an arrival that has been given out, if that row waits; else NULL. */
extern Member *members_waiting(const Members *members, int64 arrival);

static inline bool
member_waits(const Member *member)
{
	return !ItemPointerIsValid(&member->tid);
}

extern void members_update(Members *members, Member *member);

/* No row may be waiting. */
extern void members_delete(Members *members, const Member *member);

#endif
