/*
 * framer.h
 *	  What the files framing*.c share.  Private to them.
 */
#ifndef TORNADO_FRAMER_H
#define TORNADO_FRAMER_H

#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "source/wrappers/framing.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* RFC 7464 and RFC 8142 put it before each text. */
#define RECORD_SEPARATOR '\x1E'

#define MAX_BOUNDARY 100
#define MAX_EVENT_NAME 255

/* Room beyond the limit for what surrounds a message.  A delimiter is looked for in this much. */
#define SLACK 256

typedef struct Span
{
	const char *data;
	size_t length;
} Span;

/* Its data is terminated. */
typedef struct Buffer
{
	char *data;
	size_t length;
	size_t size;
	size_t most;
	bool overflowed; /* it has only the end of what was added */
} Buffer;

typedef enum PartState
{
	PART_SOUGHT,
	PART_HEADERS,
	PART_COUNTED,  /* a body with a Content-Length */
	PART_DELIMITED /* one without */
} PartState;

/* Where in a sequence of JSON values the framer is. */
typedef struct JsonScan
{
	int mark_bytes;	  /* of the byte-order mark; 3 too once something else has come */
	size_t depth;	  /* 0 between values */
	uint64_t objects; /* a bit for each of the outermost levels that is an object */
	bool in_string;
	bool is_escaped;
	char last; /* outside strings, and not blank */
	bool is_within_line;
	bool in_junk;		/* which is neither an object nor an array */
	bool is_recovering; /* the rest of a broken value of several lines may follow */
} JsonScan;

struct Framer
{
	Framing framing;
	size_t limit;
	FrameSink sink;
	FramerStatus status;
	Buffer line;	/* or a JSON value, or the body of a part */
	Buffer message; /* that is put together: an event's data, or a feature and its "crs" */
	bool after_return;
	bool is_past_first_line;

	/* server-sent events */
	char name[MAX_EVENT_NAME + 1];
	bool has_id;
	char id[MAX_EVENT_ID + 1];

	JsonScan json;

	/* parts */
	PartState part;
	size_t remaining;
	char boundary[MAX_BOUNDARY + 1]; /* without the dashes before it */
};

extern void buffer_add(Framer *framer, Buffer *buffer, const char *data, size_t length);
extern void buffer_clear(Buffer *buffer);
extern void framer_deliver(const Framer *framer, Span message, bool overflowed);

/* Those that are fed return how much they have read. */
extern void events_end_line(Framer *framer, Span line);
extern size_t json_feed(Framer *framer, const char *data, size_t length);
extern void json_finish(Framer *framer);
extern void parts_read_content_type(Framer *framer, const char *type);
extern size_t parts_feed(Framer *framer, const char *data, size_t length);
extern void parts_finish(Framer *framer);

static inline Span
contents(const Buffer *buffer)
{
	return (Span){buffer->data ? buffer->data : "", buffer->length};
}

/* These take away what they find, in any letter case. */
static inline bool
take_prefix(Span *span, const char *prefix)
{
	size_t length = strlen(prefix);

	if (span->length < length || strncasecmp(span->data, prefix, length) != 0)
		return false;
	*span = (Span){span->data + length, span->length - length};
	return true;
}

static inline bool
take_suffix(Span *span, const char *suffix)
{
	size_t length = strlen(suffix);

	if (span->length < length || memcmp(span->data + span->length - length, suffix, length) != 0)
		return false;
	span->length -= length;
	return true;
}

static inline bool
is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == RECORD_SEPARATOR;
}

static inline bool
span_is(Span span, const char *text)
{
	return span.length == strlen(text) && memcmp(span.data, text, span.length) == 0;
}

static inline Span
trimmed(Span span)
{
	while (span.length > 0 && is_blank(span.data[0]))
		span = (Span){span.data + 1, span.length - 1};
	while (span.length > 0 && is_blank(span.data[span.length - 1]))
		span.length--;
	return span;
}

#endif
