/*
 * blockers.h
 *	  Deals with the functions of shapes that stand in the way of ALTER and DROP.
 */
#ifndef TORNADO_BLOCKERS_H
#define TORNADO_BLOCKERS_H

#include "nodes/pg_list.h"

/* Set up the hook that puts queries' names into errors; once, when the library is loaded. */
extern void blockers_install(void);

/* For the event trigger: move aside the functions that have no reason to block this command. */
extern void blockers_command_started(const Node *command);

/* A shape in a user's words, such as: query "alerts" (and 2 more like it). */
extern char *blockers_describe(int64 shape);

/* The relations that a shape's function names. */
extern List *blockers_relations_of(Oid function);

#endif
