/*
 * views.c
 *	  The views <stream>_latest and <stream>_moves, and trajectories().
 *
 * The views are plain SQL, and define what the objects operator computes change by change: it takes
 * the object and the order of its rows from their definitions.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "geo/geo.h"
#include "stream/views.h"

PG_FUNCTION_INFO_V1(tornado_trajectories);

const char *
quoted_column(const Stream *stream, const StreamColumn *column)
{
	return quote_identifier(get_attname(stream->relation, column->attnum, false));
}

/* All of a table's columns, with commas. */
static char *
column_list(Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			appendStringInfo(&list, "%ss.%s", list.len ? ", " : "",
							 quote_identifier(NameStr(TupleDescAttr(desc, i)->attname)));
	return list.data;
}

/* What orders an object's rows: the time, then the primary key or else the row's text. */
static char *
row_order(const Stream *stream, const char *direction)
{
	Relation relation = table_open(stream->relation, AccessShareLock);
	Oid key = relation_primary_key(relation);
	StringInfoData order;

	initStringInfo(&order);
	if (stream->time.attnum)
		appendStringInfo(&order, "s.%s%s, ", quoted_column(stream, &stream->time), direction);
	if (OidIsValid(key))
	{
		Relation index = index_open(key, AccessShareLock);

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		{
			StreamColumn column = {index->rd_index->indkey.values[i]};

			appendStringInfo(&order, "%ss.%s%s", i ? ", " : "", quoted_column(stream, &column),
							 direction);
		}
		index_close(index, AccessShareLock);
	}
	else
		appendStringInfo(&order, "ROW(%s)::text%s", column_list(relation), direction);
	table_close(relation, NoLock);
	return order.data;
}

/* The view belongs to the table's owner.  Reading it takes the reader's privileges on the table. */
static Oid
create_view(const Stream *stream, const char *suffix, const char *select)
{
	Oid namespace = get_rel_namespace(stream->relation);
	char *name = makeObjectName(get_rel_name(stream->relation), NULL, suffix);
	char *qualified = quote_qualified_identifier(get_namespace_name(namespace), name);
	Oid owner = relation_owner(stream->relation);

	catalog_execute_as(GetUserId(), psprintf("CREATE VIEW %s WITH (security_invoker) AS %s; "
											 "GRANT SELECT ON %s TO PUBLIC; "
											 "ALTER VIEW %s OWNER TO %s",
											 qualified, select, qualified, qualified,
											 quote_identifier(GetUserNameFromId(owner, false))));
	return get_relname_relid(name, namespace);
}

void
views_create(Stream *stream)
{
	Relation relation = table_open(stream->relation, AccessShareLock);
	char *columns = column_list(relation);
	char *table = catalog_qualified_name(stream->relation);
	const char *object = quoted_column(stream, &stream->object);
	const char *location;

	table_close(relation, NoLock);
	stream->latest_view =
		create_view(stream, "latest",
					psprintf("SELECT DISTINCT ON (s.%s) %s FROM %s s ORDER BY s.%s, %s", object,
							 columns, table, object, row_order(stream, " DESC")));
	if (!stream->location.attnum)
		return;
	if (get_attnum(stream->relation, "path") != InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("a stream with an object column cannot have a column named \"path\""),
				errdetail("The view of its moves adds a column of that name."),
				errhint("Rename the column."));
	location = quoted_column(stream, &stream->location);
	stream->moves_view = create_view(
		stream, "moves",
		psprintf("SELECT %s, tornado.path(lag(s.%s) OVER (PARTITION BY s.%s ORDER BY %s), s.%s) "
				 "AS path FROM %s s",
				 columns, location, object, row_order(stream, ""), location, table));
}

static void
drop_view(Oid *view)
{
	if (OidIsValid(*view) && get_rel_name(*view))
		catalog_execute_as(GetUserId(), psprintf("DROP VIEW %s", catalog_qualified_name(*view)));
	*view = InvalidOid;
}

void
views_drop(Stream *stream)
{
	drop_view(&stream->latest_view);
	drop_view(&stream->moves_view);
}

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
		"      FROM %s s, tornado.vertex(s.%s::%s, %s) AS v(vertex) "
		"      WHERE v.vertex IS NOT NULL %s ORDER BY s.%s, %s) r "
		"GROUP BY r.object ORDER BY r.object",
		object, time, object, at,
		stream->text.attnum ? psprintf("s.%s", quoted_column(stream, &stream->text)) : "NULL",
		catalog_qualified_name(stream->relation), quoted_column(stream, &stream->location),
		format_type_be_qualified(geo_geometry_type()), at,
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
