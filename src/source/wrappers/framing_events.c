/*
 * framing_events.c
 *	  Server-sent events, as "Interpreting an event stream" in the HTML standard has them.
 */
#include <limits.h>

#include "source/wrappers/framer.h"

static void
copy_span(char *to, Span span)
{
	memcpy(to, span.data, span.length);
	to[span.length] = '\0';
}

/* One that is too long to keep leaves the one before, from which nothing is missed. */
static void
note_id(Framer *framer, Span id)
{
	if (id.length > MAX_EVENT_ID || memchr(id.data, '\0', id.length))
		return;
	copy_span(framer->id, id);
	framer->has_id = true;
}

static void
note_retry(const Framer *framer, Span digits)
{
	int milliseconds = 0;

	for (size_t i = 0; i < digits.length; i++)
	{
		if (digits.data[i] < '0' || digits.data[i] > '9')
			return;
		milliseconds =
			milliseconds >= INT_MAX / 10 ? INT_MAX : 10 * milliseconds + (digits.data[i] - '0');
	}
	if (digits.length > 0)
		framer->sink.retry(framer->sink.arg, milliseconds);
}

/* An id counts from the blank line on, also that of an event without data. */
static void
dispatch(Framer *framer)
{
	framer_deliver(framer, trimmed(contents(&framer->message)), framer->message.overflowed);
	buffer_clear(&framer->message);
	if (framer->has_id)
		framer->sink.event_id(framer->sink.arg, framer->id);
	framer->has_id = false;
	framer->name[0] = '\0';
}

/* Of a line that overflowed the field is not known any more; only data is ever that long. */
void
events_end_line(Framer *framer, Span line)
{
	const char *colon = memchr(line.data, ':', line.length);
	Span field = {line.data, colon ? (size_t) (colon - line.data) : line.length};
	Span value = {line.data + field.length, line.length - field.length};

	if (take_prefix(&value, ":"))
		(void) take_prefix(&value, " ");
	if (framer->line.overflowed)
		framer->message.overflowed = true;
	else if (line.length == 0)
		dispatch(framer);
	else if (span_is(field, "data"))
	{
		buffer_add(framer, &framer->message, value.data, value.length);
		buffer_add(framer, &framer->message, "\n", 1);
	}
	else if (span_is(field, "event"))
		copy_span(framer->name, (Span){value.data, value.length < MAX_EVENT_NAME ? value.length
																				 : MAX_EVENT_NAME});
	else if (span_is(field, "id"))
		note_id(framer, value);
	else if (span_is(field, "retry"))
		note_retry(framer, value);
}
