/*
 * catalog.h
 *	  Access to Tornado's own tables, as PostgreSQL accesses its catalogs: without privileges,
 *	  triggers or the executor.  The columns are those of the scripts in sql/, from 0.
 */
#ifndef TORNADO_CATALOG_H
#define TORNADO_CATALOG_H

#include "access/genam.h"
#include "access/htup.h"
#include "access/skey.h"
#include "nodes/pg_list.h"
#include "storage/buf.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#define TORNADO_SCHEMA "tornado"

enum
{
	STREAM_RELATION,
	STREAM_LOCATION,
	STREAM_TEXT,
	STREAM_TIME,
	STREAM_OBJECT,
	STREAM_RETENTION,
	STREAM_EVENT_CLOCK,
	STREAM_LATEST_VIEW,
	STREAM_MOVES_VIEW,
	STREAM_SHARDED,
	STREAM_VALID_VIEW,
	STREAM_PREVIOUS,
	STREAM_COLUMNS
};

enum
{
	CLOCK_LOG_RELATION,
	CLOCK_LOG_SEEN,
	CLOCK_LOG_COLUMNS
};

enum
{
	INBOX_XID,
	INBOX_PART,
	INBOX_LSN,
	INBOX_AT,
	INBOX_BATCH,
	INBOX_COLUMNS
};

enum
{
	LANE_ID,
	LANE_FORMAT,
	LANE_CURSOR,
	LANE_WALL,
	LANE_STREAMS,
	LANE_SEEN,
	LANE_SYNCED,
	LANE_REJOIN_AT,
	LANE_COLUMNS
};

enum
{
	SHAPE_ID,
	SHAPE_KEY,
	SHAPE_CHANGES,
	SHAPE_INDEXED,
	SHAPE_PARAMETERS,
	SHAPE_SETTINGS,
	SHAPE_FOLLOWED,
	SHAPE_STREAMS,
	SHAPE_MASTERS,
	SHAPE_NEEDS_PAST,
	SHAPE_ACTION,
	SHAPE_SHARDED,
	SHAPE_RETIRED,
	SHAPE_PLANNED_BY,
	SHAPE_STEPWISE,
	SHAPE_COLUMNS
};

enum
{
	QUERY_ID,
	QUERY_VERSION,
	QUERY_SHAPE,
	QUERY_CHANGES,
	QUERY_KEEP,
	QUERY_EXPIRES,
	QUERY_NAME,
	QUERY_CHANNEL,
	QUERY_ARGUMENTS,
	QUERY_SIGNATURE,
	QUERY_TEXT,
	QUERY_PARAMS,
	QUERY_SHARDED,
	QUERY_KEY,
	QUERY_ADD_AFTER,
	QUERY_REMOVE_AFTER,
	QUERY_COOLDOWN,
	QUERY_EVERY,
	QUERY_COLUMNS
};

enum
{
	RETIRED_ID,
	RETIRED_NAME,
	RETIRED_OWNER,
	RETIRED_OWNER_NAME,
	RETIRED_KEY,
	RETIRED_COLUMNS
};

enum
{
	STATUS_QUERY,
	STATUS_ENDED_VERSION,
	STATUS_ERRORS,
	STATUS_TRIMMED_SEQ,
	STATUS_TRIMMED_RESULTS,
	STATUS_REASON,
	STATUS_LAST_ERROR,
	STATUS_COLUMNS
};

enum
{
	FEED_QUERY,
	FEED_LAST_SEQ,
	FEED_AT,
	FEED_EXPIRES,
	FEED_COUNT,
	FEED_FORMAT,
	FEED_RESULTS,
	FEED_COLUMNS
};

enum
{
	ANNOUNCED_QUERY,
	ANNOUNCED_CHECKSUM,
	ANNOUNCED_NODE,
	ANNOUNCED_COUNT,
	ANNOUNCED_DATA,
	ANNOUNCED_RUN,
	ANNOUNCED_FORMAT,
	ANNOUNCED_COLUMNS
};

