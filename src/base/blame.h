/*
 * blame.h
 *	  Notes whose code a worker died in, so that the next worker does not run it again.
 *
 * A round that fails is repeated.  Without such a note, one row that crashes a C function would
 * take the server down at every restart.
 */
#ifndef TORNADO_BLAME_H
#define TORNADO_BLAME_H

#include "nodes/pg_list.h"

#define SUSPECT_QUERY "query"
#define SUSPECT_SHAPE "shape"
#define SUSPECT_SOURCE "source"
#define SUSPECT_SINK "sink"
#define SUSPECT_FUSION "fusion"
#define SUSPECT_RETENTION "retention"
#define SUSPECT_LATEST "latest"

typedef struct Suspect
{
	const char *kind;
	int64 id; /* of the query, the shape, the source or the stream */
} Suspect;

typedef struct Note
{
	int64 id;
	char message[256];
} Note;

/* Have a crash of this process laid to the suspect; with NULL, to nobody. */
extern void blame_watch(const Suspect *suspect);

/* Write a note against the one that is watched.  Safe in a signal handler. */
extern void blame_note(const char *message);

/* Raise the note's message as an error, if there is one. */
extern void blame_check(Suspect suspect);

/* The Notes against this database's suspects of a kind. */
extern List *blame_list(const char *kind);

/* Give one suspect of this database another chance. */
extern void blame_forgive(Suspect suspect);

#endif
