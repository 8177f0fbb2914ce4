/*
 * compact.c
 *	  Smaller images, for the rows that stay in memory.
 *
 * Most of a subscription is overhead: a rectangle repeats its coordinates, and an array of keywords
 * has more header than text.  Without it a row takes half the memory, and half the cache lines.  An
 * image's layout number has a bit for each value that is compacted.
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
	int place;
	Oid element; /* of an array of strings; InvalidOid for geometry */
	Buffer compacted;
	Buffer restored;
} Squeezable;

struct Compactor
{
	const LayoutColumn *columns;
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

	*compactor = (Compactor){columns, ncolumns};
	for (int i = 0; i < ncolumns && compactor->count < MAX_SQUEEZED; i++)
	{
		Oid type = columns[i].type;

		if (type != TEXTARRAYOID && type != VARCHARARRAYOID && type != geo_geometry_type())
			continue;
		compactor = repalloc(compactor, offsetof(Compactor, items) +
											sizeof(Squeezable) * (compactor->count + 1));
		compactor->items[compactor->count++] =
			(Squeezable){columns[i].place, get_element_type(type)};
	}
	return compactor;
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
	const struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);
	char *to = item->compacted.bytes + VARHDRSZ;
	Size size = GEO_SQUEEZED_SIZE;

	if (OidIsValid(item->element))
		size = squeeze_strings(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), item->element, to);
	else if (!geo_squeeze(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), to))
		size = 0;
	SET_VARSIZE(item->compacted.bytes, VARHDRSZ + size);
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

		given[i] = values[item->place];
		if (nulls[item->place] || !squeeze(item, given[i]))
			continue;
		values[item->place] = PointerGetDatum(&item->compacted);
		compacted |= 1U << i;
	}
	image = image_pack(compactor->columns, compactor->ncolumns, values, nulls);
	image->layout |= compacted;
	for (int i = 0; i < count; i++)
		values[compactor->items[i].place] = given[i];
	return image;
}

void
compactor_unpack(Compactor *compactor, const Image *image, Datum *values, bool *nulls)
{
	image_unpack(image, compactor->columns, compactor->ncolumns, values, nulls);
	for (int i = 0; i < compactor->count; i++)
	{
		Squeezable *item = &compactor->items[i];
		const char *value = DatumGetPointer(values[item->place]);

		if (!(image->layout & 1U << i))
			continue;
		if (OidIsValid(item->element))
			restore_strings(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), item->element,
							&item->restored);
		else
			geo_unsqueeze(VARDATA_ANY(value), &item->restored);
		values[item->place] = PointerGetDatum(&item->restored);
	}
}
