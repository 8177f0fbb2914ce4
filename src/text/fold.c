/*
 * fold.c
 *	  The Unicode half of the tokeniser.
 *
 * Text is put in NFKC, case-folded, and put in NFKC again, since folding can take a character
 * apart.  That is done a segment at a time: a character and those after it that may combine with
 * it.  ICU is slow at that, so its answers are remembered.  Nearly every segment is one character
 * that becomes one character, and runs of those have a loop of their own.  Most others are a letter
 * with a mark or two, as in Thai and the Indic scripts, and are found in a small cache.
 *
 * Invisible marks, such as the variation selector after an emoji, are left out first, as in
 * Unicode's NFKC_Casefold.  They would else become part of the next word.
 */
#include "postgres.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "miscadmin.h"

#include "text/fold.h"
#include "text/term.h"

/*
 * Putting marks in order takes quadratic time, so a longer segment is cut.  Unicode's stream-safe
 * format allows 30 marks on a character.
 */
#define MAX_SEGMENT 64

/* In UTF-16 units: NFKC makes at most 18 of a character, and folding at most 3 of each. */
#define MAX_FOLDED_SEGMENT (MAX_SEGMENT * 18 * 3)

/* The most bytes that a folded character takes: itself and a space on either side. */
#define MAX_SPELLING (U8_MAX_LENGTH + 2)

/* Characters are remembered up to the end of the emoji. */
#define REMEMBERED 0x20000

/* A run of simple characters is at most so many bytes, for which room is made beforehand. */
#define MAX_RUN 1024

/* Segments are cached if their characters fit in a key together. */
#define CODE_BITS 21
#define MAX_CACHED_SEGMENT (64 / CODE_BITS)
#define CACHED_SEGMENTS 2048

typedef enum CharacterKind
{
	CHARACTER_UNKNOWN,	 /* ICU has yet to be asked */
	CHARACTER_SIMPLE,	 /* starts a segment, and alone becomes one character */
	CHARACTER_EXPANDING, /* starts a segment, and becomes several */
	CHARACTER_COMBINING, /* belongs to the segment before it */
	CHARACTER_IGNORED
} CharacterKind;

typedef struct Character
{
	char spelling[MAX_SPELLING]; /* what a simple one becomes */
	uint8 length;				 /* of the spelling */
	uint8 kind;					 /* a CharacterKind */
} Character;

typedef struct CachedSegment
{
	uint64 key; /* 0 if the entry is unused */
	char spelling[23];
	uint8 length;
} CachedSegment;

/* Only the pages for the scripts in use are ever touched. */
static Character characters[REMEMBERED];

static CachedSegment segments[CACHED_SEGMENTS];

static void
check_icu(UErrorCode status)
{
	if (U_FAILURE(status))
		elog(ERROR, "could not normalize text: %s", u_errorName(status));
}

static const UNormalizer2 *
nfkc(void)
{
	UErrorCode status = U_ZERO_ERROR;
	const UNormalizer2 *normalizer = unorm2_getNFKCInstance(&status);

	check_icu(status);
	return normalizer;
}

/* Normalise and fold a segment into room for MAX_FOLDED_SEGMENT units; return how many it took. */
static int
fold_segment(const UChar32 *segment, int count, UChar *folded)
{
	UChar scratch[MAX_FOLDED_SEGMENT];
	const UNormalizer2 *normalizer = nfkc();
	UErrorCode status = U_ZERO_ERROR;
	int length = 0;

	for (int i = 0; i < count; i++)
		U16_APPEND_UNSAFE(scratch, length, segment[i]);
	length = unorm2_normalize(normalizer, scratch, length, folded, MAX_FOLDED_SEGMENT, &status);
	length =
		u_strFoldCase(scratch, MAX_FOLDED_SEGMENT, folded, length, U_FOLD_CASE_DEFAULT, &status);
	length = unorm2_normalize(normalizer, scratch, length, folded, MAX_FOLDED_SEGMENT, &status);
	check_icu(status);
	return length;
}

/* Write a folded character as part of a word, as a word, or as a space; return the length. */
static int
spell(UChar32 code, char *out)
{
	UErrorCode status = U_ZERO_ERROR;
	UScriptCode script = uscript_getScript(code, &status);
	bool alone = script == USCRIPT_HAN || script == USCRIPT_HIRAGANA;
	bool in_word = (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) != 0;
	int length = 0;

	if (alone || !in_word)
		out[length++] = ' ';
	if (alone || in_word)
		U8_APPEND_UNSAFE(out, length, code);
	if (alone)
		out[length++] = ' ';
	return length;
}

