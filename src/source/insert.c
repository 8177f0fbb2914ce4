/*
 * insert.c
 *	  Writes a source's messages to its target.
 *
 * Messages are taken a batch at a time: first all are decoded, and then the rows are written.  That
 * is a plain INSERT by the source's owner, with the defaults, triggers, constraints and policies
 * that any would meet.  Consecutive rows that leave the same defaults share one; if that fails they
 * are halved, until the row at fault is alone.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/tuplestore.h"

#include "base/catalog.h"
#include "source/columns.h"
#include "source/conflict.h"
#include "source/decode.h"
#include "source/insert.h"
#include "source/mapping.h"
#include "stream/follow.h"

/* A batch ends with the message that takes it to so many rows, or messages. */
#define BATCH_ROWS 5000

typedef struct Inserter
{
	const DataSource *source;
	const Identity *owner;
	Insertion *insertion;
	MemoryContext context; /* the caller's */
	Decoder *decoder;
	Conflict conflict;

	/* for the option "select" */
	MemoryContext mapping_context; /* NULL without it */
	Mapping *mapping;
	uint64 mapping_epoch; /* of the guard, when the mapping began */

	List *rows; /* the batch's DecodedRows */

	/* what the call at hand is for */
	const Message *message;
	List *tuples; /* that the mapping has made of the message */
	HeapTuple tuple;
	int first;
	int count;
	bool one_by_one;
	uint64 inserted;
} Inserter;

static void
skip(const Inserter *inserter, const Message *message, const char *column)
{
	skips_add(&inserter->insertion->skips, message,
			  column ? psprintf("%s, for column \"%s\"", guard_error.message, column)
					 : guard_error.message);
}

static bool
met_lock(void)
{
	return guard_error.code == ERRCODE_LOCK_NOT_AVAILABLE ||
		   ERRCODE_TO_CATEGORY(guard_error.code) == ERRCODE_TRANSACTION_ROLLBACK;
}

/* The last error is not any one message's. */
static InsertOutcome
stop(const Inserter *inserter)
{
	inserter->insertion->error = MemoryContextStrdup(inserter->context, guard_error.message);
	return met_lock() ? INSERT_BUSY : INSERT_FAILED;
}

/*
 * Input functions and users' expressions give bad input almost any code, so an error in decoding is
 * the message's unless it surely is not.  With INSERT_DONE, other messages may do.
 */
static InsertOutcome
judge_decoding(const Inserter *inserter, const char *column)
{
	if (met_lock() || (inserter->mapping_context && !column &&
					   (guard_error.code == ERRCODE_INSUFFICIENT_PRIVILEGE ||
						guard_error.code == ERRCODE_DISK_FULL ||
						ERRCODE_TO_CATEGORY(guard_error.code) == ERRCODE_CONNECTION_EXCEPTION)))
		return stop(inserter);
	skip(inserter, inserter->message, column);
	return INSERT_DONE;
}

/* Until a restore has given the stream its triggers, no query would hear of the rows. */
static void
start_decoding(void *arg)
{
	Inserter *inserter = arg;
	MemoryContext caller = MemoryContextSwitchTo(inserter->context);

	inserter->conflict = conflict_option(inserter->source);
	inserter->decoder = decoder_create(inserter->source);
	MemoryContextSwitchTo(caller);
	if (!follow_is_active(inserter->source->target))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s does not have its triggers",
					   catalog_qualified_name(inserter->source->target)));
}

static void
begin_mapping(void *arg)
{
	Inserter *inserter = arg;
	MemoryContext caller = MemoryContextSwitchTo(inserter->mapping_context);

	MemoryContextReset(inserter->mapping_context);
	inserter->mapping = mapping_begin(inserter->source);
	inserter->mapping_epoch = guard_epoch;
	MemoryContextSwitchTo(caller);
}

/* Any error takes the running SELECT with it. */
static bool
is_mapping(const Inserter *inserter)
{
	return inserter->mapping && inserter->mapping_epoch == guard_epoch;
}

static void
end_mapping(void *inserter)
{
	mapping_end(((Inserter *) inserter)->mapping);
}

static void
run_mapping(void *arg)
{
	Inserter *inserter = arg;

	inserter->tuples = mapping_run(inserter->mapping, inserter->message);
}

