/*
 * framing_json.c
 *	  Finds where JSON values end, and cuts arrays and GeoJSON FeatureCollections into messages.
 *
 * Only brackets and quotes are followed here.  Each message is parsed later and alone, so that a
 * bad element costs only itself.  What cannot be cut is handed on whole, for the parser to refuse.
 */
#include "source/wrappers/framer.h"

#define TRACKED_LEVELS 64

/* It is copied into each feature. */
#define MAX_CRS_BYTES 256

/* Take blanks and then this character, if it is next. */
static bool
take_token(Span *rest, char token)
{
	*rest = trimmed(*rest);
	return take_prefix(rest, (char[]){token, '\0'});
}

/* Take all up to the next comma, colon or closing bracket that is not within a value. */
static Span
take_value(Span *rest)
{
	size_t depth = 0;
	bool in_string = false;
	size_t end = 0;
	Span value;

	for (; end < rest->length; end++)
	{
		char c = rest->data[end];

		if (c == '"')
			in_string = !in_string;
		else if (in_string)
			end += c == '\\' && end + 1 < rest->length;
		else if (c == '{' || c == '[')
			depth++;
		else if (depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'))
			break;
		else if (c == '}' || c == ']')
			depth--;
	}
	value = trimmed((Span){rest->data, end});
	*rest = (Span){rest->data + end, rest->length - end};
	return value;
}

/* The "crs" comes first, so that a feature's own replaces it. */
static void
deliver_element(Framer *framer, Span element, Span crs)
{
	Buffer *feature = &framer->message;

	if (crs.length == 0 || !take_prefix(&element, "{"))
	{
		framer_deliver(framer, element, false);
		return;
	}
	buffer_add(framer, feature, "{\"crs\":", strlen("{\"crs\":"));
	buffer_add(framer, feature, crs.data, crs.length);
	buffer_add(framer, feature, ",", 1);
	buffer_add(framer, feature, element.data, element.length);
	framer_deliver(framer, contents(feature), feature->overflowed);
	buffer_clear(feature);
}

/* Count an array's elements, and deliver them if there is a framer; -1 if it is no array. */
static long
walk_array(Span array, Framer *framer, Span crs)
{
	long count = 0;

	if (!take_token(&array, '['))
		return -1;
	do
	{
		Span element = take_value(&array);

		count += element.length > 0;
		if (framer)
			deliver_element(framer, element, crs);
	} while (take_token(&array, ','));
	return span_is(array, "]") ? count : -1;
}

/* The "features" of a FeatureCollection, and its "crs"; of anything else, itself. */
static Span
find_elements(Span document, Span *crs)
{
	Span rest = document;
	Span features = document;
	Span found_crs = *crs;
	bool is_collection = false;

	if (!take_token(&rest, '{') || !strstr(document.data, "\"FeatureCollection\""))
		return document;
	do
	{
		Span key = take_value(&rest);
		Span value = take_token(&rest, ':') ? take_value(&rest) : (Span){"", 0};

		if (span_is(key, "\"type\""))
			is_collection = span_is(value, "\"FeatureCollection\"");
		else if (span_is(key, "\"features\""))
			features = value;
		else if (span_is(key, "\"crs\""))
			found_crs = value;
	} while (take_token(&rest, ','));
	if (!is_collection || !span_is(rest, "}") || found_crs.length > MAX_CRS_BYTES)
		return document;
	*crs = found_crs;
	return features;
}

static void
end_document(Framer *framer)
{
	Span document = contents(&framer->line);
	Span crs = {"", 0};
	Span elements = find_elements(document, &crs);
	long count = walk_array(elements, NULL, crs);

	if (count > MAX_DOCUMENT_MESSAGES)
		framer->status = FRAMER_DOCUMENT_TOO_LARGE;
	else if (count >= 0)
		(void) walk_array(elements, framer, crs);
	else
		framer_deliver(framer, document, false);
	framer->json.is_recovering = false;
}

/* Is it a line of NDJSON that was cut short, with the lines that seemed to go on with it? */
static bool
looks_like_lines(Span text)
{
	const char *newline = memchr(text.data, '\n', text.length);

	for (size_t i = newline ? (size_t) (newline - text.data) : text.length; i + 1 < text.length;
		 i++)
		if ((text.data[i] == '\n' && (text.data[i + 1] == ' ' || text.data[i + 1] == '\t')) ||
			(text.data[i] == ',' && (text.data[i + 1] == '\n' || text.data[i + 1] == '\r')))
			return false;
	return text.length > 0 && text.data[0] == '{';
}

static void
end_broken_value(Framer *framer)
{
	Span rest = trimmed(contents(&framer->line));
	bool is_cut = framer->framing == FRAMING_JSON_VALUES && looks_like_lines(rest);
	const char *newline;

	while ((newline = memchr(rest.data, '\n', rest.length)) && is_cut)
	{
		size_t length = (size_t) (newline - rest.data) + 1;

		framer_deliver(framer, trimmed((Span){rest.data, length}), false);
		rest = (Span){rest.data + length, rest.length - length};
	}
	framer_deliver(framer, rest, false);
	framer->json.is_recovering = newline != NULL;
}

static bool
value_may_come(const JsonScan *scan)
{
	bool in_object = scan->depth <= TRACKED_LEVELS && (scan->objects >> (scan->depth - 1) & 1);

	return in_object ? scan->last == ':' : scan->last == '[' || scan->last == ',';
}

/* Does this character show that the value before it was broken off, and another line begins? */
static bool
breaks_value(const JsonScan *scan, char c)
{
	if (c == RECORD_SEPARATOR)
		return true;
	if (scan->in_string)
		return c == '\n';
	return c == '{' && scan->depth > 0 && !scan->is_within_line && !value_may_come(scan);
}

static void
scan_character(JsonScan *scan, char c)
{
	scan->is_within_line = c != '\n';
	if (scan->in_string)
	{
		scan->in_string = scan->is_escaped || c != '"';
		scan->is_escaped = !scan->is_escaped && c == '\\';
		return;
	}
	if (c == '{' || c == '[')
	{
		uint64_t level = scan->depth < TRACKED_LEVELS ? (uint64_t) 1 << scan->depth : 0;

		scan->objects = c == '{' ? scan->objects | level : scan->objects & ~level;
		scan->depth++;
	}
	else if (c == '}' || c == ']')
		scan->depth--;
	scan->in_string = c == '"';
	if (!is_blank(c))
		scan->last = c;
}

/* Returns whether all is well. */
static bool
keep(Framer *framer, const char *data, size_t length)
{
	if (length > DOCUMENT_FACTOR * framer->limit - framer->line.length)
		framer->status = FRAMER_DOCUMENT_TOO_LARGE;
	else
		buffer_add(framer, &framer->line, data, length);
	return framer->status == FRAMER_OK;
}

static size_t
feed_value(Framer *framer, const char *data, size_t length)
{
	JsonScan *scan = &framer->json;
	bool may_break = framer->framing == FRAMING_JSON_VALUES;
	bool is_broken = false;
	size_t read = 0;

	do
	{
		is_broken = may_break && breaks_value(scan, data[read]);
		if (!is_broken)
			scan_character(scan, data[read++]);
	} while (!is_broken && scan->depth > 0 && read < length);
	if (!keep(framer, data, read) || (!is_broken && scan->depth > 0))
		return read;
	if (is_broken)
		end_broken_value(framer);
	else
		end_document(framer);
	buffer_clear(&framer->line);
	scan->depth = 0;
	scan->in_string = scan->is_escaped = false;
	return read;
}

/* What is left of a broken value has been counted with that. */
static void
end_junk(Framer *framer)
{
	if (!framer->json.is_recovering)
		framer_deliver(framer, trimmed(contents(&framer->line)), false);
	buffer_clear(&framer->line);
	framer->json.in_junk = false;
}

/* To the end of the line; or for one document, which is then no JSON, of the response. */
static size_t
feed_junk(Framer *framer, const char *data, size_t length)
{
	const char *end = framer->framing == FRAMING_JSON_VALUES ? memchr(data, '\n', length) : NULL;

	length = end ? (size_t) (end - data) : length;
	if (keep(framer, data, length) && end)
		end_junk(framer);
	return length;
}

size_t
json_feed(Framer *framer, const char *data, size_t length)
{
	JsonScan *scan = &framer->json;

	if (scan->depth > 0)
		return feed_value(framer, data, length);
	if (scan->in_junk)
		return feed_junk(framer, data, length);
	if (scan->mark_bytes < 3 && data[0] == BYTE_ORDER_MARK[scan->mark_bytes])
	{
		scan->mark_bytes++;
		return 1;
	}
	scan->mark_bytes = 3;
	if (is_blank(data[0]))
	{
		scan->is_within_line = data[0] != '\n' && data[0] != RECORD_SEPARATOR;
		return 1;
	}
	if ((data[0] == '{' || data[0] == '[') && !(scan->is_recovering && scan->is_within_line))
		return feed_value(framer, data, length);
	scan->in_junk = true;
	return 0;
}

void
json_finish(Framer *framer)
{
	if (framer->json.depth > 0)
		end_broken_value(framer);
	else if (framer->json.in_junk)
		end_junk(framer);
}
