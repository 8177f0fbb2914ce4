/*
 * seq.h
 *	  The numbers of results.
 */
#ifndef TORNADO_SEQ_H
#define TORNADO_SEQ_H

/* Numbers that are this process's to give.  Start with zeroes. */
typedef struct SeqBlock
{
	int64 next;
	int64 end;
} SeqBlock;

extern void seq_take(SeqBlock *block);

/* Let the next block begin with what is left of this one, unless another has been taken since. */
extern void seq_give_back(const SeqBlock *block);

static inline int64
seq_next(SeqBlock *block)
{
	if (unlikely(block->next == block->end))
		seq_take(block);
	return block->next++;
}

#endif
