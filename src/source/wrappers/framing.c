/*
 * framing.c
 *	  Cuts an HTTP response into messages.
 *
 * All three formats are read by lines, except for a part that says how long it is.  A line that is
 * too long is dropped as it comes, so a sender cannot make us hold more than the limit.
 */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "source/wrappers/framing.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define MAX_BOUNDARY 100
#define MAX_EVENT_ID 1000

/* Room beyond the limit for what surrounds a message.  A delimiter is looked for in this much. */
#define SLACK 256

/* More memory than this is given back after use. */
#define KEPT_BYTES ((size_t) 256 * 1024)

#define NO_LENGTH SIZE_MAX

typedef struct Span
{
	const char *data;
	size_t length;
} Span;

typedef struct Buffer
{
	char *data;
	size_t length;
	size_t size;
	bool overflowed; /* it has only the end of what was added */
} Buffer;

typedef enum PartState
{
	PART_SOUGHT,
	PART_HEADERS,
	PART_COUNTED,  /* a body with a Content-Length */
	PART_DELIMITED /* one without */
} PartState;

struct Framer
{
	Framing framing;
	size_t limit;
	FrameSink sink;
	bool out_of_memory;
	Buffer line; /* or the body of a part */
	bool after_return;
	bool is_past_first_line;

	/* server-sent events */
	Buffer event;
	bool has_id;
	char id[MAX_EVENT_ID + 1];

	/* parts */
	PartState part;
	size_t remaining;
	char boundary[MAX_BOUNDARY + 1]; /* without the dashes before it */
};

static void
buffer_add(Framer *framer, Buffer *buffer, const char *data, size_t length)
{
	size_t most = framer->limit + SLACK;

	if (length > most - buffer->length)
	{
		size_t kept = length >= SLACK ? 0 : SLACK - length;

		if (kept > 0 && buffer->data)
			memmove(buffer->data, buffer->data + buffer->length - kept, kept);
		data += length - (SLACK - kept);
		length = SLACK - kept;
		buffer->length = kept;
		buffer->overflowed = true;
	}
	if (buffer->length + length >= buffer->size)
	{
		size_t size = 2 * (buffer->length + length) < most ? 2 * (buffer->length + length) : most;
		char *grown = realloc(buffer->data, size + 1);

		framer->out_of_memory |= !grown;
		if (!grown)
			return;
		buffer->data = grown;
		buffer->size = size + 1;
	}
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
}

static void
buffer_clear(Buffer *buffer)
{
	if (buffer->size > KEPT_BYTES)
	{
		free(buffer->data);
		*buffer = (Buffer){0};
	}
	buffer->length = 0;
	buffer->overflowed = false;
}

static Span
contents(const Buffer *buffer)
{
	return (Span){buffer->data ? buffer->data : "", buffer->length};
}

/* These take away what they find, in any letter case. */
static bool
take_prefix(Span *span, const char *prefix)
{
	size_t length = strlen(prefix);

	if (span->length < length || strncasecmp(span->data, prefix, length) != 0)
		return false;
	*span = (Span){span->data + length, span->length - length};
	return true;
}

static bool
take_suffix(Span *span, const char *suffix)
{
	size_t length = strlen(suffix);

	if (span->length < length || memcmp(span->data + span->length - length, suffix, length) != 0)
		return false;
	span->length -= length;
	return true;
}

/* With the separator that RFC 7464 puts before each record. */
static bool
is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\x1E';
}

static Span
trimmed(Span span)
{
	while (span.length > 0 && is_blank(span.data[0]))
		span = (Span){span.data + 1, span.length - 1};
	while (span.length > 0 && is_blank(span.data[span.length - 1]))
		span.length--;
	return span;
}

static void
deliver(const Framer *framer, Span message, bool overflowed)
{
	if (overflowed || message.length > framer->limit)
		framer->sink.too_long(framer->sink.arg);
	else if (message.length > 0)
		framer->sink.message(framer->sink.arg, message.data, message.length);
}

