/*
 * delta_test.c
 *	  Runs of items come back as they were, and a damaged run is never read or written past its end.
 */
#include "postgres.h"

#include "base/delta.h"
#include "unit.h"

#define MAX_ITEMS 40
#define MAX_WORDS (2 * DELTA_WORDS)

typedef struct Run
{
	DeltaWord items[MAX_ITEMS * MAX_WORDS];
	Size items_size;
	char packed[MAX_ITEMS * DELTA_BOUND(MAX_WORDS * sizeof(DeltaWord)) + DELTA_END_SIZE];
	Size size;
	bool is_bounded;
} Run;

/* Words of every length, or else items that differ only in one low byte. */
static void
make_run(Run *run, int count, bool are_alike)
{
	DeltaState state = {0};

	run->items_size = run->size = 0;
	run->is_bounded = true;
	for (int i = 0; i < count; i++)
	{
		DeltaWord *item = run->items + run->items_size / sizeof(DeltaWord);
		uint32 size = sizeof(DeltaWord) * (are_alike ? 8 : random_int(1, MAX_WORDS));
		Size added;

		for (Size w = 0; w < size / sizeof(DeltaWord); w++)
			item[w] =
				are_alike ? ~(DeltaWord) (w == 3 ? i : 0) : random_bits() >> random_int(0, 63);
		memcpy(item, &size, sizeof(size));
		added = delta_pack(&state, item, run->packed + run->size);
		run->is_bounded &= added <= DELTA_BOUND(size);
		run->size += added;
		run->items_size += size;
	}
	run->size += delta_end(&state, run->packed + run->size);
}

/* From and to memory of just the right size, for the sanitizer to watch. */
static bool
unpacks(const Run *run, Size size)
{
	char *packed = memcpy(malloc(size + 1), run->packed, size);
	Size items_size = delta_items_size(packed, size);
	char *items = items_size <= sizeof(run->items) ? malloc(items_size + 1) : NULL;
	bool is_same = items && delta_unpack(packed, size, items) && items_size == run->items_size &&
				   memcmp(items, run->items, items_size) == 0;

	free(packed);
	free(items);
	return is_same;
}

void
unit_main(void)
{
	static Run run;
	bool come_back = true;
	bool are_refused = true;

	for (int i = 0; i < 2000; i++)
	{
		make_run(&run, random_int(1, MAX_ITEMS), false);
		come_back &= run.is_bounded && unpacks(&run, run.size);
		are_refused &= !unpacks(&run, random_int(0, (int) run.size - 1));
		run.packed[random_int(0, (int) run.size - 1)] = (char) random_bits();
		(void) unpacks(&run, run.size);
	}
	ok(come_back, "random runs come back, and keep within their bound");
	ok(are_refused, "runs that are cut short do not");

	make_run(&run, MAX_ITEMS, true);
	ok(unpacks(&run, run.size) && run.size * 8 < run.items_size, "similar items take an eighth");
}
