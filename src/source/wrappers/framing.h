/*
 * framing.h
 *	  Cuts an HTTP response into messages.  It needs nothing but the C library.
 *
 * What comes out does not depend on the pieces in which the bytes go in.
 */
#ifndef TORNADO_FRAMING_H
#define TORNADO_FRAMING_H

#include <stdbool.h>
#include <stddef.h>

typedef enum Framing
{
	FRAMING_NDJSON, /* a message for each line that is not blank */
	FRAMING_SSE,	/* for the data of each server-sent event */
	FRAMING_MJPEG	/* for each part of a multipart body */
} Framing;

/* Nothing that they are given outlasts the call. */
typedef struct FrameSink
{
	void (*message)(void *arg, const char *data, size_t length);
	void (*too_long)(void *arg);				 /* in place of a message */
	void (*event_id)(void *arg, const char *id); /* after an event that gave one; printable ASCII */
	void *arg;
} FrameSink;

typedef struct Framer Framer;

/* The Content-Type may be NULL.  It holds about twice the limit at most.  NULL without memory. */
extern Framer *framer_create(Framing framing, const char *content_type, size_t limit,
							 const FrameSink *sink);

/* False without memory, after which it can only be destroyed. */
extern bool framer_feed(Framer *framer, const char *data, size_t length);

/* The response is complete, and so is a last line without an end. */
extern void framer_finish(Framer *framer);

extern void framer_destroy(Framer *framer);

#endif
