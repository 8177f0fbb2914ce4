/*
 * limits.c
 *	  Refuses queries beyond the limits that settings give.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "tsearch/ts_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/settings.h"
#include "query/limits.h"
#include "query/shape.h"

/* No row of query_catalog is shorter. */
#define MIN_ROW_BYTES 96

typedef struct Measure
{
	int depth;
	int64 keywords;
} Measure;

static void
check_limit(int64 value, int limit, const char *setting, const char *message)
{
	if (limit > 0 && value > limit)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED), errmsg("%s", message),
				errdetail("The limit is %d.", limit),
				errhint("A superuser can raise tornado.%s, also for one role.", setting));
}

void
limits_check_length(const char *text, const Jsonb *params)
{
	check_limit((int64) (strlen(text) + (params ? VARSIZE(params) : 0)), tornado_max_query_length,
				"max_query_length", "query and parameters have too many bytes");
}

/* The members of an array of texts, or the operands of a tsquery. */
static int
count_keywords(Node *node)
{
	const Const *constant = (const Const *) node;
	int count = 0;

	if (IsA(node, ArrayExpr) && ((ArrayExpr *) node)->element_typeid == TEXTOID)
		return list_length(((ArrayExpr *) node)->elements);
	if (!IsA(node, Const) || constant->constisnull)
		return 0;
	if (constant->consttype == TEXTARRAYOID)
	{
		ArrayType *array = DatumGetArrayTypeP(constant->constvalue);

		count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	}
	else if (constant->consttype == TSQUERYOID)
	{
		TSQuery query = DatumGetTSQuery(constant->constvalue);

		for (int i = 0; i < query->size; i++)
			count += GETQUERY(query)[i].type == QI_VAL;
	}
	return count;
}

static bool
measure_node(Node *node, void *arg)
{
	Measure *measure = arg;

	if (!node || IsA(node, List))
		return expression_tree_walker(node, measure_node, measure);
	measure->keywords += count_keywords(node);
	check_limit(++measure->depth, tornado_max_query_depth, "max_query_depth",
				"query is nested too deeply");
	if (IsA(node, Query))
		(void) query_tree_walker((Query *) node, measure_node, measure, 0);
	else
		(void) expression_tree_walker(node, measure_node, measure);
	measure->depth--;
	return false;
}

void
limits_check_tree(Query *query)
{
	Measure measure = {0};

	(void) measure_node((Node *) query, &measure);
	check_limit(measure.keywords, tornado_max_keywords, "max_keywords",
				"query has too many keywords");
}

/* Of all roles together, going by the catalog's size. */
static int64
most_queries(void)
{
	Relation catalog = table_open(catalog_relation("query_catalog"), AccessShareLock);
	int64 pages = RelationGetNumberOfBlocks(catalog);

	table_close(catalog, NoLock);
	return pages * (BLCKSZ / MIN_ROW_BYTES);
}

static int64
count_queries(Oid role)
{
	CatalogScan shapes;
	int64 count = 0;

	catalog_scan(&shapes, "shape_catalog", NULL, NULL);
	while (catalog_next(&shapes))
	{
		CatalogScan queries;

		if (shape_owner(DatumGetInt64(shapes.values[SHAPE_ID])) != role)
			continue;
		catalog_scan(&queries, "query_catalog", "query_catalog_shape", NULL);
		catalog_where(&queries, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ,
					  shapes.values[SHAPE_ID]);
		while (catalog_next(&queries))
			count++;
		catalog_end(&queries);
	}
	catalog_end(&shapes);
	return count;
}

/*
 * Counting for each of a million registrations would take hours.  But every query takes an id, so a
 * count holds until as many ids are used as there was room left.
 */
void
limits_check_count(void)
{
	static struct
	{
		Oid extension;
		Oid role;
		int64 id;
		int64 count;
	} last;
	int limit = tornado_max_queries_per_role;
	int64 id;

	if (limit == 0 || most_queries() < limit)
		return;
	id = catalog_next_id();
	if (last.extension != catalog_extension() || last.role != GetUserId() ||
		last.count + id - last.id >= limit)
	{
		last.count = count_queries(GetUserId());
		last.extension = catalog_extension();
		last.role = GetUserId();
		last.id = id;
	}
	check_limit(last.count + 1, limit, "max_queries_per_role",
				"role has too many continuous queries");
}
