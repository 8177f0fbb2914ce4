/*
 * framing_parts.c
 *	  Cuts a multipart response into frames: by lines, except for a part that says how long it is.
 */
#include <ctype.h>

#include "source/wrappers/framer.h"

#define NO_LENGTH SIZE_MAX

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

void
parts_read_content_type(Framer *framer, const char *type)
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
		framer_deliver(framer, body, framer->line.overflowed);
		begin_part(framer);
	}
	else
		return;
	buffer_clear(&framer->line);
}

size_t
parts_feed(Framer *framer, const char *data, size_t length)
{
	const char *newline;

	if (framer->part == PART_COUNTED)
	{
		length = length < framer->remaining ? length : framer->remaining;
		buffer_add(framer, &framer->line, data, length);
		framer->remaining -= length;
		if (framer->remaining > 0 || framer->status != FRAMER_OK)
			return length;
		framer_deliver(framer, contents(&framer->line), framer->line.overflowed);
		buffer_clear(&framer->line);
		framer->part = PART_SOUGHT;
		return length;
	}
	newline = memchr(data, '\n', length);
	length = newline ? (size_t) (newline - data) + 1 : length;
	buffer_add(framer, &framer->line, data, length);
	if (newline && framer->status == FRAMER_OK)
		end_part_line(framer);
	return length;
}

/* The last delimiter needs no line break, but a part without one is incomplete. */
void
parts_finish(Framer *framer)
{
	if (framer->part == PART_DELIMITED)
		end_part_line(framer);
}
