/*
 * conflict.c
 *	  The option "on_conflict": what becomes of a row that a unique index already has.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "net/options.h"
#include "source/columns.h"
#include "source/conflict.h"

Conflict
conflict_option(const DataSource *source)
{
	const char *name = option_text(source->options, "on_conflict", NULL);

	if (!name)
		return CONFLICT_SKIP;
	if (pg_strcasecmp(name, "update") == 0)
		return CONFLICT_UPDATE;
	if (pg_strcasecmp(name, "nothing") != 0)
		option_refuse("on_conflict", "Give \"nothing\" or \"update\".");
	return CONFLICT_NOTHING;
}

/*
 * How likely is it that this index is the one that the user means?  0 if it cannot be used.  One on
 * a serial column, which no message gives, must lose to one on the messages' own keys.
 */
static int
rank_index(Relation target, Relation index, const Bitmapset *given)
{
	const FormData_pg_index *form = index->rd_index;

	if (!form->indisunique || !form->indimmediate || !form->indisvalid || form->indisexclusion)
		return 0;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		int column = form->indkey.values[i] - 1;

		if (column >= 0 && !bms_is_member(column, given) &&
			!TupleDescAttr(RelationGetDescr(target), column)->attgenerated)
			return 1;
	}
	return form->indisprimary ? 3 : 2;
}

/* As ON CONFLICT names an index: by its columns and its condition. */
static char *
name_index(Relation target, Relation index)
{
	Expr *condition = make_ands_explicit(RelationGetIndexPredicate(index));
	List *context = deparse_context_for(RelationGetRelationName(target), RelationGetRelid(target));

	return psprintf("(%s) WHERE %s", pg_get_indexdef_columns(RelationGetRelid(index), false),
					deparse_expression((Node *) condition, context, false, false));
}

static char *
choose_index(Relation target, const Bitmapset *given)
{
	char *best = NULL;
	int best_rank = 0;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(target))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		int rank = rank_index(target, index, given);

		if (rank > best_rank)
			best = name_index(target, index);
		best_rank = Max(rank, best_rank);
		index_close(index, AccessShareLock);
	}
	if (!best)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg("option \"on_conflict\" needs a unique index on relation \"%s\" to update by",
				   RelationGetRelationName(target)),
			errhint("Give it a primary key or a unique constraint that is not deferrable."));
	return best;
}

void
conflict_check(const DataSource *source)
{
	if (conflict_option(source) == CONFLICT_UPDATE)
		(void) conflict_clause(source, NULL);
}

/* A row that comes again unchanged is left alone, so that no query hears of it. */
const char *
conflict_clause(const DataSource *source, const Bitmapset *given)
{
	Conflict conflict = conflict_option(source);
	Relation target;
	char *clause;
	const char *excluded;

	if (conflict != CONFLICT_UPDATE)
		return conflict == CONFLICT_NOTHING ? "ON CONFLICT DO NOTHING" : "";
	target = table_open(source->target, AccessShareLock);
	excluded = column_list(RelationGetDescr(target), given, "excluded.");
	clause = psprintf("ON CONFLICT %s DO UPDATE SET (%s) = ROW(%s) "
					  "WHERE pg_catalog.record_image_ne(ROW(%s), ROW(%s))",
					  choose_index(target, given), column_list(RelationGetDescr(target), given, ""),
					  excluded, column_list(RelationGetDescr(target), given, "target."), excluded);
	table_close(target, NoLock);
	return clause;
}
