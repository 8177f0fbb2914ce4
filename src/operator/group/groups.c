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

static bool
same_bytes(const GroupTable *table, int key, Datum a, Datum b)
{
	const LayoutColumn *column = &table->buffer.layout[key];

	return datum_image_eq(a, b, column->by_value, column->length);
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
		if (!stored->nulls[i] && !same_bytes(table, i, stored->values[i], value) &&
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
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* As B-tree deduplication asks it.  The two exceptions say yes, but have equal values that differ.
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
						  size,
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

static uint32
hash_row(const GroupTable *table, const Delta *row)
{
	uint32 hash = (uint32) row->binding;

	for (int i = 0; i < table->buffer.ncolumns; i++)
	{
		const LayoutColumn *column = &table->buffer.layout[i];
		KeyColumn *key = &table->keys[i];
		Datum value = row->values[key->place];
		uint32 part = 0;

		if (!row->nulls[key->place] && key->is_binary)
			part = datum_image_hash(value, column->by_value, column->length);
		else if (!row->nulls[key->place] && OidIsValid(key->hash.fn_oid))
			part = DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value));
		hash = hash_combine(hash, part);
	}
	return murmurhash32(hash);
}

static Spelling *
make_spelling(const GroupTable *table, const Delta *row)
{
	const RowBuffer *buffer = &table->buffer;
	const Image *image;
	Spelling *spelling;

	for (int i = 0; i < buffer->ncolumns; i++)
	{
		buffer->values[i] = row->values[table->keys[i].place];
		buffer->nulls[i] = row->nulls[table->keys[i].place];
	}
	image = row_pack(buffer, buffer->values, buffer->nulls, 0);
	spelling = MemoryContextAlloc(table->context, sizeof(Spelling) + image->size);
	*spelling = (Spelling){0};
	memcpy(spelling + 1, image, image->size);
	return spelling;
}

KeyGroup *
groups_find(GroupTable *table, const Delta *row, bool adds)
{
	uint32 hash = hash_row(table, row);
	const Bucket *bucket;
	KeyGroup *group;
	bool found;

	table->sought = row;
	bucket = buckets_lookup_hash(table->buckets, NULL, hash);
	if (bucket || !adds)
		return bucket ? bucket->group : NULL;
	group = MemoryContextAllocZero(table->context, table->size);
	group->spellings = make_spelling(table, row);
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
		*link = make_spelling(table, row);
	(*link)->count += row->count;
	for (link = &group->spellings; *link && group->spellings->next;)
	{
		Spelling *spelling = *link;

		if (spelling->count != 0)
			link = &spelling->next;
		else
		{
			*link = spelling->next;
			pfree(spelling);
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
		pfree(spelling);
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
