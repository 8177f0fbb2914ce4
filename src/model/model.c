/*
 * model.c
 *	  Writing models: their lexicons, set_relatedness() and drop_model().
 *
 * Rows that were written before a change must still be evaluated with the model as it was.  So a
 * change notes what it replaces in model_past and sends a record through the inbox, and only the
 * coordinator deletes what is no longer needed.  A model's changes take a lock on its name, and so
 * reach the inbox in the order of their numbers.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/deed.h"
#include "base/registry.h"
#include "meaning/scores.h"
#include "meaning/tables.h"
#include "model/model.h"
#include "stream/journal.h"

#define MAX_NAME_LENGTH 255
#define REPORT_PERIOD_MS 2000

/* What set_relatedness() changes. */
typedef struct Pair
{
	Term subject;
	Term word;
} Pair;

PG_FUNCTION_INFO_V1(tornado_set_relatedness);
PG_FUNCTION_INFO_V1(tornado_drop_model);

static Oid
deed_of(const CatalogScan *row)
{
	return deed_find(MODEL_DEED, DatumGetInt64(row->values[MODEL_ID]));
}

/* Start a scan, at the model's row if there is one.  That must be the caller's. */
static bool
find_own(CatalogScan *row, const text *name)
{
	catalog_scan(row, "model_catalog", "model_catalog_pkey", NULL);
	where_name(row, MODEL_NAME, name);
	if (!catalog_next(row))
		return false;
	if (!has_privs_of_role(GetUserId(), deed_owner(deed_of(row))))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of model \"%s\"", text_to_cstring(name)));
	return true;
}

static void
check_owner(const text *name)
{
	CatalogScan row;

	(void) find_own(&row, name);
	catalog_end(&row);
}

static void
lock_name(const text *name)
{
	LockDatabaseObject(catalog_relation("model_catalog"),
					   term_hash(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name)), 0, ExclusiveLock);
}

/* The model that a call's first argument names.  Others must not get to hold up its owner. */
static const text *
lock_model(FunctionCallInfo fcinfo)
{
	const text *name;

	require_argument(fcinfo, 0, "model");
	PreventCommandIfReadOnly("a change of a model");
	name = PG_GETARG_TEXT_PP(0);
	if (VARSIZE_ANY_EXHDR(name) == 0 || VARSIZE_ANY_EXHDR(name) > MAX_NAME_LENGTH)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("name of a model must have 1 to %d bytes", MAX_NAME_LENGTH));
	check_owner(name);
	lock_name(name);
	return name;
}

static void
delete_all(const char *table, const char *index, int column, Datum id)
{
	CatalogScan scan;

	catalog_scan(&scan, table, index, NULL);
	where_id(&scan, column, DatumGetInt64(id));
	LockRelation(scan.table, RowExclusiveLock);
	while (catalog_next(&scan))
		CatalogTupleDelete(scan.table, &scan.tuple->t_self);
	catalog_end(&scan);
	CommandCounterIncrement();
}

/* Given a row of model_past. */
static void
delete_replaced(const Datum *values, const bool *nulls)
{
	if (!nulls[PAST_LEXICON])
		delete_all("model_vector", "model_vector_lexicon", VECTOR_LEXICON, values[PAST_LEXICON]);
	if (DatumGetBool(values[PAST_DROPPED]))
		delete_all("model_score", "model_score_pkey", SCORE_MODEL, values[PAST_MODEL]);
}

void
model_change_passed(int64 change)
{
	CatalogScan row;

	if (catalog_find(&row, "model_past", NULL, Int64GetDatum(change)))
	{
		delete_replaced(row.values, row.nulls);
		catalog_delete(&row);
	}
	catalog_end(&row);
}

/* Without workers there is no coordinator to wait for. */
static void
announce(Datum *values, bool *nulls)
{
	int64 change;

	if (!registry)
	{
		delete_replaced(values, nulls);
		return;
	}
	change = catalog_next_id();
	values[PAST_CHANGE] = Int64GetDatum(change);
	catalog_insert("model_past", values, nulls);
	journal_mark(RECORD_MODEL, QUERY_RELATION, change);
}

