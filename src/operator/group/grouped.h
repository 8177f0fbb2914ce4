/*
 * grouped.h
 *	  What the nodes that go by groups have in common.
 *
 * Such a node takes each row into the state of its group.  At the next settle it works out the
 * output rows of the groups that have changed, and passes on how those differ from what it has
 * shown.
 */
#ifndef TORNADO_GROUPED_H
#define TORNADO_GROUPED_H

#include "lib/stringinfo.h"

#include "operator/group/groups.h"

/* The first member of a group's state. */
typedef struct ShownGroup
{
	KeyGroup key;
	char *shown;	/* its size, and then its output rows, each a count and an image; or NULL */
	int changed;	/* its place in that list, from 1; or 0 */
	bool has_error; /* in place of those */
} ShownGroup;

typedef struct GroupedNode GroupedNode;

typedef struct GroupMethods
{
	void (*take)(GroupedNode *node, ShownGroup *group, const Delta *row);

	/* Call grouped_put() for each output row.  If it raises an error, the group has none. */
	void (*produce)(GroupedNode *node, ShownGroup *group);

	/* These may be NULL.  Free what a group's state points to; make the node's own state anew. */
	void (*release)(GroupedNode *node, ShownGroup *group);
	void (*start)(GroupedNode *node);

	/*
	 * For a node that keeps only the first rows in some order, and a margin: has a group lost too
	 * many of those?  Then all groups of its binding forget theirs, and are given their rows again.
	 */
	bool (*is_starved)(GroupedNode *node, ShownGroup *group);
	void (*forget_first)(GroupedNode *node, ShownGroup *group);
	void (*retake)(GroupedNode *node, ShownGroup *group, const Delta *row);
} GroupMethods;

struct GroupedNode
{
	OpNode node;
	const GroupedPlan *plan;
	const GroupMethods *methods;
	Size group_size;
	bool has_one_group; /* for each binding, even with no rows, as for count(*) without keys */
	RowBuffer output;
	StringInfoData produced;
	MemoryContext scratch;

	/* Rows whose groups are being fetched from memory, as WaitingRows. */
	RowBuffer input;
	StringInfoData waiting;
	int nwaiting;

	MemoryContext context; /* of the rest, and of the groups' states */
	GroupTable *groups;
	List *changed; /* ShownGroups, and NULLs for those that are gone */
	PerBinding margins;
};

/* Set the group's size, and whatever else is the node's own; then call grouped_start(). */
extern void *grouped_allocate(Pipeline *pipeline, const GroupedPlan *plan,
							  const GroupMethods *methods, Size size);
extern OpNode *grouped_start(GroupedNode *node);

/* Put the group's keys first in the output. */
extern void grouped_bind_keys(GroupedNode *node, const ShownGroup *group);

/* The group has the row that is in the output, so many times. */
extern void grouped_put(GroupedNode *node, int64 count);

/* How many more rows than it needs each group of a binding is to keep. */
extern int64 grouped_margin(GroupedNode *node, int32 binding);

#endif
