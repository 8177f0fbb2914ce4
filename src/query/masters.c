/*
 * masters.c
 *	  Makes a query read its master streams from tuplestores, as a trigger reads transition tables.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "query/masters.h"

typedef struct Replacer
{
	List *masters;
	const Bitmapset *tables;
	List *readings;
} Replacer;

char *
masters_name(int reading)
{
	return psprintf("master_%d", reading);
}

static void
refuse_uncaptured_columns(Query *query, RangeTblEntry *rte)
{
	Bitmapset *columns = bms_copy(rte_permissions(query, rte)->selectedCols);
	int member = -1;
	ListCell *cell;

	/* A policy may read them from within a subquery. */
	foreach(cell, pull_vars_of_level((Node *) rte->securityQuals, 0))
		columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno -
											  FirstLowInvalidHeapAttributeNumber);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

		if (attnum < 0 ||
			(attnum > 0 && get_attgenerated(rte->relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("query cannot emit 'matches' and read the column \"%s\" of a master",
						   get_attname(rte->relid, attnum, false)),
					errdetail("Rows are captured without system and virtual columns."),
					errhint("Use emit => 'changes'."));
	}
}

/* Returns what is left of the entry: one that nothing reads, but whose privileges are checked. */
static RangeTblEntry *
replace_entry(RangeTblEntry *rte, int reading)
{
	RangeTblEntry *checked = copyObjectImpl(rte);
	Relation relation = table_open(rte->relid, NoLock);

	checked->securityQuals = NIL;
	checked->inh = checked->inFromCl = false;
	rte_drop_permissions(rte);
	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = masters_name(reading);
	rte->enrtuples = 100;
	rte->inh = false;
	rte->relkind = 0;
	rte->rellockmode = NoLock;
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);

		rte->coltypes = lappend_oid(rte->coltypes, attribute->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, attribute->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, attribute->attcollation);
	}
	table_close(relation, NoLock);
	return checked;
}

/* The subqueries of policies go on reading the tables. */
static bool
replace_in(Node *node, void *arg)
{
	Replacer *replacer = arg;
	Query *query = (Query *) node;
	List *checked = NIL;
	ListCell *cell;

	if (!node || !IsA(node, Query))
		return expression_tree_walker(node, replace_in, arg);
	check_stack_depth();
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_RELATION)
			(void) range_table_entry_walker(rte, replace_in, arg, 0);
		else if (list_member_oid(replacer->masters, rte->relid))
		{
			int reading = list_length(replacer->readings);

			refuse_uncaptured_columns(query, rte);
			replacer->readings = lappend_oid(replacer->readings, rte->relid);
			if (!bms_is_member(reading, replacer->tables))
				checked = lappend(checked, replace_entry(rte, reading));
		}
	}
	query->rtable = list_concat(query->rtable, checked);
	return query_tree_walker(query, replace_in, arg, QTW_IGNORE_RANGE_TABLE);
}

List *
masters_replace(Query *query, List *masters, const Bitmapset *tables)
{
	Replacer replacer = {masters, tables};

	(void) replace_in((Node *) query, &replacer);
	return replacer.readings;
}
