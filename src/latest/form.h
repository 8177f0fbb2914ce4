/*
 * form.h
 *	  What a stream's last rows look like, and which of two rows is the later.
 */
#ifndef TORNADO_LATEST_FORM_H
#define TORNADO_LATEST_FORM_H

#include "fmgr.h"
#include "nodes/primnodes.h"
#include "utils/sortsupport.h"

#include "stream/stream.h"

typedef struct LatestForm
{
	Oid relation;
	List *tables;	 /* those that hold its rows: the table itself, or its partitions */
	int64 signature; /* of all that must stay the same for a store to be right */
	int64 blocks;	 /* in those tables */
	Expr *valid;	 /* NULL if all rows count */
	StreamColumn location;

	/* A row's values are at its columns' numbers less one; an Image leaves out dropped columns. */
	TupleDesc desc;
	int width;
	Oid *types;
	int ncolumns;
	LayoutColumn *columns;
	bool is_as_captured; /* the inbox has images in just that form */

	int object; /* the place of that column */
	SortSupportData object_order;
	FmgrInfo object_hash;
	bool object_is_integer; /* so that equal objects are equal Datums */
	Oid object_family;		/* of B-tree operators */
	Oid object_type;		/* that those take */

	/* the rest of the view's ORDER BY, by which the last row comes first */
	int nkeys;
	SortSupport keys;
	Oid text_collation; /* if the whole row's text breaks ties */
} LatestForm;

/* Lock what latest_form() reads, unless that takes waiting.  Adds its OIDs to the list. */
extern bool latest_form_try_lock(const Stream *stream, List **locked);

/* NULL if the stream can have no store; see the README. */
extern LatestForm *latest_form(const Stream *stream);

/* Room for the values of a row. */
extern Row *form_make_row(const LatestForm *form);

static inline void
form_unpack(const LatestForm *form, const Image *image, Row *row)
{
	image_unpack(image, form->columns, form->ncolumns, row->values, row->nulls);
}

/* Was the row captured while the table had its present columns? */
static inline bool
form_fits(const LatestForm *form, const Row *row)
{
	return row->width == form->width &&
		   memcmp(row->types, form->types, sizeof(Oid) * form->width) == 0;
}

static inline NullableDatum
form_object(const LatestForm *form, const Row *row)
{
	return (NullableDatum){row->values[form->object], row->nulls[form->object]};
}

static inline int
form_compare_objects(LatestForm *form, NullableDatum a, NullableDatum b)
{
	return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &form->object_order);
}

/* Positive if the first of two rows of an object is the later. */
extern int form_compare_rows(const LatestForm *form, const Row *a, const Row *b);

#endif
