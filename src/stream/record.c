/*
 * record.c
 *	  The format of captured changes.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "stream/record.h"

/* image_pack() has room for so many on its stack. */
#define FEW_COLUMNS 16

typedef struct Layout
{
	int ncolumns;
	LayoutColumn *columns;
	int width;
	int missing; /* of those, the last that the image knows nothing of */
	Oid *types;	 /* by place */
} Layout;

void
layout_column_init(LayoutColumn *column, Oid type, int place)
{
	column->type = type;
	column->place = (int16) place;
	get_typlenbyvalalign(type, &column->length, &column->by_value, &column->align);
	column->packable = column->length == -1 && get_typstorage(type) != TYPSTORAGE_PLAIN;
}

LayoutRecord *
layout_describe(Relation relation, Oid followed)
{
	TupleDesc desc = RelationGetDescr(relation);
	bool is_partition = followed != QUERY_RELATION && followed != RelationGetRelid(relation);
	Size size = MAXALIGN(offsetof(LayoutRecord, columns) + sizeof(LayoutColumn) * desc->natts);
	LayoutRecord *layout = palloc0(size);

	layout->header = (Record){.size = size, .kind = RECORD_LAYOUT, .relation = followed};
	layout->ncolumns = desc->natts;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		LayoutColumn *column = &layout->columns[i];

		column->type = attribute->atttypid;
		column->length = attribute->attlen;
		column->align = attribute->attalign;
		column->by_value = attribute->attbyval;
		if (attribute->attisdropped)
			column->place = -1;
		else if (is_partition)
			column->place = (int16) (get_attnum(followed, NameStr(attribute->attname)) - 1);
		else
			column->place = (int16) i;
	}
	return layout;
}

/* TOAST data can be gone, and the default of an added column changed, before the image is read. */
HeapTuple
image_prepare_tuple(HeapTuple tuple, TupleDesc desc)
{
	if (HeapTupleHeaderGetNatts(tuple->t_data) < desc->natts)
		tuple = heap_expand_tuple(tuple, desc);
	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, desc);
	return tuple;
}

static inline Size
data_offset(bool has_nulls, int ncolumns)
{
	return sizeof(Image) + (has_nulls ? MAXALIGN(BITMAPLEN(ncolumns)) : 0);
}

Size
image_tuple_size(HeapTuple tuple)
{
	return data_offset(HeapTupleHasNulls(tuple), HeapTupleHeaderGetNatts(tuple->t_data)) +
		   MAXALIGN(tuple->t_len - tuple->t_data->t_hoff);
}

void
image_write_tuple(Image *image, HeapTuple tuple, uint32 layout)
{
	HeapTupleHeader header = tuple->t_data;
	bool has_nulls = HeapTupleHasNulls(tuple);
	int ncolumns = HeapTupleHeaderGetNatts(header);

	image->size = image_tuple_size(tuple);
	image->layout = layout | (has_nulls ? IMAGE_HAS_NULLS : 0);
	if (has_nulls)
		memcpy(image + 1, header->t_bits, BITMAPLEN(ncolumns));
	memcpy((char *) image + data_offset(has_nulls, ncolumns), (char *) header + header->t_hoff,
		   tuple->t_len - header->t_hoff);
}

static inline bool
column_is_datum(const LayoutColumn *column)
{
	return column->length == sizeof(Datum) && column->by_value && column->align == TYPALIGN_DOUBLE;
}

/* Put a value at an offset, or only measure it if data is NULL; returns the offset after it. */
static pg_attribute_always_inline Size
pack_value(const LayoutColumn *column, Datum value, char *data, Size offset)
{
	const char *source = DatumGetPointer(value);
	Size size;

	if (column_is_datum(column))
	{
		if (data)
			*(Datum *) (data + DOUBLEALIGN(offset)) = value;
		return DOUBLEALIGN(offset) + sizeof(Datum);
	}
	if (column->length == -1)
	{
		size = VARSIZE_ANY_EXHDR(source);
		if (column->packable && size + VARHDRSZ_SHORT <= VARATT_SHORT_MAX)
		{
			if (data)
				SET_VARSIZE_SHORT(data + offset, size + VARHDRSZ_SHORT);
			offset += VARHDRSZ_SHORT;
		}
		else
		{
			offset = att_align_nominal(offset, column->align);
			if (data)
				SET_VARSIZE(data + offset, size + VARHDRSZ);
			offset += VARHDRSZ;
		}
		source = VARDATA_ANY(source);
	}
	else
	{
		offset = att_align_nominal(offset, column->align);
		size = column->length > 0 ? (Size) column->length : strlen(source) + 1;
	}
	if (data && column->by_value)
		store_att_byval(data + offset, value, column->length);
	else if (data)
		memcpy(data + offset, source, size);
	return offset + size;
}

Image *
image_pack(const LayoutColumn *columns, int ncolumns, const Datum *values, const bool *nulls)
{
	Datum few[FEW_COLUMNS];
	Datum *plain = ncolumns <= FEW_COLUMNS ? few : palloc(sizeof(Datum) * ncolumns);
	bool has_nulls = false;
	Size size = 0;
	Size offset;
	Image *image;

	for (int i = 0; i < ncolumns; i++)
	{
		if (nulls[columns[i].place])
		{
			has_nulls = true;
			continue;
		}
		plain[i] = values[columns[i].place];
		if (columns[i].length == -1)
			plain[i] = PointerGetDatum(detoast_packed(plain[i]));
		size = pack_value(&columns[i], plain[i], NULL, size);
	}

	offset = data_offset(has_nulls, ncolumns);
	image = palloc0(offset + MAXALIGN(size));
	image->size = offset + MAXALIGN(size);
	image->layout = has_nulls ? IMAGE_HAS_NULLS : 0;
	for (int i = 0; i < ncolumns; i++)
	{
		if (nulls[columns[i].place])
			continue;
		if (has_nulls)
			((uint8 *) (image + 1))[i / 8] |= 1 << (i % 8);
		offset = pack_value(&columns[i], plain[i], (char *) image, offset);
	}
	if (plain != few)
		pfree(plain);
	return image;
}

