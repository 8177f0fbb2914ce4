/*
 * row.c
 *	  From a table's values to what the index keeps of them.  All of this is part of the format.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/uuid.h"

#include "base/compat.h"
#include "geo/geo.h"
#include "index/box.h"
#include "index/index.h"

/*
 * Before it is mixed, a key has the column in its three highest bits.  Then comes either a 0, the
 * length plus one and the bytes of a short term, or a 1 and sixty bits of a longer term's hash.
 */
#define EXACT_BYTES 7
#define LENGTH_SHIFT 56
#define HASHED (UINT64CONST(1) << 60)
#define COLUMN_SHIFT 61

/* Spreads keys evenly.  It is one to one, and only 0, which is no key, gives 0. */
static inline uint64
mix(uint64 bits)
{
	bits = (bits ^ bits >> 32) * UINT64CONST(0x9E3779B97F4A7C15);
	bits = (bits ^ bits >> 29) * UINT64CONST(0xD6E8FEB86659FD93);
	return bits ^ bits >> 32;
}

/* Does no other term have this term's key? */
bool
kd_key_is_exact(const Term *term)
{
	return term->length <= EXACT_BYTES;
}

static inline uint64
term_key(const Term *term, int text_column)
{
	uint64 bits;

	if (kd_key_is_exact(term))
	{
		/* The first byte is the highest.  Two shifts, since one by all 64 bits is undefined. */
		bits = pg_bswap64(term_last_chunk(term->bytes, term->length)) >> BITS_PER_BYTE >>
			   BITS_PER_BYTE * (EXACT_BYTES - term->length);
		bits |= (uint64) (term->length + 1) << LENGTH_SHIFT;
	}
	else
		bits = HASHED |
			   hash_bytes_extended((const uint8 *) term->bytes, (int) term->length, 0) % HASHED;
	return mix((uint64) text_column << COLUMN_SHIFT | bits);
}

uint64
kd_term_key(const Term *term, int text_column)
{
	return term_key(term, text_column);
}

/* The lowest byte first.  It leaves out a byte that only repeats the sign, for an exact key. */
static Term
integer_term(int64 value)
{
	char *bytes = palloc(sizeof(int64));
	int64 half = INT64CONST(1) << (EXACT_BYTES * BITS_PER_BYTE - 1);

	for (Size i = 0; i < sizeof(int64); i++)
		bytes[i] = (char) ((uint64) value >> i * BITS_PER_BYTE);
	return (Term){bytes, value >= -half && value < half ? EXACT_BYTES : sizeof(int64)};
}

/* The one term of a value that is searched by equality.  It has no hash. */
Term
kd_whole_term(Datum value, Oid type)
{
	const text *string;

	switch (type)
	{
		case INT2OID:
			return integer_term(DatumGetInt16(value));
		case INT4OID:
			return integer_term(DatumGetInt32(value));
		case INT8OID:
			return integer_term(DatumGetInt64(value));
		case UUIDOID:
			return (Term){DatumGetPointer(value), UUID_LEN};
		case TEXTOID:
			string = DatumGetTextPP(value);
			return (Term){VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)};
		default:
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("a tornado index cannot hold this operator class's type"));
	}
}

static float
round_down(double value)
{
	float rounded;

	if (value < -FLT_MAX)
		return -INFINITY;
	rounded = (float) Min(value, FLT_MAX);
	return rounded > value ? -kd_next_float(-rounded) : rounded;
}

static void
extend_by_bounds(KdBox *box, Datum value, GeoFrame frame)
{
	Rect rects[GEO_MAX_RECTS];
	int count = geo_bounds(value, frame, 0, rects);

	for (int i = 0; i < count; i++)
	{
		Rect rect = rects[i];

		if (frame != GEO_PLANAR)
			rect = (Rect){Max(rect.xmin, -180), Max(rect.ymin, -90), Min(rect.xmax, 180),
						  Min(rect.ymax, 90)};
		kd_box_extend(box, &(KdBox){round_down(rect.xmin), round_down(rect.ymin),
									-round_down(-rect.xmax), -round_down(-rect.ymax)});
	}
}

/*
 * A box that bounds a location with straight edges, and with great circles if it is on the globe.
 */
KdBox
kd_box_of_value(Datum value, bool geography)
{
	KdBox box = KD_EMPTY_BOX;
	double x;
	double y;

	if (geo_point(value, &x, &y) && fabs(x) < FLT_MAX && fabs(y) < FLT_MAX)
	{
		box = kd_box_of_point((KdPoint){round_down(x), round_down(y)});
		if ((x <= 180 && y <= 90) || !kd_box_is_on_globe(&box))
			return box;
		box = KD_EMPTY_BOX; /* off the globe by less than a float can tell */
	}

	extend_by_bounds(&box, value, GEO_PLANAR);
	if (!kd_box_is_empty(&box) && kd_box_is_on_globe(&box))
	{
		extend_by_bounds(&box, value, GEO_SPHERE);
		if (geography)
			extend_by_bounds(&box, value, GEO_SPHERE_BOX);
	}
	return box;
}

int64
kd_stored_time(int64 timestamp)
{
	return Max(timestamp, KD_TIME_FIRST);
}

static void
add_keys(KdFormedRow *formed, TermList terms, int text_column)
{
	Size size = (formed->nkeys + (Size) terms.count) * sizeof(uint64);
	uint64 *keys;

	formed->keys = formed->keys == NULL ? palloc_extended(size, MCXT_ALLOC_HUGE)
										: repalloc_huge(formed->keys, size);
	keys = formed->keys + formed->nkeys;
	formed->nkeys += terms.count;
	for (int i = 0; i < terms.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		keys[i] = term_key(&terms.terms[i], text_column);
	}
}

/* This leaves garbage in the current memory context. */
KdFormedRow
kd_form_row(const KdColumns *columns, const Datum *values, const bool *isnull, ItemPointer tid)
{
	KdFormedRow formed = {.row = {.box = KD_EMPTY_BOX, .time = KD_TIME_NULL, .tid = *tid}};

	if (columns->location >= 0 && !isnull[columns->location])
		formed.row.box = kd_box_of_value(values[columns->location], columns->geography);
	if (columns->time >= 0 && !isnull[columns->time])
		formed.row.time = kd_stored_time(DatumGetInt64(values[columns->time]));

	for (int i = 0; i < columns->ntexts; i++)
	{
		Datum value = values[columns->texts[i]];
		Term whole;
		TermList terms = {&whole, 1};

		if (isnull[columns->texts[i]])
			continue;
		if (OidIsValid(columns->whole_types[i]))
			whole = kd_whole_term(value, columns->whole_types[i]);
		else
			terms = text_document_terms(columns->kinds[i], value);
		if (terms.count > 0)
			add_keys(&formed, terms, i);
	}
	return formed;
}
