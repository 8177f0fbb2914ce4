/*
 * valid.h
 *	  The condition that tells which rows of a stream count as reports.
 *
 * The condition is kept as the WHERE clause of a view without columns, <stream>_valid.  So
 * PostgreSQL carries it through renames and dumps, and refuses to drop what it needs.
 */
#ifndef TORNADO_VALID_H
#define TORNADO_VALID_H

#include "executor/tuptable.h"
#include "nodes/primnodes.h"

#include "stream/stream.h"

typedef struct ValidTest ValidTest;

/* Check a user's condition.  Returns it as valid_text() would. */
extern char *valid_parse(Relation table, const char *condition);

/* Create, replace or, for NULL, drop the stream's valid_view.  Waits for the table's writers. */
extern void valid_define(Stream *stream, const char *condition);

/* The condition of such a view, with the table as relation 1.  NULL for InvalidOid. */
extern Expr *valid_expression(Oid table, Oid view);

/* The same as SQL that needs no search path, over a table "s".  NULL if the stream has none. */
extern char *valid_text(const Stream *stream);

/* " WHERE ..." with that text, or an empty string. */
extern const char *valid_where_clause(const Stream *stream);

/*
 * For rows of the stream's table or of one of its partitions.  The test runs as the owner of the
 * stream, and is good in this transaction.
 */
extern ValidTest *valid_test_create(Expr *condition, Oid stream, Relation table);
extern bool valid_test_passes(ValidTest *test, TupleTableSlot *row);

#endif
