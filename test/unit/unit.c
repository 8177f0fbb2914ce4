/*
 * unit.c
 *	  The main program of every unit test.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "unit.h"

static int checks;
static int failures;
static pg_prng_state generator;

bool
unit_report(bool passed, const char *file, int line, const char *format, ...)
{
	va_list args;

	printf("%s %d - ", passed ? "ok" : "not ok", ++checks);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\n");
	if (!passed)
	{
		failures++;
		diag("failed at %s:%d", file, line);
	}
	return passed;
}

void
diag(const char *format, ...)
{
	va_list args;

	printf("# ");
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\n");
}

uint64
random_bits(void)
{
	return pg_prng_uint64(&generator);
}

int
random_int(int low, int high)
{
	return (int) (low + (int64) pg_prng_uint64_range(&generator, 0, (int64) high - low));
}

double
random_double(double low, double high)
{
	return low + (high - low) * pg_prng_double(&generator);
}

bool
random_chance(double probability)
{
	return pg_prng_double(&generator) < probability;
}

int
main(void)
{
	const char *setting = getenv("TORNADO_SEED");
	uint64 seed = setting ? strtoull(setting, NULL, 10) : 1;

	/* A sanitizer ends the process without flushing. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	diag("TORNADO_SEED=" UINT64_FORMAT, seed);
	pg_prng_seed(&generator, seed);

	TopMemoryContext = AllocSetContextCreate(NULL, "top", ALLOCSET_DEFAULT_SIZES);
	CurrentMemoryContext = TopMemoryContext;
	unit_main();
	MemoryContextDelete(TopMemoryContext);

	printf("1..%d\n", checks);
	return failures > 0;
}
