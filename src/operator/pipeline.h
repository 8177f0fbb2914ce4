/*
 * pipeline.h
 *	  A shape's plan at work in one evaluator: changes in, results out.
 */
#ifndef TORNADO_PIPELINE_H
#define TORNADO_PIPELINE_H

#include "operator/round.h"

typedef struct Pipeline Pipeline;

/* Has no queries yet.  If the shape cannot be planned, each one that it is given fails. */
extern Pipeline *pipeline_create(int64 shape);
extern void pipeline_destroy(Pipeline *pipeline);

/* In a transaction, with the round's snapshot active.  Does the round change its queries? */
extern void pipeline_run(Pipeline *pipeline, const Round *round, bool has_queries);

/* The bytes that it holds.  To get them back, have its queries fail in the next round. */
extern int64 pipeline_memory(const Pipeline *pipeline);
extern void pipeline_evict(Pipeline *pipeline);

extern bool pipeline_is_empty(const Pipeline *pipeline);

/* When it has something to do without any change. */
extern TimestampTz pipeline_due(const Pipeline *pipeline);

/* Does its answer depend on the wall clock? */
extern bool pipeline_is_timed(const Pipeline *pipeline);

/* Append its Interests, and its last survey. */
extern void pipeline_add_interests(const Pipeline *pipeline, StringInfo interests);
extern void pipeline_add_entries(const Pipeline *pipeline, SampleSet *entries);

/* From invalidation callbacks: 0 stands for every relation, and for every hash value of PROCOID. */
extern void pipeline_relation_changed(Pipeline *pipeline, Oid relation);
extern void pipeline_function_changed(Pipeline *pipeline, uint32 hash);

#endif
