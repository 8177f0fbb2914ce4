/*
 * recycle.h
 *	  Gives the inbox's pages back to writers as soon as they are consumed.
 */
#ifndef TORNADO_RECYCLE_H
#define TORNADO_RECYCLE_H

#include "access/htup.h"

/* This transaction has deleted a row of the inbox. */
extern void recycle_note(HeapTuple row);

/* Free the pages of those that no snapshot shows any more. */
extern void recycle_pages(void);

#endif