void
image_unpack(const Image *image, const LayoutColumn *columns, int ncolumns, Datum *values,
			 bool *nulls)
{
	bool has_nulls = (image->layout & IMAGE_HAS_NULLS) != 0;
	const char *data = (const char *) image;
	Size offset = data_offset(has_nulls, ncolumns);

	for (int i = 0; i < ncolumns; i++)
	{
		const LayoutColumn *column = &columns[i];
		bool is_null = has_nulls && att_isnull(i, (const uint8 *) (image + 1));
		Datum value;

		/* The two commonest cases first: the general one takes a dozen branches. */
		if (is_null)
			value = (Datum) 0;
		else if (column->length == -1 && VARATT_IS_1B(data + offset))
		{
			value = PointerGetDatum(data + offset);
			offset += VARSIZE_1B(data + offset);
		}
		else if (column_is_datum(column))
		{
			value = *(const Datum *) (data + DOUBLEALIGN(offset));
			offset = DOUBLEALIGN(offset) + sizeof(Datum);
		}
		else
		{
			offset = att_align_pointer(offset, column->align, column->length, data + offset);
			value = fetch_att(data + offset, column->by_value, column->length);
			offset = att_addlength_pointer(offset, column->length, data + offset);
		}
		if (column->place >= 0)
		{
			values[column->place] = value;
			nulls[column->place] = is_null;
		}
	}
}

const Image *
record_old_image(const Record *record)
{
	if (record->kind == RECORD_DELETE || record->kind == RECORD_UPDATE ||
		record->kind == RECORD_WIPED)
		return (const Image *) (record + 1);
	return NULL;
}

const Image *
record_new_image(const Record *record)
{
	if (record->kind == RECORD_INSERT || record->kind == RECORD_KNOWN ||
		record->kind == RECORD_CANCEL)
		return (const Image *) (record + 1);
	if (record->kind == RECORD_UPDATE)
		return image_after((const Image *) (record + 1));
	return NULL;
}

void
record_write_rows(Spool *spool, const Record *header, HeapTuple old_tuple, uint32 old_layout,
				  HeapTuple new_tuple, uint32 new_layout)
{
	Size old_size = old_tuple ? image_tuple_size(old_tuple) : 0;
	Size new_size = new_tuple ? image_tuple_size(new_tuple) : 0;
	Record *record = spool_add(spool, sizeof(Record) + old_size + new_size);

	record->order = header->order;
	record->kind = header->kind;
	record->relation = header->relation;
	if (old_tuple)
		image_write_tuple((Image *) (record + 1), old_tuple, old_layout);
	if (new_tuple)
		image_write_tuple((Image *) ((char *) (record + 1) + old_size), new_tuple, new_layout);
}

void
layout_set_add(LayoutSet *set, const LayoutRecord *record)
{
	Layout *layout = palloc0(sizeof(Layout));

	layout->ncolumns = record->ncolumns;
	layout->columns = palloc(sizeof(LayoutColumn) * record->ncolumns);
	memcpy(layout->columns, record->columns, sizeof(LayoutColumn) * record->ncolumns);
	for (int i = 0; i < record->ncolumns; i++)
		layout->width = Max(layout->width, record->columns[i].place + 1);

	/* A registration that an earlier version has captured lacks the later columns. */
	if (record->header.relation == QUERY_RELATION)
		layout->missing = Max(QUERY_COLUMNS - layout->width, 0);
	layout->width += layout->missing;
	layout->types = palloc0(sizeof(Oid) * layout->width);
	for (int i = 0; i < record->ncolumns; i++)
		if (record->columns[i].place >= 0)
			layout->types[record->columns[i].place] = record->columns[i].type;

	while (list_length(set->layouts) <= (int) record->number)
		set->layouts = lappend(set->layouts, NULL);
	lfirst(list_nth_cell(set->layouts, (int) record->number)) = layout;
}

Row *
layout_set_read(const LayoutSet *set, const Image *image)
{
	const Layout *layout;
	int number;
	Row *row;

	if (!image)
		return NULL;
	number = image_layout_number(image);
	layout = number < list_length(set->layouts) ? list_nth(set->layouts, number) : NULL;
	if (!layout)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("captured row has the unknown layout %d", number));

	row = palloc(sizeof(Row) + (sizeof(Datum) + sizeof(bool)) * layout->width);
	row->width = layout->width;
	row->types = layout->types;
	row->is_invalid = (image->layout & IMAGE_IS_INVALID) != 0;
	row->values = (Datum *) (row + 1);
	row->nulls = (bool *) (row->values + layout->width);
	for (int i = layout->width - layout->missing; i < layout->width; i++)
	{
		row->values[i] = (Datum) 0;
		row->nulls[i] = true;
	}
	image_unpack(image, layout->columns, layout->ncolumns, row->values, row->nulls);
	return row;
}
