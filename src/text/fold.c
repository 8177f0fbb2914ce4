/*
 * fold.c
 *	  The Unicode half of the tokeniser.
 *
 * Text is put in NFKC, case-folded, and put in NFKC again, since folding can take a character
 * apart.  That is done a segment at a time: a character and those after it that may combine with
 * it.  Nearly every segment is one character that becomes one character, which is remembered.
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

typedef struct Character
{
	char spelling[MAX_SPELLING]; /* what a segment of it alone becomes */
	uint8 length;				 /* of the spelling; 0 if it becomes several characters */
	bool known : 1;
	bool starts_segment : 1;
	bool ignored : 1;
} Character;

/* Only the pages for the scripts in use are ever touched. */
static Character characters[REMEMBERED];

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
	Character character = {.known = true};
	UChar folded[MAX_FOLDED_SEGMENT];
	int length = fold_segment(&code, 1, folded);
	int at = 0;
	UChar32 first;

	character.starts_segment = unorm2_hasBoundaryBefore(nfkc(), code) != 0;
	character.ignored = (U_GET_GC_MASK(code) & U_GC_M_MASK) != 0 &&
						u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT);
	U16_NEXT_UNSAFE(folded, at, first);
	if (at == length)
		character.length = (uint8) spell(first, character.spelling);
	return character;
}

/* Read the character at *at, and step over it. */
static inline Character
read_character(const char *bytes, int *at, int length, UChar32 *code)
{
	U8_NEXT_OR_FFFD(bytes, *at, length, *code);
	if (unlikely(*code >= REMEMBERED))
		return describe(*code);
	if (unlikely(!characters[*code].known))
		characters[*code] = describe(*code);
	return characters[*code];
}

/* Append a segment that is not remembered. */
static pg_noinline void
append_segment(StringInfo out, const UChar32 *segment, int count)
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

/* Append a segment, given what is known of its first character. */
static inline void
append_folded(StringInfo out, const UChar32 *segment, int count, Character first)
{
	CHECK_FOR_INTERRUPTS();
	if (count > 1 || first.length == 0)
	{
		append_segment(out, segment, count);
		return;
	}
	if (out->maxlen - out->len <= MAX_SPELLING)
		enlargeStringInfo(out, MAX_SPELLING);
	memcpy(out->data + out->len, first.spelling, MAX_SPELLING);
	out->len += first.length;
}

void
fold_words(StringInfo out, const char *bytes, int length)
{
	UChar32 segment[MAX_SEGMENT];
	Character first = {0};
	int count = 0;

	for (int at = 0; at < length;)
	{
		UChar32 code;
		Character character = read_character(bytes, &at, length, &code);

		if (character.ignored)
			continue;
		if (count > 0 && (character.starts_segment || count == MAX_SEGMENT))
		{
			append_folded(out, segment, count, first);
			count = 0;
		}
		if (count == 0)
			first = character;
		segment[count++] = code;
	}
	if (count > 0)
		append_folded(out, segment, count, first);
	out->data[out->len] = '\0';
}
