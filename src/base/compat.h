/*
 * compat.h
 *	  Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef TORNADO_COMPAT_H
#define TORNADO_COMPAT_H

#include "fmgr.h"

#if PG_VERSION_NUM >= 170000
#define lock_is_mine(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define lock_is_mine(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* For access/relscan.h, commands/vacuum.h, pgstat.h and postmaster/autovacuum.h */
#if PG_VERSION_NUM >= 180000
#define compat_vacuum_delay_point() vacuum_delay_point(false)
#define compat_count_index_search(scan)                                                            \
	do                                                                                             \
	{                                                                                              \
		pgstat_count_index_scan((scan)->indexRelation);                                            \
		if ((scan)->instrument != NULL)                                                            \
			(scan)->instrument->nsearches++;                                                       \
	} while (0)
#else
#define compat_vacuum_delay_point() vacuum_delay_point()
#define compat_count_index_search(scan) pgstat_count_index_scan((scan)->indexRelation)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_am_autovacuum_worker() AmAutoVacuumWorkerProcess()
#define compat_restrict_search_path() RestrictSearchPath()
#define wait_event_set_create(size) CreateWaitEventSet(NULL, size)
#else
#define compat_am_autovacuum_worker() IsAutoVacuumWorkerProcess()
#define compat_restrict_search_path() ((void) 0)
#define wait_event_set_create(size) CreateWaitEventSet(TopMemoryContext, size)
#endif

/* Scans, sorts and the executor */
#if PG_VERSION_NUM >= 180000
#define index_begin_plain_scan(heap, index, snapshot, nkeys)                                       \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#define executor_run_all(desc) ExecutorRun(desc, ForwardScanDirection, 0)
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGUMENTS query, direction, count
#define relation_primary_key(relation) RelationGetPrimaryKeyIndex(relation, true)
#define generation_expression(relation, attnum) build_generation_expression(relation, attnum)
#define PROCEDURE_CREATE_NO_TRANSFORMS PointerGetDatum(NULL), NIL
#define rte_group_expressions(rte) ((rte)->groupexprs)
#define query_flatten_groups(query, node)                                                          \
	((query)->hasGroupRTE ? flatten_group_exprs(NULL, query, node) : (node))
#define query_drop_group_entry(query)                                                              \
	do                                                                                             \
	{                                                                                              \
		(query)->targetList = (List *) query_flatten_groups(query, (Node *) (query)->targetList);  \
		(query)->havingQual = query_flatten_groups(query, (query)->havingQual);                    \
		if ((query)->hasGroupRTE)                                                                  \
			(query)->rtable = list_delete_last((query)->rtable);                                   \
		(query)->hasGroupRTE = false;                                                              \
	} while (0)
#define sort_clause_note_reversal(clause) ((clause)->reverse_sort = !(clause)->reverse_sort)
#else
#define index_begin_plain_scan(heap, index, snapshot, nkeys)                                       \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#define executor_run_all(desc) ExecutorRun(desc, ForwardScanDirection, 0, true)
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#define relation_primary_key(relation) RelationGetPrimaryKeyIndex(relation)
#define generation_expression(relation, attnum) build_column_default(relation, attnum)
#define sort_clause_note_reversal(clause) ((void) 0)
#define rte_group_expressions(rte) NIL
#define query_flatten_groups(query, node) (node)
#define query_drop_group_entry(query) ((void) 0)
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#define PROCEDURE_CREATE_NO_TRANSFORMS PointerGetDatum(NULL)
#endif

#if PG_VERSION_NUM >= 170000
#define notify_queue_pages() ((double) max_notify_queue_pages)
#else
#define notify_queue_pages() ((double) 32 * 0x10000 / 2)
#endif

/* For common/jsonapi.h: a lexer that finds tokens, and leaves their escapes alone */
#if PG_VERSION_NUM >= 170000
#define json_lexer_create(text, length)                                                            \
	makeJsonLexContextCstringLen(NULL, text, length, GetDatabaseEncoding(), false)
#else
#define json_lexer_create(text, length)                                                            \
	makeJsonLexContextCstringLen(text, length, GetDatabaseEncoding(), false)
#endif

