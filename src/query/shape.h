/*
 * shape.h
 *	  What queries that differ only in constants share, and how it is stored.
 */
#ifndef TORNADO_SHAPE_H
#define TORNADO_SHAPE_H

#include "nodes/parsenodes.h"

#include "base/identity.h"
#include "source/action.h"

typedef struct Shape
{
	int64 id;
	Oid function; /* InvalidOid until it is stored, and once it is retired */
	Oid owner;
	Query *query;
	List *types; /* of $1, $2, ... */
	List *names; /* of those that were written as @name */
	bool changes;
	bool indexed;
	bool needs_past;
	bool sharded;
	bool stepwise; /* results are sent for each change and moment, never summed over a round */
	Action action; /* only its kind, until it has been loaded */
	List *settings;
	List *followed;
	List *streams;
	List *masters;
} Shape;

/* Compares two lists of settings, or of names. */
extern bool same_strings(List *a, List *b);

/* Who a worker becomes to run the shape. */
extern Identity shape_identity(const Shape *shape);

/*
 * Set id and function, to those of an equal shape if there is one.  It cannot be retired until
 * commit.  A shape that has an id already takes the place of the suspended one of that id.
 */
extern void shape_store(Shape *shape);

/* Store another query, of the same meaning, for a shape that was loaded. */
extern void shape_redefine(Shape *shape);

/* Keep a shape from being retired until commit.  It may have been so already. */
extern void shape_lock(const Shape *shape);

/* InvalidOid if the shape is retired or suspended. */
extern Oid shape_function(int64 id);

/* Wait until nobody is giving the shape a query, and keep it so.  False if it has no function. */
extern bool shape_lock_alone(int64 id);

/* Drop the function, if there is one, and leave the shape's row and queries as they are. */
extern void shape_drop_function(int64 id);

/* As of now, retired or not; NULL if nothing is left of it. */
extern Shape *shape_load(int64 id);
extern bool shape_is_retired(int64 id);

/* Also of one whose function this transaction has dropped, if told so beforehand. */
extern Oid shape_owner(int64 id);
extern void shape_note_drop(Oid function);

/* The id in a function's name; 0 if that is not the name of a shape. */
extern int64 shape_named(const char *name);

/* Retire a shape if it has no queries.  False if someone may be about to give it one. */
extern bool shape_release(int64 id);

/* For the coordinator, once no change is left that needs a retired shape.  Returns its tables. */
extern List *shape_forget(int64 id);

#endif
