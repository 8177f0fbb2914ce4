/*
 * steward.h
 *	  The workers that set a hub's nodes up and take them down.
 */
#ifndef TORNADO_STEWARD_H
#define TORNADO_STEWARD_H

/* For the coordinator, between transactions: start one for each node that needs it. */
extern void stewards_tend(void);

#endif
