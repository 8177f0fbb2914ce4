/*
 * stream.c
 *	  What the catalog says of streams.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "geo/geo.h"
#include "stream/stream.h"

StreamColumn
stream_column(Oid relation, AttrNumber attnum)
{
	Oid type = attnum > 0 ? get_atttype(relation, attnum) : InvalidOid;

	if (!OidIsValid(type))
		return (StreamColumn){0};
	return (StreamColumn){attnum, type, getBaseType(type)};
}

static StreamColumn
read_column(const CatalogScan *scan, int column)
{
	Oid relation = DatumGetObjectId(scan->values[STREAM_RELATION]);

	if (scan->nulls[column])
		return (StreamColumn){0};
	return stream_column(relation,
						 get_attnum(relation, NameStr(*DatumGetName(scan->values[column]))));
}

/* A column that was dropped is left out. */
static List *
read_previous(Oid relation, Datum names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, catalog_text_list(names))
		if (get_attnum(relation, lfirst(cell)) > 0)
			columns = lappend_int(columns, get_attnum(relation, lfirst(cell)));
	return columns;
}

static Stream *
read_stream(const CatalogScan *scan)
{
	Stream *stream = palloc0(sizeof(Stream));

	stream->relation = DatumGetObjectId(scan->values[STREAM_RELATION]);
	stream->location = read_column(scan, STREAM_LOCATION);
	stream->text = read_column(scan, STREAM_TEXT);
	stream->time = read_column(scan, STREAM_TIME);
	stream->object = read_column(scan, STREAM_OBJECT);
	stream->has_retention = !scan->nulls[STREAM_RETENTION];
	if (stream->has_retention)
		stream->retention = *DatumGetIntervalP(scan->values[STREAM_RETENTION]);
	stream->event_clock = DatumGetBool(scan->values[STREAM_EVENT_CLOCK]);
	stream->sharded = DatumGetBool(scan->values[STREAM_SHARDED]);
	if (!scan->nulls[STREAM_LATEST_VIEW])
		stream->latest_view = DatumGetObjectId(scan->values[STREAM_LATEST_VIEW]);
	if (!scan->nulls[STREAM_MOVES_VIEW])
		stream->moves_view = DatumGetObjectId(scan->values[STREAM_MOVES_VIEW]);
	if (!scan->nulls[STREAM_VALID_VIEW])
		stream->valid_view = DatumGetObjectId(scan->values[STREAM_VALID_VIEW]);
	if (!scan->nulls[STREAM_PREVIOUS])
		stream->previous = read_previous(stream->relation, scan->values[STREAM_PREVIOUS]);
	return stream;
}

Stream *
stream_find(Oid relation)
{
	CatalogScan scan;
	Stream *stream = NULL;

	if (catalog_find(&scan, "stream_catalog", NULL, ObjectIdGetDatum(relation)))
		stream = read_stream(&scan);
	catalog_end(&scan);
	return stream;
}

Stream *
stream_get(Oid relation)
{
	Stream *stream = stream_find(relation);

	if (!stream)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s is not a stream", catalog_qualified_name(relation)),
				errhint("tornado.create_stream() makes a table a stream."));
	return stream;
}

List *
stream_list(void)
{
	CatalogScan scan;
	List *streams = NIL;

	catalog_scan(&scan, "stream_catalog", NULL, NULL);
	while (catalog_next(&scan))
		streams = lappend(streams, read_stream(&scan));
	catalog_end(&scan);
	return streams;
}

Stream *
stream_of_view(Oid view)
{
	ListCell *cell;

	foreach(cell, stream_list())
	{
		Stream *stream = lfirst(cell);

		if (stream->latest_view == view || stream->moves_view == view)
			return stream;
	}
	return NULL;
}

static void
set_column(CatalogScan *row, int number, const Stream *stream, const StreamColumn *column)
{
	row->nulls[number] = !column->attnum;
	if (column->attnum)
		row->values[number] = DirectFunctionCall1(
			namein, CStringGetDatum(get_attname(stream->relation, column->attnum, false)));
}

void
stream_store(const Stream *stream)
{
	CatalogScan row;
	List *previous = NIL;
	ListCell *cell;

	foreach(cell, stream->previous)
		previous =
			lappend(previous, get_attname(stream->relation, (AttrNumber) lfirst_int(cell), false));
	(void) catalog_find(&row, "stream_catalog", NULL, ObjectIdGetDatum(stream->relation));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[STREAM_RELATION] = ObjectIdGetDatum(stream->relation);
	set_column(&row, STREAM_LOCATION, stream, &stream->location);
	set_column(&row, STREAM_TEXT, stream, &stream->text);
	set_column(&row, STREAM_TIME, stream, &stream->time);
	set_column(&row, STREAM_OBJECT, stream, &stream->object);
	row.values[STREAM_RETENTION] = IntervalPGetDatum(&stream->retention);
	row.nulls[STREAM_RETENTION] = !stream->has_retention;
	row.values[STREAM_EVENT_CLOCK] = BoolGetDatum(stream->event_clock);
	row.values[STREAM_SHARDED] = BoolGetDatum(stream->sharded);
	row.values[STREAM_LATEST_VIEW] = ObjectIdGetDatum(stream->latest_view);
	row.nulls[STREAM_LATEST_VIEW] = !OidIsValid(stream->latest_view);
	row.values[STREAM_MOVES_VIEW] = ObjectIdGetDatum(stream->moves_view);
	row.nulls[STREAM_MOVES_VIEW] = !OidIsValid(stream->moves_view);
	row.values[STREAM_VALID_VIEW] = ObjectIdGetDatum(stream->valid_view);
	row.nulls[STREAM_VALID_VIEW] = !OidIsValid(stream->valid_view);
	row.values[STREAM_PREVIOUS] = catalog_text_array(previous);
	row.nulls[STREAM_PREVIOUS] = !previous;
	catalog_store(&row);
	catalog_end(&row);
}

void
stream_lock_writers(Oid relation)
{
	LockRelationOid(relation, ShareRowExclusiveLock);
	(void) find_all_inheritors(relation, ShareRowExclusiveLock, NULL);
}

int32
stream_srid(const Stream *stream)
{
	HeapTuple tuple = SearchSysCacheAttNum(stream->relation, stream->location.attnum);
	int32 srid = 0;

	if (tuple)
	{
		const FormData_pg_attribute *column = (Form_pg_attribute) GETSTRUCT(tuple);

		srid = geo_declared_srid(column->atttypid, column->atttypmod);
		ReleaseSysCache(tuple);
	}
	return srid == 0 && stream->location.base_type == geo_geography_type() ? 4326 : srid;
}
