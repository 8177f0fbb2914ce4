/*
 * wordnet_file.c
 *	  Reads a WordNet dict folder into memory.  The manual page wndb(5) has the format.
 *
 * Each part of speech has a file of synsets, which are known by their offsets; an index of lemmas;
 * and a list of irregular forms.  Those refer to each other, so the synsets are read twice.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "model/lines.h"
#include "model/wordnet_file.h"
#include "text/fold.h"

#define FORMAT_HINT "The folder must be the \"dict\" of WordNet 3, or one in its format."

typedef struct Reading
{
	WordNet net;
	const char *folder;
	PartOfSpeech part;
	LineReader reader;
	MemoryContext scratch;				 /* for one line */
	WordMap *by_offset[PARTS_OF_SPEECH]; /* the numbers of synsets */
} Reading;

/* How an ending of a regular form is turned back into that of its lemma. */
typedef struct Ending
{
	PartOfSpeech part;
	const char *inflected;
	const char *base;
} Ending;

static const char *const part_names[PARTS_OF_SPEECH] = {"noun", "verb", "adj", "adv"};

static const Ending endings[] = {
	{NOUN, "s", ""},	   {NOUN, "ses", "s"},		{NOUN, "xes", "x"},		{NOUN, "zes", "z"},
	{NOUN, "ches", "ch"},  {NOUN, "shes", "sh"},	{NOUN, "men", "man"},	{NOUN, "ies", "y"},
	{VERB, "s", ""},	   {VERB, "ies", "y"},		{VERB, "es", ""},		{VERB, "ed", "e"},
	{VERB, "ed", ""},	   {VERB, "ing", "e"},		{VERB, "ing", ""},		{ADJECTIVE, "er", "e"},
	{ADJECTIVE, "er", ""}, {ADJECTIVE, "est", "e"}, {ADJECTIVE, "est", ""},
};

static char *
next_field(Reading *reading)
{
	char *field = lines_field(&reading->reader);

	if (!field)
		lines_error(&reading->reader, "ends too early", FORMAT_HINT);
	return field;
}

static int
next_count(Reading *reading, int base)
{
	char *end;
	long count = strtol(next_field(reading), &end, base);

	if (*end != '\0' || count < 0 || count > PG_INT32_MAX)
		lines_error(&reading->reader, "has something else where a count belongs", FORMAT_HINT);
	return (int) count;
}

static void
skip_fields(Reading *reading, int count)
{
	for (int i = 0; i < count; i++)
		(void) next_field(reading);
}

static Term
next_offset(Reading *reading)
{
	const char *field = next_field(reading);

	return term_make(field, strlen(field));
}

/* The word that a field is, in the line's memory; false if it is none. */
static bool
field_word(const Reading *reading, const char *field, Term *word)
{
	MemoryContext caller = MemoryContextSwitchTo(reading->scratch);
	bool is_word = lines_field_word(field, word);

	MemoryContextSwitchTo(caller);
	return is_word;
}

static Lemma *
find_in(WordMap *map, const Term *word)
{
	const WordSlot *slot = wordmap_lookup(map, *word);

	return slot ? slot->pointer : NULL;
}

static bool
ends_in(const Term *word, const char *ending)
{
	size_t length = strlen(ending);

	return word->length > length &&
		   memcmp(word->bytes + word->length - length, ending, length) == 0;
}

/* The lemma that a word is, or is a form of; NULL if there is none.  New forms are noted. */
static Lemma *
lemma_of(WordNet *net, const Term *word)
{
	Lemma *lemma = find_in(net->by_spelling, word);

	lemma = lemma ? lemma : find_in(net->forms, word);
	for (size_t i = 0; !lemma && word->length <= MAX_WORD_LENGTH && i < lengthof(endings); i++)
	{
		char base[MAX_WORD_LENGTH + 1];
		Term guess;

		if (!ends_in(word, endings[i].inflected))
			continue;
		guess = term_make(base, snprintf(base, sizeof(base), "%.*s%s",
										 (int) (word->length - strlen(endings[i].inflected)),
										 word->bytes, endings[i].base));
		lemma = find_in(net->by_spelling, &guess);
		if (lemma && lemma->senses[endings[i].part].count > 0)
			wordmap_add(net->forms, word)->pointer = lemma;
		else
			lemma = NULL;
	}
	return lemma;
}

/* Add the lemmas of a text's words; without a list, only note their forms. */
static void
add_lemmas(Reading *reading, const char *text, size_t length, Numbers *lemmas)
{
	MemoryContext caller = MemoryContextSwitchTo(reading->scratch);
	StringInfoData folded;

	initStringInfo(&folded);
	fold_words(&folded, text, (int) length);
	MemoryContextSwitchTo(caller);
	for (const char *at = folded.data; *(at += strspn(at, " ")) != '\0'; at += strcspn(at, " "))
	{
		Term word = term_make(at, strcspn(at, " "));
		const Lemma *lemma = lemma_of(&reading->net, &word);

		if (lemma && lemmas)
			numbers_add(lemmas, lemma->number);
	}
}

static void
read_offset(Reading *reading)
{
	WordMap *by_offset = reading->by_offset[reading->part];
	Term offset = next_offset(reading);

	if (strspn(offset.bytes, "0123456789") != offset.length || wordmap_lookup(by_offset, offset))
		lines_error(&reading->reader, "does not begin with the offset of a synset", FORMAT_HINT);
	wordmap_add(by_offset, &offset)->number = list_length(reading->net.synsets);
	reading->net.synsets = lappend(reading->net.synsets, palloc0(sizeof(Synset)));
}

