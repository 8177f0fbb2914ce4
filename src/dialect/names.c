/*
 * names.c
 *	  What the names in a draft stand for.
 *
 * PostgreSQL's parser analyses the draft, and a hook sees each name with all that is in scope
 * there.  Where a name has one of the papers' meanings, the hook gives the parser that meaning and
 * writes its SQL into the draft.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "dialect/columns.h"
#include "dialect/names.h"
#include "dialect/rewrite.h"
#include "geo/geo.h"
#include "query/parse.h"

#define LON_LAT 4326

/* A * among the targets of a SELECT. */
typedef struct Star
{
	SelectStmt *select;
	ResTarget *target;
} Star;

typedef struct Resolver
{
	Draft *draft;
	Jsonb *params;
	char *sql; /* as the parser gets it */
	List *stars;
} Resolver;

static Piece *
piece_at(const Resolver *resolver, int offset)
{
	return list_nth(resolver->draft->pieces, draft_find(resolver->draft, offset));
}

/* Writes SQL in place of a reference, which has a piece for each of its names and dots. */
static void
replace(Resolver *resolver, const ColumnRef *reference, const char *sql)
{
	List *pieces = resolver->draft->pieces;
	int first = draft_find(resolver->draft, reference->location);
	int end = Min(first + 2 * list_length(reference->fields) - 1, list_length(pieces));

	((Piece *) list_nth(pieces, first))->text = sql;
	for (int i = first + 1; i < end; i++)
		((Piece *) list_nth(pieces, i))->is_dropped = true;
}

/* Likewise, but a result's column keeps the name that the user wrote. */
static void
replace_value(Resolver *resolver, const ColumnRef *reference, const char *sql)
{
	if (piece_at(resolver, reference->location)->names_column)
		sql = psprintf("%s AS %s", sql, quote_identifier(strVal(llast(reference->fields))));
	replace(resolver, reference, sql);
}

static Node *
literal(const char *text, int location)
{
	Const *value = makeConst(UNKNOWNOID, -1, InvalidOid, -2, CStringGetDatum(text), !text, false);

	value->location = location;
	return (Node *) value;
}

static Node *
parameter(const Resolver *resolver, const char *name, int location)
{
	Const *value = resolver->params ? parameter_value(resolver->params, name) : NULL;

	if (resolver->params && !value)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
				errmsg("there is no value for parameter @%s", name),
				errhint("Add the key \"%s\" to params.", name),
				token_position(piece_at(resolver, location)->token));
	if (!value)
		return literal(NULL, location);
	value->location = location;
	return (Node *) value;
}

/* NULL makes the parser say that there is no parameter $n. */
static Node *
resolve_parameter(ParseState *state, ParamRef *reference)
{
	const Resolver *resolver = state->p_ref_hook_state;
	const Token *token = piece_at(resolver, reference->location)->token;

	return token->kind == TOKEN_PARAMETER ? parameter(resolver, token->name, reference->location)
										  : NULL;
}

/*
 * A word has no letter case, so the key may be in another; one that is spelled alike comes first.
 */
