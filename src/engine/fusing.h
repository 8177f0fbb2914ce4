/*
 * fusing.h
 *	  Ties fusion to the rounds of the coordinator, or of the lane that it has been moved to.
 */
#ifndef TORNADO_FUSING_H
#define TORNADO_FUSING_H

#include "engine/services.h"

/* As the methods of a Service. */
extern void fusing_begin(Dispatch *dispatch);
extern void fusing_start(Dispatch *dispatch);
extern void fusing_open(Dispatch *dispatch);
extern void fusing_pass(Dispatch *dispatch, const Record *record);

/* For the coordinator, while fusion is in a lane: have a shape join that if it reads a copy. */
extern void fusing_note_shape(int64 shape);

/* The streams whose changes that lane needs. */
extern List *fusing_streams(void);

#endif
