/*
 * fusion.h
 *	  What the catalog says of deduplicated streams, and keeping that in step with DDL.
 */
#ifndef TORNADO_FUSION_H
#define TORNADO_FUSION_H

#include "stream/stream.h"

typedef struct Fusion
{
	Oid stream;
	Oid copy;
	Oid view;
	double distance;
	Interval within;
	float similarity;
} Fusion;

/* As of now; NULL if there is none.  The relation is any of a fusion's three. */
extern Fusion *fusion_find(Oid relation);
extern List *fusion_list(void);

/* Is this the copy, or the view, of some stream? */
extern bool fusion_is_copy(Oid relation);
extern bool fusion_is_view(Oid relation);

extern void fusion_store(const Fusion *fusion);

/* For the event triggers, as in stream/ddl.h. */
extern void fusion_command_started(Node *command);
extern void fusion_command_ended(Node *command);
extern void fusion_relations_dropped(const Oid *relations, size_t count);

/* Let just those read each copy who may read its stream. */
extern void fusion_follow_privileges(void);

#endif
