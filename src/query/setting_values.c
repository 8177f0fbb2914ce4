/*
 * setting_values.c
 *	  Keeps what current_setting() gave at a query's registration, and puts that in its place.
 *
 * A shape's settings are those of identity_current_settings(), then KEEPS_VALUES, and then an entry
 * for each setting that it reads, in the order of their names:
 *
 *	 "app.tenant=a"			a custom setting.  It is folded into plans, and a worker also sets it,
 *							for the functions that cannot be inlined.
 *	 "shown work_mem=4MB"	one that the server or a library defines.  It is only folded, as setting
 *							it would change how the worker runs.
 *	 "unset app.user="		one that did not exist.
 *
 * A custom setting without an entry, as that of a later policy, counts as unset too.  Folding is
 * the only way to have it so: a process that has once set a custom setting reads it as '' ever
 * after.  A shape of 0.1.0 lacks KEEPS_VALUES, and reads the worker's own settings.
 *
 * Each entry has an equals sign, and the marked ones name no valid setting, so a node that still
 * runs 0.1.0 passes over them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/execute.h"
#include "query/setting_values.h"

#define KEEPS_VALUES "keeps values=1"
#define SHOWN "shown "
#define UNSET "unset "

typedef struct Folding
{
	List *entries; /* from KEEPS_VALUES on; NIL for a shape of 0.1.0 */
	bool is_inlined;
	int count; /* of the calls replaced */
} Folding;

static Node *fold_node(Node *node, void *arg);

/* What follows the prefix; NULL if the text starts otherwise. */
static const char *
after_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static char *
entry_name(const char *entry)
{
	return pnstrdup(entry, strcspn(entry, "="));
}

/* Is it one that neither the server nor a library defines? */
static bool
is_custom(const char *name)
{
	return GetConfigOption(name, true, false)
			   ? (GetConfigOptionFlags(name, false) & GUC_CUSTOM_PLACEHOLDER) != 0
			   : strchr(name, '.') != NULL;
}

static List *
custom_names(void)
{
	int count;
	struct config_generic **all = guc_variables_and_count(&count);
	List *names = NIL;

	for (int i = 0; i < count; i++)
		if (all[i]->flags & GUC_CUSTOM_PLACEHOLDER)
			names = lappend(
				names, downcase_identifier(all[i]->name, (int) strlen(all[i]->name), false, false));
	return names;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* NULL for a setting that not everyone may read: the owner's privilege is checked at each call. */
static char *
entry_for(const char *name)
{
	if (!GetConfigOption(name, true, false))
		return psprintf(UNSET "%s=", name);
	if (GetConfigOptionFlags(name, false) & GUC_SUPERUSER_ONLY)
		return NULL;
	return psprintf("%s%s=%s", is_custom(name) ? "" : SHOWN, name,
					GetConfigOptionByName(name, NULL, false));
}

List *
setting_values_record(const SettingReads *reads)
{
	List *settings = lappend(identity_current_settings(), KEEPS_VALUES);
	List *names = list_concat_copy(reads->names, reads->computes_name ? custom_names() : NIL);
	const char *last = "";
	ListCell *cell;

	foreach(cell, reads->required)
		if (!GetConfigOption(lfirst(cell), true, false))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("unrecognized configuration parameter \"%s\"", (char *) lfirst(cell)),
					errdetail("The query, or one of its views or policies, reads it."),
					errhint("Set it first.  A query keeps the values of its registration."));
	list_sort(names, compare_names);
	foreach(cell, names)
	{
		char *entry = strcmp(last, lfirst(cell)) != 0 ? entry_for(lfirst(cell)) : NULL;

		if (entry)
			settings = lappend(settings, entry);
		last = lfirst(cell);
	}
	return settings;
}

/* Has the server, the database or the worker's role given a value to this custom setting? */
static bool
has_default(const char *name)
{
	const char *value = GetConfigOption(name, true, false) && is_custom(name)
							? GetConfigOptionResetString(name)
							: NULL;

	return value && value[0] != '\0';
}

