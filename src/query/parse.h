/*
 * parse.h
 *	  From a query's text and parameters to an analysed SELECT, by PostgreSQL's own parser.
 */
#ifndef TORNADO_PARSE_H
#define TORNADO_PARSE_H

#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

/* A place where a parameter was written.  The tree has its value there, as a Const. */
typedef struct Mention
{
	int location;
	char *name;
	Const *value;
} Mention;

typedef struct Parsed
{
	Query *query;
	List *mentions;
} Parsed;

/* Refuses anything but one SELECT that only reads and names each output column once. */
extern Parsed parse_select(const char *text, Jsonb *params);

/* Likewise for a text that has $1, $2, ...: the first of them with names, all with Const values. */
extern Parsed parse_numbered(const char *text, List *names, List *values);

/* Likewise, but $1, $2, ... stay parameters, of these types. */
extern Parsed parse_with_types(const char *text, List *types);

/* The Param for $number. */
extern Node *parameter_of_type(int number, Oid type);

/* The SQL twin of params->name; of type unknown for a string or null.  NULL if it is missing. */
extern Const *parameter_value(Jsonb *params, const char *name);

/* Argument n of a function, as a JSON object; NULL counts as an empty one. */
extern Jsonb *params_argument(FunctionCallInfo fcinfo, int number);

/* The one at this location, of Mentions in the order of theirs, as a Parsed has them; or NULL. */
extern const Mention *mention_at(List *mentions, int location);

#endif
