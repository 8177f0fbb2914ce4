/*
 * copy.h
 *	  The table that holds a stream's rows with their clusters, and the view of it.
 */
#ifndef TORNADO_COPY_H
#define TORNADO_COPY_H

#include "fusion/fusion.h"

/*
 * A copy's first columns, from 0.  They are stored in users' dumps, under names that say version 1.
 */
enum
{
	MEMBER_ARRIVAL,	   /* rises; a cluster is known by that of the row that started it */
	MEMBER_TIME,	   /* the row's; -infinity if it has none */
	MEMBER_PRINT,	   /* a hash of the stream's columns */
	MEMBER_CLUSTER,	   /* NULL if the row has always been alone */
	MEMBER_RANK,	   /* likewise; the least of a cluster is shown */
	MEMBER_DUPLICATES, /* as of when it was last shown; NULL if it never was */
	MEMBER_ANCHOR,	   /* is it the first of a cluster that others can join? */
	MEMBER_SHOWN,
	MEMBER_COLUMNS /* the stream's follow */
};

typedef enum CopyIndex
{
	BY_TIME,	/* then by print, and by arrival */
	BY_ARRIVAL, /* within a cluster, as are the others */
	BY_RANK,
	BY_STANDING, /* the rows that have been shown */
	COPY_INDEXES
} CopyIndex;

#define MAX_INDEX_COLUMNS 3

/* An index's columns; -1 where it has fewer.  It leaves out the rows in which one is NULL. */
extern const int copy_index_columns[COPY_INDEXES][MAX_INDEX_COLUMNS];

/* Set the fusion's copy. */
extern void copy_create(Fusion *fusion, const Stream *stream);

/* With the view, and all that reads it. */
extern void copy_drop(const Fusion *fusion);

/* Give the copy the columns that the stream has now; did it have others? */
extern bool copy_follow_columns(const Fusion *fusion);
extern void copy_rename_column(const Fusion *fusion, const char *old_name, const char *new_name);
extern void copy_follow_privileges(const Fusion *fusion);

/* Create the fusion's view, or give it the columns that it lacks. */
extern void copy_define_view(Fusion *fusion);

/* Have the two go with the extension.  A dump does not keep that. */
extern void copy_depend_on_extension(const Fusion *fusion);

#endif
