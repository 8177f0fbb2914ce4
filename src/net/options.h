/*
 * options.h
 *	  Reads the options of a source or a sink.  Errors name an option, and leave out its value,
 *	  which may be a secret.
 */
#ifndef TORNADO_OPTIONS_H
#define TORNADO_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* A list of names up to a NULL, as a List. */
extern List *option_names(const char *const *names);

/* Raise an error unless the options are an object whose keys are all among the known names. */
extern void options_check_names(Jsonb *options, const char *wrapper, List *known);

/*
 * An error context callback that keeps the failing statement, and so the options, out of the log.
 */
extern void options_hide_call(void *unused);

/*
 * An option that is null counts as left out.  Each raises an error for a value of the wrong kind.
 */
extern PGDLLEXPORT JsonbValue *option_value(Jsonb *options, const char *name);
extern PGDLLEXPORT char *option_text(Jsonb *options, const char *name, const char *fallback);
extern PGDLLEXPORT char *option_required(Jsonb *options, const char *wrapper, const char *name);
extern PGDLLEXPORT int option_integer(Jsonb *options, const char *name, int fallback, int least,
									  int most);
extern PGDLLEXPORT bool option_flag(Jsonb *options, const char *name);

/* In milliseconds, from an interval's text or from seconds. */
extern PGDLLEXPORT int option_duration(Jsonb *options, const char *name, int fallback);

/* From a string or an array of strings, none of them empty; else refused with the hint. */
extern PGDLLEXPORT List *option_list(Jsonb *options, const char *name, const char *hint);

/* From an object of single values, a list of two strings for each key; else likewise refused. */
extern PGDLLEXPORT List *option_pairs(Jsonb *options, const char *name, const char *hint);

/* Is an option written alike in both, or left out of both? */
extern PGDLLEXPORT bool option_is_same(Jsonb *a, Jsonb *b, const char *name);

/* The hint says what would do. */
extern PGDLLEXPORT void option_refuse(const char *name, const char *hint);

#endif
