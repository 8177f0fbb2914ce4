/*
 * gather.h
 *	  Keeping a statement's new rows in memory, to add them to their indexes all at once.
 */
#ifndef TORNADO_INDEX_GATHER_H
#define TORNADO_INDEX_GATHER_H

#include "index/index.h"
#include "index/segment.h"

/* gather.c */
extern void kd_gather_init(void);
extern bool kd_gather(Relation index, const KdFormedRow *formed);
extern void kd_gather_during(void (*function)(void *), void *arg);
extern void kd_gather_flush(Relation index);

/* insert.c */
extern void kd_insert_batch(Relation index, KdBatch *batch);

#endif
