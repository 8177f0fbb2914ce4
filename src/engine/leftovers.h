/*
 * leftovers.h
 *	  Clears away the shapes and the triggers that no query needs any more.
 */
#ifndef TORNADO_LEFTOVERS_H
#define TORNADO_LEFTOVERS_H

/* A query has left the shape; no change is left that needs the retired shape. */
extern void leftovers_note_lost(int64 shape);
extern void leftovers_note_retired(int64 shape);

/* At the start, when any shape may have been left behind. */
extern void leftovers_note_all(void);

/* A lane has ended, whose shapes had to stay. */
extern void leftovers_retry(void);

/* At the end of a round.  What is in use is tried again a while later. */
extern void leftovers_clear(void);

#endif