/* A function must not read a default in place of a setting that was unset. */
List *
setting_values_to_apply(List *settings)
{
	List *applied = NIL;
	ListCell *cell;

	foreach(cell, settings)
	{
		char *entry = lfirst(cell);
		const char *unset = after_prefix(entry, UNSET);

		if (unset && has_default(entry_name(unset)))
			applied = lappend(applied, pstrdup(unset));
		else if (!unset && !after_prefix(entry, SHOWN) && strcmp(entry, KEEPS_VALUES) != 0)
			applied = lappend(applied, entry);
	}
	return applied;
}

static List *
kept_entries(const Shape *shape)
{
	ListCell *cell;

	foreach(cell, shape->settings)
		if (strcmp(lfirst(cell), KEEPS_VALUES) == 0)
			return list_copy_tail(shape->settings, foreach_current_index(cell));
	return NIL;
}

static const char *
find_value(List *entries, const char *mark, const char *name)
{
	const char *prefix = psprintf("%s%s=", mark, name);
	ListCell *cell;

	foreach(cell, entries)
		if (after_prefix(lfirst(cell), prefix))
			return after_prefix(lfirst(cell), prefix);
	return NULL;
}

static Node *
text_const(const char *value, Oid collation)
{
	return (Node *) makeConst(TEXTOID, -1, collation, -1,
							  value ? CStringGetTextDatum(value) : (Datum) 0, !value, false);
}

static bool
allows_missing(const FuncExpr *call)
{
	const Const *missing_ok = llast(call->args);

	return list_length(call->args) == 2 && IsA(missing_ok, Const) && !missing_ok->constisnull &&
		   DatumGetBool(missing_ok->constvalue);
}

static Node *
null_if_empty(FuncExpr *call)
{
	OpExpr *test = (OpExpr *) make_opclause(TextEqualOperator, TEXTOID, false, (Expr *) call,
											(Expr *) text_const("", call->funccollid),
											call->funccollid, C_COLLATION_OID);

	test->opfuncid = F_TEXTEQ;
	NodeSetTag(test, T_NullIfExpr);
	return (Node *) test;
}

/* Is it what null_if_empty() makes?  An expression may be folded more than once. */
static bool
is_null_if_empty(Node *node)
{
	return IsA(node, NullIfExpr) && is_setting_call(linitial(((NullIfExpr *) node)->args)) &&
		   equal(node, null_if_empty(linitial(((NullIfExpr *) node)->args)));
}

/* What stands for a call of current_setting(); NULL if the call is to stay. */
static Node *
fold_call(const Folding *folding, FuncExpr *call)
{
	const char *name = setting_call_name(call);
	const char *value;

	/*
	 * The '' that other shapes leave behind in a worker must not show to a shape of 0.1.0.  That
	 * version has made most names arguments of the shape.
	 */
	if (!folding->entries)
		return (!name || is_custom(name)) && allows_missing(call) ? null_if_empty(call) : NULL;

	/* A name with a space is no setting's, or has been folded below. */
	if (!name || strchr(name, ' '))
		return NULL;

	value = find_value(folding->entries, "", name);
	value = value ? value : find_value(folding->entries, SHOWN, name);
	if (value)
		return text_const(value, call->funccollid);
	if (!is_custom(name) && !find_value(folding->entries, UNSET, name))
		return NULL;
	if (allows_missing(call))
		return text_const(NULL, call->funccollid);

	/* This raises PostgreSQL's own error, and only if it is reached. */
	call = copyObjectImpl(call);
	linitial(call->args) =
		text_const(psprintf("%s (unset at registration)", name), DEFAULT_COLLATION_OID);
	return (Node *) call;
}

static bool
needs_rows(Node *node, void *arg)
{
	return node &&
		   (IsA(node, Var) || IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
			IsA(node, GroupingFunc) || expression_tree_walker(node, needs_rows, arg));
}

