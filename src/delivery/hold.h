/*
 * hold.h
 *	  Keeps the rows of the feed that a consumer lacks, past their keep.
 */
#ifndef TORNADO_HOLD_H
#define TORNADO_HOLD_H

#include "feed/feed.h"

/* See FeedObserver. */
extern void hold_begin(void);
extern TimestampTz hold_until(const FeedRow *row, TimestampTz now);

/* When something from that time is older than tornado.max_lag. */
extern TimestampTz hold_limit(TimestampTz at);

#endif
