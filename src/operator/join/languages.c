/*
 * languages.c
 *	  Lets one side of a join parse its text in the text search configurations of the other side.
 */
#include "postgres.h"

#include "utils/syscache.h"

#include "operator/join/languages.h"

/* A regconfig can hold any number, and a configuration can be dropped.  InvalidOid is for NULL. */
static bool
is_language(Oid language)
{
	return !OidIsValid(language) || SearchSysCacheExists1(TSCONFIGOID, ObjectIdGetDatum(language));
}

bool
languages_note(const Languages *languages, List **list, MatchJoin *join, Expr *column)
{
	bool is_null;
	Datum value = frame_value(join, column, &is_null);
	Oid language = is_null ? InvalidOid : DatumGetObjectId(value);
	MemoryContext caller;

	if (!is_null && (!OidIsValid(language) || !is_language(language)))
		return false;
	caller = MemoryContextSwitchTo(languages->context);
	*list = list_append_unique_oid(*list, language);
	MemoryContextSwitchTo(caller);
	return true;
}

Datum
languages_evaluate(MatchJoin *join, Expr *expr, Expr *column, Oid language, bool *is_null)
{
	int place = var_place(column);
	NullableDatum before = {join->values[place], join->nulls[place]};
	Datum value;

	*is_null = !is_language(language);
	if (*is_null)
		return (Datum) 0;
	join->values[place] = ObjectIdGetDatum(language);
	join->nulls[place] = !OidIsValid(language);
	PG_TRY();
	{
		value = frame_value(join, expr, is_null);
	}
	PG_FINALLY();
	{
		join->values[place] = before.value;
		join->nulls[place] = before.isnull;
	}
	PG_END_TRY();
	return value;
}
