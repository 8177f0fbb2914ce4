/*
 * handler.c
 *	  What the access method can do, its options, and the columns that it takes.
 */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/reloptions.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "commands/progress.h"
#include "commands/vacuum.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "geo/geo.h"
#include "index/gather.h"
#include "index/planner.h"

#define DEFAULT_PENDING_ROWS 1024
#define DEFAULT_MERGE_KILOBYTES (8 * 1024)

typedef struct KdOptions
{
	int32 vl_len_;
	int pending_rows;
	int merge_limit;
} KdOptions;

static relopt_kind option_kind;

/* Called when the library is loaded, which a query of a table with such an index sees to. */
void
kd_init(void)
{
	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "pending_rows",
					  "Most rows that wait in the pending list before they become a segment.",
					  DEFAULT_PENDING_ROWS, KD_PENDING_PAGE_ROWS,
					  KD_MAX_PENDING / 2 * KD_PENDING_PAGE_ROWS, ShareUpdateExclusiveLock);
	add_int_reloption(option_kind, "merge_limit",
					  "Most kilobytes that a writer merges at once; the rest is left to VACUUM.",
					  DEFAULT_MERGE_KILOBYTES, 0, 1024 * 1024, ShareUpdateExclusiveLock);
	kd_plan_init();
	kd_gather_init();
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt table[] = {
		{"pending_rows", RELOPT_TYPE_INT, offsetof(KdOptions, pending_rows)},
		{"merge_limit", RELOPT_TYPE_INT, offsetof(KdOptions, merge_limit)}};

	return build_reloptions(options, validate, option_kind, sizeof(KdOptions), table,
							lengthof(table));
}

/* How many sealed pending pages make a segment. */
int
kd_pending_page_limit(Relation index)
{
	KdOptions *options = (KdOptions *) index->rd_options;

	return (options != NULL ? options->pending_rows : DEFAULT_PENDING_ROWS) / KD_PENDING_PAGE_ROWS;
}

/* In bytes. */
double
kd_merge_limit(Relation index)
{
	KdOptions *options = (KdOptions *) index->rd_options;

	return 1024.0 * (options != NULL ? options->merge_limit : DEFAULT_MERGE_KILOBYTES);
}

static void
refuse_columns(int most, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("too many %s columns for a tornado index", what),
			errdetail("An index can have at most %d.", most),
			errhint("Make another index for the rest."));
}

static void
add_text_column(KdColumns *columns, int position, TermKind kind)
{
	if (columns->ntexts == KD_MAX_TEXT_COLUMNS)
		refuse_columns(KD_MAX_TEXT_COLUMNS, "text, integer and uuid");
	columns->texts[columns->ntexts] = position;
	columns->kinds[columns->ntexts++] = kind;
}

/* Tell what a column is by its operator class. */
static void
add_column(KdColumns *columns, int position, Oid family, Oid type)
{
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID)
	{
		if (columns->time >= 0)
			refuse_columns(1, "time");
		columns->time = position;
		columns->zoned = type == TIMESTAMPTZOID;
	}
	else if (OidIsValid(get_opfamily_member(family, type, type, KD_EQUALS)))
	{
		add_text_column(columns, position, TERMS_WORDS);
		columns->whole_types[columns->ntexts - 1] = type;
	}
	else if (type == TSVECTOROID)
		add_text_column(columns, position, TERMS_LEXEMES);
	else if (type == TEXTOID)
		add_text_column(columns, position,
						OidIsValid(get_opfamily_member(family, TEXTOID, TEXTOID, KD_LIKE))
							? TERMS_TRIGRAMS
							: TERMS_WORDS);
	else if (type == geo_geometry_type() || type == geo_geography_type())
	{
		if (columns->location >= 0)
			refuse_columns(1, "location");
		columns->location = position;
		columns->geography = type == geo_geography_type();
	}
	else
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a tornado index cannot hold this operator class's type"));
}

bool
kd_is_index(Relation index)
{
	return index->rd_indam != NULL && index->rd_indam->aminsert == kd_insert;
}

/* By value, because an invalidation may free the relation's copy at any time. */
KdColumns
kd_columns(Relation index)
{
	KdColumns columns = {.location = -1, .time = -1};

	if (index->rd_amcache != NULL)
		return *(KdColumns *) index->rd_amcache;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		add_column(&columns, i, index->rd_opfamily[i], index->rd_opcintype[i]);
	index->rd_amcache = MemoryContextAlloc(index->rd_indexcxt, sizeof(KdColumns));
	*(KdColumns *) index->rd_amcache = columns;
	return columns;
}

static bool
operator_is_valid(Form_pg_amop member)
{
	bool orders = member->amopstrategy == KD_GEOMETRY_DISTANCE ||
				  member->amopstrategy == KD_GEOGRAPHY_DISTANCE;

	return orders == (member->amoppurpose == AMOP_ORDER) &&
		   check_amop_signature(member->amopopr, orders ? FLOAT8OID : BOOLOID, member->amoplefttype,
								member->amoprighttype);
}

/* There are no support functions, so only the operators can be wrong. */
static bool
validate_class(Oid class)
{
	CatCList *members =
		SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(get_opclass_family(class)));
	bool valid = true;

	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		if (operator_is_valid(member))
			continue;
		ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("operator %s does not fit strategy %d of access method tornado",
					   format_operator(member->amopopr), member->amopstrategy));
		valid = false;
	}
	ReleaseCatCacheList(members);
	return valid;
}

static char *
name_phase(int64 phase)
{
	switch (phase)
	{
		case PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE:
			return "initializing";
		case KD_PHASE_SCAN:
			return "scanning table and writing segments";
		case KD_PHASE_MERGE:
			return "merging segments";
		default:
			return NULL;
	}
}

PG_FUNCTION_INFO_V1(tornado_index_handler);
Datum
tornado_index_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amstrategies = KD_IN_ORDER;
	routine->amcanorderbyop = true;
	routine->amcanmulticol = true;
	routine->amoptionalkey = true;
	routine->amusemaintenanceworkmem = true;
	routine->amparallelvacuumoptions =
		VACUUM_OPTION_PARALLEL_BULKDEL | VACUUM_OPTION_PARALLEL_CLEANUP;

	routine->ambuild = kd_build;
	routine->ambuildempty = kd_build_empty;
	routine->ambuildphasename = name_phase;
	routine->aminsert = kd_insert;
	routine->ambulkdelete = kd_bulk_delete;
	routine->amvacuumcleanup = kd_vacuum_cleanup;
	routine->amcostestimate = kd_cost_estimate;
	routine->amoptions = parse_options;
	routine->amvalidate = validate_class;
	routine->ambeginscan = kd_begin_scan;
	routine->amrescan = kd_rescan;
	routine->amgettuple = kd_get_tuple;
	routine->amgetbitmap = kd_get_bitmap;
	routine->amendscan = kd_end_scan;
	PG_RETURN_POINTER(routine);
}
