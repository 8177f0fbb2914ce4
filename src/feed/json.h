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
extern void row_writer_write(RowWriter *writer, StringInfo out, const Datum *values,
							 const bool *nulls);

#define json_append_literal(out, literal) appendBinaryStringInfo(out, literal, sizeof(literal) - 1)

extern void json_append_integer(StringInfo out, int64 value);
extern void json_append_string(StringInfo out, const char *bytes, int length);
extern void json_append_text(StringInfo out, const text *value);
extern void json_append_time(StringInfo out, TimestampTz value);

#endif
