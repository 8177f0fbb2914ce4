/*
 * options.h
 *	  Reads a source's options.  Errors name an option, and leave out what may be a secret.
 */
#ifndef TORNADO_OPTIONS_H
#define TORNADO_OPTIONS_H

#include "source/source.h"

/*
 * An option that is null counts as left out.  Each raises an error for a value of the wrong kind.
 */
extern PGDLLEXPORT JsonbValue *option_value(const DataSource *source, const char *name);
extern PGDLLEXPORT char *option_text(const DataSource *source, const char *name,
									 const char *fallback);
extern PGDLLEXPORT char *option_required(const DataSource *source, const char *name);
extern PGDLLEXPORT int option_integer(const DataSource *source, const char *name, int fallback,
									  int least, int most);
extern PGDLLEXPORT bool option_flag(const DataSource *source, const char *name);

/* In milliseconds, from an interval's text or from seconds. */
extern PGDLLEXPORT int option_duration(const DataSource *source, const char *name, int fallback);

/* The hint says what would do. */
extern PGDLLEXPORT void option_refuse(const char *name, const char *hint);

#endif
