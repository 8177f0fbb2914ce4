/*
 * keeper.h
 *	  The coordinator's part: it keeps each stream's store of last rows up with the inbox.
 */
#ifndef TORNADO_LATEST_KEEPER_H
#define TORNADO_LATEST_KEEPER_H

#include "stream/record.h"

/* In the transaction that takes the records out of the inbox.  Each must pass once, in order. */
extern void latest_begin(void);
extern void latest_pass(const Record *record, const LayoutSet *layouts);
extern void latest_end(void);

/* Optional, after the last record: do now the writing that needs no lock on a user's table. */
extern void latest_write(void);

/*
 * Is this process between those calls?  Its own deletions from the inbox are then not in a store.
 */
extern bool latest_is_in_round(void);

#endif
