/*
 * clusters.c
 *	  Rows joining and leaving their clusters.
 *
 * Most rows stay alone, and are stored as such with the least work.  A cluster of several is read
 * once in a round, and its count is written once, however many rows come.  New rows wait in memory
 * until the round ends, or until a row is looked for among them.
 *
 * The index entries of the rows that a round deletes cannot be killed until it ends.  So each
 * search starts from the row that was deleted last, lest it step over those again and again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "fusion/clusters.h"
#include "fusion/writing.h"
#include "text/text.h"
#include "text/wordmap.h"

/* A rank is the number of words, reversed, above the arrival. */
#define ARRIVAL_BITS 44
#define MAX_WORDS ((1 << (63 - ARRIVAL_BITS)) - 1)

/* Of the rows that a cluster has shown, only the last so many go with a change. */
#define MAX_EARLIER 32

#define NOT_AS_SHOWN (-1)

typedef struct Cluster
{
	int64 id;
	Member *shown;
	List *earlier; /* the Members that have been shown */
	int64 stored;  /* the count that the shown row is stored with, or NOT_AS_SHOWN */
} Cluster;

/* Of equal rows the latest is taken first, so the others have arrived before this one. */
typedef struct Taken
{
	int64 print;
	int64 arrival;
} Taken;

static void
forget_clusters(Clusters *clusters)
{
	const int flags = HASH_ELEM | HASH_BLOBS | HASH_CONTEXT;
	HASHCTL control = {.keysize = sizeof(int64), .hcxt = clusters->context};

	MemoryContextReset(clusters->context);
	control.entrysize = sizeof(Cluster);
	clusters->known = hash_create("tornado clusters", 16, &control, flags);
	control.entrysize = sizeof(Taken);
	clusters->taken = hash_create("tornado taken rows", 16, &control, flags);
}

void
clusters_begin(Clusters *clusters)
{
	clusters->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado clusters", ALLOCSET_DEFAULT_SIZES);
	forget_clusters(clusters);
}

void
clusters_flush(Clusters *clusters)
{
	MemoryContext caller = MemoryContextSwitchTo(clusters->context);
	HASH_SEQ_STATUS scan;
	Cluster *cluster;

	members_flush(clusters->members);
	hash_seq_init(&scan, clusters->known);
	while ((cluster = hash_seq_search(&scan)))
		if (cluster->shown && member_get(cluster->shown, MEMBER_DUPLICATES) != cluster->stored)
			members_update(clusters->members, cluster->shown);
	MemoryContextSwitchTo(caller);
	forget_clusters(clusters);
	candidates_trim(clusters->candidates);
}

/*
 * Put a row in a cluster, with its rank there.  One that waits to be reconciled may lack its text.
 */
static void
enlist(const Clusters *clusters, Member *member, int64 cluster)
{
	int text = clusters->members->text;
	TermList words = member->nulls[text] ? (TermList){0}
										 : text_document_terms(TERMS_WORDS, member->values[text]);
	WordMap *distinct = wordmap_create(CurrentMemoryContext, words.count, NULL);
	bool found;

	for (int i = 0; i < words.count; i++)
		(void) wordmap_insert(distinct, words.terms[i], &found);
	member_set(member, MEMBER_CLUSTER, cluster);
	member_set(member, MEMBER_RANK,
			   (int64) (MAX_WORDS - Min(distinct->members, MAX_WORDS)) << ARRIVAL_BITS |
				   member_get(member, MEMBER_ARRIVAL));
}

