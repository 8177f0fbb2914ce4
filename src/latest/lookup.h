/*
 * lookup.h
 *	  Finds objects' last rows in the stream's table.
 *
 * These see past row-level security, and run the stream's condition "valid".
 */
#ifndef TORNADO_LATEST_LOOKUP_H
#define TORNADO_LATEST_LOOKUP_H

#include "latest/set.h"

/* Fill an empty set.  False if its rows have come to more than so many bytes. */
extern bool lookup_all(LatestSet *set, Snapshot snapshot, Size max_bytes);

/* Find those that are LAST_UNKNOWN. */
extern void lookup_unknown(LatestSet *set, Snapshot snapshot);

#endif
