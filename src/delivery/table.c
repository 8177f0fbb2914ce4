/*
 * table.c
 *	  Writes results to a table, by plain statements of the current role.
 *
 * So the table's defaults, constraints, triggers and policies apply as they do to anyone.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "delivery/fingerprint.h"
#include "delivery/row.h"
#include "delivery/table.h"

/* An add or a remove that is left after netting. */
typedef struct Change
{
	const Delivery *delivery; /* NULL once it is cancelled, or a remove has found its add */
	pg_uuid_t identity;
	pg_uuid_t primary_key;
	const pg_uuid_t *replaces; /* for an add: the identity of the row that it updates */
	struct Change *next;	   /* with the same fingerprint */
} Change;

/* The changes that have one fingerprint, the latest first. */
typedef struct Pile
{
	pg_uuid_t fingerprint;
	Change *top;
} Pile;

/* Rows that go in one statement, since they leave the same columns to their defaults. */
typedef struct Run
{
	Tuplestorestate *rows;
	bool *given;
	void (*write)(const struct Run *run);
	const RowBuilder *builder;
	const Consumer *sink;
} Run;

static void
run_end(Run *run)
{
	if (run->rows)
		run->write(run);
	run->rows = NULL;
}

/* Add the row that was built last. */
static void
run_add(Run *run)
{
	const RowBuilder *builder = run->builder;

	if (run->rows && memcmp(run->given, builder->given, builder->ncolumns) != 0)
		run_end(run);
	if (!run->rows)
	{
		run->rows = rows_begin();
		run->given = memcpy(palloc(builder->ncolumns + 1), builder->given, builder->ncolumns);
	}
	tuplestore_putvalues(run->rows, builder->desc, builder->values, builder->nulls);
}

static void
insert_run(const Run *run)
{
	rows_insert(run->builder, run->rows, run->given);
}

/* The row is good until the next is built in that context. */
static void
build_in(MemoryContext scratch, RowBuilder *builder, const Delivery *delivery)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(scratch);
	row_build(builder, delivery);
	MemoryContextSwitchTo(caller);
}

static MemoryContext
create_scratch(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "tornado row", ALLOCSET_DEFAULT_SIZES);
}

void
table_append(Oid relation, List *deliveries)
{
	RowBuilder *builder = row_builder_create(relation, false);
	MemoryContext scratch = create_scratch();
	Run run = {.write = insert_run, .builder = builder};
	ListCell *cell;

	foreach(cell, deliveries)
	{
		build_in(scratch, builder, lfirst(cell));
		run_add(&run);
	}
	run_end(&run);
	MemoryContextDelete(scratch);
}

