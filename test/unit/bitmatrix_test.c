/*
 * bitmatrix_test.c
 *	  A bit matrix's search, against counting each column's bits.
 */
#include "postgres.h"

#include "fusion/bitmatrix.h"
#include "unit.h"

#define ROWS 50
#define COLUMNS 2000
#define MAX_SOUGHT 300

static bool bits[COLUMNS][ROWS];
static int visits[COLUMNS];

static void
note_visit(int column, void *arg)
{
	visits[column]++;
}

/* Search at random; adds up the columns that should be found, and those that were taken wrongly. */
static void
check_search(const BitMatrix *matrix, int *found, int *wrong)
{
	int rows[MAX_SOUGHT];
	int nrows = random_int(1, random_chance(0.2) ? MAX_SOUGHT : 20);
	int least = random_int(1, Min(nrows, BITMATRIX_MAX_LEAST));

	for (int i = 0; i < nrows; i++)
		rows[i] = random_int(0, ROWS - 1);
	memset(visits, 0, sizeof(visits));
	bitmatrix_search(matrix, rows, nrows, least, note_visit, NULL);
	for (int column = 0; column < COLUMNS; column++)
	{
		int count = 0;

		for (int i = 0; column < matrix->columns && i < nrows; i++)
			count += bits[column][rows[i]];
		*found += count >= least;
		*wrong += visits[column] != (count >= least);
	}
}

void
unit_main(void)
{
	BitMatrix matrix = {0};

	for (int turn = 0; turn < 2; turn++)
	{
		int found = 0;
		int wrong = 0;

		for (int column = 0; column < COLUMNS; column++)
		{
			double density = random_double(0, 1.1);

			bitmatrix_add_column(&matrix, ROWS, CurrentMemoryContext);
			for (int row = 0; row < ROWS; row++)
			{
				bits[column][row] = random_chance(density);
				if (bits[column][row])
					bitmatrix_set(&matrix, row, column);
			}
			if ((column + 1) % 256 <= 1 || random_chance(0.1))
				check_search(&matrix, &found, &wrong);
		}
		ok(wrong == 0 && found > 0, "%s matrix gives just the %d columns that it should, once",
		   turn == 0 ? "a growing" : "a cleared", found);
		bitmatrix_clear(&matrix);
	}
}
