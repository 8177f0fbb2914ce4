/*
 * survey.h
 *	  What any SELECT reads and calls, through views and subqueries.
 */
#ifndef TORNADO_SURVEY_H
#define TORNADO_SURVEY_H

#include "nodes/parsenodes.h"

/* One place where a table is read. */
typedef struct Reading
{
	Oid relation;
	const char *under; /* what lets a new row take results away, as "an aggregate"; or NULL */
	bool linear;	   /* what a row adds does not depend on the table's other rows */
	int branch;		   /* of a UNION ALL at the top */
} Reading;

typedef struct Survey
{
	List *readings;
	List *relations;	/* all that are named, views too */
	List *functions;	/* those that are not built in */
	List *composites;	/* the relations of the row types that it has values of */
	bool searches_text; /* with a configuration or a dictionary */
	bool reads_latest;
	bool has_set_operation;
	bool unsteady; /* its answer can change while its tables do not */
} Survey;

/* What it takes to find the results that the masters' new rows cause. */
typedef enum MasterUse
{
	USE_ALONE,	/* those rows */
	USE_JOINED, /* those rows, each joined with the other masters */
	USE_WHOLE	/* all rows of the masters */
} MasterUse;

/* Refuses what no continuous query may do. */
extern Survey *survey_query(Query *query);

extern MasterUse survey_master_use(const Survey *survey, List *masters);

/* Does this node itself read a clock, or call what may give another result another time? */
extern bool node_is_unsteady(Node *node);

#endif