/* The model that find_own() was asked for is about to come, to go, or to get another lexicon. */
static void
announce_model(const text *name, const CatalogScan *row, bool dropped)
{
	Datum values[PAST_COLUMNS] = {
		[PAST_NAME] = PointerGetDatum(name),
		[PAST_MODEL] = row->tuple ? row->values[MODEL_ID] : (Datum) 0,
		[PAST_LEXICON] = row->tuple ? row->values[MODEL_LEXICON] : (Datum) 0,
		[PAST_DROPPED] = BoolGetDatum(dropped),
		[PAST_CONCEPT] = word_to_datum(&(Term){""}),
	};
	bool nulls[PAST_COLUMNS] = {
		[PAST_MODEL] = !row->tuple,
		[PAST_LEXICON] = !row->tuple || row->nulls[MODEL_LEXICON],
		[PAST_WORD] = true,
		[PAST_SCORE] = true,
	};

	announce(values, nulls);
}

/* After find_own(): create the model or change it.  Without a writer, it has no lexicon. */
static void
store_model(CatalogScan *row, const text *name, const char *kind, const ModelWriter *writer)
{
	announce_model(name, row, false);
	if (!row->tuple)
	{
		row->values[MODEL_NAME] = PointerGetDatum(name);
		row->values[MODEL_ID] = Int64GetDatum(catalog_next_id());
		deed_create(MODEL_DEED, DatumGetInt64(row->values[MODEL_ID]));
	}
	memset(row->nulls, false, sizeof(row->nulls));
	row->nulls[MODEL_LEXICON] = !writer;
	row->values[MODEL_LEXICON] = Int64GetDatum(writer ? writer->lexicon : 0);
	row->values[MODEL_KIND] = CStringGetTextDatum(kind);
	row->values[MODEL_WORDS] = Int64GetDatum(writer ? writer->words : 0);
	catalog_store(row);
}

void
model_write_begin(ModelWriter *writer, FunctionCallInfo fcinfo)
{
	const text *name = lock_model(fcinfo);

	*writer = (ModelWriter){name, catalog_next_id()};
	writer->table = table_open(catalog_relation("model_vector"), RowExclusiveLock);
	writer->indexes = CatalogOpenIndexes(writer->table);
	writer->next_report = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), REPORT_PERIOD_MS);
}

void
model_write_word(ModelWriter *writer, const Term *word, const Vector *vector)
{
	Datum values[VECTOR_COLUMNS] = {
		[VECTOR_LEXICON] = Int64GetDatum(writer->lexicon),
		[VECTOR_SQUARE] = Int64GetDatum(vector->square),
		[VECTOR_WEIGHT] = Float4GetDatum(vector->weight),
		[VECTOR_FORMAT] = Int16GetDatum(vector->format),
		[VECTOR_INFLECTED] = BoolGetDatum(vector->inflected),
		[VECTOR_WORD] = word_to_datum(word),
		[VECTOR_BYTES] =
			PointerGetDatum(cstring_to_text_with_len((const char *) vector->bytes, vector->size)),
	};
	bool nulls[VECTOR_COLUMNS] = {0};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(writer->table), values, nulls);

	CatalogTupleInsertWithInfo(writer->table, tuple, writer->indexes);
	heap_freetuple(tuple);
	pfree(DatumGetPointer(values[VECTOR_WORD]));
	pfree(DatumGetPointer(values[VECTOR_BYTES]));
	writer->words++;
}

void
model_write_end(ModelWriter *writer, const char *kind)
{
	CatalogScan row;

	CatalogCloseIndexes(writer->indexes);
	table_close(writer->table, NoLock);
	(void) find_own(&row, writer->name);
	store_model(&row, writer->name, kind, writer);
	catalog_end(&row);
	ereport(NOTICE,
			errmsg_plural("model \"%s\" has %lld word", "model \"%s\" has %lld words",
						  writer->words, text_to_cstring(writer->name), (long long) writer->words));
}

void
model_progress(ModelWriter *writer, const char *stage, double done, double total)
{
	TimestampTz now = GetCurrentTimestamp();

	CHECK_FOR_INTERRUPTS();
	if (now < writer->next_report)
		return;
	writer->next_report = TimestampTzPlusMilliseconds(now, REPORT_PERIOD_MS);
	if (done < total)
		ereport(NOTICE, errmsg("%s: %d%%", stage, (int) (100 * done / total)));
	else
		ereport(NOTICE, errmsg("%s: %.0f so far", stage, done));
}

static Term
word_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	TermList words;

	require_argument(fcinfo, number, name);
	words = text_document_terms(TERMS_WORDS, PG_GETARG_DATUM(number));
	if (words.count != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must be one word, but has %d", name, words.count),
				errhint("A model scores pairs of words; tornado.words() shows those of a text."));
	if (words.terms[0].length > MAX_WORD_LENGTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("argument \"%s\" is longer than %d bytes", name, MAX_WORD_LENGTH));
	return words.terms[0];
}

