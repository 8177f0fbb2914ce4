/*
 * cache.h
 *	  A stream's rows in memory, for a join that would otherwise search the table slowly and often.
 */
#ifndef TORNADO_CACHE_H
#define TORNADO_CACHE_H

#include "operator/join/table.h"

typedef struct Cache Cache;

/* In CurrentMemoryContext, and empty.  NULL if the side's rows cannot be cached. */
extern Cache *cache_create(Side *side, Scanner *scanner);

/* Does it have the rows?  Then it must be passed every change. */
extern bool cache_is_filled(const Cache *cache);

/* The bound row comes or goes. */
extern void cache_pass(Cache *cache, int sign);

/* As table_search(), which it may call to fill itself.  False if the table is the better place. */
extern bool cache_search(Cache *cache, Table *table, const Step *step, StoreVisitor visitor,
						 void *arg);

/* The scanner has just made such a search instead. */
extern void cache_note_read(Cache *cache, const Step *step);

/* Empty it, or all of this process's.  No search may be under way. */
extern void cache_empty(Cache *cache);
extern void caches_empty(void);

#endif
