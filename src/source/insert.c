/*
 * insert.c
 *	  Writes a source's messages to its target.
 *
 * It is a plain INSERT by the source's owner, with the defaults, triggers, constraints and policies
 * that any would meet.  Consecutive messages that leave the same defaults share one; if that fails
 * they are halved, until the message at fault is alone.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rls.h"
#include "utils/tuplestore.h"

#include "base/catalog.h"
#include "source/columns.h"
#include "source/decode.h"
#include "source/insert.h"
#include "stream/follow.h"

#define EXCERPT_BYTES 60

typedef struct Inserter
{
	const DataSource *source;
	const Identity *owner;
	Insertion *insertion;
	Decoder *decoder;
	const Message **messages; /* those that could be decoded */
	DecodedRow **rows;

	/* what the call at hand is for */
	int first;
	int count;
	uint64 inserted;
} Inserter;

/* Its beginning, in ASCII, since it may be anything. */
static char *
name_message(const Message *message)
{
	int length = Min(message->length, EXCERPT_BYTES);
	char *excerpt = memcpy(palloc0(length + 1), message->data, length);

	if (message->kind == MESSAGE_FRAME)
		return psprintf("a frame of %d bytes", message->length);
	for (int i = 0; i < length; i++)
		if (excerpt[i] < ' ' || excerpt[i] > '~')
			excerpt[i] = excerpt[i] == '\0' ? ' ' : '?';
	return psprintf("the %s \"%s%s\"", message->kind == MESSAGE_ROW ? "row" : "message", excerpt,
					length < message->length ? "..." : "");
}

static void
skip(const Inserter *inserter, const Message *message)
{
	Insertion *insertion = inserter->insertion;

	insertion->skipped++;
	if (insertion->error)
		pfree(insertion->error);
	insertion->error = message->kind == MESSAGE_TOO_LONG
						   ? pstrdup("skipped a message of more than 16 MB")
						   : psprintf("skipped %s: %s", name_message(message), guard_error.message);
}

/* A policy refuses a row with the same code as a missing privilege. */
static bool
may_be_policy(Oid target, Oid role)
{
	return check_enable_rls(target, role, true) == RLS_ENABLED &&
		   pg_class_aclcheck(target, role, ACL_INSERT) == ACLCHECK_OK;
}

InsertOutcome
insert_judge_error(Oid target, Oid role)
{
	int code = guard_error.code;

	if (code == ERRCODE_LOCK_NOT_AVAILABLE ||
		ERRCODE_TO_CATEGORY(code) == ERRCODE_TRANSACTION_ROLLBACK)
		return INSERT_BUSY;
	if (code == ERRCODE_INSUFFICIENT_PRIVILEGE && may_be_policy(target, role))
		return INSERT_DONE;
	switch (ERRCODE_TO_CATEGORY(code))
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

/* Until a restore has given the stream its triggers, no query would hear of the rows. */
static void
start_decoding(void *arg)
{
	Inserter *inserter = arg;

	inserter->decoder = decoder_create(inserter->source);
	if (!follow_is_active(inserter->source->target))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s does not have its triggers",
					   catalog_qualified_name(inserter->source->target)));
}

static void
decode_next(void *arg)
{
	Inserter *inserter = arg;

	inserter->rows[inserter->count] =
		decode_message(inserter->decoder, inserter->messages[inserter->count]);
	inserter->count++;
}

/* Input functions give bad input any code, so here every error but a lock's is the message's. */
static InsertOutcome
decode_all(Inserter *inserter, List *messages)
{
	ListCell *cell;

	if (!guard_run(start_decoding, inserter))
	{
		inserter->insertion->error = pstrdup(guard_error.message);
		return guard_error.code == ERRCODE_LOCK_NOT_AVAILABLE ? INSERT_BUSY : INSERT_FAILED;
	}
	foreach(cell, messages)
	{
		CHECK_FOR_INTERRUPTS();
		inserter->messages[inserter->count] = lfirst(cell);
		if (((Message *) lfirst(cell))->kind != MESSAGE_TOO_LONG &&
			guard_run(decode_next, inserter))
			continue;
		if (guard_error.code == ERRCODE_LOCK_NOT_AVAILABLE)
			return INSERT_BUSY;
		skip(inserter, lfirst(cell));
	}
	return INSERT_DONE;
}