static const char *
parameter_key(Jsonb *params, const char *word)
{
	JsonbIterator *iterator = JsonbIteratorInit(&params->root);
	size_t length = strlen(word);
	const char *found = NULL;
	JsonbIteratorToken kind;
	JsonbValue value;

	while ((kind = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (kind == WJB_KEY && (size_t) value.val.string.len == length &&
			(found ? strncmp : pg_strncasecmp)(value.val.string.val, word, length) == 0)
			found = pnstrdup(value.val.string.val, length);
	return found;
}

/* A name that is neither a column nor a table. */
static Node *
resolve_unknown(Resolver *resolver, const ColumnRef *reference, const Token *token)
{
	const char *key;

	if (token->kind == TOKEN_QUOTED)
	{
		replace_value(resolver, reference, quote_literal_cstr(token->name));
		return literal(token->name, reference->location);
	}
	if (token->kind != TOKEN_WORD || strchr(token->text, '$'))
		return NULL;
	key = resolver->params ? parameter_key(resolver->params, token->text) : token->text;
	if (!key)
		return NULL;
	replace_value(resolver, reference, psprintf("@%s", key));
	return parameter(resolver, key, reference->location);
}

/* Longitude and latitude are compared on the globe, as within_distance() does it. */
static bool
is_lon_lat_geometry(Node *column)
{
	return exprType(column) == geo_geometry_type() &&
		   geo_declared_srid(exprType(column), exprTypmod(column)) == LON_LAT;
}

/* A column comes before a table of its name, unless only the table would make sense. */
static Node *
resolve_bare(ParseState *state, Resolver *resolver, const ColumnRef *reference, const Piece *piece)
{
	char *name = strVal(linitial(reference->fields));
	int location = reference->location;
	int levels;
	ParseNamespaceItem *item = refnameNamespaceItem(state, NULL, name, location, &levels);
	const char *column = item ? column_with_role(item, ROLE_LOCATION) : NULL;
	Node *value;

	if ((piece->purpose == PURPOSE_ANY || !column) && colNameToVar(state, name, false, location))
		return NULL;
	if (!item)
		return resolve_unknown(resolver, reference, piece->token);
	if (!column && piece->purpose != PURPOSE_ANY)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("cannot tell which column of \"%s\" is its location", name),
				errdetail("It is no stream with a location column, and has no geometry or "
						  "geography column, or several."),
				parser_errposition(state, location));
	if (!column)
		return NULL;
	value = scanNSItemForColumn(state, item, levels, column, location);
	replace_value(resolver, reference,
				  psprintf("%s%s", quote_qualified_identifier(name, column),
						   piece->purpose == PURPOSE_NEIGHBOUR && is_lon_lat_geometry(value)
							   ? psprintf("::%s", spell_postgis_name("geography"))
							   : ""));
	return value;
}

/* The name that * gives a column of a join. */
static char *
joined_name(const char *table, const char *column)
{
	char *name = psprintf("%s_%s", table, column);

	name[pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1)] = '\0';
	return name;
}

/* table.text; and table.column outside a subquery whose * has made it table_column. */
static Node *
resolve_qualified(ParseState *state, Resolver *resolver, const ColumnRef *reference)
{
	char *table = strVal(linitial(reference->fields));
	const char *column = strVal(lsecond(reference->fields));
	int location = reference->location;
	int levels;
	ParseNamespaceItem *item = refnameNamespaceItem(state, NULL, table, location, &levels);
	Node *value;

	if (!item)
	{
		value = colNameToVar(state, joined_name(table, column), false, location);
		if (value)
			replace_value(resolver, reference, quote_identifier(joined_name(table, column)));
		return value;
	}
	if (strcmp(column, "text") != 0 || scanNSItemForColumn(state, item, levels, column, location) ||
		!(column = column_with_role(item, ROLE_TEXT)))
		return NULL;
	replace_value(resolver, reference, quote_qualified_identifier(table, column));
	return scanNSItemForColumn(state, item, levels, column, location);
}

static ResTarget *
make_target(char *name, List *fields, int location)
{
	ResTarget *target = makeNode(ResTarget);
	ColumnRef *reference = makeNode(ColumnRef);

	reference->fields = fields;
	reference->location = target->location = location;
	target->name = name;
	target->val = (Node *) reference;
	return target;
}

/* The columns of what FROM has, if that is several things; as ResTargets, and in SQL. */
static List *
join_targets(const ParseState *state, const Resolver *resolver, StringInfo sql)
{
	List *targets = NIL;
	int tables = 0;
	ListCell *cell;
	ListCell *column;

	foreach(cell, state->p_namespace)
	{
		const ParseNamespaceItem *item = lfirst(cell);
		String *table = makeString(item->p_names->aliasname);
		bool is_made = list_member(resolver->draft->made_aliases, table);

		if (!item->p_rel_visible)
			continue;
		tables++;
		foreach(column, item->p_names->colnames)
		{
			char *own = strVal(lfirst(column));
			char *name = is_made ? own : joined_name(strVal(table), own);

			if (!own[0])
				continue;
			appendStringInfo(sql, "%s%s", targets ? ", " : "",
							 quote_qualified_identifier(strVal(table), own));
			if (!is_made)
				appendStringInfo(sql, " AS %s", quote_identifier(name));
			targets = lappend(targets, make_target(name, list_make2(table, lfirst(column)), -1));
		}
	}
	return tables > 1 ? targets : NIL;
}

