/*
 * announced.c
 *	  The rows that each 'changes' query has added and not removed.
 *
 * The table is a log (log.h).  In format 2 a line is "<count> <node> <JSON>", with a negative count
 * for a remove, and perhaps with exact values (json.h).  The answer is the sum of the lines.  In
 * format 1 a row of the table is one row of the answer, with its count and node in columns; those
 * go when the log is next written anew.
 *
 * An add is only appended.  A remove needs the query's Summary, which is made by reading the log,
 * and is then kept up to date in memory.  Any error ends the process, so that never has to be
 * undone.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "feed/announced.h"
#include "feed/json.h"
#include "feed/log.h"

/* Of the lines that an Announcer gathers. */
#define FLUSH_SIZE ((Size) 8 * 1024 * 1024)

/* Of the lines that are gathered at a time when a log is written anew. */
#define REWRITE_SIZE ((Size) 256 * 1024)

/* The removes from an answer with more distinct rows are not checked; their hashes take 32 MB. */
#define MAX_CHECKED_ROWS 3000000

/*
 * The summaries of small answers are quick to make again, so only so many bytes of them are kept.
 * That is enough for a million queries with FEW_ROWS each.
 */
#define SMALL_ANSWER_ROWS 1000
#define CACHE_SIZE ((int64) 192 * 1024 * 1024)

/* The hashes of up to so many rows need no table. */
#define FEW_ROWS 7

/* Roughly what the cache takes for a Summary, for its table of counts, and for an entry of that. */
#define SUMMARY_SIZE 144
#define COUNTS_SIZE 96
#define COUNT_SIZE 16

/* A line less its JSON, at most and as a rule. */
#define MAX_LINE_OVERHEAD (2 * (MAXINT8LEN + 1) + 1)
#define LINE_OVERHEAD 5

static const LogTable announced_log = {"announced",		 "announced_run", ANNOUNCED_RUN,
									   ANNOUNCED_FORMAT, ANNOUNCED_DATA,  .format = 2};

/* How many rows of an answer have this hash.  Rows that share one only weaken the check. */
typedef struct HashCount
{
	uint32 hash;
	uint32 count : 31;
	uint32 status : 1;
} HashCount;

#define MAX_HASH_COUNT PG_INT32_MAX

#define SH_PREFIX counts
#define SH_ELEMENT_TYPE HashCount
#define SH_KEY_TYPE uint32
#define SH_KEY hash
#define SH_HASH_KEY(table, key) (key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Of a query's log and of its lines that are not written yet. */
typedef struct Summary
{
	LogExtent extent;
	int64 answer_size; /* as lines */

	/* The rows' hashes are in one of these; in neither if the answer is too large to be checked. */
	counts_hash *counts;
	uint32 few[FEW_ROWS];
	int nfew; /* -1 unless they are in few */
} Summary;

typedef struct Lines
{
	char *text;
	Size size;
	Size capacity;
} Lines;

/* An entry of the cache, or one of an Announcer with the lines that are not written yet. */
typedef struct Answer
{
	int64 query;
	Summary *summary; /* NULL if the cache has none */
	Lines *lines;
	char status;
} Answer;

#define SH_PREFIX answers
#define SH_ELEMENT_TYPE Answer
#define SH_KEY_TYPE int64
#define SH_KEY query
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define ST_SORT sort_by_query
#define ST_ELEMENT_TYPE Answer
#define ST_COMPARE(a, b) (((a)->query > (b)->query) - ((a)->query < (b)->query))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct Announcer
{
	MemoryContext context;
	answers_hash *changed; /* NULL while there is none */
	Size size;
};

/* Where the rows go that are read from a log. */
typedef struct Reading
{
	Tally *tally;
	bool by_node;
} Reading;

/* A log that is being written anew. */
typedef struct Rewrite
{
	LogWriter *writer;
	const Answer *answer;
} Rewrite;

typedef struct Visit
{
	Summary *summary;
	RowVisitor visitor;
	void *arg;
} Visit;