static char *
insert_statement(const Inserter *inserter, TupleDesc desc)
{
	Bitmapset *given = NULL;
	StringInfoData columns;

	for (int i = inserter->first; i < inserter->first + inserter->count; i++)
		given = bms_add_members(given, inserter->rows[i]->given);
	initStringInfo(&columns);
	for (int i = bms_next_member(given, -1); i >= 0; i = bms_next_member(given, i))
		appendStringInfo(&columns, "%s%s", columns.len ? ", " : "",
						 column_quoted(TupleDescAttr(desc, i)));
	return psprintf("INSERT INTO %s (%s) SELECT %s FROM messages",
					catalog_qualified_name(inserter->source->target), columns.data, columns.data);
}

/*
 * A deferred trigger would run at the commit, where it is nobody's and its error is the worker's.
 */
static void
insert_rows(void *arg)
{
	Inserter *inserter = arg;
	TupleDesc desc = decoder_desc(inserter->decoder);
	EphemeralNamedRelationData rows = {
		.md = {"messages", InvalidOid, desc, ENR_NAMED_TUPLESTORE, inserter->count}};

	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	SPI_connect();
	rows.reldata = tuplestore_begin_heap(false, false, MAX_KILOBYTES);
	for (int i = inserter->first; i < inserter->first + inserter->count; i++)
		tuplestore_putvalues(rows.reldata, desc, inserter->rows[i]->values,
							 inserter->rows[i]->nulls);
	if (SPI_register_relation(&rows) != SPI_OK_REL_REGISTER ||
		SPI_execute(insert_statement(inserter, desc), false, 0) < 0)
		elog(ERROR, "could not insert the messages of a source");
	inserter->inserted = SPI_processed;
	tuplestore_end(rows.reldata);
	SPI_finish();
}

/* An error takes back all that its guard has done, so each INSERT has its own. */
static InsertOutcome
insert_run(Inserter *inserter, int first, int count)
{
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
	outcome = insert_judge_error(inserter->source->target, inserter->source->owner);
	if (outcome == INSERT_FAILED)
		inserter->insertion->error = pstrdup(guard_error.message);
	if (outcome != INSERT_DONE)
		return outcome;
	if (count == 1)
	{
		skip(inserter, inserter->messages[first]);
		return INSERT_DONE;
	}
	outcome = insert_run(inserter, first, count / 2);
	return outcome == INSERT_DONE ? insert_run(inserter, first + count / 2, count - count / 2)
								  : outcome;
}

InsertOutcome
insert_messages(const DataSource *source, const Identity *owner, List *messages,
				Insertion *insertion)
{
	Inserter inserter = {source, owner, insertion};
	Identity reader = {owner->role, owner->settings, false, owner->suspect};
	InsertOutcome outcome;
	int first = 0;
	int total;

	if (!messages)
		return INSERT_DONE;
	if (!ConditionalLockRelationOid(source->target, RowExclusiveLock))
		return INSERT_BUSY;
	inserter.messages = palloc(sizeof(Message *) * list_length(messages));
	inserter.rows = palloc(sizeof(DecodedRow *) * list_length(messages));
	guard_enter(&reader);
	outcome = decode_all(&inserter, messages);
	guard_leave();
	total = inserter.count;
	for (int i = 1; i <= total && outcome == INSERT_DONE; i++)
	{
		if (i < total && bms_equal(inserter.rows[i]->overridden, inserter.rows[first]->overridden))
			continue;
		outcome = insert_run(&inserter, first, i - first);
		first = i;
	}
	return outcome;
}