/*
 * The parser has come to the marker of a star.  That gives no columns itself; the real targets go
 * behind it in the list that the parser is walking, which foreach() allows.
 */
static Node *
expand_star(const ParseState *state, Resolver *resolver, const Star *star)
{
	RowExpr *nothing = makeNode(RowExpr);
	int location = star->target->location;
	List *list = star->select->targetList;
	StringInfoData sql;
	List *targets;
	int index = 0;
	ListCell *cell;

	initStringInfo(&sql);
	targets = join_targets(state, resolver, &sql);
	if (targets)
		piece_at(resolver, location)->text = sql.data;
	else
		targets = list_make1(make_target(NULL, list_make1(makeNode(A_Star)), location));
	while (list_nth(list, index) != star->target)
		index++;
	foreach(cell, targets)
		list = list_insert_nth(list, ++index, lfirst(cell));
	nothing->row_typeid = RECORDOID;
	nothing->location = location;
	return (Node *) nothing;
}

static Node *
resolve_column(ParseState *state, ColumnRef *reference)
{
	Resolver *resolver = state->p_ref_hook_state;
	const Piece *piece = piece_at(resolver, reference->location);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (IsA(llast(reference->fields), A_Star))
	{
		foreach(cell, resolver->stars)
			if (((Star *) lfirst(cell))->target->val == (Node *) reference)
				return expand_star(state, resolver, lfirst(cell));
		return NULL;
	}
	if (!piece->is_copy || piece->offset != reference->location)
		return NULL;
	if (list_length(reference->fields) == 1)
		return resolve_bare(state, resolver, reference, piece);
	return list_length(reference->fields) == 2 ? resolve_qualified(state, resolver, reference)
											   : NULL;
}

/* The parser asks no hook about a bare *, but it does about table.*: that is the marker. */
static void
note_target(Resolver *resolver, SelectStmt *select, ResTarget *target)
{
	ColumnRef *reference = (ColumnRef *) target->val;
	Star *star;

	if (!IsA(reference, ColumnRef) || target->name)
		return;
	if (!IsA(linitial(reference->fields), A_Star))
	{
		piece_at(resolver, reference->location)->names_column = true;
		return;
	}
	star = palloc(sizeof(Star));
	*star = (Star){select, target};
	resolver->stars = lappend(resolver->stars, star);
	reference->fields = lcons(makeString(""), reference->fields);
}

static bool
note_targets(Node *node, void *resolver)
{
	ListCell *cell;

	if (node && IsA(node, SelectStmt))
		foreach(cell, ((SelectStmt *) node)->targetList)
			note_target(resolver, (SelectStmt *) node, lfirst(cell));
	return raw_expression_tree_walker(node, note_targets, resolver);
}

static void
set_up_parser(ParseState *state, void *resolver)
{
	state->p_pre_columnref_hook = resolve_column;
	state->p_paramref_hook = resolve_parameter;
	state->p_ref_hook_state = resolver;
}

/* From a position in the SQL to the token that it came from. */
static void
point_into_statement(void *arg)
{
	const Resolver *resolver = arg;
	int position = geterrposition();
	const char *at = resolver->sql;
	const Token *token;

	if (position <= 0)
		return;
	for (int i = 1; i < position && *at; i++)
		at += pg_mblen(at);
	token = piece_at(resolver, (int) (at - resolver->sql))->token;
	errposition(0);
	(void) token_position(*at || token->kind == TOKEN_END ? token : token + 1);
}

Query *
resolve_names(Draft *draft, Jsonb *params)
{
	Resolver resolver = {draft, params, draft_render(draft, true)};
	ErrorContextCallback context = {error_context_stack, point_into_statement, &resolver};
	RawStmt *statement;
	Query *query;

	error_context_stack = &context;
	statement = linitial(raw_parser(resolver.sql, RAW_PARSE_DEFAULT));
	if (!IsA(statement->stmt, SelectStmt) || ((SelectStmt *) statement->stmt)->intoClause)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("query must be a SELECT that only reads"));
	(void) note_targets(statement->stmt, &resolver);
	query = parse_analyze_withcb(statement, resolver.sql, set_up_parser, &resolver, NULL);
	error_context_stack = context.previous;
	return query;
}
