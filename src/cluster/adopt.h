/*
 * adopt.h
 *	  Registers the queries of a hub on one of its nodes.
 */
#ifndef TORNADO_ADOPT_H
#define TORNADO_ADOPT_H

#include "feed/outbox.h"

/* Those that have waited for the node to be set up for this layout. */
extern void adopt_waiting(const HubLink *link, int64 layout);

#endif
