/*
 * compact.h
 *	  Smaller images, for the rows that stay in memory.
 */
#ifndef TORNADO_COMPACT_H
#define TORNADO_COMPACT_H

#include "stream/record.h"

typedef struct Compactor Compactor;

/* In CurrentMemoryContext. */
extern Compactor *compactor_create(const LayoutColumn *columns, int ncolumns);

/* As image_pack(), but only compactor_unpack() can read the image.  The values end as they were. */
extern Image *compactor_pack(Compactor *compactor, Datum *values, const bool *nulls);

/* Reads either kind of image.  The values are good until the next call. */
extern void compactor_unpack(Compactor *compactor, const Image *image, Datum *values, bool *nulls);

#endif
