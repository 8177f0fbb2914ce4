/*
 * insert.h
 *	  Writes a source's messages to its target.
 */
#ifndef TORNADO_INSERT_H
#define TORNADO_INSERT_H

#include "base/guard.h"
#include "source/skipped.h"

typedef enum InsertOutcome
{
	INSERT_DONE,
	INSERT_BUSY,  /* a lock is taken */
	INSERT_FAILED /* for a reason that is not any one message's */
} InsertOutcome;

typedef struct Insertion
{
	int64 rows;
	Skips skips;
	char *error; /* why it has failed */
} Insertion;

/* In a transaction, which the caller must roll back unless they are done. */
extern InsertOutcome insert_messages(const DataSource *source, const Identity *owner,
									 List *messages, Insertion *insertion);

/*
 * What guard_error means, for a role's writing to a table.  With INSERT_DONE it is the fault of a
 * row, and other rows may do.
 */
extern InsertOutcome insert_judge_error(Oid target, Oid role);

#endif
