/*
 * row.h
 *	  Turns a result into a row of a table, and hands such rows to SQL.
 */
#ifndef TORNADO_DELIVERY_ROW_H
#define TORNADO_DELIVERY_ROW_H

#include "access/tupdesc.h"
#include "nodes/bitmapset.h"
#include "utils/tuplestore.h"

#include "delivery/reader.h"

typedef struct RowColumn RowColumn;

typedef struct RowBuilder
{
	Oid relation;
	int ncolumns; /* that can be written */
	RowColumn *columns;
	TupleDesc desc; /* of those, as c0, c1 and so on; and last of a uuid named "old" */

	/* the row that was built last */
	Datum *values;
	bool *nulls;
	bool *given; /* if not, the value is null, and the column should get its default */
} RowBuilder;

/*
 * The caller has locked the table.  A builder holds no resource but memory.  One that is "bare"
 * leaves out the columns' domains and modifiers, and so takes values that the table may not.
 */
extern RowBuilder *row_builder_create(Oid relation, bool is_bare);

/* Raises an error for a value that its column cannot take. */
extern void row_build(RowBuilder *builder, const Delivery *delivery);

/* The index of a column, or else an error; and the name of one, quoted for SQL. */
extern int row_column_index(const RowBuilder *builder, const char *name);
extern const char *row_column_name(const RowBuilder *builder, int index);

/* Rows for one statement. */
extern Tuplestorestate *rows_begin(void);

/* Run a statement in which the rows are the table "results", and free them. */
extern void rows_execute(const RowBuilder *builder, Tuplestorestate *rows, const char *statement);

/* "(a, b)" and "c0, c1" for these columns, and an INSERT of the rows into them. */
extern char *row_target_list(const RowBuilder *builder, const bool *given);
extern char *row_source_list(const RowBuilder *builder, const bool *given);
extern void rows_insert(const RowBuilder *builder, Tuplestorestate *rows, const bool *given);

#endif
