/*
 * rebind.h
 *	  Lets ALTER TABLE change the columns that no query reads of <stream>_latest and <stream>_moves.
 */
#ifndef TORNADO_REBIND_H
#define TORNADO_REBIND_H

#include "query/shape.h"

/* For the event triggers: before ddl_command_started(), and after ddl_command_ended(). */
extern void rebind_command_started(Node *command);
extern void rebind_command_ended(const Node *command);

/* For a worker, before it uses a shape that it has loaded.  Starts over if that was bound anew. */
extern void rebind_lock_views(const Shape *shape);

#endif
