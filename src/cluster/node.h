/*
 * node.h
 *	  How a node's coordinator answers the markers of its hub.
 */
#ifndef TORNADO_NODE_H
#define TORNADO_NODE_H

extern void node_load(void);

/* Has a marker come that no sync() has begun after? */
extern bool node_wants_sync(void);

/* Of any sync(), whoever has asked for it. */
extern void node_sync_begun(void);
extern void node_sync_served(void);

/* The second is for a round, after its results. */
extern bool node_owes_answer(void);
extern void node_answer(void);

#endif
