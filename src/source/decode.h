/*
 * decode.h
 *	  Turns a message into a row of a source's target.
 */
#ifndef TORNADO_DECODE_H
#define TORNADO_DECODE_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/bitmapset.h"

#include "source/wrapper.h"

typedef struct Decoder Decoder;

typedef struct DecodedRow
{
	const Message *message;
	Bitmapset *given;	   /* the columns, from 0, that the message has a value for */
	Bitmapset *overridden; /* those of them for which leaving it out is not the same as null */
	Datum *values;
	bool *nulls;
} DecodedRow;

/* It holds no resource but memory.  The caller has locked the target. */
extern Decoder *decoder_create(const DataSource *source);
extern TupleDesc decoder_desc(const Decoder *decoder);

/* These raise an error for what is malformed.  The second takes a row that "select" has made. */
extern DecodedRow *decode_message(Decoder *decoder, const Message *message);
extern DecodedRow *decode_tuple(Decoder *decoder, const Message *message, TupleDesc desc,
								HeapTuple tuple);

/* After such an error: the column that a value did not fit, or NULL. */
extern const char *decoder_column(const Decoder *decoder);

/* May a key of this name matter to a target? */
extern bool decode_uses(TupleDesc target, const char *name);

/* The column that gets a source's frames; raises an error if there is none. */
extern PGDLLEXPORT AttrNumber decode_frame_column(const DataSource *source);

#endif
