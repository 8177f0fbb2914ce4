/*
 * api.h
 *	  What the page can ask of the database.
 */
#ifndef CONSOLE_API_H
#define CONSOLE_API_H

#include "session.h"

/* The most rows that an answer may bring to the page, as SQL. */
#define MAX_ROWS "100000"

/*
 * SQL for the text of a jsonb, between two tabs.  To a JSON parser they are white space, and a
 * reply has no others.  So the page can cut the text out, and keep digits that its parser would
 * round.
 */
#define VERBATIM(jsonb) "(chr(9) || (" jsonb ")::text || chr(9))"

/* The SQL of a call, or NULL if there is none of that name. */
extern const char *api_find(const char *name);

/* Writes {"value": ..., "notices": [...]} or {"error": ...}, and returns the HTTP status. */
extern unsigned api_call(Session *session, const char *sql, const char *arguments, Buffer *reply);

#endif
