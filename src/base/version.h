/*
 * version.h
 *	  Whether this library and the database's extension are of the same version.
 */
#ifndef TORNADO_VERSION_H
#define TORNADO_VERSION_H

typedef enum VersionState
{
	VERSION_ABSENT,	  /* the database has no extension "tornado" */
	VERSION_OUTDATED, /* it awaits ALTER EXTENSION UPDATE, or its first script is running */
	VERSION_CURRENT,  /* also while the last update script runs */
	VERSION_TOO_NEW	  /* the library is the older one */
} VersionState;

extern VersionState version_state(void);

/* Say what is wrong, and the cure, if the extension is outdated or too new. */
extern void version_report(int level);

/* Raise that as an error unless this relation of Tornado's can be used all the same. */
extern void version_check_relation(const char *name);

#endif
