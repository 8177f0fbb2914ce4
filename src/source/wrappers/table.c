/*
 * table.c
 *	  The wrapper "table": the new rows of any relation, by a column that rises.
 *
 * The position is the text of the last value of that column.  Rows that share a value stay in one
 * batch, since the next poll asks only for greater ones.
 */
#include "postgres.h"

#include "access/relation.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "source/columns.h"
#include "source/decode.h"
#include "source/wrapper.h"

#define BATCH_ROWS 10000
#define BATCH_BYTES ((Size) 8 * 1024 * 1024)
#define FETCH_ROWS 100

/* Of the SELECT's columns the cursor is the first. */
typedef struct Batch
{
	Link *link;
	TypeCacheEntry *type; /* of the cursor */
	Oid collation;
	Datum last;
	int rows;
	Size bytes;
} Batch;

static Oid
relation_option(const DataSource *source)
{
	return DatumGetObjectId(DirectFunctionCall1(
		regclassin, CStringGetDatum(option_required(source->options, "table", "relation"))));
}

/* The operator of the type's own order, whatever the path has. */
static char *
greater_than(const TypeCacheEntry *type)
{
	char *name = DatumGetCString(DirectFunctionCall1(regoperout, ObjectIdGetDatum(type->gt_opr)));

	return psprintf("OPERATOR(%s)", name);
}

/* Only the columns that the target has are asked for. */
static void
append_shared_columns(StringInfo select, Relation relation, const DataSource *source)
{
	Relation target = relation_open(source->target, AccessShareLock);
	int length = select->len;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);
		const char *name = NameStr(column->attname);

		if (!column->attisdropped && decode_uses(RelationGetDescr(target), name))
			appendStringInfo(select, ", r.%s", column_quoted(column));
	}
	if (select->len == length)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relations \"%s\" and \"%s\" have no column name in common",
					   RelationGetRelationName(relation), RelationGetRelationName(target)));
	relation_close(target, AccessShareLock);
}

static Portal
open_rows(Batch *batch, const DataSource *source, const char *position)
{
	Relation relation = relation_open(source->relation, AccessShareLock);
	Form_pg_attribute cursor =
		column_require(relation, option_required(source->options, "table", "cursor"));
	const char *name = column_quoted(cursor);
	StringInfoData select;

	batch->type = lookup_type_cache(getBaseType(cursor->atttypid),
									TYPECACHE_GT_OPR | TYPECACHE_CMP_PROC_FINFO);
	batch->collation = cursor->attcollation;
	if (!OidIsValid(batch->type->gt_opr) || !OidIsValid(batch->type->cmp_proc))
		option_refuse("cursor", "Name a column whose type has an order.");
	initStringInfo(&select);
	appendStringInfo(&select, "SELECT r.%s", name);
	append_shared_columns(&select, relation, source);
	appendStringInfo(&select, " FROM %s r WHERE r.%s ", catalog_qualified_name(source->relation),
					 name);
	if (position)
		appendStringInfo(
			&select, "%s %s::%s", greater_than(batch->type), quote_literal_cstr(position),
			format_type_extended(batch->type->type_id, -1,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	else
		appendStringInfoString(&select, "IS NOT NULL");
	appendStringInfoString(&select, " ORDER BY 1");
	relation_close(relation, NoLock);
	return SPI_cursor_open_with_args(NULL, select.data, 0, NULL, NULL, NULL, true,
									 CURSOR_OPT_FAST_PLAN | CURSOR_OPT_NO_SCROLL);
}

/* Opening the cursor checks the privileges, and reads nothing. */
static void
check(DataSource *source)
{
	Batch batch;

	source->relation = relation_option(source);
	(void) option_duration(source->options, "poll", 0);
	if (source->relation == source->target)
		option_refuse("relation", "A source cannot read the stream that it fills.");
	if (!get_rel_name(source->relation) ||
		get_rel_persistence(source->relation) == RELPERSISTENCE_TEMP)
		option_refuse("relation", "Name a table or view that is not temporary.");
	SPI_connect();
	SPI_cursor_close(open_rows(&batch, source, NULL));
	SPI_finish();
}

static Size
pass_row(Link *link, HeapTuple tuple, TupleDesc desc)
{
	StringInfoData row;

	initStringInfo(&row);
	for (int column = 2; column <= desc->natts; column++)
	{
		const char *name = NameStr(TupleDescAttr(desc, column - 1)->attname);
		const char *value = SPI_getvalue(tuple, desc, column);

		appendBinaryStringInfo(&row, name, (int) strlen(name) + 1);
		appendStringInfoChar(&row, value ? '=' : '-');
		appendStringInfoString(&row, value ? value : "");
		appendStringInfoChar(&row, '\0');
	}
	(void) link_heard(link, row.len);
	link_message(link, &(Message){.kind = MESSAGE_ROW, .data = row.data, .length = row.len});
	return row.len;
}

/* Pass on the rows that were fetched; false if the batch ends before one of them. */
static bool
pass_rows(Batch *batch, MemoryContext scratch)
{
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool is_null;
		Datum cursor = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &is_null);
		MemoryContext caller;

		if ((batch->rows >= BATCH_ROWS || batch->bytes >= BATCH_BYTES) &&
			DatumGetInt32(FunctionCall2Coll(&batch->type->cmp_proc_finfo, batch->collation, cursor,
											batch->last)) != 0)
			return false;
		batch->last = datumCopy(cursor, batch->type->typbyval, batch->type->typlen);
		batch->rows++;
		caller = MemoryContextSwitchTo(scratch);
		batch->bytes += pass_row(batch->link, SPI_tuptable->vals[i], SPI_tuptable->tupdesc);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	return true;
}

static bool
poll_rows(Link *link, const DataSource *source, const char *position)
{
	Batch batch = {link};
	MemoryContext scratch;
	Portal rows;
	bool more = false;
	bool is_last = false;
	Oid output;
	bool is_varlena;

	if (!OidIsValid(source->relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the relation that the source reads was dropped"));
	SPI_connect();
	scratch = AllocSetContextCreate(CurrentMemoryContext, "tornado row", ALLOCSET_DEFAULT_SIZES);
	rows = open_rows(&batch, source, position);
	while (!more && !is_last)
	{
		SPITupleTable *fetched;

		SPI_cursor_fetch(rows, true, FETCH_ROWS);
		fetched = SPI_tuptable;
		is_last = SPI_processed < FETCH_ROWS;
		more = !pass_rows(&batch, scratch);
		SPI_freetuptable(fetched);
	}
	SPI_cursor_close(rows);
	getTypeOutputInfo(batch.type->type_id, &output, &is_varlena);
	if (batch.rows > 0)
		link_set_position(link, OidOutputFunctionCall(output, batch.last));
	SPI_finish();
	return more;
}

static char *
carry_on(const DataSource *old, const DataSource *new, char *position)
{
	return old->relation == new->relation &&option_is_same(old->options, new->options, "cursor")
			   ? position
			   : NULL;
}

const Wrapper table_wrapper = {
	.version = WRAPPER_VERSION,
	.options = (const char *const[]){"relation", "cursor", "poll", NULL},
	.check = check,
	.carry_on = carry_on,
	.poll = poll_rows,
};