static void
decode_row(void *arg)
{
	Inserter *inserter = arg;
	DecodedRow *row = inserter->tuple
						  ? decode_tuple(inserter->decoder, inserter->message,
										 mapping_desc(inserter->mapping), inserter->tuple)
						  : decode_message(inserter->decoder, inserter->message);

	inserter->rows = lappend(inserter->rows, row);
}

static InsertOutcome
try_row(Inserter *inserter, HeapTuple tuple)
{
	inserter->tuple = tuple;
	CHECK_FOR_INTERRUPTS();
	if (guard_run(decode_row, inserter))
		return INSERT_DONE;
	return judge_decoding(inserter, decoder_column(inserter->decoder));
}

/* If the SELECT fails, a message gives no row; a row that does not fit costs only itself. */
static InsertOutcome
try_message(Inserter *inserter, const Message *message)
{
	InsertOutcome outcome = INSERT_DONE;

	StaticAssertStmt(MAX_MESSAGE_BYTES == 16 << 20, "the reason names another limit");
	inserter->message = message;
	if (message->kind == MESSAGE_TOO_LONG)
		skips_add(&inserter->insertion->skips, message, "a message of more than 16 MB");
	else if (!inserter->mapping_context || message->kind != MESSAGE_JSON)
		outcome = try_row(inserter, NULL);
	else if (!is_mapping(inserter) && !guard_run(begin_mapping, inserter))
		outcome = stop(inserter);
	else if (!guard_run(run_mapping, inserter))
		outcome = judge_decoding(inserter, NULL);
	else
		for (int i = 0; i < list_length(inserter->tuples) && outcome == INSERT_DONE; i++)
			outcome = try_row(inserter, list_nth(inserter->tuples, i));
	return outcome;
}

/* Decode the messages from *next on, and move that past them. */
static InsertOutcome
decode_batch(Inserter *inserter, List *messages, int *next)
{
	const Identity *owner = inserter->owner;
	Identity reader = {owner->role, owner->settings, false, owner->suspect};
	int end = Min(*next + BATCH_ROWS, list_length(messages));
	InsertOutcome outcome = INSERT_DONE;

	inserter->rows = NIL;
	guard_enter(&reader);
	if (!inserter->decoder && !guard_run(start_decoding, inserter))
		outcome = stop(inserter);
	while (outcome == INSERT_DONE && *next < end && list_length(inserter->rows) < BATCH_ROWS)
		outcome = try_message(inserter, list_nth(messages, (*next)++));
	if (is_mapping(inserter) && !guard_run(end_mapping, inserter))
		outcome = stop(inserter);
	guard_leave();
	return outcome;
}

static const DecodedRow *
row_at(const Inserter *inserter, int index)
{
	return list_nth(inserter->rows, index);
}

static char *
insert_statement(const Inserter *inserter, TupleDesc desc)
{
	Bitmapset *given = NULL;
	const char *columns;

	for (int i = inserter->first; i < inserter->first + inserter->count; i++)
		given = bms_add_members(given, row_at(inserter, i)->given);
	columns = column_list(desc, given, "");
	return psprintf("INSERT INTO %s AS target (%s) SELECT %s FROM messages %s",
					catalog_qualified_name(inserter->source->target), columns, columns,
					conflict_clause(inserter->source, given));
}

/*
 * A deferred trigger would run at the commit, where it is nobody's and its error is the worker's.
 */
static void
insert_rows(void *arg)
{
	Inserter *inserter = arg;
	TupleDesc desc = decoder_desc(inserter->decoder);
	int step = inserter->one_by_one ? 1 : inserter->count;
	EphemeralNamedRelationData rows = {
		.md = {"messages", InvalidOid, desc, ENR_NAMED_TUPLESTORE, step}};
	SPIPlanPtr plan = NULL;

	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	SPI_connect();
	if (SPI_register_relation(&rows) == SPI_OK_REL_REGISTER)
		plan = SPI_prepare(insert_statement(inserter, desc), 0, NULL);
	inserter->inserted = 0;
	for (int first = inserter->first; first < inserter->first + inserter->count; first += step)
	{
		rows.reldata = tuplestore_begin_heap(false, false, MAX_KILOBYTES);
		for (int i = first; i < first + step; i++)
			tuplestore_putvalues(rows.reldata, desc, row_at(inserter, i)->values,
								 row_at(inserter, i)->nulls);
		if (!plan || SPI_execute_plan(plan, NULL, NULL, false, 0) < 0)
			elog(ERROR, "could not insert the messages of a source");
		inserter->inserted += SPI_processed;
		tuplestore_end(rows.reldata);
		guard_progress();
	}
	SPI_finish();
}

