/*
 * globe.h
 *	  Tells users of coordinates in SRID 4326 that cannot be longitude and latitude.
 */
#ifndef TORNADO_GLOBE_H
#define TORNADO_GLOBE_H

#include "stream/record.h"

/* At a registration, raise a NOTICE for such a value among the Consts, or in one of the tables. */
extern void globe_check_values(List *values);
extern void globe_check_tables(List *tables);

/* For the coordinator: a round begins, a record passes, and its counts go to stream_status. */
extern void globe_start_counts(void);
extern void globe_count(const Record *record);
extern void globe_store_counts(void);

#endif
