/*
 * definition.h
 *	  What becomes of a query's keys when it is registered, replaced, unregistered or found at a
 *	  start.
 */
#ifndef TORNADO_DEFINITION_H
#define TORNADO_DEFINITION_H

#include "event/query.h"

/* Let a MARK_DEFINITION take effect. */
extern void definition_apply(Publisher *publisher, const Mark *mark);

/* Was the last of those this change, and has it made a new version of a query? */
extern bool definition_registers(uint32 change);

extern void definitions_end_round(void);

#endif