/* For utils/guc_tables.h */
#if PG_VERSION_NUM >= 160000
#define guc_variables_and_count(count) get_guc_variables(count)
#else
#define guc_variables_and_count(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#endif

/* For replication/walreceiver.h */
#if PG_VERSION_NUM >= 170000
#define walrcv_connect_logical(address, name, error)                                               \
	walrcv_connect(address, true, true, false, name, error)
#elif PG_VERSION_NUM >= 160000
#define walrcv_connect_logical(address, name, error)                                               \
	walrcv_connect(address, true, false, name, error)
#else
#define walrcv_connect_logical(address, name, error) walrcv_connect(address, true, name, error)
#endif

/* PostgreSQL 16 tells which indexes an update concerns; without a BRIN that is all or none. */
#if PG_VERSION_NUM >= 160000
#define heap_update_simply(table, tid, tuple)                                                      \
	simple_heap_update(table, tid, tuple, &(TU_UpdateIndexes){TU_All})
#define insert_index_tuples(target, slot, estate)                                                  \
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL, false)
#else
#define heap_update_simply(table, tid, tuple) simple_heap_update(table, tid, tuple)
#define insert_index_tuples(target, slot, estate)                                                  \
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL)
#endif

/* The planner.  A subquery's range table entry tells the view that it was made of, if any. */
#if PG_VERSION_NUM >= 160000
#define rte_expanded_view(rte) ((rte)->relid)
#define subquery_scan_path(root, rel, path, pathkeys)                                              \
	((Path *) create_subqueryscan_path(root, rel, path, false, pathkeys, (rel)->lateral_relids))
#else
#define rte_expanded_view(rte)                                                                     \
	((rte)->subquery->rtable ? linitial_node(RangeTblEntry, (rte)->subquery->rtable)->relid        \
							 : InvalidOid)
#define subquery_scan_path(root, rel, path, pathkeys)                                              \
	((Path *) create_subqueryscan_path(root, rel, path, pathkeys, (rel)->lateral_relids))
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#define pathkey_ascends(key) ((key)->pk_cmptype == COMPARE_LT)
#else
#define pathkey_ascends(key) ((key)->pk_strategy == BTLessStrategyNumber)
#endif

/* PostgreSQL 16 moved a relation's permission checks out of its range table entry. */
#if PG_VERSION_NUM >= 160000
#define tuplesort_copy_next_datum(sort, value)                                                     \
	tuplesort_getdatum(sort, true, true, value, &(bool){false}, NULL)
#define rte_permissions(query, rte) getRTEPermissionInfo((query)->rteperminfos, rte)
#define rte_drop_permissions(rte) ((rte)->perminfoindex = 0)
#define query_flatten_joins(query, node) flatten_join_alias_vars(NULL, query, node)
#define query_take_range_table(query, pstate)                                                      \
	((query)->rtable = (pstate)->p_rtable, (query)->rteperminfos = (pstate)->p_rteperminfos)
#define query_check_permissions(query)                                                             \
	ExecCheckPermissions((query)->rtable, (query)->rteperminfos, true)
#define function_aclcheck(function, role)                                                          \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#else
#define tuplesort_copy_next_datum(sort, value)                                                     \
	tuplesort_getdatum(sort, true, value, &(bool){false}, NULL)
#define rte_permissions(query, rte) (rte)
#define rte_drop_permissions(rte) ((rte)->requiredPerms = 0)
#define query_flatten_joins(query, node) flatten_join_alias_vars(query, node)
#define query_take_range_table(query, pstate) ((query)->rtable = (pstate)->p_rtable)
#define query_check_permissions(query) ExecCheckRTPerms((query)->rtable, true)
#define function_aclcheck(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#endif

static inline bool
varlena_is_toasted(const void *value)
{
	return VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value);
}

/* As PG_DETOAST_DATUM_PACKED(), without a call in the usual case. */
static inline struct varlena *
detoast_packed(Datum value)
{
	return unlikely(varlena_is_toasted(DatumGetPointer(value)))
			   ? PG_DETOAST_DATUM_PACKED(value)
			   : (struct varlena *) DatumGetPointer(value);
}

#endif
