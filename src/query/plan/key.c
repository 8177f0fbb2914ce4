/*
 * key.c
 *	  Turns a step's conditions into a key: what each row of its input asks of the rows at hand.
 *
 * NOT has been pushed to the leaves, so a condition is ANDs and ORs of tests.  A test that cannot
 * be indexed counts as true, and so a key never finds too few.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "meaning/meaning.h"
#include "query/plan/comparison.h"
#include "query/plan/implied.h"
#include "query/plan/planner.h"
#include "value/axis.h"

/* A term's space tells the sources apart. */
#define MAX_SOURCES PG_UINT8_MAX

/*
 * Spelling out nested CASEs could take exponential time, so one condition gets only so many steps.
 */
#define MAX_IMPLICATIONS 200

typedef struct KeyBuilder
{
	const JoinPlan *plan;
	Step *step;
	InputSet bound;
	int condition;	  /* the number of the one at hand */
	int implications; /* made for it so far */
} KeyBuilder;

static Key *make_key(KeyBuilder *builder, Expr *expr);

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
	Node *derived = node;

	if (node && list_member(deriver->operands, node))
		derived = (Node *) plan_derive_operand(deriver->plan, (Expr *) node);
	return derived != node ? derived : expression_tree_mutator(node, derive_operands, arg);
}

/* The outermost parts of an expression that are text search configurations, and no constants. */
static bool
find_languages(Node *node, void *languages)
{
	if (!node || IsA(node, Const))
		return false;
	if (IsA(node, List) || IsA(node, CaseWhen) || exprType(node) != REGCONFIGOID)
		return expression_tree_walker(node, find_languages, languages);
	*(List **) languages = list_append_unique(*(List **) languages, node);
	return false;
}

