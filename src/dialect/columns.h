/*
 * columns.h
 *	  Which column of something in FROM is its location, and which its text.
 */
#ifndef TORNADO_COLUMNS_H
#define TORNADO_COLUMNS_H

#include "parser/parse_node.h"

typedef enum ColumnRole
{
	ROLE_LOCATION,
	ROLE_TEXT
} ColumnRole;

/* The one that its stream names, or else the only one of a fitting type; NULL if there is none. */
extern const char *column_with_role(const ParseNamespaceItem *item, ColumnRole role);

extern bool type_fits_role(Oid type, ColumnRole role);

#endif