static struct
{
	MemoryContext context;
	answers_hash *answers; /* NULL while there is none */
	int64 added;		   /* bytes, since the small ones were last dropped */
} cache;

static int
text_size(const CountedRow *row)
{
	return row->length + (row->exact_length > 0 ? 1 + row->exact_length : 0);
}

static void
append_line(Lines *lines, const CountedRow *row)
{
	Size needed = lines->size + MAX_LINE_OVERHEAD + text_size(row);
	char *to;

	Assert(!memchr(row->data, '\n', row->length));
	if (needed > lines->capacity)
	{
		lines->capacity = Max(needed, 2 * lines->capacity);
		lines->text = lines->text
						  ? repalloc_huge(lines->text, lines->capacity)
						  : MemoryContextAllocHuge(GetMemoryChunkContext(lines), lines->capacity);
	}
	to = lines->text + lines->size;
	to += pg_lltoa(row->count, to);
	*to++ = ' ';
	to += pg_ltoa(row->node, to);
	*to++ = ' ';
	memcpy(to, row->data, row->length);
	if (row->exact_length > 0)
	{
		to[row->length] = EXACT_SEPARATOR;
		memcpy(to + row->length + 1, row->exact, row->exact_length);
	}
	to += text_size(row);
	*to++ = '\n';
	lines->size = to - lines->text;
}

static void
read_line(const char *line, int length, void *arg)
{
	const Reading *reading = arg;
	CountedRow row;
	int32 node;

	row.count = log_read_number(&line, &length);
	node = (int32) log_read_number(&line, &length);
	row.node = reading->by_node ? node : 0;
	row.data = line;
	row.length = length;
	row_split_exact(row.data, &row.length, &row.exact, &row.exact_length);
	tally_add(reading->tally, &row);
}

static void
read_format_1(const CatalogScan *scan, LogExtent *extent, const Reading *reading)
{
	char *data = TextDatumGetCString(scan->values[ANNOUNCED_DATA]);
	CountedRow row = {reading->by_node ? DatumGetInt32(scan->values[ANNOUNCED_NODE]) : 0, data,
					  (int) strlen(data), DatumGetInt64(scan->values[ANNOUNCED_COUNT])};

	tally_add(reading->tally, &row);
	extent->size += row.length + LINE_OVERHEAD;
	pfree(data);
}

static void
read_log(int64 query, LogExtent *extent, Snapshot snapshot, Reading *reading)
{
	CatalogScan scan;

	log_scan(&scan, &announced_log, query, extent, snapshot);
	while (catalog_next(&scan))
		if (DatumGetInt16(scan.values[ANNOUNCED_FORMAT]) == 1)
			read_format_1(&scan, extent, reading);
		else
			log_visit_row(&scan, &announced_log, extent, read_line, reading);
	catalog_end(&scan);
}

void
announced_read(int64 query, Snapshot snapshot, Tally *tally)
{
	read_log(query, &(LogExtent){0}, snapshot, &(Reading){tally, false});
}

/* Of an answer that has a summary: what is stored, and what is not yet. */
static Tally
read_answer(const Answer *answer)
{
	Tally tally = {0};
	Reading reading = {&tally, true};

	read_log(answer->query, &answer->summary->extent, NULL, &reading);
	log_visit_lines(answer->lines->text, answer->lines->size, read_line, &reading);
	return tally;
}

static void
drop_counts(Summary *summary)
{
	if (summary->counts)
		counts_destroy(summary->counts);
	summary->counts = NULL;
}

/* False, and nothing is done, if the count would become negative. */
static bool
count_in_table(Summary *summary, uint32 hash, int64 change)
{
	bool found;
	HashCount *entry = counts_insert(summary->counts, hash, &found);
	int64 count = (found ? entry->count : 0) + change;

	cache.added += COUNT_SIZE * (int64) ((count > 0) - found);
	if (count > MAX_HASH_COUNT || summary->counts->members > MAX_CHECKED_ROWS)
		drop_counts(summary);
	else if (count > 0)
		entry->count = (uint32) count;
	else
		counts_delete_item(summary->counts, entry);
	return count >= 0;
}