static void
note_event_id(Framer *framer, Span id)
{
	for (size_t i = 0; i < id.length; i++)
		if (id.data[i] < ' ' || id.data[i] > '~')
			return;
	if (id.length > MAX_EVENT_ID)
		return;
	memcpy(framer->id, id.data, id.length);
	framer->id[id.length] = '\0';
	framer->has_id = true;
}

/* Of a line that overflowed the field is not known any more; only data is ever that long. */
static void
end_event_line(Framer *framer, Span line)
{
	Buffer *event = &framer->event;

	if (framer->line.overflowed)
		event->overflowed = true;
	else if (line.length == 0)
	{
		deliver(framer, trimmed(contents(event)), event->overflowed);
		buffer_clear(event);
		if (framer->has_id)
			framer->sink.event_id(framer->sink.arg, framer->id);
		framer->has_id = false;
	}
	else if (take_prefix(&line, "data:"))
	{
		(void) take_prefix(&line, " ");
		buffer_add(framer, event, line.data, line.length);
		buffer_add(framer, event, "\n", 1);
	}
	else if (take_prefix(&line, "id:"))
		note_event_id(framer, trimmed(line));
}

static void
end_text_line(Framer *framer)
{
	Span line = contents(&framer->line);

	if (!framer->is_past_first_line)
		(void) take_prefix(&line, BYTE_ORDER_MARK);
	framer->is_past_first_line = true;
	if (framer->framing == FRAMING_SSE)
		end_event_line(framer, line);
	else
		deliver(framer, trimmed(line), framer->line.overflowed);
	buffer_clear(&framer->line);
}

/* A line ends with CR, LF or both.  Returns how much was read. */
static size_t
feed_text(Framer *framer, const char *data, size_t length)
{
	bool after_return = framer->after_return;
	size_t end = 0;

	framer->after_return = false;
	if (after_return && data[0] == '\n')
		return 1;
	while (end < length && data[end] != '\n' && data[end] != '\r')
		end++;
	buffer_add(framer, &framer->line, data, end);
	if (end == length)
		return end;
	framer->after_return = data[end] == '\r';
	end_text_line(framer);
	return end + 1;
}

static void
set_boundary(Framer *framer, Span boundary)
{
	while (take_prefix(&boundary, "-"))
		;
	if (boundary.length > MAX_BOUNDARY || memchr(boundary.data, '\0', boundary.length))
		return;
	memcpy(framer->boundary, boundary.data, boundary.length);
	framer->boundary[boundary.length] = '\0';
}

static void
read_content_type(Framer *framer, const char *type)
{
	for (const char *at = strchr(type, ';'); at; at = strchr(at + 1, ';'))
	{
		Span value = trimmed((Span){at + 1, strcspn(at + 1, ";")});

		if (!take_prefix(&value, "boundary="))
			continue;
		if (take_prefix(&value, "\""))
			(void) take_suffix(&value, "\"");
		set_boundary(framer, value);
	}
}

/*
 * If the text ends with a delimiter, take that away.  Cameras differ in how many dashes they put
 * before the boundary, and in whether it begins a line.
 */
static bool
take_delimiter(const Framer *framer, Span *text)
{
	size_t skipped = text->length > SLACK ? text->length - SLACK : 0;
	Span end = {text->data + skipped, text->length - skipped};
	int dashes = 0;

	(void) take_suffix(&end, "\n");
	while (take_suffix(&end, "\r") || take_suffix(&end, " ") || take_suffix(&end, "\t"))
		;
	if (framer->boundary[0] == '\0' ||
		!(take_suffix(&end, framer->boundary) ||
		  (take_suffix(&end, "--") && take_suffix(&end, framer->boundary))))
		return false;
	while (take_suffix(&end, "-"))
		dashes++;
	if (take_suffix(&end, "\n"))
		(void) take_suffix(&end, "\r");
	else if (dashes < 2 && end.length > 0)
		return false;
	text->length = skipped + end.length;
	return true;
}

