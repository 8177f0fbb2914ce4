/*
 * fold.h
 *	  The Unicode half of the tokeniser.
 */
#ifndef TORNADO_FOLD_H
#define TORNADO_FOLD_H

#include "lib/stringinfo.h"

/* Append the words of a UTF-8 text, with spaces between them.  Invalid bytes part words. */
extern void fold_words(StringInfo out, const char *bytes, int length);

/* The same, except that ASCII may be left as it is. */
extern void fold_beyond_ascii(StringInfo out, const char *bytes, int length);

#endif