/* Likewise.  A remove is of one row. */
static bool
count_among_few(Summary *summary, uint32 hash, int64 change)
{
	if (summary->nfew + change > FEW_ROWS)
	{
		summary->counts = counts_create(cache.context, FEW_ROWS + 1, NULL);
		cache.added += COUNTS_SIZE;
		for (int i = 0; i < summary->nfew; i++)
			(void) count_in_table(summary, summary->few[i], 1);
		summary->nfew = -1;
		return count_in_table(summary, hash, change);
	}
	Assert(change >= -1);
	for (int i = 0; i < summary->nfew && change < 0; i++)
		if (summary->few[i] == hash)
		{
			summary->few[i] = summary->few[--summary->nfew];
			return true;
		}
	for (int64 i = 0; i < change; i++)
		summary->few[summary->nfew++] = hash;
	return change > 0;
}

/* False, and nothing is done, for the remove of a row that the answer does not have. */
static bool
summarize_row(Summary *summary, const CountedRow *row)
{
	bool counts = true;

	if (summary->nfew >= 0)
		counts = count_among_few(summary, counted_row_hash(row), row->count);
	else if (summary->counts)
		counts = count_in_table(summary, counted_row_hash(row), row->count);
	if (counts)
		summary->answer_size += row->count * (text_size(row) + LINE_OVERHEAD);
	return counts;
}

static bool
is_small(const Summary *summary)
{
	return summary->nfew >= 0 || (summary->counts && summary->counts->members <= SMALL_ANSWER_ROWS);
}

/* Give the answer a summary of no rows. */
static void
clear_summary(Answer *answer)
{
	if (!cache.context)
		cache.context =
			AllocSetContextCreate(TopMemoryContext, "tornado announced", ALLOCSET_DEFAULT_SIZES);
	if (!cache.answers)
		cache.answers = answers_create(cache.context, 16, NULL);
	if (!answer->summary)
	{
		bool found;

		answer->summary = MemoryContextAllocZero(cache.context, sizeof(Summary));
		answers_insert(cache.answers, answer->query, &found)->summary = answer->summary;
		cache.added += SUMMARY_SIZE;
	}
	drop_counts(answer->summary);
	answer->summary->nfew = 0;
	answer->summary->answer_size = 0;
}

static void
drop_summary(Answer *cached)
{
	drop_counts(cached->summary);
	cache.added -= SUMMARY_SIZE;
	pfree(cached->summary);
	answers_delete_item(cache.answers, cached);
}

/* Only while no Announcer points to a summary. */
static void
drop_small_summaries(void)
{
	answers_iterator iterator;
	Answer *cached;

	answers_start_iterate(cache.answers, &iterator);
	while ((cached = answers_iterate(cache.answers, &iterator)))
		if (is_small(cached->summary))
			drop_summary(cached);
	cache.added = 0;
}

void
announced_drop_cache(void)
{
	if (cache.context)
		MemoryContextReset(cache.context);
	cache.answers = NULL;
	cache.added = 0;
}

Announcer *
announcer_create(void)
{
	Announcer *announcer = palloc0(sizeof(Announcer));

	announcer->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado announcer", ALLOCSET_DEFAULT_SIZES);
	return announcer;
}

/* Good until the next call. */
static Answer *
open_answer(Announcer *announcer, int64 query)
{
	Answer *answer;
	bool found;

	if (announcer->size > FLUSH_SIZE)
		announcer_flush(announcer);
	if (!announcer->changed)
		announcer->changed = answers_create(announcer->context, 16, NULL);
	answer = answers_insert(announcer->changed, query, &found);
	if (!found)
	{
		const Answer *cached = cache.answers ? answers_lookup(cache.answers, query) : NULL;

		answer->summary = cached ? cached->summary : NULL;
		answer->lines = MemoryContextAllocZero(announcer->context, sizeof(Lines));
		announcer->size += 2 * (sizeof(Answer) + sizeof(Lines) + MAX_LINE_OVERHEAD);
	}
	return answer;
}

