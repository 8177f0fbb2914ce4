/*
 * views.h
 *	  The views <stream>_latest and <stream>_moves.
 */
#ifndef TORNADO_VIEWS_H
#define TORNADO_VIEWS_H

#include "stream/stream.h"

/* Both keep the stream's latest_view and moves_view up to date. */
extern void views_create(Stream *stream);
extern void views_drop(Stream *stream);

/* The column's name, quoted for SQL. */
extern const char *quoted_column(const Stream *stream, const StreamColumn *column);

#endif
