/*
 * lens.c
 *	  How the sieve looks at a stream's rows: which value it takes, and what that has to offer.
 *
 * All pipelines wait for the sieve, and it sees all rows.  So it takes a column, or else one of the
 * few cheap expressions that stand for a column in practice, and those only for a role that no
 * policy hides rows from.
 */
#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "operator/lens.h"

#define MAX_NODES 12

typedef struct Grinder
{
	const Side *side;
	Lens *lens;
	int nnodes;
	bool has_failed;
} Grinder;

static bool
is_cheap_function(Oid function, List *arguments)
{
	static const char *const spatial[] = {"geography", "geometry", "st_makepoint", "st_point",
										  "st_setsrid"};

	switch (function)
	{
		case F_LOWER_TEXT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_EXTRACT_PATH:
		case F_JSONB_EXTRACT_PATH_TEXT:
		case F_FLOAT8_NUMERIC:
		case F_FLOAT8_FLOAT4:
			return true;
		case F_TO_TSVECTOR_REGCONFIG_TEXT:
			return IsA(linitial(arguments), Const) &&
				   DatumGetObjectId(linitial_node(Const, arguments)->constvalue) <
					   FirstNormalObjectId;
		default:
			break;
	}
	for (size_t i = 0; geo_owns_function(function) && i < lengthof(spatial); i++)
		if (strcmp(get_func_name(function), spatial[i]) == 0)
			return true;
	return false;
}

static bool
is_cheap(const Node *node)
{
	if (IsA(node, FuncExpr))
		return is_cheap_function(((const FuncExpr *) node)->funcid,
								 ((const FuncExpr *) node)->args);
	if (IsA(node, OpExpr))
		return is_cheap_function(get_opcode(((const OpExpr *) node)->opno),
								 ((const OpExpr *) node)->args);
	return IsA(node, Const) || IsA(node, RelabelType) || IsA(node, List);
}

static Node *
grind(Node *node, void *arg)
{
	Grinder *grinder = arg;
	const Var *var = (Var *) node;
	const Column *column;

	if (!node)
		return NULL;
	if (IsA(node, Var) && list_member_int(grinder->side->input->base, var_place((Expr *) var)))
	{
		column = plan_column(grinder->side->join->plan, var_place((Expr *) var));
		grinder->lens->columns =
			lappend(grinder->lens->columns,
					makeVar(1, column->attnum, var->vartype, -1, var->varcollid, 0));
		return (Node *) makeVar(1, (AttrNumber) list_length(grinder->lens->columns), var->vartype,
								-1, var->varcollid, 0);
	}
	grinder->has_failed |= ++grinder->nnodes > MAX_NODES || !is_cheap(node);
	return grinder->has_failed ? node : expression_tree_mutator(node, grind, arg);
}

bool
lens_make(Lens *lens, const Side *side, const Source *source)
{
	Expr *value = plan_expand(side->join->plan, source->value, INPUT_BIT(side->number));
	Grinder grinder = {side, lens};

	if (source->distance || source->kind == SOURCE_EMBEDDING || source->kind == SOURCE_LANGUAGES)
		return false;
	*lens = (Lens){*source};
	if (IsA(value, RelabelType))
		value = ((RelabelType *) value)->arg;
	lens->source.value = (Expr *) grind((Node *) value, &grinder);
	return !grinder.has_failed && lens->columns && (lens_is_column(lens) || !side->input->policies);
}

bool
lens_equal(const Lens *a, const Lens *b)
{
	const Source *left = &a->source;
	const Source *right = &b->source;

	return left->kind == right->kind && left->frame == right->frame &&
		   left->terms == right->terms && left->hash_function == right->hash_function &&
		   left->collation == right->collation && left->split == right->split &&
		   left->type == right->type && equal(a->columns, b->columns) &&
		   equal(left->value, right->value);
}

Lens *
lens_copy(const Lens *lens)
{
	Lens *copy = palloc(sizeof(Lens));

	*copy = (Lens){lens->source, copyObjectImpl(lens->columns)};
	copy->source.value = copyObjectImpl(lens->source.value);
	if (lens_is_column(copy))
		return copy;
	fix_opfuncids((Node *) copy->source.value);
	copy->state = ExecInitExpr(copy->source.value, NULL);
	copy->expressions = row_context_create(copy->columns);
	return copy;
}

bool
lens_value(const Lens *lens, const Row *row, Datum *value)
{
	const Var *first = linitial(lens->columns);
	TupleTableSlot *slot;
	bool is_null;
	ListCell *cell;

	if (!lens->state)
		return row_value(row, first->varattno, first->vartype, value);
	slot = lens->expressions->ecxt_scantuple;
	foreach(cell, lens->columns)
	{
		const Var *column = lfirst(cell);

		slot->tts_isnull[foreach_current_index(cell)] = !row_value(
			row, column->varattno, column->vartype, &slot->tts_values[foreach_current_index(cell)]);
	}
	*value = ExecEvalExpr(lens->state, lens->expressions, &is_null);
	return !is_null;
}
