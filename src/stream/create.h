/*
 * create.h
 *	  What others need of the making of streams.
 */
#ifndef TORNADO_CREATE_H
#define TORNADO_CREATE_H

#include "storage/lockdefs.h"

#include "stream/stream.h"

/* Index those of the StreamColumns that the stream has, unless that is done already. */
extern void stream_create_index(const Stream *stream, const char *method, List *columns);

extern void stream_lock_as_owner(Oid relation, LOCKMODE mode);

#endif
