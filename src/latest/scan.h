/*
 * scan.h
 *	  The plan node that reads <stream>_latest from its store.  path.c makes it; scan.c runs it.
 *
 * Its one child is the plan of the view's SELECT, for when the store cannot tell.  Its scan tuple
 * has all columns of the stream's table, and its qual the conditions that were pushed into the
 * view.
 */
#ifndef TORNADO_LATEST_SCAN_H
#define TORNADO_LATEST_SCAN_H

#include "nodes/extensible.h"

/* The items of custom_private. */
enum
{
	LATEST_RELATIONS, /* OIDs: the table, its latest_view and its valid_view */
	LATEST_LOCATION,  /* an Integer: that column's number, or 0 */
	LATEST_COLUMNS,	  /* for each output of the child, the table's column, or 0 */
	LATEST_COMPARE,	  /* the OID of the function for LATEST_OBJECT, if there is one */
	LATEST_FRAMES	  /* a GeoFrame for each of LATEST_PLACES, and then for LATEST_NEAREST */
};

/* The items of custom_exprs, each a List.  All but the distance to sort by are free of columns. */
enum
{
	LATEST_OBJECT, /* a value that the object must equal, or nothing */
	LATEST_PLACES, /* by turns a value, and the distance within which the location must be of it */
	LATEST_NEAREST /* a value, and the distance from it to sort by; or nothing */
};

extern const CustomScanMethods latest_scan_methods;

/* Set up the hooks of the planner and the journal; once, when the library is loaded. */
extern void latest_install(void);

#endif
