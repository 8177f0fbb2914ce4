/*
 * sorter.h
 *	  Puts results in the order of their keys.
 */
#ifndef TORNADO_SORTER_H
#define TORNADO_SORTER_H

#include "feed/result.h"

/* A key is any bytea of four bytes or more.  The sort is quickest if few keys share those four. */
typedef struct Sorter Sorter;

/* It keeps all that it is given in the present memory context. */
extern Sorter *sorter_create(void);

extern void sorter_add(Sorter *sorter, const bytea *key);
extern void sorter_sort(Sorter *sorter);

/* The next key, for the caller to free.  At the end it is NULL, and the sorter is gone. */
extern bytea *sorter_next(Sorter *sorter);

#endif
