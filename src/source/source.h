/*
 * source.h
 *	  What the catalog says of sources.
 */
#ifndef TORNADO_SOURCE_H
#define TORNADO_SOURCE_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#define MAX_SOURCE_NAME_BYTES 255

typedef struct DataSource
{
	int64 id;
	int32 version;
	Oid target;
	Oid relation; /* that it reads, if any */
	char *name;
	char *wrapper;
	Jsonb *options;
	List *settings; /* of the session that created it */
	Oid function;	/* stands for it among PostgreSQL's objects */
	Oid owner;		/* of the function */
} DataSource;

/* Stored as these letters.  Only an active source has a state. */
typedef enum SourceState
{
	SOURCE_CONNECTING = 'i',
	SOURCE_CONNECTED = 'c',
	SOURCE_FAILED = 'f'
} SourceState;

/* A source that has never run has no row, which reads as zeroes. */
typedef struct SourceStatus
{
	int64 source;
	int64 rows;
	int64 bytes;
	int64 errors;
	SourceState state;
	char *position; /* where a wrapper that resumes has got to */
	char *last_error;
} SourceStatus;

/* As of now; NULL if there is none. */
extern DataSource *source_named(const char *name);
extern DataSource *source_load(int64 id);
extern List *source_list(void);

extern DataSource *source_copy(const DataSource *source);

/* As source_named(), but raises an error for another role's source, and if asked for none. */
extern DataSource *source_open(const char *name, bool missing_ok);

/* Keep others from creating, replacing and dropping sources until the commit. */
extern void source_lock_catalog(void);

/* A new one, whose id is 0, becomes the current role's.  Both wait for a worker that is writing. */
extern void source_store(DataSource *source);
extern void source_remove(const DataSource *source);

/* For a worker: keep the source as it is until the commit.  False if it is being changed. */
extern bool source_try_share(const DataSource *source);

/* Set the function and the owner anew, without reading any of Tornado's tables. */
extern void source_find_owner(DataSource *source);

extern SourceStatus source_status_read(int64 source);
extern void source_status_write(const SourceStatus *status);

#endif
