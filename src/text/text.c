/*
 * text.c
 *	  From documents and patterns to terms.
 */
#include "postgres.h"

#include "fmgr.h"

#include "base/compat.h"
#include "text/terms.h"

TermList
text_document_terms(TermKind kind, Datum document)
{
	text *value;

	if (kind == TERMS_LEXEMES)
		return lexemes_of_vector(DatumGetTSVector(document), true);

	value = (text *) DatumGetPointer(document);
	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		value = DatumGetTextPP(document);
	if (kind == TERMS_TRIGRAMS)
		return trigrams_of_text(value);
	return words_of_text(VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
}

TermClauses
text_pattern_clauses(const TextCall *call, Datum pattern, double threshold)
{
	TermList words;

	switch (call->test)
	{
		case TEXT_CONTAINS:
		case TEXT_OVERLAPS:
			if (!words_of_keywords(DatumGetArrayTypeP(pattern), &words))
				return NO_CLAUSES;
			return call->test == TEXT_CONTAINS ? terms_all(words) : terms_any(words);
		case TEXT_SHARES_LEXEME:
			return terms_any(lexemes_of_vector(DatumGetTSVector(pattern), false));
		case TEXT_TSQUERY:
			return lexeme_query_clauses((TSQuery) PG_DETOAST_DATUM(pattern));
		case TEXT_LIKE:
			return terms_all(trigrams_of_like_pattern(DatumGetTextPP(pattern)));
		case TEXT_SIMILAR:
		case TEXT_WORD_SIMILAR:
			if (call->setting != NULL)
				threshold = trigram_setting(call->setting);
			return trigram_similarity_clauses(DatumGetTextPP(pattern), threshold, call->exclusive);
		case TEXT_RELATED:
			break;
	}
	elog(ERROR, "unrecognized text test: %d", (int) call->test);
}
