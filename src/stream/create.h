/*
 * create.h
 *	  What others need of the making of streams.
 */
#ifndef TORNADO_CREATE_H
#define TORNADO_CREATE_H

#include "stream/stream.h"

/* Index those of the StreamColumns that the stream has, unless that is done already. */
extern void stream_create_index(const Stream *stream, const char *method, List *columns);

#endif
