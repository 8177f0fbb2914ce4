/*
 * term.h
 *	  The unit that text is indexed by: a word, a lexeme, a prefix or a trigram.  Needs no server.
 */
#ifndef TORNADO_TERM_H
#define TORNADO_TERM_H

/* Two terms are the same if their spaces and bytes are. */
typedef struct Term
{
	const char *bytes; /* not terminated */
	uint32 length;
	uint32 hash; /* term_hash() of the bytes; the space is no part of it */
	uint8 space; /* keeps the terms of different columns apart; the caller's to choose */
} Term;

/* Quick, and for memory only: it may change between releases. */
extern uint32 term_hash(const char *bytes, uint32 length);

#endif
