/*
 * groups.c
 *	  A hash table of the groups of a node's rows, by binding and keys, as GROUP BY compares those.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/large.h"
#include "operator/group/groups.h"

typedef struct KeyColumn
{
	int place;		/* in a row */
	bool is_binary; /* its values are equal only if their bytes are */
	FmgrInfo equal;
	FmgrInfo hash; /* without a function if the type has none */
	Oid collation;
} KeyColumn;

typedef struct Bucket
{
	KeyGroup *group; /* as a key, NULL stands for the row that is being looked for */
	uint32 hash;
	char status;
} Bucket;

struct GroupTable
{
	MemoryContext context;
	Size size;
	struct buckets_hash *buckets;
	PerBinding of_binding; /* dlist_heads */
	const Delta *sought;
	KeyColumn *keys;
	bool is_binary;
	RowBuffer buffer; /* of the keys alone */
};

/* As datum_image_eq() and datum_image_hash(), which take several calls for the shortest word. */
static inline bool
same_bytes(const LayoutColumn *column, Datum a, Datum b)
{
	const char *left = DatumGetPointer(a);
	const char *right = DatumGetPointer(b);

	if (column->length != -1 || varlena_is_toasted(left) || varlena_is_toasted(right))
		return datum_image_eq(a, b, column->by_value, column->length);
	return VARSIZE_ANY_EXHDR(left) == VARSIZE_ANY_EXHDR(right) &&
		   memcmp(VARDATA_ANY(left), VARDATA_ANY(right), VARSIZE_ANY_EXHDR(left)) == 0;
}

static inline uint32
hash_of_bytes(const LayoutColumn *column, Datum value)
{
	const struct varlena *plain;

	if (column->length != -1)
		return datum_image_hash(value, column->by_value, column->length);
	plain = detoast_packed(value);
	return term_hash(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
}

/* Are a row's keys equal to those of an image; or, exactly, do they also look the same? */
static bool
keys_match(const GroupTable *table, const Image *image, const Delta *row, bool exactly)
{
	const RowBuffer *stored = &table->buffer;

	row_unpack(stored, image);
	for (int i = 0; i < stored->ncolumns; i++)
	{
		KeyColumn *key = &table->keys[i];
		Datum value = row->values[key->place];

		if (stored->nulls[i] != row->nulls[key->place])
			return false;
		if (!stored->nulls[i] && !same_bytes(&stored->layout[i], stored->values[i], value) &&
			(exactly || key->is_binary ||
			 !DatumGetBool(
				 FunctionCall2Coll(&key->equal, key->collation, stored->values[i], value))))
			return false;
	}
	return true;
}

static inline bool
is_sought(const GroupTable *table, const KeyGroup *group)
{
	return group->binding == table->sought->binding &&
		   keys_match(table, group_keys(group), table->sought, false);
}

#define SH_PREFIX buckets
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE KeyGroup *
#define SH_KEY group
#define SH_HASH_KEY(table, key) (key)->hash
#define SH_EQUAL(table, a, b) ((b) ? (a) == (b) : is_sought((table)->private_data, a))
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) (bucket)->hash
#define SH_USE_NONDEFAULT_ALLOCATOR
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static inline void *
buckets_allocate(buckets_hash *type, Size size)
{
	return memset(large_allocate(type->ctx, size), 0, size);
}

static inline void
buckets_free(buckets_hash *type, void *pointer)
{
	pfree(pointer);
}

/*
 * As B-tree deduplication asks it.  The two exceptions say yes, but have equal values that differ.
 */
static bool
equality_is_binary(const SortKey *key)
{
	const TypeCacheEntry *type = lookup_type_cache(exprType((Node *) key->expr),
												   TYPECACHE_BTREE_OPFAMILY | TYPECACHE_EQ_OPR);
	Oid test = OidIsValid(type->btree_opf)
				   ? get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
									   BTEQUALIMAGE_PROC)
				   : InvalidOid;

	return OidIsValid(test) && key->clause->eqop == type->eq_opr &&
		   type->btree_opintype != BPCHAROID && type->btree_opintype != INTERVALOID &&
		   DatumGetBool(OidFunctionCall1Coll(test, exprCollation((Node *) key->expr),
											 ObjectIdGetDatum(type->btree_opintype)));
}

GroupTable *
groups_create(List *keys, Size size)
{
	GroupTable *table = palloc(sizeof(GroupTable));
	List *exprs = NIL;
	ListCell *cell;

	*table = (GroupTable){CurrentMemoryContext,
						  MAXALIGN(size),
						  buckets_create(CurrentMemoryContext, 4, table),
						  {CurrentMemoryContext, sizeof(dlist_head)},
						  .keys = palloc0(sizeof(KeyColumn) * list_length(keys)),
						  .is_binary = true};
	foreach(cell, keys)
	{
		const SortKey *key = lfirst(cell);
		KeyColumn *column = &table->keys[foreach_current_index(cell)];
		Oid hash;

		exprs = lappend(exprs, key->expr);
		column->place = var_place(key->expr);
		column->collation = exprCollation((Node *) key->expr);
		column->is_binary = !key->clause || equality_is_binary(key);
		table->is_binary &= column->is_binary;
		if (column->is_binary)
			continue;
		fmgr_info(get_opcode(key->clause->eqop), &column->equal);
		if (key->clause->hashable && get_op_hash_functions(key->clause->eqop, &hash, NULL))
			fmgr_info(hash, &column->hash);
	}
	table->buffer = row_buffer_create(exprs);
	return table;
}

