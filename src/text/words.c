/*
 * words.c
 *	  The tokeniser.
 *
 * A copy of the text is put in lower case sixteen bytes at a time, which also yields a bit for each
 * byte where a word begins or ends.  That is all that ASCII needs.  Other text goes through fold.c
 * first, after which every byte outside ASCII belongs to a word.
 */
#include "postgres.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "port/pg_bitutils.h"

#include "base/compat.h"
#include "text/encoding.h"
#include "text/fold.h"
#include "text/terms.h"

/* A block has as many bytes as an integer has bits. */
#define BLOCK 64
#define STRIDE 16

typedef struct MarkedText
{
	char *bytes;   /* in lower case; a chunk may be read at any of them */
	uint64 *edges; /* a bit for each word's first byte, and for the byte after its last */
	int nwords;
	bool ascii;
} MarkedText;

/*
 * lower_stride() writes a stride in lower case, and returns a bit for each of its bytes that
 * belongs to a word.  It sets some bit of *beyond_ascii if one of them is not ASCII.
 */
#ifdef __SSE2__

/* All ones in each byte that lies in the range. */
static inline __m128i
bytes_between(__m128i bytes, char low, char high)
{
	return _mm_cmplt_epi8(_mm_add_epi8(bytes, _mm_set1_epi8((char) (0x80 - low))),
						  _mm_set1_epi8((char) (0x80 + high - low + 1)));
}

static inline uint64
lower_stride(const char *in, char *out, uint64 *beyond_ascii)
{
	__m128i bytes = _mm_loadu_si128((const __m128i *) in);
	__m128i case_bit = _mm_set1_epi8(0x20);
	__m128i letters = bytes_between(_mm_or_si128(bytes, case_bit), 'a', 'z');
	__m128i digits = bytes_between(bytes, '0', '9');

	_mm_storeu_si128((__m128i *) out, _mm_or_si128(bytes, _mm_and_si128(letters, case_bit)));
	*beyond_ascii |= _mm_movemask_epi8(bytes);
	return _mm_movemask_epi8(_mm_or_si128(bytes, _mm_or_si128(letters, digits)));
}

#else

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))
#define HIGH_BITS EACH_BYTE(0x80)

/* The high bit of each byte that lies in the range.  No high bit may be set in the chunk. */
static inline uint64
bytes_between(uint64 chunk, uint8 low, uint8 high)
{
	return (chunk + EACH_BYTE(0x80 - low)) & ~(chunk + EACH_BYTE(0x7F - high)) & HIGH_BITS;
}

/* Half a stride.  The multiplication gathers the high bits. */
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

static inline uint64
lower_stride(const char *in, char *out, uint64 *beyond_ascii)
{
	uint64 first = term_chunk(in);
	uint64 second = term_chunk(in + TERM_CHUNK);

	*beyond_ascii |= (first | second) & HIGH_BITS;
	return lower_chunk(first, out) | lower_chunk(second, out + TERM_CHUNK) << TERM_CHUNK;
}

#endif

/* Like lower_stride(), for what is left of a text after its whole strides. */
static inline uint64
lower_rest(const char *bytes, int length, char *out, uint64 *beyond_ascii)
{
	char padded[STRIDE] = {0};

	if (length >= STRIDE)
		return lower_stride(bytes + length - STRIDE, out + length - STRIDE, beyond_ascii) >>
			   (STRIDE - length % STRIDE);
	memcpy(padded, bytes, length);
	return lower_stride(padded, out, beyond_ascii);
}

/* Copy a text and find the edges of its words. */
static pg_attribute_always_inline MarkedText
mark_words(const char *bytes, int length)
{
	int nblocks = length / BLOCK + 1;
	uint64 *edges =
		MemoryContextAllocHuge(CurrentMemoryContext, nblocks * sizeof(uint64) + length + STRIDE);
	char *lower = (char *) (edges + nblocks);
	uint64 beyond_ascii = 0;
	uint64 carry = 0;
	int nedges = 0;

	for (int block = 0; block < nblocks; block++)
	{
		int at = block * BLOCK;
		uint64 in_word = 0;

		for (int end = Min(at + BLOCK, length); at + STRIDE <= end; at += STRIDE)
			in_word |= lower_stride(bytes + at, lower + at, &beyond_ascii) << at % BLOCK;
		if (block == nblocks - 1)
			in_word |= lower_rest(bytes, length, lower, &beyond_ascii) << at % BLOCK;
		edges[block] = in_word ^ (in_word << 1 | carry);
		nedges += pg_popcount64(edges[block]);
		carry = in_word >> (BLOCK - 1);
	}
	return (MarkedText){lower, edges, nedges / 2, beyond_ascii == 0};
}

/* The term_hash() of a word of a marked text. */
static inline uint32
word_hash(const char *bytes, uint32 length)
{
	if (length > TERM_CHUNK)
		return term_hash(bytes, length);
	return (uint32) term_stir(length,
							  term_chunk(bytes) & PG_UINT64_MAX >> 8 * (TERM_CHUNK - length));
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
		fold_beyond_ascii(&folded, bytes, length);
		marked = mark_words(folded.data, folded.len);
		pfree(folded.data);
	}

	words = (TermList){terms_allocate(marked.nwords), marked.nwords};
	edges = marked.edges[0];
	for (int i = 0; i < words.count; i++)
	{
		int start = next_edge(&marked, &block, &edges);
		uint32 size = next_edge(&marked, &block, &edges) - start;

		/* Made in place: to copy a struct just after its fields were set stalls the processor. */
		words.terms[i] = (Term){.bytes = marked.bytes + start,
								.length = size,
								.hash = word_hash(marked.bytes + start, size)};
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
