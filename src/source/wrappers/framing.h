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

/* A JSON document may be this many times as long as a message, and hold this many. */
#define DOCUMENT_FACTOR 4
#define MAX_DOCUMENT_MESSAGES 1000000

#define MAX_EVENT_ID 4000

typedef enum Framing
{
	FRAMING_NDJSON, /* a message for each line that is not blank */
	FRAMING_SSE,	/* for the data of each server-sent event */
	FRAMING_MJPEG,	/* for each part of a multipart body */
	FRAMING_JSON,	/* for each element of an array or feature of a collection; or for the whole */
	FRAMING_JSON_VALUES /* likewise for each of many values, of which a broken one costs a line */
} Framing;

/* After any but the first, a framer can only be destroyed. */
typedef enum FramerStatus
{
	FRAMER_OK,
	FRAMER_OUT_OF_MEMORY,
	FRAMER_DOCUMENT_TOO_LARGE
} FramerStatus;

/* Nothing that they are given outlasts the call. */
typedef struct FrameSink
{
	/* "event" is the name of a server-sent event, and empty if there is none. */
	void (*message)(void *arg, const char *data, size_t length, const char *event);
	void (*too_long)(void *arg);				 /* in place of a message */
	void (*event_id)(void *arg, const char *id); /* after an event that gave one; may be empty */
	void (*retry)(void *arg, int milliseconds);
	void *arg;
} FrameSink;

typedef struct Framer Framer;

/* The limit is a message's, and the Content-Type may be NULL.  NULL without memory. */
extern Framer *framer_create(Framing framing, const char *content_type, size_t limit,
							 const FrameSink *sink);

extern FramerStatus framer_feed(Framer *framer, const char *data, size_t length);

/* The response is complete, and so is a last line without an end. */
extern void framer_finish(Framer *framer);

extern void framer_destroy(Framer *framer);

#endif
