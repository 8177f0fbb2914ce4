/*
 * framing.c
 *	  Cuts an HTTP response into messages.
 *
 * This file has the buffers and the lines; each other format has a file of its own.  A line that is
 * too long is dropped as it comes, so a sender cannot make us hold more than the limit.
 */
#include <stdlib.h>

#include "source/wrappers/framer.h"

/* More memory than this is given back after use. */
#define KEPT_BYTES ((size_t) 256 * 1024)

void
buffer_add(Framer *framer, Buffer *buffer, const char *data, size_t length)
{
	size_t most = buffer->most;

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
	if (!buffer->data || buffer->length + length >= buffer->size)
	{
		size_t size = 2 * (buffer->length + length) < most ? 2 * (buffer->length + length) : most;
		char *grown = realloc(buffer->data, size + 1);

		if (!grown)
		{
			framer->status = FRAMER_OUT_OF_MEMORY;
			return;
		}
		buffer->data = grown;
		buffer->size = size + 1;
	}
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
	buffer->data[buffer->length] = '\0';
}

void
buffer_clear(Buffer *buffer)
{
	if (buffer->size > KEPT_BYTES)
	{
		free(buffer->data);
		*buffer = (Buffer){.most = buffer->most};
	}
	buffer->length = 0;
	buffer->overflowed = false;
}

void
framer_deliver(const Framer *framer, Span message, bool overflowed)
{
	if (overflowed || message.length > framer->limit)
		framer->sink.too_long(framer->sink.arg);
	else if (message.length > 0)
		framer->sink.message(framer->sink.arg, message.data, message.length, framer->name);
}

static void
end_text_line(Framer *framer)
{
	Span line = contents(&framer->line);

	if (!framer->is_past_first_line)
		(void) take_prefix(&line, BYTE_ORDER_MARK);
	framer->is_past_first_line = true;
	if (framer->framing == FRAMING_SSE)
		events_end_line(framer, line);
	else
		framer_deliver(framer, trimmed(line), framer->line.overflowed);
	buffer_clear(&framer->line);
}

/* A line ends with CR, LF or both.  Returns how much was read. */
static size_t
feed_text(Framer *framer, const char *data, size_t length)
{
	bool after_return = framer->after_return;
	const char *end;
	const char *early;

	framer->after_return = false;
	if (after_return && data[0] == '\n')
		return 1;
	end = memchr(data, '\n', length);
	early = memchr(data, '\r', end ? (size_t) (end - data) : length);
	end = early ? early : end;
	buffer_add(framer, &framer->line, data, end ? (size_t) (end - data) : length);
	if (!end)
		return length;
	framer->after_return = *end == '\r';
	end_text_line(framer);
	return (size_t) (end - data) + 1;
}

static bool
is_json(Framing framing)
{
	return framing == FRAMING_JSON || framing == FRAMING_JSON_VALUES;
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
	framer->line.most = (is_json(framing) ? DOCUMENT_FACTOR * limit : limit) + SLACK;
	framer->message.most = limit + SLACK;
	if (content_type)
		parts_read_content_type(framer, content_type);
	return framer;
}

FramerStatus
framer_feed(Framer *framer, const char *data, size_t length)
{
	size_t (*feed)(Framer *, const char *, size_t) = feed_text;

	if (framer->framing == FRAMING_MJPEG)
		feed = parts_feed;
	else if (is_json(framer->framing))
		feed = json_feed;
	for (size_t read = 0; read < length && framer->status == FRAMER_OK;)
		read += feed(framer, data + read, length - read);
	return framer->status;
}

/* An event without its blank line is incomplete, by the standard. */
void
framer_finish(Framer *framer)
{
	if (framer->framing == FRAMING_NDJSON)
		end_text_line(framer);
	else if (framer->framing == FRAMING_MJPEG)
		parts_finish(framer);
	else if (is_json(framer->framing))
		json_finish(framer);
}

void
framer_destroy(Framer *framer)
{
	free(framer->line.data);
	free(framer->message.data);
	free(framer);
}
