/*
 * trigrams.c
 *	  The terms of a text for pg_trgm's similarities and for LIKE.
 *
 * A similarity counts pg_trgm's trigrams, which depend on the database's locale, so pg_trgm is
 * asked for them.  They will not do for LIKE: ILIKE may fold case by another collation, and the
 * lower case of a word's part is not always a part of the word's lower case.  So LIKE has "plain"
 * trigrams, of the text with every character replaced by one that no collation's lower() changes.
 *
 * A document offers both sorts.  They are spelled alike, so that they mostly coincide.  For ASCII
 * they do so entirely, but in Turkish, and pg_trgm need not be asked.
 */
#include "postgres.h"

#include <math.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/pg_crc.h"

#include "base/compat.h"
#include "text/encoding.h"
#include "text/terms.h"

#define TRIGRAM 3

/* Covers a similarity's rounding to float4, and a setting's to six digits. */
#define THRESHOLD_SLACK 1e-5

/* A text of more bytes than this is taken in pieces, and its trigrams only once each. */
#define PIECE_SIZE (256 * 1024)

/* What plain_character() returns for a character to be passed over. */
#define IGNORED 0

/* pg_trgm's function that lists a text's trigrams.  Its library stays when it is dropped. */
static PGFunction
pg_trgm_extractor(void)
{
	static PGFunction extractor;

	if (extractor == NULL)
		extractor = (PGFunction) load_external_function("$libdir/pg_trgm", "gin_extract_value_trgm",
														true, NULL);
	return extractor;
}

/* The value of one of pg_trgm's thresholds. */
double
trigram_setting(const char *name)
{
	(void) pg_trgm_extractor(); /* loading the library defines its settings */
	return strtod(GetConfigOption(name, false, false), NULL);
}

/* Append the distinct trigrams that pg_trgm finds in a text. */
static void
append_pg_trgm_trigrams(StringInfo trigrams, text *value)
{
	int32 count = 0;
	Datum *keys = (Datum *) DatumGetPointer(
		DirectFunctionCall2(pg_trgm_extractor(), PointerGetDatum(value), PointerGetDatum(&count)));

	for (int i = 0; i < count; i++)
	{
		uint32 key = DatumGetUInt32(keys[i]);
		char trigram[TRIGRAM] = {(char) (key >> 16), (char) (key >> 8), (char) key};

		appendBinaryStringInfo(trigrams, trigram, TRIGRAM);
	}
}

/* A character that stands for all cases of this one, a space if it parts words, or IGNORED. */
static inline UChar32
plain_character(UChar32 code)
{
	if (code < 0x80)
	{
		if ((code | 0x20) >= 'a' && (code | 0x20) <= 'z')
			return code | 0x20;
		return code >= '0' && code <= '9' ? code : ' ';
	}

	/* SQL_ASCII is matched a byte at a time, so a pattern may hold part of a character. */
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return IGNORED;

	/* Lower case adds, drops or splits off the marks on an i in Turkish and Lithuanian. */
	code = u_foldCase(u_tolower(code), U_FOLD_CASE_DEFAULT);
	if (code == 0x0300 || code == 0x0301 || code == 0x0303 || code == 0x0307)
		return IGNORED;
	if (code == 0x00EC || code == 0x00ED || code == 0x0129 || code == 0x0131)
		return 'i';
	return u_isalnum(code) ? code : ' ';
}

/* Append a trigram in pg_trgm's spelling: three bytes as they are, more as part of their CRC. */
static inline void
append_trigram(StringInfo trigrams, UChar32 a, UChar32 b, UChar32 c)
{
	char bytes[TRIGRAM * U8_MAX_LENGTH];
	int length = 0;

	U8_APPEND_UNSAFE(bytes, length, a);
	U8_APPEND_UNSAFE(bytes, length, b);
	U8_APPEND_UNSAFE(bytes, length, c);
	if (length > TRIGRAM)
	{
		pg_crc32 crc;

		INIT_LEGACY_CRC32(crc);
		COMP_LEGACY_CRC32(crc, bytes, length);
		FIN_LEGACY_CRC32(crc);
		memcpy(bytes, &crc, TRIGRAM);
	}
	if (trigrams->maxlen - trigrams->len <= TRIGRAM)
		enlargeStringInfo(trigrams, TRIGRAM);
	memcpy(trigrams->data + trigrams->len, bytes, TRIGRAM);
	trigrams->len += TRIGRAM;
}

