/*
 * unit.h
 *	  What a unit test needs: TAP output and seeded random numbers.
 *
 * A test includes postgres.h and this file, and defines unit_main().  Memory contexts, elog(),
 * ereport() and Assert() work as in a server; see shim.c.
 */
#ifndef TORNADO_UNIT_H
#define TORNADO_UNIT_H

/* The test itself.  main() prints the plan after it, and frees every memory context. */
extern void unit_main(void);

/* Report one check, described as by printf(); returns the condition. */
#define ok(condition, ...) unit_report((condition), __FILE__, __LINE__, __VA_ARGS__)

extern bool unit_report(bool passed, const char *file, int line, const char *format, ...)
	pg_attribute_printf(4, 5);

/* Print a TAP comment. */
extern void diag(const char *format, ...) pg_attribute_printf(1, 2);

/* Call a function; returns the message of the ERROR that it raised, or NULL. */
extern const char *unit_error_of(void (*function)(void *), void *argument);

/* Random numbers, which the environment's TORNADO_SEED (default 1) decides. */
extern uint64 random_bits(void);
extern int random_int(int low, int high);			  /* both ends included */
extern double random_double(double low, double high); /* the high end excluded */
extern bool random_chance(double probability);

#endif
