/*
 * term.h
 *	  The unit that text is indexed by: a word, a lexeme, a prefix or a trigram.  Needs no server.
 */
#ifndef TORNADO_TERM_H
#define TORNADO_TERM_H

#include "port/pg_bswap.h"

/* Two terms are the same if their spaces and bytes are. */
typedef struct Term
{
	const char *bytes; /* not terminated */
	uint32 length;
	uint32 hash; /* term_hash() of the bytes; the space is no part of it */
	uint8 space; /* keeps the terms of different columns apart; the caller's to choose */
} Term;

/* Terms are read this many bytes at a time, as a number whose lowest byte is the first. */
#define TERM_CHUNK 8

/* A whole chunk. */
static inline uint64
term_chunk(const char *bytes)
{
	uint64 chunk;

	memcpy(&chunk, bytes, sizeof(chunk));
#ifdef WORDS_BIGENDIAN
	chunk = pg_bswap64(chunk);
#endif
	return chunk;
}

/* Up to a chunk, filled with zeros.  Reads overlap, so that few branches depend on the length. */
static inline uint64
term_last_chunk(const char *bytes, uint32 length)
{
	const uint8 *b = (const uint8 *) bytes;
	uint32 head;
	uint32 tail;

	if (length == 0)
		return 0;
	if (length < 4)
		return b[0] | (uint32) b[length / 2] << 8 * (length / 2) |
			   (uint32) b[length - 1] << 8 * (length - 1);
	memcpy(&head, b, sizeof(head));
	memcpy(&tail, b + length - 4, sizeof(tail));
#ifdef WORDS_BIGENDIAN
	head = pg_bswap32(head);
	tail = pg_bswap32(tail);
#endif
	return head | (uint64) tail << 8 * (length - 4);
}

/* Stir a chunk into a hash.  The hash of a term that fits one is term_stir(length, chunk). */
static inline uint64
term_stir(uint64 state, uint64 chunk)
{
	state = (state * UINT64CONST(0xD6E8FEB86659FD93) ^ chunk) * UINT64CONST(0x9E3779B97F4A7C15);
	state = (state ^ state >> 32) * UINT64CONST(0xD6E8FEB86659FD93);
	return state ^ state >> 32;
}

/* Quick, and for memory only: it may change between releases. */
static inline uint32
term_hash(const char *bytes, uint32 length)
{
	uint64 state = length;

	for (; length > TERM_CHUNK; length -= TERM_CHUNK, bytes += TERM_CHUNK)
		state = term_stir(state, term_chunk(bytes));
	return (uint32) term_stir(state, term_last_chunk(bytes, length));
}

/* A term in space 0, which points to the bytes. */
static inline Term
term_make(const char *bytes, uint32 length)
{
	return (Term){.bytes = bytes, .length = length, .hash = term_hash(bytes, length)};
}

static inline bool
term_equal(const Term *a, const Term *b)
{
	return a->hash == b->hash && a->length == b->length && a->space == b->space &&
		   memcmp(a->bytes, b->bytes, a->length) == 0;
}

#endif
