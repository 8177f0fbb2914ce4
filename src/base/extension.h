/*
 * extension.h
 *	  Finding what another extension has made, whichever schema it is in.
 */
#ifndef TORNADO_EXTENSION_H
#define TORNADO_EXTENSION_H

/* Each returns InvalidOid for what does not exist, and ignores search_path and privileges. */
extern Oid extension_schema(const char *extension);
extern Oid schema_type(Oid schema, const char *name);
extern Oid schema_function(Oid schema, const char *name, int nargs, const Oid *argtypes);

/* Is the function a member of the extension? */
extern bool extension_has_function(const char *extension, Oid function);

/* NULL if the extension does not exist. */
extern char *extension_version(const char *extension);

/*
 * A number, never 0, that changes whenever a function is created, altered or dropped, and so with
 * every extension.  To cache OIDs, read it before looking them up and store it afterwards.
 */
extern uint64 extension_generation(void);

#endif