static HTAB *
create_piles(void)
{
	HASHCTL control = {
		.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(Pile), .hcxt = CurrentMemoryContext};

	return hash_create("tornado changes", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
pile_push(HTAB *piles, const pg_uuid_t *fingerprint, Change *change)
{
	bool found;
	Pile *pile = hash_search(piles, fingerprint, HASH_ENTER, &found);

	change->next = found ? pile->top : NULL;
	pile->top = change;
}

/* NULL if there is none. */
static Change *
pile_pop(HTAB *piles, const pg_uuid_t *fingerprint)
{
	Pile *pile = hash_search(piles, fingerprint, HASH_FIND, NULL);
	Change *change = pile ? pile->top : NULL;

	if (change)
		pile->top = change->next;
	return change;
}

static Fingerprinter
fingerprinter_for(const RowBuilder *builder, List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
		columns = lappend_int(columns, row_column_index(builder, lfirst(cell)));
	return fingerprinter_create(builder->desc, columns);
}

/*
 * A Change for each delivery; a remove cancels an earlier add of its row.  The builder is bare,
 * since a remove without its exact values may not fit the table, as for a geometry with M.
 */
static Change *
net_changes(const Consumer *sink, List *deliveries, MemoryContext scratch)
{
	RowBuilder *bare = row_builder_create(sink->relation, true);
	Fingerprinter identity = fingerprinter_for(bare, sink->identity);
	Fingerprinter primary_key = fingerprinter_for(bare, sink->primary_key);
	Change *changes = palloc0(sizeof(Change) * list_length(deliveries));
	HTAB *adds = create_piles();
	ListCell *cell;

	foreach(cell, deliveries)
	{
		Change *change = &changes[foreach_current_index(cell)];
		MemoryContext caller;
		Change *add;

		change->delivery = lfirst(cell);
		build_in(scratch, bare, change->delivery);
		caller = MemoryContextSwitchTo(scratch);
		change->identity = fingerprint(&identity, bare->values, bare->nulls);
		if (sink->primary_key)
			change->primary_key = fingerprint(&primary_key, bare->values, bare->nulls);
		MemoryContextSwitchTo(caller);
		if (change->delivery->entry.op == FEED_ADD)
			pile_push(adds, &change->identity, change);
		else if ((add = pile_pop(adds, &change->identity)))
			add->delivery = change->delivery = NULL;
	}
	return changes;
}

static bool
is_op(const Change *change, FeedOp op)
{
	return change->delivery && change->delivery->entry.op == op;
}

/* An add takes the place of a remove that has its primary key. */
static void
pair_changes(Change *changes, int count)
{
	HTAB *removes = create_piles();

	for (int i = 0; i < count; i++)
		if (is_op(&changes[i], FEED_REMOVE))
			pile_push(removes, &changes[i].primary_key, &changes[i]);
	for (int i = 0; i < count; i++)
	{
		Change *remove =
			is_op(&changes[i], FEED_ADD) ? pile_pop(removes, &changes[i].primary_key) : NULL;

		if (!remove)
			continue;
		changes[i].replaces = &remove->identity;
		remove->delivery = NULL;
	}
}

static void
set_old(RowBuilder *builder, const pg_uuid_t *identity)
{
	builder->values[builder->ncolumns] = PointerGetDatum(identity);
	builder->nulls[builder->ncolumns] = false;
}

/* Of equal rows, as many go as were removed. */
static void
delete_rows(const Consumer *sink, RowBuilder *builder, const Change *changes, int count)
{
	const char *table = catalog_qualified_name(sink->relation);
	Tuplestorestate *rows = rows_begin();

	memset(builder->nulls, true, builder->ncolumns);
	for (int i = 0; i < count; i++)
	{
		if (!is_op(&changes[i], FEED_REMOVE))
			continue;
		set_old(builder, &changes[i].identity);
		tuplestore_putvalues(rows, builder->desc, builder->values, builder->nulls);
	}
	rows_execute(
		builder, rows,
		psprintf("DELETE FROM ONLY %s WHERE ctid = ANY (ARRAY("
				 "SELECT found.place FROM (SELECT old, count(*) FROM results GROUP BY 1) gone, "
				 "LATERAL (SELECT t.ctid FROM ONLY %s t WHERE %s = gone.old "
				 "LIMIT gone.count) found (place)))",
				 table, table, fingerprint_expression("t", sink->identity)));
}

/* The row to update is missing if it was rejected, or if someone has deleted it. */
static void
update_run(const Run *run)
{
	const char *targets = row_target_list(run->builder, run->given);
	const char *sources = row_source_list(run->builder, run->given);

	rows_execute(run->builder, run->rows,
				 psprintf("MERGE INTO ONLY %s t USING results ON %s = results.old "
						  "WHEN MATCHED THEN UPDATE SET %s = ROW(%s) "
						  "WHEN NOT MATCHED THEN INSERT %s VALUES (%s)",
						  catalog_qualified_name(run->sink->relation),
						  fingerprint_expression("t", run->sink->identity), targets, sources,
						  targets, sources));
}

/* The adds that update a row, or those that do not. */
static void
write_adds(const Consumer *sink, RowBuilder *builder, const Change *changes, int count,
		   bool updates, MemoryContext scratch)
{
	Run run = {.write = updates ? update_run : insert_run, .builder = builder, .sink = sink};

	for (int i = 0; i < count; i++)
	{
		if (!is_op(&changes[i], FEED_ADD) || (changes[i].replaces != NULL) != updates)
			continue;
		build_in(scratch, builder, changes[i].delivery);
		if (updates)
			set_old(builder, changes[i].replaces);
		run_add(&run);
	}
	run_end(&run);
}

void
table_apply(const Consumer *sink, List *deliveries)
{
	RowBuilder *builder = row_builder_create(sink->relation, false);
	MemoryContext scratch = create_scratch();
	Change *changes = net_changes(sink, deliveries, scratch);
	int count = list_length(deliveries);

	if (sink->primary_key)
		pair_changes(changes, count);
	delete_rows(sink, builder, changes, count);
	write_adds(sink, builder, changes, count, true, scratch);
	write_adds(sink, builder, changes, count, false, scratch);
	MemoryContextDelete(scratch);
}
