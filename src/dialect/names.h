/*
 * names.h
 *	  What the names in a draft stand for.
 */
#ifndef TORNADO_NAMES_H
#define TORNADO_NAMES_H

#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

#include "dialect/draft.h"

/*
 * Makes the draft plain SQL, and returns it analysed.  Without params, parameters have no type, and
 * every name that means nothing else is taken for one.
 */
extern Query *resolve_names(Draft *draft, Jsonb *params);

#endif
