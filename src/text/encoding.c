/*
 * encoding.c
 *	  Between the database's encoding and UTF-8, without ever failing.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "text/encoding.h"

/* The most bytes that are converted at a time. */
#define PIECE 1024

/* The built-in conversion, whatever search_path says.  MULE_INTERNAL has none. */
static Oid
conversion_function(int from, int to)
{
	static Oid functions[2];
	Oid *function = &functions[to == PG_UTF8];

	if (!OidIsValid(*function))
		*function = FindDefaultConversion(PG_CATALOG_NAMESPACE, from, to);
	return *function;
}

/* Append what can be converted of the text's beginning, and return how many bytes that was. */
static int
convert_piece(StringInfo out, const char *bytes, int length, int from, int to)
{
	Oid function = conversion_function(from, to);
	char converted[PIECE * MAX_CONVERSION_GROWTH + 1];
	int done = 0;

	if (!OidIsValid(function))
	{
		while (done < length && !IS_HIGHBIT_SET(bytes[done]))
			appendStringInfoChar(out, bytes[done++]);
		return done;
	}
	done = pg_do_encoding_conversion_buf(function, from, to, (unsigned char *) bytes,
										 Min(length, PIECE), (unsigned char *) converted,
										 sizeof(converted), true);
	appendStringInfoString(out, converted);
	return done;
}

/* Append a stand-in for the text's first character, and return that one's length. */
static int
replace_character(StringInfo out, const char *bytes, int length, int from)
{
	int size = pg_encoding_verifymbchar(from, bytes, length);

	if (from == PG_UTF8 && size > 0)
	{
		pg_wchar code = utf8_to_unicode((const unsigned char *) bytes);

		appendStringInfo(out, code > 0xFFFF ? "\\U%08x" : "\\u%04x", code);
	}
	else
		appendStringInfoChar(out, ' ');
	return Max(size, 1);
}

static const char *
convert(const char *bytes, int *length, int from, int to)
{
	StringInfoData out;

	if (from == to || from == PG_SQL_ASCII || to == PG_SQL_ASCII)
		return bytes;

	initStringInfo(&out);
	for (int at = 0; at < *length;)
	{
		int done = convert_piece(&out, bytes + at, *length - at, from, to);

		at += done > 0 ? done : replace_character(&out, bytes + at, *length - at, from);
		CHECK_FOR_INTERRUPTS();
	}
	*length = out.len;
	return out.data;
}

const char *
encoding_to_utf8(const char *bytes, int *length)
{
	return convert(bytes, length, GetDatabaseEncoding(), PG_UTF8);
}

const char *
encoding_from_utf8(const char *bytes, int *length)
{
	return convert(bytes, length, PG_UTF8, GetDatabaseEncoding());
}
