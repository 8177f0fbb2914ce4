/*
 * views.h
 *	  The views <stream>_latest and <stream>_moves.
 */
#ifndef TORNADO_VIEWS_H
#define TORNADO_VIEWS_H

#include "nodes/parsenodes.h"

#include "stream/stream.h"

/*
 * These keep latest_view and moves_view up to date.  A view that exists gets the columns it lacks.
 */
extern void views_define(Stream *stream);
extern void views_drop(Stream *stream);
extern void views_drop_unused(Stream *stream);

/* The table in the query of _latest or _moves, if that still has the form that it was given. */
extern RangeTblEntry *views_table_of(const Query *query, const Stream *stream);

/* Strings: the views' columns that are made of one of the table's. */
extern List *views_columns_from(const Stream *stream, AttrNumber attnum);

/* The table, or one of its columns, has been renamed. */
extern void views_rename(const Stream *stream, const char *old_table);
extern void views_rename_column(const Stream *stream, const char *old_name, const char *new_name);

/* The same for one view, <stream>_<suffix>, which may be that of a fusion. */
extern void views_define_one(const Stream *stream, Oid *view, const char *suffix,
							 const char *select);
extern void views_drop_one(Oid *view);
extern void views_rename_one(const Stream *stream, Oid view, const char *old_table,
							 const char *suffix);
extern void views_rename_column_of(Oid view, const char *old_name, const char *new_name);

/* Locks the view. */
extern bool views_is_used(Oid view);

/* That ends the stream's fusion.  False if it has none. */
extern bool views_drop_fused(Oid stream);

/*
 * What orders the rows of an object in a table "s": the time, then the primary key or their text.
 */
extern char *row_order(const Stream *stream, const char *direction);

/* The column's name, quoted for SQL. */
extern const char *quoted_column(const Stream *stream, const StreamColumn *column);

#endif