enum
{
	SOURCE_ID,
	SOURCE_VERSION,
	SOURCE_TARGET,
	SOURCE_RELATION,
	SOURCE_NAME,
	SOURCE_WRAPPER,
	SOURCE_OPTIONS,
	SOURCE_SETTINGS
};

enum
{
	FUSION_STREAM,
	FUSION_COPY,
	FUSION_VIEW,
	FUSION_DISTANCE,
	FUSION_WITHIN,
	FUSION_SIMILARITY
};

enum
{
	FUSED_COPY,
	FUSED_SIGNATURE,
	FUSED_NEXT_ARRIVAL
};

#define CATALOG_MAX_COLUMNS 24
#define CATALOG_MAX_KEYS 3

/* Set up with catalog_scan() and catalog_where(); then loop over catalog_next(); catalog_end(). */
typedef struct CatalogScan
{
	Relation table;
	Relation index;
	Snapshot snapshot;
	ScanDirection direction;
	ScanKeyData keys[CATALOG_MAX_KEYS];
	int nkeys;
	SysScanDesc scan;
	bool is_by_key;		  /* it is one of catalog_find() */
	HeapTupleData hinted; /* the row, if that has found it without the index */
	Buffer pinned;

	/* the current row */
	HeapTuple tuple;
	Datum values[CATALOG_MAX_COLUMNS];
	bool nulls[CATALOG_MAX_COLUMNS];
} CatalogScan;

/*
 * The lock that a scan by an index takes on the table.  A process that may go on to write sets it
 * to RowExclusiveLock: were it to ask for that while it holds the index, it would deadlock with
 * REINDEX.
 */
extern LOCKMODE catalog_scan_lock;

/* InvalidOid where the extension is not installed. */
extern Oid catalog_extension(void);
extern Oid catalog_namespace(void);
extern Oid catalog_owner(void);
extern Oid catalog_function(const char *name, int nargs, const Oid *types);
extern int64 catalog_next_id(void);

/* One of the extension's relations.  Raises an error if the version forbids its use (version.h). */
extern Oid catalog_relation(const char *name);

/* The index may be NULL.  So may the snapshot, to see all that has committed by now. */
extern void catalog_scan(CatalogScan *scan, const char *table, const char *index,
						 Snapshot snapshot);
extern void catalog_where(CatalogScan *scan, int column, StrategyNumber strategy,
						  RegProcedure comparison, Datum value);
extern bool catalog_next(CatalogScan *scan);
extern void catalog_end(CatalogScan *scan);

/* Start a scan for the row with this first column, which is the primary key; is there one? */
extern bool catalog_find(CatalogScan *scan, const char *table, Snapshot snapshot, Datum key);

extern bool catalog_shape_has_queries(int64 id);

/* Has this version's planner drawn the conclusions in a row of shape_catalog? */
extern bool catalog_shape_is_planned(const CatalogScan *row);

/* Lock the current row.  False if someone changed it meanwhile: scan again. */
extern bool catalog_lock(CatalogScan *scan);

/* These make their effect visible to later scans.  An update writes scan->values. */
extern void catalog_insert(const char *table, Datum *values, bool *nulls);
extern void catalog_update(CatalogScan *scan);
extern void catalog_delete(CatalogScan *scan);

/* After catalog_find(): write scan->values over the row, or as a new one if there was none. */
extern void catalog_store(CatalogScan *scan);

/* Delete the row with this primary key, if there is one. */
extern void catalog_remove(const char *table, Datum key);

/* A text column of the scan's row; a null pointer is NULL. */
extern char *catalog_get_text(const CatalogScan *row, int column);
extern void catalog_set_text(CatalogScan *row, int column, const char *value);

/* Between lists and the array columns. */
extern Datum catalog_regclass_array(List *relations);
extern List *catalog_regclass_list(Datum array);
extern Datum catalog_text_array(List *strings);
extern List *catalog_text_list(Datum array);

/* Run a statement as a role, with nothing but pg_catalog on the search path. */
extern void catalog_execute_as(Oid role, const char *statement);
extern char *catalog_qualified_name(Oid relation);
extern Oid relation_owner(Oid relation);

#endif
