/*
 * json.h
 *	  Writes output rows as to_jsonb() does in UTC, with geometry and geography as GeoJSON.
 */
#ifndef TORNADO_JSON_H
#define TORNADO_JSON_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct RowWriter RowWriter;

/* For rows of a target list's columns, less the junk ones. */
extern RowWriter *row_writer_create(List *targets);
extern void row_writer_write_json(RowWriter *writer, StringInfo out, const Datum *values,
								  const bool *nulls);

/*
 * The JSON; and if some values cannot be read back from that, EXACT_SEPARATOR and their "exact
 * values", for table sinks.  Those are an object that has each as its type's text.  The text of a
 * json or jsonb is in an array of its own.  Two rows with the same JSON are the same result.
 */
extern void row_writer_write(RowWriter *writer, StringInfo out, const Datum *values,
							 const bool *nulls);

/*
 * Would jsonb take this text, which is terminated?  Its limit is just under 256 MB, in its own
 * form.
 */
extern bool json_fits_jsonb(const char *json, int length);

#define TOO_LARGE_MESSAGE "result is too large for jsonb"

#define EXACT_SEPARATOR '\t'

/* Shorten such a text to its JSON, and point at its exact values; or at NULL. */
static inline void
row_split_exact(const char *data, int *length, const char **exact, int *exact_length)
{
	const char *separator = *length > 0 ? memchr(data, EXACT_SEPARATOR, *length) : NULL;

	*exact = separator ? separator + 1 : NULL;
	*exact_length = separator ? (int) (data + *length - *exact) : 0;
	if (separator)
		*length = (int) (separator - data);
}

/* The settings by which values are written as text. */
typedef struct TextStyle
{
	int dates;
	int intervals;
	int float_digits;
} TextStyle;

/* Change to a style that reads back exactly under any other.  Returns the one to put back. */
extern TextStyle text_style_exact(void);
extern void text_style_restore(TextStyle style);

#define json_append_literal(out, literal) appendBinaryStringInfo(out, literal, sizeof(literal) - 1)

extern void json_append_integer(StringInfo out, int64 value);
extern void json_append_string(StringInfo out, const char *bytes, int length);
extern void json_append_text(StringInfo out, const text *value);
extern void json_append_time(StringInfo out, TimestampTz value);

#endif
