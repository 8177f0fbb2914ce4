/*
 * bitmatrix.h
 *	  A matrix of bits, and the columns that have many of some rows.  Needs no server.
 */
#ifndef TORNADO_BITMATRIX_H
#define TORNADO_BITMATRIX_H

/* Rows are added up so many at a time, so fewer than a multiple cost as much. */
#define BITMATRIX_GROUP 8

/* The most bits that a search can ask of a column. */
#define BITMATRIX_MAX_LEAST 128

/* All zeros is one without columns. */
typedef struct BitMatrix
{
	uint64 *words;	  /* row after row, and one more that stays empty */
	void *allocation; /* which those are in */
	int rows;
	int columns;
	Size width; /* of a row, in words */
} BitMatrix;

typedef void (*ColumnVisitor)(int column, void *arg);

/* Add an empty column of so many rows, as many each time. */
extern void bitmatrix_add_column(BitMatrix *matrix, int rows, MemoryContext context);
extern void bitmatrix_clear(BitMatrix *matrix);

static inline void
bitmatrix_set(BitMatrix *matrix, int row, int column)
{
	matrix->words[row * matrix->width + (uint32) column / 64] |= UINT64CONST(1)
																 << (uint32) column % 64;
}

/*
 * Visit the columns that have a bit in at least so many of the rows, 1 or more.  Rows may repeat.
 */
extern void bitmatrix_search(const BitMatrix *matrix, const int *rows, int nrows, int least,
							 ColumnVisitor visitor, void *arg);

#endif
