/*
 * recycle.h
 *	  Has the pages of a table that serves as a queue used again, without waiting for a vacuum.
 */
#ifndef TORNADO_RECYCLE_H
#define TORNADO_RECYCLE_H

#include "base/catalog.h"

/*
 * The most for a row's one large value.  That fits in a page, where TOAST would cut it into four,
 * beside the line pointers that the page's earlier rows have left.
 */
#define PAGE_VALUE_SIZE (BLCKSZ - 256)

/* As catalog_delete(), and remember the row's page if it has that to itself. */
extern void recycle_row(CatalogScan *scan);

/* Free the pages of those that no snapshot shows any more. */
extern void recycle_pages(void);

#endif
