/*
 * decode.h
 *	  Turns a message into a row of a source's target.
 */
#ifndef TORNADO_DECODE_H
#define TORNADO_DECODE_H

#include "access/tupdesc.h"
#include "nodes/bitmapset.h"

#include "source/link.h"

typedef struct Decoder Decoder;

typedef struct DecodedRow
{
	Bitmapset *given;	   /* the columns, from 0, that the message has a value for */
	Bitmapset *overridden; /* those of them for which leaving it out is not the same as null */
	Datum *values;
	bool *nulls;
} DecodedRow;

/* It holds no resource but memory.  The caller has locked the target. */
extern Decoder *decoder_create(const DataSource *source);
extern TupleDesc decoder_desc(const Decoder *decoder);

/* Raises an error for a malformed message. */
extern DecodedRow *decode_message(Decoder *decoder, const Message *message);

/* May a key of this name matter to a target? */
extern bool decode_uses(TupleDesc target, const char *name);

/* The column that gets a source's frames; raises an error if there is none. */
extern PGDLLEXPORT AttrNumber decode_frame_column(const DataSource *source);

#endif
