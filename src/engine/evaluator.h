/*
 * evaluator.h
 *	  Runs the pipelines of one slot, in a worker of its own or in the coordinator.
 */
#ifndef TORNADO_EVALUATOR_H
#define TORNADO_EVALUATOR_H

#include "engine/message.h"

/* The body is good only during the call. */
typedef void (*ReplySender)(const Reply *reply, const void *body, Size size, void *arg);

/* Once in a process. */
extern void evaluator_start(int slot);

/* In a transaction, with the briefing's snapshot active. */
extern void evaluator_answer(const Briefing *briefing, const char *records, Size size,
							 const void *map, ReplySender sender, void *arg);

#endif
