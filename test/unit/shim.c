/*
 * shim.c
 *	  The server's memory contexts and error reports, over malloc().
 *
 * Each chunk is an allocation of its own, so that AddressSanitizer knows its bounds and lifetime.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "unit.h"

typedef struct Context
{
	MemoryContextData header;
	dlist_head chunks;
	dlist_head children;
	dlist_node sibling;
} Context;

typedef struct Chunk
{
	dlist_node node;
	Size size;
	MemoryContext context; /* last, where PostgreSQL 15's inline functions look for it */
} Chunk;

MemoryContext CurrentMemoryContext;
MemoryContext TopMemoryContext;
volatile sig_atomic_t InterruptPending;
sigjmp_buf *PG_exception_stack;
ErrorContextCallback *error_context_stack;

static int error_level;
static char error_message[1024];

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name, Size minContextSize,
							  Size initBlockSize, Size maxBlockSize)
{
	Context *context = calloc(1, sizeof(Context));

	context->header.type = T_AllocSetContext;
	context->header.name = name;
	context->header.parent = parent;
	dlist_init(&context->chunks);
	dlist_init(&context->children);
	if (parent)
		dlist_push_head(&((Context *) parent)->children, &context->sibling);
	return &context->header;
}

MemoryContext
SlabContextCreate(MemoryContext parent, const char *name, Size blockSize, Size chunkSize)
{
	return AllocSetContextCreateInternal(parent, name, 0, 0, 0);
}

void
MemoryContextReset(MemoryContext context)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &((Context *) context)->children)
		MemoryContextDelete(&dlist_container(Context, sibling, iter.cur)->header);
	dlist_foreach_modify(iter, &((Context *) context)->chunks)
		pfree(dlist_container(Chunk, node, iter.cur) + 1);
}

void
MemoryContextDelete(MemoryContext context)
{
	MemoryContextReset(context);
	if (context->parent)
		dlist_delete(&((Context *) context)->sibling);
	free(context);
}

/* Counts the bytes asked for, without the overhead that a server would add. */
Size
MemoryContextMemAllocated(MemoryContext context, bool recurse)
{
	Size total = context->mem_allocated;
	dlist_iter iter;

	if (!recurse)
		return total;
	dlist_foreach(iter, &((Context *) context)->children)
		total +=
			MemoryContextMemAllocated(&dlist_container(Context, sibling, iter.cur)->header, true);
	return total;
}

void *
MemoryContextAllocExtended(MemoryContext context, Size size, int flags)
{
	Chunk *chunk;

	if (size > ((flags & MCXT_ALLOC_HUGE) ? MaxAllocHugeSize : MaxAllocSize))
		elog(ERROR, "invalid memory alloc request size %zu", size);
	chunk = malloc(sizeof(Chunk) + size);
	if (!chunk)
		elog(ERROR, "out of memory");
	chunk->size = size;
	chunk->context = context;
	dlist_push_head(&((Context *) context)->chunks, &chunk->node);
	context->mem_allocated += size;
	return memset(chunk + 1, (flags & MCXT_ALLOC_ZERO) ? 0 : 0x7F, size);
}

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	return MemoryContextAllocExtended(context, size, 0);
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return MemoryContextAllocExtended(context, size, MCXT_ALLOC_ZERO);
}

#if PG_VERSION_NUM < 170000
void *
MemoryContextAllocZeroAligned(MemoryContext context, Size size)
{
	return MemoryContextAllocZero(context, size);
}
#endif

void *
MemoryContextAllocHuge(MemoryContext context, Size size)
{
	return MemoryContextAllocExtended(context, size, MCXT_ALLOC_HUGE);
}

void *
palloc(Size size)
{
	return MemoryContextAlloc(CurrentMemoryContext, size);
}

void *
palloc0(Size size)
{
	return MemoryContextAllocZero(CurrentMemoryContext, size);
}

void *
palloc_extended(Size size, int flags)
{
	return MemoryContextAllocExtended(CurrentMemoryContext, size, flags);
}

char *
pstrdup(const char *in)
{
	return memcpy(palloc(strlen(in) + 1), in, strlen(in) + 1);
}

void
pfree(void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	chunk->context->mem_allocated -= chunk->size;
	dlist_delete(&chunk->node);
	free(chunk);
}

/* Always moves the chunk, so that a pointer to the old one is caught. */
static void *
resize(void *pointer, Size size, int flags)
{
	Chunk *chunk = (Chunk *) pointer - 1;
	void *moved = MemoryContextAllocExtended(chunk->context, size, flags);

	memcpy(moved, pointer, Min(size, chunk->size));
	pfree(pointer);
	return moved;
}

void *
repalloc(void *pointer, Size size)
{
	return resize(pointer, size, 0);
}

void *
repalloc_huge(void *pointer, Size size)
{
	return resize(pointer, size, MCXT_ALLOC_HUGE);
}

Size
GetMemoryChunkSpace(void *pointer)
{
	return sizeof(Chunk) + ((Chunk *) pointer - 1)->size;
}

bool
errstart(int elevel, const char *domain)
{
	error_level = elevel;
	return elevel >= WARNING;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return errstart(elevel, domain);
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	if (error_level == ERROR && PG_exception_stack)
		pg_re_throw();
	diag("%s:%d: %s", filename, lineno, error_message);
	if (error_level >= ERROR)
		abort();
}

void
pg_re_throw(void)
{
	if (PG_exception_stack)
		siglongjmp(*PG_exception_stack, 1);
	diag("%s", error_message);
	abort();
}

int
errmsg(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(error_message, sizeof(error_message), fmt, args);
	va_end(args);
	return 0;
}

int errmsg_internal(const char *fmt, ...) __attribute__((alias("errmsg")));

int
errcode(int sqlerrcode)
{
	return 0;
}

int
errdetail(const char *fmt, ...)
{
	return 0;
}

int
errhint(const char *fmt, ...)
{
	return 0;
}

const char *
unit_error_of(void (*function)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	const char *volatile message = NULL;

	PG_TRY();
	{
		function(argument);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		message = pstrdup(error_message);
	}
	PG_END_TRY();
	return message;
}

void
#if PG_VERSION_NUM < 160000
ExceptionalCondition(const char *conditionName, const char *errorType, const char *fileName,
					 int lineNumber)
#else
ExceptionalCondition(const char *conditionName, const char *fileName, int lineNumber)
#endif
{
	diag("%s:%d: failed Assert(%s)", fileName, lineNumber, conditionName);
	abort();
}

void
ProcessInterrupts(void)
{
	InterruptPending = false;
	elog(ERROR, "canceling statement due to user request");
}

void
check_stack_depth(void)
{
}
