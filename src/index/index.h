/*
 * index.h
 *	  The tornado access method: its columns, its rows and its entry points.
 */
#ifndef TORNADO_INDEX_H
#define TORNADO_INDEX_H

#include "access/amapi.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "index/format.h"
#include "text/text.h"

/* Strategy numbers, as in the extension's script.  Those of time are the B-tree's. */
typedef enum KdStrategy
{
	KD_MEETS = 6,
	KD_GEOMETRY_OVERLAPS = 7,
	KD_GEOGRAPHY_OVERLAPS = 8,
	KD_GEOMETRY_DISTANCE = 9,
	KD_GEOGRAPHY_DISTANCE = 10,
	KD_ALL_WORDS = 11,
	KD_ANY_WORD = 12,
	KD_ANY_LEXEME = 13,
	KD_TSQUERY = 14,
	KD_LIKE = 15,
	KD_ILIKE = 16,
	KD_SIMILAR = 17,
	KD_WORD_SIMILAR = 18,
	KD_STRICT_WORD_SIMILAR = 19,
	KD_RESEMBLES = 20,
	KD_ABOUT = 21,
	KD_EQUALS = 22,
	KD_IN_ORDER = 23
} KdStrategy;

/* The phases of a build, after PostgreSQL's own first. */
#define KD_PHASE_SCAN 2
#define KD_PHASE_MERGE 3

/* What an index's columns are.  Positions count from 0, and are -1 for a column that it lacks. */
typedef struct KdColumns
{
	int location;
	bool geography;
	int time;
	bool zoned; /* the time is a timestamptz */
	int ntexts; /* columns that have terms */
	int texts[KD_MAX_TEXT_COLUMNS];
	TermKind kinds[KD_MAX_TEXT_COLUMNS];
	Oid whole_types[KD_MAX_TEXT_COLUMNS]; /* of one whose value is its only term; it has no kind */
} KdColumns;

/* A row with the keys of its terms, which may repeat. */
typedef struct KdFormedRow
{
	KdRow row;
	uint64 *keys;
	uint32 nkeys;
} KdFormedRow;

/* handler.c */
extern void kd_init(void);
extern bool kd_is_index(Relation index);
extern KdColumns kd_columns(Relation index);
extern int kd_pending_page_limit(Relation index);
extern double kd_merge_limit(Relation index);

/* row.c */
extern uint64 kd_term_key(const Term *term, int text_column);
extern bool kd_key_is_exact(const Term *term);
extern Term kd_whole_term(Datum value, Oid type);
extern KdBox kd_box_of_value(Datum value, bool geography);
extern int64 kd_stored_time(int64 timestamp);
extern KdFormedRow kd_form_row(const KdColumns *columns, const Datum *values, const bool *isnull,
							   ItemPointer tid);

/* verify.c */
extern void kd_verify(Relation table, Relation index);

/* The access method's functions. */
extern IndexBuildResult *kd_build(Relation heap, Relation index, IndexInfo *info);
extern void kd_build_empty(Relation index);
extern bool kd_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
					  IndexUniqueCheck check, bool unchanged, IndexInfo *info);
extern IndexBulkDeleteResult *kd_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
											 IndexBulkDeleteCallback callback, void *state);
extern IndexBulkDeleteResult *kd_vacuum_cleanup(IndexVacuumInfo *info,
												IndexBulkDeleteResult *stats);
extern void kd_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup_cost,
							 Cost *total_cost, Selectivity *selectivity, double *correlation,
							 double *pages);
extern IndexScanDesc kd_begin_scan(Relation index, int nkeys, int norderbys);
extern void kd_rescan(IndexScanDesc descriptor, ScanKey keys, int nkeys, ScanKey orderbys,
					  int norderbys);
extern bool kd_get_tuple(IndexScanDesc descriptor, ScanDirection direction);
extern int64 kd_get_bitmap(IndexScanDesc descriptor, TIDBitmap *bitmap);
extern void kd_end_scan(IndexScanDesc descriptor);

#endif
