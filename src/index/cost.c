/*
 * cost.c
 *	  What a scan of the index costs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "index/planner.h"

/* In cpu_operator_cost: visiting a page that is in memory, as for a B-tree, and a pending row. */
#define PAGE_VISIT 50
#define PENDING_ROW 0.25

/* Small reads in each segment: for a descent of the tree, or for a condition's terms. */
#define READS_PER_SEARCH 4

/* The share of rows that the index returns for a condition, which may be more than satisfy it. */
static Selectivity
clause_share(PlannerInfo *root, IndexOptInfo *index, IndexClause *clause)
{
	Node *qual = (Node *) linitial_node(RestrictInfo, clause->indexquals)->clause;
	ScanKeyData key = {.sk_attno = clause->indexcol + 1};

	if (!IsA(qual, OpExpr) || !kd_index_is_usable(root, index))
		return -1;
	key.sk_strategy =
		get_op_opfamily_strategy(((OpExpr *) qual)->opno, index->opfamily[clause->indexcol]);

	/* For these the condition's own selectivity is as good, and is known already. */
	if (key.sk_strategy <= BTMaxStrategyNumber || key.sk_strategy == KD_ALL_WORDS ||
		key.sk_strategy == KD_ANY_WORD || key.sk_strategy == KD_ANY_LEXEME ||
		key.sk_strategy >= KD_EQUALS)
		return -1;

	key.sk_collation = ((OpExpr *) qual)->inputcollid;
	return kd_estimate(root, index, &key, get_rightop(qual));
}

static Selectivity
returned_share(PlannerInfo *root, IndexPath *path)
{
	IndexOptInfo *index = path->indexinfo;
	List *others = NIL;
	Selectivity share = 1;
	ListCell *cell;

	foreach(cell, path->indexclauses)
	{
		IndexClause *clause = lfirst_node(IndexClause, cell);
		Selectivity own = clause_share(root, index, clause);

		if (own >= 0)
			share *= own;
		else
			others = lappend(others, clause->rinfo);
	}
	share *= clauselist_selectivity(root, add_predicate_to_index_quals(index, others),
									(int) index->rel->relid, JOIN_INNER, NULL);
	return Max(share, 1 / Max(index->rel->tuples, 1));
}

/* What it takes to look at the pending list, and to begin a search in each segment. */
static Cost
probe_cost(IndexPath *path)
{
	int searches = Max(list_length(path->indexclauses) + list_length(path->indexorderbys), 1);
	double visits = 1;
	Relation index;
	KdManifest manifest;

	if (path->indexinfo->hypothetical)
		return 0;
	index = index_open(path->indexinfo->indexoid, NoLock);
	kd_manifest_read(index, &manifest);
	index_close(index, NoLock);
	pfree(manifest.segments);

	visits += manifest.meta.npending + (double) manifest.count * searches * READS_PER_SEARCH;
	return cpu_operator_cost *
		   (visits * PAGE_VISIT + manifest.meta.npending * KD_PENDING_PAGE_ROWS * PENDING_ROW);
}

void
kd_cost_estimate(PlannerInfo *root, IndexPath *path, double loops, Cost *startup_cost,
				 Cost *total_cost, Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	List *quals = get_quals_from_indexclauses(path->indexclauses);
	int tests = list_length(quals) + list_length(path->indexorderbys);
	double page_cost;
	double fetched;

	*selectivity = returned_share(root, path);
	*correlation = 0;
	*pages = Max(ceil(*selectivity * index->pages), 1);
	fetched = loops > 1
				  ? index_pages_fetched(*pages * loops, index->pages, index->pages, root) / loops
				  : *pages;
	get_tablespace_page_costs(index->reltablespace, &page_cost, NULL);

	*startup_cost = probe_cost(path) + index_other_operands_eval_cost(root, quals) +
					index_other_operands_eval_cost(root, path->indexorderbys);
	*total_cost =
		*startup_cost + fetched * page_cost +
		*selectivity * index->rel->tuples * (cpu_index_tuple_cost + tests * cpu_operator_cost);

	/*
	 * For a query that needs no column, the planner takes any index to be fit for an index-only
	 * scan.  Ours holds no pin that would make the visibility map safe to trust.
	 */
	if (path->path.pathtype == T_IndexOnlyScan)
	{
		path->path.pathtype = T_IndexScan;
		*total_cost += *selectivity * index->rel->tuples * page_cost;
	}
}