/* The scan is at the pair's row if it has one, which is about to change. */
static void
announce_pair(const text *name, int64 model, const Pair *pair, const CatalogScan *row)
{
	Datum values[PAST_COLUMNS] = {
		[PAST_NAME] = PointerGetDatum(name),
		[PAST_MODEL] = Int64GetDatum(model),
		[PAST_DROPPED] = BoolGetDatum(false),
		[PAST_CONCEPT] = word_to_datum(&pair->subject),
		[PAST_WORD] = word_to_datum(&pair->word),
		[PAST_SCORE] = row->tuple ? row->values[SCORE_VALUE] : (Datum) 0,
	};
	bool nulls[PAST_COLUMNS] = {[PAST_LEXICON] = true, [PAST_SCORE] = !row->tuple};

	announce(values, nulls);
}

/* Without a score, the pair loses its correction. */
static void
correct(const text *name, int64 model, const Pair *pair, const float *score)
{
	CatalogScan row;
	bool found;

	catalog_scan(&row, "model_score", "model_score_pkey", NULL);
	where_id(&row, SCORE_MODEL, model);
	where_word(&row, SCORE_CONCEPT, &pair->subject);
	where_word(&row, SCORE_WORD, &pair->word);
	found = catalog_next(&row);
	if (found && !score)
	{
		announce_pair(name, model, pair, &row);
		catalog_delete(&row);
	}
	else if (score && (!found || DatumGetFloat4(row.values[SCORE_VALUE]) != *score))
	{
		announce_pair(name, model, pair, &row);
		memset(row.nulls, false, sizeof(row.nulls));
		row.values[SCORE_MODEL] = Int64GetDatum(model);
		row.values[SCORE_CONCEPT] = word_to_datum(&pair->subject);
		row.values[SCORE_WORD] = word_to_datum(&pair->word);
		row.values[SCORE_VALUE] = Float4GetDatum(*score);
		catalog_store(&row);
	}
	catalog_end(&row);
}

Datum
tornado_set_relatedness(PG_FUNCTION_ARGS)
{
	Pair pair = {word_argument(fcinfo, 1, "concept"), word_argument(fcinfo, 2, "word")};
	bool is_itself = term_equal(&pair.subject, &pair.word);
	float score = PG_ARGISNULL(3) ? 1 : PG_GETARG_FLOAT4(3);
	const text *name;
	CatalogScan row;

	if (isnan(score) || score < 0 || score > 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"score\" must be from 0 to 1"));
	if (is_itself && score != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a word always scores 1 with itself"));
	name = lock_model(fcinfo);
	if (!find_own(&row, name))
		store_model(&row, name, "scores", NULL);
	if (!is_itself)
		correct(name, DatumGetInt64(row.values[MODEL_ID]), &pair, PG_ARGISNULL(3) ? NULL : &score);
	catalog_end(&row);
	PG_RETURN_VOID();
}

static void
remove_model(CatalogScan *row, const text *name)
{
	Oid deed = deed_of(row);

	announce_model(name, row, true);
	catalog_delete(row);
	deed_drop(deed);
}

Datum
tornado_drop_model(PG_FUNCTION_ARGS)
{
	const text *name = lock_model(fcinfo);
	CatalogScan row;

	if (find_own(&row, name))
		remove_model(&row, name);
	else if (!PG_GETARG_FLAG(1))
		scores_report_missing(name);
	catalog_end(&row);
	PG_RETURN_VOID();
}

/* Start a scan, at the row of the model with this id if there is one. */
static bool
find_by_id(CatalogScan *row, int64 id)
{
	catalog_scan(row, "model_catalog", NULL, NULL);
	while (catalog_next(row))
		if (DatumGetInt64(row->values[MODEL_ID]) == id)
			return true;
	return false;
}

/* The row may change while the lock is awaited. */
void
model_deed_dropped(int64 id)
{
	CatalogScan row;

	if (find_by_id(&row, id))
		lock_name(DatumGetTextPP(row.values[MODEL_NAME]));
	catalog_end(&row);
	if (find_by_id(&row, id))
		remove_model(&row, DatumGetTextPP(row.values[MODEL_NAME]));
	catalog_end(&row);
}
