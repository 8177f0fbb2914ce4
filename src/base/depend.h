/*
 * depend.h
 *	  Reads pg_depend.
 */
#ifndef TORNADO_DEPEND_H
#define TORNADO_DEPEND_H

#include "catalog/dependency.h"
#include "catalog/pg_depend.h"

/* Lists of Form_pg_depend, which are copies: what an object depends on, and what depends on it. */
extern List *dependencies_of(Oid class, Oid object);
extern List *dependencies_on(Oid class, Oid object);

#endif
