/*
 * form.c
 *	  What a stream's last rows look like, and which of two rows is the later.
 *
 * The view <stream>_latest is the definition, so the order is read from there.  Its owner can
 * replace it, and so only a view of the form that stream/views.c writes is accepted.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "latest/form.h"
#include "stream/follow.h"
#include "stream/valid.h"
#include "stream/views.h"

static void
sign(LatestForm *form, uint64 value)
{
	form->signature = (int64) hash_bytes_extended((const unsigned char *) &value, sizeof(value),
												  (uint64) form->signature);
}

bool
latest_form_try_lock(const Stream *stream, List **locked)
{
	List *relations = list_make2_oid(stream->latest_view, stream->valid_view);
	ListCell *cell;

	if (!ConditionalLockRelationOid(stream->relation, AccessShareLock))
		return false;
	relations = list_concat(relations, find_all_inheritors(stream->relation, NoLock, NULL));
	foreach(cell, relations)
		if (OidIsValid(lfirst_oid(cell)) &&
			!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	*locked = list_concat(*locked, relations);
	return true;
}

static bool
describe_columns(LatestForm *form, Relation table)
{
	TupleDesc desc = form->desc = CreateTupleDescCopy(RelationGetDescr(table));

	/* The table's own row type may have changed by the time that a row is written as text. */
	desc->tdtypeid = RECORDOID;
	desc->tdtypmod = -1;
	form->types = palloc0(sizeof(Oid) * desc->natts);
	form->columns = palloc(sizeof(LayoutColumn) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		sign(form, column->atttypid);
		sign(form, column->attcollation);
		if (column->attisdropped)
			continue;
		if (column->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
			return false;
		form->types[i] = column->atttypid;
		form->width = i + 1;
		layout_column_init(&form->columns[form->ncolumns++], column->atttypid, i);
	}
	form->is_as_captured =
		form->ncolumns == desc->natts && table->rd_rel->relkind == RELKIND_RELATION;
	return true;
}

/* A store is right only while each change of each of the tables is captured. */
static bool
describe_tables(LatestForm *form)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(form->relation, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		bool is_followed = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;

		if (table->rd_rel->relkind == RELKIND_RELATION && RelationIsPermanent(table))
		{
			uint64 version = follow_capture_version(lfirst_oid(cell), form->relation);

			is_followed = version != 0;
			sign(form, version);
			sign(form, table->rd_rel->relfilenode);
			form->tables = lappend_oid(form->tables, lfirst_oid(cell));
			form->blocks += RelationGetNumberOfBlocks(table);
		}
		table_close(table, NoLock);
		if (!is_followed)
			return false;
	}
	return true;
}

/* Does the clause sort a column as its type does, with NULL as the greatest value? */
static bool
describe_key(LatestForm *form, SortSupport key, const SortGroupClause *clause, const Var *column,
			 bool descends)
{
	const TypeCacheEntry *type;

	if (!IsA(column, Var) || column->varattno <= 0 || clause->nulls_first != descends)
		return false;
	type = lookup_type_cache(column->vartype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	if (clause->sortop != (descends ? type->gt_opr : type->lt_opr))
		return false;
	*key = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
							 .ssup_collation = column->varcollid,
							 .ssup_nulls_first = descends,
							 .ssup_attno = column->varattno};
	PrepareSortSupportFromOrderingOp(clause->sortop, key);
	sign(form, column->varattno);
	return true;
}

static bool
describe_object(LatestForm *form, const SortGroupClause *clause, const Var *column)
{
	TypeCacheEntry *type;

	if (!describe_key(form, &form->object_order, clause, column, false))
		return false;
	type = lookup_type_cache(column->vartype, TYPECACHE_HASH_PROC | TYPECACHE_BTREE_OPFAMILY);
	if (!OidIsValid(type->hash_proc))
		return false;
	fmgr_info(type->hash_proc, &form->object_hash);
	form->object = column->varattno - 1;
	form->object_family = type->btree_opf;
	form->object_type = type->btree_opintype;
	form->object_is_integer =
		type->typbyval && (form->object_type == INT4OID || form->object_type == INT8OID);
	return true;
}

