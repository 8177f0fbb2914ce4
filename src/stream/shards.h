/*
 * shards.h
 *	  Streams whose partitions are foreign tables on nodes.
 */
#ifndef TORNADO_SHARDS_H
#define TORNADO_SHARDS_H

#include "nodes/nodes.h"

#include "stream/stream.h"

enum
{
	NODE_ID,
	NODE_SERVER,
	NODE_LAYOUT,
	NODE_LEAVING
};

/* Is it partitioned, and are all of its partitions foreign tables of postgres_fdw? */
extern bool shards_are_foreign(Oid relation);

/* Is it a stream that was created so?  Nothing is captured of it on this server. */
extern bool stream_is_sharded(Oid relation);

/* Raise an error unless each partition is a whole stream of a server; of a node, if asked. */
extern void shards_check(const Stream *stream, bool on_nodes);

/* Likewise, after a command that may have given a sharded stream a partition. */
extern void shards_check_command(Node *command);

/* Are all rows of an object on one node? */
extern bool shards_keep_objects(const Stream *stream);

/* The stream has become sharded, or is no longer: move its queries to where its rows are. */
extern void shards_move_queries(const Stream *stream);

#endif
