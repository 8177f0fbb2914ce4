/*
 * tables.h
 *	  The columns of the tables in the scripts of sql/, from 0.
 */
#ifndef TORNADO_MEANING_TABLES_H
#define TORNADO_MEANING_TABLES_H

#include "access/stratnum.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "text/term.h"

enum
{
	MODEL_NAME,
	MODEL_ID,
	MODEL_LEXICON,
	MODEL_KIND,
	MODEL_WORDS,
	MODEL_COLUMNS
};

enum
{
	VECTOR_LEXICON,
	VECTOR_SQUARE,
	VECTOR_WEIGHT,
	VECTOR_FORMAT,
	VECTOR_INFLECTED,
	VECTOR_WORD,
	VECTOR_BYTES,
	VECTOR_COLUMNS
};

enum
{
	SCORE_MODEL,
	SCORE_CONCEPT,
	SCORE_WORD,
	SCORE_VALUE,
	SCORE_COLUMNS
};

enum
{
	PAST_CHANGE,
	PAST_NAME,
	PAST_MODEL,
	PAST_LEXICON,
	PAST_DROPPED,
	PAST_CONCEPT,
	PAST_WORD,
	PAST_SCORE,
	PAST_COLUMNS
};

/* Words are stored as bytea, in UTF-8, since the database's encoding may lack their letters. */
static inline Datum
word_to_datum(const Term *word)
{
	bytea *value = palloc(VARHDRSZ + word->length);

	SET_VARSIZE(value, VARHDRSZ + word->length);
	memcpy(VARDATA(value), word->bytes, word->length);
	return PointerGetDatum(value);
}

static inline Term
word_from_datum(Datum datum)
{
	const bytea *value = DatumGetByteaPP(datum);

	return term_make(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

static inline void
where_id(CatalogScan *scan, int column, int64 id)
{
	catalog_where(scan, column, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
}

static inline void
where_word(CatalogScan *scan, int column, const Term *word)
{
	catalog_where(scan, column, BTEqualStrategyNumber, F_BYTEAEQ, word_to_datum(word));
}

static inline void
where_name(CatalogScan *scan, int column, const text *name)
{
	catalog_where(scan, column, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
}

#endif
