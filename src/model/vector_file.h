/*
 * vector_file.h
 *	  Parses word vectors in the text format of GloVe, word2vec and fastText.  Needs no server.
 */
#ifndef TORNADO_VECTOR_FILE_H
#define TORNADO_VECTOR_FILE_H

#include "meaning/vector.h"
#include "model/lines.h"

/* A name may have so many parts. */
#define MAX_NAME_FIELDS 64

typedef struct Fields
{
	char *items[MAX_NAME_FIELDS + MAX_DIMENSIONS];
	int count;
} Fields;

/* Start with zeroes, and open the reader. */
typedef struct VectorFile
{
	LineReader reader;
	int dimensions;
	long long announced; /* entries, by the header; 0 without one */
	long long entries;	 /* so far */

	/* the entry at hand */
	Fields fields;
	const char *name; /* NULL if it has blanks in it */
	double values[MAX_DIMENSIONS];
} VectorFile;

/* Read an entry; false at the end.  Leaks into CurrentMemoryContext. */
extern bool vector_file_next(VectorFile *file);

#endif