/*
 * Append the plain trigrams of a piece of text, which may be known to begin or to end the whole.
 * As in pg_trgm, a word has two spaces before it and one after.
 */
static void
append_plain_trigrams(StringInfo trigrams, const char *bytes, int length, bool begins, bool ends)
{
	UChar32 a = begins ? ' ' : IGNORED;
	UChar32 b = a;

	bytes = encoding_to_utf8(bytes, &length);
	for (int at = 0; at < length || ends;)
	{
		UChar32 c = ' ';

		CHECK_FOR_INTERRUPTS();
		if (at < length)
			U8_NEXT_OR_FFFD(bytes, at, length, c);
		else
			ends = false;
		c = plain_character(c);
		if (c == IGNORED)
			continue;
		if (a != IGNORED && (b != ' ' || c != ' '))
			append_trigram(trigrams, a, b, c);
		a = c == ' ' ? ' ' : b;
		b = c;
	}
}

/*
 * Like append_plain_trigrams(), for a whole text in ASCII.  No branch depends on the text: a
 * trigram is always written, and kept unless it lies between words.
 */
static void
append_ascii_trigrams(StringInfo trigrams, const char *bytes, int length)
{
	static char plain[0x80];
	char a = ' ';
	char b = ' ';
	char *to;

	for (int code = plain[0] ? 0x80 : 0; code < 0x80; code++)
		plain[code] = (char) plain_character(code);
	enlargeStringInfo(trigrams, (length + 1) * TRIGRAM);
	to = trigrams->data + trigrams->len;
	for (int at = 0; at <= length; at++)
	{
		char c = plain[at < length ? (uint8) bytes[at] : ' '];

		to[0] = a;
		to[1] = b;
		to[2] = c;
		to += (Size) TRIGRAM * ((b != ' ') | (c != ' '));
		a = (char) (c == ' ' ? c : b);
		b = c;
	}
	trigrams->len = (int) (to - trigrams->data);
}

static TermList
trigram_terms(const StringInfoData *trigrams)
{
	TermList list = {terms_allocate(trigrams->len / TRIGRAM), trigrams->len / TRIGRAM};

	for (int i = 0; i < list.count; i++)
		list.terms[i] = term_make(trigrams->data + (Size) i * TRIGRAM, TRIGRAM);
	return list;
}

static bool
is_ascii(const char *bytes, int length)
{
	uint64 seen = 0;

	for (; length > TERM_CHUNK; length -= TERM_CHUNK, bytes += TERM_CHUNK)
		seen |= term_chunk(bytes);
	return ((seen | term_last_chunk(bytes, length)) & UINT64CONST(0x8080808080808080)) == 0;
}

/* Are pg_trgm's trigrams of this text sure to be its plain ones? */
static bool
plain_trigrams_suffice(const char *bytes, int length)
{
	static bool asked;
	static bool dotless_i;

	if (!asked)
	{
		StringInfoData trigrams;

		/* "  i" and " i " alone, unless the two letters differ in lower case */
		initStringInfo(&trigrams);
		append_pg_trgm_trigrams(&trigrams, cstring_to_text("i I"));
		dotless_i = trigrams.len != 2 * TRIGRAM;
		asked = true;
	}
	return is_ascii(bytes, length) && !(dotless_i && memchr(bytes, 'I', length) != NULL);
}

/* Append both sorts.  They may repeat. */
static void
append_all_trigrams(StringInfo trigrams, const char *bytes, int length)
{
	append_plain_trigrams(trigrams, bytes, length, true, true);
	if (!plain_trigrams_suffice(bytes, length))
		append_pg_trgm_trigrams(trigrams, cstring_to_text_with_len(bytes, length));
}

/* No trigram spans two words, so a piece may end wherever ASCII parts those. */
static int
piece_length(const char *bytes, int length)
{
	int end = Min(length, PIECE_SIZE);

	while (end < length && (IS_HIGHBIT_SET(bytes[end]) || plain_character(bytes[end]) != ' '))
		end++;
	return end;
}

