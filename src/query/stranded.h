/*
 * stranded.h
 *	  Keeps a migration from stranding rows that wait to be evaluated.
 */
#ifndef TORNADO_STRANDED_H
#define TORNADO_STRANDED_H

#include "query/shape.h"

/* Wait for the workers to pass the table's rows, for as long as they get on with that. */
extern void stranded_await(Oid relation);

/* A suspended shape has been made again.  Raise an error if it would misread a row that waits. */
extern void stranded_check_columns(const Shape *suspended);

/*
 * Its last query, of this name, has gone to another shape.  Raise an error if a row waits for it.
 */
extern void stranded_check_rows(const Shape *suspended, const char *query);

#endif
