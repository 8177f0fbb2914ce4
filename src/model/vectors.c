/*
 * vectors.c
 *	  load_vectors().
 *
 * Such files list the commonest words first.  So of the entries that fold to one word the first
 * stands, and an entry's place in the file tells its weight.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "text/wordmap.h"
#include "model/model.h"
#include "model/vector_file.h"

/* A word this far into a file has half the weight of a rare one. */
#define HALF_WEIGHT_SHARE 0.02
#define MAX_HALF_WEIGHT_RANK 1000

PG_FUNCTION_INFO_V1(tornado_load_vectors);

static float
entry_weight(const VectorFile *file)
{
	double rank = (double) file->entries;
	double total = rank * file->reader.size / file->reader.position;

	return (float) (rank / (rank + Min(total * HALF_WEIGHT_SHARE, MAX_HALF_WEIGHT_RANK)));
}

/* False for a word of its language that is several to the tokeniser, as most of Chinese are. */
static bool
write_entry(ModelWriter *writer, const VectorFile *file, WordMap *seen)
{
	Vector vector;
	Term word;

	if (!file->name || !lines_field_word(file->name, &word))
		return !file->name || !lines_field_is_letters(file->name);
	if (wordmap_lookup(seen, word) || !vector_make_dense(&vector, file->values, file->dimensions))
		return true;
	(void) wordmap_add(seen, &word);
	vector.weight = entry_weight(file);
	model_write_word(writer, &word, &vector);
	return true;
}

Datum
tornado_load_vectors(PG_FUNCTION_ARGS)
{
	const char *path = lines_path_argument(fcinfo, 1);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "tornado entry", ALLOCSET_DEFAULT_SIZES);
	VectorFile *file = palloc0(sizeof(VectorFile));
	WordMap *seen = wordmap_create(caller, 1024, NULL);
	long long compounds = 0;
	ModelWriter writer;

	model_write_begin(&writer, fcinfo);
	(void) lines_open(&file->reader, path, false);
	MemoryContextSwitchTo(scratch);
	while (vector_file_next(file))
	{
		compounds += !write_entry(&writer, file, seen);
		model_progress(&writer, "reading vectors", file->reader.position, file->reader.size + 1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	lines_close(&file->reader);

	if (compounds > 0)
		ereport(
			WARNING,
			errmsg_plural("%lld word of file \"%s\" was left out, for having several characters",
						  "%lld words of file \"%s\" were left out, for having several characters",
						  compounds, compounds, path),
			errdetail("Each Han or Hiragana character is a word by itself to Tornado."),
			errhint("For Chinese or Japanese, use vectors of single characters."));
	if (writer.words == 0)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("file \"%s\" has no vector of a word", path));
	if (file->announced != 0 && file->announced != file->entries)
		ereport(WARNING,
				errmsg("file \"%s\" has %lld entries, but its header says %lld", path,
					   file->entries, file->announced),
				errhint("Unless it was cut on purpose, it may be incomplete."));
	model_write_end(&writer, "vectors");
	PG_RETURN_VOID();
}