uint32
groups_hash(const GroupTable *table, const Delta *row)
{
	uint32 hash = (uint32) row->binding;

	for (int i = 0; i < table->buffer.ncolumns; i++)
	{
		const LayoutColumn *column = &table->buffer.layout[i];
		KeyColumn *key = &table->keys[i];
		Datum value = row->values[key->place];
		uint32 part = 0;

		if (!row->nulls[key->place] && key->is_binary)
			part = hash_of_bytes(column, value);
		else if (!row->nulls[key->place] && OidIsValid(key->hash.fn_oid))
			part = DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value));
		hash = hash_combine(hash, part);
	}
	return murmurhash32(hash);
}

static const Image *
pack_keys(const GroupTable *table, const Delta *row)
{
	const RowBuffer *buffer = &table->buffer;

	for (int i = 0; i < buffer->ncolumns; i++)
	{
		buffer->values[i] = row->values[table->keys[i].place];
		buffer->nulls[i] = row->nulls[table->keys[i].place];
	}
	return row_pack(buffer, buffer->values, buffer->nulls, 0);
}

/* Zeroed memory with so many bytes ahead of a spelling of the row's keys. */
static void *
allocate_with_spelling(const GroupTable *table, Size ahead, const Delta *row)
{
	const Image *image = pack_keys(table, row);
	char *chunk = MemoryContextAllocZero(table->context, ahead + sizeof(Spelling) + image->size);

	memcpy(chunk + ahead + sizeof(Spelling), image, image->size);
	return chunk;
}

/* The first that a group has is in its own chunk, so that finding it waits for memory once less. */
static Spelling *
original_spelling(const GroupTable *table, KeyGroup *group)
{
	return (Spelling *) ((char *) group + table->size);
}

static void
free_spelling(const GroupTable *table, KeyGroup *group, Spelling *spelling)
{
	if (spelling != original_spelling(table, group))
		pfree(spelling);
}

int64
groups_total(const GroupTable *table)
{
	return table->buckets->members;
}

void
groups_expect(const GroupTable *table, uint32 hash)
{
	prefetch(&table->buckets->data[hash & table->buckets->sizemask]);
}

void
groups_prefetch(const GroupTable *table, uint32 hash)
{
	const buckets_hash *buckets = table->buckets;
	uint32 at = hash & buckets->sizemask;

	while (buckets->data[at].status == buckets_SH_IN_USE && buckets->data[at].hash != hash)
		at = (at + 1) & buckets->sizemask;
	if (buckets->data[at].status == buckets_SH_IN_USE)
		group_prefetch(buckets->data[at].group);
}

KeyGroup *
groups_find(GroupTable *table, const Delta *row, bool adds)
{
	return groups_find_hashed(table, row, groups_hash(table, row), adds);
}

KeyGroup *
groups_find_hashed(GroupTable *table, const Delta *row, uint32 hash, bool adds)
{
	const Bucket *bucket;
	KeyGroup *group;
	bool found;

	table->sought = row;
	bucket = buckets_lookup_hash(table->buckets, NULL, hash);
	if (bucket || !adds)
		return bucket ? bucket->group : NULL;
	group = allocate_with_spelling(table, table->size, row);
	group->spellings = original_spelling(table, group);
	group->binding = row->binding;
	group->hash = hash;
	dlist_push_tail(groups_of_binding(table, row->binding), &group->of_binding);
	(void) buckets_insert(table->buckets, group, &found);
	return group;
}

void
groups_count(GroupTable *table, KeyGroup *group, const Delta *row)
{
	Spelling **link = &group->spellings;

	group->count += row->count;
	if (table->is_binary)
		return;
	while (*link && !keys_match(table, (const Image *) (*link + 1), row, true))
		link = &(*link)->next;
	if (!*link)
		*link = allocate_with_spelling(table, 0, row);
	(*link)->count += row->count;
	for (link = &group->spellings; *link && group->spellings->next;)
	{
		Spelling *spelling = *link;

		if (spelling->count != 0)
			link = &spelling->next;
		else
		{
			*link = spelling->next;
			free_spelling(table, group, spelling);
		}
	}
}

void
groups_remove(GroupTable *table, KeyGroup *group)
{
	(void) buckets_delete(table->buckets, group);
	dlist_delete(&group->of_binding);
	while (group->spellings)
	{
		Spelling *spelling = group->spellings;

		group->spellings = spelling->next;
		free_spelling(table, group, spelling);
	}
	pfree(group);
}

dlist_head *
groups_of_binding(GroupTable *table, int32 binding)
{
	return per_binding(&table->of_binding, binding);
}

void
groups_unpack(const GroupTable *table, const Image *keys, Datum *values, bool *nulls)
{
	image_unpack(keys, table->buffer.layout, table->buffer.ncolumns, values, nulls);
}
