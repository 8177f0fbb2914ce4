/*
 * candidates.c
 *	  Chooses the k nearest rows of all from each node's k nearest.
 *
 * What a seeker has announced follows from its stored candidates alone.  So a round takes back the
 * choice from those that were there, announces the choice from those that are left, and lets the
 * merge cancel what the two have in common.
 */
#include "postgres.h"

#include <ctype.h>

#include "catalog/pg_collation.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "cluster/candidates.h"
#include "query/rank.h"

/* A node's result: the values of query/rank.h, and then the query's own. */
typedef struct Candidate
{
	int64 node;
	char *data;
	int count; /* 1 if it is there or comes, and -1 if it goes */
	int64 limit;
	double distance;
	const char *rest; /* of the data, after the distance */
} Candidate;

typedef struct SeekerKey
{
	int64 run;
	int64 seeker; /* a hash of its key */
} SeekerKey;

typedef struct Seeker
{
	SeekerKey key;
	const Run *run;
	List *changes; /* Candidates, in order */
} Seeker;

struct Ballot
{
	HTAB *seekers;
	List *in_order;
	List *withdrawn; /* the ids of nodes, as integers */
};

/* Step over one member, whose name has no colon and whose value is a scalar; returns the value. */
static char *
next_value(const char **cursor)
{
	const char *start = *cursor + strcspn(*cursor, ":");
	const char *end;
	bool quoted = false;

	start += *start == ':';
	for (end = start; *end && (quoted || (*end != ',' && *end != '}')); end++)
	{
		if (*end == '\\' && end[1])
			end++;
		else if (*end == '"')
			quoted = !quoted;
	}
	*cursor = end;
	return pnstrdup(start, end - start);
}

/* Returns the seeker's hash.  A distance that is null or NaN comes last, and is no JSON number. */
static int64
read_candidate(Candidate *candidate)
{
	const char *cursor = candidate->data;
	const char *seeker = next_value(&cursor);
	const char *limit = next_value(&cursor);
	const char *distance = next_value(&cursor);

	candidate->limit = isdigit((unsigned char) *limit) ? strtoll(limit, NULL, 10) : PG_INT64_MAX;
	candidate->distance =
		isdigit((unsigned char) *distance) ? strtod(distance, NULL) : get_float8_infinity();
	candidate->rest = cursor;
	return (int64) hash_bytes_extended((const unsigned char *) seeker, (int) strlen(seeker), 0);
}

static Candidate *
make_candidate(int64 node, char *data, int count, int64 *seeker)
{
	Candidate *candidate = palloc(sizeof(Candidate));

	*candidate = (Candidate){node, data, count};
	*seeker = read_candidate(candidate);
	return candidate;
}

static JsonbValue
parse_scalar(const char *json)
{
	JsonbValue value = {.type = jbvNull};

	(void) JsonbExtractScalar(
		&DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)))->root, &value);
	return value;
}

/* Among numbers, the strings are -Infinity, Infinity and NaN. */
static int
compare_values(const JsonbValue *a, const JsonbValue *b, Oid collation)
{
	if (a->type == jbvString && b->type == jbvString)
		return varstr_cmp(a->val.string.val, a->val.string.len, b->val.string.val,
						  b->val.string.len, collation);
	if (a->type == jbvString)
		return a->val.string.len > 0 && a->val.string.val[0] == '-' ? -1 : 1;
	if (b->type == jbvString)
		return b->val.string.len > 0 && b->val.string.val[0] == '-' ? 1 : -1;
	if (a->type == jbvNumeric && b->type == jbvNumeric)
		return DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(a->val.numeric),
												 NumericGetDatum(b->val.numeric)));
	return a->type == jbvBool && b->type == jbvBool ? a->val.boolean - b->val.boolean : 0;
}

static int
compare_tie(const char *first, const char *second, int flags)
{
	JsonbValue a = parse_scalar(first);
	JsonbValue b = parse_scalar(second);
	Oid collation = flags & TIE_COLLATED ? DEFAULT_COLLATION_OID : C_COLLATION_OID;

	if (a.type == jbvNull || b.type == jbvNull)
		return ((a.type == jbvNull) - (b.type == jbvNull)) * (flags & TIE_NULLS_FIRST ? -1 : 1);
	return flags & TIE_DESCENDING ? compare_values(&b, &a, collation)
								  : compare_values(&a, &b, collation);
}

/* A total order, but for equal rows, so that the same candidates always give the same choice. */
static int
compare_candidates(const void *first, const void *second, void *ties)
{
	const Candidate *a = *(const Candidate *const *) first;
	const Candidate *b = *(const Candidate *const *) second;
	const char *rest_a = a->rest;
	const char *rest_b = b->rest;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	for (const char *flags = ties; *flags; flags++)
	{
		int order = compare_tie(next_value(&rest_a), next_value(&rest_b), *flags - '0');

		if (order != 0)
			return order;
	}
	return strcmp(rest_a, rest_b);
}

/* The query's own columns, as an object. */
static char *
own_columns(const Candidate *candidate, const char *ties)
{
	const char *rest = candidate->rest;

	for (; *ties; ties++)
		(void) next_value(&rest);
	return psprintf("{%s", rest + (*rest == ','));
}

