/*
 * groups.h
 *	  A hash table of the groups of a node's rows, by binding and keys, as GROUP BY compares those.
 */
#ifndef TORNADO_GROUPS_H
#define TORNADO_GROUPS_H

#include "base/large.h"
#include "operator/node.h"

/*
 * One way to write a group's keys: 1.0 and 1.00 are equal, but do not look it.  Followed by an
 * image. The first of a group's stands for it, and goes with the last row that has it.
 */
typedef struct Spelling
{
	struct Spelling *next;
	int64 count;
} Spelling;

/* Followed by the bytes of whoever owns the table, which start as zeroes. */
typedef struct KeyGroup
{
	dlist_node of_binding;
	Spelling *spellings;
	int64 count; /* of its rows */
	int32 binding;
	uint32 hash;
} KeyGroup;

typedef struct GroupTable GroupTable;

/*
 * By SortKeys on the columns of the rows; a group has this size in all.  In CurrentMemoryContext.
 */
extern GroupTable *groups_create(List *keys, Size size);

/* The row's group, which is added with the count 0 if it is not there and "adds" is true. */
extern KeyGroup *groups_find(GroupTable *table, const Delta *row, bool adds);

/* The same in steps, with time between them for the bucket and then the group to be fetched. */
extern uint32 groups_hash(const GroupTable *table, const Delta *row);
extern void groups_expect(const GroupTable *table, uint32 hash);
extern void groups_prefetch(const GroupTable *table, uint32 hash);
extern KeyGroup *groups_find_hashed(GroupTable *table, const Delta *row, uint32 hash, bool adds);
extern int64 groups_total(const GroupTable *table);

/* Count the row in.  A spelling that goes is left in place while it is the only one. */
extern void groups_count(GroupTable *table, KeyGroup *group, const Delta *row);
extern void groups_remove(GroupTable *table, KeyGroup *group);

/* KeyGroups, linked by of_binding. */
extern dlist_head *groups_of_binding(GroupTable *table, int32 binding);

/* Put the group's keys first in a row. */
extern void groups_unpack(const GroupTable *table, const Image *keys, Datum *values, bool *nulls);

static inline void
group_prefetch(const KeyGroup *group)
{
	for (int at = 0; at <= PG_CACHE_LINE_SIZE; at += PG_CACHE_LINE_SIZE / 2)
		prefetch((const char *) group + at);
}

static inline const Image *
group_keys(const KeyGroup *group)
{
	return (const Image *) (group->spellings + 1);
}

#endif
