/*
 * evaluator.h
 *	  Runs the pipelines of one slot, in a worker of its own or in the coordinator.
 */
#ifndef TORNADO_EVALUATOR_H
#define TORNADO_EVALUATOR_H

#include "engine/message.h"
#include "partition/map.h"

/* The body is good only during the call. */
typedef void (*ReplySender)(const Reply *reply, const void *body, Size size, void *arg);

/* Once in a process. */
extern void evaluator_start(int slot, bool is_auxiliary);

/* In a transaction, with the briefing's snapshot active.  The map is NULL if it is as before. */
extern void evaluator_answer(const Briefing *briefing, const PartitionMap *map, const char *body,
							 Size size, ReplySender sender, void *arg);

/* After running out of memory outside a guard: the next evaluator is to fail the shape at fault. */
extern void evaluator_blame_heaviest(void);

#endif
