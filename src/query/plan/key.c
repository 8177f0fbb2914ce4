/*
 * key.c
 *	  Turns a step's conditions into a key: what each row of its input asks of the rows at hand.
 *
 * NOT has been pushed to the leaves, so a condition is ANDs and ORs of tests.  A test that cannot
 * be indexed counts as true, and so a key never finds too few.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "meaning/meaning.h"
#include "query/plan/planner.h"

/* A term's space tells the sources apart. */
#define MAX_SOURCES PG_UINT8_MAX

/* A test that relates two operands, which a key could have on either side. */
typedef struct Comparison
{
	KeyKind kind;
	Expr *operands[2];
	Expr *amount;
	bool symmetric; /* if not, only the second can be the stored row's */
	GeoCall geo;
	TextCall text;
	Oid hash_functions[2];
	Oid collation;
} Comparison;

typedef struct KeyBuilder
{
	const JoinPlan *plan;
	Step *step;
	InputSet bound;
	int condition; /* the number of the one at hand */
} KeyBuilder;

static bool
recognise_equality(Oid operator, List * args, Oid collation, Comparison *test)
{
	if (list_length(args) != 2 || !op_hashjoinable(operator, exprType(linitial(args))) ||
		!op_strict(operator) ||
		!get_op_hash_functions(operator, & test->hash_functions[0], &test->hash_functions[1]))
		return false;
	test->operands[0] = linitial(args);
	test->operands[1] = lsecond(args);
	test->collation = collation;
	return true;
}

static bool
recognise(Expr *expr, Comparison *test)
{
	GeoCall geo;
	TextCall text;

	if (geo_recognise(expr, &geo))
		*test = (Comparison){KEY_PLACE, {geo.args[0], geo.args[1]}, geo.distance, true, .geo = geo};
	else if (text_recognise(expr, &text))
		*test = (Comparison){
			KEY_TEXT, {text.document, text.pattern}, text.threshold, text.symmetric, .text = text};
	else if (IsA(expr, OpExpr))
	{
		const OpExpr *op = (OpExpr *) expr;

		*test = (Comparison){KEY_EQUAL, .symmetric = true};
		return recognise_equality(op->opno, op->args, op->inputcollid, test);
	}
	else if (IsA(expr, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) expr)->useOr)
	{
		const ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) expr;

		*test = (Comparison){KEY_ANY};
		return recognise_equality(op->opno, op->args, op->inputcollid, test);
	}
	else
		return false;
	return true;
}

Expr *
plan_derive_operand(JoinPlan *plan, Expr *operand)
{
	InputSet inputs = plan_inputs_of(plan, (Node *) operand);
	Node *node = (Node *) operand;

	if (pg_popcount32(inputs) != 1 || inputs == NOW_BIT || IsA(operand, Var) ||
		(IsA(operand, RelabelType) && IsA(((RelabelType *) operand)->arg, Var)))
		return operand;

	/* When a model changes, tables are read again, but queries are not. */
	if (inputs == INPUT_BIT(QUERIES) && meaning_is_consulted(node))
		return operand;
	return (Expr *) plan_add_column(
		plan, (Column){COLUMN_DERIVED, pg_rightmost_one_pos32(inputs), .expr = operand},
		exprType(node), exprTypmod(node), exprCollation(node));
}

typedef struct Deriver
{
	JoinPlan *plan;
	List *operands;
} Deriver;

static Node *
derive_operands(Node *node, void *arg)
{
	Deriver *deriver = arg;

	if (node && list_member(deriver->operands, node))
		return (Node *) plan_derive_operand(deriver->plan, (Expr *) node);
	return expression_tree_mutator(node, derive_operands, arg);
}

static Node *
derive_tests(Node *node, void *arg)
{
	Deriver deriver = {arg};
	Comparison test;

	if (IsA(node, List))
		return expression_tree_mutator(node, derive_tests, arg);
	if (pg_popcount32(plan_inputs_of(deriver.plan, node)) <= 1)
		return (Node *) plan_derive_operand(deriver.plan, (Expr *) node);
	if (is_andclause(node) || is_orclause(node))
		return expression_tree_mutator(node, derive_tests, arg);
	if (!recognise((Expr *) node, &test))
		return node;
	deriver.operands = list_make3(test.operands[0], test.operands[1], test.amount);
	return derive_operands(node, &deriver);
}

void
plan_derive(JoinPlan *plan, Condition *condition)
{
	if (pg_popcount32(condition->inputs) > 1 && !(condition->inputs & NOW_BIT))
		condition->expr = (Expr *) derive_tests((Node *) condition->original, plan);
}

static bool
is_stored(const KeyBuilder *builder, Expr *expr)
{
	InputSet inputs = plan_inputs_of(builder->plan, (Node *) expr);

	return inputs != 0 && (inputs & ~builder->step->stored) == 0;
}

