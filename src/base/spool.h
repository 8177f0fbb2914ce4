/*
 * spool.h
 *	  A sequence of items that moves to a temporary file when it grows large.
 *
 * Unlike a tuplestore it can be cut back to a mark, and belongs to no (sub)transaction.  An item is
 * maximally aligned and begins with its size, as a uint32.
 */
#ifndef TORNADO_SPOOL_H
#define TORNADO_SPOOL_H

typedef struct Spool Spool;

#define ITEM_SIZE(item) (*(const uint32 *) (item))

/* Lives in CurrentMemoryContext, and closes its file when that is reset. */
extern Spool *spool_create(void);

/* Room for an item, zeroed but for its size; good until the next call. */
extern void *spool_add(Spool *spool, Size size);
extern void spool_copy(Spool *spool, const void *item);

/* The size is also a mark to truncate to.  Truncating cannot fail. */
extern uint64 spool_size(const Spool *spool);
extern void spool_truncate(Spool *spool, uint64 mark);

/* The item at *position, which is advanced; NULL at the end.  Good until the next call. */
extern const void *spool_read(Spool *spool, uint64 *position);

#endif
