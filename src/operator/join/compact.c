/*
 * compact.c
 *	  Smaller images, for the rows that stay in memory.
 *
 * Most of a subscription is overhead: a rectangle repeats its coordinates, an array of keywords has
 * more header than text, and half of a bigint is zeroes.  Without it a row takes half the memory,
 * and half the cache lines.  An image's layout number has a bit for each value that is compacted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "geo/geo.h"
#include "operator/join/compact.h"

#define MAX_SQUEEZED 8

/* The largest value that is compacted; a length within it fits in a byte. */
#define MAX_VALUE 256

typedef union Buffer
{
	char bytes[MAX_VALUE];
	double alignment;
} Buffer;

/* A column whose values may be compacted. */
typedef struct Squeezable
{
	LayoutColumn *column; /* the compactor's; that of a bigint says how the image at hand has it */
	Oid element;		  /* of an array of strings */
	Buffer *compacted;	  /* these two are NULL for a bigint */
	Buffer *restored;
} Squeezable;

struct Compactor
{
	LayoutColumn *columns;
	int ncolumns;
	int count;
	Squeezable items[FLEXIBLE_ARRAY_MEMBER];
};

/* The start of an array of one dimension without NULLs. */
typedef struct ArrayHead
{
	ArrayType array;
	int count;
	int lower_bound;
} ArrayHead;

Compactor *
compactor_create(const LayoutColumn *columns, int ncolumns)
{
	Compactor *compactor = palloc(offsetof(Compactor, items));

	*compactor = (Compactor){palloc(sizeof(LayoutColumn) * ncolumns), ncolumns};
	memcpy(compactor->columns, columns, sizeof(LayoutColumn) * ncolumns);
	for (int i = 0; i < ncolumns && compactor->count < MAX_SQUEEZED; i++)
	{
		Oid type = columns[i].type;
		Squeezable item = {&compactor->columns[i]};

		if (type == TEXTARRAYOID || type == VARCHARARRAYOID || type == geo_geometry_type())
			item = (Squeezable){item.column, get_element_type(type), palloc(sizeof(Buffer)),
								palloc(sizeof(Buffer))};
		else if (type != INT8OID || !columns[i].by_value)
			continue;
		compactor = repalloc(compactor, offsetof(Compactor, items) +
											sizeof(Squeezable) * (compactor->count + 1));
		compactor->items[compactor->count++] = item;
	}
	return compactor;
}

/* Have a bigint's column read and written as an integer's, or as its own. */
static inline bool
set_narrow(LayoutColumn *column, bool is_narrow)
{
	column->length = is_narrow ? sizeof(int32) : sizeof(int64);
	column->align = is_narrow ? TYPALIGN_INT : TYPALIGN_DOUBLE;
	return is_narrow;
}

/* Squeezed, each string follows its length. */
static void
restore_strings(const char *compacted, Size size, Oid element, Buffer *buffer)
{
	ArrayHead *head = (ArrayHead *) buffer;
	char *to = buffer->bytes + sizeof(ArrayHead);

	*head = (ArrayHead){{.ndim = 1, .elemtype = element}, .lower_bound = 1};
	for (const char *from = compacted; from < compacted + size; head->count++)
	{
		Size length = (uint8) *from++;

		memset(to + INTALIGN(length), 0, VARHDRSZ);
		SET_VARSIZE(to, VARHDRSZ + length);
		memcpy(VARDATA(to), from, length);
		to += VARHDRSZ + INTALIGN(length);
		from += length;
	}
	SET_VARSIZE(head, to - buffer->bytes);
}

/* Returns the size; 0 unless the very same bytes come back. */
static Size
squeeze_strings(const char *bytes, Size length, Oid element, char *compacted)
{
	Buffer given;
	Buffer again;
	Size at = sizeof(ArrayHead);
	Size end = VARHDRSZ + length;
	Size size = 0;

	if (end > MAX_VALUE)
		return 0;
	memcpy(given.bytes + VARHDRSZ, bytes, length);
	while (at + VARHDRSZ <= end && VARATT_IS_4B_U(given.bytes + at))
	{
		Size whole = VARSIZE(given.bytes + at);

		if (whole < VARHDRSZ || at + INTALIGN(whole) > end)
			return 0;
		compacted[size++] = (char) (whole - VARHDRSZ);
		memcpy(compacted + size, given.bytes + at + VARHDRSZ, whole - VARHDRSZ);
		size += whole - VARHDRSZ;
		at += INTALIGN(whole);
	}
	restore_strings(compacted, size, element, &again);
	return at == end && memcmp(again.bytes + VARHDRSZ, bytes, length) == 0 ? size : 0;
}

static bool
squeeze(Squeezable *item, Datum value)
{
	const struct varlena *plain = detoast_packed(value);
	char *to = item->compacted->bytes + VARHDRSZ;
	Size size;

	if (OidIsValid(item->element))
		size = squeeze_strings(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), item->element, to);
	else
		size = geo_squeeze(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), to);
	SET_VARSIZE(item->compacted->bytes, VARHDRSZ + size);
	return size > 0;
}

Image *
compactor_pack(Compactor *compactor, Datum *values, const bool *nulls)
{
	Datum given[MAX_SQUEEZED];
	uint32 compacted = 0;
	int count = compactor->count;
	Image *image;

	for (int i = 0; i < count; i++)
	{
		Squeezable *item = &compactor->items[i];
		int place = item->column->place;

		given[i] = values[place];
		if (!item->compacted)
			compacted |=
				(uint32) set_narrow(item->column, !nulls[place] && DatumGetInt64(given[i]) ==
																	   DatumGetInt32(given[i]))
				<< i;
		else if (!nulls[place] && squeeze(item, given[i]))
		{
			values[place] = PointerGetDatum(item->compacted);
			compacted |= 1U << i;
		}
	}
	image = image_pack(compactor->columns, compactor->ncolumns, values, nulls);
	image->layout |= compacted;
	for (int i = 0; i < count; i++)
		values[compactor->items[i].column->place] = given[i];
	return image;
}

void
compactor_unpack(Compactor *compactor, const Image *image, Datum *values, bool *nulls)
{
	for (int i = 0; i < compactor->count; i++)
		if (!compactor->items[i].compacted)
			(void) set_narrow(compactor->items[i].column, (image->layout & 1U << i) != 0);
	image_unpack(image, compactor->columns, compactor->ncolumns, values, nulls);
	for (int i = 0; i < compactor->count; i++)
	{
		Squeezable *item = &compactor->items[i];
		Datum *value = &values[item->column->place];
		const char *bytes = DatumGetPointer(*value);

		if (!(image->layout & 1U << i))
			continue;
		if (!item->compacted)
		{
			*value = Int64GetDatum(DatumGetInt32(*value));
			continue;
		}
		if (OidIsValid(item->element))
			restore_strings(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), item->element,
							item->restored);
		else
			geo_unsqueeze(VARDATA_ANY(bytes), item->restored);
		*value = PointerGetDatum(item->restored);
	}
}
