/*
 * partitions.h
 *	  The partition map outside the engine: stored, logged, and shown to other sessions.
 */
#ifndef TORNADO_PARTITIONS_H
#define TORNADO_PARTITIONS_H

#include "base/registry.h"
#include "partition/balance.h"

/* In a transaction.  Give the pool the stored map of the streams' systems, for so many slots. */
extern void partitions_load(int nslots);

/* In the transaction of the round from which it holds. */
extern void partitions_store(const Adaptation *adaptation, TimestampTz start);

extern void partitions_publish(DatabaseEntry *entry, const PartitionMap *map, const Load *load);

#endif
