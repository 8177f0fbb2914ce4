/*
 * crowd_test.c
 *	  A crowd's search, against comparing with every set.
 */
#include "postgres.h"

#include "fusion/crowd.h"
#include "unit.h"

#define SETS 1000
#define MAX_TRIGRAMS 90

typedef struct Text
{
	TrigramSet set; /* first, so that a set is its text */
	char bytes[3 * MAX_TRIGRAMS];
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
make_text(Text *text, const Text *earlier)
{
	double kept = earlier ? random_double(0.6, 1.1) : 0;

	text->count = earlier ? earlier->count + random_int(-12, 12) : random_int(0, 60);
	text->count = Min(Max(text->count, 0), MAX_TRIGRAMS);
	for (int i = 0; i < 3 * text->count; i += 3)
		if (earlier && i < 3 * earlier->count && random_chance(kept))
			memcpy(text->bytes + i, earlier->bytes + i, 3);
		else
			for (int j = 0; j < 3; j++)
				text->bytes[i + j] = (char) (250 + random_int(0, random_int(0, 14)));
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
check_threshold(float threshold)
{
	Text *texts = palloc0(sizeof(Text) * SETS);
	Crowd crowd = crowd_make(threshold);
	int similar = 0;
	int visits = 0;
	int wrong = 0;

	for (int n = 0; n < SETS; n++)
	{
		make_text(&texts[n], n > 0 && n % 2 == 0 ? &texts[random_int(0, n - 1)] : NULL);
		crowd_seek(&texts[n].set);
		crowd_search(&crowd, note_visit, NULL);
		for (int i = 0; i < n; i++)
		{
			float similarity = crowd_similarity(&texts[i].set);

			if (texts[i].visits > 0 && threshold > 0.5)
				wrong += similarity != plain_similarity(&texts[i].set, &texts[n].set);
			wrong += texts[i].visits > 1 || (similarity >= threshold && texts[i].visits == 0);
			similar += similarity >= threshold;
			visits += texts[i].visits;
			texts[i].visits = 0;
		}
		crowd_seek_end();
		crowd_add(&crowd, &texts[n].set, CurrentMemoryContext);
	}
	ok(wrong == 0 && similar > 0, "at %g all %d similar pairs are found, once", threshold, similar);
	if (threshold >= 0.5)
		ok(visits < SETS * SETS / 100, "and only %d are visited", visits);
}

void
unit_main(void)
{
	static const float thresholds[] = {0, 0.05f, 0.25f, 1.0f / 3, 0.5f, 0.6f, 0.75f, 0.9f, 1};

	for (size_t i = 0; i < lengthof(thresholds); i++)
		check_threshold(thresholds[i]);
}