/* Is it ROW(all columns)::text DESC? */
static bool
is_row_text(const LatestForm *form, const SortGroupClause *clause, const CoerceViaIO *cast)
{
	const RowExpr *row = IsA(cast, CoerceViaIO) ? (RowExpr *) cast->arg : NULL;
	ListCell *cell;

	if (!row || !IsA(row, RowExpr) || list_length(row->args) != form->ncolumns ||
		get_opcode(clause->sortop) != F_TEXT_GT)
		return false;
	foreach(cell, row->args)
		if (!IsA(lfirst(cell), Var) || ((Var *) lfirst(cell))->varattno !=
										   form->columns[foreach_current_index(cell)].place + 1)
			return false;
	return true;
}

static bool
describe_order(LatestForm *form, Query *view)
{
	ListCell *cell;

	form->keys = palloc(sizeof(SortSupportData) * list_length(view->sortClause));
	foreach(cell, view->sortClause)
	{
		SortGroupClause *clause = lfirst(cell);
		const void *expr = get_sortgroupclause_expr(clause, view->targetList);

		if (foreach_current_index(cell) == 0)
		{
			if (!describe_object(form, clause, expr))
				return false;
		}
		else if (!lnext(view->sortClause, cell) && is_row_text(form, clause, expr))
			form->text_collation = exprCollation(expr);
		else if (!describe_key(form, &form->keys[form->nkeys++], clause, expr, true))
			return false;
	}
	sign(form, form->text_collation);
	return true;
}

/* Writers have judged the rows by the stream's condition, which must then be the view's too. */
static bool
describe_view(LatestForm *form, const Stream *stream, Query *view)
{
	Node *condition = copyObjectImpl(view->jointree->quals);
	const char *text;

	if (!views_table_of(view, stream) || !view->hasDistinctOn)
		return false;
	ChangeVarNodes(condition, linitial_node(RangeTblRef, view->jointree->fromlist)->rtindex, 1, 0);
	form->valid = valid_expression(stream->relation, stream->valid_view);
	text = nodeToString(form->valid);
	sign(form, hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0));
	return equal(condition, form->valid) && describe_order(form, view);
}

LatestForm *
latest_form(const Stream *stream)
{
	Relation table = try_table_open(stream->relation, AccessShareLock);
	Relation view = table ? try_table_open(stream->latest_view, AccessShareLock) : NULL;
	LatestForm *form = palloc0(sizeof(LatestForm));
	bool is_fit;

	form->relation = stream->relation;
	form->location = stream->location;
	sign(form, stream->location.attnum);
	is_fit = view && view->rd_rel->relkind == RELKIND_VIEW && describe_columns(form, table) &&
			 describe_view(form, stream, get_view_query(view)) && describe_tables(form);
	if (view)
		table_close(view, NoLock);
	if (table)
		table_close(table, NoLock);
	return is_fit ? form : NULL;
}

Row *
form_make_row(const LatestForm *form)
{
	int count = form->desc->natts;
	Row *row = palloc(sizeof(Row));

	*row = (Row){form->width, form->types, palloc0(sizeof(Datum) * count), palloc(count)};
	memset(row->nulls, true, count);
	return row;
}

static char *
row_text(const LatestForm *form, const Row *row)
{
	Row *whole = form_make_row(form);

	for (int i = 0; i < form->ncolumns; i++)
	{
		whole->values[form->columns[i].place] = row->values[form->columns[i].place];
		whole->nulls[form->columns[i].place] = row->nulls[form->columns[i].place];
	}
	return OidOutputFunctionCall(F_RECORD_OUT,
								 HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(form->desc),
																   whole->values, whole->nulls)));
}

int
form_compare_rows(const LatestForm *form, const Row *a, const Row *b)
{
	const char *left;
	const char *right;

	for (int i = 0; i < form->nkeys; i++)
	{
		int place = form->keys[i].ssup_attno - 1;
		int order = ApplySortComparator(b->values[place], b->nulls[place], a->values[place],
										a->nulls[place], &form->keys[i]);

		if (order != 0)
			return order;
	}
	if (!OidIsValid(form->text_collation))
		return 0;
	left = row_text(form, a);
	right = row_text(form, b);
	return varstr_cmp(left, (int) strlen(left), right, (int) strlen(right), form->text_collation);
}
