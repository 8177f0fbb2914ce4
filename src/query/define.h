/*
 * define.h
 *	  Decides what a query's shape is: its streams, its masters, what it emits and how it runs.
 */
#ifndef TORNADO_DEFINE_H
#define TORNADO_DEFINE_H

#include "query/lift.h"
#include "query/plan.h"

typedef enum Emit
{
	EMIT_DEFAULT,
	EMIT_MATCHES,
	EMIT_CHANGES
} Emit;

/* What is asked for, by or for the current role. */
typedef struct Request
{
	Lifted lifted;
	Emit emit;
	ActionKind action;
	List *masters; /* NIL for all streams */
	List *settings;
	bool stepwise;
} Request;

/* The settings that a query keeps, if this session registers it for the current role. */
extern List *define_settings(const Query *query);

/* For another SELECT or other values, with all else as a stored shape has it. */
extern Request request_like(const Shape *shape, Lifted lifted);

/* Check a request and plan it; plan->shape is not stored. */
extern ShapePlan *define_plan(const Request *request);

/* Also follow its tables, store its shape and try its values.  Good until the next call. */
extern const ShapePlan *define_and_store(const Request *request);

/* Follow its tables, and store its shape in place of a suspended one. */
extern void define_in_place(const Request *request, int64 id);

#endif
