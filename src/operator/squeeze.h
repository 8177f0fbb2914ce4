/*
 * squeeze.h
 *	  Smaller images, for the rows that stay in memory.
 */
#ifndef TORNADO_SQUEEZE_H
#define TORNADO_SQUEEZE_H

#include "stream/record.h"

typedef struct Squeezer Squeezer;

/* In CurrentMemoryContext.  It keeps the pointer to the columns. */
extern Squeezer *squeezer_create(const LayoutColumn *columns, int ncolumns);

/* As image_pack(), but only squeezer_unpack() can read the image.  The values end as they were. */
extern Image *squeezer_pack(Squeezer *squeezer, Datum *values, const bool *nulls);

/* Reads either kind of image.  The values are good until the next call. */
extern void squeezer_unpack(Squeezer *squeezer, const Image *image, Datum *values, bool *nulls);

#endif