/* A policy refuses a row with the same code as a missing privilege. */
static bool
may_be_policy(Oid target, Oid role, AclMode needed)
{
	return check_enable_rls(target, role, true) == RLS_ENABLED &&
		   pg_class_aclmask(target, role, needed, ACLMASK_ALL) == needed;
}

static InsertOutcome
judge_writing(Oid target, Oid role, AclMode needed)
{
	if (met_lock())
		return INSERT_BUSY;
	if (guard_error.code == ERRCODE_INSUFFICIENT_PRIVILEGE && may_be_policy(target, role, needed))
		return INSERT_DONE;
	switch (ERRCODE_TO_CATEGORY(guard_error.code))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_INVALID_SCHEMA_NAME:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return INSERT_FAILED;
		default:
			return INSERT_DONE;
	}
}

InsertOutcome
insert_judge_error(Oid target, Oid role)
{
	return judge_writing(target, role, ACL_INSERT);
}

/*
 * An error takes back all that its guard has done, so each run has its own.  One INSERT cannot
 * update a row twice, so rows that turn out to share a key get one each.
 */
static InsertOutcome
insert_run(Inserter *inserter, int first, int count)
{
	AclMode needed =
		ACL_INSERT | (inserter->conflict == CONFLICT_UPDATE ? ACL_SELECT | ACL_UPDATE : 0);
	InsertOutcome outcome;
	bool succeeded;

	inserter->first = first;
	inserter->count = count;
	guard_enter(inserter->owner);
	succeeded = guard_run(insert_rows, inserter);
	guard_leave();
	if (succeeded)
	{
		inserter->insertion->rows += (int64) inserter->inserted;
		return INSERT_DONE;
	}
	if (judge_writing(inserter->source->target, inserter->source->owner, needed) != INSERT_DONE)
		return stop(inserter);
	if (count == 1)
	{
		skip(inserter, row_at(inserter, first)->message, NULL);
		return INSERT_DONE;
	}
	if (guard_error.code == ERRCODE_CARDINALITY_VIOLATION && !inserter->one_by_one)
	{
		inserter->one_by_one = true;
		return insert_run(inserter, first, count);
	}
	outcome = insert_run(inserter, first, count / 2);
	return outcome == INSERT_DONE ? insert_run(inserter, first + count / 2, count - count / 2)
								  : outcome;
}

/* To an update, leaving a column out is never the same as null. */
static bool
may_share_insert(const Inserter *inserter, const DecodedRow *a, const DecodedRow *b)
{
	return inserter->conflict == CONFLICT_UPDATE ? bms_equal(a->given, b->given)
												 : bms_equal(a->overridden, b->overridden);
}

static InsertOutcome
insert_batch(Inserter *inserter)
{
	int total = list_length(inserter->rows);
	InsertOutcome outcome = INSERT_DONE;
	int first = 0;

	for (int i = 1; i <= total && outcome == INSERT_DONE; i++)
	{
		if (i < total && may_share_insert(inserter, row_at(inserter, i), row_at(inserter, first)))
			continue;
		outcome = insert_run(inserter, first, i - first);
		first = i;
	}
	return outcome;
}

InsertOutcome
insert_messages(const DataSource *source, const Identity *owner, List *messages,
				Insertion *insertion)
{
	Inserter inserter = {source, owner, insertion, CurrentMemoryContext};
	InsertOutcome outcome = INSERT_DONE;
	MemoryContext batch;

	if (!messages)
		return INSERT_DONE;
	if (!ConditionalLockRelationOid(source->target, RowExclusiveLock))
		return INSERT_BUSY;
	if (option_value(source->options, "select"))
		inserter.mapping_context =
			AllocSetContextCreate(inserter.context, "tornado mapping", ALLOCSET_DEFAULT_SIZES);
	batch = AllocSetContextCreate(inserter.context, "tornado rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(batch);
	for (int next = 0; next < list_length(messages) && outcome == INSERT_DONE;)
	{
		outcome = decode_batch(&inserter, messages, &next);
		if (outcome == INSERT_DONE)
			outcome = insert_batch(&inserter);
		MemoryContextReset(batch);
	}
	MemoryContextSwitchTo(inserter.context);
	return outcome;
}
