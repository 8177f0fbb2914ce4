/*
 * create.c
 *	  create_stream() and drop_stream().
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/arguments.h"
#include "base/blame.h"
#include "base/catalog.h"
#include "base/compat.h"
#include "geo/geo.h"
#include "stream/clock.h"
#include "stream/create.h"
#include "stream/follow.h"
#include "stream/journal.h"
#include "stream/shards.h"
#include "stream/valid.h"
#include "stream/views.h"

enum
{
	ARG_STREAM,
	ARG_LOCATION,
	ARG_TEXT,
	ARG_TIME,
	ARG_OBJECT,
	ARG_RETENTION,
	ARG_CLOCK,
	ARG_CREATE_INDEX,
	ARG_REPLACE,
	ARG_VALID,
	ARG_PREVIOUS
};

/* One of the parts that a column can play. */
typedef struct Role
{
	const char *argument;
	const char *types;
	bool (*fits)(Oid base_type);
	bool guessed;
} Role;

PG_FUNCTION_INFO_V1(tornado_create_stream);
PG_FUNCTION_INFO_V1(tornado_drop_stream);

static bool
fits_location(Oid type)
{
	return type == geo_geometry_type() || type == geo_geography_type();
}

static bool
fits_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == TSVECTOROID;
}

static bool
fits_time(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID;
}

static bool
fits_object(Oid type)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_HASH_PROC);

	return OidIsValid(entry->lt_opr) && OidIsValid(entry->hash_proc);
}

static bool
fits_any(Oid type)
{
	return true;
}

static const Role previous_role = {"previous", "any", fits_any};
static const Role location_role = {"location_column", "geometry or geography", fits_location, true};
static const Role text_role = {"text_column", "text, varchar or tsvector", fits_text, true};
static const Role time_role = {"time_column", "timestamptz or timestamp", fits_time, true};
static const Role object_role = {"object_column", "one that can be sorted and hashed", fits_object};

/* Does a captured row have the column's value?  Not that of a virtual generated one. */
static bool
is_stored(Form_pg_attribute attribute)
{
	return !attribute->attisdropped &&
		   (!attribute->attgenerated || attribute->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

static StreamColumn
named_column(Relation relation, const Role *role, const char *name)
{
	Oid table = RelationGetRelid(relation);
	StreamColumn column = stream_column(table, get_attnum(table, name));

	if (!column.attnum)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", name,
					   RelationGetRelationName(relation)));
	if (!role->fits(column.base_type))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" cannot be the %s", name, role->argument),
			errdetail("Its type is %s, and must be %s.", format_type_be(column.type), role->types));
	if (!is_stored(TupleDescAttr(RelationGetDescr(relation), column.attnum - 1)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" cannot be the %s", name, role->argument),
				errhint("Make the generated column STORED."));
	return column;
}

/* The column that an argument names, or else the only one that fits and is not the object. */
static StreamColumn
choose_column(FunctionCallInfo fcinfo, int number, Relation relation, const Role *role,
			  AttrNumber object)
{
	TupleDesc desc = RelationGetDescr(relation);
	StringInfoData names;
	AttrNumber chosen = InvalidAttrNumber;
	int count = 0;

	if (!PG_ARGISNULL(number))
		return named_column(relation, role, NameStr(*PG_GETARG_NAME(number)));
	initStringInfo(&names);
	for (int i = 0; role->guessed && i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped || attribute->attnum == object ||
			!role->fits(getBaseType(attribute->atttypid)))
			continue;
		if (!is_stored(attribute))
		{
			ereport(NOTICE,
					errmsg("virtual generated column \"%s\" cannot be the %s",
						   NameStr(attribute->attname), role->argument),
					errhint("Make the generated column STORED if it should be."));
			continue;
		}
		chosen = attribute->attnum;
		appendStringInfo(&names, "%s\"%s\"", count++ ? ", " : "", NameStr(attribute->attname));
	}
	if (count > 1)
		ereport(
			ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
			errmsg("%s of \"%s\" is ambiguous: it could be any of %s", role->argument,
				   RelationGetRelationName(relation), names.data),
			errhint("Name it, as in %s => %s.", role->argument,
					quote_literal_cstr(get_attname(RelationGetRelid(relation), chosen, false))));
	return stream_column(RelationGetRelid(relation), chosen);
}

