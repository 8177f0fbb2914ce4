/*
 * trajectories.c
 *	  trajectories(): the way that each object of a stream has taken.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "base/catalog.h"
#include "geo/geo.h"
#include "stream/valid.h"
#include "stream/views.h"

PG_FUNCTION_INFO_V1(tornado_trajectories);

/* Of an object's rows with one time, the last in order gives the vertex. */
static char *
trajectories_query(const Stream *stream, bool within)
{
	const char *object = quoted_column(stream, &stream->object);
	const char *time = quoted_column(stream, &stream->time);
	const char *as_instant = stream->time.base_type == TIMESTAMPOID ? " AT TIME ZONE 'UTC'" : "";
	char *at = psprintf("(s.%s%s)::pg_catalog.timestamptz", time, as_instant);

	return psprintf(
		"SELECT r.object::pg_catalog.text, "
		"  tornado.trajectory(pg_catalog.array_agg(r.vertex ORDER BY r.at)), "
		"  pg_catalog.array_agg(r.text ORDER BY r.at), pg_catalog.min(r.at), pg_catalog.max(r.at) "
		"FROM (SELECT DISTINCT ON (s.%s, s.%s) s.%s AS object, %s AS at, "
		"        %s::pg_catalog.text AS text, v.vertex "
		"      FROM (SELECT * FROM %s s%s) s, tornado.vertex(s.%s::%s, %s) AS v(vertex) "
		"      WHERE v.vertex IS NOT NULL %s ORDER BY s.%s, %s) r "
		"GROUP BY r.object ORDER BY r.object",
		object, time, object, at,
		stream->text.attnum ? psprintf("s.%s", quoted_column(stream, &stream->text)) : "NULL",
		catalog_qualified_name(stream->relation), valid_where_clause(stream),
		quoted_column(stream, &stream->location), format_type_be_qualified(geo_geometry_type()), at,
		within ? psprintf("AND %s OPERATOR(pg_catalog.>) "
						  "(tornado.clock($1) OPERATOR(pg_catalog.-) $2)",
						  at)
			   : "",
		object, row_order(stream, " DESC"));
}

Datum
tornado_trajectories(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid types[] = {REGCLASSOID, INTERVALOID};
	Datum arguments[] = {PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)};
	const Stream *stream;
	Portal rows;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	stream = stream_get(PG_GETARG_OID(0));
	if (!stream->object.attnum || !stream->location.attnum || !stream->time.attnum)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s has no trajectories", catalog_qualified_name(stream->relation)),
				errdetail("They take an object column, a location column and a time column."),
				errhint("Name them in tornado.create_stream(), with replace => true."));

	SPI_connect();
	rows = SPI_cursor_open_with_args(NULL, trajectories_query(stream, !PG_ARGISNULL(1)), 2, types,
									 arguments, PG_ARGISNULL(1) ? " n" : "  ", true, 0);
	for (SPI_cursor_fetch(rows, true, 100); SPI_processed > 0; SPI_cursor_fetch(rows, true, 100))
	{
		for (uint64 i = 0; i < SPI_processed; i++)
			tuplestore_puttuple(result->setResult, SPI_tuptable->vals[i]);
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(rows);
	SPI_finish();
	return (Datum) 0;
}
