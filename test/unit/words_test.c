/*
 * words_test.c
 *	  The tokeniser, against ICU called on the whole text with nothing remembered.
 *
 * Indexes store words, so these must stay as they are however the tokeniser is sped up.
 */
#include "postgres.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "utils/memutils.h"

#include "text/encoding.h"
#include "text/terms.h"
#include "unit.h"

#define MAX_CHARACTERS 1500

/* In UTF-16 units: NFKC makes at most 18 of a character, and folding at most 3 of each. */
#define ROOM (MAX_CHARACTERS * 18 * 3)

/* The tokeniser cuts a segment of more characters than this, where ICU would not. */
#define MAX_SEGMENT 64

typedef struct Block
{
	UChar32 first;
	UChar32 last;
} Block;

static const Block blocks[] = {
	{0x0, 0x7F},		{'A', 'z'},			{' ', ' '},			{0xA0, 0x17F},	  /* Latin */
	{0x300, 0x36F},		{0x300, 0x308},		{0x370, 0x3FF},		{0x1F00, 0x1FFF}, /* Greek */
	{0x400, 0x45F},		{0x590, 0x6FF},		{0x900, 0x9FF},		{0xB80, 0xBFF},	  /* to Tamil */
	{0xE00, 0xE7F},		{0xF00, 0xFBF},		{0x1100, 0x11FF},	{0xAC00, 0xAC40}, /* to Hangul */
	{0x2000, 0x218F},	{0x3000, 0x33FF},	{0x4E00, 0x4EFF},	{0xF900, 0xFDFF}, /* to ligatures */
	{0xFE00, 0xFFFF},	{0x10400, 0x1044F}, {0x1D15E, 0x1D7FF}, {0x1F100, 0x1F6FF},
	{0x20000, 0x200FF}, {0x2F800, 0x2FA1F}, {0xE0000, 0xE01FF},
};

/* The database is in UTF-8 or SQL_ASCII.  This takes the place of encoding.c. */
const char *
encoding_to_utf8(const char *bytes, int *length)
{
	return bytes;
}

static int
normalise(const UChar *in, int length, UChar *out)
{
	UErrorCode status = U_ZERO_ERROR;

	length = unorm2_normalize(unorm2_getNFKCInstance(&status), in, length, out, ROOM, &status);
	Assert(U_SUCCESS(status));
	return length;
}

/* Without its invisible marks, in NFKC, folded, and in NFKC again; returns the length. */
static int
fold_plainly(const char *bytes, int length, UChar *folded)
{
	static UChar scratch[ROOM];
	UErrorCode status = U_ZERO_ERROR;
	int count = 0;

	for (int at = 0; at < length;)
	{
		UChar32 code;

		U8_NEXT_OR_FFFD(bytes, at, length, code);
		if ((U_GET_GC_MASK(code) & U_GC_M_MASK) == 0 ||
			!u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT))
			U16_APPEND_UNSAFE(scratch, count, code);
	}
	count = normalise(scratch, count, folded);
	count = u_strFoldCase(scratch, ROOM, folded, count, U_FOLD_CASE_DEFAULT, &status);
	return normalise(scratch, count, folded);
}

/* Take the word, if there is one, off the front of a list; false if it is not there. */
static bool
take_word(TermList *words, const char *bytes, int *length)
{
	Term word = term_make(bytes, *length);

	*length = 0;
	return word.length == 0 || (words->count-- > 0 && term_equal(words->terms++, &word));
}

static bool
words_are_right(const char *bytes, int length)
{
	static UChar folded[ROOM];
	static char word[ROOM * U8_MAX_LENGTH];
	int count = fold_plainly(bytes, length, folded);
	char *alone = memcpy(palloc(length), bytes, length); /* so that reading past it is caught */
	TermList words = words_of_text(alone, length);
	bool right = true;
	int size = 0;

	for (int at = 0; at < count;)
	{
		UErrorCode status = U_ZERO_ERROR;
		UChar32 code;
		UScriptCode script;
		bool is_word;
		bool in_word;

		U16_NEXT_UNSAFE(folded, at, code);
		script = uscript_getScript(code, &status);
		is_word = script == USCRIPT_HAN || script == USCRIPT_HIRAGANA;
		in_word = (U_GET_GC_MASK(code) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) != 0;
		if (is_word || !in_word)
			right &= take_word(&words, word, &size);
		if (is_word || in_word)
			U8_APPEND_UNSAFE(word, size, code);
		if (is_word)
			right &= take_word(&words, word, &size);
	}
	right &= take_word(&words, word, &size) && words.count == 0;
	MemoryContextReset(CurrentMemoryContext);
	return right;
}

/* Each comes twice, since the tokeniser takes another way once it knows a character. */
static void
check_every_character(void)
{
	int wrong = 0;

	for (UChar32 code = 0; code <= UCHAR_MAX_VALUE; code++)
	{
		char bytes[2 * U8_MAX_LENGTH + 2] = {'A'};
		int length = 1;

		if (u_charType(code) == U_UNASSIGNED || u_charType(code) == U_PRIVATE_USE_CHAR)
			continue;
		U8_APPEND_UNSAFE(bytes, length, code);
		bytes[length++] = 'e';
		U8_APPEND_UNSAFE(bytes, length, code);
		if (!words_are_right(bytes, length) && wrong++ == 0)
			diag("U+%04X is the first that is wrong", code);
	}
	ok(wrong == 0, "every character has its words");
}

/* Of a few blocks, so that characters meet those that they combine with; returns the length. */
static int
make_text(char *bytes, int count, double damage)
{
	const Block *chosen[3];
	int length = 0;

	for (size_t i = 0; i < lengthof(chosen); i++)
		chosen[i] = &blocks[random_int(0, lengthof(blocks) - 1)];
	for (int i = 0; i < count; i++)
	{
		const Block *block = chosen[random_int(0, random_int(0, lengthof(chosen) - 1))];
		UChar32 code = i % MAX_SEGMENT == 0 ? 'E' : random_int(block->first, block->last);
		int start = length;

		U8_APPEND_UNSAFE(bytes, length, code);
		if (code >= 0x80 && random_chance(damage))
			bytes[random_int(start, length - 1)] = (char) random_int(0, 255);
	}
	return length;
}

static void
check_texts(int texts, int longest, double damage)
{
	char bytes[MAX_CHARACTERS * U8_MAX_LENGTH];
	int wrong = 0;

	for (int i = 0; i < texts; i++)
		wrong += !words_are_right(bytes, make_text(bytes, random_int(0, longest), damage));
	ok(wrong == 0, "%d texts of up to %d characters, %g%% of them damaged", texts, longest,
	   100 * damage);
}

void
unit_main(void)
{
	CurrentMemoryContext = AllocSetContextCreate(TopMemoryContext, "text", ALLOCSET_DEFAULT_SIZES);
	check_texts(20000, 40, 0);
	check_every_character();
	check_texts(1000, MAX_CHARACTERS, 0);
	check_texts(10000, 40, 0.1);
	check_texts(300, MAX_CHARACTERS, 0.001);
}