/* A copy that lasts as long as the cluster is known. */
static Member *
keep(const Clusters *clusters, const Member *member)
{
	MemoryContext caller = MemoryContextSwitchTo(clusters->context);
	Member *copy = member_copy(clusters->members, member);

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
note_earlier(const Clusters *clusters, Cluster *cluster, Member *member)
{
	MemoryContext caller = MemoryContextSwitchTo(clusters->context);

	cluster->earlier = lappend(cluster->earlier, member);
	MemoryContextSwitchTo(caller);
}

/*
 * It has no shown row if the copy has no such cluster of several.  One that is not known has no row
 * that waits, unless that is alone.
 */
static Cluster *
open_cluster(Clusters *clusters, int64 id)
{
	bool found;
	Cluster *cluster = hash_search(clusters->known, &id, HASH_ENTER, &found);
	const Member *member;
	MemberScan scan;

	if (found)
		return cluster;
	*cluster = (Cluster){id};
	members_scan(&scan, clusters->members, BY_STANDING, RANGE_IN_CLUSTER(id, 0),
				 ForwardScanDirection);
	while ((member = members_next(&scan)))
		if (member_is(member, MEMBER_SHOWN))
			cluster->shown = keep(clusters, member);
		else
			note_earlier(clusters, cluster, keep(clusters, member));
	members_end(&scan);
	cluster->stored = cluster->shown ? member_get(cluster->shown, MEMBER_DUPLICATES) : 0;
	return cluster;
}

/* NULL for a row that has always been alone. */
static Cluster *
cluster_of(Clusters *clusters, const Member *member)
{
	Cluster *cluster =
		member->nulls[MEMBER_CLUSTER] ? NULL : open_cluster(clusters, member_cluster(member));

	return cluster && cluster->shown ? cluster : NULL;
}

/* A row that the cluster holds in memory must be changed there. */
static Member *
as_known(const Cluster *cluster, Member *member)
{
	int64 arrival = member_get(member, MEMBER_ARRIVAL);
	ListCell *cell;

	foreach(cell, cluster->earlier)
		if (member_get(lfirst(cell), MEMBER_ARRIVAL) == arrival)
			return lfirst(cell);
	return member_get(cluster->shown, MEMBER_ARRIVAL) == arrival ? cluster->shown : member;
}

static HeapTuple
as_shown(const Clusters *clusters, Member *member)
{
	bool is_shown = member_is(member, MEMBER_SHOWN);
	HeapTuple tuple;

	member_set(member, MEMBER_SHOWN, true);
	tuple = member_tuple(clusters->members, member);
	member_set(member, MEMBER_SHOWN, is_shown);
	return tuple;
}

/* How the cluster is before a change. */
static Showing
begin_showing(const Clusters *clusters, const Cluster *cluster)
{
	Showing showing = {as_shown(clusters, cluster->shown)};
	ListCell *cell;

	for_each_from(cell, cluster->earlier, Max(list_length(cluster->earlier) - MAX_EARLIER, 0))
		showing.earlier = lappend(showing.earlier, as_shown(clusters, lfirst(cell)));
	return showing;
}

static void
show(Cluster *cluster, Member *member, int64 duplicates)
{
	cluster->shown = member;
	member_set(member, MEMBER_SHOWN, true);
	member_set(member, MEMBER_DUPLICATES, Min(duplicates, PG_INT32_MAX));
}

static void
store_member(Clusters *clusters, Cluster *cluster, Member *member)
{
	members_update(clusters->members, member);
	if (cluster && member == cluster->shown)
		cluster->stored = member_get(member, MEMBER_DUPLICATES);
}

/* The row that started a cluster, if it has always been alone; else NULL. */
static Member *
lone_row(const Clusters *clusters, int64 id, const Traits *anchor)
{
	Member *row = members_waiting(clusters->members, id);

	if (row)
		return row;
	row = members_first(clusters->members, BY_TIME,
						RANGE_OF_ROW(anchor->time, anchor->print, id, id));
	return row && row->nulls[MEMBER_CLUSTER] ? keep(clusters, row) : NULL;
}

/* If it has been a row alone so far, that row has yet to be stored as a member. */
static Cluster *
open_candidate(Clusters *clusters, int64 id, const Traits *anchor)
{
	Cluster *cluster = hash_search(clusters->known, &id, HASH_FIND, NULL);
	Member *first;

	if (cluster && cluster->shown)
		return cluster;
	first = lone_row(clusters, id, anchor);
	if (first)
	{
		cluster = hash_search(clusters->known, &id, HASH_ENTER, NULL);
		*cluster = (Cluster){id, first};
		return cluster;
	}
	cluster = open_cluster(clusters, id);
	if (!cluster->shown)
		elog(ERROR, "cluster %lld is missing from \"%s\"", (long long) id,
			 RelationGetRelationName(clusters->members->table));
	return cluster;
}

static Showing
join_cluster(Clusters *clusters, Cluster *cluster, Member *row)
{
	Showing showing = begin_showing(clusters, cluster);
	Member *shown = cluster->shown;
	int64 duplicates = member_get(shown, MEMBER_DUPLICATES) + 1;
	bool was_alone = shown->nulls[MEMBER_CLUSTER];

	if (was_alone)
		enlist(clusters, shown, cluster->id);
	enlist(clusters, row, cluster->id);
	member_set(row, MEMBER_SHOWN, false);
	row = keep(clusters, row);
	if (member_get(row, MEMBER_RANK) < member_get(shown, MEMBER_RANK))
	{
		member_set(shown, MEMBER_SHOWN, false);
		members_update(clusters->members, shown);
		note_earlier(clusters, cluster, shown);
		shown = row;
	}
	show(cluster, shown, duplicates);
	members_insert(clusters->members, row);
	if (was_alone || member_waits(shown))
		store_member(clusters, cluster, shown);
	showing.after = as_shown(clusters, shown);
	return showing;
}

Showing
clusters_add(Clusters *clusters, Member *row)
{
	int64 arrival = clusters->next_arrival;
	const Traits *anchor;
	Traits traits;
	bool is_comparable = traits_of(clusters->members, row, &traits);
	int64 id;

	if (!member_fits(clusters->members, row))
	{
		ereport(WARNING, errmsg("tornado leaves out of \"%s\" a row that is too big for it",
								RelationGetRelationName(clusters->members->table)));
		return (Showing){0};
	}
	member_set(row, MEMBER_ARRIVAL, clusters->next_arrival++);
	id = is_comparable ? candidates_find(clusters->candidates, clusters->members, &traits, &anchor)
					   : 0;
	if (id != 0)
		return join_cluster(clusters, open_candidate(clusters, id, anchor), row);

	member_set(row, MEMBER_SHOWN, true);
	member_set(row, MEMBER_DUPLICATES, 0);
	if (is_comparable)
	{
		member_set(row, MEMBER_ANCHOR, true);
		candidates_add(clusters->candidates, arrival, &traits);
	}
	members_insert(clusters->members, keep(clusters, row));
	return (Showing){.after = as_shown(clusters, row)};
}

/* The member that follows a deleted one in an index; NULL if there is none. */
static Member *
successor(const Clusters *clusters, const Cluster *cluster, const Member *gone, CopyIndex index)
{
	int64 last = member_get(gone, copy_index_columns[index][1]);
	Member *next = members_first(clusters->members, index, RANGE_IN_CLUSTER(cluster->id, last + 1));

	return next ? as_known(cluster, next) : NULL;
}

/* The earliest row that is left becomes the first. */
static void
pass_anchor(Clusters *clusters, Cluster *cluster, const Member *gone)
{
	Member *first = successor(clusters, cluster, gone, BY_ARRIVAL);
	Traits traits;

	if (!first || !traits_of(clusters->members, first, &traits))
		return;
	member_set(first, MEMBER_ANCHOR, true);
	store_member(clusters, cluster, first);
	candidates_add(clusters->candidates, cluster->id, &traits);
}

static Showing
leave_cluster(Clusters *clusters, Cluster *cluster, Member *member)
{
	Showing showing = begin_showing(clusters, cluster);
	int64 duplicates = member_get(cluster->shown, MEMBER_DUPLICATES) - 1;
	Member *shown = cluster->shown;

	member = as_known(cluster, member);
	members_delete(clusters->members, member);
	if (member == shown)
		shown = successor(clusters, cluster, member, BY_RANK);
	cluster->earlier = list_delete_ptr(list_delete_ptr(cluster->earlier, member), shown);
	if (!shown)
	{
		(void) hash_search(clusters->known, &cluster->id, HASH_REMOVE, NULL);
		return showing;
	}
	if (shown != cluster->shown)
	{
		shown = keep(clusters, shown);
		cluster->stored = NOT_AS_SHOWN;
	}
	show(cluster, shown, duplicates);
	if (member_is(member, MEMBER_ANCHOR))
		pass_anchor(clusters, cluster, member);
	showing.after = as_shown(clusters, cluster->shown);
	return showing;
}

Showing
clusters_remove(Clusters *clusters, Member *member)
{
	Cluster *cluster = cluster_of(clusters, member);

	if (member_is(member, MEMBER_ANCHOR))
		candidates_remove(clusters->candidates, member);
	if (cluster)
		return leave_cluster(clusters, cluster, member);
	members_delete(clusters->members, member);
	return (Showing){as_shown(clusters, member)};
}

/* The stored row with these values, which is about to go or to change; NULL if there is none. */
static Member *
take_member(const Clusters *clusters, const Member *row)
{
	int64 print = member_get(row, MEMBER_PRINT);
	bool found;
	Taken *taken = hash_search(clusters->taken, &print, HASH_ENTER, &found);
	int64 last = found ? taken->arrival : PG_INT64_MAX;
	MemberScan scan;
	Member *member;

	members_flush(clusters->members);
	members_scan(&scan, clusters->members, BY_TIME,
				 RANGE_OF_ROW(member_get(row, MEMBER_TIME), print, 0, last), BackwardScanDirection);
	do
		member = members_next(&scan);
	while (member && !member_same_row(clusters->members, member, row));
	members_end(&scan);
	taken->arrival = member ? member_get(member, MEMBER_ARRIVAL) : last;
	return member;
}

/* Does an update leave alone all that the row's cluster follows from? */
static bool
stays_in_place(const Members *members, const Member *old, const Member *new)
{
	const int columns[] = {members->location, members->text, members->time};

	for (size_t i = 0; i < lengthof(columns); i++)
		if (columns[i] >= 0 && !member_same_column(members, old, new, columns[i]))
			return false;
	return member_fits(members, new);
}

static Showing
update_in_place(Clusters *clusters, Member *member, const Member *row)
{
	int natts = clusters->members->desc->natts;
	Cluster *cluster = cluster_of(clusters, member);
	Showing showing = {0};
	Traits traits;

	if (cluster)
	{
		member = as_known(cluster, member);
		row = keep(clusters, row);
		showing = member == cluster->shown ? begin_showing(clusters, cluster) : showing;
	}
	else
		showing.before = as_shown(clusters, member);
	for (int i = MEMBER_COLUMNS; i < natts; i++)
	{
		member->values[i] = row->values[i];
		member->nulls[i] = row->nulls[i];
	}
	member->values[MEMBER_PRINT] = row->values[MEMBER_PRINT];
	store_member(clusters, cluster, member);

	/* Its candidate has the old print. */
	if (member_is(member, MEMBER_ANCHOR) && traits_of(clusters->members, member, &traits))
	{
		candidates_remove(clusters->candidates, member);
		candidates_add(clusters->candidates, member_cluster(member), &traits);
	}
	showing.after = showing.before ? as_shown(clusters, member) : NULL;
	return showing;
}

/*
 * Any other update is a deletion and a new arrival.  But what the row has matched before it must
 * not be announced again, in its old cluster or in one of its own.
 */
void
clusters_change(Clusters *clusters, const Row *old_row, const Row *new_row, Showing showings[2])
{
	Members *members = clusters->members;
	Member *old = old_row ? member_of_row(members, old_row) : NULL;
	Member *new = new_row ? member_of_row(members, new_row) : NULL;

	showings[0] = showings[1] = (Showing){0};
	if (old && new &&member_same_row(members, old, new))
		return;
	old = old ? take_member(clusters, old) : NULL;
	if (new)
		(void) hash_search(clusters->taken, &(int64){member_get(new, MEMBER_PRINT)}, HASH_REMOVE,
						   NULL);
	if (old && new &&stays_in_place(members, old, new))
	{
		showings[0] = update_in_place(clusters, old, new);
		return;
	}
	if (old)
		showings[0] = clusters_remove(clusters, old);
	if (new)
		showings[1] = clusters_add(clusters, new);
	if (old && !showings[0].after && !showings[1].before)
	{
		showings[0].after = showings[1].after;
		showings[1] = (Showing){0};
	}
	else if (old && !old->nulls[MEMBER_DUPLICATES] && showings[1].before &&
			 member_cluster(old) == member_cluster(new))
		showings[1].earlier = lappend(showings[1].earlier, as_shown(clusters, old));
}
