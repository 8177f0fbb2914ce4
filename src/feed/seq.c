/*
 * seq.c
 *	  The numbers of results.
 *
 * A call of nextval() for each would cost as much as writing the result, so the coordinator and its
 * lanes take them from the sequence in blocks.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"

#include "base/catalog.h"
#include "feed/seq.h"

#define BLOCK_SIZE 65536

static Oid
lock_sequence(void)
{
	Oid sequence = catalog_relation("result_seq");

	LockDatabaseObject(RelationRelationId, sequence, 0, ExclusiveLock);
	return sequence;
}

static void
set_and_unlock(Oid sequence, int64 next)
{
	DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(next - 1));
	UnlockDatabaseObject(RelationRelationId, sequence, 0, ExclusiveLock);
}

void
seq_take(SeqBlock *block)
{
	Oid sequence = lock_sequence();

	block->next = nextval_internal(sequence, false);
	block->end = block->next + BLOCK_SIZE;
	set_and_unlock(sequence, block->end);
}

void
seq_give_back(const SeqBlock *block)
{
	Oid sequence;
	int64 next;

	if (block->next == block->end)
		return;
	sequence = lock_sequence();
	next = nextval_internal(sequence, false);
	set_and_unlock(sequence, next == block->end ? block->next : next);
}