/* The function of version 0.1.0 lacks the last arguments. */
static bool
is_given(FunctionCallInfo fcinfo, int number)
{
	return number < PG_NARGS() && !PG_ARGISNULL(number);
}

static List *
previous_columns(Relation relation, ArrayType *names)
{
	List *columns = NIL;
	Datum *items;
	int count;

	if (array_contains_nulls(names))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"previous\" must not contain NULL"));
	deconstruct_array(names, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &items, NULL, &count);
	for (int i = 0; i < count; i++)
		columns = list_append_unique_int(
			columns,
			named_column(relation, &previous_role, NameStr(*DatumGetName(items[i]))).attnum);
	return columns;
}

/* The stream that the arguments of create_stream() describe. */
static Stream *
read_arguments(FunctionCallInfo fcinfo, Relation relation)
{
	Stream *stream = palloc0(sizeof(Stream));
	const char *clock =
		PG_ARGISNULL(ARG_CLOCK) ? "wall" : text_to_cstring(PG_GETARG_TEXT_PP(ARG_CLOCK));

	stream->relation = RelationGetRelid(relation);
	stream->object = choose_column(fcinfo, ARG_OBJECT, relation, &object_role, 0);
	stream->location = choose_column(fcinfo, ARG_LOCATION, relation, &location_role, 0);
	stream->text = choose_column(fcinfo, ARG_TEXT, relation, &text_role, stream->object.attnum);
	stream->time = choose_column(fcinfo, ARG_TIME, relation, &time_role, 0);
	if (is_given(fcinfo, ARG_PREVIOUS))
		stream->previous = previous_columns(relation, PG_GETARG_ARRAYTYPE_P(ARG_PREVIOUS));
	if (stream->previous && !stream->object.attnum)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"previous\" needs an object column"),
				errhint("Name it, as in object_column => 'id'."));
	stream->has_retention = !PG_ARGISNULL(ARG_RETENTION);
	if (stream->has_retention)
	{
		stream->retention = *PG_GETARG_INTERVAL_P(ARG_RETENTION);
		if (stream->retention.month < 0 || stream->retention.day < 0 || stream->retention.time < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("argument \"retention\" must not be negative"),
					errhint("That holds for its months, its days and its time alike."));
	}
	stream->event_clock = strcmp(clock, "event") == 0;
	if (!stream->event_clock && strcmp(clock, "wall") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown clock \"%s\"", clock),
				errhint("The clocks are 'wall' and 'event'."));
	if (stream->has_retention && !stream->time.attnum)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("retention needs a time column"),
				errdetail("Table \"%s\" has no column of type timestamptz or timestamp.",
						  RelationGetRelationName(relation)));
	stream->sharded = shards_are_foreign(stream->relation);
	if (stream->sharded)
		shards_check(stream, false);
	return stream;
}

static bool
same_views(const Stream *a, const Stream *b)
{
	return a->object.attnum == b->object.attnum && a->location.attnum == b->location.attnum &&
		   a->time.attnum == b->time.attnum;
}

static bool
lacks_view(const Stream *stream)
{
	return !OidIsValid(stream->latest_view) ||
		   ((stream->location.attnum || stream->previous) && !OidIsValid(stream->moves_view));
}

static bool
same_stream(const Stream *a, const Stream *b)
{
	return same_views(a, b) && equal(a->previous, b->previous) &&
		   a->text.attnum == b->text.attnum && a->event_clock == b->event_clock &&
		   a->sharded == b->sharded && a->has_retention == b->has_retention &&
		   DatumGetBool(DirectFunctionCall2(interval_eq, IntervalPGetDatum(&a->retention),
											IntervalPGetDatum(&b->retention)));
}

/* The numbers of those columns that the stream has. */
static List *
present_columns(List *columns)
{
	List *attnums = NIL;
	ListCell *cell;

	foreach(cell, columns)
		if (((const StreamColumn *) lfirst(cell))->attnum)
			attnums = lappend_int(attnums, ((const StreamColumn *) lfirst(cell))->attnum);
	return attnums;
}

