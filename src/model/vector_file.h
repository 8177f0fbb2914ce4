/*
 * vector_file.h
 *	  Parses word vectors in the text format of GloVe, word2vec and fastText.  Needs no server.
 */
#ifndef TORNADO_VECTOR_FILE_H
#define TORNADO_VECTOR_FILE_H

#include "meaning/vector.h"
#include "model/lines.h"

/* Start with zeroes, and open the reader. */
typedef struct VectorFile
{
	LineReader reader;
	int dimensions;
	long long announced; /* entries, by the header; 0 without one */
	long long entries;	 /* so far */

	/* the entry at hand */
	const char *name; /* NULL if it has blanks in it */
	double values[MAX_DIMENSIONS];
} VectorFile;

/* Read an entry; false at the end.  Leaks into CurrentMemoryContext. */
extern bool vector_file_next(VectorFile *file);

#endif
