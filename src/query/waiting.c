/*
 * waiting.c
 *	  Tells whoever registers a 'matches' query that it waits in vain for time to pass.
 *
 * This is only advice, so operators and functions are known by their names.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "query/survey.h"
#include "query/waiting.h"

/* Which ways the comparisons of a query turn as the clock runs. */
typedef struct Turns
{
	bool to_true;
	bool to_false;
} Turns;

/* Positive if the value grows with the clock, negative if it shrinks; 0 if neither is known. */
static int
slope(Node *node)
{
	TYPCATEGORY category = TypeCategory(exprType(node));
	bool is_time = category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN;

	check_stack_depth();
	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
	{
		const OpExpr *operation = (OpExpr *) node;
		const char *name = get_opname(operation->opno);
		int sign = (strcmp(name, "+") == 0) - (strcmp(name, "-") == 0);

		return sign ? slope(linitial(operation->args)) + sign * slope(lsecond(operation->args)) : 0;
	}
	if (is_time && node_is_unsteady(node))
		return 1;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL &&
		((FuncExpr *) node)->args)
		return slope(llast(((FuncExpr *) node)->args));
	return 0;
}

static void
find_turns(Node *node, Turns *turns)
{
	ListCell *cell;

	check_stack_depth();
	if (is_andclause(node) || (node && IsA(node, FromExpr)))
		foreach(cell,
				IsA(node, FromExpr) ? ((FromExpr *) node)->fromlist : ((BoolExpr *) node)->args)
			find_turns(lfirst(cell), turns);
	if (node && IsA(node, FromExpr))
		find_turns(((FromExpr *) node)->quals, turns);
	else if (node && IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype == JOIN_INNER)
	{
		find_turns(((JoinExpr *) node)->larg, turns);
		find_turns(((JoinExpr *) node)->rarg, turns);
		find_turns(((JoinExpr *) node)->quals, turns);
	}
	else if (is_opclause(node) && list_length(((OpExpr *) node)->args) == 2)
	{
		const OpExpr *comparison = (OpExpr *) node;
		const char *name = get_opname(comparison->opno);
		int sign = strcmp(name, "<>") == 0 ? 0 : (name[0] == '>') - (name[0] == '<');
		int turn = sign * (slope(linitial(comparison->args)) - slope(lsecond(comparison->args)));

		turns->to_true |= turn > 0;
		turns->to_false |= turn < 0;
	}
}

/* A query that has both kinds selects a span of time, which new rows are likely to be in. */
void
advise_of_waiting(const char *name, const Shape *shape)
{
	Turns turns = {0};

	if (shape->changes || !message_level_is_interesting(NOTICE))
		return;
	find_turns((Node *) shape->query->jointree, &turns);
	if (turns.to_true && !turns.to_false)
		ereport(NOTICE,
				errmsg("query \"%s\" will miss rows that come to match as time passes", name),
				errdetail("Under 'matches', a row is checked only when it is written."),
				errhint("Use emit => 'changes'."));
}