/* Has the table an index of this method on just these columns? */
static bool
has_index(Oid table, const char *method, List *attnums)
{
	Relation relation = table_open(table, NoLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool fits = index->rd_rel->relam == get_index_am_oid(method, false) &&
					index->rd_index->indnkeyatts == list_length(attnums) &&
					RelationGetIndexPredicate(index) == NIL;

		for (int i = 0; fits && i < list_length(attnums); i++)
			fits = index->rd_index->indkey.values[i] == list_nth_int(attnums, i);
		found |= fits;
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
	return found;
}

/* The last column gets this operator class, which may be empty for the default. */
static void
create_index(const Stream *stream, const char *method, List *attnums, const char *last_class)
{
	StringInfoData list;
	ListCell *cell;

	if (!attnums || has_index(stream->relation, method, attnums))
		return;
	initStringInfo(&list);
	foreach(cell, attnums)
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "",
						 quoted_column(stream, &(StreamColumn){(AttrNumber) lfirst_int(cell)}));
	catalog_execute_as(GetUserId(), psprintf("CREATE INDEX ON %s USING %s (%s %s)",
											 catalog_qualified_name(stream->relation), method,
											 list.data, last_class));
}

void
stream_create_index(const Stream *stream, const char *method, List *columns)
{
	create_index(stream, method, present_columns(columns), "");
}

/* The operator class by which a tornado index finds an object's rows; NULL if there is none. */
static const char *
object_class(const Stream *stream)
{
	Oid type;
	int32 typmod;
	Oid collation;

	if (!stream->object.attnum || !stream->time.attnum)
		return NULL;
	switch (stream->object.base_type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case UUIDOID:
			return "";
		case TEXTOID:
		case VARCHAROID:
			get_atttypetypmodcoll(stream->relation, stream->object.attnum, &type, &typmod,
								  &collation);
			return get_collation_isdeterministic(collation) ? "tornado.whole_text_ops" : NULL;
		default:
			return NULL;
	}
}

/*
 * An object's rows are found by one more column of the tornado index, which costs a writer far
 * less than a B-tree does.  But only a B-tree can list the objects without a pass over the table,
 * and a partitioned stream needs that list after each new partition.
 *
 * A table that has either index of the other arrangement keeps to that.
 */
static void
create_indexes(Stream *stream)
{
	List *searched = present_columns(list_make3(&stream->location, &stream->text, &stream->time));
	List *history = present_columns(list_make2(&stream->object, &stream->time));
	const char *class = object_class(stream);

	if (class && get_rel_relkind(stream->relation) != RELKIND_PARTITIONED_TABLE &&
		!has_index(stream->relation, "tornado", searched) &&
		!has_index(stream->relation, "btree", history))
	{
		create_index(stream, "tornado", lappend_int(searched, stream->object.attnum), class);
		return;
	}
	create_index(stream, "tornado", searched, "");
	if (stream->object.attnum)
		create_index(stream, "btree", history, "");
}

/* Tell the engine, and the backends that keep what they know of the table. */
static void
announce(Oid relation)
{
	journal_mark(RECORD_STREAM, relation, 0);
	CacheInvalidateRelcacheByRelid(relation);
	CommandCounterIncrement();
}

