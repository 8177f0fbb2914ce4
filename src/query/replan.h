/*
 * replan.h
 *	  Draws anew what the catalog says of the plans of shapes that an earlier version has stored.
 */
#ifndef TORNADO_REPLAN_H
#define TORNADO_REPLAN_H

/* For the coordinator.  True if the workers must start anew, once this has committed. */
extern bool replan_shapes(void);

#endif
