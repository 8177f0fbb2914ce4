/*
 * valid.c
 *	  The condition that tells which rows of a stream count as reports.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "stream/valid.h"
#include "stream/views.h"

struct ValidTest
{
	Oid stream;
	Oid owner;
	ExprState *state;
	ExprContext *context;
};

PG_FUNCTION_INFO_V1(tornado_valid_condition);

static char *
deparse(Expr *condition, Oid relation)
{
	int level = NewGUCNestLevel();
	char *sql;

	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	set_config_option("extra_float_digits", "1", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	sql = deparse_expression((Node *) condition, deparse_context_for("s", relation), false, false);
	AtEOXact_GUC(true, level);
	return sql;
}

/* A position is one in the condition, not in the statement that passed it. */
static void
point_into_condition(void *condition)
{
	if (geterrposition() <= 0)
		return;
	internalerrposition(geterrposition());
	errposition(0);
	internalerrquery(condition);
}

/* The grammar takes a SELECT that lacks its first word. */
static Node *
parse_expression(const char *condition)
{
	RawStmt *statement = linitial(raw_parser(condition, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, statement->stmt);
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	bare->limitOption = select->limitOption;
	if (list_length(select->targetList) != 1 || !equal(select, bare) ||
		linitial_node(ResTarget, select->targetList)->name)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("argument \"valid\" must be exactly one condition"),
				errhint("Write what would follow WHERE, and join several conditions with AND."));
	return linitial_node(ResTarget, select->targetList)->val;
}

static void
check_columns(Relation table, Node *condition)
{
	Bitmapset *columns = NULL;

	pull_varattnos(condition, 1, &columns);
	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum <= 0 || TupleDescAttr(RelationGetDescr(table), attnum - 1)->attgenerated ==
							   ATTRIBUTE_GENERATED_VIRTUAL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("argument \"valid\" can use only stored columns"),
					errdetail("It uses the whole row, a system column or a virtual one."));
	}
}

char *
valid_parse(Relation table, const char *condition)
{
	ErrorContextCallback callback = {error_context_stack, point_into_condition,
									 unconstify(char *, condition)};
	ParseState *state = make_parsestate(NULL);
	Node *expr;

	error_context_stack = &callback;
	state->p_sourcetext = condition;
	addNSItemToQuery(
		state, addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false, true),
		false, true, true);
	expr = transformWhereClause(state, parse_expression(condition), EXPR_KIND_WHERE, "valid");
	assign_expr_collations(state, expr);
	error_context_stack = callback.previous;

	if (state->p_hasSubLinks ||
		contain_mutable_functions((Node *) expression_planner((Expr *) expr)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("argument \"valid\" must be immutable"),
			errdetail("It may depend on nothing but the row: on no subquery, setting or clock."),
			errhint("To refuse reports from the future, give the table a column \"received "
					"timestamptz DEFAULT now()\", and write t - received < '5 min'."));
	check_columns(table, expr);
	return deparse((Expr *) expr, RelationGetRelid(table));
}

void
valid_define(Stream *stream, const char *condition)
{
	char *table = catalog_qualified_name(stream->relation);
	ListCell *cell;

	/* Writers apply the condition, so none may go on with the old one. */
	stream_lock_writers(stream->relation);
	foreach(cell, find_all_inheritors(stream->relation, NoLock, NULL))
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	if (!condition)
	{
		views_drop_one(&stream->valid_view);
		return;
	}
	views_define_one(stream, &stream->valid_view, "valid",
					 psprintf("SELECT FROM %s s WHERE %s", table, condition));
}

/* The view's owner can replace it.  One that no longer just reads the table says nothing. */
Expr *
valid_expression(Oid table, Oid view)
{
	Relation relation = OidIsValid(view) ? try_table_open(view, AccessShareLock) : NULL;
	const Query *query;
	const RangeTblRef *from;
	Node *condition = NULL;

	if (!relation)
		return NULL;
	query = get_view_query(relation);
	from = list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	if (from && IsA(from, RangeTblRef) && rt_fetch(from->rtindex, query->rtable)->relid == table &&
		!query->hasSubLinks)
	{
		condition = copyObjectImpl(query->jointree->quals);
		ChangeVarNodes(condition, from->rtindex, 1, 0);
	}
	table_close(relation, NoLock);
	return (Expr *) condition;
}

char *
valid_text(const Stream *stream)
{
	Expr *condition = valid_expression(stream->relation, stream->valid_view);

	return condition ? deparse(condition, stream->relation) : NULL;
}

const char *
valid_where_clause(const Stream *stream)
{
	const char *condition = valid_text(stream);

	return condition ? psprintf(" WHERE %s", condition) : "";
}

Datum
tornado_valid_condition(PG_FUNCTION_ARGS)
{
	const Stream *stream = stream_find(PG_GETARG_OID(0));
	const char *condition = stream ? valid_text(stream) : NULL;

	if (!condition)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(condition));
}

/* An error restores the role by itself. */
static void
become_owner(const ValidTest *test, Oid *user, int *context)
{
	GetUserIdAndSecContext(user, context);
	SetUserIdAndSecContext(test->owner,
						   *context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
}

ValidTest *
valid_test_create(Expr *condition, Oid stream, Relation table)
{
	ValidTest *test = palloc(sizeof(ValidTest));
	List *conditions = list_make1(condition);
	Oid user;
	int context;
	int level = NewGUCNestLevel();

	*test = (ValidTest){stream, relation_owner(stream), NULL, CreateStandaloneExprContext()};
	if (RelationGetRelid(table) != stream)
	{
		Relation root = table_open(stream, AccessShareLock);

		conditions = map_partition_varattnos(conditions, 1, table, root);
		table_close(root, NoLock);
	}
	become_owner(test, &user, &context);
	test->state = ExecInitQual(list_make1(expression_planner(linitial(conditions))), NULL);
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
	return test;
}

static void
name_condition(void *test)
{
	errcontext("condition \"valid\" of stream \"%s\"", get_rel_name(((ValidTest *) test)->stream));
}

bool
valid_test_passes(ValidTest *test, TupleTableSlot *row)
{
	ErrorContextCallback callback = {error_context_stack, name_condition, test};
	Oid user;
	int context;
	bool passes;

	/* The owner's functions must leave no setting behind in the session of another role. */
	int level = test->owner == GetUserId() ? 0 : NewGUCNestLevel();

	error_context_stack = &callback;
	become_owner(test, &user, &context);
	test->context->ecxt_scantuple = row;
	passes = ExecQualAndReset(test->state, test->context);
	if (level > 0)
		AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
	error_context_stack = callback.previous;
	return passes;
}
