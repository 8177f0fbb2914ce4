/*
 * fuser.h
 *	  The engine's part in fusion: it turns changes of streams into changes of their copies.
 */
#ifndef TORNADO_FUSER_H
#define TORNADO_FUSER_H

#include "stream/inbox.h"

/* Takes a record for the evaluators, which has no number yet. */
typedef void (*FusedSender)(Record *record, void *arg);

/* Each round, in the memory context that it keeps. */
extern void fuser_begin(FusedSender sender, void *arg);
extern void fuser_end(void);

/* Read the catalog anew, as of this position: at the start, and after fuser_unload(). */
extern void fuser_load(const Position *position, bool is_start);
extern void fuser_unload(void);
extern bool fuser_is_loaded(void);

/*
 * If it may, the fuser leaves to another process what would hold others up: then it ends the round,
 * and asks to be set aside.  If that cannot be done, it is told to catch up after all.
 */
extern bool fuser_may_put_off;
extern bool fuser_wants_aside(void);
extern void fuser_catch_up(const Position *position);

/* After each record of the inbox has been sent. */
extern void fuser_pass(const Record *record, const Position *position, const LayoutSet *layouts);

/* Write the rows that wait, so that less is left for the end. */
extern void fuser_write(void);

/* Must the round end with the batch at hand? */
extern bool fuser_ends_round(void);

/* What a round leaves for the start of the next to send. */
extern bool fuser_has_news(void);
extern void fuser_send_news(void);

#endif