static bool
is_at_hand(const KeyBuilder *builder, Expr *expr)
{
	return (plan_inputs_of(builder->plan, (Node *) expr) & ~builder->bound) == 0;
}

/* The source's number, or -1 if there are too many. */
static int
add_source(Step *step, const Source *source)
{
	ListCell *cell;

	foreach(cell, step->sources)
	{
		const Source *other = lfirst(cell);

		if (other->kind == source->kind && equal(other->value, source->value) &&
			equal(other->distance, source->distance) && other->frame == source->frame &&
			other->terms == source->terms && other->hash_function == source->hash_function &&
			other->collation == source->collation)
			return foreach_current_index(cell);
	}
	if (list_length(step->sources) == MAX_SOURCES)
		return -1;
	step->sources = lappend(step->sources, memcpy(palloc(sizeof(Source)), source, sizeof(Source)));
	return list_length(step->sources) - 1;
}

static Key *
copy_key(const Key *key)
{
	return memcpy(palloc(sizeof(Key)), key, sizeof(Key));
}

/* A distance widens whichever side has it; a threshold must be known when the row is filed. */
static Key *
comparison_key(KeyBuilder *builder, const Comparison *test)
{
	int stored = test->symmetric && is_stored(builder, test->operands[0]) ? 0 : 1;
	Key key = {test->kind, .value = test->operands[stored], .text = test->text,
			   .condition = builder->condition, .hash_function = test->hash_functions[stored]};
	Source source = {SOURCE_EQUAL,
					 test->operands[1 - stored],
					 .frame = test->geo.frame,
					 .terms = test->text.kind,
					 .hash_function = test->hash_functions[1 - stored],
					 .collation = test->collation};

	if (!is_stored(builder, key.value) || !is_at_hand(builder, source.value))
		return NULL;
	if (test->kind == KEY_PLACE || test->kind == KEY_TEXT)
		source.kind = test->kind == KEY_PLACE ? SOURCE_PLACE : SOURCE_TEXT;
	if (test->amount && (IsA(test->amount, Const) || is_stored(builder, test->amount)))
		key.amount = test->amount;
	else if (test->amount && test->kind == KEY_PLACE && is_at_hand(builder, test->amount))
		source.distance = test->amount;
	else if (test->amount)
		return NULL;
	key.source = add_source(builder->step, &source);
	return key.source < 0 ? NULL : copy_key(&key);
}

static Key *
combine_keys(KeyKind kind, List *children)
{
	if (list_length(children) <= 1)
		return children ? linitial(children) : NULL;
	return copy_key(&(Key){kind, children});
}

/* NULL if the expression narrows nothing down. */
static Key *
make_key(KeyBuilder *builder, Expr *expr)
{
	int nsources = list_length(builder->step->sources);
	List *children = NIL;
	Comparison test;
	ListCell *cell;

	check_stack_depth();
	if (is_stored(builder, expr))
		return copy_key(&(Key){KEY_FLAG, .value = expr});
	if (!is_andclause(expr) && !is_orclause(expr))
		return recognise(expr, &test) ? comparison_key(builder, &test) : NULL;
	foreach(cell, ((BoolExpr *) expr)->args)
	{
		Key *child = make_key(builder, lfirst(cell));

		if (child)
			children = lappend(children, child);
		else if (is_orclause(expr))
		{
			builder->step->sources = list_truncate(builder->step->sources, nsources);
			return NULL;
		}
	}
	return combine_keys(is_orclause(expr) ? KEY_OR : KEY_AND, children);
}

/* All that decides how a row is filed under the key, as a tree that equal() can compare. */
static List *
signature_of(const Step *step, const Key *key)
{
	const Source *source = key->kind > KEY_FLAG ? list_nth(step->sources, key->source) : NULL;
	List *signature = list_make4(
		list_make4_int(key->kind, key->source, source ? (int) source->frame : 0, key->condition),
		list_make2_oid(key->hash_function, source ? source->collation : InvalidOid), key->value,
		key->amount);
	ListCell *cell;

	foreach(cell, key->children)
		signature = lappend(signature, signature_of(step, lfirst(cell)));
	return signature;
}

void
plan_key(const JoinPlan *plan, Step *step, InputSet bound)
{
	KeyBuilder builder = {plan, step, bound};
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, step->conditions)
	{
		Condition *condition = lfirst(cell);
		Key *key;

		builder.condition = condition->number;
		key = is_stored(&builder, condition->expr) ? NULL : make_key(&builder, condition->expr);
		if (!key)
			continue;
		keys = lappend(keys, key);
		step->keyed = lappend(step->keyed, condition);
		if (key->kind == KEY_TEXT && key->text.exact && !IsA(condition->expr, BoolExpr))
			step->proven = lappend(step->proven, condition);
	}
	if (!step->sources)
		step->keyed = NIL;
	else
	{
		step->key = combine_keys(KEY_AND, keys);
		step->signature = signature_of(step, step->key);
	}
}
