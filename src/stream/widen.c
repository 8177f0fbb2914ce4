/*
 * widen.c
 *	  Reads a value that was captured before a migration gave its column a wider type.
 *
 * The callers may be outside a guard and cannot own memory, so this is only for the conversions
 * that neither fail nor allocate.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "stream/record.h"

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

bool
widen_value(Datum old, Oid from, Oid to, Datum *value)
{
	if (is_text(from) && is_text(to))
		*value = old;
	else if (from == INT2OID && to == INT4OID)
		*value = Int32GetDatum(DatumGetInt16(old));
	else if (FLOAT8PASSBYVAL && to == INT8OID && (from == INT2OID || from == INT4OID))
		*value = Int64GetDatum(from == INT2OID ? DatumGetInt16(old) : DatumGetInt32(old));
	else if (FLOAT8PASSBYVAL && to == FLOAT8OID && from == FLOAT4OID)
		*value = Float8GetDatum(DatumGetFloat4(old));
	else
		return false;
	return true;
}
