/*
 * driver.c
 *	  Runs libFuzzer inside a server, on the SQL function target(text).
 *
 * An error that the target lets out is a finding, as a crash is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(fuzz);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*target)(const uint8 *, size_t));

static void
call_target(const char *input, int length)
{
	Oid type = TEXTOID;
	Datum value = PointerGetDatum(cstring_to_text_with_len(input, length));

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	(void) SPI_execute_with_args("SELECT target($1)", 1, &type, &value, NULL, false, 0);
	SPI_finish();
	PopActiveSnapshot();
}

/* Each input has a transaction to itself, so that nothing piles up. */
static int
try_input(const uint8 *data, size_t size)
{
	if (!pg_verifymbstr((const char *) data, (int) size, true))
		return 0;
	StartTransactionCommand();
	PG_TRY();
	{
		call_target((const char *) data, (int) size);
	}
	PG_CATCH();
	{
		EmitErrorReport();
		abort();
	}
	PG_END_TRY();
	AbortCurrentTransaction();
	return 0;
}

/* Takes libFuzzer's command line, and ends the process. */
Datum
fuzz(PG_FUNCTION_ARGS)
{
	static char *arguments[64];
	char **argv = arguments;
	char *line = MemoryContextStrdup(TopMemoryContext, text_to_cstring(PG_GETARG_TEXT_PP(0)));
	int argc = 0;

	for (char *word = strtok(line, " "); word && argc < 63; word = strtok(NULL, " "))
		arguments[argc++] = word;
	error_context_stack = NULL;
	AbortCurrentTransaction();
	exit(LLVMFuzzerRunDriver(&argc, &argv, try_input));
}
