/*
 * row.h
 *	  Helpers for the nodes that hold rows: packing, ordering, and state for each binding.
 */
#ifndef TORNADO_ROW_H
#define TORNADO_ROW_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"
#include "utils/sortsupport.h"

#include "operator/rowset.h"

/* The layout of a node's rows, and room for one of them. */
typedef struct RowBuffer
{
	int ncolumns;
	LayoutColumn *layout;
	Datum *values;
	bool *nulls;
} RowBuffer;

/* For columns of the types of these expressions. */
extern RowBuffer row_buffer_create(List *exprs);

/* The tag, such as a binding, is part of what makes two images equal. */
static inline Image *
row_pack(const RowBuffer *buffer, const Datum *values, const bool *nulls, int32 tag)
{
	Image *image = image_pack(buffer->layout, buffer->ncolumns, values, nulls);

	Assert(tag >= 0);
	image->layout |= (uint32) tag;
	return image;
}

static inline int32
row_tag(const Image *image)
{
	return (int32) (image->layout & ~IMAGE_HAS_NULLS);
}

static inline void
row_unpack(const RowBuffer *buffer, const Image *image)
{
	image_unpack(image, buffer->layout, buffer->ncolumns, buffer->values, buffer->nulls);
}

static inline Image *
image_copy_to(MemoryContext context, const Image *image)
{
	return memcpy(MemoryContextAlloc(context, image->size), image, image->size);
}

/* For expressions whose Vars are the columns of one row, which have the types of these. */
extern ExprContext *row_context_create(List *exprs);

/* Orders a node's rows by SortKeys on their columns. */
typedef struct RowOrder
{
	int nkeys;
	int *places;
	SortSupport comparators;
	RowBuffer rows[2];
} RowOrder;

extern RowOrder *row_order_create(List *keys, List *columns);
extern int row_order_compare(RowOrder *order, const Image *a, const Image *b);
extern int row_order_compare_values(RowOrder *order, const Datum *values, const bool *nulls,
									const Image *b);

/* One comparator for each SortKey, in CurrentMemoryContext. */
extern SortSupport order_comparators(List *keys);

/* For rows that the keys leave tied, so that the same one comes first every time. */
static inline int
order_images(const Image *a, const Image *b)
{
	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a, b, a->size);
}

/* The first of a held row's own bytes, in a RowSet.  It is in the list of some owner. */
typedef struct HeldRow
{
	dlist_node link;
	int64 count;
	int32 id;
} HeldRow;

/* The row with this image.  If there is none, one of this size is added with the count 0. */
extern void *held_row_enter(RowSet *rows, dlist_head *owner, const Image *image, Size size);
extern void held_row_remove(RowSet *rows, HeldRow *row);
extern void held_rows_remove_all(RowSet *rows, dlist_head *owner);

static inline const Image *
held_row_image(const RowSet *rows, const HeldRow *row)
{
	return member_image(rowset_member(rows, row->id));
}

/* A record for each binding.  Records do not move, and one that is all zeroes stands for none. */
typedef struct PerBinding
{
	MemoryContext context;
	Size size;
	int npages;
	char **pages;
} PerBinding;

extern void *per_binding(PerBinding *records, int32 binding);

#endif
