/*
 * ddl.h
 *	  Keeps up with the commands that change followed tables without writing rows.
 */
#ifndef TORNADO_DDL_H
#define TORNADO_DDL_H

#include "access/attnum.h"
#include "nodes/nodes.h"

/* Some trigger is about to be dropped. */
extern void ddl_trigger_goes(Oid trigger);

/*
 * For the event triggers: a command starts or has ended; one of our triggers was dropped; a column
 * was; some relations were, whose array this sorts.
 */
extern void ddl_command_started(Node *command);
extern void ddl_command_ended(Node *command);
extern void ddl_trigger_dropped(void);
extern void ddl_column_dropped(Oid relation, const char *column);
extern void ddl_relations_dropped(Oid *relations, size_t count);

/*
 * Does the session run a dump?  With --clean that drops our triggers and tables one by one, and
 * expects each to be there until its turn.  No command says so, but its first set these two.
 */
extern bool ddl_is_of_dump(void);

#endif