/* A term takes 24 bytes, so one for each byte of a long text would be a great deal. */
static void
append_distinct_trigrams(StringInfo distinct, const char *bytes, int length)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado trigrams", ALLOCSET_DEFAULT_SIZES);
	uint8 *seen = palloc0((1 << (TRIGRAM * BITS_PER_BYTE)) / BITS_PER_BYTE);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int at = 0, size; at < length; at += size)
	{
		StringInfoData piece;

		size = piece_length(bytes + at, length - at);
		initStringInfo(&piece);
		append_all_trigrams(&piece, bytes + at, size);
		for (int i = 0; i < piece.len; i += TRIGRAM)
		{
			uint32 bit = (uint32) term_last_chunk(piece.data + i, TRIGRAM);

			if (!(seen[bit / BITS_PER_BYTE] & 1 << bit % BITS_PER_BYTE))
				appendBinaryStringInfo(distinct, piece.data + i, TRIGRAM);
			seen[bit / BITS_PER_BYTE] |= 1 << bit % BITS_PER_BYTE;
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	pfree(seen);
}

TermList
trigrams_of_text(text *document)
{
	int length = (int) VARSIZE_ANY_EXHDR(document);
	StringInfoData trigrams;

	initStringInfo(&trigrams);
	if (length <= PIECE_SIZE)
		append_all_trigrams(&trigrams, VARDATA_ANY(document), length);
	else
		append_distinct_trigrams(&trigrams, VARDATA_ANY(document), length);
	return trigram_terms(&trigrams);
}

/*
 * Append just those that pg_trgm finds in a text of a few MB at most, three bytes each, repeats
 * too.
 */
void
trigrams_for_similarity(StringInfo trigrams, text *document)
{
	const char *bytes = VARDATA_ANY(document);
	int length = (int) VARSIZE_ANY_EXHDR(document);

	if (plain_trigrams_suffice(bytes, length))
		append_ascii_trigrams(trigrams, bytes, length);
	else
		append_pg_trgm_trigrams(trigrams, document);
}

/* The trigrams of the pieces between a pattern's wildcards. */
TermList
trigrams_of_like_pattern(text *pattern)
{
	const char *bytes = VARDATA_ANY(pattern);
	int length = (int) VARSIZE_ANY_EXHDR(pattern);
	StringInfoData trigrams;
	StringInfoData piece;
	bool begins = true;

	initStringInfo(&trigrams);
	initStringInfo(&piece);

	/* In a server's encoding, no part of a longer character looks like ASCII. */
	for (int at = 0; at < length; at++)
	{
		if (bytes[at] == '\\' && at + 1 < length)
			appendStringInfoChar(&piece, bytes[++at]);
		else if (bytes[at] != '%' && bytes[at] != '_' && bytes[at] != '\\')
			appendStringInfoChar(&piece, bytes[at]);
		else
		{
			if (piece.len > 0)
				append_plain_trigrams(&trigrams, piece.data, piece.len, begins, false);
			resetStringInfo(&piece);
			begins = false;
		}
	}
	append_plain_trigrams(&trigrams, piece.data, piece.len, begins, true);
	return trigram_terms(&trigrams);
}

/* Order trigrams by how common they are likely to be: the fewer letters, the earlier. */
static int
compare_commonness(const void *a, const void *b)
{
	const char *x = a;
	const char *y = b;
	int spaces = 0;

	for (int i = 0; i < TRIGRAM; i++)
		spaces += (y[i] == ' ') - (x[i] == ' ');
	return spaces != 0 ? spaces : memcmp(x, y, TRIGRAM);
}

/*
 * No similarity is more than the share of the pattern's trigrams that the document has.  If it may
 * lack m of them, and they are dealt into m + 1 groups, it has some group whole.  The commonest are
 * dealt first, so that they are the last to make a group alone.
 */
TermClauses
trigram_similarity_clauses(text *pattern, double threshold, bool exclusive)
{
	StringInfoData trigrams;
	TermClauses result;
	TermList all;
	Term *room;
	double needed;

	if (threshold < 0 || (threshold == 0 && !exclusive))
		return terms_all(NO_TERMS);
	if (isnan(threshold))
		return NO_CLAUSES; /* SQL sorts it above every number */

	initStringInfo(&trigrams);
	append_pg_trgm_trigrams(&trigrams, pattern);
	qsort(trigrams.data, trigrams.len / TRIGRAM, TRIGRAM, compare_commonness);
	all = trigram_terms(&trigrams);
	needed = fmax(1, ceil(threshold * (1 - THRESHOLD_SLACK) * all.count));
	if (needed > all.count)
		return NO_CLAUSES;

	result.count = all.count - (int) needed + 1;
	result.clauses = palloc(result.count * sizeof(TermList));
	room = terms_allocate(all.count);
	for (int group = 0; group < result.count; group++)
	{
		TermList clause = {room, 0};

		for (int i = group; i < all.count; i += result.count)
			clause.terms[clause.count++] = all.terms[i];
		result.clauses[group] = clause;
		room += clause.count;
	}
	return result;
}
