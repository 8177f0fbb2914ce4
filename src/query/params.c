/*
 * params.c
 *	  The values of a registered query, and what new parameters make of it.
 *
 * They should make what registering with them would, so the text is parsed again.  But the text may
 * name what has been renamed since; then the shape is parsed in its place.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/resowner.h"
#include "utils/ruleutils.h"

#include "query/params.h"

const Shape *
query_shape(const CatalogScan *row)
{
	const Shape *shape = shape_load(DatumGetInt64(row->values[QUERY_SHAPE]));

	if (!shape)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the definition of the query is gone"),
				errhint("Register it again, with replace => true."));
	return shape;
}

List *
query_arguments(const Shape *shape, Datum texts)
{
	List *values = NIL;
	ListCell *type;
	ListCell *text;

	forboth(type, shape->types, text, catalog_text_list(texts))
		values = lappend(values, argument_from_text(lfirst_oid(type), lfirst(text)));
	return values;
}

/* Does the text still mean what it did, or has something that it names been renamed? */
static bool
still_parses_to(const Shape *shape, const char *source, Jsonb *params)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool same = false;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		Parsed parsed = parse_select(source, params);

		same = equal(lift_constants(&parsed).query, shape->query);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_OPERATOR_INTERVENTION)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return same;
}

/* Is it a string, or an array of strings, whose type its place decides? */
static bool
is_untyped(const Const *value)
{
	return value && (value->consttype == UNKNOWNOID || value->consttype == TEXTARRAYOID);
}

/* The shape does not show the cast, written or not, that gave an untyped value its type. */
static Const *
like_old(Const *value, const Const *written, const Const *old)
{
	Node *cast;

	if (!is_untyped(value) && !is_untyped(written))
		return value;
	cast = coerce_to_target_type(NULL, (Node *) value, value->consttype, old->consttype, -1,
								 COERCION_EXPLICIT, COERCE_IMPLICIT_CAST, -1);
	return cast ? (Const *) evaluate_expr((Expr *) cast, old->consttype, -1, old->constcollid)
				: value;
}

static Parsed
parse_shape(const Shape *shape, List *values, Jsonb *before, Jsonb *changed)
{
	for (int i = 0; i < list_length(shape->names); i++)
	{
		const char *name = list_nth(shape->names, i);
		Const *value = parameter_value(changed, name);

		if (value)
			lfirst(list_nth_cell(values, i)) =
				like_old(value, parameter_value(before, name), list_nth(values, i));
	}
	return parse_numbered(pg_get_querydef(shape->query, false), shape->names, values);
}

Lifted
params_apply(const Shape *shape, const CatalogScan *row, Jsonb *changed, Jsonb *merged)
{
	const char *source = TextDatumGetCString(row->values[QUERY_TEXT]);
	Jsonb *before = DatumGetJsonbP(row->values[QUERY_PARAMS]);
	List *values = query_arguments(shape, row->values[QUERY_ARGUMENTS]);
	Parsed parsed = still_parses_to(shape, source, before)
						? parse_select(source, merged)
						: parse_shape(shape, values, before, changed);
	Lifted lifted = lift_constants(&parsed);

	/* A value such as 'now' stays what it was. */
	if (equal(lifted.query, shape->query) && same_strings(lifted.names, shape->names))
		for (int i = 0; i < list_length(values); i++)
			if (i >= list_length(shape->names) ||
				!parameter_value(changed, list_nth(shape->names, i)))
				lfirst(list_nth_cell(lifted.values, i)) = list_nth(values, i);
	return lifted;
}