/* Check the owner before asking for a lock that would hold up the table's writers. */
void
stream_lock_as_owner(Oid relation, LOCKMODE mode)
{
	const char *name = get_rel_name(relation);

	if (!name)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	if (!has_privs_of_role(GetUserId(), relation_owner(relation)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, name);
	LockRelationOid(relation, mode);
}

/* Both are as valid_text() writes them, or NULL. */
static bool
same_condition(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Views stay, with what users have built on them, unless they would lose a column or an order. */
static void
replace_stream(Stream *stream, Stream *old, const char *valid)
{
	bool has_new_valid = !same_condition(valid, old ? valid_text(old) : NULL);

	stream->valid_view = old ? old->valid_view : InvalidOid;
	if (has_new_valid)
		valid_define(stream, valid);
	if (old && list_difference_int(old->previous, stream->previous))
		views_drop_one(&old->moves_view);
	if (old && same_views(stream, old))
	{
		stream->latest_view = old->latest_view;
		stream->moves_view = old->moves_view;
	}
	else if (old)
		views_drop(old);
	if (stream->object.attnum)
		views_define(stream);
	stream_store(stream);
	announce(stream->relation);
	if (!old || has_new_valid || old->event_clock != stream->event_clock ||
		old->time.attnum != stream->time.attnum)
	{
		clock_start(stream);
		journal_mark(RECORD_RELOAD, stream->relation, 0);
	}
	if (stream->sharded != (old && old->sharded))
		shards_move_queries(stream);
}

Datum
tornado_create_stream(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(ARG_STREAM);
	const char *obstacle;
	const char *valid = NULL;
	bool is_same;
	Relation relation;
	Stream *stream;
	Stream *old;

	require_argument(fcinfo, ARG_STREAM, "stream");
	PreventCommandIfReadOnly("create_stream()");
	stream_lock_as_owner(table, ShareUpdateExclusiveLock);
	obstacle = follow_obstacle(table);
	if (obstacle)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s cannot be a stream", catalog_qualified_name(table)),
				errdetail("It is %s.", obstacle),
				errhint("A stream is an ordinary table, plain or partitioned."));
	relation = table_open(table, NoLock);
	stream = read_arguments(fcinfo, relation);
	if (is_given(fcinfo, ARG_VALID))
		valid = valid_parse(relation, text_to_cstring(PG_GETARG_TEXT_PP(ARG_VALID)));
	table_close(relation, NoLock);

	old = stream_find(table);
	is_same = old && same_stream(stream, old) && same_condition(valid, valid_text(old));
	if (old && !is_same && !PG_GETARG_FLAG(ARG_REPLACE))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("%s is already a stream, with other arguments", catalog_qualified_name(table)),
			errhint("Pass replace => true to change it."));
	if (!stream->sharded)
		follow_start(table);
	if (!old || PG_GETARG_FLAG(ARG_REPLACE))
	{
		blame_forgive((Suspect){SUSPECT_RETENTION, table});
		blame_forgive((Suspect){SUSPECT_LATEST, table});
	}
	if (!is_same || (old->object.attnum && lacks_view(old)))
		replace_stream(stream, old, valid);
	else if (!PG_GETARG_FLAG(ARG_REPLACE))
		PG_RETURN_VOID();

	if (PG_GETARG_FLAG(ARG_CREATE_INDEX))
		create_indexes(stream);
	PG_RETURN_VOID();
}

/* Their names are their owners' business. */
static void
refuse_if_queried(Oid relation)
{
	CatalogScan shapes;

	catalog_scan(&shapes, "shape_catalog", NULL, NULL);
	while (catalog_next(&shapes))
		if (shapes.nulls[SHAPE_RETIRED] &&
			list_member_oid(catalog_regclass_list(shapes.values[SHAPE_STREAMS]), relation) &&
			catalog_shape_has_queries(DatumGetInt64(shapes.values[SHAPE_ID])))
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop stream %s because queries use it",
						   catalog_qualified_name(relation)),
					errhint("Unregister them first; tornado.queries lists them."));
	catalog_end(&shapes);
}

static void
refuse_if_filled(Oid relation)
{
	CatalogScan sources;

	catalog_scan(&sources, "source_catalog", NULL, NULL);
	while (catalog_next(&sources))
		if (DatumGetObjectId(sources.values[SOURCE_TARGET]) == relation)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop stream %s because source \"%s\" fills it",
						   catalog_qualified_name(relation),
						   catalog_get_text(&sources, SOURCE_NAME)),
					errhint("Drop its sources first; tornado.sources lists them."));
	catalog_end(&sources);
}

Datum
tornado_drop_stream(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	bool if_exists = PG_GETARG_FLAG(1);
	Stream *stream;

	/* So that to_regclass() can name a table that may not exist. */
	if (PG_ARGISNULL(0) && if_exists)
		PG_RETURN_VOID();
	require_argument(fcinfo, 0, "stream");
	PreventCommandIfReadOnly("drop_stream()");
	if (if_exists && !stream_find(table))
		PG_RETURN_VOID();
	stream_lock_as_owner(table, AccessExclusiveLock);
	stream = stream_get(table);
	refuse_if_queried(table);
	refuse_if_filled(table);
	(void) views_drop_fused(table);

	catalog_remove("stream_catalog", ObjectIdGetDatum(table));
	views_drop(stream);
	if (OidIsValid(stream->valid_view))
		valid_define(stream, NULL);
	(void) follow_release(table, false);
	announce(table);
	PG_RETURN_VOID();
}