static void
summarize_and_keep(const CountedRow *row, void *arg)
{
	const Visit *visit = arg;

	(void) summarize_row(visit->summary, row);
	if (visit->visitor)
		visit->visitor(row, visit->arg);
}

/* Make the answer's summary anew.  The visitor, if any, must not use the Announcer. */
static void
summarize(Answer *answer, RowVisitor visitor, void *arg)
{
	Tally tally;

	clear_summary(answer);
	tally = read_answer(answer);
	tally_end(&tally, summarize_and_keep, &(Visit){answer->summary, visitor, arg});
}

bool
announcer_count(Announcer *announcer, int64 query, const CountedRow *row)
{
	Answer *answer = open_answer(announcer, query);

	if (row->count < 0 && !answer->summary)
		summarize(answer, NULL, NULL);
	if (answer->summary && !summarize_row(answer->summary, row))
		return false;
	append_line(answer->lines, row);
	announcer->size += text_size(row) + LINE_OVERHEAD;
	return true;
}

static void
forget_summary(Answer *answer)
{
	if (answer->summary)
		drop_summary(answers_lookup(cache.answers, answer->query));
	answer->summary = NULL;
}

/* A start visits every answer, and most may never have a remove. */
void
announcer_visit(Announcer *announcer, int64 query, RowVisitor visitor, void *arg)
{
	Answer *answer = open_answer(announcer, query);
	bool was_cached = answer->summary != NULL;

	summarize(answer, visitor, arg);
	if (!was_cached && is_small(answer->summary))
		forget_summary(answer);
}

void
announcer_forget(Announcer *announcer, int64 query)
{
	Answer *answer = open_answer(announcer, query);

	log_delete(&announced_log, query, answer->summary ? &answer->summary->extent : &(LogExtent){0});
	forget_summary(answer);
	answer->lines->size = 0;
}

static void
write_lines(LogWriter *writer, const Answer *answer)
{
	log_append(writer, answer->query, answer->summary ? &answer->summary->extent : &(LogExtent){0},
			   answer->lines->text, answer->lines->size);
	answer->lines->size = 0;
}

static void
rewrite_row(const CountedRow *row, void *arg)
{
	const Rewrite *rewrite = arg;

	append_line(rewrite->answer->lines, row);
	if (rewrite->answer->lines->size > REWRITE_SIZE)
		write_lines(rewrite->writer, rewrite->answer);
}

static void
write_answer(LogWriter *writer, const Answer *answer)
{
	Summary *summary = answer->summary;

	if (summary && log_is_bloated(&summary->extent, answer->lines->size, summary->answer_size))
	{
		Tally tally = read_answer(answer);

		log_restart(writer, answer->query, &summary->extent);
		answer->lines->size = 0;
		tally_end(&tally, rewrite_row, &(Rewrite){writer, answer});
	}
	write_lines(writer, answer);
}

/* In the order of the index, since a round may change the answers of many thousand queries. */
static void
write_answers(answers_hash *changed)
{
	Answer *sorted = palloc(sizeof(Answer) * changed->members);
	Size count = 0;
	answers_iterator iterator;
	const Answer *answer;
	LogWriter *writer;

	answers_start_iterate(changed, &iterator);
	while ((answer = answers_iterate(changed, &iterator)))
		if (answer->lines->size > 0)
			sorted[count++] = *answer;
	if (count == 0)
		return;
	sort_by_query(sorted, count);
	writer = log_begin(&announced_log);
	for (Size i = 0; i < count; i++)
		write_answer(writer, &sorted[i]);
	log_end(writer);
}

void
announcer_flush(Announcer *announcer)
{
	MemoryContext caller;

	if (!announcer->changed)
		return;
	caller = MemoryContextSwitchTo(announcer->context);
	write_answers(announcer->changed);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(announcer->context);
	*announcer = (Announcer){announcer->context};
	if (cache.added > CACHE_SIZE)
		drop_small_summaries();
}
