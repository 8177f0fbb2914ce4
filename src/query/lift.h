/*
 * lift.h
 *	  Takes the parameters and constants out of a query, leaving its shape.
 */
#ifndef TORNADO_LIFT_H
#define TORNADO_LIFT_H

#include "nodes/params.h"

#include "query/parse.h"

typedef struct Lifted
{
	Query *query; /* with $1, $2, ... */
	List *names;  /* of the first of those, which were written as @name */
	List *values; /* Consts, one for each */
} Lifted;

extern Lifted lift_constants(const Parsed *parsed);

/* Between values and the texts that the catalog keeps; a null pointer stands for NULL. */
extern List *arguments_to_text(List *values);
extern Const *argument_from_text(Oid type, const char *text);

/* For the executor. */
extern ParamListInfo arguments_to_params(List *values);

#endif
