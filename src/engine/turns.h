/*
 * turns.h
 *	  How databases take turns when there are more of them than worker slots.
 */
#ifndef TORNADO_TURNS_H
#define TORNADO_TURNS_H

#include "base/registry.h"

/* For the launcher: does some database wait for a slot? */
extern void turns_note_shortage(bool is_short);

/* For a coordinator that has streams: how many evaluators it may start. */
extern int turns_share(DatabaseEntry *entry, int wanted);

/* It has loaded its queries, having begun with that at this time. */
extern void turns_begin(TimestampTz start);

/* Has this process had its slot for long enough, if another has waited for one since then? */
extern bool turns_is_over(TimestampTz since, bool is_idle);

/* Exit if it is another database's turn, to be started again by this time, or by a write. */
extern void turns_offer(DatabaseEntry *entry, TimestampTz due);

#endif