static int32
synset_at(Reading *reading, PartOfSpeech part, Term offset)
{
	const WordSlot *slot = wordmap_lookup(reading->by_offset[part], offset);

	if (!slot)
		lines_error(&reading->reader, "refers to a synset that is missing",
					"The folder's files must be complete, and of one version.");
	return slot->number;
}

static Lemma *
add_lemma(Reading *reading, const Term *word)
{
	WordSlot *slot = wordmap_add(reading->net.by_spelling, word);
	Lemma *lemma = slot->pointer = palloc(sizeof(Lemma));

	if (list_length(reading->net.lemmas) == MAX_FEATURES)
		lines_error(&reading->reader, psprintf("goes beyond %d lemmas", MAX_FEATURES), FORMAT_HINT);
	*lemma = (Lemma){slot->word, list_length(reading->net.lemmas)};
	reading->net.lemmas = lappend(reading->net.lemmas, lemma);
	return lemma;
}

/* lemma, part, senses, kinds of link, those kinds, two more counts, offsets */
static void
read_lemma(Reading *reading)
{
	Lemma *lemma;
	Term word;
	int senses;

	if (!field_word(reading, next_field(reading), &word))
		return;
	skip_fields(reading, 1);
	senses = next_count(reading, 10);
	skip_fields(reading, next_count(reading, 10));
	skip_fields(reading, 2);
	lemma = find_in(reading->net.by_spelling, &word);
	lemma = lemma ? lemma : add_lemma(reading, &word);
	for (int i = 0; i < senses; i++)
		numbers_add(&lemma->senses[reading->part],
					synset_at(reading, reading->part, next_offset(reading)));
}

/* form, lemmas */
static void
read_irregular(Reading *reading)
{
	WordNet *net = &reading->net;
	Term form;
	Term base;

	if (field_word(reading, next_field(reading), &form) &&
		field_word(reading, next_field(reading), &base) && find_in(net->by_spelling, &base) &&
		!find_in(net->by_spelling, &form) && !find_in(net->forms, &form))
		wordmap_add(net->forms, &form)->pointer = find_in(net->by_spelling, &base);
}

/*
 * kind, offset, part, words.  A folder may do without a part of speech, and so without its links.
 */
static void
read_link(Reading *reading, Synset *synset)
{
	static const char letters[] = "nvars"; /* the last is a kind of adjective */
	const char *letter;
	PartOfSpeech part;
	Term offset;

	skip_fields(reading, 1);
	offset = next_offset(reading);
	letter = strchr(letters, *next_field(reading));
	if (!letter)
		lines_error(&reading->reader, "links to an unknown part of speech", FORMAT_HINT);
	part = letter - letters < PARTS_OF_SPEECH ? (PartOfSpeech) (letter - letters) : ADJECTIVE;
	skip_fields(reading, 1);
	if (reading->by_offset[part]->members > 0)
		numbers_add(&synset->links, synset_at(reading, part, offset));
}

/* offset, topic, part, synonyms, each with a number, links, each, a verb's frames, "|", gloss */
static void
read_synset(Reading *reading)
{
	Synset *synset =
		list_nth(reading->net.synsets, synset_at(reading, reading->part, next_offset(reading)));
	const char *gloss;
	const char *examples;

	skip_fields(reading, 2);
	for (int left = next_count(reading, 16); left > 0; left--)
	{
		const char *name = next_field(reading);

		add_lemmas(reading, name, strcspn(name, "("), &synset->names);
		skip_fields(reading, 1);
	}
	for (int left = next_count(reading, 10); left > 0; left--)
		read_link(reading, synset);

	gloss = reading->reader.rest + strcspn(reading->reader.rest, "|");
	examples = gloss + strcspn(gloss, "\"");
	add_lemmas(reading, gloss, examples - gloss, &synset->definition);
	add_lemmas(reading, examples, strlen(examples), NULL);
}

/* Read each part's file of one kind.  The lines that begin with a space are the licence. */
static void
read_files(Reading *reading, const char *prefix, const char *suffix, void (*read)(Reading *))
{
	for (reading->part = NOUN; reading->part < PARTS_OF_SPEECH; reading->part++)
	{
		bool optional = *suffix != '\0' ||
						(reading->part != NOUN && reading->by_offset[reading->part]->members == 0);

		if (!lines_open(
				&reading->reader,
				psprintf("%s/%s%s%s", reading->folder, prefix, part_names[reading->part], suffix),
				optional))
			continue;
		while (lines_next(&reading->reader))
		{
			if (*reading->reader.rest != ' ')
				read(reading);
			MemoryContextReset(reading->scratch);
		}
		lines_close(&reading->reader);
	}
}

WordNet
wordnet_read(const char *folder)
{
	MemoryContext context = CurrentMemoryContext;
	Reading reading = {
		.net.by_spelling = wordmap_create(context, 1024, NULL),
		.net.forms = wordmap_create(context, 1024, NULL),
		.folder = folder,
		.scratch = AllocSetContextCreate(context, "tornado line", ALLOCSET_DEFAULT_SIZES),
	};

	for (int part = 0; part < PARTS_OF_SPEECH; part++)
		reading.by_offset[part] = wordmap_create(context, 1024, NULL);
	read_files(&reading, "data.", "", read_offset);
	read_files(&reading, "index.", "", read_lemma);
	read_files(&reading, "", ".exc", read_irregular);
	read_files(&reading, "data.", "", read_synset);
	if (!reading.net.lemmas)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("folder \"%s\" has no lemmas", folder), errhint(FORMAT_HINT));
	return reading.net;
}
