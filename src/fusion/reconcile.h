/*
 * reconcile.h
 *	  Makes a copy hold just the rows of its stream, after a change that no row trigger saw.
 */
#ifndef TORNADO_RECONCILE_H
#define TORNADO_RECONCILE_H

#include "fusion/clusters.h"
#include "stream/inbox.h"

/*
 * The stream, which the caller has locked, is taken as it was after the change at this position. If
 * asked to, the rows that stay are clustered anew, in the order in which they came.
 */
extern void reconcile(Clusters *clusters, Oid stream, const Position *position, bool anew);

#endif
