/*
 * crowd_test.c
 *	  A crowd's search, against comparing with every set.
 */
#include "postgres.h"

#include "fusion/crowd.h"
#include "unit.h"

typedef struct Text
{
	TrigramSet set; /* first, so that a set is its text */
	char *bytes;
	int count;
	int visits;
} Text;

static void
note_visit(TrigramSet *set, void *arg)
{
	((Text *) set)->visits++;
}

/* Half are an earlier one with some trigrams changed, added or cut off. */
static void
make_text(Text *text, const Text *earlier, int shortest, int longest)
{
	double kept = earlier ? random_double(0.6, 1.1) : 0;

	text->count = earlier ? earlier->count + random_int(-12, 12) : random_int(shortest, longest);
	text->count = Max(text->count, 0);
	text->bytes = palloc((Size) 3 * text->count);
	for (int i = 0; i < 3 * text->count; i += 3)
		if (earlier && i < 3 * earlier->count && random_chance(kept))
			memcpy(text->bytes + i, earlier->bytes + i, 3);
		else
			for (int j = 0; j < 3; j++)
				text->bytes[i + j] =
					(char) (250 + random_int(0, random_int(0, longest > 100 ? 60 : 14)));
	text->set = trigram_set_make(text->bytes, text->count);
}

static float
plain_similarity(const TrigramSet *a, const TrigramSet *b)
{
	int shared = 0;

	for (int i = 0; i < a->count; i++)
		for (int j = 0; j < b->count; j++)
			shared += a->trigrams[i] == b->trigrams[j];
	return shared == 0 ? 0 : (float) shared / (float) (a->count + b->count - shared);
}

static void
check_crowd(float threshold, int sets, int shortest, int longest)
{
	Text *texts = palloc0(sizeof(Text) * sets);
	Crowd crowd = crowd_make(threshold);
	int similar = 0;
	int visits = 0;
	int wrong = 0;

	for (int n = 0; n < sets; n++)
	{
		make_text(&texts[n], n > 0 && n % 2 == 0 ? &texts[random_int(0, n - 1)] : NULL, shortest,
				  longest);
		crowd_seek(&texts[n].set);
		crowd_search(&crowd, note_visit, NULL);
		for (int i = 0; i < n; i++)
		{
			float similarity = crowd_similarity(&texts[i].set);

			if (texts[i].visits > 0 && threshold > 0.5 && longest <= 100)
				wrong += similarity != plain_similarity(&texts[i].set, &texts[n].set);
			wrong += texts[i].visits > 1 || (similarity >= threshold && texts[i].visits == 0);
			similar += similarity >= threshold;
			visits += texts[i].visits;
			texts[i].visits = 0;
		}
		crowd_seek_end();
		crowd_add(&crowd, &texts[n].set, CurrentMemoryContext);
	}
	ok(wrong == 0 && similar > 0, "at %g all %d similar pairs of %d to %d trigrams are found, once",
	   threshold, similar, shortest, longest);
	if (threshold >= 0.5 && longest <= 100)
		ok(visits < sets * sets / 100, "and only %d are visited", visits);
}

void
unit_main(void)
{
	static const float thresholds[] = {0, 0.05f, 0.25f, 1.0f / 3, 0.5f, 0.6f, 0.75f, 0.9f, 1};

	for (size_t i = 0; i < lengthof(thresholds); i++)
		check_crowd(thresholds[i], 1000, 0, 60);

	/* These fill their sketches, and then the matrix too. */
	check_crowd(0.6f, 500, 200, 500);
	check_crowd(0.6f, 320, 2000, 3000);
}