/* The body of a STABLE function such as current_tenant(), if it can be inlined and reads one. */
static Node *
fold_wrapper(const Folding *folding, FuncExpr *call)
{
	Folding inner = {folding->entries, true};
	Node *body;

	if (folding->is_inlined || call->funcid < FirstNormalObjectId || call->funcretset ||
		func_volatile(call->funcid) != PROVOLATILE_STABLE || needs_rows((Node *) call, NULL))
		return NULL;
	body = fold_node(eval_const_expressions(NULL, (Node *) call), &inner);
	return inner.count > 0 ? body : NULL;
}

/* Policies often say (SELECT current_setting(...)), to have it evaluated only once. */
static Node *
fold_subquery(const Folding *folding, const SubLink *link)
{
	const Query *query = castNode(Query, link->subselect);
	Folding inner = {folding->entries, folding->is_inlined};
	Node *value;

	if (link->subLinkType != EXPR_SUBLINK || query->rtable || query->jointree->quals ||
		query->groupingSets || query->havingQual || query->hasTargetSRFs || query->limitCount ||
		query->limitOffset || needs_rows((Node *) query->targetList, NULL))
		return NULL;
	value = fold_node((Node *) linitial_node(TargetEntry, query->targetList)->expr, &inner);
	return inner.count > 0 && !contain_mutable_functions(value) ? value : NULL;
}

static Node *
fold_node(Node *node, void *arg)
{
	Folding *folding = arg;
	Node *folded = NULL;

	if (!node || (!folding->entries && is_null_if_empty(node)))
		return node;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, fold_node, arg, 0);
	if (is_setting_call(node))
		folded = fold_call(folding, (FuncExpr *) node);
	else if (IsA(node, FuncExpr))
		folded = fold_wrapper(folding, (FuncExpr *) node);
	else if (IsA(node, SubLink))
		folded = fold_subquery(folding, (SubLink *) node);
	folding->count += folded != NULL;
	return folded ? folded : expression_tree_mutator(node, fold_node, arg);
}

Node *
setting_values_fold(const Shape *shape, Node *node)
{
	Folding folding = {kept_entries(shape)};
	Node *folded = fold_node(node, &folding);

	return folding.count > 0 ? folded : node;
}

Query *
rewrite_for_shape(const Shape *shape, const Query *query)
{
	return (Query *) setting_values_fold(shape, (Node *) rewrite_select(query));
}

void
setting_values_compare(const char *query, const Shape *shape)
{
	ListCell *cell;

	for_each_from(cell, kept_entries(shape), 1)
	{
		const char *entry = lfirst(cell);
		const char *unset = after_prefix(entry, UNSET);
		const char *name = entry_name(unset ? unset : entry);
		const char *present = GetConfigOption(name, true, false);

		if (!is_custom(name) || after_prefix(entry, SHOWN) ||
			strcmp(present ? present : "", strchr(entry, '=') + 1) == 0)
			continue;
		ereport(WARNING,
				errmsg("query \"%s\" already exists, with another value of \"%s\"", query, name),
				errdetail("It keeps the value of its registration."),
				errhint("Choose another name, or pass replace => true."));
		return;
	}
}

void
setting_values_advise(const char *query, const Shape *shape)
{
	const char *unset = NULL;
	ListCell *cell;

	for_each_from(cell, kept_entries(shape), 1)
	{
		if (after_prefix(lfirst(cell), UNSET))
			unset = unset ? unset : after_prefix(lfirst(cell), UNSET);
		else if (!after_prefix(lfirst(cell), SHOWN))
			return;
	}
	if (unset)
		ereport(NOTICE,
				errmsg("query \"%s\" reads the setting \"%s\", which is not set", query,
					   entry_name(unset)),
				errdetail("It stays unset for the query.  A function that cannot be inlined may "
						  "read it as an empty string."),
				errhint("Set it, and register the query with replace => true."));
}
