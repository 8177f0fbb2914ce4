/*
 * result.c
 *	  What an evaluator says about a query, on its way to the feed.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "feed/json.h"
#include "feed/result.h"

/* Big-endian and without padding, to compare as bytes.  The data follows. */
typedef struct Head
{
	uint32 change;
	uint32 moment_high;
	uint32 moment_low;
	uint32 id_high;
	uint32 id_low;
	uint32 stage;
	uint32 rank;
	uint32 length; /* first, so that numbers come in their order */
} Head;

/* After the data, unaligned.  Any exact values, the name, the channel and any action follow. */
typedef struct Tail
{
	int64 shape;
	int64 keep;
	int32 version;
	int32 exact_length;
	uint8 kind;
	bool changes;
	bool acts;
} Tail;

/* Flipped, so that times before 2000 sort first. */
#define SIGN_BIT (UINT64CONST(1) << 63)

#define KEY_OFFSET sizeof(uint32)

QueryRef
query_of_row(const Row *row)
{
	return (QueryRef){
		.id = DatumGetInt64(row->values[QUERY_ID]),
		.shape = shape_of_row(row),
		.keep = DatumGetInt64(row->values[QUERY_KEEP]),
		.version = DatumGetInt32(row->values[QUERY_VERSION]),
		.changes = DatumGetBool(row->values[QUERY_CHANGES]),
		.name = DatumGetTextPP(row->values[QUERY_NAME]),
		.channel = DatumGetTextPP(row->values[QUERY_CHANNEL]),
	};
}

int64
shape_of_row(const Row *row)
{
	return row ? DatumGetInt64(row->values[QUERY_SHAPE]) : 0;
}

static char *
put(char *to, const void *from, Size size)
{
	if (size > 0)
		memcpy(to, from, size);
	return to + size;
}

static char *
put_text(char *to, const text *value)
{
	to = (char *) INTALIGN(to);
	SET_VARSIZE(to, VARHDRSZ + VARSIZE_ANY_EXHDR(value));
	return put(to + VARHDRSZ, VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

/* The data and the exact values are given apart from the result's own. */
static void
write_item(Spool *spool, const QueryResult *result, int length, const char *exact, int exact_length)
{
	const QueryRef *query = &result->query;
	uint64 moment = (uint64) result->moment ^ SIGN_BIT;
	Head head = {
		.change = pg_hton32(result->change),
		.moment_high = pg_hton32((uint32) (moment >> 32)),
		.moment_low = pg_hton32((uint32) moment),
		.id_high = pg_hton32((uint32) ((uint64) query->id >> 32)),
		.id_low = pg_hton32((uint32) query->id),
		.stage = pg_hton32(result->kind == RESULT_REMOVE ? RESULT_ADD : result->kind),
		.rank = pg_hton32(result->rank),
		.length = pg_hton32(length),
	};
	Tail tail = {query->shape, query->keep,	   query->version,		 exact_length,
				 result->kind, query->changes, query->action != NULL};
	Size size = INTALIGN(VARHDRSZ + sizeof(Head) + length + sizeof(Tail) + exact_length) +
				INTALIGN(VARHDRSZ + VARSIZE_ANY_EXHDR(query->name)) +
				INTALIGN(VARHDRSZ + VARSIZE_ANY_EXHDR(query->channel)) +
				(query->action ? sizeof(Action) : 0);
	char *to = (char *) spool_add(spool, KEY_OFFSET + size) + KEY_OFFSET;

	SET_VARSIZE(to, size);
	to = put(to + VARHDRSZ, &head, sizeof(Head));
	to = put(to, result->data, length);
	to = put(to, &tail, sizeof(Tail));
	to = put(to, exact, exact_length);
	to = put_text(put_text(to, query->name), query->channel);
	if (query->action)
		put((char *) INTALIGN(to), query->action, sizeof(Action));
}

void
result_write(Spool *spool, const QueryResult *result)
{
	int length = result->length;
	const char *exact = result->exact;
	int exact_length = result->exact_length;

	if (!exact && (result->kind == RESULT_ADD || result->kind == RESULT_REMOVE))
		row_split_exact(result->data, &length, &exact, &exact_length);
	write_item(spool, result, length, exact, exact_length);
}

const bytea *
result_key(const void *item)
{
	return (const bytea *) ((const char *) item + KEY_OFFSET);
}

uint32
result_change(const bytea *key)
{
	return pg_ntoh32(((const Head *) VARDATA(key))->change);
}

int64
result_query(const bytea *key)
{
	const Head *head = (const Head *) VARDATA(key);

	return (int64) ((uint64) pg_ntoh32(head->id_high) << 32 | pg_ntoh32(head->id_low));
}

void
result_read(const bytea *key, QueryResult *result)
{
	const Head *head = (const Head *) VARDATA(key);
	QueryRef *query = &result->query;
	Tail tail;

	result->change = pg_ntoh32(head->change);
	result->moment =
		(TimestampTz) (((uint64) pg_ntoh32(head->moment_high) << 32 | pg_ntoh32(head->moment_low)) ^
					   SIGN_BIT);
	result->rank = pg_ntoh32(head->rank);
	result->length = (int) pg_ntoh32(head->length);
	result->data = (const char *) (head + 1);
	memcpy(&tail, result->data + result->length, sizeof(Tail));
	result->kind = tail.kind;
	query->id = result_query(key);
	query->shape = tail.shape;
	query->keep = tail.keep;
	query->version = tail.version;
	query->changes = tail.changes;
	result->exact = result->data + result->length + sizeof(Tail);
	result->exact_length = tail.exact_length;
	query->name = (const text *) INTALIGN(result->exact + result->exact_length);
	query->channel = (const text *) INTALIGN((const char *) query->name + VARSIZE(query->name));
	query->action =
		tail.acts
			? (const Action *) INTALIGN((const char *) query->channel + VARSIZE(query->channel))
			: NULL;
}

int
result_compare_data(const QueryResult *a, const QueryResult *b)
{
	if (a->length != b->length)
		return a->length < b->length ? -1 : 1;
	return memcmp(a->data, b->data, a->length);
}
