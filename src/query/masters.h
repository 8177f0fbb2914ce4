/*
 * masters.h
 *	  Makes a query read its master streams from tuplestores.
 */
#ifndef TORNADO_MASTERS_H
#define TORNADO_MASTERS_H

#include "nodes/parsenodes.h"

/*
 * The name under which the query environment must have the rows for the n'th reading of a master.
 */
extern char *masters_name(int reading);

/*
 * Change a rewritten query in place, except at the readings that are to stay tables.  Its policies
 * and its privilege checks stay too.  Returns the relation of each reading.
 */
extern List *masters_replace(Query *query, List *masters, const Bitmapset *tables);

#endif
