/*
 * action.h
 *	  ACTIVATE and DEACTIVATE: what a query's results do to the sources that they name.
 */
#ifndef TORNADO_ACTION_H
#define TORNADO_ACTION_H

/* Stored as these letters. */
typedef enum ActionKind
{
	ACTION_NONE = 0,
	ACTION_ACTIVATE = 'a',
	ACTION_DEACTIVATE = 'd'
} ActionKind;

typedef struct Action
{
	ActionKind kind;
	Oid role;
	NameData column; /* the first of the output */
} Action;

/* Sums up the actions of one round, in CurrentMemoryContext. */
typedef struct Actor Actor;

extern Actor *actor_create(void);

/*
 * Set the switch of the source that a row of JSON names; or change the number of times that a
 * query's answer has it.  Both return NULL, or why the name will not do.
 */
extern const char *actor_switch(Actor *actor, const Action *action, const char *row, int length);
extern const char *actor_hold(Actor *actor, int64 query, const Action *action, const char *row,
							  int length, int64 count);

/* Let go of all that a query holds.  Cheap where no query holds anything. */
extern void actor_release(Actor *actor, int64 query);

/* Write what has changed, in the round's transaction. */
extern void actor_end(Actor *actor);

#endif