static Node *
derive_tests(Node *node, void *arg)
{
	Deriver deriver = {arg};
	Comparison tests[MAX_READINGS];

	if (IsA(node, List))
		return expression_tree_mutator(node, derive_tests, arg);
	if (pg_popcount32(plan_inputs_of(deriver.plan, node)) <= 1)
		return (Node *) plan_derive_operand(deriver.plan, (Expr *) node);
	if (is_andclause(node) || is_orclause(node))
		return expression_tree_mutator(node, derive_tests, arg);
	if (!comparison_readings((Expr *) node, tests))
		return node;
	deriver.operands = list_make3(tests->operands[0], tests->operands[1], tests->limit);
	if (tests->kind != KEY_TEXT || tests->text.test != TEXT_TSQUERY)
		return derive_operands(node, &deriver);

	/* Where @@ would parse a text for each pair, that is now done once. */
	if (IsA(node, OpExpr) && getBaseType(exprType(get_leftop(node))) == TEXTOID)
		node = (Node *) makeFuncExpr(F_TS_MATCH_VQ, BOOLOID,
									 list_make2(tests->operands[0], tests->operands[1]), InvalidOid,
									 InvalidOid, COERCE_EXPLICIT_CALL);
	(void) find_languages(node, &deriver.operands);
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

/* Is it known when a row is filed? */
static bool
is_fixed(const KeyBuilder *builder, Expr *expr)
{
	return (plan_inputs_of(builder->plan, (Node *) expr) & ~builder->step->stored) == 0;
}

bool
source_equal(const Source *a, const Source *b)
{
	return a->kind == b->kind && equal(a->value, b->value) && equal(a->distance, b->distance) &&
		   a->frame == b->frame && a->terms == b->terms && a->hash_function == b->hash_function &&
		   a->collation == b->collation && a->metric.metric == b->metric.metric &&
		   equal(a->offered_language, b->offered_language);
}

/*
 * A plane's tree measures both of its axes in one unit.  So an axis shares a plane with the one
 * before it only if their types are the same, as those of a latitude and a longitude are.
 */
static int
next_axis(const Step *step, const Source *source)
{
	const Source *last = NULL;
	ListCell *cell;

	foreach(cell, step->sources)
		if (((Source *) lfirst(cell))->kind == SOURCE_SPAN)
			last = lfirst(cell);
	if (!last)
		return 2;
	return last->axis % 2 == 0 && axis_scalar_type(last->type) != axis_scalar_type(source->type)
			   ? last->axis + 2
			   : last->axis + 1;
}

/* The source's number, or -1 if there are too many. */
static int
add_source(Step *step, Source *source)
{
	bool is_full = list_length(step->sources) == MAX_SOURCES;
	ListCell *cell;

	foreach(cell, step->sources)
	{
		const Source *other = lfirst(cell);

		if (source_equal(other, source))
			return foreach_current_index(cell);
		is_full |= other->kind == SOURCE_EMBEDDING && source->kind == SOURCE_EMBEDDING;
	}
	if (source->kind == SOURCE_SPAN)
		source->axis = next_axis(step, source);
	if (is_full || source->axis >= 2 * MAX_PLANES)
		return -1;
	step->sources = lappend(step->sources, memcpy(palloc(sizeof(Source)), source, sizeof(Source)));
	return list_length(step->sources) - 1;
}

static Key *
copy_key(const Key *key)
{
	return memcpy(palloc(sizeof(Key)), key, sizeof(Key));
}

static SourceKind
source_kind(KeyKind kind, Split split)
{
	static const SourceKind of_split[] = {[SPLIT_NONE] = SOURCE_EQUAL,
										  [SPLIT_ARRAY] = SOURCE_ARRAY,
										  [SPLIT_JSON_LEAVES] = SOURCE_JSON_LEAVES,
										  [SPLIT_JSON_KEYS] = SOURCE_JSON_KEYS};

	switch (kind)
	{
		case KEY_PLACE:
			return SOURCE_PLACE;
		case KEY_TEXT:
		case KEY_ANY_TEXT:
		case KEY_ALL_TEXT:
			return SOURCE_TEXT;
		case KEY_RANGE:
		case KEY_BELOW:
		case KEY_ABOVE:
			return SOURCE_SPAN;
		case KEY_EMBEDDING:
			return SOURCE_EMBEDDING;
		default:
			return of_split[split];
	}
}

static Node *
blank_language(Node *node, void *language)
{
	if (equal(node, language))
		return (Node *) makeNullConst(REGCONFIGOID, -1, InvalidOid);
	return expression_tree_mutator(node, blank_language, language);
}

/* Does the operand depend on these inputs only, but for a column that has a language of others? */
static bool
depends_but_for_language(const KeyBuilder *builder, Expr *operand, InputSet inputs, InputSet others,
						 Expr **language)
{
	InputSet found = plan_inputs_of(builder->plan, (Node *) operand);
	List *languages = NIL;

	if (found & ~inputs)
		(void) find_languages((Node *) operand, &languages);
	if (list_length(languages) == 1 && IsA(linitial(languages), Var) &&
		(plan_inputs_of(builder->plan, linitial(languages)) & others))
	{
		*language = linitial(languages);
		found = plan_inputs_of(builder->plan, blank_language((Node *) operand, *language));
	}
	return found != 0 && (found & ~inputs) == 0;
}

/* Is the key's value the stored row's, and the source's at hand? */
static bool
has_sides(const KeyBuilder *builder, const Key *key, Source *source)
{
	InputSet stored = builder->step->stored;

	if (is_stored(builder, key->value) && is_at_hand(builder, source->value))
		return true;
	if (key->kind != KEY_TEXT || key->text.test != TEXT_TSQUERY)
		return false;
	source->kind = SOURCE_LANGUAGES;
	return depends_but_for_language(builder, key->value, stored, builder->bound,
									&source->offered_language) &&
		   depends_but_for_language(builder, source->value, builder->bound, stored,
									&source->stored_language);
}

/* A distance widens whichever side has it; a threshold must be known when the row is filed. */
static Key *
comparison_key(KeyBuilder *builder, const Comparison *test)
{
	int stored = test->symmetric && is_stored(builder, test->operands[0]) ? 0 : 1;
	Key key = {stored == 0 ? comparison_mirror(test->kind) : test->kind,
			   .value = test->operands[stored],
			   .condition = builder->condition,
			   .text = test->text,
			   .hash_function = test->hash_functions[stored],
			   .split = test->splits[stored],
			   .type = test->types[stored]};
	Source source = {source_kind(test->kind, test->splits[1 - stored]),
					 test->operands[1 - stored],
					 .frame = test->frame,
					 .terms = test->text.kind,
					 .hash_function = test->hash_functions[1 - stored],
					 .split = test->splits[1 - stored],
					 .type = test->types[1 - stored],
					 .metric = test->distance};

	if (!has_sides(builder, &key, &source))
		return NULL;
	if (OidIsValid(source.hash_function))
		source.collation = test->collation;
	if (test->amount && is_fixed(builder, test->amount))
		key.amount = test->amount;
	else if (test->amount && test->kind != KEY_TEXT && is_at_hand(builder, test->amount))
		source.distance = test->amount;
	else if (test->amount)
		return NULL;
	key.source = add_source(builder->step, &source);
	return key.source < 0 ? NULL : copy_key(&key);
}

/* A test of the rows at hand alone is a source too, and every stored row asks that it be true. */
static Key *
truth_key(KeyBuilder *builder, Expr *test)
{
	Source source = {SOURCE_EQUAL, test, .hash_function = F_HASHCHAR};
	Key key = {KEY_ANY, .value = (Expr *) makeBoolConst(true, false),
			   .source = add_source(builder->step, &source), .condition = builder->condition,
			   .hash_function = F_HASHCHAR};

	return key.source < 0 ? NULL : copy_key(&key);
}

static Key *
combine_keys(KeyKind kind, List *children)
{
	if (list_length(children) <= 1)
		return children ? linitial(children) : NULL;
	return copy_key(&(Key){kind, children});
}

/*
 * In an AND, a test of the rows at hand is mostly the "p.kind = p.kind" that an optional filter
 * leaves, and not worth a term.  That a value is missing is worth one.
 */
static Key *
boolean_key(KeyBuilder *builder, const BoolExpr *expr)
{
	bool is_or = expr->boolop == OR_EXPR;
	int nsources = list_length(builder->step->sources);
	List *children = NIL;
	ListCell *cell;

	foreach(cell, expr->args)
	{
		Expr *part = lfirst(cell);
		Key *child;

		if (is_fixed(builder, part) || !is_at_hand(builder, part))
			child = make_key(builder, part);
		else
			child = is_or || IsA(part, NullTest) ? truth_key(builder, part) : NULL;
		if (child)
			children = lappend(children, child);
		else if (is_or)
		{
			builder->step->sources = list_truncate(builder->step->sources, nsources);
			return NULL;
		}
	}
	return combine_keys(is_or ? KEY_OR : KEY_AND, children);
}

/* NULL if the expression narrows nothing down. */
static Key *
make_key(KeyBuilder *builder, Expr *expr)
{
	Comparison tests[MAX_READINGS];
	Expr *implied;
	int count;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (is_fixed(builder, expr))
		return copy_key(&(Key){KEY_FLAG, .value = expr});
	if (is_andclause(expr) || is_orclause(expr))
		return boolean_key(builder, (BoolExpr *) expr);
	count = comparison_readings(expr, tests);
	for (int i = 0; i < count; i++)
	{
		Key *key = comparison_key(builder, &tests[i]);

		if (key)
			return key;
	}
	if (builder->implications >= MAX_IMPLICATIONS)
		return NULL;
	implied = implied_condition(builder->plan, expr);
	builder->implications += implied != NULL;
	return implied ? make_key(builder, implied) : NULL;
}

/* All that decides how a row is filed under the key, as a tree that equal() can compare. */
static List *
signature_of(const Step *step, const Key *key)
{
	const Source *source = key->kind > KEY_FLAG ? list_nth(step->sources, key->source) : NULL;
	List *signature =
		list_make4(list_make4_int(key->kind, key->source,
								  source ? (int) source->frame + source->axis : 0, key->condition),
				   list_make2_oid(key->hash_function, source ? source->collation : InvalidOid),
				   key->value, key->amount);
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
		builder.implications = 0;
		key = is_fixed(&builder, condition->expr) ? NULL : make_key(&builder, condition->expr);
		if (!key)
			continue;
		keys = lappend(keys, key);
		step->keyed = lappend(step->keyed, condition);
		if (key->kind == KEY_TEXT && key->text.exact &&
			text_recognise(condition->expr, &(TextCall){0}))
			step->proven = lappend(step->proven, condition);
	}
	step->nplanes = 1;
	foreach(cell, step->sources)
	{
		const Source *source = lfirst(cell);

		step->nplanes = Max(step->nplanes, source->axis / 2 + 1);
		step->has_embedding |= source->kind == SOURCE_EMBEDDING;
	}
	if (!step->sources)
		step->keyed = NIL;
	else
	{
		step->key = combine_keys(KEY_AND, keys);
		step->signature = signature_of(step, step->key);
	}
}
