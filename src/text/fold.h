/*
 * fold.h
 *	  The Unicode half of the tokeniser.
 */
#ifndef TORNADO_FOLD_H
#define TORNADO_FOLD_H

#include "lib/stringinfo.h"

/*
 * Append a UTF-8 text, folded so that every byte outside ASCII belongs to a word.  ASCII may be
 * left as it is.  Invalid bytes part words.
 */
extern void fold_words(StringInfo out, const char *bytes, int length);

#endif
