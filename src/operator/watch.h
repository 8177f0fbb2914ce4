/*
 * watch.h
 *	  Notices the changes of the system catalogs that may concern a pipeline's plan.
 */
#ifndef TORNADO_WATCH_H
#define TORNADO_WATCH_H

#include "operator/pipeline.h"

#define DEFINITION_GONE "the definition of the query is gone"

/* For a plan that has just been made, in CurrentMemoryContext. */
extern Watch *watch_create(const ShapePlan *plan);

extern bool watch_is_stale(const Watch *watch);

/* Plan again.  Raises an error if the owner has lost a privilege; false if the plan is another. */
extern bool watch_confirm(Pipeline *pipeline);

#endif
