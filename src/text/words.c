/*
 * words.c
 *	  The tokeniser.
 *
 * A copy of the text is put in lower case eight bytes at a time, which also yields a bit for each
 * byte where a word begins or ends.  That is all that ASCII needs.  Other text goes through fold.c
 * first, after which every byte outside ASCII belongs to a word.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "base/compat.h"
#include "text/encoding.h"
#include "text/fold.h"
#include "text/terms.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))
#define HIGH_BITS EACH_BYTE(0x80)

/* A block has as many bytes as an integer has bits. */
#define BLOCK 64

typedef struct MarkedText
{
	char *bytes;   /* in lower case; a chunk may be read at any of them */
	uint64 *edges; /* a bit for each word's first byte, and for the byte after its last */
	int nblocks;
	int nwords;
	bool ascii;
} MarkedText;

/* The high bit of each byte that lies in the range.  No high bit may be set in the chunk. */
static inline uint64
bytes_between(uint64 chunk, uint8 low, uint8 high)
{
	return (chunk + EACH_BYTE(0x80 - low)) & ~(chunk + EACH_BYTE(0x7F - high)) & HIGH_BITS;
}

/* Write a chunk in lower case, and return a bit for each of its bytes that belongs to a word. */
static inline uint64
lower_chunk(uint64 chunk, char *out)
{
	uint64 low = chunk & ~HIGH_BITS;
	uint64 letters = bytes_between(low | EACH_BYTE(0x20), 'a', 'z') & ~chunk;
	uint64 in_word = letters | bytes_between(low, '0', '9') | (chunk & HIGH_BITS);

	chunk |= letters >> 2;
#ifdef WORDS_BIGENDIAN
	chunk = pg_bswap64(chunk);
#endif
	memcpy(out, &chunk, sizeof(chunk));
	return in_word * UINT64CONST(0x0002040810204081) >> 56;
}

/* Copy a text and find the edges of its words. */
static inline MarkedText
mark_words(const char *bytes, int length)
{
	MarkedText marked = {.nblocks = length / BLOCK + 1};
	uint64 seen = 0;
	uint64 carry = 0;
	int at = 0;

	marked.edges = MemoryContextAllocHuge(CurrentMemoryContext,
										  marked.nblocks * sizeof(uint64) + length + TERM_CHUNK);
	marked.bytes = (char *) (marked.edges + marked.nblocks);
	for (int block = 0; block < marked.nblocks; block++)
	{
		uint64 in_word = 0;

		for (int bit = 0; bit < BLOCK && at < length; bit += TERM_CHUNK, at += TERM_CHUNK)
		{
			uint64 chunk = length - at >= TERM_CHUNK ? term_chunk(bytes + at)
													 : term_last_chunk(bytes + at, length - at);

			seen |= chunk;
			in_word |= lower_chunk(chunk, marked.bytes + at) << bit;
		}
		marked.edges[block] = in_word ^ (in_word << 1 | carry);
		marked.nwords += pg_popcount64(marked.edges[block] & in_word);
		carry = in_word >> (BLOCK - 1);
	}
	marked.ascii = (seen & HIGH_BITS) == 0;
	return marked;
}

/* The term for a word of a marked text. */
static inline Term
word_term(const char *bytes, uint32 length)
{
	uint64 chunk;

	if (length > TERM_CHUNK)
		return term_make(bytes, length);
	chunk = term_chunk(bytes) & PG_UINT64_MAX >> 8 * (TERM_CHUNK - length);
	return (Term){.bytes = bytes, .length = length, .hash = (uint32) term_stir(length, chunk)};
}

/* The position of the next edge, which must exist. */
static inline int
next_edge(const MarkedText *marked, int *block, uint64 *edges)
{
	int position;

	while (*edges == 0)
		*edges = marked->edges[++*block];
	position = *block * BLOCK + pg_rightmost_one_pos64(*edges);
	*edges &= *edges - 1;
	return position;
}

/* The words of a text in the database's encoding, in order, repeats included. */
TermList
words_of_text(const char *bytes, int length)
{
	MarkedText marked = mark_words(bytes, length);
	TermList words;
	uint64 edges;
	int block = 0;

	if (!marked.ascii)
	{
		StringInfoData folded;

		pfree(marked.edges);
		bytes = encoding_to_utf8(bytes, &length);
		initStringInfo(&folded);
		fold_words(&folded, bytes, length);
		marked = mark_words(folded.data, folded.len);
		pfree(folded.data);
	}

	words = (TermList){terms_allocate(marked.nwords), marked.nwords};
	edges = marked.edges[0];
	for (int i = 0; i < words.count; i++)
	{
		int start = next_edge(&marked, &block, &edges);
		int end = next_edge(&marked, &block, &edges);

		words.terms[i] = word_term(marked.bytes + start, end - start);
	}
	return words;
}

/* The words of all the keywords in an array of text; false if one of those is NULL. */
bool
words_of_keywords(ArrayType *keywords, TermList *words)
{
	int count = ArrayGetNItems(ARR_NDIM(keywords), ARR_DIMS(keywords));
	const char *keyword = ARR_DATA_PTR(keywords);
	char *joined;
	int length = 0;

	if (array_contains_nulls(keywords))
		return false;

	/* Each keyword's header leaves room for a space. */
	joined = palloc(ARR_SIZE(keywords));
	for (int i = 0; i < count; i++)
	{
		memcpy(joined + length, VARDATA_ANY(keyword), VARSIZE_ANY_EXHDR(keyword));
		length += (int) VARSIZE_ANY_EXHDR(keyword);
		joined[length++] = ' ';
		keyword += INTALIGN(VARSIZE_ANY(keyword));
	}
	*words = words_of_text(joined, length);
	pfree(joined);
	return true;
}
