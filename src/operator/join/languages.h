/*
 * languages.h
 *	  Lets one side of a join parse its text in the text search configurations of the other side.
 */
#ifndef TORNADO_LANGUAGES_H
#define TORNADO_LANGUAGES_H

#include "operator/join/join.h"

/*
 * The text search configurations that have turned up in SOURCE_LANGUAGES, as lists of OIDs.  One
 * side's text is parsed in all that the other side has.
 */
typedef struct Languages
{
	MemoryContext context;
	List *stored;
	List *offered;
} Languages;

/*
 * Add the language in a column of the bound rows to one of the lists; false if it does not exist.
 */
extern bool languages_note(const Languages *languages, List **list, MatchJoin *join, Expr *column);

/* An expression's value if the column, whose row need not be bound, had this language. */
extern Datum languages_evaluate(MatchJoin *join, Expr *expr, Expr *column, Oid language,
								bool *is_null);

#endif
