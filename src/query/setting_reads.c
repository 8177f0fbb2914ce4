/*
 * setting_reads.c
 *	  Finds the settings that a query reads with current_setting().
 *
 * The body of a function in PL/pgSQL, or in SQL as a string, has no stored tree.  Its tokens are
 * searched instead, for calls and for the tables after FROM and JOIN.  That may find too much,
 * which costs at most a shape that could have been shared.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/proclang.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scanner.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "base/execute.h"
#include "query/plan/join_plan.h"
#include "query/setting_reads.h"

/* The numbers that parser/scanner.h promises. */
#define TOKEN_IDENT 258
#define TOKEN_SCONST 261
#define TOKEN_TYPECAST 268

typedef struct Search
{
	SettingReads reads;
	List *functions; /* that have been searched */
	List *relations; /* likewise, of those that functions name */
	int depth;		 /* in function bodies */
} Search;

typedef struct BodyToken
{
	int kind;
	const char *text; /* of a word or a string; else empty */
} BodyToken;

static bool search_node(Node *node, void *arg);
static bool search_function(Oid function, void *arg);

bool
is_setting_call(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   (((const FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT ||
			((const FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT_BOOL);
}

static char *
fold_name(const char *name)
{
	return downcase_identifier(name, (int) strlen(name), false, false);
}

char *
setting_call_name(const FuncExpr *call)
{
	const Const *name = linitial(call->args);

	return IsA(name, Const) && !name->constisnull ? fold_name(TextDatumGetCString(name->constvalue))
												  : NULL;
}

static void
note_read(Search *search, char *name, bool is_required)
{
	if (!name)
	{
		search->reads.computes_name = true;
		return;
	}
	search->reads.names = lappend(search->reads.names, name);
	if (is_required)
		search->reads.required = lappend(search->reads.required, name);
}

/* For a relation that a function names: the rewriter has not brought in its view or policies. */
static void
search_relation(Search *search, Oid relation)
{
	if (!OidIsValid(relation) || list_member_oid(search->relations, relation))
		return;
	search->relations = lappend_oid(search->relations, relation);
	if (get_rel_relkind(relation) == RELKIND_VIEW ||
		check_enable_rls(relation, InvalidOid, true) == RLS_ENABLED)
		(void) search_node((Node *) rewrite_select(plan_scan_query(relation, InvalidOid)), search);
}

/* Without a list of keywords, every word is an identifier. */
static List *
tokenise_body(const char *body)
{
	static const ScanKeywordList no_keywords = {0};
	core_yy_extra_type extra;
	core_yyscan_t scanner = scanner_init(body, &extra, &no_keywords, NULL);
	List *tokens = NIL;
	core_YYSTYPE value;
	YYLTYPE location;
	int kind;

	extra.escape_string_warning = false;
	while ((kind = core_yylex(&value, &location, scanner)) != 0)
	{
		BodyToken *token = palloc(sizeof(BodyToken));

		*token = (BodyToken){kind, kind == TOKEN_IDENT || kind == TOKEN_SCONST ? value.str : ""};
		tokens = lappend(tokens, token);
	}
	scanner_finish(scanner);
	return tokens;
}

static BodyToken
token_at(List *tokens, int at)
{
	return at >= 0 && at < list_length(tokens) ? *(BodyToken *) list_nth(tokens, at)
											   : (BodyToken){0, ""};
}

/* The argument that starts at a token, if that is just a string, with or without a cast. */
static char *
literal_name(List *tokens, int at)
{
	int end =
		token_at(tokens, token_at(tokens, at + 1).kind == TOKEN_TYPECAST ? at + 3 : at + 1).kind;

	return token_at(tokens, at).kind == TOKEN_SCONST && (end == ',' || end == ')')
			   ? fold_name(token_at(tokens, at).text)
			   : NULL;
}

/* All functions of that name in the schema, and if the name stands alone, those on the path. */
static void
search_overloads(Search *search, const char *name, Oid schema, bool is_qualified)
{
	CatCList *overloads = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));

	for (int i = 0; i < overloads->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&overloads->members[i]->tuple);

		if (function->pronamespace == schema || (!is_qualified && FunctionIsVisible(function->oid)))
			(void) search_function(function->oid, search);
	}
	ReleaseSysCacheList(overloads);
}

static void
search_body(Search *search, const char *body, Oid own_schema)
{
	List *tokens = tokenise_body(body);

	for (int at = 0; at < list_length(tokens); at++)
	{
		const char *word = token_at(tokens, at).text;
		bool is_qualified = token_at(tokens, at - 1).kind == '.';
		const char *before = token_at(tokens, at - (is_qualified ? 3 : 1)).text;
		bool is_call = token_at(tokens, at + 1).kind == '(';
		Oid schema;

		CHECK_FOR_INTERRUPTS();
		if (token_at(tokens, at).kind != TOKEN_IDENT)
			continue;
		schema = is_qualified ? get_namespace_oid(token_at(tokens, at - 2).text, true) : own_schema;
		if (is_call && strcmp(word, "current_setting") == 0)
			note_read(search, literal_name(tokens, at + 2), false);
		else if (is_call)
			search_overloads(search, word, schema, is_qualified);
		else if (strcmp(before, "from") == 0 || strcmp(before, "join") == 0)
			search_relation(search,
							is_qualified ? get_relname_relid(word, schema) : RelnameGetRelid(word));
	}
}

static bool
search_function(Oid function, void *arg)
{
	Search *search = arg;
	Form_pg_proc form;
	HeapTuple row;
	bool is_text;
	Datum tree;

	if (function < FirstNormalObjectId || list_member_oid(search->functions, function))
		return false;
	check_stack_depth();
	search->functions = lappend_oid(search->functions, function);
	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!row)
		return false;
	form = (Form_pg_proc) GETSTRUCT(row);
	tree = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &is_text);
	search->depth++;
	if (!is_text)
		(void) search_node(stringToNode(TextDatumGetCString(tree)), search);
	else if (form->prolang == SQLlanguageId || form->prolang == get_language_oid("plpgsql", true))
		search_body(
			search,
			TextDatumGetCString(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &(bool){false})),
			form->pronamespace);
	search->depth--;
	ReleaseSysCache(row);
	return false;
}

static bool
search_node(Node *node, void *arg)
{
	Search *search = arg;

	if (!node)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_node, arg, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		if (search->depth > 0 && ((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			search_relation(search, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (is_setting_call(node))
		note_read(search, setting_call_name((FuncExpr *) node),
				  search->depth == 0 && list_length(((FuncExpr *) node)->args) == 1);
	(void) check_functions_in_node(node, search_function, arg);
	return expression_tree_walker(node, search_node, arg);
}

SettingReads
setting_reads_find(const Query *query)
{
	Search search = {0};

	(void) search_node((Node *) rewrite_select(query), &search);
	return search.reads;
}
