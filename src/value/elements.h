/*
 * elements.h
 *	  Turns a value, an array or a JSON document into terms: a hash for each of its elements.
 *
 * Equal elements have equal terms.  Different ones may too, so a condition is checked afterwards.
 */
#ifndef TORNADO_ELEMENTS_H
#define TORNADO_ELEMENTS_H

#include "text/text.h"

/* What counts as the elements of a value. */
typedef enum Split
{
	SPLIT_NONE,		   /* the value itself */
	SPLIT_ARRAY,	   /* those that are not NULL */
	SPLIT_JSON_LEAVES, /* each scalar with the keys that lead to it, which @> compares */
	SPLIT_JSON_KEYS	   /* what ? finds; they are hashed as hashtext() does in collation "C" */
} Split;

/* In CurrentMemoryContext and in space 0.  JSON needs no hash function. */
extern TermList elements_terms(Split split, Oid hash_function, Oid collation, Datum value);

/* The elements of an array that are not NULL; returns their number. */
extern int elements_of_array(Datum array, Datum **values);

#endif
