/*
 * shim_test.c
 *	  The stand-ins that the other unit tests rely on behave as the server's functions do.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "unit.h"

static void
allocate(void *size)
{
	pfree(palloc(*(Size *) size));
}

static void
interrupt(void *unused)
{
	InterruptPending = true;
	CHECK_FOR_INTERRUPTS();
}

void
unit_main(void)
{
	MemoryContext parent = AllocSetContextCreate(TopMemoryContext, "parent", ALLOCSET_SMALL_SIZES);
	MemoryContext child = AllocSetContextCreate(parent, "child", ALLOCSET_SMALL_SIZES);
	char *bytes = MemoryContextAllocZero(child, 10);
	Size small = 1;
	Size large = MaxAllocSize + 1;

	bytes[9] = 'x';
	bytes = repalloc(bytes, 100);
	ok(bytes[0] == 0 && bytes[9] == 'x', "repalloc keeps the contents");
	ok(MemoryContextMemAllocated(parent, true) == 100, "a context counts its children");
	MemoryContextReset(parent);
	ok(MemoryContextMemAllocated(parent, true) == 0, "a reset deletes them");

	ok(unit_error_of(allocate, &small) == NULL, "a small allocation succeeds");
	ok(unit_error_of(allocate, &large) != NULL, "one past MaxAllocSize is an error");
	ok(unit_error_of(interrupt, NULL) != NULL, "so is a pending interrupt");
}