/* Ask ICU about a character. */
static pg_noinline Character
describe(UChar32 code)
{
	Character character = {.kind = CHARACTER_SIMPLE};
	UChar folded[MAX_FOLDED_SEGMENT];
	int length;
	int at = 0;
	UChar32 first;

	if ((U_GET_GC_MASK(code) & U_GC_M_MASK) != 0 &&
		u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT))
		return (Character){.kind = CHARACTER_IGNORED};
	if (!unorm2_hasBoundaryBefore(nfkc(), code))
		return (Character){.kind = CHARACTER_COMBINING};
	length = fold_segment(&code, 1, folded);
	U16_NEXT_UNSAFE(folded, at, first);
	if (at < length)
		return (Character){.kind = CHARACTER_EXPANDING};
	character.length = (uint8) spell(first, character.spelling);
	return character;
}

static inline CharacterKind
kind_of(UChar32 code)
{
	if (unlikely(code >= REMEMBERED))
		return describe(code).kind;
	if (unlikely(characters[code].kind == CHARACTER_UNKNOWN))
		characters[code] = describe(code);
	return characters[code].kind;
}

/* Read the segment at *at, and step over it; return how many characters it has. */
static int
read_segment(const char *bytes, int *at, int length, UChar32 *segment)
{
	int count = 0;

	for (int next = *at; next < length && count < MAX_SEGMENT; *at = next)
	{
		UChar32 code;
		CharacterKind kind;

		U8_NEXT_OR_FFFD(bytes, next, length, code);
		kind = kind_of(code);
		if (kind == CHARACTER_IGNORED)
			continue;
		if (count > 0 && kind != CHARACTER_COMBINING)
			break;
		segment[count++] = code;
	}
	return count;
}

/* Append a segment as ICU folds it. */
static pg_noinline void
append_from_icu(StringInfo out, const UChar32 *segment, int count)
{
	UChar folded[MAX_FOLDED_SEGMENT];
	int length = fold_segment(segment, count, folded);

	enlargeStringInfo(out, length * MAX_SPELLING);
	for (int at = 0; at < length;)
	{
		UChar32 code;

		U16_NEXT_UNSAFE(folded, at, code);
		out->len += spell(code, out->data + out->len);
	}
}

/* Append a segment, from the cache if it is there. */
static void
append_segment(StringInfo out, const UChar32 *segment, int count)
{
	int start = out->len;
	uint64 key = 0;
	CachedSegment *cached;

	if (count > MAX_CACHED_SEGMENT)
	{
		append_from_icu(out, segment, count);
		return;
	}
	for (int i = 0; i < count; i++)
		key = key << CODE_BITS | (segment[i] + 1);
	cached = &segments[term_stir(0, key) % CACHED_SEGMENTS];
	if (cached->key == key)
	{
		appendBinaryStringInfo(out, cached->spelling, cached->length);
		return;
	}
	append_from_icu(out, segment, count);
	if (out->len - start <= (int) sizeof(cached->spelling))
	{
		*cached = (CachedSegment){.key = key, .length = (uint8) (out->len - start)};
		memcpy(cached->spelling, out->data + start, cached->length);
	}
}

/*
 * Append a run of characters that are known to be simple, and return where the next segment starts.
 * Unless the text ends with the run, its last character is taken back, since a mark may follow.
 * All of ASCII is simple, and is left for the caller to fold.
 */
static int
append_run(StringInfo out, const char *bytes, int at, int length)
{
	int end = at + Min(length - at, MAX_RUN);
	int last_at = at;
	char *to;
	char *last_to;

	/* Whatever changes in length has two bytes or more. */
	enlargeStringInfo(out, (end - at) / 2 * MAX_SPELLING + (int) sizeof(Character));
	to = last_to = out->data + out->len;
	while (at < end)
	{
		int next = at;
		const Character *character;
		UChar32 code;

		if (U8_IS_SINGLE(bytes[at]))
		{
			last_at = at;
			last_to = to;
			*to++ = bytes[at++];
			continue;
		}
		U8_NEXT(bytes, next, end, code);
		if (unlikely((uint32) code >= REMEMBERED || characters[code].kind != CHARACTER_SIMPLE))
			break;
		character = &characters[code];
		last_at = at;
		last_to = to;
		memcpy(to, character, sizeof(Character));
		to += character->length;
		at = next;
	}
	out->len = (int) ((at == length ? to : last_to) - out->data);
	return at == length ? at : last_at;
}

void
fold_beyond_ascii(StringInfo out, const char *bytes, int length)
{
	for (int at = 0; at < length;)
	{
		UChar32 segment[MAX_SEGMENT];
		int count;

		CHECK_FOR_INTERRUPTS();
		at = append_run(out, bytes, at, length);
		count = read_segment(bytes, &at, length, segment);
		if (count > 0)
			append_segment(out, segment, count);
	}
	out->data[out->len] = '\0';
}

void
fold_words(StringInfo out, const char *bytes, int length)
{
	int start = out->len;

	fold_beyond_ascii(out, bytes, length);
	for (char *at = out->data + start; at < out->data + out->len; at++)
		if (U8_IS_SINGLE(*at))
			*at = u_isalnum(*at) ? (char) pg_ascii_tolower(*at) : ' ';
}