/* While new parameters are on their way, the nodes may disagree on the limit. */
static void
choose(const Run *run, List *candidates, ResultKind kind, Spool *results)
{
	const Candidate **sorted = palloc(sizeof(Candidate *) * list_length(candidates));
	int64 limit = PG_INT64_MAX;
	int count = 0;
	ListCell *cell;

	foreach(cell, candidates)
	{
		sorted[count] = lfirst(cell);
		limit = Min(limit, sorted[count]->limit);
		count++;
	}
	qsort_arg(sorted, count, sizeof(Candidate *), compare_candidates,
			  unconstify(char *, run->ties));
	for (int i = 0; i < count && i < limit; i++)
	{
		const char *data = own_columns(sorted[i], run->ties);

		result_write(results, &(QueryResult){0, 0, kind, run->query, data, (int) strlen(data)});
	}
}

Ballot *
ballot_begin(void)
{
	return palloc0(sizeof(Ballot));
}

static Seeker *
seeker_of(Ballot *ballot, const Run *run, int64 hash)
{
	HASHCTL control = {
		.keysize = sizeof(SeekerKey), .entrysize = sizeof(Seeker), .hcxt = CurrentMemoryContext};
	Seeker *seeker;
	bool found;

	if (!ballot->seekers)
		ballot->seekers =
			hash_create("tornado seekers", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	seeker = hash_search(ballot->seekers, &(SeekerKey){run->id, hash}, HASH_ENTER, &found);
	if (!found)
	{
		seeker->run = run;
		seeker->changes = NIL;
		ballot->in_order = lappend(ballot->in_order, seeker);
	}
	return seeker;
}

/* Take the change that undoes this candidate out of a list; was there one? */
static bool
cancel(List **changes, const Candidate *candidate)
{
	ListCell *cell;

	foreach(cell, *changes)
	{
		const Candidate *change = lfirst(cell);

		if (change->count == -candidate->count && change->node == candidate->node &&
			change->distance == candidate->distance && strcmp(change->data, candidate->data) == 0)
		{
			*changes = list_delete_cell(*changes, cell);
			return true;
		}
	}
	return false;
}

void
ballot_add(Ballot *ballot, const Run *run, int64 node, const char *data, int length, bool adds)
{
	int64 hash;
	Candidate *change = make_candidate(node, pnstrdup(data, length), adds ? 1 : -1, &hash);
	Seeker *seeker = seeker_of(ballot, run, hash);

	if (!cancel(&seeker->changes, change))
		seeker->changes = lappend(seeker->changes, change);
}

void
candidates_scan(CatalogScan *scan, int64 run, const int64 *seeker)
{
	catalog_scan(scan, "candidate", "candidate_seeker", NULL);
	catalog_where(scan, CANDIDATE_RUN, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(run));
	if (seeker)
		catalog_where(scan, CANDIDATE_SEEKER, BTEqualStrategyNumber, F_INT8EQ,
					  Int64GetDatum(*seeker));
}

void
ballot_withdraw(Ballot *ballot, const Run *run, int64 node)
{
	CatalogScan scan;

	ballot->withdrawn = list_append_unique_int(ballot->withdrawn, (int) node);
	candidates_scan(&scan, run->id, NULL);
	while (catalog_next(&scan))
		if (DatumGetInt64(scan.values[CANDIDATE_NODE]) == node)
			(void) seeker_of(ballot, run, DatumGetInt64(scan.values[CANDIDATE_SEEKER]));
	catalog_end(&scan);
}

void
candidates_insert(int64 run, int64 seeker, int64 node, const char *data)
{
	Datum values[CANDIDATE_COLUMNS] = {Int64GetDatum(run), Int64GetDatum(seeker),
									   Int64GetDatum(node), CStringGetTextDatum(data)};
	bool nulls[CANDIDATE_COLUMNS] = {0};

	catalog_insert("candidate", values, nulls);
}

static void
settle(const Ballot *ballot, const Seeker *seeker, Spool *results)
{
	List *changes = list_copy(seeker->changes);
	List *before = NIL;
	List *after = NIL;
	CatalogScan scan;
	ListCell *cell;

	candidates_scan(&scan, seeker->key.run, &seeker->key.seeker);
	while (catalog_next(&scan))
	{
		Candidate *stored = make_candidate(DatumGetInt64(scan.values[CANDIDATE_NODE]),
										   catalog_get_text(&scan, CANDIDATE_DATA), 1, &(int64){0});

		before = lappend(before, stored);
		if (cancel(&changes, stored) || list_member_int(ballot->withdrawn, (int) stored->node))
			catalog_delete(&scan);
		else
			after = lappend(after, stored);
	}
	catalog_end(&scan);
	foreach(cell, changes)
	{
		const Candidate *change = lfirst(cell);

		if (change->count < 0 || list_member_int(ballot->withdrawn, (int) change->node))
			continue;
		candidates_insert(seeker->key.run, seeker->key.seeker, change->node, change->data);
		after = lappend(after, lfirst(cell));
	}
	choose(seeker->run, before, RESULT_REMOVE, results);
	choose(seeker->run, after, RESULT_ADD, results);
}

void
ballot_end(Ballot *ballot, Merge *merge)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado seeker", ALLOCSET_DEFAULT_SIZES);
	Spool *results = spool_create();
	ListCell *cell;

	foreach(cell, ballot->in_order)
	{
		const Seeker *seeker = lfirst(cell);
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		uint64 position = 0;
		const void *item;

		if (!seeker->run->is_over)
			settle(ballot, seeker, results);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		while ((item = spool_read(results, &position)))
			merge_add(merge, item);
		spool_truncate(results, 0);
	}
	MemoryContextDelete(scratch);
}

void
candidates_forget(int64 run)
{
	CatalogScan scan;

	candidates_scan(&scan, run, NULL);
	while (catalog_next(&scan))
		catalog_delete(&scan);
	catalog_end(&scan);
}