static size_t
parse_length(Span digits)
{
	size_t length = 0;

	for (size_t i = 0; i < digits.length; i++)
	{
		if (!isdigit((unsigned char) digits.data[i]) || length > (NO_LENGTH - 10) / 10)
			return NO_LENGTH;
		length = 10 * length + (digits.data[i] - '0');
	}
	return digits.length > 0 ? length : NO_LENGTH;
}

static void
begin_part(Framer *framer)
{
	framer->part = PART_HEADERS;
	framer->remaining = NO_LENGTH;
}

/* A length beyond the limit is not relied on: were it wrong, no frame would ever come again. */
static void
begin_body(Framer *framer)
{
	bool is_counted =
		framer->remaining > 0 && (framer->remaining <= framer->limit ||
								  (framer->remaining != NO_LENGTH && framer->boundary[0] == '\0'));

	framer->part = is_counted ? PART_COUNTED : PART_DELIMITED;
}

/* Some cameras begin without a delimiter, and some do not declare their boundary. */
static void
end_header_line(Framer *framer)
{
	Span whole = contents(&framer->line);
	Span line = trimmed(whole);
	Span rest = line;

	if (framer->line.overflowed)
		return;
	if (framer->boundary[0] == '\0' && take_prefix(&rest, "--"))
		set_boundary(framer, rest);
	if (take_delimiter(framer, &whole))
		begin_part(framer);
	else if (line.length == 0 && framer->part == PART_HEADERS)
		begin_body(framer);
	else if (take_prefix(&line, "Content-"))
	{
		if (framer->part == PART_SOUGHT)
			begin_part(framer);
		if (take_prefix(&line, "Length:"))
			framer->remaining = parse_length(trimmed(line));
	}
}

static void
end_part_line(Framer *framer)
{
	Span body = contents(&framer->line);

	if (framer->part != PART_DELIMITED)
		end_header_line(framer);
	else if (take_delimiter(framer, &body))
	{
		deliver(framer, body, framer->line.overflowed);
		begin_part(framer);
	}
	else
		return;
	buffer_clear(&framer->line);
}

static size_t
feed_parts(Framer *framer, const char *data, size_t length)
{
	const char *newline;

	if (framer->part == PART_COUNTED)
	{
		length = length < framer->remaining ? length : framer->remaining;
		buffer_add(framer, &framer->line, data, length);
		framer->remaining -= length;
		if (framer->remaining > 0 || framer->out_of_memory)
			return length;
		deliver(framer, contents(&framer->line), framer->line.overflowed);
		buffer_clear(&framer->line);
		framer->part = PART_SOUGHT;
		return length;
	}
	newline = memchr(data, '\n', length);
	length = newline ? (size_t) (newline - data) + 1 : length;
	buffer_add(framer, &framer->line, data, length);
	if (newline && !framer->out_of_memory)
		end_part_line(framer);
	return length;
}

Framer *
framer_create(Framing framing, const char *content_type, size_t limit, const FrameSink *sink)
{
	Framer *framer = calloc(1, sizeof(Framer));

	if (!framer)
		return NULL;
	framer->framing = framing;
	framer->limit = limit;
	framer->sink = *sink;
	if (content_type)
		read_content_type(framer, content_type);
	return framer;
}

bool
framer_feed(Framer *framer, const char *data, size_t length)
{
	for (size_t read = 0; read < length && !framer->out_of_memory;)
		read += (framer->framing == FRAMING_MJPEG ? feed_parts : feed_text)(framer, data + read,
																			length - read);
	return !framer->out_of_memory;
}

/* An event without its blank line is incomplete, by the standard.  So is a part without its end. */
void
framer_finish(Framer *framer)
{
	if (framer->framing == FRAMING_NDJSON)
		end_text_line(framer);
	else if (framer->part == PART_DELIMITED)
		end_part_line(framer);
}

void
framer_destroy(Framer *framer)
{
	free(framer->line.data);
	free(framer->event.data);
	free(framer);
}
